"""Find the point group of the medium around each defect.

Only the defect's neighbourhood is compared, so a hexagonal cavity keeps its symmetry in a rectangular supercell.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import permutations, product

import numpy as np

from confclass.core.grid import Array, apply_axis_matrices, compute_binning_weights, get_grid_positions, wrap_offset
from confclass.core.run import Run
from confclass.core.structure import Region, Structure
from confclass.symmetry.sampling import compute_max_grid_step, interpolate_periodic, smooth_isotropically, to_fractional

SMOOTHING_PERIODS = 0.12  # Standard deviation of the Gaussian that removes the staircase of the grid.
# As a fraction of the medium's contrast. Discretisation gives half of this; a hole displaced by 0.03 periods, more.
MISMATCH_TOLERANCE = 0.07
NEIGHBOURHOOD_PERIODS = 2.5  # Distance beyond the defect within which the medium is compared.
MAX_CENTRE_OFFSET_PERIODS = 0.3  # Between the detected centre of a defect and its centre of symmetry.
SAMPLE_COUNT, SCREENING_SAMPLE_COUNT = 2000, 150  # Points of the final and of the preliminary comparison.
FIT_STEP_PERIODS, FIT_ITERATIONS = 0.01, 4  # Finite-difference step and iteration count of the centre's fit.
MAX_MEDIUM_POINTS = 1_000_000  # A larger medium is binned to this size.
MAX_SITE_COUNT = 8  # With more defects, only their joint symmetry about the origin is tested.
HALL_NUMBERS = range(1, 531)  # The space-group settings in spglib's database.


@dataclass(frozen=True)
class Site:
    """A centre of symmetry and its point group."""

    centre: Array  # [3], Cartesian.
    radius: float  # Of the neighbourhood, along the long axes.
    offsets: Array  # [point, 3]: a uniform sample of the neighbourhood, relative to `centre`.
    operations: Array  # [operation, 3, 3]: orthogonal matrices, including the identity.

    @property
    def rotation_turns(self) -> Array:
        """The angle of each proper rotation divided by 2π; NaN for improper operations."""
        cosine = np.clip((np.trace(self.operations, axis1=1, axis2=2) - 1) / 2, -1, 1)
        return np.where(np.linalg.det(self.operations) > 0, np.arccos(cosine) / (2 * np.pi), np.nan).round(4)

    @property
    def rotation_order(self) -> int:
        """The highest order of a proper rotation."""
        return round(1 / self.rotation_turns[self.rotation_turns > 0].min(initial=1))

    @property
    def is_cubic(self) -> bool:
        """Whether the group has more than one threefold axis."""
        return bool(np.isclose(self.rotation_turns, 1 / 3, atol=1e-3).sum() > 2)

    @property
    def mirror_indices(self) -> Array:
        """The indices of the reflections in `operations`."""
        traces = np.trace(self.operations, axis1=1, axis2=2)
        return np.flatnonzero((np.linalg.det(self.operations) < 0) & np.isclose(traces, 1))

    @property
    def max_multiplicity(self) -> int:
        """3 for a cubic group, 2 for one with an operation of order 3 or more, and otherwise 1."""
        if self.is_cubic:
            return 3
        return 1 if np.allclose(np.trace(self.operations @ self.operations, axis1=1, axis2=2), 3) else 2

    def transform_offsets(self, offsets: Array) -> Array:
        """Return the Cartesian images [operation, point, 3] of the points at `offsets` [point, 3] from the centre."""
        return np.asarray(self.centre + offsets @ self.operations.transpose(0, 2, 1))

    def find_in_plane_operations(self) -> tuple[Array, Array]:
        """Return the indices of the rotations about z and of the mirrors whose plane contains z.

        The rotations are ordered by angle, and the mirrors by the angle between their plane and y = 0.
        """
        preserves_z, turns = np.isclose(self.operations[:, 2, 2], 1), self.rotation_turns
        rotations = np.flatnonzero(preserves_z & (turns > 0))
        mirrors = self.mirror_indices[preserves_z[self.mirror_indices]]
        return rotations[np.argsort(turns[rotations])], mirrors[np.argsort(self.operations[mirrors, 1, 1])]


def find_free_directions(structure: Structure, regions: tuple[Region, ...]) -> Array:
    """Return orthonormal rows [direction, 3] that span the directions in which waves on `regions` propagate."""
    bounded_axes = [*structure.long_axes, *(slab.axis for slab in structure.slabs)]
    single_period_vectors = np.delete(structure.grid.get_lattice_vectors(), bounded_axes, axis=0)
    region_vectors = [np.array(step) @ structure.frame for region in regions for step in region.directions]
    vectors = np.vstack([single_period_vectors, find_uniform_directions(structure), *region_vectors, np.zeros(3)])
    _, singular_values, directions = np.linalg.svd(vectors)
    return np.asarray(directions[: (singular_values > 1e-6 * singular_values[0]).sum()])


def find_uniform_directions(structure: Structure) -> Array:
    """Return orthonormal rows [direction, 3] that span the directions in which the grid has no extent."""
    lattice_vectors = structure.grid.get_lattice_vectors()
    return np.asarray(np.linalg.svd(lattice_vectors)[2][len(lattice_vectors) :])


def find_sites(run: Run) -> list[Site]:
    """Return the centres of symmetry of the run's medium: first that of all defects together, then each defect's."""
    structure = run.structure
    if not structure.D or (medium := run.load_medium()) is None:
        return []
    if medium.size > MAX_MEDIUM_POINTS:
        scale = (MAX_MEDIUM_POINTS / medium.size) ** (1 / medium.ndim)
        weights = [compute_binning_weights(size, max(2, int(size * scale))) for size in medium.shape]
        medium = apply_axis_matrices(medium, weights)
    lattice_vectors = structure.grid.get_lattice_vectors()
    sigma = max(SMOOTHING_PERIODS * structure.period, 1.2 * compute_max_grid_step(lattice_vectors, medium.shape))
    medium = smooth_isotropically((medium - medium.min()) / (np.ptp(medium) or 1), lattice_vectors, sigma)
    candidates = []
    if len(structure.regions) != 1:
        candidates.append(_fit_site(structure, medium, np.full(structure.D, structure.grid.origin), structure.regions))
    if len(structure.regions) <= MAX_SITE_COUNT:
        candidates += [_fit_site(structure, medium, np.array(region.centre), (region,)) for region in structure.regions]
    sites: list[Site] = []
    max_offset = MAX_CENTRE_OFFSET_PERIODS * structure.period
    for site in candidates:
        # A concentric site, such as the guide through a cavity, is redundant unless its group is larger.
        orders = [len(other.operations) for other in sites if np.linalg.norm(other.centre - site.centre) < max_offset]
        if len(site.operations) > max(orders, default=1):
            sites.append(site)
    return sites


def _fit_site(structure: Structure, medium: Array, position: Array, regions: tuple[Region, ...]) -> Site:
    """Return the centre near the fractional `position` about which `medium` has the most symmetry operations."""
    radius = _compute_neighbourhood_radius(structure, position, regions)
    offsets = sample_neighbourhood(structure, radius, 2 * SMOOTHING_PERIODS * structure.period, SAMPLE_COUNT)
    screening_offsets = offsets[:: 1 + len(offsets) // SCREENING_SAMPLE_COUNT]
    most_confining = tuple(region for region in regions if region.c == regions[0].c)
    candidates = _list_candidate_operations(structure, find_free_directions(structure, most_confining))

    def compute_mismatch(centre: Array, operations: Array, samples: Array = screening_offsets) -> Array:
        """Return the change [operation, point] of the medium under each operation."""
        points = np.concatenate([samples[None], samples @ operations.transpose(0, 2, 1)])
        values = interpolate_periodic(medium, to_fractional(structure.grid, centre + points))
        return np.asarray(values[1:] - values[0])

    def create_site(centre: Array) -> Site:
        operations = candidates
        for samples in (screening_offsets, offsets):
            operations = operations[np.abs(compute_mismatch(centre, operations, samples)).max(1) < MISMATCH_TOLERANCE]
        return Site(centre, radius, offsets, operations)

    # Most defects lie on the origin. Any other centre is fitted by Gauss-Newton on the best-matching operations.
    detected_centre = structure.to_cartesian(position)
    origin = structure.to_cartesian(np.full(structure.D, structure.grid.origin))
    max_offset = MAX_CENTRE_OFFSET_PERIODS * structure.period
    is_near_origin = np.linalg.norm(detected_centre - origin) < max_offset
    site = create_site(origin if is_near_origin else detected_centre)
    if len(site.operations) == len(candidates) or (is_near_origin and len(site.operations) > 2):
        return site
    directions = np.linalg.svd(structure.frame)[2][: structure.D]
    steps = FIT_STEP_PERIODS * structure.period * directions
    operations = candidates[np.abs(candidates @ directions.T - directions.T).max((1, 2)) > 1e-7]
    centre = detected_centre
    for _ in range(FIT_ITERATIONS if len(operations) else 0):
        residuals = compute_mismatch(centre, operations)
        is_best = residuals.std(1) <= 1.5 * residuals.std(1).min() + MISMATCH_TOLERANCE / 3
        residuals = residuals[is_best].ravel()
        jacobian = [compute_mismatch(centre + step, operations[is_best]).ravel() - residuals for step in steps]
        centre = centre - np.linalg.lstsq(np.transpose(jacobian), residuals, rcond=0.1)[0] @ steps
    if np.linalg.norm(centre - detected_centre) > max_offset:
        return site
    return max(site, create_site(centre), key=lambda candidate: len(candidate.operations))


def _compute_neighbourhood_radius(structure: Structure, position: Array, regions: tuple[Region, ...]) -> float:
    """Return a radius about `position` that covers `regions` and their neighbourhood, within the supercell."""
    max_radius = 0.95 * 0.5 / np.linalg.norm(np.linalg.pinv(structure.frame), axis=0).max()
    if not regions:
        return float(max_radius)
    samples = np.argwhere(np.any([structure.get_mask(region) for region in regions], axis=0)) / structure.samples - 0.5
    extent = np.linalg.norm(wrap_offset(samples - position) @ structure.frame, axis=1).max(initial=0)
    return float(min(max_radius, extent + NEIGHBOURHOOD_PERIODS * structure.period))


def sample_neighbourhood(structure: Structure, radius: float, min_spacing: float, max_count: int) -> Array:
    """Return at most about `max_count` Cartesian offsets [point, 3], at least `min_spacing` apart.

    They fill a ball of `radius` along the long axes, and the period or the slab's thickness along each other axis.
    """
    spans = np.delete(structure.grid.get_lattice_vectors() * np.c_[list(structure.slab.size)], structure.long_axes, 0)
    lengths = np.r_[np.full(structure.D, 2 * radius), np.linalg.norm(spans, axis=1)]
    spacing = max(min_spacing, (lengths.prod() / max_count) ** (1 / len(lengths)))
    counts = np.maximum(np.ceil(lengths / spacing), 3).astype(int).tolist()
    mesh = np.meshgrid(*(get_grid_positions(count) + 0.3 / count for count in counts))
    fractions = np.stack(mesh, -1).reshape(-1, len(counts))
    directions = np.linalg.svd(structure.frame)[2][: structure.D]
    is_in_ball = np.linalg.norm(fractions[:, : structure.D], axis=1) <= 0.5
    return np.asarray(fractions[is_in_ball] @ np.vstack([2 * radius * directions, spans]))


def _list_candidate_operations(structure: Structure, free_directions: Array) -> Array:
    """Return the operations of Oh and D12h, aligned with the axes or the host, that preserve `free_directions`."""
    vectors = [structure.frame[0], *(host.lattice[0] for host in structure.hosts if host.lattice)]
    orientations = [np.eye(3), *(_create_z_rotation(np.arctan2(vector[1], vector[0])) for vector in vectors)]
    if np.abs(structure.frame[:, 2]).any():  # The prism's axis may then be x or y.
        orientations += [np.eye(3)[list(order)] for order in ((1, 2, 0), (2, 0, 1))]
    operations = np.concatenate(
        [rotation @ _list_cube_and_prism_operations() @ rotation.T for rotation in orientations]
    )
    projector = np.linalg.pinv(structure.frame) @ structure.frame
    operations = operations[np.abs(operations @ free_directions.T - free_directions.T).max((1, 2), initial=0) < 1e-3]
    operations = operations[np.abs(operations @ projector - projector @ operations).max((1, 2)) < 1e-3]
    flattened = operations.reshape(-1, 9)
    is_duplicate = np.tril(flattened @ flattened.T > 3 - 0.003, -1).any(1)  # Within 3 degrees of an earlier one.
    return np.asarray(operations[~is_duplicate])


@cache
def _list_cube_and_prism_operations() -> Array:
    cube = [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1.0, -1.0), repeat=3)]
    mirrors = [np.diag([1, y, z]) for y in (1, -1) for z in (1, -1)]
    return np.array(cube + [_create_z_rotation(np.pi / 6 * step) @ mirror for step in range(12) for mirror in mirrors])


def _create_z_rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def get_schoenflies_symbol(site: Site, long_axis_count: int) -> str | None:
    """Return the symbol of the site's point group: for a structure in the xy plane, of the group in that plane.

    Returns None if the operations are neither a crystallographic group nor one with a twelvefold axis.
    """
    import spglib

    operations = site.operations
    rotations, mirrors = site.find_in_plane_operations()
    if site.rotation_order == 12:  # The highest order that is tested, and not crystallographic.
        return "C12v" if len(site.mirror_indices) > 1 else "C12"
    if long_axis_count < 3 and (len(rotations) or (len(mirrors) and site.rotation_order <= 2)):
        operations = operations[np.isclose(operations[:, 2, 2], 1)]
    integer_operations = _convert_to_lattice_basis(operations)
    if integer_operations is None:
        return None
    # Depending on a process-wide switch, spglib either raises on failure, or warns at every call and returns None.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning), suppress(spglib.SpglibError):
        point_group = spglib.get_pointgroup(integer_operations)
        return _load_schoenflies_symbols().get(point_group[0]) if point_group else None
    return None


def _convert_to_lattice_basis(operations: Array) -> Array | None:
    """Return `operations` as integer matrices, as spglib requires, or None if they preserve no lattice."""
    proper = operations * np.linalg.det(operations)[:, None, None]
    axes = np.linalg.svd(proper - np.eye(3))[2][:, -1]
    for principal, secondary in product(axes, [*axes, *np.eye(3)]):
        normal = np.cross(principal, secondary)
        if np.linalg.norm(normal) < 0.1:
            continue
        normal /= np.linalg.norm(normal)
        first = np.cross(normal, principal)
        for angle in (np.pi / 2, 2 * np.pi / 3):
            basis = np.column_stack([first, np.cos(angle) * first + np.sin(angle) * normal, principal])
            matrices = np.linalg.solve(basis, operations @ basis)
            if np.allclose(matrices, matrices.round(), atol=0.1):
                return np.asarray(matrices.round(), np.intc)
    return None


@cache
def _load_schoenflies_symbols() -> dict[str, str]:
    """Map the Hermann-Mauguin symbol of each crystallographic point group to its Schoenflies symbol."""
    import spglib

    groups = map(spglib.get_spacegroup_type, HALL_NUMBERS)
    return {group.pointgroup_international: group.pointgroup_schoenflies for group in groups if group}
