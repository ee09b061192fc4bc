"""Tight-binding models with exact labels: products of chains that are dimerised, or hold an impurity."""

from functools import reduce
from itertools import product

import numpy as np
from numpy.random import Generator

import confclass


def solve_chain(rng: Generator, site_count: int, is_open: bool, is_dimerised: bool) -> tuple[np.ndarray, ...]:
    """Return the energies, the amplitudes (state, site) and whether each state is bound."""
    ratio = rng.uniform(0.1, 0.6) ** rng.choice([1, 1, 1, 1, -1]) if is_dimerised else 1
    bonds = np.resize([ratio, 1], site_count) * rng.uniform(0.8, 1.2) / max(ratio, 1)
    bonds[-1] *= not is_open
    hamiltonian = np.roll(np.diag(bonds), 1, axis=1)
    hamiltonian += hamiltonian.T
    if is_dimerised:
        hamiltonian += rng.choice([0, 0.02]) * np.diag(np.resize([1, -1], site_count))
    else:
        hamiltonian[(rng.integers(site_count // 4, 3 * site_count // 4),) * 2] = rng.choice([-1, 1]) * rng.uniform(
            0.5, 3
        )
    energies, vectors = np.linalg.eigh(hamiltonian)
    is_bound = (np.abs(energies) < 0.2) & (ratio < 1) if is_dimerised else np.abs(energies) > 2 * bonds.max() + 1e-9
    return energies, vectors.T, is_bound


def draw_site_model(index: int) -> tuple[confclass.Run, np.ndarray]:
    """Return model `index`, and the class of each of its states. The classes of the chains add."""
    rng = np.random.default_rng([index, 2])
    is_dimerised = rng.random() < 0.6
    is_open = is_dimerised or rng.random() < 0.6
    dimension = rng.choice([1, 2, 2, 2, 3]) if is_dimerised else 1
    counts = 2 * rng.integers(4, {1: 25, 2: 10, 3: 6}[dimension], dimension) * (1 if is_dimerised else 3)
    energies, amplitudes, is_bound = zip(*(solve_chain(rng, n, is_open, is_dimerised) for n in counts), strict=True)
    dimer_length = rng.choice([0.5, rng.uniform(0.3, 0.7)]) if is_dimerised else 0.5
    positions = np.array(list(product(*(np.arange(n) // 2 + np.arange(n) % 2 * dimer_length for n in counts))))
    total = reduce(np.add.outer, energies).ravel()
    order = np.argsort(total, kind="stable")
    lattice = None if is_open else np.diag(counts / 2)
    run = confclass.from_sites(
        positions, reduce(np.kron, amplitudes)[order], total[order], lattice, name=f"sites-{index}"
    )
    return run, reduce(np.add.outer, [flags.astype(int) for flags in is_bound]).ravel()[order]
