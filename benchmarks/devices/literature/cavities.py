"""Cavities in two dimensions."""

from math import atan2, copysign, hypot, pi

from devices.cell import Cell, make_disc
from devices.literature.guides import make_triangular_lattice
from devices.literature.projected import WHOLE_ZONE, ProjectedDevice
from devices.standard import ROW_SPACING, get_centred_indices
from devices.truth import Device


def make_dislocations(nx: int = 14, rows: int = 9, half: float = 3.0, radius: float = 0.2, eps: float = 8.9) -> Device:
    """Part of a row is gone and the crystal has closed over it: two edge dislocations, each with a hollow core."""

    def compute_displaced_y(x: float, j: int) -> float:
        subtended = atan2(abs(j) - 0.5, x - half) - atan2(abs(j) - 0.5, x + half)
        return j - copysign(subtended / (2 * pi), j) * (rows - 2 * abs(j)) / (rows - 2) if j else 0

    sites = [
        (i + 0.5, j) for i in get_centred_indices(nx) for j in get_centred_indices(rows) if j or abs(i + 0.5) > half + 1
    ]
    cell = Cell((nx, 0), (0, rows), [make_disc(x, compute_displaced_y(x, j), radius, eps) for x, j in sites])
    # Between the cores, the crystal is stretched.
    hosts = [Cell((1, 0), (0, pitch), [make_disc(0, 0, radius, eps)]) for pitch in (1, rows / (rows - 1))]
    return ProjectedDevice(cell, hosts, "run-tm", len(sites) + 8, resolution=10, long=(0, 1))


def make_graded_lattice(n: int = 10, radius: float = 0.3, middle: float = 0.38, extent: float = 3.2) -> Device:
    """No hole is missing, but they grow smoothly towards the middle, which lifts states out of the lower band."""

    def make_hole(x: float, y: float) -> str:
        return make_disc(x, y, radius + (middle - radius) * max(0, 1 - (hypot(x, y) / extent) ** 2), 1)

    shapes = [make_hole(i + j / 2, j * ROW_SPACING) for i in get_centred_indices(n) for j in get_centred_indices(n)]
    cell = Cell((n, 0), (n / 2, n * ROW_SPACING), shapes, 11.0)
    return Device(cell, [make_triangular_lattice(radius, 1, 11.0)], "run-te", n * n + 6, resolution=11)


def make_microdisk(n: int = 9, size: float = 1.15, radius: float = 0.2, eps: float = 10.2) -> Device:
    """A disc with whispering-gallery modes, in place of three by three rods."""
    sites = [(i, j) for i in get_centred_indices(n) for j in get_centred_indices(n) if max(abs(i - 1), abs(j + 1)) > 1]
    cell = Cell((n, 0), (0, n), [*(make_disc(i, j, radius, eps) for i, j in sites), make_disc(1, -1, size, eps)])
    host = Cell((1, 0), (0, 1), [make_disc(0, 0, radius, eps)])
    return Device(cell, [host], "run-tm", n * n + 18, [(0.25, 0.25, 0)], resolution=12)


def make_infiltrated_cavity(nx: int = 9, rows: int = 9, radius: float = 0.4, liquid: float = 2.9) -> Device:
    """Seven pores of macroporous silicon are filled with a liquid, which draws states down from the upper band."""
    sites = [(i + j % 2 / 2, j * ROW_SPACING) for i in get_centred_indices(nx) for j in get_centred_indices(rows)]
    shapes = [make_disc(x, y, radius, liquid if hypot(x + 1.5, y - ROW_SPACING) < 1.1 else 1) for x, y in sites]
    cell = Cell((nx, 0), (0.5, rows * ROW_SPACING), shapes, 11.7)
    return Device(cell, [make_triangular_lattice(radius, 1, 11.7)], "run-te", nx * rows + 16, resolution=12)


def make_bichromatic_cavity(
    nx: int = 22, rows: int = 10, radius: float = 0.3, small: float = 0.2, eps: float = 12.0
) -> Device:
    """A row of small holes, one more than the crystal has periods. Light is confined where the two lattices beat.

    States higher in that well leak along the row, so only those that a twist along it does not shift get a label.
    """
    shapes = [
        make_disc(i + j % 2 / 2, j * ROW_SPACING, radius, 1)
        for i in get_centred_indices(nx)
        for j in get_centred_indices(rows)
        if j
    ]
    shapes += [make_disc(i * nx / (nx + 1), 0, small, 1) for i in get_centred_indices(nx + 1)]
    cell, bands = Cell((nx, 0), (0, rows * ROW_SPACING), shapes, eps), nx * (rows // 2 + 1) + 6
    options = {"long": (0, 1), "samples": WHOLE_ZONE, "twist": (0.5, 0, 0), "max_twist_shift": 2e-4}
    return ProjectedDevice(
        cell, [make_triangular_lattice(radius, 1, eps)], "run-te", bands, parity="-yodd", resolution=10, **options
    )


DEVICES = {
    "dislocations": make_dislocations(),
    "graded-lattice": make_graded_lattice(),
    "microdisk": make_microdisk(),
    "infiltrated": make_infiltrated_cavity(),
    "bichromatic": make_bichromatic_cavity(),
}
