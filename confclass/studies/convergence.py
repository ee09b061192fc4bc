"""Find the runs that differ only in size or only in resolution, and extrapolate frequencies to the infinite crystal."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from confclass.core import limits
from confclass.core.grid import Array
from confclass.geometry import pairing
from confclass.measurement.finite_size import RESIDUAL_SHIFT_FRACTION, estimate_solver_noise
from confclass.studies.parameters import Parameter, group_by_key
from confclass.studies.runs import ConfinedMode, StudyRun

MAX_SIZE_COUNT = 4  # Smaller supercells do not improve an extrapolation.
RESOLUTION_TOLERANCE = 0.04  # Relative. MPB rounds the number of grid points, so the resolution varies with the size.
MAX_RESOLUTION_DIFFERENCE = 0.15  # Fraction of the contrast by which subpixel smoothing changes with the resolution.

# The priors of the extrapolation, chosen on the tuning set of benchmarks/study.
RATE_FACTOR = 1.25  # Decay rate of the shift, over that of the tail in one supercell, which its images raise.
LOG_RATE_SIGMA = 0.3
AMPLITUDE_FACTOR = 0.5  # Amplitude of the shift in the largest supercell, over its `freq_error`.
LOG_AMPLITUDE_SIGMA = 0.6
BEAT_PROBABILITY = 0.3  # Of a phase step strictly between 0 and π, as in a gap whose edge is oblique to the defect.
MODEL_ERROR = 0.06  # Fraction of each shift that is due to more distant images.
SECOND_ORDER_ERROR = 2.0  # The further fraction, per unit of the shift relative to the frequency.
SIGMA_COUNT = 2.0  # Standard deviations in the error bar.
MIN_DECAY_RATE = 0.05  # Per row. A slower decay only shows that the supercell is far too small.


class TrackPoint(NamedTuple):
    """The mode of one track in one run."""

    run: StudyRun
    mode: ConfinedMode


class FrequencyLimit(NamedTuple):
    """A frequency in the infinite crystal and its error bar, in c/a."""

    freq: float
    error: float
    decay_rate: float  # Of the finite-size shift, per unit of size.


def measure_size_and_resolution(runs: Sequence[StudyRun]) -> tuple[Parameter, Parameter]:
    """Return the parameters `size` and `resolution`, which are measured from the grids."""
    resolutions: list[float] = []
    for resolution in (run.resolution for run in runs):
        matches = (previous for previous in resolutions if abs(resolution / previous - 1) < RESOLUTION_TOLERANCE)
        resolutions.append(next(matches, resolution))
    return (
        Parameter("size", tuple(round(run.structure.N, 2) for run in runs)),
        Parameter("resolution", tuple(None if np.isnan(resolution) else resolution for resolution in resolutions)),
    )


def find_size_series(runs: Sequence[StudyRun], parameters: Sequence[Parameter]) -> list[list[int]]:
    """Return the indices of each set of runs of one structure and grid step, from the smallest supercell up."""
    resolution = measure_size_and_resolution(runs)[1]
    order = sorted(range(len(runs)), key=lambda index: runs[index].structure.N)
    cells = [run.structure.cells for run in runs]
    return _find_series(runs, order, [*parameters, resolution], cells, resolution.values, _is_same_structure)


def find_resolution_series(runs: Sequence[StudyRun], parameters: Sequence[Parameter]) -> list[list[int]]:
    """Return the indices of each set of runs of one supercell, from the coarsest grid to the finest."""

    def is_same_medium(first: StudyRun, second: StudyRun) -> bool:
        return pairing.compute_medium_difference(first.geometry, second.geometry) <= MAX_RESOLUTION_DIFFERENCE

    structures, resolutions = [run.structure for run in runs], [run.resolution for run in runs]
    lattices = [(s.grid.axes, *np.round(s.grid.lattice or s.cells, 4).flat) for s in structures]
    order = np.argsort(resolutions, stable=True).tolist()
    return _find_series(runs, order, parameters, resolutions, lattices, is_same_medium)


def _is_same_structure(first: StudyRun, second: StudyRun) -> bool:
    a, b = first.structure, second.structure
    if a.long_axes != b.long_axes or pairing.make_structure_key(a) != pairing.make_structure_key(b):
        return False
    added_rows = np.subtract(a.rows, b.rows)
    return bool(
        np.delete(np.isclose(pairing.get_axis_lengths(a), pairing.get_axis_lengths(b)), a.long_axes).all()
        and np.allclose(added_rows, added_rows.round(), atol=0.1)
        and pairing.compute_medium_difference(first.geometry, second.geometry) <= pairing.SMOOTHING_DIFFERENCE
    )


def _find_series(
    runs: Sequence[StudyRun],
    order: list[int],
    parameters: Sequence[Parameter],
    varying: Sequence[Hashable],
    fixed: Sequence[Hashable],
    is_match: Callable[[StudyRun, StudyRun], bool],
) -> list[list[int]]:
    """Group the run indices in `order` that have distinct `varying` keys, equal `fixed` keys and matching media.

    `parameters` only separate runs: the media must show that runs belong together.
    """
    separating = [p for p in parameters if not (p.is_function_of(varying) or p.is_band_count)]
    indices = [index for index in order if runs[index].structure.grid.shape]
    keys = [(fixed[i], runs[i].geometry.parities, *(p.values[i] for p in separating)) for i in indices]
    series = []
    for candidates in group_by_key(indices, keys):
        if len({varying[index] for index in candidates}) < 2:
            continue
        groups: list[list[int]] = []
        for index in candidates:
            if group := next((group for group in groups if is_match(runs[index], runs[group[-1]])), None):
                group.append(index)
            else:
                groups.append([index])
        # A key that occurs twice belongs to two structures that cannot be distinguished here.
        series += [group for group in groups if 1 < len(group) == len({varying[index] for index in group})]
    return series


def estimate_frequency_limit(points: Sequence[TrackPoint]) -> FrequencyLimit | None:
    """Extrapolate one track over ascending sizes, or return None if fewer than two have the same state.

    The decay rate of the result is per cell.
    """
    run, mode = points[-1]
    shifts = np.array([_compute_size_shift(point, points[-1]) for point in points])
    indices = np.flatnonzero(np.isfinite(shifts))[-MAX_SIZE_COUNT:].tolist()
    if len(indices) < 2 or np.isnan(mode.freq_error):
        return None
    cells = np.array([points[index].run.structure.cells for index in indices])
    is_growing = (np.diff(cells, axis=0) > 0).all(0) & (mode.max_shift > 0)
    if not is_growing.any():
        return None
    axis = int(np.argmax(mode.max_shift * is_growing))
    rows_per_cell = run.structure.rows[run.structure.long_axes.index(axis)] / cells[-1, axis]
    limit = extrapolate_frequency(
        sizes=cells[:, axis] * rows_per_cell,
        freqs=mode.freq + shifts[indices],
        phase_factors=np.array([points[index].mode.phase_factor for index in indices]),
        tail_rate=mode.log_decay_per_cell[axis] / rows_per_cell,
        freq_error=mode.freq_error,
        noise=estimate_solver_noise(run.structure) * abs(mode.freq),
    )
    # The images along an axis that did not grow still shift the limit.
    remaining_error = mode.freq_error * mode.max_shift[cells[-1] == cells[-2]].sum() / mode.max_shift.sum()
    return FrequencyLimit(limit.freq, limit.error + float(remaining_error), limit.decay_rate * rows_per_cell)


def _compute_size_shift(point: TrackPoint, largest: TrackPoint) -> float:
    """Return the frequency of `point` minus that of `largest`, or NaN if they are not the same state.

    A supercell of another length along a waveguide folds another k onto the same k-point.
    """
    is_resized = np.not_equal(point.run.structure.cells, largest.run.structure.cells)
    if point.mode.kind != largest.mode.kind or is_resized[largest.mode.max_shift == 0].any():
        return np.nan
    return point.mode.compute_freq_difference(largest.mode)


def extrapolate_frequency(
    sizes: Array, freqs: Array, phase_factors: Array, tail_rate: float, freq_error: float, noise: float
) -> FrequencyLimit:
    """Estimate the frequency at infinite size.

    The periodic images shift a frequency by A · exp(−q N) · cos(θ N + φ). A few sizes N cannot determine all of these,
    but the mode's tail gives priors on A and q. The shift is modelled as a Gaussian process, and the limit is the
    posterior mean over a grid of A, q and θ.

    Args:
        sizes: Ascending supercell sizes in lattice rows, shape (size_count,).
        freqs: The frequency at each size, in c/a.
        phase_factors: cos(k·R) at each size. It varies if the images of a waveguide are staggered.
        tail_rate: The decay rate of the tail in the largest supercell, per row.
        freq_error: The finite-size error estimate of the largest supercell, in c/a.
        noise: The solver's frequency noise, in c/a.
    """
    sizes, shifts = sizes - sizes[-1], freqs - freqs[-1]
    angles = np.linspace(0, np.pi, 13)
    angle_priors = np.full(len(angles), BEAT_PROBABILITY / (len(angles) - 2))
    angle_priors[[0, -1]] = (1 - BEAT_PROBABILITY) / 2
    grid = np.meshgrid(np.linspace(-3, 3, 41), np.linspace(-4, 3, 15), np.arange(len(angles)), indexing="ij")
    rate_scores, amplitude_scores, angle_indices = grid[0].ravel(), grid[1].ravel(), grid[2].ravel().astype(int)
    rates = RATE_FACTOR * max(tail_rate, MIN_DECAY_RATE) * np.exp(LOG_RATE_SIGMA * rate_scores)
    amplitudes = AMPLITUDE_FACTOR * freq_error / np.hypot(phase_factors[-1], RESIDUAL_SHIFT_FRACTION)
    amplitudes = amplitudes * np.exp(LOG_AMPLITUDE_SIGMA * amplitude_scores)
    log_weights = np.log(angle_priors[angle_indices]) - (rate_scores**2 + amplitude_scores**2) / 2

    # The shapes are (hypothesis, size) and (hypothesis, size, size). No shift exceeds the frequency itself.
    scale = np.abs(freqs).max() + freq_error
    envelopes = np.minimum(amplitudes[:, None] * np.exp(np.minimum(-rates[:, None] * sizes, 100)), scale)
    noise_variances = (envelopes * (MODEL_ERROR + SECOND_ORDER_ERROR * envelopes / scale)) ** 2
    noise_variances += (noise / SIGMA_COUNT) ** 2
    signals = envelopes * phase_factors
    correlations = np.cos(angles[angle_indices, None, None] * (sizes[:, None] - sizes))
    covariances = signals[:, :, None] * signals[:, None] * correlations
    precisions = np.linalg.inv(covariances + noise_variances[:, :, None] * np.eye(len(sizes)))

    # Generalised least squares gives each hypothesis a limit, its variance and a likelihood.
    variances = 1 / precisions.sum((1, 2))
    offsets = variances * (precisions @ shifts).sum(1)
    residuals = shifts - offsets[:, None]
    chi_squares = np.einsum("hi,hij,hj->h", residuals, precisions, residuals)
    log_weights += (np.linalg.slogdet(precisions)[1] + np.log(variances) - chi_squares) / 2
    weights = np.exp(log_weights - log_weights.max())
    offset = np.average(offsets, weights=weights)
    variance = np.average(variances + (offsets - offset) ** 2, weights=weights)
    error = np.hypot(SIGMA_COUNT * np.sqrt(variance), noise)
    return FrequencyLimit(float(freqs[-1] + offset), float(error), float(np.average(rates, weights=weights)))


def estimate_required_cells(
    points: Sequence[TrackPoint], limit: FrequencyLimit | None, accuracy: float
) -> Array | None:
    """Return the cells, shape (axis_count,), of the smallest supercell with a relative error below `accuracy`.

    It is one of the solved `points` if that suffices. The result is None if the grid or the padding limits the error.
    """
    run, mode = points[-1]
    structure, tolerance = run.structure, accuracy * abs(mode.freq)
    errors = [abs(p.mode.freq - limit.freq) + limit.error if limit else p.mode.freq_error for p in points]
    if errors[-1] <= tolerance:
        first_index = max((index + 1 for index, error in enumerate(errors) if not error <= tolerance), default=0)
        return np.array(points[first_index].run.structure.cells)
    if np.isnan(errors[-1]):
        return None
    can_grow = np.isin(np.arange(len(mode.max_shift)), structure.long_axes) & (mode.max_shift > 0)
    noise = estimate_solver_noise(structure) * abs(mode.freq)
    axis_errors = (errors[-1] - noise) * mode.max_shift / mode.max_shift.sum()
    error_budget = tolerance - noise - axis_errors[~can_grow].sum()
    if error_budget <= 0 or not can_grow.any():
        return None
    rates = RATE_FACTOR * np.maximum(mode.log_decay_per_cell, MIN_DECAY_RATE)
    if limit:
        rates = rates * limit.decay_rate / rates[np.argmax(mode.max_shift * can_grow)]
    added_cells = np.ceil(np.log(np.maximum(axis_errors * can_grow.sum() / error_budget, 1)) / rates) * can_grow
    return np.minimum(structure.cells + added_cells, limits.MAX_CELLS_PER_AXIS)
