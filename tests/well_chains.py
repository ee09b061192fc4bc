"""Runs for the tests of studies: exactly solvable sums of one chain of wells along each axis, and copies of MPB's."""

import shutil
from functools import reduce
from pathlib import Path

import numpy as np

import confclass
from helpers import ZOO

WELL_DEPTH = 25.0


def solve_chain(cell_count, extra_depths, k, resolution):
    """Return the potential, energies and densities of the lowest band. `extra_depths` deepens wells by position."""
    x = np.arange(cell_count * resolution) / resolution - cell_count / 2
    depths = WELL_DEPTH + sum(depth * (np.abs(x - position) < 0.5) for position, depth in extra_depths.items())
    potential = -(np.cos(np.pi * x) ** 2) * depths
    hopping = np.roll(np.eye(x.size), 1, axis=1) * np.exp(2j * np.pi * k / x.size) * resolution**2
    energies, states = np.linalg.eigh(np.diag(potential + 2 * resolution**2) - hopping - hopping.conj().T)
    return potential, energies[:cell_count] + WELL_DEPTH, np.abs(states[:, :cell_count].T) ** 2


def convert_to_frequency(energy):
    return np.sqrt(energy) / (2 * np.pi)


def create_run(name, cells, *extra_depths, k_points=((0, 0, 0),), resolution=12):
    """Return a run in memory, with one mapping of `extra_depths` for each axis."""
    densities, freqs = [], []
    for k in k_points:
        chains = [solve_chain(*arguments, resolution) for arguments in zip(cells, extra_depths, k, strict=False)]
        potentials, energies, factors = zip(*chains, strict=True)
        total_energies = reduce(np.add.outer, energies)
        for indices in np.transpose(np.unravel_index(np.argsort(total_energies, None), total_energies.shape)):
            densities.append(reduce(np.multiply.outer, [f[i] for f, i in zip(factors, indices, strict=True)]))
        freqs.append(convert_to_frequency(np.sort(total_energies, None)))
    medium = 1 - reduce(np.add.outer, potentials) / WELL_DEPTH
    return confclass.from_arrays(densities, freqs, medium, lattice=np.diag(cells), k_points=k_points, name=name)


def compute_infinite_frequency(*extra_depths, resolution=12):
    """Return the frequency of the cavity mode in an infinite crystal, with one extra depth for each axis."""
    return convert_to_frequency(sum(solve_chain(31, {0: depth}, 0.25, resolution)[1][0] for depth in extra_depths))


def run_study(runs, **options):
    return confclass.study(*runs, **options)[0]


def copy_run(name, **parameters):
    """Copy real MPB output to sweep/NAME, and add `parameters` to its log."""
    log = shutil.copytree(ZOO / "scheme-tm", Path("sweep", name)) / "mpb.out"
    log.write_text(
        "".join(f"command-line param: {key}={value}\n" for key, value in parameters.items()) + log.read_text()
    )
