"""Distances, connected components and short lattice vectors on a periodic grid with oblique axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from confclass.core.grid import Array, Vector, get_grid_positions, wrap_offset


@dataclass(frozen=True)
class Component:
    labels: Array  # Of the pieces into which the supercell's faces cut all components.
    members: list[int]  # The labels of this one.
    winding_rank: int  # The number of independent directions in which it joins its own periodic images.

    @cached_property
    def mask(self) -> Array:
        return np.isin(self.labels, self.members)


def filter_maximum(values: Array, radius: ArrayLike) -> Array:
    """Return the maximum of `values` within `radius` grid steps (one number, or one per axis) of each point."""
    from scipy.ndimage import maximum_filter

    sizes = 2 * np.rint(np.broadcast_to(radius, values.ndim)).astype(int) + 1
    return np.asarray(maximum_filter(values, np.minimum(sizes, values.shape), mode="wrap"))


def find_connected_components(mask: Array) -> Iterator[Component]:
    """Yield the face-connected components of the periodic boolean array `mask`."""
    from scipy.ndimage import label

    labels, label_count = label(mask)
    links: dict[int, list[tuple[int, Array]]] = {index: [] for index in range(1, label_count + 1)}
    for axis, step in enumerate(np.eye(mask.ndim, dtype=int)):
        last, first = (np.ravel(labels.take(end, axis)) for end in (-1, 0))
        is_linked = (last > 0) & (first > 0)
        for source, target in set(zip(last[is_linked].tolist(), first[is_linked].tolist(), strict=True)):
            links[source].append((target, step))
            links[target].append((source, -step))
    while links:
        # Breadth-first search across the supercell's faces. A label that is reached in two images closes a loop.
        queue = [next(iter(links))]
        images, loops = {queue[0]: np.zeros(mask.ndim, int)}, [np.zeros(mask.ndim, int)]
        for source in queue:
            for target, step in links.pop(source):
                if target in images:
                    loops.append(images[source] + step - images[target])
                else:
                    images[target] = images[source] + step
                    queue.append(target)
        yield Component(labels, queue, int(np.linalg.matrix_rank(loops)) if np.any(loops) else 0)


def reduce_basis(vectors: Array) -> Array:
    """Return the integer matrix that takes the rows of `vectors`, shape (d, 3) or (d, d), to a shortest basis."""
    return _reduce_basis(tuple(map(tuple, vectors.tolist())))


@lru_cache
def _reduce_basis(rows: tuple[Vector, ...]) -> Array:
    import spglib

    spglib.error.OLD_ERROR_HANDLING = False  # Raise errors, which is to become spglib's default.

    vectors, dimension = np.array(rows), len(rows)
    cell = np.eye(3)
    cell[:dimension, :dimension] = np.linalg.cholesky(vectors @ vectors.T)
    cell[:dimension] /= 2 * np.linalg.norm(vectors, axis=1).max()  # The padding vectors stay the longest.
    matrix = np.rint(spglib.delaunay_reduce(cell, eps=1e-10) @ np.linalg.inv(cell)).astype(int)
    matrix = matrix[~matrix[:, dimension:].any(axis=1), :dimension]
    return np.asarray(matrix[np.argsort(np.linalg.norm(matrix @ vectors, axis=1), kind="stable")])


def list_short_vectors(vectors: Array, max_coefficient: int = 1) -> Array:
    """Return short primitive vectors of the lattice with rows `vectors`, shortest first, one of each opposite pair.

    Returns:
        Integer coefficients of `vectors`, shape (count, d). In the shortest basis, none exceeds `max_coefficient`.
    """
    coefficients = np.array(list(product(range(-max_coefficient, max_coefficient + 1), repeat=len(vectors))))
    steps = coefficients[np.gcd.reduce(np.abs(coefficients), axis=1) == 1] @ reduce_basis(vectors)
    steps = np.array(sorted({max(tuple(step), tuple(-step)) for step in steps}, reverse=True))
    lengths = np.linalg.norm(steps @ vectors, axis=1)
    return np.asarray(steps[np.argsort((lengths / lengths.max()).round(6), kind="stable")])


@dataclass(frozen=True)
class Torus:
    """A periodic grid. Positions are fractions of its lattice vectors; lengths are in the unit of those vectors."""

    shape: tuple[int, ...]
    lattice_vectors: Array  # Cartesian, one row per axis.
    offset: Vector | float = 0.0  # Of all points, from those of `get_grid_positions`.

    @cached_property
    def positions(self) -> Array:
        """The position of each point, shape (*shape, d)."""
        return wrap_offset(np.stack(np.meshgrid(*map(get_grid_positions, self.shape), indexing="ij"), -1) + self.offset)

    @cached_property
    def steps_per_length(self) -> Array:
        """The number of grid steps per unit length along each axis."""
        return np.asarray(self.shape / np.linalg.norm(self.lattice_vectors, axis=1))

    def make_point_mask(self, position: ArrayLike) -> Array:
        """Return a mask of the point that is nearest to `position`."""
        mask, counts = np.zeros(self.shape, bool), np.array(self.shape)
        mask[tuple(np.rint((np.asarray(position) - self.offset + 0.5) * counts).astype(int) % counts)] = True
        return mask

    def measure_offsets(self, offsets: ArrayLike) -> Array:
        """Return the length of the shortest periodic image of each of `offsets`, shape (..., d)."""
        basis = reduce_basis(self.lattice_vectors)
        wrapped = wrap_offset(np.asarray(offsets) @ np.linalg.inv(basis))
        images = product((-1, 0, 1), repeat=len(self.shape))
        return np.asarray(
            np.min([np.linalg.norm((wrapped + n) @ basis @ self.lattice_vectors, axis=-1) for n in images], 0)
        )

    def compute_distances(self, mask: Array) -> Array:
        """Return the distance from each point to the nearest point of `mask`; infinite if `mask` is empty.

        This is jump flooding (Rong and Tan, 2006), which holds for any metric.
        """
        steps = np.linalg.cholesky(self.lattice_vectors @ self.lattice_vectors.T) / np.c_[list(self.shape)]
        offsets = np.repeat(np.where(mask, 0, np.inf)[None].astype(np.float32), mask.ndim, axis=0)
        squares = offsets[0].copy()
        metric = steps @ steps.T
        is_orthogonal = np.allclose(metric, np.diag(np.diag(metric)))
        for _ in range(2 if is_orthogonal else 3):  # Further sweeps correct the first.
            for axis, step in enumerate(steps.astype(np.float32)):
                jumps = [2**power for power in range((self.shape[axis] // 2).bit_length(), -1, -1)]
                for shift in (sign * jump for jump in jumps for sign in (1, -1)):
                    candidates = np.roll(offsets, shift, axis + 1) + (shift * step).reshape(-1, *[1] * mask.ndim)
                    candidate_squares = np.einsum("i...,i...->...", candidates, candidates)
                    np.copyto(offsets, candidates, where=candidate_squares < squares)
                    np.minimum(squares, candidate_squares, out=squares)
        return np.sqrt(squares, dtype=float)

    def compute_inradius(self, mask: Array) -> float:
        """Return the radius of the largest ball inside `mask`."""
        return float(self.compute_distances(~mask).max())

    def dilate_mask(self, mask: Array, radius: float) -> Array:
        """Return the points within `radius` of `mask` along each axis."""
        return filter_maximum(mask, radius * self.steps_per_length)


def compute_mode(values: Array, fraction: float) -> Array:
    """Return the midpoint of the shortest interval that holds `fraction` of `values`, along the last axis."""
    ordered, span = np.sort(values), max(int(fraction * values.shape[-1]), min(values.shape[-1] // 2, 3))
    lows, highs = ordered[..., : values.shape[-1] - span], ordered[..., span:]
    return np.take_along_axis((lows + highs) / 2, (highs - lows).argmin(axis=-1)[..., None], axis=-1)[..., 0]


def compute_centroid(weights: Array) -> Array:
    """Return the position of the centre of mass of the periodic array `weights`, shape (weights.ndim,)."""
    centroid = []
    for axis, point_count in enumerate(weights.shape):
        profile = np.moveaxis(weights, axis, 0).reshape(point_count, -1).sum(axis=1, dtype=float)
        positions = get_grid_positions(point_count)
        circular_mean = np.angle(profile @ np.exp(2j * np.pi * positions)) / (2 * np.pi)
        offsets = wrap_offset(positions - circular_mean)
        offsets[np.isclose(np.abs(offsets), 0.5)] = 0  # The antipode lies on neither side.
        centroid.append(wrap_offset(circular_mean + profile @ offsets / profile.sum()))
    return np.array(centroid)
