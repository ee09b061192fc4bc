"""Project each state's envelope onto profiles: along lattice directions, and outwards from the defects.

A *channel* is something that a propagating wave fills: a host, a plane or a line. All profiles are in units of the
density of a uniform state, and all lengths are in periods.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from confclass.core.grid import Array, apply_axis_matrices, compute_window_weights
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.geometry.corrections import make_torus
from confclass.geometry.periodic import Torus, list_short_vectors, reduce_basis
from confclass.geometry.spectrum import WINDOW_RADIUS

SHELL_COUNT = 9
MAX_DIRECTION_RATIO = 1.5  # Of the longest reciprocal basis vector: it admits the diagonals of a square.
DENSITY_FLOOR = 1e-3  # Less says no more about confinement, and may be the solver's noise.


@dataclass(frozen=True)
class Direction:
    """The mean density on each plane of a family, which is perpendicular to a reciprocal vector of the supercell."""

    normal: Array  # Miller indices of the planes, shape (D,).
    length: float  # The distance after which the planes repeat.
    is_wide: bool  # False for an axis of a skewed basis, across which no tail has room.
    row_count: float  # The host's lattice planes within that distance.
    bin_width: float
    in_crystal: Array  # Whether each bin crosses a patterned host; all do if there is none.
    weights: Array  # The fraction of the samples in each bin.
    values: Array  # Shape (state_count, bin_count).
    raw_values: Array  # Likewise without the window, whose shape depends on the supercell's basis.


@dataclass(frozen=True)
class Channel:
    """The mean density in a channel against the distance from the more confining regions."""

    c: int  # The class of a wave that fills it.
    fraction: float  # Of the samples.
    max_distance: float  # 0 if there is no more confining region.
    cell_count: float  # Of a crystal host, if it filled the supercell; else 0.
    is_uniform: bool
    weights: Array  # The fraction of the channel's samples in each shell.
    values: Array  # Shape (state_count, SHELL_COUNT).
    moments: Array  # Shape (state_count, 3): the means of ρ, ρ² and ln ρ, away from those regions.

    @property
    def radii(self) -> Array:
        return np.linspace(0, self.max_distance, SHELL_COUNT)


@dataclass(frozen=True)
class Profiles:
    directions: list[Direction]  # The first D are the supercell's own axes.
    channels: list[Channel]
    on_regions: Array  # The mean density on each region, shape (state_count, region_count).
    moments: Array  # Shape (state_count, 3), as in a channel, over all samples.
    peak: Array  # The greatest density, and its position in `peak_positions`, shape (state_count, D).
    peak_positions: Array
    slab_fraction: Array  # Of the energy. The profiles are of that part, scaled to a mean of 1.
    undecided_fraction: Array  # Of the energy, in the plateaus that may be a host or a core.


class _Projector:
    """Collects weighted sets of samples as the columns of one sparse matrix."""

    def __init__(self, sample_count: int) -> None:
        self.sample_count, self.column_count = sample_count, 0
        self.entries: list[tuple[Array, Array, Array]] = []

    def add_bins(self, mask: Array, coordinates: Array | float = 0.0, bin_count: int = 1) -> tuple[slice, Array]:
        """Add the means over bins, among which the samples `mask` are shared linearly by `coordinates`.

        Returns:
            The columns, and the fraction of the samples in each bin.
        """
        samples = np.flatnonzero(mask)
        lower, upper_weight = np.divmod(np.broadcast_to(coordinates, mask.shape).ravel()[samples].round(6), 1)
        bins, weights = np.r_[lower, lower + 1].astype(int) % bin_count, np.r_[1 - upper_weight, upper_weight]
        totals = np.bincount(bins, weights, bin_count)
        is_used = weights > 0
        bins, weights = bins[is_used], weights[is_used]
        self.entries.append((weights / totals[bins], np.tile(samples, 2)[is_used], bins + self.column_count))
        self.column_count += bin_count
        return slice(self.column_count - bin_count, self.column_count), totals / max(totals.sum(), 1)

    def build_matrix(self) -> Array:
        from scipy.sparse import csr_array

        weights, samples, columns = map(np.concatenate, zip(*self.entries, strict=True))
        return csr_array((weights.astype(np.float32), (columns, samples)), (self.column_count, self.sample_count))


def measure_profiles(run: Run, group_ids: Array) -> Profiles:
    """Return the profiles of all states. The states of one of `group_ids` are degenerate, and share their mean."""
    structure, torus = run.structure, make_torus(run.structure)
    host_masks = np.array([structure.unpack_mask(host.samples) for host in structure.hosts])
    support, patterned = host_masks.any(axis=0), host_masks[[h.kind != "uniform" for h in structure.hosts]].any(axis=0)
    region_masks = [structure.unpack_mask(region.samples) for region in structure.regions]
    linear, nonlinear = _Projector(support.size), _Projector(support.size)
    nonlinear.add_bins(support)
    direction_bins = []
    for normal, length, is_wide in _list_directions(torus):
        count = int(np.abs(np.sign(normal) * torus.shape).max())
        coordinates = ((torus.positions - torus.offset) @ normal + 0.5 * normal.sum()) * count
        columns, weights = linear.add_bins(support, coordinates, count)
        is_filled = weights > weights.max() / 4  # The other bins lie beyond an open boundary.
        crystal_counts = np.bincount(np.rint(coordinates[patterned]).astype(int) % count, minlength=count)
        in_crystal = (crystal_counts >= crystal_counts.max() / 4)[is_filled]
        weights = weights[is_filled] / weights[is_filled].sum()
        fields = normal, length, is_wide, _count_lattice_planes(structure, normal), length / count, in_crystal, weights
        direction_bins.append((np.r_[columns][is_filled], fields))
    channel_bins = []
    for c, mask, distances, cell_count, is_uniform in _list_channels(structure, torus, region_masks):
        max_distance = float(distances[mask].max()) if np.isfinite(distances).all() else 0.0
        shells = np.minimum(distances / max_distance, 1) * (SHELL_COUNT - 1) if max_distance else SHELL_COUNT - 1.0
        columns, weights = linear.add_bins(mask | (distances <= WINDOW_RADIUS), shells, SHELL_COUNT)
        nonlinear.add_bins(mask & (distances >= min(2 * WINDOW_RADIUS, max_distance / 2)))
        channel_bins.append((columns, (c, mask.sum() / support.sum(), max_distance, cell_count, is_uniform, weights)))
    first_region = linear.column_count
    undecided = structure.unpack_mask(structure.undecided)
    for mask in [*region_masks, undecided]:
        linear.add_bins(mask)

    linear_matrix, nonlinear_matrix = linear.build_matrix(), nonlinear.build_matrix()
    values, raw_values = np.zeros((2, len(run), linear.column_count), np.float32)
    moments = np.zeros((len(run), nonlinear.column_count, 3), np.float32)
    peaks, fractions, peak_indices = np.ones(len(run)), np.zeros(len(run)), np.zeros(len(run), int)
    for rows, pairs in _iter_sampled_densities(run, group_ids):
        densities, raw_values[rows] = pairs[:, 0], (linear_matrix @ pairs[:, 1].T).T
        fractions[rows] = densities.mean(axis=1)
        densities = densities.T / np.maximum(densities[:, support.ravel()].mean(axis=1), 1e-30)
        values[rows] = (linear_matrix @ densities).T
        peaks[rows], peak_indices[rows] = densities.max(axis=0), densities.argmax(axis=0)
        for order, transformed in enumerate((densities, densities**2, np.log(densities + DENSITY_FLOOR))):
            moments[rows, :, order] = (nonlinear_matrix @ transformed).T

    return Profiles(
        [Direction(*fields, values[:, columns], raw_values[:, columns]) for columns, fields in direction_bins],
        [Channel(*fields, values[:, columns], moments[:, i + 1]) for i, (columns, fields) in enumerate(channel_bins)],
        values[:, first_region:-1],
        moments[:, 0],
        peaks,
        torus.positions.reshape(-1, structure.D)[peak_indices],
        fractions,
        values[:, -1] * undecided.sum() / support.sum(),
    )


def _list_directions(torus: Torus) -> Iterator[tuple[Array, float, bool]]:
    """Yield the Miller indices and repeat distance of the axes, and then of the other widely spaced planes.

    The flag says whether the planes are widely spaced, which does not depend on the supercell's basis.
    """
    reciprocal = np.linalg.pinv(torus.lattice_vectors).T
    max_wavenumber = MAX_DIRECTION_RATIO * np.linalg.norm(reduce_basis(reciprocal)[-1] @ reciprocal)
    wide = [n for n in list_short_vectors(reciprocal).tolist() if np.linalg.norm(n @ reciprocal) < max_wavenumber]
    axes = np.eye(len(torus.shape), dtype=int).tolist()
    for normal in axes + [normal for normal in wide if normal not in axes]:
        yield np.array(normal), float(1 / np.linalg.norm(normal @ reciprocal)), normal in wide


def _count_lattice_planes(structure: Structure, normal: Array) -> float:
    """Return the lattice planes of the main host within one repeat of the planes `normal`; 0 without a lattice."""
    if not structure.hosts[0].lattice:
        return 0.0
    phases = np.abs(np.array(structure.hosts[0].lattice) @ np.linalg.pinv(structure.frame) @ normal)
    phases = np.abs(np.r_[phases, np.subtract.outer(phases, phases).ravel()])
    return float(1 / phases[phases > phases.max() / 20].min())


def _list_channels(
    structure: Structure, torus: Torus, region_masks: list[Array]
) -> Iterator[tuple[int, Array, Array, float, bool]]:
    """Yield each channel's class, samples, distances from the more confining regions, cell count and uniformity."""
    for c in (c for c in structure.allowed if c < structure.D):
        smaller = [mask for mask, region in zip(region_masks, structure.regions, strict=True) if region.c > c]
        distances = torus.compute_distances(np.any(smaller, axis=0)) if smaller else np.full(torus.shape, np.inf)
        for host in structure.hosts if c == 0 else ():
            yield c, structure.unpack_mask(host.samples), distances, host.primitive_cells, host.kind == "uniform"
        for mask, region in zip(region_masks, structure.regions, strict=True):
            if region.c == c:
                yield c, mask, distances, 0.0, False


def _iter_sampled_densities(run: Run, group_ids: Array) -> Iterator[tuple[Array, Array]]:
    """Yield rows, and their density inside any slab at each sample: its mean over one lattice row, and over one sample.

    The densities have shape (len(rows), 2, sample_count), and are averaged within each group.
    """
    structure, group_sizes = run.structure, np.bincount(group_ids)
    chunk_size = max(1, 2**21 // int(np.prod(structure.samples)))
    matrices: dict[tuple[int, ...], list[list[Array]]] = {}
    pending: dict[int, tuple[list[int], Array]] = {}
    for all_rows, envelopes in run.iter_envelopes():
        shape = envelopes.shape[1:]
        if shape not in matrices:
            matrices[shape] = [_make_window_matrices(structure, shape, n) for n in (structure.rows, structure.samples)]
        for start in range(0, len(all_rows), chunk_size):
            rows = all_rows[start : start + chunk_size]
            means = [apply_axis_matrices(envelopes[start : start + chunk_size], window) for window in matrices[shape]]
            densities = np.stack(means, axis=1).reshape(len(rows), 2, -1)
            is_single = group_sizes[group_ids[rows]] == 1
            parts = [(rows[is_single], densities[is_single])]
            for row, density in zip(rows[~is_single].tolist(), densities[~is_single], strict=True):
                members, total = pending.pop(group_ids[row], ([], np.zeros_like(density)))
                members, total = [*members, row], total + density
                if len(members) < group_sizes[group_ids[row]]:
                    pending[group_ids[row]] = members, total
                else:
                    parts.append((np.array(members), np.tile(total / len(members), (len(members), 1, 1))))
            rows, densities = map(np.concatenate, zip(*parts, strict=True))
            if len(rows):
                yield rows, densities


def _make_window_matrices(structure: Structure, shape: tuple[int, ...], window_counts: Sequence[float]) -> list[Array]:
    """Return the matrix for each axis of an envelope of `shape`.

    Along each long axis, `window_counts` windows fill the supercell. The others are summed over, inside any slab.
    """
    matrices = [compute_window_weights(n, centre, size) for n, centre, size in zip(shape, *structure.slab, strict=True)]
    for axis, positions, window_count in zip(
        structure.long_axes, structure.get_sample_positions(), window_counts, strict=True
    ):
        width = max(1 / window_count, 1 / len(positions))
        matrices[axis] = compute_window_weights(shape[axis], positions, width) / width
    return [matrix.astype(np.float32) for matrix in matrices]
