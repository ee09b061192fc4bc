"""The labelled MPB runs of every set, with the true class of each state."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import confclass
from confclass.config import load_settings
from confclass.store.results import ResultsDirectory
from confclass.workflows.jobs import open_run
from score import read_labels, read_truth

UNKNOWN = -1


def iter_labelled_runs(directory: Path, results: Path) -> Iterator[tuple[confclass.Run, np.ndarray]]:
    """Yield each run of a set with its true classes. Supercells of two cells serve only as references."""
    paths = [path.parent for path in directory.glob("*/truth.csv") if not path.parent.name.endswith("_N2")]
    confclass.ingest(*paths, results=results)
    for stored in ResultsDirectory(results).list_runs():
        run = open_run(stored, load_settings().to_request()).run
        yield run, read_true_classes(run, directory / stored.name)


def read_true_classes(run: confclass.Run, directory: Path) -> np.ndarray:
    """Return each state's class, or UNKNOWN. A kind that the detected structure cannot have gets D + 1."""
    rows = list(csv.DictReader((directory / "truth.csv").read_text().splitlines()))
    if rows and "kind" in rows[0]:  # A device has a kind for each state, and a run of the corpus a class for each band.
        classes = {run.structure.get_kind(c): c for c in range(run.structure.D + 1)}
        truth = {(int(row["k"]), int(row["band"])): classes.get(row["kind"], len(classes)) for row in rows}
        return np.array([truth.get(key[1:], UNKNOWN) for key in run.states.get_keys()])
    by_band = read_truth(directory / "truth-by-k.csv") | read_labels(directory)
    return np.array([by_band.get(band, UNKNOWN) for band in run.states.band.tolist()])
