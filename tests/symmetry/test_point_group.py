"""Point-group names, against spglib's database of space groups."""

import numpy as np
import pytest
import spglib
from scipy.spatial.transform import Rotation

from confclass.symmetry.point_group import HALL_NUMBERS, Site, get_schoenflies_symbol

pytestmark = pytest.mark.filterwarnings("ignore:Set OLD_ERROR_HANDLING")


def create_site(operations):
    return Site(np.zeros(3), 1.0, np.zeros((1, 3)), np.array(operations, float))


def test_names_all_32_point_groups_in_random_orientations():
    hall_numbers = {spglib.get_spacegroup_type(number).pointgroup_schoenflies: number for number in HALL_NUMBERS}
    assert len(hall_numbers) == 32
    for seed, (expected, hall_number) in enumerate(hall_numbers.items()):
        rotations = np.unique(spglib.get_symmetry_from_database(hall_number)["rotations"], axis=0)
        invariant_metric = (rotations.transpose(0, 2, 1) @ rotations).mean(0)
        basis = Rotation.random(rng=seed).as_matrix() @ np.linalg.cholesky(invariant_metric).T
        assert get_schoenflies_symbol(create_site(basis @ rotations @ np.linalg.inv(basis)), 3) == expected


def test_planar_structure_is_named_by_its_in_plane_group():
    d2h = [np.diag([x, y, z]) for x in (1, -1) for y in (1, -1) for z in (1, -1)]
    assert get_schoenflies_symbol(create_site(d2h), 2) == "C2v"
    assert get_schoenflies_symbol(create_site(d2h), 3) == "D2h"


def test_operations_that_are_not_a_group_have_no_name():
    assert get_schoenflies_symbol(create_site([np.eye(3), np.diag([-1, 1, 1]), np.diag([1, -1, 1])]), 2) is None
