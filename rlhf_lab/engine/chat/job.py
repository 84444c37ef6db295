"""The job for `env=chat`: a TRL trainer takes the steps, and reports each to the runner."""

import logging
import shutil
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from rlhf_lab.algos.chat import DPO, ChatAlgo
from rlhf_lab.config.build import Builder
from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.files import atomic_folder
from rlhf_lab.core.records import Labels, Metrics
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine import evaluation, processes
from rlhf_lab.engine.chat.samples import judged
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.job import BaseJob, Proceed
from rlhf_lab.envs.chat import Chat
from rlhf_lab.text import hub
from rlhf_lab.text.chat import as_text
from rlhf_lab.votes.assessment import Assessment

log = logging.getLogger(__name__)

SAMPLING = "samples", "max_new_tokens", "temperature", "judge", "judge_url"


class ChatJob(BaseJob[Chat]):
    """Only the first process has one. The weights are in the trainer's own checkpoints."""

    folder: RunFolder  # set by `train`

    def __init__(self, builder: Builder, settings: RunSettings) -> None:
        device, builder.device = builder.device, CPU  # the labels and the denoiser stay there
        super().__init__(builder, settings)
        self.device = device
        self.algo: ChatAlgo = builder.part("algo")
        self.annotator = builder.part("annotator")
        self.writes = isinstance(self.algo, DPO) and self.env.replies > 0
        if not isinstance(self.algo, DPO):
            self.env.idle_settings += SAMPLING
        from rlhf_lab.engine.chat.tuner import Tuner  # and so TRL, which other runs do without

        processes.tell((builder.config, settings, device))
        self.tuner = Tuner(builder, settings, device)
        self.trainer, self.clock = self.tuner.trainer, Clock(self.tuner.trainer.args.max_steps)
        self.saved_step = 0
        for warning in self.tuner.warnings:
            log.warning(warning)
        if self.writes and self.env.judge and self.env.judge_url is None:
            try:
                hub.load_config(self.env.judge)
            except LabError as error:
                log.warning(f"There will be no win rate, for want of env.judge. {error}")
                self.env.judge = None

    def ignores(self, key: str) -> bool:
        parts = "reward_model.net.", "reward_model.trainer.", "reward_model.warm_start", "init."
        others = "reward_net", "compile", "eval.greedy", "eval.labels", "wandb.video"
        unused = (*parts, *others, *["algo.epochs"] * bool(self.settings.steps))
        return key.startswith(unused) and not key.endswith("label_smoothing")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.saved_step = self.clock.step

    def train(self, proceed: Proceed, checkpoints: Path) -> None:
        def report(metrics: Metrics | None) -> bool:
            if metrics is not None:
                self.clock.advance(1)
            elif not self.clock.step:
                self._rehearse()
            processes.tell(going := proceed(metrics))
            return going

        self.folder = RunFolder(checkpoints.parent)
        processes.tell(("train", checkpoints, self.clock.step))
        self.tuner.train(checkpoints, self.clock.step, report)

    def save(self, checkpoints: Path) -> None:
        """The checkpoint before this one stays, until the run's state no longer needs it."""
        if self.clock.step != self.saved_step:
            for folder in checkpoints.glob("checkpoint-*"):
                if folder.name != f"checkpoint-{self.saved_step}":
                    shutil.rmtree(folder)
            self.together("save")
            self.saved_step = self.clock.step

    def together(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the tuner, in every process."""
        processes.tell((method, *arguments))
        return getattr(self.tuner, method)(*arguments)

    def labels(self) -> Labels:
        return self.tuner.labels

    def evaluate(self, episodes: int | None) -> dict[str, float]:
        seed = evaluation.episode_seed(self.settings.seed)
        return self.env.evaluate(lambda sides: self.together("scores", sides), episodes, seed)

    def assess_labels(self) -> Assessment:
        """From the margins that training has seen: no pass over the votes is made for it."""
        return self.trainer.reviewer.assess()

    def final_evaluation(self) -> dict[str, float]:
        self._export()  # first, since all else can be done again from it
        self.together("settle")
        scores = self.evaluate(self.settings.eval.episodes) | self.assess_reward()
        return scores | (self._compare_replies() if self.writes else {})

    def _rehearse(self) -> None:
        prompts = self.env.test_prompts(0)[:2] if self.writes else []
        try:
            self.together("rehearse", prompts)
        except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
            cure = " To train without sampling replies, set env.samples=0." * self.writes
            raise LabError(
                f"{self.env.model} fails on held-out text: {first_line(error)}{cure}"
            ) from error

    def _export(self) -> None:
        folder, algo = self.folder, self.algo
        with atomic_folder(folder.adapter if algo.lora_rank else folder.model) as partial:
            self.together("export", partial)
            for name in "training_args.bin", "README.md":  # a pickle, and an empty form
                (partial / name).unlink(missing_ok=True)
            if not algo.lora_rank:
                algo.finish_export(partial)
        if algo.lora_rank and algo.merge:
            shutil.rmtree(folder.model, ignore_errors=True)  # an earlier finish's
            with atomic_folder(folder.model) as partial, hub.quiet(), torch.random.fork_rng([]):
                algo.merged(folder.adapter).save_pretrained(partial)
                self.trainer.processing_class.save_pretrained(partial)
                algo.finish_export(partial)

    def _compare_replies(self) -> dict[str, float]:
        """Sets `env.samples`."""
        seed = evaluation.episode_seed(self.settings.seed)
        prompts = self.env.test_prompts(seed)
        log.info(f"Sampling {len(prompts):,} replies from the tuned and from the base model.")
        replies = self.together("replies", prompts, seed, self.env.max_new_tokens)
        base, tuned = (
            self.algo.tokenizer.decode(tokens, skip_special_tokens=True)
            for tokens in ([one.base for one in replies], [one.tuned for one in replies])
        )
        self.env.samples = [
            {"prompt": as_text(prompt), "base": a, "tuned": b, "kl": round(one.kl, 3)}
            for prompt, a, b, one in zip(prompts, base, tuned, replies, strict=True)
        ]
        scores = {
            "eval/kl": fmean(one.kl for one in replies),
            "eval/length": fmean(len(one.tuned) for one in replies),
            "eval/base_length": fmean(len(one.base) for one in replies),
        }
        return scores | judged(self.env, prompts, seed, self.device)
