"""Meep's energy densities. The system tests run Meep with the interpreter $MEEP_PYTHON."""

import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
from helpers import ROOT, create_exact_states

DENSITIES, _, EPSILON, _ = create_exact_states((9, 7), (5, 5))


@pytest.fixture(autouse=True)
def run_directory(tmp_path):
    (tmp_path / "run").mkdir()


def write_output(name, values):
    """Write run/<name>.h5, where `name` ends with <dataset>-<time>."""
    with h5py.File(f"run/{name}.h5", "w") as file:
        file[name.split("-")[-2]] = values


def run_meep(*arguments):
    command = [os.environ.get("MEEP_PYTHON", "python3"), ROOT / "tests/solvers/ring_down.py", *arguments]
    with open("run/meep.out", "w") as log_file:
        subprocess.run(list(map(str, command)), cwd="run", stdout=log_file, check=True)


@pytest.mark.parametrize("is_periodic", [False, True])
def test_files_need_no_config(is_periodic):
    density = np.where(DENSITIES[0] == DENSITIES[0].min(), -5e-3 * DENSITIES[0].max(), DENSITIES[0])
    for name, values in (("eps-000000.00", EPSILON), ("denergy-000550.00", density), ("henergy-000550.00", EPSILON)):
        write_output(f"cavity-{name}", np.pad(values, (0, int(is_periodic)), "wrap"))
    assert "grid 40x40" in confclass.ingest("run")[0].summary[1]
    assert confclass.classify("run")[0]["c"].tolist() == [2]


def test_file_older_than_epsilon_is_refused():
    files = {"denergy-000550.00": DENSITIES[0], "eps-000000.00": EPSILON, "denergy-000700.00": DENSITIES[1]}
    for mtime, (name, values) in enumerate(files.items()):
        write_output(name, values)
        os.utime(f"run/{name}.h5", (mtime, mtime))
    with pytest.raises(confclass.ConfclassError, match=r"000550.*earlier solve"):
        confclass.ingest("run")


def write_log(*lines):
    header = ["Working in 2D dimensions.", "Computational cell is 5 x 5 x 0 with resolution 8"]
    Path("run/meep.out").write_text("\n".join([*header, *lines, ""]))


def format_harminv_run(*modes):
    """The lines of a run of 400 time units, for modes given as (frequency, Q, amplitude)."""
    rows = [
        f"harminv0:, {f}, {-f / (2 * q)}, {q}, {amplitude}, {amplitude}+0.0i, 1e-12+0.0i" for f, q, amplitude in modes
    ]
    header = "harminv0:, frequency, imag. freq., Q, |amp|, amplitude, error"
    return [header, *rows, "run 0 finished at t = 400.0 (6400 timesteps)"]


def test_complex_epsilon():
    with h5py.File("run/eps-000000.00.h5", "w") as file:
        file["eps.r"], file["eps.i"] = EPSILON, 0.1 * EPSILON
    write_output("denergy-000260.00", DENSITIES[0])
    assert confclass.classify("run")[0]["c"].tolist() == [2]


@pytest.mark.parametrize("is_appended", [False, True])
def test_snapshots_of_one_mode_are_one_state(is_appended):
    """The third snapshot is at a temporal node, where only another mode is left."""
    snapshots = [np.cos(phase) ** 2 * DENSITIES[0] + 1e-6 * DENSITIES[9] for phase in np.arange(5) * np.pi / 4]
    write_output("cavity-eps-000000.00", EPSILON)
    if is_appended:
        with h5py.File("run/cavity-dpwr.h5", "w") as file:
            file.create_dataset("denergy", data=np.stack(snapshots, -1), maxshape=(40, 40, None))
    else:
        for index, snapshot in enumerate(snapshots):
            write_output(f"cavity-denergy-{300 + 0.35 * index:09.2f}", snapshot)
    [result] = confclass.classify("run")
    assert result["c"].tolist() == [2]
    assert result["V_rel"][0] == pytest.approx(DENSITIES[0].mean() / DENSITIES[0].max(), rel=1e-4)


def test_different_modes_stay_apart():
    write_output("eps-000000.00", EPSILON)
    for time, index in {200: 0, 300: 0, 600: 24}.items():
        write_output(f"denergy-000{time}.00", DENSITIES[index])
    assert confclass.classify("run")[0]["c"].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ([(0.37, 1400, 2)], (0.37, 1400)),
        ([(0.31, 15, 9), (0.37, 1400, 2)], (0.37, 1400)),  # The stronger mode has decayed.
        ([(0.37, -1e7, 2)], (0.37, np.nan)),
        ([(0.36, 1400, 2), (0.37, 1400, 2)], (np.nan, np.nan)),
    ],
)
def test_frequency_and_quality_factor_come_from_harminv(modes, expected):
    write_output("eps-000000.00", EPSILON)
    write_output("denergy-000400.00", DENSITIES[0])
    write_log(*format_harminv_run(*modes), 'creating output file "./denergy-000400.00.h5"...')
    [result] = confclass.classify("run")
    assert (result["freq"][0], result["quality_factor"][0]) == pytest.approx(expected, nan_ok=True)
    assert result["mode_volume"][0] == pytest.approx(25 * DENSITIES[0].mean() / DENSITIES[0].max())
    assert any("none dominates" in note for note in result.notes) == np.isnan(expected[0])


def test_log_of_an_earlier_simulation_is_not_used():
    write_log(*format_harminv_run((0.37, 1400, 2)), 'creating output file "./denergy-000400.00.h5"...')
    os.utime("run/meep.out", (0, 0))
    write_output("eps-000000.00", EPSILON)
    write_output("denergy-000400.00", DENSITIES[0])
    [result] = confclass.classify("run")
    assert np.isnan(result["freq"][0])
    assert any("meep.out is older" in note for note in result.notes)


@pytest.mark.parametrize("name", ["denergy-000400.00.h5", "eps-000000.00.h5", "meep.out"])
def test_values_survive_the_deletion_of_a_file(name):
    for stem, values in (("eps-000000.00", EPSILON), ("denergy-000400.00", DENSITIES[0])):
        write_output(stem, np.pad(values, (0, 1), "wrap"))
    write_log(*format_harminv_run((0.37, 1400, 2)))
    [expected] = confclass.classify("run")
    assert expected["freq"].tolist() == [0.37]
    Path("run", name).unlink()
    assert confclass.classify("run")[0].rows() == expected.rows()


def test_renamed_files():
    with h5py.File("run/mode.h5", "w") as density_file, h5py.File("run/structure.h5", "w") as medium_file:
        density_file["denergy"], medium_file["eps"] = (np.pad(v, (0, 1), "wrap") for v in (DENSITIES[0], EPSILON))
    [result] = confclass.classify("run", arrays={"dataset": "denergy", "medium": "structure.h5"})
    assert result.summary[0].startswith("5x5 cells")
    assert result["c"].tolist() == [2]


@pytest.mark.system
@pytest.mark.parametrize("output", ["snapshots", "appended"])
def test_time_series_from_meep(output):
    run_meep(1.5, 12, output)
    [mode] = confclass.classify("run")[0].rows()
    # MPB gives this cavity the frequency 0.377; see test_legume.py for its label there.
    assert (mode["kind"], mode["freq"]) == ("point", pytest.approx(0.377, rel=0.01))
    assert f"{mode['quality_factor']:.2f}"[:-1] in Path("run/meep.out").read_text()
    assert (mode["x"], mode["y"]) == pytest.approx((0, 0), abs=0.1)


@pytest.mark.system
@pytest.mark.parametrize(
    ("arguments", "point_count"),
    [((0, 12), 84), ((0, 11), 77), ((0, 12, "mirror"), 84), ((1.5, 12), 120), ((2, 11), 121)],
)
def test_cavity_mode_from_meep(arguments, point_count):
    run_meep(*arguments)
    assert f"grid {point_count}x{point_count};" in confclass.ingest("run")[0].summary[1]
    [result] = confclass.classify("run")
    assert "point at (0, 0)" in result.summary[0]
    assert result["kind"].tolist() == ["point"]
    # The evanescent Bloch waves of this crystal have lengths from 0.34 (zone edge) to 0.55 (centre); a tail mixes them.
    assert result["localisation_length"][0] == pytest.approx(0.445, rel=0.1)
