"""A device, and the reference kinds of its states. Densities only withhold labels; they never assign one."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
from scipy.ndimage import gaussian_filter

from blind.shapes import Shape
from devices import twist

MIN_GAP_DEPTH = 0.015  # Relative frequency distance from the nearest host band, for a bound state.
MIN_BAND_DEPTH = 0.008  # Relative frequency distance from the edge of the host's bands, for an extended state.
MAX_BOUND_TAIL_RATIO = 0.03  # Minimum over maximum of the smoothed density along the long axes.
MAX_LIGHT_LINE_FRACTION = 0.92  # Above this, a membrane's states mix with those of its padding.
HALF_ZONE = tuple(np.arange(7) / 12)  # Sufficient for a host with a mirror plane normal to each long axis.
WHOLE_ZONE = tuple(np.arange(12) / 12)


@dataclass(frozen=True)
class Host:
    """One cell of a perfect crystal. It shares the device's lattice vectors, except along the long axes."""

    size: tuple[float, float, float]
    shapes: Sequence[Shape]
    band_count: int
    zone_samples: Sequence[float] = HALF_ZONE


@dataclass(frozen=True)
class Device:
    """A supercell, and what is needed to label its states.

    `method` is "spectra" (compare with `hosts` and the light line of `cladding_epsilon`), "twist" (the Thouless
    criterion, at one k-point) or "beam" (compare with the zone-edge gap of `hosts[0]`). Along `mirror_axes`, which
    the parity of `run_function` uses, the origin moves only by 0 or half of the supercell.
    """

    size: tuple[float, float, float]
    shapes: Sequence[Shape]
    band_count: int
    run_function: str
    resolution: int
    k_points: Sequence[tuple[float, float, float]] = ((0, 0, 0),)
    background_epsilon: float = 1.0
    second_basis_vector: tuple[float, float] = (0, 1)
    tolerance: float = 1e-6
    mirror_axes: tuple[int, ...] = ()
    method: Literal["spectra", "twist", "beam"] = "spectra"
    long_axes: tuple[int, ...] = (0, 1)
    hosts: Sequence[Host] = ()
    cladding_epsilon: float | None = None
    bound_kind: str = "point"
    is_membrane: bool = False
    depth_scale: float = 1.0  # Scales MIN_GAP_DEPTH and MIN_BAND_DEPTH for a weak index contrast.
    min_extended_filling: float = 0.5  # A state in a host's band that fills less may be a resonance.

    def translate_randomly(self, rng: np.random.Generator) -> Device:
        fractions = rng.uniform(0, 1, 3)
        for axis in self.mirror_axes:
            fractions[axis] = np.floor(2 * fractions[axis]) / 2
        return replace(self, shapes=[shape.translate(fractions * self.size, self.size) for shape in self.shapes])

    def create_supercell(self) -> twist.Supercell:
        guide_axes = [axis for axis in range(3) if axis not in self.long_axes and self.k_points[0][axis]]
        return twist.Supercell(
            self.size,
            [shape.format_scheme() for shape in self.shapes],
            self.band_count,
            self.run_function,
            self.background_epsilon,
            self.resolution,
            self.k_points[0],
            guide_axis=guide_axes[0] if guide_axes else None,
            second_basis_vector=self.second_basis_vector,
            tolerance=self.tolerance,
        )


def solve_host(device: Device, host: Host, k_points: Sequence[Sequence[float]]) -> np.ndarray:
    """Return the frequencies of `host`, with shape (k_count, band_count)."""
    shapes = [shape.translate(np.zeros(3), host.size) for shape in host.shapes]
    unit_cell = replace(device, size=host.size, shapes=shapes, band_count=host.band_count).create_supercell()
    with tempfile.TemporaryDirectory() as directory:
        return twist.parse_frequencies(twist.run_mpb(replace(unit_cell, tolerance=1e-5), k_points, "", Path(directory)))


def compute_light_line(device: Device, k_point: Sequence[float], epsilon: float) -> float:
    """Return the lowest frequency of a uniform medium at the conserved components of `k_point`."""
    wavevector = [k_point[axis] / (device.size[axis] or 1) for axis in range(3) if axis not in device.long_axes]
    return float(np.linalg.norm(wavevector) / np.sqrt(epsilon))


def compute_band_depths(device: Device, k_point: Sequence[float], frequencies: np.ndarray) -> np.ndarray:
    """Return each frequency's relative distance from the edge of the hosts' bands: positive in a band."""
    intervals = []
    if device.cladding_epsilon:
        intervals.append((compute_light_line(device, k_point, device.cladding_epsilon), np.inf))
    max_known_frequency = np.inf
    for host in device.hosts:
        samples = product(*(host.zone_samples if axis in device.long_axes else [k_point[axis]] for axis in range(3)))
        bands = solve_host(device, host, list(samples))
        intervals += zip(bands.min(axis=0), bands.max(axis=0), strict=True)
        max_known_frequency = min(max_known_frequency, bands[:, -1].min())
    merged: list[list[float]] = []
    for low, high in sorted(intervals):
        if merged and low <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], high)
        else:
            merged.append([low, high])
    lows, highs = np.array(merged).T
    distances = np.minimum(frequencies[:, None] - lows, highs - frequencies[:, None]).max(axis=1)
    distances[(frequencies > max_known_frequency) & (distances < 0)] = 0  # An unsolved host band may lie here.
    return distances / np.maximum(frequencies, 1e-9)


def measure_density(device: Device, density_path: Path) -> tuple[float, float]:
    """Return the filling fraction and the tail ratio of a density, projected on the long axes and smoothed."""
    with h5py.File(density_path) as file:
        density = file["data"][()] + 1e-30
    short_axes = tuple(axis for axis in range(density.ndim) if axis not in device.long_axes)
    smoothed = gaussian_filter(density.sum(axis=short_axes), device.resolution / 2, mode="wrap")
    return smoothed.mean() ** 2 / (smoothed**2).mean(), smoothed.min() / smoothed.max()


def compute_labels(device: Device, run_directory: Path) -> np.ndarray:
    """Return the kinds, with shape (k_count, band_count), and "" for a state without a clear kind."""
    if device.method == "twist":
        return np.array([twist.compute_labels(device.create_supercell(), run_directory)])
    frequencies = twist.parse_frequencies((run_directory / "mpb.out").read_text())
    measurements = [measure_density(device, path) for path in twist.find_density_paths(run_directory)]
    fillings, tail_ratios = np.transpose(measurements).reshape(2, *frequencies.shape)
    if device.method == "beam":
        gap_bottom, gap_top = solve_host(device, device.hosts[0], [(0.5, 0, 0)])[0, :2]
        depths = np.maximum(gap_bottom - frequencies, frequencies - gap_top) / np.maximum(frequencies, 1e-9)
    else:
        depths = np.array([compute_band_depths(device, *row) for row in zip(device.k_points, frequencies, strict=True)])
    is_bound = (depths < -MIN_GAP_DEPTH * device.depth_scale) & (tail_ratios < MAX_BOUND_TAIL_RATIO)
    is_extended = (depths > MIN_BAND_DEPTH * device.depth_scale) & (fillings > device.min_extended_filling)
    labels = np.select([is_bound, is_extended & (frequencies > 1e-4)], [device.bound_kind, "extended"], "")
    if device.is_membrane:
        light_lines = np.array([[compute_light_line(device, k_point, 1.0)] for k_point in device.k_points])
        labels[frequencies > MAX_LIGHT_LINE_FRACTION * light_lines] = ""
    return labels
