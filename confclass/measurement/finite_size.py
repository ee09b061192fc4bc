"""Estimate a bound state's frequency shift relative to an infinite crystal, from its tail at the supercell's boundary.

A supercell is a lattice of defects. To first order, the image at R adds t_R cos(k·R) to the frequency, where the
coupling t_R is the flux between the two tails. That flux is proportional to the energy in the weakest cross-section
between the defect and its image. docs/study.md gives the method and its accuracy.
"""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, Self

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array, apply_axis_matrices, compute_window_weights, get_grid_positions
from confclass.core.run import Run
from confclass.core.structure import Step, Structure
from confclass.core.table import Table
from confclass.measurement.envelope import compute_box_weights
from confclass.symmetry.degeneracy import (
    EQUAL_FREQUENCY_TOLERANCE,
    average_within_groups,
    compute_frequency_scale,
    group_degenerate_states,
)

# Chosen on the tuning set of benchmarks/study.
COUPLING_COEFFICIENT = 0.36  # Relative shift by a pair of images, per energy fraction in one row between them.
STAGGERED_FACTOR = 0.7  # For a host with staggered rows, in which the tail oscillates.
LAYERED_FACTOR = 2.3  # For a stack of layers, in which the tails can cancel over a whole row.
RESIDUAL_SHIFT_FRACTION = 0.15  # Where cos(k·R) is zero: from more distant images and the second order.
FREQUENCY_PRECISION = 5e-6  # Relative. MPB prints six digits.
# Relative discretisation error times the squared grid points per row: with a whole number of points per cell, and
# without, when each supercell size samples the cell differently.
COMMENSURATE_GRID_ERROR, INCOMMENSURATE_GRID_ERROR = 5e-3, 5e-2


@dataclass(frozen=True)
class Tails(Table):
    """The coupling of each state to its periodic images. Values are NaN for an extended state."""

    freq_error: Annotated[
        Array,
        Column("c/a", "Estimated difference between a confined state's frequency and that in an infinite crystal"),
    ]
    max_shift: Array  # [state, grid axis]: the shift by the images along each axis, if they were in phase.
    log_decay_per_cell: Array  # [state, grid axis]: the decrease of ln(max_shift) with each further cell.
    phase_factor: Array  # cos(k·R) if one pair of images determines the shift, as for a guide in 2D; otherwise 1.


def measure_tails(run: Run, axes_by_state: Array) -> Tails:
    """Estimate the finite-size shifts. `axes_by_state` [state] is the `confined_axes` column: "" if extended."""
    structure, freq = run.structure, run.states.freq
    shape = (len(run), len(structure.cells))
    tails = Tails(np.full(len(run), np.nan), np.full(shape, np.nan), np.full(shape, np.nan), np.ones(len(run)))
    bound_rows = np.flatnonzero((axes_by_state != "") & np.isfinite(freq))
    if not len(bound_rows):
        return tails
    normals_by_axes = {axes: _find_plane_normals(structure, axes) for axes in set(axes_by_state[bound_rows].tolist())}
    all_normals = sorted({normal for normals in normals_by_axes.values() for normal in normals})
    max_fraction, min_fraction = _measure_cross_sections(run, bound_rows, all_normals)
    freq_scale = compute_frequency_scale(run)
    for axes, normals in normals_by_axes.items():
        rows = bound_rows[axes_by_state[bound_rows] == axes]
        selection = np.ix_(rows, np.array([all_normals.index(normal) for normal in normals]))
        images = PeriodicImages.from_normals(structure, normals)
        log_contrast = np.log(max_fraction[selection] / min_fraction[selection])
        midpoint_fractions = images.estimate_midpoint_fractions(max_fraction[selection], log_contrast)
        shifts = _get_coupling_coefficient(structure) * freq_scale[rows, None] * midpoint_fractions
        phase_factors = np.nan_to_num(np.cos(2 * np.pi * images.compute_phases(run, rows)), nan=1)
        tails.freq_error[rows] = (shifts * np.hypot(phase_factors, RESIDUAL_SHIFT_FRACTION)).sum(1)
        tails.freq_error[rows] += estimate_solver_noise(structure) * freq_scale[rows]
        tails.phase_factor[rows] = phase_factors[:, 0] if len(normals) == 1 else 1
        crosses_axis = images.steps @ images.normals != 0
        tails.max_shift[rows] = shifts @ (crosses_axis / crosses_axis.sum(1, keepdims=True))
        weights = np.abs(images.normals)
        tails.log_decay_per_cell[rows] = log_contrast @ weights / np.maximum(weights.sum(0), 1) / structure.cells
    return tails


def estimate_solver_noise(structure: Structure) -> float:
    """Return the relative frequency difference that discretisation leaves between two arbitrarily large supercells."""
    point_counts = np.array(structure.grid.shape)[structure.long_axes]
    points_per_cell = point_counts / structure.sizes
    is_commensurate = np.allclose(points_per_cell, points_per_cell.round(), rtol=0, atol=0.02)
    grid_error = COMMENSURATE_GRID_ERROR if is_commensurate else INCOMMENSURATE_GRID_ERROR
    return float(FREQUENCY_PRECISION + grid_error / (point_counts / structure.rows).min(initial=np.inf) ** 2)


def list_half_neighbour_steps(dimension: int) -> Array:
    """Return the steps [neighbour, dimension] to the adjacent cells, one of each opposite pair."""
    return np.array(list(product((1, 0, -1), repeat=dimension))[: 3**dimension // 2])


def find_conserved_translations(structure: Structure, axes: str) -> Array:
    """Return the Cartesian supercell translations [translation, 3] along which a state propagates.

    `axes` is the state's `confined_axes`: "" if it is extended. The padding of a slab is excluded.
    """
    axis_count = len(structure.cells)
    normals = np.array(_find_plane_normals(structure, axes)).reshape(-1, axis_count)
    steps = _find_integer_normals(normals, axis_count - len(normals))
    return np.asarray(steps.reshape(-1, axis_count) @ structure.grid.get_lattice_vectors())


def _get_coupling_coefficient(structure: Structure) -> float:
    if len(structure.cells) == 1:
        return COUPLING_COEFFICIENT * LAYERED_FACTOR
    lattice = next((np.array(host.lattice) for host in structure.hosts if host.lattice), np.eye(1))
    unit_vectors = lattice / np.linalg.norm(lattice, axis=1, keepdims=True)
    is_orthogonal = np.allclose(unit_vectors @ unit_vectors.T, np.eye(len(lattice)), atol=0.1)
    return COUPLING_COEFFICIENT * (1 if is_orthogonal else STAGGERED_FACTOR)


def _find_plane_normals(structure: Structure, axes: str) -> tuple[Step, ...]:
    """Return the Miller indices of the planes that separate a state with `confined_axes == axes` from its images."""
    normals = np.eye(structure.D, dtype=int)
    if set(axes) <= set(structure.letters):
        normals = normals[np.array([letter in axes for letter in structure.letters], bool)]
    else:
        # No plane need separate a curved guide from its images, so it keeps all axes and gets a large error.
        for region in structure.regions:
            if region.directions and structure.format_confined_axes(region) == axes:
                normals = _find_integer_normals(np.array(region.directions), region.c)
                break
    identity = np.eye(len(structure.cells), dtype=int)
    padding_normals = identity[[slab.axis for slab in structure.slabs]]
    return tuple(map(tuple, np.r_[normals @ identity[structure.long_axes], padding_normals].tolist()))


def _find_integer_normals(directions: Array, count: int) -> Array:
    """Return the `count` shortest independent integer vectors orthogonal to the rows of `directions`."""
    max_index = int(np.abs(directions).max(initial=1)) ** len(directions)
    candidates = product(range(max_index, -max_index - 1, -1), repeat=directions.shape[1])
    normals: list[Step] = []
    for candidate in sorted(candidates, key=lambda indices: np.abs(indices).sum())[1:]:
        if not (directions @ candidate).any() and np.linalg.matrix_rank([*normals, candidate]) > len(normals):
            normals.append(candidate)
    return np.array(normals[:count])


def _measure_cross_sections(run: Run, rows: Array, normals: list[Step]) -> tuple[Array, Array]:
    """Return the maximum and minimum [state, normal] of the energy fraction in one lattice row, for `rows`."""
    profiles: dict[Step, Array] = {}
    group_ids = group_degenerate_states(run, EQUAL_FREQUENCY_TOLERANCE)
    for batch_rows, envelopes in run.iter_envelopes(np.flatnonzero(np.isin(group_ids, group_ids[rows]))):
        for normal in normals:
            fractions = _compute_row_fractions(run.structure, envelopes, normal)
            if normal not in profiles:
                profiles[normal] = np.zeros((len(run), fractions.shape[1]), np.float32)
            profiles[normal][batch_rows] = fractions
    means = [average_within_groups(profiles[normal], group_ids).astype(float) + 1e-30 for normal in normals]
    return np.transpose([mean.max(1) for mean in means]), np.transpose([mean.min(1) for mean in means])


def _compute_row_fractions(structure: Structure, envelopes: Array, normal: Step) -> Array:
    """Return the energy fraction [state, position along `normal`] in one lattice row about each position."""
    shape, crossed_axes = envelopes.shape[1:], np.flatnonzero(normal)
    # The radiation of a slab into its padding is excluded from the in-plane tail.
    weights = [
        (np.eye(slab_weights.size) if axis in crossed_axes else slab_weights).astype(np.float32)
        for axis, slab_weights in enumerate(compute_box_weights(shape, structure.slab))
    ]
    projected = apply_axis_matrices(envelopes, weights).reshape(len(envelopes), -1)
    mesh = np.meshgrid(*(normal[axis] * get_grid_positions(shape[axis]) for axis in crossed_axes), indexing="ij")
    bin_count = max(shape[axis] for axis in crossed_axes)
    bin_indices = np.round((np.ravel(sum(mesh)) + 0.5) * bin_count).astype(int) % bin_count
    sums = np.zeros((bin_count, len(envelopes)))
    np.add.at(sums, bin_indices, projected.T)
    row_counts = np.linalg.norm(structure.grid.get_lattice_vectors(), axis=1) / structure.period
    row_counts[structure.long_axes] = structure.rows
    row_count = row_counts[crossed_axes].max()
    window = compute_window_weights(bin_count, get_grid_positions(bin_count), 1 / row_count)
    means = window @ sums / (window @ np.bincount(bin_indices, minlength=bin_count))[:, None]
    return np.asarray(means.T * len(bin_indices) / row_count)


@dataclass(frozen=True)
class PeriodicImages:
    """The nearest periodic images of a defect, one of each opposite pair."""

    normals: Array  # [normal, grid axis]: Miller indices.
    steps: Array  # [image, normal]: the number of planes of each normal between the defect and the image.
    offsets: Array  # [image, 3]: Cartesian, perpendicular to the defect.
    spacings: Array  # [normal]: the distance between planes.

    @classmethod
    def from_normals(cls, structure: Structure, normals: tuple[Step, ...]) -> Self:
        """Create the images that lie beyond the planes with Miller indices `normals`."""
        reciprocal = np.array(normals) @ np.linalg.pinv(structure.grid.get_lattice_vectors()).T
        steps = list_half_neighbour_steps(len(normals))
        offsets = steps @ np.linalg.pinv(reciprocal).T
        return cls(np.array(normals), steps, offsets, 1 / np.linalg.norm(reciprocal, axis=1))

    def estimate_midpoint_fractions(self, max_fraction: Array, log_contrast: Array) -> Array:
        """Return the energy fraction [state, image] in the row half way to each image, for an exponential tail.

        `max_fraction` [state, normal] is the fraction in the strongest row, and `log_contrast` the logarithm of its
        ratio to the weakest.
        """
        weights = (self.steps * self.spacings) ** 2
        weights = (weights / weights.sum(1, keepdims=True)).T
        log_decay = np.sqrt((log_contrast / self.spacings) ** 2 @ weights) * np.linalg.norm(self.offsets, axis=1)
        fractions = np.exp(np.log(max_fraction) @ weights - log_decay)
        # One cross-section contains the tails towards all images beyond it: two equal ones in a triangular lattice.
        contributions = fractions[:, :, None] * (self.steps != 0)
        return np.asarray(fractions / ((contributions.sum(1) / contributions.max(1)) @ weights))

    def compute_phases(self, run: Run, rows: Array) -> Array:
        """Return k·R / 2π [state, image] for `rows`, or NaN where it is unknown."""
        structure = run.structure
        lattice_vectors = structure.grid.get_lattice_vectors()
        phases = run.cartesian_k_vectors[rows] @ self.offsets.T
        # Along a guide of several periods the zone is folded, so the phase of staggered images is undetermined.
        guide_vectors = lattice_vectors[[axis for axis in structure.long_axes if not self.normals[:, axis].any()]]
        is_oblique = np.abs(self.normals).sum() > len(self.normals)
        is_staggered = not np.allclose(guide_vectors @ lattice_vectors[self.normals.any(0)].T, 0, atol=1e-4)
        return np.asarray(np.full_like(phases, np.nan) if is_oblique or is_staggered else phases)
