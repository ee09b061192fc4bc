"""The summary sentences of a table of labels, and the number formats that other summaries share."""

import numpy as np

from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.structure import Structure
from confclass.core.table import Columns

MAX_RANGES_PER_LINE = 3


def describe_findings(structure: Structure, table: Columns, noun: str = "band") -> list[str]:
    """Return one line per class, as in `11 point-confined bands from 0.524 to 0.587 (c = 3)`.

    Confident and uncertain rows get separate lines. The order is: confined classes by descending `c`, classes that the
    defects allow but that have no rows, and extended rows.

    Args:
        structure: The structure of the run.
        table: Has `c` and `freq`, and optionally `confidence`, `freq_min`, `freq_max` and `wavelength_nm`.
        noun: What a row is: `band` or `state`.
    """
    c = table["c"]
    is_confident = table["confidence"] >= CONFIDENCE_THRESHOLD if "confidence" in table else np.ones(len(c), bool)
    confidence_levels = ((is_confident, ""), (~is_confident, "uncertain "))
    confined_classes = np.unique(c[c > 0])[::-1].tolist()
    lines = []
    for level_mask, adjective in confidence_levels:
        for class_id in confined_classes:
            mask = level_mask & (c == class_id)
            if mask.any():
                count = format_count(mask.sum(), f"{adjective}{structure.get_kind(class_id)}-confined {noun}")
                masks = _split_at_gaps(mask, table["freq"], is_confident & (c != class_id)) if adjective else [mask]
                lines.append(f"{count}{_format_group_frequencies(table, masks)} (c = {class_id})")
    if confined_classes:
        empty_classes = sorted({region.c for region in structure.regions} - set(confined_classes), reverse=True)
        lines += [f"no {structure.get_kind(class_id)}-confined {noun}" for class_id in empty_classes]
    else:
        lines.append(f"no {noun} is confined")
    for level_mask, adjective in confidence_levels:
        mask = level_mask & (c == 0)
        if mask.any():
            count = format_count(mask.sum(), f"{adjective}extended {noun}")
            lines.append(f"{count}{_format_group_frequencies(table, [mask])} (c = 0)")
    return lines


def describe_size_error(freq: Array, freq_error: Array, accuracy: float, remedy: str) -> list[str]:
    """Return one sentence that ends in `remedy` if any `freq_error / freq` exceeds `accuracy`, or else none.

    Negative values are energies, whose zero is arbitrary, so the error is then relative to the width of the spectrum.
    """
    is_energy = (freq < 0).any() and np.nanmax(freq) > np.nanmin(freq)
    scale = np.full(len(freq), np.nanmax(freq) - np.nanmin(freq)) if is_energy else np.abs(freq)
    relative_errors = freq_error[scale != 0] / scale[scale != 0]
    count = int((relative_errors > accuracy).sum())
    if not count:
        return []
    max_error = format_percent(np.nanmax(relative_errors))
    singular, plural = ("energy", "energies") if is_energy else ("frequency", "frequencies")
    shift = f"1 confined {singular} by {max_error}"
    if count > 1:
        shift = f"{count} confined {plural} by {format_percent(accuracy)} to {max_error}"
    if is_energy:
        shift += " of the spectral width"
    return [f"a larger supercell may shift {shift} (see freq_error); {remedy}"]


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage with two significant digits."""
    return f"{float(f'{100 * fraction:.2g}'):g}%"


def format_count(count: int | np.integer, noun: str) -> str:
    """Format as in `1 band` and `2 bands`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_interval(values: Array, format_spec: str) -> str:
    """Format the minimum and maximum of `values` as in `3.87 to 182`, or as one number if both format equally."""
    low, high = format(np.nanmin(values), format_spec), format(np.nanmax(values), format_spec)
    return low if low == high else f"{low} to {high}"


def format_frequency_range(freq: Array, wavelength_nm: Array | None = None) -> str:
    """Format as in `at 0.391` and `from 0.214 to 0.278 (1512 to 1967 nm)`."""
    max_magnitude = np.nanmax(np.abs(freq))
    format_spec = ".3f" if max_magnitude == 0 or 0.01 <= max_magnitude < 1e4 else ".4g"
    low, high = format(np.nanmin(freq), format_spec), format(np.nanmax(freq), format_spec)
    text = f"at {low}" if low == high else f"from {low} to {high}"
    if wavelength_nm is None or np.isnan(wavelength_nm).all():
        return text
    return f"{text} ({format_interval(wavelength_nm, '.0f')} nm)"


def _format_group_frequencies(table: Columns, masks: list[Array]) -> str:
    """Format the frequency range of each row mask after a space. Masks with unknown frequencies are omitted."""
    bounds = np.array([table.get(name, table["freq"]) for name in ("freq_min", "freq_max")])
    texts = []
    for mask in masks:
        if not np.isnan(bounds[:, mask]).all():
            has_wavelength = "wavelength_nm" in table and table["c"][mask].any()
            wavelength_nm = table["wavelength_nm"][mask] if has_wavelength else None
            texts.append(" " + format_frequency_range(bounds[:, mask], wavelength_nm))
    return " and".join(texts)


def _split_at_gaps(mask: Array, freq: Array, separator_mask: Array) -> list[Array]:
    """Split `mask` into at most MAX_RANGES_PER_LINE masks, where the most `separator_mask` rows lie between."""
    separators_below = np.searchsorted(np.sort(freq[separator_mask]), freq)
    levels = np.unique(separators_below[mask])
    cuts = np.sort(levels[1:][np.argsort(-np.diff(levels), kind="stable")[: MAX_RANGES_PER_LINE - 1]])
    group_ids = np.searchsorted(cuts, separators_below, "right")
    return [mask & (group_ids == group_id) for group_id in range(len(cuts) + 1)]
