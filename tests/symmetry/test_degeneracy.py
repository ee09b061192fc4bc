"""Multiplets, and the values that must not depend on how the solver mixes their members."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from cavities import C4V_MEDIUM, FREQUENCIES, GAUSSIAN, X, Y, create_amplitudes, write_cavity
from confclass.symmetry.degeneracy import merge_groups
from helpers import create_rod_lattice

C2V_MEDIUM = create_rod_lattice((7, 7), {(0, 0): 0, (1, 0): 0.2, (-1, 0): 0.2})


@pytest.mark.parametrize(
    ("medium", "group", "multiplicity"), [(C4V_MEDIUM, "C4v", [1, 1, 2, 2]), (C2V_MEDIUM, "C2v", [1, 1, 1, 1])]
)
def test_doublet_requires_symmetric_medium(medium, group, multiplicity):
    run = confclass.from_arrays(np.square(create_amplitudes()), FREQUENCIES, medium, lattice=7 * np.eye(2))
    [result] = confclass.modes(run)
    assert f"point group {group} about (0, 0, 0)" in result.summary
    assert confclass.classify(run)[0]["multiplicity"].tolist() == multiplicity
    assert set(result["symmetry"]) == {""}  # A density does not determine a parity.


def test_finds_doublet_of_translated_defect():
    medium, *densities = np.roll([C4V_MEDIUM, *np.square(create_amplitudes(0.3))], (11, -5), (1, 2))
    run = confclass.from_arrays(densities, FREQUENCIES, medium, lattice=7 * np.eye(2))
    assert confclass.classify(run)[0]["multiplicity"].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("mixing_angle", [0, 0.4])
def test_doublet_volumes_are_those_of_summed_density(mixing_angle):
    ring = (X**2 + Y**2) * GAUSSIAN**2
    [result] = confclass.classify(write_cavity("run", mixing_angle), emitter=(0.5, 0))
    assert result["mode_volume"][2:] == pytest.approx(49 * ring.mean() / ring.max())
    assert result["emitter_mode_volume"][2:] == pytest.approx(49 * ring.mean() / ring[32, 28])
    assert result["E_rel"][2] == result["E_rel"][3]


def test_overlapping_multiplets_merge():
    assert merge_groups(np.arange(4), [np.array([1, 2]), np.array([0, 1])]).tolist() == [0, 0, 0, 1]


@given(st.lists(st.lists(st.integers(0, 7), min_size=2, max_size=3), max_size=5))
def test_merged_groups_are_transitive_closure(multiplets):
    adjacency = np.eye(8)
    for rows in multiplets:
        adjacency[np.ix_(rows, rows)] = 1
    group_ids = merge_groups(np.arange(8), list(map(np.array, multiplets)))
    assert ((group_ids[:, None] == group_ids) == (np.linalg.matrix_power(adjacency, 8) > 0)).all()
