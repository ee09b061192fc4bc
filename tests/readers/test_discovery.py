"""The format registry."""

import sys
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass import readers
from confclass.readers.discovery import describe_formats, load_formats

READER_MODULE = """
import numpy as np

from confclass.core.grid import Grid
from confclass.readers.base import Reader, ReaderFormat, Source, number_states, split_into_blocks


class ColumnReader(Reader):
    medium_file = None

    def __init__(self, directory):
        self.directory = directory

    def read_grid(self, state):
        return Grid(self.read_density(state).shape, "x", ())

    def read_density(self, state):
        return split_into_blocks(np.loadtxt(self.directory / state.files[0]), 0.1 * state.band)


def find_runs(snapshot, query):
    states = number_states({name: [""] for name in snapshot.names if name.endswith(".column")}, query)
    keys = {state.key for state in states}
    return [Source(snapshot.directory, "column", ColumnReader(snapshot.directory), states, keys)] if states else []


FORMAT = ReaderFormat("column", "text columns", find_runs)
"""


@pytest.fixture
def column_format(tmp_path, monkeypatch):
    """Add one module to the readers package."""
    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin" / "column.py").write_text(READER_MODULE)
    monkeypatch.setattr(readers, "__path__", [*readers.__path__, str(tmp_path / "plugin")])
    load_formats.cache_clear()
    yield
    load_formats.cache_clear()
    del sys.modules["confclass.readers.column"]


def test_one_new_module_adds_a_format(column_format):
    density = np.exp(-np.abs(np.arange(40) - 20) / 3)
    Path("run").mkdir()
    np.savetxt("run/state1.column", density)
    [result] = confclass.ingest("run", cells=5, jobs=1)
    assert result["V_rel"] == pytest.approx([density.mean()])
    assert "text columns" in describe_formats()
    with pytest.raises(confclass.ConfclassError, match="`density` cannot apply to"):
        confclass.ingest("run", cells=5, density="bpwr", jobs=1)
