"""Reduce a density to Ṽ, its peak, its envelope and the energy inside some boxes, in one pass over its values."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import ceil, isfinite, prod
from typing import NamedTuple

import numpy as np

from confclass.core.errors import ForeignSolveError
from confclass.core.grid import Array, Grid, format_sizes
from confclass.core.structure import Box
from confclass.measurement.envelope import AxisBinning, compute_bin_limits, compute_box_weights, compute_envelope_shape
from confclass.readers.base import Density

INFINITY_BITS = 0x7FF0_0000_0000_0000  # As an unsigned integer, every NaN and every negative number is larger.
NEGATIVE_TOLERANCE = 1e-6  # Relative to the maximum: how far rounding may take a density below zero.
BLOCK_POINTS = 2**18  # A block stays in the CPU cache, and is large enough to amortise the calls that reduce it.
STACK_POINTS = 2**17  # Smaller densities are reduced together, in stacks of this size.


class Reduction(NamedTuple):
    """The measurements of one density W. For W = 0, the ratios are NaN."""

    mean: float
    V_rel: float  # mean W / max W
    participation_ratio: float  # (ΣW)² / (n ΣW²)
    peak: int  # The flat index of the maximum, in the file's axis order.
    box_means: list[float]  # For each box, ΣW inside it over the number of all points.
    envelope: Array  # float32 [*envelope_shape], in the grid's axis order: the fraction of ΣW in each bin.
    error: str  # Why W is not a density, in which case the other values are meaningless; empty if it is one.


class _Block(NamedTuple):
    """Consecutive rows of the first axis."""

    rows: slice
    bins: slice  # The intervals of `compute_bin_limits` that the rows overlap.
    binning: AxisBinning


class _BoxPart(NamedTuple):
    """The intersection of a box with a block."""

    box_index: int
    block_index: int
    rows: slice  # Of the whole density.
    weights: list[Array]  # For each axis, the fraction of each point's interval inside the box.

    def sum_values(self, values: Array) -> Array:
        """Return the sums [state] inside the box of `values` [state, row, ...], which are the densities' `rows`."""
        for weights in self.weights:
            values = weights @ values.reshape(len(values), len(weights), -1)
        return values[:, 0]


class DensityReducer:
    """Measures densities on `grid`, and their energy inside each of `boxes`."""

    def __init__(self, grid: Grid, boxes: Sequence[Box] = ()) -> None:
        order = [1, 0, *range(2, len(grid.shape))] if grid.swapped else range(len(grid.shape))
        self.grid, self.box_count = grid, len(boxes)
        self.shape = tuple(grid.shape[axis] for axis in order)
        self.bin_counts = [compute_envelope_shape(grid)[axis] for axis in order]
        self.point_count = prod(self.shape)
        self.stack_size = max(1, STACK_POINTS // self.point_count)
        limits, *other_limits = map(compute_bin_limits, self.shape, self.bin_counts, strict=True)
        self.other_binnings = list(map(AxisBinning, other_limits))

        bins_per_block = ceil(len(limits) / ceil(self.point_count / BLOCK_POINTS))
        self.blocks = []
        for start, stop in pairwise(sorted({*limits[::bins_per_block].astype(int).tolist(), self.shape[0]})):
            first, last = np.searchsorted(limits, start, "right") - 1, np.searchsorted(limits, stop)
            binning = AxisBinning(limits[first : last + 1].clip(start, stop) - start)
            self.blocks.append(_Block(slice(start, stop), slice(first, last), binning))
        self.box_parts = []
        for box_index, box in enumerate(boxes):
            row_weights, *other_weights = (compute_box_weights(grid.shape, box)[axis][0] for axis in order)
            for block_index, block in enumerate(self.blocks):
                if len(indices := np.flatnonzero(row_weights[block.rows]) + block.rows.start):
                    rows = slice(int(indices[0]), int(indices[-1]) + 1)
                    self.box_parts.append(_BoxPart(box_index, block_index, rows, [row_weights[rows], *other_weights]))

    def reduce_density(self, density: Density) -> Reduction:
        """Measure `density`, which is read block by block. Raise `ForeignSolveError` if it is of another shape."""
        self.check_shape(density)
        blocks = density.iter_blocks([block.rows for block in self.blocks])
        return self._reduce_blocks((data[None] for data in blocks), 1)[0]

    def reduce_stack(self, stack: Array) -> list[Reduction]:
        """Measure the densities in `stack` [state, *shape]."""
        return self._reduce_blocks((np.ascontiguousarray(stack[:, block.rows]) for block in self.blocks), len(stack))

    @np.errstate(all="ignore")
    def _reduce_blocks(self, blocks: Iterable[Array], state_count: int) -> list[Reduction]:
        states, peaks = np.arange(state_count), np.zeros(state_count, int)
        maxima, minima, square_sums = np.zeros((3, state_count))
        box_means, sums = np.zeros((state_count, self.box_count)), np.zeros((state_count, *np.add(self.bin_counts, 1)))
        for block_index, data in enumerate(blocks):
            block, values = self.blocks[block_index], data.reshape(state_count, -1)
            # Non-negative floats have the order of their bits, so one search finds the peak and any invalid value.
            indices = values.view(np.uint64).argmax(1)
            block_maxima = values[states, indices]
            if max(block_maxima.view(np.uint64).tolist()) >= INFINITY_BITS:
                indices, block_maxima, minima = values.argmax(1), values.max(1), np.minimum(minima, values.min(1))
            first_index = block.rows.start * (self.point_count // self.shape[0])
            np.add(indices, first_index, out=peaks, where=block_maxima > maxima)
            maxima = np.maximum(maxima, block_maxima)
            square_sums += np.vecdot(values, values)
            for part in self.box_parts:
                if part.block_index == block_index:
                    rows = slice(part.rows.start - block.rows.start, part.rows.stop - block.rows.start)
                    box_means[:, part.box_index] += part.sum_values(data[:, rows]) / self.point_count
            for axis, binning in enumerate([block.binning, *self.other_binnings], start=1):
                data = binning.sum_bins(data, axis)
            sums[:, block.bins] += data
        totals = sums.reshape(state_count, -1).sum(1).clip(0)
        means, sums = totals / self.point_count, _fold_end_bins(sums)
        envelopes = (sums.T * np.where(totals > 0, 1 / totals, 0)).T.astype(np.float32)
        ratios = np.where((square_sums > 0) & (square_sums < np.inf), means * totals / square_sums, np.nan)
        columns = (values.tolist() for values in (means, means / maxima, ratios, peaks, box_means))
        errors = map(_describe_invalid_range, minima.tolist(), maxima.tolist(), strict=True)
        envelopes = envelopes.swapaxes(1, 2) if self.grid.swapped else envelopes
        return list(map(Reduction, *columns, envelopes, errors, strict=True))

    def measure_boxes(self, density: Density) -> list[float]:
        """Return `Reduction.box_means` of `density`, reading only the rows that intersect a box."""
        self.check_shape(density)
        box_means = [0.0] * self.box_count
        for part, data in zip(self.box_parts, density.iter_blocks([part.rows for part in self.box_parts]), strict=True):
            box_means[part.box_index] += part.sum_values(data[None]).item() / self.point_count
        return box_means

    def check_shape(self, density: Density) -> None:
        """Raise `ForeignSolveError` unless `density` has the shape of the grid's files."""
        if density.shape != self.shape:
            raise ForeignSolveError(
                f"its grid is {format_sizes(density.shape)}, but the run's is {format_sizes(self.shape)}: it is from "
                "another solve"
            )


get_reducer = lru_cache(2)(DensityReducer)  # All batches of a run share one, or two if some precede the detection.


def convert_flat_indices(indices: Array, grid: Grid) -> Array:
    """Return flat `indices` into an array in the files' axis order as flat indices into `grid.shape`."""
    if not grid.swapped:
        return indices
    second, first, *others = np.unravel_index(indices, (grid.shape[1], grid.shape[0], *grid.shape[2:]))
    return np.asarray(np.ravel_multi_index((first, second, *others), grid.shape))


def _describe_invalid_range(minimum: float, maximum: float) -> str:
    if not (isfinite(minimum) and isfinite(maximum)):
        return "it holds NaN or infinite values: the solver did not converge"
    if minimum < -NEGATIVE_TOLERANCE * maximum:
        return f"it holds negative values (down to {minimum:.3g}), so it is not a density"
    return ""


def _fold_end_bins(sums: Array) -> Array:
    """Along each axis of `sums` [state, ...], add the last entry to the first: they are halves of one periodic bin."""
    for axis in range(1, sums.ndim):
        view = sums.swapaxes(0, axis)
        view[0] += view[-1]
        sums = view[:-1].swapaxes(0, axis)
    return sums
