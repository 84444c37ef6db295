"""Weights & Biases. It never prompts, and its failures never stop a run."""

import logging
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlhf_lab.config.validate import WandbSettings
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.nodes import Config
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.tracking.metrics import Row

log = logging.getLogger(__name__)

CONNECT_SECONDS, UPLOAD_SECONDS = 20, 600
OPTED_OUT = {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}
PARTLY = "W&B did not take everything ({}). The local files are whole."
NAME, NOT_SENT = re.compile(r"[\w./:@~+*-]*", re.ASCII), "(needs wandb.text=true)"
SUSPECTS_NUMBERS = ("row", "p_wrong", "truly_wrong")

Table = Sequence[dict[str, Any]]


def choose_mode(asked: str) -> str:
    """Resolves `wandb.mode` to online, offline or disabled.

    `auto` is online only for a user who is logged in and has not told W&B otherwise.
    """
    if asked in ("offline", "disabled"):
        return asked
    if asked == "auto" and (own := _user_settings().mode) in OPTED_OUT:
        return OPTED_OUT[own]
    if has_credentials():
        return "online"
    if asked == "online":
        raise LabError(
            "wandb.mode=online needs credentials: run `wandb login`, or use wandb.mode=offline."
        )
    return "offline"


def has_credentials() -> bool:
    """Looks where W&B would. Its own `login` may print, and rewrites the user's settings."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    import wandb
    from wandb.sdk.lib import wbauth

    host = _user_settings().base_url
    try:
        return bool(wbauth.session_credentials(host=host) or wbauth.read_netrc_auth(host=host))
    except (wandb.Error, ValueError):
        return False


def _user_settings() -> Any:
    """W&B's settings, from its files and then its environment variables, as it reads them itself.

    `wandb.setup()` would start W&B's process, and would miss any change made after its first call.
    """
    import wandb

    config_dir = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    settings = wandb.Settings(silent=True, settings_system=str(config_dir / "settings"))
    try:
        settings.update_from_system_settings()
        if root := os.environ.get("WANDB_DIR"):  # `wandb offline` then writes its file there
            settings.root_dir = root
            settings.update_from_system_settings()
        settings.update_from_env_vars(dict(os.environ))
    except (wandb.Error, ValueError) as error:
        log.warning(f"W&B's own settings are invalid ({first_line(error)}).")
        settings.mode = "offline"  # the user may have meant to opt out
    return settings


class Tracker:
    """One W&B run. If W&B fails, it warns once and then does nothing.

    Args:
        settings: The project, entity, group and name, and whether to send users' text.
        mode: online, offline or disabled. A server that cannot be reached makes it offline.
        config: Stored as the run's config.
        folder: Where W&B keeps its files.
        run_id: An earlier run's id continues that run.
        kind: W&B's job type.
    """

    def __init__(
        self,
        settings: WandbSettings,
        mode: str,
        config: Config,
        folder: Path,
        run_id: str,
        kind: str = "train",
    ) -> None:
        self.run: Any = None
        self.failed, self.text = False, settings.text
        if mode == "disabled":
            return
        options = settings.model_dump(include={"project", "entity", "group", "name"})
        config = config if self.text else without_text(config, lambda _: NOT_SENT)
        options |= {"config": config, "id": run_id, "job_type": kind}
        if mode == "online":
            with self._tolerant("W&B cannot be reached ({}), so this run logs offline."):
                self._start("online", folder, options)
        if self.run is None:
            self.failed = False
            with self._tolerant("W&B did not start ({}). The run's own folder has everything."):
                self._start("offline", folder, options)

    @property
    def active(self) -> bool:
        return self.run is not None and not self.failed

    def log(self, row: Row) -> None:
        if self.active:
            with self._tolerant("W&B failed ({}). Training goes on, and logs to its own folder."):
                self.run.log(row)

    def show(self, folder: RunFolder, tables: dict[str, Table]) -> None:
        """A finished run's plots, video and tables."""
        files = folder.curves, folder.confusion, folder.kl, folder.video
        if not self.text:
            tables = {"suspects": [*map(_numbers, tables["suspects"])]}
        self.log_media(tables, [path for path in files if path.exists()])

    def log_media(self, tables: dict[str, Table], files: Sequence[Path]) -> None:
        """Each file goes under its own name."""
        if not self.active:
            return
        with self._tolerant(PARTLY):
            import wandb

            kinds: dict[str, Callable[[str], Any]] = {
                ".gif": lambda path: wandb.Video(path, format="gif"),
                ".png": wandb.Image,
                ".html": lambda path: wandb.Html(Path(path).read_text("utf-8"), inject=False),
            }
            media = {path.stem: kinds[path.suffix](str(path)) for path in files}
            for name, rows in tables.items():
                if rows:
                    cells = [list(row.values()) for row in rows]
                    media[name] = wandb.Table([*rows[0]], cells, allow_mixed_types=True)
            if media:
                self.run.log(media)

    def upload_model(self, folder: RunFolder, result: dict[str, Any]) -> None:
        """What `load_policy` and `load_reward` need, without the replay or the labels."""
        if not self.active:
            return
        with self._tolerant(PARTLY):
            import wandb

            artifact = wandb.Artifact(f"model-{self.run.id}", "model", metadata=self._sent(result))
            state = max(folder.checkpoint.glob("state-*.pt"))
            exported = *folder.model.rglob("*"), *folder.adapter.rglob("*")
            for path in filter(Path.is_file, [folder.config, state, *exported]):
                artifact.add_file(str(path), path.relative_to(folder.path).as_posix())
            self.run.log_artifact(artifact)

    def finish(self, result: dict[str, Any]) -> None:
        if self.run is None:
            return
        with self._tolerant("W&B could not close its run ({}). The local files are whole."):
            try:
                self.run.summary.update(self._sent(result))
            finally:
                self.run.finish(exit_code=int(result.get("status") == "failed"))
        if self.failed:
            _restart_service()

    def _sent(self, result: dict[str, Any]) -> dict[str, Any]:
        hidden = () if self.text else ("error", "confirm")  # they may quote a row, or the command
        return {k: v for k, v in result.items() if v is not None and k not in hidden}

    def _start(self, mode: str, folder: Path, options: dict[str, Any]) -> None:
        online = mode == "online"
        if not online:
            os.environ["WANDB_ERROR_REPORTING"] = "false"  # W&B has no argument for this
        import wandb
        from wandb.sdk.lib import import_hooks

        settings = wandb.Settings(
            silent=True,
            console="off",
            init_timeout=CONNECT_SECONDS,
            finish_timeout=UPLOAD_SECONDS,  # or a server that has gone would hold the run for ever
            finish_timeout_raises=True,
            x_disable_meta=not self.text,  # it holds the command line
            x_disable_stats=not online,
            x_disable_machine_info=not online,
        )
        self.run = wandb.init(
            mode="online" if online else "offline",
            dir=folder,
            reinit="create_new",
            resume="allow",  # offline too, or syncing a resumed run would replace its first part
            settings=settings,
            **options,
        )
        # W&B reports each later import to its process. If that has died, the import fails.
        import_hooks.unregister_all_post_import_hooks()
        self.run.define_metric("step", hidden=True)
        self.run.define_metric("*", step_metric="step")
        if online:
            log.info(f"W&B: {self.run.url}")
        else:
            parts = sorted(Path(self.run.dir).parents[1].glob(f"offline-run-*-{self.run.id}*"))
            command = shlex.join(["wandb", "sync", *map(str, parts)])
            log.info(f"W&B is offline. To upload this run later: {command}")

    @contextmanager
    def _tolerant(self, message: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.failed:
                log.warning(message.format(first_line(error)))
            self.failed = True


def is_text(value: Any, *keys: str) -> bool:
    """Under these keys of a config. A name or a path is not, but a column's can be a person's."""
    free = isinstance(value, str) and not NAME.fullmatch(value)
    return free or not {"columns", "instruction", "template"}.isdisjoint(keys)


def without_text(value: Any, hidden: Callable[[Any], str], key: str = "") -> Any:
    """A config, with what `hidden` makes of each text."""
    if isinstance(value, dict) and key != "columns":
        return {name: without_text(inner, hidden, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_text(inner, hidden) for inner in value]
    return hidden(value) if is_text(value, key) else value


def _numbers(row: dict[str, Any]) -> dict[str, Any]:
    return {key: row[key] for key in row if key in SUSPECTS_NUMBERS}


def _restart_service() -> None:
    """If W&B's own process has died, a sweep's next job would find it dead too."""
    import wandb

    with suppress(Exception):
        wandb.teardown()
