"""Makes the folder `0.1/`, which stands for a user's, with release 0.1: commit 0ec2a7f.

    git worktree add ../release-0.1 0ec2a7f
    PYTHONPATH=../release-0.1 python tests/release/make_0_1.py

All but `picky.py` and the configs that go with it is made here.
"""

import itertools
import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from making import HERE, RELEASE, copy_examples, run, shrink
from runs_0_1 import AUDIT, FINISHED, RUNS, SWEEP, probe

from rlhf_lab.run.loop import Loop
from rlhf_lab.run.rescore import rescore
from tests import tiny
from tests.preferences import text_rows, write_lines

PROJECT = HERE / "0.1"
ANSWERS = [("Ada", 0.0), ("José", 1.0), ("Ada", 0.5), ("José", None), ("Ada", 1.0), ("José", 0.0)]


def copy_awr():
    shutil.copy(RELEASE / "rlhf_lab/algos/awr.py", "my_awr.py")
    option = (RELEASE / "conf/algo/awr.yaml").read_text()
    Path("my_conf/algo/my_awr.yaml").write_text(option.replace("rlhf_lab.algos.awr", "my_awr"))


def make_data():
    """Like the tests' own, but smaller still."""
    torch.manual_seed(0)
    words = {"vocab_size": len(tiny.WORDS), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    bert = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2} | words
    bert |= {"intermediate_size": 8, "max_position_embeddings": 64, "initializer_range": 0.3}
    gpt = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=2, n_positions=64, **words)
    judge = transformers.BertConfig(id2label={0: "NEGATIVE", 1: "POSITIVE"}, **bert)
    for name, model, template in [
        ("encoder", transformers.BertModel(transformers.BertConfig(**bert)), "[CLS] $A [END]"),
        ("judge", transformers.BertForSequenceClassification(judge), "[CLS] $A [END]"),
        ("causal", transformers.GPT2LMHeadModel(gpt), None),
    ]:
        model.save_pretrained(f"data/{name}")
        tiny._tokenizer(template).save_pretrained(f"data/{name}")
    write_lines(Path("data/preferences.jsonl"), text_rows(60, flipped=0.1)[0])
    Path("data/prompts.txt").write_text("".join(f"the {noun}\n" for noun in tiny.NOUNS))
    with tempfile.TemporaryDirectory() as folder:
        tiny._data(Path(folder), tiny.random.Random(0))
        Path("data/topics").mkdir()
        for path in Path(folder, "topics").iterdir():
            Path("data/topics", path.name).write_text("".join(list(path.open())[:41]))


@contextmanager
def watched(stop=lambda loop: False):
    """Presses Ctrl-C half-way through a run for which `stop` holds, and answers its first round."""
    iterate = Loop.iterate

    def watching(loop):
        metrics = iterate(loop)
        if getattr(loop.annotator, "asked", 0) and hasattr(loop.annotator, "log"):
            log = loop.annotator.log
            if not log.labelled():
                for number, (name, label) in enumerate(ANSWERS):
                    log.answer(number, name, label)
                log.undo("José")
        if loop.clock.progress >= 0.5 and stop(loop):
            os.kill(os.getpid(), signal.SIGINT)
        return metrics

    with patch.object(Loop, "iterate", watching):
        yield


def seen(name, folder):
    return probe(name, folder) | {"eval": rescore(Path(folder), device="cpu").splitlines()[0]}


def make_runs():
    known = {}
    for name, command in RUNS.items():
        whole, half = f"finished/{name}", f"interrupted/{name}"
        with watched():
            run(f"train {command} hydra.run.dir={whole}")
        with watched(stop=lambda loop: True):
            run(f"train {command} hydra.run.dir={half}")
        known[name] = {
            "result": json.loads(Path(whole, "result.json").read_text()),
            "finished": seen(name, whole),
            "interrupted": seen(name, half),
        }
        if name not in FINISHED:
            shutil.rmtree(whole)
    return known


def make_sweep():
    """Returns the scores of the sweep when it is left alone."""
    run(f"train {SWEEP}")
    results = sorted(Path("multirun/lam").glob("*/result.json"))
    scores = [json.loads(path.read_text())["score"] for path in results]
    shutil.rmtree("multirun")
    jobs = itertools.count()
    with watched(stop=lambda loop: loop.clock.step == 98 and next(jobs) == 2):
        run(f"train {SWEEP}")
    run("report multirun/lam")
    return scores


if __name__ == "__main__":
    sys.path.append(str(PROJECT))
    with chdir(PROJECT), tempfile.TemporaryDirectory() as cache:
        os.environ["RLHF_LAB_CACHE"] = cache
        for made in "data", "finished", "interrupted", "multirun", "audit":
            shutil.rmtree(made, ignore_errors=True)
        copy_examples()
        copy_awr()
        make_data()
        known = {"runs": make_runs(), "sweep": make_sweep()}
        run(f"audit {AUDIT}")
        run("labels interrupted/human --out data/answers.npz")
        shrink(PROJECT)
    (HERE / "known_0_1.json").write_text(json.dumps(known, indent=1) + "\n")
