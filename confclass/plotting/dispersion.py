"""The projected band diagram, and the group index against frequency."""

from collections.abc import Collection
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.options import FrequencyRange
from confclass.core.run import Run
from confclass.core.table import Columns
from confclass.dispersion.continuum import Diagram, compute_light_line
from confclass.dispersion.kpath import KPath
from confclass.dispersion.modes import Dispersion
from confclass.dispersion.segments import find_segments, format_mode_name, is_propagating, select_main_segments
from confclass.plotting.style import (
    CLASS_STYLES,
    GAP_COLOR,
    annotate_figure,
    create_figure,
    describe_units,
    format_frequency_label,
    label_groups,
    set_log_yscale,
)

CONTINUUM_COLOR, LIGHT_CONE_COLOR, EXTENDED_COLOR = "#d4d4d4", "#d99a3d", "#777777"
UNSOLVED_STYLE: dict[str, Any] = {"facecolor": "white", "edgecolor": CONTINUUM_COLOR, "hatch": "////", "linewidth": 0}
MAX_LABELLED_MODE_COUNT = 12  # The band diagram also numbers every further mode that is guided in a gap.
MAX_MARKED_STEP_COUNT = 40  # On a longer path, the states have no markers.
CURVE_POINT_COUNT = 200  # Points along a curve that the mode numbers keep clear of.
MAX_PLOTTED_GROUP_INDEX = 300  # The group index diverges at a band edge.


def create_dispersion_figure(
    run: Run,
    diagram: Diagram,
    a: float | None = None,
    freq_range: FrequencyRange | None = None,
    modes: Collection[int] = (),
) -> Figure:
    """Return the projected band diagram, with one panel for each parity. The arguments are as for `plot_dispersion`."""
    figure, axes = create_figure([3.6] * len(diagram.continua), [3.8], sharey="row")
    handles: dict[object, Artist] = {}
    for ax, parity in zip(axes, diagram.continua, strict=True):
        panel_handles = plot_dispersion(ax, run, diagram, parity, a if ax is axes[-1] else None, freq_range, modes)
        handles |= {handle.get_label(): handle for handle in panel_handles}
        if ax is not axes[0]:
            ax.set_ylabel("")
    caption = ["k: the wave vector.", describe_units(run)]
    if any(ax.texts for ax in axes):
        caption.insert(0, "Numbers: the modes.")
    return annotate_figure(figure, run.name, list(handles.values()), caption)


def plot_dispersion(
    ax: Axes,
    run: Run,
    diagram: Diagram,
    parity: str,
    a: float | None = None,
    freq_range: FrequencyRange | None = None,
    modes: Collection[int] = (),
) -> list[Artist]:
    """Draw the projected band diagram of one parity on `ax`, and return labelled handles for a legend.

    Args:
        ax: The axes to draw on.
        run: The run that `diagram` was computed from.
        diagram: Its modes and continua.
        parity: A key of `diagram.continua`.
        a: The solver's unit of length in nm, which adds a wavelength axis.
        freq_range: The limits of the frequency axis. By default, all states are shown.
        modes: The numbers of the modes to draw; by default, all that have a confined state.
    """
    states, dispersion = diagram.states, diagram.dispersion
    path, is_selected = dispersion.paths[parity], states["parity"] == parity
    limits = freq_range or compute_frequency_limits(states["freq"])
    handles = _plot_background(ax, run, diagram, parity, limits[1])
    curves = []
    for rows in dispersion.split_by_mode():
        if not is_selected[rows[0]] or (modes and states["mode"][rows[0]] not in modes):
            continue
        if states["c"][rows].any():
            curves.append(rows)
            handles |= _plot_mode(ax, states, dispersion.k[rows], rows, len(path.steps) <= MAX_MARKED_STEP_COUNT)
        elif modes or not diagram.continua[parity]:
            [handles["extended"]] = ax.plot(dispersion.k[rows], states["freq"][rows], color="black", linewidth=0.6)
    _format_k_axis(ax, path, dispersion.k[is_selected])
    ax.set(ylim=limits, ylabel=format_frequency_label(run))
    ax.set_title(parity, pad=18 if len(path.corners) else 6)  # Leaves room for the k-vectors of the corners.
    numbers = modes or {*range(1, MAX_LABELLED_MODE_COUNT + 1), *_list_main_modes(states, dispersion, gap_only=True)}
    _label_modes(ax, states, dispersion.k, curves, numbers, path.coordinates[path.corners])
    if a:
        _add_wavelength_axis(ax, a)
    for label, handle in handles.items():
        handle.set_label(label)
    return list(handles.values())


def compute_frequency_limits(freq: Array) -> FrequencyRange:
    """Return the limits of an axis that shows all of `freq`. The lower one is negative only if an energy is."""
    margin, floor = 0.03 * (np.ptp(freq) or 1), 0 if freq.min() >= 0 else -np.inf
    return float(max(floor, freq.min() - margin)), float(freq.max() + margin)


def _list_main_modes(states: Columns, dispersion: Dispersion, gap_only: bool) -> list[int]:
    segments = select_main_segments(states, find_segments(states, dispersion), gap_only)
    return [int(states["mode"][segment.rows[0]]) for segment in segments]


def _plot_background(ax: Axes, run: Run, diagram: Diagram, parity: str, top: float) -> dict[str, Artist]:
    """Draw the continuum, the unsolved range, the host's gaps and the light cone. Return their handles by label."""
    path, polygons, handles = diagram.dispersion.paths[parity], diagram.continua[parity], dict[str, Artist]()
    if polygons:
        ax.add_collection(PolyCollection(polygons, color=CONTINUUM_COLOR, linewidths=0.4, zorder=1))
        handles["continuum"] = Patch(color=CONTINUUM_COLOR)
    # The range above the highest band is hatched, since white would read as a gap.
    highest = diagram.get_highest_frequencies(parity)
    handles["above the last band"] = ax.fill_between(
        path.coordinates, highest, np.maximum(highest, top), zorder=0.5, **UNSOLVED_STYLE
    )
    for low, high in diagram.gaps.get(parity, []):
        handles["gap of the host"] = ax.axhspan(low, high, color=GAP_COLOR, linewidth=0, zorder=0)
    light_line = compute_light_line(run, path)
    if light_line and light_line[1].min() < top:
        handles["light cone"] = ax.fill_between(*light_line, 2 * top, color=LIGHT_CONE_COLOR, alpha=0.3, lw=0, zorder=2)
        ax.plot(*light_line, color="black", linewidth=0.8, zorder=2)
    return handles


def _plot_mode(ax: Axes, states: Columns, k: Array, rows: Array, has_markers: bool) -> dict[str, Artist]:
    """Draw one mode, up to one step into the continuum. Each state colours the line halfway to its neighbours."""
    points, is_confined = np.c_[k, states["freq"][rows]], states["c"][rows] > 0
    midpoints = (points[1:] + points[:-1]) / 2
    polylines = np.stack([np.r_[points[:1], midpoints], points, np.r_[midpoints, points[-1:]]], axis=1)
    adjoins_confined = ~is_confined & (np.r_[is_confined[1:], False] | np.r_[False, is_confined[:-1]])
    is_confident, handles = states["confidence"][rows] >= CONFIDENCE_THRESHOLD, dict[str, Artist]()
    if adjoins_confined.any():
        tails = LineCollection(list(polylines[adjoins_confined]), colors=EXTENDED_COLOR, linewidths=0.5, zorder=3)
        handles["no longer confined"] = ax.add_collection(tails)
    for kind in np.unique(states["kind"][rows[is_confined]]).tolist():
        color, marker, _ = CLASS_STYLES[kind]
        variants = (is_confident, f"{kind}-confined", color, "-"), (~is_confident, "uncertain", "white", ":")
        for variant_mask, label, face_color, linestyle in variants:
            mask = variant_mask & (states["kind"][rows] == kind)
            if mask.any():
                style: dict[str, Any] = {"color": color, "linewidth": 1.3, "linestyle": linestyle, "zorder": 4}
                ax.add_collection(LineCollection(list(polylines[mask]), **style))
                style |= {"marker": marker if has_markers else "", "ms": 3, "mfc": face_color, "mew": 0.7}
                handles[label] = Line2D([], [], **style)
                style["linestyle"] = ""
                ax.plot(*points[mask].T, **style)
    return handles


def _label_modes(
    ax: Axes, states: Columns, k: Array, curves: list[Array], numbers: Collection[int], corner_k: Array
) -> None:
    """Write each of `numbers` beside the confined part of its curve, clear of the vertical lines at `corner_k`."""
    corner_points = list(product(corner_k, np.linspace(*ax.get_ylim(), CURVE_POINT_COUNT)))
    groups, obstacles = {}, [np.reshape(corner_points, (-1, 2))]
    for rows in curves:
        samples = np.linspace(0, len(rows) - 1, max(CURVE_POINT_COUNT, len(rows)))
        columns = k[rows], states["freq"][rows], states["c"][rows] > 0
        *coordinates, confined_weights = (np.interp(samples, range(len(rows)), values) for values in columns)
        points, mode = np.transpose(coordinates), int(states["mode"][rows[0]])
        if mode in numbers:
            groups[mode] = points[confined_weights >= 0.5]
        else:
            obstacles.append(points[confined_weights > 0])
    label_groups(ax, groups, np.concatenate(obstacles))


def format_k_label(path: KPath, component_template: str = "$k_{}$") -> str:
    """Return the label of the k axis. `component_template` formats k with the letter of a Cartesian axis."""
    if not path.has_vectors:
        return "k-point"
    if len(path.corners):
        return "distance along the path (2π/a)"
    axis = np.abs(path.tangents[0]).argmax()
    return f"{component_template.format('xyz'[axis]) if abs(path.tangents[0, axis]) > 0.9999 else 'k'} (2π/a)"


def _format_k_axis(ax: Axes, path: KPath, k: Array) -> None:
    ax.set(xlim=(k.min(), k.max()), xlabel=format_k_label(path))
    if len(path.corners):
        vertices, is_nonzero = np.r_[0, path.corners, -1], np.abs(path.vectors).max(axis=0) > 1e-6
        labels = [", ".join(f"{x:.2g}" for x in vector[is_nonzero].round(4) + 0.0) for vector in path.vectors[vertices]]
        ax.secondary_xaxis("top").set_ticks(path.coordinates[vertices], [f"({text})" for text in labels], fontsize=7)
        for corner_k in path.coordinates[path.corners]:
            ax.axvline(corner_k, color="black", linewidth=0.4, zorder=2)


def _add_wavelength_axis(ax: Axes, a: float) -> None:
    """Add an axis on the right, whose ticks are round wavelengths near the frequency ticks."""
    low, high = ax.get_ylim()
    digit_count = 2 if high > 1.5 * low else 3 if high > 1.05 * low else 4
    wavelengths = np.unique([float(f"{a / freq:.{digit_count}g}") for freq in ax.get_yticks() if freq > 0])
    wavelengths = wavelengths[(low <= a / wavelengths) & (a / wavelengths <= high)]
    axis = ax.secondary_yaxis("right")  # In frequency, since the wavelength is infinite at a lower limit of 0.
    axis.set_ticks(a / wavelengths, [f"{wavelength:g}" for wavelength in wavelengths])
    axis.set_ylabel("wavelength (nm)")


def create_group_index_figure(
    run: Run, diagram: Diagram, freq_range: FrequencyRange | None = None, modes: Collection[int] = ()
) -> Figure | None:
    """Return the group index of the confidently guided states and a fibre's effective index, against frequency.

    The arguments are as for `plot_dispersion`. Returns None if no mode has two such states in `freq_range`.
    """
    states, dispersion = diagram.states, diagram.dispersion
    low, high = freq_range or (-np.inf, np.inf)
    is_plotted = is_propagating(states) & (states["c"] > 0) & (states["confidence"] >= CONFIDENCE_THRESHOLD)
    is_plotted &= (low <= states["freq"]) & (states["freq"] <= high)
    group_index = np.where(is_plotted, states["group_index"], np.nan)
    curves = {
        int(states["mode"][rows[0]]): rows
        for rows in dispersion.split_by_mode()
        if np.count_nonzero(~np.isnan(group_index[rows])) > 1
    }
    by_priority = dict.fromkeys(modes or [*_list_main_modes(states, dispersion, gap_only=True), *curves])
    numbers = [mode for mode in by_priority if mode in curves][: len(modes) or MAX_LABELLED_MODE_COUNT]
    if not numbers:
        return None
    effective_index = np.where(is_plotted, states["effective_index"], np.nan)
    is_fibre = not np.isnan(effective_index).all()
    figure, axes = create_figure([5], [2, 2] if is_fibre else [2.8], sharex=True)
    # With ten colours and seven markers, no two modes look alike.
    for mode, marker in zip(sorted(numbers), cycle("os^vD<>")):
        rows = curves[mode]
        curve = split_at_extrema(states["freq"][rows], group_index[rows])
        axes[0].plot(*curve, marker=marker, ms=3, lw=1, label=format_mode_name(states, rows))
        if is_fibre:
            axes[1].plot(states["freq"][rows], effective_index[rows], marker=marker, ms=3, lw=1)
            axes[1].set_ylabel("effective index")
    lowest, highest = np.nanquantile(group_index[np.concatenate([curves[mode] for mode in numbers])], [0, 1])
    if highest > 10 * lowest:
        axes[0].set_ylim(0.8 * lowest, max(min(1.3 * highest, MAX_PLOTTED_GROUP_INDEX), 10 * lowest))
        set_log_yscale(axes[0])
    axes[0].set_ylabel("group index")
    axes[-1].set_xlabel(format_frequency_label(run))
    return annotate_figure(figure, run.name, list(axes[0].lines), [describe_units(run)])


def split_at_extrema(freqs: Array, group_index: Array) -> tuple[Array, Array]:
    """Insert NaN into both arrays at each extremum of `freqs`, where the group index diverges."""
    increments = np.diff(freqs)
    extrema = 1 + np.flatnonzero(increments[:-1] * increments[1:] < 0)
    # The true extremum lies towards the neighbour that is nearer in frequency.
    breaks = extrema + (np.abs(increments[extrema]) < np.abs(increments[extrema - 1]))
    return np.insert(freqs, breaks, np.nan), np.insert(group_index, breaks, np.nan)
