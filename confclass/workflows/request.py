"""The options of one command."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from confclass.core.errors import replace_unprintable
from confclass.core.options import Corrections, DisplayOptions, PaperOptions, ReadOptions

type Progress = Callable[[int, int], None]  # Receives the number of states read so far, and their total.


@dataclass(frozen=True)
class Request:
    """What a command is asked to do, as the command line and the Python API pass it to the workflows."""

    inputs: tuple[str, ...]
    runs: tuple[str, ...]
    reference: str | None
    results: Path
    reading: ReadOptions
    corrections: Corrections
    paper: PaperOptions
    display: DisplayOptions
    explicit_keys: frozenset[str] = field(default=frozenset(), kw_only=True)  # The options that the user set.
    timestamp_ns: int = field(default_factory=time.time_ns, kw_only=True)  # Input files are listed no earlier.

    def drop_run_options(self) -> Request:
        """Return the request without the options that describe files and structure, for a run that it only consults."""
        return replace(self, reading=ReadOptions(skip_bad=self.reading.skip_bad), corrections=Corrections())

    def to_settings(self) -> dict[str, Any]:
        """Return the options as the `settings` of a JSON result."""
        values = {"reference": self.reference}
        for group in (self.reading, self.corrections, self.paper, self.display):
            values |= msgspec.to_builtins(group)
        return {key: replace_unprintable(value) if isinstance(value, str) else value for key, value in values.items()}
