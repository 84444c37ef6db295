import time

import pytest
import wandb

from rlhf_lab import LabError
from rlhf_lab.run.tracking import choose_mode
from tests.helpers import read_result, read_rows, toy, train
from tests.offline_wandb import OfflineRun
from tests.run.test_resume import crash_at, resume


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user who has never logged in."""
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
    return tmp_path


def test_the_offline_file_has_config_metrics_and_summary(tmp_path, capsys):
    result = train(tmp_path, *toy(), "wandb.mode=offline", "wandb.project=trial")
    run = OfflineRun(tmp_path)
    assert run.starts[0].project == "trial"
    assert run.config["algo"]["critic_lr"] == run.config["algo"]["lr"]  # resolved
    logged = [{k: v for k, v in row.items() if not k.startswith("_")} for row in run.history]
    assert logged == read_rows(tmp_path)
    assert all("/" in name for row in logged for name in row.keys() - {"step"})
    assert [metric.step_metric for metric in run.of("metric") if metric.glob_name] == ["step"]
    assert run.summary["score"] == result.score
    assert not run.of("stats")
    assert capsys.readouterr().out.count("wandb sync") == 1


def test_a_resumed_run_keeps_its_id_and_repeats_no_line(tmp_path):
    crash_at(140, tmp_path, *toy(), "wandb.mode=offline")
    assert [end.exit_code for end in OfflineRun(tmp_path).of("exit")] == [1]
    max(tmp_path.glob("checkpoint/state-*")).unlink()  # so that an iteration is done again
    time.sleep(1)  # W&B names its folders by the second
    crash_at(0, tmp_path, *toy(), "wandb.mode=offline")  # before it has caught up
    time.sleep(1)
    resume(tmp_path)
    run = OfflineRun(tmp_path)
    assert len(run.starts) == 3
    assert len({start.run_id for start in run.starts}) == 1
    assert [row["step"] for row in run.history] == list(range(0, 281, 28))


def test_without_credentials_auto_is_offline_and_online_is_refused(home):
    assert choose_mode("auto") == "offline"
    with pytest.raises(LabError, match="wandb login"):
        choose_mode("online")


def test_with_credentials_auto_is_online_unless_the_environment_says_otherwise(home, monkeypatch):
    (home / "netrc").write_text(f"machine api.wandb.ai login user password {'0' * 40}\n")
    assert choose_mode("auto") == "online"
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert choose_mode("auto") == "disabled"


def test_training_goes_on_when_wandb_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wandb.Run, "log", lambda *_: 1 / 0)
    train(tmp_path, *toy(), "wandb.mode=offline")
    assert capsys.readouterr().out.count("W&B failed") == 1
    assert (read_result(tmp_path)["status"], len(read_rows(tmp_path))) == ("finished", 11)
