"""Find the runs that are one structure in supercells of different sizes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array, apply_axis_matrices, format_sizes, get_grid_positions, wrap_offset
from confclass.core.structure import Structure

MAX_MEDIUM_DIFFERENCE = 0.05  # Fraction of the contrast around the defect, within which two media are one structure.
SMOOTHING_DIFFERENCE = 0.02  # The same fraction, as subpixel smoothing alone changes it between sizes.
BLUR_PERIODS = 0.15  # Hides how two grids cut an interface, and still resolves a change of radius.
BOUNDARY_PERIODS = 1.0  # Excluded at the boundary of a supercell, where a seam or a second wall may lie.


class RunGeometry(NamedTuple):
    """The properties of a run that determine whether it is comparable with another."""

    structure: Structure
    parities: frozenset[str]
    k_points: frozenset[tuple[float, ...]]  # Empty without a log.
    load_medium: Callable[[], Array | None] = lambda: None


def describe_reference_mismatch(structure: Structure, reference: Structure) -> str | None:
    """Return why `reference` cannot be a smaller supercell of the crystal of `structure`, or None if it can."""
    cells, reference_cells = format_sizes(structure.cells), format_sizes(reference.cells)
    has_grids = reference.grid.shape and structure.grid.shape
    if reference.D != structure.D or (has_grids and reference.letters != structure.letters):
        return f"its {reference_cells} cells repeat along other axes than {cells}"
    if not structure.D or reference.N >= structure.N or np.greater(reference.sizes, structure.sizes).any():
        return f"its {reference_cells} cells are not fewer than {cells}"
    return None


def get_alignment_position(structure: Structure) -> Array:
    """Return the fractional position, shape (axis_count,), at which supercells of different sizes are aligned."""
    position = np.array(structure.slab.centre)
    position[structure.long_axes] = structure.regions[0].centre if structure.regions else structure.grid.origin
    return position


def get_axis_lengths(structure: Structure) -> Array:
    """Return the lengths of the supercell's lattice vectors, shape (axis_count,), in the solver's unit."""
    return np.asarray(np.linalg.norm(structure.grid.get_lattice_vectors(), axis=1))


def compute_medium_difference(first: RunGeometry, second: RunGeometry) -> float:
    """Return the maximum difference of two blurred media where both are defined, as a fraction of their contrast.

    The result is 0 if either medium is unknown.
    """
    first_medium, second_medium = first.load_medium(), second.load_medium()
    if first_medium is None or second_medium is None:
        return 0.0
    lengths = np.array([get_axis_lengths(first.structure), get_axis_lengths(second.structure)])
    period, half_lengths = first.structure.period, lengths.min(0) / 2
    sigmas = np.maximum(BLUR_PERIODS * period, (lengths / [first_medium.shape, second_medium.shape]).max(0))
    margins = BOUNDARY_PERIODS * period * ~np.isclose(*lengths)
    sample_counts = np.maximum(half_lengths - margins, np.minimum(period, half_lengths)) // (2 * sigmas)
    offsets = [np.arange(-count, count + 1) * 2 * sigma for count, sigma in zip(sample_counts, sigmas, strict=True)]
    first_samples = _sample_blurred_medium(first.structure, first_medium, offsets, sigmas)
    second_samples = _sample_blurred_medium(second.structure, second_medium, offsets, sigmas)
    return float(np.abs(first_samples - second_samples).max() / (np.ptp(first_samples) + 1e-9))


def _sample_blurred_medium(structure: Structure, medium: Array, offsets: list[Array], sigmas: Array) -> Array:
    """Return Gaussian averages of `medium` at `offsets` from the alignment position. Both are in the solver's unit."""
    lengths, matrices = get_axis_lengths(structure), []
    for axis, centre in enumerate(get_alignment_position(structure)):
        positions = (get_grid_positions(medium.shape[axis]) - centre) * lengths[axis]
        distances = wrap_offset(positions - offsets[axis][:, None], lengths[axis])
        weights = np.exp(-0.5 * np.minimum((distances / sigmas[axis]) ** 2, 100))
        matrices.append(weights / weights.sum(1, keepdims=True))
    return apply_axis_matrices(medium, matrices)


def _is_larger_across_defects(structure: Structure, reference: Structure) -> bool:
    """Scaling must separate the defects along every axis. Growth along one axis gives another chain of cavities."""
    for axis, (size, reference_size) in enumerate(zip(structure.sizes, reference.sizes, strict=True)):
        direction = tuple(np.eye(structure.D, dtype=int)[axis].tolist())
        if size <= reference_size and any(direction not in region.directions for region in structure.regions):
            return False
    return True


def make_structure_key(structure: Structure) -> tuple[object, ...]:
    """Return a hashable key that is equal for all sizes of one structure."""
    key: list[object] = [structure.D, len(structure.grid.shape), len(structure.signature)]
    if structure.grid.lattice and structure.D:
        key += (structure.frame / np.c_[list(structure.sizes)]).round(2).ravel().tolist()
    if structure.signature:
        key.append(sum(region.c == structure.D for region in structure.regions))
        key += sorted({(region.c, region.directions) for region in structure.regions})
    return tuple(key)


def find_smaller_runs(geometries: Mapping[str, RunGeometry], names: Iterable[str]) -> dict[str, list[str]]:
    """Return, for each run in `names`, one run of each smaller size of its structure, smallest first.

    In a sweep, only the runs with the closest medium count, and of those the ones with the same k-points. Runs without
    a medium are indistinguishable, so a size that occurs twice among them gives an empty list.
    """
    keys = {name: make_structure_key(geometry.structure) for name, geometry in geometries.items()}
    names_by_key = defaultdict(list)
    for name, key in keys.items():
        names_by_key[key].append(name)
    signatures = {
        key: np.array([geometries[name].structure.signature or (0.0,) for name in group])
        for key, group in names_by_key.items()
    }
    smaller_runs = {}
    for name in filter(geometries.__contains__, names):
        geometry, key = geometries[name], keys[name]
        structure = geometry.structure
        signature = structure.signature or (0.0,)
        differences = np.abs(signatures[key] - signature).max(1) / (np.ptp(signature) + 1e-9)
        candidates = {
            other: difference
            for other, difference in zip(names_by_key[key], differences.tolist(), strict=True)
            if difference <= MAX_MEDIUM_DIFFERENCE
            and geometry.parities <= geometries[other].parities
            and describe_reference_mismatch(structure, geometries[other].structure) is None
            and _is_larger_across_defects(structure, geometries[other].structure)
        }
        max_difference = 2 * min(candidates.values(), default=0) + SMOOTHING_DIFFERENCE
        matches = [
            other
            for other in sorted(candidates, key=candidates.__getitem__)
            if candidates[other] <= max_difference
            and compute_medium_difference(geometry, geometries[other]) <= MAX_MEDIUM_DIFFERENCE
        ]
        matches = [other for other in matches if geometries[other].k_points == geometry.k_points] or matches
        by_size = {geometries[other].structure.cells: other for other in reversed(matches)}
        if not structure.signature and len(by_size) < len(matches):
            by_size = {}
        smaller_runs[name] = sorted(by_size.values(), key=lambda other: geometries[other].structure.N)
    return smaller_runs
