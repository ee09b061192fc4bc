"""Worker pools, and batches in which single runs fail."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
import separable
from confclass.workflows import parallel
from confclass.workflows.ingest import measure, sources
from helpers import COMMAND, SAMPLE, run_cli
from mock_mpb import write_solve

THREADED_SCRIPT = """
import os, threading, warnings
import confclass

warnings.simplefilter("error")
os.register_at_fork(before=lambda: print("forked"))
threading.Thread(target=threading.Event().wait, daemon=True).start()
print("started")
print([len(result) for result in confclass.classify("runs", jobs=2)])
"""


def test_unguarded_script_with_threads_runs_once_and_never_forks():
    for depth in range(5, 9):
        write_solve(f"runs/{depth}", depth)
    Path("script.py").write_text(THREADED_SCRIPT)
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("started\n[5, 5, 5, 5]\n", "")


def test_core_count_respects_slurm(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    for value, expected in (("3", 3), ("64", 8), ("", 8)):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", value)
        assert parallel.count_cores() == expected


def test_killed_worker_fails_only_its_item():
    signals = [signal.SIGCONT, signal.SIGKILL, signal.SIGCONT, signal.SIGCONT]
    with parallel.open_pool(2, mpi=False) as pool:
        outcomes = list(pool.map(signal.raise_signal, signals, is_heavy=True))
    assert [outcome and str(outcome) for outcome in outcomes] == [None, parallel.WORKER_KILLED, None, None]


def test_map_keeps_the_order_and_bounds_the_pending_tasks():
    paths = [Path(str(index)) for index in range(100)]
    with parallel.open_pool(2, mpi=False) as pool:
        outcomes = pool.map(Path.touch, [path.absolute() for path in paths], is_heavy=True)
        next(outcomes)
        pool.shut_down()
    assert 0 < sum(map(Path.exists, paths)) <= 2 * parallel.PENDING_TASKS_PER_WORKER
    with parallel.open_pool(2, mpi=False) as pool:
        assert list(pool.map(abs, range(0, -100, -1), is_heavy=True)) == list(range(100))


@pytest.mark.parametrize("command", [confclass.ingest, confclass.classify])
def test_unexpected_exception_fails_one_run_and_shows_its_traceback(command, monkeypatch):
    detect_structure = sources.detect_structure

    def fail_for_six_cells(grid, *arguments, **options):
        if grid.shape == (48,):
            raise ZeroDivisionError("injected")
        return detect_structure(grid, *arguments, **options)

    monkeypatch.setattr(sources, "detect_structure", fail_for_six_cells)
    with pytest.raises(confclass.RunsFailed, match=r"(?s)^b: internal error: ZeroDivision.*in fail_for_six") as failure:
        command(write_solve("a"), write_solve("b", cells=6), write_solve("c", cells=7), jobs=1)
    assert [result.run for result in failure.value.results] == ["a", "c"]


def test_batches_that_precede_the_detection_give_identical_values(monkeypatch):
    rng, directory = np.random.default_rng(0), Path("run")
    separable.write_run((9, 7), (5, 5), directory)
    for path in directory.glob("*.h5"):  # Only a large density is read early.
        with h5py.File(path, "r+") as file:
            data = np.kron(file.pop("data")[()], np.ones((7, 7)))
            noisy = data * rng.uniform(0.9, 1.1, data.shape)
            file["data"] = data if "epsilon" in path.name else noisy * data.sum() / noisy.sum()
    [expected] = confclass.ingest(directory, jobs=1, results="serial")
    remeasured_rows, find_outdated_rows = [], measure.find_outdated_rows
    monkeypatch.setattr(measure, "MIN_PARALLEL_COST", 0)
    monkeypatch.setattr(
        measure,
        "find_outdated_rows",
        lambda run: remeasured_rows.extend(find_outdated_rows(run)) or find_outdated_rows(run),
    )
    [actual] = confclass.ingest(directory, jobs=2)
    assert remeasured_rows
    assert actual.rows() == expected.rows()


def test_field_quantities_do_not_depend_on_the_worker_count(monkeypatch):
    [expected] = confclass.classify(SAMPLE / "run_N2", emitter=(0.1, 0, 0.2), jobs=1, results="serial")
    monkeypatch.setattr(measure, "MIN_PARALLEL_COST", 0)
    [actual] = confclass.classify(SAMPLE / "run_N2", emitter=(0.1, 0, 0.2), jobs=2)
    assert np.isfinite(actual["emitter_mode_volume"]).any()
    assert actual.rows() == expected.rows()


@pytest.mark.system
@pytest.mark.parametrize("command", ["cluster", "modes", "study", "report"])
def test_mpi_in_a_config_runs_each_command_once(command):
    confclass.ingest(*(write_solve(f"runs/{depth}", depth, ks=3) for depth in range(5, 9)))
    Path("config.yaml").write_text("mpi: true\nformat: csv\nfigures: [png]\n")
    environment = os.environ | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    environment |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    arguments = ["mpiexec", "-n", "3", *COMMAND, command, "--config", "config.yaml"]
    process = subprocess.run(arguments, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    assert process.stdout == run_cli(command, "--config", "config.yaml").stdout != ""
