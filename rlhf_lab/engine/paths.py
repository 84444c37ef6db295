"""A run's relative paths lead from the folder in which it began, wherever it is opened."""

import glob
from pathlib import Path
from typing import Any

from rlhf_lab.core.nodes import Config

# The keys that can name a file or a model's folder.
PATH_KEYS = {
    *("path", "test_path", "checked", "demonstrations", "checkpoint", "policy", "reward"),
    *("name", "model", "judge", "toxicity", "emotion", "infersent", "use", "word_vectors"),
}


def with_paths_from(origin: Path, node: Config) -> Config:
    served = node.get("url") or node.get("judge_url")
    keys = PATH_KEYS - ({"name", "judge"} if served else set())  # they are then an endpoint's

    def found(key: str, value: Any) -> Any:
        if isinstance(value, dict) and key not in ("wandb", "choices"):
            return with_paths_from(origin, value)
        return path_from(origin, value) if key in keys and isinstance(value, str) else value

    return {key: found(key, value) for key, value in node.items()}


def path_from(origin: Path, name: str) -> str:
    """What is not there stays as it is: a Hub name, or a file that has moved with the user."""
    if not name or origin == Path.cwd():
        return name
    if (origin / name).exists():
        return str(origin / name)
    pattern = str(Path(glob.escape(str(origin)), name))
    return pattern if "*" in name and glob.glob(pattern, recursive=True) else name  # noqa: PTH207
