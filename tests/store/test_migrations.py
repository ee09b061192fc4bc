"""Results of every released format version open completely, with or without their input files.

`tests/stored/version-1` was written by release 1.0.0 and `version-2` by release 2.1.0, from runs of `tests/zoo`.
"""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.config import load_settings
from confclass.measurement.pictures import decode_density
from confclass.store import migrations
from confclass.store.directory import RunDirectory
from confclass.store.location import FORMAT_VERSION
from confclass.store.states import StateStore
from confclass.workflows.jobs import open_run
from helpers import COMMAND, ROOT, ZOO

RESULTS, STORES = Path("confclass-results"), ROOT / "tests/stored"
MEASURED_COLUMNS = ("parity", "k", "band", "freq", "E_rel", "V_rel", "k1", "k2", "k3", "cells")
ZOO_RUNS = {"rods": "scheme-tm", "kpath": "split-kpoints", "slab": "slab-zeven", "swapped": "mpi-axis-swap"}


@pytest.fixture(params=["version-1", "version-2"])
def released_store(request):
    shutil.copytree(STORES / request.param, RESULTS)
    return STORES / request.param


def read_columns(directory, table, names):
    rows = json.loads((directory / f"{table}.json").read_text())["rows"]
    return {name: [row[name] for row in rows] for name in names}


def load_run(name, results=RESULTS):
    return open_run(RunDirectory(Path(results, name)), load_settings(results=str(results)).to_request()).run


def test_measurements_and_labels_are_unchanged(released_store):
    for labels in confclass.classify(*(path.parent.name for path in released_store.glob("*/classify.json"))):
        old, new = released_store / labels.run, RESULTS / labels.run
        for table, names in (("ingest", MEASURED_COLUMNS), ("classify", ("band", "c", "kind", "above_light_line"))):
            assert read_columns(new, table, names) == read_columns(old, table, names), labels.run
        is_single = labels["multiplicity"] == 1  # The volume of a multiplet needs the files.
        for name, values in read_columns(old, "classify", ("slab_share", "mode_volume")).items():
            expected = np.array(values, float)[is_single]
            assert labels[name][is_single] == pytest.approx(expected, rel=1e-5, nan_ok=True), labels.run
        assert (new / "outdated/classify.csv").read_text() == (old / "classify.csv").read_text()
        assert json.loads((new / "run.json").read_text())["format_version"] == FORMAT_VERSION


def test_every_command_accepts_a_released_store(released_store):
    run_count = len(list(released_store.glob("*/run.json")))
    labels = {result.run: result["c"].tolist() for result in confclass.cluster("rods", "table")}
    assert labels == {"rods": [0, 2, 0], "table": [0, 2]}
    assert len(confclass.cluster(method="kmeans")) == len(confclass.cvi_sweep()) == run_count
    assert confclass.classify("kpath", per_state=True)[0]["k"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    assert confclass.explain("slab", 3)["band"][0] == 3
    assert "point" in confclass.modes("kpath")[0]["kind"]
    assert confclass.scale("rods", reference="kpath")[0]["reference"][0] == "kpath"
    confclass.report(figures="png")
    assert len(list(RESULTS.glob("*/report.html"))) == run_count


@pytest.mark.parametrize("name", ZOO_RUNS)
def test_version_2_states_equal_a_new_ingest(name):
    shutil.copytree(STORES / "version-2", RESULTS)
    confclass.ingest(ZOO / ZOO_RUNS[name], results="new")
    actual, expected = load_run(name), load_run(ZOO_RUNS[name], "new")
    assert actual.states.peak_index.tolist() == expected.states.peak_index.tolist()
    assert np.isnan(actual.states.participation_ratio).all()
    [(_, actual_envelopes)], [(_, expected_envelopes)] = actual.iter_envelopes(), expected.iter_envelopes()
    np.testing.assert_allclose(actual_envelopes, expected_envelopes, atol=2e-3 * expected_envelopes.max())


def test_resampling_keeps_the_sum_and_the_centre_of_an_envelope():
    def create_gaussian(bin_count):
        values = np.exp(-(((np.arange(bin_count) / bin_count - 0.6) / 0.12) ** 2))
        return values / values.sum()

    old = np.outer(create_gaussian(30), create_gaussian(60))[None]
    expected = np.outer(create_gaussian(40), create_gaussian(40))
    [actual] = migrations._resample_envelopes(old, (40, 40))
    assert actual.sum() == pytest.approx(1)
    np.testing.assert_allclose(actual, expected, atol=0.03 * expected.max())


def test_version_2_report_fields_become_pictures():
    shutil.copytree(STORES / "version-2", RESULTS)
    confclass.ingest(ZOO / "scheme-tm", results="new")
    actual, expected = (
        decode_density(run.load_picture(1), 0) for run in (load_run("rods"), load_run("scheme-tm", "new"))
    )
    np.testing.assert_allclose(actual, expected, atol=0.01)
    assert not list(RESULTS.glob("rods/states/field-*"))


def test_states_are_measured_again_where_their_files_exist(released_store):
    shutil.copytree(ZOO / "scheme-tm", "rods")
    [actual] = confclass.classify("rods")
    [expected] = confclass.classify("rods", results="new")
    del actual.columns["c_scale"], expected.columns["c_scale"]  # Only the released store has a smaller run.
    assert actual.rows() == expected.rows()


def test_version_2_study_is_replaced_but_user_files_are_preserved():
    shutil.copytree(STORES / "version-2", RESULTS, copy_function=shutil.copy)
    user_files = [RESULTS / "rods/notes.csv", RESULTS / "rods/figures/poster.svg"]
    for path in user_files:
        path.write_text("user data")
    confclass.study("rods", "kpath", figures="png")
    assert "kpath" in (RESULTS / "study.csv").read_text()
    assert [path.read_text() for path in user_files] == ["user data"] * 2
    assert (RESULTS / "rods/format-2/figures/structure.svg").exists()


def test_migration_survives_one_that_finishes_at_any_of_its_reads(released_store, monkeypatch):
    shutil.copytree(released_store, "expected")
    expected, open_archive = load_run("rods", "expected"), StateStore.open_archive
    for overtaken_read in range(5):
        results, read_names = Path(shutil.copytree(released_store, f"results-{overtaken_read}")), []

        def open_after_other_migration(store, name, results=results, read_names=read_names, index=overtaken_read):
            read_names.append(name)
            if len(read_names) == index + 1:
                RunDirectory(results / "rods").upgrade_format()
            return open_archive(store, name)

        monkeypatch.setattr(StateStore, "open_archive", open_after_other_migration)
        actual = load_run("rods", results)
        assert len(read_names) > overtaken_read
        assert actual.states.E_rel.tolist() == expected.states.E_rel.tolist()
        assert np.array_equal(next(actual.iter_envelopes())[1], next(expected.iter_envelopes())[1])
        assert np.array_equal(actual.load_medium(), expected.load_medium())


def test_concurrent_processes_upgrade_one_directory(released_store):
    command = [*COMMAND, "classify", "rods", "kpath", "--format", "csv"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(4)]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert len({stdout for stdout, _ in outputs}) == 1
