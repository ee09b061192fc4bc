"""k-means++ and the selection of K: the single-cluster test, the vote and the merging of clusters.

The selection follows the AutoEMX documentation. `KMeansOptions` has its thresholds.
"""

import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from confclass.classifiers.paper.features import BandFeatures
from confclass.classifiers.paper.validity import INDICES, compute_indices, find_best_row, normalize_labels
from confclass.core.grid import Array
from confclass.core.options import KMeansOptions
from confclass.core.table import compute_group_means


class KMeansFit(NamedTuple):
    labels: Array  # From 0, in order of the first coordinate of the centroids.
    inertia: float


class SingleClusterTest(TypedDict):
    answer: bool
    spread_E: float  # In decades.
    spread_V: float
    silhouette: NotRequired[float]  # Of the best partition in two.
    inertia_ratio: NotRequired[float]


class Vote(TypedDict):
    index: str
    votes: dict[int, int]  # By K, the most frequent first.
    rounds: int
    K: int


class ClusterPair(TypedDict):
    clusters: tuple[int, int]
    sizes: tuple[int, int]
    dip_p: float
    gap: float  # In standard deviations of the larger cluster.
    linked: NotRequired[bool]


class Merging(TypedDict):
    merged: list[ClusterPair]
    not_merged: list[ClusterPair]


class Selection(TypedDict, total=False):
    """The steps that selected K, as stored in the JSON."""

    one_cluster: SingleClusterTest
    vote: Vote
    merging: Merging


def fit_kmeans(points: Array, cluster_counts: Iterable[int], restart_count: int, seed: int) -> list[KMeansFit]:
    """Return the best of `restart_count` partitions of `points` (point_count, 2) for each of `cluster_counts`."""
    from sklearn import config_context
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    fits = []
    with (
        _get_thread_controller().limit(limits=1),  # Makes the sums reproducible.
        config_context(assume_finite=True, skip_parameter_validation=True),
        # Points that differ only by rounding may give fewer than K clusters.
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for K in cluster_counts:
            model = KMeans(K, n_init=restart_count, random_state=seed).fit(points)
            ranks = model.cluster_centers_[:, 0].argsort(kind="stable").argsort()
            fits.append(KMeansFit(normalize_labels(ranks[model.labels_]), float(model.inertia_)))
    return fits


@cache
def _get_thread_controller() -> Any:
    """Scanning the loaded libraries takes longer than a fit. Call this only after importing scikit-learn."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def select_clusters(
    features: BandFeatures, priors: Array, options: KMeansOptions, seed: int
) -> tuple[Array, Array, Selection]:
    """Select K, and return the k-means labels, the labels after merging, and the record of each step.

    Args:
        features: The bands.
        priors: The class probabilities, shape (band_count, class_count). Clusters of different classes are not merged.
        options: The thresholds.
        seed: The seed of k-means++.
    """
    selection = Selection(one_cluster=_check_single_cluster(features, options, seed))
    if selection["one_cluster"]["answer"]:
        return np.zeros(len(features), int), np.zeros(len(features), int), selection
    selection["vote"] = _run_vote(features, options, seed)
    labels = merged_labels = fit_kmeans(features.points, [selection["vote"]["K"]], options.restarts, seed)[0].labels
    if options.merge:
        merged_labels, selection["merging"] = _merge_clusters(features.points, labels, priors, options)
    return labels, merged_labels, selection


def _check_single_cluster(features: BandFeatures, options: KMeansOptions, seed: int) -> SingleClusterTest:
    # Normalising by the range would amplify noise, so the spreads are in decades: of Ṽ, and of Ẽ above 1 / N^D.
    energy_spread = float(np.ptp(np.log10(np.maximum(features.energy * features.N**features.D, 1))))
    volume_spread = float(np.ptp(features.log_volume))
    test = SingleClusterTest(answer=True, spread_E=energy_spread, spread_V=volume_spread)
    if features.distinct_count == 1 or (energy_spread < options.energy_floor and volume_spread < options.volume_floor):
        return test
    single, split = fit_kmeans(features.points, [1, 2], options.restarts, seed)
    silhouette = compute_indices(features.points, [split.labels], ["silhouette"])["silhouette"][0]
    test["silhouette"] = float(np.nan_to_num(silhouette, nan=1))
    test["inertia_ratio"] = single.inertia / max(split.inertia, 1e-12 * single.inertia)
    if options.one_below <= test["silhouette"] <= options.several_above:
        test["answer"] = test["inertia_ratio"] < options.inertia_ratio
    else:
        test["answer"] = test["silhouette"] < options.one_below
    return test


def _run_vote(features: BandFeatures, options: KMeansOptions, seed: int) -> Vote:
    """Let each seed choose K. Without a clear lead, take the smallest K that has half the votes of the leader.

    Further rounds are a run-off between the values of K that have votes, except for the elbow, which needs every K.
    """
    cluster_counts = list(range(2, min(options.max_k, features.distinct_count) + 1))
    votes: Counter[int] = Counter()
    score_cache: dict[bytes, float] = {}  # Most seeds find the same partitions.
    for round_index in range(options.rounds):
        for offset in range(round_index * options.seeds, (round_index + 1) * options.seeds):
            fits = fit_kmeans(features.points, cluster_counts, options.vote_restarts, seed + offset)
            votes[cluster_counts[_select_fit(features.points, fits, options.index, score_cache)]] += 1
        (winner, max_votes), (_, runner_up_votes) = [*votes.most_common(2), (0, 0)][:2]
        if max_votes >= options.lead * runner_up_votes:
            break
        if options.index != "elbow":
            cluster_counts = sorted(votes)
    else:
        winner = min(K for K, count in votes.items() if 2 * count >= max_votes)
    return Vote(index=options.index, votes=dict(votes.most_common()), rounds=round_index + 1, K=winner)


def _select_fit(points: Array, fits: list[KMeansFit], index_name: str, score_cache: dict[bytes, float]) -> int:
    """Return the position in `fits` of the best one by `index_name`. The elbow needs K = 2, 3, ... in order."""
    if index_name == "elbow":  # The K whose inertia is farthest below the chord from K = 1 to the largest K.
        inertia = np.array([((points - points.mean(0)) ** 2).sum(), *(fit.inertia for fit in fits)])
        return int(np.argmax((np.linspace(inertia[0], inertia[-1], len(inertia)) - inertia)[1:]))
    uncached = {fit.labels.tobytes(): fit.labels for fit in fits if fit.labels.tobytes() not in score_cache}
    scores = compute_indices(points, list(uncached.values()), [index_name])[index_name]
    score_cache.update(zip(uncached, scores, strict=True))
    scores = np.array([score_cache[fit.labels.tobytes()] for fit in fits])
    return find_best_row(scores, INDICES[index_name].high_is_best) or 0


def _merge_clusters(points: Array, labels: Array, priors: Array, options: KMeansOptions) -> tuple[Array, Merging]:
    """Merge only clusters of one class, since at small N the confined bands are a tail of the extended ones."""
    cluster_classes = compute_group_means(priors, labels, labels.max() + 1).argmax(1)
    merged_pairs: list[ClusterPair] = []
    while True:
        pairs = [
            _compare_clusters(points, labels, first, second)
            for first, second in combinations(np.unique(labels).tolist(), 2)
            if cluster_classes[first] == cluster_classes[second]
        ]
        candidates = [pair for pair in pairs if pair["dip_p"] > options.dip_p and pair["gap"] < options.gap]
        for pair in sorted(candidates, key=lambda pair: (-pair["dip_p"], pair["gap"])):
            members = np.isin(labels, pair["clusters"])
            pair["linked"] = _is_density_connected(points[members], labels[members], options)
            if pair["linked"]:
                labels = np.where(members, pair["clusters"][0], labels)
                merged_pairs.append(pair)
                break
        else:
            return normalize_labels(labels), Merging(merged=merged_pairs, not_merged=pairs)


def _compare_clusters(points: Array, labels: Array, first: int, second: int) -> ClusterPair:
    """Compute the dip test and the empty gap of two clusters, projected on the axis through their centroids."""
    from diptest import diptest

    axis = points[labels == second].mean(0) - points[labels == first].mean(0)
    lower, upper = points[labels == first] @ axis, points[labels == second] @ axis
    return ClusterPair(
        clusters=(first, second),
        sizes=(len(lower), len(upper)),
        dip_p=float(diptest(np.r_[lower, upper])[1]) if len(lower) + len(upper) > 3 else 0.0,
        gap=float(max(upper.min() - lower.max(), 0) / max(max(lower, upper, key=len).std(), 1e-12)),
    )


def _is_density_connected(points: Array, labels: Array, options: KMeansOptions) -> bool:
    """Return whether DBSCAN assigns the plurality of each cluster in `labels` to one and the same cluster."""
    from scipy.spatial import KDTree
    from sklearn.cluster import DBSCAN

    if len(points) <= options.neighbours:
        return False
    neighbour_distances = KDTree(points).query(points, [options.neighbours + 1])[0]  # The nearest is the point itself.
    radius = max(options.radius * np.median(neighbour_distances), 1e-12)
    components = DBSCAN(radius, min_samples=options.neighbours, algorithm="kd_tree").fit_predict(points)
    pluralities = {Counter(components[labels == label].tolist()).most_common(1)[0][0] for label in np.unique(labels)}
    return len(pluralities) == 1 and pluralities != {-1}
