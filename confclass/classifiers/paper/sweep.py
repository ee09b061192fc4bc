"""`cvi-sweep`: the validity indices as functions of K or of the set of classes, and their trend with N."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from confclass.classifiers.paper.clustering import ClusteringInput, rank_class_sets
from confclass.classifiers.paper.kmeans import fit_kmeans
from confclass.classifiers.paper.validity import CLASSICAL_INDICES, INDICES, compute_indices, find_best_row
from confclass.core.columns import Column
from confclass.core.grid import Array
from confclass.core.options import PaperOptions
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.core.table import Table


@dataclass(frozen=True)
class SweepRows(Table):
    """The columns that precede the indices."""

    K: Annotated[Array, Column("", "The number of clusters or classes")]
    classes: Annotated[Array | None, Column("", "With `--method mbc`: the set of classes")] = None
    rank: Annotated[Array | None, Column("", "With `--method mbc`: the rank of the set by `model`")] = None
    model: Annotated[Array | None, Column("", "With `--method mbc`: the model-based index; low is best")] = None


@dataclass(frozen=True)
class SweepScores(Table):
    """The columns that follow the indices."""

    inertia: Annotated[Array | None, Column("", "The sum of the squared distances to the k-means centroids")]
    best_by: Annotated[Array, Column("", "The indices for which this row is the best")]


SWEEP_COLUMN_SPECS = (
    collect_column_specs(SweepRows)
    | {
        name: Column("", f"The {index.title} index; {'high' if index.high_is_best else 'low'} is best")
        for name, index in INDICES.items()
    }
    | collect_column_specs(SweepScores)
)


class Trend(NamedTuple):
    """The classical indices of several sizes of one structure, at one K."""

    K: int
    N: list[float]
    values: dict[str, Array]  # By index name, shape (size_count,).

    def is_improving(self, name: str) -> bool:
        """Return whether the index `name` improves with every increase of N."""
        steps = np.diff(self.values[name])
        return bool((steps > 0 if CLASSICAL_INDICES[name].high_is_best else steps < 0).all())


def compute_sweep(run: Run, options: PaperOptions) -> Result:
    """Return the indices for each K of k-means or, if `options.method` is `mbc`, for each set of classes.

    `details["best"]` has the best K or set by index name. `reporting.text.paper.annotate_sweep` adds the sentences.
    """
    data, inertia = ClusteringInput(run, options), None
    if options.method == "mbc":
        ranking = rank_class_sets(data, INDICES)
        name, order, index_values = "cvi-sweep-mbc", ranking.order, ranking.index_values
        keys = np.array([",".join(map(str, classes)) for classes in ranking.class_sets])
        rows = SweepRows(np.array(list(map(len, ranking.class_sets))), keys, order.argsort() + 1, index_values["model"])
    else:
        features = data.features
        keys = np.arange(2, min(options.max_k, features.distinct_count, len(features) - 1) + 1)
        fits = fit_kmeans(features.points, keys.tolist(), options.kmeans.restarts, options.seed)
        name, order, rows = "cvi-sweep", np.arange(len(keys)), SweepRows(keys)
        index_values = compute_indices(features.points, [fit.labels for fit in fits])
        inertia = np.array([fit.inertia for fit in fits])
    best_rows = {
        index: find_best_row(index_values[index], index != "model" and INDICES[index].high_is_best)
        for index in ("model", *CLASSICAL_INDICES)
        if index in index_values
    }
    best_by = [" ".join(index for index in best_rows if best_rows[index] == row) for row in range(len(keys))]
    columns = rows.columns() | index_values | SweepScores(inertia, np.array(best_by, object)).columns()
    result = Result(run.name, name, columns, specs=SWEEP_COLUMN_SPECS).take_rows(order)
    result.details["best"] = {index: None if row is None else keys[row].item() for index, row in best_rows.items()}
    return result


def compute_trend(sweeps: Sequence[Result], structures: Sequence[Structure]) -> Trend:
    """Return the indices at the number of allowed classes or, without geometry, at the best K by DB*.

    Args:
        sweeps: The sweeps over K of several sizes of one structure, the smallest first.
        structures: The structure of each sweep.
    """
    largest = structures[-1]
    K = sweeps[-1].details["best"]["db_star"] if largest.found_from == "nothing" else len(largest.allowed)
    K = max(K or 2, 2)
    values = {
        name: np.array([next(iter(sweep[name][sweep["K"] == K]), np.nan) for sweep in sweeps])
        for name in CLASSICAL_INDICES
    }
    return Trend(K, [structure.N for structure in structures], values)
