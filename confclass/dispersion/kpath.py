"""The position of each state on the path through the Brillouin zone."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from confclass.core.grid import Array, wrap_offset
from confclass.core.run import Run
from confclass.core.table import compute_group_means
from confclass.symmetry.point_group import find_free_directions

MIN_COLLINEAR_COSINE = 0.999  # Between two steps of one straight leg, given the six digits of a log.


@dataclass(frozen=True)
class KPath:
    """The k-path of one parity. k is Cartesian, in units of 2π/a, without its components across the guide."""

    steps: list[Array]  # The rows of `run.states` at each k-point.
    vectors: Array  # Shape (step_count, 3); NaN if the k-vectors are unknown.
    coordinates: Array  # Per step: k along a straight path, the arc length along a bent one, or else the k index.
    tangents: Array  # Shape (step_count, 3): the unit vector along which `coordinates` increases.
    corners: Array  # The indices of the steps at which the path changes direction.

    @property
    def has_vectors(self) -> bool:
        return not np.isnan(self.vectors).any()

    def get_legs(self) -> list[slice]:
        """Return the steps of each straight leg. Adjacent legs share the step at their corner."""
        return [slice(first, last + 1) for first, last in pairwise([0, *self.corners.tolist(), len(self.steps) - 1])]


def is_frequency_sweep(steps: list[Array], k: Array) -> bool:
    """Return whether `steps` come from `find-k`, which steps in frequency and solves for the `k` of each band."""
    return any(np.ptp(k[rows]) > 1e-6 for rows in steps)


def get_step_indices(steps: list[Array]) -> Array:
    """Return the index of the step of each row in `np.concatenate(steps)`."""
    return np.repeat(np.arange(len(steps)), [len(rows) for rows in steps])


def build_k_paths(run: Run) -> tuple[dict[str, KPath], Array]:
    """Return the path of each parity, and each state's coordinate on its path, with shape (state_count,).

    The states of one step share a coordinate, except after `find-k`, which gives each band its projection k.
    """
    full_k, directions = run.cartesian_k_vectors, find_free_directions(run.structure, run.structure.regions)
    guided_k = full_k @ directions.T @ directions if len(directions) else full_k
    paths, coordinates, all_steps = {}, np.zeros(len(run)), run.states.split_by_k_point()
    for parity in np.unique(run.states.parity).tolist():
        steps = [rows for rows in all_steps if run.states.parity[rows[0]] == parity]
        rows, step_indices = np.concatenate(steps), get_step_indices(steps)
        varies_along_guide = np.ptp(guided_k[rows], axis=0).max() > 1e-6
        k = (guided_k if len(steps) == 1 or varies_along_guide else full_k)[rows]
        path = paths[parity] = _build_path(steps, compute_group_means(k, step_indices, len(steps)), run.states.k)
        offsets = ((k - path.vectors[step_indices]) * path.tangents[step_indices]).sum(axis=1)
        coordinates[rows] = path.coordinates[step_indices] + np.nan_to_num(offsets)
    return paths, coordinates.round(8) + 0.0


def _build_path(steps: list[Array], vectors: Array, k_indices: Array) -> KPath:
    if np.isnan(vectors).any():
        unknown = np.full_like(vectors, np.nan)
        return KPath(steps, unknown, k_indices[[rows[0] for rows in steps]].astype(float), unknown, np.zeros(0, int))
    increments = np.diff(vectors, axis=0)
    lengths = np.linalg.norm(increments, axis=1)
    nonzero = np.flatnonzero(lengths > 1e-9)
    directions = increments[nonzero] / lengths[nonzero, None]
    corners = nonzero[1:][(directions[1:] * directions[:-1]).sum(axis=1) < MIN_COLLINEAR_COSINE]
    if len(corners):
        direction_indices = np.minimum(np.searchsorted(nonzero, np.arange(len(steps))), len(nonzero) - 1)
        return KPath(steps, vectors, np.r_[0, np.cumsum(lengths)], directions[direction_indices], corners)
    tangent = vectors[-1] - vectors[0] if len(nonzero) else vectors[0]
    tangent = tangent * np.sign(tangent[np.abs(tangent).argmax()]) / (np.linalg.norm(tangent) or 1)
    return KPath(steps, vectors, vectors @ tangent, np.tile(tangent, (len(steps), 1)), corners)


def compute_zone_width(run: Run, path: KPath) -> float:
    """Return the period in k (2π/a) of a straight path through Γ along a lattice vector; infinity for other paths."""
    lattice_vectors, tangent = run.structure.grid.get_lattice_vectors(), path.tangents[0]
    lengths = np.linalg.norm(lattice_vectors, axis=1)
    is_parallel = np.abs(lattice_vectors @ tangent) > MIN_COLLINEAR_COSINE * lengths
    passes_gamma = np.allclose(path.vectors, np.outer(path.coordinates, tangent), atol=1e-5)
    return float(1 / lengths[is_parallel][0]) if passes_gamma and is_parallel.any() else np.inf


def find_time_reversal_points(run: Run, path: KPath) -> Array:
    """Return whether each step's k is equivalent to -k, as at the zone centre and edge. Shape (step_count,)."""
    k = run.k_vectors[[rows[0] for rows in path.steps]]
    is_periodic = [axis in run.structure.grid.axes for axis in "xyz"]
    is_invariant = (np.abs(np.where(is_periodic, wrap_offset(2 * k), k)) < 1e-5).all(axis=1)
    zone_width = compute_zone_width(run, path)
    if np.isfinite(zone_width):  # In an oblique supercell, only the component along the guide counts.
        is_invariant |= np.abs(wrap_offset(2 * path.coordinates / zone_width)) < 1e-5
    return np.asarray(is_invariant)
