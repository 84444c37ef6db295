"""Pages that stand alone: no script, and nothing to fetch. Every value is escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2


def render(template: str, /, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"inline": _inline, "half_width": _half_width, "percent": "{:.0%}".format}
    return pages.get_template(f"{template}.html").render(values)


def _half_width(png: bytes) -> int:
    """So that a plot drawn for print is sharp on a screen, and no larger than its text."""
    return int.from_bytes(png[16:20]) // 2


def _inline(content: bytes, media_type: str = "image/png") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
