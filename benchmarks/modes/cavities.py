"""Cavities whose multiplets follow from their symmetry."""

from pathlib import Path
from typing import NamedTuple

from devices.cell import Cell, make_disc
from devices.standard import ROW_SPACING, get_centred_indices, make_hole_cavity


class Cavity(NamedTuple):
    cell: Cell
    site_count: int
    has_doublet: bool


def make_oblique_h1(radius: float, side_count: int = 5) -> Cavity:
    indices = get_centred_indices(side_count)
    holes = [make_disc(i + j / 2, j * ROW_SPACING, radius, 1) for i in indices for j in indices if i or j]
    return Cavity(Cell((side_count, 0), (side_count / 2, side_count * ROW_SPACING), holes, 12), side_count**2, True)


def make_rectangular_cavity(radius: float, length: int) -> Cavity:
    cell = make_hole_cavity(nx=4 + length, rows=6, length=length, shift=0, radius=radius).cell
    return Cavity(cell, 6 * (4 + length), length == 1)


# The detection of multiplets was tuned at the radii 0.3 and 0.45.
HELD_OUT_CAVITIES = {
    f"{name}-{radius}": cavity
    for radius in (0.26, 0.34, 0.38, 0.42)
    for name, cavity in {
        "h1-oblique": make_oblique_h1(radius),
        "h1-rectangular": make_rectangular_cavity(radius, 1),
        "l3": make_rectangular_cavity(radius, 3),
    }.items()
}


def solve_cavity(cavity: Cavity, directory: Path) -> None:
    if not (directory / "mpb.out").exists():
        directory.mkdir(parents=True, exist_ok=True)
        cavity.cell.solve_bands("run-te", [(0.2, 0.1, 0)], cavity.site_count + 8, "(set! resolution 12)", directory)
