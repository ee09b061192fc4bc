"""The detected structure of generated lattices of rods."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import create_rod_lattice, detect_array_structure


@given(st.lists(st.integers(3, 6), min_size=1, max_size=3), st.data())
def test_detects_the_size_and_a_point_defect_at_any_position(cells, data):
    position = tuple(data.draw(st.integers(-((n - 1) // 2), (n - 1) // 2)) for n in cells)
    structure = detect_array_structure(create_rod_lattice(cells, {position: 0.1}))
    assert structure.cells == tuple(cells)
    assert structure.allowed == (0, len(cells))
    assert structure.get_vc_in_cells()[0] == pytest.approx(position, abs=0.05)


@pytest.mark.parametrize(
    ("radii", "allowed", "count"),
    [
        ({}, (0,), 0),
        ({(i, 1): 0 for i in range(6)}, (0, 1), 1),
        ({(i, i): 0 for i in range(6)}, (0, 1), 1),
        ({(i, 0): 0.15 * bool(i) for i in range(6)}, (0, 1, 2), 2),
        ({**{(i, 0): 0 for i in range(6)}, (1, 2): 0.1}, (0, 1, 2), 2),
        ({cell: 0 for i in range(6) for cell in ((i, 0), (0, i))}, (0, 1, 2), 3),
        ({(-1, 0): 0, (0, 0): 0, (1, 0): 0}, (0, 2), 1),
        ({(-2, -2): 0, (1, 1): 0.1}, (0, 2), 2),
    ],
    ids=["perfect", "line", "diagonal", "point on a line", "beside", "crossing", "L3", "two cavities"],
)
@pytest.mark.parametrize("points", [8, 11.67])
def test_distinguishes_the_kinds_of_defect(radii, allowed, count, points):
    structure = detect_array_structure(create_rod_lattice((6, 6), radii, points))
    assert (structure.cells, structure.allowed, len(structure.regions)) == ((6, 6), allowed, count)


@given(st.integers(3, 5), st.integers(3, 5), st.floats(0.15, 0.48), st.booleans(), st.sampled_from([10, 16, 11.67]))
def test_missing_row_does_not_hide_the_size(along, across, radius, holes, points):
    medium = create_rod_lattice((along, across), {(i, 0): 0 for i in range(along)}, points, radius)
    structure = detect_array_structure(13 - medium if holes else medium)
    assert (structure.cells, structure.allowed) == ((along, across), (0, 1))


def test_slight_disorder_is_no_defect():
    radii = {cell: 0.3 * (1 + np.random.default_rng(cell).uniform(-0.02, 0.02)) for cell in np.ndindex(6, 6)}
    structure = detect_array_structure(create_rod_lattice((6, 6), {**radii, (1, 0): 0}, 16))
    assert [structure.format_region_name(region) for region in structure.regions] == ["point at (1, 0)"]


def test_either_of_two_kinds_of_cell_may_be_the_defect():
    half = create_rod_lattice((2, 2), {(0, 0): 0.2, (1, 0): 0.2})
    assert [region.directions for region in detect_array_structure(half, cells=2).regions] == [((1, 0),)]
    assert "point at (0, -1);" in detect_array_structure(half, cells=2, defect=(0, 1)).summary()
