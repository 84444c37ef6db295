"""Makes the folder `0.2/`, which stands for a user's, with release 0.2: commit d799bc9.

    git worktree add ../release-0.2 d799bc9
    PYTHONPATH=../release-0.2 python tests/release/make_0_2.py

`audit/` is of `data/votes.jsonl`, in which three annotators vote on 60 pairs of texts. Of the 24
pairs that it proposed, `known_0_2.json` lists the answers by where they are:

- `taken_in`: the audit has them in `all_checks.csv`. Six are from `to_check.csv`, and six from a
  review.
- `only_in_review`: a second review was killed, so they are in its `review-*.sqlite` alone.
- `only_in_table`: typed into `to_check.csv` since, which has a column of the user's own too.
"""

import itertools
import json
import os
import random
import re
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from making import HERE, RELEASE, copy_examples, run, shrink
from runs_0_2 import REWARDS, RUNS, SWEEP, probe

import rlhf_lab
from rlhf_lab.commands import review
from rlhf_lab.core.files import write_csv
from rlhf_lab.engine.runner import Runner
from tests import chat_task, tiny
from tests.helpers import read_csv, read_result
from tests.preferences import aim_log, aim_pairs, text_rows, write_arrays, write_lines
from tests.slow.test_manual import commands

PROJECT = HERE / "0.2"
PAIRS, _ = text_rows(60)
ERROR_RATES = {"Ada": 0.05, "José": 0.15, "Musa": 0.4}


def make_data():
    """Returns the votes."""
    torch.manual_seed(0)
    sizes = {"vocab_size": len(tiny.WORDS), "hidden_size": 8, "intermediate_size": 8}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
    bert = transformers.BertConfig(max_position_embeddings=64, **sizes)
    transformers.BertModel(bert).save_pretrained("data/encoder")
    tiny._tokenizer("[CLS] $A [END]").save_pretrained("data/encoder")
    llama = transformers.LlamaConfig(eos_token_id=3, **sizes)
    transformers.LlamaForCausalLM(llama).save_pretrained("data/chat")
    tiny._tokenizer(chat_template=chat_task.TEMPLATE).save_pretrained("data/chat")

    rng, votes = random.Random(0), []
    for pair in PAIRS:
        for name in rng.sample([*ERROR_RATES], rng.randint(1, 3)):
            wrong = rng.random() < ERROR_RATES[name]
            votes.append(
                pair | {"winner": "ab"[(pair["winner"] == "b") != wrong], "annotator": name}
            )
    write_lines(Path("data/votes.jsonl"), votes)
    write_arrays("data/log.npz", aim_log(200))
    write_arrays("data/pairs.npz", aim_pairs(48, rates=(0.05, 0.3))[0])
    return votes


@contextmanager
def stopped_half_way(chosen=lambda: True):
    """Presses Ctrl-C, once, in each run that is `chosen` when it gets there."""
    record = Runner._record

    def recording(runner, *arguments):
        record(runner, *arguments)
        if runner.loop.clock.progress >= 0.5 and not hasattr(runner, "half_way"):
            runner.half_way = True
            if chosen():
                os.kill(os.getpid(), signal.SIGINT)

    with patch.object(Runner, "_record", recording):
        yield


def make_runs(commands):
    known = {}
    for name, command in commands.items():
        run(f"train {command} hydra.run.dir=whole")
        with stopped_half_way():
            run(f"train {command} hydra.run.dir=interrupted/{name}")
        known[name] = {"result": read_result("whole")}
        if name != "chat":  # which has no model until it ends
            known[name]["interrupted"] = probe(name, f"interrupted/{name}")
        shutil.rmtree("whole")
    return known


def make_sweep():
    """Returns the scores of the sweep when it is left alone."""
    run(f"train {SWEEP}")
    scores = [read_result(f"multirun/lam/{job}")["score"] for job in range(4)]
    shutil.rmtree("multirun")
    jobs = itertools.count()
    with stopped_half_way(lambda: next(jobs) == 2):
        run(f"train {SWEEP}")
    run("report multirun/lam")
    return scores


def make_sweep_in_default_folder():
    """It takes its jobs for missing, and so exits with 1."""
    with suppress(AssertionError):
        run(f"train {SWEEP.partition('hydra.sweep.dir')[0].replace('0.5,0.9', '0.5')}")
    for folder in list(Path("multirun").glob("*/*/*/checkpoint")):
        shutil.rmtree(folder)


def make_rewards():
    load, encoder = rlhf_lab.Preferences.load, {"name": "data/encoder", "layers": None}
    rlhf_lab.fit_reward(load("data/pairs.npz"), rounds=2, device="cpu").save("rewards/control")
    fitted = rlhf_lab.fit_reward(load("data/votes.jsonl"), rounds=2, device="cpu", encoder=encoder)
    fitted.save("rewards/text")
    return {name: probe(name, f"rewards/{name}") for name in REWARDS}


def make_audit(votes):
    table = Path("audit/to_check.csv")

    def right(row):
        return "b" if "bad" in votes[row]["response_a"] else "a"

    def type_in(rows):
        lines = [{"note": ""} | line for line in read_csv(table)]
        for line in lines:
            if int(line["row"]) in rows:
                line |= {"winner": right(int(line["row"])), "note": "sure"}
        write_csv(table, [line | {"note": line.pop("note")} for line in map(dict, lines)])
        return {row: right(row) for row in rows}

    def reviewed(name, count, killed=False):
        """That many answers. Then one is undone, and its question is skipped."""
        given = {}

        def ask(answers, *_):
            *numbers, last = answers.open_questions()[: count + 1]
            for number in numbers:
                row = number % len(votes)
                given[row] = right(row)
                answers.answer(number, name, float(given[row] == "b"))
            answers.answer(last, name, 0.5)
            answers.undo(name)
            answers.answer(last, name, None)
            seen.append(last % len(votes))
            if killed:
                raise SystemExit

        with patch.object(review, "_ask", ask), suppress(SystemExit):
            review.review(Path("audit"))
        seen.extend(given)
        return given

    run("audit data/votes.jsonl --encoder data/encoder --out audit --propose 24 --device cpu")
    proposed = [int(line["row"]) for line in read_csv(table)]
    seen = proposed[:6]
    taken_in = type_in(seen) | reviewed("Ada", 6)
    in_review = reviewed("José", 4, killed=True)
    in_table = type_in([row for row in proposed if row not in seen][:3])
    assert {int(line["row"]) for line in read_csv(Path("audit/all_checks.csv"))} == {*taken_in}
    return {"taken_in": taken_in, "only_in_review": in_review, "only_in_table": in_table}


def documented():
    """The commands of its docs; and each name that they show, with its arguments."""
    pages = [RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))]
    texts = {page.name: page.read_text() for page in pages if page.name != "upgrading.md"}
    names, owner = {}, ""
    signature = r"^(#### )?`([\w.]+)(?:\((.*)\))?`$"
    for method, name, arguments in re.findall(signature, texts.pop("api.md"), re.MULTILINE):
        owner = owner if method else name
        path = f"{owner}.{name.partition('.')[2]}" if method else name
        names[path] = " ".join(re.findall(r"(?:^|, )([a-z]\w*)", arguments))
    for text in texts.values():
        for module, imported in re.findall(r"from (rlhf_lab[\w.]*) import (.+)", text):
            names = {f"{module}.{name}": "" for name in imported.split(", ")} | names
        names = dict.fromkeys(re.findall(r"rlhf_lab(?:\.[a-zA-Z]\w+)+", text), "") | names
    lines = {shlex.join(words): None for page in pages for words in commands(page)}
    return {"commands": [*lines], "names": dict(sorted(names.items()))}


if __name__ == "__main__":
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir()
    sys.path.append(str(PROJECT))
    with chdir(PROJECT), tempfile.TemporaryDirectory() as cache:
        os.environ["RLHF_LAB_CACHE"] = cache
        copy_examples()
        known = {"checks": make_audit(make_data()), "rewards": make_rewards()}
        known |= {"runs": make_runs(RUNS), "sweep": make_sweep()}
        make_sweep_in_default_folder()
        shrink(PROJECT)
    (HERE / "known_0_2.json").write_text(json.dumps(known, indent=1) + "\n")
    (HERE / "docs_0_2.json").write_text(json.dumps(documented(), indent=1) + "\n")
