"""The methods in `conf/reward_model`, for callers in Python: `fit_reward` and the TRL trainers."""

import copy
from functools import cache

import torch
import yaml

from rlhf_lab.config.build import Builder
from rlhf_lab.config.keys import CONF
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import Config, is_ref, parts_of, select, target
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.denoisers.robust_losses import LabelSmoothing

PARTS = ("net", "denoiser", "trainer")
TEXT = ("env=text_preferences", "env.path=none")


def method_names() -> list[str]:
    """The reward models that need nothing but labels."""
    return [name for name in _files() if _is_method(name)]


def method_config(name: object, argument: str, text: bool = False) -> Config:
    """What the command line makes of `reward_model=NAME`, which came as this argument."""
    if not (isinstance(name, str) and name in _files() and _is_method(name)):
        names = ", ".join(method_names())
        raise LabError(f"{argument}={name!r}: give a Denoiser object, or one of {names}.")
    # Arrays come with no family of tasks, so each method gets the network that is safe for it.
    control = [f"reward_net={'sparse' if name == 'adaptive' else 'mlp'}"]
    return copy.deepcopy(_composed(f"reward_model={name}", *(TEXT if text else control)))


def nearest_method(denoiser: Denoiser) -> str:
    """The method whose denoiser is of this one's class, or else of its nearest base."""
    nodes = {name: content.get("denoiser") for name, content in _files().items()}
    names = {target(node, name): name for name, node in nodes.items() if node and _is_alone(node)}
    return next(names[cls] for cls in type(denoiser).__mro__ if cls in names)


def needs_only_labels(reward_model: Config) -> bool:
    return parts_of(reward_model).keys() == {*PARTS} and _is_alone(reward_model["denoiser"])


def lone_denoiser(config: Config) -> Denoiser:
    """A method's denoiser, for a trainer other than ours, which would also smooth the labels."""
    denoiser: Denoiser = Builder(config, torch.device("cpu")).part("reward_model.denoiser")
    if not (rate := select(config, "reward_model.trainer.label_smoothing")):
        return denoiser
    if type(denoiser) is not Denoiser:
        name = config["choices"]["reward_model"]
        raise LabError(f"On env=chat, reward_model={name} cannot also smooth its labels.")
    return LabelSmoothing(rate)


def _is_alone(part: Config) -> bool:
    return not any(map(is_ref, part.values()))


def _is_method(name: str) -> bool:
    try:
        return needs_only_labels(_composed(f"reward_model={name}")["reward_model"])
    except LabError:  # it needs a setting, such as a file of demonstrations
        return False


@cache
def _files() -> dict[str, Config]:
    paths = sorted(CONF.glob("reward_model/*.yaml"))
    return {path.stem: yaml.safe_load(path.read_bytes()) for path in paths}


@cache
def _composed(*words: str) -> Config:
    from rlhf_lab.config.compose import compose_request  # loading a reward needs no Hydra

    return compose_request(words).config
