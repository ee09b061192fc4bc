"""Test whether an electric energy density W can belong to a permittivity, from its structure at the grid scale.

W is discontinuous exactly where ε is, so a density of another structure has jumps that ε does not explain.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod

import numpy as np

from confclass.core.grid import Array
from confclass.core.states import split_rows_by_k_point
from confclass.readers.solves import StateFileTable

MAX_HELMHOLTZ_EXCESS = 0.06  # Matching states reach 0.03. benchmarks/corpus/foreign.py measures both error rates.
MAX_UNEXPLAINED_FRACTION = 0.22  # Matching k-points reach 0.14.
QUASISTATIC_BAND_COUNT = 5  # Only the lowest bands vary slowly enough for the test of vector fields.
TESTED_STATE_COUNT = 3  # A k-point is rejected if this many of its lowest states all fail.
SAMPLED_K_POINT_COUNT = 6  # Of each parity. If one fails, all are tested.
MAX_WINDOW_POINTS = 2**15  # A larger grid is cropped for the test of vector fields.
CROP_MARGIN = 4  # Grid points at each cropped face that are not evaluated.
FIT_RADIUS = 1.5  # The standard deviation of the local fit's Gaussian weight, in grid steps.
CG_ITERATION_COUNT = 12


class StructureTest:
    """Tests densities against one permittivity tensor.

    Args:
        epsilon: Shape (3, 3, *grid). The real part of MPB's smoothed tensor, in Cartesian components.
        steps: Shape (grid dimensions, 3). The Cartesian vector of one grid step along each axis.
        is_magnetic: μ is not 1 everywhere.
    """

    def __init__(self, epsilon: Array, steps: Array, is_magnetic: bool) -> None:
        self.epsilon, self.steps, self.is_magnetic = epsilon, steps, is_magnetic
        self._local_fit: _LocalFit | None = None

    def find_foreign_states(
        self, states: StateFileTable, read_density: Callable[[int], Array | None]
    ) -> tuple[Array, Array]:
        """Return masks of the `states` that belong to another structure, and of those that cannot be tested.

        MPB overwrites the lowest bands and first k-points first, so a sample that includes both ends of each list
        finds the files that an earlier solve has left. `read_density` returns a row's electric density, or None.
        """
        is_foreign, is_untested = np.zeros((2, len(states)), bool)

        def check_k_point(rows: Array) -> bool:
            is_scalar = states.parity[rows[0]].startswith("tm") and self.laplacian_stencil and not self.is_magnetic

            def is_mismatched(row: int) -> bool | None:
                density = read_density(row)
                if density is None:
                    return None
                if is_scalar:
                    return self.compute_helmholtz_excess(density, states.freq[row]) > MAX_HELMHOLTZ_EXCESS
                return self.compute_unexplained_fraction(density, states.freq[row]) > MAX_UNEXPLAINED_FRACTION

            is_quasistatic = states.band[rows] <= QUASISTATIC_BAND_COUNT
            usable_rows = rows[(states.freq[rows] > 0) & (is_quasistatic | bool(is_scalar))]
            outcome = None
            for row in usable_rows[:TESTED_STATE_COUNT] if is_scalar or len(usable_rows) > 1 else ():
                outcome = is_mismatched(row)
                if not outcome:
                    break
            is_untested[rows], is_foreign[rows] = outcome is None, bool(outcome)
            if is_scalar and outcome is False and is_mismatched(usable_rows[-1]):
                first_row = next(row for row in usable_rows if is_mismatched(row))
                is_foreign[rows[rows >= first_row]] = True
            return bool(is_foreign[rows].any())

        groups = split_rows_by_k_point(states.parity, states.k)
        for parity in np.unique(states.parity):
            parity_groups = [rows for rows in groups if states.parity[rows[0]] == parity]
            sample = np.unique(np.linspace(0, len(parity_groups) - 1, SAMPLED_K_POINT_COUNT).round().astype(int))
            if any(check_k_point(parity_groups[index]) for index in sample):
                for rows in parity_groups:
                    check_k_point(rows)
        return is_foreign, is_untested

    @cached_property
    def laplacian_stencil(self) -> dict[tuple[int, ...], float] | None:
        """The weight of the second difference along each grid offset; None in 3D, or if a weight is negative."""
        metric = np.linalg.inv(self.steps @ self.steps.T)
        if len(metric) == 1:
            return {(1,): metric[0, 0]}
        mixed = abs(metric[0, 1])
        if len(metric) == 3 or mixed > 1.001 * metric.diagonal().min():
            return None
        return {(1, 0): metric[0, 0] - mixed, (0, 1): metric[1, 1] - mixed, (1, -1 if metric[0, 1] < 0 else 1): mixed}

    def compute_helmholtz_excess(self, density: Array, freq: float) -> float:
        """Return the largest violation of Kato's inequality by a TM state with μ = 1, relative to its amplitude.

        ∇²E = −ω²εE implies −∇²|E| ≤ ω²ε|E|, and |E| = √(W/ε). A wrong ε leaves a jump in |E|, which violates this.
        `density` has shape (*grid), and `freq` is in c/a.
        """
        assert self.laplacian_stencil
        permittivity, axes = self.epsilon[2, 2], tuple(range(density.ndim))
        amplitude = np.sqrt(np.maximum(density, 0) / permittivity)
        excess = -((2 * np.pi * freq) ** 2) * permittivity * amplitude
        for offset, weight in self.laplacian_stencil.items():
            difference = amplitude - np.roll(amplitude, offset, axes)
            excess += weight * (difference - np.roll(difference, [-step for step in offset], axes))
        return float((excess / (amplitude + 0.1 * amplitude.max())).max() / (2 * sum(self.laplacian_stencil.values())))

    def compute_unexplained_fraction(self, density: Array, freq: float) -> float:
        """Return the largest local fraction of the density's grid-scale power that the permittivity does not explain.

        At the grid scale a field of any polarisation is electrostatic, so W is locally a combination of the energy
        densities that uniform applied fields induce in ε. `density` has shape (*grid), and `freq` is in c/a.
        """
        detail = _apply_high_pass(density)
        if self._local_fit is None:
            self._local_fit = _LocalFit(self.epsilon, self.steps, np.unravel_index(detail.argmax(), detail.shape))
        fit = self._local_fit
        # The first floor excludes regions without energy, and the second the curvature that the frequency allows.
        power = _apply_gaussian(detail**2)
        phase_step = 2 * np.pi * freq * np.sqrt(self.epsilon.max()) * np.linalg.norm(self.steps, axis=1).max()
        smooth_power = (0.01 + 0.25 * phase_step**2) ** 2 * _apply_gaussian(fit.crop_array(density) ** 2)
        power = fit.crop_array(power) + 0.2 * power.max() + smooth_power
        return float((_apply_gaussian(fit.compute_residual(fit.crop_array(detail)) ** 2) / power)[fit.interior].max())


class _LocalFit:
    """A moving least-squares fit to the electrostatic energy densities, in a window around the grid point `centre`."""

    def __init__(self, epsilon: Array, steps: Array, centre: tuple[np.intp, ...]) -> None:
        shape = np.array(epsilon.shape[2:])
        max_length = shape.max()
        while np.minimum(shape, max_length).prod() > MAX_WINDOW_POINTS:
            max_length -= 1
        starts = np.array(centre) - max_length // 2
        self._indices = np.ix_(*((np.arange(min(n, max_length)) + i) % n for n, i in zip(shape, starts, strict=True)))
        self.interior = tuple(slice(CROP_MARGIN, -CROP_MARGIN) if n > max_length else slice(None) for n in shape)
        densities = _compute_electrostatic_densities(self.crop_array(epsilon), steps)
        self._basis = np.array([_apply_high_pass(density) for density in densities])
        gram = np.empty((*self._basis.shape[1:], len(self._basis), len(self._basis)))
        for row, column in combinations_with_replacement(range(len(self._basis)), 2):
            gram[..., row, column] = gram[..., column, row] = _apply_gaussian(self._basis[row] * self._basis[column])
        ridge = 1e-4 * np.trace(gram, axis1=-2, axis2=-1).mean() + 1e-20
        self._inverse_gram = np.linalg.inv(gram + ridge * np.eye(len(self._basis)))

    def crop_array(self, values: Array) -> Array:
        return values[..., *self._indices]

    def compute_residual(self, detail: Array) -> Array:
        projections = np.array([_apply_gaussian(function * detail) for function in self._basis])
        return detail - np.einsum("a...,...ab,b...->...", self._basis, self._inverse_gram, projections)


def _compute_electrostatic_densities(epsilon: Array, steps: Array) -> list[Array]:
    """Return E_a·ε·E_b for a ≤ b, where E_a has mean â, ∇×E_a = 0 and ∇·εE_a = 0, and also the trace of ε."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape, axes = epsilon.shape[2:], tuple(range(-len(steps), 0))
    directions = np.tensordot(np.linalg.pinv(steps), np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"), 1)
    directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-30)

    def apply_epsilon(field: Array) -> Array:
        return np.einsum("ab...,b...->a...", epsilon, field)

    def apply_operator(flat_field: Array) -> Array:
        """Return the longitudinal part of εE."""
        displacement = np.fft.fftn(apply_epsilon(flat_field.reshape(3, *shape)), axes=axes)
        return np.fft.ifftn(directions * (directions * displacement).sum(0), axes=axes).real.ravel()

    operator, fields = LinearOperator((3 * prod(shape),) * 2, apply_operator, dtype=float), []
    for direction in np.eye(3):
        uniform = np.repeat(direction, prod(shape))
        induced = cg(operator, -apply_operator(uniform), rtol=0, atol=1e-6, maxiter=CG_ITERATION_COUNT)[0]
        fields.append((uniform + induced).reshape(3, *shape))
    densities = [(first * apply_epsilon(second)).sum(0) for first, second in combinations_with_replacement(fields, 2)]
    return [values / np.abs(values).max() for values in (*densities, np.trace(epsilon)) if np.abs(values).max() > 1e-6]


def _get_frequencies(shape: tuple[int, ...]) -> tuple[Array, ...]:
    return np.meshgrid(*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]), indexing="ij", sparse=True)


def _apply_filter(values: Array, response: Array | float) -> Array:
    return np.fft.irfftn(np.fft.rfftn(values) * response, values.shape, range(values.ndim))


def _apply_high_pass(values: Array) -> Array:
    low_pass = prod(np.cos(np.pi * freqs) ** 2 for freqs in _get_frequencies(values.shape))
    return _apply_filter(values, (1 - low_pass) ** 2)


def _apply_gaussian(values: Array) -> Array:
    squared_freqs = sum(freqs**2 for freqs in _get_frequencies(values.shape))
    return _apply_filter(values, np.exp(-2 * (np.pi * FIT_RADIUS) ** 2 * squared_freqs))
