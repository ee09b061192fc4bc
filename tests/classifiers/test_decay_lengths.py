"""Decay lengths against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from helpers import create_rod_lattice
from media import draw_layers
from synthetic.solver import Wave


def solve_cavity(pairs, high, spacer):
    """Return the mid-gap row of a quarter-wave stack of indices `high` and 1, with a spacer of `spacer` half waves."""
    thin = 1 / (high + 1)
    medium, lattice = draw_layers([thin, 1 - thin] * (pairs - 1) + [thin, 2 * spacer * (1 - thin)], 16, (high**2, 1))
    wave = Wave(len(medium) / lattice[0, 0])
    frequencies, densities = wave.solve_states(medium, np.array([0.25]), pairs + 8)
    [result] = confclass.classify(confclass.from_arrays(densities, frequencies, medium, lattice=lattice))
    return result.rows()[np.abs(frequencies - 1 / (4 * (1 - thin))).argmin()]


@pytest.mark.parametrize(("pairs", "high"), [(8, 3.0), (12, 2.0), (24, 1.5), (30, 3.0)])
def test_bragg_cavity_decays_by_index_ratio(pairs, high):
    row = solve_cavity(pairs, high, 1)
    assert row["kind"] == "point"
    assert row["decay_length"] == row["decay_length_1"] == pytest.approx(1 / (2 * np.log(high)), rel=0.1)
    assert row["decay_length_2"] is None


def test_decay_length_is_continuous_in_spacer_thickness():
    lengths = np.array([solve_cavity(14, 2.0, spacer)["decay_length"] for spacer in np.linspace(0.85, 1.15, 13)])
    assert np.abs(np.diff(np.log(lengths))).max() < 0.06


@pytest.mark.parametrize("cell_count", [10, 20, 40])
def test_end_state_of_dimerised_chain(cell_count):
    hopping = np.diag(([0.5, 1] * cell_count)[:-1], 1)
    energies, vectors = np.linalg.eigh(hopping + hopping.T + np.diag([0.01, -0.01] * cell_count))
    [result] = confclass.classify(confclass.from_arrays(vectors.T**2, energies, cells=cell_count))
    assert result["localisation_length"][result["c"] > 0] == pytest.approx([1 / np.log(4)] * 2, rel=0.1)


@given(st.floats(0.25, 0.7), st.floats(0.25, 0.7))
def test_decay_length_is_measured_per_axis(first, second):
    x = np.abs(np.arange(72) / 8 - 4.5)
    density = np.outer(np.exp(-x / first), np.exp(-x / second))
    run = confclass.from_arrays([density], [0.3], create_rod_lattice((9, 9), {(0, 0): 0}), lattice=9 * np.eye(2))
    [row] = confclass.classify(run)[0].rows()
    actual = row["decay_length_1"], row["decay_length_2"], row["decay_length"]
    assert actual == pytest.approx((first, second, max(first, second)), rel=0.05)
