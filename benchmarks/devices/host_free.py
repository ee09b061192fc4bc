"""Media with no perfect host crystal: python -m devices.host_free OUTPUT_DIRECTORY [--only PATTERN]"""

from collections.abc import Sequence
from math import cos, pi
from pathlib import Path

import numpy as np

from devices.twist import Supercell, build_run, build_runs, make_block, make_cylinder


def get_centered_positions(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def make_stack(layers: Sequence[tuple[float, float]], band_count: int, resolution: int = 24) -> Supercell:
    """`layers` holds (thickness, epsilon) pairs."""
    length = sum(thickness for thickness, _ in layers)
    shapes, start = [], -length / 2
    for thickness, epsilon in layers:
        shapes.append(make_block((start + thickness / 2, 0, 0), (thickness, 100, 100), epsilon))
        start += thickness
    return Supercell((round(length, 6), 0, 0), shapes, band_count, resolution=resolution)


def make_anderson_stack(seed: int, period_count: int = 60, disorder: float = 0.35) -> Supercell:
    rng = np.random.default_rng(seed)
    layers = [
        (thickness * (1 + disorder * rng.uniform(-1, 1)), epsilon)
        for _ in range(period_count)
        for thickness, epsilon in ((0.3, 9), (0.7, 1))
    ]
    return make_stack(layers, 2 * period_count)


def make_aubry_andre_stack(period_count: int = 55, cycle_count: int = 34, depth: float = 0.45) -> Supercell:
    fills = [0.3 * (1 + depth * cos(2 * pi * cycle_count * i / period_count + 0.4)) for i in range(period_count)]
    return make_stack([layer for fill in fills for layer in ((fill, 10), (1 - fill, 1))], 2 * period_count)


def make_cosine_taper(period_count: int = 26, depth: float = 0.2) -> Supercell:
    periods = [1 - depth * (0.5 - 0.5 * cos(2 * pi * (i + 0.5) / period_count)) for i in range(period_count)]
    layers = [layer for period in periods for layer in ((0.3 * period, 1), (0.4 * period, 6), (0.3 * period, 1))]
    return make_stack(layers, period_count + 12, resolution=32)


def make_chirped_stack(period_count: int = 24, slope: float = 0.45) -> Supercell:
    periods = [1 + slope * (i / period_count - 0.5) for i in range(period_count)]
    layers = [layer for period in periods for layer in ((0.3 * period, 8), (0.7 * period, 1))]
    return make_stack(layers, period_count + 25)


def make_strip(width: float = 0.5, height: float = 0.22, wavenumber: float = 1.6, slot_width: float = 0) -> Supercell:
    shapes = [make_block((0, 0, 0), (100, width, height), 12.1)]
    if slot_width:
        shapes.append(make_block((0, 0, 0), (100, slot_width, height), 2.1))
    return Supercell((0, 4, 3), shapes, 10, "run", 2.1, 20, (wavenumber, 0.31, 0.17), guide_axis=0)


def make_film() -> Supercell:
    shapes = [make_block((0, 0.7, 0), (100, 1.2, 100), 6)]
    return Supercell((0, 12, 0), shapes, 14, "run-tm", 2.1, 24, (0.8, 0.31, 0), guide_axis=0)


def make_rod_chains() -> Supercell:
    shapes = [make_cylinder(0, y, 0.25, 10) for y in (-1.0, 1.0)]
    return Supercell((1, 12, 0), shapes, 12, "run-tm", 1, 16, (0.45, 0.31, 0), guide_axis=0)


def make_disordered_rods(seed: int, position_disorder: float = 0.12, radius_disorder: float = 0.25) -> Supercell:
    rng = np.random.default_rng(seed)
    shapes = [
        make_cylinder(
            x + position_disorder * rng.normal(),
            y + position_disorder * rng.normal(),
            0.2 * (1 + radius_disorder * rng.uniform(-1, 1)),
            12,
        )
        for x in get_centered_positions(8)
        for y in get_centered_positions(8)
    ]
    return Supercell((8, 8, 0), shapes, 80, resolution=10)


SUPERCELLS = {
    "anderson-stack": make_anderson_stack(seed=1),
    "aubry-andre-stack": make_aubry_andre_stack(),
    "cosine-taper": make_cosine_taper(),
    "chirped-stack": make_chirped_stack(),
    "strip": make_strip(),
    "film": make_film(),
    "rod-chains": make_rod_chains(),
    "disordered-rods": make_disordered_rods(seed=3),
}

if __name__ == "__main__":
    build_runs(SUPERCELLS, build_run, Path(__file__).resolve().parent / "labels" / "host_free")
