import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlhf_lab.annotators.human.markup import LONGEST, as_html, turns

TAGS = "p|h[1-6]|ul|ol|li|blockquote|pre|code|small|em|strong|s|hr|table|thead|tbody|tr|th|td"
OURS = re.compile(rf'</?({TAGS})( (dir="rtl"|(start|value)="\d+"|style="text-align:\w+"))*>')
PIECES = [
    *'*_`|>#"\\ a\nש',
    "```",
    "\n\n",
    "1. ",
    "- ",
    "|:-|\n",
    "    ",
    "<b>",
    "![a](/b)",
    "&lt;",
]


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> &amp; <!-- aside -->",
        "![chart](/chart.png) [here](javascript:go()) <http://localhost/>",
        "[note]: /a-line-that-markdown-hides",
        r"\(x\) and \[y\] in C:\temp\_old",
        "2*3*4 and x**2 + y**2 in __init__",
        "import java.util.*;\nimport java.io.*;",
        "def f():\n    return 1",
    ],
)
def test_what_markdown_would_hide_or_load_stays_as_written(text):
    assert unescape(as_html(text)) == f"<p>{text}</p>\n"
    assert as_html(text).count("<") == 2


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_gives_only_our_tags_and_keeps_its_letters(text):
    if (html := as_html(text)) is not None:
        rest = OURS.sub("", html)
        assert "<" not in rest
        assert re.findall("[a-zש]", unescape(rest)) == re.findall("[a-zש]", text)


def test_markdown_is_formatted_and_lists_keep_their_numbers():
    html = as_html("**Bold** 这是**重点**\n\n1. a\n4. b\n\n```py x<y\n1 < 2\n```\n\n|a|\n|-|\n|b|")
    assert html.count("<strong>") == 2 and '<li value="4">' in html and "<td>b</td>" in html
    assert "<pre><small>py x&lt;y</small><code>1 &lt; 2\n</code></pre>" in html


@pytest.mark.parametrize(
    "text",
    ["|a|\n|-|\n|b|lost|", ">" * 30 + " lost", "`a\nb`", "a" * (LONGEST + 1)],
    ids=lambda text: text[:9],
)
def test_a_text_that_would_lose_something_or_is_huge_is_shown_plain(text):
    assert turns(text) == [{"role": "", "text": text, "html": None, "more": None}]


def test_direction_follows_most_words_and_not_the_first():
    assert as_html("Python היא שפה קלה").startswith('<p dir="rtl">')
    assert "dir" not in as_html("שלום is how you say hello")
    assert "dir" not in as_html("Translate:\n" + "היא שפה קלה מאוד")


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("\n\nHuman: a\n\nAssistant: b\n\nAssistant:", [("Human", "a"), ("Assistant", "b")]),
        (
            "system: a\n\nuser: ```\n\nuser: b\n```",
            [("system", "a"), ("user", "```\n\nuser: b\n```")],
        ),
        ("user: a\nbot: b\nuser: c", [("user", "a"), ("bot", "b"), ("user", "c")]),
        ("Rate this.\n\nUser: a", [("", "Rate this.\n\nUser: a")]),
        ("user: root", [("", "user: root")]),
    ],
)
def test_a_transcript_is_split_into_its_turns(text, split):
    assert [(turn["role"], turn["text"]) for turn in turns(text)] == split
