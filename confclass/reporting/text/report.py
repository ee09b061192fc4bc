"""The sentences of a run's report."""

import numpy as np

from confclass.core.labels import CONFIDENCE_THRESHOLD, floor_confidence
from confclass.core.run import Run
from confclass.core.table import Columns
from confclass.dispersion.continuum import Diagram
from confclass.dispersion.segments import find_segments
from confclass.reporting.text.findings import describe_findings
from confclass.reporting.text.modes import describe_modes


def describe_page_findings(run: Run, table: Columns, diagram: Diagram | None) -> list[str]:
    """Return the headlines of a page whose rows are `table`: the modes along a k-path, and otherwise the classes."""
    has_k_path = len(table["c"]) > len(run.bands)
    if diagram and has_k_path and table["c"].any():
        return describe_modes(table, diagram.dispersion, find_segments(table, diagram.dispersion))
    return describe_findings(run.structure, table, "state" if has_k_path else "band")


def describe_confidence(table: Columns) -> list[str]:
    """Return a note if no label in `table` is confident, or no confined one."""
    if "confidence" not in table:
        return []
    is_confident, is_confined = table["confidence"] >= CONFIDENCE_THRESHOLD, table["c"] > 0
    if not is_confident.any():
        return [f"no label is confident: every confidence is under {CONFIDENCE_THRESHOLD}"]
    if is_confined.any() and not is_confident[is_confined].any():
        return [f"no confined label is confident: each has a confidence under {CONFIDENCE_THRESHOLD}"]
    return []


def format_state_title(run: Run, states: Columns, row: int) -> str:
    """Return the run, band, frequency, k-point, class and confidence of `row` of the per-state table `states`."""
    freq, confidence = states["freq"][row], states["confidence"][row]
    title = f"{run.name}, " + f"{states['parity'][row]} band {states['band'][row]}".strip()
    if not np.isnan(freq):
        title += f" at {freq:#.4g} {run.units.frequency}".rstrip()
    if len(run) > len(run.bands):
        title += f", k-point {states['k'][row]}"
        if not np.isnan(vector := run.k_vectors[row]).any():
            title += f" ({', '.join(f'{x:.3g}' for x in vector)})"
        title += f", mode {states['mode'][row]}"
    label = f"{states['kind'][row]} (c = {states['c'][row]}), confidence {floor_confidence(confidence):.2f}"
    return f"{title}:\n{'uncertain ' if confidence < CONFIDENCE_THRESHOLD else ''}{label}"
