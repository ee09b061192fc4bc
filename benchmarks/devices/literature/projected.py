"""Labels from the hosts' spectra, for a supercell that conserves the wave vector along any of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import h5py
import numpy as np
from scipy.ndimage import gaussian_filter

from devices.cell import Cell
from devices.truth import MIN_BAND_DEPTH, MIN_GAP_DEPTH, Device, compute_band_depths
from devices.twist import find_density_paths

HALF_ZONE = tuple(i / 12 for i in range(7))  # enough for a host with a mirror
WHOLE_ZONE = tuple(i / 12 for i in range(12))


@dataclass(frozen=True)
class ProjectedDevice(Device):
    """The supercell shares its lattice vectors with its hosts, but for those of the `long` axes."""

    long: tuple[int, ...] = (0,)
    samples: Sequence[float] = HALF_ZONE  # of a host's wave vector, along each long axis
    twist: tuple[float, float, float] | None = None  # a change of k that a bound state must be insensitive to
    max_twist_shift: float = 1.0  # the most that the twist may move it, as a fraction of its frequency
    min_filling: float = 0.5  # a state in a band that fills less may be a resonance

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        depths = np.array([self._compute_depths(host, freqs) for host in self.hosts]).max(0)
        bound = depths < -MIN_GAP_DEPTH
        if self.twist:
            twisted = self.cell.solve_bands(
                self.run + self.parity, np.add(self.k_points, self.twist), self.bands, self.setup
            )
            bound &= np.abs(twisted - freqs) < np.minimum(-depths * self.margin, self.max_twist_shift) * freqs
        filling = np.array([self._compute_filling_fraction(path) for path in find_density_paths(directory)])
        free = (depths > MIN_BAND_DEPTH) & (filling.reshape(freqs.shape) > self.min_filling) & (freqs > 1e-4)
        return np.select([bound, free], [self.bound, "extended"], "")

    def _compute_depths(self, host: Cell, freqs: np.ndarray) -> np.ndarray:
        # One run for each k: MPB starts from the last solution, and in a uniform host it can then miss the lowest band.
        depths = []
        for k, row in zip(self.k_points, freqs, strict=True):
            k_points = list(product(*(self.samples if axis in self.long else [k[axis]] for axis in range(3))))
            host_freqs = self.solve_spectrum(host, k_points, row.max())
            depths.append(compute_band_depths(row, np.c_[host_freqs.min(0), host_freqs.max(0)], self.margin))
        return np.array(depths)

    def _compute_filling_fraction(self, path: Path) -> float:
        """The fraction of the long axes that a state fills, once blurred by half a unit of length."""
        with h5py.File(path) as file:
            density = file["data"][()] + 1e-30
        short = tuple(axis for axis in range(density.ndim) if axis not in self.long)
        blurred = gaussian_filter(density.sum(short), self.resolution / 2, mode="wrap")
        return blurred.mean() ** 2 / (blurred**2).mean()
