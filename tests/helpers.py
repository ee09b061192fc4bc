"""Paths, a command-line runner and synthetic inputs that several test modules share."""

import csv
import io
import json
import os
import subprocess
import sys
from functools import reduce
from itertools import product
from pathlib import Path

import h5py
import numpy as np

import confclass
import separable

ROOT = Path(__file__).resolve().parent.parent
SAMPLE, ZOO = ROOT / "sample_data", ROOT / "tests" / "zoo"
COMMAND = [sys.executable, "-m", "confclass"]


def run_cli(*arguments, code=0, env=None, **options):
    """Run confclass in a subprocess, and assert that it exits with `code` and prints no traceback."""
    environment = {**os.environ, **(env or {})}
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", env=environment, **options
    )
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == code, process.stderr
    return process


def detect_array_structure(medium, lattice=None, **options):
    return confclass.from_arrays([np.ones_like(medium)], [0.1], medium, lattice=lattice, **options).structure


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def read_true_classes(directory):
    return [int(row["c"]) for row in parse_csv((directory / "truth.csv").read_text())]


def pair_woodpile_labels(result):
    """Return (true class, label) for each band of the sample in a frequency window of the infinite crystal."""
    windows = json.loads((ROOT / "benchmarks/corpus/cases/base.json").read_text())["woodpile-24-50"]["windows"]
    return [(c, row["c"]) for row in result.rows() for low, high, c in windows if low <= row["freq"] <= high]


def transform_dataset(path, transform):
    with h5py.File(path, "r+") as file:
        data = transform(file["data"][()])
        del file["data"]
        file["data"] = data


def create_exact_states(depths, cells):
    """Return the densities, frequencies, medium and true classes of a separable lattice of potential wells."""
    potentials, energies, densities = zip(
        *map(separable.solve_chain, cells, depths, separable.TWISTS, strict=False), strict=True
    )
    states = sorted(
        product(*map(range, cells)), key=lambda state: sum(e[i] for e, i in zip(energies, state, strict=True))
    )
    fields = [reduce(np.multiply.outer, [d[i] for d, i in zip(densities, state, strict=True)]) for state in states]
    freqs = [150 + sum(e[i] for e, i in zip(energies, state, strict=True)) for state in states]
    truth = [sum(i == 0 and depth > 0 for i, depth in zip(state, depths, strict=True)) for state in states]
    return fields, freqs, 1 - reduce(np.add.outer, potentials) / separable.WELL_DEPTH, truth


def create_rod_lattice(cells, radii=None, points=8, regular=0.3):
    """Return epsilon for rods of radius `regular`, one at the origin. `radii` overrides the radius by cell index."""
    axes = [n * (np.arange(round(points * n)) / round(points * n) - 0.5) for n in cells]
    grids = np.meshgrid(*axes, indexing="ij")
    sites = [np.round(x) for x in grids]
    radius = np.full(grids[0].shape, regular)
    for cell, cell_radius in (radii or {}).items():
        radius[np.all([(site - i) % n == 0 for site, i, n in zip(sites, cell, cells, strict=True)], axis=0)] = (
            cell_radius
        )
    distance = np.sqrt(sum((x - site) ** 2 for x, site in zip(grids, sites, strict=True)))
    return 1 + 11 * np.clip((radius - distance) * points + 0.5, 0, 1) * (radius > 0)


def write_table(path, energies, volumes):
    lines = [f"{i},{i / 100},{e},{v}" for i, (e, v) in enumerate(zip(energies, volumes, strict=True), start=1)]
    Path(path).write_text("\n".join(["band,freq,E_rel,V_rel", *lines]))
    return path
