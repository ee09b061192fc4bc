"""Values that need the solver's files are measured at ingest: deleting the files never changes one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import confclass
from cavities import write_cavity
from helpers import ZOO


def compute_outputs(name, results):
    """Return the rows of every table of the stored run `name`, and its page."""
    options = {"results": results, "a": "420nm"}
    tables = [
        *confclass.classify(name, quality_factor=1000, **options),
        *confclass.classify(name, per_state=True, **options),
        *confclass.modes(name, **options),
    ]
    confclass.report(name, figures=(), **options)
    return [table.rows() for table in tables], Path(results, name, "report.html").read_text()


def create_random_cavity(random):
    return write_cavity("run", random.uniform(0, np.pi), with_fields=True)


@pytest.mark.parametrize(("seed", "case"), list(enumerate(["", "", "slab-zeven", "efield-z-tm", "tot-rpwr"])))
def test_tables_and_page_are_equal_after_deletion(seed, case):
    """Two stores are made of one run. One is evaluated before, and one after, a random set of files is deleted."""
    random = np.random.default_rng(seed)
    directory = Path(shutil.copytree(ZOO / case, "run")) if case else create_random_cavity(random)
    confclass.ingest(directory, emitter=tuple(random.uniform(-0.5, 0.5, 3)), results="results")
    shutil.copytree("results", "ingested")
    expected = compute_outputs("run", "results")
    state_files = sorted(directory.glob("*.k*.h5"))
    deleted = random.choice(state_files, len(state_files) // 2, replace=False) if seed % 2 else directory.iterdir()
    for path in deleted:
        path.unlink()
    shutil.rmtree("results")
    shutil.move("ingested", "results")
    assert compute_outputs("run", "results") == expected


def test_symmetry_and_multiplet_volume_survive_deletion():
    directory = write_cavity("run", 0.4, with_fields=True)
    confclass.ingest(directory)
    shutil.rmtree(directory)
    [result] = confclass.classify("run")
    assert result["symmetry"][1:].tolist() == ["A1 (x-even y-even)", "E", "E"]
    assert np.isfinite(result["mode_volume"]).all()
    assert not result.notes


def test_new_emitter_without_files_is_empty_and_loses_nothing():
    directory = write_cavity("run")
    [expected] = confclass.classify(directory, emitter=(0.5, 0))
    shutil.rmtree(directory)
    [result] = confclass.classify("run", emitter=(0.25, 0))
    assert np.isnan(result["emitter_mode_volume"]).all()
    assert any(note.startswith("emitter_mode_volume: empty for 4 states") for note in result.notes)
    assert confclass.classify("run", emitter=(0.5, 0))[0].rows() == expected.rows()


def test_multiplet_whose_files_never_coexist_has_empty_volume():
    directory = write_cavity("run")
    last_file = (directory / "dpwr.k01.b04.h5").rename("last.h5")
    confclass.ingest(directory)
    (directory / "dpwr.k01.b03.h5").unlink()
    last_file.rename(directory / "dpwr.k01.b04.h5")
    [result] = confclass.classify(directory)
    assert result["multiplicity"].tolist() == [1, 1, 2, 2]
    for name in ("V_rel", "mode_volume", "mode_volume_lambda"):
        assert np.isnan(result[name]).tolist() == [False, False, True, True]
    assert any("mode_volume" in note and "empty for 2 states" in note for note in result.notes)


def test_fields_written_after_ingest_are_measured():
    directory = write_cavity("run", with_fields=True)
    Path("fields").mkdir()
    for path in directory.glob("e.*"):
        shutil.move(path, "fields")
    assert set(confclass.classify(directory)[0]["symmetry"]) == {""}
    shutil.copytree("fields", directory, dirs_exist_ok=True)
    assert confclass.classify(directory)[0]["symmetry"][1] == "A1 (x-even y-even)"
