import copy
import re

import pytest
import torch

import rlhf_lab
from docs import api
from rlhf_lab import LabError
from rlhf_lab.algos.awr import AWR
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.keys import CONF
from rlhf_lab.core.nodes import PROVIDED, locate, parameters
from tests.helpers import ROOT, command, finish, make_loop, quick, read_result, toy


def write_examples(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    for source, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    return page


def test_the_examples_of_extending_work_together(tmp_path):
    page = write_examples(tmp_path)
    (line,) = re.findall(r"```sh\nrlhf-lab (.*)\n```", page)
    done = command(*line.split(), "wandb.mode=disabled", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = tmp_path.glob("outputs/*/*")
    result = read_result(run)
    assert (result["reward_model"], result["noise_model"]) == ("mixture", "tired")
    assert 0.1 < result["noise_rate_true"] < 0.5
    assert result["score"] > result["initial_score"] / 2


@pytest.fixture
def examples(tmp_path, monkeypatch):
    write_examples(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return ["--config-dir", str(tmp_path / "my_conf"), "reward_model=mixture"]


def test_the_example_of_a_review_drops_flipped_labels(examples):
    trim = "reward_model.denoiser._target_=mixture.Trim", "labels.budget=300"
    loop = make_loop([*examples[:2], *quick(*toy(), "reward_model=bradley_terry", *trim)])
    last = [row for row in finish(loop) if "denoiser/kept" in row][-1]
    assert 0 < last["denoiser/dropped"] < last["denoiser/kept"]


def test_an_option_inherits_the_tuning_of_its_base(examples):
    trainer = compose_request([*examples, "env=reacher"]).config["reward_model"]["trainer"]
    assert trainer["max_updates"] == 100


@pytest.mark.parametrize("name", ["peers.py", "bald.py"])
def test_an_example_is_short_and_uses_public_names_alone(name, examples, tmp_path):
    source = (tmp_path / name).read_text()
    assert len(source.splitlines()) < 30 and not re.search(r"[. ]_[a-z]", source)


def test_the_example_of_co_teaching_drops_flipped_labels_and_resumes(examples, tmp_path):
    words = *toy(), "reward_model=peers", "sampler=bald", "labels.budget=300"
    loop, resumed = (make_loop([*examples[:2], *quick(*words)]) for _ in range(2))
    while len(loop.reward_model.feedback.store) < 200:
        loop.iterate()
    resumed.load_state_dict(copy.deepcopy(loop.state_dict()))
    finish(loop), finish(resumed)
    assert resumed.weights_sha256() == loop.weights_sha256()
    trainer, labels, wrong = loop.reward_model.trainer, loop.labels(), loop.ground_truth.wrong()
    weight = trainer.denoiser.review_members(trainer.net.log_probs(labels.items), labels).weight
    assert weight[:, wrong].mean() < 0.5 and weight[:, ~wrong].mean() > 0.85
    assert not torch.equal(weight[0], weight[1])


class Picky(AWR):
    def __init__(self, cutoff: float = 0.0, **kwargs):
        super().__init__(**kwargs)
        self.cutoff = cutoff


def test_a_subclass_passes_its_bases_settings_on_and_they_are_checked():
    own = *toy(), f"algo._target_={__name__}.Picky", "+algo.cutoff=0.3"
    algo = make_loop(quick(*own, "algo.gamma=0.5")).algo
    assert (algo.cutoff, algo.gamma) == (0.3, 0.5)
    with pytest.raises(LabError, match=r"algo\.gamma=2"):
        make_loop(quick(*own, "algo.gamma=2"))


def test_links_between_pages_lead_somewhere():
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_the_api_page_is_up_to_date_and_has_every_export():
    assert api.PAGE.read_text() == api.page(), "Run: python docs/generate.py"
    assert {*rlhf_lab.__all__} == {*api.SECTIONS["Entry points"].split()}


def test_each_argument_of_a_part_is_explained_in_its_yaml_file_or_its_docstring():
    texts = {path: path.read_text() for path in CONF.rglob("*.yaml")}
    for name in {*re.findall(r"_target_: (rlhf_lab\.(?!sweeps)[\w.]+)", "".join(texts.values()))}:
        files = [path for path, text in texts.items() if re.search(rf"{name}\b", text)]
        for path in files:  # and those that they build on
            for parent in re.findall(r"^  - ([\w/]+)", texts[path], re.MULTILINE):
                found = (CONF if parent[0] == "/" else path.parent) / f"{parent.strip('/')}.yaml"
                files += [found] * (found in texts and found not in files)
        cls, comments = locate(name), "".join(map(texts.get, files))
        docstrings = "\n".join(base.__doc__ or "" for base in cls.__mro__)
        explained = {
            *PROVIDED,
            *re.findall(r"^ *(\w+): .*  # ", comments, re.MULTILINE),
            *re.findall(r"^ +# .*\n +(\w+):", comments, re.MULTILINE),
            *re.findall(r"^ *(\w+):(?: \{_ref_|\s+_target_)", comments, re.MULTILINE),  # a part
        }
        assert cls.__doc__, cls
        missing = [n for n in parameters(cls) if n not in explained and f"{n}:" not in docstrings]
        assert not missing, cls
