"""A scalar wave on a periodic grid of a few points per cell. It has a crystal's bands, gaps and tails."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import eigh


@dataclass(frozen=True)
class Wave:
    """−∇·(ε^(α−1) ∇u) + β² ε^(α−1) u = ω² ε^α u. TM has α = 1, TE has α = 0, and β is a fibre's wavenumber."""

    points_per_cell: int
    alpha: float = 1.0
    beta: float = 0.0
    is_triangular: bool = False  # The first two axes are 60° apart, and each point has six neighbours in their plane.
    has_gradient_density: bool = False  # The density is that of the other field: magnetic for TM, electric for TE.

    def build_matrices(self, epsilon: np.ndarray, k_points: np.ndarray) -> np.ndarray:
        """Return the Hermitian operator at each of `k_points` (count, d), shape (count, size, size)."""
        matrices, rows = np.zeros((len(k_points), epsilon.size, epsilon.size), complex), np.arange(epsilon.size)
        matrices[:, rows, rows] = (2 * np.pi * self.beta) ** 2 * epsilon.ravel() ** (self.alpha - 1)
        for columns, bonds, phases in self._iter_bonds(epsilon, k_points):
            matrices[:, rows, rows] += bonds
            matrices[:, columns, columns] += bonds
            matrices[:, rows, columns] -= bonds * phases
            matrices[:, columns, rows] -= bonds * phases.conj()
        scale = epsilon.ravel() ** (-self.alpha / 2)
        return matrices * np.outer(scale, scale)

    def _iter_bonds(self, epsilon: np.ndarray, k_points: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield, for each direction, every point's neighbour, the bond to it, and the Bloch phases (count, 1)."""
        stiffness, indices = epsilon.ravel() ** (self.alpha - 1), np.arange(epsilon.size).reshape(epsilon.shape)
        steps = list(np.eye(epsilon.ndim, dtype=int))
        steps += [steps[0] - steps[1]] if self.is_triangular else []
        for step in steps:
            columns = np.roll(indices, -step, range(epsilon.ndim)).ravel()
            bonds = (stiffness + stiffness[columns]) / 2 * self.points_per_cell**2
            bonds *= 2 / 3 if self.is_triangular and step[:2].any() else 1
            yield columns, bonds, np.exp(2j * np.pi * k_points @ (step / epsilon.shape))[:, None]

    def solve_frequencies(self, epsilon: np.ndarray, k_points: np.ndarray) -> np.ndarray:
        """Return all frequencies, shape (len(k_points), epsilon.size)."""
        return _to_frequencies(np.linalg.eigvalsh(self.build_matrices(epsilon, np.asarray(k_points, float))))

    def solve_states(self, epsilon: np.ndarray, k_point: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest `count` frequencies, and their densities of shape (count, *epsilon.shape)."""
        [matrix] = self.build_matrices(epsilon, np.asarray(k_point, float)[None])
        values, vectors = eigh(matrix, subset_by_index=(0, min(count, epsilon.size) - 1), check_finite=False)
        densities = np.abs(vectors.T) ** 2
        if self.has_gradient_density:
            fields = vectors.T * epsilon.ravel() ** (-self.alpha / 2)
            densities = 1e-9 * densities + (2 * np.pi * self.beta) ** 2 * densities / epsilon.ravel()
            for columns, bonds, phases in self._iter_bonds(epsilon, np.asarray(k_point, float)[None]):
                energies = bonds * np.abs(fields[:, columns] * phases - fields) ** 2 / 2
                densities += energies + energies[:, np.argsort(columns)]
            densities /= densities.sum(axis=1, keepdims=True)
        return _to_frequencies(values), densities.reshape(-1, *epsilon.shape)

    def get_lattice_vectors(self, shape: tuple[int, ...]) -> np.ndarray:
        directions = np.eye(len(shape))
        if self.is_triangular:
            directions[1, :2] = 0.5, np.sqrt(0.75)
        return directions * np.c_[list(shape)] / self.points_per_cell


def _to_frequencies(eigenvalues: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(eigenvalues, 0)) / (2 * np.pi)


def make_k_grid(k_point: np.ndarray, free_axes: list[int], count: int) -> np.ndarray:
    """Return `count` values round the zone along each of `free_axes`, and those of `k_point` along the others."""
    return np.array(
        list(product(*(np.arange(count) / count if a in free_axes else [k] for a, k in enumerate(k_point))))
    )
