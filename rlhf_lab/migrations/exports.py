"""Release 0.1 trained every reward model on text pairs, and its exports do not say so."""

from contextlib import suppress
from pathlib import Path

import yaml


def is_old_export(name: str) -> bool:
    """Whether this is the `model` folder of a run of 0.1."""
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        folder = Path(name).expanduser().resolve(strict=True)
        run = yaml.safe_load((folder.parent / "run.yaml").read_bytes())
        return run["config"].get("given") is None
    return False
