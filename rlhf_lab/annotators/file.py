"""Labels that were given before the run."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, cast

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.parts import Annotator, BaseEnv, DatasetEnv, Needs
from rlhf_lab.core.records import NO_LABEL, TIE, Corpus, Labels, Segments
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Natural
from rlhf_lab.core.spec import ON_FILE
from rlhf_lab.core.state import State
from rlhf_lab.data.checks.gathering import as_table, with_checks
from rlhf_lab.data.files.arrays import digest_arrays
from rlhf_lab.data.preferences.base import read_trajectory_preferences
from rlhf_lab.data.preferences.votes import SoftCorpus
from rlhf_lab.noise.base import Noise


class FileAnnotator(Annotator):
    """Labels that were given before the run: its own file's, or a data set's.

    The noise model corrupts all but the checked ones.
    """

    needs: ClassVar[Needs] = {
        ON_FILE: "Train a reward on the file with env=text_preferences, and name it as env.judge."
    }
    takes_questions = False
    saved = ("digest",)
    digest = ""  # of its own file

    def __init__(
        self,
        env: BaseEnv,
        ground_truth: GroundTruth,
        noise_model: Noise,
        rng: Stream,
        path: str | None = None,
        vetted: Natural = 0,
    ) -> None:
        noise_model.check_uninformed()
        self.ground_truth, self.choices = ground_truth, len(env.spec.label_names)
        if env.spec.supervised:
            if path is not None or vetted:
                raise LabError("This task reads its own labels: use env.path and env.clean.")
            data_set = cast(DatasetEnv, env)
            corpus, self.names = data_set.corpus(noise_model.errs), data_set.annotators
        elif path is None:
            raise LabError("annotator.path needs a value: add annotator.path=PREFERENCES.npz")
        else:
            file = read_trajectory_preferences(Path(path).expanduser(), env.spec)
            if env.checked is not None:  # its pairs are found as the audit read them, with no task
                audited = read_trajectory_preferences(Path(path).expanduser())
                file = replace(file, votes=with_checks(audited, env.checked)[0].votes)
                env.checks_used = as_table(file.votes)
            answered = file.votes.answered()
            corpus = file.votes.corpus(
                answered, file.sides, file.segments, vetted, noise_model.errs
            )
            self.names = file.votes.names
            data = file.votes.label, file.pairs.obs.numpy(), file.pairs.action.numpy()
            self.digest = digest_arrays(data)
        order = rng.child("order", CPU).permutation(len(corpus))  # so that any budget is a sample
        self.corpus = corpus[order].to(rng.device)
        self.noisy, self.who = self.corpus.noisy, self.corpus.annotator
        if noise_model.errs:
            labels = noise_model.corrupt(self._labels(self.corpus, self.noisy, self.who))
            self.noisy = torch.where(labels.decided, labels.target.argmax(-1), self.noisy)
            if not torch.equal(self.who, labels.annotator):  # a simulated crowd has taken over
                self.who, self.names = labels.annotator, ()
        self.answers: Labels | None = None

    def ask(self, items: Segments) -> None:
        """Files answer no new questions."""

    def recall(self, limit: int | None) -> None:
        clean = int(self.corpus.vetted.sum())
        if limit is not None and limit < clean:
            raise LabError(f"labels.budget={limit} is less than the {clean} vetted labels.")
        rows = torch.cat([self.corpus.vetted.nonzero(), self.corpus.pooled.nonzero()])[:limit, 0]
        corpus = self.corpus[rows]
        given = torch.where(corpus.vetted[:, None], corpus.clean, self.noisy[rows])
        if (corpus.clean[:, 0] != NO_LABEL).all():
            self.ground_truth.record_labels(given != corpus.clean)
        self.answers = _softened(self._labels(corpus, given, self.who[rows]), corpus)

    def collect(self) -> Labels | None:
        answers, self.answers = self.answers, None
        return answers

    def confusions(self, full: bool = False) -> Tensor | None:
        clean = self.corpus.clean
        both = (clean >= 0) & (self.noisy >= 0) & (self.corpus.vetted[:, None] | full)
        if not both.any():
            return None
        cells = torch.bincount((clean * self.choices + self.noisy)[both], minlength=self.choices**2)
        return cells.view(self.choices, -1).float()

    def load_state_dict(self, state: State) -> None:
        if state["digest"] != self.digest:
            raise LabError("The file at annotator.path has changed since this run. Start another.")

    def _labels(self, corpus: Corpus, given: Tensor, who: Tensor) -> Labels:
        target = functional.one_hot(given.clamp(min=0), self.choices).float()
        target[given == TIE] = 1 / self.choices
        return Labels(corpus.items, target, given != NO_LABEL, who, corpus.vetted)


def _softened(labels: Labels, corpus: Corpus) -> Labels:
    """After the noise model, which works on hard labels."""
    if not isinstance(corpus, SoftCorpus):
        return labels
    return replace(
        labels, target=labels.target.lerp(1 - labels.target, corpus.doubt[:, None, None])
    )
