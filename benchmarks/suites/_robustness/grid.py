"""What is compared: tasks, noise, methods, and the settings that each rival is tuned over."""

from dataclasses import dataclass, replace

from rlhf_lab.core.records import Labels
from rlhf_lab.noise.base import Informed, Truth, prefer_higher

TASKS = {
    "pendulum": "env=pendulum labels.budget=1000",
    "reacher": "env=reacher labels.budget=2000",
    "cartpole-swingup": "experiment=cartpole_swingup",
}
# Nothing is tuned on this one. The rivals take their settings for Reacher, the task most like it.
CHECKS = {"halfcheetah": "env=halfcheetah labels.budget=2000 eval.episodes=10"}

NOISES = {f"{rate:g}": f"noise_model.rate={rate}" for rate in (0, 0.2, 0.3, 0.4)}
NOISES |= {name: f"noise_model={name}" for name in ("crowd", "systematic")}
SEEDS = {noise: range(1, 11 if noise in ("0.3", "0.4") else 6) for noise in NOISES}
CONTROL_SEEDS = range(1, 6)
CHECK_NOISES = ("0.3",)
HEAVY_NOISES = "0.3", "0.4"  # the oracle and the borrower run at these

# The network that adaptive has.
SPARSE = "net.sparse=true net.hidden=[16,16] trainer.weight_decay=0"
CANDIDATES = {
    "pebble": [
        "trainer.max_epochs=50",
        "trainer.max_epochs=10",
        "trainer.max_epochs=3 explore=false",
        f"{SPARSE} trainer.max_epochs=3 explore=false",
    ],
    "rime": [
        "threshold_alpha=0.5",
        "threshold_alpha=1.5",
        "threshold_alpha=1.5 warm_start=true",
        "threshold_alpha=0.5 trainer.weight_decay=3 warm_start=true",
        "threshold_alpha=1.5 trainer.weight_decay=3",
        "threshold_alpha=3 trainer.weight_decay=8",
        f"{SPARSE} trainer.penalty=0.025 threshold_alpha=0.5",
        f"{SPARSE} trainer.penalty=0.1 threshold_alpha=1.5",
    ],
    "bradley_terry": [
        "trainer.weight_decay=8 trainer.max_updates=30",
        "trainer.weight_decay=16 trainer.max_updates=60",
        "trainer.weight_decay=3 trainer.max_updates=30",
        "trainer.weight_decay=3 trainer.max_updates=100",
        "trainer.weight_decay=1 trainer.max_updates=100",
        f"{SPARSE} trainer.penalty=0.025 trainer.max_updates=60",
        f"{SPARSE} trainer.penalty=0.1 trainer.max_updates=60",
        f"{SPARSE} trainer.penalty=0.4 trainer.max_updates=60",
    ],
}
METHODS = *CANDIDATES, "adaptive"
# Every candidate meets the first trials, and the best few meet the rest too. Each is (noise, seed).
HEATS = ("0.3", 100), ("0.4", 101)
FINALS = ("0.2", 102), ("0.3", 103), ("0.4", 104)
FINALISTS = 3

# The robust losses take what was tuned for Bradley-Terry, and their own setting is tuned on top.
DROP_RATES = [f"denoiser.max_drop_rate={rate}" for rate in (0.1, 0.3)]
LOSSES = {
    "mae": [""],
    "t_ce": ["denoiser.terms=2", "denoiser.terms=4"],
    "adt": DROP_RATES,
    "label_smoothing": ["trainer.label_smoothing=0.1", "trainer.label_smoothing=0.25"],
    "co_teaching": DROP_RATES,
}

FLOORS = "random", "zero"  # actions; the better of them scores 0
BORROWER = "rime, promising"  # tuned RIME with adaptive's queries: how much is owed to those
CONTROLS = {
    **dict.fromkeys(FLOORS, "reward_model=env"),
    "true": "reward_model=env",
    "constant": "reward_model=constant",
    BORROWER: "reward_model=rime sampler=promising",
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
        rival = self.method not in ("adaptive", "oracle")
        own_queries = self.method not in CANDIDATES and self.task == "cartpole-swingup"
        words = [
            (TASKS | CHECKS)[self.task],
            NOISES[self.noise],
            "reward_net=mlp" * rival,
            "sampler=uniform" * (rival and self.method != BORROWER and not own_queries),
            CONTROLS.get(self.method, f"reward_model={self.method}"),
            *(f"reward_model.{setting}" for setting in self.settings.split()),
        ]
        return [*" ".join(words).split(), f"seed={seed}"]
