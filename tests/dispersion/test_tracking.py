"""Linking states from step to step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from confclass.dispersion.refinement import refine_links
from confclass.dispersion.tracking import Step, collect_tracks, link_steps, track_states
from guide import EVEN, ODD, K


def track_with_refinement(steps):
    return collect_tracks(refine_links(link_steps(steps)))


def generate_two_level_steps(coupling, crossing_k):
    """Steps of two modes whose bare frequencies cross at `crossing_k`."""
    shapes = np.array([EVEN[0] / np.linalg.norm(EVEN[0]), ODD[0] / np.linalg.norm(ODD[0])])
    for k in K:
        freq, mixing = np.linalg.eigh([[0.3 - 0.2 * (k - crossing_k), coupling], [coupling, 0.3]])
        yield Step(k, freq, (mixing.T @ shapes) ** 2)


@pytest.mark.parametrize("track", [track_states, track_with_refinement])
@given(st.floats(0.12, 0.38), st.floats(0.001, 0.02))
def test_uncoupled_modes_cross_and_coupled_modes_anticross(track, crossing_k, coupling):
    assert track(generate_two_level_steps(0, crossing_k)).track_ids[-1].tolist() == [1, 0]
    assert track(generate_two_level_steps(coupling, crossing_k)).track_ids[-1].tolist() == [0, 1]


def test_sectors_resolve_identical_densities():
    steps = [Step(0, np.array([1.0, 1.001]), np.ones((2, 5))), Step(1, np.array([1.1, 1.101]), np.ones((2, 5)))]
    assert track_states(steps).is_ambiguous[1].all()
    tracks = track_states([steps[0]._replace(sector=np.array([1, -1])), steps[1]._replace(sector=np.array([-1, 1]))])
    assert tracks.track_ids[1].tolist() == [1, 0]
    assert not tracks.is_ambiguous[1].any()


def test_track_ends_without_overlapping_state():
    steps = [Step(x, np.ones(len(rows)), np.eye(3)[rows]) for x, rows in enumerate([[0, 1], [1, 2], [], [2]])]
    assert [track_ids.tolist() for track_ids in track_states(steps).track_ids] == [[0, 1], [1, 2], [], [3]]


def generate_sector_steps(seed, k_count):
    """Return the steps of two uncoupled five-level systems, and the sector and rank of each state."""
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(200, 10)))[0].reshape(200, 2, 5)
    offsets, slopes = rng.uniform(0.3, 0.5, (2, 5)), rng.uniform(-0.2, 0.2, (2, 5))
    steps, modes = [], []
    for k in np.linspace(0.05, 0.45, k_count):
        freq, vectors = np.linalg.eigh((offsets + k * slopes)[:, None] * np.eye(5) + 0.008)
        order = freq.ravel().argsort()
        density = np.einsum("xsi,sij->sjx", basis, vectors).reshape(10, -1) ** 2
        steps.append(Step(k, freq.ravel()[order], density[order]))
        modes.append(order)
    return steps, np.array(modes)


@pytest.mark.parametrize("k_count", [21, 81, 401])
@pytest.mark.parametrize("seed", range(5))
def test_refinement_separates_uncoupled_sectors(seed, k_count):
    steps, expected = generate_sector_steps(seed, k_count)
    assert expected[0][np.array(track_with_refinement(steps).track_ids)].tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_refinement_is_invariant_under_units_and_point_order(seed):
    steps, _ = generate_sector_steps(seed, 6)
    order = np.random.default_rng(seed).permutation(200)
    transformed = [Step(7 * step.position, 300 * step.freq - 5, 1e-3 * step.density[:, order]) for step in steps]
    expected = track_with_refinement(steps).track_ids
    assert np.array_equal(track_with_refinement(transformed).track_ids, expected)


def test_refinement_accepts_unequal_state_counts():
    steps, expected = generate_sector_steps(0, 21)
    steps[-1] = Step(steps[-1].position, steps[-1].freq[:2], steps[-1].density[:2])
    assert expected[0][track_with_refinement(steps).track_ids[-1]].tolist() == expected[-1, :2].tolist()
