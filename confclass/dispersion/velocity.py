"""The group velocity and its dispersion, from the solver's log or from the tracked curves."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array
from confclass.core.run import Run
from confclass.dispersion.derivatives import STENCIL_RADIUS, Estimate, estimate_curvatures, estimate_slopes
from confclass.dispersion.kpath import KPath, compute_zone_width, get_step_indices, is_frequency_sweep

MAX_ZONE_FRACTION = 0.15  # A longer step in k cannot resolve a band, and gives no derivative.
MAX_STATIONARY_VELOCITY = 0.01  # In c: what a loose solver tolerance leaves of a velocity that is zero by symmetry.
MAX_VELOCITY = 1.01  # In c. A larger estimate is unphysical, and comes from a wrong link.
MIN_VELOCITY = 1e-4  # In c: a smaller velocity is zero to the six digits of a log.


class Velocities(NamedTuple):
    """Arrays of shape (state_count,), with NaN where a value is unknown or undefined. The errors are absolute."""

    velocity: Array  # d freq / dk along the path, in units of c.
    velocity_error: Array
    group_index: Array
    gvd: Array  # d²k/dω², in units of a/c².
    gvd_error: Array


def get_logged_velocities(run: Run, paths: dict[str, KPath]) -> Array:
    """Return each state's group velocity along its path, in units of c; NaN where the log has none."""
    velocity, states = np.full(len(run), np.nan), run.states
    logged = {(point.parity, point.k): point.velocities for point in run.spectrum if point.velocities}
    for parity, path in paths.items():
        for rows, tangent in zip(path.steps, path.tangents, strict=True):
            if vectors := logged.get((parity, states.k[rows[0]])):
                rows = rows[states.band[rows] <= len(vectors)]
                velocity[rows] = np.array(vectors)[states.band[rows] - 1] @ tangent
    return velocity


def compute_velocities(
    run: Run, paths: dict[str, KPath], k: Array, track_ids: Array, is_stationary: Array, is_degenerate: Array
) -> Velocities:
    """Return the velocities of the states of `run`. They are all NaN for a wave that is not light.

    Args:
        run: Its logged velocities take precedence over finite differences.
        paths: The k-path of each parity.
        k: Each state's coordinate on its path, in 2π/a. This and the following have shape (state_count,).
        track_ids: Equal for the states of one mode.
        is_stationary: Whether time reversal maps the state's k to itself.
        is_degenerate: At such a k, a degenerate state is an arbitrary mixture of counter-propagating waves.
    """
    velocity, velocity_error, gvd, gvd_error = np.full((4, len(run)), np.nan)
    if not run.optical:
        return Velocities(velocity, velocity_error, velocity.copy(), gvd, gvd_error)
    freq, logged = run.states.freq * run.units.frequency_scale, get_logged_velocities(run, paths)
    for path in paths.values():
        for steps in _iter_resolved_legs(run, path):
            rows = np.concatenate(steps)
            slope, dispersion = _differentiate_leg(steps, k, freq, logged, track_ids, is_stationary)
            (velocity[rows], velocity_error[rows]), (gvd[rows], gvd_error[rows]) = slope, dispersion
    velocity[is_stationary & np.isfinite(velocity)] = 0
    velocity[(is_stationary & is_degenerate) | (np.abs(velocity) > MAX_VELOCITY)] = np.nan
    velocity = np.where(np.isnan(logged), velocity, logged)
    velocity_error = np.where(np.isnan(logged) & ~is_stationary, velocity_error, 0) + 0 * velocity
    min_speed = np.where(is_stationary, MAX_STATIONARY_VELOCITY, np.maximum(velocity_error, MIN_VELOCITY))
    speed = np.where(np.abs(velocity) > min_speed, np.abs(velocity), np.nan)
    gvd[np.isnan(speed)] = gvd_error[np.isnan(speed)] = np.nan
    return Velocities(velocity, velocity_error, 1 / speed, gvd, gvd_error)


def _iter_resolved_legs(run: Run, path: KPath) -> Iterator[list[Array]]:
    """Yield the steps of each straight leg of `path` that is sampled finely enough to be differentiated."""
    if not path.has_vectors:
        return
    zone_width, lattice_vectors = compute_zone_width(run, path), run.structure.grid.get_lattice_vectors()
    for leg in path.get_legs():
        # Along a uniform axis there is no zone, and so no limit.
        periodic_fraction = np.linalg.norm(np.linalg.pinv(lattice_vectors) @ lattice_vectors @ path.tangents[leg.start])
        period = 1 / zone_width if np.isfinite(zone_width) else periodic_fraction * run.structure.period
        lengths = np.abs(np.diff(path.coordinates[leg]))
        if len(lengths) and np.median(lengths) * period <= MAX_ZONE_FRACTION:
            yield path.steps[leg]


def _differentiate_leg(
    steps: list[Array], k: Array, freq: Array, logged: Array, track_ids: Array, is_stationary: Array
) -> tuple[Estimate, Estimate]:
    """Return the group velocity and the GVD of the rows `np.concatenate(steps)`."""
    rows, first_rows = np.concatenate(steps), np.array([step_rows[0] for step_rows in steps])
    indices = _assign_curve_indices(track_ids, steps), get_step_indices(steps)
    is_sweep, is_logged = is_frequency_sweep(steps, k), not np.isnan(logged[rows]).any()
    is_mirrored = (False, False) if is_sweep else (is_stationary[first_rows[0]], is_stationary[first_rows[-1]])
    # The squared frequency is the eigenvalue, and stays smooth where the frequency goes to 0.
    x, y = (freq[first_rows], k[rows]) if is_sweep else (k[first_rows], freq[rows] ** 2)
    curves, slope_curves = np.full((2, indices[0].max() + 1, len(steps)), np.nan)
    curves[indices] = y
    if is_logged:
        slope = _invert_values(logged[rows]) if is_sweep else 2 * freq[rows] * logged[rows]
        slope_curves[indices], slope_error = slope, np.zeros(len(rows))
    else:
        slope, slope_error = (values[indices] for values in estimate_slopes(x, curves, is_mirrored))
    curvatures = estimate_curvatures(x, curves, is_mirrored, slope_curves if is_logged else None)
    curvature, curvature_error = (values[indices] for values in curvatures)
    if is_sweep:
        velocity, gvd = _invert_values(slope), Estimate(curvature / (2 * np.pi), curvature_error / (2 * np.pi))
        return Estimate(velocity, slope_error * velocity**2), gvd
    scale = _invert_values(2 * freq[rows])
    velocity, velocity_error = slope * scale, slope_error * scale
    # With ω = 2πf and k in units of 2π/a, d²k/dω² = -f'' / (2π f'³), where (f²)'' = 2 f f'' + 2 f'².
    gvd_scale = scale * _invert_values(2 * np.pi * velocity**3)
    gvd = (2 * velocity**2 - curvature) * gvd_scale
    gvd_error = np.hypot(curvature_error * gvd_scale, 3 * gvd * velocity_error * _invert_values(velocity))
    return Estimate(velocity, velocity_error), Estimate(gvd, gvd_error)


def _invert_values(values: Array) -> Array:
    return np.asarray(1 / np.where(np.abs(values) > 1e-100, values, np.nan))


def _assign_curve_indices(track_ids: Array, steps: list[Array]) -> Array:
    """Return a curve index for each row. A finished track's index is reused, so that short tracks need no memory."""
    unique_ids, first_indices, tracks = np.unique(track_ids[np.concatenate(steps)], True, True)
    step_indices = get_step_indices(steps)
    first_steps, last_steps = step_indices[first_indices], np.zeros(len(unique_ids), int)
    np.maximum.at(last_steps, tracks, step_indices)
    # On a dense path, the stencils of the curvature skip steps, and so reach farther.
    min_separation = max(STENCIL_RADIUS, len(steps) // 4)
    curves, heap = np.zeros(len(unique_ids), int), list[tuple[int, int]]()
    for track in np.argsort(first_steps).tolist():
        curves[track] = heappop(heap)[1] if heap and heap[0][0] + min_separation < first_steps[track] else len(heap)
        heappush(heap, (last_steps[track], curves[track]))
    return np.asarray(curves[tracks])
