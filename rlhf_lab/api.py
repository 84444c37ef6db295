"""Fits a reward to preferences in memory, with no run folder and no Hydra."""

import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from rlhf_lab.config.build import Builder
from rlhf_lab.config.keys import CONF
from rlhf_lab.config.presets import merged, preset, resolved
from rlhf_lab.config.validate import check_part
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import Config, is_ref, parts_of, target
from rlhf_lab.core.records import Labels
from rlhf_lab.data.preferences.base import Preferences
from rlhf_lab.denoisers.base import Denoiser, noise_rate
from rlhf_lab.engine.hardware import pick_device, threads
from rlhf_lab.engine.saved import SavedReward, callable_reward
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.rewards.learned import fit_round
from rlhf_lab.rewards.trainer import RewardTrainer

PARTS = ("net", "denoiser", "trainer")


def fit_reward(
    data: Preferences,
    method: str | Denoiser = "adaptive",
    seed: int = 0,
    *,
    rounds: int | None = None,
    device: str | torch.device = "auto",
    net: Config | None = None,
    denoiser: Config | None = None,
    trainer: Config | None = None,
    encoder: Config | None = None,
) -> "FittedReward":
    """Fits a reward model to preferences of which some may be wrong.

    The defaults are those of `reward_model=METHOD` on the command line, and for text those of
    `env=text_preferences`.

    Example:
        ```python
        reward = rlhf_lab.fit_reward(data, method="rime", trainer={"lr": 1e-3})
        reward(obs, actions), reward.noise_rate, reward.p_wrong
        ```

    Args:
        data: From `Preferences.from_arrays` or `Preferences.load`.
        method: The name of a `reward_model`, such as "rime", or a `Denoiser` of your own.
        seed: Of the starting weights and the order of the labels.
        rounds: Of fitting. For text, a round is an epoch.
        device: "auto", "cpu", "cuda" or "cuda:N".
        net: Arguments of the network, such as `{"hidden": [64, 64]}`.
        denoiser: Arguments of the method's denoiser, such as `{"threshold_alpha": 1.5}`.
        trainer: Arguments of the `RewardTrainer`.
        encoder: For text, arguments of the `EncoderChoice`, such as `{"name": "gpt2"}`.
    """
    _check(data, rounds)
    if not np.issubdtype(type(seed), np.integer) or seed < 0:
        raise LabError(f"seed={seed!r}: give a whole number, 0 or more.")
    if encoder and not data.spec.text:
        raise LabError("encoder is for preferences between texts, and data compares trajectories.")
    if denoiser and not isinstance(method, str):
        raise LabError("denoiser holds arguments for a named method, and this one is built.")
    changes = {"net": net, "denoiser": denoiser, "trainer": trainer, "encoder": encoder}
    for name, settings in changes.items():
        if not isinstance(settings, dict | None):
            raise LabError(f"{name} takes a dict of arguments, not {settings!r}.")

    defaults = _defaults(_method_name(method), data.spec.text)
    own = {name: _plain(changes[name] or {}) for name in PARTS}
    config = {"seed": int(seed), "reward_model": merged(resolved(defaults, "reward_model"), own)}
    config["reward_model"] = {name: config["reward_model"][name] for name in PARTS}
    config |= {"encoder": merged(defaults["encoder"], encoder or {})} if data.spec.text else {}
    builder = Builder(config, pick_device(str(device)), data.spec)
    if isinstance(method, Denoiser):
        builder.built["reward_model.denoiser"] = method
    rounds = int(rounds or (defaults["steps"] if data.spec.text else defaults["labels"]["rounds"]))
    try:
        for path in [f"reward_model.{name}" for name in PARTS] + ["encoder"] * data.spec.text:
            check_part(config, path)
        return FittedReward(builder, rounds, defaults["threads"]).fit(data)
    except LabError as error:  # its keys are arguments here
        raise LabError(str(error).replace("reward_model.", "")) from None


class FittedReward:
    """What `fit_reward` returns. Call it as `reward(obs, actions)` or `reward(prompts, responses)`.

    Observations are a batch as the environment gives them; a `Dict` batch is a dict of arrays.

    Example:
        ```python
        reward.fit(more_preferences)  # inside your own training loop
        reward.save("reward")  # rlhf_lab.load_reward("reward") reads it
        ```

    Attributes:
        noise_rate: The estimated share of wrong labels. A method with no estimate of its own gives
            the share that its model disagrees with, which is too low if it has memorised them.
            It is NaN if every label is a tie or checked.
        p_wrong: For each row fitted so far, the chance that its label is wrong. A row with several
            votes has their mean. It is NaN for a tie or no answer, and 0 for a checked label.
    """

    noise_rate: float
    p_wrong: np.ndarray

    def __init__(self, builder: Builder, rounds: int, threads: int | None) -> None:
        self.config, self.spec, self.device = builder.config, builder.spec, builder.device
        self.rounds, self.threads = rounds, threads
        self.net: Ensemble = builder.part("reward_model.net")
        self.trainer: RewardTrainer = builder.part("reward_model.trainer")
        self.trainer.set_rounds(rounds)
        self.data: Preferences | None = None
        self.scorer = callable_reward(self)

    def __call__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        return self.scorer(*args, **kwargs)

    def __repr__(self) -> str:
        rate = "" if math.isnan(self.noise_rate) else f", about {self.noise_rate:.0%} wrong"
        return f"<FittedReward: {len(self.p_wrong):,} rows{rate}>"

    def reward(self) -> Ensemble:
        """The network, which takes tensors."""
        return self.net

    def fit(self, data: Preferences, rounds: int | None = None) -> Self:
        """Adds these preferences to the earlier ones, and trains on from the current weights.

        Args:
            data: The new preferences alone.
            rounds: By default, as many as `fit_reward` took, times the new rows' share of all.
        """
        _check(data, rounds)
        together = data if self.data is None else self.data + data
        labels = together.labels(self.spec, each_vote=True).to(self.device)
        if not labels.mask.any():
            raise LabError("data has no answers to fit: every label is missing.")
        with threads(self.threads), torch.enable_grad():
            for _ in range(rounds or math.ceil(self.rounds * len(data) / len(together))):
                loss = fit_round(self.trainer, self.net, labels)["reward/loss"]
                if not math.isfinite(loss):
                    raise LabError('The fit diverged. Lower its rate: trainer={"lr": ...}.')
            self._judge(labels, together)
        self.data = together
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the network, not the data: what `load_reward(folder)` returns only scores."""
        config = self.config | {"reward_model": {"net": self.config["reward_model"]["net"]}}
        SavedReward.write(Path(folder).expanduser(), config, asdict(self.spec), self.net)

    def _judge(self, labels: Labels, data: Preferences) -> None:
        denoiser, logp = self.trainer.denoiser, self.trainer.predict(labels)
        sided, vetted = labels.mask & ~labels.tied, labels.vetted[:, None]
        chance = denoiser.p_wrong(logp, labels).masked_fill(vetted, 0).masked_fill(~sided, 0)
        votes, total = (
            np.bincount(data.votes.row, values[:, 0].double().cpu().numpy(), len(data))
            for values in (sided, chance)
        )
        self.p_wrong = np.divide(total, votes, out=np.full(len(data), np.nan), where=votes > 0)
        self.noise_rate = float(noise_rate(denoiser.noise_rate, logp, labels, sided & ~vetted))


def _check(data: Any, rounds: Any) -> None:
    if not isinstance(data, Preferences):
        raise LabError(
            f"data is a {type(data).__name__}. Make it with Preferences.from_arrays(...) or "
            "Preferences.load(source)."
        )
    if rounds is not None and (not np.issubdtype(type(rounds), np.integer) or rounds < 1):
        raise LabError(f"rounds={rounds!r}: give a whole number, 1 or more.")


def _plain(settings: Config) -> Config:
    return {k: v.tolist() if hasattr(v, "tolist") else v for k, v in settings.items()}


def _methods() -> dict[str, Config]:
    """The denoiser of each reward model that needs nothing but labels."""
    names = sorted(path.stem for path in CONF.glob("reward_model/*.yaml"))
    nodes = {name: preset(f"reward_model/{name}")["reward_model"] for name in names}
    return {
        name: node["denoiser"]
        for name, node in nodes.items()
        if parts_of(node).keys() == {*PARTS} and not any(map(is_ref, node["denoiser"].values()))
    }


def _method_name(method: Any) -> str:
    """A denoiser object gets the settings of the method whose class it is closest to."""
    methods = _methods()
    if isinstance(method, Denoiser):
        by_class = {target(methods[name], name): name for name in sorted(methods, reverse=True)}
        return next(by_class[cls] for cls in type(method).__mro__ if cls in by_class)
    if not isinstance(method, str) or method not in methods:
        raise LabError(
            f"method={method!r}: give a Denoiser object, or one of {', '.join(methods)}."
        )
    return method


def _defaults(method: str, text: bool) -> Config:
    name = f"reward_model/{method}"
    own = preset(name)
    if not text:
        return merged(preset("config"), own)
    tuned = f"tuned/reward_model/text_preferences/{method}"
    if (CONF / f"{tuned}.yaml").exists():
        last = [preset(tuned)]
    else:  # it inherits, as on the command line
        last = [
            preset("tuned/reward_model/text_preferences/bradley_terry"),
            preset(name, bases=False),
        ]
    return merged(preset("config"), own, preset("env/text_preferences"), *last)
