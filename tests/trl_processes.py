"""What `accelerate launch` runs in tests/slow/test_trl.py: FOLDER, and ddp, resume or fsdp."""

import json
import os
import signal
import sys
from pathlib import Path

from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from transformers import TrainerCallback

from tests.trl_task import logged, preferences, trainer

CASES = [("dpo", "adaptive"), ("dpo", "dr_dpo"), ("reward", "adaptive"), ("reward", "rime")]
CASES += [("ipo", "adaptive")]


class Kill(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 13:
            os.kill(os.getpid(), signal.SIGKILL)


def train(kind, name, folder, processes, resume=None, save="steps", **more):
    settings = {"per_device_train_batch_size": 8 // processes, "gradient_accumulation_steps": 2}
    settings |= {"num_train_epochs": 2, "save_strategy": save, "save_steps": 5}
    settings |= {"learning_rate": 3e-3}
    if kind == "ipo":
        kind, settings = "dpo", settings | {"loss_type": "ipo", "beta": 2.0}
    made = trainer(kind, preferences(192, [0.1, 0.4]), folder, settings, denoiser=name, **more)
    made.train(resume)
    found = {key: logged(made, key) for key in ("loss", "grad_norm", "denoiser/noise_rate")}
    sharded = any(hasattr(weights, "to_local") for weights in made.model.parameters())
    return found | {"p_wrong": made.p_wrong.tolist(), "sharded": sharded}


def main(root, mode):
    state = PartialState(cpu=True)

    def run(kind, name, label, folder=None, **more):
        found = train(kind, name, root / (folder or f"{label}-{kind}-{name}"), 2, **more)
        (root / f"{label}-{kind}-{name}-{state.process_index}.json").write_text(json.dumps(found))

    if mode == "resume":
        run("dpo", "adaptive", mode, "killed", resume=True)
    elif mode == "ddp":
        for case in CASES:
            run(*case, mode)
        run("dpo", "adaptive", "killed", "killed", callbacks=[Kill()])
    else:
        _allow_fsdp_on_cpus()
        for case in CASES[::2]:
            run(*case, mode, save="no")  # PyTorch's gathered CPU tensors cannot be written


def _allow_fsdp_on_cpus():
    """accelerate shards only over accelerators, though PyTorch can do so over CPUs."""
    start = AcceleratorState.__init__

    def as_if_on_gpus(self, *args, **kwargs):
        PartialState._shared_state["distributed_type"] = DistributedType.MULTI_GPU
        start(self, *args, **kwargs)

    AcceleratorState.__init__ = as_if_on_gpus


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
