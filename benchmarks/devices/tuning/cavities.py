"""Cavities and fibre cores in a crystal that fills the supercell."""

from itertools import product
from math import hypot, sqrt

import numpy as np

from devices.cell import Cell, Vector, make_box, make_disc
from devices.standard import ROW_SPACING
from devices.truth import Device
from devices.tuning.lattices import SQUARE, TRIANGULAR, list_lattice_sites, make_rod_lattice
from devices.tuning.rules import ConcentricRings, Quasicrystal, convert_to_micrometres


def make_l7_cavity(a: float, nx: int = 13, rows: int = 7, radius: float = 0.31, eps: float = 11.0) -> Device:
    """Seven missing holes, away from the centre of an oblique supercell."""
    a1, a2 = (nx, 0), (0.5, rows * ROW_SPACING)
    remaining_sites = [(x, y) for x, y in list_lattice_sites(TRIANGULAR, a1, a2) if y or abs(x) > 3]
    shapes = [make_disc((x + 1.7) * a, (y - 0.9) * a, radius * a, 1) for x, y in remaining_sites]
    host = Cell((a, 0), (a / 2, a * ROW_SPACING), [make_disc(0, 0, radius * a, 1)], eps)
    return Device(Cell((nx * a, 0), (a / 2, rows * ROW_SPACING * a), shapes, eps), [host], "run-te", nx * rows + 12)


def make_h2_cavity(n: int = 8, radius: float = 0.36, eps: float = 9.6) -> Device:
    """Seven missing holes in a hexagon, in a supercell whose edges are 120 degrees apart."""
    a1, a2 = (n, 0), (-n / 2, n * ROW_SPACING)
    shapes = [make_disc(x, y, radius, 1) for x, y in list_lattice_sites(TRIANGULAR, a1, a2) if hypot(x, y) > 1.1]
    host = Cell((1, 0), TRIANGULAR, [make_disc(0, 0, radius, 1)], eps)
    return Device(Cell(a1, a2, shapes, eps), [host], "run-te", n * n + 18, [(0.13, 0.31, 0)], resolution=11)


def make_photonic_molecule(nx: int = 11, ny: int = 8, radius: float = 0.18, eps: float = 11.9) -> Device:
    """Two missing rods offset by (2, 1), whose modes split into a bonding and an antibonding one."""
    a1, a2 = (nx, 0), (0, ny)
    shapes = [
        make_disc(x, y, radius, eps) for x, y in list_lattice_sites(SQUARE, a1, a2) if (x, y) not in [(1, 1), (3, 2)]
    ]
    return Device(Cell(a1, a2, shapes), [make_rod_lattice(radius, eps)], "run-tm", nx * ny + 6, resolution=10)


def make_hollow_fibre(n: int = 6, radius: float = 0.47, core: float = 1.2, kz: float = 1.7) -> Device:
    """An air core in a web of silica, which guides by its band gap."""
    a1, a2 = (n * ROW_SPACING, n / 2), (n * ROW_SPACING, -n / 2)
    shapes = [make_disc(y, x, radius, 1) for x, y in list_lattice_sites(TRIANGULAR, a1[::-1], a2[::-1])]
    cell = Cell(a1, a2, [*shapes, make_disc(0, 0, core, 1)], 2.1)
    host = Cell((ROW_SPACING, 0.5), (ROW_SPACING, -0.5), [make_disc(0, 0, radius, 1)], 2.1)
    return Device(cell, [host], "run", 4 * n * n - 4, [(0, 0, kz)], margin=0.6, resolution=12)


def make_bragg_fibre(size: float = 9.3, core: float = 1.2, thick: float = 0.25, kz: float = 1.25) -> Device:
    """Rings of a dense glass around a silica core. They go on to the supercell's corners."""
    high, low = 1.8**2, 1.45**2
    shapes = [
        s for i in range(6, -1, -1) for s in (make_disc(0, 0, core + i + thick, high), make_disc(0, 0, core + i, low))
    ]
    cell, host = Cell((size, 0), (0, size), shapes, low), Cell((1, 0), None, [make_box(0, 0, thick, 100, high)], low)
    options = {"parity": "-yodd", "margin": 0.25, "resolution": 10}
    return ConcentricRings(cell, [host], "run", 110, [(0, 0, kz)], core=core, **options)


def generate_octagonal_sites() -> tuple[list[Vector], float, float]:
    """The 99 vertices of a periodic approximant of the Ammann-Beenker tiling, by cut and projection; and its size."""
    root, width, height = sqrt(0.5), 7 + 5 * sqrt(2), 3 + 2 * sqrt(2)
    steps = np.array([(1, 0), (root, root), (0, 1), (-root, root)])
    perpendicular_steps = np.array(
        [(1, 0), (-7 / 10, -3 / 4), (0, 1), (7 / 10, -3 / 4)]
    )  # the fractions stand in for `root`
    normals = perpendicular_steps @ [(0, 1), (-1, 0)]
    window = np.abs(perpendicular_steps @ normals.T).sum(0) / 2
    points = np.array(list(product(range(-6, 7), repeat=4)))
    points = points[(np.abs((points @ perpendicular_steps + (0.013, 0.027)) @ normals.T) < window).all(1)] @ steps
    inside = (np.floor(points / (width, height) + 0.5 + 1e-6) == 0).all(1)
    return [(x, y) for x, y in points[inside].tolist()], width, height


def make_quasicrystal(radius: float = 0.2, eps: float = 11.4) -> Device:
    """An eightfold quasicrystal of rods, without the one at its centre."""
    points, width, height = generate_octagonal_sites()
    host = Cell((width, 0), (0, height), [make_disc(x, y, radius, eps) for x, y in points])
    cell = Cell(host.a1, host.a2, [make_disc(x, y, radius, eps) for x, y in points if x or y])
    return Quasicrystal(cell, [host], "run-tm", len(points) + 4, resolution=9)


DEVICES = {
    "l7": convert_to_micrometres(make_l7_cavity, 0.42, 25),
    "h2": make_h2_cavity(),
    "molecule": make_photonic_molecule(),
    "hollow-fibre": make_hollow_fibre(),
    "bragg-fibre": make_bragg_fibre(),
    "quasicrystal": make_quasicrystal(),
}
