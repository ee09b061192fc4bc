"""Seeded random devices: python -m devices.drawn SET DIRECTORY [--only PATTERN]

A set draws either a crystal with defects or a medium without a host for each of its seeds. The classifier is fitted on
the sets that end in `-fit`, and never on the others.
"""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from devices import host_free, make, twist
from devices.cell import Cell, make_box, make_disc
from devices.truth import Device

type CellDrawer = Callable[[int, int], list[tuple[float, float, float, float]]]  # (dx, dy, scale, ε) of each feature.

ROW = 0.75**0.5
POINT_DEFECTS = ("vacancy", "resized", "doped", "interstitial", "three-cell", "pair")
DEFECTS = (*POINT_DEFECTS, "guide", "guide-and-cavity", "ribbon", "ribbon", "interface")


class Crystal:
    """A random lattice of rods (TM) or holes (TE), with one or two discs or squares in a cell."""

    def __init__(self, rng: Generator) -> None:
        lattice = rng.choice(["square", "triangular", "triangular", "rectangular", "honeycomb"])
        has_holes = lattice == "triangular" and rng.random() < 0.6
        self.a2 = {"square": (0, 1), "rectangular": (0, rng.uniform(1.1, 1.3))}.get(lattice, (0.5, ROW))
        self.sites = [(0, 0), (0, 2 * ROW / 3)] if lattice == "honeycomb" else [(0, 0)]
        self.radius = rng.uniform(0.28, 0.42) if has_holes else rng.uniform(0.15, 0.27) / len(self.sites) ** 0.5
        self.is_square = not has_holes and rng.random() < 0.35
        dense, dilute = rng.uniform(7, 13), rng.choice([1, 1, 1.5])
        self.epsilon, self.background = (dilute, dense) if has_holes else (dense, dilute)
        self.run_function = "run-te" if has_holes else "run-tm"

    def make_cell(self, counts: tuple[int, int], draw_cell: CellDrawer, origin: np.ndarray | tuple = (0, 0)) -> Cell:
        """Return `counts` cells, in which cell (i, j) has the features `draw_cell(i, j)`, moved by `origin` cells."""
        shapes = []
        for (i, j), (x, y) in product(np.ndindex(counts), self.sites):
            u, v = (np.add((i, j), origin) + np.divide(counts, 2)) % counts - np.divide(counts, 2)
            for dx, dy, scale, epsilon in draw_cell(i, j):
                centre, radius = (x + dx + u + v * self.a2[0], y + dy + v * self.a2[1]), scale * self.radius
                side = radius * np.pi**0.5
                shapes.append(
                    make_box(*centre, side, side, epsilon) if self.is_square else make_disc(*centre, radius, epsilon)
                )
        return Cell((counts[0], 0), tuple(np.multiply(self.a2, counts[1]).tolist()), shapes, self.background)


def draw_defect_crystal(rng: Generator) -> tuple[str, Device]:
    crystal, kind = Crystal(rng), str(rng.choice(DEFECTS))
    regular, scale = [(0, 0, 1, crystal.epsilon)], rng.choice([rng.uniform(0.45, 0.75), rng.uniform(1.2, 1.5)])
    resized = [(0, 0, min(scale, 0.48 / crystal.radius), crystal.epsilon)]
    doped = [(0, 0, 1, crystal.background + (crystal.epsilon - crystal.background) * rng.uniform(0.25, 0.6))]
    line = [[], [], resized, doped][rng.integers(4)]
    points = {
        "vacancy": {(0, 0): []},
        "resized": {(0, 0): resized},
        "doped": {(0, 0): doped},
        "interstitial": {(0, 0): [*regular, (0.5, 0, rng.uniform(0.5, 0.9), crystal.epsilon)]},
        "three-cell": dict.fromkeys([(0, 0), (1, 0), (2, 0)], line),
        "pair": {(0, 0): [], (3, 2): resized},
        "guide-and-cavity": {(0, 3): [] if line else resized},
    }.get(kind, {})
    counts = rng.integers(4, 7, 2) + np.array([(3, 0), (1, 1), (0, 0)][{"three-cell": 0, "pair": 1}.get(kind, 2)])
    counts[1] = max(counts[1], 6) if "guide" in kind else counts[1]
    is_one_period = kind in ("ribbon", "interface")
    counts = (1, int(rng.integers(7, 13)) * (1 + (kind == "interface"))) if is_one_period else tuple(counts.tolist())

    def draw_cell(i: int, j: int) -> list:
        if kind == "interface":
            return line if j == 0 else resized if j > counts[1] / 2 else regular
        return line if j == 0 and kind not in POINT_DEFECTS else points.get((i, j), regular)

    hosts = [regular, resized] if kind == "interface" else [regular]
    k_points = [(k, rng.choice([0, 0.5]), 0) for k in rng.uniform(0.05, 0.5, 4)]
    bands_per_cell = (len(crystal.sites) + 0.4) * (1 + 0.6 * is_one_period)
    return kind, Device(
        crystal.make_cell(counts, draw_cell, rng.uniform(0, counts)),
        [crystal.make_cell((1, 1), lambda i, j, features=features: features) for features in hosts],
        crystal.run_function,
        round(bands_per_cell * np.prod(counts)) + 3,
        k_points if is_one_period else [(*rng.choice([0, 1, 1]) * rng.uniform(0, 0.5, 2), 0)],
        "line" if is_one_period else "point",
        crystal.make_cell((1, 8), lambda i, j: regular if j else line) if "guide" in kind else None,
        resolution=int(rng.integers(10, 14)),
    )


def draw_host_free_medium(rng: Generator) -> tuple[str, twist.Supercell]:
    kind = str(rng.choice(["anderson", "aubry-andre", "moire", "chirp", "parabola", "scatterers", "rods"]))
    if kind == "rods":
        sites = np.array(list(np.ndindex(7, 7))) - 3 + rng.normal(0, rng.uniform(0.03, 0.12), (49, 2))
        radii = 0.2 * (1 + rng.uniform(0.2, 0.5) * rng.uniform(-1, 1, 49))
        shapes = [twist.make_cylinder(x, y, radius, 12) for (x, y), radius in zip(sites, radii, strict=True)]
        return kind, twist.Supercell((7, 7, 0), shapes, 58, resolution=8, tolerance=1e-5)
    count = int(rng.integers(22, 50))
    positions, phase = (np.arange(count) + 0.5) / count, rng.uniform(0, 2 * np.pi)
    modulation = {
        "aubry-andre": np.cos(2 * np.pi * round(0.618 * count) * positions + phase),
        "moire": np.cos(2 * np.pi * rng.integers(1, 3) * positions + phase) / 2,
        "chirp": positions - 0.5,
        "parabola": rng.choice([-2, 2]) * (positions - 0.5) ** 2,
    }.get(kind, rng.uniform(-1, 1, count))
    scales, fill, epsilon = 1 + rng.uniform(0.25, 0.55) * modulation, rng.uniform(0.2, 0.45), rng.uniform(5, 12)
    dense = fill * (np.ones(count) if kind == "scatterers" else scales)
    dilute = (1 - fill) * scales if kind == "scatterers" or rng.random() < 0.5 else 1 - dense
    layers = [layer for pair in zip(dense, dilute, strict=True) for layer in zip(pair, (epsilon, 1), strict=True)]
    return kind, host_free.make_stack(np.roll(layers, rng.integers(2 * count), 0).tolist(), round(1.5 * count), 16)


SETS = {  # The generator, the builder and the seeds of each.
    "crystals": (draw_defect_crystal, make.build_run, range(2000, 2031)),
    "crystals-fit": (draw_defect_crystal, make.build_run, range(60)),
    "media": (draw_host_free_medium, twist.build_run, range(1000, 1015)),
    "media-fit": (draw_host_free_medium, twist.build_run, range(40)),
}

if __name__ == "__main__":
    name = sys.argv.pop(1)
    draw, build_run, seeds = SETS[name]
    drawn = {seed: draw(np.random.default_rng(seed)) for seed in seeds}
    devices = {f"{kind}_{seed}": device for seed, (kind, device) in drawn.items()}
    with TemporaryDirectory() as label_directory:
        twist.build_runs(devices, build_run, Path(label_directory))
