"""What an environment looks like to the learner."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Task = Literal["control", "classes", "tags", "preferences", "examples", "dialogue", "completion"]
COMPARABLE = "several answers to each text"
WRITING = "a policy that writes text"
ACTING = "an environment to act in"
REWARDED = "true rewards"
ON_FILE = "labels that a file can hold"
MAX_CHOICES = 4096  # discrete actions


@dataclass(frozen=True)
class Spec:
    """Plain values only, so that a saved policy loads where its environment is absent."""

    obs_shape: tuple[int, ...]  # (features,) in float32; pictures and text are bytes
    choices: int = 0  # the number of discrete actions; 0 where actions are continuous
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    episode_steps: int = 1000  # the time limit
    segment_steps: int = 10  # how much an annotator is shown
    stacked_frames: bool = False  # the channels are the latest frames, oldest first
    score_rows: tuple[tuple[int, int], ...] | None = ()  # where pictures show the score, if known
    spaces: dict[str, Any] = field(default_factory=dict)  # how raw values map to tensors
    task: Task = "control"  # in every other task, observations are text
    words: tuple[str, ...] = ()  # what each choice stands for: a class, an example, a word
    tokenizer: str = ""  # or the Hugging Face model whose tokens the choices are
    cues: tuple[str, ...] = ()  # of examples: their questions alone
    factors: int = 1  # the most choices in one action; -1 fills the rest
    latent: int = 0  # how many continuous numbers come before them
    group: int = 1  # how many steps in a row share an observation, so that they can be compared
    reward_weights: tuple[float, ...] = ()  # where the reward is a weighted sum
    sizes: dict[str, int] = field(default_factory=dict)  # of a model that the task pretrains
    data_sha256: str = ""  # of what was read from files
    offline: bool = False  # the steps are logged ones, whatever the policy would do
    rewarded: bool = True  # whether steps come with their true rewards

    @property
    def text(self) -> bool:
        return self.task != "control"

    @property
    def labelled(self) -> bool:
        """Whether labels name the right answer, instead of preferring one of two."""
        return self.task in ("classes", "tags")

    @property
    def supervised(self) -> bool:
        """Whether the labels come with the task, and the reward model is all there is to learn."""
        return self.labelled or self.task == "preferences"

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.words if self.labelled else ("a", "b")

    @property
    def pixels(self) -> bool:
        return len(self.obs_shape) == 3

    @property
    def action_size(self) -> int:
        return self.choices or len(self.low)

    @property
    def traits(self) -> set[str]:
        """What a part can name in its `needs`."""
        if self.supervised:
            return {"labelled answers", ON_FILE, *([] if self.labelled else [WRITING])}
        if self.text:
            more = {"dialogue": ["conversations", WRITING], "completion": [WRITING]}
            comparable = [COMPARABLE] if self.group > 1 or self.task == "dialogue" else []
            return {"episodes", ACTING, REWARDED, *comparable, *more.get(self.task, [])}
        bounded = not self.choices and all(map(math.isfinite, self.low + self.high))
        return {
            "episodes",
            "numeric observations",
            COMPARABLE,
            ON_FILE,
            *([] if self.offline else [ACTING]),
            *([REWARDED] if self.rewarded else []),
            "pixel observations" if self.pixels else "vector observations",
            "discrete actions" if self.choices else "continuous actions",
            *(["bounded continuous actions"] if bounded else []),
        }


class ActionSpace(nn.Module):
    """Actions are stored in the environment's units; networks work in [-1, 1]."""

    low: Tensor
    high: Tensor
    bounded: Tensor
    centre: Tensor
    radius: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.choices = spec.choices
        low, high = torch.tensor(spec.low), torch.tensor(spec.high)
        bounded = (high - low).isfinite() & (high > low)
        centre = torch.where(bounded, (high + low) / 2, 0.0)
        radius = torch.where(bounded, (high - low) / 2, 1.0)
        values = {"low": low, "high": high, "bounded": bounded, "centre": centre, "radius": radius}
        for name, value in values.items():
            self.register_buffer(name, value, persistent=False)

    def from_unit(self, unit: Tensor) -> Tensor:
        return torch.addcmul(self.centre, unit, self.radius)

    def to_unit(self, action: Tensor) -> Tensor:
        return (action - self.centre) / self.radius

    def clip(self, action: Tensor) -> Tensor:
        """The action as the environment carried it out."""
        return action if self.choices else action.clamp(self.low, self.high)

    def features(self, action: Tensor) -> Tensor:
        """The action as a network's input, [..., spec.action_size]."""
        if self.choices:
            return functional.one_hot(action, self.choices).float()
        return self.to_unit(self.clip(action))
