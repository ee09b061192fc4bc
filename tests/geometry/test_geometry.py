"""The hosts and regions of media that are drawn to order, on grids that do and do not divide their cells."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from confclass.core.options import Corrections
from confclass.geometry.detect import detect_structure
from confclass.geometry.periodic import Torus, find_connected_components
from helpers import detect_array_structure
from media import (
    ROW,
    draw_holes,
    draw_layers,
    draw_spheres,
    embed_in_slab,
    get_ring_index,
    list_honeycomb_holes,
    list_square_holes,
    list_triangular_holes,
)


def count_regions(structure):
    """The kinds of its hosts, and how many regions it has of each kind."""
    return [host.kind for host in structure.hosts], Counter(structure.get_kind(r.c) for r in structure.regions)


def make_guide(width, nx=1):
    edges, holes = list_triangular_holes(nx, 12, lambda x, y: 0.3 * (y != 0))
    out = (width - 1) * ROW
    return [edges[0], (0, 12 * ROW + 2 * out)], [(x, y + np.sign(y) * out, r) for x, y, r in holes]


def make_heterostructure(amount):
    edges, holes = make_guide(1, 16)
    return [(16 + 3 * amount, 0), edges[1]], [(x + amount * np.clip(x, -1.5, 1.5), y, r) for x, y, r in holes]


def add_disorder(design, amount, seed=1):
    rng = np.random.default_rng(seed)
    return design[0], [(x + amount * rng.normal(), y + amount * rng.normal(), r) for x, y, r in design[1]]


def make_lattice_interface():
    rows = [(0, j + 0.5, 0.3) for j in range(6)] + [(j % 2 / 2, -(j + 0.5) * ROW, 0.3) for j in range(6)]
    return [(1, 0), (0, 6 + 6 * ROW)], rows


def remove_hole(design, y):
    """Less the hole that is nearest to (0, y)."""
    return design[0], sorted(design[1], key=lambda hole: np.hypot(hole[0], hole[1] - y))[1:]


def is_above_z_bend(x, y):
    """A wall that runs along x, turns through 120 degrees, and turns back."""
    return abs(y) < 5 * ROW and y > (-2.5 * ROW if abs(x - y / ROW / 2) < 4 else 1.5 * ROW)


ONE, TWO, IN_AIR = ["crystal"], ["crystal", "crystal"], ["crystal", "uniform"]
ANY = None  # the corners of a curved wall, or the most displaced hole, may or may not show
PLANAR = {
    "perfect": (list_triangular_holes(6, 6), ONE, 0, 0),
    "H1": (list_triangular_holes(7, 8, lambda x, y: 0.3 * (get_ring_index(x, y) > 0)), ONE, 0, 1),
    "H3": (list_triangular_holes(11, 12, lambda x, y: 0.3 * (get_ring_index(x, y) > 2)), ONE, 0, 1),
    "L11": (list_triangular_holes(15, 8, lambda x, y: 0.3 * (y != 0 or abs(x) > 5)), ONE, 0, 1),
    "smaller hole": (list_square_holes(7, 7, lambda i, j: 0.3 if i or j else 0.24), ONE, 0, 1),
    "W0.7": (make_guide(0.7), ONE, 1, 0),
    "W1.4, several periods": (make_guide(1.4, 6), ONE, 1, 0),
    "heterostructure": (make_heterostructure(0.1), ONE, ANY, 1),
    "shaken W1": (add_disorder(make_guide(1, 8), 0.008), ONE, 1, ANY),
    "shaken H1": (
        add_disorder(list_triangular_holes(7, 8, lambda x, y: 0.3 * (get_ring_index(x, y) > 0)), 0.015),
        ONE,
        0,
        1,
    ),
    "seam": (list_square_holes(6, 7, edges=[(6, 0), (0, 7.4)]), ONE, 1, 0),
    "slip": (list_square_holes(6, 7, edges=[(6, 0), (0.5, 7)]), ONE, 1, 0),
    "chain of cavities": (list_square_holes(12, 7, lambda i, j: 0.3 * bool(j or i % 3)), ONE, 1, 0),
    "one link of a chain": (list_square_holes(3, 9, lambda i, j: 0.3 * bool(i or j)), ONE, 1, 0),
    "plugged guide": (list_square_holes(9, 7, lambda i, j: 0.3 * bool(j or not i)), ONE, 1, 1),
    "bend": (list_square_holes(15, 15, lambda i, j: 0.3 * (not (j == 0 >= i or i == 0 >= j))), ONE, 1, 3),
    "valley walls": (list_honeycomb_holes(1, 16, lambda x, y: y < 0), TWO, 2, 0),
    "valley walls, several periods": (list_honeycomb_holes(6, 14, lambda x, y: y < 0), TWO, 2, 0),
    "cavity on a valley wall": (remove_hole(list_honeycomb_holes(10, 16, lambda x, y: y < 0), 0.2), TWO, 2, 1),
    "valley loop": (list_honeycomb_holes(14, 16, lambda x, y: get_ring_index(x, y) < 4), TWO, 1, ANY),
    "bent valley wall": (list_honeycomb_holes(16, 20, is_above_z_bend), TWO, 2, ANY),
    "hexagonal ring": (list_triangular_holes(14, 16, lambda x, y: 0.3 * (get_ring_index(x, y) != 4)), TWO, 1, ANY),
    "two lattices": (make_lattice_interface(), TWO, 2, 0),
    "two radii": (list_square_holes(1, 14, lambda i, j: 0.3 if j < 0 else 0.2), TWO, 2, 0),
    "guide between two radii": (list_square_holes(1, 18, lambda i, j: 0.3 if j < 0 else 0.26 * bool(j)), TWO, 2, 0),
    "guides three rows apart": (list_square_holes(1, 15, lambda i, j: 0.3 * (abs(j) != 2)), ONE, 2, 0),
    "surface": (list_square_holes(1, 7, edges=[(1, 0), (0, 16)]), IN_AIR, 2, 0),
    "fibre in a jacket": (
        list_triangular_holes(9, 10, lambda x, y: 0.3 * (0 < get_ring_index(x, y) < 5), [(11, 0), (0, 11)]),
        IN_AIR,
        1,
        ANY,
    ),
}


@pytest.mark.parametrize(("resolution", "offset"), [(16, 0), (13.3, 0.03), (10, 0.21), (27, 0)])
@pytest.mark.parametrize("name", PLANAR)
def test_planar_structures(name, resolution, offset):
    design, hosts, lines, points = PLANAR[name]
    kinds, regions = count_regions(detect_array_structure(*draw_holes(*design, resolution, offset)))
    assert kinds == hosts
    assert regions["line"] == lines if lines is not ANY else regions["line"] > 0
    assert points is ANY or regions["point"] == points


@pytest.mark.parametrize("below", [1, 2.1])
@pytest.mark.parametrize("name", ["H1", "W0.7", "valley walls"])
def test_a_slab_has_the_regions_of_its_pattern(name, below):
    design, hosts, lines, points = PLANAR[name]
    structure = detect_array_structure(*embed_in_slab(*draw_holes(*design, 10), below=below))
    assert count_regions(structure) == (hosts, Counter(line=lines, point=points))
    [slab] = structure.slabs
    assert (slab.axis, slab.thickness * 4, slab.cladding_index**2) == pytest.approx((2, 0.6, below))


@pytest.mark.parametrize(
    ("cells", "is_present", "hosts", "regions"),
    [
        ((4, 4, 4), lambda i, j, k: (i != 0) | (j != 0) | (k != 0), ONE, {"point": 1}),
        ((4, 4, 4), lambda i, j, k: (i != j) | (k != 0), ONE, {"line": 1}),
        ((1, 5, 5), lambda i, j, k: (j != 0) | (k != 0), ONE, {"line": 1}),
        ((1, 1, 12), lambda i, j, k: abs(k) < 4, IN_AIR, {"plane": 2}),
        ((3, 3, 12), lambda i, j, k: abs(k) < 4, IN_AIR, {"plane": 2}),
        ((4, 4, 12), lambda i, j, k: (abs(k) < 4) & ((i != 0) | (j != 0) | (k != 3)), IN_AIR, {"plane": 2, "point": 1}),
    ],
    ids=["cavity", "diagonal", "one period", "surface, one period", "surface", "cavity on a surface"],
)
@pytest.mark.parametrize("resolution", [8, 9.5])
def test_structures_in_three_dimensions(cells, is_present, hosts, regions, resolution):
    assert count_regions(detect_array_structure(*draw_spheres(cells, is_present, resolution))) == (hosts, regions)


@given(st.integers(3, 12), st.floats(0.15, 0.5), st.floats(0.3, 5), st.sampled_from([16, 24, 37, 100]))
def test_a_spacer_of_any_thickness_is_a_point_in_the_middle(pairs, high, extra, resolution):
    mirror = [high, 1 - high] * pairs
    structure = detect_array_structure(*draw_layers([*mirror[:-1], 1 - high + extra, *mirror], resolution))
    [region] = structure.regions
    assert structure.period == pytest.approx(1, abs=0.01)
    assert structure.to_cartesian(region.centre)[0] == pytest.approx(-(1 - high) / 2, abs=0.5)


@given(st.integers(3, 5), st.integers(2, 4), st.integers(6, 9), st.floats(0.2, 0.4), st.sampled_from([24, 32]))
def test_evenly_spaced_cavities_are_no_second_crystal(cavities, inner, outer, high, resolution):
    pair, spacer = [high, 1 - high], [2 * high, 1 - high]
    stack = pair * outer + (spacer + pair * (inner - 1)) * (cavities - 1) + spacer + pair * (outer - 1)
    structure = detect_array_structure(*draw_layers(stack, resolution))
    assert [host.lattice[0][0] for host in structure.hosts] == pytest.approx([1] * len(structure.hosts), abs=0.01)


@given(st.integers(3, 6), st.integers(2, 3), st.integers(5, 7), st.booleans(), st.sampled_from([12, 15.3]))
def test_an_array_of_guides_is_no_second_crystal(guides, pitch, side, slanted, resolution):
    missing = [pitch * (n - guides // 2) for n in range(guides)]
    rows, draw, row_spacing = (
        2 * (side + pitch * guides // 2),
        *((list_triangular_holes, ROW) if slanted else (list_square_holes, 1)),
    )
    design = draw(1, rows, lambda x, y: 0.3 * (round(y / row_spacing) not in missing))
    structure = detect_array_structure(*draw_holes(*design, resolution))
    assert (count_regions(structure)[0], structure.allowed) == (ONE, (0, 1))
    assert structure.period == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_disorder_does_not_make_a_honeycombs_two_sites_one(seed):
    edges, sites = add_disorder(list_triangular_holes(10, 8, lambda x, y: 0.13 * (y != 0)), 0.01, seed)
    pairs = [(x, y + side * ROW / 3, radius) for x, y, radius in sites for side in (-1, 1)]
    assert detect_array_structure(*draw_holes(edges, pairs, 16)).period == pytest.approx(1, abs=0.01)


def test_a_longer_mirror_of_another_period_is_no_disorder():
    strong, weak = (
        draw_layers([0.32, 0.68] * 9, 24, (12.25, 2.56))[0],
        draw_layers([1 / 3, 1 / 3] * 20, 25, (12.25, 8.4))[0],
    )
    medium = np.r_[strong, np.full(31, 10.9), weak]
    assert count_regions(detect_array_structure(medium, [[len(medium) / 24]])) == (["crystal", "crystal"], {"point": 2})


@pytest.mark.parametrize(
    "medium",
    [
        (np.ones((24, 24)), np.eye(2)),
        draw_holes([(1, 0), (0, 1)], [(0, 0, 0.3)], 32),
        draw_holes(*list_triangular_holes(1, 2), 32),
        draw_holes(*list_honeycomb_holes(1, 2, lambda x, y: True), 32),
        draw_layers([0.3, 0.7]),
    ],
)
def test_single_cell_is_extended_with_a_note(medium):
    [result] = confclass.classify(confclass.from_arrays([medium[0]], [0.2], medium[0], lattice=medium[1]))
    assert result["kind"].tolist() == ["extended"]
    assert any("single cell" in note for note in result.notes)


@pytest.mark.parametrize("radius", [0.3, 0.36, 0.42, 0.48])
def test_strong_defect_does_not_set_the_lattice(radius):
    design = list_square_holes(1, 11, lambda i, j: 0.15 if j else radius)
    assert detect_array_structure(*draw_holes(*design)).cells == (1, 11)


def test_guide_among_three_rows_of_large_holes_is_a_line():
    holes = [(i + j / 2, j * ROW, 0.42) for i in (-1, 0, 1) for j in (-1, 1)]
    structure = detect_array_structure(*draw_holes([(3, 0), (1.5, 3 * ROW)], holes))
    assert (structure.cells, count_regions(structure)) == ((3, 3), (["crystal"], {"line": 1}))


def test_uniform_strip_has_its_cladding_as_host():
    medium = np.tile(1 + 11.0 * (abs(np.arange(96) - 48) < 8), (16, 1))
    structure = confclass.from_arrays([medium], [0.3], medium, lattice=np.diag([1, 6])).structure
    assert count_regions(structure) == (["uniform"], {"line": 1})


def test_host_option_settles_a_wide_region():
    medium, lattice = draw_holes(*list_square_holes(1, 7, edges=[(1, 0), (0, 13)]))
    density = np.tile(np.exp(-(((np.arange(medium.shape[1]) / 16 + 6.5) % 13 - 6.5) ** 2) / 3), (16, 1))

    def classify_state(**options):
        run = confclass.from_arrays([density], [0.2], medium, lattice=lattice, **options)
        return [host.kind for host in run.structure.hosts], confclass.classify(run)[0]

    _, undecided = classify_state()
    assert undecided["confidence"][0] < 0.9
    assert "--host" in undecided["reason"][0]
    assert any("--host" in note for note in undecided.notes)
    for options, expected_hosts in [({"host": [(0, 6.5)]}, IN_AIR), ({"defect": [(0, 6.5)]}, ONE)]:
        hosts, result = classify_state(**options)
        assert hosts == expected_hosts
        assert not any("--host" in note for note in result.notes)


@pytest.mark.parametrize("is_wall", [False, True])
def test_extra_channel_shows_defects(is_wall):
    medium, lattice = draw_holes(*list_square_holes(1, 14))
    y = np.arange(medium.shape[1]) / 16 - 7
    channel = (12 - medium) * (np.sign(y + 0.5) * np.sign(6.5 - y) if is_wall else abs(y) < 0.5)
    grid = detect_array_structure(medium, lattice).grid
    structure = detect_structure(grid, medium, Corrections(), channel[None])
    assert count_regions(structure) == ((TWO, {"line": 2}) if is_wall else (ONE, {"line": 1}))


def test_each_given_defect_takes_effect_also_on_a_guide():
    structure = detect_array_structure(
        *draw_holes(*list_square_holes(9, 7, lambda i, j: 0.3 * bool(j))), defect=[(2, 0), (-3, 2)]
    )
    assert [structure.format_region_name(r) for r in structure.regions] == [
        "point at (2, 0)",
        "point at (-3, 2)",
        "line at (0, 0) along x",
    ]


@given(st.integers(0, 2**16), st.floats(-0.9, 0.9))
def test_distances_are_those_to_the_nearest_image(seed, shear):
    torus = Torus((12, 20), np.array([[3, 0], [2 * shear, 5]]))
    mask = np.random.default_rng(seed).random(torus.shape) < 0.02
    mask[0, 0] = True
    nearest = np.min([torus.measure_offsets(torus.positions - position) for position in torus.positions[mask]], axis=0)
    assert torus.compute_distances(mask) == pytest.approx(nearest, abs=0.1)


@given(st.integers(0, 2**16))
def test_connected_parts_are_those_of_the_graph(seed):
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    mask = np.random.default_rng(seed).random((5, 6, 7)) < 0.3
    indices = np.arange(mask.size).reshape(mask.shape)
    pairs = np.hstack([[n[mask & np.roll(mask, 1, a)] for n in (indices, np.roll(indices, 1, a))] for a in range(3)])
    labels = connected_components(coo_array((np.ones(pairs.shape[1]), pairs), (mask.size,) * 2), False)[1]
    assert sorted(part.mask.sum() for part in find_connected_components(mask)) == sorted(
        Counter(labels[mask.ravel()]).values()
    )
