"""Output that MPB and its Python interface write during the test. $MEEP_PYTHON has pymeep."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import confclass
from helpers import ROOT
from ingested import load_run
from mock_mpb import shuffle_mtimes

pytestmark = pytest.mark.system
SMALL_SUPERCELL = ("N=3", "NB=12")


def run_solver(script, *arguments, program="mpb", log="mpb.out"):
    Path("run").mkdir(exist_ok=True)
    path = ROOT / "tests/solvers" / script
    command = (
        [os.environ.get("MEEP_PYTHON", "python3"), path, *arguments]
        if path.suffix == ".py"
        else [program, *arguments, path]
    )
    with open(Path("run", log) if log else os.devnull, "w") as stream:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "HDF5_USE_FILE_LOCKING": "FALSE"}
        subprocess.run(list(map(str, command)), cwd="run", stdout=stream, check=True, env=environment)


def get_confined_bands(result):
    return result["band"][result["c"] > 0].tolist()


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("log", ["mpb.out", "second.out"])
def test_files_of_larger_earlier_solve_are_excluded(log, copied):
    run_solver("rods.ctl", *SMALL_SUPERCELL, "NK=3")
    run_solver("rods.ctl", "N=3", "NB=10", "R=0.25", "W=0.1", log=log)
    if copied:
        shuffle_mtimes("run")
    [result] = confclass.ingest("run")
    assert (set(result["k"]), len(result)) == ({1}, 10)


def test_earlier_solve_without_log_is_refused():
    run_solver("rods.ctl", *SMALL_SUPERCELL, "NK=3", log=None)
    run_solver("rods.ctl", *SMALL_SUPERCELL, "R=0.25", log=None)
    with pytest.raises(confclass.ConfclassError, match=r"k02\.b01.*earlier solve"):
        confclass.ingest("run")


def test_earlier_solve_on_another_grid_is_excluded():
    run_solver("rods.ctl", *SMALL_SUPERCELL)
    run_solver("rods.ctl", "N=3", "NB=5", "RES=8")
    assert len(confclass.ingest("run")[0]) == 5


def test_two_run_calls_are_not_merged():
    run_solver("rods.ctl", *SMALL_SUPERCELL, "NK=3", "twice?=true")
    assert confclass.ingest("run")[0]["k1"].tolist() == [0.45] * 12


@pytest.mark.parametrize("log", ["mpb.out", None])
def test_split_k_points_form_one_run(log):
    run_solver("rods.ctl", "3", *SMALL_SUPERCELL, "NK=3", program="mpb-split", log=log)
    [result] = confclass.ingest("run")
    assert (len(result), result.notes) == (36, [])


def test_find_k_gives_each_band_its_k_vector():
    run_solver("find-k.ctl")
    [result] = confclass.classify("run", per_state=True)
    line = Path("run/mpb.out").read_text().split("kvals:")[1]
    assert result["k3"] == pytest.approx([float(k) for k in line.split(",")[-8:]], rel=1e-4)
    assert get_confined_bands(result) == [1, 2]
    Path("run/mpb.out").unlink()
    with pytest.raises(confclass.ConfclassError, match="find-k"):
        confclass.ingest("run", fresh=True)


def test_a_left_handed_lattice_without_log_or_epsilon():
    run_solver("left-handed.ctl", log=None)
    Path("run/left-handed-epsilon.h5").unlink()
    assert get_confined_bands(confclass.classify("run", cells="1,9")[0]) == [9]


def test_mode_volume_is_independent_of_selected_density():
    run_solver("magnetic-volume.ctl")
    electric, magnetic = (confclass.classify("run", density=kind)[0] for kind in ("dpwr", "h"))
    assert magnetic["mode_volume_lambda"][25:29] == pytest.approx(electric["mode_volume_lambda"][25:29])
    assert magnetic["V_rel"][25] != pytest.approx(electric["V_rel"][25], rel=0.05)


def test_python_files_and_arrays_give_same_labels():
    run_solver("mode_solver.py", 0.2, 27, "epsilon")
    arrays = dict(np.load("run/arrays.npz"))
    runs = [
        confclass.from_arrays(arrays[kind], arrays["freqs"], arrays[f"{kind}_epsilon"], lattice=arrays["lattice"])
        for kind in ("raw", "box")
    ]
    shutil.copytree("run", "bare", ignore=shutil.ignore_patterns("*epsilon*", "*.out"))
    results = [*confclass.classify("run"), *confclass.classify(*runs), *confclass.classify("bare", cells=5)]
    for result in results:
        assert result.summary[0].endswith(": point at (0, 0); allowed c = 0, 2")
        assert get_confined_bands(result) == [25]
        assert result["mode_volume"][24] == pytest.approx(results[0]["mode_volume"][24], rel=0.1)
    run_solver("mode_solver.py", 0.25, 5)
    with pytest.raises(confclass.ConfclassError, match=r"epsilon\.h5 is older than the solve"):
        confclass.classify("run")
    run_solver("mode_solver.py", 0.25, 5, "epsilon")
    assert len(confclass.classify("run")[0]) == 5


@pytest.mark.parametrize(("first_parity", "second_parity"), [("TE", "TM"), ("TM", "TE")])
def test_parity_is_accepted_only_with_same_structure_after_log_is_overwritten(first_parity, second_parity):
    run_solver("holes.ctl", f"PARITY={first_parity}")
    run_solver("holes.ctl", f"PARITY={second_parity}")
    assert set(confclass.ingest("run")[0]["parity"]) == {"te", "tm"}
    run_solver("holes.ctl", f"PARITY={second_parity}", "R=0.38")
    with pytest.raises(confclass.ConfclassError, match=rf"b01\.{first_parity.lower()}\.h5.*another structure"):
        confclass.ingest("run", results="other-results")


@pytest.mark.parametrize("log", ["mpb.out", None])
@pytest.mark.parametrize("handedness", [1, -1])
def test_cartesian_k_equals_mpb_on_scaled_oblique_lattice(handedness, log):
    arguments = ("SCALE=2.3", f"HANDEDNESS={handedness}", "KZ=0.7", "PARITY=NO-PARITY", "OUTPUT=output-efield")
    run_solver("holes.ctl", *arguments, log=log)
    confclass.ingest("run")
    assert load_run().cartesian_k_vectors == pytest.approx(np.tile(np.loadtxt("run/k.csv"), (5, 1)), abs=1e-5)


def test_find_k_without_log_takes_k_from_fields():
    run_solver("find-k.ctl", "OUTPUT=output-efield")
    expected = [float(k) for k in Path("run/mpb.out").read_text().split("kvals:")[1].split(",")[-8:]]
    Path("run/mpb.out").unlink()
    assert confclass.ingest("run")[0]["k3"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("scale", [4.2e-7, 420])
def test_axes_do_not_depend_on_length_unit(scale):
    run_solver("holes.ctl", f"SCALE={scale}")
    confclass.ingest("run")
    grid = load_run().structure.grid
    assert not grid.swapped
    assert grid.lattice[0] == pytest.approx((3 * scale, 0, 0))
