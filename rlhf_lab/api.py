"""Fits a reward to preferences in memory, and loads one to score with or to fit further."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch

from rlhf_lab.config.build import Builder
from rlhf_lab.config.methods import PARTS, method_config, nearest_method, needs_only_labels
from rlhf_lab.config.validate import check_part
from rlhf_lab.core import trust
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import Config, flatten, select
from rlhf_lab.core.parts import RewardNet
from rlhf_lab.core.records import Labels
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.checks.gathering import checks_among, with_checks
from rlhf_lab.data.control.spaces import Codec
from rlhf_lab.data.preferences.base import Preferences, TrajectoryPreferences
from rlhf_lab.data.preferences.trajectories import READ, marks_endings
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.engine.chat.saved import TunedReward
from rlhf_lab.engine.hardware import pick_device, threads
from rlhf_lab.engine.saved import RunPath, SavedReward, SavedRun, saved_reward
from rlhf_lab.nets.ensemble import Ensemble, RewardEnsemble
from rlhf_lab.nets.text import TextEnsemble
from rlhf_lab.rewards.learned import fit_round
from rlhf_lab.rewards.trainer import RewardTrainer
from rlhf_lab.text.codec import TextCodec

USUAL_ROWS = 1000  # that a loaded reward is taken to have been fitted to, if it does not say


def fit_reward(
    data: Preferences,
    method: str | Denoiser = "adaptive",
    seed: int = 0,
    *,
    checked: Any = None,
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
        checked: An audit's folder, or other checks as `audit` takes them.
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

    trust.allow(flatten(changes))
    config: Config = _defaults(method, data.spec.text) | {"seed": int(seed)}
    config["rounds"] = int(rounds or config["rounds"])
    if isinstance(data, TrajectoryPreferences) and data.pairs.terminated is not None:
        # Masks alone may be padding, and their user may score steps alone. Unequal lengths then
        # fix the reward's offset, and a last step's own reward prices its ending.
        config["reward_model"]["net"]["endings"] = marks_endings(data.arrays(READ))
    try:
        for name, settings in changes.items():
            path = name if name == "encoder" else f"reward_model.{name}"
            if node := select(config, path):
                _update(node, settings or {})
                check_part(config, path)
        builder = Builder(config, pick_device(str(device)), data.spec)
        network = builder.part("reward_model.net")
        built = method if isinstance(method, Denoiser) else None
        return FittedReward(config, data.spec, builder.device, network, built).fit(
            data, checked=checked
        )
    except LabError as error:  # its keys are arguments here
        raise LabError(str(error).replace("reward_model.", "")) from None


def load_reward(
    run: RunPath, device: str = "cpu", method: str | Denoiser | None = None
) -> "FittedReward | TunedReward":
    """The reward in a run's folder, or in one that `fit_reward(...).save` has written.

    It holds no labels, so `fit` trains it on those alone that it is given from now on. That of
    a chat run only scores.

    Example:
        ```python
        reward = rlhf_lab.load_reward("outputs/DATE/TIME")
        reward(obs, actions), reward.fit(preferences)
        ```

    Args:
        run: The folder.
        device: "auto", "cpu", "cuda" or "cuda:N".
        method: As for `fit_reward`, to fit it further. By default, its own. Release 0.2 saved
            none, so that is `adaptive`, or `bradley_terry` for a network of one member.
    """
    source = saved_reward(run, device)
    if isinstance(source, SavedRun) and source.spec.task == "chat":
        return TunedReward(source.folder, source.config, source.device)
    network, config = source.reward(), source.config
    parts = config["reward_model"]
    kept = ["net", "trainer"] + ["denoiser"] * needs_only_labels(parts)
    own: Config = {key: config[key] for key in ("seed", "encoder", "rounds") if key in config}
    own["rows"] = config.get("rows") or select(config, "labels.budget") or USUAL_ROWS
    own["reward_model"] = {name: parts[name] for name in kept if name in parts}
    return FittedReward(own, source.spec, source.device, network, method, loaded=True)


class FittedReward:
    """What `fit_reward` and `load_reward` return: `reward(obs, actions)` scores each step.

    Observations are a batch as the environment gives them; a `Dict` batch is a dict of arrays.
    Segments `[N, H, ...]` give rewards `[N, H]`. For text, call `reward(prompts, responses)`.

    Where episodes can end, call `reward(obs, actions, terminated, gamma=0.99)`. A step that
    terminated then includes the worth of that ending, for a learner with that discount.

    Example:
        ```python
        reward.fit(more_preferences)  # inside your own training loop
        reward.save("reward")  # rlhf_lab.load_reward("reward") reads it
        ```

    Attributes:
        noise_rate: The estimated share of wrong labels. A method with no estimate of its own gives
            the share that its model disagrees with, which is too low if it has memorised them.
            It is NaN if every label is a tie or checked, or `adaptive` has learned too little.
        noise_rate_interval: Its range, as the audit gives it; None for a method with no estimate.
        noise_summary: The same in words.
        p_wrong: For each row fitted so far, the chance that its label is wrong. A row with several
            votes has their mean. It is NaN for a tie or no answer, and 0 for a checked label.
    """

    noise_rate: float = math.nan
    noise_rate_interval: tuple[float, float] | None = None
    noise_summary = ""
    p_wrong: np.ndarray = np.zeros(0)

    def __init__(
        self,
        config: Config,
        spec: Spec,
        device: torch.device,
        net: RewardNet,
        method: str | Denoiser | None = None,
        loaded: bool = False,
    ) -> None:
        self.config, self.spec, self.device, self.net = config, spec, device, net
        self.method, self.loaded = method, loaded
        self.codec = TextCodec(spec) if spec.text else Codec(**spec.spaces)
        self.data: Preferences | None = None

    @torch.no_grad()
    def __call__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        if isinstance(self.codec, TextCodec):
            return self._score_texts(self.codec, *args, **kwargs)
        return self._score_steps(self.codec, *args, **kwargs)

    def __repr__(self) -> str:
        rate = "" if math.isnan(self.noise_rate) else f", about {self.noise_rate:.0%} wrong"
        return f"<FittedReward: {len(self.p_wrong):,} rows{rate}>"

    def reward(self) -> RewardNet:
        """The network, which takes tensors."""
        return self.net

    @cached_property
    def trainer(self) -> RewardTrainer:
        """Built at the first fit, since a reward that only scores needs none."""
        if not isinstance(self.net, Ensemble) or self.spec.task not in ("control", "preferences"):
            raise LabError("This reward is not of a kind that fit_reward fits, so it only scores.")
        parts, method = self.config["reward_model"], self.method
        if method is None and "trainer" in parts and "denoiser" not in parts:
            raise LabError("Its method cannot be rebuilt. Name one: load_reward(..., method=).")
        if self.loaded:
            usual = "adaptive" if self.net.members > 1 else "bradley_terry"
            defaults = _defaults(usual if method is None else method, self.spec.text)
            if method is not None or "trainer" not in parts:
                parts |= {name: defaults["reward_model"][name] for name in ("denoiser", "trainer")}
            self.config = defaults | self.config
        builder = Builder(self.config, self.device, self.spec)
        builder.built["reward_model.net"] = self.net
        if isinstance(method, Denoiser):
            builder.built["reward_model.denoiser"] = method
            del parts["denoiser"]  # which only stood in for it
        trainer: RewardTrainer = builder.part("reward_model.trainer")
        trainer.set_rounds(self.config["rounds"])
        return trainer

    def fit(self, data: Preferences, rounds: int | None = None, checked: Any = None) -> Self:
        """Adds these preferences to the earlier ones, and trains on from the current weights.

        Args:
            data: The new preferences alone.
            rounds: By default, as many as `fit_reward` took, times the new rows' share of all.
                A loaded reward's learning rate then shrinks by the share that it no longer holds.
            checked: As for `fit_reward`. Rows count from the first that was ever fitted.
        """
        _check(data, rounds)
        trainer, net = self.trainer, cast(Ensemble, self.net)
        together = data if self.data is None else self.data + data
        audit = None
        if checked is not None:
            together, audit = with_checks(together, checked)
        if isinstance(trainer.denoiser, Adaptive):
            trainer.denoiser.audit = audit
        labels = together.labels(self.spec, each_vote=True).to(self.device)
        if not labels.mask.any():
            raise LabError("data has no answers to fit: every label is missing.")
        rows = len(together) + self.config.get("rows", 0)
        share = len(data) / rows
        # Rows from before it was saved live on in the weights alone, which a full step would wipe.
        trainer.lr = trainer.optimiser.full_lr * (1 if rounds else len(together) / rows)
        with threads(self.config["threads"]), torch.enable_grad():
            for _ in range(rounds or math.ceil(self.config["rounds"] * share)):
                # New scales for its inputs would change what a loaded network has learned.
                fitted = fit_round(trainer, net, labels, rescale=not self.loaded)
                if not math.isfinite(fitted["reward/loss"]):
                    raise LabError('The fit diverged. Lower its rate: trainer={"lr": ...}.')
            self._judge(labels, together)
        self.data = together
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the network and its method's settings, but not the data."""
        config = self.config | {"rows": self.config.get("rows", 0) + len(self.data or ())}
        SavedReward.write(Path(folder).expanduser(), config, asdict(self.spec), self.net)

    def _score_steps(
        self, codec: Codec, obs: Any, actions: Any, terminated: Any = None, gamma: float = 0.99
    ) -> np.ndarray:
        obs, actions = _arrays(obs), np.asarray(_arrays(actions))
        sample, space = (obs, codec.obs_space) if codec.plain else (actions, codec.action_space)
        leading = np.shape(sample)[: np.ndim(sample) - len(space.shape or ())]
        if len(leading) > 1:
            obs, actions = _steps(obs, leading), _steps(actions, leading)
        inputs = codec.observations(obs), codec.actions(actions)
        if len(inputs[0]) != len(inputs[1]):
            raise LabError(f"Got {len(inputs[0])} observations but {len(inputs[1])} actions.")
        obs, actions = (torch.from_numpy(x).to(self.device) for x in inputs)
        rewards = self.net(obs, actions)
        if terminated is not None:
            ended = torch.from_numpy(np.array(_arrays(terminated), bool).ravel()).to(self.device)
            if len(ended) != len(obs):
                raise LabError(f"terminated has {len(ended)} values, for {len(obs)} steps.")
            if not 0 <= gamma <= 1:
                raise LabError(f"gamma={gamma!r}: give a discount from 0 to 1.")
            rewards = self.net.with_endings(rewards, obs, actions, ended, gamma)
        elif isinstance(self.net, RewardEnsemble) and self.net.knows_endings:
            warnings.warn(
                "This reward has learned what endings are worth, and leaves that out unless it is "
                "told of them: call reward(obs, actions, terminated, gamma=...).",
                stacklevel=4,
            )
        return (rewards.view(leading) if len(leading) > 1 else rewards).cpu().numpy()

    def _score_texts(self, codec: TextCodec, prompts: Any, responses: Any) -> np.ndarray:
        obs = torch.from_numpy(codec.observations(prompts)).to(self.device)
        if isinstance(responses, str) or len(obs) != len(responses):
            raise LabError(f"Give a list of {len(obs)} responses, one for each prompt.")
        if not isinstance(self.net, TextEnsemble) or not len(obs):
            return self.net(obs, obs).cpu().numpy() if len(obs) else np.zeros(0, np.float32)
        texts: list[Any] = list(map(codec.response, responses))
        return self.net.score_texts(obs, texts).cpu().numpy()

    def _judge(self, labels: Labels, data: Preferences) -> None:
        found = self.trainer.assess(labels)
        chance = found.p_wrong[:, 0].double().cpu().numpy()
        chance[checks_among(data.votes)] = np.nan
        votes, total = (
            np.bincount(data.votes.row, values, len(data))
            for values in (~np.isnan(chance), np.nan_to_num(chance))
        )
        self.p_wrong = np.divide(total, votes, out=np.full(len(data), np.nan), where=votes > 0)
        self.noise_rate = math.nan if found.rate is None else found.rate
        self.noise_rate_interval = found.estimate.interval if found.estimate else None
        self.noise_summary = str(found)


def _check(data: Any, rounds: Any) -> None:
    if not isinstance(data, Preferences):
        raise LabError(
            f"data is a {type(data).__name__}. Make it with Preferences.from_arrays(...) or "
            "Preferences.load(source)."
        )
    if rounds is not None and (not np.issubdtype(type(rounds), np.integer) or rounds < 1):
        raise LabError(f"rounds={rounds!r}: give a whole number, 1 or more.")


def _defaults(method: str | Denoiser, text: bool) -> Config:
    """The part of the command line's config that a fit needs. A text's round is an epoch."""
    name = nearest_method(method) if isinstance(method, Denoiser) else method
    config = method_config(name, "method", text)
    return {
        "reward_model": {name: config["reward_model"][name] for name in PARTS},
        "rounds": config["steps"] if text else config["labels"]["rounds"],
        "threads": config["threads"],
    } | ({"encoder": config["encoder"]} if text else {})


def _update(node: Config, settings: Config) -> None:
    node |= {key: v.tolist() if hasattr(v, "tolist") else v for key, v in settings.items()}


def _arrays(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _arrays(part) for key, part in values.items()}
    return values.numpy(force=True) if torch.is_tensor(values) else values


def _steps(values: Any, leading: tuple[int, ...]) -> Any:
    """Segments as one batch of steps: these leading dimensions become one."""
    if isinstance(values, Mapping):
        return {key: _steps(part, leading) for key, part in values.items()}
    if (shape := np.shape(values))[: len(leading)] != leading:
        raise LabError(f"Observations and actions must start alike, not {leading} and {shape}.")
    return np.reshape(values, (math.prod(leading), *shape[len(leading) :]))
