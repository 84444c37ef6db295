"""Turns a checked config into parts."""

from typing import Any

import torch
from torch import nn

from rlhf_lab.config.keys import OPTIONAL_PARTS
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.nodes import (
    GROUND_TRUTH,
    Config,
    is_part,
    is_ref,
    parameters,
    select,
    takes,
    target,
)
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec


class Builder:
    """Builds each part once, when it is first asked for.

    A constructor gets the keys of its own node. If it names them, it also gets `spec`, which
    describes the environment, and `rng`, a random stream named after the part's path.
    """

    def __init__(self, config: Config, device: torch.device, spec: Spec | None = None) -> None:
        self.config, self.device, self._spec = config, device, spec
        self.ground_truth = GroundTruth(device)
        self.built: dict[str, Any] = {GROUND_TRUTH: self.ground_truth}

    @property
    def spec(self) -> Spec:
        return self._spec or self.part("env").spec

    @property
    def idle(self) -> set[tuple[str, str]]:
        """The settings that have no effect, each as its top-level key and its name."""
        return {
            (path.split(".")[0], name)
            for path, part in self.built.items()
            for name in getattr(part, "idle_settings", ())
        }

    def part(self, path: str) -> Any:
        """The part at a dotted path, such as `reward_model.net`."""
        if path not in self.built:
            self.built[path] = self._build(select(self.config, path), path)
        return self.built[path]

    def _build(self, node: Config, path: str) -> Any:
        cls, rng = target(node, path), Stream(self.config["seed"], path, self.device)
        arguments: dict[str, Any] = {}
        for key, value in node.items():
            if not takes(cls, key, value):
                continue
            if is_part(value):
                arguments[key] = self.part(f"{path}.{key}")
            elif not is_ref(value):
                arguments[key] = value
            elif (where := value["_ref_"]) in self.built or is_part(select(self.config, where)):
                arguments[key] = self.part(where)
            elif where not in OPTIONAL_PARTS:
                raise LabError(f"{path}.{key} refers to {where}, and there is no part there.")
        for name, parameter in parameters(cls).items():
            if name in ("spec", "rng"):
                arguments[name] = self.spec if name == "spec" else rng
            elif name not in arguments and parameter.default is parameter.empty:
                raise LabError(f"{path}.{name} needs a value.")
        with rng.child("weights").initialising():
            part = cls(**arguments)
        return part.to(self.device) if isinstance(part, nn.Module) else part
