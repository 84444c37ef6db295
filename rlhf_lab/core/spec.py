"""What an environment looks like to the learner."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal

Task = Literal[
    "control", "classes", "tags", "preferences", "examples", "dialogue", "completion", "chat"
]
COMPARABLE = "several answers to each text"
WRITING = "a policy that writes text"
ACTING = "an environment to act in"
LOGGED = "logged episodes"
REWARDED = "true rewards"
ON_FILE = "labels that a file can hold"
NUMERIC = "numeric observations"
VECTORS = "vector observations"
BOUNDED = "bounded continuous actions"
CHAT_MODEL = "a chat model to tune"
ENSEMBLE = "a reward ensemble"
MAX_CHOICES = 4096  # discrete actions

_ONLINE = {"episodes", ACTING, REWARDED, COMPARABLE, ENSEMBLE}
_LABELLED = {"labelled answers", ON_FILE, ENSEMBLE}
TRAITS: dict[Task, set[str]] = {  # the most that a task of each kind has
    "control": _ONLINE | {NUMERIC, VECTORS, BOUNDED, ON_FILE, LOGGED},
    "classes": _LABELLED,
    "tags": _LABELLED,
    "preferences": _LABELLED | {WRITING},
    "examples": _ONLINE,
    "dialogue": _ONLINE | {"conversations", WRITING},
    "completion": _ONLINE | {WRITING},
    "chat": {CHAT_MODEL, ON_FILE, WRITING},
}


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
    task: Task = "control"  # any other has a `TextSpec`
    group: int = 1  # how many steps in a row share an observation, so that they can be compared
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
        """Whether the labels come with the task, and no environment is stepped."""
        return self.labelled or self.task in ("preferences", "chat")

    @property
    def label_names(self) -> tuple[str, ...]:
        return "a", "b"

    @property
    def pixels(self) -> bool:
        return len(self.obs_shape) == 3

    @property
    def action_size(self) -> int:
        return self.choices or len(self.low)

    @property
    def traits(self) -> set[str]:
        """What a part can name in its `needs`."""
        bounded = not self.choices and all(map(math.isfinite, self.low + self.high))
        holds = {
            ACTING: not self.offline,
            LOGGED: self.offline,
            REWARDED: self.rewarded,
            COMPARABLE: self.group > 1 or self.task in ("control", "dialogue"),
            VECTORS: not self.pixels,
            BOUNDED: bounded,
        }
        return {trait for trait in TRAITS[self.task] if holds.get(trait, True)}


@dataclass(frozen=True)
class TextSpec(Spec):
    """An observation is a text's UTF-8 bytes, and an action is made of choices among `words`."""

    words: tuple[str, ...] = ()  # what each choice stands for: a class, an example, a word
    tokenizer: str = ""  # or the Hugging Face model whose tokens the choices are
    cues: tuple[str, ...] = ()  # of examples: their questions alone
    factors: int = 1  # the most choices in one action; -1 fills the rest
    latent: int = 0  # how many continuous numbers come before them
    reward_weights: tuple[float, ...] = ()  # where the reward is a weighted sum
    sizes: dict[str, int] = field(default_factory=dict)  # of a model that the task pretrains

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.words if self.labelled else super().label_names


def read_spec(values: dict[str, Any]) -> Spec:
    """The inverse of `dataclasses.asdict`."""
    kind = Spec if values["task"] == "control" else TextSpec
    return kind(**{own.name: values[own.name] for own in fields(kind) if own.name in values})
