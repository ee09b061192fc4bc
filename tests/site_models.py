"""Tight-binding models whose classes follow from theory."""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

import confclass


class SiteModel(NamedTuple):
    positions: np.ndarray
    amplitudes: np.ndarray
    energies: np.ndarray
    lattice: np.ndarray | None
    expected_classes: np.ndarray  # The c of each state.
    k_points: np.ndarray | None = None

    def create_run(self, **options):
        return confclass.from_sites(*self[:4], k_points=self.k_points, **options)


def solve_impurity_lattice(site_count=60, impurity_energy=-1.0, dimension=1, is_periodic=True):
    """A chain or square lattice with hopping -1, and one site of another energy that binds one state."""
    hopping = -np.eye(site_count, k=1) - is_periodic * np.eye(site_count, k=site_count - 1)
    hamiltonian = hopping + hopping.T
    if dimension == 2:
        hamiltonian = np.kron(hamiltonian, np.eye(site_count)) + np.kron(np.eye(site_count), hamiltonian)
    positions = np.array(list(product(range(site_count), repeat=dimension)), float)
    impurity = np.flatnonzero((positions == site_count // 3).all(1))
    hamiltonian[impurity, impurity] = impurity_energy
    energies, vectors = np.linalg.eigh(hamiltonian)
    expected = dimension * (np.abs(energies) > 2 * dimension + 1e-9)
    return SiteModel(positions, vectors.T, energies, site_count * np.eye(dimension) if is_periodic else None, expected)


def compute_impurity_decay_length(impurity_energy):
    """The length over which the density of a chain's bound state falls by e: 1 / 2κ, with sinh κ = |V| / 2."""
    return 1 / (2 * np.arcsinh(abs(impurity_energy) / 2))


def solve_ssh_flake(cell_counts, weak_hoppings=(0.2, 0.27, 0.33), dimer_length=0.5):
    """An open sum of SSH chains. A state's class is the number of its factors that are end states."""
    chains = []
    for cell_count, weak_hopping, strong_hopping in zip(cell_counts, weak_hoppings, (1, 1.13, 1.29), strict=False):
        hopping = np.diag(np.resize([weak_hopping, strong_hopping], 2 * cell_count - 1), 1)
        energies, vectors = np.linalg.eigh(-hopping - hopping.T)
        positions = np.add.outer(np.arange(cell_count), [0, dimer_length]).ravel()
        chains.append((positions, vectors.T, energies, np.abs(energies) < (strong_hopping - weak_hopping) / 2))
    positions, amplitudes, energies, is_end_state = zip(*chains, strict=True)
    energies = reduce(np.add.outer, energies).ravel()
    order = np.argsort(energies, kind="stable")
    expected = reduce(np.add.outer, [mask.astype(int) for mask in is_end_state]).ravel()
    return SiteModel(
        np.array(list(product(*positions))),
        reduce(np.kron, amplitudes)[order],
        energies[order],
        None,
        expected[order],
    )


def solve_zigzag_ribbon(row_count=20, k_points=(0.4, 0.45, 0.5), haldane_hopping=0.0):
    """A honeycomb ribbon along x, one period long, with the Haldane model's imaginary second-neighbour hopping.

    The two states nearest to zero energy are edge states for k between 1/3 and 2/3.
    """
    rows = np.arange(row_count)[:, None, None] * np.array([0.5, np.sqrt(3) / 2])
    positions = (rows + np.array([[0, 0], [0.5, 0.5 / np.sqrt(3)]])).reshape(-1, 2)
    positions[:, 0] %= 1
    sublattice_sign = np.resize([1, -1], len(positions))[:, None]
    amplitudes, energies = [], []
    for k in k_points:
        hamiltonian = np.zeros((len(positions),) * 2, complex)
        for cell in (-1, 0, 1):
            bonds = (positions + np.array([cell, 0]) - positions[:, None]) @ [1, 1j]
            chirality = sublattice_sign * np.cos(3 * np.angle(bonds)) * np.isclose(abs(bonds), 1)
            hopping = 1j * haldane_hopping * chirality - np.isclose(abs(bonds), 1 / np.sqrt(3))
            hamiltonian += hopping * np.exp(2j * np.pi * k * cell)
        values, vectors = np.linalg.eigh(hamiltonian)
        amplitudes.append(vectors.T)
        energies.append(values)
    expected = np.tile(np.isin(np.arange(2 * row_count), [row_count - 1, row_count]), (len(k_points), 1)).astype(int)
    return SiteModel(
        positions, np.array(amplitudes), np.array(energies), np.array([[1.0, 0]]), expected, np.array(k_points)
    )
