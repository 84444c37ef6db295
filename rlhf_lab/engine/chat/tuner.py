"""What every process of a chat run does: train, score, sample and save, all in step."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from accelerate.utils import gather_object
from datasets import Dataset
from safetensors import SafetensorError

from rlhf_lab.algos.chat import DPO, ChatAlgo
from rlhf_lab.config.build import Builder
from rlhf_lab.config.methods import lone_denoiser
from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core import trust
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.nodes import flatten
from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import CPU
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.engine import processes
from rlhf_lab.engine.chat.reading import losses, tokenised
from rlhf_lab.engine.chat.trainer import Report, Stop, make_trainer, trainer_config
from rlhf_lab.engine.checkpoint import DAMAGE
from rlhf_lab.engine.hardware import computing, keep_freed_memory
from rlhf_lab.engine.job import Proceed
from rlhf_lab.envs.chat import Chat
from rlhf_lab.integrations.trl.columns import side_columns
from rlhf_lab.text import hub
from rlhf_lab.text.chat import Content
from rlhf_lab.text.dpo_format import Side, prompt_ids, write

BATCH = 8  # sequences that a process scores or samples at once


class Replies(NamedTuple):
    """The tokens that the two models wrote for one prompt, and the KL along the tuned one's."""

    tuned: list[int]
    base: list[int]
    kl: float


class Tuner:
    """The model, its trainer and its votes. Each public method needs all processes to call it."""

    def __init__(self, builder: Builder, settings: RunSettings, device: torch.device) -> None:
        keep_freed_memory()
        self.env: Chat = builder.part("env")
        self.algo: ChatAlgo = builder.part("algo")
        source = builder.part("labels")
        source.recall()
        self.labels: Labels = source.annotator.collect()
        denoiser = _denoiser(builder)
        config = trainer_config(self.algo, settings, device)
        self.algo.prepare(self.env.model, self.env.max_tokens)
        file, rows = self.env.file, self.labels.items.id[:, 0].numpy()
        tokens = tokenised(self.algo, file, rows)
        self.warnings = losses(self.algo, file, rows, tokens)
        held = self.env.test_file.votes.row[np.r_[self.env.test, self.env.test_checks]]
        self.tested = tokenised(self.algo, self.env.test_file, held)
        opinions = self._opinions(denoiser, device)
        self.trainer = make_trainer(self.algo, config, *self._rows(tokens, opinions), denoiser)
        self.base_scores: dict[int, float] = {}

    def train(self, checkpoints: Path, step: int, proceed: Proceed | None = None) -> None:
        """From that step, for as long as `proceed` says; by default, as the first process does."""
        self.trainer.args.output_dir = str(checkpoints)
        self.trainer.add_callback(report := Report(proceed or (lambda _: self._obey())))
        last = checkpoints / f"checkpoint-{step}"
        try:
            with suppress(Stop), hub.quiet():
                self.trainer.train(str(last) if step else None)
        except (*DAMAGE, SafetensorError) as error:
            if report.begun or not step:
                raise
            raise LabError(
                f"{last} cannot be loaded: {first_line(error)} Restore it from a backup, or delete "
                f"state-{step:012d}.pt beside it to go on from the checkpoint before."
            ) from error

    def save(self) -> None:
        self.trainer._save_checkpoint(self.trainer.model_wrapped, None)
        self.trainer.accelerator.wait_for_everyone()

    def export(self, folder: Path) -> None:
        """What was trained: the adapter, or the whole model."""
        state = self.trainer.accelerator.state
        if self.trainer.is_fsdp_enabled:  # a checkpoint follows, in the form that was asked for
            state.fsdp_plugin = copy(plugin := state.fsdp_plugin)
            state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
        with hub.quiet():
            self.trainer.save_model(str(folder))
        if self.trainer.is_fsdp_enabled:
            state.fsdp_plugin = plugin

    def rehearse(self, prompts: Sequence[Content]) -> None:
        """Does a little of what the last evaluation will, so that any failure comes now."""
        with self._model() as model:
            self._scores(model, [*self.tested][:2])
        if prompts:
            self.replies(prompts, 0, 2)

    def settle(self) -> None:
        """Brings the denoiser's estimates up to date with the last batch."""
        self.trainer.reviewer.finish()

    def scores(self, sides: np.ndarray) -> dict[str, np.ndarray]:
        """Of held-out sides. `score` is the reward, or under DPO the log-ratio to the base model.

        `likelihood_score` and `base_score` are the two models' mean log-probabilities of a token.
        """
        if isinstance(self.algo, DPO) and not self.trainer.state.global_step:
            return {"score": np.zeros(len(sides))}
        with self._model() as model:
            tuned = self._scores(model, sides.tolist())
        own = np.array([tuned[side] for side in sides.tolist()])
        if not isinstance(self.algo, DPO):
            return {"score": own}
        if not self.base_scores.keys() >= tuned.keys():
            with self._model(base=True) as model:  # in the same batches, which round alike
                self.base_scores = self._scores(model, sides.tolist())
        base = np.array([self.base_scores[side] for side in sides.tolist()])
        count = np.array([len(self.tested[side].response) or 1 for side in sides.tolist()])
        return {"score": own - base, "likelihood_score": own / count, "base_score": base / count}

    def replies(self, prompts: Sequence[Content], seed: int, most: int) -> list[Replies]:
        """Both models draw the same random numbers, so their replies differ only as they do."""
        env, tokenizer = self.env, self.algo.tokenizer
        whole = hub.context_size(self.trainer.model.config, tokenizer)
        length = min(most, whole // 2)
        room = min(self.algo.limit, whole - length)
        asked = [prompt_ids(tokenizer, one, room, self.algo.mend_texts) for one in prompts]

        def answer(batch: list[int]) -> list[Replies]:
            rows, written = [asked[at] for at in batch], []
            for base in False, True:
                with self._model(base) as model:
                    written.append(
                        write(model, tokenizer, rows, length, env.temperature, seed + batch[0])
                    )
            return [
                Replies(a, b, self._kl(row, a)) for row, a, b in zip(rows, *written, strict=True)
            ]

        found = _shared_out(list(range(len(asked))), answer)
        return [found[at] for at in range(len(asked))]

    def _obey(self) -> bool:
        """Carries out the first process's calls, until it says whether training goes on."""
        while isinstance(message := processes.listen(), tuple):
            getattr(self, message[0])(*message[1:])
        return message

    def _opinions(self, denoiser: Denoiser, device: torch.device) -> dict[str, np.ndarray]:
        """For each row of the file. Only the first process asks a judge."""
        env = self.env
        if not env.opinions:
            return {}
        if not isinstance(denoiser, Adaptive):
            raise LabError("env.opinion has no effect unless reward_model=adaptive.")
        if processes.rank():
            return processes.listen()
        processes.tell(found := env.opinions.by_row(env.path, env.file, env.columns, device))
        return found

    def _rows(
        self, tokens: dict[int, Side], opinions: dict[str, np.ndarray]
    ) -> tuple[Dataset, np.ndarray]:
        """A row for each label, with the side that it prefers as `chosen`; and each one's group."""
        file, labels = self.env.file, self.labels
        rows, second = labels.items.id[:, 0].numpy(), labels.target[:, 0, 1].numpy()
        pairs = file.sides[rows]
        ranked = np.where(second[:, None] > 0.5, pairs[:, ::-1], pairs)
        chosen, rejected = ([tokens[side] for side in column] for column in ranked.T.tolist())
        columns = {
            "prompt_ids": [side.prompt for side in chosen],
            "chosen_ids": [side.response for side in chosen],
            "rejected_ids": [side.response for side in rejected],
            "annotator": labels.annotator.tolist(),
            "soft_label": np.maximum(second, 1 - second).tolist(),
            "checked": labels.vetted.tolist(),
        } | side_columns(file, opinions, rows, second > 0.5)
        prompts, same = file.parts[pairs[:, 0], 0], np.sort(pairs) @ [len(file.parts), 1]
        return Dataset.from_dict(columns), prompts if self.algo.group_by == "prompt" else same

    @contextmanager
    def _model(self, base: bool = False) -> Iterator[Any]:
        model = (base and self.trainer.ref_model) or self.trainer.model
        training, adapted = model.training, base and self.algo.lora_rank
        with (
            torch.no_grad(),
            self.trainer.accelerator.autocast(),
            model.disable_adapter() if adapted else nullcontext(),
        ):
            yield model.eval()
        model.train(training)

    def _scores(self, model: Any, sides: list[int]) -> dict[int, float]:
        device, filler = self.trainer.accelerator.device, self.algo.tokenizer.pad_token_id

        def score(batch: list[int]) -> list[float]:
            read = [self.tested[side] for side in batch]
            ids, mask = hub.pad(
                [side.prompt + side.response for side in read], device, False, filler
            )
            if not isinstance(self.algo, DPO):
                return model(input_ids=ids, attention_mask=mask).logits[:, 0].tolist()
            labels, _ = hub.pad(
                [[-1] * len(side.prompt) + side.response for side in read], device, False, -100
            )
            output = model(input_ids=ids, attention_mask=mask, labels=labels, fused_lm_head=True)
            return output.log_probs.sum(1).tolist()

        return _shared_out(
            sorted(sides, key=lambda side: sum(map(len, self.tested[side][:2]))), score
        )

    def _kl(self, prompt: list[int], reply: list[int]) -> float:
        """KL(tuned ‖ base) of the next token, as it is sampled, summed along the reply."""
        ids = torch.tensor([prompt + reply[:-1]], device=self.trainer.accelerator.device)
        logp = []
        for base in False, True:
            with self._model(base) as model:
                logits = model(input_ids=ids).logits[0, -len(reply) :]
            logp.append((logits.float() / self.env.temperature).log_softmax(-1))
        return float((logp[0].exp() * (logp[0] - logp[1])).sum())


def follow() -> NoReturn:
    """The whole life of a process other than the first, which alone heeds a signal to stop."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    config, settings, device = processes.listen()
    trust.allow(flatten(config))  # the first process has checked it
    with computing(settings):
        tuner = Tuner(Builder(config, CPU), settings, device)
        while True:
            tuner._obey()


def _denoiser(builder: Builder) -> Denoiser:
    """Of all that `reward_model` names, a trainer takes only this."""
    node, name = builder.config["reward_model"], builder.config["choices"]["reward_model"]
    if "denoiser" not in node:
        raise LabError(f"reward_model={name} has no denoiser. {Chat.advice['reward_model']}")
    return lone_denoiser(builder.config)


def _shared_out(items: list[int], compute: Callable[[list[int]], list[Any]]) -> dict[int, Any]:
    """Each process computes some batches. FSDP needs them all to do as many, of one size."""
    count = processes.count()
    if count > 1:
        items = items + items[-1:] * (-len(items) % (BATCH * count))
    batches = [items[at : at + BATCH] for at in range(0, len(items), BATCH)]
    own = batches[processes.rank() :: count]
    found = gather_object([pair for one in own for pair in zip(one, compute(one), strict=True)])
    return dict(reversed(found))
