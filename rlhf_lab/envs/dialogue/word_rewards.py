"""The rewards that need no model. Each is a function of one of the bot's turns."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from rlhf_lab.text.words import CLITIC, UNKNOWN, split, without_marks

QUESTION_WORDS = {"who", "what", "why", "where", "when", "how"}
# NLTK's English stop words, less the question words.
STOP_WORDS = set(
    """a about above after again against ain all am an and any are aren as at be because been before
    being below between both but by can couldn d did didn do does doesn doing don down during each
    few for from further had hadn has hasn have haven having he her here hers herself him himself
    his i if in into is isn it its itself just ll m ma me mightn more most mustn my myself needn no
    nor not now o of off on once only or other our ours ourselves out over own re s same shan she
    should shouldn so some such t than that the their theirs them themselves then there these they
    this those through to too under until up ve very was wasn we were weren which while whom will
    with won wouldn y you your yours yourself yourselves""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Turn:
    before: tuple[str, ...]  # the lines so far: the user's first and last, the bot's in between
    reply: str  # the bot's
    answer: str  # what the user said to that
    partner: str  # the user's line that the reply is compared with


def content(line: str) -> list[str]:
    words = without_marks(split(line))
    return [word for word in words if word not in STOP_WORDS and not re.fullmatch(CLITIC, word)]


def question(turn: Turn) -> float:
    return float("?" in turn.reply and not QUESTION_WORDS.isdisjoint(split(turn.reply)))


def you(turn: Turn) -> float:
    return split(turn.reply).count("you")


def bot_response_length(turn: Turn) -> float:
    return len(without_marks(split(turn.reply)))


def conversation_repetition(turn: Turn) -> float:
    earlier = {word for line in turn.before[1::2] for word in split(line)}
    return -len(earlier.intersection(content(turn.reply)))


def utterance_repetition(turn: Turn) -> float:
    words = content(turn.reply)
    return len(set(words)) - len(words)


def word_similarity(turn: Turn) -> float:
    shared = set(content(turn.reply)) & set(split(turn.partner)) - QUESTION_WORDS - {UNKNOWN}
    return len(shared) / max(len(split(turn.reply)), 1)


WORD_REWARDS: dict[str, Callable[[Turn], float]] = {
    reward.__name__: reward
    for reward in (
        question,
        you,
        bot_response_length,
        conversation_repetition,
        utterance_repetition,
        word_similarity,
    )
}
