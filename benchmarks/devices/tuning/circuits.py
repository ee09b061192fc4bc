"""Guides in supercells that are many periods long: with junctions, cavities, bends or disorder."""

from collections.abc import Callable

import numpy as np

from devices.cell import Cell, Vector, make_disc
from devices.standard import ROW_SPACING, make_hole_guide, make_hole_lattice
from devices.truth import Device
from devices.tuning.guides import make_cavity_chain
from devices.tuning.lattices import SQUARE, TRIANGULAR, list_lattice_sites, make_rod_guide, make_rod_lattice
from devices.tuning.rules import CoupledCavity

RADIUS, EPS = 0.2, 11.56


def make_rods_with_vacancies(a1: Vector, a2: Vector, missing: Callable[[float, float], bool]) -> Cell:
    return Cell(
        a1, a2, [make_disc(x, y, RADIUS, EPS) for x, y in list_lattice_sites(SQUARE, a1, a2) if not missing(x, y)]
    )


def make_rod_circuit(cell: Cell, bands: int, k: tuple[float, float, float], resolution: int = 10) -> Device:
    return Device(
        cell,
        [make_rod_lattice(RADIUS, EPS)],
        "run-tm",
        bands,
        [k],
        guide=make_rod_guide(RADIUS, EPS),
        resolution=resolution,
    )


def make_t_junctions(nx: int = 16, rows: int = 8) -> Device:
    """A branch from a guide to its next copy. The supercell is sheared, so the two junctions are half a cell apart."""
    cell = make_rods_with_vacancies(
        (nx, 0), (nx // 2, rows), lambda x, y: y == 0 or x % nx == (3 if y > 0 else 3 + nx // 2)
    )
    return make_rod_circuit(cell, nx * rows + 2, (0, 0, 0), 9)


def make_long_cavity_chain(periods: int = 6, rows: int = 7) -> Device:
    cell, guide, bands = make_cavity_chain(periods, rows), make_cavity_chain(1, rows), 2 * periods * rows + 6
    return Device(
        cell, [make_rod_lattice(RADIUS, EPS, 2)], "run-tm", bands, [(0.3, 0, 0)], guide=guide, margin=0.5, resolution=10
    )


def make_fabry_perot(nx: int = 20, rows: int = 6) -> Device:
    """Two mirrors of three rods in a guide, with two missing rods between them."""
    cell = make_rods_with_vacancies((nx, 0), (0, rows), lambda x, y: y == 0 and x not in (-3, -2, -1, 2, 3, 4))
    isolated_cavity = make_rods_with_vacancies((8, 0), (0, rows), lambda x, y: y == 0 and x in (0, 1))
    options = {
        "guide": make_rod_guide(RADIUS, EPS),
        "resolution": 9,
        "isolated_band_count": 8 * rows + 2,
        "shift": 0.002,
    }
    return CoupledCavity(
        cell, [make_rod_lattice(RADIUS, EPS)], "run-tm", nx * rows + 3, isolated_cavity=isolated_cavity, **options
    )


def make_side_coupled_cavity(nx: int = 11, rows: int = 10, radius: float = 0.32, eps: float = 12.0) -> Device:
    """An L3 four rows from a W1."""
    a1, a2 = (nx, 0), (0, rows * ROW_SPACING)
    remaining_sites = [
        (x, y) for x, y in list_lattice_sites(TRIANGULAR, a1, a2) if abs(x) > 1 or round(y / ROW_SPACING) != 2
    ]
    isolated_cavity = Cell(a1, a2, [make_disc(x, y, radius, 1) for x, y in remaining_sites], eps)
    cell = Cell(a1, a2, [make_disc(x, y, radius, 1) for x, y in remaining_sites if round(y / ROW_SPACING) != -2], eps)
    bands, guide = nx * rows + 7, make_hole_guide(rows, radius, eps).cell
    options = {"guide": guide, "resolution": 9, "isolated_band_count": nx * rows + 6, "shift": 0.001}
    return CoupledCavity(
        cell,
        [make_hole_lattice(radius, eps)],
        "run-te",
        bands,
        [(0.4, 0, 0)],
        isolated_cavity=isolated_cavity,
        **options,
    )


def make_disordered_guide(nx: int = 12, rows: int = 8, radius: float = 0.32, sigma: float = 0.02) -> Device:
    """A W1 whose holes are all slightly displaced."""
    a1, a2, random = (nx, 0), (0, rows * ROW_SPACING), np.random.default_rng(1)
    shapes = [
        make_disc(*random.normal((x, y), sigma), radius, 1) for x, y in list_lattice_sites(TRIANGULAR, a1, a2) if y
    ]
    options = {"guide": make_hole_guide(rows, radius, 11).cell, "resolution": 10}
    # The bands stop short of the guide's flat odd mode, which disorder breaks into states of no clear kind.
    bands, k_points = nx * rows + 5, [(0.15, 0, 0), (0.4, 0, 0)]
    return Device(Cell(a1, a2, shapes, 11), [make_hole_lattice(radius, 11)], "run-te", bands, k_points, **options)


DEVICES = {
    "ccw-long": make_long_cavity_chain(),
    "crossing": make_rod_circuit(
        make_rods_with_vacancies((10, 0), (0, 10), lambda x, y: x == 2 or y == -1), 102, (0.25, 0.15, 0)
    ),
    "t-junctions": make_t_junctions(),
    "ring": make_rod_circuit(
        make_rods_with_vacancies((11, 0), (0, 11), lambda x, y: max(abs(x), abs(y)) == 3), 122, (0, 0, 0), 9
    ),
    "fabry-perot": make_fabry_perot(),
    "side-coupled": make_side_coupled_cavity(),
    "w1-disordered": make_disordered_guide(),
}
