"""Writes are durable, and no file that confclass did not write is overwritten, moved or deleted."""

import os
import stat
from pathlib import Path

import pytest

import confclass
from confclass.store import files
from mock_mpb import write_solve

RESULTS = Path("confclass-results")


def test_content_is_synced_before_the_rename_and_the_directory_after_it(monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace

    def record_fsync(descriptor):
        status = os.fstat(descriptor)
        events.append("sync directory" if stat.S_ISDIR(status.st_mode) else f"sync {status.st_size} bytes")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "replace", lambda *paths: events.append("rename") or replace(*paths))
    with files.open_atomic(Path("new/index.npz")) as stream:
        stream.write(b"12345")
    assert events == ["sync directory", "sync 5 bytes", "rename", "sync directory"]


def test_every_file_of_an_ingest_is_synced(monkeypatch):
    synced_inodes, fsync = set(), os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced_inodes.add(os.fstat(descriptor).st_ino) or fsync(descriptor)
    )
    confclass.classify(write_solve("run"), jobs=1)
    paths = [path for path in RESULTS.rglob("*") if path.stat().st_size]
    assert {"classify.csv", "run.json", "states"} <= {path.name for path in paths}
    assert [path for path in paths if path.stat().st_ino not in synced_inodes] == []


@pytest.mark.parametrize("results", [".", "results"])
def test_user_files_survive_new_solves_renames_and_reports(results):
    confclass.classify(write_solve("data/run"), results=results)
    names = "study.csv study.pdf run/notes.csv run/plot.html run/mbc.json run/figures/bands.pdf run/outdated/ingest.csv"
    paths = [Path(results, name) for name in [*names.split(), "run/states/medium-notes.txt"]]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("user data")
    confclass.report("run", results=results, figures="png")
    for depth in (5, 6, 7):
        confclass.classify(write_solve("data/run", depth), results=results)
    assert [path.read_text() for path in paths] == ["user data"] * len(paths)
    assert sorted(path.name for path in Path(results, "run/figures").iterdir()) == ["bands.pdf"]


def test_study_refuses_to_overwrite_a_users_file_and_writes_nothing():
    confclass.ingest(write_solve("data/a", 8), write_solve("data/b", 9), results=".")
    Path("study.csv").write_text("user data")
    with pytest.raises(confclass.ConfclassError, match=r"refusing to overwrite study\.csv.*--results"):
        confclass.study(results=".", figures="png")
    assert [(path.name, path.read_text()) for path in Path().glob("study*")] == [("study.csv", "user data")]


def test_new_solve_deletes_the_study_except_a_file_that_the_user_replaced():
    confclass.study(write_solve("a", 8), write_solve("b", 9), figures="png")
    (RESULTS / "study.csv").write_text("user data")
    confclass.ingest(write_solve("a", 7))
    assert [(path.name, path.read_text()) for path in RESULTS.glob("study*")] == [("study.csv", "user data")]


def test_edited_table_is_not_overwritten():
    confclass.classify(write_solve("run"))
    table = RESULTS / "run/classify.csv"
    table.write_text(edited := table.read_text() + "my remark\n")
    with pytest.raises(confclass.ConfclassError, match=r"classify\.csv.*modified"):
        confclass.classify("run")
    assert table.read_text() == edited
    table.rename("edited.csv")
    assert len(confclass.classify("run")[0]) == 5


def test_expired_markers_of_replaced_content_are_deleted(tmp_path, monkeypatch):
    directory = files.OutputDirectory(tmp_path)
    for content in (b"first", b"second"):
        directory.write_file("figures/a.png", content)
    monkeypatch.setattr(files, "MAX_COMMAND_SECONDS", -1)
    assert directory.list_written_files() == ["figures/a.png"]
    assert len(os.listdir(files.MARKER_DIRECTORY)) == 1
    assert not directory.is_user_file("figures/a.png")
