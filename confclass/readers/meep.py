"""Meep's energy densities and epsilon, and the cell size and Harminv's modes in its log.

Snapshots of one mode, in separate files or in one from `to_appended`, are summed into one time-averaged state.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from confclass.core.errors import ConfclassError, ForeignSolveError
from confclass.core.grid import Array, Grid, format_sizes
from confclass.core.medium import Medium
from confclass.core.options import ArrayOptions
from confclass.readers import base, solves
from confclass.readers.base import Density, Query, Reader, ReaderFormat, Source, State, make_natural_sort_key
from confclass.readers.boundaries import create_medium, find_open_axes, has_equal_layers, pad_array, pad_grid
from confclass.readers.containers import create_grid, open_array_file, open_hdf5
from confclass.readers.listing import DirectorySnapshot, read_file_stat
from confclass.readers.meep_log import OutputRecord, is_log, read_output_records
from confclass.readers.solves import SolveValidation, StateFileTable
from confclass.readers.units import create_units

FILE_NAME = re.compile(r"(.*-|)(denergy|energy|henergy|eps)-(\d{6,}(?:\.\d\d)?)\.h5", re.DOTALL)
SINGLE_OUTPUT_NAME = re.compile(r"\.k\d+\.b\d+\.|-\d{6,}(\.\d\d)?\.h5$|(epsilon|mu)\.h5$")  # Meep's or MPB's.
QUANTITY_BY_DATASET = {"denergy": base.ELECTRIC, "energy": base.TOTAL, "henergy": base.MAGNETIC}  # By preference.
# Two snapshots are of one mode if their densities are proportional, or if no other mode could be excited between them.
MIN_PROPORTIONAL_OVERLAP, MIN_OVERLAP = 0.98, 0.2
MAX_RELATIVE_TIME_GAP = 0.02
NODE_FRACTION = 0.1  # A snapshot that is this much weaker is at a temporal node, where other modes dominate.
THUMBNAIL_SIZE = 64  # Points per axis on which snapshots are compared.


def find_runs(snapshot: DirectorySnapshot, query: Query) -> list[Source]:
    """Return one run for each filename prefix."""
    options = query.arrays
    if options.dataset not in (None, *QUANTITY_BY_DATASET) and not query.label:
        return []
    files, prefixes = _group_files(snapshot)
    sources = []
    for prefix in [query.label.removeprefix("meep:")] if query.label else prefixes:
        names = files[prefix]
        requested = [dataset for dataset in QUANTITY_BY_DATASET if any(map(query.is_requested, names[dataset]))]
        stored = [match[2] for match in map(FILE_NAME.fullmatch, query.stored_state_counts) if match]
        dataset = options.dataset or next(iter(stored if stored and query.keep_quantity else requested), "denergy")
        if dataset in QUANTITY_BY_DATASET and (dataset in requested or query.label):
            medium_file = options.medium or next(reversed(names["eps"]), None)
            if medium_file and query.label and not (snapshot.directory / medium_file).exists():
                medium_file = None  # The stored medium is used.
            sources.append(create_source(f"meep:{prefix}", dataset, names[dataset], medium_file, snapshot, query))
            sources[-1].is_only_run = len(prefixes) == 1
    return sources


@lru_cache(2)  # Each run of a directory searches it again.
def _group_files(snapshot: DirectorySnapshot) -> tuple[dict[str, dict[str, list[str]]], list[str]]:
    """Return the file names by prefix and dataset, in order of time, and the prefixes that have densities."""
    files: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    names = [name for name in snapshot.names if name.endswith(".h5")]
    matches = (FILE_NAME.fullmatch(name) for name in names if "energy-" in name or "eps-" in name)
    for match in sorted(filter(None, matches), key=lambda match: float(match[3])):
        files[match[1]][match[2]].append(match[0])
    prefixes = sorted(files, key=len, reverse=True)
    other_series = set()  # One file shows that a whole series is not from `to_appended`.
    for name in names:
        if SINGLE_OUTPUT_NAME.search(name) or base.mask_digits(name) in other_series:
            continue
        with suppress(ConfclassError, OSError), open_hdf5(snapshot.directory / name) as file:
            datasets = [key for key in (*QUANTITY_BY_DATASET, "eps") if _is_appended(file.get(key))]
            for dataset in datasets:
                files[next(filter(name.startswith, prefixes), name[: name.rfind("-") + 1])][dataset].append(name)
            if not datasets:
                other_series.add(base.mask_digits(name))
    return files, sorted(prefix for prefix in files if files[prefix].keys() & QUANTITY_BY_DATASET)


def _is_appended(dataset: Any) -> bool:
    """Return whether `dataset` has the time axis that `to_appended` adds as the last, unlimited one."""
    return getattr(dataset, "maxshape", ())[-1:] == (None,) and dataset.shape[-1] > 0


def _sum_snapshots(path: Path, name: str, max_snapshot_count: int | None = None, is_thumbnail: bool = False) -> Array:
    """Return the sum over time of the dataset `name`. A thumbnail has at most THUMBNAIL_SIZE points per axis."""
    with open_hdf5(path) as file:
        if name not in file:
            raise ConfclassError(f"it has no dataset `{name}`, only: {', '.join(file)}")
        dataset = file[name]
        shape = dataset.shape[:-1] if _is_appended(dataset) else dataset.shape
        base.validate_shape(shape)
        window = tuple(slice(None, None, -(-length // THUMBNAIL_SIZE) if is_thumbnail else 1) for length in shape)
        times = [(time,) for time in range(dataset.shape[-1])] if _is_appended(dataset) else [()]
        return np.squeeze(sum(dataset.astype(float)[(*window, *time)] for time in times[:max_snapshot_count]))


class _Snapshot(NamedTuple):
    time: float  # In the unit of the file's name; NaN if that has none.
    record: OutputRecord | None
    thumbnail: Array


def _is_same_mode(previous: _Snapshot, current: _Snapshot, thumbnail_sum: Array) -> bool:
    """Return whether `current` continues the state whose last snapshot is `previous`."""
    if current.thumbnail.shape != thumbnail_sum.shape or not current.thumbnail.size:
        return False
    if previous.record and current.record and current.record.is_named:
        if previous.record.simulation_index != current.record.simulation_index:
            return False
        if previous.record.run_index == current.record.run_index:
            return True
    norms = np.linalg.norm(thumbnail_sum), np.linalg.norm(current.thumbnail)
    overlap = np.vdot(thumbnail_sum, current.thumbnail) / (norms[0] * norms[1] or 1)
    if current.time - previous.time <= MAX_RELATIVE_TIME_GAP * current.time:
        return bool(overlap >= MIN_OVERLAP or min(norms) <= NODE_FRACTION * max(norms))
    return bool(overlap >= MIN_PROPORTIONAL_OVERLAP)


def _group_snapshots(
    directory: Path, dataset: str, names: list[str], records: dict[str, OutputRecord]
) -> list[list[str]]:
    """Split `names`, which are in order of time, into the files of each mode."""
    if len(names) < 2:
        return [names] if names else []
    groups: list[list[str]] = []
    previous, thumbnail_sum = None, np.empty(0)
    for name in names:
        match, thumbnail = FILE_NAME.fullmatch(name), np.empty(0)
        if match or name in records:  # A renamed file is a separate state.
            with suppress(ConfclassError, OSError):  # Reading the density reports it.
                thumbnail = _sum_snapshots(directory / name, dataset, THUMBNAIL_SIZE, is_thumbnail=True)
        current = _Snapshot(float(match[3]) if match else np.nan, records.get(name), thumbnail)
        if previous and _is_same_mode(previous, current, thumbnail_sum):
            groups[-1].append(name)
            thumbnail_sum = thumbnail_sum + thumbnail
        else:
            groups.append([name])
            thumbnail_sum = thumbnail
        previous = current
    return groups


def create_source(
    label: str, dataset: str, names: list[str], medium_file: str | None, snapshot: DirectorySnapshot, query: Query
) -> Source:
    """Return the run `label` of the files `names`, whose densities are in `dataset`."""
    directory, options = snapshot.directory, query.arrays
    names = sorted(names, key=lambda name: (not FILE_NAME.fullmatch(name), make_natural_sort_key(name)))
    records, notes = read_output_records(snapshot, names)
    groups = {group[0]: tuple(group) for group in _group_snapshots(directory, dataset, names, records)}
    deleted_counts = {name: count for name, count in query.stored_state_counts.items() if name not in names}
    states = base.number_states(dict.fromkeys(groups, ("",)), replace(query, stored_state_counts=deleted_counts))
    states = [state._replace(files=groups[state.files[0]]) for state in states]
    largest_file = max(names, key=lambda name: snapshot.file_stats[name], default="")
    reader = MeepReader(directory, medium_file, options, dataset, largest_file, records.get(largest_file))
    logged_frequencies = {}
    for state in states:
        record = records.get(state.files[-1])
        if record and record.mode and (record.is_named or len(states) == 1):
            logged_frequencies[state.key], reader.quality_factors[state.band] = record.mode
        elif record and record.mode_count > 1 and not options.frequencies:
            notes.append(
                f"Harminv found {record.mode_count} modes and none dominates {state.files[0]}, so band {state.band} "
                "has no frequency; use a narrower source, or give `frequencies` under `arrays`"
            )
    reader.frequencies = logged_frequencies
    return Source(directory, label, reader, states, query.select_keys(states), numbered=True, notes=notes)


@dataclass
class MeepReader(Reader):
    directory: Path
    medium_file: str | None
    options: ArrayOptions
    dataset: str
    largest_file: str  # The least likely to be truncated.
    record: OutputRecord | None  # What the log says about `largest_file`.
    quality_factors: dict[int, float] = field(default_factory=dict)  # By band.

    def __post_init__(self) -> None:
        self.quantity, self.optical = QUANTITY_BY_DATASET[self.dataset], self.options.optical is not False
        self.units = create_units(self.optical, self.options.frequency_unit, self.options.length_unit)

    @cached_property
    def is_repeated(self) -> tuple[bool, ...]:
        """For each axis, whether the last layer repeats the first, as it does in a periodic cell."""
        density = pattern = _sum_snapshots(self.directory / self.largest_file, self.dataset)
        with suppress(ConfclassError, OSError):  # Reading the medium reports it.
            epsilon = self._read_epsilon() if self.medium_file else density
            pattern = epsilon if epsilon.shape == density.shape else density
        open_axes = find_open_axes(self.options.open_axes)
        return tuple(
            axis not in open_axes and _has_repeated_end(density, pattern, axis) for axis in range(density.ndim)
        )

    def _trim_end_points(self, values: Array) -> Array:
        if values.ndim != len(self.is_repeated):
            return values
        return values[tuple(slice(-1 if is_repeated else None) for is_repeated in self.is_repeated)]

    def _read_epsilon(self) -> Array:
        file = open_array_file(self.directory / (self.medium_file or ""))
        # With `frequency`, output_epsilon writes the real and imaginary parts.
        name = self.options.medium_dataset or next((name for name in ("eps", "eps.r") if name in file.shapes), None)
        name = file.select_name(name, "medium_dataset")
        if file.path.suffix == ".h5":
            return _sum_snapshots(file.path, name, max_snapshot_count=1)
        return file.read_array(name).real.astype(float).squeeze()

    def read_grid(self, state: State) -> Grid:
        values = _sum_snapshots(self.directory / state.files[0], self.dataset, max_snapshot_count=1)
        grid = create_grid(self._trim_end_points(values).shape, self.options)
        if self.record and self.record.is_cylindrical:
            raise ConfclassError("the log shows cylindrical coordinates; only Cartesian simulations can be classified")
        if self.record and not grid.lattice and len(self.record.axes) == len(grid.shape):
            rows = ["xyz".index(letter) for letter in self.record.axes]
            vectors = np.eye(3)[rows] * np.c_[list(grid.shape)] / self.record.resolution
            grid = structs.replace(grid, axes=self.record.axes, lattice=tuple(map(tuple, vectors.tolist())))
        # Meep samples the centres of its pixels, so its origin is up to one step from the centre of the array.
        steps = {(True, 0): 0.5, (True, 1): 0.0, (False, 0): -0.5, (False, 1): -1.0}
        offsets = [steps[flag, length % 2] / length for flag, length in zip(self.is_repeated, grid.shape, strict=False)]
        return pad_grid(structs.replace(grid, origin=float(np.mean(offsets))))

    def read_density(self, state: State) -> Density:
        values = _sum_snapshots(self.directory / state.files[0], self.dataset)
        for name in state.files[1:]:
            addend = _sum_snapshots(self.directory / name, self.dataset)
            if addend.shape != values.shape:
                raise ForeignSolveError(f"its grid is {format_sizes(values.shape)}, but {name} has another")
            values += addend
        # Meep averages E and D separately, so their product is negative at some interfaces.
        values = base.clip_negative_values(self._trim_end_points(values))
        freq, quality_factor = self.frequencies.get(state.key, np.nan), self.quality_factors.get(state.band, np.nan)
        return base.split_into_blocks(pad_array(values, find_open_axes(self.options.open_axes)), freq, quality_factor)

    def read_medium(self, grid: Grid) -> Medium | None:
        if self.medium_file is None:
            return None
        if not self.largest_file:  # The densities were deleted after they were stored.
            return create_medium(self._read_epsilon(), grid, may_repeat_ends=True)
        return create_medium(self._trim_end_points(self._read_epsilon()), grid)

    def validate_solve(self, states: StateFileTable, grid: Grid, medium: Medium | None) -> SolveValidation:
        """Also flag files older than epsilon: names hold the time, so a run of another length does not replace them."""
        validation = super().validate_solve(states, grid, medium)
        if self.medium_file and FILE_NAME.fullmatch(os.fsdecode(states.name[0])):
            medium_mtime_ns = read_file_stat(self.directory, [self.medium_file])[1]
            is_older = states.mtime_ns + solves.RESTART_GAP_FACTOR * solves.MIN_RESTART_GAP_NS < medium_mtime_ns
            if (states.mtime_ns[states.is_present] >= medium_mtime_ns).any():
                reason = f"older than {self.medium_file}, {solves.STALE_FILE_ADVICE}"
                validation.flag_suspect(is_older & states.is_present & ~states.is_trusted, reason)
        return validation


def _has_repeated_end(density: Array, pattern: Array, axis: int) -> bool:
    """Return whether the last layer of `density` along `axis` repeats the first. `pattern` shows the crystal."""
    if density.shape[axis] < 3 or not has_equal_layers(density, axis):
        return False
    # The ends of a symmetric mode are equal anyway. The right length is then that at which the crystal is periodic.
    pattern = np.moveaxis(pattern, axis, 0)
    is_symmetric = has_equal_layers(density, axis, 1, -2)
    return not is_symmetric or _compute_periodicity(pattern[:-1]) > _compute_periodicity(pattern)


def _compute_periodicity(pattern: Array) -> float:
    """Return the inverse participation ratio of the power spectrum along the first axis, without its mean."""
    power = (np.abs(np.fft.rfft(pattern, axis=0)[1:]) ** 2).reshape(len(pattern) // 2, -1).sum(1)
    return float((power**2).sum() / max(power.sum() ** 2, 1e-300))


OPTIONS = "dataset frequencies medium medium_dataset size lattice optical open_axes frequency_unit length_unit"
FORMAT = ReaderFormat(
    "meep", "Meep's denergy files", find_runs, tuple(f"arrays.{key}" for key in OPTIONS.split()), is_log=is_log
)
