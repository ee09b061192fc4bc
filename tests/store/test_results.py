"""Incremental ingests, kills, full disks and concurrent writers."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
from confclass.store.location import FORMAT_VERSION
from helpers import COMMAND, SAMPLE, parse_csv, run_cli, transform_dataset
from mock_mpb import write_solve

RESULTS = Path("confclass-results")


def test_only_new_and_changed_files_are_read_again(rods):
    assert "3 read now" in confclass.ingest(rods)[0].summary[-1]
    assert "0 read now" in confclass.ingest(rods)[0].summary[-1]
    transform_dataset(rods / "rods-dpwr.k01.b24.tm.h5", lambda data: np.full_like(data, data.mean()))
    [result] = confclass.ingest(rods)
    assert "1 read now" in result.summary[-1]
    assert result["V_rel"][0] == pytest.approx(1)


@pytest.mark.parametrize("kind", ["i4", "i8", "f4"])
def test_lattice_of_any_dtype_keeps_the_cache_valid(rods, kind):
    for path in rods.glob("*.h5"):
        with h5py.File(path, "r+") as file:
            file["lattice vectors"] = file.pop("lattice vectors")[()].astype(kind)
    confclass.ingest(rods)
    assert "0 read now" in confclass.ingest(rods)[0].summary[-1]


def test_changed_inputs_invalidate_dependent_results(wells):
    confclass.ingest(wells(cells=(3, 3), name="small"), wells(name="large"))
    confclass.cluster()
    confclass.scale()
    confclass.ingest("small", "large")
    assert (RESULTS / "small/mbc.csv").exists()
    transform_dataset("small/separable-dpwr.k01.b01.h5", lambda data: np.full_like(data, data.mean()))
    confclass.ingest("small")
    assert [(RESULTS / name).exists() for name in ("small/mbc.csv", "large/scale.csv", "large/mbc.csv")] == [
        False,
        False,
        True,
    ]


def test_no_later_command_needs_the_files(rods):
    [before] = confclass.classify(rods)
    shutil.rmtree(rods)
    assert confclass.classify("rods")[0].rows() == before.rows()


def test_newer_format_is_refused(rods):
    confclass.ingest(rods)
    origin = RESULTS / "rods/run.json"
    origin.write_text(json.dumps({**json.loads(origin.read_text()), "format_version": 99}))
    for call in (confclass.cluster, lambda: confclass.ingest(rods)):
        with pytest.raises(confclass.ConfclassError, match=r"format version 99.*upgrade"):
            call()


def test_full_disk_leaves_earlier_results_intact():
    run_cli("classify", SAMPLE / "run_N2")
    before = {path: path.read_bytes() for path in RESULTS.rglob("*") if path.is_file()}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    for flags in ([], ["--fresh"]):
        assert (
            "cannot write" in run_cli("classify", SAMPLE / "run_N2", *flags, code=1, preexec_fn=limit_file_size).stderr
        )
        assert {path: path.read_bytes() for path in RESULTS.rglob("*") if path.is_file()} == before


def start_cli(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )


def wait_for_shard(process, initial_count=0):
    while len(list(RESULTS.glob("many/states/shard-*"))) <= initial_count and process.poll() is None:
        time.sleep(0.002)


@pytest.mark.parametrize("delay", [0, 0.03, 0.1, 0.2, 0.3])
def test_killed_ingest_leaves_valid_results_and_resumes(many, delay):
    directory, expected = many
    confclass.classify(directory / "*k01*")
    with start_cli("classify", directory, "--jobs", 2) as process:
        wait_for_shard(process, len(list(RESULTS.glob("many/states/shard-*"))))
        time.sleep(delay)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    for path in RESULTS.glob("many/*.json"):
        assert json.loads(path.read_text())["format_version"] == FORMAT_VERSION
    assert len(parse_csv(next(RESULTS.glob("many/**/ingest.csv")).read_text())) in (100, 900)
    assert len(confclass.cluster()[0]) == 100
    resumed = run_cli("ingest", directory, "--format", "csv")
    assert resumed.stdout == expected
    assert "800 read now" not in resumed.stderr


@pytest.mark.parametrize("delays", [[0], [0.002, 0], [0.05, 0], [0.01] * 8])
def test_interrupt_exits_with_code_130(many, delays):
    with start_cli("classify", many[0], "--jobs", 2) as process:
        wait_for_shard(process)
        for delay in delays:
            os.killpg(process.pid, signal.SIGINT)
            time.sleep(delay)
        assert process.communicate(timeout=20)[1].endswith(b"interrupted; the same command resumes\n")
    assert process.returncode == 130


def test_worker_count_changes_no_value(many):
    assert run_cli("ingest", many[0], "--format", "csv", "--jobs", 3).stdout == many[1]


def test_concurrent_ingests_lose_no_state(many, rods):
    directory, expected = many
    processes = [start_cli("ingest", path) for path in (rods, *(directory / f"*k{k:02d}*" for k in range(1, 10)))]
    assert [process.communicate()[1] for process in processes if process.wait()] == []
    assert (RESULTS / "many/ingest.csv").read_text() == expected
    assert [len(result) for result in confclass.classify(per_state=True)] == [900, 3]


def test_results_path_that_is_a_file_is_refused():
    Path("notes.txt").write_text("text")
    with pytest.raises(confclass.ConfclassError, match=r"notes\.txt is not a directory"):
        confclass.ingest(write_solve("run"), results="notes.txt")
    assert Path("notes.txt").read_text() == "text"


def test_damaged_unlisted_shard_is_measured_again():
    """Shards are synced after their rename, so a power failure can leave one with a damaged envelope."""
    [expected] = confclass.ingest(write_solve("run"))
    [shard], [index] = (list(RESULTS.glob(f"run/states/{kind}-*")) for kind in ("shard", "index"))
    index.unlink()
    content = bytearray(shard.read_bytes())
    content[400] ^= 0xFF  # Within the envelopes, which are the first member.
    shard.write_bytes(content)
    [actual] = confclass.ingest("run")
    assert actual.summary[-1].endswith("5 read now")
    assert actual.rows() == expected.rows()
