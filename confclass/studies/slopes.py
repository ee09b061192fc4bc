"""The derivative of each track's frequency with respect to each parameter: the fabrication tolerance."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array
from confclass.studies.parameters import Parameter, find_sweeps, group_by_key
from confclass.studies.runs import ConfinedMode

FREQUENCY_SLOPE_COLUMN = Column("c/a per unit of the parameter", "df/dp along the track, by finite differences")
WAVELENGTH_SLOPE_COLUMN = Column("nm per unit of the parameter", "dλ/dp = −(a / f²) df/dp, with `--a`")
POINTS_PER_TERM = 2  # Neighbours per polynomial term in the local fit of a random design.


def compute_slopes(
    modes: Sequence[ConfinedMode],
    tracks: Array,
    run_index: Array,
    parameters: Sequence[Parameter],
    axes: Sequence[Parameter],
    variant_ids: Array,
) -> dict[str, Array]:
    """Return df/dp, shape (row_count,), by the name of each numeric parameter that is or follows one of `axes`.

    Args:
        modes: The confined mode of each row.
        tracks: The track number of each row.
        run_index: The run of each row.
        parameters: The varying parameters.
        axes: The independent parameters. The others among them are held constant.
        variant_ids: Of each run, as for `find_sweeps`.
    """
    slopes = {}
    for parameter in parameters:
        followed_axes = [parameter] if parameter in axes else [a for a in axes if parameter.is_function_of(a.values)]
        if not followed_axes or not parameter.is_numeric or parameter.is_band_count or len(parameter.levels) < 2:
            continue
        values, positions = np.full(len(modes), np.nan), parameter.positions[run_index]
        steps, sweep_ids = np.full((2, len(parameter.values)), -1)
        sweeps = find_sweeps(axes, followed_axes[0], variant_ids)
        for sweep_id, sweep in enumerate(sweeps):
            steps[sweep], sweep_ids[sweep] = np.arange(len(sweep)), sweep_id
        rows = np.argsort(steps[run_index], kind="stable")
        for track_rows in group_by_key(rows, zip(sweep_ids[run_index[rows]], tracks[rows], strict=True)):
            track_modes = [modes[row] for row in track_rows]
            values[track_rows] = _compute_derivative(track_modes, positions[track_rows], steps[run_index[track_rows]])
        if parameter in axes and len(axes) > 1 and 2 * len(sweeps) > len(steps):  # Most runs are on no sweep.
            for row in np.flatnonzero(np.isnan(values)).tolist():
                same_track = np.flatnonzero(tracks == tracks[row])
                values[row] = _fit_derivative(modes, same_track, row, run_index, parameter, axes)
        slopes[parameter.name] = values
    return slopes


def _compute_derivative(modes: Sequence[ConfinedMode], positions: Array, steps: Array) -> Array:
    """Differentiate one track along one sweep, to second order where three successive runs have the mode.

    Frequencies are compared at equal k-points, since the k-range over which a mode is confined changes along a sweep.
    """
    differences = np.array([after.compute_freq_difference(before) for before, after in pairwise(modes)])
    intervals = np.diff(positions)
    is_break = (np.diff(steps) != 1) | ~np.isfinite(differences * intervals) | (intervals == 0)
    derivative = np.full(len(modes), np.nan)
    for segment in np.split(np.arange(len(modes)), np.flatnonzero(is_break) + 1):
        if len(set(np.sign(intervals[segment[:-1]]))) == 1:
            freqs = np.cumulative_sum(differences[segment[:-1]], include_initial=True)
            derivative[segment] = np.gradient(freqs, positions[segment], edge_order=2 if len(segment) > 2 else 1)
    return derivative


def _fit_derivative(
    modes: Sequence[ConfinedMode], rows: Array, row: int, run_index: Array, swept: Parameter, axes: Sequence[Parameter]
) -> float:
    """Return the derivative at `row` of a quadratic, or else linear, least-squares fit to the nearest of `rows`."""
    numeric_axes = [axis for axis in axes if axis.is_numeric]
    scales = np.array([np.ptp(np.array(axis.levels, float)) for axis in numeric_axes])
    for axis in (axis for axis in axes if not axis.is_numeric):
        rows = rows[axis.positions[run_index[rows]] == axis.positions[run_index[row]]]
    points = np.transpose([axis.positions for axis in numeric_axes]) / scales
    offsets = points[run_index[rows]] - points[run_index[row]]
    products = [first * second for first, second in combinations_with_replacement(offsets.T, 2)]
    column = numeric_axes.index(swept)
    for design in (np.c_[offsets, np.transpose(products)], offsets):
        nearest = np.argsort(np.linalg.norm(offsets, axis=1))[: POINTS_PER_TERM * design.shape[1] + 1]
        shifts = np.array([modes[other].compute_freq_difference(modes[row]) for other in rows[nearest]])
        is_known = np.isfinite(shifts + design[nearest].sum(1))
        coefficients, _, rank, _ = np.linalg.lstsq(design[nearest][is_known], shifts[is_known], rcond=1e-3)
        if rank == design.shape[1]:
            return float(coefficients[column] / scales[column])
    return np.nan
