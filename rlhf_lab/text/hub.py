"""Loads Hugging Face models, by name or from a folder."""

import functools
import hashlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rlhf_lab.core.errors import LabError, first_line

log = logging.getLogger(__name__)

_bfloat16 = ContextVar("bfloat16", default=False)


@contextmanager
def in_bfloat16(enabled: bool) -> Iterator[None]:
    """Meanwhile, models are loaded in it and compute in it. All that is outside them does not."""
    token = _bfloat16.set(enabled)
    try:
        yield
    finally:
        _bfloat16.reset(token)


def float32_weights(needed: bool = True) -> AbstractContextManager[None]:
    """Around the loading of a model to train, since bfloat16 would round its updates away."""
    return in_bfloat16(_bfloat16.get() and not needed)


def precision(model: Any) -> AbstractContextManager[Any]:
    """Around each call of a model."""
    return torch.autocast(model.device.type, torch.bfloat16) if _bfloat16.get() else nullcontext()


@functools.cache
def load_tokenizer(name: str, words: bool = False) -> Any:
    """`words`: for sentences that are already split. Shared, so leave its settings alone."""
    with loading(name) as transformers:
        options = {"add_prefix_space": True} if words else {}
        return transformers.AutoTokenizer.from_pretrained(at_home(name), **options)


def load_config(name: str) -> Any:
    with loading(name) as transformers:
        return transformers.AutoConfig.from_pretrained(at_home(name))


def load_model(name: str, kind: str, **changes: Any) -> Any:
    """`kind` names an auto class. The model is frozen, and has no dropout."""
    model, missing = load_incomplete(name, kind, **changes)
    if needed := sorted(key for key in missing if "pooler" not in key):
        raise LabError(f"{name} was not trained for this use ({kind}): it has no {needed[0]}.")
    return model


def load_incomplete(name: str, kind: str, **changes: Any) -> tuple[Any, set[str]]:
    """The same, with the names of the weights that had to be made up."""
    dtype = torch.bfloat16 if _bfloat16.get() else torch.float32
    with loading(name) as transformers:
        model, report = getattr(transformers, kind).from_pretrained(
            at_home(name), dtype=dtype, output_loading_info=True, **changes
        )
    if getattr(config := model.config.get_text_config(), "output_router_logits", False):
        config.output_router_logits = False  # `generate` fails with it, and TRL asks for its own
    return model.eval().requires_grad_(False), set(report["missing_keys"])


def has_file(name: str, file: str) -> bool:
    with suppress(LabError), loading(name) as transformers:  # loading it will say what is wrong
        return bool(transformers.utils.cached_file(at_home(name), file))
    return False


def version(name: str) -> str:
    """Changes when the model or its precision does, so that nothing cached for it goes stale."""
    return _revision(name) + ("/bfloat16" if _bfloat16.get() else "")


def at_home(name: str) -> str:
    return str(Path(name).expanduser()) if name.startswith("~") else name


def _revision(name: str) -> str:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        with loading(name) as transformers:
            folder = Path(transformers.utils.cached_file(name, "config.json")).parent
        return f"{name}@{folder.name}"
    files = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in folder.iterdir())
    return hashlib.sha256(repr((folder.resolve(), files)).encode()).hexdigest()


def context_size(config: Any, tokenizer: Any) -> int:
    """The most tokens that a model with this config takes."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 2**20
    return min(positions, tokenizer.model_max_length)


def padding_id(tokenizer: Any) -> int | None:
    return tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id


def save_trained_only(model: nn.Module) -> None:
    """Leave what is frozen out of the model's `state_dict`: it is loaded by name again."""
    parameters = model.named_parameters(remove_duplicate=False)
    frozen = [name for name, parameter in parameters if not parameter.requires_grad]

    def drop(_: nn.Module, state: dict[str, Tensor], prefix: str, __: Any) -> None:
        for name in frozen:
            del state[prefix + name]

    def restore(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        held = dict(module.named_parameters(remove_duplicate=False))
        state.update({prefix + name: held[name] for name in frozen})

    model.register_state_dict_post_hook(drop)
    model.register_load_state_dict_pre_hook(restore)


def whole_state(model: nn.Module) -> dict[str, Tensor]:
    """The `state_dict` with what `save_trained_only` leaves out."""
    parameters = model.named_parameters(remove_duplicate=False)
    return model.state_dict() | {name: parameter.detach() for name, parameter in parameters}


def pad(
    rows: Sequence[Sequence[int]], device: torch.device, left: bool = False, filler: int = 0
) -> tuple[Tensor, Tensor]:
    """Token ids, and a mask that is 1 where they are real."""
    width = max(map(len, rows))
    gaps = [[-1] * (width - len(row)) for row in rows]
    filled = [[*gap, *row] if left else [*row, *gap] for row, gap in zip(rows, gaps, strict=True)]
    ids = torch.tensor(filled, dtype=torch.long, device=device)
    return ids.masked_fill(ids < 0, filler), (ids >= 0).long()


def run_causal(model: Any, ids: Tensor, mask: Tensor, keep: int = 1, **options: Any) -> Any:
    """With logits for the last `keep` tokens. `mask` covers cached ones too, and may have gaps."""
    positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
    # As indices: given a count, the output layer gets a strided slice, and is many times slower.
    kept = torch.arange(ids.shape[1] - keep, ids.shape[1], device=ids.device)
    with precision(model):
        output = model(
            ids, attention_mask=mask, position_ids=positions, logits_to_keep=kept, **options
        )
    output.logits = output.logits[:, -keep:].float()  # some models keep them all
    return output


def run_classifier(model: Any, encoded: Any) -> Tensor:
    """[B, outputs], for a tokenizer's unpadded rows."""
    filler, rows = model.config.get_text_config().pad_token_id or 0, encoded["input_ids"]
    rows[:] = [row or [filler] for row in rows]
    batches, outputs = similar_lengths([len(row) for row in rows]), []
    for batch in batches:
        inputs = {
            key: pad([own[at] or [0] for at in batch], model.device, filler=filler * (own is rows))[
                0
            ]
            for key, own in encoded.items()
        }
        with precision(model):
            outputs.append(model(**inputs).logits.float())
    order = torch.tensor([at for batch in batches for at in batch], device=model.device)
    return torch.cat(outputs)[order.argsort()]


def in_batches(
    rows: Sequence[Sequence[int]], compute: Callable[[list[Sequence[int]]], Any], tokens: int = 2048
) -> list[Any]:
    """What `compute` gives for each row of tokens, which it gets among rows of similar length."""
    found: dict[int, Any] = {}
    for batch in similar_lengths([len(row) for row in rows], tokens):
        found |= zip(batch, compute([rows[at] for at in batch]), strict=True)
    return [found[at] for at in range(len(rows))]


def common_start(*rows: Sequence[int]) -> tuple[int, ...]:
    columns = zip(*rows, strict=False)
    return tuple(first for first, *_ in takewhile(lambda column: len(set(column)) == 1, columns))


def similar_lengths(lengths: Sequence[int], tokens: int = 2048) -> list[list[int]]:
    """Rows in batches that hold at most about `tokens` tokens, and waste few on padding."""
    batches: list[list[int]] = []
    padding = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        width = lengths[batches[-1][0]] if batches else 0
        padding += width - lengths[row]
        if not batches or width * (len(batches[-1]) + 1) > tokens or padding > tokens // 32:
            batches.append([])
            padding = 0
        batches[-1].append(row)
    return batches


@contextmanager
def quiet() -> Iterator[Any]:
    """Mutes transformers, which lists every weight that we have no use for. Yields the module."""
    import transformers

    chatter = transformers.logging
    level = chatter.get_verbosity()
    chatter.set_verbosity_error()
    if not sys.stderr.isatty():
        chatter.disable_progress_bar()
    try:
        yield transformers
    finally:
        chatter.set_verbosity(level)


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Whatever goes wrong meanwhile is said of this model. Yields transformers."""
    log.debug(f"Loading {name}.")
    try:
        with quiet() as transformers:
            yield transformers
    except (OSError, ValueError, RuntimeError, TypeError, KeyError, AssertionError) as error:
        raise LabError(
            f"The model {name} cannot be loaded: {first_line(error)} Check its name and the "
            "network, or name a folder that holds it."
        ) from error
