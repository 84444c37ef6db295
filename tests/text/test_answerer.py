import time
from email.utils import formatdate
from uuid import uuid4

import pytest
import torch

from rlhf_lab import LabError
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.text import endpoint as client
from rlhf_lab.text.answerer import Answerer
from rlhf_lab.text.local import LocalModel
from tests.helpers import train
from tests.mock_endpoint import endpoint
from tests.tiny import FILLERS, NOUNS

KEY = "sk-not-a-real-key"
PROMPTS = [f"{a} {'big ' * at}rice\n\n{b}" for at, a in enumerate(NOUNS[:4]) for b in FILLERS[:3]]
PROMPTS += ["goal", "the old ship today"]


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def remote(server, name=None, **settings):
    return Answerer(Stream(0), name or uuid4().hex, url=server.url, **settings)


@pytest.mark.parametrize("kind", ["causal", "seq2seq"])
def test_batched_answers_are_those_given_one_by_one(tiny, kind):
    model = LocalModel(str(tiny / kind), CPU)
    assert model.complete(PROMPTS, 4) == [model.complete([prompt], 4)[0] for prompt in PROMPTS]


@pytest.mark.parametrize("kind", ["causal", "seq2seq"])
def test_options_are_chosen_greedily_token_by_token(tiny, kind):
    model = LocalModel(str(tiny / kind), CPU)

    def likeliest(prompt, said, words):
        ids, more = model.tokenizer(prompt).input_ids, model.tokenizer.convert_tokens_to_ids(said)
        inputs = {"input_ids": ids + more}
        if kind == "seq2seq":
            inputs = {"input_ids": ids, "decoder_input_ids": [0, *more]}
        logits = model.model(**{k: torch.tensor([v]) for k, v in inputs.items()}).logits[0, -1]
        return words[logits[model.tokenizer.convert_tokens_to_ids(words)].argmax()]

    firsts = [likeliest(prompt, [], NOUNS) for prompt in PROMPTS]
    expected = [f"{a} {likeliest(p, [a], FILLERS)}" for p, a in zip(PROMPTS, firsts, strict=True)]
    options = [f"{a} {b}" for a in NOUNS for b in FILLERS]
    assert model.choose(PROMPTS, options) == model.choose(PROMPTS, options) == expected
    assert len(set(expected)) > 1


def test_an_overlong_prompt_keeps_its_end(tiny, caplog):
    model = LocalModel(str(tiny / "causal"), CPU)
    assert model.complete(["goal " * 50 + "rice " * 60], 4) == model.complete(["rice " * 60], 4)
    assert "lose their start" in caplog.text


@pytest.mark.parametrize(("api", "path"), [("chat", "chat/completions"), ("completions",) * 2])
def test_each_prompt_is_sent_once_and_the_answers_keep_their_order(api, path):
    with endpoint(lambda text: f" {text.upper()}\nmore") as server:
        assert remote(server, api, api=api)(list("abcabd")) == list("ABCABD")
        assert remote(server, api, api=api)(["d", "e"]) == ["D", "E"]
    assert len(server.requests) == 5
    _, asked, headers, body = server.requests[0]
    assert (asked, headers["Authorization"]) == (f"/v1/{path}", f"Bearer {KEY}")
    assert (body["model"], body["temperature"]) == (api, 0)


def test_passing_failures_are_tried_again_after_the_pause_asked_for():
    with endpoint(failures=[(429, {"Retry-After": "0.3"}, ""), 2.0, (503, {}, "")]) as server:
        assert remote(server, timeout=1.0)(["a"]) == ["A"]
    times = [request[0] for request in server.requests]
    assert len(times) == 4
    assert times[1] - times[0] >= 0.3
    assert 98 < client.retry_after(formatdate(time.time() + 100, usegmt=True)) <= 100
    assert client.retry_after("soon") == 0


@pytest.mark.parametrize(
    ("failure", "tries", "message"),
    [
        ((500, {}, "broken"), 3, r"500 \(broken\) on try 3"),
        ((429, {"Retry-After": "86400"}, ""), 1, "pause of 86400 s"),
        ((401, {}, f"Wrong key {KEY}"), 1, r"Wrong key \[key\].*OPENAI_API_KEY"),
        ((404, {}, ""), 1, "url, api and name"),
        ((307, {"Location": "/elsewhere"}, ""), 1, "307"),
        ((200, {}, "<html>"), 1, "no completion"),
        ((200, {}, '{"choices": []}'), 1, "no completion"),
    ],
)
def test_retries_are_bounded_and_failures_named(failure, tries, message):
    with endpoint(failures=[failure] * 9) as server, pytest.raises(LabError, match=message):
        remote(server, retries=2)(["a"])
    assert len(server.requests) == tries


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://me:pw@127.0.0.1", "http://127.0.0.1:x"])
def test_a_bad_address_is_refused_unseen(url):
    with pytest.raises(LabError, match="answerer's url") as refusal:
        Answerer(Stream(0), "any", url=url)
    assert "127" not in str(refusal.value)


def test_a_failed_run_resumes_and_the_key_is_in_none_of_its_files(tiny, tmp_path):
    with endpoint(failures=[(401, {}, f"Wrong key {KEY}")]) as server:
        settings = *tiny.task("prompting"), f"env.answerer.url={server.url}", "wandb.mode=offline"
        with pytest.raises(LabError, match="401"):
            train(tmp_path, *settings)
        assert train(tmp_path, *settings).status == "finished"
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"Wrong key" in path.read_bytes() for path in files)
    assert not any(KEY.encode() in path.read_bytes() for path in files)
