"""The two sources of a run, files and arrays in memory, behind one interface."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import chain
from math import ceil, prod
from typing import NamedTuple, Protocol, Self

import msgspec

from confclass.core.errors import ConfclassError, format_error
from confclass.core.grid import Grid
from confclass.core.medium import Medium
from confclass.core.options import Corrections
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.geometry.detect import detect_structure
from confclass.measurement.density import STACK_POINTS
from confclass.measurement.envelope import compute_envelope_shape
from confclass.readers.base import Reader, Source, State
from confclass.readers.listing import FileStat
from confclass.readers.memory import MemoryReader
from confclass.store.directory import RunDirectory
from confclass.store.records import StoredStates
from confclass.store.states import StateStore
from confclass.workflows.ingest import measure
from confclass.workflows.ingest.commit import commit_run
from confclass.workflows.ingest.plan import Plan, plan_run
from confclass.workflows.ingest.table import plan_table
from confclass.workflows.parallel import Pool, raise_if_error
from confclass.workflows.request import Progress, Request
from confclass.workflows.stored_run import StoredRun, merge_corrections

MAX_BATCH_COST = 20_000_000  # In grid points. A kill loses at most one batch per worker.
MAX_BATCH_ENVELOPE_BINS = 2_000_000  # The envelopes stay in memory until their batch is stored.
MAX_EARLY_BATCHES_PER_WORKER = 32  # Submitted before the structure is known.


class RunInputs(NamedTuple):
    """What the structure is detected from."""

    grid: Grid
    medium: Medium | None
    corrections: Corrections
    cached_structure: Structure | None = None  # The result of an earlier detection from the same inputs.


class RunSource(Protocol):
    """The input of one run."""

    def read_inputs(self) -> RunInputs:
        """Read the grid and the medium, and list the states."""

    def measure_states(self, structure: Structure) -> Run:
        """Measure the states that have no valid measurement yet, and return the whole run."""


def detect_run_structure(inputs: RunInputs) -> Structure:
    """Return the lattice, hosts and defects of `inputs`."""
    grid, medium, corrections, structure = inputs
    if structure is None:
        scalar, extra_channels = (None, None) if medium is None else (medium.scalar, medium.extra_channels)
        structure = detect_structure(grid, scalar, corrections, extra_channels)
    if corrections.dimensions not in (None, structure.D, len(structure.cells)):
        raise ConfclassError(f"--dimensions is {corrections.dimensions}, but its grid is {grid}")
    return structure


class Batch(NamedTuple):
    """The unit of work of a worker process."""

    reader: Reader
    store: StateStore
    measurement_key: str
    grid: Grid
    states: Sequence[State]
    file_stats: Sequence[FileStat]
    structure: Structure | None = None  # None while it is being detected.


type BatchResult = tuple[StoredStates | None, list[measure.ReadError]]


def measure_batch(batch: Batch) -> BatchResult:
    """Measure the states of `batch` and store them as one shard. Return them, and the errors of the others."""
    states, envelopes, errors = measure.measure_states(
        batch.reader, batch.grid, batch.structure, batch.states, batch.file_stats
    )
    return (batch.store.add_shard(batch.measurement_key, states, envelopes, sync=False) if states else None), errors


@dataclass
class FileSource:
    """A run of files, whose measurements are cached in `directory`. Its batches are measured on `pool`."""

    files: Source
    directory: RunDirectory
    request: Request
    pool: Pool = field(default_factory=Pool)
    progress: Progress | None = None
    # `read_inputs` sets these.
    plan: Plan = field(init=False)
    batches: list[Batch] = field(init=False)
    early_futures: list[Future[BatchResult | ConfclassError]] = field(init=False, default_factory=list)
    # `measure_states` sets these.
    stored: StoredRun = field(init=False)
    table: Result = field(init=False)

    def read_inputs(self) -> RunInputs:
        """Compare the files with the store, and read the grid and the medium.

        Workers start on large densities at once, so that they are busy during the detection. For small ones, reading
        V_C afterwards would cost as much as it saves.
        """
        create_plan = plan_table if self.files.table_name else plan_run
        plan = self.plan = create_plan(self.files, self.directory, self.request)
        structure, pool = plan.header.structure, self.pool
        self.batches = _split_into_batches(plan, pool.size)
        if plan.needs_detection and self._is_heavy() and prod(structure.grid.shape) > STACK_POINTS // 2:
            early_batches = self.batches[: MAX_EARLY_BATCHES_PER_WORKER * pool.size]
            self.early_futures = [pool.submit(measure_batch, batch) for batch in early_batches]
        cached_structure = None if plan.needs_detection else structure
        return RunInputs(structure.grid, plan.medium, plan.header.corrections, cached_structure)

    def _is_heavy(self) -> bool:
        cost = measure.estimate_cost(self.plan.header.structure.grid, len(self.plan.pending_states))
        return self.pool.is_parallel and len(self.batches) > 1 and cost > measure.MIN_PARALLEL_COST

    def cancel_early_batches(self) -> None:
        """Withdraw the batches of `read_inputs` that no worker has taken yet."""
        while self.early_futures and self.early_futures[-1].cancel():
            self.early_futures.pop()

    def measure_states(self, structure: Structure) -> Run:
        """Measure the new and changed files, and commit them to the store."""
        plan, pool = self.plan, self.pool
        self.cancel_early_batches()
        structure = _adopt_structure(plan, structure)
        late_batches = [batch._replace(structure=structure) for batch in self.batches[len(self.early_futures) :]]
        late_outcomes = pool.map(measure_batch, late_batches, self._is_heavy())
        outcomes = chain(map(pool.get_result, self.early_futures), late_outcomes)
        measured, errors, done_count = [], list[measure.ReadError](), 0
        for states, batch_errors in map(raise_if_error, outcomes):
            if states is not None:
                plan.directory.store.sync_shard(states)  # Here, so that no worker waits for the disk.
                measured.append(states)
            errors += batch_errors
            done_count += len(states or ()) + len(batch_errors)
            if self.progress:
                self.progress(done_count, len(plan.pending_states))
        self.stored, self.table = commit_run(plan, measured, errors, self.request, pool)
        return self.stored.run


def _adopt_structure(plan: Plan, structure: Structure) -> Structure:
    """Store the medium, put `structure` with any retained V_C into the plan's header, and return it."""
    header, previous = plan.header, plan.previous_header
    # A new detector is no reason to replace the exact Ẽ of states whose files are gone with an estimate.
    keeps_boxes = previous and plan.deleted_keys and header.corrections == previous.corrections
    if previous and keeps_boxes and (header.medium_digest or header.keys != previous.keys):
        old = previous.structure
        has_same_axes = structure.long_axes == old.long_axes and len(structure.slabs) == len(old.slabs)
        slabs = old.slabs if has_same_axes else structure.slabs
        structure, plan.retained_volume = msgspec.structs.replace(structure, volume=old.volume, slabs=slabs), old.volume
    plan.header = msgspec.structs.replace(header, structure=structure)
    is_medium_stored = (
        previous
        and previous.keys.measurement == header.keys.measurement
        and previous.medium_content_digest == header.medium_content_digest
    )
    if plan.medium is not None and not is_medium_stored:
        plan.directory.store.save_medium(header.keys.measurement, plan.medium)
    return structure


def _split_into_batches(plan: Plan, worker_count: int) -> list[Batch]:
    """Split the pending states into batches of equal size."""
    states, structure = plan.pending_states, plan.header.structure
    if plan.reader is None or not states:
        return []
    cost, max_cost = measure.estimate_cost(structure.grid, len(states)), float(MAX_BATCH_COST)
    if worker_count > 1:
        max_cost = min(max_cost, max(cost / worker_count, measure.MIN_PARALLEL_COST) / measure.BATCHES_PER_WORKER)
    bin_count = len(states) * prod(compute_envelope_shape(structure.grid))
    size = ceil(len(states) / ceil(max(cost / max_cost, bin_count / MAX_BATCH_ENVELOPE_BINS)))
    file_stats = [plan.source.file_stats[state.key] for state in states]
    shared = plan.reader, plan.directory.store, plan.header.keys.measurement, structure.grid
    return [Batch(*shared, states[i : i + size], file_stats[i : i + size]) for i in range(0, len(states), size)]


@dataclass
class MemorySource:
    """A run of arrays. Nothing is stored; a `measured_run` plays the part of the cache."""

    name: str
    reader: MemoryReader | None
    corrections: Corrections
    measured_run: Run | None = None
    inputs: RunInputs = field(init=False)  # Set by `read_inputs`.

    @classmethod
    def from_run(cls, run: Run, corrections: Corrections) -> Self:
        """Return the source of a `run` in memory, with further `corrections`."""
        return cls(run.name, run.reader, merge_corrections(run.corrections, corrections), run)

    def read_inputs(self) -> RunInputs:
        """Return the grid and the medium."""
        if run := self.measured_run:
            cached_structure = run.structure if self.corrections == run.corrections else None
            self.inputs = RunInputs(run.structure.grid, run.load_full_medium(), self.corrections, cached_structure)
        else:
            assert self.reader
            grid = self.reader.read_grid(self.reader.states[0])
            self.inputs = RunInputs(grid, self.reader.read_medium(grid), self.corrections)
        return self.inputs

    def measure_states(self, structure: Structure) -> Run:
        """Measure the arrays, unless `measured_run` already has this `structure`."""
        if self.measured_run and self.inputs.cached_structure:
            return self.measured_run
        run = self.measured_run or self._measure_arrays(structure)
        reader = run.reader
        files = measure.ReaderFiles(reader, structure.grid, dict(enumerate(reader.states)) if reader else {})
        run = measure.complete_run(replace(run, structure=structure, corrections=self.corrections), files, Pool())
        if not self.measured_run:
            pictures = dict(measure.make_pictures(run, files, Pool()))
            run = replace(run, load_picture=lambda row: pictures.get(row, {}))
        return measure.estimate_box_fractions(run, measure.find_outdated_rows(run))

    def _measure_arrays(self, structure: Structure) -> Run:
        reader, medium = self.reader, self.inputs.medium
        assert reader
        states, envelopes, errors = measure.measure_states(reader, structure.grid, structure, reader.states)
        reader.validate_count()
        if errors or states is None:
            lines = (f"density {reader.get_state_index(state) + 1}: {format_error(error)}" for state, error in errors)
            raise ConfclassError("\n".join(lines))
        return Run(
            self.name,
            structure,
            states,
            envelope_source=lambda rows: iter([(rows, envelopes[rows])]),
            spectrum=tuple(reader.get_spectrum()),
            load_full_medium=lambda: medium,
            optical=reader.optical,
            units=reader.units,
            reader=reader if reader.has_random_access else None,
        )
