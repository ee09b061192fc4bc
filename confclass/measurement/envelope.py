"""The envelope: a density binned onto a coarser grid, which depends only on the solver's grid."""

from functools import cached_property
from itertools import groupby, pairwise
from math import ceil, floor, prod

import numpy as np

from confclass.core.grid import Array, Grid, apply_axis_matrices, compute_window_weights
from confclass.core.structure import Box

MAX_UNBINNED_POINTS = 1024  # A grid is not reduced to much fewer points than this.
MAX_SMALL_3D_POINTS = 64**3  # Up to this size, a period may have as few as four points.
LONG_AXIS_POINTS = 192
MAX_AXIS_BINS = 2048
BINS_PER_TILE = 8


def compute_envelope_shape(grid: Grid) -> tuple[int, ...]:
    """Return the number of bins along each axis of `grid`. It depends on `grid.shape` alone.

    A bin spans 3 grid steps, 4 or more on a long axis, and 1 or 2 in a small grid. At two bytes per bin, the envelope
    of a large 2D density is 1.6% to 2.8% of its size in double precision, and that of a 3D one under 1%.
    """
    point_count, dimension_count = prod(grid.shape), len(grid.shape)
    if point_count <= MAX_UNBINNED_POINTS:
        return grid.shape
    if point_count <= (MAX_SMALL_3D_POINTS if dimension_count == 3 else MAX_UNBINNED_POINTS * 2**dimension_count):
        return tuple(ceil(count / 2) for count in grid.shape)
    steps = (3 if count < LONG_AXIS_POINTS else max(4, ceil(count / MAX_AXIS_BINS)) for count in grid.shape)
    return tuple(ceil(count / step) for count, step in zip(grid.shape, steps, strict=True))


def compute_box_weights(shape: tuple[int, ...], box: Box) -> list[Array]:
    """Return weights [1, point] for each axis of `shape`: the fraction of each point's interval inside `box`."""
    return [compute_window_weights(count, centre, size) for count, centre, size in zip(shape, *box, strict=True)]


def estimate_box_fraction(envelopes: Array, box: Box) -> Array:
    """Return the fraction [state] of the energy inside `box`, estimated from `envelopes` [state, *envelope_shape]."""
    return apply_axis_matrices(envelopes.astype(float), compute_box_weights(envelopes.shape[1:], box)).ravel()


def compute_bin_limits(point_count: int, bin_count: int) -> Array:
    """Return the limits (bin_count + 2,) of the bins of a periodic axis, on which point i covers [i, i + 1).

    Bin 0 is split into the first and the last interval, which may be empty. `bin_count` is at most `point_count`.
    """
    return np.clip((np.arange(bin_count + 2) - 0.5) * point_count / bin_count + 0.5, 0, point_count).round(11)


def _compute_interval_weights(limits: Array) -> tuple[slice, Array]:
    """Return the points that the intervals between `limits` overlap, and the overlaps [interval, point]."""
    stop = ceil(limits[-1])
    start = min(floor(limits[0]), stop - 1)
    return slice(start, stop), np.diff(np.clip(limits[:, None] - np.arange(start, stop), 0, 1), axis=0)


class AxisBinning:
    """Sums arrays along one axis over the intervals between `limits`, where point i covers [i, i + 1).

    It equals the product with a banded matrix. As BLAS calls on views, that is several times faster than a dense or a
    sparse product, or `np.add.reduceat`.
    """

    def __init__(self, limits: Array) -> None:
        self.limits, self.bin_count = limits, len(limits) - 1

    @cached_property
    def _tiles(self) -> list[tuple[slice, slice, Array]]:
        """Dense blocks of the matrix: their bins, their points and their weights [point, bin]."""
        tiles = []
        for first in range(0, self.bin_count, BINS_PER_TILE):
            points, weights = _compute_interval_weights(self.limits[first : first + BINS_PER_TILE + 1])
            tiles.append((slice(first, first + len(weights)), points, weights.T.copy()))
        return tiles

    @cached_property
    def _bands(self) -> list[tuple[slice, int, int, Array]]:
        """Runs of equally wide and equally spaced bins: the bins, first point, spacing and weights [bin, 1, point]."""
        points, weights = zip(
            *(_compute_interval_weights(np.array(pair)) for pair in pairwise(self.limits)), strict=True
        )
        steps = np.diff([span.start for span in points], append=points[-1].stop).tolist()
        bands = []
        for (step, _), group in groupby(range(self.bin_count), lambda index: (steps[index], weights[index].size)):
            indices = list(group)
            bins = slice(indices[0], indices[-1] + 1)
            bands.append((bins, points[bins.start].start, step, np.array(weights[bins])))
        return bands

    def sum_bins(self, data: Array, axis: int) -> Array:
        """Return the sums of the C-contiguous float64 `data` [state, ...] along `axis`, which gets `bin_count` entries.

        The result for one state does not depend on the others, even in its rounding.
        """
        outer_count, inner_count = prod(data.shape[:axis]), prod(data.shape[axis + 1 :])
        sums = np.empty((outer_count, self.bin_count, 1, inner_count))
        if inner_count == 1 and axis > 1:  # Here a band would be a strided product, which is slow.
            rows, row_sums = data.reshape(len(data), -1, data.shape[axis]), sums.reshape(len(data), -1, self.bin_count)
            for bins, points, weights in self._tiles:
                np.matmul(rows[..., points], weights, out=row_sums[..., bins])
        else:
            point_stride = 8 * inner_count
            for bins, start, step, weights in self._bands:
                shape = outer_count, len(weights), weights.shape[2], inner_count
                strides = data.shape[axis] * point_stride, step * point_stride, point_stride, 8
                np.matmul(weights, np.ndarray(shape, float, data, start * point_stride, strides), out=sums[:, bins])
        return sums.reshape(*data.shape[:axis], self.bin_count, *data.shape[axis + 1 :])
