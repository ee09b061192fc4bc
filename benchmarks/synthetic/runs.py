"""Present a solved sample as users' runs come: on a finer grid, at any origin, and often with only some bands."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from confclass.core.grid import Grid
from confclass.core.options import Corrections
from confclass.core.run import Run
from confclass.core.states import KPoint, States
from confclass.geometry.detect import detect_structure, make_perfect_crystal
from confclass.geometry.refinement import refine_structure
from synthetic.labels import UNKNOWN
from synthetic.samples import load_sample

WINDOW, HIDDEN = 1, 2  # The variants of a sample other than the plain one.
LATTICE_FAMILIES = ("stack", "guide", "crystal-2d", "crystal-3d", "separable")


def iter_variants(directory: Path, family: str, index: int) -> Iterator[tuple[Run, np.ndarray]]:
    """Yield the runs that one sample gives, each with the true class of its states."""
    variants = [0]
    if index % 3 == 0 or family.startswith("small"):
        variants.append(WINDOW)
    hiding_period = {"stack": 3, "guide": 3, "wall": 2, "junction": 3, "crystal-2d": 6}.get(family)
    if hiding_period and index % hiding_period == 1:
        variants.append(HIDDEN)
    for variant in variants:
        run, free_dimensions = make_run(directory, family, index, variant)
        structure = run.structure
        classes = len(structure.cells) - len(structure.slabs) - free_dimensions
        classes = np.where((classes < 1) | (classes > structure.D), structure.D + 1, classes)
        yield run, np.select([free_dimensions == UNKNOWN, free_dimensions == 3], [UNKNOWN, 0], classes)


def make_run(directory: Path, family: str, index: int, variant: int = 0) -> tuple[Run, np.ndarray]:
    """Return a run, and the free dimensions of each of its states.

    The variant WINDOW has a few bands only. In HIDDEN the medium shows no defect, as when only a magnetic bias or an
    on-site energy differs.
    """
    sample = load_sample(directory, family, index)
    rng = np.random.default_rng([zlib.crc32(family.encode()), index, variant, 1])
    medium, densities, labels, frequencies = (
        sample.epsilon,
        sample.densities,
        sample.free_dimensions,
        sample.frequencies,
    )
    dimension, band_count = medium.ndim, labels.shape[1]
    lengths = np.linalg.norm(sample.lattice_vectors, axis=1)
    shift = rng.integers(medium.shape)
    medium, densities = np.roll(medium, shift, range(dimension)), np.roll(densities, shift, range(2, 2 + dimension))
    if (medium.shape / lengths).min() < 5.5:
        medium = np.roll(np.kron(medium, np.ones((3,) * dimension)), -1, range(dimension))

    first, last = 0, band_count
    confined = np.flatnonzero(((labels != UNKNOWN) & (labels < 3)).any(axis=0))
    if variant == WINDOW:
        centre, radius = (
            rng.choice(confined if len(confined) and rng.random() < 0.6 else band_count),
            rng.choice([0, 1, 3, 6, 10]),
        )
        centre *= rng.random() > 0.12  # The lowest bands alone are a common first trial.
        first, last = max(centre - rng.integers(radius + 1), 0), min(centre + 1 + rng.integers(radius + 1), band_count)
    elif len(confined) and rng.random() < 0.3:
        last = min(rng.choice(confined) + rng.integers(1, 8), band_count)
    bands = np.arange(first, last) + 1 - first * (rng.random() < 0.7)
    densities, labels, frequencies = (values[:, first:last] for values in (densities, labels, frequencies))
    if rng.random() < (0.3 if family.startswith("small") else 0.06):  # As from files that hold no frequencies.
        frequencies = np.full_like(frequencies, np.nan)
    envelopes = densities.reshape(-1, *densities.shape[2:])
    flat = envelopes.reshape(len(envelopes), -1)
    parity, ones = "yodd" if dimension > 1 and rng.random() < 0.1 else "", np.ones(len(flat))
    k_indices = np.repeat(np.arange(len(frequencies)) + 1, len(bands))
    volumes = flat.mean(axis=1) / flat.max(axis=1)
    states = States(
        np.full(len(flat), parity),
        k_indices,
        np.tile(bands, len(frequencies)),
        frequencies.ravel(),
        ones,
        volumes,
        ones,
    )
    is_guided = family in ("fibre", "cladding")  # The wave travels along an axis that the grid lacks.
    spectrum = tuple(
        KPoint(parity, k + 1, tuple(np.r_[vector, np.zeros(3 - dimension) + is_guided]), ())
        for k, vector in enumerate(sample.k_points)
    )
    lattice = tuple(map(tuple, np.pad(sample.lattice_vectors, ((0, 0), (0, 3 - dimension)))))
    grid = Grid(medium.shape, "xyz"[:dimension], lattice)
    lacks_medium = not variant and family in LATTICE_FAMILIES and rng.random() < 0.08
    corrections = Corrections(cells=tuple(lengths.round().tolist()) if lacks_medium else None)
    structure = detect_structure(grid, None if lacks_medium else medium, corrections)
    if variant == HIDDEN and {host.kind for host in structure.hosts} == {"crystal"} and not structure.slabs:
        structure = make_perfect_crystal(grid, np.array(structure.cells))
    elif variant == HIDDEN:
        labels = np.full_like(labels, UNKNOWN)
    run = Run(
        f"{family}-{index}", structure, states, lambda rows: iter([(rows, envelopes[rows])]), spectrum, optical=False
    )
    return replace(run, structure=refine_structure(run, corrections)), labels.ravel()
