"""Users' texts as the page shows them: in turns, with Markdown that can hide and load nothing."""

import json
import re
import unicodedata
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rlhf_lab.text.chat import TURN, Content, Message

LONGEST = 100_000  # characters of a text or conversation; a longer one is shown as it was written
ROLE = re.compile(r"(?i)\s*(system|human|user|assistant|bot|tool|function): ?")
OPERAND = re.compile(r"[\w)\]}./\\*]", re.ASCII)  # a star after one of these opens no emphasis

# Without these rules, addresses, backslashes, "&amp;" and a line's indentation stay as written.
LITERAL = "link", "image", "autolink", "reference", "escape", "entity", "newline", "lheading"
MARKDOWN = MarkdownIt("js-default", {"html": False, "maxNesting": 20}).disable(LITERAL)


def turns(content: Content) -> list[dict[str, str | None]]:
    """Each has a `role`, its `text`, that text as `html`, and any other fields as JSON in `more`.

    The `html` is None where only the text should be shown.
    """
    messages = _split(content) if isinstance(content, str) else content
    short = sum(len(message["content"]) for message in messages) <= LONGEST
    shown = []
    for message in messages:
        text = message["content"]
        more = {key: value for key, value in message.items() if key not in ("role", "content")}
        shown.append(
            {
                "role": message["role"],
                "text": text,
                "html": as_html(text) if short else None,
                "more": json.dumps(more, ensure_ascii=False, indent=2) if more else None,
            }
        )
    return shown


def as_html(text: str) -> str | None:
    """None if Markdown would lose something: a table's extra cells, or lines between backticks."""
    tokens, lines = MARKDOWN.parse(text), re.split(r"\r\n?|\n", text)
    if _letters(text) != _letters("".join(token.info + token.content for token in tokens)):
        return None
    for token in tokens:
        children = token.children or []
        if children and token.content.count("\n") > sum(x.content.count("\n") for x in children):
            return None
        token.hidden = False  # so that a list's items are paragraphs too, and keep their lines
        if token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)  # or "1, 2, 4" would be shown as "1, 2, 3"
        if token.nesting == 1 and token.map and (token.level == 0 or token.tag == "p"):
            own = lines[slice(*token.map)]
            # The page gives each line of any other paragraph the direction of its first letter.
            if all(map(_right_to_left, own if token.tag == "p" else [" ".join(own)])):
                token.attrSet("dir", "rtl")
        _keep_operators(children)
    return MARKDOWN.renderer.render(tokens, MARKDOWN.options, {})


def _split(text: str) -> list[Message]:
    """A transcript's turns: "Human: ...", after empty lines, or a dialogue's "user:" and "bot:"."""
    whole = [{"role": "", "content": text}]
    if len(text) > LONGEST:
        return whole
    pieces: list[str] = []
    fenced = False
    for piece in text.split("\n") if _is_dialogue(text) else TURN.split(text.lstrip()):
        pieces.append(pieces.pop() + piece if fenced else piece)
        fenced ^= piece.count("```") % 2 == 1
    starts = [found for piece in pieces if (found := ROLE.match(piece))]
    if len(pieces) < 2 or len(starts) < len(pieces):
        return whole
    messages = [{"role": at[1], "content": at.string[at.end() :].rstrip()} for at in starts]
    return messages if messages[-1]["content"] else messages[:-1]  # a cue, such as "Assistant:"


def _is_dialogue(text: str) -> bool:
    lines = enumerate(text.split("\n"))
    return all(line.startswith(("user:", "bot:")[at % 2]) for at, line in lines)


def _keep_operators(tokens: list[Token]) -> None:
    """The marks in `2*3*4`, `java.util.*` and `__init__` are no emphasis."""
    literal, before = [], ""
    for token in tokens:
        if token.tag in ("em", "strong"):
            if token.nesting == 1:
                literal.append("_" in token.markup or bool(OPERAND.match(before)))
            if literal[-1] if token.nesting == 1 else literal.pop():
                token.type, token.content = "text", token.markup
        before = token.content[-1:] or before


def _right_to_left(text: str) -> bool:
    """By its words, since Arabic or Hebrew about code often starts with a name in Latin letters."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"`[^`]*`", "", text))
    return sum(unicodedata.bidirectional(word[0]) in ("R", "AL") for word in words) > len(words) / 3


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def _fence(_: Any, tokens: list[Token], at: int, *unused: Any) -> str:
    """What follows the opening backticks is shown too: it may be more than a language's name."""
    label, code = escape(tokens[at].info.strip()), escape(tokens[at].content)
    return f"<pre>{label and f'<small>{label}</small>'}<code>{code}</code></pre>"


MARKDOWN.add_render_rule("fence", _fence)
