"""How a reward model reads a prompt and its response: in training, as a judge, and once exported.

| Format | Is | For |
| --- | --- | --- |
| `chat` | the chat template | a model that has one |
| `text` | prompt, response and end token in a row, as in TRL's `RewardTrainer` | other decoders |
| `pair` | `tokenizer(prompt, response)` | encoders |
"""

import copy
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Literal

from rlhf_lab.core.errors import LabError
from rlhf_lab.migrations.exports import is_old_export
from rlhf_lab.text import hub
from rlhf_lab.text.chat import (
    Content,
    as_text,
    clipped,
    latest_messages,
    latest_turns,
    rendered,
)

Format = Literal["auto", "chat", "text", "pair"]

# `as_text` in Jinja, for a list of messages called `turns`.
TRANSCRIPT = (
    "{% for turn in turns %}{{ turn.role + ': ' if turns | length > 1 }}{{ turn.content }}"
    "{{ '\\n\\n' if not loop.last }}{% endfor %}"
)


class RewardFormat:
    """Turns prompts and responses, each a text or a list of messages, into a reward model's tokens.

    Example:
        ```python
        reading = RewardFormat("HuggingFaceTB/SmolLM2-135M-Instruct")
        encoded, cut = reading.tokenise(["What is 2+2"], ["4"])
        ```

    Args:
        name: A Hugging Face model, or a folder.
        kind: The format. "auto": the `reward_format` in the model's config.json, or else by the
            table above.
        max_tokens: The most to read, if that is fewer than the model takes.
        new: The model is yet to be trained, so its tokenizer may be set up to suit other programs.
    """

    def __init__(
        self, name: str, kind: Format = "auto", max_tokens: int | None = None, new: bool = False
    ) -> None:
        config, self.tokenizer = hub.load_config(name), hub.load_tokenizer(name)
        self.kind = _usual_format(name, config, self.tokenizer) if kind == "auto" else kind
        if self.kind not in ("text", "pair") and not (
            self.kind == "chat" and self.tokenizer.chat_template
        ):
            raise LabError(
                f"{name} cannot read the format {self.kind!r}. Use text, pair or, where there is a "
                "chat template, chat."
            )
        self.portable = new and kind != "pair"  # whether TRL can give it the tokens that we do
        if self.portable:
            self.tokenizer = _portable(self.tokenizer, self.kind)
        room = hub.context_size(config, self.tokenizer)
        self.limit = min(max_tokens or room, room)

    def tokenise(
        self, prompts: Sequence[Content], responses: Sequence[Content]
    ) -> tuple[Any, list[bool]]:
        """The tokens of each pair, and whether it is too long.

        A conversation then loses its oldest turns, down to half of the room. After that, the longer
        of the prompt and the response loses its end.
        """
        if self.kind == "pair":
            texts = ([as_text(one) for one in part] for part in (prompts, responses))
            return tokenise(self.tokenizer, self.limit, *texts)
        rows = [self._ids(*pair) for pair in zip(prompts, responses, strict=True)]
        long = [len(row) > self.limit for row in rows]
        for at in (at for at, cut in enumerate(long) if cut):
            rows[at] = self._shortened(prompts[at], responses[at])
        return {"input_ids": rows, "attention_mask": [[1] * len(row) for row in rows]}, long

    def _ids(self, prompt: Content, response: Content) -> list[int]:
        chat = self.kind == "chat"
        text = rendered(self.tokenizer, prompt, response, chat)
        return self.tokenizer(text, add_special_tokens=not chat, verbose=False).input_ids

    def _shortened(self, prompt: Content, response: Content) -> list[int]:
        """The texts are cut and not the tokens, so that the template's end stays."""

        def fits(prompt: Any, response: Content = response, room: int = self.limit) -> bool:
            return len(self._ids(prompt, response)) <= room

        latest: Callable[..., Content] = (
            latest_turns if isinstance(prompt, str) else latest_messages
        )
        kept = latest(prompt, lambda rest: fits(rest) or fits(rest, "", self.limit // 2))
        if not fits(clipped(kept, 0), "", self.limit // 2):  # the template alone fills the room
            return self._ids(kept, response)[-self.limit :]
        sizes = range(1, 1 + max(len(as_text(kept)), len(as_text(response))))
        most = bisect_left(
            sizes, True, key=lambda size: not fits(clipped(kept, size), clipped(response, size))
        )
        return self._ids(clipped(kept, most), clipped(response, most))[-self.limit :]


def tokenise(
    tokenizer: Any, limit: int, prompts: Sequence[str], responses: Sequence[str]
) -> tuple[Any, list[bool]]:
    """`RewardFormat.tokenise`, for the format `pair`."""

    def length(text: str) -> int:
        return len(tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def shortened(prompt: str, response: str) -> str:
        room = limit - tokenizer.num_special_tokens_to_add(pair=True)
        room = max(room - length(response), room // 2)
        return latest_turns(prompt, lambda rest: length(rest) <= room)

    whole = tokenizer(list(prompts), list(responses), verbose=False)
    if not any(long := [len(row) > limit for row in whole["input_ids"]]):
        return whole, long
    kept = [
        shortened(p, r) if cut else p for p, r, cut in zip(prompts, responses, long, strict=True)
    ]
    return tokenizer(kept, list(responses), truncation=True, max_length=limit), long


def _usual_format(name: str, config: Any, tokenizer: Any) -> str:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    if own := getattr(config, "reward_format", None):
        return own
    if is_old_export(name):
        return "pair"
    if tokenizer.chat_template:
        return "chat"
    kind = type(config)  # BERT has both heads
    decoder = kind in MODEL_FOR_CAUSAL_LM_MAPPING and kind not in MODEL_FOR_MASKED_LM_MAPPING
    return "text" if decoder and not config.is_encoder_decoder else "pair"


def _portable(shared: Any, kind: str) -> Any:
    """A copy with which TRL and `pipeline` reach the tokens that we read."""
    tokenizer = copy.deepcopy(shared)
    # TRL passes no token types, and its chats could not have any.
    names = tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.init_kwargs["model_input_names"] = names  # or they are not saved
    tokenizer.eos_token = tokenizer.eos_token or tokenizer.sep_token
    if kind == "text":
        # `RewardTrainer` adds the end token and `GRPOTrainer` does not. As padding, it is skipped.
        tokenizer.pad_token = tokenizer.eos_token
        tokenizer.chat_template = _template(tokenizer, "messages") + "{{ eos_token }}"
    elif kind == "pair":
        tokenizer.chat_template = _template(tokenizer, "messages[:-1]", "messages[-1:]")
    return tokenizer


def _template(tokenizer: Any, *parts: str) -> str:
    """Transcripts of these messages, among the special tokens that the tokenizer would add."""
    probe, pieces = tokenizer(*["a"] * len(parts)), []
    for part, run in groupby(
        zip(probe.sequence_ids(), probe.tokens(), strict=True), lambda x: x[0]
    ):
        if part is None:
            pieces += [f"{{{{ {token!r} }}}}" for _, token in run]
        else:
            pieces.append(f"{{% set turns = {parts[part]} %}}{TRANSCRIPT}")
    return "".join(pieces)
