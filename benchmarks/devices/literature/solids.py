"""Devices on three-dimensional grids."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import sqrt
from pathlib import Path

import numpy as np

from devices.cell import Cell
from devices.literature.projected import WHOLE_ZONE, ProjectedDevice
from devices.standard import ROW_SPACING, get_centred_indices
from devices.truth import Device

LAYER_HEIGHT = 0.3  # the height of a woodpile's logs
COARSE_HALF_ZONE = (0, 0.125, 0.25, 0.375, 0.5)


@dataclass(frozen=True)
class FaceCentredCell(Cell):
    """A cell of three equal edges along the primitive vectors of the fcc lattice; `a1` gives only their length."""

    def solve_bands(
        self, run: str, k_points: Sequence, bands: int, setup: str, directory: Path | None = None
    ) -> np.ndarray:
        n = self.a1[0]
        lattice = f"(make lattice (size {n} {n} {n}) (basis1 0 1 1) (basis2 1 0 1) (basis3 1 1 0))"
        return super().solve_bands(run, k_points, bands, f"(set! geometry-lattice {lattice}) {setup}", directory)


def make_object(shape: str, centre: Sequence[float], eps: float, properties: str) -> str:
    """A shape whose centre is given along the lattice's axes."""
    position = " ".join(f"{x:.8f}" for x in centre)
    return f"(make {shape} (center {position}) {properties} (material (make dielectric (epsilon {eps}))))"


def make_woodpile_logs(layers: int, across: int, missing: tuple[int, int] | None = None) -> list[str]:
    """A silicon woodpile, one period long in x. Even layers run along x; `missing` is a layer and a log in it."""
    shapes = []
    for layer in get_centred_indices(layers):
        shift, z = layer // 2 % 2 / 2, layer * LAYER_HEIGHT
        if layer % 2:
            shapes.append(make_object("block", (shift, 0, z), 12, f"(size 0.28 infinity {LAYER_HEIGHT})"))
        else:
            remaining_sites = [j for j in get_centred_indices(across) if (layer, j) != missing]
            shapes += [
                make_object("block", (0, j + shift, z), 12, f"(size infinity 0.28 {LAYER_HEIGHT})")
                for j in remaining_sites
            ]
    return shapes


WOODPILE = Cell((1, 0), (0, 1), make_woodpile_logs(4, 1), 1, 4 * LAYER_HEIGHT)


def make_woodpile_guide(layers: int = 16, across: int = 5) -> Device:
    """One log is left out."""
    cell = Cell((1, 0), (0, across), make_woodpile_logs(layers, across, (0, 0)), 1, layers * LAYER_HEIGHT)
    options = {"long": (1, 2), "samples": COARSE_HALF_ZONE, "resolution": 8, "margin": 1.5}
    return ProjectedDevice(cell, [WOODPILE], "run", layers * across + 5, [(0.3, 0, 0), (0.45, 0, 0)], "line", **options)


def make_woodpile_surface(layers: int = 17, air: float = 4.2) -> Device:
    """The two faces of a woodpile, below the light line. Its outer logs are polished to half their height."""
    solid_height = (layers - 1) * LAYER_HEIGHT
    polish = make_object("block", (0, 0, (solid_height + air) / 2), 1, f"(size infinity infinity {air})")
    cell = Cell((1, 0), (0, 1), [*make_woodpile_logs(layers, 1), polish], 1, solid_height + air)
    hosts, k_points = [WOODPILE, Cell((1, 0), (0, 1), [], 1, 1)], [(0.5, 0.2, 0), (0.5, 0.5, 0), (0.4, 0.4, 0)]
    options = {"long": (2,), "twist": (0, 0, 0.5), "min_filling": 0.3, "resolution": 10}
    return ProjectedDevice(cell, hosts, "run", layers + 7, k_points, "plane", **options)


def make_opal_with_film(layers: int = 15, film: float = 0.25, eps: float = 11.9) -> Device:
    """An inverse opal of silicon, grown along [111], with a solid film between two of its layers."""
    pitch = sqrt(2 / 3)

    def make_voids(count: int, row_offset: float) -> list[str]:
        heights = {j: (j + 0.5) * pitch + (row_offset if j >= 0 else -row_offset) for j in get_centred_indices(count)}
        return [make_object("sphere", (j % 3 / 3, j % 3 / 3, z), 1, "(radius 0.5)") for j, z in heights.items()]

    film_block = make_object("block", (0, 0, 0), eps, f"(size infinity infinity {film})")
    cell = Cell((1, 0), (0.5, ROW_SPACING), [*make_voids(layers, film / 2), film_block], eps, layers * pitch + film)
    host = Cell((1, 0), (0.5, ROW_SPACING), make_voids(3, 0), eps, 3 * pitch)
    options = {"long": (2,), "samples": WHOLE_ZONE, "twist": (0, 0, 0.5), "max_twist_shift": 0.005, "resolution": 9}
    return ProjectedDevice(cell, [host], "run", 2 * layers + 8, [(0.04, 0, 0), (0.16, 0.08, 0)], "plane", **options)


def make_diamond_cavity(n: int = 4, radius: float = 0.45, added: float = 0.38, eps: float = 13.0) -> Device:
    """A diamond lattice of overlapping voids, one of which holds a solid sphere."""

    def make_voids(count: int) -> list[str]:
        sites = [np.add(site, side / 8) for site in product(get_centred_indices(count), repeat=3) for side in (-1, 1)]
        return [make_object("sphere", site, 1, f"(radius {radius})") for site in sites]

    sphere = make_object("sphere", (1 / 8, 1 / 8, 1 / 8), eps, f"(radius {added})")
    cell, host = (
        FaceCentredCell((n, 0), None, [*make_voids(n), sphere], eps),
        FaceCentredCell((1, 0), None, make_voids(1), eps),
    )
    options = {"long": (0, 1, 2), "samples": [i / 8 for i in range(8)], "resolution": 6}
    return ProjectedDevice(cell, [host], "run", 2 * n**3 + 8, **options)


def make_pillar_guide(rows: int = 9, radius: float = 0.2, thin: float = 0.15, tall: float = 2.0) -> Device:
    """A row of thinner pillars in a square array of finite height."""

    def make_pillar(j: int, size: float) -> str:
        return make_object("cylinder", (0, j, 0), 12, f"(radius {size}) (height {tall})")

    cell = Cell((1, 0), (0, rows), [make_pillar(j, radius if j else thin) for j in get_centred_indices(rows)], 1, 6)
    host = Cell((1, 0), (0, 1), [make_pillar(0, radius)], 1, 6)
    return Device(cell, [host], "run-zodd", rows + 1, [(0.45, 0, 0), (0.5, 0, 0)], "line", resolution=8)


def make_segmented_wire(width: float = 1.7, thick: float = 0.73, duty: float = 0.55) -> Device:
    """A subwavelength grating of silicon blocks, buried in oxide."""
    cell = Cell((1, 0), (0, 9), [make_object("block", (0, 0, 0), 12.1, f"(size {duty} {width} {thick})")], 2.09, 7)
    host, k_points = Cell((1, 0), (0, 1), [], 2.09, 1), [(k, 0, 0) for k in (0.34, 0.4, 0.46)]
    options = {"long": (1, 2), "samples": (0, 0.25, 0.5), "twist": (0, 0.5, 0.5), "resolution": 8}
    return ProjectedDevice(cell, [host], "run", 8, k_points, "line", **options)


DEVICES = {
    "woodpile-guide": make_woodpile_guide(),
    "woodpile-surface": make_woodpile_surface(),
    "opal-with-film": make_opal_with_film(),
    "diamond-cavity": make_diamond_cavity(),
    "pillar-guide": make_pillar_guide(),
    "segmented-wire": make_segmented_wire(),
}
