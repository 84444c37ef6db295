"""The one way to a terminal. Users' text may hold characters that would command it."""

import logging
import re
from typing import TextIO

# Control characters but for tabs and line feeds, overrides of direction, and lone surrogates.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""With those written out, as in \x1b."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str, file: TextIO | None = None) -> None:
    print(printable(text), file=file, flush=True)


class PrintableLogs(logging.Handler):
    """Goes first on the package's logger, so that every later handler gets a printable message."""

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = printable(record.getMessage()), None
        # Python prints a warning itself only where it finds no handler, and it has found this.
        ours = logging.getLogger("rlhf_lab")
        alone = ours.handlers == [self] and not (ours.propagate and logging.root.handlers)
        if alone and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)
