"""Tracks on exactly solvable chains of wells. benchmarks/study measures their accuracy with MPB."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.dispersion.tracking import Step
from confclass.studies.tracking import track_sweep
from helpers import SAMPLE
from well_chains import create_run, run_study


def test_tracks_pass_through_a_crossing_in_any_order_of_the_runs():
    depths = np.linspace(9, 17, 6)
    runs = {f"run{5 - i}": create_run(f"run{5 - i}", [16], {-4: depth, 4: 13.3}) for i, depth in enumerate(depths)}
    parameters = {name: {"depth": depth} for name, depth in zip(runs, depths, strict=True)}
    table = run_study([runs[name] for name in sorted(runs)], parameters=parameters)
    constant, decreasing = (table.take_rows(table["track"] == track) for track in (1, 2))
    assert constant["band"].tolist() == [1, 1, 1, 2, 2, 2]
    assert np.ptp(constant["freq"]) < 1e-4
    assert decreasing["depth"].tolist() == depths.tolist()
    assert (np.diff(decreasing["freq"]) < -0.01).all()
    assert not Path("confclass-results").exists()


@pytest.mark.parametrize("jitter", [0, 0.3], ids=["grid", "random"])
def test_mode_has_one_track_over_two_parameters(jitter):
    grid = [(left, right) for left in (10, 12, 14, 16) for right in (11, 13, 15)]
    depths = (grid + np.random.default_rng(0).uniform(-jitter, jitter, (12, 2))).tolist()
    runs = [create_run(str(i), [16], {-4: left, 4: right}) for i, (left, right) in enumerate(depths)]
    table = run_study(runs, parameters={str(i): {"left": a, "right": b} for i, (a, b) in enumerate(depths)})
    assert sorted(table.details["by"]) == ["left", "right"]
    is_on_left = (table["band"] == 1) == (table["left"] > table["right"])
    assert len(table) == 24
    assert len(set(zip(table["track"], is_on_left, strict=True))) == 2


def test_track_that_passes_a_run_without_its_mode_is_flagged_and_has_no_slope():
    runs = [create_run(str(i), [9], {0: depth}) for i, depth in enumerate([10, 0, 11])]
    table = run_study(runs, parameters={str(i): {"step": i} for i in range(3)})
    assert table["track"].tolist() == [1, 1]
    assert table["track_unsure"].tolist() == [False, True]
    assert np.isnan(table["dfreq_dstep"]).all()
    assert "the step to 2 " in table.notes[0]


def test_run_that_sets_a_further_parameter_is_off_the_tracks_and_named():
    depths = {"a": 9, "b": 10, "biased": 10.5, "c": 11}
    parameters = {"a": {"r": 1}, "b": {"r": 2}, "biased": {"r": 2, "bias": 0.02}, "c": {"r": 3}}
    table = run_study([create_run(name, [9], {0: depth}) for name, depth in depths.items()], parameters=parameters)
    assert dict(zip(table["run"], table["track"], strict=True)) == {"a": 1, "b": 1, "c": 1, "biased": 2}
    assert table["dfreq_dr"][1] == pytest.approx((table["freq"][2] - table["freq"][0]) / 2)
    assert np.isnan(table["dfreq_dr"][3])
    assert table.summary[-1] == "3 runs over r (3 values from 1 to 3), and 1 run with other parameters set"
    assert table.notes[0].startswith("bias is set only in biased, ")


def test_size_left_at_its_default_is_taken_from_the_grid():
    runs = [create_run(f"N{size}", [size], {0: 3}) for size in (5, 7, 9)]
    table = run_study(runs, parameters={"N5": {"N": 5}, "N7": {}, "N9": {"N": 9}})
    assert (table["size"].tolist(), table["track"].tolist()) == ([5, 7, 9], [1, 1, 1])
    assert np.isfinite(table["freq_limit"]).all()


@pytest.mark.system
@pytest.mark.parametrize("radii", [(0.1, 0.2, 0.3), (0.1, 0.3), (0, 0.1, 0.2, 0.3, 0.35)])
def test_monopole_is_not_linked_to_a_dipole(radii):
    for radius in radii:
        (directory := Path("sweep", f"r{radius}")).mkdir(parents=True)
        log = subprocess.check_output(["mpb", f"r={radius}", SAMPLE / "point.ctl"], cwd=directory)
        (directory / "mpb.out").write_bytes(log)
    [table] = confclass.study("sweep", figures=[], freq="0.29:0.41")
    monopole_tracks, dipole_tracks = (set(table["track"][table["multiplicity"] == count]) for count in (1, 2))
    assert (len(monopole_tracks), len(dipole_tracks), len(set(table["track"]))) == (1, 2, 3)


@pytest.mark.parametrize("sign", [1, -1])
def test_mode_entering_the_gap_is_not_linked_to_the_one_that_left(sign):
    """All frequencies fall as the medium increases. The second mode resembles the first, and is slightly higher."""
    densities = {"first": [3, 2, 1.0], "second": [2.6, 2.4, 1], "other": [0.1, 0.1, 3]}
    spectra = [{"first": 0.34}, {"first": 0.32}, {"first": 0.3}, {"second": 0.33}, {"second": 0.31}]
    spectra = [spectrum | {"other": 0.5 - 0.02 * index} for index, spectrum in enumerate(spectra)]
    steps = [
        Step(index, np.array(list(spectrum.values())), np.array([densities[name] for name in spectrum]))
        for index, spectrum in enumerate(spectra)
    ]
    track_ids = np.concatenate(track_sweep(steps, sign * np.outer(range(5), np.ones(3))).track_ids).tolist()
    names = [name for spectrum in spectra for name in spectrum]
    assert len(set(zip(names, track_ids, strict=True))) == len(set(track_ids)) == 3
