"""Use modification times to separate the files of the latest solve from those of earlier solves."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from confclass.core.grid import Array
from confclass.core.states import KPoint
from confclass.core.table import Table

MIN_RESTART_GAP_NS = 50_000_000  # No solver restarts and writes its first state sooner.
RESTART_GAP_FACTOR = 5  # Times the median gap between files. A copy has no gap this long.
MIN_MEDIUM_DELAY_NS = 2 * 10**9  # Copying the medium file takes less than this, or
MEDIUM_DELAY_FACTOR = 50  # less than this many median gaps.
MAX_RESTART_COUNT = 3  # With more, the files were copied in arbitrary order or written by concurrent jobs.
STALE_FILE_ADVICE = (
    "so probably left from an earlier solve; remove them or, if all are of one structure, `touch` them all"
)


@dataclass(frozen=True)
class StateFileTable(Table):
    """The states of a run, on disk or stored, sorted by parity, k and band."""

    parity: Array
    k: Array
    band: Array
    freq: Array  # NaN if the state has not been read.
    name: Array  # The file name, as bytes.
    mtime_ns: Array
    is_present: Array  # The file still exists.
    is_trusted: Array  # An earlier ingest accepted the state, and no new solve has been detected since.


@dataclass
class SolveValidation:
    """Which rows of a StateFileTable belong to the latest solve, and what the solver recorded about that solve."""

    is_stale: Array  # Proven to be from an earlier solve.
    is_verified: Array  # Proven to be from the latest solve.
    suspects: list[tuple[Array, str]] = field(default_factory=list)  # Masks of undecided rows, each with its cause.
    spectrum: list[KPoint] = field(default_factory=list)
    fallback_spectrum: list[KPoint] = field(default_factory=list)  # For k-points that no log, present or past, lists.
    parameters: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def create_empty(cls, state_count: int) -> Self:
        """Return a result in which no state is stale or verified."""
        return cls(np.zeros(state_count, bool), np.zeros(state_count, bool))

    def flag_suspect(self, mask: Array, reason: str) -> None:
        """Record that the states in `mask` may be from another solve. Ingest refuses them with `reason`."""
        if mask.any():
            self.suspects.append((mask, reason))


def find_files_before_restart(mtimes_ns: Array, medium_mtime_ns: int | None, is_medium_first: bool) -> Array:
    """Return a mask of the files that were written before the solver's last restart.

    A restart is a gap in time after which the solver writes the first state again, or rewrites the medium.

    Args:
        mtimes_ns: Shape (file_count,), in the solver's output order.
        medium_mtime_ns: The mtime of the medium file, if there is one.
        is_medium_first: The solver writes the medium at the start of every solve. Only a rewritten medium then
            counts, because jobs that share a solve finish in any order.
    """
    order = np.argsort(mtimes_ns, kind="stable")
    gaps_ns, is_restart = np.diff(mtimes_ns[order]), np.diff(order) < 0
    if not 0 < is_restart.sum() <= MAX_RESTART_COUNT:
        return np.zeros(len(order), bool)
    median_gap_ns = 0 if is_restart.all() else np.median(gaps_ns[~is_restart])
    min_gap_ns = max(MIN_RESTART_GAP_NS, RESTART_GAP_FACTOR * median_gap_ns)
    for index in np.flatnonzero(is_restart & (gaps_ns > min_gap_ns))[::-1].tolist():
        gap_start_ns, gap_end_ns = mtimes_ns[order[index : index + 2]]
        newer_rows = order[index + 1 :]
        is_medium_rewritten = medium_mtime_ns is not None and medium_mtime_ns > gap_start_ns
        if is_medium_first and medium_mtime_ns is not None:
            is_new_solve = is_medium_rewritten and medium_mtime_ns <= gap_end_ns
        else:
            is_new_solve = is_medium_rewritten or (len(newer_rows) > 1 and newer_rows.max() == len(newer_rows) - 1)
        if is_new_solve:
            return np.asarray(mtimes_ns <= gap_start_ns)
    return np.zeros(len(order), bool)


def check_modification_times(
    states: StateFileTable,
    validation: SolveValidation,
    medium_mtime_ns: int | None = None,
    is_medium_first: bool = False,
) -> None:
    """Flag the states whose mtimes suggest an earlier solve; see `find_files_before_restart` for the arguments.

    Times cannot distinguish a new solve from a part of one that ran later, so they never mark a state as stale.
    """
    is_older = np.zeros(len(states), bool)
    for parity in np.unique(states.parity):
        mask = (states.parity == parity) & states.is_present & ~validation.is_stale
        is_older[mask] = find_files_before_restart(states.mtime_ns[mask], medium_mtime_ns, is_medium_first)
    is_unverified = ~validation.is_verified & ~states.is_trusted
    validation.flag_suspect(is_older & is_unverified, f"older than the preceding files of the run, {STALE_FILE_ADVICE}")
    mtimes_ns = np.sort(states.mtime_ns[states.is_present])
    if is_medium_first and medium_mtime_ns is not None and len(mtimes_ns):
        median_gap_ns = np.median(np.diff(mtimes_ns)) if len(mtimes_ns) > 1 else 0
        if medium_mtime_ns - mtimes_ns[-1] > max(MIN_MEDIUM_DELAY_NS, MEDIUM_DELAY_FACTOR * median_gap_ns):
            validation.flag_suspect(states.is_present & is_unverified, f"older than the medium, {STALE_FILE_ADVICE}")
