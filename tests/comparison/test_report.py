import copy
import json
import re
import shutil
from functools import cache
from itertools import product

import pytest

import rlhf_lab
from rlhf_lab.config.compose import CHOICES, compose_request
from rlhf_lab.engine.folder import Result, RunFolder
from tests.helpers import command, read_csv
from tests.offline_wandb import OfflineRun

RATE, ALPHA = "noise_model.rate", "reward_model.threshold_alpha"
composed = cache(lambda groups: compose_request(groups).config)


def write_sweep(folder, grid, score=lambda job: job["seed"], success=lambda job: None):
    """Folders as a sweep would leave them, with made-up scores."""
    for number, values in enumerate(product(*grid.values())):
        job = dict(zip(grid, values, strict=True))
        config = copy.deepcopy(composed(tuple(f"{k}={job[k]}" for k in job if k in CHOICES)))
        for key in job.keys() - {*CHOICES}:
            group, _, name = key.rpartition(".")
            (config[group] if group else config)[name] = job[key]
        run = RunFolder(folder / str(number))
        (run.path / ".hydra").mkdir(parents=True)
        (run.path / ".hydra/overrides.yaml").write_text(json.dumps([f"{k}={job[k]}" for k in job]))
        run.write_config(config)
        result = {"status": "finished", "steps": 9, "seconds": 1, "seed": job["seed"]}
        result |= {"score": score(job), "score_name": "return", "initial_score": -10}
        result |= {"success_rate": success(job)}
        result |= {"noise_auroc": 0.9, "noise_rate_true": 0.2, "noise_rate_estimated": 0.25}
        run.write_result(Result(run.path, result))
        rows = {"step": 0, "eval/score": -10}, {"step": 9, "eval/score": score(job)}
        run.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "multirun.yaml").touch()
    return folder


def test_seeds_are_pooled_and_keys_that_only_follow_the_method_are_not_swept(tmp_path):
    grid = {"seed": range(5), RATE: [0.1, 0.4], "reward_model": ["rime", "pebble"]}

    def score(job):
        return job["seed"] ** 2 - 100 * (job["reward_model"] == "pebble" and job[RATE] > 0.2)

    made = rlhf_lab.report(write_sweep(tmp_path, grid, score))
    rows = read_csv(tmp_path / "summary.csv")
    assert list(rows[0])[:3] == ["reward_model", RATE, "runs"]
    assert [(r["reward_model"], r[RATE], r["finished"], r["score_median"]) for r in rows] == [
        ("pebble", "0.1", "5", "4.0"),
        ("rime", "0.1", "5", "4.0"),
        ("pebble", "0.4", "5", "-96.0"),
        ("rime", "0.4", "5", "4.0"),
    ]
    assert float(rows[0]["score_iqm"]) == pytest.approx((1 + 4 + 9) / 3)
    chances = [(r["method"], r["noise"], r["probability"]) for r in made.comparisons]
    assert chances == [("rime", "all", 0.75), ("rime", "0.1", 0.5), ("rime", "0.4", 1)]
    assert not made.warnings
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 6
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_runs_in_any_state_are_shown_and_none_is_counted_twice(tmp_path):
    write_sweep(tmp_path, {"seed": range(4), ALPHA: [0.25, 0.5]})
    failure = {"format": 1, "status": "failed", "error": "=1+<script>alert(1)</script>"}
    (tmp_path / "0/result.json").write_text(json.dumps(failure))
    (tmp_path / "1/result.json").write_text('{"format": 1, "sta')
    (tmp_path / "2/run.yaml").write_text("format: 1\nconfig: {se")
    shutil.rmtree(tmp_path / "3")
    (tmp_path / "4/run.yaml").write_text("format: 99")
    (tmp_path / "5/metrics.jsonl").write_text(
        '{"step": 0, "eval/score": "x"}\n{"step": 9, "eval/sc'
    )
    (tmp_path / "8").mkdir()
    (tmp_path / "sweep.json").write_text("[")
    shutil.copytree(tmp_path / "7", tmp_path / "copy")
    made = rlhf_lab.report(tmp_path)
    assert [row["status"] for row in made.runs] == [
        *("failed", "unfinished", "unreadable", "missing", "unreadable"),
        *("finished", "finished", "finished", "missing", "repeated"),
    ]
    counts = [
        [row[key] for key in (ALPHA, "finished", "failed", "unfinished")] for row in made.summary
    ]
    assert counts == [[0.25, 1, 1, 0], [0.5, 2, 0, 1]]
    page = (tmp_path / "report.html").read_text()
    for note in "Too few seeds", "sweep.json is damaged", "Upgrade rlhf-lab", "&lt;script&gt;":
        assert note in page
    assert "<script" not in page
    assert read_csv(tmp_path / "runs.csv")[0]["reason"].startswith("'=1")


def test_sweeps_that_differ_in_a_fixed_key_are_not_pooled(tmp_path):
    for steps in 100, 200:
        write_sweep(
            tmp_path / f"long{steps}", {"seed": [0, 1], "steps": [steps], "threads": [steps]}
        )
    assert [row["steps"] for row in rlhf_lab.report(tmp_path).summary] == [100, 200]


def test_tasks_are_normalised_and_a_method_gains_nothing_by_failing(tmp_path):
    grid = {"env": ["pendulum", "cartpole"], "noise_model": ["flip", "crowd"], "seed": [0, 1]}

    def score(job):
        best = {"pendulum": 0, "cartpole": 990}[job["env"]]
        return best if job["algo"] == "awr" and job["noise_model"] == "flip" else (best - 10) / 2

    write_sweep(tmp_path, {"algo": ["awr", "ppo"]} | grid, score)
    for crowd in 2, 3, 6, 7:
        (tmp_path / f"{crowd}/result.json").unlink()
    made = rlhf_lab.report(tmp_path)
    assert re.findall(r"(awr|ppo)  ([\d.]+)", made.text) == [("awr", "1.000"), ("ppo", "0.500")]
    assert "only 2 of the 4" in made.text


def test_a_folder_with_nothing_to_show_gets_a_note(tmp_path):
    for name, note in (".", "There are no runs"), ("absent", "is not a folder"):
        done = command("report", tmp_path / name)
        assert done.returncode == 1 and note in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())
    rlhf_lab.report(write_sweep(tmp_path, {"seed": [0]}))
    (tmp_path / "0/result.json").unlink()
    assert "nothing to plot" in rlhf_lab.report(tmp_path).text
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.slow
def test_a_report_can_be_a_wandb_run(tmp_path):
    write_sweep(tmp_path, {"seed": [0, 1], RATE: [0.1, 0.2]})
    done = command("report", tmp_path, "--wandb", "--project", "trial")
    assert done.returncode == 0, done.stderr
    run = OfflineRun(tmp_path)
    assert (run.starts[0].project, run.starts[0].job_type) == ("trial", "report")
    (media,) = run.history
    assert media["summary.nrows"] == 2
    assert (media["report._type"], media["scores._type"]) == ("html-file", "image-file")
    assert len(rlhf_lab.report(tmp_path).runs) == 4


def test_why_a_run_failed_is_not_sent_to_wandb(tmp_path):
    write_sweep(tmp_path, {"seed": [0, 1, 2]})
    (tmp_path / "2/result.json").write_text('{"format": 1, "status": "failed", "error": "hush"}')
    rlhf_lab.report(tmp_path).log_to_wandb()
    sent = b"".join(path.read_bytes() for path in tmp_path.glob("wandb/*/files/media/*/*"))
    assert "hush" in (tmp_path / "report.html").read_text()
    assert b"failed" in sent and b"hush" not in sent


def test_a_swept_text_goes_to_wandb_only_if_its_runs_would_send_it(tmp_path, monkeypatch):
    sent = {}

    def keep(self, tables, files):
        sent["text"] = str(tables) + files[0].read_text()
        sent["values"] = [row["annotator.instruction"] for row in tables["summary"]]

    monkeypatch.setattr("rlhf_lab.tracking.tracker.Tracker.log_media", keep)
    monkeypatch.setenv("WANDB_MODE", "disabled")
    grid = {"seed": [0], "annotator.instruction": ["hush", "hush now"], "env.path": ["my hush.csv"]}
    made = rlhf_lab.report(write_sweep(tmp_path / "closed", grid))
    made.log_to_wandb()
    assert "hush now" in made.text and "hush" not in sent["text"] and len({*sent["values"]}) == 2
    rlhf_lab.report(write_sweep(tmp_path / "open", grid | {"wandb.text": [True]})).log_to_wandb()
    assert sent["values"] == ["hush", "hush now"]


@pytest.mark.parametrize("name", ["summary.csv", "scores.png", "report.html", "table.tex"])
def test_a_report_replaces_nobody_elses_file(name, tmp_path):
    (write_sweep(tmp_path, {"seed": [0]}) / name).write_text("mine")
    with pytest.raises(rlhf_lab.LabError, match=f"{name} is not from a report"):
        rlhf_lab.report(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_runs_on_different_tasks_are_never_ranked_as_methods(tmp_path):
    for name, steps in ("Pendulum-v1", 10), ("CartPole-v1", 20):
        write_sweep(tmp_path / name, {"steps": [steps], "env.id": [name], "seed": [0]})
    made = rlhf_lab.report(tmp_path)
    assert {row["env.id"] for row in made.summary} == {"Pendulum-v1", "CartPole-v1"}
    assert not made.comparisons
