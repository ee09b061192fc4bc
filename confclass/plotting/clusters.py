"""Plots of the clustering methods: the plane of Ẽ and log Ṽ, the validity indices and the silhouettes."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from confclass.classifiers.paper.mbc import Curve
from confclass.classifiers.paper.sweep import Trend
from confclass.classifiers.paper.validity import CLASSICAL_INDICES
from confclass.core.grid import Array, format_sizes
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.plotting.style import (
    CLASS_CAPTION,
    annotate_figure,
    create_class_handles,
    create_figure,
    describe_methods,
    get_class_style,
    label_groups,
)

ENERGY_LABEL, VOLUME_LABEL = "Ẽ, energy near the defect", "log₁₀ Ṽ, relative mode volume"
SHIFT_ARROW_STYLE = {"arrowstyle": "-|>", "color": "darkorange", "lw": 1.5, "mutation_scale": 14}
INDEX_COLUMN_COUNT = 4
INDEX_CAPTION = "Each panel is a validity index of the partition of the bands into K clusters. DB: Davies-Bouldin."


def _get_features(result: Result) -> Array:
    """Return (Ẽ, log₁₀ Ṽ) of each band, with shape (band_count, 2)."""
    return np.asarray(np.c_[result["E_rel"], np.log10(result["V_rel"])])


def plot_features(ax: Axes, structure: Structure, result: Result, size: float = 4, alpha: float = 0.8) -> None:
    """Draw each band of `result` at its (Ẽ, log₁₀ Ṽ), with the marker of its class and a size of `size` points."""
    for c in np.unique(result["c"]).tolist():
        color, marker, _ = get_class_style(structure, c)
        x, y = _get_features(result)[result["c"] == c].T
        ax.plot(x, y, marker, color=color, markersize=size, alpha=alpha, markeredgewidth=0)
    ax.set_xlabel(ENERGY_LABEL)


def _plot_scaling_curve(ax: Axes, structure: Structure, curve: Curve) -> None:
    """Draw the whole curve thin and the segment that MBC uses thick, without changing the limits of `ax`."""
    color, _, linestyle = get_class_style(structure, curve.c)
    whole_curve = curve._replace(reach=0).sample_points(structure.D)
    ax.add_artist(Line2D(*whole_curve.T, color=color, linestyle=linestyle, linewidth=0.7))
    if curve.reach:
        ax.add_artist(Line2D(*curve.sample_points(structure.D).T, color=color, linewidth=5, alpha=0.35, zorder=1))


def _label_clusters(ax: Axes, result: Result) -> None:
    """Number the clusters, and join each band to its centroid: clusters of one class share a colour."""
    if numbers := [number for number in set(result.columns.get("cluster", ())) - {None} if not np.isnan(number)]:
        members = {int(number): _get_features(result)[result["cluster"] == number] for number in sorted(numbers)}
        spokes = [np.stack(np.broadcast_arrays(x.mean(0), x), 1).reshape(-1, 2) for x in members.values()]
        ax.add_collection(LineCollection(spokes, colors="#cccccc", linewidths=0.4, zorder=1), autolim=False)
        label_groups(ax, members)


def create_plane_figure(run: Run, results: Mapping[str, Result]) -> Figure:
    """Return the plane of Ẽ and log Ṽ for each of `results`, which maps a method's title to its table of bands."""
    figure, axes = create_figure([2.4 if len(results) > 1 else 3.5] * len(results), [2.5], sharex=True, sharey=True)
    for ax, (title, result) in zip(axes, results.items(), strict=True):
        plot_features(ax, run.structure, result)
        for fields in result.details.get("curves", ()):
            _plot_scaling_curve(ax, run.structure, Curve(**fields))
        ax.set_title(title)
        ax.margins(0.1)
    for ax, result in zip(axes, results.values(), strict=True):  # The shared limits are final only now.
        _label_clusters(ax, result)
    axes[0].set_ylabel(VOLUME_LABEL)
    caption = [CLASS_CAPTION, describe_methods(results)]
    if any(result.details.get("curves") for result in results.values()):
        caption.append("Its curves show how a class moves as the supercell grows; it uses the thick segments.")
    if any(ax.texts for ax in axes):
        caption.append("Numbers and grey lines: the clusters.")
    classes = (c for result in results.values() for c in result["c"].tolist())
    return annotate_figure(figure, run.name, create_class_handles(run.structure, classes), caption)


def create_sizes_figure(name: str, labelled_sizes: Sequence[tuple[Structure, Result]]) -> Figure:
    """Return the plane of Ẽ and log Ṽ with several supercell sizes of one structure, given smallest first."""
    figure, [ax] = create_figure([4.5], [3.2])
    handles, centroids = [], dict[int, tuple[float, float]]()
    for number, (structure, result) in enumerate(labelled_sizes, start=1):
        size, alpha = 7.5 - 4 * number / len(labelled_sizes), 0.9 * number / len(labelled_sizes)
        plot_features(ax, structure, result, size, alpha)
        label = f"{format_sizes(structure.cells)} cells"
        handles.append(Line2D([], [], marker="D", ls="", color="black", ms=size, mew=0, alpha=alpha, label=label))
        is_defined = ~np.isnan(result["V_rel"])
        for c in np.unique(result["c"][is_defined]).tolist():
            centroid = tuple(_get_features(result)[(result["c"] == c) & is_defined].mean(0))
            if c in centroids:
                ax.annotate("", centroid, centroids[c], arrowprops=SHIFT_ARROW_STYLE)
            centroids[c] = centroid
    ax.set_ylabel(VOLUME_LABEL)
    caption = [CLASS_CAPTION, "Arrows: the shift of each class's centroid as the supercell grows."]
    class_handles = create_class_handles(labelled_sizes[-1][0], centroids)
    return annotate_figure(figure, f"{name} and its smaller sizes", [*class_handles, *handles], caption)


def _create_index_figure(x: Array, values: Mapping[str, Array], x_label: str) -> tuple[Figure, dict[str, Axes]]:
    """Return a figure with each validity index in `values` against `x`, and its axes by the index's name."""
    row_count = ceil(len(CLASSICAL_INDICES) / INDEX_COLUMN_COUNT)
    figure, axes = create_figure([1.8] * INDEX_COLUMN_COUNT, [1.1] * row_count, sharex=True)
    while len(axes) > len(CLASSICAL_INDICES):
        axes.pop().remove()
    for ax in axes[-INDEX_COLUMN_COUNT:]:  # The lowest axes of each column.
        ax.tick_params(labelbottom=True)
        ax.set_xlabel(x_label)
    for ax, (name, index) in zip(axes, CLASSICAL_INDICES.items(), strict=True):
        ax.plot(x, values[name], ".-", color="black", linewidth=0.8)
        ax.set_title(f"{index.title} ({'high' if index.high_is_best else 'low'} is best)")
        ax.margins(0.09)
        ax.locator_params(nbins=4)
        if not np.isfinite(values[name]).any():
            ax.set_yticks([])
            ax.text(0.5, 0.5, "undefined", transform=ax.transAxes, ha="center", va="center", color="grey")
    axes[0].locator_params("x", integer=True)
    return figure, dict(zip(CLASSICAL_INDICES, axes, strict=True))


def create_sweep_figure(sweep: Result) -> Figure:
    """Return each validity index against K, from the table `cvi-sweep`."""
    figure, axes = _create_index_figure(sweep["K"], sweep.columns, "K, clusters")
    for name, ax in axes.items():
        is_best = sweep["K"] == sweep.details["best"][name]
        ax.plot(sweep["K"][is_best], sweep[name][is_best], "*", color="darkorange", markersize=11)
    return annotate_figure(figure, f"{sweep.run}: k-means; a star marks the best K", caption=[INDEX_CAPTION])


def create_trend_figure(name: str, trend: Trend) -> Figure:
    """Return each validity index against the supercell size N, for the run `name` and its smaller sizes."""
    figure, _ = _create_index_figure(np.array(trend.N), trend.values, "N, length in cells")
    return annotate_figure(figure, f"{name} and its smaller sizes: k-means at K = {trend.K}", caption=[INDEX_CAPTION])


def plot_silhouettes(ax: Axes, structure: Structure, result: Result) -> float:
    """Draw the sorted silhouette values of each cluster of `result`, and return their mean."""
    values, offset = result["silhouette"], 0
    clusters, is_defined = result.columns.get("cluster", result["c"]), ~np.isnan(values)
    for cluster in sorted(set(clusters[is_defined])):
        [rows] = np.nonzero(is_defined & (clusters == cluster))
        color, marker, _ = get_class_style(structure, result["c"][rows[0]])
        edges = offset + np.arange(len(rows) + 1)
        ax.stairs(np.sort(values[rows]), edges, orientation="horizontal", fill=True, facecolor=color)
        ax.plot(1.06, offset + len(rows) / 2, marker, color=color, markersize=5)
        offset += len(rows) + 1 + len(values) // 30
    mean = float(values[is_defined].mean())
    ax.axvline(mean, color="darkorange", linestyle="--")
    ax.set(xlabel="silhouette", yticks=[])
    return mean


def create_silhouette_figure(run: Run, results: Mapping[str, Result]) -> Figure | None:
    """Return the silhouette plot of each of `results` that has several clusters, or None if none has."""
    results = {title: result for title, result in results.items() if "silhouette" in result.columns}
    drawn = {title: result for title, result in results.items() if not np.isnan(result["silhouette"]).all()}
    if not drawn:
        return None
    figure, axes = create_figure([2.4] * len(drawn), [2.6])
    for ax, (title, result) in zip(axes, drawn.items(), strict=True):
        ax.set_title(f"{title}: mean {plot_silhouettes(ax, run.structure, result):.2f} (dashed)")
    axes[0].set_ylabel("bands, by cluster")
    caption = [CLASS_CAPTION, describe_methods(results), "A cluster of one band has no bar."]
    caption += [f"{title} found one cluster, and has no silhouettes." for title in results if title not in drawn]
    classes = (c for result in drawn.values() for c in result["c"].tolist())
    return annotate_figure(figure, run.name, create_class_handles(run.structure, classes), caption)
