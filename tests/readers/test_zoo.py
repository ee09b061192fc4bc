"""Real output of MPB's builds and interfaces."""

import json
import shutil

import numpy as np
import pytest

import confclass
from helpers import ZOO

CASES = json.loads((ZOO / "expected.json").read_text())
READABLE_CASES = [name for name, case in CASES.items() if case["outcome"] == "read"]
EXPECTED_ERRORS = {
    "refuse-mpb-data-output": "lacks `lattice vectors` and `description`",
    "refuse-truncated": "truncated",
    "refuse-zero-bytes": "empty",
    "refuse-epsilon-mismatch": "24x24.*18x18|18x18.*24x24",
}
ROD_GAP_CENTRE = (0.33, 0.40)  # The TM gap of the rod crystal is 0.28 to 0.42.
GAP_CENTRES = {"d-and-e-fields": (0.24, 0.27), "hexagonal": (0.24, 0.27), "stack-1d": (0.25, 0.35)}
MISLABELLED = ("bpwr-only", "hpwr-only", "hfield-only")  # Three bands of magnetic density in 3 x 3 cells.


def get_options(name):
    return {} if any((ZOO / name).glob("*epsilon.h5")) else {"cells": CASES[name]["cells"]}


@pytest.mark.parametrize("name", READABLE_CASES)
def test_ingest_gives_expected_values(name):
    [result] = confclass.ingest(ZOO / name, **get_options(name))
    expected = sorted(CASES[name]["bands"], key=lambda state: (state["parity"] or "", state["k"], state["band"]))
    assert set(result["cells"]) == {"x".join(map(str, CASES[name]["cells"]))}
    for row, state in zip(result.rows(), expected, strict=True):
        assert (row["parity"], row["k"], row["band"]) == (state["parity"] or "", state["k"], state["band"])
        assert row["freq"] == state["freq"]
        assert row["V_rel"] == (state["V"] and pytest.approx(state["V"], rel=1e-8))


def get_expected_class(name, freq):
    """A state is a cavity mode if its frequency lies in the middle of the host's band gap."""
    min_freq, max_freq = GAP_CENTRES.get(name, ROD_GAP_CENTRE)
    return len(CASES[name]["cells"]) if min_freq < freq < max_freq else 0


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=pytest.mark.xfail(name in MISLABELLED, reason="the cavity mode is missed", strict=True)
        )
        for name in READABLE_CASES
    ],
)
def test_classify_finds_exactly_the_gap_modes(name):
    [labels] = confclass.classify(ZOO / name, **get_options(name))
    assert labels["c"].tolist() == [get_expected_class(name, freq) for freq in labels["freq"]]


@pytest.mark.parametrize("name", READABLE_CASES)
def test_clustering_and_sweep_accept_every_case(name):
    [states] = confclass.ingest(ZOO / name, **get_options(name))
    expected_bands = sorted(set(zip(states["parity"], states["band"], strict=True)))
    for method in ("mbc", "kmeans"):
        [clusters] = confclass.cluster(method=method)
        assert sorted(zip(clusters["parity"], clusters["band"], strict=True)) == expected_bands
    [sweep] = confclass.cvi_sweep(method="mbc")
    [automatic] = confclass.cluster(method="mbc", c="cvi")
    [explicit] = confclass.cluster(method="mbc", c=str(sweep["classes"][sweep["model"].argmin()]))
    assert automatic["membership"] == pytest.approx(explicit["membership"], nan_ok=True)
    assert automatic["c"].tolist() == explicit["c"].tolist()


@pytest.mark.parametrize("name", sorted(CASES.keys() - READABLE_CASES))
def test_error_names_file_and_cause(name):
    with pytest.raises(confclass.ConfclassError, match=EXPECTED_ERRORS[name]) as error:
        confclass.ingest(ZOO / name)
    assert CASES[name]["names"][0] in str(error.value)


@pytest.mark.parametrize("name", ["scheme-tm", "mpbi", "python-no-epsilon"])
def test_tutorial_cavity_mode_matches_reference_values(name):
    [result] = confclass.classify(ZOO / name, **get_options(name))
    assert result["c"].tolist() == [0, 2, 0]
    assert result["E_rel"][1] == pytest.approx(0.409035, abs=1e-6 if name == "scheme-tm" else 1e-4)
    assert result["mode_volume"][1] == pytest.approx(1 / 1.54385, rel=1e-4)


def test_mpi_axes_are_in_control_file_order():
    [result] = confclass.ingest(ZOO / "mpi-axis-swap")
    assert "3x5 cells" in result.summary[0]
    assert "point at (1, -1)" in result.summary[0]


def test_density_option_selects_magnetic_density():
    [result] = confclass.ingest(ZOO / "dpwr-and-bpwr", density="bpwr")
    assert result["V_rel"] == pytest.approx([state["V_bpwr"] for state in CASES["dpwr-and-bpwr"]["bands"]])


def test_missing_epsilon_file_requires_cells():
    with pytest.raises(confclass.ConfclassError, match="--cells"):
        confclass.ingest(ZOO / "python-no-epsilon")


def test_k_vectors_come_from_a_log_of_any_name(rods):
    (rods / "mpb.out").rename(rods / "slurm-123.out")
    [result] = confclass.ingest(*rods.glob("*dpwr*"))
    assert (result["k1"][0], result["k2"][0]) == (0.2, 0.1)


def test_log_of_another_run_is_ignored(rods):
    shutil.copy(ZOO / "band-100" / "mpb.out", rods)
    [result] = confclass.ingest(rods)
    assert np.isnan(result["k1"]).all()


def test_prefixes_in_one_directory_are_separate_runs(rods):
    for path in (ZOO / "prefix-no-dash").glob("*.h5"):
        shutil.copy(path, rods)
    assert sorted(result.run for result in confclass.ingest(rods)) == ["rods-hole", "rods-rods"]


def test_zero_frequency_band_is_extended():
    [result] = confclass.classify(ZOO / "gamma-zero-band")
    assert (result.rows()[0]["E_rel"], result["c"][0], result["confidence"][0]) == (None, 0, 1)


def test_slab_has_energy_fraction_and_light_line():
    [result] = confclass.classify(ZOO / "slab-zeven")
    assert "D = 2, padded along z" in result.summary[0]
    assert ((result["slab_share"] > 0) & (result["slab_share"] < 1)).all()
    k_magnitude = float((ZOO / "slab-zeven/mpb.out").read_text().split("zevenfreqs:, 1,")[1].split(",")[3])
    assert result["above_light_line"].tolist() == (result["freq"] > k_magnitude).tolist()
