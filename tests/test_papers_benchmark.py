import pytest

from benchmarks.suites.papers import overrides
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check


@pytest.mark.parametrize(
    ("method", "paper", "standardised"),
    [("rime", "rime", True), ("rime-raw-inputs", "rime", False), ("pebble", "pebble", True)],
)
def test_the_rivals_have_their_published_reward_models(method, paper, standardised):
    ours = compose_request(overrides("button-press", method).split()).config
    published = compose_request([f"experiment={paper}_button_press"]).config
    published["reward_model"]["net"]["normalise"] = standardised
    check(ours)
    assert ours["reward_model"]["net"].pop("bfloat16")
    for part in "net", "trainer", "denoiser", "warm_start", "explore_steps", "reset_critic":
        assert ours["reward_model"][part] == published["reward_model"][part]
    assert ours["sampler"] == published["sampler"]
