"""The Fourier spectrum of a medium, and its local amplitudes at the Bragg peaks of a lattice.

A *translation* has one fraction of a supercell vector per grid axis. A *harmonic* counts waves along each of those.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from confclass.core.grid import Array, Grid
from confclass.geometry.periodic import list_short_vectors

SAMPLES_PER_ROW = 4
# Three lengths follow from it and from the window of one cell, in periods.
SAMPLE_SPACING, WINDOW_RADIUS = 1 / SAMPLES_PER_ROW, 1 / 2
HALO_RADIUS = 3 * WINDOW_RADIUS  # Beyond it, a defect no longer shows.
# The cell-shaped window is blurred by this many periods per lattice row, up to a limit. That removes its ripple in a
# taper, and still leaves regular samples between the images of a defect in three cells.
BLUR_PER_ROW = 0.045
MAX_BLUR = 0.3
MAX_BRAGG_WAVENUMBER = 2.05  # Per period: the first two orders, which the solver's grid resolves.


@dataclass(frozen=True)
class Spectrum:
    """The channels of a medium (ε, and any other component of ε and μ), each scaled to a range of 1.

    `from_channels` moves the origin to a point that the medium itself defines, and takes the longest supercell vector
    as the unit of length. So the detector receives the same numbers whatever the user's origin and unit are.
    """

    channels: Array  # Shape (channel_count, *grid shape).
    lattice_vectors: Array  # Cartesian, one row per grid axis, in units of `unit`.
    medium: Array  # The first channel before scaling.
    offset: Array  # Adding it to a position in these arrays gives the position in the solver's grid.
    unit: float  # In the solver's unit.

    @classmethod
    def from_channels(cls, channels: Array, grid: Grid, scale: float | None = None) -> Self:
        """`channels` has shape (channel_count, *any shape that samples `grid`). `scale` replaces their ranges."""
        axes, vectors = tuple(range(1, channels.ndim)), grid.get_lattice_vectors()
        unit = float(np.linalg.norm(vectors, axis=1).max())
        original = cls(channels, (vectors / unit).round(10), channels[0], np.zeros(len(axes)), unit)
        shifts = np.array(original.shape) // 2 - original.find_anchor()
        shifts[list(grid.open_axes)] = 0  # A boundary fixes the origin.
        channels = np.roll(channels, shifts, axes)
        centred = channels - channels.mean(axis=axes, keepdims=True)
        scaled = centred / (scale or np.ptp(channels, axis=axes, keepdims=True))
        return cls(scaled.astype(np.float32), original.lattice_vectors, channels[0], -shifts / original.shape, unit)

    def find_anchor(self) -> Array:
        """Return the grid index of the extremum of the blurred medium, which usually lies on its strongest defect."""
        harmonics = self._list_harmonics()
        # The slight skew of the kernel separates mirror images, so only a translation symmetry leaves a tie.
        skew = 1 + 1e-3j * sum(
            h / n / (axis + np.pi) for axis, (h, n) in enumerate(zip(harmonics, self.shape, strict=True))
        )
        kernel = skew * (self.wavenumbers > 0) / (1 + self.wavenumbers**2) ** 2
        blurred = np.abs(np.fft.irfftn(self.coefficients.sum(axis=0) * kernel, self.shape, range(len(self.shape))))
        return np.array(np.unravel_index(np.argmax(blurred >= blurred.max() * (1 - 1e-11)), self.shape))

    def restrict_to(self, mask: Array) -> Self:
        """Return the spectrum of the part of the medium under `mask`, which is broadcast against the grid."""
        means = self.channels.mean(axis=tuple(range(1, self.channels.ndim)), where=mask[None], keepdims=True)
        return replace(self, channels=(self.channels - means) * mask)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels.shape[1:]

    @cached_property
    def coefficients(self) -> Array:
        """The real FFT of each channel."""
        return np.fft.rfftn(self.channels, axes=range(1, self.channels.ndim), norm="forward")

    @cached_property
    def power(self) -> Array:
        return np.asarray((np.abs(self.coefficients) ** 2).sum(axis=0))

    @cached_property
    def wavenumbers(self) -> Array:
        """The waves per unit length of each entry of `power`."""
        return np.sqrt(self.compute_squared_wavenumbers(self._list_harmonics()))

    def _list_harmonics(self) -> tuple[Array, ...]:
        """Return the harmonics of `coefficients` along each axis, shaped for broadcasting."""
        harmonics = [*(np.fft.fftfreq(n, 1 / n) for n in self.shape[:-1]), np.arange(self.shape[-1] // 2 + 1)]
        return np.meshgrid(*harmonics, indexing="ij", sparse=True)

    def compute_squared_wavenumbers(self, harmonics: tuple[Array, ...] | list[Array]) -> Array:
        """`harmonics` holds one array per axis; they are broadcast against each other."""
        metric = np.linalg.inv(self.lattice_vectors @ self.lattice_vectors.T)
        squares = sum(metric[i, j] * harmonics[i] * harmonics[j] for i, j in np.ndindex(metric.shape))
        return np.asarray(np.maximum(squares, 0))

    def measure_translations(self, translations: ArrayLike) -> Array:
        """Return the Cartesian length of each translation, shape (..., d)."""
        return np.asarray(np.linalg.norm(np.asarray(translations) @ self.lattice_vectors, axis=-1))

    def get_coefficients(self, harmonics: tuple[Array, ...]) -> Array:
        """Return each channel's coefficient at any integer harmonics; 0 from the Nyquist frequency upwards."""
        sign = np.where(harmonics[-1] < 0, -1, 1)
        is_resolved = reduce(np.logical_and, (2 * np.abs(h) < n for h, n in zip(harmonics, self.shape, strict=True)))
        indices = [sign * h * is_resolved % n for h, n in zip(harmonics, self.shape, strict=True)]
        values = self.coefficients[(slice(None), *indices)] * is_resolved
        return np.where(sign < 0, values.conj(), values)

    def demodulate(self, basis: Array, period: float, sample_shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the local mean and Bragg amplitudes of the medium, over one cell round each sample.

        Their moduli are constant in a perfect crystal, whatever its phase. Any defect, wall or taper changes them.

        Args:
            basis: The translations that span one cell, shape (d, d).
            period: The lattice constant, in the unit of `lattice_vectors`.
            sample_shape: The samples along each grid axis. An axis with one sample is averaged over.

        Returns:
            The harmonic of each Bragg peak, shape (peak_count, d), of which the first is 0. And the complex
            amplitudes, shape (peak_count, channel_count, *sample_shape), relative to the nearest integer harmonics.
        """
        orders = np.array([n for n in product(range(-2, 3), repeat=len(basis)) if n >= (0,) * len(basis)])
        orders = orders[~orders[:, self.measure_translations(basis) > MAX_BRAGG_WAVENUMBER * period].any(axis=1)]
        peaks = orders @ np.linalg.inv(basis).T
        peaks = peaks[self.compute_squared_wavenumbers(list(peaks.T)) <= (MAX_BRAGG_WAVENUMBER / period) ** 2]
        offsets = np.meshgrid(*(np.rint(np.fft.fftfreq(n, 1 / n)).astype(int) for n in sample_shape), indexing="ij")
        is_sampled = np.array(sample_shape) > 1
        lengths = np.linalg.norm(self.lattice_vectors, axis=1)
        sample_step = (lengths / sample_shape)[is_sampled].max()
        blur = max(min(BLUR_PER_ROW * lengths[is_sampled].min(), MAX_BLUR * period), sample_step / 2)
        cells = self._list_compact_cells(basis)
        amplitudes, windows = [], dict[tuple[float, ...], Array]()
        for peak in peaks:
            nearest = np.rint(peak).astype(int)
            residual = tuple(((nearest - peak) * is_sampled).round(4).tolist())
            if residual not in windows:
                shifts = [offset + shift for offset, shift in zip(offsets, residual, strict=True)]
                box = np.mean([np.sinc(np.tensordot(cell, shifts, 1)).prod(axis=0) for cell in cells], axis=0)
                gaussian = np.exp(-2 * (np.pi * blur) ** 2 * self.compute_squared_wavenumbers(shifts))
                windows[residual] = (box * gaussian).astype(np.float32)
            values = self.get_coefficients(tuple(offset + n for offset, n in zip(offsets, nearest, strict=True)))
            amplitudes.append(np.fft.ifftn(values * windows[residual], axes=range(1, values.ndim), norm="forward"))
        return peaks, np.array(amplitudes)

    def _list_compact_cells(self, basis: Array) -> list[Array]:
        """Return all equally compact primitive cells, so that their mean has the lattice's own symmetry."""
        steps = list_short_vectors(basis @ self.lattice_vectors)[:7]
        cells = [
            np.array(rows) @ basis for rows in combinations(steps, len(basis)) if abs(round(np.linalg.det(rows))) == 1
        ]
        sizes = np.array([self.measure_translations(cell).prod() for cell in cells])
        return [cell for cell, size in zip(cells, sizes, strict=True) if np.isclose(size, sizes.min(), rtol=0.01)]
