"""The band structure against the k-point number, coloured by the class of each band."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.dispersion.host_gaps import HostGaps
from confclass.plotting.style import (
    CLASS_CAPTION,
    GAP_COLOR,
    ClassStyle,
    annotate_figure,
    create_figure,
    describe_methods,
    describe_units,
    format_class_name,
    format_frequency_label,
    get_class_style,
)

LOG_ONLY_STYLE = ClassStyle("#c4c4c4", "", "-")  # For a band that has a frequency in the log, but no density.
MARKERS_PER_BAND = 8


def plot_labelled_bands(
    ax: Axes, run: Run, result: Result, parity: str, gaps: HostGaps, freq_range: tuple[float, float] | None = None
) -> list[Artist]:
    """Draw the bands of one parity, or a level diagram for a single k-point, and return the legend handles.

    Args:
        ax: Receives the plot.
        run: Gives the frequencies, also those that are only in its log.
        result: A table with one row for each band of `run`, and the column `c`.
        parity: The parity to draw.
        gaps: The gaps of the host, which are shaded.
        freq_range: The limits of the frequency axis. By default, all bands.
    """
    (band_numbers, k_numbers, freqs), parity_mask = _collect_frequencies(run, parity), run.bands.parity == parity
    rows = np.searchsorted(band_numbers, run.bands.band[parity_mask])
    classes, is_uncertain = np.full(len(band_numbers), -1), np.zeros(len(band_numbers), bool)
    classes[rows] = result["c"][parity_mask]
    if "confidence" in result.columns:
        is_uncertain[rows] = result["confidence"][parity_mask] < CONFIDENCE_THRESHOLD
    handles: list[Artist] = []
    for c in np.unique(classes).tolist():
        color, marker, linestyle = LOG_ONLY_STYLE if c < 0 else get_class_style(run.structure, c)
        line: dict[str, Any] = {"color": color, "linestyle": linestyle, "linewidth": 1.1 if c > 0 else 0.4}
        markers: dict[str, Any] = {"marker": marker if c > 0 else "", "markersize": 3.5, "markeredgewidth": 0.7}
        # One line with NaN breaks for all bands of the class. A level spans x = 0 to 1.
        points = np.broadcast_arrays(k_numbers if len(k_numbers) > 1 else np.array([0, 1]), freqs[classes == c])
        ax.plot(*(np.c_[values, np.full(len(values), np.nan)].ravel() for values in points), zorder=2 + c, **line)
        label = "in the log only" if c < 0 else format_class_name(run.structure, c)
        handles.append(Line2D([], [], label=label, **line, **markers))
        if c > 0:  # In a level diagram, each class has its own column of markers.
            points = np.broadcast_arrays(k_numbers if len(k_numbers) > 1 else np.array([0.2 + 0.2 * c]), freqs)
            x, y = (values[:, :: max(1, len(k_numbers) // MARKERS_PER_BAND)] for values in points)
            for mask, face in (((classes == c) & ~is_uncertain, color), ((classes == c) & is_uncertain, "white")):
                ax.plot(x[mask].ravel(), y[mask].ravel(), ls="", color=color, mfc=face, zorder=6, **markers)
    if (is_uncertain & (classes > 0)).any():
        handles.append(Line2D([], [], color="grey", ls="", mfc="white", label="uncertain", marker="o", ms=4))
    for low, high in gaps.get(parity, []):
        if low <= np.nanmax(freqs) and high >= np.nanmin(freqs):
            handles.append(ax.axhspan(low, high, color=GAP_COLOR, linewidth=0, zorder=0, label="gap of the host"))
    ax.margins(x=0)
    _label_k_axis(ax, run, parity, k_numbers)
    has_frequencies = not np.isnan(run.states.freq).all()
    ax.set_ylabel(format_frequency_label(run) if has_frequencies else "band")
    if freq_range and has_frequencies:
        ax.set_ylim(freq_range)
    return handles


def create_methods_figure(
    run: Run, results: Mapping[str, Result], gaps: HostGaps, freq_range: tuple[float, float] | None = None
) -> Figure:
    """Return a figure with a row for each parity, and a column for each table of bands in `results`, by title."""
    parities = np.unique(run.bands.parity).tolist()
    figure, axes = create_figure([2.0 if len(results) > 1 else 3.2] * len(results), [3.3] * len(parities), sharey="row")
    handles: dict[object, Artist] = {}
    for ax, (parity, title) in zip(axes, product(parities, results), strict=True):
        handles |= {h.get_label(): h for h in plot_labelled_bands(ax, run, results[title], parity, gaps, freq_range)}
        ax.set_title(", ".join(filter(None, [title, parity])), parse_math=False)
        if title != next(iter(results)):
            ax.set_ylabel("")
    caption = [CLASS_CAPTION, describe_units(run), describe_methods(results)]
    if run.spectrum:
        caption.append("k: the wave vector, in the reciprocal basis.")
    if len(run) > len(run.bands):
        caption.append("A band has one label here, for all its k-points.")
    return annotate_figure(figure, run.name, list(handles.values()), caption)


def _collect_frequencies(run: Run, parity: str) -> tuple[Array, Array, Array]:
    """Return the band numbers, the k-point numbers and the frequencies [band, k] of the states and of the log.

    A run without frequencies gives the band numbers in their place.
    """
    states = run.states.take(run.states.parity == parity)
    logged = [point for point in run.spectrum if point.parity == parity]
    k_numbers = np.unique([*states.k, *(point.k for point in logged)])
    band_count = max([states.band.max(), *(len(point.freqs) for point in logged)])
    band_numbers = np.arange(1, band_count + 1) if logged else np.unique(states.band)
    freqs = np.full((len(band_numbers), len(k_numbers)), np.nan)
    for point in logged:
        freqs[: len(point.freqs), np.searchsorted(k_numbers, point.k)] = point.freqs
    levels = states.band if np.isnan(run.states.freq).all() else states.freq
    freqs[np.searchsorted(band_numbers, states.band), np.searchsorted(k_numbers, states.k)] = levels
    return band_numbers, k_numbers, freqs


def _label_k_axis(ax: Axes, run: Run, parity: str, k_numbers: Array) -> None:
    vectors = {p.k: f"({', '.join(f'{x:.3g}' for x in p.vector)})" for p in run.spectrum if p.parity == parity}
    first, last = vectors.get(k_numbers[0]), vectors.get(k_numbers[-1])
    if len(k_numbers) == 1:
        ax.set(xticks=[], xlabel=f"k = {first}" if first else "one k-point")
    else:
        ax.locator_params("x", integer=True)
        ax.set_xlabel(f"k-point, from {first}\nto {last}" if first and last else "k-point")
