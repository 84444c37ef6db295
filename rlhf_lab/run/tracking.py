"""Weights & Biases. It never prompts, and its failures never stop a run."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.run.config import Config
from rlhf_lab.run.folder import RunFolder
from rlhf_lab.run.metrics import Row
from rlhf_lab.run.schema import WandbSettings

log = logging.getLogger(__name__)

CONNECT_SECONDS = 20


def choose_mode(asked: str) -> str:
    if asked == "auto" and os.environ.get("WANDB_MODE") in ("offline", "disabled"):
        return os.environ["WANDB_MODE"]
    if asked in ("offline", "disabled"):
        return asked
    if _has_credentials():
        return "online"
    if asked == "online":
        raise LabError(
            "wandb.mode=online needs credentials: run `wandb login`, or use wandb.mode=offline."
        )
    return "offline"


def _has_credentials() -> bool:
    """Looks where W&B would. Its own `login` may print, and rewrites the user's settings."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    import wandb
    from wandb.sdk.lib import wbauth

    try:
        settings = wandb.Settings()
        settings.update_from_system_settings()
        host = os.environ.get("WANDB_BASE_URL", settings.base_url)
        return bool(wbauth.session_credentials(host=host) or wbauth.read_netrc_auth(host=host))
    except (wandb.Error, ValueError):
        return False


class Tracker:
    def __init__(
        self, settings: WandbSettings, mode: str, config: Config, folder: Path, run_id: str
    ) -> None:
        self.run: Any = None
        if mode == "disabled":
            return
        options = settings.model_dump(exclude={"mode"}) | {"config": config, "id": run_id}
        if mode == "online":
            with self._tolerant("W&B cannot be reached ({}), so this run logs offline."):
                self._start("online", folder, options)
        if self.run is None:
            with self._tolerant("W&B did not start ({}). The run's own folder has everything."):
                self._start("offline", folder, options)

    def log(self, row: Row) -> None:
        if self.run is not None:
            with self._tolerant("W&B failed ({}). Training goes on, and logs to its own folder."):
                self.run.log(row)

    def finish(
        self, result: dict[str, Any], folder: RunFolder, samples: Sequence[dict[str, Any]]
    ) -> None:
        if self.run is None:
            return
        with self._tolerant("W&B could not close its run ({}). The run's own folder is whole."):
            import wandb

            self.run.summary.update({k: v for k, v in result.items() if v is not None})
            if result["status"] == "finished":
                for plot in filter(Path.exists, [folder.curves, folder.confusion, folder.kl]):
                    self.run.summary[plot.stem] = wandb.Image(str(plot))
                if samples:
                    rows = [list(sample.values()) for sample in samples]
                    self.run.log({"samples": wandb.Table(list(samples[0]), rows)})
            self.run.finish(exit_code=int(result["status"] == "failed"))

    def _start(self, mode: str, folder: Path, options: dict[str, Any]) -> None:
        online = mode == "online"
        if not online:
            os.environ["WANDB_ERROR_REPORTING"] = "false"  # W&B has no argument for this
        import wandb

        settings = wandb.Settings(
            silent=True,
            console="off",
            init_timeout=CONNECT_SECONDS,
            x_disable_stats=not online,
            x_disable_machine_info=not online,
        )
        self.run = wandb.init(
            mode="online" if online else "offline",
            dir=folder,
            reinit="create_new",
            resume="allow" if online else None,
            settings=settings,
            **options,
        )
        self.run.define_metric("step", hidden=True)
        self.run.define_metric("*", step_metric="step")
        if online:
            log.info(f"W&B: {self.run.url}")
        else:
            directory = shlex.quote(str(Path(self.run.dir).parent))
            log.info(f"W&B is offline. To upload this run later: wandb sync {directory}")

    @contextmanager
    def _tolerant(self, message: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning(message.format(first_line(error)))
            self.run = None
