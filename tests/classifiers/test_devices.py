"""Devices and faults as people build them, solved with real MPB."""

import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
from devices import make, standard
from devices.score import score_runs
from helpers import ROOT, parse_csv, run_cli
from regressions.make import EXPECTED
from regressions.make import build_run as build_regression_run

pytestmark = pytest.mark.system
ROW = 0.75**0.5
QUARTER_WAVE = 1 / (4 * 0.778)  # the frequency at which the layers of filter.ctl are that
# Where each device may hold a state.
DEFECT_POSITIONS = {
    "w1-narrow": [(0, 0)],
    "w1-coupler": [(0, -2 * ROW), (0, ROW)],
    "surface": [(0, -4), (0, 4)],
    "valley-wall": [(0, 0), (0, -8 * ROW), (0, 8 * ROW)],
    "h1": [(0, 0)],
    "turned-cavity": [(0, 0)],
    "bragg-cavity": [(0, 0)],
    "tapered-stack": [(0, 0)],
}


def solve_and_classify(name, *parameters):
    Path(name).mkdir()
    with Path(name, "mpb.out").open("w") as log:
        subprocess.run(
            ["mpb", *parameters, ROOT / "tests/structures" / f"{name}.ctl"], cwd=name, stdout=log, check=True
        )
    return confclass.classify(name, per_state=True)[0]


def select_rows(result, bands, k=1):
    return [row for row in result.rows() if row["band"] in bands and row["k"] == k]


def test_standard_devices():
    for name in DEFECT_POSITIONS:
        make.build_run(
            standard.DEVICES[name], Path("runs", name), ROOT / f"benchmarks/devices/labels/standard/{name}.csv"
        )
    rows = parse_csv(run_cli("classify", "runs", "--per-state", "--format", "csv").stdout)
    figures = score_runs(Path("runs"), rows)
    assert figures["mean"] >= 0.98
    assert figures["confident_fraction"] >= 0.85
    assert figures["confident_accuracy"] >= 0.995
    for row in (row for row in rows if row["kind"] != "extended" and float(row["confidence"]) >= 0.9):
        assert (
            np.linalg.norm(np.subtract(DEFECT_POSITIONS[row["run"]], (float(row["x"]), float(row["y"]))), axis=1).min()
            <= 0.5
        )
    [cavity] = (row for row in rows if row["run"] == "bragg-cavity" and row["kind"] == "point")
    assert float(cavity["decay_length"]) == pytest.approx(1 / (2 * np.log(3.5 / 1.45)), rel=0.02)
    for method in ("mbc", "kmeans"):
        assert len(confclass.cluster(method=method)) == len(DEFECT_POSITIONS)


def test_a_weak_defect_binds():
    result = solve_and_classify("weak-defect")
    assert result["band"][result["c"] > 0].tolist() == [32]


def test_a_close_chain_of_cavities_is_a_guide():
    result = solve_and_classify("crow", "P=2")
    assert set(result["kind"][result["band"] == 14]) == {"line"}
    assert (result["confidence"][result["band"] == 14] >= 0.9).any()


@pytest.mark.xfail(reason="the cavity mode mixes with the guide's, and is an uncertain line", strict=True)
def test_cavity_coupled_to_a_guide_has_a_point_mode():
    result = solve_and_classify("cavity-beside-guide")
    [cavity] = (row for row in result.rows() if row["kind"] == "point")
    assert cavity["mode_volume"] == result["mode_volume"][result["c"] > 0].min()
    assert (cavity["x"], cavity["y"]) == pytest.approx((0, 2 * ROW), abs=0.1)
    in_gap = (result["freq"] > 0.255) & (result["freq"] < 0.32)
    far_from_it = in_gap & (np.abs(result["freq"] / cavity["freq"] - 1) > 0.025)
    assert result["kind"][far_from_it].tolist() == ["line"] * 6
    assert (result["confidence"][far_from_it] >= 0.9).all()


@pytest.mark.parametrize(("cavities", "inner"), [(3, 3), (4, 2), (5, 4)])
def test_a_filter_has_a_mode_for_each_cavity(cavities, inner):
    result = solve_and_classify("filter", f"cavities={cavities}", f"inner={inner}")
    in_gap = np.abs(result["freq"] / QUARTER_WAVE - 1) < 0.3  # the gap reaches 2/π asin(2.5/4.5) = 0.37 either way
    assert result["kind"][in_gap].tolist() == ["point"] * cavities


def test_long_waves_are_extended_also_with_air_round_the_stack():
    result = solve_and_classify("filter", "cavities=1", "padding=3.2")
    assert set(result["kind"][result["freq"] < 0.4 * QUARTER_WAVE]) == {"extended"}


def test_an_array_has_a_mode_for_each_cavity():
    result = solve_and_classify("cavity-array")
    assert result["kind"][112:121].tolist() == ["point"] * 9  # above one band for each of the 112 rods


def test_a_fibre_in_its_jacket():
    result = solve_and_classify("fibre-rings", "L=8")
    confined = [(row["band"], row["x"], row["y"]) for row in result.rows() if row["c"] and row["confidence"] >= 0.9]
    assert confined == [(43, 0, 0), (44, 0, 0)]


@pytest.mark.xfail(reason="the nearly uniform mode at the lowest k is an uncertain extended one", strict=True)
def test_a_mode_wider_than_the_supercell_is_guided_but_uncertain():
    result = solve_and_classify("fibre-long-wave", "num-bands=2", "d=0.4", "k0=0.5", "k1=3", "nk=2", "resolution=12")
    [first], [last] = select_rows(result, [1]), select_rows(result, [1], k=4)
    assert set(result["kind"]) == {"point"}
    assert first["confidence"] < 0.9 <= last["confidence"]
    assert first["suggested_cells"] == "14x14"


def test_an_etched_substrate_is_no_part_of_the_slab():
    for row in select_rows(solve_and_classify("etched-substrate", "below=2.1", "through=4"), [6, 7, 8, 11]):
        assert row["slab_share"] < 0.58
        assert (row["kind"], row["above_light_line"]) == ("extended", True)


@pytest.mark.parametrize("parameters", [(), ("beat=0.0166667", "depth=0.03")], ids=["disorder", "moiré"])
def test_states_that_no_one_defect_holds(parameters):
    """At the edges of the gap they are localised; long waves are not."""
    result = solve_and_classify("disordered-stack", *parameters)
    assert set(result["kind"][:30]) == {"extended"}
    for row in select_rows(result, [60, 61]):
        with h5py.File(next(Path("disordered-stack").glob(f"*b{row['band']}*"))) as file:
            peak = file["data"][()].argmax() / 16 - 30
        assert (row["kind"], row["confidence"] > 0.9) == ("point", True)
        assert abs((row["x"] - peak + 30) % 60 - 30) < 1.5


def test_graded_beam_has_several_cavity_modes(request):
    result = solve_and_classify("graded-beam")
    in_beam = (result["slab_share"] > 0.8) & (result["freq"] > 0.2)
    confined = in_beam & (result["kind"] == "point")
    assert confined.sum() >= 2
    assert result["freq"][confined].min() > result["freq"][in_beam & (result["kind"] == "extended")].max()
    assert np.abs(result["x"][confined]).max() < 0.5
    assert not any("light line" in line for line in result.summary)
    request.applymarker(pytest.mark.xfail(reason="the second mode's confidence is just under 0.9", strict=True))
    assert (result["confidence"][confined] >= 0.9).sum() >= 2


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {"disordered-w1"}))  # That one takes minutes to solve.
def test_structures_that_mislead_a_detector(name):
    build_regression_run(name, Path("runs", name))
    rows = parse_csv(run_cli("classify", "runs", "--per-state", "--format", "csv").stdout)
    assert score_runs(Path("runs"), rows)["mean"] == 1
