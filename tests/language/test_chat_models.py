"""`env=chat` on models and files as people really have them."""

import json
from functools import cache
from pathlib import Path
from unittest.mock import patch

import peft
import pytest
import torch
import transformers

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.chat.job import ChatJob
from rlhf_lab.engine.chat.tuner import Tuner
from rlhf_lab.migrations.configs import migrated
from tests.architectures import CHAT, save
from tests.helpers import make_loop, quick, read_csv, read_result, read_rows, train
from tests.preferences import write_lines

ROWS = [{"prompt": f"Bus {n}?", "chosen": f"At {n}.", "rejected": "Later"} for n in range(12)]
NO_THOUGHTS = CHAT.replace("m.content", "m.content.split('</think>') | last")
IN_TURN = "{{ raise_exception('Take turns.') if messages[1:2] and messages[1].role == 'user' }}"
IDS = torch.tensor([[2, 20, 30, 40, 50]])
load = transformers.AutoModelForCausalLM.from_pretrained


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return cache(lambda kind="llama", chat=CHAT: save(tmp_path_factory.mktemp(kind), kind, chat))


@pytest.fixture
def task(tmp_path):
    def words(name, *more, rows=ROWS):
        own = f"env.model={name}", f"env.path={write_lines(tmp_path / 'votes.jsonl', rows)}"
        small = "steps=2 env.samples=2 env.max_new_tokens=4 eval.times=0 threads=1 algo.lr=1e-3"
        return "env=chat", *own, *small.split(), "reward_model=bradley_terry", *more

    return words


def with_adapter(base, folder, model=None, **settings):
    lora = peft.LoraConfig(task_type="CAUSAL_LM", r=2, init_lora_weights=False, **settings)
    adapted = peft.get_peft_model(model or load(base), lora)
    adapted.save_pretrained(folder)
    return adapted.eval()


def same_outputs(first, second):
    return torch.allclose(first(IDS).logits, second(IDS).logits, atol=1e-3)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


@pytest.mark.parametrize("rank", ["2", "null"])
def test_an_adapter_is_the_start_and_the_reference(model, task, tmp_path, rank):
    start = with_adapter(model(), tmp_path / "sft")
    run = train(tmp_path / "run", *task(tmp_path / "sft", f"algo.lora_rank={rank}", "algo.lr=1e-9"))
    assert same_outputs(load(run.folder / "model"), start)
    assert not same_outputs(load(model()), start)
    assert read_rows(run)[1]["algo/rewards/chosen"] == pytest.approx(0, abs=1e-5)
    assert run.kl == pytest.approx(0, abs=1e-5)


def test_adapters_stack_and_may_add_tokens(model, task, tmp_path):
    grown, tokenizer = load(model()), transformers.AutoTokenizer.from_pretrained(model())
    tokenizer.add_tokens(["Later"])
    grown.resize_token_embeddings(len(tokenizer))
    start = with_adapter(model(), tmp_path / "sft", grown, modules_to_save=["embed_tokens"])
    tokenizer.save_pretrained(tmp_path / "sft")
    first = train(tmp_path / "first", *task(tmp_path / "sft", "algo.lr=0.05")).folder
    second = train(
        tmp_path / "second", *task(first / "adapter", "algo.lr=1e-9", "algo.merge=false")
    )
    assert same_outputs(rlhf_lab.load_policy(second).model, load(first / "model"))
    assert torch.equal(
        *(one.get_input_embeddings().weight for one in (start, load(first / "model")))
    )


def test_a_reward_model_starts_from_a_chat_models_adapter_or_its_own(model, task, tmp_path):
    start = with_adapter(model(), tmp_path / "sft").merge_and_unload()
    first = train(tmp_path / "first", *task(tmp_path / "sft", "algo=reward", "algo.lr=1e-9"))
    reward = rlhf_lab.load_reward(first)
    torch.testing.assert_close(reward.model.model(IDS)[0], start.model(IDS)[0], atol=1e-4, rtol=0)
    again = task(first.folder / "adapter", "algo=reward", "algo.lr=1e-9", "seed=5")
    second = rlhf_lab.load_reward(train(tmp_path / "second", *again))
    assert second(["Bus?"], ["At 6"]) == pytest.approx(reward(["Bus?"], ["At 6"]), abs=1e-4)
    with pytest.raises(LabError, match="classifier's adapter"):
        make_loop(quick(*task(first.folder / "adapter")))


@pytest.mark.parametrize("layout", ["plain", "chat"])
def test_a_reward_models_adapter_keeps_its_format(model, task, tmp_path, layout):
    first = train(tmp_path / "run", *task(model(), "algo=reward", f"algo.reward_format={layout}"))
    again = make_loop(quick(*task(first.folder / "adapter", "algo=reward")))
    assert again.algo.format.kind == layout


def test_an_adapter_that_cannot_be_used_is_named(model, task, tmp_path):
    with_adapter(model(), tmp_path / "sft")
    config = json.loads((path := tmp_path / "sft/adapter_config.json").read_text())
    for change, message in [
        ({"base_model_name_or_path": str(tmp_path / "gone")}, "needs its base model"),
        ({"base_model_name_or_path": None}, "names no model"),
        ({"target_modules": ["k_proj"]}, "does not fit"),
    ]:
        path.write_text(json.dumps(config | change))
        with pytest.raises(LabError, match=message):
            make_loop(quick(*task(tmp_path / "sft")))


@pytest.mark.parametrize("rank", ["2", "null"])
def test_a_generation_config_is_exported_but_does_not_touch_samples(model, task, tmp_path, rank):
    loose = {"temperature": 0.9, "top_p": 0.6, "length_penalty": 2.0, "output_scores": True}
    loose |= {"min_p": 0.9, "suppress_tokens": [*range(5, 104)], "eos_token_id": 3}
    name = Path(save(tmp_path / "loose", "llama", CHAT))
    (name / "generation_config.json").write_text(json.dumps(loose))
    run = train(tmp_path / "run", *task(name, f"algo.lora_rank={rank}"))
    assert all(len(row["base"]) > 1 for row in read_csv(run.folder / "samples.csv"))
    exported = transformers.GenerationConfig.from_pretrained(run.folder / "model").to_dict()
    assert exported.items() >= (loose | {"eos_token_id": [3]}).items()


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("mixtral", "algo.lora_rank=2"),
        ("mixtral", "algo.lora_rank=null"),
        ("mamba", "algo.lora_rank=2"),
    ],
)
def test_other_architectures_train_and_write(model, task, tmp_path, kind, words):
    run = train(tmp_path / "run", *task(model(kind), words))
    tuned = load(run.folder / "model")
    assert run.kl > 0 and not same_outputs(tuned, load(model(kind)))
    assert tuned.generate(IDS, max_new_tokens=2, min_new_tokens=2).shape == (1, 7)
    assert ("algo/aux_loss" in read_rows(run)[1]) == (kind == "mixtral")


def test_an_architecture_without_a_classifier_is_no_reward_model(model, task):
    with pytest.raises(LabError, match="no classifier for its architecture, mamba"):
        make_loop(quick(*task(model("mamba"), "algo=reward")))


@pytest.mark.parametrize("algo", ["dpo", "reward"])
def test_a_token_without_an_embedding_is_no_padding_and_no_text(task, tmp_path, algo):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name := save(tmp_path, "llama", CHAT))
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.save_pretrained(name)
    own = f"algo={algo}", *["algo.reward_format=chat"] * (algo == "reward")
    run = train(tmp_path / "run", *task(name, *own))
    assert transformers.AutoTokenizer.from_pretrained(run.folder / "model").pad_token == "</s>"
    rows = [*ROWS[:2], ROWS[2] | {"chosen": "At [PAD]"}, *ROWS[3:]]
    with pytest.raises(LabError, match=r"line 3: .* no embedding .*'\[PAD\]'"):
        make_loop(quick(*task(name, *own, rows=rows)))


def first_text(loop):
    row = loop.trainer.train_dataset[0]
    tokens = loop.algo.tokenizer.convert_ids_to_tokens(row["prompt_ids"] + row["chosen_ids"])
    return "".join(tokens)


def test_templated_text_gets_its_markers_once(model, task):
    marked = [
        {"prompt": f"<s>[user]{prompt}</s>\n[assistant]", "chosen": f"{a}</s>", "rejected": b}
        for prompt, a, b in map(dict.values, ROWS)
    ]
    text = first_text(make_loop(quick(*task(model(), rows=marked))))
    assert text.startswith("<s>[user]Bus") and text.endswith(".</s>\n")
    assert (text.count("[user]"), text.count("[assistant]"), text.count("</s>")) == (1, 1, 2)
    stored = migrated(compose_request(quick(*task(model(), rows=marked))).config, 2)
    as_before = ChatJob(Builder(stored, CPU), check(stored))
    assert first_text(as_before).count("[user]") == 2
    other = [row | {"prompt": f"[INST] {row['prompt']} [/INST]"} for row in ROWS]
    (warning,) = make_loop(quick(*task(model(), rows=other))).tuner.warnings
    assert "10 of the 10 votes to train on have another model's chat markers" in warning


def test_reasoning_is_trained_on_and_what_cannot_be_is_counted(model, task):
    rows = [row | {"chosen": f"<think>Look.</think>{row['chosen']}"} for row in ROWS]
    loop = make_loop(quick(*task(model(chat=NO_THOUGHTS), rows=rows)))
    assert "[assistant]<think>Look.</think>At" in first_text(loop) and not loop.tuner.warnings
    as_reward = task(model(chat=NO_THOUGHTS), "algo=reward", "algo.reward_format=chat", rows=rows)
    (warning,) = make_loop(quick(*as_reward)).tuner.warnings
    assert warning.startswith("10 of the 10 votes to train on lose reasoning")


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_refused_row_is_named_before_any_weights_are_loaded(model, task, share):
    rows = [*ROWS, ROWS[0] | {"prompt": [said("user", "Hi"), said("user", "Bus?")]}]
    words = quick(*task(model(chat=IN_TURN + CHAT), f"env.test_share={share}", rows=rows))
    with (
        patch("rlhf_lab.text.start.Start.load", side_effect=AssertionError),
        pytest.raises(LabError, match=r"votes.jsonl, line 13: .*Take turns"),
    ):
        make_loop(words)


def test_sampling_is_tried_first_and_a_late_failure_leaves_the_model(model, task, tmp_path):
    with (
        patch("rlhf_lab.engine.chat.tuner.write", side_effect=RuntimeError("No cache.")),
        pytest.raises(LabError, match=r"No cache.*env\.samples=0"),
    ):
        train(tmp_path / "early", *task(model()))
    assert read_result(tmp_path / "early")["steps"] == 0
    with patch.object(Tuner, "settle", side_effect=MemoryError), pytest.raises(MemoryError):
        train(tmp_path / "late", *task(model()))
    assert not same_outputs(load(tmp_path / "late/model"), load(model()))
    assert rlhf_lab.train([f"resume={tmp_path / 'late'}"]).status == "finished"
