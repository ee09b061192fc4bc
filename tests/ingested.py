"""Access to what ingest has stored."""

from pathlib import Path

from confclass.store.directory import RunDirectory
from confclass.workflows.stored_run import StoredRun


def load_run(name="run"):
    """Return the Run that is stored under `name` in the default results directory."""
    directory = RunDirectory(Path("confclass-results", name))
    return StoredRun(directory, directory.load_index(), 0).run
