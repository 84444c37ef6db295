"""What both trainers add to TRL's: the denoiser's loss, its logs and its place in checkpoints."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from datasets import Dataset
from torch import Tensor
from torch.nn import functional
from transformers import Trainer
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled
from trl.trainer.utils import maybe_gather_lm_head_ctx

from rlhf_lab.config.methods import lone_denoiser, method_config
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_write, write_csv
from rlhf_lab.data.opinions import Opinions
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.integrations.trl import probe
from rlhf_lab.integrations.trl.adaptive import AdaptiveReviewer
from rlhf_lab.integrations.trl.columns import LABEL_COLUMNS, ROW, read_rows
from rlhf_lab.integrations.trl.prepared import distinguishable, prepared
from rlhf_lab.integrations.trl.reviewer import Reviewer
from rlhf_lab.migrations.denoisers import migrated
from rlhf_lab.text.encoder import EncoderChoice, TextEncoder
from rlhf_lab.votes.checks import Checks
from rlhf_lab.votes.table import VoteTable

log = logging.getLogger(__name__)

STATE_FILE, VERSION = "denoiser.pt", 2


class Forward(NamedTuple):
    """What one forward pass gives.

    Attributes:
        loss: TRL's.
        margins: [pair], in favour of `chosen`.
        both_ways: [pair, 2], the pairwise loss were `chosen` better, and were it worse. None
            where that is the sigmoid loss of the margins.
    """

    loss: Tensor
    margins: Tensor
    both_ways: Tensor | None = None


class Denoising(Trainer):
    """Goes before a TRL trainer among a class's bases. That class supplies `loss_and_margins`."""

    sigmoid_weight = 1.0  # of the term -ln sigmoid(margin) in TRL's loss
    train_dataset: Any

    def __init__(
        self,
        *args: Any,
        denoiser: str | Denoiser | None = "adaptive",
        encoder: str | None = None,
        checked: Any = None,
        scores: Sequence[Any] | None = None,
        judge: str | None = None,
        judge_url: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.denoiser = _built(denoiser)
        for name, given in {"encoder": encoder, "scores": scores, "judge": judge}.items():
            if given is not None and not isinstance(self.denoiser, Adaptive):
                raise LabError(f'{name} has no effect unless denoiser="adaptive".')
        if judge_url and not judge:
            raise LabError("judge_url needs judge, the model's name there.")
        if (encoder or (judge and not judge_url)) and is_deepspeed_zero3_enabled():
            raise LabError(
                "ZeRO-3 would split an encoder or a judge over the processes, and only one runs it."
                " Leave encoder out, and pass a judge's opinions as scores or through judge_url."
            )
        self._opinions = Opinions(scores, judge, judge_url)
        self.reviewer: Reviewer | None = None
        self.rows: int | None = None  # in the user's training set
        self.left_out = 0  # of those, since their responses are the same as they are read
        self._denoises = self.denoiser is not None or checked is not None
        self._checked = checked
        self._audit: tuple[Checks, VoteTable] | None = None
        super().__init__(*args, **kwargs)
        if self._denoises:
            if self.rows is None:
                raise LabError("A denoiser takes no data set with images. Pass denoiser=None.")
            if not len(self.train_dataset):
                raise LabError("Every row of train_dataset is too long. Raise max_length.")
            kind: Any = AdaptiveReviewer if isinstance(self.denoiser, Adaptive) else Reviewer
            self.reviewer = kind(self.denoiser or Denoiser(), read_rows(self.train_dataset))
            self.data_collator: Callable = _WithRows(self.data_collator)
            self.check_loss()
            whole = self.train_dataset
            self._leave_out_identical()
        if isinstance(self.reviewer, AdaptiveReviewer):
            if self._audit:
                checks, table = self._audit
                self.reviewer.denoiser.audit = checks, table.subset(self.reviewer.votes.row.numpy())
            self.reviewer.start(*self._probe(self.reviewer, whole, encoder))

    @property
    def noise_rate(self) -> float | None:
        """The estimated share of wrong labels, if the denoiser estimates it."""
        return self.denoiser.noise_rate if self.denoiser else None

    @property
    def noise_rate_interval(self) -> tuple[float, float] | None:
        """Its range, as the audit gives it."""
        return self.reviewer.interval if isinstance(self.reviewer, AdaptiveReviewer) else None

    @property
    def noise_summary(self) -> str:
        """Both in a sentence, which also says what the votes cannot show."""
        return str(self.reviewer.assess()) if self.denoiser and self.reviewer else ""

    @property
    def p_wrong(self) -> np.ndarray | None:
        """For each row of the training set as it was given; NaN for ties and dropped rows."""
        if self.denoiser is None or self.reviewer is None or self.rows is None:
            return None
        chances, rows = np.full(self.rows, np.nan), self.reviewer.votes.row.numpy()
        own = rows < self.rows  # the others are checks
        chances[rows[own]] = self.reviewer.assess().p_wrong.numpy()[own, 0]
        return chances

    def check_loss(self) -> None:
        """Refuses settings of TRL's loss that do not go with the denoiser."""

    def loss_and_margins(self, model: Any, inputs: dict[str, Any]) -> Forward:
        raise NotImplementedError

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, **kwargs: Any
    ) -> Any:
        rows, inputs = inputs.get(ROW), {key: inputs[key] for key in inputs if key != ROW}
        if self.reviewer is None or rows is None or return_outputs or not self.model.training:
            return super().compute_loss(model, inputs, return_outputs, **kwargs)
        loss, margins, both_ways = self.loss_and_margins(model, inputs)
        ids = torch.searchsorted(self.reviewer.votes.row, self.accelerator.gather(rows).cpu())
        # Swapping one term keeps the others: an SFT loss, reward centring, a router's loss.
        if both_ways is not None:
            shared = (self._gather(each.float()).cpu() for each in (margins, both_ways))
            robust = self.reviewer.weighted(ids, *shared).to(loss.device)
            return loss - both_ways[:, 0].mean() + robust
        demanded = inputs.get("margin", torch.zeros_like(margins)).float()
        gathered = self._gather(margins.float()).cpu(), self.accelerator.gather(demanded).cpu()
        robust = self.reviewer.loss(ids, *gathered).to(loss.device)
        plain = -functional.logsigmoid(margins - demanded).mean()
        return loss - self.sigmoid_weight * plain + self.sigmoid_weight * robust

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if resume_from_checkpoint is True:
            resume_from_checkpoint = _latest_checkpoint(Path(self.args.output_dir))
        if self.reviewer and resume_from_checkpoint:
            _load(self.reviewer, Path(resume_from_checkpoint) / STATE_FILE)
        output = super().train(resume_from_checkpoint, *args, **kwargs)
        if self.reviewer:
            self.reviewer.finish()
        if self.args.should_save and (chances := self.p_wrong) is not None:
            cells = ("" if np.isnan(chance) else round(chance, 4) for chance in chances.tolist())
            rows = [{"row": row, "p_wrong": cell} for row, cell in enumerate(cells)]
            write_csv(Path(self.args.output_dir) / "p_wrong.csv", rows)
        return output

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if self.reviewer and "loss" in logs:
            logs |= {name: float(value) for name, value in self.reviewer.metrics().items()}
        super().log(logs, *args, **kwargs)

    def _leave_out_identical(self) -> None:
        """They have nothing to teach. Their votes still count for the noise rate."""
        keep_end = getattr(self.args, "truncation_mode", None) == "keep_end"
        kept = distinguishable(self.train_dataset, self.args.max_length, keep_end)
        if not kept:
            raise LabError("No two responses differ in the tokens that are read. Raise max_length.")
        if len(kept) < len(rows := self.train_dataset[ROW][:]):
            self.train_dataset = self.train_dataset.select(kept)
            self.left_out = int((np.delete(rows, kept) < self.rows).sum())  # the others are checks
        if self.left_out and self.is_world_process_zero():
            log.warning(
                f"{self.left_out:,} of the {self.rows:,} votes are left out, since their two "
                "responses are the same in the tokens that are read."
            )

    def _probe(self, reviewer: AdaptiveReviewer, rows: Dataset, encoder: str | None) -> Any:
        """The main process fits it, since under FSDP it alone may hold the weights yet."""
        table, found = self.model.get_input_embeddings().weight, None
        # ZeRO-3 leaves an empty tensor in each process, unless all gather it together.
        with maybe_gather_lm_head_ctx(table), torch.random.fork_rng([]):
            if self.is_world_process_zero():
                embedders = [probe.mean_embedding(table)]
                if encoder:
                    named = isinstance(encoder, str)
                    choice: Any = EncoderChoice(encoder, max_tokens=256) if named else encoder
                    reader = TextEncoder(choice).to(self.args.device).eval()
                    decode = self.processing_class.batch_decode
                    embedders.append(probe.text_embedding(reader, decode))
                fitted = probe.Probe(probe.differences(reviewer.votes.distinct(rows), embedders))
                found = reviewer.probe(fitted), fitted.main_directions
        return broadcast_object_list([found])[0]

    def _gather(self, values: Tensor) -> Tensor:
        """All processes' values. Gradients get averaged over processes, so ours are scaled up."""
        count, own = self.accelerator.num_processes, self.accelerator.process_index
        pieces = list(self.accelerator.gather(values.detach()).chunk(count))
        pieces[own] = pieces[own] + count * (values - values.detach())
        return torch.cat(pieces)

    def _prepare_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if self.rows is not None:  # TRL prepares the training set first
            dataset = prepared(dataset).rows if isinstance(dataset, Dataset) else dataset
        elif isinstance(dataset, Dataset):
            self.rows = len(dataset)
            dataset, self._audit = prepared(dataset, self._checked, self._opinions)
            self._denoises |= any(name in dataset.column_names for name in LABEL_COLUMNS)
            if self._denoises:
                dataset = dataset.map(_number, with_indices=True, batched=True)
        elif self._denoises or any(name in (dataset.column_names or ()) for name in LABEL_COLUMNS):
            raise LabError(
                "Labels are tracked by row, and an IterableDataset has no rows. Load it without"
                " streaming=True."
            )
        else:
            self.rows = 0
        return super()._prepare_dataset(dataset, *args, **kwargs)

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        if ROW not in self._signature_columns:
            self._signature_columns.append(ROW)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if self.reviewer and self.args.should_save:  # first: trainer_state.json marks a whole one
            folder = Path(self._get_output_dir(trial)) / f"checkpoint-{self.state.global_step}"
            folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(folder / STATE_FILE) as file:
                torch.save(_header(self.reviewer) | {"state": self.reviewer.state_dict()}, file)
        super()._save_checkpoint(model, trial)


@dataclass
class _WithRows:
    """A collator that also passes on which rows a batch holds."""

    collate: Callable

    def __call__(self, examples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.collate(examples)
        if ROW in examples[0]:
            batch[ROW] = torch.tensor([example[ROW] for example in examples])
        return batch


def _number(batch: Any, rows: list[int]) -> dict[str, list[int]]:
    return {ROW: rows}


def _built(denoiser: Any) -> Denoiser | None:
    if denoiser is None or isinstance(denoiser, Denoiser):
        return denoiser
    return lone_denoiser(method_config(denoiser, "denoiser"))


def _latest_checkpoint(folder: Path) -> str:
    """Passes over one that a killed run left half written."""
    marks = folder.glob("checkpoint-[0-9]*/trainer_state.json")
    whole = [mark.parent for mark in marks if mark.read_text().endswith("\n}\n")]
    if not whole:
        raise LabError(f"{folder} has no whole checkpoint to resume from.")
    return str(max(whole, key=lambda path: int(path.name.split("-")[1])))


def _header(reviewer: Reviewer) -> dict[str, Any]:
    kind, data = type(reviewer.denoiser).__name__, reviewer.votes.fingerprint()
    return {"format version": VERSION, "denoiser": kind, "training set": data}


def _load(reviewer: Reviewer, path: Path) -> None:
    if not path.exists():
        raise LabError(
            f"{path} is missing, so that checkpoint was not made with a denoiser. To start from its"
            " weights, pass it as the model."
        )
    saved = migrated(torch.load(path, weights_only=True))
    for key, value in _header(reviewer).items():
        if saved.get(key) != value:
            raise LabError(f"{path.parent} cannot be resumed: it has another {key}.")
    reviewer.load_state_dict(saved["state"])
