"""Halve and double each hand-set constant of detection and classification: python -m ablation SET_DIRECTORY...

For each constant it prints the first run whose structure, labels or decay lengths then change.
"""

import pkgutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np

import confclass.classifiers.decay
import confclass.geometry
from confclass.classifiers.decay.classify import make_labelling
from confclass.classifiers.decay.model import classify_states
from confclass.core.errors import ConfclassError
from confclass.core.options import Corrections
from confclass.core.run import Run
from confclass.geometry.detect import detect_structure
from confclass.geometry.refinement import refine_structure
from labelled import iter_labelled_runs


def list_modules() -> list[ModuleType]:
    packages = (confclass.geometry, confclass.classifiers.decay)
    names = [module.name for p in packages for module in pkgutil.iter_modules(p.__path__, f"{p.__name__}.")]
    return [import_module(name) for name in names if not name.endswith("pairing")]


def compute_outcome(run: Run) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the summary of the structure, the labels with whether each is confident, and the decay lengths."""
    run = replace(run, structure=detect_structure(run.structure.grid, run.load_medium(), Corrections()))
    run = replace(run, structure=refine_structure(run, Corrections()))
    labels = make_labelling(run, classify_states(run)).states
    return run.structure.summary(), np.c_[labels.c, labels.confidence >= 0.9], labels.localisation_length


def iter_changes(runs: list[Run], outcomes: list[tuple]) -> Iterator[str]:
    for run, (summary, labels, lengths) in zip(runs, outcomes, strict=True):
        try:
            new_summary, new_labels, new_lengths = compute_outcome(run)
        except ConfclassError, ValueError, IndexError:
            yield f"failure on {run.name}"
            continue
        if not np.array_equal(labels, new_labels):
            yield f"labels of {run.name}"
        elif summary != new_summary:
            yield f"structure of {run.name}"
        elif not np.allclose(lengths, new_lengths, rtol=0.05, equal_nan=True):
            yield f"lengths of {run.name}"


def main() -> None:
    modules = list_modules()
    constants = {
        name: value
        for m in modules
        for name, value in vars(m).items()
        if name.isupper() and type(value) in (int, float)
    }
    constants.pop("CONFIDENCE_THRESHOLD")
    with tempfile.TemporaryDirectory() as results:
        runs = [
            run for path in map(Path, sys.argv[1:]) for run, _ in iter_labelled_runs(path, Path(results, path.name))
        ]
        runs.sort(key=len)
        outcomes = list(map(compute_outcome, runs))
        for name, value in constants.items():
            for factor in (2, 0.5):
                with ExitStack() as stack:
                    for module in (module for module in modules if hasattr(module, name)):
                        stack.enter_context(patch.object(module, name, type(value)(value * factor)))
                    if change := next(iter_changes(runs, outcomes), None):
                        break
            print(f"{name} = {value}: {f'× {factor} changes the {change}' if change else 'no change'}", flush=True)


if __name__ == "__main__":
    main()
