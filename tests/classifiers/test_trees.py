"""The stored trees give scikit-learn's predictions, on the evidence that they were fitted to."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import confclass
from confclass.classifiers.decay.model import collect_evidence
from confclass.classifiers.decay.trees import load_weights, predict_log_odds
from fit.boosting import MAX_DEPTH, convert_tree
from helpers import create_exact_states


def test_converted_trees_match_scikit_learn():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2000, 5)).astype(np.float32)
    answers = inputs[:, 0] * inputs[:, 1] > 0.2
    inputs[rng.random(inputs.shape) < np.where(answers, 0.2, 0.05)[:, None]] = np.nan
    model = HistGradientBoostingClassifier(max_iter=20, max_depth=MAX_DEPTH).fit(inputs, answers)
    arrays = map(np.array, zip(*(convert_tree(tree.nodes) for [tree] in model._predictors), strict=True))
    weights = dict(zip(("features", "thresholds", "missing_goes_right", "leaves"), arrays, strict=True))
    actual = predict_log_odds(inputs, weights | {"intercept": model._baseline_prediction.item()})
    assert actual == pytest.approx(model.decision_function(inputs), abs=1e-5)


def test_shipped_weights_name_the_present_evidence():
    densities, frequencies, medium, _ = create_exact_states((9, 7), (4, 4))
    for evidence in collect_evidence(confclass.from_arrays(densities, frequencies, medium))[1]:
        assert sorted(evidence) == load_weights()["names"].tolist()
