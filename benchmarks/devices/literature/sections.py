"""Cross-sections of structures that are uniform along the direction of travel."""

from pathlib import Path

import numpy as np

from devices.cell import Cell, make_box, make_disc
from devices.literature.projected import ProjectedDevice
from devices.standard import ROW_SPACING, get_centred_indices
from devices.truth import Device


class Rib(ProjectedDevice):
    """`hosts` holds the etched slab. Its modes are confined across it, so they are lines in the cladding."""

    def compute_labels(self, freqs: np.ndarray, directory: Path) -> np.ndarray:
        labels = super().compute_labels(freqs, directory)
        light_lines = np.array(self.k_points)[:, 2:] / np.sqrt(self.cell.background)
        slab_labels = np.where(freqs < 0.9 * light_lines, "line", "")
        return np.where(labels == "extended", slab_labels, labels)


def make_bloch_surface_wave(pairs: int = 11, thick: float = 0.38, cap: float = 0.16, air: float = 7.3) -> Device:
    """A titania and silica mirror whose last layer is thin, with light that runs along it."""
    start = -(pairs + air) / 2 + 1.7
    glass = make_box(start + pairs / 2, 0, pairs, 100, 2.1)
    layers = [make_box(start + i + thick / 2, 0, thick, 100, 5.3) for i in range(pairs)]
    cell = Cell((pairs + air, 0), None, [glass, *layers, make_box(start + pairs + cap / 2, 0, cap, 100, 5.3)])
    hosts = [Cell((1, 0), None, [make_box(0, 0, thick, 100, 5.3)], 2.1), Cell((1, 0), None, [])]
    k_points = [(0, k, 0) for k in (0.45, 0.6, 0.75, 0.9)]
    return ProjectedDevice(
        cell, hosts, "run-tm", pairs + 9, k_points, resolution=40, twist=(0.5, 0, 0), min_filling=0.25
    )


def make_waveguide_array(count: int = 25, width: float = 0.4, wide: float = 0.5, position: int = 4) -> Device:
    """Weakly coupled polymer guides, one of them wider."""
    cell = Cell(
        (count, 0),
        None,
        [make_box(i, 0, wide if i == position else width, 100, 2.4) for i in get_centred_indices(count)],
        2.25,
    )
    host = Cell((1, 0), None, [make_box(0, 0, width, 100, 2.4)], 2.25)
    return ProjectedDevice(
        cell, [host], "run-tm", count + 8, [(0, 3.2, 0)], margin=0.03, resolution=30, twist=(0.5, 0, 0)
    )


def make_rib(width: float = 0.7, height: float = 0.22, slab: float = 0.09) -> Device:
    """A silicon rib in oxide, in micrometres."""
    film = make_box(0, slab / 2, 100, slab, 12.1)
    cell = Cell((6, 0), (0, 2), [film, make_box(0, height / 2, width, height, 12.1)], 2.09)
    host = Cell((1, 0), (0, 2), [film], 2.09)
    k_points = [(0, 0, k) for k in (1.5, 1.7, 1.9)]
    return Rib(cell, [host], "run", 10, k_points, resolution=24, twist=(0.5, 0, 0), min_filling=0.45)


def make_all_solid_fibre(n: int = 7, radius: float = 0.18, kz: float = 2.6) -> Device:
    """Strands of a dense glass in a light one. The core lacks a strand, and guides by the band gap."""
    shapes = [
        make_disc(i - j / 2, j * ROW_SPACING, radius, 3.2)
        for i in get_centred_indices(n)
        for j in get_centred_indices(n)
        if i or j
    ]
    host = Cell((1, 0), (-0.5, ROW_SPACING), [make_disc(0, 0, radius, 3.2)], 2.37)
    cell = Cell((n, 0), (-n / 2, n * ROW_SPACING), shapes, 2.37)
    return Device(cell, [host], "run", 2 * n * n + 8, [(0, 0, kz)], margin=0.08, resolution=10)


def make_honeycomb_fibre(n: int = 5, radius: float = 0.21, core: float = 0.12, kz: float = 2.2) -> Device:
    """A honeycomb of holes in silica, with one more hole in the middle of a hexagon."""

    def make_pair(i: int, j: int) -> list[str]:
        return [make_disc(i + j / 2 + side / 2, (j + side / 3) * ROW_SPACING, radius, 1) for side in (-1, 1)]

    shapes = [shape for i in get_centred_indices(n) for j in get_centred_indices(n) for shape in make_pair(i, j)]
    cell = Cell((n, 0), (n / 2, n * ROW_SPACING), [*shapes, make_disc(0, 0, core, 1)], 2.1)
    host = Cell((1, 0), (0.5, ROW_SPACING), make_pair(0, 0), 2.1)
    return Device(cell, [host], "run", 2 * n * n + 10, [(0, 0, kz)], margin=0.2, resolution=14)


DEVICES = {
    "bloch-surface-wave": make_bloch_surface_wave(),
    "waveguide-array": make_waveguide_array(),
    "rib": make_rib(),
    "all-solid-fibre": make_all_solid_fibre(),
    "honeycomb-fibre": make_honeycomb_fibre(),
}
