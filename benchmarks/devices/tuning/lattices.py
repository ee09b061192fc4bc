"""The crystals that the devices are cut from."""

from itertools import product

import numpy as np

from devices.cell import Cell, Vector, make_disc
from devices.standard import ROW_SPACING

SQUARE, TRIANGULAR = (0, 1), (0.5, ROW_SPACING)  # the second lattice vector; the first is (1, 0)


def list_lattice_sites(lattice: Vector, a1: Vector, a2: Vector) -> list[Vector]:
    """The points of a lattice that lie in a supercell around the origin."""
    points = np.array(list(product(range(-30, 31), repeat=2))) @ np.array([(1, 0), lattice])
    inside = (np.floor(points @ np.linalg.inv([a1, a2]) + 0.5 + 1e-6) == 0).all(1)
    return [(x, y) for x, y in points[inside].tolist()]


def make_rod_lattice(radius: float, eps: float, count: int = 1) -> Cell:
    """`count` periods of a square lattice."""
    return Cell((count, 0), (0, 1), [make_disc(i - count // 2, 0, radius, eps) for i in range(count)])


def make_rod_guide(radius: float, eps: float, rows: int = 9) -> Cell:
    """One period of a missing row."""
    return Cell(
        (1, 0), (0, rows), [make_disc(x, y, radius, eps) for x, y in list_lattice_sites(SQUARE, (1, 0), (0, rows)) if y]
    )
