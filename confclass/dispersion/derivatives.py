"""The first and second derivatives of sampled dispersion curves.

Near an anticrossing a curve bends within one step, and no polynomial fits it. The product of (y - y0) over the two
curves is their characteristic polynomial, which stays smooth, and implicit differentiation gives the derivatives. Each
derivative is therefore estimated with several stencils, from the curve alone and together with each neighbour. The
result is the median of the estimates, weighted by how little each changes when its stencil is shortened.
"""

from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array

STENCIL_RADIUS = 3
STENCILS = [  # The offsets of the first and the last step.
    *((-3, 3), (-2, 2), (-1, 1)),
    *((-1, 3), (-1, 2), (0, 3), (0, 2), (0, 1)),
    *((-3, 1), (-2, 1), (-3, 0), (-2, 0), (-1, 0)),
]
NEIGHBOUR_RADIUS = 3  # Curves above and below, among which the nearest are selected.
NEIGHBOUR_COUNT = 2
MIN_RELATIVE_CHANGE = 0.03  # Caps the weight of an estimate, since a smaller change may be a coincidence.
MAX_CONVERGED_CHANGE = 0.5  # An estimate that changes more counts towards the error only if all do.
ERROR_QUANTILE = 0.1  # The stated error covers the weighted estimates from this quantile to its complement.
MIN_SECOND_DIFFERENCE = 2e-4  # Relative to y. A smaller one is dominated by the six-digit rounding of a log.
ROUNDING_ERROR = 2e-6  # Relative to y.


class Estimate(NamedTuple):
    """Arrays of one shape; NaN where there is no estimate."""

    value: Array
    error: Array  # Absolute.


class _Stencils(NamedTuple):
    """Finite-difference weights for each step of a path. A window has 2 STENCIL_RADIUS + 1 points."""

    window_steps: Array  # Shape (step, window).
    slope_signs: Array  # Shape (step, window): -1 at the mirror image of a step.
    # Shape (step, order, variant, stencil, window), for the first and second derivative. The variants are the stencil
    # itself, and the stencil without its first or last point. The weights are 0 where they do not exist.
    weights: Array


def estimate_slopes(x: Array, y: Array, is_mirrored: tuple[bool, bool] = (False, False)) -> Estimate:
    """Return dy/dx, with the shape of `y`.

    Args:
        x: Shape (step_count,).
        y: Shape (curve_count, step_count), with NaN where a curve has no value.
        is_mirrored: Whether the curves are even about the first and the last step, as at the zone centre and edge.
    """
    return _differentiate_curves(x, y, None, is_mirrored, order=1)


def estimate_curvatures(
    x: Array, y: Array, is_mirrored: tuple[bool, bool] = (False, False), slopes: Array | None = None
) -> Estimate:
    """Return d²y/dx². The arguments are as for `estimate_slopes`; `slopes` is the exact dy/dx, if it is known.

    On a path so dense that rounding would dominate the second differences, the stencils skip steps.
    """
    stride = 1
    while slopes is None and len(x) >= 4 * STENCIL_RADIUS * 2 * stride:
        differences = np.abs(np.diff(y[:, ::stride], 2)) / (np.abs(y[:, ::stride][:, 1:-1]) + 1e-30)
        if not np.isfinite(differences).any() or np.nanmedian(differences) > MIN_SECOND_DIFFERENCE:
            break
        stride *= 2
    if stride == 1:
        return _differentiate_curves(x, y, slopes, is_mirrored, order=2)
    result = np.empty((2, *y.shape))
    for start in range(stride):
        steps = slice(start, None, stride)
        result[..., steps] = _differentiate_curves(x[steps], y[:, steps], None, (False, False), order=2)
    return Estimate(*result)


def _differentiate_curves(
    x: Array, y: Array, slopes: Array | None, is_mirrored: tuple[bool, bool], order: int
) -> Estimate:
    result = np.full((2, *y.shape), np.nan)
    for step, (window_steps, slope_signs, weights) in enumerate(zip(*_build_stencils(x, is_mirrored), strict=True)):
        curves = np.argsort(y[:, step])[: np.count_nonzero(~np.isnan(y[:, step]))]
        if not len(curves):
            continue
        windows = y[np.ix_(curves, window_steps)]
        neighbours, centres = _find_neighbours(windows), windows[:, None, STENCIL_RADIUS, None]
        # The factors of the characteristic polynomials, with shape (curve, neighbour, window). The second is scaled to
        # be 1 at the centre; it is constant for the first "neighbour", which stands for the curve alone.
        first, second = windows[:, None] - centres, windows[neighbours] - centres
        gaps = np.where(second[..., STENCIL_RADIUS, None] != 0, second[..., STENCIL_RADIUS, None], np.nan)
        second, gaps[:, 0] = second / gaps, np.inf
        second[:, 0] = 1
        if slopes is not None:
            slope_windows = slopes[np.ix_(curves, window_steps)] * slope_signs
            first_slopes, second_slopes = slope_windows[:, None], np.nan_to_num(slope_windows[neighbours]) / gaps
            estimates = _apply_weights(first_slopes * second + first * second_slopes, weights[0])
            estimates -= 2 * (first_slopes * second_slopes)[..., STENCIL_RADIUS, None, None]
        else:
            estimates = _apply_weights(first * second, weights[0])
            if order == 2:  # The sum of the two curves is smooth too, and gives the slope of the neighbour.
                second_slopes = _apply_weights(first / gaps + second, weights[0]) - estimates / gaps[..., None]
                estimates = _apply_weights(first * second, weights[1]) - 2 * estimates * second_slopes
        value, error = _combine_estimates(estimates)
        if slopes is None:
            error = np.hypot(error, ROUNDING_ERROR * y[curves, step] * np.abs(weights[order - 1]).max())
        result[:, curves, step] = value, error
    return Estimate(*result)


def _find_neighbours(windows: Array) -> Array:
    """Return the index of each curve, and of the curves that come closest to it within one step."""
    rows = np.arange(len(windows))[:, None]
    candidates = rows + np.r_[-NEIGHBOUR_RADIUS:0, 1 : NEIGHBOUR_RADIUS + 1]
    candidates = np.where((candidates >= 0) & (candidates < len(windows)), candidates, rows)
    distances = np.abs(windows[candidates] - windows[:, None])[..., STENCIL_RADIUS - 1 : STENCIL_RADIUS + 2].min(axis=2)
    distances[np.isnan(distances) | (candidates == rows)] = np.inf
    return np.c_[rows, np.take_along_axis(candidates, distances.argsort(axis=1)[:, :NEIGHBOUR_COUNT], axis=1)]


def _apply_weights(values: Array, weights: Array) -> Array:
    """Contract `values` (..., window) with `weights` (variant, stencil, window). Missing points or weights give NaN."""
    is_invalid = (np.tensordot(np.isnan(values), np.abs(weights), (-1, -1)) > 0) | ~weights.any(axis=-1)
    return np.where(is_invalid, np.nan, np.tensordot(np.nan_to_num(values), weights, (-1, -1)))


def _combine_estimates(estimates: Array) -> Estimate:
    """Return the weighted median and spread of `estimates`, whose shape is (curve, neighbour, variant, stencil)."""
    values, rows = estimates[:, :, 0].reshape(len(estimates), -1), np.arange(len(estimates))
    changes = np.abs(np.nan_to_num(estimates[:, :, 1:]) - estimates[:, :, :1]).max(axis=2).reshape(values.shape)
    relative_changes = changes / (np.abs(values) + 1e-30)
    weights, order = np.nan_to_num(1 / (relative_changes + MIN_RELATIVE_CHANGE)), values.argsort(axis=1)

    def find_quantile(weights: Array, quantile: float) -> Array:
        cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
        return np.asarray(values[rows, order[rows, (cumulative >= quantile * cumulative[:, -1:]).argmax(axis=1)]])

    median, is_converged = find_quantile(weights, 0.5), relative_changes < MAX_CONVERGED_CHANGE
    weights = np.where(is_converged.any(axis=1, keepdims=True), weights * is_converged, weights)
    low, high = find_quantile(weights, ERROR_QUANTILE), find_quantile(weights, 1 - ERROR_QUANTILE)
    # A single estimate has no spread, but is still as uncertain as its change.
    return Estimate(median, np.max([high - median, median - low, np.fmin.reduce(changes, axis=1)], axis=0))


def _build_stencils(x: Array, is_mirrored: tuple[bool, bool]) -> _Stencils:
    last = len(x) - 1
    indices = np.arange(len(x))[:, None] + np.arange(-STENCIL_RADIUS, STENCIL_RADIUS + 1)
    steps = np.clip(last - np.abs(last - np.abs(indices)), 0, last)
    window_x = np.where(indices < 0, 2 * x[0] - x[steps], np.where(indices > last, 2 * x[-1] - x[steps], x[steps]))
    exists = (indices >= -last * is_mirrored[0]) & (indices <= last + last * is_mirrored[1])
    weights = np.zeros((len(x), 2, 3, len(STENCILS), indices.shape[1]))
    for stencil, (first, final) in enumerate(STENCILS):
        for variant, (start, stop) in enumerate([(first, final), (first + 1, final), (first, final - 1)]):
            span, degree = slice(STENCIL_RADIUS + start, STENCIL_RADIUS + stop + 1), stop - start
            offsets = window_x[:, span] - x[:, None]
            is_valid = exists[:, span].all(axis=1) & (np.diff(np.sort(offsets)) > 0).all(axis=1)
            if degree:
                scale = np.abs(offsets[is_valid]).max(axis=1, keepdims=True)
                coefficients = np.linalg.inv((offsets[is_valid] / scale)[..., None] ** np.arange(degree + 1))
                for order in range(1, min(degree, 2) + 1):  # order! = order
                    weights[is_valid, order - 1, variant, stencil, span] = order * coefficients[:, order] / scale**order
    return _Stencils(steps, np.where(indices == steps, 1, -1), weights)
