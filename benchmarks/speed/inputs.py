"""Generate the inputs of the timings, in MPB's format. Complete ones are reused."""

import json
import shutil
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np

import separable

BANDS_PER_K_POINT = 100


def write_run(
    directory: Path, state_count: int, cell_count: int, resolution: tuple[int, ...], depth: float = 9
) -> Path:
    """Write `state_count` states of crossing plane or line defects, on a grid of `resolution` points per cell."""
    if (directory / "done").exists():
        return directory
    directory.mkdir(parents=True, exist_ok=True)
    axis_energies, axis_potentials, axis_densities = [], [], []
    for twist, point_count in zip(separable.TWISTS, resolution, strict=False):
        potential, energies, densities = separable.solve_chain(cell_count, depth, twist)
        x, coarse_x = np.arange(cell_count * point_count) / point_count, np.arange(len(potential))
        rows = [
            np.interp(x, coarse_x / separable.POINTS_PER_CELL, y, period=cell_count) for y in (potential, *densities)
        ]
        axis_energies.append(energies)
        axis_potentials.append(rows[0])
        axis_densities.append(rows[1:])
    sizes = [cell_count] * len(resolution)
    medium = 1 - reduce(np.add.outer, axis_potentials) / separable.WELL_DEPTH
    separable.write_field(directory / "run-epsilon.h5", medium, "dielectric function, epsilon", sizes)
    levels = reduce(np.add.outer, axis_energies)
    order = np.argsort(levels, None)
    for index in range(state_count):
        k, band = divmod(index, min(BANDS_PER_K_POINT, levels.size))
        state = np.unravel_index(order[band], levels.shape)
        density = reduce(np.multiply.outer, [rows[i] for rows, i in zip(axis_densities, state, strict=True)])
        description = f"D field energy density, kpoint {k + 1}, band {band + 1}, freq={1 + levels[state] / 200:g}"
        path = directory / f"run-dpwr.k{k + 1:02d}.b{band + 1:02d}.h5"
        separable.write_field(path, density / density.mean() / np.prod(sizes), description, sizes)
    (directory / "done").touch()
    return directory


def write_once(directory: Path, write_files: Callable[[Path, int], Any], scale: int) -> Any:
    """Return `write_files(directory, scale)` as JSON restores it. The files of an earlier call are reused."""
    record = directory.with_name(f"{directory.name}.json")
    if not record.exists():
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        record.write_text(json.dumps(write_files(directory, scale)))
    return json.loads(record.read_text())


def link_first_k_points(source: Path, directory: Path, k_count: int) -> Path:
    """Create a smaller run from hard links to the first `k_count` k-points of the run `source`."""
    if not directory.exists():
        directory.mkdir()
        for pattern in ("*epsilon.h5", *(f"*.k{k:02d}.*" for k in range(1, k_count + 1))):
            for path in source.glob(pattern):
                (directory / path.name).hardlink_to(path)
    return directory


def write_prefixed_runs(directory: Path, run_count: int) -> Path:
    """Write a sweep as a shell loop does: in one directory, each run with its own prefix and log."""
    directory.mkdir(exist_ok=True)
    for index in range(run_count):
        if (log := directory / f"{index}.out").exists():
            continue
        with TemporaryDirectory(dir=directory) as run_directory:
            freqs, output_lines = [], ""
            for path in sorted(write_run(Path(run_directory), 10, 5, (8, 8), depth=8 + index / 100).glob("*.h5")):
                with h5py.File(path) as file:
                    freqs += file["description"][()].decode().split("freq=")[1:]
                path.rename(directory / f"d{index}-{path.name}")
                output_lines += f"Outputting d{index}-{path.stem}...\n"
        log.write_text(f"freqs:, 1, 0.25, 0.25, 0, 0.07, {', '.join(freqs)}\n{output_lines}")
    return directory


def write_table(path: Path, band_count: int) -> Path:
    """Write Ẽ and Ṽ of three overlapping classes, like those of the woodpile at N = 4."""
    rng = np.random.default_rng(band_count)
    c = rng.choice([0, 2, 3], band_count, p=[0.85, 0.1, 0.05])
    energy = np.minimum(4.0 ** (c - 3) * rng.lognormal(-0.8, 0.5, band_count), 1)
    freq, volume = np.sort(rng.random(band_count)), 0.05 * 2.0**-c * rng.lognormal(0, 0.35, band_count)
    np.savetxt(
        path, np.c_[1 : band_count + 1, freq, energy, volume], "%g", ",", header="band,freq,E_rel,V_rel", comments=""
    )
    return path
