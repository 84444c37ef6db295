"""A trained policy or reward, taken out of its run's folder. Neither needs the environment."""

import os
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import nn

from rlhf_lab.config.build import Builder
from rlhf_lab.config.keys import as_override
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.nodes import Config, is_part, target
from rlhf_lab.core.parts import BaseEnv, Policy, RewardNet
from rlhf_lab.core.spec import Spec, read_spec
from rlhf_lab.data.control.spaces import Codec
from rlhf_lab.engine.chat.saved import TunedChat, TunedReward
from rlhf_lab.engine.checkpoint import DAMAGE, Checkpoints
from rlhf_lab.engine.folder import RunFolder, check_format
from rlhf_lab.engine.hardware import pick_device
from rlhf_lab.nets.text import TextEnsemble
from rlhf_lab.text.codec import TextCodec

RunPath = str | os.PathLike[str]
Network = TypeVar("Network", bound=nn.Module)


class SavedRun:
    """A run as of its latest checkpoint."""

    def __init__(self, run: RunPath, device: str = "cpu") -> None:
        self.folder = folder = RunFolder(run)
        self.config = folder.read_config()
        state = Checkpoints(folder.checkpoint).load(tables=False)
        if state is None:
            resume = as_override("resume", folder.path)
            raise LabError(f"{folder.path} has no checkpoint. Train it first: {resume}")
        self.state = state["loop"]
        self.spec = read_spec(state["spec"])
        self.device = pick_device(device)
        self.builder = Builder(self.config, self.device, self.spec)

    def env(self) -> BaseEnv:
        """Built afresh, but with any networks that it had, such as a simulated user."""
        self._refuse_chat()
        env: BaseEnv = self.builder.part("env")
        if env.spec.text and env.spec != self.spec:
            raise LabError("The environment or its data have changed since this run.")
        for name, state in self.state["env"].items():
            if isinstance(network := getattr(env, name, None), nn.Module):
                network.load_state_dict(state)
        return env

    def policy(self) -> Policy:
        policy = self._network("algo", "policy", Policy)  # type: ignore[type-abstract]
        if "reward_model.net" in self.builder.built:  # the policy acts by it
            self.reward()
        return policy

    def reward(self) -> RewardNet:
        return self._network("reward_model", "net", RewardNet)  # type: ignore[type-abstract]

    def _refuse_chat(self) -> None:
        if self.spec.task == "chat":
            raise LabError(
                f"{self.folder.path} is a run of env=chat, whose scores are in its result.json. "
                f"To train further or to judge with its model, name {self.folder.model}."
            )

    def _network(self, group: str, name: str, kind: type[Network]) -> Network:
        self._refuse_chat()
        node, path = self.config[group].get(name), f"{group}.{name}"
        if not (is_part(node) and issubclass(target(node, path), kind)):
            choice = self.config["choices"][group]
            raise LabError(f"This run has no {path} to load: it used {group}={choice}.")
        network: Network = self.builder.part(path)
        chosen = self.state["selection"]["weights"]  # on a dev set, if there was one
        try:
            network.load_state_dict(chosen.get(name, self.state[group][name]))
        except RuntimeError as error:
            raise LabError(f"The saved weights do not fit {path} in the run's config.") from error
        return network.requires_grad_(False).eval()


class SavedReward:
    """A reward that `fit_reward` has saved: one file, which loads with `weights_only=True`."""

    NAME, FORMAT = "reward.pt", 1

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        path, self.device = folder / self.NAME, pick_device(device)
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            check_format(content["format"], self.FORMAT, path)
            self.spec = read_spec(content["spec"])
            builder = Builder(content["config"], self.device, self.spec)
            self.net: RewardNet = builder.part("reward_model.net")
            self.net.load_state_dict(content["weights"])
        except DAMAGE as error:
            raise LabError(f"{path} is damaged. Restore it from a backup.") from error

    def reward(self) -> RewardNet:
        return self.net.requires_grad_(False).eval()

    @classmethod
    def write(cls, folder: Path, config: Config, spec: dict[str, Any], net: RewardNet) -> None:
        if RunFolder(folder).config.exists() or folder.is_file():
            raise LabError(f"{folder} is a file, or a run's folder. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        content = {"config": config, "spec": spec, "weights": net.state_dict()}
        with atomic_write(folder / cls.NAME) as file:
            torch.save({"format": cls.FORMAT} | content, file)


class RewardSource(Protocol):
    spec: Spec
    device: torch.device

    def reward(self) -> RewardNet: ...


class TrainedPolicy:
    """What `load_policy` returns."""

    def __init__(self, run: SavedRun) -> None:
        self.network, self.device = run.policy(), run.device
        self.codec = TextCodec(run.spec) if run.spec.text else Codec.of(run.spec)

    def act(self, obs: Any) -> Any:
        """One raw observation to the greedy action: ready for `env.step`, or in words."""
        try:
            batch = torch.from_numpy(self.codec.observations([obs])).to(self.device)
        except (TypeError, ValueError) as error:
            raise LabError(f"This is not one observation: {str(obs)[:80]}") from error
        return self.codec.raw_actions(self.network.greedy(batch).cpu().numpy())[0]


class TrainedReward:
    """What `load_reward` returns for control."""

    def __init__(self, run: RewardSource) -> None:
        self.network, self.device = run.reward(), run.device
        self.codec = Codec(**run.spec.spaces)

    def __call__(self, obs: Any, actions: Any) -> np.ndarray:
        """N raw observations and the N raw actions taken in them, to N rewards."""
        obs, actions = (x.numpy(force=True) if torch.is_tensor(x) else x for x in (obs, actions))
        inputs = self.codec.observations(obs), self.codec.actions(actions)
        if len(inputs[0]) != len(inputs[1]):
            raise LabError(f"Got {len(inputs[0])} observations but {len(inputs[1])} actions.")
        return self.network(*(torch.from_numpy(x).to(self.device) for x in inputs)).cpu().numpy()


class TrainedTextReward:
    """What `load_reward` returns for text."""

    def __init__(self, run: RewardSource) -> None:
        self.network, self.device = run.reward(), run.device
        self.codec = TextCodec(run.spec)

    def __call__(self, prompts: Any, responses: Any) -> np.ndarray:
        """N texts and the N answers to them, to N rewards."""
        obs = torch.from_numpy(self.codec.observations(prompts)).to(self.device)
        if isinstance(responses, str) or len(obs) != len(responses):
            raise LabError(f"Give a list of {len(obs)} responses, one for each prompt.")
        if not isinstance(self.network, TextEnsemble) or not len(obs):
            return self.network(obs, obs).cpu().numpy() if len(obs) else np.zeros(0, np.float32)
        texts: list[Any] = list(map(self.codec.response, responses))
        return self.network.score_texts(obs, texts).cpu().numpy()


def load_policy(run: RunPath, device: str = "cpu") -> TrainedPolicy | TunedChat:
    """The policy in a run's folder. It needs neither Hydra nor the environment.

    Example:
        ```python
        action = rlhf_lab.load_policy("outputs/DATE/TIME").act(obs)
        ```
    """
    saved = SavedRun(run, device)
    if saved.spec.task == "chat":
        return TunedChat(saved.folder, saved.config, saved.device)
    return TrainedPolicy(saved)


def load_reward(
    run: RunPath, device: str = "cpu"
) -> TrainedReward | TrainedTextReward | TunedReward:
    """The reward in a run's folder, or in one that `fit_reward(...).save` has written.

    Example:
        ```python
        rewards = rlhf_lab.load_reward("outputs/DATE/TIME")(obs, actions)
        ```
    """
    source = saved_reward(run, device)
    if isinstance(source, SavedRun) and source.spec.task == "chat":
        return TunedReward(source.folder, source.config, source.device)
    return callable_reward(source)


def saved_reward(run: RunPath, device: str = "cpu") -> RewardSource:
    folder = RunFolder(run)
    fitted = (folder.path / SavedReward.NAME).exists() and not folder.config.exists()
    return SavedReward(folder.path, device) if fitted else SavedRun(run, device)


def callable_reward(source: RewardSource) -> TrainedReward | TrainedTextReward:
    return TrainedTextReward(source) if source.spec.text else TrainedReward(source)
