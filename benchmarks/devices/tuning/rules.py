"""Labels for the devices that the spectra of a host and a guide do not settle."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from devices.cell import Cell
from devices.truth import MIN_GAP_DEPTH, Device, compute_band_depths, compute_filling_fractions, iter_densities


@dataclass(frozen=True, kw_only=True)
class RescaledDevice(Device):
    """A device in another unit of length. It is labelled as `unscaled_device`, whose unit is the period."""

    unscaled_device: Device
    period: float

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        return self.unscaled_device.compute_labels(freqs * self.period, directory)


def convert_to_micrometres(make_device: Callable[[float], Device], period: float, resolution: int) -> Device:
    """`make_device` makes the device for a given period, and `resolution` is in pixels to the micrometre."""
    unscaled_device = replace(make_device(1), resolution=round(resolution * period))
    return RescaledDevice(
        **{**vars(make_device(period)), "resolution": resolution}, unscaled_device=unscaled_device, period=period
    )


@dataclass(frozen=True, kw_only=True)
class CoupledCavity(Device):
    """A cavity that leaks slowly into a guide or the air.

    A state is the cavity's if it has a frequency of the cavity alone and no other state is near enough to mix with it.
    """

    isolated_cavity: Cell  # the cavity in the first host, with nothing to leak into
    isolated_band_count: int
    shift: float  # the most that the leak moves a frequency, as a fraction of it

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        labels = super().compute_labels(freqs, directory).astype("U8")
        # With two hosts, the modes of a finite crystal would all count as extended, however little they fill.
        labels[(labels == "extended") & (compute_filling_fractions(self, directory).reshape(freqs.shape) < 0.5)] = ""
        modes = self.isolated_cavity.solve_bands(self.run, self.k_points[:1], self.isolated_band_count, self.setup)[0]
        host = self.project_bands(self.hosts[0], np.arange(7) / 12, modes.max())
        bands = np.c_[host[..., 0].min(0), host[..., 1].max(0)]
        for mode in modes[compute_band_depths(modes, bands, self.margin) < -MIN_GAP_DEPTH]:
            separation = np.abs(freqs / mode - 1)
            near = separation < 3 * self.shift
            labels[near] = ""
            labels[(separation < self.shift) & (near.sum(1, keepdims=True) == 1)] = "point"
        return labels


@dataclass(frozen=True, kw_only=True)
class ConcentricRings(Device):
    """Concentric layers, whose host is the flat stack. Its gap also holds waves that run around the rings."""

    core: float  # its radius

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        labels, densities = super().compute_labels(freqs, directory), list(iter_densities(directory))
        x = np.linspace(-0.5, 0.5, len(densities[0]), endpoint=False) * self.cell.a1[0]
        inside = np.hypot(x[:, None], x) < self.core
        energy_fraction = np.array([w[inside].sum() / w.sum() for w in densities]).reshape(freqs.shape)
        return np.where((labels == "point") & (energy_fraction < 0.6), "", labels)


@dataclass(frozen=True)
class Quasicrystal(Device):
    """Its host is the same supercell without the cavity, and has one band below the gap for each rod."""

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        host = self.hosts[0]
        count = len(host.shapes)
        bands = host.solve_bands(self.run, [(0, 0, 0), (0.5, 0.5, 0)], count + 1, f"{self.setup} (set! tolerance 1e-4)")
        low, high = bands[:, count - 1].max(), bands[:, count].min()
        gap = (freqs > low * (1 + MIN_GAP_DEPTH)) & (freqs < high * (1 - MIN_GAP_DEPTH))
        # Towards the gap a quasicrystal's own states are neither bound nor extended.
        free = (
            (freqs > 1e-4)
            & (freqs < 0.8 * low)
            & (compute_filling_fractions(self, directory).reshape(freqs.shape) > 0.5)
        )
        return np.select([gap, free], ["point", "extended"], "")


@dataclass(frozen=True)
class BeamOnSubstrate(Device):
    """As a beam in air is labelled, with the substrate counted as outside the beam."""

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        low, high = self.solve_spectrum(self.hosts[0], [(0.5, 0, 0)], 0)[0, :2]
        with h5py.File(next(directory.glob("*epsilon.h5"))) as file:
            eps = file["data"][()]
        energy_fraction = np.array([w[eps > eps.max() / 3].sum() / w.sum() for w in iter_densities(directory)]).reshape(
            freqs.shape
        )
        gap = (freqs > low * (1 + MIN_GAP_DEPTH)) & (freqs < high * (1 - MIN_GAP_DEPTH))
        free = (freqs > 1e-4) & (freqs < 0.8 * low) | gap & (energy_fraction < 0.1)
        return np.select([gap & (energy_fraction > 0.6), free], ["point", "extended"], "")
