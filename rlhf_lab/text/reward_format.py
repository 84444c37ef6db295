"""How a reward model reads a prompt and its response: in training, as a judge, and once exported.

| Format | Is | For |
| --- | --- | --- |
| `plain` | prompt and response in a row, and no special token, as in TRL's GRPO | a new model |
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
from rlhf_lab.text import hub, templates
from rlhf_lab.text.chat import (
    UNSPACED,
    Content,
    as_text,
    clipped,
    in_a_row,
    latest_messages,
    latest_turns,
    rendered,
)

Format = Literal["auto", "plain", "chat", "text", "pair"]

# `as_text` in Jinja, for a list of messages called `turns`.
TRANSCRIPT = (
    "{% for turn in turns %}{{ turn.role + ': ' if turns | length > 1 }}{{ turn.content }}"
    "{{ '\\n\\n' if not loop.last }}{% endfor %}"
)
# `in_a_row` in Jinja.
IN_A_ROW = (
    "{% if messages | length == 2 %}{% set a, b = messages | map(attribute='content') %}"
    "{% set seam = a[-1:] + b[:1] %}"
    f"{{{{ a }}}}{{{{ ' ' if seam | length == 2 and seam.isalnum() and seam < {UNSPACED!a} }}}}"
    f"{{{{ b }}}}{{% else %}}{{% set turns = messages %}}{TRANSCRIPT}{{% endif %}}"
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
        kind: The format. "auto": the `reward_format` in the model's config.json, or else one of the
            last three above. None: `plain`, unless it is a reward model already.
        max_tokens: The most to read, if that is fewer than the model takes.
        new: The model is yet to be trained, so its tokenizer may be set up to suit other programs.
        tokenizer_name: Where its tokenizer is, if that is elsewhere.
        mend: False: text that has been through the template goes through it again.
    """

    def __init__(
        self,
        name: str,
        kind: Format | None = "auto",
        max_tokens: int | None = None,
        new: bool = False,
        tokenizer_name: str | None = None,
        mend: bool = True,
    ) -> None:
        self.mend = mend
        config, self.tokenizer = hub.load_config(name), hub.load_tokenizer(tokenizer_name or name)
        if kind is None:  # an encoder-decoder finds its output at the end token
            kind = "auto" if _is_reward_model(config) or config.is_encoder_decoder else "plain"
        self.kind = _usual_format(name, config, self.tokenizer) if kind == "auto" else kind
        if self.kind not in ("plain", "text", "pair") and not (
            self.kind == "chat" and self.tokenizer.chat_template
        ):
            raise LabError(
                f"{name} cannot read the format {self.kind!r}. Use plain, text, pair or, where "
                "there is a chat template, chat."
            )
        self.portable = new and kind != "pair"  # whether TRL can give it the tokens that we do
        if self.portable:
            self.tokenizer = _portable(self.tokenizer, self.kind, _is_decoder(config))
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

    def as_read(self, prompt: Content, response: Content) -> str:
        """Before any cut, in any format but `pair`."""
        if self.kind == "plain":
            return in_a_row(prompt, response)
        if self.kind == "chat" and self.mend:
            return templates.exchange(self.tokenizer, prompt, response)
        return rendered(self.tokenizer, prompt, response, self.kind == "chat")

    def _ids(self, prompt: Content, response: Content) -> list[int]:
        text, framed = self.as_read(prompt, response), self.kind == "text"
        return self.tokenizer(text, add_special_tokens=framed, verbose=False).input_ids

    def _shortened(self, prompt: Content, response: Content) -> list[int]:
        """The texts are cut and not the tokens, so that the template's end stays."""

        def fits(prompt: Any, response: Content = response, room: int = self.limit) -> bool:
            return len(self._ids(prompt, response)) <= room

        latest: Callable[..., Content] = (
            latest_turns if isinstance(prompt, str) else latest_messages
        )
        kept = latest(prompt, lambda rest: fits(rest) or fits(rest, "", self.limit // 2))
        if self.kind == "plain":  # which has no template, so cutting tokens is safe, and quicker
            ids = self._ids(kept, response)
            asked = len(hub.common_start(self._ids(kept, ""), ids))
            room = max(self.limit - (len(ids) - asked), self.limit // 2)
            return (ids[: min(asked, room)] + ids[asked:])[: self.limit]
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
    if own := getattr(config, "reward_format", None):
        return own
    if is_old_export(name):
        return "pair"
    if tokenizer.chat_template:  # an adapter has no config.json, but our template marks `plain`
        return "plain" if tokenizer.chat_template == IN_A_ROW else "chat"
    return "text" if _is_decoder(config) else "pair"


def _is_decoder(config: Any) -> bool:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    kind = type(config)  # BERT has both heads
    causal = kind in MODEL_FOR_CAUSAL_LM_MAPPING and kind not in MODEL_FOR_MASKED_LM_MAPPING
    return causal and not config.is_encoder_decoder


def _is_reward_model(config: Any) -> bool:
    classifies = any(name.endswith("SequenceClassification") for name in config.architectures or ())
    return classifies and config.num_labels == 1


def _portable(shared: Any, kind: str, decoder: bool) -> Any:
    """A copy with which TRL and `pipeline` reach the tokens that we read."""
    tokenizer = _unframed(shared) if kind == "plain" else copy.deepcopy(shared)
    # TRL passes no token types, and its chats could not have any.
    names = tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.init_kwargs["model_input_names"] = names  # or they are not saved
    tokenizer.eos_token = tokenizer.eos_token or tokenizer.sep_token
    if kind == "text" or (kind == "plain" and decoder):
        # `RewardTrainer` adds the end token and `GRPOTrainer` does not. As padding, it is skipped.
        tokenizer.pad_token = tokenizer.eos_token
    if kind == "plain":
        tokenizer.chat_template = IN_A_ROW
    elif kind == "text":
        tokenizer.chat_template = _template(tokenizer, "messages") + "{{ eos_token }}"
    elif kind == "pair":
        tokenizer.chat_template = _template(tokenizer, "messages[:-1]", "messages[-1:]")
    return tokenizer


def _unframed(shared: Any) -> Any:
    """A copy that adds no special tokens. Its own class would bring them back on loading."""
    from tokenizers import processors
    from transformers import PreTrainedTokenizerFast

    backend = copy.deepcopy(shared.backend_tokenizer)
    backend.post_processor = processors.TemplateProcessing("$A", "$A $B")
    backend.no_padding()
    backend.no_truncation()
    settings = shared.special_tokens_map | {"model_max_length": shared.model_max_length}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **settings)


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
