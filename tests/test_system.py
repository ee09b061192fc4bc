"""Tests that need MPB, MPI or a package index."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import make
from helpers import COMMAND, ROOT, SAMPLE, parse_csv, run_cli
from score import score_runs

pytestmark = pytest.mark.system
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# The command line, made to block before it stores the labels, so that only the interrupt can end it.
BLOCKING_MAIN = """
import sys, time
from confclass.cli import main
sys.addaudithook(lambda event, args: event == "os.rename" and "classify." in str(args[1]) and time.sleep(120))
main()
"""


def create_environment(**variables):
    return {
        **os.environ,
        **MPI_ENVIRONMENT,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        **variables,
    }


def run_process(arguments, **variables):
    return subprocess.run(
        list(map(str, arguments)), env=create_environment(**variables), capture_output=True, text=True, timeout=900
    )


def get_launcher(library):
    """Open MPI is the system's. MPICH is in $MPICH_PREFIX."""
    if library == "Open MPI":
        return "mpiexec", {}
    return f"{os.environ['MPICH_PREFIX']}/bin/mpiexec", {
        "MPI4PY_LIBMPI": f"{os.environ['MPICH_PREFIX']}/lib/libmpi.so.12"
    }


@pytest.mark.parametrize("library", ["Open MPI", "MPICH"])
@pytest.mark.parametrize("interrupts", [1, 2])
def test_interrupt_ends_all_ranks_and_ingest_resumes(many, library, interrupts):
    mpiexec, variables = get_launcher(library)
    arguments = list(map(str, [mpiexec, "-n", 3, sys.executable, "-c", BLOCKING_MAIN, "classify", "--mpi", many[0]]))
    with subprocess.Popen(
        arguments, env=create_environment(**variables), stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            while not list(Path().glob("confclass-results/many/states/shard-*")) and process.poll() is None:
                time.sleep(0.002)
            for _ in range(interrupts):
                os.killpg(process.pid, signal.SIGINT)
                time.sleep(0.05)
            output = process.communicate(timeout=30)[0]
        finally:
            process.kill()
    assert process.returncode != 0
    assert b"extended" not in output
    assert (
        run_process([mpiexec, "-n", 3, *COMMAND, "ingest", "--mpi", many[0], "--format", "csv"], **variables).stdout
        == many[1]
    )


def test_tasks_outside_one_communicator_are_refused_once(rods):
    """As under srun without PMI."""
    arguments = [*COMMAND, "ingest", "--mpi", rods]
    first, second = (run_process(arguments, SLURM_PROCID=rank, SLURM_STEP_NUM_TASKS="2") for rank in "01")
    assert (first.returncode, first.stdout + second.stdout + second.stderr) == (1, "")
    assert "srun --mpi=pmix" in first.stderr


@pytest.mark.parametrize("command", ["ingest", "classify"])
def test_mpi_output_equals_serial_output(command):
    arguments = [command, SAMPLE / "run_N2", SAMPLE / "run_N3", "--format", "csv"]
    process, serial = (
        run_process(["mpiexec", "-n", 3, *COMMAND, *arguments, "--mpi"]),
        run_cli(*arguments, "--results", "serial"),
    )
    assert (process.returncode, process.stdout) == (0, serial.stdout)
    assert process.stderr.count("run_N3: 3x3x3 cells") == 1


@pytest.mark.parametrize(
    ("flags", "message"), [([], "b07.h5: the file is empty"), (["--cells", "x"], "`cells` cannot")]
)
def test_mpi_error_is_printed_once(wells, flags, message):
    (wells() / "separable-dpwr.k01.b07.h5").write_bytes(b"")
    process = run_process(["mpiexec", "-n", 3, *COMMAND, "ingest", "--mpi", "wells", *flags])
    assert process.returncode == 1 + bool(flags)
    assert process.stderr.count(message) == 1


@pytest.mark.parametrize("script", ["one-node", "several-nodes", "job-array"])
def test_slurm_script_classifies_run(script, rods):
    Path("srun").write_text('#!/bin/sh\nexec mpiexec -n 2 "$@"\n')
    Path("srun").chmod(0o755)
    arguments = ["bash", "-c", 'PATH=$PWD:$PATH bash "$@"', "-", ROOT / f"configs/slurm-{script}.sh", rods]
    assert run_process(arguments, SLURM_ARRAY_TASK_ID="1", SLURM_CPUS_PER_TASK="2").returncode == 0
    assert [row["c"] for row in parse_csv(Path("confclass-results/rods/classify.csv").read_text())] == ["0", "2", "0"]


def test_accuracy_on_fresh_mpb_runs(tmp_path):
    cases = json.loads((ROOT / "benchmarks/corpus/cases/base.json").read_text())
    for name in ("rods-clean", "rods-dipole", "rods-line", "rods-both", "rods-both-gamma", "holes-point", "holes-both"):
        for size in (3, 5):
            make.build_run(cases[name], size, tmp_path / "runs" / make.format_run_name(name, size))
    figures = score_runs(tmp_path / "runs", parse_csv(run_cli("classify", "runs", "--format", "csv").stdout))
    assert figures["mean of families"] >= 0.98
    assert figures["confident_fraction"] >= 0.8
    assert figures["confident_accuracy"] >= 0.995
    for method, min_score in (("mbc", 0.92), ("kmeans", 0.85)):
        assert (
            score_runs(tmp_path / "runs", parse_csv(run_cli("cluster", "--method", method, "--format", "csv").stdout))[
                "2D crystals"
            ]
            >= min_score
        )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_classifies_sample_outside_checkout(source):
    subprocess.run([sys.executable, "-m", "venv", "empty"], check=True)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", ".", ROOT], check=True)
    package = next(Path().glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run(["empty/bin/pip", "install", "--quiet", package], check=True)
    output = run_process(["empty/bin/confclass", "classify", *(SAMPLE / "run_N3").glob("*.h5")]).stdout
    assert "  9 point-confined bands from 0.524" in output
    assert "point-confined" in run_process(["empty/bin/confclass", "cluster", "--method", "mbc", "--c", "0,2,3"]).stdout
    assert run_process(["empty/bin/confclass", "report", "--figures", "png"]).returncode == 0
    assert "[mpi]" in run_process(["empty/bin/confclass", "ingest", "--mpi", "."]).stderr


def test_mpi_in_config_runs_other_commands_once(woodpile):
    Path("mpi.yaml").write_text("mpi: true")
    arguments = ["cluster", "--results", woodpile, "--format", "csv"]
    process = run_process(["mpiexec", "-n", 3, *COMMAND, *arguments, "--config", "mpi.yaml"])
    assert (process.returncode, process.stdout) == (0, run_cli(*arguments).stdout)


def test_make_stops_with_one_line_if_python_is_missing(tmp_path):
    process = run_process(["make", "-s", "-C", ROOT, "demo", "PYTHON=missing-python", f"VENV={tmp_path / 'venv'}"])
    assert process.returncode != 0
    assert "uv python install" in process.stderr.splitlines()[0]
    assert not (tmp_path / "venv").exists()
