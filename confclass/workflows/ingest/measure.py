"""Measure the states that a reader provides, from files and from arrays alike."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain, islice
from math import ceil, prod
from typing import NamedTuple

import msgspec
import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid
from confclass.core.run import Run
from confclass.core.structure import Box, Structure
from confclass.geometry.refinement import refine_structure
from confclass.measurement.density import DensityReducer, Reduction, convert_flat_indices, get_reducer
from confclass.measurement.envelope import compute_envelope_shape, estimate_box_fraction
from confclass.measurement.fields import measure_fields
from confclass.measurement.pictures import Picture, measure_picture, select_pictured_states
from confclass.readers.base import ELECTRIC, Density, Reader, State, VectorField
from confclass.readers.listing import MISSING, FileStat
from confclass.readers.prefetch import iter_prefetched
from confclass.store.cache import compute_code_digest
from confclass.store.records import MeasuredStates, compute_box_key
from confclass.symmetry.degeneracy import get_run_symmetry
from confclass.workflows.parallel import Pool, raise_if_error

FILE_OPEN_COST = 30_000  # Costs are in grid points: opening a file takes as long as measuring this many.
MIN_PARALLEL_COST = 10_000_000  # Starting the workers takes about this long.
BATCHES_PER_WORKER = 4
MAX_THREADS = 8  # Of the search for multiplets, part of which holds the global interpreter lock.

type ReadError = tuple[State, Exception]


class BatchMeasurement(NamedTuple):
    """The result of `measure_states`."""

    states: MeasuredStates | None  # None if no state could be read.
    envelopes: Array  # [state, *envelope_shape]
    errors: list[ReadError]


def get_file_name(state: State) -> bytes:
    """Return the name under which the store records the file of `state`."""
    return os.fsencode(state.files[0]) if state.files else b""


def estimate_cost(grid: Grid, state_count: int) -> int:
    """Return the cost of measuring `state_count` states on `grid`, in grid points."""
    return state_count * (prod(grid.shape) + FILE_OPEN_COST)


def measure_states(
    reader: Reader,
    grid: Grid,
    structure: Structure | None,
    states: Sequence[State],
    file_stats: Sequence[FileStat] = (),
) -> BatchMeasurement:
    """Read and reduce the density of each of `states`.

    Args:
        reader: Reads the densities.
        grid: Their grid.
        structure: Gives V_C and the slab. If None, `complete_run` supplies the energy fractions later.
        states: The states to measure.
        file_stats: Those from before the reading, so that a file that changes meanwhile is read again later.
    """
    boxes = _list_boxes(structure) if structure else ()
    reducer, errors = get_reducer(grid, boxes), list[ReadError]()
    # Mode volumes refer to the electric density, so it is measured too if it accompanies another quantity.
    electric_states = [state.electric for state in states if state.electric]
    electric_values = {
        (state, density.freq): (reduction.V_rel, reduction.peak)
        for state, density, reduction in _iter_reductions(reader, reducer, electric_states, [])
    }
    stats_by_key = dict(zip((state.key for state in states), file_stats, strict=False))
    identities, values, peaks, box_means = [], [], [], []
    envelopes = np.empty((len(states), *compute_envelope_shape(grid)), np.float32)
    for row, (state, density, reduction) in enumerate(_iter_reductions(reader, reducer, states, errors)):
        electric_volume, peak = electric_values.get((state.electric or state, density.freq), (np.nan, reduction.peak))
        identities.append((*state.key, get_file_name(state), *stats_by_key.get(state.key, MISSING)))
        values.append((density.freq, density.quality_factor, electric_volume, *reduction[:3]))
        peaks.append(peak)
        box_means.append(reduction.box_means)
        envelopes[row] = reduction.envelope
    errors.sort(key=lambda error: error[0].key)  # A stack reports its unreadable files before its invalid ones.
    if not identities:
        return BatchMeasurement(None, np.empty(0), errors)
    parity, k, band, name, size, mtime_ns = map(np.array, zip(*identities, strict=True))
    freq, quality_factor, electric_volumes, mean, volume, participation_ratio = np.array(values, float).T.copy()
    energy, slab_fraction = _compute_fractions(np.array(box_means), mean)
    table = MeasuredStates(
        *(parity, k, band, freq, energy, volume, slab_fraction),
        V_electric=None if reader.quantity == ELECTRIC else electric_volumes,
        peak_index=convert_flat_indices(np.array(peaks), grid),
        participation_ratio=participation_ratio,
        quality_factor=quality_factor,
        mean=mean,
        code=np.full(len(mean), compute_code_digest("reading").encode()),
        boxes=np.full(len(mean), compute_box_key(structure) if structure else b"", "S12"),
        name=name,
        size=size,
        changed=mtime_ns,
    )
    return BatchMeasurement(table, envelopes[: len(table)], errors)


def _compute_fractions(box_means: Array, means: Array) -> tuple[Array, Array]:
    """Return `E_rel` and `slab_share` from `box_means` [state, box] of up to two boxes, and `means` [state]."""
    fractions = list(box_means.T / np.where(means > 0, means, np.nan))
    return fractions[0] if fractions else means * np.nan, fractions[1] if len(fractions) > 1 else np.ones(len(means))


def _list_boxes(structure: Structure) -> tuple[Box, ...]:
    return (structure.volume, structure.slab) if structure.slabs else (structure.volume,)


def _iter_reductions(
    reader: Reader, reducer: DensityReducer, states: Sequence[State], errors: list[ReadError]
) -> Iterator[tuple[State, Density, Reduction]]:
    """Yield each of `states` that has a valid density with its measurements, and append the others to `errors`."""
    is_stacked, remaining = reducer.stack_size > 1, iter_prefetched(reader, states)
    stack = np.empty((min(reducer.stack_size, len(states)) if is_stacked else 0, *reducer.shape))
    for _ in range(0, len(states), reducer.stack_size):
        read_states, reductions = list[tuple[State, Density]](), []
        for state in islice(remaining, reducer.stack_size):
            try:
                density = reader.read_density(state)
                if is_stacked:
                    reducer.check_shape(density)
                    [stack[len(read_states)]] = density.iter_blocks([slice(0, density.shape[0])])
                else:
                    reductions.append(reducer.reduce_density(density))
                read_states.append((state, density))
            except (ConfclassError, OSError) as error:
                errors.append((state, error))
        if is_stacked and read_states:
            reductions = reducer.reduce_stack(stack[: len(read_states)])
        for (state, density), reduction in zip(read_states, reductions, strict=True):
            try:
                _verify_reduction(reader, reducer.grid, state, density, reduction)
            except (ConfclassError, OSError) as error:
                errors.append((state, error))
            else:
                yield state, density, reduction


def _verify_reduction(reader: Reader, grid: Grid, state: State, density: Density, reduction: Reduction) -> None:
    if reduction.error:
        raise ConfclassError(reduction.error)
    if reduction.mean == 0 and density.freq != 0:
        raise ConfclassError("the density is zero everywhere, which is valid only for a state at zero frequency")
    reader.verify_density(state, grid, density, reduction.mean)


@dataclass
class ReaderFiles:
    """The `StateFiles` of the states in `readable`, which maps rows of a run to states of `reader`."""

    reader: Reader | None
    grid: Grid
    readable: Mapping[int, State]

    @property
    def rows(self) -> Collection[int]:
        """The rows whose files are present and unchanged."""
        return list(self.readable)

    @property
    def has_fields(self) -> bool:
        """Whether the solver wrote vector fields for any state."""
        return self.reader is not None and self.reader.has_fields()

    def read_density(self, row: int, electric: bool = False) -> Array | None:
        """Return the density [*grid.shape] of `row`, as `StateFiles.read_density` does."""
        state = self.readable.get(row)
        if self.reader and state and electric and self.reader.quantity != ELECTRIC:
            state = state.electric
        if self.reader and state:
            with suppress(ConfclassError, OSError):
                density = self.reader.read_density(state)
                [values] = map(self.grid.orient_array, density.iter_blocks([slice(0, density.shape[0])]))
                return values if values.shape == self.grid.shape else None
        return None

    def iter_fields(self, row: int, kinds: str = "hbed") -> Iterator[VectorField]:
        """Yield the fields among `kinds` that the solver wrote for `row`."""
        if self.reader and row in self.readable:
            with suppress(ConfclassError, OSError):
                yield from self.reader.iter_fields(self.readable[row], self.grid, kinds)

    def map_groups[R](
        self, function: Callable[[ReaderFiles, list[int]], R], groups: list[list[int]], pool: Pool
    ) -> Iterator[R]:
        """Start `function(files, rows)` on `pool` for the `rows` of each of `groups`, and yield the results."""
        batches = []
        for batch in batched(groups, ceil(len(groups) / (BATCHES_PER_WORKER * pool.size)) or 1, strict=False):
            readable = {row: self.readable[row] for rows in batch for row in rows if row in self.readable}
            batches.append((replace(self, readable=readable), batch))
        is_heavy = estimate_cost(self.grid, sum(len(files.readable) for files, _ in batches)) > MIN_PARALLEL_COST
        return chain.from_iterable(
            map(raise_if_error, pool.map(partial(_apply_to_groups, function), batches, is_heavy))
        )


def _apply_to_groups[R](
    function: Callable[[ReaderFiles, list[int]], R], batch: tuple[ReaderFiles, Sequence[list[int]]]
) -> list[R]:
    files, groups = batch
    return [function(files, rows) for rows in groups]


def make_pictures(run: Run, files: ReaderFiles, pool: Pool) -> Iterator[tuple[int, Picture]]:
    """Start measuring the pictures of `run` on `pool`, and yield each with its row."""
    rows, field_rows = select_pictured_states(run)
    groups = [[row] for row in rows if row in files.readable]
    return files.map_groups(partial(_measure_picture, field_rows), groups, pool)


def _measure_picture(field_rows: list[int], files: ReaderFiles, rows: list[int]) -> tuple[int, Picture]:
    return rows[0], measure_picture(files, rows[0], include_fields=rows[0] in field_rows)


def complete_run(run: Run, files: ReaderFiles, pool: Pool, volume: Box | None = None) -> Run:
    """Measure what depends on all states: the final structure, the energy fractions in it, and the field quantities.

    Args:
        run: Has the structure of the medium alone, `MeasuredStates` without estimates, and any field measurements.
        files: The states that can be read again. The others keep their energy fractions.
        pool: Reads them.
        volume: Overrides V_C.
    """
    states = run.states
    assert isinstance(states, MeasuredStates)
    structure = refine_structure(run, run.corrections)
    if volume:
        structure = msgspec.structs.replace(structure, volume=volume)
    run = replace(run, structure=structure)
    rows = [row for row in find_outdated_rows(run).tolist() if row in files.readable]
    # The workers read V_C again while this process searches for multiplets.
    box_means = files.map_groups(partial(_measure_boxes, _list_boxes(structure)), [[row] for row in rows], pool)
    if files.readable:
        get_run_symmetry(run, min(pool.size, MAX_THREADS))
    field_measurements = measure_fields(run, files, partial(files.map_groups, pool=pool))
    if measured := {row: means for row, means in zip(rows, box_means, strict=True) if means}:
        energy, slab_fraction, boxes = states.E_rel.copy(), states.slab_share.copy(), states.boxes.astype("S12")
        rows = list(measured)
        energy[rows], slab_fraction[rows] = _compute_fractions(np.array(list(measured.values())), states.mean[rows])
        boxes[rows] = compute_box_key(structure)
        states = replace(states, E_rel=energy, slab_share=slab_fraction, boxes=boxes)
    completed_run = replace(run, states=states, field_measurements=field_measurements)
    completed_run.cache.update(run.cache)  # The symmetry, which depends on neither.
    return completed_run


def _measure_boxes(boxes: tuple[Box, ...], files: ReaderFiles, rows: list[int]) -> list[float]:
    """Return `Reduction.box_means` of the single row in `rows`; empty if its file cannot be read."""
    assert files.reader
    with suppress(ConfclassError, OSError):
        return get_reducer(files.grid, boxes).measure_boxes(files.reader.read_density(files.readable[rows[0]]))
    return []


def find_outdated_rows(run: Run) -> Array:
    """Return the rows whose energy fractions were not measured in the V_C and slab of `run.structure`."""
    assert isinstance(run.states, MeasuredStates)
    return np.flatnonzero(run.has_envelopes and run.states.boxes != compute_box_key(run.structure))


def estimate_box_fractions(run: Run, rows: Array) -> Run:
    """Return `run` with the energy fractions of `rows` estimated from their envelopes."""
    if not len(rows):
        return run
    energy, slab_fraction = run.states.E_rel.copy(), run.states.slab_share.copy()
    for chunk_rows, envelopes in run.iter_envelopes(rows[run.states.defined[rows]]):
        energy[chunk_rows] = estimate_box_fraction(envelopes, run.structure.volume)
        slab_fraction[chunk_rows] = estimate_box_fraction(envelopes, run.structure.slab)
    return replace(run, states=replace(run.states, E_rel=energy, slab_share=slab_fraction))
