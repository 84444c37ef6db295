import pytest
import torch

import rlhf_lab
from rlhf_lab.run.hardware import pick_device
from tests.helpers import finish, make_loop, quick, toy, train

FAMILIES = [
    [*toy(), "algo=awr", "noise_model=[myopic,systematic,crowd]", "labels.sampler=kcenter_entropy"],
    [*toy("Survive"), "algo=ppo", "reward_model=surf", "reward_model.max_passes=1"],
    [*toy(), "algo=sac", "reward_model.warm_start=true", "reward_model.warm_start_updates=2"],
    [*toy(), "algo=sac", "reward_model=rune", "noise_model=[stochastic,skip,equal]"],
    [*toy(), "reward_model=adaptive", "noise_model=crowd", "reward_model.max_updates=2"],
    [*toy("Lamp"), "algo=ppo", "steps=28", "labels.budget=2", "reward_model.max_updates=1"],
]


def test_auto_takes_cuda_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [pick_device(name).type for name in ("auto", "cpu", "cuda:0")] == ["cuda", "cpu", "cuda"]


@pytest.mark.parametrize("family", FAMILIES)
def test_no_tensor_is_made_without_the_runs_device(family):
    """Such a tensor lands on the default device, which here holds no data."""
    plain, watched = make_loop(quick(*family)), make_loop(quick(*family))
    finish(plain)
    with torch.device("meta"):
        finish(watched)
        measured = watched.evaluate(1) | watched.assess_reward()
    assert watched.weights_sha256() == plain.weights_sha256()
    assert measured == plain.evaluate(1) | plain.assess_reward()


@pytest.mark.cuda
@pytest.mark.parametrize("family", FAMILIES)
def test_a_cuda_run_goes_on_on_a_cpu(family, tmp_path):
    run = train(tmp_path, *family, "device=cuda")
    assert (run.status, run.device) == ("finished", "cuda")
    longer = rlhf_lab.train([f"resume={tmp_path}", "device=cpu", f"steps={run.steps + 28}"])
    assert (longer.status, longer.device) == ("finished", "cpu")
