"""Reference classes that no classifier sees: from the spectra of a structure's parts, or from twisted boundaries."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from devices.twist import MAX_CONFINED_THOULESS, MIN_PROPAGATING_THOULESS, MIN_PROPAGATING_WIDTH
from synthetic.solver import Wave, make_k_grid

UNKNOWN = -1
MIN_GAP_DEPTH, MIN_BAND_DEPTH = 0.012, 0.005  # Of the frequency: a state nearer to a band edge gets no label.
MAX_CONFINED_WIDTH = 0.5  # The fraction of an axis that holds 90% of the energy.


@dataclass(frozen=True)
class Part:
    """A host, a plane or a line: one period of it along `free_axes`, which are long axes of the supercell."""

    epsilon: np.ndarray
    free_axes: list[int]


def compute_depths(frequencies: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return how far each frequency lies inside the union of `ranges` (count, 2), relative to it; negative outside."""
    if not len(ranges):
        return np.full(len(frequencies), -1.0)
    lows, highs = ranges[np.argsort(ranges[:, 0])].T
    highs = np.maximum.accumulate(highs)
    is_start = np.r_[True, lows[1:] > highs[:-1] * (1 + MIN_BAND_DEPTH)]
    lows, highs = lows[is_start], highs[np.r_[is_start[1:], True]]
    return np.minimum(frequencies[:, None] - lows, highs - frequencies[:, None]).max(axis=1) / (frequencies + 1e-9)


def compute_ranges(wave: Wave, part: Part, k_point: np.ndarray, free_axes: list[int]) -> np.ndarray:
    """Return the least and greatest frequency of each band of `part` over `free_axes`, shape (band_count, 2)."""
    count = 24 if len(free_axes) == 1 and part.epsilon.size < 60 else 12 if part.epsilon.size < 30 else 6
    frequencies = wave.solve_frequencies(part.epsilon, make_k_grid(k_point, free_axes, count))
    return np.c_[frequencies.min(axis=0), frequencies.max(axis=0)]


def compute_bound_ranges(wave: Wave, part: Part, wider_parts: list[Part], k_point: np.ndarray) -> np.ndarray:
    """Return the frequency ranges of the states of `part` that lie in a projected gap of all `wider_parts`."""
    count = 12 if len(part.free_axes) == 1 and part.epsilon.size < 150 else 6
    k_grid = make_k_grid(k_point, part.free_axes, count)
    frequencies = wave.solve_frequencies(part.epsilon, k_grid)[:, : part.epsilon.size * 3 // 4]
    is_bound = np.ones(frequencies.shape, bool)
    for wider in (wider for wider in wider_parts if set(part.free_axes) < set(wider.free_axes)):
        across = [axis for axis in wider.free_axes if axis not in part.free_axes]
        for row, k in enumerate(k_grid):
            is_bound[row] &= compute_depths(frequencies[row], compute_ranges(wave, wider, k, across)) < -1e-4
    shape = (count,) * len(part.free_axes) + (-1,)
    frequencies, is_bound = frequencies.reshape(shape), is_bound.reshape(shape)
    pairs = [
        np.stack([frequencies, np.roll(frequencies, 1, axis)], axis=-1)[is_bound | np.roll(is_bound, 1, axis)]
        for axis in range(len(part.free_axes))
    ]
    return np.sort(np.concatenate(pairs))


def compute_filling(wave: Wave, densities: np.ndarray, long_axes: list[int]) -> np.ndarray:
    """Return the fraction of the long axes that each state fills, once blurred by half a period."""
    flat = densities.sum(axis=tuple(a + 1 for a in range(densities.ndim - 1) if a not in long_axes))
    blurred = gaussian_filter(flat, (0, *[wave.points_per_cell / 2] * len(long_axes)), mode="wrap").reshape(
        len(flat), -1
    )
    return blurred.mean(axis=1) ** 2 / (blurred**2).mean(axis=1)


def label_by_parts(
    wave: Wave,
    parts: list[Part],
    long_axes: list[int],
    k_point: np.ndarray,
    frequencies: np.ndarray,
    densities: np.ndarray,
) -> np.ndarray:
    """Return each state's class: that of the only dimension of `parts` whose bands hold its frequency."""
    dimension = len(long_axes)
    depths = np.full((dimension + 1, len(frequencies)), -1.0)
    for part in parts:
        c = dimension - len(part.free_axes)
        if c:
            ranges = compute_bound_ranges(wave, part, parts, k_point)
        else:
            ranges = compute_ranges(wave, part, k_point, part.free_axes)
        depths[c] = np.maximum(depths[c], compute_depths(frequencies, ranges))
    is_outside = depths < -np.r_[MIN_GAP_DEPTH, [MIN_BAND_DEPTH] * dimension][:, None]
    classes = np.where(is_outside.all(axis=0), dimension, UNKNOWN)
    for c in range(dimension):
        classes[(depths[c] > MIN_BAND_DEPTH) & np.delete(is_outside, c, axis=0).all(axis=0)] = c
    # Frequency cannot see a resonance in a band, nor a cavity mode in the band of a guide.
    host_count = sum(len(part.free_axes) == dimension for part in parts)
    filling = compute_filling(wave, densities, long_axes)
    lengths = np.take(densities.shape[1:], long_axes) / wave.points_per_cell
    classes[(classes == 0) & (filling < 0.42 / host_count**1.3)] = UNKNOWN
    for c in range(1, dimension):
        classes[(classes == c) & (filling < 0.45 * np.prod(np.minimum(2.2 / np.sort(lengths)[::-1][:c], 1)))] = UNKNOWN
    return classes


def compute_widths(densities: np.ndarray, axis: int) -> np.ndarray:
    """Return the shortest periodic interval along `axis` that holds 90% of each state, as a fraction of the axis."""
    profiles = np.moveaxis(densities, axis + 1, 1).reshape(len(densities), densities.shape[axis + 1], -1).sum(axis=2)
    point_count = profiles.shape[1]
    sums = np.c_[np.zeros(len(profiles)), np.tile(profiles, 2).cumsum(axis=1)]
    widths = [(np.searchsorted(row, row[:point_count] + 0.9) - np.arange(point_count)).min() for row in sums]
    return np.array(widths) / point_count


def label_by_twist(
    wave: Wave,
    epsilon: np.ndarray,
    long_axes: list[int],
    k_point: np.ndarray,
    frequencies: np.ndarray,
    densities: np.ndarray,
) -> np.ndarray:
    """Return each state's class by the Thouless criterion, as `devices.twist` does with MPB."""
    spacing, step = np.ptp(frequencies) / (len(frequencies) - 1), 1e-3
    classes, is_clear = np.zeros(len(frequencies), int), np.ones(len(frequencies), bool)
    for axis in long_axes:
        near, far = wave.solve_frequencies(epsilon, k_point + np.outer([step, 0.37], np.eye(epsilon.ndim)[axis]))
        from_velocity = np.abs(near[: len(frequencies)] - frequencies) / step / 2 / spacing
        from_shift = np.abs(frequencies[:, None] - far).min(axis=1) / spacing
        widths = compute_widths(densities, axis)
        is_confined = (np.maximum(from_velocity, from_shift) < 1.5 * MAX_CONFINED_THOULESS) & (
            widths < MAX_CONFINED_WIDTH
        )
        is_clear &= is_confined | ((from_velocity > 0.7 * MIN_PROPAGATING_THOULESS) & (widths > MIN_PROPAGATING_WIDTH))
        classes += is_confined
    return np.where(is_clear, classes, UNKNOWN)
