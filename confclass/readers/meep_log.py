"""What Meep's standard output says about each file that it wrote: the cell, the run, and Harminv's modes."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from confclass.core import limits
from confclass.core.grid import Array
from confclass.readers.base import read_head
from confclass.readers.listing import DirectorySnapshot
from confclass.readers.solves import MIN_MEDIUM_DELAY_NS

NUMBER = rb"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|inf|nan)"
LOG_LINE = re.compile(
    rb"^(?:Working in (?P<dimensions>\w+) dimensions"
    rb"|Computational cell is (?P<cell>%(n)b x %(n)b x %(n)b) with resolution (?P<resolution>%(n)b)"
    rb"|creating output file \"(?P<file>.*)\"\.\.\."
    rb"|harminv\d*:, (?:(?P<header>frequency)|(?P<mode>%(n)b, %(n)b, %(n)b, %(n)b),)"
    rb"|run \d+ finished at t = (?P<time>%(n)b))" % {b"n": NUMBER},
    re.MULTILINE,
)
HEADER_BYTES = 2**16  # Within which a log shows one of those lines.
MIN_DOMINANT_FRACTION = 0.9  # Of the energy of all of Harminv's modes.
MIN_ANALYSED_FRACTION = 0.2  # The log does not say when Harminv started; it saw at least this much of its run.


class OutputRecord(NamedTuple):
    """The state of the simulation when it wrote one file."""

    simulation_index: int
    run_index: int
    axes: str  # Those along which the cell has a size; empty if unknown.
    resolution: float
    is_cylindrical: bool
    mode_count: int  # In Harminv's latest table.
    mode: tuple[float, float] | None  # The frequency and Q of the mode that dominates the field, if one does.
    is_named: bool = True  # False if the log names no files, and this is its last state.


def is_log(path: Path) -> bool:
    """Return whether the file `path` is Meep's output."""
    return bool(LOG_LINE.search(read_head(path, HEADER_BYTES)))


@lru_cache(2)  # Each run of a directory needs them.
def _read_logs(snapshot: DirectorySnapshot) -> dict[str, dict[str, OutputRecord]]:
    """Return the records of each log in a directory, the oldest log first."""
    logs = {}
    for name in sorted(snapshot.names, key=lambda name: snapshot.file_stats[name][1]):
        if not name.endswith(".h5") and is_log(path := snapshot.directory / name):
            limits.check_limit(snapshot.file_stats[name][0], limits.MAX_TEXT_BYTES, f"bytes in {path}")
            logs[name] = _parse_log(path.read_bytes())
    return logs


def read_output_records(snapshot: DirectorySnapshot, names: list[str]) -> tuple[dict[str, OutputRecord], list[str]]:
    """Return the record of each of the files `names` in the newest log that has one, and notes on unused logs."""
    records, notes = dict[str, OutputRecord](), []
    for log_name, logged in _read_logs(snapshot).items() if names else ():
        matches = {name: record for name in names if (record := logged.get(name) or logged.get(""))}
        if snapshot.get_file_stat(list(matches))[1] > snapshot.file_stats[log_name][1] + MIN_MEDIUM_DELAY_NS:
            notes.append(f"{log_name} is older than the densities, so it is not used; `touch` it if it is of this run")
        else:
            records |= matches
    return records, [] if records else notes


def _parse_log(text: bytes) -> dict[str, OutputRecord]:
    """Return the record of each file name. A log that names no file has one record, under ""."""
    initial = record = OutputRecord(0, 0, "", np.nan, False, 0, None)
    records: dict[str, OutputRecord] = {}
    pending_names: list[str] = []  # Harminv prints its table at the end of the run in which these were written.
    table: list[list[float]] | None = None
    start_time = 0.0

    def finish_run(duration: float) -> None:
        nonlocal record, table
        if table is not None:
            modes = np.array([mode for mode in table if mode[0] > 0]).reshape(-1, 4)
            record = record._replace(mode_count=len(modes), mode=_find_dominant_mode(modes, duration))
        records.update(dict.fromkeys(pending_names, record))
        record, table = record._replace(run_index=record.run_index + 1), None
        pending_names.clear()

    for match in LOG_LINE.finditer(text):
        if match["dimensions"]:
            finish_run(0)
            is_cylindrical, start_time = match["dimensions"] == b"Cylindrical", 0.0
            record = initial._replace(simulation_index=record.simulation_index + 1, is_cylindrical=is_cylindrical)
        elif match["cell"]:
            sizes, resolution = map(float, match["cell"].split(b" x ")), float(match["resolution"])
            axes = "".join(letter for letter, size in zip("xyz", sizes, strict=True) if size * resolution > 1.5)
            record = record._replace(axes=axes, resolution=resolution)
        elif match["file"]:
            pending_names.append(os.path.basename(os.fsdecode(match["file"])))
        elif match["header"]:
            table = []
        elif match["mode"]:
            table = table or []
            table.append(list(map(float, match["mode"].split(b","))))
        elif match["time"]:
            finish_run(max(float(match["time"]) - start_time, 0))
            start_time = float(match["time"])
    finish_run(0)
    return records or {"": record._replace(is_named=False)}


def _find_dominant_mode(modes: Array, duration: float) -> tuple[float, float] | None:
    """Return the frequency and Q of the mode that holds nearly all the energy at the end of a run, if there is one.

    `modes` has the columns frequency, imaginary frequency, Q and amplitude. A negative Q, which Harminv gives a mode
    whose decay it cannot resolve, becomes NaN.
    """
    if not len(modes):
        return None
    # Amplitudes are those at the start of the analysis, so each mode has decayed since.
    times = duration * np.array([[MIN_ANALYSED_FRACTION], [1]])
    log_energies = 2 * np.log(modes[:, 3] + 1e-300) + 4 * np.pi * np.minimum(modes[:, 1], 0) * times
    energies = np.exp(log_energies - log_energies.max(1, keepdims=True))
    fractions = (energies / energies.sum(1, keepdims=True)).min(0)
    if not fractions.max() >= MIN_DOMINANT_FRACTION:
        return None
    frequency, _, quality_factor, _ = modes[fractions.argmax()].tolist()
    return frequency, quality_factor if 0 < quality_factor < np.inf else np.nan
