"""A supercell's periodic grid, and averages over windows on it.

A *position* is a fraction of a lattice vector, from the supercell's centre. Along an axis of n points, point i lies at
i / n - 1/2 and represents the interval of one grid step around it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Vector = tuple[float, ...]


class Grid(Struct, frozen=True):
    """The axes that have more than one point, in the order in which the user defined them."""

    shape: tuple[int, ...]
    axes: str  # One letter per axis.
    lattice: tuple[Vector, ...]  # The supercell's Cartesian lattice vector along each axis; empty if unknown.
    swapped: bool = False  # The files hold the first two axes in reverse order.
    origin: float = 0.0  # The position of the solver's origin along every axis: 0 at the centre, -0.5 at a corner.
    open_axes: tuple[int, ...] = ()  # The indices of the axes that are not periodic.
    offset: Vector = ()  # A Cartesian vector that is added to every reported position.

    def __post_init__(self) -> None:
        # A file may hold integers. As floats, they have the same digest before and after being stored.
        force_setattr(self, "lattice", tuple(tuple(map(float, vector)) for vector in self.lattice))
        force_setattr(self, "offset", tuple(map(float, self.offset)))

    def __str__(self) -> str:
        return format_sizes(self.shape)

    def orient_array(self, data: Array) -> Array:
        """Return `data`, which is in the files' axis order, in the grid's axis order, or vice versa."""
        data = data if data.ndim == len(self.shape) else data.squeeze()
        return data.swapaxes(0, 1) if self.swapped else data

    def is_same_grid(self, other: Grid) -> bool:
        """Return whether `other` has the same shape and, within rounding, the same lattice."""
        if self.shape != other.shape or len(self.lattice) != len(other.lattice):
            return False
        return np.allclose(self.lattice, other.lattice, rtol=1e-5, atol=1e-6 * np.abs(self.lattice).max(initial=0))

    def get_lattice_vectors(self) -> Array:
        """Return the lattice vectors [axis, 3]. If they are unknown, the grid is orthogonal with unit steps."""
        return np.array(self.lattice) if self.lattice else np.eye(3)[: len(self.shape)] * np.c_[list(self.shape)]

    def compute_volume(self) -> float:
        """Return the supercell's length, area or volume in the solver's unit; NaN if the lattice is unknown."""
        vectors = self.get_lattice_vectors()
        return float(np.sqrt(np.linalg.det(vectors @ vectors.T))) if self.lattice else np.nan


def format_sizes(sizes: Sequence[float]) -> str:
    """Format `sizes` as in 3x3x3 or 1x5.75."""
    return "x".join(f"{round(size, 2):g}" for size in sizes)


def wrap_offset(offset: ArrayLike, period: ArrayLike = 1.0) -> Array:
    """Return the value in [-period / 2, period / 2) that equals `offset` modulo `period`."""
    period = np.asarray(period)
    return (np.asarray(offset) + period / 2) % period - period / 2


def get_grid_positions(point_count: int) -> Array:
    """Return the positions (point_count,) of the points of one axis."""
    return np.arange(point_count) / point_count - 0.5


def compute_window_weights(point_count: int, centres: ArrayLike, width: float) -> Array:
    """Return weights [window, point]: the fraction of each point's interval inside a periodic window.

    Each window has the `width` and one of the `centres`, both as fractions of the axis.
    """
    step, width = 1 / point_count, min(width, 1)
    distance = np.abs(wrap_offset(get_grid_positions(point_count) - np.reshape(centres, (-1, 1))))
    near, far = (np.clip((width + step) / 2 - image, 0, min(step, width)) / step for image in (distance, 1 - distance))
    return np.round(near + far, 11)


def compute_binning_weights(point_count: int, bin_count: int) -> Array:
    """Return dense weights [bin, point] that distribute each point over the bins of an axis, preserving the sum."""
    return compute_window_weights(point_count, get_grid_positions(bin_count), 1 / bin_count)


def apply_axis_matrices(data: Array, matrices: Sequence[Array]) -> Array:
    """Apply one of `matrices`, each [new length, old length], along each of the last axes of `data`."""
    for axis, matrix in enumerate(matrices, start=data.ndim - len(matrices)):
        leading_shape, trailing_shape = data.shape[:axis], data.shape[axis + 1 :]
        data = matrix @ data.reshape(*leading_shape, data.shape[axis], -1) if trailing_shape else data @ matrix.T
        data = data.reshape(*leading_shape, len(matrix), *trailing_shape)
    return data
