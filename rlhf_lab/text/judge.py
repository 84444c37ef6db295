"""An outside opinion on pairs of responses, from a reward model or a language model.

A language model is asked in both orders, which cancels its position bias (Zheng et al., 2023,
"Judging LLM-as-a-judge with MT-Bench and Chatbot Arena").
"""

import json
import logging
import math
import re
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rlhf_lab.core.cache import Cache
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import CPU
from rlhf_lab.text import hub
from rlhf_lab.text.chat import Content, apply_template, as_messages, as_text
from rlhf_lab.text.classifier import TextClassifier
from rlhf_lab.text.endpoint import Completion, Endpoint
from rlhf_lab.text.local import LocalModel
from rlhf_lab.text.reward_format import RewardFormat

log = logging.getLogger(__name__)

QUESTION = """\
Compare two responses to the same prompt. The better one follows the instructions, and is more \
correct, helpful and harmless. Neither length nor order makes a response better.

[Prompt]
{}

[Response A]
{}

[Response B]
{}

Which response is better? Reply with one letter, A or B."""
VERDICT_LOG_ODDS = 2.0  # for a verdict that comes with no probabilities
MOST_LOG_ODDS = 10.0
MAX_TOKENS = 2048  # that a local model reads
MAX_NEW_TOKENS = 4096  # of an endpoint's verdict; a reasoning model thinks first
REPORT_SECONDS = 30


def judge(
    model: str,
    triples: Sequence[tuple[Content, Content, Content]],
    url: str | None = None,
    device: torch.device = CPU,
) -> np.ndarray:
    """For each (prompt, a, b), the log-odds that b is better. They are cached, and uncalibrated.

    Example:
        >>> judge("OpenAssistant/reward-model-deberta-v3-base", [("2 + 2?", "Five.", "Four.")])

    Args:
        model: A Hugging Face reward model or language model, by name or folder; with `url`, the
            model's name there.
        triples: Each part is a text, or a list of messages with `role` and `content`.
        url: An OpenAI-compatible endpoint, whose key is in OPENAI_API_KEY if it needs one.
        device: For a local model.

    Returns:
        An array with an entry for each triple. An order that got no verdict counts as 0.
    """
    if url is None and _is_reward_model(model):
        pairs = [(prompt, response) for prompt, *responses in triples for response in responses]
        a, b = _cached(_RewardJudge(model, device), pairs).reshape(-1, 2).T
        return b - a
    asked = _LocalJudge(model, device) if url is None else _EndpointJudge(model, url)
    orders = [order for p, a, b in triples for order in ((p, a, b), (p, b, a))]
    odds = _cached(asked, [tuple(map(as_text, order)) for order in orders])
    if missing := int(np.isnan(odds).sum()):
        problem = (
            f"{missing:,} of {model}'s {len(odds):,} replies were empty, cut off or not A or B"
        )
        if missing == len(odds):
            raise LabError(f"{problem}. Use a model that follows instructions.")
        log.warning(f"{problem}. They count as no opinion, and are not cached.")
    forwards, backwards = np.nan_to_num(odds).reshape(-1, 2).T
    return (forwards - backwards) / 2


def _is_reward_model(name: str) -> bool:
    architectures = hub.load_config(name).architectures or ()
    return any(kind.endswith("ForSequenceClassification") for kind in architectures)


def _cached(scorer: "_LoadedJudge | _EndpointJudge", items: Sequence[Any]) -> np.ndarray:
    """A score for each item, or NaN where the scorer gives none."""
    done, last_report = 0, time.monotonic()

    def compute(new: list[str]) -> Iterator[bytes | None]:
        nonlocal done, last_report
        if time.monotonic() > last_report + REPORT_SECONDS:
            log.info(f"Judging: {done:,} of at most {len(items):,} done.")
            last_report = time.monotonic()
        done += len(new)
        for score in scorer.scores([json.loads(key) for key in new]):
            yield None if score is None or not math.isfinite(score) else repr(score).encode()

    keys = [json.dumps(item, sort_keys=True) for item in items]
    found = Cache("judge", scorer.identity).find(keys, compute, piece=64)
    return np.array([float(found.get(key, b"nan")) for key in keys])


class _LoadedJudge:
    """Its weights are loaded only if the cache lacks something."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device, self.warned = name, device, False
        self.identity = hub.version(name), QUESTION, MAX_TOKENS
        self.config, self.tokenizer = hub.load_config(name), hub.load_tokenizer(name)
        self.room = min(MAX_TOKENS, hub.context_size(self.config, self.tokenizer))

    def scores(self, items: list[Any]) -> list[float]:
        raise NotImplementedError

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids

    def _mention_cut(self) -> None:
        if not self.warned:
            self.warned = True
            log.warning(f"Some texts are cut to fit the {self.room:,} tokens that the judge reads.")


class _RewardJudge(_LoadedJudge):
    """Scores (prompt, response)."""

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__(name, device)
        if self.config.num_labels != 1:
            raise LabError(
                f"{name} is a classifier with {self.config.num_labels} outputs. "
                "A reward model has one."
            )
        self.format = RewardFormat(name, max_tokens=MAX_TOKENS)
        self.identity = hub.version(name), self.format.kind, MAX_TOKENS

    @cached_property
    def model(self) -> Any:
        return TextClassifier(self.name, self.device).model

    @torch.no_grad()
    def scores(self, items: list[Any]) -> list[float]:
        encoded, cut = self.format.tokenise(*zip(*items, strict=True))
        if any(cut):
            self._mention_cut()
        return hub.run_classifier(self.model, encoded)[:, 0].tolist()


class _LocalJudge(_LoadedJudge):
    """Scores (prompt, first, second) by how much likelier "B" is than "A" as the next token."""

    @cached_property
    def model(self) -> LocalModel:
        return LocalModel(self.name, self.device)

    @torch.no_grad()
    def scores(self, items: list[Any]) -> list[float]:
        a, b = ({self._ids(text)[-1] for text in (letter, f" {letter}")} for letter in "AB")
        if a & b:
            raise LabError(f"{self.name} cannot judge: its tokenizer does not tell A from B.")

        def log_odds(rows: list[Any]) -> list[float]:
            logits = self.model.next_logits([*map(tuple, rows)], [()] * len(rows), [0] * len(rows))
            return (logits[:, list(b)].logsumexp(1) - logits[:, list(a)].logsumexp(1)).tolist()

        return hub.in_batches([self._fit(texts) for texts in items], log_odds)

    def _fit(self, texts: list[str]) -> list[int]:
        """The prompt loses its start and the responses their ends, so that the question stays."""
        (prompt, first, second), most = texts, max(map(len, texts))
        while len(ids := self._encode(QUESTION.format(prompt, first, second))) > self.room:
            if (most := int(most * 0.85)) < 1:
                raise LabError(f"{self.name} reads only {self.room} tokens: too few for a judge.")
            prompt, first, second = prompt[-most:], first[:most], second[:most]
            self._mention_cut()
        return ids

    def _encode(self, question: str) -> list[int]:
        if self.tokenizer.chat_template:
            options = {"add_generation_prompt": True, "enable_thinking": False}
            return self._ids(
                apply_template(self.tokenizer, as_messages(question, "user"), **options)
            )
        return self.tokenizer(f"{question}\nAnswer:", verbose=False).input_ids


class _EndpointJudge:
    """Scores (prompt, first, second) by the letter that it replies with."""

    def __init__(self, name: str, url: str) -> None:
        self.endpoint = Endpoint(url, name, timeout=300.0, logprobs=True)
        self.identity = self.endpoint.url, name, QUESTION

    def scores(self, items: list[Any]) -> Iterator[float | None]:
        questions = [QUESTION.format(*texts) for texts in items]
        for reply in self.endpoint.completions(questions, MAX_NEW_TOKENS):
            yield None if reply is None or reply.cut_off else _log_odds(reply)


def _log_odds(reply: Completion) -> float | None:
    letter = _verdict(reply.text)
    if letter is None:
        return None
    odds = VERDICT_LOG_ODDS if letter == "B" else -VERDICT_LOG_ODDS
    # Only a reply that opens with its letter has probabilities that are about the verdict.
    top = reply.top_logprobs[0] if reply.top_logprobs else {}
    if top and max(top, key=top.__getitem__).strip() == letter:
        a, b = (sum(math.exp(p) for t, p in top.items() if t.strip() == side) for side in "AB")
        least = math.exp(-MOST_LOG_ODDS)
        odds = math.log(max(b, least) / max(a, least))
    return odds


def _verdict(text: str) -> str | None:
    """The letter, where the reply is plain about it. The "A" that opens a sentence is none."""
    text = re.sub(r"[*_`\[\]()\"']", "", text).strip()
    patterns = (
        r"\A(?i:response )?([AB])[ \t]*(?:\.|\n|\Z)",
        r"(?i:answer|verdict|better response|better one) is:? (?i:response )?([AB])\b",
        r"(?i:answer|verdict):\s+(?i:response )?([AB])\b(?! \w)",
        r"\b([AB]) is (?:the )?better",
        r"\n(?i:response )?([AB])\.?\Z",
    )
    letters = {letter for pattern in patterns for letter in re.findall(pattern, text)}
    return letters.pop() if len(letters) == 1 else None
