"""`compile`: an update, from its loss to its optimiser's step, runs as one program."""

import logging
import os
from collections.abc import Callable, Iterable
from typing import Any

import torch

from rlhf_lab.core.cache import cache_folder, make_private
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.parts import Algo, Part
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.optimiser import Optimiser

log = logging.getLogger(__name__)

UPDATES_THAT_PAY = 30_000  # each saves about a millisecond, and compiling takes half a minute
# Left alone, Inductor calls its kernels from Python, and checks shapes that are already guarded.
ON_A_CPU = {"cpp_wrapper": True, "size_asserts": False}
ON_A_GPU = {"triton.cudagraphs": True}
NEEDS = "a C++ compiler and Python's headers"


class NoCompiler(LabError):
    """An update could not be built."""


def pays(algo: object, spec: Spec, steps: int, device: torch.device) -> bool:
    """What `compile=auto` asks. Convolutions gain nothing, and a reward has too few updates."""
    long = isinstance(algo, Algo) and algo.planned_updates(steps) >= UPDATES_THAT_PAY
    return long and device.type == "cpu" and not spec.pixels


def capture_updates(parts: Iterable[object], device: torch.device, required: bool = True) -> None:
    """Replaces the methods that these parts name in `captured`. Checkpoints stay the same.

    Unless it is `required`, they stay as they are where there is no compiler.
    """
    if "TORCHINDUCTOR_CACHE_DIR" not in os.environ:
        make_private(compiled := cache_folder() / "compiled")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(compiled)
    if device.type == "cuda":
        torch.compiler.reset()  # the graphs of a sweep's earlier jobs hold those jobs' memory
    if not hasattr(torch._dynamo.config, "trace_autograd_ops"):
        if not required:
            return
        raise LabError("compile=true needs a newer PyTorch: pip install 'torch>=2.13'.")
    torch._dynamo.config.trace_autograd_ops = True
    torch._dynamo.config.recompile_limit = 256  # a sweep's jobs share programs, and add their own
    for part in parts:
        if isinstance(part, Part) and part.captured:
            part.compiled = True
            for name in part.captured:
                program = _captured(getattr(part, name), device)
                setattr(part, name, program if required else _or_else(program, part, name))
            for optimiser in vars(part).values():
                if isinstance(optimiser, Optimiser) and device.type == "cuda":
                    for tensor in optimiser.tensors():  # a CUDA graph may write only to these
                        torch._dynamo.mark_static_address(tensor)


def _or_else(program: Callable[..., Any], part: Part, name: str) -> Callable[..., Any]:
    """If it cannot be built, all the part's updates go back to the methods of its class."""

    def run(*arguments: Any) -> Any:
        try:
            return program(*arguments)
        except NoCompiler:
            log.info(f"Updates are not compiled, which is slower. That needs {NEEDS}.")
            for own in part.captured:
                delattr(part, own)
            part.compiled = False
            return getattr(part, name)(*arguments)

    return run


def _captured(update: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    options = ON_A_GPU if device.type == "cuda" else ON_A_CPU
    program = torch.compile(update, dynamic=False, options=dict(options))

    def run(*arguments: Any) -> Any:
        # A number would become a constant of the program, so that each new one is compiled again.
        inputs = [torch.full((), a, device=device) if type(a) is float else a for a in arguments]
        torch.compiler.cudagraph_mark_step_begin()
        try:
            result = program(*inputs)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            raise NoCompiler(
                f"compile=true failed: {first_line(error.inner_exception)} It needs {NEEDS}, and "
                "on a GPU Triton. Or use compile=false."
            ) from error
        # A CUDA graph's next run overwrites what it returned.
        if isinstance(result, dict):
            return {name: value.clone() for name, value in result.items()}
        return result.clone()

    return run
