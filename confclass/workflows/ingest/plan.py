"""Compare a run's files with its stored states, and decide which must be read."""

import os
from dataclasses import dataclass, field

import numpy as np

from confclass.core.errors import ConfclassError, ForeignSolveError
from confclass.core.grid import Array
from confclass.core.medium import Medium
from confclass.core.options import Corrections, ReadOptions
from confclass.core.states import StateKey
from confclass.core.structure import Box, Structure
from confclass.readers.base import Query, Reader, Source, State
from confclass.readers.discovery import find_run, validate_read_options
from confclass.reporting.text.ingest import RENUMBERED_NOTE
from confclass.store.cache import compute_cache_keys
from confclass.store.directory import RunDirectory
from confclass.store.records import (
    Header,
    Index,
    InputSnapshot,
    StoredStates,
    compute_digest,
    compute_measurement_key,
    get_array_layout,
    is_same_layout,
)
from confclass.store.states import encode_medium, merge_newest_states
from confclass.workflows.ingest.inputs import (
    GridAndMedium,
    create_missing_files_error,
    read_grid_and_medium,
    read_medium_file_stat,
)
from confclass.workflows.ingest.measure import get_file_name, measure_states
from confclass.workflows.request import Request
from confclass.workflows.stored_run import find_stored_source, match_state_files, merge_corrections

CHANGED_SAMPLE_COUNT = 5  # Changed files that are read to distinguish a new solve from a copy.
# Two solves of one problem agree in the printed digits for most bands, and less well for the least converged ones.
MAX_MEDIAN_RELATIVE_SHIFT, MAX_RELATIVE_SHIFT = 1e-5, 2e-4


@dataclass
class Plan:
    """What one ingest must do for one run."""

    directory: RunDirectory
    source: Source
    header: Header  # Its structure is a placeholder while `needs_detection`.
    medium: Medium | None = None
    needs_detection: bool = False
    previous_header: Header | None = None  # Of the stored states, unless they are of an earlier solve.
    pending_states: list[State] = field(default_factory=list)
    reused_states: list[StoredStates] = field(default_factory=list)  # Measured by an ingest that did not finish.
    deleted_keys: set[StateKey] = field(default_factory=set)  # Stored states whose files are gone.
    trusted_keys: set[StateKey] = field(default_factory=set)  # Stored states that are valid unless a log disagrees.
    superseded_keys: set[StateKey] = field(default_factory=set)  # Stored states that a new solve has not rewritten.
    is_by_name: bool = False  # The user named the stored run, not its files.
    is_renumbered: bool = False
    retained_volume: Box | None = None  # The V_C to keep.
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def reader(self) -> Reader | None:
        """None for a table of Ẽ and Ṽ."""
        return self.source.reader


def plan_run(source: Source, directory: RunDirectory, request: Request) -> Plan:
    """Plan the ingest of `source` into `directory`. A `source` without a reader is a stored run requested by name."""
    validate_read_options(source.label, request.reading)
    directory.upgrade_format()
    requested_source, options, timestamp_ns = source, request.reading, request.timestamp_ns
    is_by_name, is_fresh = source.reader is None, options.fresh
    stored = None if is_fresh and not is_by_name else directory.find_index()
    if stored:
        source, options = find_stored_source(source, stored, options, timestamp_ns, keep_quantity=not is_fresh)
    elif is_by_name:
        source = find_run(source.directory, Query(options, None, source.label), timestamp_ns)
    if is_fresh:
        stored = None
    if not (source.states or stored):
        message = "\n".join(_list_source_errors(source))
        raise ConfclassError(message or f"its files in {source.directory} are gone, so it cannot be ingested afresh")

    cells = request.corrections.cells or ()
    inputs = read_grid_and_medium(
        source, directory, stored, options, cells or (stored and stored.header.corrections.cells) or ()
    )
    is_unchanged = _find_unchanged_rows(source, stored.states) if stored else np.zeros(0, bool)
    resolved_parities = _find_resolved_parities(source, stored, ~is_unchanged, inputs, options) if stored else set()
    if stored and resolved_parities:  # The stored options were meant for the earlier solve.
        source, options = find_stored_source(requested_source, stored, request.reading, timestamp_ns, False)
        if not source.states:
            directory.invalidate_outputs()
            raise ConfclassError(
                f"its stored states are of an earlier solve than the medium in {source.directory}, and there are no "
                f"densities of the new one; output them, or remove {directory.path}"
            )
        inputs = read_grid_and_medium(source, directory, None, options, cells)
        is_unchanged = _find_unchanged_rows(source, stored.states)
    previous = stored.header if stored and not resolved_parities else None
    if is_by_name and previous and not previous.snapshot.is_complete:
        source.requested_keys = set()

    snapshot = InputSnapshot(
        source.fingerprint, timestamp_ns, False, stored.header.snapshot.stale_file_keys if stored else ()
    )
    header, needs_detection = _create_header(source, inputs, options, request.corrections, previous, snapshot)
    plan = Plan(directory, source, header, inputs.medium, needs_detection, previous, is_by_name=is_by_name)
    plan.errors, plan.notes = [*_list_source_errors(source), *filter(None, [inputs.error])], list(source.notes)
    if stored and not _reconcile_stored_states(plan, stored, is_unchanged, resolved_parities):
        stored = None
    _assign_frequencies(source, stored, request.reading)
    _select_pending_states(plan, stored, is_unchanged, is_fresh)
    return plan


def _list_source_errors(source: Source) -> list[str]:
    return [f"{source.directory}/{error}" for error in source.errors]


def _create_header(
    source: Source,
    inputs: GridAndMedium,
    options: ReadOptions,
    corrections: Corrections,
    previous: Header | None,
    snapshot: InputSnapshot,
) -> tuple[Header, bool]:
    """Return the new header, and whether its structure has yet to be detected."""
    reader, grid, medium_digest = source.reader, inputs.grid, inputs.medium_digest
    content_digest = "" if inputs.medium is None else compute_digest(*encode_medium(inputs.medium).values())
    assert reader
    measurement_key = compute_measurement_key(grid, options.arrays, medium_digest, reader.quantity)
    structure = None
    if previous:
        corrections = merge_corrections(previous.corrections, corrections)
        is_same_medium = (previous.medium_digest, previous.structure.grid) == (medium_digest, grid)
        is_same_quantity = previous.quantity in ("", reader.quantity) and is_same_layout(
            previous.arrays, options.arrays
        )
        if not source.states or (is_same_medium and is_same_quantity and previous.quantity):
            measurement_key = previous.keys.measurement  # An earlier release may have computed it differently.
        is_same_geometry = previous.keys.geometry == compute_cache_keys("", corrections).geometry
        if is_same_medium and is_same_geometry and previous.medium_content_digest == content_digest:
            structure = previous.detected_structure or previous.structure
    header = Header(
        compute_cache_keys(measurement_key, corrections),
        structure or Structure(grid, tuple(map(float, grid.shape))),
        corrections,
        get_array_layout(options.arrays),
        medium_digest,
        read_medium_file_stat(source),
        spectrum=previous.spectrum if previous else (),
        parameters=previous.parameters if previous else {},
        density=options.density,
        quantity=reader.quantity,
        optical=inputs.optical,
        units=inputs.units,
        medium_content_digest=content_digest,
        snapshot=snapshot,
    )
    return header, structure is None


def _find_unchanged_rows(source: Source, states: StoredStates) -> Array:
    """Return a mask of the rows whose files are still those that were measured."""
    mask = np.zeros(len(states), bool)
    mask[list(match_state_files(source, states, range(len(states))))] = True
    return mask


def _find_resolved_parities(
    source: Source, stored: Index, is_changed: Array, inputs: GridAndMedium, options: ReadOptions
) -> set[str]:
    """Return the parities that have been solved again since their states were stored."""
    header, states, reader = stored.header, stored.states, source.reader
    all_parities = set(np.unique(states.parity).tolist())
    if not reader or not is_same_layout(options.arrays, header.arrays):
        return set()
    if header.medium_digest and inputs.medium_digest not in (header.medium_digest, ""):
        return all_parities
    if not is_changed.any():
        return set()
    present, keys, parities = {state.key: state for state in source.states}, states.get_keys(), set()
    for parity in all_parities:
        rows = [row for row in np.flatnonzero(is_changed & (states.parity == parity)).tolist() if keys[row] in present]
        rows = [row for row in rows if not source.numbered or get_file_name(present[keys[row]]) == states.name[row]]
        sample = {*rows[:: -(-len(rows) // CHANGED_SAMPLE_COUNT) or 1], *rows[-1:]}
        shifts = [_measure_relative_shift(reader, present[keys[row]], stored, row) for row in sample]
        if shifts and (max(shifts) > MAX_RELATIVE_SHIFT or np.median(shifts) > MAX_MEDIAN_RELATIVE_SHIFT):
            parities.add(parity)
    return all_parities if parities and not (header.medium_digest and inputs.medium_digest) else parities


def _measure_relative_shift(reader: Reader, state: State, stored: Index, row: int) -> float:
    """Return the relative change of the frequency of `state` or, if it has none, of its Ṽ; 0 for a damaged file."""
    current, _, errors = measure_states(reader, stored.header.structure.grid, None, [state])
    if current is None:
        return np.inf if isinstance(errors[0][1], ForeignSolveError) else 0.0
    column = "V_rel" if np.isnan(current.freq[0]) else "freq"
    new, old = getattr(current, column)[0], getattr(stored.states, column)[row]
    return float(np.nan_to_num(abs(new - old) / (max(abs(new), abs(old)) or 1)))


def _reconcile_stored_states(plan: Plan, stored: Index, is_unchanged: Array, resolved_parities: set[str]) -> bool:
    """Record in `plan` what has become of each stored state's file. Return False if all must be read again."""
    source, states = plan.source, stored.states
    keys, present = states.get_keys(), {state.key: state for state in source.states}
    plan.deleted_keys = set(keys) - present.keys()
    if source.numbered:
        names = set(states.name.tolist())
        numbers = {(get_file_name(state), state.band) for state in source.states if get_file_name(state) in names}
        if not numbers <= set(zip(states.name.tolist(), states.band.tolist(), strict=True)) or any(
            get_file_name(present[key]) not in names for key in keys if key in present
        ):
            _renumber_bands(plan, names)
            return False
    source.requested_keys |= set(keys) - plan.deleted_keys
    # If each file comes from a job of its own, a new one does not invalidate the others.
    is_joint_solve = source.reader is not None and source.reader.solves_states_jointly
    supersedes_old_files = is_joint_solve or plan.header.medium_digest != stored.header.medium_digest
    for key, is_same_file in zip(keys, is_unchanged.tolist(), strict=True):
        if key[0] not in resolved_parities:
            if is_same_file or key in plan.deleted_keys:
                plan.trusted_keys.add(key)
        elif key in plan.deleted_keys or (is_same_file and supersedes_old_files):
            plan.superseded_keys.add(key)
    if stored.header.keys.measurement == plan.header.keys.measurement:
        return True
    # A state that lacks a file of the new quantity is left out, and can be recovered from its original file.
    lost_keys = plan.deleted_keys - plan.superseded_keys
    lost_names = [os.fsdecode(name) for key, name in zip(keys, states.name.tolist(), strict=True) if key in lost_keys]
    if missing_count := sum(not (source.directory / name).exists() for name in lost_names):
        raise create_missing_files_error(missing_count)
    plan.deleted_keys = set()
    return False


def _renumber_bands(plan: Plan, stored_names: set[bytes]) -> None:
    """New files sort before the stored ones, so number all bands as a single call would."""
    source = plan.source
    if missing_names := stored_names - set(map(get_file_name, source.states)):
        raise create_missing_files_error(len(missing_names))
    source.requested_keys |= {state.key for state in source.states if get_file_name(state) in stored_names}
    plan.deleted_keys, plan.is_renumbered = set(), True
    plan.notes.append(RENUMBERED_NOTE)


def _assign_frequencies(source: Source, stored: Index | None, options: ReadOptions) -> None:
    """Match the user's list of frequencies to the files of this call, of the directory, or of the whole run."""
    frequencies = options.arrays.frequencies if options.arrays else None
    if source.reader is None or frequencies is None:
        return
    files = source.requested_files
    named_keys = {state.key for state in source.states if files is None or state.files[0] in files}
    run_keys = source.requested_keys | set(stored.states.get_keys() if stored else ())
    for keys in (named_keys, source.file_stats.keys(), run_keys):
        if len(keys) == len(frequencies):
            ordered_keys = sorted(keys, key=lambda key: (key[0] == "down", key[2], key[1]))
            source.reader.frequencies = dict(zip(ordered_keys, frequencies, strict=True))
            return
    raise ConfclassError(
        f"{source.directory}: `arrays: frequencies` has {len(frequencies)} values for {len(named_keys)} densities"
    )


def _select_pending_states(plan: Plan, stored: Index | None, is_unchanged: Array, is_fresh: bool) -> None:
    """Set `plan.pending_states` to the requested states that neither the index nor an unlisted shard holds."""
    pending = {state.key: state for state in plan.source.get_requested_states()}

    def remove_measured(states: StoredStates, is_valid: Array) -> Array:
        """Remove the valid rows of `states` from `pending`, and return their mask."""
        keys, is_valid = states.get_keys(), is_valid & (states.code == plan.header.keys.reading.encode())
        if states.V_electric is not None:  # An electric density may have been written since.
            is_valid = is_valid & ~(
                np.isnan(states.V_electric) & [bool(key in pending and pending[key].electric) for key in keys]
            )
        return np.array([valid and bool(pending.pop(key, None)) for key, valid in zip(keys, is_valid, strict=True)])

    if stored:
        remove_measured(stored.states, is_unchanged)
    if pending and not is_fresh:
        listed_shards = stored.states.shard if stored else np.empty(0)
        if parts := plan.directory.store.load_unlisted_states(plan.header.keys.measurement, listed_shards):
            states = merge_newest_states(parts)
            is_reused = remove_measured(states, _find_unchanged_rows(plan.source, states))
            if is_reused.any():
                plan.reused_states = [states.take(is_reused)]
    plan.pending_states = list(pending.values())
