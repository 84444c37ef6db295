import math

import numpy as np
import pytest
import torch

import rlhf_lab
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.nets.policy_ensemble import PolicyEnsemble
from rlhf_lab.rewards.trainer import RewardTrainer
from tests.engine.test_resume import assert_same_run, crash_at, resume
from tests.helpers import finish, labels_of, make_loop, pairs_of, toy
from tests.preferences import aim_log, aim_pairs, write_arrays

SMALL = "algo.bc_updates=40", "wandb.mode=disabled", "eval.episodes=20", "eval.times=0"


def task(folder, log, pairs, *more):
    log, pairs = write_arrays(folder / "log.npz", log), write_arrays(folder / "pairs.npz", pairs)
    return ["env=offline", "algo=cpl", f"env.path={log}", f"annotator.path={pairs}", *SMALL, *more]


@pytest.fixture(scope="module")
def aim(tmp_path_factory):
    return task(tmp_path_factory.mktemp("aim"), aim_log(500), aim_pairs(1500)[0], toy()[1])


@pytest.mark.parametrize(("second_wins", "margin"), [(0, -0.2 + 0.5 * 0.8), (1, -0.8 + 0.5 * 0.2)])
def test_the_loss_is_the_papers(second_wins, margin):
    """The policy's action is 0, so these segments of two steps score -0.2 and -0.8."""
    net = PolicyEnsemble(Spec((1,), low=(-1.0,), high=(1.0,)), 1, (4,), 0.4, contrastive_bias=0.5)
    for weight in net.parameters():
        weight.data.zero_()
    pair = pairs_of(torch.zeros(1, 2, 2))
    pair.action[0, 0], pair.action[0, 1] = 0.5, -1.0
    trainer = RewardTrainer(net, Denoiser(), Stream(0), max_epochs=1)
    loss = trainer.fit(labels_of([second_wins], pair))["reward/loss"]
    assert loss == pytest.approx(math.log(1 + math.exp(-margin)))


@pytest.mark.parametrize("method", ["bradley_terry", "adaptive", "rime"])
def test_it_improves_on_cloning_random_play(aim, method):
    loop = make_loop([*aim, f"reward_model={method}", "noise_model=flip", "steps=6"])
    loop.iterate()
    cloned = loop.evaluate(20)["eval/score"]
    finish(loop)
    assert loop.evaluate(20)["eval/score"] > -1.5 > -3 > cloned
    if method == "adaptive":
        assert loop.assess_labels().rate == pytest.approx(0.2, abs=0.05)


def test_the_bias_holds_a_doubtful_label_back_less_and_a_tie_not_at_all():
    net = PolicyEnsemble(Spec((1,), choices=2), contrastive_bias=0.5)
    targets = torch.tensor([[1.0, 0.0], [0.7, 0.3], [0.5, 0.5]])
    hard, doubtful, tie = net.regulariser(torch.full((3, 2), -2.0), targets).tolist()
    assert hard == pytest.approx(math.log((1 + math.e) / 2))
    assert (doubtful, tie) == pytest.approx((0.4 * hard, 0))


def test_it_learns_discrete_actions_with_no_simulator(tmp_path):
    rng = np.random.default_rng(0)
    obs, actions = rng.uniform(-1, 1, (2, 500, 3, 1)), rng.integers(3, size=(2, 500, 3))
    first, second = (actions == (obs[..., 0] > 0)).sum(-1)
    pairs = {"obs_a": obs[0], "obs_b": obs[1], "act_a": actions[0], "act_b": actions[1]}
    pairs["label"] = (np.sign(second - first) + 1) / 2
    log = aim_log(300) | {"actions": rng.integers(3, size=300)}
    run = rlhf_lab.train([*task(tmp_path, log, pairs), f"hydra.run.dir={tmp_path / 'run'}"])
    assert (run.status, run.score, run.labels) == ("finished", None, 500)
    assert [rlhf_lab.load_policy(run).act([x]) for x in (-0.7, 0.7)] == [0, 1]


def test_a_broken_run_resumes_exactly(aim, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.helpers.quick", lambda *words: list(words))
    settings = *aim, "reward_model=adaptive", "noise_model=flip", "labels.budget=100", "steps=4"
    rlhf_lab.train([*settings, f"hydra.run.dir={tmp_path / 'whole'}"])
    for step in 1, 2:
        crash_at(step, tmp_path / "broken", *settings)
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("reward_model=constant", "needs a reward model that learns from labels"),
        ("annotator=scripted", "asks no questions"),
        ("env=pendulum", "needs logged episodes"),
    ],
)
def test_what_it_cannot_use_is_refused(tmp_path, words, message):
    log = write_arrays(tmp_path / "log.npz", aim_log(20) | {"rewards": np.zeros(20)})
    own = [] if words.startswith("env=") else ["env=offline", f"env.path={log}"]
    with pytest.raises(rlhf_lab.LabError, match=message):
        rlhf_lab.train(["algo=cpl", *own, words, f"hydra.run.dir={tmp_path / 'run'}"])
