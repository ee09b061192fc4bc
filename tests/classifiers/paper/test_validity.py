"""One suite over every validity index."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, metrics

from confclass.classifiers.paper import validity
from confclass.classifiers.paper.features import BandFeatures
from confclass.classifiers.paper.theory import compute_model_index
from confclass.classifiers.paper.validity import CLASSICAL_INDICES, INDICES, compute_indices, find_best_row

every_index = pytest.mark.parametrize("name", [*INDICES, "model"])
seeds = st.integers(0, 10_000)
IRIS_VALUES = (0.503477, 487.330876, 0.751371, 0.763056, 0.290201, 0.347096, 0.058481)


def compute_index(name, points, labels):
    if name == "model":
        return compute_model_index(BandFeatures(10 ** points[:, 0], points[:, 1], 10, 2), labels, len(set(labels)))
    return compute_indices(points, [labels], [name])[name][0]


def create_sample(seed):
    """Three classes where the theory puts them for N = 10 and D = 2."""
    labels = np.repeat([0, 1, 2], [14, 8, 5])
    return np.c_[labels - 2.3, -0.8 * labels - 1] + np.random.default_rng(seed).normal(0, 0.05, (27, 2)), labels


@pytest.mark.parametrize(("name", "expected"), list(zip(CLASSICAL_INDICES, IRIS_VALUES, strict=True)))
def test_index_matches_reference_value_on_iris(name, expected):
    assert compute_index(name, *datasets.load_iris(return_X_y=True)) == pytest.approx(expected, abs=1e-6)


@given(seeds)
def test_blockwise_statistics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    points, partitions = random.random((40, 2)), [random.permutation(40) % K for K in (2, 3, 9)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validity, "MAX_BLOCK_SIZE", 300)
        values = compute_indices(points, partitions)
    assert values["silhouette"] == pytest.approx([metrics.silhouette_score(points, p) for p in partitions], abs=1e-7)
    for labels, pairs in zip(partitions, validity.compute_pair_statistics(points, partitions), strict=True):
        assert pairs.silhouettes == pytest.approx(metrics.silhouette_samples(points, labels), abs=1e-7)
    for name in INDICES:
        assert values[name] == pytest.approx([compute_index(name, points, p) for p in partitions], nan_ok=True)


def test_dunn_variants_match_closed_form():
    values = compute_indices(np.c_[[0.0, 1, 2, 10, 11], [0] * 5], [np.array([0, 0, 0, 1, 1])])
    assert values["dunn"] == pytest.approx([8 / 2])
    assert values["dunn_farthest_mean"] == pytest.approx([11 / (4 / 3)])
    assert values["dunn_centroid_centroid"] == pytest.approx([9.5 / (4 / 3)])


@every_index
def test_index_is_invariant_under_relabelling(name):
    points, labels = create_sample(0)
    original, relabelled = compute_index(name, points, labels), compute_index(name, points, np.array([2, 0, 1])[labels])
    # Only the model-based index depends on the meaning of a label.
    assert relabelled > original if name == "model" else relabelled == pytest.approx(original)


@every_index
@given(seeds)
def test_index_is_invariant_under_row_order(name, seed):
    points, labels = create_sample(seed)
    order = np.random.default_rng(seed).permutation(len(labels))
    assert compute_index(name, points[order], labels[order]) == pytest.approx(
        compute_index(name, points, labels), nan_ok=True
    )


@every_index
def test_index_is_defined_with_singleton_cluster(name):
    points, labels = create_sample(0)
    assert np.isfinite(compute_index(name, points[:23], labels[:23]))


@every_index
def test_index_handles_duplicate_points(name):
    points, labels = create_sample(0)
    assert np.isfinite(compute_index(name, np.tile(points, (2, 1)), np.tile(labels, 2)))
    assert np.isfinite(compute_index(name, np.full((6, 2), -1.0), np.arange(6) % 2)) == (name == "model")


@every_index
def test_only_model_index_is_defined_for_one_cluster(name):
    assert np.isfinite(compute_index(name, create_sample(0)[0], np.zeros(27, int))) == (name == "model")


@every_index
def test_true_partition_ranks_above_random_and_undefined(name):
    points, labels = create_sample(0)
    values = [
        np.nan,
        compute_index(name, points, np.random.default_rng(0).permutation(labels)),
        compute_index(name, points, labels),
    ]
    assert find_best_row(np.array(values), name != "model" and INDICES[name].high_is_best) == 2
