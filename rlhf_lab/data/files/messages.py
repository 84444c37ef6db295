"""A cell as text or as chat messages, and a prompt from the columns that make it up."""

import ast
import json
import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.records import as_json, excerpt
from rlhf_lab.data.files.tables import cell_text
from rlhf_lab.text.chat import SPOKEN_OF_TOOLS, Content, Message, as_messages, as_text

ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}  # ShareGPT's
ROLES |= {"model": "assistant", "bot": "assistant"}
SERIALISED = re.compile(r"""\s*(\[\s*)?\{\s*['"]""")
CHAT_KEYS = re.compile(r"""['"]role['"]\s*:|['"]from['"]\s*:\s*['"](human|gpt|system)['"]""")
CHAT_START = re.compile(r"""\s*\[\s*\{\s*['"](role|content|from)['"]""")
UNPARSED = ValueError, SyntaxError, TypeError, RecursionError, MemoryError


def parsed(value: Any) -> Any:
    """A list or dict that a CSV file holds as JSON, or as Python or NumPy print it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(*UNPARSED):
            return json.loads(value)
        with suppress(*UNPARSED):  # NumPy puts no commas between members
            return ast.literal_eval(re.sub(r"""(?<=[]}'"])\n (?=[\[{'"])""", ",", value.strip()))
    return value


def content_of(value: Any, where: str, indented: bool = False) -> Content:
    """Space around a text is dropped, but for the first line's indentation if it is `indented`."""
    if isinstance(value, str) and SERIALISED.match(value) and CHAT_KEYS.search(value):
        chat = parsed(value)
        if isinstance(chat, str) and CHAT_START.match(value):
            raise LabError(f"{where}: these chat messages are cut short or damaged: {value[:40]}")
        if _is_chat(chat):  # and not an answer in JSON that happens to have a role
            value = chat
    if isinstance(value, dict) and isinstance(value.get("messages"), list):  # OpenAI's input
        return with_system(content_of(value["messages"], where, indented), "", value.get("tools"))
    if isinstance(value, list | dict):
        messages = value if isinstance(value, list) else [value]
        return [_message(one, where, indented and one is messages[-1]) for one in messages]
    return trimmed(cell_text(value, where), indented)


def role_of(given: Any) -> str:
    """The usual roles as chat templates spell them, and others as they are."""
    role = str(given)
    plain = unicodedata.normalize("NFKC", role).strip(" .").lower()
    return plain if plain in ("system", "user", "assistant", "tool") else ROLES.get(plain, role)


def trimmed(text: str, indented: bool) -> str:
    """One leading space only parts a response from its prompt. More, or a tab, is indentation."""
    bare = text.strip()
    if not (indented and bare and text[0].isspace()):
        return bare
    indent = text[: text.index(bare[0])].rpartition("\n")[2]
    return bare if indent == " " else indent + bare


def history_of(value: Any, where: str) -> list[Message]:
    """Messages, or as LLaMA-Factory has it, pairs of a question and its answer."""
    turns = parsed(value)
    if isinstance(turns, list) and all(isinstance(t, list) and len(t) == 2 for t in turns):
        roles = "user", "assistant"
        turns = [{"role": r, "content": c} for t in turns for r, c in zip(roles, t, strict=True)]
    return as_messages(content_of(turns, where), "user")


def joined(pieces: Sequence[Content]) -> Content:
    """One after another, less repeats. Texts beside messages are the user's."""
    pieces = [piece for at, piece in enumerate(pieces) if piece and piece not in pieces[:at]]
    if all(isinstance(piece, str) for piece in pieces):
        return "\n\n".join(map(as_text, pieces))
    messages: list[Message] = []
    for piece in pieces:
        if isinstance(piece, str) and messages and messages[-1]["role"] == "user":
            if piece != (earlier := messages[-1]["content"]):
                messages[-1] = messages[-1] | {"content": f"{earlier}\n\n{piece}"}
        else:
            messages += as_messages(piece, "user")
    return messages


def with_system(prompt: Content, system: str, tools: Any) -> Content:
    """The tools go into the system message, so that a prompt is one list."""
    if not (system or (tools := parsed(tools))):
        return prompt
    messages = as_messages(prompt, "user")
    first: Message = {"role": "system", "content": system}
    if messages and messages[0]["role"] == "system":
        own, *messages = messages
        first = own | {"content": joined([system, own["content"]])}
    return [first | ({"tools": parsed(tools)} if parsed(tools) else {}), *messages]


def split_prompt(
    prompt: Content | None, a: Content, b: Content
) -> tuple[Content, Content, Content]:
    """Takes out of two responses the prompt that they repeat.

    With no `prompt`, that is whatever they both open with, as in TRL's implicit prompts.
    """
    if isinstance(prompt, list) and prompt and prompt[-1]["role"] == "assistant":
        answers = (as_messages(side, "assistant")[-1:] for side in (a, b))
        prompt = prompt[:-1] if prompt[-1:] in answers else prompt  # it holds one of them too
    if isinstance(a, list) and isinstance(b, list):
        shared = 0
        while shared < min(len(a), len(b)) - 1 and _alike(a[shared], b[shared]):
            shared += 1
        opening, prompt = a[:shared], prompt or ""
        within = as_text(prompt) in as_text(opening)
        if within or (opening and isinstance(prompt, list) and _alike(prompt[0], opening[0])):
            return opening, a[shared:], b[shared:]
        return joined([prompt, opening]), a[shared:], b[shared:]
    first, second = as_text(a), as_text(b)
    start = _shared_opening(first, second) if prompt is None else as_text(prompt)
    if not start or not (prompt is None or (_repeats(first, start) and _repeats(second, start))):
        return prompt or "", a, b
    first, second = (text[len(start) :] for text in (first, second))
    return prompt or start, trimmed(first.lstrip(" "), True), trimmed(second.lstrip(" "), True)


def _message(given: Any, where: str, indented: bool) -> Message:
    try:
        fields = {key: value for key, value in given.items() if value is not None}
        if "role" not in fields:
            role, content = fields.pop("from"), fields.pop("value", "")
        else:
            role, content = fields.pop("role"), fields.pop("content", "")
            if fields and given.keys().isdisjoint(["content", *SPOKEN_OF_TOOLS]):
                raise KeyError("content")  # its text is under some other name
        if isinstance(content, list):
            content = "\n".join(part["text"] for part in content)
    except (KeyError, TypeError, AttributeError) as error:
        raise LabError(
            f"{where}: expected text, or chat messages with a role and text as content, "
            f"not {excerpt(given)}."
        ) from error
    message = {"role": role_of(role), "content": trimmed(cell_text(content, where), indented)}
    return message | json.loads(as_json(fields)) if fields else message


def _is_chat(value: Any) -> bool:
    first = value[0] if isinstance(value, list) else value
    marks = {"role", "content"}, {"role", "tool_calls"}, {"from", "value"}, {"messages"}
    return isinstance(first, dict) and any(first.keys() >= keys for keys in marks)


def _alike(first: Message, second: Message) -> bool:
    return first["role"] == second["role"] and as_text([first]) == as_text([second])


def _repeats(response: str, prompt: str) -> bool:
    """Whether it opens with the prompt, which "History" and "Hi!" do not with "Hi"."""
    rest = response.removeprefix(prompt)
    return rest != response and (rest[:1].isspace() or not prompt[-1].isalnum())


def _shared_opening(a: str, b: str) -> str:
    """Up to the assistant's last turn, if there is one, so that a prompt is always the same."""
    mark = "\nAssistant:"
    if (turn := a.rfind(mark)) >= 0 and b.startswith(opening := a[: turn + len(mark)]):
        return opening  # the usual case, which is quick
    shared = os.path.commonprefix([a, b])  # noqa: RUF071
    if (turn := shared.rfind(mark)) >= 0:
        return shared[: turn + len(mark)]
    return re.split(r"\s(?=\S*$)|^(?=\S*$)", shared)[0].rstrip()
