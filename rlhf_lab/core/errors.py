"""Errors that a user can act on."""


class LabError(Exception):
    """Names a cause and its cure. The command line prints it without a traceback."""


def first_line(error: BaseException) -> str:
    """Another library's error, cut to fit inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
