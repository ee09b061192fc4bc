"""Fit the weights of the model-based index, so that the true set of classes has the lowest value.

Usage: python index.py DIRECTORY...   Each directory is a set of the corpus that is meant for fitting.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import confclass
from confclass.classifiers.paper import index_weights
from confclass.classifiers.paper.clustering import ClusteringInput, rank_class_sets
from confclass.classifiers.paper.theory import compute_index_terms
from confclass.config import load_settings
from confclass.core.options import PaperOptions
from confclass.store.results import ResultsDirectory
from confclass.workflows.jobs import open_run
from score import read_labels

RIDGE_PENALTY = 0.15
RARE_RUN_WEIGHT = 4  # Perfect crystals, and runs in one and three dimensions, are rare in the corpus.


def fit_index(samples: list[tuple[confclass.Run, dict[int, int], float]]) -> dict[str, float]:
    """Return the weights of a conditional logit model. Each sample is a run, its true class by band, and its weight."""
    choices = []
    for run, true_labels, weight in samples:
        data = ClusteringInput(run, PaperOptions(geometry=False))
        ranking = rank_class_sets(data)
        if run.structure.D != 2 or not run.structure.regions:
            weight *= RARE_RUN_WEIGHT
        terms = [compute_index_terms(data.features, labels) for labels in ranking.partitions]
        choices.append((terms, ranking.class_sets.index(tuple(sorted({0, *true_labels.values()}))), weight))
    names = sorted({name for terms, _, _ in choices for row in terms for name in row})
    tables = [(np.array([[row[name] for name in names] for row in terms]), *rest) for terms, *rest in choices]

    def compute_loss(weights: np.ndarray) -> float:
        losses = (weight * logsumexp((table[true_row] - table) @ weights) for table, true_row, weight in tables)
        return sum(losses) + RIDGE_PENALTY * weights @ weights

    bounds = [(0.1 if "misfit" in name else None, None) for name in names]
    return dict(zip(names, minimize(compute_loss, np.ones(len(names)), bounds=bounds).x.round(2).tolist(), strict=True))


def load_runs(directory: Path, results: Path) -> list[confclass.Run]:
    """Ingest the labelled runs in `directory`. Supercells of two cells serve only as references, and are omitted."""
    paths = [path.parent for path in directory.glob("*/truth.csv") if not path.parent.name.endswith("_N2")]
    confclass.ingest(*paths, results=results)
    return [open_run(stored, load_settings().to_request()).run for stored in ResultsDirectory(results).list_runs()]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sets = {path: load_runs(path, Path(scratch, path.name)) for path in map(Path, sys.argv[1:])}
        run_count = sum(map(len, sets.values()))
        # The square root of the inverse size keeps a large set from dominating a small one.
        weights = fit_index(
            [
                (run, read_labels(path / run.name), (run_count / len(runs)) ** 0.5)
                for path, runs in sets.items()
                for run in runs
            ]
        )
    Path(index_weights.__file__).write_text(f'"""{index_weights.__doc__}"""\n\nINDEX_WEIGHTS = {weights}\n')
    subprocess.run([sys.executable, "-m", "ruff", "format", index_weights.__file__], check=True)


if __name__ == "__main__":
    main()
