"""What is compared: tasks, noise, methods, and the settings that each is tuned over."""

from dataclasses import dataclass, replace

from rlhf_lab.core.records import Labels
from rlhf_lab.noise.base import Informed, Truth, prefer_higher

TASKS = {
    "pendulum": "env=pendulum labels.budget=1000",
    "reacher": "env=reacher labels.budget=2000",
    "cartpole-swingup": "experiment=cartpole_swingup",
}
# Nothing is tuned on this one. Each method takes its settings for Reacher, the task most like it.
CHECKS = {"halfcheetah": "env=halfcheetah labels.budget=2000 eval.episodes=10"}

NOISES = {f"{rate:g}": f"noise_model.rate={rate}" for rate in (0, 0.2, 0.3, 0.4)}
NOISES |= {name: f"noise_model={name}" for name in ("crowd", "systematic")}
SEEDS = {noise: range(61, 71 if noise in ("0.3", "0.4") else 66) for noise in NOISES}
CONTROL_SEEDS = range(61, 66)
CHECK_NOISES = ("0.3",)
HEAVY_NOISES = "0.3", "0.4"  # the oracle and the robust losses run at these


def _penalised(*own: str) -> list[str]:
    """Each of these settings with a weak and a strong penalty, in place of weight decay."""
    common = "trainer.weight_decay=0 trainer.max_updates=60"
    return [
        f"trainer.penalty={size} {common} {one}".strip() for one in own for size in (0.025, 0.1)
    ]


# Four settings for each method. An empty one is its defaults.
PLAIN = ["", *_penalised(""), "trainer.penalty=0.4 trainer.weight_decay=0 trainer.max_updates=60"]
DROP_RATES = "denoiser.max_drop_rate=0.1", "denoiser.max_drop_rate=0.3"
METHODS = {
    "adaptive": ["", *(f"trainer.penalty={size}" for size in (0.03, 0.3, 1))],
    "rime": [
        "",
        "threshold_alpha=0.5 trainer.penalty=0.025 trainer.weight_decay=0",
        "threshold_alpha=1.5 trainer.penalty=0.1 trainer.weight_decay=0",
        "threshold_alpha=1.1 trainer.penalty=0.4 trainer.weight_decay=0",
    ],
    "bradley_terry": PLAIN,
    "label_smoothing": _penalised("trainer.label_smoothing=0.1", "trainer.label_smoothing=0.25"),
    "pebble": [
        "",
        "trainer.max_epochs=10",
        "trainer.max_epochs=3",
        "trainer.max_epochs=3 explore=false",
    ],
}
LOSSES = {
    "mae": PLAIN,
    "t_ce": _penalised("denoiser.terms=2", "denoiser.terms=4"),
    "adt": _penalised(*DROP_RATES),
    "co_teaching": _penalised(*DROP_RATES),
}
TRIALS = ("0.3", 120), ("0.4", 121)  # the noise and the seed

FLOORS = "random", "zero"  # actions; the better of them scores 0
CONTROLS = {
    **dict.fromkeys([*FLOORS, "true"], "reward_model=env"),
    "oracle": f"reward_model=adaptive +noise_model.oracle._target_={__name__}.DropWrong",
}


class DropWrong(Informed):
    """The oracle. Were it to reverse the wrong labels instead, it would simply have clean ones."""

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        right = (labels.target * prefer_higher(truth.returns)).sum(-1) > 0
        return replace(labels, mask=labels.mask & right)


@dataclass(frozen=True)
class Job:
    task: str
    method: str
    settings: str  # of the reward model
    noise: str

    def overrides(self, seed: int) -> list[str]:
        words = [
            (TASKS | CHECKS)[self.task],
            NOISES[self.noise],
            CONTROLS.get(self.method, f"reward_model={self.method}"),
            *(f"reward_model.{setting}" for setting in self.settings.split()),
        ]
        return [*" ".join(words).split(), f"seed={seed}"]
