"""Every public name of release 0.1 still resolves, and every call of it still binds."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

from rlhf_lab.compat.bases import OnInstances
from rlhf_lab.compat.names import WITHOUT_RNG

LISTING = Path(__file__).with_name("names.txt").read_text()
NAMES = {module: names for module, *names in map(str.splitlines, re.split(r"\n(?=\S)", LISTING))}


def fault(module, line):
    """What is wrong with a line such as `Class.method(first second * keyword)`, if anything."""
    path, _, arguments = line.strip().rstrip(")").partition("(")
    *owners, name = path.split(".")
    owner = module
    for one in owners:
        owner = getattr(owner, one, None)
    if owner is None:
        return None  # its own line says so
    if isinstance(inspect.getattr_static(owner, name, None), OnInstances):
        return None  # it takes any arguments
    if not hasattr(owner, name):
        fields = (getattr(base, "__annotations__", {}) for base in getattr(owner, "__mro__", ()))
        return None if any(name in own for own in fields) else "is gone"
    if not arguments:
        return None
    function = getattr(owner, name)
    signature, renamed = inspect.signature(function), getattr(function, "old_arguments", {})
    arguments = " ".join(renamed.get(one, one) for one in arguments.split())
    arguments = arguments.removeprefix("rng " * (owners[-1:] in [[c] for c in WITHOUT_RNG]))
    instance = ["self"] * ("self" in signature.parameters)
    positional, _, keywords = (part.split() for part in arguments.partition("*"))
    try:
        signature.bind(*instance, **dict.fromkeys([*positional, *keywords]))
        bound = signature.bind(*instance, *positional, **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    moved = [n for n in positional if bound.arguments.get(n, n) != n]
    return f"has moved {', '.join(moved)}" if moved else None


@pytest.mark.parametrize("name", NAMES)
def test_a_module_has_all_that_it_had(name):
    module = importlib.import_module(name)
    faults = [f"{line.strip()}: {found}" for line in NAMES[name] if (found := fault(module, line))]
    assert not faults, "\n".join(faults)


def test_a_data_set_still_takes_a_random_stream(tiny):
    from rlhf_lab.core.rng import Stream
    from rlhf_lab.envs.labelled import Topics

    path = str(tiny / "topics")
    assert Topics(Stream(0), path, 7).clean == Topics(rng=Stream(0), path=path, clean=7).clean == 7


def test_a_builder_still_builds_one_node_with_its_parents_settings():
    from rlhf_lab.core.rng import CPU
    from rlhf_lab.run.build import Builder
    from rlhf_lab.run.config import compose_request

    node = {"_target_": "rlhf_lab.labels.rime.Rime"}
    builder = Builder(compose_request([]).config, CPU)
    rime = builder.build(node, "reward_model.denoiser", {"threshold_decay_passes": 7, "lr": 1})
    assert rime.decay_passes == 7
    assert builder.part(name="reward_model.denoiser").decay_passes != 7


def test_what_left_the_base_classes_is_still_there_but_gives_no_capability():
    from rlhf_lab.core.capabilities import HasReference, LearnsFromLabels
    from rlhf_lab.core.spec import Spec
    from rlhf_lab.policies.control import ControlPolicy
    from rlhf_lab.rewards.fixed import Constant, FixedReward

    class Anchored(ControlPolicy):
        def starting_logp(self, obs, action):
            return super().starting_logp(obs, action) or 7

    spec, reward = Spec((2,), 3), FixedReward(Constant())
    assert reward.labels() is None and not isinstance(reward, LearnsFromLabels)
    assert not isinstance(ControlPolicy(spec), HasReference)
    assert isinstance(Anchored(spec), HasReference) and Anchored(spec).ref_log_probs(0, 0) == 7
    assert spec.words == () and Spec((1,), 2, task="classes", words=("x",)).label_names == ("x",)
