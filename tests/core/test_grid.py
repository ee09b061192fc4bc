"""Comparison of grids."""

import pytest

from confclass.core.grid import Grid


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_grid_comparison_does_not_depend_on_the_length_unit(unit):
    def create_grid(length, shear=0.0):
        return Grid((8, 8), "xy", ((length * unit, 0, 0), (shear * unit, 5 * unit, 0)))

    assert create_grid(5).is_same_grid(create_grid(5 + 1e-6, shear=1e-7))
    assert not create_grid(5).is_same_grid(create_grid(5.01))
    assert not create_grid(5).is_same_grid(Grid((8, 8), "xy", ()))
    assert Grid((8, 8), "xy", ()).is_same_grid(Grid((8, 8), "xy", ()))
