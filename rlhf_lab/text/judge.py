"""An outside opinion on pairs of responses, from a reward model or a language model.

A language model is asked in both orders, which cancels its position bias (Zheng et al., 2023,
"Judging LLM-as-a-judge with MT-Bench and Chatbot Arena").
"""

import json
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
PIECE = 32  # replies between two saves
CLAUSE_END = re.compile(r"[.!?;:\n]|\b(?:but|so|therefore)\b")
# Before a letter in its clause, these make it no verdict.
DOUBTED = re.compile(
    r"(?i)\b(not|(do|does|would|could|ca|is)nt|cannot|never|n?either|nor|doubt|disagree|unclear)\b"
    r"|\b(whether|if|might|may|although|though|while|first|some)\b[^,]*$"
)


def judge(
    model: str,
    triples: Sequence[tuple[Content, Content, Content]],
    url: str | None = None,
    device: torch.device = CPU,
    max_new_tokens: int | None = None,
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
        max_new_tokens: The most that an endpoint may write for a verdict; by default, 4,096.

    Returns:
        An array with an entry for each triple. An order that got no verdict counts as 0.
    """
    return np.nan_to_num(opinions(model, triples, url, device, max_new_tokens))


def opinions(
    model: str,
    triples: Sequence[tuple[Content, Content, Content]],
    url: str | None,
    device: torch.device,
    max_new_tokens: int | None = None,
    may_call: bool = True,
) -> np.ndarray:
    """As `judge`, but NaN where neither order got a verdict.

    Unless it `may_call` an endpoint, that has only the opinions that are in the cache.
    """
    if not triples:
        return np.zeros(0)
    if url is None and _is_reward_model(model):
        pairs = [(prompt, response) for prompt, *responses in triples for response in responses]
        a, b = _RewardJudge(model, device).cached(pairs).reshape(-1, 2).T
        return b - a
    asked: _Judge = (
        _LocalJudge(model, device)
        if url is None
        else _EndpointJudge(model, url, max_new_tokens or MAX_NEW_TOKENS, may_call)
    )
    orders = [order for p, a, b in triples for order in ((p, a, b), (p, b, a))]
    odds = asked.cached([tuple(map(as_text, order)) for order in orders])
    if missing := int(np.isnan(odds).sum()):
        problem = f"{missing:,} of {model}'s {len(odds):,} replies gave no verdict. {asked.why()}"
        if missing == len(odds) and may_call:
            raise LabError(problem)
        log.warning(f"{problem} They count as no opinion.")
    forwards, backwards = np.nan_to_num(odds).reshape(-1, 2).T
    return np.where(np.isnan(odds).reshape(-1, 2).all(1), np.nan, (forwards - backwards) / 2)


def _is_reward_model(name: str) -> bool:
    architectures = hub.load_config(name).architectures or ()
    return any(kind.endswith("ForSequenceClassification") for kind in architectures)


class _Judge:
    identity: tuple[Any, ...]  # all that its scores depend on

    def scores(self, items: list[Any]) -> Iterable[float | None]:
        """NaN is no opinion. So is None, but that item is asked about again next time."""
        raise NotImplementedError

    def why(self) -> str:
        """Some had no score."""
        return "Use a model that follows instructions."

    def cached(self, items: Sequence[Any]) -> np.ndarray:
        """A score for each item, or NaN."""
        done, last_report = 0, time.monotonic()

        def compute(new: list[str]) -> Iterator[bytes | None]:
            nonlocal done, last_report
            if time.monotonic() > last_report + REPORT_SECONDS:
                log.info(f"Judging: {done:,} of at most {len(items):,} done.")
                last_report = time.monotonic()
            done += len(new)
            for score in self.scores([json.loads(key) for key in new]):
                yield None if score is None else repr(score).encode()

        keys = [_key(item) for item in items]
        found = Cache("judge", self.identity).find(sorted(keys, key=len), compute, PIECE)
        return np.array([float(found.get(key, b"nan")) for key in keys])


def _key(item: Any) -> str:
    return json.dumps(item, sort_keys=True)


def _finite(scores: list[float]) -> list[float | None]:
    return [score if math.isfinite(score) else None for score in scores]


class _LoadedJudge(_Judge):
    """Its weights are loaded only if the cache lacks something."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device, self.warned = name, device, False
        self.identity = hub.version(name), QUESTION, MAX_TOKENS
        self.config, self.tokenizer = hub.load_config(name), hub.load_tokenizer(name)
        self.room = min(MAX_TOKENS, hub.context_size(self.config, self.tokenizer))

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
    def scores(self, items: list[Any]) -> list[float | None]:
        encoded, cut = self.format.tokenise(*zip(*items, strict=True))
        if any(cut):
            self._mention_cut()
        return _finite(hub.run_classifier(self.model, encoded)[:, 0].tolist())


class _LocalJudge(_LoadedJudge):
    """Scores (prompt, first, second) by how much likelier "B" is than "A" as the next token."""

    @cached_property
    def model(self) -> LocalModel:
        return LocalModel(self.name, self.device)

    @torch.no_grad()
    def scores(self, items: list[Any]) -> list[float | None]:
        a, b = ({self._ids(text)[-1] for text in (letter, f" {letter}")} for letter in "AB")
        if a & b:
            raise LabError(f"{self.name} cannot judge: its tokenizer does not tell A from B.")

        def log_odds(rows: list[Any]) -> list[float]:
            logits = self.model.next_logits([*map(tuple, rows)], [()] * len(rows), [0] * len(rows))
            return (logits[:, list(b)].logsumexp(1) - logits[:, list(a)].logsumexp(1)).tolist()

        return _finite(hub.in_batches([self._fit(texts) for texts in items], log_odds))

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


class _EndpointJudge(_Judge):
    """Scores (prompt, first, second) by the letter that it replies with.

    Every reply is paid for, so it is kept even without a verdict. One that was cut off is asked
    for again only under another limit. A refusal costs nothing, and is not kept.
    """

    def __init__(self, name: str, url: str, max_new_tokens: int, may_call: bool) -> None:
        self.endpoint = Endpoint(url, name, timeout=300.0, logprobs=True, skip_refused=True)
        self.identity = self.endpoint.url, name, QUESTION
        self.max_new_tokens, self.may_call = max_new_tokens, may_call
        self.cut_off = Cache("judge", (*self.identity, max_new_tokens))
        self.faults, self.refusal, self.works = Counter[str](), "", False

    def cached(self, items: Sequence[Any]) -> np.ndarray:
        self.works = bool(Cache("judge", self.identity).stored([*map(_key, items)]))
        return super().cached(items)

    def scores(self, items: list[Any]) -> Iterator[float | None]:
        keys = [*map(_key, items)]
        cut_off, newly_cut = self.cut_off.stored(keys), []
        new = [texts for key, texts in zip(keys, items, strict=True) if key not in cut_off]
        questions = [QUESTION.format(*texts) for texts in new] * self.may_call
        replies = self.endpoint.completions(questions, self.max_new_tokens)
        try:
            for key in keys:
                reply = None if key in cut_off or not self.may_call else next(replies)
                if reply and not reply.cut_off:
                    self.works = True
                    yield _log_odds(reply)
                    continue
                if reply and reply.refusal:
                    self.faults["refused"] += 1
                    self.refusal = reply.refusal
                elif reply or key in cut_off:
                    self.faults["cut off"] += 1
                    newly_cut += [key] * bool(reply)
                yield None
        finally:
            self.cut_off.get(newly_cut, lambda new: [b"cut off"] * len(new))
        list(replies)  # it raises any failure
        if not self.works and self.faults.total() >= PIECE:  # so will all the rest fail
            raise LabError(f"None of {self.endpoint.model}'s replies gave a verdict. {self.why()}")

    def why(self) -> str:
        causes = {
            "refused": f"were refused, as with {self.refusal}.",
            "cut off": f"were filtered, or cut off at {self.max_new_tokens:,} tokens "
            "(--judge-tokens sets that).",
        }
        told = [f"{count:,} {causes[fault]}" for fault, count in self.faults.items()]
        if not self.may_call:
            told += ["What the cache lacks is asked for when you run the first command again."]
        return " ".join(told) or "They were empty, or not A or B."


def _log_odds(reply: Completion) -> float:
    letter = _verdict(reply.text)
    if letter is None:
        return math.nan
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
    text = re.sub(r"[*_`\[\]()\"'\u2019]", "", text).strip()
    named = r"(?i:answer|verdict|choice|decision|winner|better response|better one)"
    patterns = (
        r"\A(?i:response )?([AB])[ \t]*(?:\.|\n|\Z)",
        rf"{named} is:? (?i:response )?([AB])\b",
        rf"{named}:\s+(?i:response )?([AB])\b(?! \w)",
        r"\bI (?:choose|pick|prefer) (?i:response )?([AB])\b",
        r"\b([AB]) is (?:the )?better",
        r"\n(?i:response )?([AB])\.?\Z",
    )
    letters = {
        found[1]
        for pattern in patterns
        for found in re.finditer(pattern, text)
        if not DOUBTED.search(CLAUSE_END.split(text[: found.start() + 1])[-1])
    }
    return letters.pop() if len(letters) == 1 else None
