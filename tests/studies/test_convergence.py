"""Finite-size errors, their extrapolation, and convergence with the resolution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from confclass.studies.convergence import extrapolate_frequency
from well_chains import compute_infinite_frequency, create_run, run_study


@pytest.mark.parametrize("sizes", [(5, 7, 9), (5, 6, 7), (4, 5, 7)])
@pytest.mark.parametrize("k", [0, 0.1, 0.4])
def test_limit_of_three_sizes_is_closer_than_the_largest(sizes, k):
    table = run_study([create_run(f"N{size}", [size], {0: 2}, k_points=[(k, 0, 0)]) for size in sizes])
    expected, largest = compute_infinite_frequency(2), table.rows()[-1]
    assert (table["track"] == 1).all()
    assert table.details["by"] == ["size"]
    assert table.summary[0].startswith("track 1, point-confined: ")
    assert abs(largest["freq_limit"] - expected) < min(largest["freq_limit_error"], abs(largest["freq"] - expected))


@pytest.mark.parametrize("size", [4, 5, 7])
def test_freq_error_bounds_the_error_and_cells_needed_reaches_the_accuracy(size):
    def solve_cavity(cells):
        table = run_study([create_run("cavity", cells, {0: 5}, {0: 5})], accuracy=2e-4, kind="point")
        return table.rows()[0], abs(table["freq"][0] - compute_infinite_frequency(5, 5))

    row, error = solve_cavity([size, size])
    assert error < row["freq_error"] < 20 * error
    required_cells = list(map(int, row["cells_needed"].split("x")))
    assert size <= min(required_cells) < 12
    assert solve_cavity(required_cells)[1] < 2e-4 * row["freq"]


@given(st.floats(0.4, 1.5), st.sampled_from([1, -1]), st.floats(-1e-3, 1e-3).filter(lambda shift: abs(shift) > 1e-5))
def test_geometric_series_is_extrapolated(rate, sign, last_shift):
    sizes = np.array([4, 5, 6])
    freqs = 0.3 + last_shift * (sign * np.exp(-rate)) ** (sizes - 6.0)
    limit = extrapolate_frequency(sizes, freqs, np.ones(3), rate / 1.2, 2 * abs(last_shift), 1e-7)
    assert abs(limit.freq - 0.3) < min(limit.error, abs(last_shift) / 2)


def test_different_structures_are_not_extrapolated():
    table = run_study([create_run(f"N{size}", [size], {0: size + 3}) for size in (5, 7, 9)])
    assert len(table) == 3
    assert np.isnan(table["freq_limit"]).all()
    assert "no freq_limit" in table.notes[-1]


def test_waveguide_is_extrapolated_only_at_one_length():
    def compute_limits(*sizes):
        runs = [create_run(str(cells), cells, {}, {0: 5}, k_points=[(0.2, 0, 0)], resolution=8) for cells in sizes]
        return run_study(runs)["freq_limit"]

    assert np.isfinite(compute_limits((3, 5), (3, 7))).tolist() == [True] * 6
    assert np.isnan(compute_limits((3, 5), (4, 7))).tolist() == [True] * 7


def test_resolution_series_is_compared_with_the_exact_finest_grid():
    resolutions = [8, 16, 32]
    table = run_study([create_run(f"res{value}", [9], {0: 10}, resolution=value) for value in (32, 8, 16)])
    freqs = np.array([compute_infinite_frequency(10, resolution=value) for value in resolutions])
    runs = [create_run("alone", [9], {0: 10}, resolution=value) for value in resolutions]
    volumes = np.array([confclass.classify(run)[0]["mode_volume"][0] for run in runs])
    assert table["resolution"].tolist() == resolutions
    assert table["freq_vs_finest"] == pytest.approx(freqs / freqs[-1] - 1, rel=1e-3)
    assert table["freq_vs_finest"][0] / table["freq_vs_finest"][1] == pytest.approx(5, rel=0.1)  # The error is O(h²).
    assert table["volume_vs_finest"] == pytest.approx(volumes / volumes[-1] - 1)
    assert np.isnan(table["freq_limit"]).all()


def test_classify_reports_the_finite_size_error():
    small, large = (confclass.classify(create_run("cavity", [size], {0: 3}))[0] for size in (4, 15))
    assert abs(small["freq"][0] - compute_infinite_frequency(3)) < small["freq_error"][0]
    assert np.isnan(small["freq_error"][1:]).all()
    assert ["a larger supercell may shift" in "".join(table.summary) for table in (small, large)] == [True, False]
