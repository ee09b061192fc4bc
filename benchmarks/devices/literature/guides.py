"""Guides and boundaries in two dimensions."""

from math import sqrt

from devices.cell import Cell, make_box, make_disc
from devices.literature.projected import ProjectedDevice
from devices.standard import ROW_SPACING, get_centred_indices
from devices.truth import Device

AIR = Cell((1, 0), (0, 1), [])


def make_triangular_lattice(radius: float, eps: float, background: float) -> Cell:
    return Cell((1, 0), (0.5, ROW_SPACING), [make_disc(0, 0, radius, eps)], background)


def make_k_path(*along: float, shear: float = 0) -> list[tuple[float, float, float]]:
    """Wave vectors along x, in a supercell one period long whose second edge is sheared by `shear` periods."""
    return [(k, k * shear, 0) for k in along]


def make_grain_boundary(planes: int = 16, opening: float = 0.25, radius: float = 0.19, eps: float = 9.8) -> Device:
    """Two square crystals tilted by 53° against each other, and so two symmetric boundaries that repeat every √5."""
    period = sqrt(5)
    shapes = [
        make_disc(2 * m % 5 / period - 1, side * ((m + 1) / period + opening), radius, eps)
        for m in range(planes)
        for side in (-1, 1)
    ]
    cell = Cell((period, 0), (0, 2 * (planes + 1) / period + 4 * opening), shapes)
    host = Cell(
        (period, 0), (2 / period, 1 / period), [make_disc(0, 0, radius, eps)]
    )  # the grains' spectra are the same
    options = {"long": (1,), "samples": [i / 36 for i in range(36)], "twist": (0, 0.5, 0), "min_filling": 0.4}
    return ProjectedDevice(
        cell, [host], "run-tm", 2 * planes + 10, make_k_path(0.1, 0.3, 0.5), "line", resolution=15, **options
    )


def make_quantum_well(
    rows: int = 19, well: tuple[int, ...] = (2, 3, 4), radius: float = 0.18, thick: float = 0.3
) -> Device:
    """Three rows of a crystal that has a band in the gap of the crystal around it."""
    cell = Cell(
        (1, 0), (0, rows), [make_disc(0, j, thick if j in well else radius, 11.4) for j in get_centred_indices(rows)]
    )
    host = Cell((1, 0), (0, 1), [make_disc(0, 0, radius, 11.4)])
    return Device(cell, [host], "run-tm", rows + 12, make_k_path(0, 0.125, 0.25, 0.375, 0.5), "line", resolution=18)


def make_embedded_strip(rows: int = 13, radius: float = 0.35, trench: float = 1.1, strip: float = 0.45) -> Device:
    """A solid strip in a trench of air, between two halves of a crystal of holes."""
    row_offset = 0.25
    shapes = [
        make_disc(j % 2 / 2, j * ROW_SPACING + (row_offset if j > 0 else -row_offset), radius, 1)
        for j in get_centred_indices(rows)
        if j
    ]
    shapes += [make_box(0, 0, 100, trench, 1), make_box(0, 0, 100, strip, 11.6)]
    cell = Cell((1, 0), (0.5, rows * ROW_SPACING + 2 * row_offset), shapes, 11.6)
    k_points = make_k_path(0.1, 0.2, 0.3, 0.4, 0.45, 0.5, shear=0.5)
    return Device(cell, [make_triangular_lattice(radius, 1, 11.6)], "run-te", rows + 8, k_points, "line", resolution=17)


def make_half_guide(
    rows: int = 9, radius: float = 0.3, ledge: float = 0.85, air: float = 5.5, eps: float = 8.4
) -> Device:
    """A ledge between a crystal of holes and open air, where atoms are trapped. The far side is cut through holes."""
    top, bottom = 2.0 + ledge, 2.0 - (rows - 1) * ROW_SPACING
    shapes = [make_box(0, (top + bottom) / 2, 100, top - bottom, eps)]
    shapes += [make_disc(j % 2 / 2, 2.0 - j * ROW_SPACING, radius, 1) for j in range(rows)]
    cell = Cell((1, 0), (0, top - bottom + air), shapes)
    return Device(
        cell,
        [make_triangular_lattice(radius, 1, eps), AIR],
        "run-te",
        rows + 7,
        make_k_path(0.34, 0.38, 0.42, 0.46, 0.5),
        "line",
    )


def make_graphene_ribbon(chains: int = 12, radius: float = 0.17, eps: float = 13.0, air: float = 5.0) -> Device:
    """A honeycomb of equal rods with two zigzag edges, whose states join the Dirac points."""

    def make_chain(j: int) -> list[str]:
        return [
            make_disc(j % 2 / 2, (j + 1 / 3) * ROW_SPACING, radius, eps),
            make_disc((j + 1) % 2 / 2, (j + 2 / 3) * ROW_SPACING, radius, eps),
        ]

    cell = Cell(
        (1, 0), (0, chains * ROW_SPACING + air), [shape for j in get_centred_indices(chains) for shape in make_chain(j)]
    )
    hosts = [Cell((1, 0), (0.5, ROW_SPACING), make_chain(0)), AIR]
    return Device(cell, hosts, "run-tm", 2 * chains + 2, make_k_path(0.39, 0.42, 0.45, 0.48), "line", resolution=20)


def make_mach_zehnder(nx: int = 13, rows: int = 12, arm: int = 2, radius: float = 0.2, eps: float = 11.6) -> Device:
    """A guide of missing rods that forks at 120° into two arms, which join again."""

    def is_on_guide(x: float, j: int) -> bool:
        fork = 4 - abs(j) / 2
        if j == 0:
            return abs(x) >= fork
        return abs(x) <= fork if abs(j) == arm else abs(j) < arm and abs(x) == fork

    sites = [(i + j % 2 / 2, j) for i in get_centred_indices(nx) for j in get_centred_indices(rows)]
    cell = Cell(
        (nx, 0),
        (0, rows * ROW_SPACING),
        [make_disc(x, j * ROW_SPACING, radius, eps) for x, j in sites if not is_on_guide(x, j)],
    )
    guide = Cell(
        (1, 0),
        (0, rows * ROW_SPACING),
        [make_disc(j % 2 / 2, j * ROW_SPACING, radius, eps) for j in get_centred_indices(rows) if j],
    )
    bands = nx * rows - 2
    return Device(
        cell, [make_triangular_lattice(radius, eps, 1)], "run-tm", bands, [(0.25, 0, 0)], guide=guide, resolution=9
    )


DEVICES = {
    "grain-boundary": make_grain_boundary(),
    "quantum-well": make_quantum_well(),
    "embedded-strip": make_embedded_strip(),
    "half-guide": make_half_guide(),
    "graphene-ribbon": make_graphene_ribbon(),
    "mach-zehnder": make_mach_zehnder(),
}
