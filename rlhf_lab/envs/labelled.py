"""Classes and tags from a few clean labels and many noisy ones (Hedderich et al., 2020)."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Actor, DatasetEnv
from rlhf_lab.core.records import NO_LABEL, Corpus, Segments
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Natural
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.data.language.labelled import Item, check_known, read_classes, read_tags
from rlhf_lab.data.language.splits import Splits, read_splits
from rlhf_lab.envs.text import digest, sample
from rlhf_lab.text.codec import SEPARATOR, pack

log = logging.getLogger(__name__)

Pool = Literal["auto", "noisy", "paired", "clean", "none"]
MAX_CLASSES = 1000
MAX_CHARACTERS = 8000  # of a text; an encoder reads fewer


class LabelledEnv(DatasetEnv):
    def __init__(
        self, splits: Splits, clean: int | None, pool: Pool, dev_items: int | None
    ) -> None:
        self.splits, self.pool = splits, pool
        self.clean = len(splits.train) if clean is None else min(clean, len(splits.train))
        # A large dev set would be more clean labels than the task claims to have.
        self.dev = splits.dev[: dev_items or max(10, self.clean // 7)]
        self.names = self.label_names({label for item in splits.train for label in item.labels})
        if not 2 <= len(self.names) <= MAX_CLASSES:
            raise LabError(
                f"The training set has {len(self.names)} different labels; "
                f"it needs 2 to {MAX_CLASSES}. Is the right column read?"
            )
        everything = [item for items in vars(splits).values() for item in items]
        check_known(everything, self.names)
        for name, items in ("clean", splits.train[: self.clean]), ("dev", self.dev):
            if len(items) > 1 and len({label for item in items for label in item.labels}) == 1:
                log.warning(
                    f"The {name} items are the first {len(items)} of their file, and all have the "
                    "same label. If the file is sorted, shuffle it."
                )
        self.spec: TextSpec = TextSpec(
            pack(_texts(splits.train[: max(self.clean, 1)])).shape[1:],
            len(self.names),
            episode_steps=1,
            segment_steps=1,
            task=self.task,
            words=self.names,
            factors=max(len(item.labels) for item in everything),
            data_sha256=digest([(item.pieces, item.labels) for item in everything]),
        )

    def label_names(self, seen: set[str]) -> tuple[str, ...]:
        return tuple(sorted(seen))

    @abstractmethod
    def f1(self, true: list[list[str]], predicted: list[list[str]]) -> float: ...

    def corpus(self, simulated: bool) -> Corpus:
        splits, pool = self.splits, self._pool(simulated)
        # Where a noise model is to corrupt clean labels, it starts from them.
        first = (
            splits.train if pool == "clean" and (simulated or not splits.paired) else splits.paired
        )
        others = splits.pool if pool == "noisy" else []
        rows = torch.arange(len(splits.train) + len(others))
        checked, in_train = rows < self.clean, rows < len(splits.train)
        pooled = ~in_train | (~checked & (pool in ("paired", "clean")))
        if not (checked | pooled).any():
            raise LabError("env.clean=0 with env.pool=none leaves nothing to learn from.")
        unlabelled = [None] * (len(splits.train) - len(first))
        noisy = self._numbers([*first, *unlabelled, *others])
        clean = self._numbers([*splits.train, *[None] * len(others)])
        if pool == "clean":
            noisy[pooled] = clean[pooled]
            if not (simulated or splits.paired):  # nothing says how many of these are wrong
                clean[pooled] = NO_LABEL
        obs = torch.from_numpy(pack(_texts(splits.train + others)))
        blank = torch.zeros_like(rows).view(-1, 1, 1)  # one segment of one step, with any action
        items = Segments(obs[:, None, None], blank, blank == 0, blank[:, 0])
        return Corpus(items, clean, noisy, torch.zeros_like(rows), checked, pooled)

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        items = sample(self.splits.test, episodes, Stream(seed))
        true, predicted = [list(item.labels) for item in items], self._predict(act, items)
        right = np.concatenate(true) == np.concatenate(predicted)
        return {"eval/score": self.f1(true, predicted), "eval/accuracy": float(right.mean())}

    def validate(self, act: Actor) -> float | None:
        if not self.dev:
            return None
        return self.f1([list(item.labels) for item in self.dev], self._predict(act, self.dev))

    def _pool(self, simulated: bool) -> Pool:
        present = {"noisy": self.splits.pool, "paired": self.splits.paired}
        if self.pool == "auto":
            real: list[Pool] = [name for name in ("noisy", "paired") if present[name]]
            return real[0] if real and not simulated else "clean"
        if not present.get(self.pool, True):
            file = "train_noisy" if self.pool == "noisy" else "train_clean_noisy_labels"
            raise LabError(f"env.pool={self.pool} needs a {file} file in env.path.")
        return self.pool

    def _numbers(self, items: Sequence[Item | None]) -> torch.Tensor:
        number = {name: at for at, name in enumerate(self.names)}
        numbers = np.full((len(items), self.spec.factors), NO_LABEL)
        for row, item in zip(numbers, items, strict=True):
            if item is not None:
                row[: len(item.labels)] = [number[label] for label in item.labels]
        return torch.from_numpy(numbers)

    def _predict(self, act: Actor, items: Sequence[Item]) -> list[list[str]]:
        return [[self.names[at] for at in row if at >= 0] for row in act(pack(_texts(items)))]


class Topics(LabelledEnv):
    """Text classification from a few clean labels and many noisy ones (Hedderich et al., 2020)."""

    task = "classes"
    score_name = "weighted F1"

    def __init__(
        self,
        path: str,
        clean: Natural | None = 100,
        pool: Pool = "auto",
        dev_items: Count | None = None,
        text_column: str | None = None,
        label_column: str | None = None,
        encoding: str | None = None,
    ) -> None:
        read = partial(
            read_classes, text_column=text_column, label_column=label_column, encoding=encoding
        )
        super().__init__(read_splits(path, read), clean, pool, dev_items)

    def f1(self, true: list[list[str]], predicted: list[list[str]]) -> float:
        from sklearn.metrics import f1_score

        return float(f1_score(np.ravel(true), np.ravel(predicted), average="weighted"))


class Tagging(LabelledEnv):
    """Token tagging from a few clean sentences and many noisy ones (Hedderich et al., 2020)."""

    task = "tags"
    score_name = "span F1"

    def __init__(
        self,
        path: str,
        clean: Natural | None = 100,
        pool: Pool = "auto",
        dev_items: Count | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__(
            read_splits(path, partial(read_tags, encoding=encoding)), clean, pool, dev_items
        )

    def label_names(self, seen: set[str]) -> tuple[str, ...]:
        kinds = sorted({tag[2:] for tag in seen - {"O"}})
        return "O", *(f"{prefix}-{kind}" for kind in kinds for prefix in "BI")

    def f1(self, true: list[list[str]], predicted: list[list[str]]) -> float:
        """As CoNLL's script counts: a span may start with I-."""
        from seqeval.metrics import f1_score

        return float(f1_score(true, predicted, zero_division=0))


def _texts(items: Sequence[Item]) -> list[str]:
    return [SEPARATOR.join(piece[:MAX_CHARACTERS] for piece in item.pieces) for item in items]
