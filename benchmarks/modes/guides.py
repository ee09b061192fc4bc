"""Guides and domain walls with a mirror plane at y = 0, and their reference parities and velocities from MPB."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from devices.cell import Cell, make_box, make_disc
from devices.standard import ROW_SPACING, get_centred_indices, make_hole_guide


class Guide(NamedTuple):
    cell: Cell
    run_function: str
    band_count: int
    resolution: int = 16


class Reference(NamedTuple):
    """MPB's values, which are removed from the log. Each has shape (k_count, band_count)."""

    parity: np.ndarray
    velocity: np.ndarray


def make_hole_row_guide(*extra_shapes: str, rows: int = 10, extra_band_count: int = 6, **options) -> Guide:
    cell = make_hole_guide(rows=rows, **options).cell
    return Guide(
        Cell(cell.a1, cell.a2, [*cell.shapes, *extra_shapes], cell.background), "run-te", rows + extra_band_count
    )


def make_rod_row_guide(
    radii: dict[int, float], rows: int = 11, radius: float = 0.2, eps: float = 11.6, row_offset: float = 0
) -> Guide:
    """A square lattice. `radii` maps the distance of a row from the axis to the radius of its rods."""
    row_radii = {j: radii.get(abs(j), radius) for j in get_centred_indices(rows)}
    shapes = [make_disc(0, j + np.sign(j) * row_offset, size, eps) for j, size in row_radii.items() if size]
    return Guide(Cell((1, 0), (0, rows + 2 * row_offset), shapes), "run-tm", rows + 5)


def make_valley_wall(first_radius: float, second_radius: float, eps: float, rows: int = 6) -> Guide:
    """A honeycomb of holes and its mirror image, with two different walls."""
    holes = [(j % 2 / 2, (j + 1 / 3) * ROW_SPACING, second_radius) for j in range(rows)]
    holes += [(j % 2 / 2 + 0.5, (j + 2 / 3) * ROW_SPACING, first_radius) for j in range(rows)]
    shapes = [make_disc(x, side * y, radius, 1) for x, y, radius in holes for side in (-1, 1)]
    return Guide(Cell((1, 0), (0, 2 * rows * ROW_SPACING), shapes, eps), "run-te", 2 * rows + 4)


def make_perforated_strip(width: float, radius: float, eps: float) -> Guide:
    return Guide(Cell((1, 0), (0, 8), [make_box(0, 0, 100, width, eps), make_disc(0, 0, radius, 1)]), "run-te", 10)


def generate_guide(seed: int) -> Guide:
    """Draw a guide of holes, of rods, a valley wall or a strip, with random dimensions and grid."""
    rng = np.random.default_rng(seed)
    eps, family = rng.uniform(7.5, 12.5), seed % 8
    if family < 4:
        cores = [], [], [make_disc(rng.integers(2) / 2, 0, rng.uniform(0.1, 0.2), 1)]
        core = [make_box(0, 0, 100, rng.uniform(0.1, 0.3), rng.uniform(1, 2.5))] if family == 3 else cores[family]
        options = {"width": rng.uniform(1 if core else 0.7, 1.8), "radius": rng.uniform(0.26, 0.4), "eps": eps}
        guide = make_hole_row_guide(*core, rows=int(rng.choice([8, 10, 12])), **options)
    elif family < 6:
        radii = {0: rng.choice([0, rng.uniform(0.08, 0.36)])}
        if rng.random() < 0.5:
            radii[1] = rng.choice([0, rng.uniform(0.08, 0.3)])
        row_offset = rng.choice([0, rng.uniform(0, 0.9)])
        guide = make_rod_row_guide(radii, int(rng.choice([9, 11, 13])), rng.uniform(0.17, 0.23), eps, row_offset)
    elif family == 6:
        radii = rng.permutation([rng.uniform(0.08, 0.16), rng.uniform(0.22, 0.29)])
        guide = make_valley_wall(*radii, eps, int(rng.choice([5, 6])))
    else:
        guide = make_perforated_strip(rng.uniform(0.9, 2), rng.uniform(0.15, 0.35), eps)
    return guide._replace(
        band_count=guide.band_count + int(rng.integers(-1, 3)), resolution=int(rng.choice([12, 14, 16]))
    )


# Nothing is tuned on these, nor on `generate_guide(seed)` for HELD_OUT_SEEDS.
HELD_OUT_SEEDS = range(1000, 1016)
HELD_OUT_GUIDES = {
    "w1-gallium-arsenide": make_hole_row_guide(radius=0.32, eps=11.4),
    "w0.8": make_hole_row_guide(width=0.8, radius=0.29, eps=9.5),
    "w1.35": make_hole_row_guide(width=1.35, radius=0.34, eps=8.2),
    "filled-slot": make_hole_row_guide(make_box(0, 0, 100, 0.2, 2.5), width=1.25, radius=0.3),
    "w1.55": make_hole_row_guide(width=1.55, radius=0.31, eps=12, extra_band_count=7),
    "thin-rod-guide": make_rod_row_guide({0: 0.1, 1: 0.15}, radius=0.21, eps=12),
    "spaced-rods": make_rod_row_guide({0: 0.3}, row_offset=0.45, eps=9.8),
    "valley-wall": make_valley_wall(0.13, 0.24, 11, rows=5),
    **{f"random-{seed}": generate_guide(seed) for seed in HELD_OUT_SEEDS},
}


def solve_guide(guide: Guide, k_values: np.ndarray, directory: Path, band_functions: str = "") -> Reference:
    """Solve `guide` into `directory` unless it is there already, and return the values removed from its log."""
    reference_path, log_path = directory / "reference.npz", directory / "mpb.out"
    if not reference_path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        run = f"{guide.run_function} display-yparities display-group-velocities {band_functions}"
        k_points = [(k, 0, 0) for k in np.round(k_values, 6)]
        guide.cell.solve_bands(run, k_points, guide.band_count, f"(set! resolution {guide.resolution})", directory)
        log = log_path.read_text()
        parity = [row.split(",") for row in re.findall(r"yparity:, \d+,(.*)", log)]
        velocity = [re.findall(r"#\((\S+)", row) for row in re.findall(r"velocity:,(.*)", log)]
        log_path.write_text(re.sub(r".*(yparity|velocity):,.*\n", "", log))
        np.savez(reference_path, parity=np.array(parity, float), velocity=np.array(velocity, float))
    return Reference(**np.load(reference_path))


def compute_reference_modes(parity: np.ndarray) -> np.ndarray:
    """Return each state's band number within its own parity, negated if it is odd. Bands of one parity never cross."""
    is_even = parity > 0
    return np.where(is_even, is_even.cumsum(axis=1), -(~is_even).cumsum(axis=1))
