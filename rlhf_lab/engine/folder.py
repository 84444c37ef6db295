"""A run's folder."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from rlhf_lab.config.keys import has_choices
from rlhf_lab.core.attributes import Attributes
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import ANSWERS, LOG, strict_json, write_text
from rlhf_lab.core.nodes import Config
from rlhf_lab.core.spec import Spec, read_spec
from rlhf_lab.engine.paths import path_from, with_paths_from
from rlhf_lab.migrations import configs

FORMAT = 1  # of result.json
RESERVE = 2**17  # bytes
RESULT_KEYS = (
    *("format", "status", "error", "reward_model", "algo", "env", "noise_model", "seed", "device"),
    *("steps", "seconds", "score", "score_name", "initial_score", "success_rate", "labels"),
    *("noise_rate_true", "noise_rate_estimated", "noise_auroc", "reward_correlation"),
    *("weights_sha256", "env_id", "ties", "reward_rank_correlation", "warnings"),
    *("noise_rate_interval", "noise_basis", "noise_held_out", "noise_summary", "checks"),
    *("verdicts", "failed_part", "confirm"),
)


def check_format(found: Any, known: int, path: Path) -> None:
    if found > known:
        raise LabError(
            f"{path} has format {found}, and this version reads up to {known}. Upgrade rlhf-lab."
        )


def read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


class Result(Attributes):
    """The keys of `result.json`, as attributes too. As a path, it stands for its `folder`."""

    def __init__(self, folder: Path, values: dict[str, Any]) -> None:
        super().__init__(dict.fromkeys(RESULT_KEYS) | {"format": FORMAT, "warnings": []} | values)
        self.folder = folder

    def __fspath__(self) -> str:
        return str(self.folder)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.config = self.path / "run.yaml"  # Hydra rewrites its own copy at every start
        self.result = self.path / "result.json"
        self.metrics = self.path / "metrics.jsonl"
        self.labels = self.path / "labels.npz"
        self.text_labels = self.path / "labels.jsonl"
        self.answers = self.path / ANSWERS
        self.samples = self.path / "samples.csv"
        self.samples_page = self.path / "samples.html"
        self.battles = self.path / "battles.jsonl"
        self.checks = self.path / "checks_used.csv"
        self.suspects = self.path / "suspects.csv"
        self.annotators = self.path / "annotators.csv"
        self.video = self.path / "policy.gif"
        self.confusion = self.path / "confusion.png"
        self.kl = self.path / "kl.png"
        self.model = self.path / "model"
        self.adapter = self.path / "adapter"
        self.curves = self.path / "curves.png"
        self.log = self.path / LOG
        self.checkpoint = self.path / "checkpoint"

    def read_overrides(self) -> tuple[str, ...] | None:
        """Those of the command that started it, as Hydra recorded them."""
        with suppress(OSError, TypeError, yaml.YAMLError):
            return tuple(map(str, read_yaml(self.path / ".hydra/overrides.yaml")))
        return None

    def read_config(self) -> Config:
        if not self.config.is_file() and (self.path / "multirun.yaml").exists():
            raise LabError(
                f"{self.path} holds a sweep. Name one of its runs or, to go on with them all, "
                "repeat its command with that folder as hydra.sweep.dir."
            )
        if not self.config.is_file():
            raise LabError(
                f"{self.path} is not a run's folder: it has no {self.config.name}. "
                "Name a folder that a run made, such as outputs/DATE/TIME."
            )
        try:
            content = read_yaml(self.config)
            check_format(content["format"], configs.FORMAT, self.config)
            config: Config = content["config"]
            if not has_choices(config):
                raise KeyError
            return configs.migrated(config, content["format"])
        except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
            raise LabError(f"{self.config} is damaged. Restore it from a backup.") from error

    def write_config(self, config: Config) -> None:
        origin = self._origin() if self.config.exists() else str(Path.cwd())
        content = {"format": configs.FORMAT, "started_in": origin, "config": config}
        write_text(self.config, yaml.safe_dump(content, sort_keys=False))

    def with_paths_found(self, config: Config) -> Config:
        """For building its parts. What is stored keeps the paths as the user gave them."""
        config = with_paths_from(self._working_folder(), config)
        if config["env"].get("checked") and self.checks.is_file():
            config["env"]["checked"] = str(self.checks)
        return config

    def read_spec(self, saved: dict[str, Any]) -> Spec:
        """That of a run on a language model holds the model's path."""
        if name := saved.get("tokenizer"):
            saved = saved | {"tokenizer": path_from(self._working_folder(), name)}
        return read_spec(saved)

    def _origin(self) -> str | None:
        return read_yaml(self.config).get("started_in")

    def _working_folder(self) -> Path:
        """Where it began. If that is gone or was not recorded, the usual place is the best sign."""
        usual = [one.parent for one in self.path.parents if one.name in ("outputs", "multirun")]
        recorded = [Path(str(origin))] if (origin := self._origin()) else []
        return next(filter(Path.is_dir, [*recorded, *usual]), Path.cwd())

    def read_result(self) -> Result | None:
        """None if there is none to read: the run can write it again from its checkpoint."""
        try:
            values = json.loads(self.result.read_bytes())
            check_format(values["format"], FORMAT, self.result)
        except (OSError, ValueError, KeyError, TypeError):
            return None
        scores = () if values.get("score_name") is None else ("score", "initial_score")
        numbers = [values.get(key) for key in ("steps", "seconds", *scores)]
        if values.get("status") == "finished" and not all(
            isinstance(n, int | float) for n in numbers
        ):
            return None
        return Result(self.path, values)

    def write_result(self, result: Result) -> None:
        write_text(self.result, strict_json(result, indent=2) + "\n")

    def last_checkpoint_is_cut_short(self) -> bool:
        """PyTorch's files are zip archives, whose index comes last."""
        last = sorted(self.checkpoint.glob("state-*.pt"))[-1:]
        return not all(map(zipfile.is_zipfile, [*last, *self.checkpoint.glob("rows-*.pt")]))

    def was_refused(self) -> bool:
        """A job that failed before it began leaves only its reason, which the next may replace."""
        result = None if self.checkpoint.exists() else self.read_result()
        return result is not None and result.status == "failed" and result.steps is None

    @contextmanager
    def room_reserved(self) -> Iterator[None]:
        """Holds some of the disk back, so that a run that fills the rest can still say so."""
        reserve = self.path / ".reserve"
        try:
            reserve.write_bytes(os.urandom(RESERVE))  # which no file system can compress
            yield
        finally:
            reserve.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock however the process ends."""
        begun = self.config.exists() or (self.path / "multirun.yaml").exists()
        if (self.path / "audit.json").exists() and not begun:
            raise LabError(
                f"{self.path} holds an audit, whose files a run would write over. "
                "Use another folder."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise LabError(
                f"Another process is training in {self.path}. Wait for it, or use another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()
