"""Ẽ, Ṽ, the participation ratio and the envelope, against closed forms and dense matrices."""

import tracemalloc
from math import erf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from confclass.core.grid import Grid, apply_axis_matrices, compute_binning_weights
from confclass.core.structure import Box
from confclass.measurement.density import DensityReducer
from confclass.measurement.envelope import (
    AxisBinning,
    compute_bin_limits,
    compute_box_weights,
    compute_envelope_shape,
)
from confclass.readers.base import split_into_blocks


@given(st.lists(st.integers(3, 6), min_size=1, max_size=3), st.floats(-3, 3), st.sampled_from([4, 5, 6.4]))
def test_uniform_density_fills_the_supercell(cells, centre, points_per_cell):
    density = np.full([round(points_per_cell * count) for count in cells], 7.0)
    run = confclass.from_arrays([density], [0.1], cells=cells, vc_centre=centre)
    assert run.states.V_rel == pytest.approx([1])
    assert run.states.E_rel == pytest.approx([1 / np.prod(cells)])


@pytest.mark.parametrize("point_count", [60, 600])  # The larger grid is read in blocks.
def test_gaussian_matches_its_closed_forms(point_count):
    x = 6 * (np.arange(point_count) / point_count - 0.5)
    density = np.exp(-np.add.outer(x**2, x**2) / (2 * 0.5**2))
    run = confclass.from_arrays([density], [0.1], cells=6, defect=(0, 0), vc_size=(1, 2))
    assert run.states.V_rel == pytest.approx([2 * np.pi * 0.5**2 / 36])
    assert run.states.E_rel == pytest.approx([erf(0.5**0.5) * erf(2**0.5)], rel=5e-3)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        (7, 9),
        (300, 3),
        (900, 1),
        (301, 257),
        (700, 530),
        (41, 43, 47),
        (90, 61, 70),
        (72, 108, 72),
        (5, 300, 211),
        (3, 700, 401),
        (3001, 97),
    ],
)
def test_reduction_equals_dense_matrix_products(shape, swapped):
    shape, rng = tuple(count for count in shape if count > 1), np.random.default_rng(shape)
    grid, density = Grid(shape, "xyz"[: len(shape)], (), swapped and len(shape) > 1), rng.random(shape)
    boxes = [Box(tuple(rng.uniform(-0.5, 0.5, len(shape))), (size,) * len(shape)) for size in (1e-14, 0.01, 0.3, 1)]
    reducer, stored = DensityReducer(grid, boxes), split_into_blocks(grid.orient_array(density), 0.1)
    actual = reducer.reduce_density(stored)
    binning = list(map(compute_binning_weights, shape, compute_envelope_shape(grid), strict=True))
    np.testing.assert_allclose(actual.envelope, apply_axis_matrices(density / density.sum(), binning), rtol=2e-7)
    box_sums = [apply_axis_matrices(density, compute_box_weights(shape, box)).item() for box in boxes]
    assert actual.box_means == pytest.approx(np.divide(box_sums, density.size), rel=1e-9)
    assert reducer.measure_boxes(stored) == actual.box_means
    assert actual.V_rel == pytest.approx(density.mean() / density.max(), rel=1e-9)
    assert actual.participation_ratio == pytest.approx(density.mean() ** 2 / (density**2).mean(), rel=1e-9)
    assert actual.peak == grid.orient_array(density).argmax()


@given(st.lists(st.integers(2, 60), min_size=1, max_size=3), st.floats(0.05, 1))
def test_axis_binning_equals_the_dense_binning_matrix(shape, ratio):
    data = np.random.default_rng(shape).random(shape)
    for axis, point_count in enumerate(shape):
        bin_count = max(1, int(ratio * point_count))
        actual = np.moveaxis(AxisBinning(compute_bin_limits(point_count, bin_count)).sum_bins(data, axis), axis, 0)
        actual[0] += actual[-1]
        expected = np.tensordot(compute_binning_weights(point_count, bin_count), data, (1, axis))
        np.testing.assert_allclose(actual[:-1], expected, atol=1e-9)


@given(st.lists(st.integers(2, 400), min_size=1, max_size=3), st.floats(-9, 9))
def test_envelope_shape_ignores_the_length_unit_and_resolves_short_axes(shape, exponent):
    axes, lattice = "xyz"[: len(shape)], tuple(map(tuple, 10**exponent * np.eye(3)[: len(shape)]))
    bin_counts = compute_envelope_shape(Grid(tuple(shape), axes, lattice))
    assert bin_counts == compute_envelope_shape(Grid(tuple(shape), axes, ()))
    assert all(count <= bins * (3 if count < 192 else 4) for count, bins in zip(shape, bin_counts, strict=True))


@given(st.lists(st.integers(2, 45), min_size=1, max_size=3), st.booleans())
def test_stacked_densities_equal_single_ones_to_the_last_bit(shape, swapped):
    grid = Grid(tuple(shape), "xyz"[: len(shape)], (), swapped and len(shape) > 1)
    reducer = DensityReducer(grid, [Box((0.1,) * len(shape), (0.3,) * len(shape))])
    stack = np.random.default_rng(shape).random((7, *reducer.shape))
    stack[1] = 0
    stack[2].flat[1], stack[3].flat[1], stack[4].flat[1], stack[5].flat[1] = np.nan, np.inf, -1, -1e-12
    reductions = reducer.reduce_stack(stack)
    assert [reduction.error[:12] for reduction in reductions] == ["", "", *["it holds NaN"] * 2, "it holds neg", "", ""]
    assert reductions[1].mean == 0 and np.isnan(reductions[1].V_rel) and not reductions[1].envelope.any()
    for index in (0, 1, 5, 6):
        np.testing.assert_equal(reductions[index], reducer.reduce_density(split_into_blocks(stack[index], 0.1)))


def test_memory_is_linear_in_the_length_of_an_axis():
    density = np.random.default_rng(0).random(200_000)
    tracemalloc.start()
    envelope = DensityReducer(Grid(density.shape, "x", ())).reduce_density(split_into_blocks(density, 0.1)).envelope
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert envelope.sum() == pytest.approx(1)
    assert peak_bytes < 5 * density.nbytes
