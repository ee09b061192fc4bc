"""Select the rows and columns of a result that the terminal shows. The CSV and the JSON have all of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from confclass.classifiers.base import METHODS
from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD, floor_confidence
from confclass.core.result import Result, format_cell, format_ranges
from confclass.reporting.text.findings import format_interval

type Row = dict[str, Any]
type TitledTable = tuple[str, Table]

MAX_DEFAULT_ROWS = 20
MAX_MAIN_TABLE_ROWS = 40  # For `modes` and `study`, which print one table.
MAX_REQUESTED_ROWS = 2000  # For `--per-state`. Rich takes many seconds to lay out more.
MAX_INGEST_ROWS = 12
MAX_UNCERTAINTY_REASONS = 4
INGEST_COLUMNS = ("parity", "k", "band", "freq", "E_rel", "V_rel")
STATE_COLUMNS = (
    *("parity", "k", "band", "mode", "freq", "wavelength_nm", "kind", "confidence"),
    *("multiplicity", "symmetry", "group_index", "effective_index"),
)
MODE_COLUMNS = (
    *("parity", "mode", "kind", "bands", "k", "confident for k", "freq_min", "freq_max"),
    *("multiplicity", "symmetry", "group_index", "delay_bandwidth_product"),
)
HEADINGS = {
    "decay_length": "decay length",
    "mode_volume_lambda": "V/(λ/n)^d",
    "purcell_factor": "Purcell",
    "light_cone_fraction": "light cone",
    "suggested_cells": "suggested cells",
    "multiplicity": "multiplet",
    "wavelength_nm": "λ (nm)",
    "freq_min": "min freq",
    "freq_max": "max freq",
    "group_index": "n_g",
    "effective_index": "n_eff",
    "delay_bandwidth_product": "n_g Δω/ω",
    "calinski_harabasz": "CH",
}
TOPIC_TITLES = {"band": "The band", "probability": "Probability of each class", "method": "Label by each method"}


def iter_tables(result: Result, is_detailed: bool) -> Iterator[TitledTable]:
    """Yield the tables of `result`. Without `is_detailed`, as for a batch of runs, omit the lists of single bands."""
    if not len(result):
        return
    if "shown" in result.details:
        yield _select_rows(result.details["title"], result, result.details["shown"], MAX_MAIN_TABLE_ROWS)
    elif "ranges" in result.details:
        yield from _iter_label_tables(result, is_detailed)
    elif "best" in result.details:
        yield "Validity indices (* marks the best value of each)", _create_table(_mark_best_rows(result))
    elif result.method == "classify-states":
        yield _select_rows("States", result, STATE_COLUMNS, MAX_REQUESTED_ROWS)
    elif result.method == "modes":
        is_confined = result["c"] > 0  # Extended segments are numerous, and are shown only if there are no others.
        segments = _add_interval_columns(result.take_rows(is_confined) if is_confined.any() else result)
        yield _select_rows("Segments of each mode", segments, MODE_COLUMNS, MAX_MAIN_TABLE_ROWS)
    elif result.method == "explain":
        for topic, rows in groupby(result.rows(), key=lambda row: row["topic"]):
            yield TOPIC_TITLES.get(topic, topic), _create_item_list(rows)
    elif result.method == "ingest" and is_detailed:
        yield _select_rows("States", result, INGEST_COLUMNS, MAX_INGEST_ROWS)


def group_uncertain_bands(result: Result) -> dict[str, list[Row]]:
    """Return, for each value of `reason`, one row per set of bands with equal parity, kind and alternative kind."""
    groups: dict[str, dict[tuple[str, ...], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for band in sorted(result.take_rows(result["reason"] != "").rows(), key=lambda band: -band["c"]):
        groups[band["reason"]][band["parity"], band["kind"], band.get("alternative_kind", "")].append(band)
    return {reason: list(map(_summarize_bands, band_sets.values())) for reason, band_sets in groups.items()}


def _summarize_bands(bands: list[Row]) -> Row:
    freq_bounds = np.array([(band["freq_min"], band["freq_max"]) for band in bands], float)
    least_confident = min(bands, key=lambda band: band["confidence"])
    return {
        "parity": least_confident["parity"],
        "bands": format_ranges(np.array([band["band"] for band in bands])),
        "freq_min": np.fmin.reduce(freq_bounds, axis=None),
        "freq_max": np.fmax.reduce(freq_bounds, axis=None),
        "label": least_confident["kind"],
        "alternative": least_confident.get("alternative_kind"),
        "confidence": format_interval(floor_confidence([band["confidence"] for band in bands]), ".2f"),
        "suggested_cells": least_confident["suggested_cells"],
    }


def _iter_label_tables(result: Result, is_detailed: bool) -> Iterator[TitledTable]:
    kinds = dict(zip(result["c"].tolist(), result["kind"].tolist(), strict=True))
    ranges = result.details["ranges"]
    range_rows = [
        {"parity": item["parity"], "bands": format_ranges(np.arange(item["first"], item["last"] + 1))}
        | {"freq_min": item["freq_min"], "freq_max": item["freq_max"], "c": item["c"], "kind": kinds[item["c"]]}
        for item in ranges[:MAX_DEFAULT_ROWS]
    ]
    yield _format_title("Ranges of bands of one class", len(range_rows), len(ranges)), _create_table(range_rows)
    if not is_detailed:
        return
    if result["c"].any():
        is_dispersive = (result["freq_max"] > result["freq_min"]).any()  # A mean frequency would then be misleading.
        freq_columns = ("freq_min", "freq_max") if is_dispersive else ("freq", "wavelength_nm")
        names = ("parity", "band", *freq_columns, "c", *METHODS[result.method].terminal_columns)
        # If the table is truncated, it keeps the most confined bands.
        confined_rows = np.argsort(-result["c"], kind="stable")[: np.count_nonzero(result["c"])]
        confined_rows[:MAX_DEFAULT_ROWS].sort()
        yield _select_rows("Confined bands", result.take_rows(confined_rows), names, MAX_DEFAULT_ROWS)
    if "reason" in result.columns:
        for reason, rows in list(group_uncertain_bands(result).items())[:MAX_UNCERTAINTY_REASONS]:
            yield f"Uncertain: {reason}", _create_table(rows)


def _mark_best_rows(sweep: Result) -> list[Row]:
    best, key = sweep.details["best"], "classes" if "classes" in sweep.columns else "K"
    return [
        {key: row[key]} | {name: format_cell(row[name]) + ("*" if best[name] == row[key] else " ") for name in best}
        for row in sweep.rows()
    ]


def _add_interval_columns(segments: Result) -> Result:
    """Add text columns in which a pair of bounds reads as `0.1 to 0.5`."""

    def format_bounds(low_name: str, high_name: str, format_spec: str, default: str) -> Array:
        pairs = np.c_[segments[low_name], segments[high_name]]
        return np.array(
            [default if np.isnan(pair).all() else format_interval(pair, format_spec) for pair in pairs], object
        )

    k_range = format_bounds("k_from", "k_to", ".4g", "")
    confident_range = format_bounds("sure_k_from", "sure_k_to", ".4g", "none")
    confident_range[segments["confidence"] >= CONFIDENCE_THRESHOLD] = "all"
    confident_range[confident_range == k_range] = "some"  # An uncertain state lies between two confident ones.
    group_index = format_bounds("group_index_min", "group_index_max", ".3g", "")
    intervals = {"k": k_range, "confident for k": confident_range, "group_index": group_index}
    return replace(segments, columns=segments.columns | intervals)


def _select_rows(title: str, result: Result, names: Sequence[str], max_rows: int) -> TitledTable:
    rows = result.take_rows(slice(max_rows)).rows()
    for row in rows:
        if row.get("multiplicity") == 1:
            row["multiplicity"] = None
    table = _create_table([{name: row[name] for name in names if name in row} for row in rows])
    return _format_title(title, len(rows), len(result)), table


def _format_title(title: str, shown_count: int, row_count: int) -> str:
    return title if shown_count == row_count else f"{title} ({shown_count} of {row_count}; --format csv gives all)"


def _create_table(rows: list[Row]) -> Table:
    """A column that is empty in every row is omitted."""
    names = [name for name in rows[0] if any(format_cell(row[name]) for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        is_text = any(isinstance(row[name], str) and row[name][:1].isalpha() for row in rows)
        table.add_column(format_cell(HEADINGS.get(name, name)), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*(format_cell(row[name]) for name in names))
    return table


def _create_item_list(rows: Iterable[Row]) -> Table:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(overflow="fold")
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(row["item"], format_cell(row["value"]))
    return table
