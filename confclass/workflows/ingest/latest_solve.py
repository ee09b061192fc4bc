"""Restrict a run to the states of its latest solve."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from confclass.core.errors import ConfclassError, ForeignSolveError, replace_unprintable
from confclass.core.grid import Array
from confclass.core.medium import Medium
from confclass.core.states import StateKey
from confclass.readers.base import State
from confclass.readers.solves import SolveValidation, StateFileTable
from confclass.store.records import Header, StoredStates, compute_digest
from confclass.workflows.ingest.inputs import format_file_error
from confclass.workflows.ingest.measure import get_file_name
from confclass.workflows.ingest.plan import Plan

MAX_LISTED_FILES = 4  # A message abbreviates a longer list.


class LatestSolve(NamedTuple):
    """The part of a run that belongs to its latest solve."""

    header: Header
    states: StoredStates
    errors: list[str]
    notes: list[str]


def select_latest_solve(
    plan: Plan, states: StoredStates, read_errors: Sequence[tuple[State, Exception]], medium: Medium | None
) -> LatestSolve:
    """Drop the states of earlier solves, and report those whose solve is undecided as errors.

    Args:
        plan: The run's ingest plan. It must have a reader.
        states: The states that were measured, now or by an earlier ingest.
        read_errors: The states that could not be read, each with its error.
        medium: The stored medium, if there is one.
    """
    source, header = plan.source, plan.header
    assert source.reader
    table, keys, state_rows = _build_file_table(plan, states, {state.key for state, _ in read_errors})
    validation = source.reader.validate_solve(table, header.structure.grid, medium)

    def hash_file(key: StateKey) -> str:
        return compute_digest(key, source.file_stats.get(key))

    stale_hashes = set(header.snapshot.stale_file_keys)
    if plan.superseded_keys or stale_hashes:
        was_stale = np.array([key in plan.superseded_keys or hash_file(key) in stale_hashes for key in keys], bool)
        validation.is_stale |= was_stale & ~validation.is_verified
    is_measured = state_rows >= 0
    is_stale, errors = validation.is_stale & is_measured, list(plan.errors)
    is_accepted = is_measured & ~is_stale
    for mask, reason in validation.suspects:
        if (mask & is_accepted).any():
            errors.append(f"{source.directory}/{_format_file_names(table.name[mask & is_accepted])}: {reason}")
            is_accepted &= ~mask

    stale_files = {keys[row]: table.name[row] for row in np.flatnonzero(is_stale & table.is_present).tolist()}
    accepted_mtimes_ns = table.mtime_ns[is_accepted & table.is_present]
    first_mtime_ns = accepted_mtimes_ns.min() if len(accepted_mtimes_ns) else -np.inf
    for state, error in read_errors:
        # An intact file of another grid is stale, and no error, if it is older than all accepted files.
        if isinstance(error, ForeignSolveError) and source.file_stats[state.key][1] < first_mtime_ns:
            stale_files[state.key] = get_file_name(state)
        else:
            errors.append(format_file_error(source, state, error))
    if not is_accepted.any():
        if is_stale.any():
            plan.directory.invalidate_outputs()
        raise _create_no_states_error(plan, table.name[is_stale], errors)

    stored_notes = []
    if stale_files:
        names = [stale_files[key] for key in sorted(stale_files)]
        stored_notes.append(f"left out {_format_file_names(names)}: of an earlier solve")
    if stale_hashes:
        stale_hashes &= set(map(hash_file, source.file_stats))
    stale_hashes |= set(map(hash_file, stale_files))
    if stale_hashes:
        stale_hashes -= {hash_file(keys[row]) for row in np.flatnonzero(validation.is_verified).tolist()}
    snapshot = replace(
        header.snapshot,
        is_complete=bool(is_measured.all()),
        stale_file_keys=tuple(sorted(stale_hashes)),
        notes=tuple(stored_notes),
    )
    if (is_accepted != is_measured).any():
        states = states.take(state_rows[is_accepted])
    notes = validation.notes
    retained_count = (~table.is_present & ~is_stale).sum()
    if 0 < retained_count < len(table):
        notes.append(f"kept {retained_count} stored states whose files are gone (--fresh drops them)")
    return LatestSolve(replace(_merge_log_data(header, validation), snapshot=snapshot), states, errors, notes)


def _build_file_table(
    plan: Plan, states: StoredStates, unreadable_keys: set[StateKey]
) -> tuple[StateFileTable, list[StateKey], Array]:
    """Return the table of `states` and the directory's other states, its keys, and each row in `states` or -1."""
    file_stats = plan.source.file_stats
    rows_by_key = {key: row for row, key in enumerate(states.get_keys())}
    names_by_key = dict(zip(rows_by_key, states.name.tolist(), strict=True))
    if other_keys := file_stats.keys() - rows_by_key.keys() - unreadable_keys:
        names_by_key |= {state.key: get_file_name(state) for state in plan.source.states if state.key in other_keys}
    keys = sorted(names_by_key)
    state_rows = np.array([rows_by_key.get(key, -1) for key in keys])
    parity, k, band = map(np.array, zip(*keys, strict=True))
    table = StateFileTable(
        parity,
        k,
        band,
        freq=np.where(state_rows < 0, np.nan, states.freq[state_rows]),
        name=np.array([names_by_key[key] for key in keys]),
        mtime_ns=np.array(
            [file_stats[key][1] if key in file_stats else states.changed[rows_by_key[key]] for key in keys]
        ),
        is_present=np.array([key in file_stats for key in keys]),
        is_trusted=np.array([key in plan.trusted_keys for key in keys]),
    )
    return table, keys, state_rows


def _merge_log_data(header: Header, validation: SolveValidation) -> Header:
    """Keep the stored k-points and parameters of this solve if its log or field files have been deleted."""
    stored_k_points = {(k_point.parity, k_point.k): k_point for k_point in header.spectrum}
    logged_parities = {k_point.parity for k_point in validation.spectrum}
    k_points = {(k_point.parity, k_point.k): k_point for k_point in validation.fallback_spectrum}
    for key, k_point in stored_k_points.items():
        is_from_log = bool(k_point.freqs)
        if key[0] not in logged_parities if is_from_log else key not in k_points:
            k_points[key] = k_point
    for k_point in validation.spectrum:
        key = k_point.parity, k_point.k
        stored = stored_k_points.get(key)
        if stored and not k_point.cartesian_vectors and stored.vector == k_point.vector:
            k_point = replace(k_point, cartesian_vectors=stored.cartesian_vectors)
        k_points[key] = k_point
    spectrum = tuple(k_points[key] for key in sorted(k_points))
    return replace(header, spectrum=spectrum, parameters=validation.parameters or header.parameters)


def _create_no_states_error(plan: Plan, stale_names: Array, errors: list[str]) -> ConfclassError:
    cause = "no state could be read"
    if len(stale_names):
        medium_file = plan.reader.medium_file if plan.reader else None
        cause = (
            f"{plan.source.directory}/{_format_file_names(stale_names)}: of an earlier solve than "
            f"{medium_file or 'the log'}, and there is no other density; output those of the new solve or, if they do "
            "belong to it, give --fresh"
        )
    return ConfclassError("\n".join([cause, *errors]))


def _format_file_names(names: Sequence[bytes] | Array) -> str:
    texts = [replace_unprintable(os.fsdecode(bytes(name))) for name in (*names[:MAX_LISTED_FILES], names[-1])]
    if len(names) <= MAX_LISTED_FILES:
        return ", ".join(texts[:-1])
    return f"{', '.join(texts[:-2])} … {texts[-1]} ({len(names)} files)"
