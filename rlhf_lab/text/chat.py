"""Conversations: lists of messages, and their plain transcripts for models with no template."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from rlhf_lab.core.errors import LabError, first_line

Message = dict[str, Any]  # a role, its content as text, and any other fields
Content = str | list[Message]

# What chat templates show a model. Other fields, such as a rating, could give the label away.
SPOKEN = "name", "reasoning", "reasoning_content", "thinking", "refusal"
SPOKEN_OF_TOOLS = "tools", "tool_calls", "function_call"
CHAT = b"\xfe"  # marks a conversation among texts, since it never occurs in UTF-8
UNSPACED = "\u2e80"  # from here on are Chinese and Japanese, which part no words by spaces
TURN = re.compile(r"(?<=\n\n)(?=(?:Human|User|Assistant|user|assistant|tool|function):)")


def as_text(content: Content) -> str:
    """A lone message needs no role."""
    if isinstance(content, str):
        return content
    if len(content) == 1:
        return _shown_text(content[0])
    return "\n\n".join(f"{message['role']}: {_shown_text(message)}" for message in content)


def as_messages(content: Content, role: str) -> list[Message]:
    """An empty prompt is no message, but an empty answer is one."""
    if isinstance(content, list):
        return content
    return [{"role": role, "content": content}] if content or role == "assistant" else []


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(one, dict) and "role" in one for one in value)


def as_bytes(content: Content, errors: str = "surrogatepass") -> bytes:
    if isinstance(content, str) or not content:
        return as_text(content).encode(errors=errors)
    return CHAT + json.dumps(content, ensure_ascii=False).encode(errors=errors)


def from_bytes(stored: bytes, errors: str = "surrogatepass") -> Content:
    text = stored.removeprefix(CHAT).decode(errors=errors)
    return json.loads(text) if stored.startswith(CHAT) else text


def with_template(tokenizer: Any, prompt: Sequence[Message], use: bool = True) -> str:
    """Up to where the assistant's answer starts, as the model was trained to see it."""
    if not (use and tokenizer.chat_template):
        return "".join(f"{one['role']}: {_shown_text(one)}\n\n" for one in prompt) + "assistant:"
    messages = prompt or [{"role": "user", "content": ""}]
    return apply_template(tokenizer, messages, add_generation_prompt=True)


def rendered(tokenizer: Any, prompt: Content, response: Content, use: bool = True) -> str:
    """A prompt and its response as one text, as a reward model reads them.

    With a chat template, the text has all its special tokens. Without one, it follows TRL: the
    two in a row, and then the end token. A space parts them, if nothing else does.
    """
    messages = as_messages(prompt, "user") + as_messages(response, "assistant")
    if use and tokenizer.chat_template:
        return apply_template(tokenizer, messages)
    if isinstance(prompt, str) and isinstance(response, str):
        text = prompt + " " * bool(re.fullmatch(r"\S\S", prompt[-1:] + response[:1])) + response
    else:
        text = as_text(messages)
    return text.removesuffix(end := tokenizer.eos_token or "") + end


def in_a_row(prompt: Content, response: Content) -> str:
    """The two as TRL joins strings, but two words stay apart. A longer chat is a transcript."""
    messages = as_messages(prompt, "user") + as_messages(response, "assistant")
    if len(messages) != 2:
        return as_text(messages)
    first, second = map(_shown_text, messages)
    seam = first[-1:] + second[:1]
    return first + " " * (len(seam) == 2 and seam.isalnum() and seam < UNSPACED) + second


def apply_template(tokenizer: Any, messages: Sequence[Message], **options: Any) -> str:
    from jinja2 import TemplateError

    turns, tools = without_tools(messages)
    try:
        return tokenizer.apply_chat_template(turns, tools=tools, tokenize=False, **options)
    except (TemplateError, TypeError) as error:
        raise LabError(
            f"{tokenizer.name_or_path}'s chat template refuses a conversation: {first_line(error)}"
        ) from error


def clipped(content: Content, size: int) -> Content:
    """The first so many characters of a text, or of each message."""
    if isinstance(content, str):
        return content[:size]
    return [message | {"content": message["content"][:size]} for message in content]


def without_tools(prompt: Sequence[Message]) -> tuple[list[Message], Any]:
    """We keep a prompt's tools in its system message, while templates take them apart."""
    if not prompt or "tools" not in prompt[0]:
        return list(prompt), None
    first = dict(prompt[0])
    tools = first.pop("tools")
    return [first] * bool(first["content"]) + list(prompt[1:]), tools


def latest_turns(text: str, fits: Callable[[str], bool]) -> str:
    """A transcript less its oldest turns, until it fits. Its last question always stays.

    A system prompt is the last to go. A text that has no turns is left as it is.
    """
    if fits(text):
        return text
    turns = TURN.split(text)
    system = turns.pop(0) if text.startswith("system:") and len(turns) > 1 else ""
    questions = [at for at, turn in enumerate(turns) if turn.startswith(("Human", "User", "user"))]
    first = bisect_left(questions, True, key=lambda at: fits(system + "".join(turns[at:])))
    if first < len(questions):
        return system + "".join(turns[questions[first] :])
    return "".join(turns[questions[-1] :]) if questions else text


def latest_messages(prompt: list[Message], fits: Callable[[list[Message]], bool]) -> list[Message]:
    """The same for messages, of which the system's always stay."""
    system = [message for message in prompt[:1] if message["role"] == "system"]
    questions = (at for at, message in enumerate(prompt) if message["role"] == "user")
    kept = prompt
    for at in questions:
        if fits(kept):
            break
        kept = system + prompt[at:]
    return kept


def _shown_text(message: Message) -> str:
    if len(message) == 2:
        return message["content"]
    rest = {key: message[key] for key in SPOKEN + SPOKEN_OF_TOOLS if message.get(key)}
    shown = json.dumps(rest, ensure_ascii=False, sort_keys=True) if rest else ""
    return "\n".join(filter(None, [message["content"], shown]))
