import json
import re

import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands import parser
from rlhf_lab.sweeps.trials import grid_of, methods_of
from rlhf_lab.sweeps.tuning import read_tuning
from tests.helpers import command, quick, read_csv, read_result, toy

ALPHA = "reward_model.threshold_alpha"


def trials(methods, *searches, budget=None):
    found = methods_of(grid_of([f"reward_model={methods}"]), searches, budget)
    return [[" ".join(trial) for trial in method.trials] for method in found]


def test_each_method_gets_as_many_trials_and_the_same_values_of_a_shared_key():
    searches = "algo.lr=tag(log,interval(1e-4,1))", f"rime:{ALPHA}=interval(0,2)"
    rime, pebble, env = trials("rime,pebble,env", *searches, budget=2)
    assert sorted(pebble) == ["algo.lr=0.001", "algo.lr=0.1"] and env == []
    assert [trial.split()[0] for trial in rime] == pebble
    assert {trial.split()[1] for trial in rime} == {f"{ALPHA}=0.5", f"{ALPHA}=1.5"}
    (whole,) = trials("rime", "steps=int(interval(0,40))", budget=2)
    assert sorted(whole) == ["steps=10", "steps=30"]


def test_a_grid_is_tried_whole_or_sampled_and_a_methods_own_search_wins():
    rime, pebble = trials("rime,pebble", "rime:a=5,6", "a=1,2", "b=[8],[8,8]")
    assert rime == ["a=5 b=[8]", "a=5 b=[8,8]", "a=6 b=[8]", "a=6 b=[8,8]"]
    assert pebble == ["a=1 b=[8]", "a=1 b=[8,8]", "a=2 b=[8]", "a=2 b=[8,8]"]
    sampled = trials("rime,pebble", "a=1,2,3", "rime:b=range(100)", budget=3)
    assert [len({*own}) for own in sampled] == [3, 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"--search algo.lr=0.1,0.2 --search rime:{ALPHA}=1,2", "rime has 4, .*pebble has 2"),
        ("--search algo.lr=0.1,0.2 --trials 3", "give --trials 2"),
        (f"--search rime:{ALPHA}=1,2", "nothing to search for reward_model=pebble"),
        ("--search algo.lr=interval(0.1,1)", "needs --trials"),
        ("--search algo.lr=0.1,0.1", "repeat"),
        ("--search rim:algo.lr=0.1,0.2", "names rim, but"),
        ("--search noise_model.rate=0.1,0.2", "cannot be searched"),
        ("--search algo.lr=0.1,0.2 --test-seeds 5,102", "102 is also a seed of the search"),
        ("--search algo.lr=0.1,0.2 --test-seeds x", "no list of seeds"),
        ("--search algo.lr=0.1,0.2 seed=1", "--search-seeds"),
        ("--search algo.lr=0.1,0.2 --test algo.lr=1", "differ from the search's"),
        ("--search algo.lr=0.1,0.2 --trails 2", "no flag --trails"),
        ("--search algo.rl=0.1,0.2", "no setting algo.rl"),
    ],
)
def test_an_unfair_or_mistyped_tuning_is_refused_before_any_run(words, message, tmp_path):
    given = ["tune", "reward_model=rime,pebble", "--out", str(tmp_path / "out"), *words.split()]
    flags, rest = parser().parse_known_args(given)
    with pytest.raises(LabError, match=message):
        vars(flags).pop("command")(train=None, words=rest, **vars(flags))
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_winner_of_the_search_is_tested_on_fresh_seeds_and_reported_apart(tmp_path):
    """A single copy of the toy takes enough steps to break."""
    out = tmp_path / "a tuning"
    fixed = quick(*toy("Faulty"), "reward_model=env", "steps=112", "algo.policy_updates=20")
    words = ["tune", *fixed, "--out", out, "--search-seeds", "7", "--test", "eval.episodes=2"]
    words += ["--search", "algo.lr=1e-9,0.01", "--search", "algo.num_envs=1,4", "--test-seeds"]
    assert command(*words, "1,2", TOY_FAULT="SIGTERM").returncode == 143
    assert not read_tuning(out).decided and not (out / "test").exists()
    done = command(*words, "1,2", TOY_FAULT="raise")
    assert "Resuming from step" in done.stdout
    assert done.returncode == 0, done.stderr
    (method,) = read_tuning(out).methods
    scores = [read_result(out / f"search/{job}")["score"] for job in range(4)]
    assert method.scores == scores and scores[::2] == [None, None] and scores[3] > scores[1]
    tested = json.loads((out / "test/sweep.json").read_text())["jobs"]
    configs = [job["config"] for job in tested]
    chosen = [(one["seed"], one["algo"]["lr"], one["eval"]["episodes"]) for one in configs]
    assert chosen == [(1, 0.01, 2), (2, 0.01, 2)]
    assert [row["folder"] for row in read_csv(out / "runs.csv")] == ["test/0", "test/1"]
    assert re.search("algo.lr=0.01 algo.num_envs=4 .the best of 4 trials on seeds 7", done.stdout)
    assert "2 of 4 trials had a run that failed" in done.stdout

    first = (out / "test/0/result.json").read_bytes()
    done = command(*words, "1,2,3")  # the failed trials would now finish, but the choice stands
    assert done.returncode == 0 and "Finished runs: 3 of 3" in done.stdout, done.stderr
    assert (out / "test/0/result.json").read_bytes() == first
    assert read_tuning(out).methods == [method]
    assert "a search's runs" in rlhf_lab.report(out / "search").warnings[0]
    flags, rest = parser().parse_known_args([*map(str, words), "1", "--search-seeds", "8"])
    with pytest.raises(LabError, match="holds another search"):
        vars(flags).pop("command")(train=None, words=rest, **vars(flags))
