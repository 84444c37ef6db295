"""How a chat model reads a prompt and the responses to compare, and writes its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from rlhf_lab.text import hub, templates
from rlhf_lab.text.chat import (
    Content,
    as_messages,
    latest_messages,
    latest_turns,
    rendered,
    with_template,
)


class Side(NamedTuple):
    """The tokens of a prompt and of one response, and whether either was cut."""

    prompt: list[int]
    response: list[int]
    cut: bool


def prompt_ids(tokenizer: Any, prompt: Content, room: int, mend: bool = True) -> list[int]:
    """Up to where the reply starts. The oldest turns go first, and then the prompt's start."""
    ids = _opening(tokenizer, _latest(tokenizer, prompt, room, mend), mend)
    return ids[-room:] or [tokenizer.eos_token_id]


def sides(
    tokenizer: Any, prompt: Content, responses: Sequence[Content], limit: int, mend: bool = True
) -> list[Side]:
    """The prompt gets what its longest response leaves, but at least half of the limit."""

    def parted(prompt: Content) -> tuple[list[int], list[list[int]]]:
        whole = [_ids(tokenizer, as_read(tokenizer, prompt, one, mend)) for one in responses]
        # A token can span the prompt's end, and a template can write that end in two ways.
        shared = list(hub.common_start(_opening(tokenizer, prompt, mend), *whole))
        return shared, [ids[len(shared) :] for ids in whole]

    asked, answers = parted(prompt)
    room = max(limit - max(map(len, answers)), (limit + 1) // 2)
    if long := len(asked) > room:
        asked, answers = parted(_latest(tokenizer, prompt, room, mend))
    asked = asked[-room:] or [tokenizer.eos_token_id]
    left = limit - len(asked)
    return [Side(asked, ids[:left], long or len(ids) > left) for ids in answers]


def as_read(tokenizer: Any, prompt: Content, response: Content, mend: bool = True) -> str:
    """Before any cut. Without `mend`, it is whatever the template makes of them."""
    lay_out = templates.with_reasoning if mend and tokenizer.chat_template else rendered
    return lay_out(tokenizer, prompt, response)


def clear_generation(model: Any, tokenizer: Any) -> Any:
    """Leaves the model's generation config only its special tokens. Returns the one that it had.

    Beams, penalties and the like would change the distribution that KL is measured on, and
    transformers refuses to save many combinations that it loads.
    """
    own = model.generation_config
    ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
    own.eos_token_id = [
        end for end in dict.fromkeys([*ends, tokenizer.eos_token_id]) if end is not None
    ]
    own.pad_token_id = hub.padding_id(tokenizer)
    tokens = "bos_token_id", "eos_token_id", "pad_token_id"
    model.generation_config = type(own)(**{name: getattr(own, name) for name in tokens})
    return own


@torch.no_grad()
def write(
    model: Any,
    tokenizer: Any,
    prompts: list[list[int]],
    length: int,
    temperature: float,
    seed: int | None,
) -> list[list[int]]:
    """A reply to each prompt, with its end token if it has one. Without a seed it is greedy.

    The model must have been through `clear_generation`.
    """
    ids, mask = hub.pad(prompts, model.device, left=True, filler=hub.padding_id(tokenizer) or 0)
    own = model.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])} - {None}
    sampling = {"temperature": temperature, "top_k": 0}
    with torch.random.fork_rng([ids.device] * ids.is_cuda), hub.quiet():
        torch.manual_seed(seed or 0)
        written = model.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=length,
            eos_token_id=sorted(ends),
            pad_token_id=hub.padding_id(tokenizer),
            use_cache=True,
            do_sample=seed is not None,
            **({} if seed is None else sampling),
        )
    return [
        row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)]
        for row in written[:, ids.shape[1] :].tolist()
    ]


def _latest(tokenizer: Any, prompt: Content, room: int, mend: bool) -> Content:
    def fits(rest: Content) -> bool:
        return len(_opening(tokenizer, rest, mend)) <= room

    return latest_turns(prompt, fits) if isinstance(prompt, str) else latest_messages(prompt, fits)


def _opening(tokenizer: Any, prompt: Content, mend: bool) -> list[int]:
    if tokenizer.chat_template and mend:
        prompt = templates.opening(tokenizer, prompt)
    elif tokenizer.chat_template or isinstance(prompt, list):
        prompt = with_template(tokenizer, as_messages(prompt, "user"))
    return _ids(tokenizer, prompt)


def _ids(tokenizer: Any, text: str) -> list[int]:
    """A template writes the special tokens itself."""
    return tokenizer(text, add_special_tokens=not tokenizer.chat_template, verbose=False).input_ids
