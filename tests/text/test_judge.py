import math
import re
from itertools import permutations
from uuid import uuid4

import numpy as np
import pytest
import torch
import transformers

from rlhf_lab import LabError
from rlhf_lab.core.rng import CPU
from rlhf_lab.text import hub
from rlhf_lab.text import judge as judging
from rlhf_lab.text.judge import judge, opinions
from tests import mock_hosts
from tests.mock_endpoint import endpoint

TRIPLES = [("the rice", "bad", "very good"), ("a ship", "nice old ship", "today")]
TURNS = "{% for m in messages %}{{ 'user' if m.role == 'user' else 'bot' }} : {{ m.content }} "


def responses(question):
    return re.findall(r"\[Response [AB]\]\n(.*)", question)


def fair(question):
    return "A" if re.search("good|nice", responses(question)[0]) else "B"


def reward_model(tiny, folder, template=None):
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(tiny / "causal", num_labels=1)
    (model := transformers.GPT2ForSequenceClassification(config).eval()).save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny / "causal")
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return lambda text: model(torch.tensor([tokenizer(text).input_ids])).logits.item()


@pytest.mark.parametrize(
    ("template", "layout"), [(None, "{} {} [END]"), (TURNS + "{% endfor %}", "user : {} bot : {}")]
)
def test_a_reward_model_scores_through_its_chat_template(template, layout, tiny, tmp_path):
    score = reward_model(tiny, tmp_path, template)
    expected = [score(layout.format(p, b)) - score(layout.format(p, a)) for p, a, b in TRIPLES]
    assert judge(str(tmp_path), TRIPLES) == pytest.approx(expected, abs=1e-5)


def test_a_conversation_keeps_its_roles_and_loses_its_oldest_turns(tiny, tmp_path, caplog):
    score = reward_model(tiny, tmp_path, TURNS + "{% endfor %}")
    turns = [("user", "goal " * 70), ("assistant", "team"), ("user", "race")]
    prompt = [{"role": role, "content": content} for role, content in turns]
    kept = "user : race bot : "
    (odds,) = judge(str(tmp_path), [(prompt, "bad", "good")])
    assert odds == pytest.approx(score(kept + "good") - score(kept + "bad"), abs=1e-5)
    assert "cut to fit" in caplog.text


@pytest.mark.parametrize("kind", ["causal", "chat", "seq2seq"])
def test_a_local_language_model_is_asked_in_both_orders(kind, tiny, tmp_path, monkeypatch):
    auto = "AutoModelForSeq2SeqLM" if kind == "seq2seq" else "AutoModelForCausalLM"
    hub.load_model(str(tiny / kind), auto).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny / kind).save_pretrained(tmp_path)
    words = tmp_path / "tokenizer.json"
    words.write_text(words.read_text().replace('"kano"', '"A"').replace('"lagos"', '"B"'))
    monkeypatch.setattr(judging, "QUESTION", "{} A : {} B : {}")
    triples = [*TRIPLES, ("goal " * 99, "rice " * 99, "good")]
    odds = judge(str(tmp_path), triples)
    assert (odds != 0).all()
    if kind == "causal":
        model, tokens = hub.load_model(str(tmp_path), auto), hub.load_tokenizer(str(tmp_path))
        asked = (f"the rice A : {x} B : {y} Answer:" for x, y in permutations(TRIPLES[0][1:]))
        logits = model(torch.tensor(tokens(list(asked)).input_ids)).logits[:, -1]
        lead = logits[:, tokens.convert_tokens_to_ids(["A", "B"])].diff()[:, 0]
        assert odds[0] == pytest.approx((lead[0] - lead[1]).item() / 2, abs=1e-5)
    monkeypatch.setattr(hub, "load_model", None)  # all that follows is in the cache
    assert judge(str(tmp_path), [(p, b, a) for p, a, b in triples]).tolist() == (-odds).tolist()


@pytest.mark.parametrize(("name", "message"), [("judge", "2 outputs"), ("causal", "A from B")])
def test_a_model_that_cannot_judge_is_refused(name, message, tiny):
    with pytest.raises(LabError, match=message):
        judge(str(tiny / name), TRIPLES)


@pytest.mark.parametrize(
    "reply",
    [
        *("{}", "**{}**.", "Response {}\n\nA good one.", "<think>A or B?</think> {}"),
        *("A close call, but {} is better.", "The answer is {} because of it.", "Verdict: [[{}]]"),
        *("While both try, {} is better.", "Neither is good, but {} is better.", "I prefer {}."),
    ],
)
def test_an_endpoints_verdict_is_read_as_models_write_it(reply):
    with endpoint(lambda question: reply.format(fair(question))) as server:
        assert judge(uuid4().hex, TRIPLES, server.url).tolist() == [2, -2]


def test_a_taste_for_the_first_position_cancels_and_probabilities_are_used():
    def biased(question):
        chance = 0.9 if fair(question) == "A" else 0.6
        top = [("A", chance), (" B", 1 - chance)]
        tokens = [{"top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in top]}]
        return "A", {"logprobs": {"content": tokens}}

    with endpoint(biased) as server:
        assert judge("biased", TRIPLES, server.url) == pytest.approx(np.log([6, 1 / 6]) / 2)
    with endpoint(lambda _: "A", unsupported=["logprobs"]) as server:
        assert judge("first", TRIPLES, server.url).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("reply", "odds"),
    [
        ("I do not think Response {poor} is better. My choice: {good}", 2),
        ("At first {poor} is better, but in the end {good} is better.", 2),
        ("I don't think {poor} is better.", np.nan),
        ("It is hard to say whether {poor} is better.", np.nan),
    ],
)
def test_a_side_that_is_only_mentioned_does_not_win(reply, odds):
    def chatty(question):
        if "ship" in question:
            return "A"
        return reply.format(good=(good := fair(question)), poor="AB"[good == "A"])

    with endpoint(chatty) as server:
        found = opinions(uuid4().hex, TRIPLES, server.url, CPU)
    assert found[0] == pytest.approx(odds, nan_ok=True)


def test_no_reply_is_paid_for_twice_but_a_cut_off_one_under_another_limit(caplog):
    unsure = {"bad": "A hard one.", "today": ("B", {"finish_reason": "length"})}
    with endpoint(lambda asked: unsure.get(responses(asked)[0], fair(asked))) as server:
        assert judge("unsure", TRIPLES, server.url).tolist() == [1, -1]
        assert "2 of unsure's 4 replies" in caplog.text and "cut off at 4,096" in caplog.text
        unsure.clear()
        assert judge("unsure", TRIPLES, server.url).tolist() == [1, -1]
        assert len(server.requests) == 4
        assert judge("unsure", TRIPLES, server.url, max_new_tokens=9000).tolist() == [1, -2]
    assert [request[3]["max_tokens"] for request in server.requests[4:]] == [9000]
    with endpoint(lambda _: "Both.") as server, pytest.raises(LabError, match="not A or B"):
        judge("mute", TRIPLES, server.url)


@pytest.mark.parametrize("host", mock_hosts.HOSTS, ids=lambda host: host.__name__)
def test_a_host_is_asked_as_it_allows_and_a_pair_that_it_refuses_has_no_opinion(host, caplog):
    triples = [*TRIPLES, ("forbidden", "bad", "good"), ("word " * 9000, "bad", "good")]
    expected, paid = [2, -2, 2 if host is mock_hosts.vllm else np.nan, np.nan], []

    def billing(body):
        reply = host(body)
        paid.extend([body["messages"][0]["content"]] * (not reply or reply[0] == 200))
        return reply

    with endpoint(fair, host=billing) as server:
        for _ in range(2):
            found = opinions(host.__name__, triples, server.url, CPU)
            assert found == pytest.approx(expected, nan_ok=True)
    assert len(paid) == len(set(paid)) >= 4
    assert "were refused, as with 400" in caplog.text


def test_a_pause_that_gemini_asks_for_is_kept(monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    with endpoint(fair, host=lambda _: None if 37 in pauses else mock_hosts.GEMINI_BUSY) as server:
        assert judge("busy", TRIPLES, server.url).tolist() == [2, -2]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (mock_hosts.GEMINI_WRONG_KEY, "Check the key"),
        (mock_hosts.OPENAI_NO_CREDIT, "add credit"),
        (mock_hosts.VLLM_NO_TEMPLATE, "32 were refused.*chat template"),
    ],
)
def test_what_would_fail_every_request_ends_the_job_early(reply, message, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    with endpoint(host=lambda _: reply) as server, pytest.raises(LabError, match=message):
        judge(uuid4().hex, [(str(at), "bad", "good") for at in range(500)], server.url)
    assert len(server.requests) <= 32


def test_what_was_paid_for_before_a_failure_is_kept():
    triples = [(str(at), "bad", "good") for at in range(5)]
    with endpoint(fair, host=lambda body: (404, {}, "") if broken(body) else None) as server:
        broken = lambda body: "[Prompt]\n4" in body["messages"][0]["content"]  # noqa: E731
        with pytest.raises(LabError, match="404"):
            judge("broken", triples, server.url)
        answered = {str(one[3]) for one in server.requests if not broken(one[3])}
        broken, before = lambda _: False, len(server.requests)
        assert judge("broken", triples, server.url).tolist() == [2] * 5
    assert answered and answered.isdisjoint(str(one[3]) for one in server.requests[before:])
