"""Determine a run's grid and medium from its files, or from the store where the files are gone."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from confclass.core.errors import ConfclassError, format_error
from confclass.core.grid import Grid, Vector
from confclass.core.medium import Medium
from confclass.core.options import ReadOptions
from confclass.core.run import Units
from confclass.readers.base import Reader, Source, State
from confclass.readers.listing import read_file_stat
from confclass.store.cache import compute_code_digest
from confclass.store.directory import RunDirectory
from confclass.store.records import Index, compute_digest, is_same_layout
from confclass.workflows.parallel import call_or_get_error

GRID_SAMPLE_COUNT = 5  # File headers, spread over the run.
GRID_QUORUM = 3


class GridAndMedium(NamedTuple):
    """The part of a run's input that all its states share."""

    grid: Grid
    medium: Medium | None
    medium_digest: str  # Empty without a medium.
    optical: bool
    units: Units
    error: str = ""  # Why the medium file could not be used.


def read_medium_file_stat(source: Source) -> tuple[int, ...]:
    """Return the size and modification time of the medium file of `source`; empty if it has none."""
    medium_file = source.reader and source.reader.medium_file
    return read_file_stat(source.directory, [medium_file]) if medium_file else ()


def read_grid_and_medium(
    source: Source, directory: RunDirectory, stored: Index | None, options: ReadOptions, cells: Vector
) -> GridAndMedium:
    """Return the grid and medium of `source`, which must have a reader.

    What the files no longer show is taken from `stored`. If the user gave `cells`, an unreadable medium file is
    reported in the result instead of being raised.
    """
    reader = source.reader
    assert reader
    reader.cells = cells
    previous, is_same_medium_file = None, False
    if stored and is_same_layout(stored.header.arrays, options.arrays):
        header = stored.header
        stored_medium = directory.store.load_medium(header.keys.measurement)
        previous = GridAndMedium(
            header.structure.grid, stored_medium, header.medium_digest, header.optical, header.units
        )
        is_same_medium_file = bool(reader.medium_file) and read_medium_file_stat(source) == header.medium_file_stat
        is_same_directory = header.medium_digest and source.fingerprint == header.snapshot.fingerprint
        is_same_reader = header.keys.reading == compute_code_digest("reading")
        if (is_same_medium_file or not reader.medium_file) and (
            (is_same_directory and is_same_reader) or not source.states
        ):
            return previous
    if source.states:
        grids = _rank_grids(source, reader)
        if previous:  # The lattice may have come from a log that has since been deleted.
            stored_grid = previous.grid
            grids = [stored_grid if not grid.lattice and grid.shape == stored_grid.shape else grid for grid in grids]
    elif previous:
        grids = [previous.grid]
    else:
        raise create_missing_files_error(len(stored.states) if stored else 0)
    errors = []
    for grid in grids:
        medium = call_or_get_error(reader.read_medium, grid)
        if not isinstance(medium, ConfclassError):
            digest = "" if medium is None else compute_digest(medium.scalar)
            facts = (
                (previous.optical, previous.units) if previous and not source.states else (reader.optical, reader.units)
            )
            return _reuse_stored_medium(GridAndMedium(grid, medium, digest, *facts), previous, is_same_medium_file)
        errors.append(str(medium).removeprefix(f"{source.directory}/"))
    error = f"{source.directory}/{reader.medium_file}: {errors[0]}"
    if not (cells and source.states):
        raise ConfclassError("\n".join([error, *_list_header_errors(source, reader)]))
    return GridAndMedium(grids[0], None, "", reader.optical, reader.units, error)


def _reuse_stored_medium(current: GridAndMedium, previous: GridAndMedium | None, is_same_file: bool) -> GridAndMedium:
    """Keep the stored medium if its files are gone, and its identity if its file or its values are the same."""
    if previous is None or previous.medium is None or not current.grid.is_same_grid(previous.grid):
        return current
    if current.medium is None:
        return current._replace(grid=previous.grid, medium=previous.medium, medium_digest=previous.medium_digest)
    is_permeability_known = current.medium.permeability is not None and np.isfinite(current.medium.permeability).all()
    if is_same_file and previous.medium.permeability is not None and not is_permeability_known:
        return previous
    # A new release may read other values from the same file, which is no new solve.
    if is_same_file or np.allclose(current.medium.scalar, previous.medium.scalar, rtol=1e-6):
        return current._replace(medium_digest=previous.medium_digest)
    return current


def _rank_grids(source: Source, reader: Reader) -> list[Grid]:
    """Return the candidate grids, most likely first, so that one stray file does not invalidate all others."""
    states = sorted(source.states, key=lambda state: state.key)
    votes: Counter[Grid] = Counter()
    step = max(1, len(states) // GRID_SAMPLE_COUNT)
    for state in (state for start in range(step) for state in states[start::step]):
        grid = call_or_get_error(reader.read_grid, state)
        if isinstance(grid, Grid):
            votes[grid] += 1
            if votes[grid] == GRID_QUORUM:
                break
    if not votes:
        raise ConfclassError("\n".join(_list_header_errors(source, reader)))
    grids = [grid for grid, _ in votes.most_common()]
    newest_grid = call_or_get_error(reader.read_grid, max(states, key=lambda state: source.file_stats[state.key][1]))
    if not isinstance(newest_grid, Grid):
        return grids
    # A new solve overwrites the first state, however few it writes.
    is_new_solve = newest_grid == next(iter(votes))
    return list(dict.fromkeys([newest_grid, *grids] if is_new_solve else [*grids, newest_grid]))


def _list_header_errors(source: Source, reader: Reader) -> list[str]:
    outcomes = ((state, call_or_get_error(reader.read_grid, state)) for state in source.get_requested_states())
    return [format_file_error(source, state, error) for state, error in outcomes if isinstance(error, ConfclassError)]


def format_file_error(source: Source, state: State, error: Exception) -> str:
    """Return the message of `error`, prefixed with the path of the file of `state`."""
    path = f"{source.directory}/{state.files[0]}"
    return f"{path}: {format_error(error).removeprefix(f'{path}: ')}"


def create_missing_files_error(state_count: int) -> ConfclassError:
    """Return the error for a change that needs the deleted files of `state_count` stored states."""
    return ConfclassError(
        f"these inputs or settings require reading every state again, but the files of {state_count} stored states "
        "are gone; restore them, or drop those states with --fresh"
    )
