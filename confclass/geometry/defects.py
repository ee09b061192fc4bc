"""Decompose the medium's deviation from its hosts into planes, lines and points.

A straight plane or line is a deviation that recurs all the way round the supercell. Its own regular profile is
subtracted, and what remains holds the smaller defects.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

import numpy as np

from confclass.core.grid import Array
from confclass.core.structure import Step
from confclass.geometry.hosts import MIN_REGULAR_FRACTION, NOISE_FACTOR, HostSearch
from confclass.geometry.periodic import (
    Component,
    Torus,
    compute_mode,
    filter_maximum,
    find_connected_components,
    list_short_vectors,
    reduce_basis,
)
from confclass.geometry.spectrum import HALO_RADIUS, MAX_BLUR, SAMPLE_SPACING, SAMPLES_PER_ROW, WINDOW_RADIUS

type Orbit = tuple[tuple[Step, ...], Array]

# Lengths are in periods.
MAX_CHAIN_PITCH = 4  # Cavities that follow each other this closely are a coupled-cavity waveguide.
MAX_NARROW_RATIO = 0.45  # A supercell that is this narrow, and no longer than that pitch, is one period of a guide.
MIN_GUIDE_LENGTH = 11.5  # A thin defect that is longer is a guide, even if it has ends.
BODY_LEVEL = 0.4  # Of the local peak of the deviation: the extent of a defect, without the window's width.
CORE_LEVEL = 0.85  # Likewise: its middle, from which distances count.


@dataclass(frozen=True)
class Defect:
    dimension: int
    weights: Array  # The deviation on its samples, and 0 elsewhere.
    core: Array
    directions: tuple[Step, ...] = ()  # Empty for a point, and for a curved line or plane.
    repeats: float = 0.0  # The periods of a straight defect that the supercell holds.


def find_defects(search: HostSearch) -> list[Defect]:
    """Return the defects between the hosts of `search`, those of the highest dimension first."""
    residual = search.deviation.copy()
    straight = list(_find_straight_defects(search, residual))
    walls = np.any([np.zeros(residual.shape), *(defect.weights for defect in straight)], axis=0)
    return sorted([*straight, *_find_irregular_defects(search, residual, walls)], key=lambda defect: -defect.dimension)


def _find_straight_defects(search: HostSearch, residual: Array) -> Iterator[Defect]:
    """Yield the planes, lines and chains, and subtract the regular profile of each from `residual` in place."""
    torus, explained = search.torus, defaultdict[tuple[Step, ...], Array](lambda: np.array(False))
    for orbits, is_chain in _list_orbit_groups(torus):
        unsubtracted = residual.copy()  # Lines may cross, so those of one group are sought among each other.
        for directions, orbit in orbits:
            strength = _measure_recurring(
                search, residual, unsubtracted, explained[directions], directions, orbit, is_chain
            )
            if not strength.any():
                continue
            body = _select_level(torus, strength, BODY_LEVEL)
            repeats = np.linalg.norm(directions @ torus.lattice_vectors, axis=1).prod().round()
            if is_chain:
                strength, repeats = _sweep_along(strength * body, directions[0]), len(orbit)
                body = strength > 0
            for component in find_connected_components(body):
                defect = _make_defect(torus, len(directions), strength * component.mask)
                yield replace(defect, directions=directions, repeats=float(repeats))
            halo = torus.dilate_mask(body, HALO_RADIUS)
            explained[directions] = explained[directions] | halo
            nearby = np.argwhere(halo & (residual > search.min_deviation / 2))
            if len(directions) == 1 and _is_narrow(torus, np.array(directions[0])):
                residual[tuple(nearby.T)] = 0  # One period holds no smaller defect.
            else:
                smoothed = _smooth_along(torus, search.features, orbit, np.linalg.norm(directions, axis=1).max())
                _subtract_regular_profile(residual, smoothed, nearby, orbit)


def _measure_recurring(
    search: HostSearch,
    residual: Array,
    unsubtracted: Array,
    excluded: Array,
    directions: tuple[Step, ...],
    orbit: Array,
    is_chain: bool,
) -> Array:
    """Return the strength of each ridge of `residual` that recurs on its whole `orbit`, and 0 elsewhere."""
    strength = np.zeros(residual.shape)
    # Along a supercell vector, a point's halo does not close on itself, so a line may be much weaker than it.
    is_along_axes = min(search.structure.rows) > 2 and np.abs(directions).sum() == len(directions)
    threshold = max(search.min_deviation, search.halo_fraction * residual.max() / (1 + is_along_axes))
    candidates = np.argwhere((residual > threshold) & ~excluded)
    if not len(candidates):
        return strength
    # A smaller defect may cancel a line's deviation at one sample.
    bridged = filter_maximum(unsubtracted, 1) if is_along_axes else unsubtracted
    members = _select_recurring(bridged, candidates, orbit, threshold)
    if not len(members):
        return strength
    lowest, low, values = np.quantile(unsubtracted.take(members), (0, 1 / 10, 1 / 2), axis=1)
    is_new = np.median(residual.take(members), axis=1) > threshold
    steps = np.eye(residual.ndim, dtype=int) * 2
    for step in (*steps, *-steps):  # It is a ridge, and no flank or valley of other defects.
        adjacent_values = np.roll(residual, step, range(residual.ndim)).flat[members[:, :: 1 + len(orbit) // 50]]
        is_new &= values > (BODY_LEVEL + 1) / 2 * np.median(adjacent_values, axis=1)
    if is_chain:  # Its cavities are equal.
        is_new &= lowest > CORE_LEVEL * residual.take(members).max(axis=1)
    else:  # A long cavity nearly joins its image, but leaves a gap.
        is_new &= low > np.maximum(BODY_LEVEL * values, threshold)
    strength.reshape(-1)[members[is_new]] = low[is_new, None]
    return strength


def _find_irregular_defects(search: HostSearch, residual: Array, walls: Array) -> Iterator[Defect]:
    """Yield the points and the curved defects in `residual`, from which the straight `walls` were subtracted."""
    torus = search.torus
    # The solver's grid beats with the cells more strongly on a line than in the host.
    wall_noise = np.quantile(residual[walls], MIN_REGULAR_FRACTION * 2) if walls.any() else 0
    wall_floor = min(2 * NOISE_FACTOR * wall_noise, BODY_LEVEL * search.halo_fraction * search.deviation.max())
    # A halo lies near its defect, so a weak wall far from a strong guide still counts.
    nearby_peak = np.maximum(filter_maximum(residual, 2 * torus.steps_per_length), residual.max() / 3)
    is_deviant = residual > np.maximum(search.halo_fraction * nearby_peak, max(search.min_deviation, wall_floor))
    body = _select_level(torus, np.where(is_deviant, residual, 0), BODY_LEVEL)
    near_walls = torus.dilate_mask(walls, WINDOW_RADIUS)
    max_beat = residual[walls].max(initial=0) / 3
    for component in find_connected_components(torus.dilate_mask(is_deviant, SAMPLE_SPACING)):
        weights = residual * (body & component.mask)
        if weights.max() <= near_walls.flat[weights.argmax()] * max_beat:  # A beat, or empty.
            continue
        yield (defect := _make_defect(torus, _infer_dimension(search, component, body, walls), weights))
        if defect.dimension == 1:
            yield from _find_bends(search, defect)
            junctions = torus.dilate_mask(defect.weights > 0, WINDOW_RADIUS) & walls
            yield from (_make_defect(torus, 0, part.mask * 1.0) for part in find_connected_components(junctions))


def _list_orbit_groups(torus: Torus) -> Iterator[tuple[list[Orbit], bool]]:
    """Yield the groups of planes, lines and chains to search for in turn, each with whether it is a chain of cavities.

    A member of a group has its directions, and the index offsets (count, D) at which it recurs.
    """
    dimension = len(torus.shape)
    if dimension == 1:
        return
    steps = list_short_vectors(torus.lattice_vectors, 2 if dimension == 2 else 1)
    if min(torus.shape) < 3 * SAMPLES_PER_ROW:  # Among two cells, every two defects lie on some diagonal.
        basis = reduce_basis(torus.lattice_vectors)
        steps = steps[(np.abs(steps @ np.linalg.inv(basis)).sum(axis=1)).round() == 1]
    lengths = np.linalg.norm(steps @ torus.lattice_vectors, axis=1)

    def make_offsets(index: int, count: int = 0) -> Array:
        count = count or int(np.abs(steps[index] * torus.shape).max())
        return np.outer(np.arange(count) / count, steps[index] * torus.shape)

    directions = [tuple(step) for step in steps.tolist()]
    planes: dict[Step, Orbit] = {}
    for first, second in combinations(range(len(steps) if dimension == 3 else 0), 2):
        normal = np.cross(steps[first], steps[second])
        if np.abs(normal).max() == 1 and (key := max(tuple(normal), tuple(-normal))) not in planes:
            grid = make_offsets(first)[:, None] + make_offsets(second)
            planes[key] = (directions[first], directions[second]), np.rint(grid.reshape(-1, 3)).astype(int)
    yield list(planes.values()), False
    lines: list[Orbit] = [
        ((direction,), np.rint(make_offsets(index)).astype(int)) for index, direction in enumerate(directions)
    ]
    yield from [(lines, False)] * 2  # A weak line shows once the strong ones are subtracted.
    for index in range(min(len(steps), 2 * dimension)):
        length = round(lengths[index])
        counts = [
            length // pitch for pitch in range(2, MAX_CHAIN_PITCH + 1) if not length % pitch and length >= 3 * pitch
        ]
        if _is_narrow(torus, steps[index]):
            counts.append(1)
        for count in counts:
            yield [((directions[index],), np.rint(make_offsets(index, count)).astype(int))], True


def _is_narrow(torus: Torus, step: Array) -> bool:
    """Return whether the supercell is one period of a guide along the direction `step`."""
    length = np.linalg.norm(step @ torus.lattice_vectors)
    volume = np.sqrt(np.linalg.det(torus.lattice_vectors @ torus.lattice_vectors.T))
    width = (volume / length) ** (1 / (len(step) - 1))
    return bool(round(length) <= MAX_CHAIN_PITCH and length <= MAX_NARROW_RATIO * width)


def _list_orbit_members(indices: Array, orbit: Array, shape: tuple[int, ...]) -> Array:
    """Return the flat index of each point of the orbit of each of `indices`, shape (len(indices), len(orbit))."""
    members = np.zeros((len(indices), len(orbit)), np.int32)
    for axis, count in enumerate(shape):
        table = ((np.arange(count)[:, None] + orbit[:, axis]) % count * prod(shape[axis + 1 :])).astype(np.int32)
        members += table[indices[:, axis]]
    return members


def _iter_orbits(indices: Array, orbit: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Yield batches of orbits, as from `_list_orbit_members`, that together cover `indices` (count, D)."""
    is_covered = np.zeros(shape, bool)
    while len(indices):
        members = _list_orbit_members(indices[:: 1 + len(indices) * len(orbit) // 2**14], orbit, shape)
        is_covered.flat[members] = True
        indices = indices[~is_covered[tuple(indices.T)]]
        yield members


def _select_recurring(values: Array, indices: Array, orbit: Array, threshold: float) -> Array:
    """Return the members of those orbits through `indices` on which all `values` exceed `threshold`."""
    probes = _list_orbit_members(indices, orbit[:: max(len(orbit) // 7, 1)], values.shape)
    indices = indices[(values.take(probes) > threshold).all(axis=1)]  # Most fail on a few points of the orbit.
    members = np.concatenate([np.zeros((0, len(orbit)), int), *_iter_orbits(indices, orbit, values.shape)])
    return np.asarray(members[(values.take(members) > threshold).all(axis=1)])


def _subtract_regular_profile(residual: Array, features: Array, indices: Array, orbit: Array) -> None:
    """Lower `residual` at `indices` to the deviation of `features` from their commonest values on the orbit."""
    is_long_line = np.linalg.matrix_rank(orbit) == 1 and len(orbit) > MIN_GUIDE_LENGTH * SAMPLES_PER_ROW
    fraction = 1 / 12 if is_long_line else 1 / 4  # A taper may take most of a long guide.
    flat_features, deviation = features.reshape(len(features), -1), np.zeros(residual.shape)
    for members in _iter_orbits(indices, orbit, residual.shape):
        members = members[np.unique(np.sort(members), axis=0, return_index=True)[1]]
        values = flat_features[:, members]
        deviation.flat[members] = np.linalg.norm(values - compute_mode(values, fraction)[..., None], axis=0)
    residual[tuple(indices.T)] = np.minimum(residual, deviation)[tuple(indices.T)]


def _smooth_along(torus: Torus, features: Array, orbit: Array, pitch: float) -> Array:
    """Return `features` averaged along `orbit`, without the ripple that a defect's own `pitch` leaves in them."""
    weights = np.exp(-((torus.measure_offsets(orbit / torus.shape) / (1.2 * MAX_BLUR * pitch)) ** 2) / 2)
    orbit, weights = orbit[weights > 0.01], weights[weights > 0.01]
    axes = range(1, features.ndim)
    return np.asarray(sum(w * np.roll(features, o, axes) for w, o in zip(weights / weights.sum(), orbit, strict=True)))


def _sweep_along(values: Array, direction: Step) -> Array:
    offset = np.multiply(direction, values.shape)
    shifts = np.rint(np.outer(np.arange(np.abs(offset).max()), offset) / np.abs(offset).max()).astype(int)
    return np.asarray(np.max([np.roll(values, shift, range(values.ndim)) for shift in shifts], axis=0))


def _select_level(torus: Torus, values: Array, level: float) -> Array:
    """Return the positive samples that reach `level` times the peak within one period."""
    return np.asarray((values > 0) & (values >= level * filter_maximum(values, torus.steps_per_length)))


def _make_defect(torus: Torus, dimension: int, weights: Array) -> Defect:
    interior = ~torus.dilate_mask(weights == 0, 1)
    return Defect(dimension, weights, _select_level(torus, weights, CORE_LEVEL) | interior)


def _find_bends(search: HostSearch, line: Defect) -> list[Defect]:
    """Return the points at which a curved line continues straight along no lattice direction."""
    torus, features, structure = search.torus, search.features, search.structure
    translations = list_short_vectors(search.basis @ search.spectrum.lattice_vectors) @ search.basis
    offsets = np.rint(translations[:, structure.long_axes] * torus.shape).astype(int)
    mismatches = [
        np.max(
            [
                np.linalg.norm(np.roll(features, sign * o, range(1, features.ndim)) - features, axis=0)
                for sign in (1, -1)
            ],
            axis=0,
        )
        for o in offsets[offsets.any(axis=1)]
    ]
    mismatch = np.min(mismatches, axis=0) * line.core
    is_bent = mismatch > BODY_LEVEL * np.median(line.weights[line.core])
    if is_bent.sum() > line.core.sum() / 2:  # It follows no lattice direction at all.
        return []
    components = find_connected_components(torus.dilate_mask(is_bent, WINDOW_RADIUS))
    return [_make_defect(torus, 0, mismatch * (is_bent & component.mask)) for component in components]


def _get_winding_rank(mask: Array) -> int:
    return max((component.winding_rank for component in find_connected_components(mask)), default=0)


def _infer_dimension(search: HostSearch, component: Component, body: Array, walls: Array) -> int:
    """A defect that is not straight is a wall if it separates hosts, a guide if it has no ends, and else a point."""
    torus, mask = search.torus, component.mask
    dimension = mask.ndim
    if dimension == 1 or min(search.structure.rows) < 3:  # Among two cells, every defect touches its images.
        return 0
    if not (walls & mask).any():
        has_pattern = any(seed.kind != "uniform" for seed in search.seeds)
        sides = [search.vacuum, *(seed.mask for seed in search.seeds)]
        pieces = [piece.mask for piece in find_connected_components(~torus.dilate_mask(body & mask, SAMPLE_SPACING))]
        if has_pattern and sum(any((piece & side).any() for side in sides) for piece in pieces) > 1:
            return dimension - 1
    if torus.dilate_mask(walls, WINDOW_RADIUS)[body & mask].all():  # A modulation of a straight guide.
        return 0
    if rank := _get_winding_rank(body & mask):
        return min(rank, dimension - 1)
    if _get_winding_rank(body & mask | walls) > _get_winding_rank(walls):  # A branch between straight guides.
        return 1
    piece_count = len(list(find_connected_components(body & mask)))  # The halos of an array of cavities merge.
    return int(_measure_length(torus, search.deviation * mask) >= MIN_GUIDE_LENGTH * piece_count)


def _measure_length(torus: Torus, weights: Array) -> float:
    """Return the length of the rod that has the volume and the surface of the ridge `weights`, in periods."""
    vectors, dimension = torus.lattice_vectors, weights.ndim
    slopes = [(np.roll(weights, -1, axis) - np.roll(weights, 1, axis)) * n / 2 for axis, n in enumerate(weights.shape)]
    surface = np.linalg.norm(np.tensordot(np.linalg.pinv(vectors), slopes, 1), axis=0).mean()
    width = 2 * (dimension - 1) * weights.mean() / surface
    volume = weights.mean() / weights.max() * np.sqrt(np.linalg.det(vectors @ vectors.T))
    return float(volume / width ** (dimension - 1))
