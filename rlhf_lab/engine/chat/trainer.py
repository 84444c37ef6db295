"""Our TRL trainers, set up for a run: it tokenises, orders, logs and saves for them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import fields
from tempfile import gettempdir
from typing import Any

import numpy as np
import torch
from datasets import Dataset, disable_progress_bars
from torch import Tensor, nn
from transformers import PrinterCallback, TrainerCallback
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled
from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer

from rlhf_lab.algos.chat import DPO, ChatAlgo
from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.rng import Stream
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.engine import processes
from rlhf_lab.engine.job import Proceed
from rlhf_lab.integrations.trl import RobustDPOTrainer, RobustRewardTrainer
from rlhf_lab.integrations.trl.columns import ROW
from rlhf_lab.text import hub

FIXED = {  # the run does these things itself
    "report_to": "none",
    "save_strategy": "no",
    "eval_strategy": "no",
    "logging_strategy": "steps",
    "logging_steps": 1,
    "logging_nan_inf_filter": False,
    "disable_tqdm": True,
    "max_length": None,
}


class Stop(Exception):
    """Leaves `Trainer.train`, which would otherwise take a step before it looked at a flag."""


class _InRun:
    """Comes after our trainer among a class's bases, and before TRL's."""

    order: "Order"

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset

    def _get_train_sampler(self, *_: Any) -> "Order":
        return self.order

    def create_model_card(self, **_: Any) -> None:
        """TRL would write one with every checkpoint."""


class _DPO(_InRun, DPOTrainer): ...


class _Reward(_InRun, RewardTrainer): ...


class RunDPOTrainer(RobustDPOTrainer, _DPO): ...


class RunRewardTrainer(RobustRewardTrainer, _Reward): ...


class Order(torch.utils.data.Sampler[int]):
    """Shuffles groups of rows. It asks for the epoch, so that a resumed run needs no state here."""

    def __init__(self, groups: np.ndarray, seed: int, epoch: Callable[[], int]) -> None:
        self.groups = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
        self.seed, self.epoch = seed, epoch

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[int]:
        rng = Stream(self.seed, f"order of epoch {self.epoch()}")
        rows, turn = rng.permutation(len(self)), rng.permutation(int(self.groups.max()) + 1)
        return iter(rows[turn[self.groups[rows]].argsort(stable=True)].tolist())


class Report(TrainerCallback):
    """Calls `proceed` before the first update, and with the metrics of each."""

    def __init__(self, proceed: Proceed) -> None:
        self.proceed, self.begun = proceed, False

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.begun = True
        if not self.proceed(None):
            raise Stop

    def on_log(self, args: Any, state: Any, control: Any, logs: Metrics, **_: Any) -> None:
        state.log_history.clear()  # or each checkpoint would repeat it
        named = {
            name if name.startswith("denoiser/") else f"algo/{name}": value
            for name, value in logs.items()
        }
        if not self.proceed(named):
            raise Stop


def trainer_config(algo: ChatAlgo, settings: RunSettings, device: torch.device) -> Any:
    """Made before the model is loaded, since under FSDP it decides where the weights go."""
    pieces = processes.count() * algo.arguments["gradient_accumulation_steps"]
    if algo.batch_size % pieces:
        raise LabError(
            f"algo.batch_size={algo.batch_size} must be a multiple of {pieces}: the number of "
            "processes times algo.gradient_accumulation_steps."
        )
    own = FIXED | algo.arguments
    own |= {
        "output_dir": gettempdir(),  # until the run has a folder
        "max_steps": settings.steps or -1,  # until the trainer has said which rows it keeps
        "per_device_train_batch_size": algo.batch_size // pieces,
        "seed": Stream(settings.seed, "algo").seed(),
        "use_cpu": device.type == "cpu",
        "bf16": settings.bfloat16,
    }
    kind = DPOConfig if isinstance(algo, DPO) else RewardConfig
    for name in algo.trainer_args:
        if name in own or name in ("num_train_epochs", "gradient_checkpointing"):
            raise LabError(f"algo.trainer_args.{name} is set by the run, or by a key of its own.")
        if name not in {field.name for field in fields(kind)}:
            raise LabError(f"algo.trainer_args.{name} is no argument of TRL's {kind.__name__}.")
    usual = {"pad_to_multiple_of": None, "dataloader_pin_memory": device.type == "cuda"}
    try:
        config = kind(**usual | algo.trainer_args | own)
    except (TypeError, ValueError) as error:
        raise LabError(f"TRL refuses the settings: {first_line(error)}") from error
    if is_deepspeed_zero3_enabled():
        raise LabError(
            "ZeRO-3 would split the models that only the first process loads, to judge and to"
            " export. Use FSDP or ZeRO-2, or RobustDPOTrainer in a script of your own."
        )
    if device.type == "cuda" and processes.count() == 1:  # a Trainer would take every GPU
        torch.cuda.set_device(device.index or 0)
        config._n_gpu, config._setup_devices = 1, device
        config.distributed_state.device = device
    return config


def make_trainer(
    algo: ChatAlgo, config: Any, rows: Dataset, groups: np.ndarray, denoiser: Denoiser
) -> Any:
    disable_progress_bars()
    whole, dpo = algo.lora_rank is None, isinstance(algo, DPO)
    with hub.float32_weights(whole), Stream(config.seed).initialising():
        model = algo.load()
        # TRL would load it by the name in its config, and so without the start's adapters.
        reference = {"ref_model": algo.load()} if whole and dpo else {}
    try:
        trainer: Any = (RunDPOTrainer if dpo else RunRewardTrainer)(
            model.requires_grad_(True),
            args=config,
            train_dataset=rows,
            processing_class=algo.tokenizer,
            peft_config=algo.lora(model),
            denoiser=denoiser,
            **reference,
        )
    except ValueError as error:
        raise LabError(f"TRL cannot train {algo.start.name} so: {first_line(error)}") from error
    kept = trainer.train_dataset[ROW][:]
    updates = math.ceil(len(kept) / algo.batch_size)
    if config.max_steps < 0:
        votes = len(kept if algo.mend_texts else rows)
        trainer.args.max_steps = math.ceil(algo.epochs * math.ceil(votes / algo.batch_size))
    trainer.order = Order(groups[kept], config.seed, lambda: trainer.state.global_step // updates)
    trainer.remove_callback(PrinterCallback)
    for network in filter(None, [trainer.model, getattr(trainer, "ref_model", None)]):
        compute_repeats_once(network)
    return trainer


def compute_repeats_once(model: nn.Module) -> None:
    """In a training batch, where several votes can be on one response. Losses stay the same."""
    places: list[Tensor] = []

    def shrink(_: nn.Module, args: Any, inputs: dict[str, Any]) -> Any:
        places.clear()
        if inputs.get("use_cache") is not False or "input_ids" not in inputs:
            return None
        rows = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
        distinct, inverse = torch.cat([*rows.values()], 1).unique(dim=0, return_inverse=True)
        places.append(inverse)
        pieces = distinct.split([value.shape[1] for value in rows.values()], 1)
        return args, inputs | {n: x.contiguous() for n, x in zip(rows, pieces, strict=True)}

    def expand(_: nn.Module, __: Any, output: Any) -> None:
        for name, value in output.items() if places else ():
            if torch.is_tensor(value) and value.ndim:
                output[name] = value[places[0]]

    model.register_forward_pre_hook(shrink, with_kwargs=True)
    model.register_forward_hook(expand)
