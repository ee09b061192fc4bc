"""A synthetic waveguide with two crossing modes, in memory and as MPB's files."""

from pathlib import Path

import numpy as np

import confclass
import separable
from helpers import create_rod_lattice

ROWS, K = 11, np.linspace(0, 0.5, 11)
MEDIUM = create_rod_lattice((1, ROWS), {(0, 0): 0})
Y = np.broadcast_to(np.arange(8 * ROWS) / 8 - ROWS / 2, (8, 8 * ROWS))
EVEN, ODD = np.exp(-2 * Y**2), 2 * Y * np.exp(-(Y**2))


def compute_even_frequency(k):
    return 0.33 + 0.03 * np.cos(2 * np.pi * k)


def compute_guide_states(k):
    """Return the frequencies and densities of ten bulk states, and of two guided modes that cross at k = 0.22."""
    bulk = [(0.1 + n / 100 + k / 20, 1.2 - np.cos(2 * np.pi * n * Y / ROWS)) for n in range(1, 11)]
    states = [*bulk, (compute_even_frequency(k), EVEN**2), (0.336, ODD**2)]
    return zip(*sorted(states, key=lambda state: state[0]), strict=True)


def create_guide_run(vectors=None, path=K):
    freqs, densities = zip(*map(compute_guide_states, path), strict=True)
    vectors = np.outer(path, [1, 0, 0]) if vectors is None else vectors
    return confclass.from_arrays(np.concatenate(densities), freqs, MEDIUM, lattice=np.diag([1, ROWS]), k_points=vectors)


def write_guide(format_extra_lines=lambda k_index: ""):
    """Write the run into ./guide, with `format_extra_lines(k_index)` after each line of frequencies in its log."""
    Path("guide").mkdir()
    separable.write_field(Path("guide/g-epsilon.h5"), MEDIUM, "dielectric function, epsilon", [1, ROWS])
    log = ""
    for k_index, k in enumerate(K, 1):
        freqs, densities = compute_guide_states(k)
        for band, (freq, density) in enumerate(zip(freqs, densities, strict=True), 1):
            description = f"D field energy density, kpoint {k_index}, band {band}, freq={freq:g}"
            path = Path(f"guide/g-dpwr.k{k_index:02d}.b{band:02d}.h5")
            separable.write_field(path, density / density.mean() / ROWS, description, [1, ROWS])
        log += f"freqs:, {k_index}, {k:g}, 0, 0, {k:g}, {', '.join(f'{freq:g}' for freq in freqs)}\n"
        log += format_extra_lines(k_index)
    Path("guide/mpb.out").write_text(log)
    return "guide"
