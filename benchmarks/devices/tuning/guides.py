"""Guides and walls in supercells that are one period long."""

from dataclasses import replace

from devices.cell import Cell, make_box, make_disc
from devices.standard import ROW_SPACING, get_centred_indices, make_hole_guide
from devices.truth import GUIDE_K_PATH, Device
from devices.tuning.lattices import SQUARE, list_lattice_sites, make_rod_lattice
from devices.tuning.rules import convert_to_micrometres


def make_slot_guide(a: float, rows: int = 12, radius: float = 0.3, slot: float = 0.25, width: float = 1.2) -> Device:
    """A widened W1 with a slot of air along it."""

    def make_hole(j: int, row_offset: float = 0) -> str:
        return make_disc(j % 2 / 2 * a, (j * ROW_SPACING + row_offset) * a, radius * a, 1)

    row_offset = (width - 1) * ROW_SPACING
    shapes = [
        *(make_hole(j, row_offset if j > 0 else -row_offset) for j in get_centred_indices(rows) if j),
        make_box(0, 0, 100, slot * a, 1),
    ]
    cell, host = Cell((a, 0), (0, (rows * ROW_SPACING + 2 * row_offset) * a), shapes, 8.1), [make_hole(0), make_hole(1)]
    return Device(
        cell, [Cell((a, 0), (0, 2 * ROW_SPACING * a), host, 8.1)], "run-te", rows + 6, GUIDE_K_PATH[3:], "line"
    )


def make_gamma_m_guide(rows: int = 22, radius: float = 0.32, eps: float = 11.4) -> Device:
    """Three missing rows along Gamma-M, where the period is √3 and the rows are half a lattice constant apart."""

    def make_hole(j: int) -> str:
        return make_disc(j % 2 * ROW_SPACING, j / 2, radius, 1)

    cell = Cell(
        (2 * ROW_SPACING, 0),
        (0, rows / 2),
        [make_hole(j) for j in get_centred_indices(rows) if j not in (2, 3, 4)],
        eps,
    )
    host = Cell((2 * ROW_SPACING, 0), (0, 1), [make_hole(0), make_hole(1)], eps)
    return Device(cell, [host], "run-te", rows + 8, [(k / 8, 0, 0) for k in range(5)], "line", resolution=15)


def make_cavity_chain(periods: int, rows: int, radius: float = 0.2, eps: float = 11.56) -> Cell:
    """A coupled-cavity waveguide: every other rod of one row is missing."""
    a1, a2 = (2 * periods, 0), (0, rows)
    return Cell(a1, a2, [make_disc(x, y, radius, eps) for x, y in list_lattice_sites(SQUARE, a1, a2) if y or x % 2])


def make_lattice_interface(square: int = 7, triangular: int = 8, radius: float = 0.19, eps: float = 10.0) -> Device:
    """A square lattice against a triangular one, with walls of two widths."""
    narrow, wide = 1.35, 1.7
    length = square - 1 + narrow + (triangular - 1) * ROW_SPACING + wide
    shapes = [make_disc(0, -j, radius, eps) for j in range(square)]
    shapes += [make_disc((j + 1) % 2 / 2, narrow + j * ROW_SPACING, radius, eps) for j in range(triangular)]
    hosts = [
        make_rod_lattice(radius, eps),
        Cell((1, 0), (0, 2 * ROW_SPACING), [make_disc(0, 0, radius, eps), make_disc(0.5, ROW_SPACING, radius, eps)]),
    ]
    return Device(
        Cell((1, 0), (0, length), shapes), hosts, "run-tm", square + triangular + 7, GUIDE_K_PATH[::2], "line"
    )


def make_antiphase_boundary(rows: int = 12, side: float = 0.38, eps: float = 9.0) -> Device:
    """Square rods that slip by half a period both ways at the edge of an oblique supercell."""
    shapes = [make_box(0, j + 0.5, side, side, eps) for j in get_centred_indices(rows)]
    host = Cell((1, 0), (0, 1), [make_box(0, 0, side, side, eps)])
    k_points = [(k / 10, k / 20, 0) for k in range(6)]
    return Device(Cell((1, 0), (0.5, rows + 0.5), shapes), [host], "run-tm", rows + 7, k_points, "line", resolution=21)


W3 = make_hole_guide(rows=17, radius=0.33, eps=10.5, missing=(-1, 0, 1))

DEVICES = {
    "w1-slot": convert_to_micrometres(make_slot_guide, 0.49, 40),
    "w2": replace(make_hole_guide(rows=14, radius=0.29, missing=(3, 4)), k_points=GUIDE_K_PATH[1::2], resolution=18),
    "w3": replace(W3, k_points=W3.k_points[::2], resolution=14),
    "gamma-m-guide": make_gamma_m_guide(),
    "ccw": Device(
        make_cavity_chain(1, 9),
        [make_rod_lattice(0.2, 11.56, 2)],
        "run-tm",
        24,
        GUIDE_K_PATH[::2],
        "line",
        resolution=14,
    ),
    "square-triangular-wall": make_lattice_interface(),
    "antiphase-boundary": make_antiphase_boundary(),
}
