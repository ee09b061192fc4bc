"""Merge newly measured states into the stored run, and publish its new index and its `ingest` table."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from confclass.core.errors import ConfclassError, replace_unprintable
from confclass.core.result import Result
from confclass.reporting.tables import tabulate_states
from confclass.reporting.text.ingest import NO_FREQUENCIES_NOTE, describe_numbering_gaps, describe_state_count
from confclass.store.records import Header, Index, StoredStates
from confclass.workflows.ingest.inputs import format_file_error
from confclass.workflows.ingest.latest_solve import LatestSolve, select_latest_solve
from confclass.workflows.ingest.measure import ReaderFiles, ReadError, complete_run, make_pictures
from confclass.workflows.ingest.plan import Plan
from confclass.workflows.parallel import Pool
from confclass.workflows.request import Request
from confclass.workflows.stored_run import StoredRun, match_state_files


def commit_run(
    plan: Plan, measured: Sequence[StoredStates], read_errors: Sequence[ReadError], request: Request, pool: Pool
) -> tuple[StoredRun, Result]:
    """Store the run with the states that were `measured` for `plan`, and return it with its `ingest` table."""
    directory, store, reader = plan.directory, plan.directory.store, plan.reader
    medium = store.load_medium(plan.header.keys.measurement) if reader else None
    parts = [*plan.reused_states, *measured]
    new_states = StoredStates.join(parts).sort_and_deduplicate() if parts else None
    stored = None if request.reading.fresh else store.load_index()
    index_names = store.list_indexes() if request.reading.fresh else ()
    states = _merge_states(plan, stored, new_states)
    if states is None:
        raise _create_bad_files_error([*plan.errors, *(format_file_error(plan.source, *item) for item in read_errors)])
    while True:
        latest = LatestSolve(plan.header, states, [], [])
        if reader:
            latest = select_latest_solve(plan, states, read_errors, medium)
        skipped = _accept_errors(plan, latest.errors, stored, request.reading.skip_bad)
        dropped_count = _count_dropped_states(plan, stored, latest.states, has_new_states=new_states is not None)
        header = replace(latest.header, skipped=skipped, dropped_state_count=dropped_count)
        index, run_cache = _complete_index(plan, header, latest.states, stored, pool)
        is_unchanged = stored is not None and stored.fingerprint == index.fingerprint
        index_names = stored.file_names if stored else index_names
        # Frequencies apply to the files of one call, so the rest of this command must see that they were used.
        if not (stored and is_unchanged and _is_same_record(stored, index)) or (reader and reader.frequencies):
            invalidate_outputs = None if is_unchanged else lambda _: directory.invalidate_outputs()
            index_names = (store.commit_index(index, index_names, invalidate_outputs),)
        stored_run = StoredRun(directory, dataclasses.replace(index, file_names=index_names), request.timestamp_ns)
        stored_run.run.cache.update(run_cache)
        table = tabulate_states(stored_run.run, index.states.name if reader else None)
        is_table_current = stored and is_unchanged and stored.header.skipped == skipped and new_states is None
        if not (is_table_current and directory.has_result("ingest")):
            directory.save_result(table, request.to_settings(), index)
        # Concurrent ingests of this run may have finished meanwhile. The last one writes the table of all states.
        stored = store.load_index() if store.list_indexes() != index_names else None
        if stored is None or stored.header.keys != plan.header.keys or stored.fingerprint == index.fingerprint:
            break
        states = stored.states
    store.remove_stale_files(stored_run.index)
    sample_names = [*map(os.fsdecode, index.states.name[[0, len(table) // 2, -1]].tolist())]
    sample_names.append((reader.medium_file or "") if reader else plan.source.table_name)
    directory.update_origin(list(filter(None, sample_names)))
    table.summary.append(describe_state_count(stored_run.run, sum(map(len, measured))))
    notes = [*plan.notes, *latest.notes, *stored_run.notes, *describe_numbering_gaps(index.states)]
    table.notes = list(dict.fromkeys(notes))
    if reader and np.isnan(index.states.freq).any():
        table.notes.insert(0, NO_FREQUENCIES_NOTE)
    return stored_run, table


def _accept_errors(plan: Plan, errors: list[str], stored: Index | None, skip_bad: bool) -> tuple[str, ...]:
    """Return `errors` if the user chose to skip those files, now or in an earlier ingest, and raise otherwise."""
    skipped = tuple(map(replace_unprintable, errors))
    was_accepted = plan.is_by_name and stored is not None and set(skipped) <= set(stored.header.skipped)
    if errors and not (skip_bad or was_accepted):
        raise _create_bad_files_error(errors)
    return skipped


def _create_bad_files_error(errors: list[str]) -> ConfclassError:
    count = "1 error" if len(errors) == 1 else f"{len(errors)} errors"
    heading = f"{count} in its files; repair or remove them, or leave them out with --skip-bad"
    return ConfclassError("\n".join([heading, *errors]))


def _is_same_record(stored: Index, index: Index) -> bool:
    """Return whether writing `index` would change only the snapshot's timestamp."""
    snapshot = replace(stored.header.snapshot, timestamp_ns=index.header.snapshot.timestamp_ns)
    return replace(stored.header, replaces=(), snapshot=snapshot) == index.header and all(
        np.array_equal(getattr(stored.states, name), getattr(index.states, name)) for name in ("shard", "boxes")
    )


def _merge_states(plan: Plan, stored: Index | None, new_states: StoredStates | None) -> StoredStates | None:
    """Return `new_states` with the stored states that were not read again, or None if there are none."""
    parts = [] if new_states is None else [new_states]
    if stored and stored.header.keys.measurement == plan.header.keys.measurement and plan.reader:
        parts = [_restore_external_values(part, stored.states) for part in parts]
        if not plan.is_renumbered:
            reread_keys = {state.key for state in plan.pending_states}  # Including those that failed.
            is_retained = np.array([key not in reread_keys for key in stored.states.get_keys()], bool)
            parts.insert(0, stored.states.take(is_retained))
    if not any(map(len, parts)):
        return None
    states = StoredStates.join(parts).sort_and_deduplicate()
    if plan.reader and plan.reader.frequencies:
        pairs = zip(states.get_keys(), states.freq.tolist(), strict=True)
        freqs = [plan.reader.frequencies.get(key, freq) for key, freq in pairs]
        states = dataclasses.replace(states, freq=np.array(freqs, float))
    return states


def _restore_external_values(new_states: StoredStates, stored_states: StoredStates) -> StoredStates:
    """Keep a frequency or Q that came from the user or from a deleted log when its density is read again."""

    def list_identities(states: StoredStates) -> list[tuple[bytes, str, str]]:
        volumes = map("{:.10e}".format, states.V_rel.tolist())
        return list(zip(states.name.tolist(), states.parity.tolist(), volumes, strict=True))

    for name in ("freq", "quality_factor"):
        values, stored_values = getattr(new_states, name), getattr(stored_states, name)
        if np.isnan(values).any() and not np.isnan(stored_values).all():
            by_identity = dict(zip(list_identities(stored_states), stored_values.tolist(), strict=True))
            previous_values = [by_identity.get(identity, np.nan) for identity in list_identities(new_states)]
            new_states = dataclasses.replace(new_states, **{name: np.where(np.isnan(values), previous_values, values)})
    return new_states


def _count_dropped_states(plan: Plan, stored: Index | None, states: StoredStates, has_new_states: bool) -> int:
    """Return the number of stored states that are lost to a new solve. It is reported until further states are read."""
    if stored is None:
        return 0
    dropped_keys = (plan.deleted_keys | plan.superseded_keys) - plan.source.file_stats.keys()
    if dropped_keys:
        dropped_keys -= set(states.get_keys())
    return len(dropped_keys) or (0 if has_new_states else stored.header.dropped_state_count)


def _complete_index(
    plan: Plan, header: Header, states: StoredStates, stored: Index | None, pool: Pool
) -> tuple[Index, dict[str, Any]]:
    """Add the measurements that depend on all states, and store the pictures, so that no later step needs a file.

    The second value is the `Run.cache` that those measurements have filled.
    """
    if plan.reader is None:
        return Index(header, states), {}
    if stored and _has_same_inputs(stored, header, states):
        header = replace(header, structure=stored.header.structure, detected_structure=stored.header.detected_structure)
        return Index(header, states, stored.field_measurements), {}
    files = ReaderFiles(plan.reader, header.structure.grid, match_state_files(plan.source, states, range(len(states))))
    partial_run = StoredRun(plan.directory, Index(header, states, stored.field_measurements if stored else {}), 0)
    pictures = make_pictures(partial_run.measured_run, files, pool)
    run = complete_run(partial_run.measured_run, files, pool, plan.retained_volume)
    partial_run.add_pictures(dict(pictures))
    detected_structure = None if run.structure == header.structure else header.structure
    header = replace(header, structure=run.structure, detected_structure=detected_structure)
    return Index(header, cast(StoredStates, run.states), run.field_measurements), run.cache


def _has_same_inputs(stored: Index, header: Header, states: StoredStates) -> bool:
    """Return whether `stored` was completed from the same files, code and options as `header` and `states`."""
    return (
        len(stored.file_names) == 1
        and stored.header.keys == header.keys
        and stored.header.snapshot.fingerprint == header.snapshot.fingerprint
        and stored.header.medium_content_digest == header.medium_content_digest
        and np.array_equal(stored.states.shard, states.shard)
        and np.array_equal(stored.states.freq, states.freq, equal_nan=True)
    )
