"""Chat templates on real data: text that has been through one already, and what one leaves out."""

import re
from contextlib import suppress
from functools import lru_cache
from os.path import commonprefix
from typing import Any, NamedTuple

from rlhf_lab.core.errors import LabError
from rlhf_lab.text.chat import (
    Content,
    Message,
    apply_template,
    as_messages,
    as_text,
    rendered,
    with_template,
)

SLOT = "\ue000"  # stands for a message's text; a private-use character
THOUGHT = re.compile(r"</?(?:think|thinking|thought|reasoning)>|\[/?THINK\]")
# How the commonest templates open a conversation.
MARKUP = re.compile(
    r"\s*(<s>|<bos>|<\|begin_of_text\|>)?\s*"
    r"(<\|(im_start|start_header_id|start_of_role|system|user)\|>|\[INST\]|<start_of_turn>)"
)
FIELDS = {"tools": "tools", "tool_calls": "tool calls", "function_call": "tool calls"}
REASONING = dict.fromkeys(("reasoning", "reasoning_content", "thinking"), "reasoning")


class Marks(NamedTuple):
    """What a template writes around the messages."""

    start: str  # the start token, if it writes one
    openings: tuple[str, ...]  # what may come next
    user: str  # before a later question
    handover: str  # after the last question, to ask for a reply
    between: str  # the same before a given reply, where that cannot follow on from `handover`
    boundary: str  # what those two start with, without white space
    ending: str  # after the last reply


def opening(tokenizer: Any, prompt: Content) -> str:
    """`with_template`, but a text that has the template's markers does not get them again."""
    if (marks := _marks(tokenizer)) is None or (text := _templated(marks, prompt)) is None:
        return with_template(tokenizer, as_messages(prompt, "user"))
    return text if _reply_begun(marks, _last_turn(marks, text)) else _ended(text, marks.handover)


def exchange(tokenizer: Any, prompt: Content, response: Content) -> str:
    """`rendered`, likewise."""
    if (marks := _marks(tokenizer)) is None:
        return rendered(tokenizer, prompt, response)
    if (text := _templated(marks, prompt)) is None:
        end = marks.ending.strip()
        if isinstance(response, str) and end and response.rstrip().endswith(end):
            response = response.rstrip().removesuffix(end)
        return rendered(tokenizer, prompt, response)
    reply, turn = as_text(response), _last_turn(marks, text)
    # Files part the two before the assistant's marker, after it, or before its line break.
    marker_in_reply = marks.boundary not in turn and marks.boundary in turn + _squeezed(reply)
    if not (
        marker_in_reply
        or _reply_begun(marks, turn)
        or (marks.boundary in turn and reply[:1].isspace())
    ):
        text = _ended(text, marks.between)
    return _ended(text + reply, marks.ending)


def with_reasoning(tokenizer: Any, prompt: Content, response: Content) -> str:
    """`exchange`, with the reply's reasoning, which templates strip from a finished turn."""
    text, (*earlier, last) = exchange(tokenizer, prompt, response), _reply(response)
    if not THOUGHT.search(last["content"]) or _holds(text, last["content"]):
        return text
    before, slot, after = rendered(
        tokenizer, prompt, [*earlier, last | {"content": SLOT}]
    ).rpartition(SLOT)
    has_its_own = before.rstrip().endswith("</think>")
    return before + last["content"] + after if slot and not has_its_own else text


def left_out(tokenizer: Any, prompt: Content, response: Content, text: str) -> set[str]:
    """What `text` lacks of them, in words. Earlier turns are meant to lose their reasoning."""
    asked, reply = as_messages(prompt, "user"), _reply(response)
    lost: set[str] = set()
    if (marks := _marks(tokenizer)) and _templated(marks, prompt) is not None:
        return lost
    for message in asked + reply:
        if not _holds(text, THOUGHT.split(message["content"])[-1]):
            lost.add(f"the {message['role']}'s text")
    if not lost and not all(_holds(text, message["content"]) for message in reply):
        lost.add("reasoning")
    for key, name in (FIELDS | REASONING).items():
        if any(message.get(key) for message in reply + asked * (key in FIELDS)):
            with suppress(LabError):  # a template that fails without it reads it
                without = _without(asked, key), _without(reply, key)
                if rendered(tokenizer, *without) == rendered(tokenizer, asked, reply):
                    lost.add(name)
    return lost


def has_other_markup(tokenizer: Any, prompt: Content) -> bool:
    """Whether it has been through another model's template."""
    if not (isinstance(prompt, str) and MARKUP.match(prompt) and (marks := _marks(tokenizer))):
        return False
    return _templated(marks, prompt) is None


@lru_cache(8)
def _marks(tokenizer: Any) -> Marks | None:
    """Found by trying the template. None where it refuses that, or rewrites a message's text."""

    def around(*roles: str, **options: bool) -> list[str]:
        messages = [{"role": role, "content": SLOT} for role in roles]
        return apply_template(tokenizer, messages, **options).split(SLOT)

    try:
        first, handover = around("user", add_generation_prompt=True)
        _, between, ending = around("user", "assistant")
        _, _, again, _ = around("user", "assistant", "user")
    except (LabError, ValueError):
        return None
    end, again = ending.strip(), again.strip()
    heads = [again.removeprefix(end) if again.startswith(end) else again.splitlines()[-1], first]
    with suppress(LabError):
        heads.append(around("system", "user")[0])
    start = tokenizer.bos_token or ""
    heads = [head.strip().removeprefix(start).strip().partition("\n")[0] for head in heads]
    boundary = _squeezed(commonprefix([handover, between]))  # noqa: RUF071
    between = handover if between.startswith(handover) else between
    start *= first.startswith(start)
    return Marks(start, tuple(filter(None, heads)), heads[0], handover, between, boundary, ending)


def _templated(marks: Marks, prompt: Content) -> str | None:
    """The prompt, with the start token that files often lack; None if it has no markers."""
    if not isinstance(prompt, str):
        return None
    text = prompt.lstrip().removeprefix(marks.start)
    return marks.start + text if text.lstrip().startswith(marks.openings) else None


def _last_turn(marks: Marks, text: str) -> str:
    return _squeezed(text.rpartition(marks.user)[2] if marks.user else text)


def _reply_begun(marks: Marks, turn: str) -> bool:
    return marks.boundary in turn and not turn.endswith(marks.boundary)


def _ended(text: str, tail: str) -> str:
    """With as much of the tail as it lacks."""
    kept, core = text.rstrip(), tail.strip()
    for size in range(len(core), min(2, len(core) - 1), -1):  # two characters can match by chance
        if size and kept.endswith(core[:size]):
            return kept + tail.lstrip()[size:]
    return text + tail


def _reply(response: Content) -> list[Message]:
    return as_messages(response or "", "assistant")


def _without(messages: list[Message], key: str) -> list[Message]:
    kept = [{name: value for name, value in one.items() if name != key} for one in messages]
    return [one for one in kept if one["content"] or one["role"] != "system" or len(one) > 2]


def _holds(text: str, content: str) -> bool:
    """Templates trim white space, and may spell the tags around reasoning in their own way."""
    return content in text or all(
        _squeezed(piece) in _squeezed(text) for piece in THOUGHT.split(content)
    )


def _squeezed(text: str) -> str:
    return "".join(text.split())
