import shutil

import pytest
from hypothesis import settings

import confclass
import separable
from helpers import SAMPLE, ZOO, run_cli

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONFCLASS_RESULTS", raising=False)


@pytest.fixture(scope="session")
def woodpile(tmp_path_factory):
    """A results directory with the sample runs."""
    results = tmp_path_factory.mktemp("woodpile")
    confclass.ingest(SAMPLE / "run_N2", SAMPLE / "run_N3", results=results)
    return results


@pytest.fixture
def rods(tmp_path):
    """A writable copy of MPB's output for bands 24 to 26 of 5x5 rods. Band 25 is a cavity mode."""
    return shutil.copytree(ZOO / "scheme-tm", tmp_path / "rods")


@pytest.fixture
def wells(tmp_path):
    """A function that writes an exactly solvable run, and returns its directory."""

    def write_run(depths=(9, 7), cells=(5, 5), name="wells"):
        separable.write_run(depths, cells, tmp_path / name)
        return tmp_path / name

    return write_run


@pytest.fixture(scope="session")
def many(tmp_path_factory):
    """A run with 9 k-points of 100 states, and the CSV output of its serial ingest."""
    directory = tmp_path_factory.mktemp("many") / "many"
    separable.write_run((9, 7), (10, 10), directory)
    for path in list(directory.glob("*dpwr*")):
        for k in range(2, 10):
            content = path.read_bytes().replace(b"kpoint 1,", f"kpoint {k},".encode())
            path.with_name(path.name.replace("k01", f"k{k:02d}")).write_bytes(content)
    return directory, run_cli(
        "ingest", directory, "--format", "csv", "--jobs", 1, "--results", directory.parent / "serial"
    ).stdout
