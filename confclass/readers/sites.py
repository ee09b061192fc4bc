"""States of a site model, such as a tight-binding Hamiltonian, interpolated onto a grid.

Each site becomes a smooth peak. The grid is commensurate with the crystal, so that equivalent sites get equal weights,
and it is padded with vacuum along open directions, so that opposite surfaces do not touch.
"""

from itertools import combinations, permutations, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid
from confclass.core.medium import Medium
from confclass.readers.base import validate_shape
from confclass.readers.memory import MemoryReader, to_numeric_array

# Lengths are in units of the site spacing.
GRID_STEP = 1 / 3
# By dimension: the radius at which a kernel of height 1 has the volume of one site, so that mode volumes are right.
DENSITY_RADII = {1: 1.0, 2: (np.pi / 2 - 2 / np.pi) ** (-1 / 2), 3: (2 * np.pi / 3 - 4 / np.pi) ** (-1 / 3)}
MEDIUM_RADIUS = 0.65  # Smaller, so that the medium shows each site.
MAX_FLAT_THICKNESS = 2.01  # A thinner open direction, as across a ladder or a bilayer, gets no grid axis.
POSITION_TOLERANCE = 1e-3
PADDING_CELL_COUNT, MIN_PADDING = 3, 4  # The distance between opposite surfaces, in cells and in site spacings.
NEIGHBOUR_COUNT = 100  # The neighbours of a site that are candidates for a translation of the crystal.
MIN_MATCH_FRACTION = 0.45  # A translation must map at least this fraction of the sites onto sites.


class SiteReader(MemoryReader):
    """Reads the arguments of `confclass.from_sites`, which documents them."""

    optical = False

    def __init__(
        self,
        positions: ArrayLike,
        amplitudes: ArrayLike,
        energies: ArrayLike,
        lattice: ArrayLike | None,
        k_points: ArrayLike | None,
        potential: ArrayLike | None,
    ) -> None:
        sites = to_numeric_array(positions, "positions")
        sites = sites[:, None] if sites.ndim == 1 else sites
        if sites.ndim != 2 or not 1 <= sites.shape[1] <= 3:
            raise ConfclassError(f"positions has shape {sites.shape}; expected (site_count, d) with d from 1 to 3")
        periodic_vectors = _validate_lattice(lattice, sites.shape[1])
        super().__init__(to_numeric_array(energies, "energies"))
        self.amplitudes = _validate_amplitudes(amplitudes, np.shape(energies), len(sites))
        self.site_weights = _compute_site_weights(potential, len(sites))
        self.state_grid, self.density_matrix, self.medium_matrix = create_site_grid(sites, periodic_vectors)
        self.site_indices = _find_distinct_rows(sites)[1]
        if k_points is not None:
            k_vectors = to_numeric_array(k_points, "k_points")
            if k_vectors.size != len(self.freqs) * len(periodic_vectors) or not k_vectors.size:
                expected = (len(self.freqs), len(periodic_vectors))
                raise ConfclassError(
                    f"k_points has shape {k_vectors.shape}; expected {expected}, in the basis of lattice"
                )
            cartesian = k_vectors.reshape(len(self.freqs), -1) @ np.linalg.pinv(periodic_vectors).T
            self.set_cartesian_k_vectors(cartesian)

    def compute_density(self, index: int) -> Array:
        return (self.density_matrix @ self._compute_probabilities(index)).reshape(self.state_grid.shape)

    def _compute_probabilities(self, index: int) -> Array:
        return (np.abs(self.amplitudes[index]).astype(float) ** 2).sum(1)

    def compute_participation_ratios(self) -> Array:
        """Return (Σp)² / (n Σp²) of each state over the n sites, which does not depend on the grid or its padding."""
        per_site = (np.bincount(self.site_indices, self._compute_probabilities(i)) for i in range(len(self.states)))
        return np.array([values.mean() ** 2 / ((values**2).mean() or np.nan) for values in per_site])

    def read_medium(self, grid: Grid) -> Medium:
        occupancy = (self.medium_matrix @ self.site_weights).reshape(grid.shape)
        return Medium(1 + 10 * occupancy / occupancy.max())


def _validate_lattice(lattice: ArrayLike | None, dimension: int) -> Array:
    """Return the periodic vectors, with shape (periodic_count, dimension)."""
    vectors = to_numeric_array([] if lattice is None else lattice, "lattice")
    if not vectors.size:
        return np.empty((0, dimension))
    vectors = np.atleast_2d(vectors)
    if vectors.ndim != 2 or vectors.shape[1] != dimension or np.linalg.matrix_rank(vectors) < len(vectors):
        raise ConfclassError(
            f"lattice has shape {vectors.shape}; expected linearly independent rows of {dimension} components, as in "
            "positions. Leave out the row of an open direction"
        )
    return vectors


def _validate_amplitudes(amplitudes: ArrayLike, energy_shape: tuple[int, ...], site_count: int) -> Array:
    """Return the amplitudes with shape (state_count, site_count, orbital_count)."""
    values = to_numeric_array(amplitudes, "amplitudes", allow_complex=True)
    expected = (*energy_shape, site_count)
    if values.shape[: len(expected)] != expected or values.ndim > len(expected) + 1:
        advice = "; transpose the eigenvectors that `eigh` returns" if values.shape == expected[::-1] else ""
        raise ConfclassError(
            f"amplitudes has shape {values.shape}; expected {expected} for these energies and positions, or that with "
            f"a last axis of orbitals{advice}"
        )
    return values.reshape(prod(energy_shape), site_count, -1)


def _compute_site_weights(potential: ArrayLike | None, site_count: int) -> Array:
    """Return the height of each site in the medium: 1 at the highest potential, and 2 at the lowest."""
    values = np.zeros(site_count) if potential is None else to_numeric_array(potential, "potential")
    if values.shape != (site_count,):
        raise ConfclassError(f"potential has shape {values.shape}; expected ({site_count},), one value for each site")
    return 1 + (values.max() - values) / (np.ptp(values) or 1)


def create_site_grid(positions: Array, periodic_vectors: Array) -> tuple[Grid, Any, Any]:
    """Create the grid of a site model, and the matrices that interpolate onto it.

    Args:
        positions: Cartesian, with shape (site_count, d). Orbitals of one site have equal rows.
        periodic_vectors: The periodic supercell vectors, with shape (periodic_count, d).

    Returns:
        The grid, and sparse matrices of shape (grid_point_count, site_count) for the densities and for the medium.
    """
    positions, periodic_vectors = (
        np.pad(rows, ((0, 0), (0, 3 - rows.shape[1]))) for rows in (positions, periodic_vectors)
    )
    positions, open_directions = _flatten_thin_directions(positions, periodic_vectors)
    periodic_count, dimension = len(periodic_vectors), len(periodic_vectors) + len(open_directions)
    sites = _find_distinct_rows(positions)[0]
    spacing = _estimate_spacing(sites, periodic_vectors, 2 * dimension)
    primitive_vectors = _find_primitive_vectors(sites, periodic_vectors, dimension, spacing)
    if primitive_vectors is None:
        open_vectors, cell_counts = spacing * open_directions, np.ones(dimension)
    else:
        open_vectors = _choose_open_vectors(sites, periodic_vectors, primitive_vectors)
        indices = np.vstack([periodic_vectors, open_vectors]) @ np.linalg.pinv(primitive_vectors)
        cell_counts = np.gcd.reduce(np.rint(indices).astype(int), axis=1)

    signs = np.sign(np.take_along_axis(open_vectors, np.abs(open_vectors).argmax(1, keepdims=True), 1))
    basis = np.vstack([periodic_vectors, signs * open_vectors])
    basis_lengths = np.linalg.norm(basis, axis=1)
    steps_per_cell = basis_lengths / cell_counts / (GRID_STEP * spacing)
    step_counts = cell_counts * np.maximum(np.ceil(steps_per_cell - 0.25), 3)
    coordinates = positions @ np.linalg.pinv(basis)
    start, extent = coordinates.min(0), np.ptp(coordinates, axis=0)
    padding = np.maximum(PADDING_CELL_COUNT, MIN_PADDING * spacing / basis_lengths)
    repeat_counts = np.where(np.arange(dimension) < periodic_count, 1, np.ceil(extent + padding - POSITION_TOLERANCE))
    shape = np.rint(repeat_counts * step_counts).astype(int)
    validate_shape(tuple(shape.tolist()))
    start -= np.floor(np.maximum(repeat_counts - extent, 0) / 2 * step_counts + POSITION_TOLERANCE) / step_counts

    supercell = basis * repeat_counts[:, None]
    centre = positions[0] + (start + repeat_counts / 2 - coordinates[0]) @ basis
    order, letters = _match_cartesian_axes(supercell, keep_order=periodic_count == dimension)
    grid = Grid(
        tuple(shape[order].tolist()),
        letters,
        tuple(map(tuple, supercell[order].tolist())),
        open_axes=tuple(axis for axis, row in enumerate(order) if row >= periodic_count),
        offset=tuple(centre.tolist()),
    )
    site_indices = ((coordinates - start) * step_counts)[:, order]
    density_matrix = _create_interpolation_matrix(grid, site_indices, DENSITY_RADII[dimension] * spacing)
    return grid, density_matrix, _create_interpolation_matrix(grid, site_indices, MEDIUM_RADIUS * spacing)


def _find_distinct_rows(positions: Array) -> tuple[Array, Array]:
    """Return the distinct rows of `positions`, up to rounding, and the index of each row among them."""
    keys = np.rint((positions - positions[0]) / (np.ptp(positions, axis=0).max() or 1) * 1e9)
    _, first_rows, indices = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return positions[first_rows], indices


def _create_search_tree(sites: Array, periodic_vectors: Array) -> Any:
    """Return a k-d tree of the sites and of enough periodic images to find the neighbours of each."""
    from scipy.spatial import KDTree

    if not len(periodic_vectors):
        return KDTree(sites)
    reciprocal = np.linalg.pinv(periodic_vectors)
    coordinates = (sites - sites[0]) @ reciprocal
    sites = sites - np.floor(coordinates - coordinates.min(0) + 1e-9) @ periodic_vectors
    # The neighbours of a site in a small supercell lie beyond the adjacent images.
    image_count = 3 if len(sites) < NEIGHBOUR_COUNT else 1
    image_indices = list(product(range(-image_count, image_count + 1), repeat=len(periodic_vectors)))
    shifts = np.array(image_indices) @ periodic_vectors
    shifts = shifts[np.linalg.norm(shifts, axis=1).argsort(kind="stable")]
    return KDTree((shifts[:, None] + sites).reshape(-1, 3))


def _sample_rows(rows: Array, count: int = 200) -> Array:
    """Return at most `count` rows. The sample is random, since a regular one could resonate with the lattice."""
    return rows[np.random.default_rng(0).permutation(len(rows))[:count]]


def _estimate_spacing(sites: Array, periodic_vectors: Array, neighbour_count: int) -> float:
    """Return the median, over the sites, of the mean distance to the `neighbour_count` nearest sites."""
    tree = _create_search_tree(sites, periodic_vectors)
    if tree.n < 2:
        raise ConfclassError("all positions are equal and there is no lattice; a site model needs at least two sites")
    ranks = list(range(2, min(neighbour_count + 1, tree.n) + 1))
    return float(np.median(tree.query(_sample_rows(tree.data[: len(sites)]), ranks)[0].mean(1)))


def _flatten_thin_directions(positions: Array, periodic_vectors: Array) -> tuple[Array, Array]:
    """Project out the open directions with at most three layers.

    Returns:
        The projected positions, and the remaining open directions as orthonormal rows.
    """
    from scipy.linalg import null_space

    complement = null_space(periodic_vectors).T if len(periodic_vectors) else np.eye(3)
    offsets = positions - positions.mean(0)
    directions = np.linalg.eigh(complement @ offsets.T @ offsets @ complement.T)[1].T[::-1] @ complement
    max_thickness = MAX_FLAT_THICKNESS * _estimate_spacing(_find_distinct_rows(positions)[0], periodic_vectors, 2)
    is_thin = np.ptp(offsets @ directions.T, axis=0) <= max_thickness
    if not len(periodic_vectors):
        is_thin[0] = False
    projector = directions[is_thin].T @ directions[is_thin]
    # Of all bases of the remaining directions, take that which is nearest to the Cartesian axes.
    remaining = directions[~is_thin]
    nearest_axes = np.sort(np.argsort(-np.linalg.norm(remaining, axis=0), kind="stable")[: len(remaining)])
    left, _, right = np.linalg.svd(remaining[:, nearest_axes].T)
    return positions - offsets @ projector, left @ right @ remaining


def _find_primitive_vectors(sites: Array, periodic_vectors: Array, dimension: int, spacing: float) -> Array | None:
    """Return the shortest independent translations of the crystal as rows, or None if the sites form no crystal."""
    tree = _create_search_tree(sites, periodic_vectors)
    sites = tree.data[: len(sites)]
    central_sites = sites[np.linalg.norm(sites - sites.mean(0), axis=1).argsort(kind="stable")[:3]]
    neighbours = tree.data[tree.query(central_sites, min(NEIGHBOUR_COUNT, tree.n))[1][:, 1:]]
    candidates = _find_distinct_rows((neighbours - central_sites[:, None]).reshape(-1, 3))[0]
    candidates = candidates[np.linalg.norm(candidates, axis=1).argsort(kind="stable")]
    distances = tree.query(
        _sample_rows(sites) + candidates[:, None], distance_upper_bound=POSITION_TOLERANCE * spacing
    )[0]
    match_fractions = np.isfinite(distances).mean(1)
    vectors = np.empty((0, 3))
    for _ in range(dimension):
        residuals = candidates - candidates @ np.linalg.pinv(vectors) @ vectors
        scores = match_fractions * (np.linalg.norm(residuals, axis=1) > 0.1 * spacing)
        if scores.max() < MIN_MATCH_FRACTION:
            return None
        vectors = np.vstack([vectors, candidates[np.argmax(scores >= 0.85 * scores.max())]])
    indices = periodic_vectors @ np.linalg.pinv(vectors)
    return vectors if np.allclose(indices, np.rint(indices), atol=0.01) else None


def _choose_open_vectors(sites: Array, periodic_vectors: Array, primitive_vectors: Array) -> Array:
    """Return the short translations that complete `periodic_vectors` to the smallest box around the sites."""
    dimension = len(primitive_vectors)
    indices = np.array([index for index in product(range(-2, 3), repeat=dimension) if index > (0,) * dimension])
    candidates = indices[np.gcd.reduce(indices, axis=1) == 1] @ primitive_vectors
    candidates = candidates[np.linalg.norm(candidates, axis=1).argsort(kind="stable")[:13]]

    def compute_box_cost(open_vectors: Array) -> float:
        """Return the product of the box's edge lengths, which penalises both volume and obliqueness."""
        basis = np.vstack([periodic_vectors, open_vectors])
        if np.linalg.matrix_rank(basis, rtol=1e-6) < dimension:
            return np.inf
        extents = np.ptp(sites @ np.linalg.pinv(basis)[:, len(periodic_vectors) :], axis=0)
        return float(np.prod((extents + 0.1) * np.linalg.norm(open_vectors, axis=1)))

    choices = combinations(range(len(candidates)), dimension - len(periodic_vectors))
    return min((candidates[list(rows)] for rows in choices), key=compute_box_cost)


def _match_cartesian_axes(vectors: Array, keep_order: bool) -> tuple[list[int], str]:
    """Return the order of the rows of `vectors` that best follows x, y and z, and the letters of those axes."""
    cosines = np.abs(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)
    choices = (combinations if keep_order else permutations)(range(3), len(vectors))
    axes = max(choices, key=lambda choice: cosines[range(len(vectors)), choice].sum())
    return np.argsort(axes).tolist(), "".join("xyz"[axis] for axis in sorted(axes))


def _create_interpolation_matrix(grid: Grid, site_indices: Array, radius: float) -> Any:
    """Return the sparse matrix [grid point, site] of the kernel cos²(πr / 2 `radius`), with columns that sum to 1.

    `site_indices` has shape (site_count, d): the position of each site in grid steps.
    """
    from scipy.sparse import csc_array

    steps = grid.get_lattice_vectors() / np.array(grid.shape)[:, None] / radius
    half_widths = (np.linalg.norm(np.linalg.pinv(steps), axis=0) + 0.5).astype(int)
    nearest = np.rint(site_indices).astype(int)
    points, sites, weights = [], [], []
    for offset in product(*(range(-width, width + 1) for width in half_widths)):
        distances = np.linalg.norm((nearest + offset - site_indices) @ steps, axis=1)
        inside = np.flatnonzero(distances < 1 - POSITION_TOLERANCE)
        points.append(np.ravel_multi_index(tuple((nearest[inside] + offset).T), grid.shape, mode="wrap"))
        sites.append(inside)
        weights.append(np.cos(np.pi / 2 * distances[inside]) ** 2)
    point, site, weight = map(np.concatenate, (points, sites, weights))
    weight /= np.bincount(site, weight)[site]
    return csc_array((weight, (point, site)), shape=(prod(grid.shape), len(site_indices)))
