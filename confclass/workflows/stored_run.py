"""An ingested run: its stored states, its remaining files, and whether the two still agree."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.core.options import Corrections, ReadOptions
from confclass.core.run import Run
from confclass.readers.base import Query, Source, State
from confclass.readers.discovery import compute_fingerprint, find_run
from confclass.readers.listing import MISSING, read_file_stat
from confclass.reporting.text.ingest import describe_stored_run
from confclass.store.cache import compute_cache_keys
from confclass.store.directory import RunDirectory
from confclass.store.records import Index, StoredStates, is_same_layout
from confclass.store.states import Pictures, StateStore, get_picture_key
from confclass.workflows.ingest.measure import ReaderFiles, estimate_box_fractions, find_outdated_rows, get_file_name
from confclass.workflows.request import Request


@dataclass
class _PictureLoader:
    """`Run.load_picture` of a stored run. It reads the pictures on first use, and can be pickled."""

    store: StateStore
    states: StoredStates

    @cached_property
    def pictures(self) -> Pictures:
        return self.store.load_pictures()

    def __call__(self, row: int) -> dict[str, Array]:
        return self.pictures.get(get_picture_key(self.states, row), {})


@dataclass(frozen=True)
class StoredRun:
    """The run in `directory`, as of `index`."""

    directory: RunDirectory
    index: Index
    timestamp_ns: int  # Of the request.

    @cached_property
    def estimated_rows(self) -> Array:
        """The rows whose Ẽ comes from the envelope, because V_C moved after their files were deleted."""
        return find_outdated_rows(self.measured_run)

    @cached_property
    def run(self) -> Run:
        """The run, which loads its envelopes, its medium and its pictures from the store on demand."""
        return estimate_box_fractions(self.measured_run, self.estimated_rows)

    @cached_property
    def measured_run(self) -> Run:
        """The run without the estimates for `estimated_rows`."""
        header, states, store = self.index.header, self.index.states, self.directory.store
        location = self.directory.resolve_location()
        return Run(
            self.directory.name,
            header.structure,
            states,
            envelope_source=partial(store.iter_envelopes, states) if header.has_envelopes else None,
            spectrum=header.spectrum,
            load_full_medium=partial(store.load_medium, header.keys.measurement),
            parameters=header.parameters,
            path=str(location.directory),
            prefix="" if location.table_name else location.label.partition(":")[2],
            optical=header.optical,
            units=header.units,
            corrections=header.corrections,
            field_measurements=self.index.field_measurements,
            load_picture=_PictureLoader(store, states),
        )

    @property
    def notes(self) -> list[str]:
        """The notes that accompany every result of this run."""
        return describe_stored_run(self.index.header, len(self.estimated_rows))

    def open_files(self, rows: Iterable[int]) -> ReaderFiles:
        """Return the input files of those `rows` whose files are present and unchanged."""
        grid = self.index.header.structure.grid
        try:
            source = Source(*self.directory.resolve_location())
            source, _ = find_stored_source(source, self.index, ReadOptions(), self.timestamp_ns, keep_quantity=True)
        except ConfclassError, OSError:
            return ReaderFiles(None, grid, {})
        return ReaderFiles(source.reader, grid, match_state_files(source, self.index.states, rows))

    def add_pictures(self, pictures: Mapping[int, dict[str, Array]]) -> StoredRun:
        """Store `pictures`, by row, and return this run with them."""
        states = self.index.states
        self.directory.store.add_pictures({get_picture_key(states, row): arrays for row, arrays in pictures.items()})
        return replace(self)

    def is_current(self) -> bool:
        """Return False if another process has changed the run since it was opened."""
        if self.directory.store.list_indexes() == self.index.file_names:
            return True
        return self.directory.load_index().fingerprint == self.index.fingerprint


def match_state_files(source: Source, states: StoredStates, rows: Iterable[int]) -> dict[int, State]:
    """Return the state in `source` of each of the `rows` of `states` whose file is unchanged since it was measured."""
    present = {(state.key, get_file_name(state), *source.file_stats[state.key]): state for state in source.states}
    columns = states.get_keys(), states.name.tolist(), states.size.tolist(), states.changed.tolist()
    identities = list(zip(*columns, strict=True))
    return {row: present[identities[row]] for row in rows if identities[row] in present}


def merge_corrections(stored: Corrections, requested: Corrections) -> Corrections:
    """Return the `stored` corrections, overridden by those that are set in `requested`."""
    return replace(stored, **{name: value for name, value in vars(requested).items() if value})


def find_stored_source(
    source: Source, index: Index, requested: ReadOptions, timestamp_ns: int, keep_quantity: bool
) -> tuple[Source, ReadOptions]:
    """Return `source` as the run's stored options find it, and those options merged with the `requested` ones.

    With `keep_quantity`, the stored kind of density counts among the stored options.
    """
    header, options = index.header, requested
    if header.arrays and is_same_layout(requested.arrays, None):
        options = replace(options, arrays=header.arrays)
    if keep_quantity and not requested.density:
        options = replace(options, density=header.density)  # type: ignore[arg-type]
    if source.reader and options == requested and source.reader.quantity == header.quantity and not source.numbered:
        return source, options
    state_counts = Counter(map(os.fsdecode, index.states.name.tolist()))
    query = Query(options, source.requested_files, source.label, state_counts, keep_quantity)
    stored_source = find_run(source.directory, query, timestamp_ns)
    if keep_quantity and source.requested_files is not None and not stored_source.requested_keys:
        # The user names files of another quantity.
        return find_stored_source(source, index, requested, timestamp_ns, keep_quantity=False)
    return stored_source, options


def is_up_to_date(directory: RunDirectory, request: Request) -> bool:
    """Return whether the stored run is what its files, the installed code and the options of `request` would give."""
    directory.follow_rename()
    if not directory.store.list_indexes():
        return False
    header, options, location = directory.load_metadata()[0], request.reading, directory.resolve_location()
    corrections = merge_corrections(header.corrections, request.corrections)
    if header.keys != compute_cache_keys(header.keys.measurement, corrections):
        return False
    if options.density not in (None, header.density):
        return False
    if request.timestamp_ns <= header.snapshot.timestamp_ns <= time.time_ns():  # Ingested since this command began.
        return True
    medium_file = header.arrays and header.arrays.medium
    medium_file_stat = read_file_stat(location.directory, [medium_file]) if medium_file else MISSING
    return (
        not options.fresh
        and options.arrays in (None, header.arrays)
        and medium_file_stat in (MISSING, header.medium_file_stat)
        and compute_fingerprint(*location, request.timestamp_ns) == header.snapshot.fingerprint
    )
