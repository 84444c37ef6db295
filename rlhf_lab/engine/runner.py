"""Runs a job in a folder: logs, evaluates, checkpoints, and says how it ended."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlhf_lab.algos.chat import ChatAlgo
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import Request
from rlhf_lab.config.validate import RunSettings, check_settings
from rlhf_lab.core.capabilities import Filmable
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.nodes import Config, target
from rlhf_lab.core.parts import OfflineAlgo
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.state import Stateful
from rlhf_lab.engine import processes
from rlhf_lab.engine.chat.job import ChatJob
from rlhf_lab.engine.chat.outputs import export_chat
from rlhf_lab.engine.checkpoint import Checkpoints
from rlhf_lab.engine.folder import Result, RunFolder
from rlhf_lab.engine.hardware import computing, pick_device
from rlhf_lab.engine.job import Job
from rlhf_lab.engine.media import film_policy
from rlhf_lab.engine.offline import OfflineFit
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.engine.outputs import export_labels, export_results, write_tables
from rlhf_lab.engine.rerun import Rerun
from rlhf_lab.engine.signals import StopRequests
from rlhf_lab.tracking.console import ProgressReport
from rlhf_lab.tracking.metrics import MetricsFile, Row, read_metrics
from rlhf_lab.tracking.tracker import Tracker, choose_mode

log = logging.getLogger(__name__)

METRIC_LINES = 200  # about how many a run writes, besides one for each round of labels
REMINDER_SECONDS = 300
LABEL_SETTINGS = ("labels", "reward_net", "sampler", "annotator", "noise_model")


def job_class(config: Config) -> Callable[[Builder, RunSettings], Any]:
    algo = target(config["algo"], "algo")
    if issubclass(algo, ChatAlgo):
        return ChatJob
    if processes.count() > 1:
        raise LabError("Only env=chat runs in several processes. Start this run by itself.")
    return OfflineFit if issubclass(algo, OfflineAlgo) else OnlineLoop


class Runner(Stateful):
    saved = (
        *("loop", "metrics", "spec", "wandb_id", "logged_up_to", "seconds"),
        *("initial_score", "scored_at"),
    )
    result: Result  # as last reported

    def __init__(self, request: Request, config: Config, folder: RunFolder) -> None:
        """What only the built parts can refuse is refused here, and nothing is written yet."""
        self.config, self.folder, self.quiet = config, folder, request.quiet
        self.rerun = Rerun(request, config, folder)
        config = folder.with_paths_found(config)
        self.settings = check_settings(config)
        self.settings.wandb.group = self.settings.wandb.group or request.sweep
        self.wandb_mode = choose_mode(self.settings.wandb.mode)
        builder = Builder(config, pick_device(self.settings.device, request.slot))
        with computing(self.settings):
            self.loop: Job | ChatJob = job_class(config)(builder, self.settings)
        self.uses_labels = "labels" in builder.built
        for warning in request.warnings:
            log.warning(warning)
        self._mention_ignored(request.overridden_keys, builder)

        self.spec = asdict(self.loop.env.spec)
        self.metrics = MetricsFile(folder.metrics)
        self.wandb_id = secrets.token_hex(6)
        self.logged_up_to = -1  # the last step that an earlier process of this run sent to W&B
        self.seconds = 0.0
        self.initial_score: float | None = None
        self.scored_at = -1  # the step of the latest full evaluation
        self.checkpoints = Checkpoints(folder.checkpoint)
        if (state := self.checkpoints.load()) is not None:
            if folder.read_spec(state["spec"]) != self.loop.env.spec:
                raise LabError("The environment or its data have changed since this run.")
            self.load_state_dict(state)
            if (clock := self.loop.clock).previous >= clock.total:
                raise LabError(f"steps={clock.total}, but the run has already taken {clock.step}.")
            log.info(f"Resuming from step {self.loop.clock.step:,}.")

    def run(self, stop: StopRequests) -> Result:
        self.started = time.monotonic() - self.seconds
        self.folder.write_config(self.config)
        write_tables(self.folder, checks=self.loop.env.checks_used)
        self._report("running")
        steps = [int(row["step"]) for row in read_metrics(self.folder.metrics)]
        self.logged_up_to = max([self.logged_up_to, *steps])
        wandb, path = self.settings.wandb, self.folder.path
        self.tracker = Tracker(wandb, self.wandb_mode, self.config, path, self.wandb_id)
        go_on = self.rerun.resumed()
        try:
            with computing(self.settings), closing(self.loop.env), self.folder.room_reserved():
                self._save()  # so that even a run killed at once keeps its W&B id
                self.metrics.rewind(-1 if self.scored_at < 0 else self.loop.clock.step)
                # An evaluation's texts are in no checkpoint.
                texts_lost = self.loop.clock.done and self.loop.env.spec.text
                with self._annotator_open():
                    self._train(stop)
                self._report("finished", **self._conclude(evaluate_again=texts_lost))
                self._show()
        except (KeyboardInterrupt, SystemExit):  # submitit exits, once it has requeued the job
            self._report_early_end("interrupted")
            log.info(f"Stopped. To go on: {go_on}")
            raise
        except Exception as error:
            log.debug("The run failed.", exc_info=True)
            self._report_early_end("failed", error=first_line(error))
            if isinstance(error, OSError):
                log.info(f"To go on once the error below is mended: {go_on}")
            raise
        finally:
            self.tracker.finish(self.result)
        return self.result

    def _mention_ignored(self, keys: list[str], builder: Builder) -> None:
        idle, built = builder.idle, builder.built
        about_labels = [key for key in keys if key.split(".")[0] in LABEL_SETTINGS]
        if about_labels and not self.uses_labels:
            name = self.settings.choices["reward_model"]
            log.info(
                f"reward_model={name} uses no labels, so it ignores {', '.join(about_labels)}."
            )
        elif "sampler" in keys and "sampler" not in built:
            idle = idle | {("sampler", "sampler")}
        text = self.loop.env.spec.text
        applies = {"tf32": self.loop.device.type == "cuda", "bfloat16": text, "compile": not text}
        for key in keys:
            path = key.split(".")
            if (path[0], path[-1]) in idle or not applies.get(key, True) or self.loop.ignores(key):
                log.warning(f"{key} has no effect with this environment and these settings.")

    def _train(self, stop: StopRequests) -> None:
        loop, clock = self.loop, self.loop.clock
        if self.scored_at < 0:
            self.metrics.pending |= loop.pretrain(stop.raise_if_asked)

        def proceed(metrics: Metrics | None) -> bool:
            if metrics is not None:
                self._record(metrics, progress)
            elif self.scored_at < 0:
                self.metrics.pending |= loop.evaluate(self.settings.eval.episodes)
                row = self._write_metrics()
                self.initial_score, self.scored_at = row.get("eval/score"), 0
                progress.update(row)
            if not (going := not clock.done and self._may_go_on(stop)):
                self._save()
            return going

        with ProgressReport(clock, self.quiet) as progress:
            loop.train(proceed, self.folder.checkpoint)
        if not clock.done:
            stop.raise_if_asked()

    def _record(self, metrics: Metrics, progress: ProgressReport) -> None:
        """After an iteration: evaluates, logs and saves, as each is due."""
        loop, clock, settings = self.loop, self.loop.clock, self.settings.eval
        fitted = "labels/count" in metrics
        evaluating = clock.done or clock.passed(settings.times)
        if clock.done:
            metrics |= loop.final_evaluation()
            self.scored_at = clock.step
        elif evaluating or fitted:
            metrics |= loop.evaluate(settings.interim_episodes) if evaluating else {}
            metrics |= loop.assess_reward()
        self.metrics.pending |= metrics
        if evaluating or fitted or clock.passed(METRIC_LINES):
            progress.update(self._write_metrics())
        if time.monotonic() >= self.next_save and not clock.done:
            self._save()

    @contextmanager
    def _annotator_open(self) -> Iterator[None]:
        if (annotator := self.loop.annotator) is None:
            yield
            return
        with closing(annotator):
            annotator.open(self.folder.path)
            yield
            annotator.finish()

    def _may_go_on(self, stop: StopRequests) -> bool:
        """Waits for as long as the annotator asks. False once the run is asked to stop."""
        annotator, next_reminder = self.loop.annotator, 0.0
        while stop.signal_number is None and (reason := annotator and annotator.awaited()):
            if not next_reminder:
                self._save()
            if time.monotonic() >= next_reminder:
                log.info(reason)
                next_reminder = time.monotonic() + REMINDER_SECONDS
            time.sleep(0.1)
        return stop.signal_number is None

    def _write_metrics(self) -> Row:
        self.metrics.pending |= self.loop.ground_truth.metrics()
        row = self.metrics.write(self.loop.clock.step)
        if row["step"] > self.logged_up_to:
            self.tracker.log(row)
        return row

    def _save(self) -> None:
        began = time.monotonic()
        self.seconds = began - self.started
        self.metrics.sync()
        self.loop.save(self.folder.checkpoint)
        self.checkpoints.save(self.loop.clock.step, self.state_dict())
        self._report("running")
        now, pause = time.monotonic(), self.settings.checkpoint_seconds
        if pause is None:  # saving takes at most 4% of the run, and a crash loses about 5% of it
            pause = max(2.0, 25 * (now - began), min(self.seconds / 20, 300))
        self.next_save = now + pause

    def _conclude(self, evaluate_again: bool) -> dict[str, Any]:
        loop, rows = self.loop, read_metrics(self.folder.metrics)
        recorded = rows and rows[-1]["step"] == self.scored_at == loop.clock.step
        final = rows[-1] if recorded and not evaluate_again else loop.final_evaluation()
        if isinstance(loop, ChatJob):
            self.tables, own = export_chat(loop, self.folder, rows, final, self._title())
        else:
            title = self._title()
            self.tables, own = export_results(loop, self.folder, rows, final, title, self.rerun)
        return own | {
            "score": final.get("eval/score"),
            "success_rate": final.get("eval/success_rate"),
            "noise_rate_true": final.get("labels/noise_rate_true"),
            "noise_rate_estimated": final.get("labels/noise_rate_estimated"),
            "noise_auroc": final.get("labels/noise_auroc"),
            "reward_correlation": final.get("reward/correlation"),
            "reward_rank_correlation": final.get("reward/rank_correlation"),
        }

    def _title(self) -> str:
        choices, env = self.settings.choices, self.config["env"]
        data = f" ({Path(env['path']).name})" if isinstance(env.get("path"), str) else ""
        task = env.get("id") or f"{choices['env']}{data}"
        return f"{choices['reward_model']} + {choices['algo']} on {task}"

    def _show(self) -> None:
        wandb, env = self.settings.wandb, self.loop.env
        filmed = wandb.video and env.score_name and isinstance(env, Filmable)
        if self.tracker.active and filmed and isinstance(self.loop, Job):
            film_policy(self.loop, self.folder.video, max(2.0, self.result.seconds / 20))
        self.tracker.show(self.folder, self.tables)
        if wandb.artifact:
            self.tracker.upload_model(self.folder, self.result)

    def _report_early_end(self, status: str, **values: Any) -> None:
        if self.result.status == "finished":  # only its video or upload was cut short
            return
        with suppress(OSError, RuntimeError):  # the disk or the GPU may be the very reason
            # The status first, since a full report counts the labels on the device.
            self.result = Result(self.folder.path, self.result | values | {"status": status})
            self.folder.write_result(self.result)
            self._report(status, **values)
            if isinstance(self.loop, Job):  # a chat run's labels are in its file
                export_labels(self.loop, self.folder)

    def _report(self, status: str, **values: Any) -> None:
        choices, labels = self.settings.choices, self.loop.labels()
        values |= {name: choices[name] for name in ("reward_model", "algo", "env")}
        values |= {
            "status": status,
            "noise_model": choices["noise_model"] if self.uses_labels else None,
            "env_id": self.config["env"].get("id"),
            "seed": self.settings.seed,
            "device": str(self.loop.device),
            "steps": self.loop.clock.step,
            "seconds": round(time.monotonic() - self.started, 2),
            "score_name": self.loop.env.score_name,
            "initial_score": self.initial_score,
            "labels": (labels.count if labels else 0) if self.uses_labels else None,
            "checks": int(labels.vetted.sum()) if labels else None,
            "ties": (int(labels.tied.sum()) if labels else 0) if self.uses_labels else None,
        }
        self.result = Result(self.folder.path, values)
        self.folder.write_result(self.result)
