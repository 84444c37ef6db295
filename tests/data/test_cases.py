"""Small made-up files in the shapes that people's tools write, each with its right reading."""

import json
import logging
from pathlib import Path

import numpy as np
import pytest
import torch

from rlhf_lab import LabError, Preferences
from rlhf_lab.data.language.conversations import read_conversations
from rlhf_lab.data.language.labelled import read_classes, read_tags
from rlhf_lab.data.language.prompts import read_prompts
from rlhf_lab.text import hub
from rlhf_lab.text.codec import unpack
from rlhf_lab.text.reward_format import tokenise
from tests.helpers import make_loop, quick

CASES = Path(__file__).with_name("cases")
SUM = "What is 1 plus 1?", "It is 2.", "Go away, 1 times."
SIDES = {"response_a": "answer1", "response_b": "answer2"}
HELPSTEER = {"response_a": "response1", "response_b": "response2", "winner": "overall_preference"}
SYSTEM = "system: Answer in English.\n\nuser: Greet guest 0."


def load(name, **columns):
    return Preferences.load(CASES / name, **columns)


@pytest.mark.parametrize(
    ("name", "columns", "last_of_two", "labels"),
    [
        ("system.jsonl", {}, (SYSTEM, "Hello 0", "Bonjour 0"), [0] * 8),
        ("helpsteer3.jsonl", {}, SUM, [0, 0, 0, 0.5, 1, 1, 1, 0]),
        ("helpsteer3.jsonl", HELPSTEER, SUM, [0, 0, 0, 0.5, 1, 1, 1, 0]),
        ("ultrafeedback.jsonl", {}, SUM, [0, 0.5] * 4),
        ("pandas_to_csv.csv", {}, SUM, [0, 0.5] * 4),
        ("sharegpt.jsonl", {}, SUM, [0] * 8),
        ("openai_dpo.jsonl", {}, SUM, [0] * 8),
        ("labelstudio.json", SIDES, SUM, [0] * 4),
        ("labelstudio_min.json", SIDES, SUM, [1, 0, 1, 0]),
        ("arena55k.csv", {}, SUM, [0, 1, 0.5] * 2 + [0, 1]),
        ("helpsteer_ratings.jsonl", {}, SUM, [0] * 4),
        ("repeat_header.csv", {}, ("q2", "c", "d"), [0, 0]),
        ("indent.jsonl", {}, ("def f():", "    return 1", "return 1"), [0]),
        ("cp1251.csv", {}, ("Как дела?", "Хорошо спасибо", "Плохо"), [0]),
        ("latin2.csv", {}, ("Jak się masz?", "Dziękuję dobrze", "Źle i słabo"), [0]),
        ("cp1252_quote.csv", {}, ("“CAFÉ”", "très bien", "non"), [0]),
        (
            "unknown_prompt_column.jsonl",
            {},
            ("Is 1 even?", "The answer is no.", "The answer is yes."),
            [0] * 8,
        ),
    ],
)
def test_preferences(name, columns, last_of_two, labels):
    data = load(name, **columns)
    assert data.row(min(1, len(data) - 1)) == last_of_two
    assert data.votes.label.tolist() == labels


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("labelstudio.json", "which field was shown on the left. Name it with response_a="),
        ("labelstudio_min.json", "which field was shown on the left"),
        ("kto.jsonl", "gives no pair"),
    ],
)
def test_what_cannot_be_known_is_asked_for(name, message):
    with pytest.raises(LabError, match=message):
        load(name)


def test_chats_in_a_csv_file_are_the_same_chats():
    table, lines = load("pandas_to_csv.csv"), load("ultrafeedback.jsonl")
    assert [table.contents(at) for at in range(8)] == [lines.contents(at) for at in range(8)]
    assert table.contents(1)[1] == [{"role": "assistant", "content": "It is 2."}]


def test_tool_calls_are_kept_as_messages_and_reach_the_text():
    data = load("tool_calls.jsonl")
    given = json.loads((CASES / "tool_calls.jsonl").read_text().splitlines()[1])
    assert data.conversation(1)["response_b"] == [given["rejected"][0] | {"content": ""}]
    a, b = unpack(data.labels().items.action[1])
    assert "track_order" in a and "cancel_order" in b


def test_a_long_chat_loses_its_oldest_turns_and_is_counted(tiny, tmp_path, caplog):
    prompt, answer, _ = load("long_chat.jsonl").row(1)
    (packed, _) = unpack(load("long_chat.jsonl").segments(np.array([1]), max_tokens=32).obs)
    assert packed.startswith("user: Tell me") and prompt.endswith(packed) and len(packed) <= 256

    tokenizer = hub.load_tokenizer(str(tiny / "causal"))
    last = prompt.rpartition("\n\n")[2]
    limit = len(tokenizer(last, answer).input_ids) + 2
    read, cut = tokenise(tokenizer, limit, [prompt], [answer])
    assert (read["input_ids"], cut) == ([tokenizer(last, answer).input_ids], [True])

    rows = [json.loads(line) for line in (CASES / "long_chat.jsonl").read_text().splitlines()]
    path = tmp_path / "long.jsonl"
    path.write_text(
        "".join(json.dumps(r | {"chosen": "good", "rejected": "bad"}) + "\n" for r in rows)
    )
    make_loop(quick(*tiny.task("text_preferences"), f"env.path={path}"))
    assert "4 of the 4 votes that are kept are cut" in caplog.text


def test_a_reading_says_what_was_used_ignored_and_counted(caplog):
    with caplog.at_level(logging.INFO):
        load("helpsteer3.jsonl"), load("cp1251.csv")
    assert (
        "helpsteer3.jsonl: read 8 rows as utf-8. Used response1, response2, overall_preference, "
        "context. Ignored domain. Ties: 1."
    ) in caplog.text
    assert "as cp1251" in caplog.text


def test_an_option_overrides_the_encoding():
    assert load("cp1251.csv", encoding="cp1252").row(0)[0] == "Êàê äåëà?"
    with pytest.raises(LabError, match="line 2: this is not utf-8 text"):
        load("cp1251.csv", encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "sentences"),
    [
        ("hash.conll", [[("#", "O"), ("Ann", "B-PER")], [("Rome", "B-LOC")]]),
        ("header.tsv", [[("Ann", "B-PER"), ("is", "O")]]),
        ("lower.conll", [[("Ann", "B-PER"), ("Lee", "I-PER"), ("is", "O")]]),
        ("numbered.conll", [[("Ann", "B-PER"), ("Lee", "I-PER"), ("is", "O")]]),
    ],
)
def test_tags(name, sentences):
    items = read_tags(CASES / name)
    assert [list(zip(i.pieces, i.labels, strict=True)) for i in items] == sentences


def test_classes_prompts_and_conversations():
    second = read_classes(CASES / "classes.csv")[1]
    assert (second.pieces, second.labels) == (("Item 1 is great",), ("pos",))
    assert read_prompts(CASES / "dotted.txt.csv") == ["Hello"]
    with pytest.raises(LabError, match="line 3 has no conversation id"):
        read_conversations(str(CASES / "conv_blank.csv"))


def test_a_conversation_to_complete_reaches_the_models_own_template(tiny, monkeypatch):
    path = CASES / "chat_prompts.jsonl"
    loop = make_loop(quick(*tiny.task("completion"), f"env.path={path}"))
    policy = loop.algo.policy
    template = "{% for m in messages %}{{ {'system': 'old', 'user': 'good'}.get(m.role, 'bad') }} {% endfor %}"  # noqa: E501
    monkeypatch.setattr(policy.tokenizer, "chat_template", template)
    monkeypatch.setattr(policy, "chat", True)
    tokens, _ = policy._prompts(torch.from_numpy(loop.env.texts[:1]))
    assert policy.tokenizer.decode(tokens[0]).split() == ["old", "good", "bad", "good"]
    assert unpack(loop.env.texts)[0].startswith("system: Be brief.\n\nuser: Hi")
