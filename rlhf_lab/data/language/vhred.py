"""A VHRED as a file: safetensors, with its vocabulary and sizes in the header."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.files import atomic_write
from rlhf_lab.nets.vhred import VHRED

FORMAT = 1
NAME = "vhred.safetensors"


def write_vhred(path: Path, model: VHRED, report: dict[str, float]) -> None:
    header = {"format": FORMAT, "words": model.vocabulary, "sizes": model.sizes, "report": report}
    weights = {name: value.cpu().clone() for name, value in model.state_dict().items()}
    with atomic_write(path) as file:
        file.write(save(weights, {"rlhf_lab": json.dumps(header)}))


def read_vhred(path: Path) -> tuple[VHRED, dict[str, float]]:
    """The model, and how its pre-training ended. A run's folder stands for the model in it."""
    path = next((inner for inner in (path / NAME, path / "model" / NAME) if inner.exists()), path)
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["rlhf_lab"])
            if header["format"] > FORMAT:
                raise LabError(f"{path} has format {header['format']}. Upgrade rlhf-lab.")
            model = VHRED(header["words"], header["sizes"])
            model.load_state_dict({name: file.get_tensor(name) for name in list(file.keys())})
        return model, header["report"]
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise LabError(f"{path} is not a saved dialogue model: {first_line(error)}") from error
