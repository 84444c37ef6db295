"""Several processes, as `accelerate launch` starts them.

The first is the run: it owns the folder and W&B, and decides when to evaluate, save and stop. The
others do what it tells them, in `engine/chat/tuner.py`.
"""

import functools
import os
from datetime import timedelta
from typing import Any

from rlhf_lab.core.imports import require

PATIENCE = timedelta(days=7)  # the others wait while the first judges samples or merges an adapter


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def tell(message: Any) -> None:
    """From the first process to the others, if there are any. None dismisses them."""
    if count() > 1:
        from torch import distributed

        distributed.broadcast_object_list([message], 0, group=_channel())


def listen() -> Any:
    """The first process's next message. Ends this process, if that one has ended."""
    from torch import distributed

    messages, channel = [None], _channel()
    try:
        distributed.broadcast_object_list(messages, 0, group=channel)
    except RuntimeError:  # it has gone, and has said why
        raise SystemExit(1) from None
    if messages[0] is None:
        raise SystemExit(0)
    return messages[0]


def join() -> None:
    """Called before anything can fail, so that the others are not left waiting to meet."""
    _channel()


@functools.cache
def _channel() -> Any:
    import torch

    cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true"
    require("accelerate", "trl").PartialState(cpu=cpu or not torch.cuda.is_available())
    return torch.distributed.new_group(backend="gloo", timeout=PATIENCE)
