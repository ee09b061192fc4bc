"""The summary of a run's modes. `states` holds the columns of `classify --per-state`."""

from collections.abc import Iterator

import numpy as np

from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.result import format_ranges
from confclass.core.table import Columns
from confclass.dispersion.modes import Dispersion
from confclass.dispersion.segments import (
    Segment,
    Window,
    format_mode_name,
    is_below_light_line,
    is_propagating,
    select_main_segments,
)
from confclass.reporting.text.findings import format_count, format_frequency_range, format_interval

MAX_DESCRIBED_MODE_COUNT = 4  # Guided modes with a line of their own.
VALUE_FORMATS = {"group_index": ".3g", "effective_index": ".4f", "effective_area": ".3g", "core_share": ".0%"}
MISSING_K_VECTORS_NOTE = "the k-vectors are unknown, so k_from and k_to are k indices, and there is no group index"
COARSE_PATH_NOTE = "the path has too few k-points for a group velocity; add k-points, or display-group-velocities"


def describe_modes(states: Columns, dispersion: Dispersion, segments: list[Segment]) -> list[str]:
    """Return a line for the point-confined modes, one for each main guided mode, and then lines for the others."""
    is_confined, is_confident = states["c"] > 0, states["confidence"] >= CONFIDENCE_THRESHOLD
    if not is_confined.any():
        return ["no mode is confined"]
    is_guided, is_cavity_mode = is_confined & is_propagating(states), is_confined & ~is_propagating(states)
    main_segments = select_main_segments(states, segments)[:MAX_DESCRIBED_MODE_COUNT]
    is_remaining = is_guided & is_confident
    for segment in main_segments:
        is_remaining[segment.rows] = False
    lines = _summarize_states(states, is_cavity_mode & is_confident, "point-confined")
    lines += [_describe_segment(states, dispersion, segment) for segment in main_segments]
    lines += _summarize_states(states, is_remaining, "also guided" if main_segments else "guided")
    for mask, predicate in ((is_cavity_mode & ~is_confident, "point-confined"), (is_guided & ~is_confident, "guided")):
        if mask.any():
            k_count = format_count(len(np.unique(states["k"][mask])), "k-point")
            lines.append(f"uncertain: {_format_mode_numbers(states, mask)} may be {predicate} at {k_count}")
    is_ambiguous = is_confined & dispersion.table.coarse_step
    if is_ambiguous.any():
        numbers = _format_mode_numbers(states, is_ambiguous)
        lines.append(f"a step in k is too coarse to track {numbers} (see coarse_step); add k-points or bands")
    return lines


def _summarize_states(states: Columns, mask: Array, predicate: str) -> list[str]:
    """Return a line such as `modes 1-3: guided, from 0.115 to 0.179`, or no line if `mask` selects nothing."""
    if not mask.any():
        return []
    return [f"{_format_mode_numbers(states, mask)}: {predicate}{_format_frequency_clause(states, mask)}"]


def _describe_segment(states: Columns, dispersion: Dispersion, segment: Segment) -> str:
    return f"{format_mode_name(states, segment.rows)}: {'; '.join(_iter_clauses(states, dispersion, segment))}"


def _iter_clauses(states: Columns, dispersion: Dispersion, segment: Segment) -> Iterator[str]:
    """Yield what the confident states of a guided segment show."""
    rows = segment.rows
    is_confident = states["confidence"][rows] >= CONFIDENCE_THRESHOLD
    confident_rows = rows[is_confident]
    yield f"guided {_format_extent(states, dispersion, rows, is_confident)}"
    windows = [
        format_frequency_range(np.array(window)) for window in _merge_adjacent_windows(segment.single_mode_windows)
    ]
    if windows == [format_frequency_range(states["freq"][confident_rows])]:
        yield "the only guided mode in that range"
    elif windows:
        yield f"the only guided mode {' and '.join(windows)}"
    is_below = is_below_light_line(states, rows) & is_confident
    if is_below.sum() == is_confident.sum():
        yield "below the light line throughout"
    elif is_below.any():
        yield f"below the light line {_format_extent(states, dispersion, rows, is_below)}"
    elif states["above_light_line"][confident_rows].astype(bool).all():
        yield "above the light line"
    for name, format_spec in VALUE_FORMATS.items():
        if name in states and not np.isnan(states[name][confident_rows]).all():
            yield f"{name.replace('_', ' ')} {format_interval(states[name][confident_rows], format_spec)}"
    if window := segment.slow_light:
        yield (
            f"slow light with group index {window.group_index:.3g} ± 10% over Δω/ω = {100 * window.bandwidth:.2g}%, "
            f"delay-bandwidth product {window.delay_bandwidth_product:.2g}"
        )


def _merge_adjacent_windows(windows: list[Window]) -> list[Window]:
    """Merge windows whose ends agree to three decimals, which another mode separates at a single k-point."""
    merged = windows[:1]
    for start, end in windows[1:]:
        if round(start, 3) == round(merged[-1][1], 3):
            merged[-1] = merged[-1][0], end
        else:
            merged.append((start, end))
    return merged


def _format_mode_numbers(states: Columns, mask: Array) -> str:
    """Return text such as `modes 1-3, 6`, or `mode 2 (te)` if the run has several parities."""
    modes = np.unique(states["mode"][mask])
    text = f"mode {modes[0]}" if len(modes) == 1 else f"modes {format_ranges(modes)}"
    if (states["parity"] == states["parity"][0]).all():
        return text
    return f"{text} ({', '.join(parity or 'no parity' for parity in np.unique(states['parity'][mask]))})"


def _format_frequency_clause(states: Columns, rows: Array) -> str:
    """Return a comma and the frequency range of `rows`, or nothing if the frequencies are unknown."""
    if np.isnan(states["freq"][rows]).all():
        return ""
    wavelengths = states["wavelength_nm"][rows] if "wavelength_nm" in states else None
    return f", {format_frequency_range(states['freq'][rows], wavelengths)}"


def _format_extent(states: Columns, dispersion: Dispersion, rows: Array, mask: Array) -> str:
    """Return text such as `for k = 0.1 to 0.2 and 0.4, from 0.214 to 0.278` for `rows[mask]`."""
    indices = np.flatnonzero(mask)
    contiguous_rows = np.split(rows[indices], np.flatnonzero(np.diff(indices) > 1) + 1)
    k_ranges = " and ".join(format_interval(dispersion.k[part], ".4g") for part in contiguous_rows)
    prefix = "k =" if dispersion.paths[states["parity"][rows[0]]].has_vectors else "k-point"
    return f"for {prefix} {k_ranges}{_format_frequency_clause(states, rows[mask])}"
