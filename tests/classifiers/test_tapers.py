"""Cavities that are made by a slow change of the cells."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from confclass.core.grid import get_grid_positions
from helpers import detect_array_structure
from media import ROW, draw_holes, draw_layers, embed_in_slab, list_square_holes, list_triangular_holes

HIGH, LOW, FILL = 9, 2, 0.4
PROFILES = {
    "parabola": lambda s: 1 - s**2,
    "straight": lambda s: 1 - s,
    "cubic": lambda s: 2 * s**3 - 3 * s**2 + 1,
}


def list_point_positions(structure):
    """Of its point defects."""
    return [structure.to_cartesian(region.centre) for region in structure.regions if region.c == structure.D]


def draw_tapered_stack(profile, cells, mirror, fill=0.0, period=0.0, resolution=24):
    """Each half has `cells` that change by up to the given shares, and then those of the `mirror`."""
    change = np.r_[PROFILES[profile](np.arange(cells) / cells), np.zeros(mirror)]
    change = np.r_[change[::-1], change]
    length = 1 + period * change
    high = length * FILL * (1 + fill * change)
    between = (length - high) / 2
    thicknesses = np.c_[between + np.roll(between, 1), high].ravel()
    medium, edges = draw_layers(thicknesses, resolution, (LOW, HIGH))
    return np.roll(medium, -round(between[0] * resolution)), edges


def solve_stack(medium, edges):
    """The states at Γ up to the second gap, by finite differences."""
    step, first = edges[0, 0] / len(medium), np.eye(len(medium))
    second = (2 * first - np.roll(first, 1, 0) - np.roll(first, -1, 0)) / step**2
    squares, fields = np.linalg.eigh(second / np.sqrt(np.outer(medium, medium)))
    count = round(1.5 * edges[0, 0])
    return confclass.from_arrays(
        list(fields.T[:count] ** 2), np.sqrt(np.abs(squares[:count])) / 2 / np.pi, medium, lattice=edges
    )


def compute_half_trace(freq):
    """Of the mirror's transfer matrix over one period. It is beyond ±1 in a gap."""
    first, second = (2 * np.pi * freq * eps**0.5 * fraction for eps, fraction in ((HIGH, FILL), (LOW, 1 - FILL)))
    ratio = (HIGH / LOW) ** 0.5
    return np.cos(first) * np.cos(second) - (ratio + 1 / ratio) / 2 * np.sin(first) * np.sin(second)


@pytest.mark.parametrize("mirror", [2, 3, 4])
@pytest.mark.parametrize("profile", PROFILES)
def test_a_taper_is_a_point_in_a_crystal_of_its_outermost_cell(profile, mirror):
    for cells, change in product(range(7, 16), [{"fill": 0.3}, {"fill": -0.3}, {"period": 0.12}, {"period": -0.12}]):
        structure = detect_array_structure(*draw_tapered_stack(profile, cells, mirror, **change))
        [host], [position] = structure.hosts, list_point_positions(structure)
        assert host.lattice[0][0] == pytest.approx(1, abs=0.015)
        assert np.abs(position).max() < 0.5


@given(st.sampled_from(sorted(PROFILES)), st.integers(7, 15), st.integers(4, 6))
def test_a_taper_may_lie_across_the_edge_if_its_mirror_is_long(profile, cells, mirror):
    medium, edges = draw_tapered_stack(profile, cells, mirror, fill=0.3)
    [position] = list_point_positions(detect_array_structure(np.roll(medium, len(medium) // 2), edges))
    assert np.abs(position).max() == pytest.approx(cells + mirror, abs=0.5)


@pytest.mark.parametrize("change", [{"fill": 0.35}, {"fill": -0.35}, {"period": 0.12}, {"period": -0.12}])
@pytest.mark.parametrize("profile", PROFILES)
def test_a_taper_binds_the_states_in_its_mirrors_gap_and_no_long_wave(profile, change):
    result = confclass.classify(solve_stack(*draw_tapered_stack(profile, 12, 2, **change)))[0]
    in_gap = compute_half_trace(result["freq"]) < -1.08
    assert in_gap.any()
    assert set(result["kind"][in_gap]) == {"point"}
    assert set(result["kind"][np.abs(compute_half_trace(result["freq"])) < 0.8]) | set(result["kind"][:4]) == {
        "extended"
    }


def make_guide(stretch=0.0, push=0.0, shrink=0.0, cells=18):
    """A W1 whose four middle periods are stretched, whose banks bulge, or whose holes shrink towards the middle."""
    edges, holes = list_triangular_holes(cells, 8, lambda x, y: 0.3 * (y != 0))
    change = [max(0, 1 - (x / 7) ** 2) for x, _, _ in holes]
    return [(cells + 4 * stretch, 0), edges[1]], [
        (
            x + stretch * np.clip(x, -2, 2),
            y + push * weight * np.sign(y) * (abs(y) < 1.5 * ROW),
            r * (1 - shrink * weight),
        )
        for (x, y, r), weight in zip(holes, change, strict=True)
    ]


@pytest.mark.parametrize("as_slab", [False, True])
@pytest.mark.parametrize("change", [{"stretch": 0.025}, {"push": 0.02}, {"shrink": 0.08}])
def test_state_on_a_slight_change_along_a_guide_is_a_point_there(change, as_slab):
    medium, lattice = draw_holes(*make_guide(**change), 10)
    x, y = (np.abs(get_grid_positions(n)) * length for n, length in zip(medium.shape, np.diag(lattice), strict=True))
    density = np.outer(np.exp(-((x / 3) ** 2)), np.exp(-y / 0.5))
    if as_slab:
        medium, lattice = embed_in_slab(medium, lattice)
        density = density[..., None] * (medium.max(axis=(0, 1)) > 1)
    [row] = confclass.classify(confclass.from_arrays([density], [0.27], medium, lattice=lattice))[0].rows()
    assert row["kind"] == "point"
    assert np.hypot(row["x"], row["y"]) < 1


@given(st.integers(9, 20), st.integers(10, 18), st.sampled_from([1, 2, -1]))
def test_the_beat_of_a_guide_with_the_grid_is_no_taper(cells, resolution, extra):
    assert detect_array_structure(*draw_holes(*make_guide(cells=cells), resolution + extra / cells)).allowed == (0, 1)


def test_a_row_of_another_pitch_is_one_straight_guide():
    edges, holes = make_guide(cells=20)
    row = [(i * 20 / 21, 0, 0.2) for i in range(-10, 11)]
    regions = detect_array_structure(*draw_holes(edges, holes + row, 10)).regions
    assert [region.directions for region in regions if region.c == 1] == [((1, 0),)]


@pytest.mark.parametrize("draw", [list_square_holes, list_triangular_holes])
def test_holes_that_shrink_towards_the_middle_are_one_cavity(draw):
    structure = detect_array_structure(
        *draw_holes(*draw(12, 12, lambda x, y: 0.33 - 0.08 * max(0, 1 - (x * x + y * y) / 22)), 11)
    )
    assert structure.allowed == (0, 2)
    assert np.abs(list_point_positions(structure)).max() < 0.5
