"""Draw the reliability diagram of `classify`: python -m reliability FIGURE.png SET_DIRECTORY..."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import logit
from scipy.stats import binomtest

from confclass.classifiers.decay.model import classify_states
from labelled import iter_labelled_runs

BIN_EDGES = (0, 0.7, 0.9, 0.97, 0.997, 1)
TICKS = (0.5, 0.9, 0.99, 0.999)


def collect_outcomes(directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the confidence of each labelled state of a set, and whether its label is correct."""
    parts = []
    with tempfile.TemporaryDirectory() as results:
        for run, expected in iter_labelled_runs(directory, Path(results)):
            states = classify_states(run).states
            parts.append((states.probability.max(axis=1)[expected >= 0], (states.c == expected)[expected >= 0]))
    confidences, is_correct = map(np.concatenate, zip(*parts, strict=True))
    return confidences, is_correct


def main() -> None:
    figure = Figure(figsize=(4.8, 4), layout="constrained")
    ax = figure.subplots()
    ax.axline((0, 0), slope=1, color="0.6", linewidth=1, label="perfect calibration")
    for directory in map(Path, sys.argv[2:]):
        confidences, is_correct = collect_outcomes(directory)
        bins, rows = np.digitize(confidences, BIN_EDGES[1:-1]), []
        for mask in (bins == index for index in np.unique(bins)):
            test = binomtest(int(is_correct[mask].sum()), int(mask.sum()))
            rows.append((confidences[mask].mean(), test.statistic, *test.proportion_ci(0.68)))
            print(f"{directory.name}: confidence {rows[-1][0]:.4f}, correct {test.k} of {test.n}")
        x, y, low, high = logit(np.clip(rows, 0.2, 0.9998)).T
        ax.errorbar(x, y, (y - low, high - y), marker="o", capsize=2, label=f"{directory.name} ({len(bins)} states)")
    ax.set_xticks(logit(TICKS), map(str, TICKS))
    ax.set_yticks(logit(TICKS), map(str, TICKS))
    ax.set(xlabel="Mean confidence", ylabel="Fraction of labels that are correct")
    ax.legend(loc="lower right")
    figure.savefig(sys.argv[1], dpi=130)


if __name__ == "__main__":
    main()
