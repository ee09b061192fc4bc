"""`explain`: the evidence behind one band's label, and the labels of the methods that do not use that evidence."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from confclass.classifiers.base import CLASSIFY, CROSS_CHECK_METHODS, drop_decay_priors
from confclass.classifiers.decay.classify import make_labelling
from confclass.classifiers.decay.explanation import iter_evidence
from confclass.classifiers.decay.model import classify_states
from confclass.core.columns import Column
from confclass.core.errors import ConfclassError, UsageError
from confclass.core.grid import Array
from confclass.core.labels import Labels
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run
from confclass.core.table import Table, compute_group_means
from confclass.reporting.tables import StateColumns
from confclass.reporting.text.explain import describe_label, list_band_properties
from confclass.workflows.properties import tabulate_labels
from confclass.workflows.request import Request


@dataclass(frozen=True)
class ExplanationColumns(Table):
    topic: Annotated[Array, Column("", "`band`, `probability`, a question of the classifier, or `method`")]
    item: Annotated[Array, Column("", "The quantity")]
    value: Annotated[Array, Column("", "Its value; a mean over the band's k-points")]


def explain(run: Run, request: Request, reference: Run | None) -> Result:
    """Return a row for each property of one band, each item of evidence on it, and each method's label."""
    if len(request.display.bands) != 1:
        raise UsageError(f"explain takes one band, but `bands` has {len(request.display.bands)}")
    display = replace(request.display, per_state=False)
    band_row = run.bands.find_row(display.bands[0], display.parity)
    results, notes, items = list[Result](), list[str](), list[tuple[str, str, Any]]()
    if run.has_envelopes:
        analysis = classify_states(run)
        results.append(tabulate_labels(run, CLASSIFY, make_labelling(run, analysis), display))
        notes += results[0].notes
        items += [("probability", f"c = {c}", p) for c, p in enumerate(analysis.bands.probability[band_row].round(4))]
        for topic, item, values in iter_evidence(run, analysis, np.flatnonzero(run.bands.band_index == band_row)):
            items.append((topic, item, compute_group_means(values, np.zeros(len(values), int), 1)[0].round(4)))
    for method in (method for method in CROSS_CHECK_METHODS if reference or method.command != "scale"):
        try:
            results.append(tabulate_labels(run, method, method.label(run, drop_decay_priors(request.paper), reference)))
        except ConfclassError as error:
            if not results:
                raise
            notes.append(f"no label by {method.title}: {error}")
    rows = [result.take_rows(slice(band_row, band_row + 1)).rows()[0] for result in results]
    items[:0] = [("band", title, value) for title, value in list_band_properties(run, rows[0], display)]
    items += [
        ("method", each.method, f"c = {row['c']} ({row['kind']})") for each, row in zip(results, rows, strict=True)
    ]
    topics, names, item_values = zip(*items, strict=True)
    plain_values = np.array([value.item() if isinstance(value, np.generic) else value for value in item_values], object)
    columns = {name: np.full(len(items), rows[0][name]) for name in ("parity", "band", "c")}
    columns |= ExplanationColumns(np.array(topics), np.array(names), plain_values).columns()
    specs = collect_column_specs(StateColumns, Labels, ExplanationColumns)
    return Result(
        run.name, "explain", columns, describe_label(run, rows[0], results[0].method), notes=notes, specs=specs
    )
