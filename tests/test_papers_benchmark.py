import runpy
import sys

import pytest

from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def test_it_goes_on_where_it_was_stopped(tmp_path, monkeypatch, capsys):
    ran = []

    def run(job):
        ran.append(job.seed)
        return {"score": -100 * job.seed, "steps": 1_000_000, "cpu_seconds": 90}

    monkeypatch.setattr("papers.record.run", run)
    for seeds in ["2"], ["1", "2"]:
        words = ["--tasks", "cheetah-run", "--methods", "env", "--out", str(tmp_path)]
        monkeypatch.setattr(sys, "argv", ["papers", *words, "--seeds", *seeds])
        runpy.run_module("papers", run_name="__main__")
    assert ran == [2, 1]
    row = "| cheetah-run | true reward |  | 1, 2 of 5 | -150 | -100; -200 | 1,000,000 | 1.5 |"
    assert row in capsys.readouterr().out


@pytest.mark.parametrize(
    ("method", "paper", "standardised"),
    [("rime", "rime", True), ("rime-raw-inputs", "rime", False), ("pebble", "pebble", True)],
)
def test_the_rivals_have_their_published_reward_models(method, paper, standardised):
    from papers.plan import Job

    ours = compose_request(Job("button-press", method, 1).overrides()).config
    published = compose_request([f"experiment={paper}_button_press"]).config
    published["reward_model"]["net"]["normalise"] = standardised
    check(ours)
    assert ours["reward_model"]["net"].pop("bfloat16")
    for part in "net", "trainer", "denoiser", "warm_start", "explore_steps", "reset_critic":
        assert ours["reward_model"][part] == published["reward_model"][part]
    assert ours["sampler"] == published["sampler"]
