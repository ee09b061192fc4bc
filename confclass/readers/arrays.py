"""Densities in .npy, .npz, .mat and HDF5 files, as the config's `arrays` section describes them."""

from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid
from confclass.core.medium import Medium
from confclass.core.options import ArrayOptions
from confclass.readers import base, meep
from confclass.readers.base import Density, Query, Reader, ReaderFormat, Source, State, validate_shape
from confclass.readers.boundaries import create_medium, find_open_axes, pad_array, pad_grid
from confclass.readers.containers import ARCHIVE_SUFFIXES, SUFFIXES, ArrayFile, create_grid, open_array_file
from confclass.readers.listing import DirectorySnapshot
from confclass.readers.units import create_units


def find_runs(snapshot: DirectorySnapshot, query: Query) -> list[Source]:
    """Return at most one run, whose bands are numbered from 1 in the natural order of the files."""
    directory, options = snapshot.directory, query.arrays
    names = [name for name in snapshot.names if name.endswith(SUFFIXES if query.options.arrays else ".npy")]
    if options.medium in names and not _has_densities(directory / options.medium, options):
        names.remove(options.medium)
    if not (query.label or any(map(query.is_requested, names))):
        return []
    names = base.select_file_series(names, query)
    medium_file = options.medium or (names[0] if options.medium_dataset and names else None)
    if medium_file and query.label and not (directory / medium_file).exists():
        medium_file = None  # The stored medium is used.
    if options.dataset in meep.QUANTITY_BY_DATASET and not options.stacked:
        return [meep.create_source("arrays", options.dataset, names, medium_file, snapshot, query)]
    reader = ArrayReader(directory, medium_file, options)
    states = base.number_states({name: reader.list_kinds(name) for name in names}, query)
    return [Source(directory, "arrays", reader, states, query.select_keys(states), numbered=True)]


def _has_densities(medium_path: Path, options: ArrayOptions) -> bool:
    """Return whether the medium's file holds the densities too."""
    with suppress(ConfclassError, OSError):  # Reading the medium reports it.
        if options.medium_dataset not in (None, options.dataset):
            return options.dataset in open_array_file(medium_path).shapes
    return False


@dataclass
class ArrayReader(Reader):
    """`State.kind` is empty for a file with one state, and "<axis> <index>" for a state in a stack."""

    directory: Path
    medium_file: str | None
    options: ArrayOptions

    def __post_init__(self) -> None:
        self.optical = bool(self.options.optical)
        self.units = create_units(self.optical, self.options.frequency_unit, self.options.length_unit)

    def _locate_array(self, file_name: str | None, option: str) -> tuple[ArrayFile, str]:
        """Return a file, and the name of its array that the config key `option` selects."""
        file = open_array_file(self.directory / (file_name or ""))
        return file, file.select_name(getattr(self.options, option), option)

    def list_kinds(self, file_name: str) -> list[str]:
        """Return the `State.kind` of each state in a file."""
        if not (self.options.stacked or self.options.state_axis is not None or file_name.endswith(ARCHIVE_SUFFIXES)):
            return [""]
        try:
            file, name = self._locate_array(file_name, "dataset")
            shape = file.shapes[name]
            axis = self._find_state_axis(file, shape)
            if axis is None:
                return [""]
            validate_shape(shape[:axis] + shape[axis + 1 :])
        except ConfclassError as error:
            raise ConfclassError(f"{self.directory / file_name}: {error}") from error
        return [f"{axis} {index}" for index in range(shape[axis])]

    def _find_state_axis(self, file: ArrayFile, shape: tuple[int, ...]) -> int | None:
        """Return the axis of `shape` that counts the states, or None if the array is one state.

        It is the first or the last, and the medium's shape or the number of frequencies tells which.
        """
        if self.options.state_axis is not None:
            if not -len(shape) <= self.options.state_axis < len(shape):
                raise ConfclassError(f"`state_axis` is {self.options.state_axis}, but its array has shape {shape}")
            return self.options.state_axis % len(shape)
        frequency_count, medium_shape = prod(file.shapes.get(self.options.frequency_dataset or "?", (0,))), None
        with suppress(ConfclassError, OSError):  # Reading the medium reports it.
            medium_shape = self._read_medium_values().shape if self.medium_file else None
        has_extra_axis = sum(length != 1 for length in shape) > len(medium_shape or "xyz")
        if not (self.options.stacked or frequency_count > 1 or has_extra_axis):
            return None
        axes = [
            axis
            for axis, grid_shape in {0: shape[1:], len(shape) - 1: shape[:-1]}.items()
            if frequency_count in (0, shape[axis]) and medium_shape in (None, tuple(n for n in grid_shape if n != 1))
        ]
        if len(axes) != 1 and file.is_matlab:
            raise ConfclassError(
                f"its array has shape {shape}, and nothing shows which axis counts the states; give `state_axis` under "
                "`arrays`: 0 for the first, or -1 for the last"
            )
        return axes[0] if len(axes) == 1 else 0

    def _read_scalar(self, state: State, option: str) -> complex:
        """Return the state's value in the array that the config key `option` names."""
        if state.files[0].endswith(".npy"):
            raise ConfclassError(f"a .npy file has no `{option}`; give `frequencies` under `arrays`")
        file, name = self._locate_array(state.files[0], option)
        values = file.read_array(name)
        if not state.kind:
            return complex(values.flat[0])
        axis, index = map(int, state.kind.split())
        state_count = file.shapes[file.select_name(self.options.dataset, "dataset")][axis]
        if values.size != state_count and values.shape[:1] != (state_count,):
            raise ConfclassError(f"its `{name}` has {values.size} values, but it holds {state_count} states")
        return complex(values.reshape(state_count, -1)[index, 0])

    def _read_values(self, state: State) -> Array:
        file, name = self._locate_array(state.files[0], "dataset")
        return file.read_array(name, *map(int, state.kind.split()))

    def read_grid(self, state: State) -> Grid:
        return pad_grid(create_grid(self._read_values(state).shape, self.options))

    def read_density(self, state: State) -> Density:
        freq, quality_factor = self.frequencies.get(state.key, np.nan), np.nan
        if self.options.frequency_dataset:
            freq, quality_factor = base.split_eigenfrequency(self._read_scalar(state, "frequency_dataset"))
        if self.options.quality_factor_dataset:
            quality_factor = self._read_scalar(state, "quality_factor_dataset").real
        values = self._read_values(state)
        if self.options.amplitude:
            values = np.abs(values).astype(float).squeeze() ** 2
            epsilon = self._read_medium_values() if self.optical and self.medium_file else None
            if epsilon is not None and epsilon.shape == values.shape:
                values *= epsilon
        elif values.dtype.kind == "c":
            raise ConfclassError("it holds complex values; if they are a field, give `amplitude: true` under `arrays`")
        return base.split_into_blocks(pad_array(values, find_open_axes(self.options.open_axes)), freq, quality_factor)

    def _read_medium_values(self) -> Array:
        file, name = self._locate_array(self.medium_file, "medium_dataset")
        shape = validate_shape(file.shapes[name])
        return np.array(file.read_array(name).real, float).reshape(shape)

    def read_medium(self, grid: Grid) -> Medium | None:
        return create_medium(self._read_medium_values(), grid) if self.medium_file else None


FORMAT = ReaderFormat(
    "arrays", "arrays described under `arrays` in a config", find_runs, ("arrays",), is_fallback=True, suffixes=SUFFIXES
)
