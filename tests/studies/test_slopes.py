"""The slopes of the tracks against exact derivatives."""

import numpy as np
import pytest

import confclass
from well_chains import compute_infinite_frequency, create_run, run_study


def compute_exact_slope(depth):
    return (compute_infinite_frequency(depth + 0.01) - compute_infinite_frequency(depth - 0.01)) / 0.02


def run_depth_sweep(depths, **options):
    runs = [create_run(str(index), [9], {0: depth}) for index, depth in enumerate(depths)]
    parameters = {str(index): {"depth": depth, "depth_mV": 1000 * depth} for index, depth in enumerate(depths)}
    return run_study(runs, parameters=parameters, **options)


def test_slopes_on_uneven_steps_match_the_derivative():
    """A first-order difference would be off by 5% at the ends."""
    table = run_depth_sweep([12, 9, 9.5, 10.5, 13], a="420nm")
    expected = np.array([compute_exact_slope(depth) for depth in table["depth"]])
    assert table["dfreq_ddepth"] == pytest.approx(expected, rel=0.015)
    assert table["dfreq_ddepth_mV"] == pytest.approx(expected / 1000, rel=0.015)
    assert table["wavelength_nm"] == pytest.approx(420 / table["freq"])
    assert table["dwavelength_ddepth"] == pytest.approx(-420 * expected / table["freq"] ** 2, rel=0.015)
    assert table.describe_columns().keys() == table.columns.keys()


def test_two_runs_give_the_secant():
    table = run_depth_sweep([9, 11])
    assert table["dfreq_ddepth"] == pytest.approx([np.diff(table["freq"])[0] / 2] * 2)
    assert "dwavelength_ddepth" not in table.columns


def test_repeated_run_gives_no_infinite_slope():
    table = run_depth_sweep([9, 10, 10, 11])
    assert table["dfreq_ddepth"] == pytest.approx([compute_exact_slope(d) for d in table["depth"]], rel=0.05)


@pytest.mark.parametrize(("jitter", "tolerance"), [(0, 0.015), (0.3, 0.03)], ids=["grid", "random"])
def test_partial_derivatives_follow_each_mode_through_crossings(jitter, tolerance):
    grid = [(left, right) for left in (10, 11, 12, 13) for right in (10.5, 11.5, 12.5)]
    depths = (grid + np.random.default_rng(0).uniform(-jitter, jitter, (12, 2))).tolist()
    runs = [create_run(str(i), [16], {-4: left, 4: right}) for i, (left, right) in enumerate(depths)]
    table = run_study(runs, parameters={str(i): {"left": a, "right": b} for i, (a, b) in enumerate(depths)})
    is_on_left = (table["band"] == 1) == (table["left"] > table["right"])
    assert len(table) == 24
    for name, is_affected in (("left", is_on_left), ("right", ~is_on_left)):
        slopes = np.array([compute_exact_slope(depth) for depth in table[name]])
        assert table[f"dfreq_d{name}"] == pytest.approx(slopes * is_affected, abs=tolerance * abs(slopes.mean()))


def test_slope_of_a_guided_mode_compares_equal_k_points():
    k_lists = [[(k, 0, 0) for k in ks] for ks in ((0.1, 0.2, 0.3), (0.1, 0.2, 0.3, 0.4, 0.5), (0.1, 0.2, 0.3))]

    def compute_slopes(k_lists):
        runs = [create_run(str(i), [1, 7], {}, {0: 8 + i}, k_points=ks, resolution=8) for i, ks in enumerate(k_lists)]
        return run_study(runs, parameters={str(i): {"depth": i} for i in range(3)})["dfreq_ddepth"]

    expected = compute_slopes([k_lists[0]] * 3)
    assert (expected < 0).tolist() == [True] * 3
    assert compute_slopes(k_lists) == pytest.approx(expected)


def test_text_parameter_has_no_slope():
    runs = [create_run(name, [9], {0: depth}) for name, depth in (("a", 9), ("b", 10))]
    table = run_study(runs, parameters={"a": {"material": "Si"}, "b": {"material": "GaAs"}})
    assert not [name for name in table.columns if name.startswith("dfreq")]


@pytest.mark.parametrize("option", ["a", "quality_factor"])
def test_negative_option_is_named(option):
    with pytest.raises(confclass.ConfclassError, match=f"`{option}`"):
        run_depth_sweep([9, 11], **{option: -1})
