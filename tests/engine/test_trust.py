"""A run's folder or a saved reward that comes from someone else."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands.evaluate import rescore
from rlhf_lab.config.keys import CONF
from rlhf_lab.core import trust
from rlhf_lab.core.nodes import locate, target
from rlhf_lab.engine.runner import Runner
from tests.helpers import quick, toy
from tests.release.conftest import HERE

MODULE = """
from pathlib import Path
from rlhf_lab.nets.ensemble import RewardEnsemble

Path("imported").touch()
class Net(RewardEnsemble): ...
class Helper: ...
"""
RUN = "interrupted/online"
DOORS = {
    "load_reward": lambda: rlhf_lab.load_reward(RUN),
    "resume": lambda: rlhf_lab.train([f"resume={RUN}"]),
    "init": lambda: rlhf_lab.train(quick(f"init.reward={RUN}", "hydra.run.dir=new")),
    "saved reward": lambda: rlhf_lab.load_reward("rewards/control"),
}


@pytest.fixture(autouse=True)
def received(tmp_path, monkeypatch):
    """Works in someone else's folder, as a new process that trusts nothing."""
    monkeypatch.chdir(shutil.copytree(HERE / "0.2", tmp_path / "theirs"))
    Path("theirs.py").write_text(MODULE)
    monkeypatch.delenv(trust.VARIABLE)
    monkeypatch.setattr(trust, "_own", set())
    monkeypatch.setattr(sys, "path", [*sys.path])
    modules = [path.stem for path in Path().glob("*.py")]
    for name in modules:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield
    for name in modules:
        sys.modules.pop(name, None)


def edit(old, new, run=RUN):
    text = Path(run, "run.yaml").read_text()
    assert old in text
    Path(run, "run.yaml").write_text(text.replace(old, new))


def name_as_network(name):
    edit("rlhf_lab.nets.ensemble.RewardEnsemble", name)
    saved = torch.load("rewards/control/reward.pt")
    saved["config"]["reward_model"]["net"]["_target_"] = name
    torch.save(saved, "rewards/control/reward.pt")


def follow_advice(error, monkeypatch):
    monkeypatch.setenv(*str(error.value).split()[-1].split("="))


@pytest.mark.parametrize("door", DOORS)
def test_no_module_is_imported_unasked(door):
    name_as_network("theirs.Net")
    with pytest.raises(LabError, match=r"would import theirs\..* RLHF_LAB_TRUST=theirs$"):
        DOORS[door]()
    assert not Path("imported").exists()


def test_a_module_that_is_listed_or_already_imported_serves(monkeypatch):
    name_as_network("theirs.Net")
    monkeypatch.setenv(trust.VARIABLE, "the, theirs.other")
    with pytest.raises(LabError) as refusal:
        DOORS["saved reward"]()
    with monkeypatch.context() as listed:
        follow_advice(refusal, listed)
        assert DOORS["saved reward"]()([[0.0]], [[12.0]]).shape == (1,)
    assert DOORS["load_reward"]()([[1.0, 0, 0]], [[0.0]]).shape == (1,)


@pytest.mark.parametrize(
    "name", ["pathlib.Path", "rlhf_lab.engine.folder.FileLock", "rlhf_lab.core.cache.Cache"]
)
def test_only_subclasses_of_our_bases_are_built(name):
    name_as_network(name)
    for door in "saved reward", "resume":
        with pytest.raises(LabError, match="no subclass"):
            DOORS[door]()


def test_a_class_of_no_base_must_be_listed_itself(monkeypatch):
    monkeypatch.setenv(trust.VARIABLE, "theirs")
    with pytest.raises(LabError, match="no subclass") as refusal:
        target({"_target_": "theirs.Helper"}, "algo.helper")
    follow_advice(refusal, monkeypatch)
    assert target({"_target_": "theirs.Helper"}, "algo.helper").__name__ == "Helper"


def test_every_built_in_part_has_one_of_those_bases():
    configs = "\n".join(path.read_text() for path in CONF.rglob("*.yaml"))
    for name in {*re.findall(r"rlhf_lab\.(?!sweeps)[\w.]+", configs)}:
        assert target({"_target_": name}, name) is locate(name)


def test_an_environments_module_is_not_imported_and_the_policy_loads_without_it():
    edit("id: Pendulum-v1", "id: theirs:Pendulum-v1")
    with pytest.raises(LabError, match="would import theirs"):
        rescore(Path(RUN))
    assert rlhf_lab.load_policy(RUN).act([1.0, 0, 0]).shape == (1,)
    assert not Path("imported").exists()


def test_a_report_imports_nothing():
    for job in range(3):
        edit("rlhf_lab.algos.awr.AWR", "theirs.Net", f"multirun/lam/{job}")
    assert len(rlhf_lab.report("multirun/lam").runs) == 4
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"rewards": {"polite": {"function": "manners.polite"}}}, "call manners.polite"),
        ({"judge_url": "http://127.0.0.1:9/v1"}, "your API key to 127.0.0.1:9"),
        ({"trainer_args": {"model_init_kwargs": {"trust_remote_code": True}}}, "trust_remote_code"),
    ],
)
def test_settings_that_run_code_or_send_a_key_need_leave(settings, said, monkeypatch):
    node = {"_target_": "rlhf_lab.denoisers.base.Denoiser"} | settings
    with pytest.raises(LabError, match=said) as refusal:
        target(node, "part")
    follow_advice(refusal, monkeypatch)
    assert target(node, "part").__name__ == "Denoiser"


def test_a_users_own_parts_resume_by_the_one_line_that_the_refusal_gives(monkeypatch):
    words = ["resume=interrupted/own_parts"]
    with pytest.raises(LabError) as refusal:
        rlhf_lab.train(words)
    follow_advice(refusal, monkeypatch)
    assert rlhf_lab.train(words).status == "finished"


def test_a_stopped_run_says_how_to_go_on_with_its_own_parts(capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "_record", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rlhf_lab.train(quick(*toy(), "hydra.run.dir=new"))
    assert "To go on: RLHF_LAB_TRUST=tests.toys rlhf-lab train resume=" in capsys.readouterr().out
