"""Decides what a request means for its folder: a new run, one to continue, or one that is done."""

import logging
from collections.abc import Sequence

from rlhf_lab.config.combinations import check_combination, expected_traits
from rlhf_lab.config.compose import Request, compose_request
from rlhf_lab.config.keys import (
    ADDRESS,
    CIRCUMSTANCES,
    HARDWARE,
    as_override,
    differing_keys,
    is_circumstance,
    is_within,
    keys_changed_by_user,
    settings,
)
from rlhf_lab.config.validate import check
from rlhf_lab.core import trust
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.nodes import Config, flatten
from rlhf_lab.engine.folder import Result, RunFolder
from rlhf_lab.engine.signals import StopRequests
from rlhf_lab.tracking.console import messages, summary

log = logging.getLogger(__name__)


class OtherRun(LabError):
    """The folder holds a run with other settings."""


def train(overrides: Sequence[str] = ()) -> Result:
    """One run, as `rlhf-lab train` does it. Raises `LabError` where that would print a message.

    Example:
        ```python
        result = rlhf_lab.train(["reward_model=rime", "algo=awr", "noise_model.rate=0.3"])
        result.score, result.warnings, result.folder
        ```

    Args:
        overrides: The words of the command line, and `"--config-dir", FOLDER` for your own options.
    """
    return launch(compose_request(overrides))


def launch(request: Request) -> Result:
    resume = request.config.get("resume")
    folder = RunFolder(request.folder if resume is None else str(resume))
    if resume is not None:
        folder.read_config()  # before the lock, which would create a mistyped folder
    with folder.locked(), messages(folder.log, request.quiet), StopRequests() as stop:
        if resume is None and folder.was_refused():
            folder.result.unlink()
            folder.config.unlink(missing_ok=True)
        is_new = not folder.config.exists()
        config = request.config if resume is None else _resumed_config(request, folder)
        if is_new:
            _start_afresh(folder, config)
        elif resume is None:
            config = _repeated_config(config, folder)
        result = folder.read_result()
        done = result and result.status == "finished" and result.steps >= (config["steps"] or 0)
        if result and done and not folder.last_checkpoint_is_cut_short():
            log.info("This run has already finished.")
        else:
            try:
                trust.check_allowed(flatten(config))  # all that it needs, in one message
                check(config)
                check_combination(config, expected_traits(folder.with_paths_found(config)))
                from rlhf_lab.engine.runner import Runner  # and so PyTorch, which --help spares

                runner = Runner(request, config, folder)
            except Exception as error:
                if request.sweep:
                    _record_failure(folder, config, error)
                elif is_new and isinstance(error, LabError):
                    folder.config.unlink()
                raise
            result = runner.run(stop)
        log.info(summary(result))
        if request.sweep:  # a signal that came too late for this run still stops the next
            stop.raise_if_asked()
        return result


def _record_failure(folder: RunFolder, config: Config, error: Exception) -> None:
    """Of a job that could not be built. What an earlier attempt reached still stands."""
    log.debug("The run could not start.", exc_info=True)
    known = {
        name: config["choices"][name] for name in ("reward_model", "algo", "env", "noise_model")
    }
    earlier = folder.read_result() or known | {"seed": config.get("seed")}
    if earlier.get("status") != "finished":
        failure = {"status": "failed", "error": first_line(error)}
        folder.write_result(Result(folder.path, earlier | failure))


def _start_afresh(folder: RunFolder, config: Config) -> None:
    kept = folder.labels, folder.text_labels, folder.answers, folder.checkpoint, folder.model
    for path in folder.result, folder.metrics, folder.adapter, *kept:
        if path.exists():
            raise LabError(
                f"{folder.path} has a {path.name} but no {folder.config.name} to say whose it is. "
                "Use another folder."
            )
    folder.write_config(config)


def check_same_run(config: Config, folder: RunFolder) -> None:
    """Raises `OtherRun` unless the folder is free, or holds this run."""
    if not folder.config.exists() or folder.was_refused():
        return
    if keys := keys_changed_by_user(folder.read_config(), config):
        raise OtherRun(
            f"{folder.path} holds a different run: it differs in {', '.join(keys)}. Use another "
            f"folder, or go on with that run: {as_override('resume', folder.path)}"
        )


def _repeated_config(asked: Config, folder: RunFolder) -> Config:
    """A repeated command goes on with its folder's settings, whatever the defaults are by now."""
    check_same_run(asked, folder)
    config = folder.read_config()
    had = settings(config)
    if kept := [k for k in differing_keys(config, asked) if k in had and not is_circumstance(k)]:
        log.info(f"The defaults have changed since this run began. It keeps its {', '.join(kept)}.")
    for group, name in (key.split(".") for key in ADDRESS):
        config[group] |= {name: asked[group][name]} if name in asked[group] else {}
    if asked["compile"] == "auto" and not config.get("compile"):  # compiling changes the rounding
        asked = asked | {"compile": False}
    return config | {key: asked[key] for key in CIRCUMSTANCES}


def _resumed_config(request: Request, folder: RunFolder) -> Config:
    """The run's own config, with the few changes that are allowed."""
    config = folder.read_config()
    changeable = ("steps", *CIRCUMSTANCES)
    differing = [key for key in keys_changed_by_user(config, request.config) if key != "steps"]
    for key in request.overridden_keys:
        group, _, name = key.partition(".")
        if (group == "wandb" and name) or (key in ADDRESS and name in config[group]):
            config[group][name] = request.config[group].get(name)
        elif key == "labels.budget":
            _raise_budget(config, request, folder)
        elif key in changeable:
            config[key] = request.config[key]
        elif any(_decides(key, other, config, request.config) for other in differing):
            raise LabError(
                f"{key} cannot change when a run is resumed. Only steps, labels.budget, "
                f"{', '.join(HARDWARE)}, checkpoint_seconds, wandb.*, annotator.host and "
                "annotator.port can."
            )
    if not isinstance(config["steps"], int | None):
        raise LabError(f"steps={config['steps']}: Input should be a valid integer.")
    return config | {"resume": None}


def _raise_budget(config: Config, request: Request, folder: RunFolder) -> None:
    old, new = config["labels"].get("budget"), request.config["labels"]["budget"]
    if new == old:
        return
    if config["choices"]["annotator"] == "file" or not isinstance(new, int) or new < old:
        raise LabError(
            f"labels.budget can only grow from its {old}, and only where the labels are asked for."
        )
    steps = request.config["steps"] if "steps" in request.overridden_keys else config["steps"]
    result = folder.read_result()
    if result and result.status == "finished" and isinstance(steps, int) and steps <= result.steps:
        raise LabError(f"More labels need more steps: add steps= with more than {result.steps}.")
    config["labels"]["budget"] = new


def _decides(key: str, other: str, stored: Config, asked: Config) -> bool:
    """Whether an override of `key` is why `other` differs."""
    if key == "experiment":
        return not {*asked["given"]["presets"]} <= {*(stored["given"] or {}).get("presets", ())}
    if key == "reward_net":
        return stored["choices"].get(key) != asked["choices"][key]
    return other == key.partition(".")[0] or is_within(other, key)
