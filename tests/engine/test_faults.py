"""Each failure is planted, and the run must name its part."""

import shlex
from dataclasses import replace

import gymnasium
import pytest
import torch

import rlhf_lab
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.parts import Annotator
from rlhf_lab.core.records import Labels
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.rerun import Rerun
from rlhf_lab.noise.base import prefer_higher
from tests.engine.test_diagnostics import LEARNS
from tests.helpers import quick, read_rows, toy, train
from tests.toys import Aim

NO_TRUTH = "env.id=Unpaid-v0", f"annotator._target_={__name__}.Person", "noise_model=none"
MEMORISES = "reward_model=pebble", "reward_model.explore=false", "reward_model.net.hidden=[96,96]"
MEMORISES += "reward_model.trainer.max_epochs=100", "labels.budget=250"


class Unpaid(Aim):
    def step(self, action):
        return super().step(action)[0], 0.0, False, False, {}


class Drifting(Unpaid):
    """After 150 steps, its observations are of another kind."""

    steps = 0

    def draw(self):
        self.steps += 1
        return super().draw() + 5 * (self.steps > 150)


class OutOfReach(Aim):
    """Its reward can be learned, and leads to no success."""

    def step(self, action):
        return *super().step(action)[:-1], {"success": False}


class Person(Annotator):
    """Judges by what it sees, so that the run never learns which labels are wrong."""

    def __init__(self, rng, vetted: int = 0, errs: float = 0.1):
        self.rng, self.errs, self.answers = rng, errs, []

    def ask(self, items):
        target = prefer_higher(-(items.action - items.obs).square().sum((2, 3)))
        slips = self.rng.integers(100, len(items), 1, 1) < 100 * self.errs
        nobody, answered = torch.zeros(len(items)).long(), torch.ones(len(items), 1).bool()
        given = torch.where(slips, 1 - target, target)
        self.answers.append(Labels(items, given, answered, nobody, nobody.bool()))

    def collect(self):
        return self.answers.pop() if self.answers else None


for task in Unpaid, Drifting, OutOfReach:
    gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=10)


def confirmed(result, folder):
    """The run that it says would confirm the fault."""
    program, name, *words = shlex.split(result.confirm)
    assert (program, name) == ("rlhf-lab", "train")
    return train(folder, *words)


@pytest.mark.parametrize(
    ("planted", "part", "evidence"),
    [
        ("noise_model.rate=0.8", "labels", "% of them are wrong"),
        ("reward_model.trainer.lr=1e-9", "reward model", "% of the labelled items"),
        ("labels.budget=5 noise_model=none", "queries", "these 5 do not cover"),
        ("algo.lr=1e-9", "learner", "the reward is sound"),
    ],
)
def test_the_part_is_named_and_its_command_confirms_it(planted, part, evidence, tmp_path, capsys):
    result = train(tmp_path / "a", *LEARNS, *planted.split())
    assert result.failed_part == part and evidence in result.warnings[-1]
    assert f"To confirm: {result.confirm}" in capsys.readouterr().out
    again = confirmed(result, tmp_path / "b")
    assert again.failed_part == ("learner" if part == "learner" else None)
    assert (again.score > -1) == (part != "learner")


@pytest.mark.parametrize(
    ("planted", "part", "command"),
    [
        ((), None, ""),
        (("+annotator.errs=0.5",), "labels", "rlhf-lab audit"),
        (("+annotator.errs=0.25", *MEMORISES), "reward model", "reward_model=adaptive"),
        (("env.id=Drifting-v0", "labels.spread=0.2"), "queries", "labels.spread=0.9"),
        (("algo.lr=1e-9",), "learner", "steps=9600"),
    ],
)
def test_it_needs_no_true_reward(planted, part, command, tmp_path):
    result = train(tmp_path, *LEARNS, *NO_TRUTH, *planted)
    assert (result.score, result.noise_rate_true, result.reward_correlation) == (0, None, None)
    assert result.failed_part == part and command in (result.confirm or "")
    assert bool(result.warnings) == bool(part)


def test_a_rising_score_does_not_hide_that_the_task_goes_undone(tmp_path):
    result = train(tmp_path, *LEARNS, "env.id=OutOfReach-v0")
    assert result.score > -1 and "succeeds in 0%" in result.warnings[0] and result.confirm


def test_a_lack_of_successes_does_not_hide_a_learner_that_stands_still(tmp_path):
    assert train(tmp_path, *LEARNS, "env.id=OutOfReach-v0", "algo.lr=1e-9").failed_part == "learner"


def test_a_poor_reward_is_no_failure_if_the_policy_is_near_the_best(tmp_path):
    result = train(tmp_path, *toy())
    assert result.reward_correlation < 0.5 and result.score > -0.5 and not result.warnings


@pytest.mark.parametrize(("noise", "warned"), [("noise_model=flip", 1), ("noise_model=none", 0)])
def test_a_filter_that_never_acts_is_reported_if_it_had_cause(noise, warned, tmp_path):
    lax = "reward_model.threshold_alpha=100", "reward_model.denoiser.label_flipping=false"
    result = train(tmp_path, *LEARNS, *lax, noise)
    assert result.verdicts == {"kept": 500, "dropped": 0, "flipped": 0}
    assert ["never acted" in warning for warning in result.warnings] == [True] * warned
    assert result.failed_part is None


def test_adaptive_flips_about_as_many_labels_as_are_wrong(tmp_path):
    result = train(tmp_path, *LEARNS, "reward_model=adaptive")
    rounds = [row for row in read_rows(tmp_path) if "denoiser/kept" in row]
    totals = [sum(row[f"denoiser/{name}"] for name in result.verdicts) for row in rounds]
    assert totals == [100, 200, 300, 400, 500] and not result.warnings
    assert result.verdicts["flipped"] == pytest.approx(rounds[-1]["labels/wrong"], rel=0.2)
    assert 0 < result.verdicts["dropped"] < result.verdicts["flipped"]


def test_the_command_keeps_the_users_configs_and_outlasts_a_resume(tmp_path):
    (own := tmp_path / "my conf").mkdir()
    words = quick(*toy(), "noise_model.rate=0.9", "steps=56")
    first = rlhf_lab.train(["--config-dir", str(own), *words, f"hydra.run.dir={tmp_path}/run"])
    assert shlex.split(first.confirm)[2:4] == ["--config-dir", str(own)]
    (first.folder / ".hydra").mkdir()
    (first.folder / ".hydra/overrides.yaml").write_text(str(words))
    resumed = shlex.split(rlhf_lab.train([f"resume={first.folder}", "steps=84"]).confirm)
    assert {*resumed[2:]} ^ {*words} == {
        *("steps=56", "steps=84"),
        *("noise_model.rate=0.9", "noise_model=none"),
    }


def test_the_command_for_a_job_of_a_presets_sweep_is_one_run(tmp_path):
    words = "experiment=rime_thresholds", "seed=2", "reward_model.threshold_alpha=0.25"
    job = replace(compose_request([]), overrides=words, sweep="DATE/TIME")
    command = Rerun(job, job.config, RunFolder(tmp_path)).changed("reward_model=adaptive")
    config = compose_request(shlex.split(command)[2:]).config  # which refuses a sweep
    assert (config["seed"], config["choices"]["reward_model"]) == (2, "adaptive")
