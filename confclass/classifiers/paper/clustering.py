"""`cluster`: classes from the features Ẽ and Ṽ of one run, by MBC or k-means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np

from confclass.classifiers.decay.model import classify_states
from confclass.classifiers.paper import mbc
from confclass.classifiers.paper.features import BandFeatures
from confclass.classifiers.paper.kmeans import Selection, fit_kmeans, select_clusters
from confclass.classifiers.paper.scaling import classify_by_scaling
from confclass.classifiers.paper.theory import compute_model_index, compute_posterior
from confclass.classifiers.paper.validity import compute_indices, compute_pair_statistics, normalize_labels
from confclass.core.columns import Column
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.core.labels import Labelling, Labels
from confclass.core.options import MbcOptions, PaperOptions
from confclass.core.run import Run
from confclass.core.table import compute_group_means
from confclass.symmetry.degeneracy import average_within_groups, group_degenerate_bands, group_degenerate_states

PRIOR_WEIGHT = 3  # The priors model the scatter of the bands better than the curves do.


@dataclass(frozen=True)
class ClusterLabels(Labels):
    cluster: Annotated[Array | None, Column("", "The number of the k-means cluster")]
    membership: Annotated[Array, Column("", "The fuzzy membership in the band's class; not a probability")]
    memberships: Annotated[Array, Column("", "The fuzzy membership in each class")]
    silhouette: Annotated[Array, Column("", "The silhouette coefficient of the band in its cluster, from −1 to 1")]

    NUMBERED: ClassVar = {"memberships": ("membership_{}", 0)}


@dataclass
class ClusteringInput:
    """The features of a run, and the further information that `options` allows the clustering to use."""

    run: Run
    options: PaperOptions

    @cached_property
    def features(self) -> BandFeatures:
        return BandFeatures.from_run(self.run)

    @property
    def uses_geometry(self) -> bool:
        return self.options.geometry and self.run.has_envelopes

    @property
    def uses_decay_model(self) -> bool:
        return self.uses_geometry and self.options.priors == "decay"

    @property
    def possible_classes(self) -> tuple[int, ...]:
        """The classes that the geometry allows, and those that the decay model finds away from any defect."""
        if not self.uses_geometry:
            return tuple(range(self.run.structure.D + 1))
        decay_classes = self._decay_probabilities.argmax(1).tolist() if self.uses_decay_model else []
        return tuple(sorted({*self.run.structure.allowed, *decay_classes}))

    @cached_property
    def _decay_probabilities(self) -> Array:
        return np.asarray(classify_states(self.run).bands.probability[self.run.bands.defined])

    @cached_property
    def _multiplet_ids(self) -> Array:
        return np.asarray(group_degenerate_bands(self.run, group_degenerate_states(self.run))[self.run.bands.defined])

    def compute_priors(self, classes: Sequence[int]) -> Array:
        """Return the probabilities (band_count, class_count) of the decay model, or else of the scaling theory."""
        if not self.uses_decay_model:
            return compute_posterior(self.features, classes)
        nearest_class = np.abs(np.subtract.outer(range(self._decay_probabilities.shape[1]), classes)).argmin(1)
        return np.asarray(self._decay_probabilities @ np.eye(len(classes))[nearest_class])

    def average_multiplets(self, values: Array) -> Array:
        """Average the rows of `values` over each set of degenerate bands."""
        return average_within_groups(values, self._multiplet_ids) if self.uses_geometry else values


@dataclass
class Clustering:
    classes: list[int]  # Those that have a curve or a cluster.
    distances: Array  # Shape (band_count, class_count).
    cluster_ids: Array | None = None  # Of k-means.
    details: dict[str, Any] = field(default_factory=dict)  # As stored in the JSON.

    @property
    def c(self) -> Array:
        return np.array(self.classes)[self.distances.argmin(1)]


class ClassChoice(NamedTuple):
    classes: tuple[int, ...]
    origin: Literal["geometry", "dimension", "cvi", "scale", "user"]
    details: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ClusterLabelling(Labelling[ClusterLabels]):
    """The labels, and the decisions that `reporting.text.paper` describes."""

    options: PaperOptions
    choice: ClassChoice
    clustering: Clustering
    forbidden_classes: list[int]  # Chosen, although the geometry has no defect for them.
    default_start_mismatch_count: int = 0  # With `start: corner`: the bands that the default start labels otherwise.


class ClassSetRanking(NamedTuple):
    class_sets: list[tuple[int, ...]]  # By ascending size, so that the smaller set wins a tie.
    partitions: list[Array]
    index_values: dict[str, Array]  # Of `model` and the requested indices, shape (set_count,).

    @property
    def order(self) -> Array:
        """The positions of the sets from best to worst by the model-based index."""
        return np.argsort(self.index_values["model"], kind="stable")


def classify_by_mbc(run: Run, options: PaperOptions, reference: Run | None) -> ClusterLabelling:
    """Label the bands of `run` by model-based clustering. `reference` is needed only for `c: scale`."""
    data = ClusteringInput(run, options)
    choice = _choose_classes(data, reference)
    clustering = _run_mbc(data, choice.classes, options.mbc)
    if options.mbc.start != "corner":
        return _create_labelling(data, choice, clustering, data.uses_decay_model)
    mismatch_count = int((_run_mbc(data, choice.classes, MbcOptions()).c != clustering.c).sum())
    return replace(_create_labelling(data, choice, clustering, False), default_start_mismatch_count=mismatch_count)


def classify_by_kmeans(run: Run, options: PaperOptions, reference: Run | None) -> ClusterLabelling:
    """Label the bands of `run` by k-means. `reference` is needed only for `c: scale`."""
    data = ClusteringInput(run, options)
    choice = _choose_classes(data, reference)
    return _create_labelling(data, choice, _run_kmeans(data, choice.classes, options.k), data.uses_decay_model)


def rank_class_sets(data: ClusteringInput, index_names: Iterable[str] = ()) -> ClassSetRanking:
    """Run MBC with every subset of the possible classes that includes 0, and compute the indices of each partition."""
    confined = data.possible_classes[1:]
    class_sets = [(0, *subset) for size in range(len(confined) + 1) for subset in combinations(confined, size)]
    partitions = [_run_mbc(data, classes, data.options.mbc).c for classes in class_sets]
    model_values = [
        compute_model_index(data.features, labels, len(classes))
        for labels, classes in zip(partitions, class_sets, strict=True)
    ]
    index_values = compute_indices(data.features.points, partitions, index_names)
    return ClassSetRanking(class_sets, partitions, {"model": np.array(model_values), **index_values})


def _choose_classes(data: ClusteringInput, reference: Run | None) -> ClassChoice:
    options, D = data.options, data.run.structure.D
    if options.c == "auto" and (data.uses_geometry or options.mbc.start == "corner"):
        return ClassChoice(data.possible_classes, "geometry" if data.uses_geometry else "dimension", {})
    if options.c == "scale":
        scaling = classify_by_scaling(data.run, options, reference)
        classes = tuple(c for c in np.unique(scaling.bands.c).tolist() if c in data.possible_classes) or (0,)
        return ClassChoice(classes, "scale", {"reference": scaling.details["reference"]})
    if isinstance(options.c, str):
        ranking = rank_class_sets(data)
        values = {
            ", ".join(map(str, ranking.class_sets[row])): ranking.index_values["model"][row] for row in ranking.order
        }
        return ClassChoice(ranking.class_sets[ranking.order[0]], "cvi", {"model_index": values})
    if max(options.c) > D:
        raise ConfclassError(f"--c includes {max(options.c)}, but c cannot exceed this run's D = {D}")
    return ClassChoice(tuple(sorted(set(options.c))), "user", {})


def _run_kmeans(data: ClusteringInput, classes: Sequence[int], K: int | Literal["auto"]) -> Clustering:
    """Each cluster takes the most probable class of its members, so two clusters may share a class."""
    features, options = data.features, data.options
    if not len(features):
        return Clustering([0], np.zeros((0, 1)), np.zeros(0, int))
    priors = data.compute_priors(classes)
    if K == "auto":
        labels, merged_labels, selection = select_clusters(features, priors, options.kmeans, options.seed)
    elif features.distinct_count < K:
        raise ConfclassError(
            f"--k {K} exceeds the {features.distinct_count} distinct bands of this run; use a smaller K, or auto"
        )
    else:
        labels = merged_labels = fit_kmeans(features.points, [K], options.kmeans.restarts, options.seed)[0].labels
        selection = Selection()
    cluster_classes = np.take(classes, compute_group_means(priors, merged_labels, merged_labels.max() + 1).argmax(1))
    centroids = compute_group_means(features.points, labels, labels.max() + 1)
    centroid_distances = data.average_multiplets(np.linalg.norm(features.points[:, None] - centroids, axis=2))
    centroid_clusters = merged_labels[np.unique(labels, return_index=True)[1]]
    present_classes = np.unique(cluster_classes).tolist()
    distances = [centroid_distances[:, cluster_classes[centroid_clusters] == c].min(1) for c in present_classes]
    details = {"K": len(cluster_classes), "names": cluster_classes, **selection}
    return Clustering(
        present_classes, np.transpose(distances), centroid_clusters[centroid_distances.argmin(1)], details
    )


def _run_mbc(data: ClusteringInput, classes: Sequence[int], options: MbcOptions) -> Clustering:
    features = data.features
    if not len(features):
        return Clustering([0], np.zeros((0, 1)))
    if options.start == "corner":
        fit, start = mbc.fit_from_corner(features, classes, options.reach), "the top right corner"
    elif options.start == "kmeans":
        labels = _run_kmeans(data, classes, "auto").c
        fit, start = mbc.fit_from_labels(features, labels, options.reach, {}), "the k-means labels"
    else:
        priors = data.compute_priors(classes)
        penalties = -options.prior * PRIOR_WEIGHT * np.log(np.maximum(priors / priors.max(1, keepdims=True), 1e-12))
        labels = np.take(classes, priors.argmax(1))
        fit = mbc.fit_from_labels(features, labels, options.reach, dict(zip(classes, penalties.T, strict=True)))
        start = "the decay labels" if data.uses_decay_model else "the scaling theory's labels"
    distances = fit.distances if options.start == "corner" else data.average_multiplets(fit.distances)
    details = {"start": start, "rounds": fit.iteration_count, "curves": [curve._asdict() for curve in fit.curves]}
    return Clustering([curve.c for curve in fit.curves], distances, details=details)


def _create_labelling(
    data: ClusteringInput, choice: ClassChoice, clustering: Clustering, uses_decay_model: bool
) -> ClusterLabelling:
    """Each state takes the label of its band. A band with no density is extended."""
    run, features, cluster_ids = data.run, data.features, clustering.cluster_ids

    def expand_rows(values: Array, fill_value: float | None) -> Array:
        expanded = np.full((len(run.bands), *values.shape[1:]), fill_value, values.dtype)
        expanded[run.bands.defined] = values
        return expanded

    # The memberships of fuzzy c-means.
    distances = np.maximum(clustering.distances, 1e-12)
    weights = (distances.min(1, keepdims=True) / distances) ** (2 / (data.options.fuzziness - 1))
    memberships = np.zeros((len(run.bands), features.D + 1))
    memberships[np.ix_(run.bands.defined, clustering.classes)] = weights / weights.sum(1, keepdims=True)
    memberships[~run.bands.defined, 0] = 1
    partition = normalize_labels(clustering.c if cluster_ids is None else cluster_ids)
    silhouettes = compute_pair_statistics(features.points, [partition])[0].silhouettes if len(features) else np.zeros(0)
    c = expand_rows(clustering.c, 0)
    bands = ClusterLabels(
        c=c,
        kind=run.structure.get_kinds(c),
        cluster=None if cluster_ids is None else expand_rows((cluster_ids + 1).astype(object), None),
        membership=memberships.max(1).round(6),
        memberships=memberships.round(9),
        silhouette=expand_rows(silhouettes, np.nan),
    )
    return ClusterLabelling(
        bands.take(run.bands.band_index),
        bands,
        details={"classes": choice.classes, "uses_decay_model": uses_decay_model} | choice.details | clustering.details,
        options=data.options,
        choice=choice,
        clustering=clustering,
        forbidden_classes=sorted(set(choice.classes) - set(data.possible_classes)),
    )
