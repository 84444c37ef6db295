import re
from types import SimpleNamespace

import pytest

from benchmarks import pages, store, suite
from benchmarks.__main__ import main


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Runs a suite of two cases and two seeds, and returns what was measured."""
    measured = []

    def cases(results):
        for name, seed in ("low", 1), ("high", 1), ("low", 2), ("high", 2):

            def measure(seed, name=name):
                measured.append(f"{name} {seed}")
                return {"score": seed * len(name)}

            yield suite.Case(name, seed, measure)

    def totals(results):
        rows = [[case, sum(results.values(case, "score"))] for case in results.cases]
        return suite.markdown(["Case", "Total"], rows)

    def run(*words, commit="aaaaaaa"):
        measured.clear()
        monkeypatch.setattr(store, "commit", lambda: commit)
        main(["toy", *words, "--out", str(tmp_path)])
        return measured

    monkeypatch.setattr(suite, "names", lambda: ["toy"])
    monkeypatch.setattr(suite, "load", lambda name: SimpleNamespace(cases=cases, TABLES=[totals]))
    return run


def test_a_suite_goes_on_where_it_was_stopped(toy, capsys):
    assert toy("--list") == []
    assert toy("l*", "--seeds", "2") == ["low 2"]
    assert toy() == ["low 1", "high 1", "high 2"]
    assert toy(commit="bbbbbbb") == []
    assert capsys.readouterr().out.endswith("| low | 9 |\n| high | 12 |\n")


def test_each_result_keeps_the_commit_that_measured_it(toy, tmp_path):
    toy()
    assert toy("low", "--again", commit="bbbbbbb") == ["low 1", "low 2"]
    stored = store.Results("toy", tmp_path).stored.values()
    assert {(each.case, each.commit) for each in stored} == {
        ("low", "bbbbbbb"),
        ("high", "aaaaaaa"),
    }
    assert toy("--again", commit="bbbbbbb") == ["high 1", "high 2"]


def test_an_unknown_case_is_named(toy):
    with pytest.raises(SystemExit, match="toy has no case hgih"):
        toy("hgih")


def test_a_suite_names_the_trial_that_its_later_cases_wait_for(tmp_path, capsys):
    main(["robustness", "pendulum/adaptive/0", "--out", str(tmp_path)])
    assert re.search(r"First measure \S+, seed \d+\.", capsys.readouterr().out)


def test_a_marked_table_is_replaced(toy, tmp_path):
    toy("low")
    page = "Before\n<!-- table: toy.totals -->\n{}<!-- /table -->\nAfter"
    table = (
        "\n| Case | Total |\n| --- | --- |\n| low | 9 |\n\n*Suite `toy`, measured at aaaaaaa.*\n"
    )
    assert pages.filled(page.format("stale\n"), tmp_path) == page.format(table)


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_the_docs_show_the_stored_results(page):
    text = page.read_text()
    assert text == pages.filled(text), "Run `python -m benchmarks --docs`."


@pytest.mark.parametrize("name", suite.names())
def test_every_suite_loads_without_the_benchmark_extra(name):
    assert suite.load(name).TABLES
