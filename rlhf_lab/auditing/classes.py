"""Class labels to audit: a table of text, label and, if it has one, annotator."""

import numpy as np

from rlhf_lab.auditing.poll import NO_SIDE, Grouped, Poll
from rlhf_lab.data.language.classes import Classes

FOLDS, STRENGTHS = 5, (1.0, 10.0)  # scikit-learn's C
LEAST_TEXTS = 20


class ClassVotes(Grouped):
    """An item is a text, and a choice is a class."""

    noun, answer_column = "text", "label"

    def __init__(self, file: Classes) -> None:
        votes, self.classes = file.votes, file.classes
        choice = np.nan_to_num(votes.label, nan=NO_SIDE).astype(int)
        super().__init__(
            votes.row, file.text, choice, votes.annotator, votes.checked, len(self.classes)
        )
        item, choice, who = (x[self.counted] for x in (file.text, choice, votes.annotator))
        self.ballots = Poll(item, choice, who, len(file.texts), len(votes.names), len(self.classes))

    def choice_in(self, row: int, answer: str) -> int | None:
        named = {"tie": NO_SIDE} | {name.casefold(): at for at, name in enumerate(self.classes)}
        return named.get(answer.casefold())

    def answer(self, row: int, choice: int) -> str:
        return "tie" if choice == NO_SIDE else self.classes[choice]

    def answers(self) -> str:
        return f"one of {', '.join(self.classes[:20])}; or tie, if no one class is right"


def held_out_logits(vectors: np.ndarray, ballots: Poll, order: np.ndarray) -> np.ndarray:
    """[texts, K], by logistic regression, at the strength that explains the held-out votes best."""
    from sklearn.linear_model import LogisticRegression  # which takes a while

    tally, fold = ballots.tally.T, order % FOLDS
    tried = np.zeros((len(STRENGTHS), *tally.shape))
    share = tally / tally.sum(1, keepdims=True).clip(min=1)
    for held in range(FOLDS if len(tally) >= LEAST_TEXTS else 0):
        text, label = np.nonzero(share * (fold != held)[:, None])
        for logits, strength in zip(tried, STRENGTHS, strict=True):
            if len(set(label)) > 1:
                fitted = LogisticRegression(C=strength, max_iter=1000)
                fitted.fit(vectors[text], label, sample_weight=share[text, label])
                chances = np.zeros_like(logits[fold == held])
                chances[:, fitted.classes_] = fitted.predict_proba(vectors[fold == held])
                logits[fold == held] = np.log(chances + 1e-4)
    return max(tried, key=lambda logits: (share * logits).sum())
