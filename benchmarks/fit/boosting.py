"""Train the classifier's trees on stacked evidence, and convert them to plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

MAX_DEPTH = 6
TREE_COUNT = 200  # Of each model.
MODEL_COUNT = 3  # Their mean varies more smoothly with the evidence than one model does.
MAX_ROWS_PER_ANSWER = 30  # Of one run and question, for each model. More rows of one run add little.

# The odds of confinement may only fall, or only rise, with these inputs. So they hold far from the training set too.
DECREASING = {
    "has_channel",
    "participation",
    "geometric_mean",
    "bandwidth",
    *(f"field_{name}" for name in ("far_density", "min_density", "geometric_mean")),
    *(f"channel_{name}" for name in ("far_density", "rim_density", "rebound", "geometric_mean", "participation")),
    *(
        f"{probe}_{name}"
        for probe in ("field", "channel")
        for name in ("neighbour_density", "min_local_dos", "min_adjacent_density", "count_error")
    ),
}
INCREASING = {
    "density_on_smaller_regions",
    "smaller_region_ratio",
    "channel_core_density",
    "slab_fraction",
    "has_smaller_region",
}


class Example(NamedTuple):
    """One labelled run."""

    name: str
    family: str
    inputs: list[np.ndarray]  # For each question, shape (state_count, input_count).
    classes: np.ndarray  # Negative where unknown.
    group_ids: np.ndarray  # Of the states that share a label.
    weight: float = 1.0


def draw_rows(examples: Sequence[Example], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return inputs, answers and weights. Question c is put to the states of class c or higher."""
    parts = []
    for example in examples:
        is_possible = example.classes <= len(example.inputs)
        for c, inputs in enumerate(example.inputs):
            for answer, mask in enumerate((example.classes == c, (example.classes > c) & is_possible)):
                if mask.any():
                    rows = rng.permutation(np.flatnonzero(mask))[:MAX_ROWS_PER_ANSWER]
                    # A run's few cavity modes matter nearly as much as its many extended states.
                    weight = example.weight * mask.sum() ** 0.75 / len(rows)
                    parts.append((inputs[rows], np.full(len(rows), answer), np.full(len(rows), weight)))
    inputs, answers, weights = map(np.concatenate, zip(*parts, strict=True))
    return inputs, answers, weights / weights.mean()


def train_trees(examples: Sequence[Example], names: Sequence[str], model_count: int = MODEL_COUNT) -> dict:
    """Return the weights that `predict_log_odds` takes. `names` are those of the inputs."""
    trees, intercept = [], 0.0
    for seed in range(model_count):
        model = HistGradientBoostingClassifier(
            max_iter=TREE_COUNT,
            learning_rate=0.13,
            max_depth=MAX_DEPTH,
            min_samples_leaf=40,
            l2_regularization=5,
            max_features=0.3,
            max_bins=127,
            early_stopping=False,
            monotonic_cst=[(name in INCREASING) - (name in DECREASING) for name in names],
            random_state=seed,
        ).fit(*draw_rows(examples, np.random.default_rng(seed)))
        # scikit-learn has no public access to the trees of this model. A test compares the predictions.
        trees += [convert_tree(predictor.nodes) for [predictor] in model._predictors]
        intercept += model._baseline_prediction.item()
    features, thresholds, missing_goes_right, leaves = map(np.array, zip(*trees, strict=True))
    return {
        "names": np.array(names),
        "features": features,
        "thresholds": thresholds,
        "missing_goes_right": missing_goes_right,
        "leaves": leaves / np.float32(model_count),
        "intercept": np.array(intercept / model_count),
    }


def convert_tree(nodes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return a tree as a complete one in heap order, in which an early leaf is repeated down to the last level."""
    inner_count = 2**MAX_DEPTH - 1
    sources = np.zeros(2 * inner_count + 1, int)
    for index in range(inner_count):
        node = nodes[sources[index]]
        sources[2 * index + 1 : 2 * index + 3] = sources[index] if node["is_leaf"] else (node["left"], node["right"])
    inner = nodes[sources[:inner_count]]
    largest = np.finfo(np.float32).max
    thresholds = inner["num_threshold"].clip(-largest, largest)
    rounded = thresholds.astype(np.float32)
    rounded = np.where(rounded > thresholds, np.nextafter(rounded, -largest), rounded)
    leaves = nodes["value"][sources[inner_count:]].astype(np.float32)
    return inner["feature_idx"].astype(np.int16), rounded, inner["missing_go_to_left"] == 0, leaves
