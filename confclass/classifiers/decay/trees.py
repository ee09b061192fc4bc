"""The fitted model: gradient-boosted decision trees that give the log-odds of each answer. `make fit` writes them.

Each tree is complete, and stored in heap order: node i has the children 2i + 1 and 2i + 2.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from confclass.classifiers.decay.evidence import Evidence
from confclass.core.grid import Array

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")


@cache
def load_weights() -> dict[str, Array]:
    """Return the arrays `names`, `features`, `thresholds`, `missing_goes_right`, `leaves` and `intercept`."""
    with np.load(WEIGHTS_PATH) as file:
        return dict(file)


def stack_evidence(evidence: Evidence) -> Array:
    """Return the model's inputs in order of name, shape (state_count, len(evidence)). Unknown values are NaN."""
    # The rounding keeps a tree from splitting equal values by their floating-point error.
    return np.stack([np.round(evidence[name] * 1.0, 4) for name in sorted(evidence)], axis=1, dtype=np.float32)


def predict_log_odds(inputs: Array, weights: Mapping[str, Array]) -> Array:
    """Return the calibrated log-odds of "yes" for each row of `inputs`, from `stack_evidence`."""
    tree_count, node_count = weights["features"].shape
    # An unknown value is −∞ in the first copy of the inputs and +∞ in the second, and each node reads one copy.
    columns = (weights["features"] + inputs.shape[1] * weights["missing_goes_right"]).astype(np.int32).ravel()
    thresholds, first_nodes = weights["thresholds"].ravel(), node_count * np.arange(tree_count, dtype=np.int32)
    log_odds = np.empty(len(inputs))
    for start in range(0, len(inputs), 128):
        chunk = inputs[start : start + 128]
        values = np.hstack([np.where(np.isnan(chunk), np.float32(limit), chunk) for limit in (-np.inf, np.inf)])
        offsets = values.shape[1] * np.arange(len(chunk), dtype=np.int32)[:, None]
        nodes = np.zeros((len(chunk), tree_count), np.int32)
        for _ in range(node_count.bit_length()):
            indices = first_nodes + nodes
            nodes = 2 * nodes + 1 + (values.take(offsets + columns.take(indices)) > thresholds.take(indices))
        log_odds[start : start + 128] = weights["leaves"][np.arange(tree_count), nodes - node_count].sum(axis=1)
    return np.asarray(log_odds + weights["intercept"])
