"""The decay model, on exact solutions and on the real woodpile."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from helpers import SAMPLE, create_exact_states, create_rod_lattice, pair_woodpile_labels
from score import compute_macro_f1

EXACT = [
    ((9,), (6,)),
    ((9, 7), (5, 4)),
    ((8, 0), (4, 6)),
    ((0, 0), (4, 4)),
    ((9, 7, 11), (4, 3, 4)),
    ((9, 0, 7), (3, 4, 4)),
]
X = np.arange(72) / 8 - 4.5
CAVITY = create_rod_lattice((9, 9), {(0, 0): 0})


def classify_arrays(densities, freqs, medium, **options):
    return confclass.classify(confclass.from_arrays(densities, freqs, medium, **options))[0]


def make_bound_state(length, centre=(0, 0)):
    return np.exp(-np.hypot.outer(X - centre[0], X - centre[1]) / length)


@pytest.mark.parametrize(("depths", "cells"), EXACT)
@pytest.mark.parametrize("with_medium", [True, False])
def test_exact_labels(depths, cells, with_medium, request):
    if cells == (4, 3, 4) and not with_medium:
        reason = "the summed densities show false lines, and one plane state of 48 is an uncertain line"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    densities, freqs, medium, expected = create_exact_states(depths, cells)
    result = (
        classify_arrays(densities, freqs, medium)
        if with_medium
        else classify_arrays(densities, freqs, None, cells=cells)
    )
    assert result["c"].tolist() == expected
    assert sum(result[f"p{c}"] for c in range(len(cells) + 1)) == pytest.approx(1, abs=1e-3)


@given(st.integers(0, 39), st.integers(0, 31), st.booleans(), st.floats(1e-20, 1e20))
def test_labels_survive_rolling_swapping_and_scaling(down, across, swap, factor):
    densities, freqs, medium, expected = create_exact_states((9, 7), (5, 4))

    def transform_array(array):
        return np.roll(array, (down, across), (0, 1)).transpose((1, 0) if swap else (0, 1))

    assert (
        classify_arrays([factor * transform_array(density) for density in densities], freqs, transform_array(medium))[
            "c"
        ].tolist()
        == expected
    )


def test_the_woodpile(woodpile):
    [result] = confclass.classify("run_N3", results=woodpile)
    assert compute_macro_f1(pair_woodpile_labels(result)) >= 0.94
    cavity = (result["c"] == 3) & (result["freq"] > 0.52) & (result["freq"] < 0.59)
    assert cavity.sum() >= 9
    assert set(result["confined_axes"][cavity]) == {"xyz"}
    assert set(result["confined_axes"][result["c"] == 2]) == {"xy", "yz"}
    assert result.details["reference"] == "run_N2"
    assert ((result["reason"] != "") == (result["confidence"] < 0.9)).all()
    assert {"5x5x5"} <= set(result["suggested_cells"]) <= {"", "5x5x5", "6x5x6", "6x6x6"}


def test_two_cells_are_too_few_for_confident_labels(woodpile):
    [result] = confclass.classify("run_N2", results=woodpile)
    assert (result["confidence"] < 0.9).all()
    assert set(result["suggested_cells"]) == {"4x4x4"}


def test_the_woodpile_without_epsilon(tmp_path):
    shutil.copytree(SAMPLE / "run_N3", "bare", ignore=shutil.ignore_patterns("*epsilon*"))
    [result] = confclass.classify("bare", cells=3)
    assert compute_macro_f1(pair_woodpile_labels(result)) >= 0.9


@pytest.mark.parametrize("length", [0.3, 0.6])
def test_the_localisation_length_of_an_exponential(length):
    assert classify_arrays([make_bound_state(length)], [0.3], CAVITY)["localisation_length"] == pytest.approx(
        [length], rel=0.15
    )


def test_mode_volumes_in_physical_units():
    density = make_bound_state(0.3, (1, 0))  # it peaks in a rod, where n = √12
    result = classify_arrays([density], [0.25], CAVITY, lattice=9 * np.eye(2))
    volume = density.sum() / 64 / density.max()
    assert result["mode_volume"] == pytest.approx([volume])
    assert result["mode_volume_lambda"] == pytest.approx([volume / (4 / 12**0.5) ** 2])


def test_each_mode_is_assigned_to_its_cavity():
    medium = create_rod_lattice((9, 9), {(-2, -2): 0, (2, 1): 0.1})
    result = classify_arrays([make_bound_state(0.3, (2, 1)), make_bound_state(0.3, (-2, -2))], [0.3, 0.32], medium)
    assert result["defect"].tolist() == ["point at (2, 1)", "point at (-2, -2)"]


def test_a_guided_mode_among_extended_ones_is_found():
    guided = np.outer(np.ones(72), np.exp(-np.abs(X) / 0.4))
    densities = [np.ones((72, 72))] * 10 + [guided] + [np.ones((72, 72))] * 10
    result = classify_arrays(
        densities, np.linspace(0.3, 0.32, 21), create_rod_lattice((9, 9), {(i, 0): 0 for i in range(9)})
    )
    assert result["c"].tolist() == [0] * 10 + [1] + [0] * 10
    assert result["confined_axes"][10] == "y"


def test_degenerate_standing_waves_get_one_label():
    peak = np.cos(np.pi * X / 9) ** 2
    result = classify_arrays([np.outer(a, b) for a in (peak, 1 - peak) for b in (peak, 1 - peak)], [0.05] * 4, CAVITY)
    assert result["c"].tolist() == [0] * 4
    assert result["degenerate"].all()


def test_a_band_that_changes_along_k_is_flagged():
    run = confclass.from_arrays([make_bound_state(0.3), np.ones((72, 72))], [[0.3], [0.4]], CAVITY)
    [band], [states] = confclass.classify(run), confclass.classify(run, per_state=True)
    assert band["mixed"].all()
    assert band["confidence"][0] < 0.9
    assert "--per-state" in band["reason"][0]
    assert states["c"].tolist() == [2, 0]


def test_a_state_that_decays_where_no_defect_is_gets_its_class_and_position():
    result = classify_arrays([make_bound_state(0.3, (3, 3))], [0.3], CAVITY, lattice=9 * np.eye(2))
    assert (result["kind"][0], result["defect"][0][:12]) == ("point", "unseen point")
    assert result["confidence"][0] >= 0.9
    assert (result["x"][0], result["y"][0], result["decay_length"][0]) == pytest.approx((3, 3, 0.3), abs=0.06)


def test_defects_guessed_from_a_few_densities_give_no_confident_label():
    result = classify_arrays([make_bound_state(0.3, (1, -2))], [0.3], None, cells=9)
    assert (result["c"][0], result["defect"][0]) == (2, "point at (1, -2)")
    assert result["confidence"][0] < 0.9


def test_a_mode_of_the_padding_is_never_bound():
    z = np.abs(np.arange(32) / 8 - 2)
    slab = np.where(z < 0.3, 13 - CAVITY[..., None], 1)
    densities = [np.multiply.outer(make_bound_state(0.3), profile) for profile in (np.exp(-8 * z), z)]
    result = classify_arrays(densities, [0.3, 0.35], slab, lattice=np.diag([9, 9, 4]), k_points=[[0, 0, 0]])
    assert result["c"].tolist() == [2, 0]
    assert result["slab_share"][0] > 0.8 > 0.1 > result["slab_share"][1]
    assert result["above_light_line"].all()


def test_explain_shows_the_evidence_and_every_method(woodpile):
    result = confclass.explain("run_N3", 109, results=woodpile)
    labels = {row["item"]: row["value"] for row in result.rows() if row["topic"] == "method"}
    assert labels == dict.fromkeys(["classify", "mbc", "kmeans", "scale"], "c = 3 (point)")
    assert sum(item.startswith("density far from") for item in result["item"]) == 2
    assert len({topic for topic in result["topic"] if topic.endswith("?")}) == 3
    with pytest.raises(confclass.ConfclassError, match="the run has bands 1 to 165"):
        confclass.explain("run_N3", 999, results=woodpile)


@pytest.mark.parametrize(
    ("densities", "freqs", "message"),
    [
        ([], [], "at least one"),
        ([CAVITY] * 2, [0.1], "2 densities"),
        ([CAVITY, -CAVITY], [1, 2], "density 2.*negative"),
    ],
)
def test_bad_arrays_are_refused(densities, freqs, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        confclass.from_arrays(densities, freqs, CAVITY)
