"""A fast mock of MPB, which writes the same files in the same order, and the same log."""

import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np

import separable

FILE_INTERVAL_NS = 10**7
TICKS_BETWEEN_SOLVES = 100
_timestamps_ns = count(1_700_000_000 * 10**9, FILE_INTERVAL_NS)


def advance_mtime(path):
    """Give `path` a modification time after that of every file that this module has written."""
    timestamp_ns = next(_timestamps_ns)
    os.utime(path, ns=(timestamp_ns, timestamp_ns))


def write_solve(
    directory, depth=9, cells=5, bands=5, ks=1, parity="tm", log="mpb.out", append=False, part=None,
    prefix="c-", twist=0.2, epsilon=True, kind="dpwr",
):  # fmt: skip
    """Write a chain of wells, whose band 1 is bound unless `depth` is 0. `part` lists the k-points of one job."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    for _ in range(TICKS_BETWEEN_SOLVES):
        next(_timestamps_ns)
    medium = 1 - separable.solve_chain(cells, depth, 0)[0] / separable.WELL_DEPTH
    lines = ["command-line param: k-split-num=2"] if part else []
    lines += [
        f"command-line param: depth={depth}",
        f"Computing {bands} bands with 1.000000e-07 tolerance.",
        f"Grid size is {len(medium)} x 1 x 1.",
        f"Lattice vectors:\n     ({cells}, 0, 0)\n     (0, 1, 0)\n     (0, 0, 1)",
        f"{ks} k-points:",
    ]
    if epsilon and (not part or 1 in part):
        separable.write_field(directory / f"{prefix}epsilon.h5", medium, "dielectric function, epsilon", [cells])
        advance_mtime(directory / f"{prefix}epsilon.h5")
        lines += [f"epsilon: 1-2, mean {medium.mean():g}, harm. mean 1", f"Outputting {prefix}epsilon..."]
    for k in part or range(1, ks + 1):
        k_vector = twist + 0.1 * (k - 1)
        _, energies, densities = separable.solve_chain(cells, depth, k_vector)
        freqs = np.sqrt(energies[:bands] + 60 + (parity == "te")) / 20
        lines.append(f"{parity}freqs:, {k}, {k_vector:g}, 0, 0, 0.1, {', '.join(f'{freq:g}' for freq in freqs)}")
        for band, (freq, density) in enumerate(zip(freqs, densities, strict=False), start=1):
            name = f"{prefix}{kind}.k{k:02d}.b{band:02d}.{parity}"
            description = f"D field energy density, kpoint {k}, band {band}, freq={freq:g}"
            separable.write_field(directory / f"{name}.h5", density / density.mean() / cells, description, [cells])
            advance_mtime(directory / f"{name}.h5")
            lines.append(f"Outputting {name}...")
    if log:
        with (directory / log).open("a" if append else "w") as stream:
            stream.write("\n".join([*lines, "total elapsed time for run: 0 seconds.\n"]))
        advance_mtime(directory / log)
    return directory


def shuffle_mtimes(directory, seed=0):
    """Set the modification times as a copy in random order would."""
    for path in np.random.default_rng(seed).permutation(sorted(Path(directory).iterdir())):
        advance_mtime(path)


def copy_with_mtimes(source, target):
    """Copy a directory as `cp -a` does."""
    return shutil.copytree(source, target, symlinks=True)
