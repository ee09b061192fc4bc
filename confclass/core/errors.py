"""Errors whose message is for the user: it names the file or option, the cause and the remedy."""

import re
from collections.abc import Sequence
from typing import Any

# Control characters other than newline, surrogates from undecodable bytes, and bidirectional overrides.
UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


class ConfclassError(Exception):
    """Invalid input, or a failed run."""

    exit_code = 1


class UsageError(ConfclassError):
    """Invalid or conflicting options."""

    exit_code = 2


class RunsFailed(ConfclassError):
    """Some inputs or runs failed. `results` holds the `Result` of each other run, and `errors` the failures."""

    def __init__(self, errors: Sequence[ConfclassError], results: list[Any]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors, self.results = list(errors), results


class ForeignSolveError(ConfclassError):
    """A valid file whose grid or structure differs from the run's."""


def format_error(error: Exception) -> str:
    """Return a one-line message for any exception."""
    if isinstance(error, MemoryError):
        return "out of memory; request more memory, or use fewer --jobs"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ConfclassError | OSError):
        return str(error)
    return f"{error!r}; this is a bug in confclass, and the same call from Python gives the traceback"


def replace_unprintable(text: str) -> str:
    """Return `text` with `?` in place of each character that matches `UNPRINTABLE_PATTERN`."""
    return UNPRINTABLE_PATTERN.sub("?", text)
