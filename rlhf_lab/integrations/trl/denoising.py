"""What both trainers add to TRL's: the denoiser's loss, its logs and its place in checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from datasets import Dataset
from torch import Tensor
from torch.nn import functional
from transformers import Trainer

from rlhf_lab.config.methods import lone_denoiser, method_config
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_write, write_csv
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.integrations.trl import probe
from rlhf_lab.integrations.trl.adaptive import AdaptiveReviewer
from rlhf_lab.integrations.trl.columns import LABEL_COLUMNS, ROW, read_rows
from rlhf_lab.integrations.trl.prepared import as_ranked, with_checked_rows
from rlhf_lab.integrations.trl.reviewer import Reviewer
from rlhf_lab.text.encoder import EncoderChoice, TextEncoder
from rlhf_lab.votes.checks import Checks
from rlhf_lab.votes.table import VoteTable

STATE_FILE, VERSION = "denoiser.pt", 1


class Denoising(Trainer):
    """Goes before a TRL trainer among a class's bases. That class supplies `loss_and_margins`."""

    sigmoid_weight = 1.0  # of the term -ln sigmoid(margin) in TRL's loss

    def __init__(
        self,
        *args: Any,
        denoiser: str | Denoiser | None = "adaptive",
        encoder: str | None = None,
        checked: Any = None,
        **kwargs: Any,
    ) -> None:
        self.denoiser = _built(denoiser)
        if encoder and not isinstance(self.denoiser, Adaptive):
            raise LabError('encoder has no effect unless denoiser="adaptive".')
        self.reviewer: Reviewer | None = None
        self.rows: int | None = None  # in the user's training set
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
        if isinstance(self.reviewer, AdaptiveReviewer):
            if self._audit:
                checks, table = self._audit
                self.reviewer.denoiser.audit = checks, table.subset(self.reviewer.votes.row.numpy())
            # Under FSDP only the main process may hold the weights yet.
            probed = self._probe(self.reviewer, encoder) if self.is_world_process_zero() else None
            self.reviewer.start(broadcast_object_list([probed])[0])

    @property
    def noise_rate(self) -> float | None:
        """The estimated share of wrong labels, if the denoiser estimates it."""
        return self.denoiser.noise_rate if self.denoiser else None

    @property
    def noise_rate_interval(self) -> tuple[float, float] | None:
        """Its range, as the audit gives it."""
        found = self.denoiser.latest if isinstance(self.denoiser, Adaptive) else None
        return found.interval if found else None

    @property
    def p_wrong(self) -> np.ndarray | None:
        """For each row of the training set as it was given; NaN for ties and dropped rows."""
        if self.denoiser is None or self.reviewer is None or self.rows is None:
            return None
        chances, rows = np.full(self.rows, np.nan), self.reviewer.votes.row.numpy()
        own = rows < self.rows  # the others are checks
        chances[rows[own]] = self.reviewer.assess().p_wrong.numpy()[own, 0]
        return chances

    def loss_and_margins(self, model: Any, inputs: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """TRL's loss, and the margins of the chosen responses from the same forward pass."""
        raise NotImplementedError

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, **kwargs: Any
    ) -> Any:
        rows, inputs = inputs.get(ROW), {key: inputs[key] for key in inputs if key != ROW}
        if self.reviewer is None or rows is None or return_outputs or not self.model.training:
            return super().compute_loss(model, inputs, return_outputs, **kwargs)
        loss, margins = self.loss_and_margins(model, inputs)
        ids = torch.searchsorted(self.reviewer.votes.row, self.accelerator.gather(rows).cpu())
        demanded = inputs.get("margin", torch.zeros_like(margins)).float()
        gathered = self._gather(margins.float()).cpu(), self.accelerator.gather(demanded).cpu()
        robust = self.reviewer.loss(ids, *gathered).to(loss.device)
        # Swapping one term keeps the others: an SFT loss, reward centring, a router's loss.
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

    def _probe(self, reviewer: AdaptiveReviewer, encoder: str | None) -> Tensor:
        embedders = [probe.mean_embedding(self.model.get_input_embeddings().weight)]
        with torch.random.fork_rng([]):  # the processes' random streams must stay in step
            if encoder:
                choice = (
                    EncoderChoice(encoder, max_tokens=256) if isinstance(encoder, str) else encoder
                )
                reader = TextEncoder(choice).to(self.args.device).eval()
                embedders.append(probe.text_embedding(reader, self.processing_class.batch_decode))
        pairs = reviewer.votes.distinct(self.train_dataset)
        return reviewer.probe(probe.differences(pairs, embedders))

    def _gather(self, margins: Tensor) -> Tensor:
        """All processes' margins. Gradients get averaged over processes, so ours are scaled up."""
        count, own = self.accelerator.num_processes, self.accelerator.process_index
        pieces = list(self.accelerator.gather(margins.detach()).chunk(count))
        pieces[own] = pieces[own] + count * (margins - margins.detach())
        return torch.cat(pieces)

    def _prepare_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataset, Dataset) and not {"chosen", "chosen_ids"} & {*dataset.column_names}:
            dataset = as_ranked(dataset)
        if self.rows is None:  # TRL prepares the training set first
            self._denoises |= any(name in (dataset.column_names or ()) for name in LABEL_COLUMNS)
            self.rows = len(dataset) if isinstance(dataset, Dataset) else 0
            if self._denoises and not isinstance(dataset, Dataset):
                raise LabError(
                    "Labels are tracked by row, and an IterableDataset has no rows. Load it"
                    " without streaming=True."
                )
            if self._checked is not None:
                dataset, self._audit = with_checked_rows(dataset, self._checked)
            if self._denoises:
                dataset = dataset.map(_number, with_indices=True, batched=True)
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
    saved = torch.load(path, weights_only=True)
    for key, value in _header(reviewer).items():
        if saved.get(key) != value:
            raise LabError(f"{path.parent} cannot be resumed: it has another {key}.")
    reviewer.load_state_dict(saved["state"])
