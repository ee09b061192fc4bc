"""The modes of a solved legume expansion, evaluated by FFT on a periodic grid over the supercell.

legume's own `get_field_xy` samples a rectangle with both end points, and its `get_eps_xy` is a truncated series that
can be negative, so neither is used. legume is never imported: the solver object has all that is needed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, Vector, get_grid_positions
from confclass.core.medium import Medium
from confclass.readers.base import State, VectorField, validate_shape
from confclass.readers.memory import MemoryReader

POINTS_PER_SHORTEST_WAVE = 6  # Grid points per period of the plane wave at `gmax`.
CLADDING_THICKNESS = 3  # On each side of the slab, in slab thicknesses.
SMOOTHING_WIDTH = 0.5  # The standard deviation of the Gaussian that smooths epsilon, in grid steps.
ZERO_FREQUENCY = 1e-6  # legume gives the constant field at k = 0 a frequency below this.


class _SolverView:
    """A solver with some attributes replaced, which leaves the user's object unchanged."""

    def __init__(self, solver: Any, **attributes: Any) -> None:
        vars(self).update(attributes, _solver=solver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._solver, name)


class LegumeReader(MemoryReader):
    """Reads a `PlaneWaveExp` onto a 2D grid, or a `GuidedModeExp` onto a 3D grid. The density is ε|E|²."""

    def __init__(self, solver: Any, resolution: float | None) -> None:
        self.solver, self.is_slab = solver, hasattr(solver, "phc")
        if not hasattr(solver, "ft_field_xy") or not (self.is_slab or hasattr(solver, "layer")):
            raise ConfclassError(f"solver is a {type(solver).__name__}; expected a PlaneWaveExp or a GuidedModeExp")
        if not len(getattr(solver, "freqs", ())):
            raise ConfclassError("solver has no modes; call solver.run() first")
        if resolution is not None and not 0 < resolution < np.inf:
            raise ConfclassError(f"resolution is {resolution}; expected a positive number of points per unit length")
        freqs = np.array(solver.freqs, float)
        super().__init__(np.where(freqs < ZERO_FREQUENCY, 0, freqs), "" if self.is_slab else solver.pol)
        lattice = (solver.phc if self.is_slab else solver.layer).lattice
        self.plane_vectors = np.array([lattice.a1, lattice.a2], float)
        orders = np.rint(self.plane_vectors @ solver.gvec / (2 * np.pi)).astype(int)
        resolution = resolution or POINTS_PER_SHORTEST_WAVE * solver.gmax
        min_counts = np.maximum(np.linalg.norm(self.plane_vectors, axis=1) * resolution, 2 * orders.max(1) + 2)
        self.plane_shape = tuple((2 * np.ceil(min_counts / 2 - 1e-6)).astype(int).tolist())
        self.fft_indices = tuple(orders % np.c_[list(self.plane_shape)])
        self.centring_signs = 1 - 2 * (orders.sum(0) % 2)  # Moves the origin to the centre of the array.
        vectors = tuple((x, y, 0) for x, y in self.plane_vectors)
        if self.is_slab:
            self._profile_k, self._profiles = -1, dict[str, list[tuple[slice, Array, Array]]]()
            self._create_slab_grid(vectors, resolution)
            self.quality_factors = self._compute_quality_factors()
        else:
            self.state_grid = Grid(validate_shape(self.plane_shape), "xy", vectors)
            self.epsilon = self._sample_epsilon(solver.layer)
        self.set_cartesian_k_vectors(np.array(solver.kpoints, float).T / (2 * np.pi))

    def _create_slab_grid(self, plane_vectors: tuple[Vector, ...], resolution: float) -> None:
        """Set the grid, `heights` and `epsilon`. The slab's faces lie halfway between grid points."""
        crystal = self.solver.phc
        bottom, top = float(crystal.layers[0].z_min), float(crystal.layers[-1].z_max)
        slab_point_count = 2 * int((top - bottom) * resolution / 2) + 1
        step = (top - bottom) / slab_point_count
        point_count = (1 + 2 * CLADDING_THICKNESS) * slab_point_count + 1
        self.heights = (bottom + top) / 2 + get_grid_positions(point_count) * point_count * step
        shape = validate_shape((*self.plane_shape, point_count))
        lattice = (*plane_vectors, (0, 0, point_count * step))
        self.state_grid = Grid(shape, "xyz", lattice, offset=(0.0, 0.0, (bottom + top) / 2))
        self.epsilon = np.zeros(shape)
        for layer in (*crystal.claddings, *crystal.layers):
            overlaps = np.diff(np.clip([self.heights - step / 2, self.heights + step / 2], layer.z_min, layer.z_max).T)
            self.epsilon += self._sample_epsilon(layer)[..., None] * (overlaps[:, 0] / step).round(9)

    def _sample_epsilon(self, layer: Any) -> Array:
        """Return the smoothed permittivity of `layer` on the plane grid, from its analytic Fourier transform."""
        # Twice the grid's orders leave under 1% of the Gaussian filter, and so no Gibbs oscillation.
        orders = np.array(np.meshgrid(*(np.fft.fftfreq(2 * n, 0.5 / n) for n in self.plane_shape), indexing="ij"))
        orders = orders.reshape(2, -1)
        g_vectors = 2 * np.pi * np.linalg.inv(self.plane_vectors) @ orders
        width = SMOOTHING_WIDTH * (np.linalg.norm(self.plane_vectors, axis=1) / self.plane_shape).max()
        weights = np.exp(-0.5 * width**2 * (g_vectors**2).sum(0)) * np.cos(np.pi * orders.sum(0))
        coefficients = (layer.compute_ft(g_vectors) * weights).reshape(2 * np.array(self.plane_shape))
        return np.fft.ifft2(coefficients, norm="forward").real[::2, ::2]

    def _compute_quality_factors(self) -> Array:
        """Return Q = f / 2 Im f with shape (k_count, band_count); NaN for a mode that does not radiate."""
        loss_rates = self.solver.freqs_im
        if not len(loss_rates):  # The solver ran with compute_im=False.
            bands = list(range(self.freqs.shape[1]))
            loss_rates = [self.solver.compute_rad(k, bands)[0] for k in range(len(self.freqs))]
        loss_rates = np.array(loss_rates, float)
        return self.freqs / (2 * np.where((loss_rates > 0) & (self.freqs > 0), loss_rates, np.nan))

    def _get_basis_profiles(self, kind: str, k: int) -> list[tuple[slice, Array, Array]]:
        """Return the basis of the guided-mode expansion for the field "d" or "h" at the k-point with index `k`.

        For each guided mode of the slab: its slice of an eigenvector, the indices of its plane waves, and the field of
        each at unit frequency, with shape (3, plane_wave_count, height_count). `ft_field_xy` is linear in the
        eigenvector, so it is called for each guided mode and not for each band.
        """
        if self._profile_k != k:
            self._profile_k, self._profiles = k, {}
        if kind not in self._profiles:
            self._profiles[kind], start = [], 0
            for indices in self.solver.ind_modes[k]:
                rows, eigenvector = slice(start, start + len(indices)), np.zeros((len(self.solver.eigvecs[k]), 1))
                eigenvector[rows], start = 1, rows.stop
                probe = _SolverView(self.solver, eigvecs={k: eigenvector}, freqs={k: [1.0]})
                fields = [type(self.solver).ft_field_xy(probe, kind, k, 0, height) for height in self.heights]
                self._profiles[kind].append((rows, indices, np.stack(fields, -1)[:, indices]))
        return self._profiles[kind]

    def _compute_slab_coefficients(self, kind: str, k: int, band: int) -> Array:
        """Return the Fourier coefficients of the field "e" or "h", with shape (3, plane_wave_count, height_count)."""
        coefficients = np.zeros((3, len(self.centring_signs), len(self.heights)), complex)
        for rows, indices, profiles in self._get_basis_profiles("h" if kind == "h" else "d", k):
            coefficients[:, indices] += self.solver.eigvecs[k][rows, [band]] * profiles
        if kind == "h":
            return coefficients
        layers = self.solver.phc.claddings[0], *self.solver.phc.layers, self.solver.phc.claddings[1]
        layer_indices = np.searchsorted([layer.z_max for layer in layers[:-1]], self.heights)
        for index, layer in enumerate(layers):
            inverse, is_inside = self.solver.eps_inv_mat[index], layer_indices == index
            if getattr(layer, "shapes", True):
                product = np.tensordot(inverse, coefficients[..., is_inside], (1, 1))
                coefficients[..., is_inside] = product.swapaxes(0, 1)
            else:
                coefficients[..., is_inside] *= inverse[0, 0]
        return coefficients / self.freqs[k, band]

    def _compute_plane_coefficients(self, kind: str, k: int, band: int) -> Array:
        """Return the Fourier coefficients of the field "e" or "h", with shape (3, plane_wave_count, 1)."""
        coefficients = np.array(self.solver.ft_field_xy("h", k, band), complex)
        if kind == "e":
            # E = ε⁻¹ (i/ω) ∇×H. In legume 1.0.3, the plane-wave "d" and "e" lack the factor |k + G| of the curl.
            wavevectors = np.pad(self.solver.gvec + self.solver.kpoints[:, [k]], ((0, 1), (0, 0)))
            displacement = -np.cross(wavevectors, coefficients, axis=0) / (2 * np.pi * self.freqs[k, band])
            coefficients = displacement @ self.solver.eps_inv_mat.T
        return coefficients[..., None]

    def _compute_field(self, kind: str, index: int) -> Array:
        """Return the periodic part of the field "e" or "h" of `states[index]`, with shape (3, *grid)."""
        from scipy.fft import ifft2

        compute_coefficients = self._compute_slab_coefficients if self.is_slab else self._compute_plane_coefficients
        coefficients = compute_coefficients(kind, *divmod(index, self.freqs.shape[1]))
        spectrum = np.zeros((3, *self.plane_shape, coefficients.shape[-1]), np.complex64)
        spectrum[:, *self.fft_indices] = coefficients * self.centring_signs[:, None]
        field = ifft2(spectrum, axes=(1, 2), norm="forward", overwrite_x=True)
        return np.asarray(field).reshape(3, *self.state_grid.shape)

    def compute_density(self, index: int) -> Array:
        if not self.freqs.flat[index]:
            return np.zeros(self.state_grid.shape)
        field = self._compute_field("e", index)
        return np.asarray(self.epsilon * sum(component.real**2 + component.imag**2 for component in field))

    def read_medium(self, grid: Grid) -> Medium:
        return Medium(self.epsilon)

    def has_fields(self) -> bool:
        return True

    def iter_fields(self, state: State, grid: Grid, kinds: str = "hbed") -> Iterator[VectorField]:
        index = self.get_state_index(state)
        k_vector = self.k_vectors[state.k - 1, : len(grid.shape)]
        positions = np.meshgrid(*map(get_grid_positions, grid.shape), indexing="ij", sparse=True)
        bloch_phase = np.exp(2j * np.pi * (k_vector[0] * positions[0] + k_vector[1] * positions[1]))
        for kind in kinds if self.freqs.flat[index] else "":
            field = self._compute_field("h" if kind in "hb" else "e", index)
            field *= bloch_phase.astype(field.dtype)
            yield VectorField(kind, self.epsilon * field if kind == "d" else field, k_vector, "xyz")
