"""Where a confined state lies, and how fast its density falls."""

import numpy as np

from confclass.classifiers.decay.profiles import Direction, Profiles
from confclass.core.grid import Array
from confclass.core.structure import Region, Structure

MAX_FIT_DEPTH = 9.0  # In e-folds below the peak: deeper values may be the solver's noise.
FIT_MARGIN = 0.7  # In e-folds: the fit fades in this far below the peak, and out this far above the minimum.
MAX_FIT_DISTANCE = 0.85  # Of the way to the minimum, where the tail of a periodic image interferes.


def fit_decay_rates(direction: Direction, rows: Array, is_enclosed: Array) -> Array:
    """Return the slope of −ln(profile) on the tails of each of `rows`, per period; 0 if it has no tail.

    Each side of the peak is fitted as far as its minimum. The weights vary smoothly with the profile, so that the
    rate is continuous in the structure's parameters. Where `is_enclosed` (len(rows),) says that a crystal surrounds
    the state, the fit ends at that crystal's surface, beyond which the density is radiation.
    """
    values = direction.raw_values[rows].astype(float)
    bin_count, bin_width = values.shape[1], direction.bin_width
    # The cells and the envelope's bins leave steps in the profile. Running means remove them, and keep the exponent.
    for width in (direction.length / direction.row_count if direction.row_count else 1, 1, 2 / 3):
        offsets = np.arange(-round(width / 2 / bin_width), round(width / 2 / bin_width) + 1)
        kernel = (width / 2 / bin_width + 0.5 - np.abs(offsets)).clip(0, 1)
        values = np.tensordot(kernel, [np.roll(values, offset, axis=1) for offset in offsets], 1)
    lowest = values[:, direction.in_crystal].min(axis=1, keepdims=True)
    values = np.where(is_enclosed[:, None] & ~direction.in_crystal, lowest, values)
    peaks = values.max(axis=1, keepdims=True) + 1e-300
    logs = np.log(np.maximum(values / peaks, np.exp(-MAX_FIT_DEPTH)))
    steps = np.arange(bin_count // 2 + 1)
    slope_sums, weight_sums = np.zeros((2, len(rows)))
    for sign in (-1, 1):
        side = np.take_along_axis(logs, (values.argmax(axis=1)[:, None] + sign * steps) % bin_count, axis=1)
        end, floor = side.argmin(axis=1)[:, None], side.min(axis=1, keepdims=True)
        levels = np.maximum.accumulate(np.where(steps <= end, side, floor)[:, ::-1], axis=1)[:, ::-1]
        margin = np.minimum(FIT_MARGIN, -floor / 6) + 1e-12
        weights = (np.minimum(-levels, levels - floor) / margin - 1).clip(0, 1)
        weights *= np.where(floor > -MAX_FIT_DEPTH + 1e-6, MAX_FIT_DISTANCE * end - steps + 1, 1).clip(0, 1)
        total = weights.sum(axis=1)
        offsets = steps - (weights @ steps / (total + 1e-12))[:, None]
        # A tail that falls within a few bins has its mean slope from the peak to the minimum instead.
        prior = 1e-2 * (floor[:, 0] < 0)
        variance, mean_slope = (weights * offsets**2).sum(axis=1), -floor[:, 0] / np.maximum(end[:, 0], 1)
        slope = (prior * mean_slope - (weights * offsets * side).sum(axis=1)) / (prior + variance + 1e-12)
        side_weight = np.maximum(total - 1 / bin_width, 0) + 1e-2 * (total + prior)  # An edge is one period wide.
        slope_sums += side_weight * slope
        weight_sums += side_weight
    return np.asarray(np.maximum(slope_sums / (weight_sums + 1e-12) / bin_width, 0))


def find_holding_regions(
    structure: Structure, profiles: Profiles, classes: Array, ranking: Array
) -> tuple[list[Region], Array]:
    """Return the regions that hold states of `classes`, and each state's index in that list; −1 if it is extended.

    The structure's regions come first. A state that avoids all regions of its class gets one at its own peak.
    """
    regions = list(structure.regions)
    is_of_class = np.equal.outer(classes, [region.c for region in regions])
    densities = np.c_[np.ones(len(classes)), profiles.on_regions * is_of_class]
    indices = densities.argmax(axis=1) - 1
    for row in np.flatnonzero((classes > 0) & (indices < 0)).tolist():
        normals = np.array([profiles.directions[index].normal for index in ranking[row, : classes[row]]])
        directions = _list_free_directions(normals)
        is_free = np.abs(directions)[np.abs(directions).sum(axis=1) == 1].any(axis=0)
        centre = np.where(is_free, structure.grid.origin, profiles.peak_positions[row])
        indices[row] = len(regions)
        regions.append(Region(len(normals), tuple(centre.tolist()), b"", tuple(map(tuple, directions.tolist()))))
    return regions, indices


def _list_free_directions(normals: Array) -> Array:
    """Return independent integer directions that lie in all the planes `normals`, shape (D − len(normals), D)."""
    dimension = normals.shape[1]
    candidates = sorted(
        (n for n in np.ndindex((5,) * dimension) if n > (2,) * dimension), key=lambda n: sum(abs(i - 2) for i in n)
    )
    directions: Array = np.zeros((0, dimension), int)
    for step in np.array(candidates) - 2:
        if not (normals @ step).any() and np.linalg.matrix_rank(np.r_[directions, [step]]) > len(directions):
            directions = np.r_[directions, [step]]
    return directions[np.abs(directions).argmax(axis=1).argsort(kind="stable")] if len(directions) else directions


def measure_decay_rates(
    profiles: Profiles, regions: list[Region], region_indices: Array, ranking: Array
) -> tuple[Array, Array]:
    """Return each state's slowest decay rate, and its rate along each long axis, per period; NaN where it is free.

    Only the most widely spaced confining planes count for the slowest rate: between closer ones, a tail has no room.
    """
    normals = np.array([direction.normal for direction in profiles.directions])
    lengths, dimension = np.array([direction.length for direction in profiles.directions]), ranking.shape[1]
    is_confined = np.zeros((len(ranking), len(normals)), bool)
    is_counted = is_confined.copy()
    for index in np.unique(region_indices[region_indices >= 0]).tolist():
        region, rows = regions[index], np.flatnonzero(region_indices == index)
        across = ~(np.reshape(region.directions, (-1, dimension)) @ normals.T).any(axis=0)
        if (region.directions or region.c == dimension) and across.sum() >= region.c:
            is_confined[rows] = across
            is_counted[rows] = across & (lengths >= np.sort(lengths[across])[-region.c] * (1 - 1e-3))
            if region.c < dimension:  # A state on two crossing lines has no tail along either.
                minima = np.array([direction.values[rows].min(axis=1) for direction in profiles.directions]).T
                minima = np.where(is_counted[rows], minima, np.inf)
                is_counted[rows] &= minima <= np.maximum(minima.min(axis=1, keepdims=True), 1 / np.e**2)
        else:  # A curved region has no normal, so the state's own most confining directions serve.
            is_counted[rows[:, None], ranking[rows, : region.c]] = True
    is_enclosed = np.array([bool(region.samples) and not region.on_surface for region in regions] + [False])
    rates = np.full(is_confined.shape, np.nan)
    for index, direction in enumerate(profiles.directions):
        rows = np.flatnonzero(is_counted[:, index] | (is_confined[:, index] & (index < dimension)))
        rates[rows, index] = fit_decay_rates(direction, rows, is_enclosed[region_indices[rows]])
    slowest = np.fmin.reduce(np.where(is_counted, rates, np.nan), axis=1)
    return slowest, np.where(is_confined, rates, np.nan)[:, :dimension]
