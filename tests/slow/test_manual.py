"""The commands in the docs, in each page's order, with small stand-ins for what they name."""

import re
import shlex
from dataclasses import replace
from unittest.mock import Mock

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from docs.generate import PAGE, sections
from rlhf_lab.commands import parser
from rlhf_lab.config.combinations import check_combination, expected_traits
from rlhf_lab.config.compose import PLUGINS, compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.files import write_csv
from rlhf_lab.engine.launch import launch
from tests.helpers import ROOT, read_csv
from tests.preferences import text_rows, write_lines
from tests.slow.small import shrunk, stand_ins
from tests.tiny import NOUNS

pytestmark = pytest.mark.slow

# These wait for a person or a server, or name a file of a special form. They are checked, not run.
CHECKED = (
    r"annotator=human|\.url=|dashboard|--wandb|testset|labels RUN|chat RUN$|resume=|init\.|pdeil"
)
CHECKED += "|^review |--x |--name "  # the last two need a sweep over that key


def commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            line = re.sub(r"^python train\.py", "rlhf-lab train", line)
            if line.startswith("rlhf-lab") and "--config-dir" not in line:  # test_docs.py has that
                yield shlex.split(line, comments=True)[1:]


def first_job(words):
    """Of a sweep. Launchers have their own tests."""
    for word in words:
        if word.startswith("hydra/"):
            assert word.removeprefix("hydra/").replace("=", "/") in PLUGINS
        elif word != "-m" and not word.startswith("hydra."):
            given = OverridesParser.create().parse_override(word)
            if given.is_interval_sweep():
                yield f"{given.key_or_group}={given.value().start}"
            elif given.is_sweep_override():
                yield f"{given.key_or_group}={next(given.sweep_string_iterator())}"
            else:
                yield word


def train(words, tiny, folder, runs):
    words = [*first_job(words), "hydra.mode=RUN"]
    config = compose_request(words).config
    check(config)
    check_combination(config, expected_traits(config))
    if not runs or any(word.startswith("experiment=") for word in words):  # test_full_size.py
        return None
    env, small = config["choices"]["env"], stand_ins(config["choices"]["env"], tiny)
    if env == "offline":
        small = ["env.id=null", *small]
    request = compose_request([*words, *small, f"hydra.run.dir={folder}"])
    result = launch(replace(request, config=shrunk(request.config)))
    assert result.status == "finished"
    return result.folder


PAGES = sorted(p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if any(commands(p)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "preferences.jsonl", text_rows(10)[0])
    models = {"model_a": "new", "model_b": "old"}
    write_lines(tmp_path / "battles.jsonl", [row | models for row in text_rows(10)[0]])
    (tmp_path / "prompts.txt").write_text("".join(f"the {noun}\n" for noun in NOUNS))
    run = train([], tiny, tmp_path / "runs/first", runs=True)
    (tmp_path / "labels.npz").write_bytes((run / "labels.npz").read_bytes())
    for number, (name, *words) in enumerate(commands(page)):
        print(name, *words)
        runs = not re.search(CHECKED, " ".join([name, *words]))
        if name == "train":
            run = train(words, tiny, tmp_path / f"runs/{number}", runs) or run
            continue
        if name == "tune":  # up to its first run
            flags, rest = parser().parse_known_args([name, *words])
            stop = Mock(side_effect=NotImplementedError)
            with pytest.raises(NotImplementedError):
                vars(flags).pop("command")(train=stop, words=rest, **vars(flags))
            continue
        if name == "review":  # in a person's place
            table = tmp_path / words[0] / "to_check.csv"
            write_csv(table, [line | {"winner": "a"} for line in read_csv(table)])
        words = [re.sub("^multirun/.*", "runs", word.replace("RUN", str(run))) for word in words]
        small = {"audit": ["--encoder", str(tiny / "encoder")], "eval": ["--episodes", "2"]}
        arguments = vars(parser().parse_args([name, *words, *small.get(name, [])]))
        assert not runs or arguments.pop("command")(**arguments)


def test_the_config_reference_is_up_to_date():
    """Its tables of combinations are checked against real runs, in test_combinations.py."""
    assert PAGE.read_text().endswith("\n\n".join(sections().values()) + "\n")
