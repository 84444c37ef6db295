import pytest

from benchmarks.store import Results
from benchmarks.suites import faithful, few_labels, papers, tuning
from benchmarks.suites._robustness import grid
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check


def config(*words):
    return compose_request(" ".join(words).split()).config


@pytest.mark.parametrize("task", ["walker-walk", "hammer", "Walker2d-v5"])
def test_the_methods_differ_only_in_their_denoiser_and_its_trainer(task):
    def shared(method):
        whole = config(papers.words_of(task, method), f"reward_model={method}")
        check(whole)
        reward = whole["reward_model"]
        parts = "env", "algo", "sampler", "labels", "noise_model", "steps"
        return [reward["net"], reward["convexity"], reward["explore"], *map(whole.get, parts)]

    first, *others = map(shared, tuning.CANDIDATES)
    assert all(other == first for other in others)


@pytest.mark.parametrize("suite", [faithful, few_labels, papers], ids=lambda each: each.__name__)
def test_every_case_has_a_valid_config_of_its_own(suite, tmp_path):
    configs = []
    for case in suite.cases(Results("none", tmp_path)):
        if case.seed == 41 and (suite is not papers or case.name.startswith("apart")):
            words, method = case.measure.args
            check(whole := config(words, f"reward_model={method}"))
            assert whole not in configs
            configs.append(whole)
    assert len(configs) >= 4


def test_every_method_has_as_many_trials():
    assert [*tuning.CANDIDATES] == [method for method in papers.METHODS if method != "env"]
    for fields in tuning.CANDIDATES, grid.METHODS | grid.LOSSES:
        assert len({len(set(field)) for field in fields.values()}) == 1


@pytest.mark.parametrize("task", ["reacher", "cartpole-swingup"])
def test_on_the_small_tasks_too_the_methods_share_their_network_and_sampler(task):
    shared = []
    for method, field in (grid.METHODS | grid.LOSSES).items():
        check(whole := config(*grid.Job(task, method, field[-1], "0.3").overrides(1)))
        shared.append(
            [whole["reward_model"]["net"], *map(whole.get, ["sampler", "algo", "labels"])]
        )
    assert all(other == shared[0] for other in shared)


@pytest.mark.parametrize("method", tuning.CANDIDATES)
def test_the_winner_of_the_search_is_the_default(method):
    words = papers.words_of("walker-walk", method), f"reward_model={method}"
    winner = tuning.as_overrides(tuning.best(Results("tuning"), method))
    assert config(*words)["reward_model"] == config(*words, winner)["reward_model"]


@pytest.mark.parametrize("words", ["reward_model=rime reward_net=mlp", "reward_model=pebble"])
def test_the_additive_networks_penalty_reaches_no_other_network_nor_pebble(words):
    assert config("env=dmc", words)["reward_model"]["trainer"]["penalty"] == 0


def test_no_seed_is_skipped():
    results = Results("papers")
    cases = [*papers.cases(results)]
    for case in results.cases:
        stored = [*results.of(case)]
        assert stored == [each.seed for each in cases if each.name == case][: len(stored)]
