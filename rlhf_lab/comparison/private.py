"""What W&B may be told of a sweep: no more than its runs would send themselves."""

from dataclasses import replace
from typing import Any

from rlhf_lab.config.keys import key_of
from rlhf_lab.sweeps.status import Run
from rlhf_lab.tracking.tracker import is_text, without_text


class Privacy:
    """Numbers the texts that it hides, so that settings which differ in one still differ."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def hidden(self, text: Any) -> str:
        return self.names.setdefault(str(text), f"text-{len(self.names) + 1}")

    def run(self, run: Run) -> Run:
        """Why a run failed may quote the user's data, and its folder may be named after a text."""
        if (run.config or {}).get("wandb", {}).get("text"):
            return run
        config = without_text(run.config, self.hidden)
        name = self.hidden(run.name) if is_text(run.name) else run.name
        overrides = tuple(map(self.override, run.overrides))
        result = run.result | {"confirm": None}
        return replace(run, config=config, overrides=overrides, name=name, reason="", result=result)

    def override(self, word: str) -> str:
        key, equals, value = word.partition("=")
        private = is_text(value, *key_of(word).split("."))
        return f"{key}{equals}{self.hidden(value) if private else value}"
