"""Cavities with air or a substrate around them."""

from devices.cell import Cell, make_box, make_disc
from devices.standard import compute_tapered_cells
from devices.truth import Device
from devices.tuning.lattices import SQUARE, list_lattice_sites, make_rod_lattice
from devices.tuning.rules import BeamOnSubstrate, CoupledCavity


def make_finite_crystal(n: int = 7, width: float = 11.9, height: float = 10.5) -> Device:
    """A missing rod in a block of n by n, with air all round."""
    shapes = [make_disc(x, y, 0.2, 12) for x, y in list_lattice_sites(SQUARE, (n, 0), (0, n)) if x or y]
    hosts = [make_rod_lattice(0.2, 12), Cell((1, 0), (0, 1), [])]
    options = {
        "isolated_cavity": Cell((n, 0), (0, n), shapes),
        "isolated_band_count": n * n + 1,
        "shift": 0.0008,
        "resolution": 10,
    }
    return CoupledCavity(Cell((width, 0), (0, height), shapes), hosts, "run-tm", n * n + 40, **options)


def make_grating_cavity(periods: int = 24, film: float = 0.7, etch: float = 0.4, height: float = 7.0) -> Device:
    """A silicon film on oxide from the side, with a quarter-wave shift in its grooves."""

    def make_groove(x: float) -> str:
        return make_box(x, film - etch / 2, 0.5, etch, 1)

    layers = [make_box(0, -height / 4, 100, height / 2, 2.1), make_box(0, film / 2, 100, film, 12.1)]
    grooves = [make_groove(side * (i + 0.75)) for i in range(periods // 2) for side in (-1, 1)]
    cell = Cell((periods + 0.5, 0), (0, height), layers + grooves)
    return BeamOnSubstrate(
        cell, [Cell((1, 0), (0, height), [*layers, make_groove(0)])], "run-tm", periods + 44, resolution=10
    )


def make_nanobeam_3d(periods: int = 7, width: float = 1.25, thickness: float = 0.55, radius: float = 0.33) -> Device:
    """A suspended beam whose period shrinks towards the middle."""
    cells, length = compute_tapered_cells(periods, 3, 0.8)
    beam = make_box(0, 0, 100, width, 12, thickness)
    cell = Cell((length, 0), (0, 3.5), [beam, *(make_disc(x, 0, radius * a, 1) for x, a in cells)], 1, 3)
    host = Cell((1, 0), (0, 3.5), [beam, make_disc(0, 0, radius, 1)], 1, 3)
    return Device(cell, [host], "run", 2 * periods + 18, parity="-yodd-zeven", resolution=8, beam=True)


DEVICES = {
    "finite-crystal": make_finite_crystal(),
    "grating-cavity": make_grating_cavity(),
    "nanobeam-3d": make_nanobeam_3d(),
}
