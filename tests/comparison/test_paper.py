"""What a report gives a paper: a winner, plots against any key, PDFs and a table."""

import shutil

import numpy as np
import pytest

import rlhf_lab
from rlhf_lab.comparison import by_key, heat_map, latex, plots, tables, unswept
from rlhf_lab.comparison.drawing import stack
from rlhf_lab.comparison.statistics import mean_and_sd
from rlhf_lab.comparison.study import Study
from rlhf_lab.comparison.verdict import verdict
from rlhf_lab.engine.folder import Result, RunFolder
from rlhf_lab.sweeps.status import find_runs
from tests.comparison.test_report import ALPHA, RATE, write_sweep

BUDGET = "labels.budget"


def study_of(folder, grid, *measures, **options):
    return Study(find_runs(write_sweep(folder, grid, *measures))[0], **options)


def lines_of(figure):
    """For each panel, the heights of each line's points."""
    return [[[*line.get_ydata()] for line in axes.lines] for axes in figure.axes]


@pytest.mark.parametrize(
    ("seeds", "lead", "opening"),
    [
        (5, 10, "rime wins on Pendulum-v1, with the highest score, 12.0 against 2.000 for pebble."),
        (5, 1.5, "No clear winner on Pendulum-v1: rime has the highest score, 3.500 against 2.000"),
        (3, 10, "No winner yet on Pendulum-v1: rime has the highest score, 11.0 against 1.000"),
        (5, 0, "No winner on Pendulum-v1: pebble and rime tie at 2.000."),
    ],
)
def test_a_winner_needs_a_clear_lead_and_enough_seeds(seeds, lead, opening, tmp_path):
    grid = {"seed": range(seeds), "reward_model": ["pebble", "rime", "env"]}
    level = {"pebble": 0, "rime": lead, "env": 100}
    said = verdict(study_of(tmp_path, grid, lambda job: job["seed"] + level[job["reward_model"]]))
    assert said.startswith(opening)
    assert said.endswith(f"env has {100 + seeds // 2:.1f}.")


def test_a_winners_losses_and_failures_are_named(tmp_path):
    def score(job):
        lead = -10 if job[RATE] == 0 else 10
        return job["seed"] + lead * (job["reward_model"] == "rime")

    grid = {"reward_model": ["rime", "pebble"], RATE: [0, 0.1, 0.2, 0.3], "seed": range(6)}
    (write_sweep(tmp_path, grid, score) / "23/result.json").unlink()
    said = verdict(Study(find_runs(tmp_path)[0]))
    assert said.startswith("rime wins")
    assert "It loses to pebble at noise rate 0." in said and "unfinished runs: 1." in said


def test_a_runs_own_warnings_reach_the_report(tmp_path):
    run = RunFolder(write_sweep(tmp_path, {"seed": range(5)}) / "1")
    run.write_result(Result(run.path, run.read_result() | {"warnings": ["All ties.", "No gain."]}))
    study = Study(find_runs(tmp_path)[0])
    assert [row["warnings"] for row in tables.runs(study)][:2] == [
        "",
        "All ties. No gain.",
    ]
    assert tables.warnings(study) == ["Run 1 (seed 1): All ties. No gain."]


def test_methods_are_compared_at_equal_values_of_x(tmp_path):
    grid = {"seed": [0], "reward_model": ["pebble", "rime"], BUDGET: [1000, 10, 100]}
    study = study_of(tmp_path, grid, lambda job: job[BUDGET] + (job["reward_model"] == "rime"))
    assert len(study.methods) == 6 and by_key.plotted_keys(study) == [BUDGET]
    assert f"--x {BUDGET}" in tables.unfair(study, {})[0]
    at_equal = Study(study.runs, x=BUDGET)
    assert [method.name for method in at_equal.overall] == ["rime", "pebble"]
    assert not tables.unfair(at_equal, {})
    for one in study, at_equal:
        figure = by_key.plot(one, BUDGET)
        assert lines_of(figure) == [[[10, 100, 1000], [11, 101, 1001]]]
        assert (figure.axes[0].get_xscale(), figure.axes[0].get_title()) == ("log", "Pendulum-v1")
    assert lines_of(by_key.plot(Study(study.runs, x="reward_model"), "reward_model")) == [
        [[10, 11], [100, 101], [1000, 1001]]
    ]
    with pytest.raises(rlhf_lab.LabError, match=f"Those are: reward_model, {BUDGET}"):
        Study(study.runs, x="budget")


def test_a_search_is_a_cloud_of_its_trials_and_a_method_without_the_key_a_level(tmp_path):
    for trial, (alpha, steps) in enumerate([(0.9, 10), (0.2, 30), (0.5, 20)]):
        grid = {"seed": [0], ALPHA: [alpha], "steps": [steps]}
        alone = write_sweep(tmp_path / ".alone", grid, lambda job: job["steps"])
        (alone / "0").rename(tmp_path / str(trial))
    study = Study(find_runs(tmp_path)[0], x=ALPHA)
    ((line,),) = (axes.lines for axes in by_key.plot(study, ALPHA).axes)
    assert line.get_xydata().tolist() == [[0.2, 30], [0.5, 20], [0.9, 10]]
    assert line.get_linestyle() == "None" and len(study.overall) == 3

    write_sweep(tmp_path / "base", {"seed": [0], "reward_model": ["pebble"]}, lambda job: 7)
    assert [7, 7] in lines_of(by_key.plot(Study(find_runs(tmp_path)[0]), ALPHA))[0]


def test_settings_that_come_with_a_method_are_shown(tmp_path):
    methods = ["adaptive", "confusion", "env"]
    study = study_of(tmp_path / "a", {"seed": [0], "reward_model": methods})
    found = unswept.differences(study)
    vetted = {method.name: value for method, value in found["annotator.vetted"].items()}
    assert (vetted["adaptive"], vetted["confusion"]) == ("0", "100")
    assert {*found["reward_model.denoiser"].values()} == {"Adaptive", "Confusion"}
    (note,) = tables.unfair(study, found)
    assert "annotator.vetted (" in note and "denoiser" not in note
    nets = study_of(tmp_path / "c", {"seed": [0], "reward_net": ["mlp", "sparse"]})
    assert [m.name for m in nets.methods] == ["reward_net=mlp", "reward_net=sparse"]
    assert not tables.unfair(nets, unswept.differences(nets))
    plain = study_of(tmp_path / "b", {"seed": [0], "reward_model": ["adaptive", "env"]})
    assert not tables.unfair(plain, unswept.differences(plain))


def test_the_table_escapes_names_and_bolds_the_best_that_learns(tmp_path):
    grid = {"seed": [0, 1], "reward_model": ["bradley_terry", "env", "rime"], "env.id": ["R&D_50%"]}
    level = {"bradley_terry": -300, "env": -100, "rime": -200}
    text = latex.table(study_of(tmp_path, grid, lambda j: level[j["reward_model"]] + 2 * j["seed"]))
    assert [line.strip() for line in text.splitlines() if line.endswith(r"\\")] == [
        r"& R\&D\_50\% \\",
        r"bradley\_terry & $-299$ {\scriptsize $(-300, -298)$} \\",
        r"env & $-99$ {\scriptsize $(-100, -98)$} \\",
        r"rime & $\mathbf{-199}$ {\scriptsize $(-200, -198)$} \\",
    ]


def test_success_rates_as_pdfs_replace_only_an_earlier_reports_files(tmp_path):
    grid = {"seed": [0], BUDGET: [10, 20]}
    write_sweep(tmp_path, grid, lambda job: -job[BUDGET], lambda job: job[BUDGET] / 100)
    made = rlhf_lab.report(tmp_path, metric="success_rate", pdf=True)
    assert "budget=20 has the highest success rate, 0.200 against 0.100" in made.verdict
    assert [(row["score_iqm"], row["success_rate"]) for row in made.summary] == [
        (-10, 0.1),
        (-20, 0.2),
    ]
    figure = tmp_path / f"success_rate_by_{BUDGET}.pdf"
    assert figure.read_bytes().startswith(b"%PDF") and b"/Type3" not in figure.read_bytes()

    shutil.copy(figure, tmp_path / "figure2.pdf")
    (tmp_path / "scores.pdf").write_text("mine")
    assert "budget=10 has the highest score" in rlhf_lab.report(tmp_path).verdict
    assert {path.name for path in tmp_path.glob("*.pdf")} == {"figure2.pdf", "scores.pdf"}
    assert [path.name for path in tmp_path.glob("*_by_*")] == [f"score_by_{BUDGET}.png"]


def test_a_success_rate_that_no_run_has_is_refused(tmp_path):
    with pytest.raises(rlhf_lab.LabError, match="reports a success rate"):
        rlhf_lab.report(write_sweep(tmp_path, {"seed": [0]}), metric="success_rate")


def test_a_heat_map_is_of_any_two_keys_with_a_panel_for_the_others(tmp_path):
    grid = {"seed": [0], ALPHA: [1, 2], BUDGET: [10, 20], RATE: [0.1, 0.3]}
    study = study_of(tmp_path, grid, lambda job: 100 * job[ALPHA] + job[BUDGET] + job[RATE])

    def cells(study):
        panels = heat_map.plot(study).axes
        assert len({axes.images[0].get_clim() for axes in panels}) == 1
        return panels[0].get_ylabel(), [axes.images[0].get_array().tolist() for axes in panels]

    assert cells(study) == (
        "threshold_alpha",
        [[[110.1, 110.3], [210.1, 210.3]], [[120.1, 120.3], [220.1, 220.3]]],
    )
    assert cells(Study(study.runs, x=ALPHA, y=BUDGET))[1][0] == [[110.1, 210.1], [120.1, 220.1]]
    at_one_rate = Study(study.runs[::2])
    assert cells(at_one_rate) == ("threshold_alpha", [[[110.1, 120.1], [210.1, 220.1]]])
    assert heat_map.plot(Study(study.runs[:2])) is None

    assert stack(figure := heat_map.plot(study)) and figure.get_figwidth() < 4.5
    assert [axes.get_subplotspec().get_geometry()[:3] for axes in figure.axes] == [
        (2, 1, 0),
        (2, 1, 1),
    ]


def test_methods_get_the_users_names_and_order_and_points_sit_at_their_values(tmp_path):
    grid = {"seed": [0, 2], "reward_model": ["env", "pebble", "rime"], RATE: [0.1, 0.3]}
    names = {"rime": "RIME", "Pendulum-v1": "Swing"}
    study = study_of(tmp_path, grid, names=names, order=["rime", "env"])
    study.check_names()
    figure = plots._Plots(study).scores()
    assert [text.get_text() for text in figure.legends[0].texts] == ["RIME", "env", "pebble"]
    assert [[*line.get_xdata()] for line in figure.axes[0].lines] == [[0.1, 0.3]] * 3
    assert [[*line.get_xdata()] for line in by_key.plot(study, RATE).axes[0].lines] == [
        [0.1, 0.3]
    ] * 3
    assert figure.axes[0].get_title() == "Swing"
    text = latex.table(study, means=True)
    assert "& RIME & env & pebble" in text and r"& $1.00$ {\scriptsize $\pm 1.41$} &" in text
    assert tables.summary(study)[0]["score_sd"] == pytest.approx(2**0.5)
    for options, message in [
        ({"order": ["rim"]}, "is called rim. There are: Pendulum-v1; env; pebble; rime"),
        ({"names": {"rime": "env"}}, "would be called env"),
    ]:
        with pytest.raises(rlhf_lab.LabError, match=message):
            rlhf_lab.report(tmp_path, **options)


def test_the_deviation_is_among_seeds_and_not_between_noise_levels():
    found = mean_and_sd(np.array([0.0, 2]), np.array([100.0, 104, 108]))
    assert found == (52.5, pytest.approx(((2 + 16) / 2) ** 0.5))
    assert mean_and_sd(np.array([3.0])) == (3, None)
