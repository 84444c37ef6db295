"""`compile=true`. But for the `cuda` tests, the graphs are run as traced, with no C++ build."""

from dataclasses import replace

import pytest
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import CPU, DrawnAhead, Stream
from tests.engine.test_resume import resume
from tests.helpers import finish, make_loop, quick, replay_of, toy, train

FEW = "reward_model.trainer.batch_size=8", "reward_model.trainer.max_updates=5"
SAC = "algo=sac", "algo.policy_every=2", "algo.layer_norm=true", "algo.weight_decay=0.1"
PPO = "algo=ppo", "algo.decay_clip=true"
# Settings, and how many updates they have. Rates and clip ranges change, and batches fall short.
CASES = [
    pytest.param([*toy(), *SAC, "reward_model=adaptive", *FEW], 3, id="sac-adaptive"),
    pytest.param([*toy(), "algo=awr", "reward_model=rime", *FEW], 3, id="awr-rime"),
    pytest.param([*toy("Pick"), *PPO, "reward_model=env"], 1, id="ppo"),
]
OTHERS = [
    ([*toy(), "algo=ppo", "reward_model=confusion", "annotator.vetted=10", *FEW], 2),
    ([*toy(), "algo=reinforce", "reward_model=co_teaching", *FEW], 1),
    ([*toy("Pick"), "algo.critic_hidden=null", "reward_model=adt", *FEW], 1),
    ([*toy(), "algo=reinforce", "reward_model=surf", *FEW], 0),
    ([*toy("Survive"), "algo=reinforce", "reward_model=rime", *FEW], 1),
]
SLOW_CASES = [pytest.param(*case, marks=pytest.mark.slow) for case in OTHERS]


@pytest.fixture
def graphs(monkeypatch):
    """Those that are traced. A break in one, as at a read from the device, is an error."""
    traced, real = [], torch.compile

    def backend(graph, inputs):
        traced.append(graph)
        return graph

    def whole(update, options, **settings):
        return real(update, backend=backend, fullgraph=True, **settings)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", whole)
    return traced


def assert_same_as_eager(words, device=CPU, tolerance=1e-4):
    eager = make_loop(quick(*words), device)
    captured = make_loop(quick(*words, "compile=true"), device)
    for loop in eager, captured:
        # Labels ignore a reward's offset: its gradient is rounding error, which Adam would blow up.
        if loop.learner:
            loop.reward_model.trainer.optimiser.eps = 1e-3
    for expected, found in zip(finish(eager), finish(captured), strict=True):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)
    weights = ([net.state_dict() for net in loop.networks()] for loop in (captured, eager))
    torch.testing.assert_close(*weights, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("words", "updates"), CASES + SLOW_CASES)
def test_each_update_is_one_graph_for_the_whole_run_and_matches_eager_mode(words, updates, graphs):
    assert_same_as_eager(words)
    assert len(graphs) == updates


@pytest.mark.cuda
@pytest.mark.parametrize(("words", "updates"), CASES)
def test_each_update_is_a_cuda_graph_and_matches_eager_mode(words, updates):
    from torch._inductor import config, cudagraph_trees

    with config.patch({"triton.cudagraph_or_error": True}):
        assert_same_as_eager(words, torch.device("cuda"), tolerance=5e-3)
    manager = cudagraph_trees.get_manager(torch.cuda.current_device())
    assert len(manager.ids_to_funcs) == updates


def test_sac_samples_and_updates_without_reading_from_the_device(meta):
    loop = make_loop(quick(*SAC, "algo.learning_starts=0", "reward_model=bradley_terry"), meta)
    steps = replay_of(["." * 7] * 4).latest(28).to(meta)
    obs = steps.obs.expand(-1, -1, 3)
    loop.replay.add(replace(steps, obs=obs, next_obs=obs))
    loop.clock.advance(28)
    metrics = loop.algo.update(loop.replay, loop.reward_model, loop.clock)
    assert metrics["algo/policy_loss"].device == meta


def test_noise_that_is_drawn_ahead_is_what_the_stream_would_give():
    plain, ahead = Stream(0), DrawnAhead(Stream(0), 4, 2)
    for _ in range(2):
        assert torch.equal(ahead.normal(4, 2), plain.normal(4, 2))


@pytest.mark.slow
def test_a_compiled_run_goes_on_uncompiled(tmp_path, graphs):
    train(tmp_path, *toy(), "reward_model=env", "steps=56", "compile=true")
    assert len(graphs) == 2
    assert resume(tmp_path, "compile=false", "steps=84").status == "finished"


@pytest.mark.slow
def test_a_missing_compiler_is_named():
    from torch._inductor import config

    torch.compiler.reset()
    loop = make_loop(quick(*toy(), "reward_model=env", "compile=true"))
    with config.patch({"cpp.cxx": ("absent",)}), pytest.raises(LabError, match="compile=false"):
        loop.iterate()


@pytest.mark.parametrize(
    ("words", "compiled"),
    [("steps=1000", False), ("steps=1000000", True), ("steps=1000000 compile=false", False)],
)
def test_by_default_only_a_long_runs_algorithm_is_compiled(words, compiled):
    loop = make_loop(quick(*SAC, "reward_model=bradley_terry", *words.split()))
    assert loop.algo.compiled == compiled
    assert not loop.reward_model.trainer.compiled


@pytest.mark.slow
def test_by_default_a_run_goes_on_without_a_compiler(monkeypatch):
    from torch._inductor import config

    torch.compiler.reset()
    monkeypatch.setattr("rlhf_lab.engine.capture.UPDATES_THAT_PAY", 0)
    words = *toy(), "reward_model=env"
    loop, eager = make_loop(quick(*words)), make_loop(quick(*words, "compile=false"))
    assert loop.algo.compiled
    with config.patch({"cpp.cxx": ("absent",)}):
        assert finish(loop) == finish(eager)
    assert not loop.algo.compiled
