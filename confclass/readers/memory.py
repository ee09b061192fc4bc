"""States that are held in memory, and the reader of plain arrays such as those of MPB's Python interface."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, format_sizes
from confclass.core.medium import Medium
from confclass.core.states import KPoint
from confclass.readers import boundaries
from confclass.readers.base import Density, Reader, State, clip_negative_values, split_into_blocks, validate_shape
from confclass.readers.mpb.datasets import find_sized_axes

MAX_NEGATIVE_FRACTION = 0.1  # A truncated Fourier series of epsilon is negative near interfaces, and so is ε|E|².


def to_numeric_array(values: ArrayLike, name: str, allow_complex: bool = False) -> Array:
    """Return `values` as an array of finite numbers. An error calls the argument `name`."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ConfclassError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind not in ("fiuc" if allow_complex else "fiu"):
        raise ConfclassError(f"{name} holds {array.dtype} values; expected {'' if allow_complex else 'real '}numbers")
    if not np.isfinite(array).all():
        raise ConfclassError(f"{name} holds NaN or infinite values")
    return array if allow_complex else array.astype(float)


class MemoryReader(Reader):
    """The states of one run in memory, in order of k-point and then band. Subclasses compute their densities."""

    directory, medium_file = Path(), None
    has_random_access = True  # False if each density can be read only once, and in order.
    state_grid: Grid

    def __init__(self, frequencies: Array, parity: str = "") -> None:
        if frequencies.ndim > 2 or not frequencies.size:
            raise ConfclassError(
                f"the frequencies have shape {frequencies.shape}; give at least one, as (band_count,) or "
                "(k_count, band_count)"
            )
        self.freqs = np.atleast_2d(frequencies)
        self.quality_factors = np.full(self.freqs.shape, np.nan)
        self.states = [State(parity, k + 1, band + 1, (), "") for k, band in np.ndindex(self.freqs.shape)]
        self.k_vectors = np.empty((0, 3))  # In the supercell's reciprocal basis, along x, y and z.
        self.cartesian_k_vectors: Array | None = None  # Divided by 2π.

    @abstractmethod
    def compute_density(self, index: int) -> Array:
        """Return the density of `states[index]` on the grid."""

    def set_cartesian_k_vectors(self, vectors: Array) -> None:
        """Set the k-vectors, of shape (k_count, d) and divided by 2π. Call it after setting `state_grid`."""
        self.cartesian_k_vectors = np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))
        components = self.cartesian_k_vectors @ self.state_grid.get_lattice_vectors().T
        components[:, list(self.state_grid.open_axes)] = 0
        self.k_vectors = np.zeros((len(vectors), 3))
        self.k_vectors[:, ["xyz".index(letter) for letter in self.state_grid.axes]] = components.round(12)

    def get_state_index(self, state: State) -> int:
        return int((state.k - 1) * self.freqs.shape[1] + state.band - 1)

    def read_grid(self, state: State) -> Grid:
        return self.state_grid

    def read_density(self, state: State) -> Density:
        index = self.get_state_index(state)
        return split_into_blocks(self.compute_density(index), self.freqs.flat[index], self.quality_factors.flat[index])

    def validate_count(self) -> None:
        """Raise if the input has more or fewer densities than states. Call it after all states were read."""

    def get_spectrum(self) -> list[KPoint]:
        """Return the k-points with their frequencies; an empty list if the k-vectors are unknown."""
        cartesian = self.cartesian_k_vectors
        return [
            KPoint(
                self.states[0].parity,
                index + 1,
                tuple(vector),
                tuple(self.freqs[index].tolist()),
                cartesian_vectors=() if cartesian is None else (tuple(cartesian[index].tolist()),),
            )
            for index, vector in enumerate(self.k_vectors.tolist())
        ]


class MemoryArrayReader(MemoryReader):
    """Reads the arguments of `confclass.from_arrays`, which documents them."""

    def __init__(
        self,
        densities: Iterable[ArrayLike],
        frequencies: ArrayLike,
        medium: ArrayLike | None,
        lattice: ArrayLike | None,
        k_points: ArrayLike | None,
        parity: str,
        open_axes: Sequence[str],
    ) -> None:
        iterator = iter(densities)
        first_density = next(iterator, None)
        if first_density is None:
            raise ConfclassError("densities is empty; give at least one")
        super().__init__(np.asarray(frequencies, float), parity)
        self._iterator, self._read_count = chain([first_density], iterator), 0
        self.sequence = densities if isinstance(densities, Sequence | np.ndarray) else None
        self.has_random_access = self.sequence is not None
        self.medium_values = None if medium is None else np.asarray(medium).real.astype(float).squeeze()
        # MPB's arrays have the attribute `lattice`, and are periodic. Those of `MPBData.convert` have none.
        self.is_from_solver = hasattr(first_density, "lattice")
        self.array_shape = validate_shape(np.shape(first_density))
        lattice = getattr(first_density, "lattice", None) if lattice is None else lattice
        axes, vectors = _select_lattice_vectors(np.shape(first_density), lattice)
        open_indices = boundaries.find_open_axes(open_axes, axes)
        self.shape, self.shear = self.array_shape, np.zeros(0)  # `shape` lacks any repeated end points.
        if not self.is_from_solver:
            self._detect_boundaries(vectors, open_indices)
        self.state_grid = boundaries.pad_grid(Grid(self.shape, axes, tuple(vectors.tolist()), open_axes=open_indices))
        if k_points is not None:
            self.k_vectors = _validate_k_points(k_points, len(self.freqs), axes)
            if lattice is not None:
                # An axis without grid points, such as that of a fibre, has the unit vector unless `lattice` is 3x3.
                basis = np.array(lattice, float) if np.shape(lattice) == (3, 3) else np.eye(3)
                basis[["xyz".index(letter) for letter in axes]] = vectors
                self.cartesian_k_vectors = self.k_vectors @ np.linalg.pinv(basis).T

    def _detect_boundaries(self, lattice_vectors: Array, open_axes: tuple[int, ...]) -> None:
        """Set `shape` and `shear` from the medium and from all densities, so that their order does not matter."""
        medium = self.medium_values if self.medium_values is not None and self._is_valid(self.medium_values) else None
        if self.sequence is None and medium is not None:
            # An iterator is consumed only if the medium alone shows that the arrays are not periodic.
            self._detect_from([medium], medium, lattice_vectors, open_axes)
            if self.shear.any() or self.shape != self.array_shape:
                self.sequence = list(self._iterator)
                self._iterator, self.has_random_access = chain(self.sequence), True
        if self.sequence is not None:
            densities = list(filter(self._is_valid, map(np.squeeze, self.sequence)))
            if densities:
                self._detect_from(densities, medium, lattice_vectors, open_axes)

    def _detect_from(
        self, fields: list[Array], medium: Array | None, lattice_vectors: Array, open_axes: tuple[int, ...]
    ) -> None:
        # Equal layers, and jumps between layers, mean nothing in densities that are constant over blocks of points.
        axes = [a for a in range(len(self.array_shape)) if a not in open_axes]
        axes = [a for a in axes if fields[0] is medium or not boundaries.is_piecewise_constant(fields, a)]
        repeated_axes = [
            axis
            for axis in axes
            if (medium is None or boundaries.has_equal_layers(medium, axis))
            and boundaries.has_repeated_end(fields, axis)
        ]
        self.shape = tuple(length - (axis in repeated_axes) for axis, length in enumerate(self.array_shape))
        if open_axes or repeated_axes or not axes:
            self.shear = np.zeros(0)
        elif len(lattice_vectors):
            self.shear = boundaries.detect_rectification(lattice_vectors, medium, fields)
        else:
            self.shear = boundaries.detect_shear(medium, fields)

    def _is_valid(self, array: Array) -> bool:
        """Return whether `array` can be a density. The measurement reports those that cannot."""
        return array.shape == self.array_shape and array.dtype.kind == "f" and bool(np.isfinite(array.sum()))

    def _make_periodic(self, array: Array, is_medium: bool = False) -> Array:
        if array.squeeze().shape != self.array_shape or array.dtype.kind not in "fiu":
            return array
        array = boundaries.remove_shear(boundaries.trim_end_points(array, self.shape), self.shear)
        return boundaries.pad_array(array, self.state_grid.open_axes, is_medium)

    def compute_density(self, index: int) -> Array:
        if self.sequence is not None and index < self._read_count:
            values: ArrayLike | None = self.sequence[index]
        else:
            values = next(self._iterator, None)
            if values is None:
                raise ConfclassError("it is missing")
            self._read_count += 1
        density = self._make_periodic(np.asarray(values))
        if density.dtype.kind == "f" and density.size and density.min() < 0:
            return clip_negative_values(density, MAX_NEGATIVE_FRACTION)
        return density

    def validate_count(self) -> None:
        density_count = self._read_count + sum(1 for _ in self._iterator)
        if density_count != self.freqs.size:
            raise ConfclassError(f"there are {density_count} densities, but {self.freqs.size} frequencies")

    def read_medium(self, grid: Grid) -> Medium | None:
        if self.medium_values is None:
            return None
        if self.medium_values.shape != self.array_shape:
            shapes = format_sizes(self.medium_values.shape), format_sizes(self.array_shape)
            raise ConfclassError("the medium's grid is {}, but the densities' is {}".format(*shapes))
        return Medium(self._make_periodic(self.medium_values, is_medium=True))


def _validate_k_points(k_points: ArrayLike, k_count: int, grid_axes: str) -> Array:
    """Return the k-vectors with shape (k_count, 3), from vectors with three components or one for each grid axis."""
    values = to_numeric_array(k_points, "k_points")
    if values.size == 3 * k_count:
        return values.reshape(k_count, 3)
    if values.size != len(grid_axes) * k_count:
        raise ConfclassError(f"k_points has shape {values.shape}; expected ({k_count}, 3) for these frequencies")
    return values.reshape(k_count, -1) @ np.eye(3)[["xyz".index(letter) for letter in grid_axes]]


def _select_lattice_vectors(array_shape: tuple[int, ...], lattice: ArrayLike | None) -> tuple[str, Array]:
    """Return the letters and the lattice vectors, of shape (d, 3), of the array axes that are longer than 1.

    `lattice` is 3x3 or d x d. If it is None, there are no vectors.
    """
    dimension = len(validate_shape(array_shape))
    if lattice is None:
        return "xyz"[:dimension], np.empty((0, 3))
    vectors = np.atleast_2d(to_numeric_array(lattice, "lattice"))
    if vectors.shape not in ((3, 3), (dimension, dimension)):
        raise ConfclassError(
            f"lattice has shape {vectors.shape}; give the supercell vectors as rows of a square matrix"
        )
    if len(array_shape) == len(vectors) == 3:
        rows = [axis for axis, point_count in enumerate(array_shape) if point_count > 1]
    else:
        rows = find_sized_axes(vectors, dimension)
    if np.linalg.matrix_rank(vectors[rows]) < dimension:
        raise ConfclassError(f"the rows of lattice are not linearly independent: {vectors.tolist()}")
    return "".join("xyz"[row] for row in rows), np.pad(vectors, (0, 3 - len(vectors)))[rows]
