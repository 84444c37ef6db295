import logging

import diskcache
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlhf_lab import LabError
from rlhf_lab.core.cache import Cache
from rlhf_lab.text import words
from rlhf_lab.text.classifier import TextClassifier
from rlhf_lab.text.codec import SEPARATOR, pack, unpack
from rlhf_lab.text.encoder import EncoderChoice, QuickEncoder, TextEncoder

TEXTS = ["rice", "the very big old goal today", "", "a good ship"]


def encoder(tiny, words=False, **settings):
    return TextEncoder(EncoderChoice(str(tiny / "encoder"), **settings), words)


@given(st.lists(st.text(), min_size=1))
def test_any_text_survives_packing(texts):
    assert unpack(pack(texts)) == texts


@given(st.lists(st.sampled_from(["do", "n't", "'s", "'", "s", "?", ".", "<unk>", "é", "3", '"'])))
def test_a_joined_line_splits_into_the_same_words(row):
    assert words.split(words.join(row)) == row


def test_variety_shows_a_collapse_that_bigrams_hide():
    assert words.variety(["why", "why", "why", "I don't know."]) == {
        "text/length": 2,
        "text/distinct_bigrams": 1,
        "text/unique": 0.5,
    }


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_vector_does_not_depend_on_its_batch(tiny, fine_tune):
    alone = torch.cat([encoder(tiny, fine_tune=True)([text]) for text in TEXTS])
    torch.testing.assert_close(encoder(tiny, fine_tune=fine_tune)(TEXTS), alone)


def test_a_judgement_does_not_depend_on_its_batch(tiny):
    judge = TextClassifier(str(tiny / "judge"), torch.device("cpu"))
    together = judge.chance(TEXTS, "Positive")
    alone = torch.cat([judge.chance([text], "positive") for text in TEXTS])
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=0)
    assert together[3] > 0.9 > 0.1 > together[1]
    with pytest.raises(LabError, match="no label 'toxic', but negative, positive"):
        judge.chance(TEXTS, "toxic")


def test_frozen_features_come_from_the_disk_and_no_weights_are_saved(tiny):
    first, second = encoder(tiny), encoder(tiny)
    vectors = first(TEXTS)
    second.model.forward = None
    assert torch.equal(second(TEXTS), vectors)
    assert not torch.equal(encoder(tiny, pooling="first")(TEXTS), vectors)
    assert not first.state_dict()


def test_every_word_of_a_long_sentence_gets_a_vector(tiny):
    sentence = ["rice", "goal", "ship"] * 7
    vectors = encoder(tiny, words=True, max_tokens=8)([SEPARATOR.join(sentence)])
    start = encoder(tiny, words=True)([SEPARATOR.join(sentence[:6])])
    assert vectors.shape[1] == 21
    torch.testing.assert_close(vectors[:, 6:12], start)


def test_cutting_a_text_is_mentioned(tiny, caplog):
    encoder(tiny, max_tokens=8)(["soup " * 30])
    assert "cut to 8 tokens" in caplog.text


def test_a_model_that_is_absent_or_of_another_kind_is_refused(tiny, tmp_path):
    with pytest.raises(LabError, match="cannot be loaded"):
        TextEncoder(EncoderChoice(str(tmp_path)))
    with pytest.raises(LabError, match="not trained for this use"):
        TextClassifier(str(tiny / "encoder"), torch.device("cpu"))


def test_a_cache_keeps_what_came_before_a_failure_and_outlives_damage(caplog):
    def failing(keys):
        yield b"1"
        raise OSError

    with pytest.raises(OSError):
        Cache("test", "damage").get(["a", "b"], failing)
    again = Cache("test", "damage")
    assert again.get(["b", "a", "b"], lambda keys: [b"2"]) == [b"2", b"1", b"2"]
    (again.path / "cache.db").write_bytes(b"not a database" * 100)
    with caplog.at_level(logging.WARNING):
        assert Cache("test", "damage").get(["a"], lambda keys: [b"3"]) == [b"3"]
    assert "does without it" in caplog.text


def test_a_cache_never_unpickles():
    cache = Cache("pickles", "test")
    cache.get(["a"], lambda keys: [b"1"])
    with diskcache.Cache(cache.path) as disk:
        (key,) = disk
        disk[key] = ["pickled"]
    assert Cache("pickles", "test").get(["a"], lambda keys: [b"2"]) == [b"2"]


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_quick_vectors_are_close_and_leave_the_exact_ones_alone(
    tiny, tmp_path, monkeypatch, has_bfloat16
):
    monkeypatch.setenv("RLHF_LAB_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    stored = encoder(tiny)(TEXTS[:1])
    quick = QuickEncoder(EncoderChoice(str(tiny / "encoder")), torch.device("cpu"))(TEXTS)
    exact = encoder(tiny)(TEXTS)
    assert torch.equal(quick[:1], stored)
    assert torch.equal(quick, exact) != has_bfloat16
    assert torch.allclose(quick, exact, atol=0.05)
