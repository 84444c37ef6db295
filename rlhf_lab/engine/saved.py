"""A trained policy or reward, taken out of its run's folder. Neither needs the environment."""

import os
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from rlhf_lab.config.build import Builder
from rlhf_lab.config.keys import as_override
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.nodes import Config, is_part, target
from rlhf_lab.core.parts import BaseEnv, Policy, RewardNet
from rlhf_lab.core.spec import read_spec
from rlhf_lab.data.control.spaces import Codec
from rlhf_lab.engine.chat.saved import TunedChat
from rlhf_lab.engine.checkpoint import DAMAGE, Checkpoints
from rlhf_lab.engine.folder import RunFolder, check_format
from rlhf_lab.engine.hardware import pick_device
from rlhf_lab.migrations.configs import with_settings_of_0_2
from rlhf_lab.text.codec import TextCodec

RunPath = str | os.PathLike[str]
Network = TypeVar("Network", bound=nn.Module)


class SavedRun:
    """A run as of its latest checkpoint."""

    def __init__(self, run: RunPath, device: str = "cpu") -> None:
        self.folder = folder = RunFolder(run)
        self.config = folder.with_paths_found(folder.read_config())
        state = Checkpoints(folder.checkpoint).load(tables=False)
        if state is None:
            resume = as_override("resume", folder.path)
            raise LabError(f"{folder.path} has no checkpoint. Train it first: {resume}")
        self.state = state["loop"]
        self.spec = folder.read_spec(state["spec"])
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
        return policy.requires_grad_(False).eval()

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
        return network


class SavedReward:
    """A reward that `fit_reward` has saved: one file, which loads with `weights_only=True`."""

    NAME, FORMAT = "reward.pt", 2

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        path, self.device = folder / self.NAME, pick_device(device)
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            check_format(content["format"], self.FORMAT, path)
            self.spec = read_spec(content["spec"])
            self.config: Config = content["config"]
            if content["format"] == 1:
                self.config = with_settings_of_0_2(self.config)
            builder = Builder(self.config, self.device, self.spec)
            self.net: RewardNet = builder.part("reward_model.net")
            self.net.load_state_dict(content["weights"])
        except DAMAGE as error:
            raise LabError(f"{path} is damaged. Restore it from a backup.") from error

    def reward(self) -> RewardNet:
        return self.net

    @classmethod
    def write(cls, folder: Path, config: Config, spec: dict[str, Any], net: RewardNet) -> None:
        if RunFolder(folder).config.exists() or folder.is_file():
            raise LabError(f"{folder} is a file, or a run's folder. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        content = {"config": config, "spec": spec, "weights": net.state_dict()}
        with atomic_write(folder / cls.NAME) as file:
            torch.save({"format": cls.FORMAT} | content, file)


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


def saved_reward(run: RunPath, device: str = "cpu") -> SavedReward | SavedRun:
    folder = RunFolder(run)
    fitted = (folder.path / SavedReward.NAME).exists() and not folder.config.exists()
    return SavedReward(folder.path, device) if fitted else SavedRun(run, device)
