"""Each state's neighbours in frequency, and what they show at the positions where its own density is low."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from confclass.core.grid import Array
from confclass.core.run import Run
from confclass.symmetry.degeneracy import average_within_groups

NEIGHBOUR_COUNT = 6  # On each side.
WINDOW_SPACINGS = 3.0  # The level spacings over which the local density of states is taken.
MAX_COUNT_ERROR = 12.0  # In states. No defect adds or removes so many.
MIN_STATES_PER_CELL = 0.5  # A spectrum with fewer is taken for a window that does not start at the first band.


@dataclass(frozen=True)
class Spectra:
    """One spectrum for each parity and k-point. Every array has one row per state."""

    neighbours: Array  # Rows, shape (state_count, 2, NEIGHBOUR_COUNT): below and above, nearest first.
    distances: Array  # From those, in typical level spacings; infinite where there is none.
    spacing: Array  # The typical level spacing.
    size: Array  # The states in its spectrum.
    band: Array  # Its band number, if the numbers of its spectrum are in the order of frequency.
    is_complete: Array  # No state below it is missing, so the integrated density of states is known.
    orders: list[Array]  # The rows of each spectrum, by frequency.
    group_ids: Array

    @classmethod
    def from_run(cls, run: Run, group_ids: Array) -> Self:
        states, structure, levels = run.states, run.structure, run.states.levels.astype(float)
        neighbours = np.zeros((len(run), 2, NEIGHBOUR_COUNT), int)
        distances = np.full(neighbours.shape, np.inf, np.float32)
        spacing, size, band = np.ones((3, len(run)))
        is_complete = np.zeros(len(run), bool)
        offsets = np.outer([-1, 1], np.arange(1, NEIGHBOUR_COUNT + 1))
        mirrors = [f"{axis}{sign}" for axis in structure.grid.axes for sign in ("even", "odd")]
        orders = [rows[np.argsort(levels[rows], kind="stable")] for rows in states.split_by_k_point()]
        for rows in orders:
            values, stride = levels[rows], min(4, len(rows) - 1)
            if np.ptp(values) > 0:
                typical = np.median(values[stride:] - values[:-stride]) / stride
                spacing[rows] = max(typical, 1e-3 * np.ptp(values) / len(rows))
            indices = np.arange(len(rows))[:, None, None] + offsets
            clipped = indices.clip(0, len(rows) - 1)
            neighbours[rows] = rows[clipped]
            gaps = np.abs(values[clipped] - values[:, None, None]) / spacing[rows[0]]
            distances[rows] = np.where(indices == clipped, gaps, np.inf)
            size[rows], band[rows] = len(rows), np.sort(states.band[rows])
            has_mirror_parity = any(mirror in states.parity[rows[0]] for mirror in mirrors)
            is_large = len(rows) >= MIN_STATES_PER_CELL * np.prod(structure.rows)
            is_complete[rows] = band[rows[-1]] == len(rows) and is_large and not has_mirror_parity
        return cls(neighbours, distances, spacing, size, band, is_complete, orders, group_ids)

    def average_neighbours(self, values: Array) -> Array:
        """Return the mean of `values` (state_count,) over each state's neighbours, weighted by their nearness."""
        weights = 1 / (1 + self.distances) ** 2
        total = weights.sum(axis=(1, 2))
        return np.asarray((values[self.neighbours] * weights).sum(axis=(1, 2)) / np.where(total > 0, total, np.nan))

    def measure_neighbours(self, values: Array, far_weights: Array) -> dict[str, Array]:
        """Return the neighbours' densities at each state's far positions, and their density of states there.

        Args:
            values: The profile of each state, shape (state_count, bin_count).
            far_weights: For each state or for all, a weight for each bin; they sum to 1.
        """
        far = np.empty(self.distances.shape, np.float32)
        for side, index in np.ndindex(far.shape[1:]):
            far[:, side, index] = (values[self.neighbours[:, side, index]] * far_weights).sum(axis=1)
        far_density = (values * far_weights).sum(axis=1)
        near = np.exp(-self.distances)
        sides = (far * np.exp(-self.distances / WINDOW_SPACINGS)).sum(axis=2) / WINDOW_SPACINGS
        adjacent = np.where(np.isfinite(self.distances[..., 0]), far[..., 0], far_density[:, None])
        return {
            "neighbour_density": (far_density + (far * near).sum(axis=(1, 2))) / (1 + near.sum(axis=(1, 2))),
            "min_local_dos": sides.min(axis=1),
            "max_local_dos": sides.max(axis=1),
            "min_adjacent_density": adjacent.min(axis=1),
            "max_adjacent_density": adjacent.max(axis=1),
        }

    def count_states(self, values: Array, far_weights: Array, cell_count: float) -> dict[str, Array]:
        """Return the integrated density of states at the far positions, and its distance from a whole number per cell.

        Below a gap, each cell far from any defect holds a whole number of states. Both are NaN where that count is
        unknown. The arguments are those of `measure_neighbours`, and the cells of the supercell.
        """
        counts = np.empty(len(values))
        weights = np.broadcast_to(far_weights, values.shape)
        for rows in self.orders:
            counts[rows] = ((values[rows].cumsum(axis=0, dtype=float) - values[rows] / 2) * weights[rows]).sum(axis=1)
        counts = average_within_groups(np.where(self.is_complete, counts, np.nan), self.group_ids)
        per_cell = counts / (cell_count or np.nan)
        error = np.abs(per_cell - np.maximum(per_cell.round(), 1)) * cell_count
        return {"states_below": counts, "count_error": np.minimum(error, MAX_COUNT_ERROR)}
