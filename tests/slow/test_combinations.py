"""Every reward model with every algorithm on every environment."""

import re
from collections import deque
from contextlib import closing
from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from docs.generate import PAGE, composed, options
from rlhf_lab import LabError
from rlhf_lab.algos.reinforce import Reinforce
from rlhf_lab.config.build import Builder
from rlhf_lab.config.combinations import check_combination, expected_traits
from rlhf_lab.config.validate import check
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.runner import job_class
from tests.helpers import finish
from tests.slow.small import shrunk, stand_ins

pytestmark = pytest.mark.slow

# These differ from bradley_terry in their loss alone, which no algorithm sees. Each meets one.
LOSSES = "adt", "co_teaching", "label_smoothing", "mae", "t_ce"
ON_FILES = "flip", "matrix", "crowd", "none"  # the other noise models need true returns


def documented(env):
    """The options with a tick in this environment's rows: its algorithms, and its rewards."""
    rows = re.findall(rf"^\| `{env}` \|(.*)\|$", PAGE.read_text(), re.MULTILINE)
    return [
        {option for option, cell in zip(options(group), row.split("|"), strict=True) if "✓" in cell}
        for group, row in zip(["algo", "reward_model"], rows, strict=True)
    ]


def taking(config, group, other):
    """Composing every config would take minutes, and no option sets another's keys."""
    choices = config["choices"] | {group: other["choices"][group]}
    return config | {group: other[group], "choices": choices}


def noises(config):
    if config["choices"]["env"] == "chat":
        return *ON_FILES, "length_bias"
    if config["choices"]["annotator"] == "file":
        return ON_FILES
    writes = config["choices"]["env"] in ("dialogue", "completion")
    return [name for name in options("noise_model") if writes or name != "length_bias"]


def weights(loop):
    """Each network's own trained weights: a normaliser's statistics move without learning."""
    networks = {"policy": loop.algo.policy, "reward": loop.reward_model.net}
    found = {name: [*net.parameters()] for name, net in networks.items() if net is not None}
    return {name: parameters_to_vector(own).detach() for name, own in found.items() if own}


def tune(config, folder):
    config["env"]["checked"] = str(folder / "checks.csv")  # for reward_model=confusion
    (folder / "checks.csv").write_text("row,winner\n" + "".join(f"{n},a\n" for n in range(9)))
    job, history = job_class(config)(Builder(config, CPU), check(config)), []
    before = parameters_to_vector(job.trainer.model.parameters()).detach()
    job.train(lambda metrics: history.append(metrics) or not job.clock.done, folder)
    assert np.isfinite([row["algo/loss"] for row in history[1:]]).all() and len(history) == 3
    assert not torch.equal(before, parameters_to_vector(job.trainer.model.parameters()))
    assert 0 <= job.final_evaluation()["labels/noise_rate_estimated"] <= 1
    return True


def train(config, folder):
    if config["choices"]["env"] == "chat":
        return tune(config, folder)
    if "demonstrations" in config["reward_model"]:
        config["reward_model"]["demonstrations"] = str(folder / "shown.npz")
    if config["choices"]["reward_model"] == "confusion" and config["choices"]["env"] == "offline":
        config["annotator"]["vetted"] = 5
    builder = Builder(config, CPU)
    if "demonstrations" in config["reward_model"]:
        spec, rng = builder.spec, np.random.default_rng(0)
        box = None if spec.choices else rng.uniform(spec.low, spec.high, (40, spec.action_size))
        actions = np.arange(40) % spec.choices if spec.choices else box
        np.savez(folder / "shown.npz", obs=rng.normal(size=(40, *spec.obs_shape)), actions=actions)
    loop = job_class(config)(builder, check(config))
    with closing(loop.env):
        loop.pretrain()
        before, history = weights(loop), finish(loop)
    losses = {name: value for row in history for name, value in row.items() if "loss" in name}
    assert losses and np.isfinite([*losses.values()]).all()
    assert ("reward/loss" in losses) == ("labels" in builder.built)
    moved = {name: not torch.equal(now, before[name]) for name, now in weights(loop).items()}
    assert moved.get("reward", False) == ("labels" in builder.built)
    # Equal rewards give no advantage to REINFORCE, nor on text, where the critic starts at 0.
    if not moved.get("policy", True):
        assert isinstance(loop.algo, Reinforce) or builder.spec.text
        assert len(loop.reward_model(loop.replay.latest(config["steps"])).unique()) == 1
    return "labels" in builder.built


@pytest.mark.parametrize("env", options("env"))
def test_each_trains_or_is_refused_at_once_as_the_docs_say(env, tiny, tmp_path):
    small, (algos, rewards) = stand_ins(env, tiny), documented(env)
    first = composed(f"env={env}", *small)
    traits, waiting, met = expected_traits(first), deque(noises(first)), set()
    for reward, algo in product(options("reward_model"), options("algo")):
        if algo == "cpl":  # it sets keys of the reward model, and has no rounds of labels
            own = [word for word in small if not word.startswith("labels.")]
            config = composed(f"env={env}", f"reward_model={reward}", "algo=cpl", *own)
        else:
            config = composed(f"env={env}", f"reward_model={reward}", *small)
            config = taking(config, "algo", composed(f"env={env}", f"algo={algo}", *small))
        unlabelled = algo == "cpl" and "denoiser" not in config["reward_model"]
        if algo not in algos or reward not in rewards or unlabelled:
            with pytest.raises(LabError, match=r"needs .*[Uu]se (algo|reward_model)="):
                check(config)
                check_combination(config, traits)
            continue
        if reward in LOSSES and algo != sorted(algos)[LOSSES.index(reward) % len(algos)]:
            continue
        if (env, reward, waiting[0]) == ("offline", "confusion", "none"):  # it has no second votes
            waiting.rotate(-1)
        config = shrunk(taking(config, "noise_model", composed(f"noise_model={waiting[0]}")))
        print(config["choices"])
        check_combination(config, traits)
        if train(config, tmp_path):
            met.add(waiting[0])
            waiting.rotate(-1)
    assert met == {*waiting}
