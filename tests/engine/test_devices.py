import numpy as np
import pytest
import torch

import rlhf_lab
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.engine import hardware
from rlhf_lab.engine.hardware import pick_device, tf32
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.sweeps.worker import jobs_that_fit
from tests.engine.test_resume import assert_same_run, crash_at, resume
from tests.helpers import finish, make_loop, quick, toy, train
from tests.preferences import aim_log, write_arrays

FAMILIES = [
    [*toy(), "algo=awr", "noise_model=[myopic,systematic,crowd]", "sampler=kcenter_entropy"],
    [*toy("Survive"), "algo=ppo", "reward_model=surf", "reward_model.trainer.max_epochs=1"],
    [*toy(), "algo=sac", "reward_model.warm_start=true", "reward_model.warm_start_updates=2"],
    [*toy(), "algo=sac", "reward_model=rune", "noise_model=[stochastic,skip,equal]"],
    [*toy(), "reward_model=adaptive", "noise_model=crowd", "reward_model.trainer.max_updates=2"],
    [*toy("Pick"), "algo=reinforce", "reward_model=pdeil", "reward_model.demonstrations=SHOWN"],
    [*toy(), "algo=ppo", "reward_model=pdeil", "reward_model.demonstrations=SHOWN"],
    [*toy(), "reward_model=pebble", "reward_model.trainer.max_epochs=1", "sampler=disagreement"],
    [
        *toy(),
        "reward_model=bradley_terry",
        "reward_model.trainer.max_updates=2",
        "noise_model=matrix",
    ],
    [*toy(), "reward_model=confusion", "reward_model.trainer.max_updates=2", "annotator.vetted=10"],
    [*toy(), "algo=reinforce", "reward_model=env"],
    [*toy(), "algo=ppo", "reward_model=constant"],
    [*toy("Lamp"), "algo=ppo", "steps=28", "labels.budget=2", "reward_model.trainer.max_updates=1"],
]


@pytest.fixture(params=FAMILIES, ids=lambda family: " ".join(family[3:]))
def family(request, tmp_path_factory):
    log = aim_log(60) | ({"actions": np.arange(60) % 2} if "Pick" in request.param[1] else {})
    shown = write_arrays(tmp_path_factory.mktemp("shown") / "shown.npz", log)
    return [word.replace("SHOWN", str(shown)) for word in request.param]


def pretend_gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)


def test_auto_takes_cuda_where_there_is_one(monkeypatch):
    pretend_gpus(monkeypatch, 1)
    monkeypatch.setattr(hardware, "check_kernels", lambda device: None)
    assert [pick_device(name).type for name in ("auto", "cpu", "cuda:0")] == ["cuda", "cpu", "cuda"]


@pytest.mark.parametrize(("cuda", "cure"), [(None, "a CUDA build"), ("13.0", "update the driver")])
def test_a_gpu_that_pytorch_does_not_find_gets_a_cure(cuda, cure, monkeypatch):
    pretend_gpus(monkeypatch, 0)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(hardware.shutil, "which", lambda program: program)
    monkeypatch.setattr(hardware.log, "warning", (warned := []).append)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(LabError, match=cure):
        pick_device("cuda")
    assert pick_device("auto") == pick_device("cpu") == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pick_device("auto")
    assert len(warned) == 1 and cure in warned[0]


def test_a_gpu_that_pytorch_has_no_kernels_for_gets_a_cure(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    pretend_gpus(monkeypatch, 1)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "GTX 1080")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
    with pytest.raises(LabError, match=r"GTX 1080 \(sm_61\).*sm_75, sm_90.*older CUDA"):
        pick_device("auto")


def test_joblib_runs_no_more_jobs_than_there_are_gpus(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("joblib"), "cpu_count", lambda: 32)
    pretend_gpus(monkeypatch, 4)
    assert [jobs_that_fit(1, name) for name in ("auto", "cuda", "cuda:2", "cpu")] == [4, 4, 1, 32]
    assert jobs_that_fit(16, "auto") == 2
    pretend_gpus(monkeypatch, 0)
    assert jobs_that_fit(1, "auto") == 32


def test_deterministic_kernels_hold_for_the_run_alone(tmp_path, monkeypatch):
    seen, iterate = set(), OnlineLoop.iterate

    def watched(loop):
        seen.add(torch.are_deterministic_algorithms_enabled())
        return iterate(loop)

    monkeypatch.setattr(OnlineLoop, "iterate", watched)
    train(tmp_path, *toy(), "deterministic=true", "steps=28")
    assert seen == {True} and not torch.are_deterministic_algorithms_enabled()


@pytest.mark.cuda
@pytest.mark.parametrize("algo", ["awr", "ppo", "sac"])
def test_a_deterministic_cuda_run_repeats_and_resumes_exactly(algo, tmp_path):
    words = f"algo={algo}", "device=cuda", "deterministic=true"
    train(tmp_path / "whole", *words)
    crash_at(140, tmp_path / "broken", *words)
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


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
def test_a_cuda_run_goes_on_on_a_cpu(family, tmp_path):
    run = train(tmp_path, *family, "device=cuda")
    assert (run.status, run.device) == ("finished", "cuda")
    longer = rlhf_lab.train([f"resume={tmp_path}", "device=cpu", f"steps={run.steps + 28}"])
    assert (longer.status, longer.device) == ("finished", "cpu")


def assert_cuda_agrees_with_a_cpu(overrides, monkeypatch):
    """Both draw their random numbers on the CPU, and run until the policy or classifier learns."""
    start = Stream.__init__

    def on_the_cpu(stream, seed, name="", device=CPU):
        start(stream, seed, name)
        stream.device = device

    def moved(draw):
        def drawn(stream, *arguments):
            device, stream.device = stream.device, CPU
            values, stream.device = draw(stream, *arguments), device
            return values.to(device)

        return drawn

    monkeypatch.setattr(Stream, "__init__", on_the_cpu)
    for name in "uniform", "normal", "integers", "permutation":
        monkeypatch.setattr(Stream, name, moved(getattr(Stream, name)))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    loops = [make_loop(quick(*overrides), torch.device(name)) for name in ("cpu", "cuda")]
    expected, found = {}, {}
    while not loops[0].clock.done and len([name for name in expected if "loss" in name]) < 3:
        for loop, metrics in zip(loops, [expected, found], strict=True):
            metrics |= {name: float(value) for name, value in loop.iterate().items()}
    assert any("loss" in name for name in expected)
    assert found == pytest.approx(expected, rel=0.02, abs=2e-3, nan_ok=True)


@pytest.mark.cuda
def test_cuda_agrees_with_a_cpu(family, monkeypatch):
    assert_cuda_agrees_with_a_cpu(family, monkeypatch)


@pytest.mark.parametrize("family", FAMILIES[5:7], indirect=True)
def test_a_run_from_demonstrations_resumes_exactly(family, tmp_path):
    train(tmp_path / "whole", *family)
    crash_at(140, tmp_path / "broken", *family)
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("allowed", [False, True])
def test_tf32_can_be_set_after_a_library_has_used_the_newer_flags(allowed):
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    with tf32(False):  # which puts the flags back for other tests
        matmul.fp32_precision = cudnn.conv.fp32_precision = "tf32"
        with tf32(allowed):
            assert matmul.allow_tf32 == cudnn.allow_tf32 == allowed
        assert (matmul.fp32_precision, cudnn.rnn.fp32_precision) == ("tf32", "ieee")


def test_tf32_holds_for_the_run_alone_and_a_cpu_says_that_it_has_none(
    tmp_path, monkeypatch, capsys
):
    seen, iterate = set(), OnlineLoop.iterate

    def watched(loop):
        seen.add(torch.backends.cuda.matmul.allow_tf32)
        return iterate(loop)

    monkeypatch.setattr(OnlineLoop, "iterate", watched)
    train(tmp_path, *toy(), "tf32=true", "steps=28")
    assert seen == {True} and not torch.backends.cuda.matmul.allow_tf32
    assert "tf32 has no effect" in capsys.readouterr().out
