"""Solve and label the random structures: python -m synthetic.samples OUTPUT_DIRECTORY"""

import sys
import zlib
from dataclasses import dataclass, fields, replace
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.random import Generator

from synthetic.families import FAMILIES, Scene, draw_defect_crystal
from synthetic.labels import UNKNOWN, compute_depths, compute_ranges, label_by_parts, label_by_twist

SAMPLES_PER_COUNT = 30
COUNTS = {name: count for name, (count, _) in FAMILIES.items()} | {"separable": 7}


@dataclass(frozen=True)
class Sample:
    epsilon: np.ndarray
    lattice_vectors: np.ndarray
    k_points: np.ndarray  # Shape (k_count, d).
    frequencies: np.ndarray  # Shape (k_count, band_count).
    densities: np.ndarray  # Shape (k_count, band_count, *grid shape).
    free_dimensions: np.ndarray  # Of each state: 0 for a point, 1 for a line, 2 for a plane, 3 if extended; or UNKNOWN.


def to_free_dimensions(classes: np.ndarray, dimension: int) -> np.ndarray:
    return np.select([classes == UNKNOWN, classes == 0], [UNKNOWN, 3], dimension - classes)


def draw_k_points(rng: Generator, scene: Scene) -> np.ndarray:
    dimension = scene.epsilon.ndim
    k_points = rng.uniform(0.05, 0.45, (1 + (scene.epsilon.size < 350 and rng.random() < 0.3), dimension))
    if scene.parts and rng.random() < 0.55:
        k_points[:, scene.long_axes] = rng.choice([0, 0, 0.5], (len(k_points), len(scene.long_axes)))
    if scene.binds_ground_state:
        return np.zeros((1, dimension))
    if scene.padding_axis is not None:
        k_points[:, scene.padding_axis] = 0
        k_points[:, : scene.long_axes[0]] = rng.uniform(0.35, 0.5)
    return np.unique(k_points, axis=0)


def solve_scene(rng: Generator, scene: Scene, k_point: np.ndarray, band_count: int) -> tuple[np.ndarray, ...]:
    """Return the frequencies, densities and classes at one k-point."""
    wave, long_axes = scene.wave, scene.long_axes
    frequencies, densities = wave.solve_states(scene.epsilon, k_point, band_count)
    if not scene.parts:
        return frequencies, densities, label_by_twist(wave, scene.epsilon, long_axes, k_point, frequencies, densities)
    if scene.padding_axis is not None:
        return frequencies, densities, label_slab(scene, k_point, frequencies, densities)
    classes = label_by_parts(wave, scene.parts, long_axes, k_point, frequencies, densities)
    if len(long_axes) == 1:  # A tail that is much longer than the supercell cannot be seen in it.
        [twisted] = wave.solve_frequencies(scene.epsilon, [k_point + 0.5 * np.eye(len(k_point))[long_axes[0]]])
        ranges = np.concatenate([compute_ranges(wave, part, k_point, long_axes) for part in scene.parts])
        is_shifted = (
            np.abs(twisted[: len(frequencies)] - frequencies) > -compute_depths(frequencies, ranges) * frequencies
        )
        classes[(classes > 0) & is_shifted] = UNKNOWN
    if scene.isolated is not None:
        overlaps = compute_cavity_overlaps(scene, k_point, densities)
        classes = np.select([overlaps > 0.7, (overlaps > 0.45) & (classes < 2)], [2, UNKNOWN], classes)
    if scene.binds_ground_state:
        classes[0] = len(long_axes)
    return frequencies, densities, classes


def compute_cavity_overlaps(scene: Scene, k_point: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """Return each state's greatest overlap, from 0 to 1, with a mode of the isolated cavity."""
    frequencies, isolated = scene.wave.solve_states(scene.isolated, k_point, len(densities))
    is_bound = label_by_parts(scene.wave, scene.parts[:1], scene.long_axes, k_point, frequencies, isolated) > 0
    return (np.tensordot(np.sqrt(densities), np.sqrt(isolated[is_bound]), [(1, 2), (1, 2)]) ** 2).max(axis=1, initial=0)


def label_slab(scene: Scene, k_point: np.ndarray, frequencies: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """In the gap at the zone's edge, a state in the dielectric is bound and one in the padding is radiation."""
    [host] = scene.parts
    classes = label_by_parts(scene.wave, scene.parts, scene.long_axes, k_point, frequencies, densities)
    corner = np.where(np.isin(range(len(k_point)), scene.long_axes), 0.5, k_point)
    low, high = scene.wave.solve_frequencies(host.epsilon, [corner])[0, :2]
    is_dense = scene.epsilon.max(axis=tuple(range(scene.padding_axis))) > 1
    fractions = densities[..., is_dense].reshape(len(densities), -1).sum(axis=1)
    classes[frequencies > low] = np.where(classes > 0, classes, UNKNOWN)[frequencies > low]
    if scene.long_axes == [0]:
        classes[(frequencies > 1.02 * low) & (frequencies < 0.9 * high) & (fractions > 0.8)] = 1
    classes[(classes > 0) & (fractions < 0.6)] = UNKNOWN
    classes[fractions < 0.3] = 0
    return classes


def draw_scene_sample(rng: Generator, scene: Scene) -> Sample:
    wave, dimension = scene.wave, scene.epsilon.ndim - (scene.padding_axis is not None)
    if scene.parts and scene.repeats == 1 and rng.random() < 0.15:
        noise = np.exp(rng.normal(0, rng.uniform(0.005, 0.05), scene.epsilon.shape))
        scene = replace(scene, epsilon=1 + (scene.epsilon - 1) * noise)
    cell_count = np.prod(scene.epsilon.shape[:dimension]) / wave.points_per_cell**dimension
    band_count = scene.band_count or round(cell_count * rng.choice([1.1, 1.25, 1.5, 1.5, 2.2]) + rng.integers(2, 9))
    k_points = draw_k_points(rng, scene)
    epsilon = np.concatenate([scene.epsilon] * scene.repeats)
    solutions = []
    for k_point in k_points:
        if scene.repeats == 1:
            solutions.append(solve_scene(rng, scene, k_point, band_count))
            continue
        k_point[0] = rng.choice([0, 0.5, k_point[0], k_point[0]])
        folded = [np.r_[(k_point[0] + index) / scene.repeats, k_point[1:]] for index in range(scene.repeats)]
        parts = [solve_scene(rng, scene, k, 2 * band_count) for k in folded]
        frequencies, densities, classes = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(frequencies, kind="stable")[: band_count * scene.repeats]
        densities = np.concatenate([densities[order]] * scene.repeats, axis=1) / scene.repeats
        solutions.append((frequencies[order], densities, classes[order]))
    frequencies, densities, classes = map(np.array, zip(*solutions, strict=True))
    free_dimensions = to_free_dimensions(classes, dimension)
    return Sample(epsilon, wave.get_lattice_vectors(epsilon.shape), k_points, frequencies, densities, free_dimensions)


def combine_chains(chains: list[tuple[np.ndarray, ...]], count: int) -> Sample:
    """Return the products of the states of chains (medium, length, energies, densities, classes). Their classes add."""
    media, lengths, energies, densities, classes = zip(*chains, strict=True)
    total = reduce(np.add.outer, energies)
    indices = np.array(np.unravel_index(np.argsort(total, axis=None, kind="stable")[:count], total.shape))
    products = [reduce(np.multiply.outer, [d[i] for d, i in zip(densities, state, strict=True)]) for state in indices.T]
    factors = np.array([axis_classes[i] for axis_classes, i in zip(classes, indices, strict=True)])
    free_dimensions = to_free_dimensions(
        np.where((factors == UNKNOWN).any(axis=0), UNKNOWN, factors.sum(axis=0)), len(chains)
    )
    medium = reduce(np.add.outer, media)
    frequencies = np.sqrt(total[tuple(indices)])
    k_points = np.full((1, len(chains)), 0.25)
    return Sample(
        medium, np.diag(lengths), k_points, frequencies[None], np.array(products)[None], free_dimensions[None]
    )


def draw_separable(rng: Generator) -> Sample:
    """A sum of chains, in which points, lines and planes lie inside each other's bands."""
    dimension, chains = rng.choice([2, 2, 3]), []
    while len(chains) < dimension:
        scene = draw_defect_crystal(rng, 1)
        size = scene.wave.points_per_cell
        cell_count = len(scene.epsilon) // size
        if cell_count <= (5 if dimension == 3 else 10) and size == 6:
            frequencies, densities, classes = solve_scene(rng, scene, rng.uniform(0.1, 0.4, 1), cell_count + 1)
            chains.append((scene.epsilon, cell_count, frequencies**2, densities.reshape(len(densities), -1), classes))
    return combine_chains(chains, round(np.prod([chain[1] for chain in chains]) * rng.uniform(0.9, 1.3)))


def draw_sample(family: str, index: int) -> Sample:
    """Return sample `index` of `family`. Both together are the seed."""
    rng = np.random.default_rng([zlib.crc32(family.encode()), index])
    while True:
        try:
            sample = draw_scene_sample(rng, FAMILIES[family][1](rng)) if family in FAMILIES else draw_separable(rng)
        except np.linalg.LinAlgError:  # LAPACK's subset solver fails on a rare, highly degenerate matrix.
            continue
        labels = sample.free_dimensions[sample.free_dimensions != UNKNOWN]
        if len(labels) > 2 * (family != "fibre") and ((labels < 3).any() or rng.random() < 0.25):
            return sample


def load_sample(directory: Path, family: str, index: int) -> Sample:
    """Return a sample from the cache in `directory`, which is filled on demand."""
    path = directory / f"{family}-{index}.npz"
    if not path.exists():
        sample = draw_sample(family, index)
        directory.mkdir(parents=True, exist_ok=True)
        arrays = {column.name: getattr(sample, column.name) for column in fields(sample)}
        np.savez(path.with_suffix(".part.npz"), **arrays | {"densities": sample.densities.astype(np.float32)})
        path.with_suffix(".part.npz").rename(path)
    with np.load(path) as file:
        return Sample(*(file[column.name] for column in fields(Sample)))


def list_sample_keys(samples_per_count: int = SAMPLES_PER_COUNT) -> list[tuple[str, int]]:
    return [
        (family, batch * count + index)
        for batch in range(samples_per_count)
        for family, count in COUNTS.items()
        for index in range(count)
    ]


if __name__ == "__main__":
    for key in list_sample_keys():
        load_sample(Path(sys.argv[1]), *key)
