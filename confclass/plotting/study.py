"""The figures of a study: tracks against a parameter, maps over two parameters, and convergence."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.colorizer import Colorizer
from matplotlib.colors import BoundaryNorm, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from confclass.core.errors import replace_unprintable
from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.run import Units
from confclass.dispersion.host_gaps import HostGaps
from confclass.plotting.style import (
    CLASS_STYLES,
    FREQUENCY_UNIT_CAPTION,
    GAP_COLOR,
    annotate_figure,
    create_figure,
    set_log_yscale,
)
from confclass.studies.assemble import Series, Study
from confclass.studies.ensemble import Ensemble, EnsembleTable
from confclass.studies.parameters import Parameter, find_sweeps, group_by_key

EXTENDED_COLOR = "#dcdcdc"
TRACK_COLORS = [color for color in mpl.colormaps["tab10"](range(10)) if np.ptp(color[:3]) > 0]  # Without grey.
KIND_COLORMAPS = {"point": "Reds", "line": "Blues", "plane": "Greens"}
VOLUME_CAPTION = "d: the number of dimensions of the grid."
OPTICAL_VOLUME_CAPTION = "λ/n: the wavelength in the material at the mode's peak. " + VOLUME_CAPTION
MAX_PANEL_COUNT = 12
MAX_LABELLED_TRACKS = 30  # Per panel.
MIN_LABEL_SPACING = 0.04  # Fraction of a panel's height.
MAX_TICK_COUNT = 60
MIN_GRID_OCCUPANCY = 0.4  # A map with a smaller fraction of its grid solved is a scatter plot.
MAX_LABELLED_LEVELS = 14  # Per axis of a map whose cells show their values.


def iter_study_figures(study: Study, gaps: HostGaps) -> Iterator[tuple[str, Figure]]:
    """Yield the name and the figure of each plot that applies to `study`, the main one first."""
    if len(study.plot_axes) == 2:
        yield "map", _create_map_figure(study)
        yield "tracks", _create_slice_figure(study, gaps)
    else:
        yield "tracks", _create_track_figure(study, gaps)
    if any(series.limit for series in study.size_series):
        yield "sizes", _create_size_figure(study)
    if study.resolution_series:
        yield "resolution", _create_resolution_figure(study)


def _get_track_color(track: int) -> Any:
    return TRACK_COLORS[(track - 1) % len(TRACK_COLORS)]


def _format_label(quantity: str, unit: str) -> str:
    return f"{quantity} ({unit})" if unit else quantity


def _format_frequency_label(units: Units) -> str:
    return _format_label(units.spectral_quantity, units.frequency)


def _get_unit_caption(units: Units) -> str:
    return FREQUENCY_UNIT_CAPTION if units.frequency == "c/a" else ""


def _format_volume_unit(study: Study) -> str:
    return "(λ/n)ᵈ" if study.volume_column == "mode_volume_lambda" else f"{study.units.length or 'length'}ᵈ"


def _create_panel_grid(
    units: Units, count: int, width: float, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Create `count` frequency panels of the given size in inches, in rows of at most four."""
    row_count = ceil(count / 4)
    column_count = ceil(count / row_count)
    figure, axes = create_figure([width] * column_count, [height] * row_count, **options)
    for ax in axes[::column_count]:
        ax.set_ylabel(_format_frequency_label(units))
    for ax in axes[count:]:
        ax.remove()
    return figure, axes[:count]


def _label_axis(axis: Axis, parameter: Parameter) -> None:
    axis.set_label_text(replace_unprintable(parameter.name), parse_math=False)
    levels = parameter.levels
    if not parameter.is_numeric:
        stride = 1 + len(levels) // MAX_TICK_COUNT
        rotation: dict[str, Any] = {"rotation": 45, "ha": "right"} if axis is axis.axes.xaxis else {}
        labels = [replace_unprintable(str(level)) for level in levels[::stride]]
        axis.set_ticks(range(0, len(levels), stride), labels, parse_math=False, **rotation)
    elif len(levels) <= 6 and np.diff(np.array(levels, float)).min() > 0.1 * np.ptp(np.array(levels, float)):
        axis.set_ticks(np.array(levels, float), [f"{level:g}" for level in levels])


def _add_wavelength_axis(ax: Axes, direction: str, unit_wavelength_nm: float) -> None:
    """Label the frequency ticks of the axis `direction` with their wavelengths too, unless those are unknown."""
    if np.isfinite(unit_wavelength_nm):
        axis = ax.secondary_xaxis("top").xaxis if direction == "x" else ax.secondary_yaxis(1.11).yaxis
        axis.set_major_formatter(lambda freq, _: f"{unit_wavelength_nm / freq:.0f}" if freq > 0 else "")
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_label_text("wavelength (nm)")


def _compute_cell_edges(positions: Array) -> Array:
    """Return the midpoints of ascending `positions`, extended by half an interval at both ends."""
    if len(positions) == 1:
        return np.asarray(positions + np.array([-0.5, 0.5]))
    padded = np.pad(positions, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def _list_parities(study: Study) -> list[str]:
    """Return the parities that have a confined mode, or all if none has."""
    return sorted(set(study.modes.parity) or study.parities)


def _create_track_figure(study: Study, gaps: HostGaps) -> Figure:
    """One column of panels for each parity. Without a parameter, the horizontal axis lists the runs."""
    parities = _list_parities(study)
    parameters = [
        study.plot_axes[0]
        if study.plot_axes
        else Parameter("run", tuple(run.name if parity in run.geometry.parities else None for run in study.runs))
        for parity in parities
    ]
    widths = [5.5 if p.is_numeric else float(np.clip(0.25 * len(p.levels), 3, 16)) for p in parameters]
    quantities = {
        _format_frequency_label(study.units): study.modes.freq,
        f"mode volume, {_format_volume_unit(study)}": getattr(study.modes, study.volume_column),
        _format_label("decay length", study.units.length): study.modes.decay_length,
    }
    slopes = study.slopes.get(parameters[0].name) if study.plot_axes and not study.size_series else None
    if slopes is not None and np.isfinite(slopes).any():
        quantities[f"slope of the {study.units.spectral_quantity}"] = slopes
    figure, axes = create_figure(widths, [3.4] + [1.3] * (len(quantities) - 1), sharex="col")
    for column, (parity, parameter) in enumerate(zip(parities, parameters, strict=True)):
        sweeps, panels = find_sweeps(study.axes, parameter, study.variant_ids), axes[column :: len(parities)]
        for (label, values), ax in zip(quantities.items(), panels, strict=True):
            ends = [end for sweep in sweeps for end in plot_tracks(ax, study, parameter, sweep, parity, values)]
            ax.set_ylabel(label)
            if ax is panels[0]:
                _label_tracks(ax, ends, parameter)
            elif np.isfinite(ax.dataLim.y0) and ax.dataLim.y1 > 4 * ax.dataLim.y0 > 0:
                set_log_yscale(ax)
        plot_extended_ranges(panels[0], study, parameter, max(sweeps, key=len), parity, gaps)
        _add_wavelength_axis(panels[0], "y", study.runs[0].unit_wavelength_nm)
        panels[0].set_title(parity)
        _label_axis(panels[-1].xaxis, parameter)
    return _annotate_tracks(figure, study, gaps, _get_volume_caption(study))


def _get_volume_caption(study: Study) -> str:
    return VOLUME_CAPTION if study.volume_column == "mode_volume" else OPTICAL_VOLUME_CAPTION


def _create_slice_figure(study: Study, gaps: HostGaps) -> Figure:
    """The frequencies along the first axis, with one panel for each value of the other axes."""
    parameter = study.plot_axes[0]
    sweeps = find_sweeps(study.axes, parameter, study.variant_ids)
    indices = np.unique(np.linspace(0, len(sweeps) - 1, MAX_PANEL_COUNT).round().astype(int))
    slices = [(parity, sweeps[index]) for parity in _list_parities(study) for index in indices]
    figure, axes = _create_panel_grid(study.units, len(slices), 2.5, 2.4, sharex=True)
    for ax, (parity, sweep) in zip(axes, slices, strict=True):
        _label_tracks(ax, plot_tracks(ax, study, parameter, sweep, parity, study.modes.freq), parameter)
        plot_extended_ranges(ax, study, parameter, sweep, parity, gaps)
        settings = [axis.format_setting(sweep[0]) for axis in study.axes[1:]]
        settings += [p.format_setting(sweep[0]) for p in study.partial_parameters if p not in study.axes]
        ax.set_title(", ".join(filter(None, [*settings, parity])), parse_math=False)
        ax.tick_params(labelbottom=True)
        _label_axis(ax.xaxis, parameter)
    return _annotate_tracks(figure, study, gaps)


def plot_tracks(
    ax: Axes, study: Study, parameter: Parameter, sweep: Sequence[int], parity: str, values: Array
) -> list[tuple[float, float, int]]:
    """Plot `values`, one per row of the track table, against `parameter` for the runs in `sweep` and one `parity`.

    Returns:
        The last position, the last value and the number of each track.
    """
    modes, positions = study.modes, parameter.positions[study.run_index]
    rows = np.flatnonzero(np.isin(study.run_index, sweep) & (modes.parity == parity))
    rows = rows[np.argsort(positions[rows], kind="stable")]
    is_uncertain, ends = modes.confidence < CONFIDENCE_THRESHOLD, []
    for track_rows in group_by_key(rows, modes.track[rows]):
        track = modes.track[track_rows[0]]
        color = _get_track_color(track)
        for segment in np.split(np.array(track_rows), np.flatnonzero(modes.track_unsure[track_rows])):
            ax.plot(positions[segment], values[segment], color=color, linewidth=1)
        if modes.track_unsure[track_rows].any():
            ax.plot(positions[track_rows], values[track_rows], color=color, linewidth=1, linestyle=":")
        styles = [(modes.kind[row], is_uncertain[row], modes.multiplicity[row]) for row in track_rows]
        for group in group_by_key(track_rows, styles):
            row, points = group[0], (positions[group], values[group])
            fill = "white" if is_uncertain[row] else color
            ax.plot(*points, CLASS_STYLES[modes.kind[row]].marker, color=color, mfc=fill, markersize=4, zorder=3)
            if modes.multiplicity[row] > 1:
                ax.plot(*points, **_get_multiplet_style(modes.multiplicity[row]))
        ends.append((positions[track_rows[-1]], values[track_rows[-1]], track))
    return ends


def _label_tracks(ax: Axes, ends: list[tuple[float, float, int]], parameter: Parameter) -> None:
    """Tracks that end close together share a label. Those that reach the last value are labelled outside the axes."""
    if not 0 < len(ends) <= MAX_LABELLED_TRACKS:
        return
    positions, freqs, tracks = np.transpose(sorted(ends))
    max_position = np.nanmax(parameter.positions) if parameter.is_numeric else np.nan
    is_separate = (np.diff(positions) != 0) | (np.diff(freqs) > MIN_LABEL_SPACING * ax.dataLim.height)
    for group in np.split(np.arange(len(ends)), np.flatnonzero(is_separate) + 1):
        text, x = ", ".join(f"{track:g}" for track in np.sort(tracks[group])), positions[group[0]]
        x, transform = (1, ax.get_yaxis_transform()) if x == max_position else (x, ax.transData)
        ax.annotate(text, (x, freqs[group].mean()), (6, 0), transform, "offset points", va="center", fontsize=8)


def _get_multiplet_style(multiplicity: int) -> dict[str, Any]:
    """A circle marks a doublet, and a polygon with one corner per state a larger multiplet."""
    marker = "o" if multiplicity == 2 else (int(multiplicity), 0, 0)
    return {"marker": marker, "linestyle": "", "color": "black", "fillstyle": "none", "markersize": 8.5, "mew": 0.5}


def plot_extended_ranges(
    ax: Axes, study: Study, parameter: Parameter, sweep: Sequence[int], parity: str, gaps: HostGaps
) -> None:
    """Shade the extended states of the runs in `sweep`, and fit the view to the tracks and the adjacent band edges."""
    low, high = ax.dataLim.intervaly
    edges = _compute_cell_edges(parameter.positions[list(sweep)])
    rectangles = [
        [(edges[step], start), (edges[step + 1], start), (edges[step + 1], end), (edges[step], end)]
        for step, index in enumerate(sweep)
        for start, end in study.runs[index].extended_ranges.get(parity, [])
    ]
    ax.add_collection(PolyCollection(rectangles, color=EXTENDED_COLOR, linewidth=0.6, zorder=0.5), autolim=False)
    for start, end in gaps.get(parity, []):
        ax.axhspan(start, end, color=GAP_COLOR, linewidth=0, zorder=0)
    band_edges = np.reshape(rectangles, (-1, 2))[:, 1]
    if np.isfinite(low):
        low, high = max(band_edges[band_edges < low], default=low), min(band_edges[band_edges > high], default=high)
    elif len(band_edges):
        low, high = band_edges.min(), band_edges.max()
    if np.isfinite(low):
        margin = 0.12 * (high - low) or 0.01 * abs(high) or 1
        ax.set_ylim(low - margin, high + margin)
    ax.update_datalim([(edges[0], 0), (edges[-1], 0)], updatey=False)
    ax.margins(x=0)
    ax.autoscale_view(scaley=False)


def _annotate_tracks(figure: Figure, study: Study, gaps: HostGaps, caption: str = "") -> Figure:
    style: dict[str, Any] = {"color": "black", "markersize": 4, "linestyle": ""}
    handles: list[Artist] = [Line2D([], [], marker=CLASS_STYLES[k].marker, label=k, **style) for k in study.kinds]
    if (study.modes.confidence < CONFIDENCE_THRESHOLD).any():
        handles.append(Line2D([], [], marker="o", mfc="white", label="uncertain", **style))
    if study.modes.track_unsure.any():
        handles.append(Line2D([], [], color="black", linewidth=1, linestyle=":", label="ambiguous step"))
    for multiplicity in sorted(set(study.modes.multiplicity) - {1}):
        handles.append(Line2D([], [], label=f"multiplicity {multiplicity}", **_get_multiplet_style(multiplicity)))
    handles.append(Patch(color=EXTENDED_COLOR, label="extended states"))
    if gaps:
        handles.append(Patch(color=GAP_COLOR, label="gap of the host"))
    numbers = "Numbers: the tracks." if any(ax.texts for ax in figure.axes) else ""
    return annotate_figure(figure, "", handles, [numbers, _get_unit_caption(study.units), caption])


def _create_map_figure(study: Study) -> Figure:
    """The number of confined modes of each kind, and the smallest mode volume, over two parameters."""
    kinds, volumes = study.kinds or ["point"], getattr(study.run_table, f"smallest_{study.volume_column}")
    is_uncertain = np.less(study.run_table.columns()["smallest_mode_confidence"], CONFIDENCE_THRESHOLD)
    has_volumes = bool(np.isfinite(volumes).any())
    figure, axes = create_figure([5.2], [2.8] * (len(kinds) + has_volumes))
    for ax, kind in zip(axes, kinds, strict=False):
        counts = getattr(study.run_table, f"{kind}_modes")
        colorizer = Colorizer(KIND_COLORMAPS[kind], BoundaryNorm(np.arange(max(counts.max(), 1) + 2) - 0.5, 256))
        figure.colorbar(
            plot_map(ax, study, counts, colorizer, counts.astype(str)), ticks=MaxNLocator(integer=True)
        ).minorticks_off()
        ax.set_title(f"{kind}-confined modes")
    if has_volumes:
        low, high = np.nanmin(volumes), np.nanmax(volumes)
        norm = LogNorm(low, high) if high > 10 * low else Normalize(0.99 * low, 1.01 * high)
        labels = np.array([f"{volume:.2g}" for volume in volumes]) + np.where(is_uncertain, "*", "")
        colorbar = figure.colorbar(plot_map(axes[-1], study, volumes, Colorizer("viridis_r", norm), labels))
        if isinstance(norm, LogNorm):
            set_log_yscale(colorbar.ax)
        axes[-1].set_title(f"smallest volume of a {kinds[0]}-confined mode, {_format_volume_unit(study)}")
    hidden_names = " and ".join(axis.name for axis in study.axes[2:])
    title = f"of runs at the same position, the one with the largest {hidden_names}" if hidden_names else ""
    captions = [_get_volume_caption(study)] if has_volumes else []
    if is_uncertain.any():
        captions.append("*: the label of that mode is uncertain.")
    return annotate_figure(figure, title, caption=captions)


def plot_map(ax: Axes, study: Study, values: Array, colorizer: Colorizer, labels: Array) -> Any:
    """Colour one value per run over the two plot axes of `study`, and return the artist for a colour bar.

    A position without a run is hatched, and a run without a value is white.
    """
    x, y = (axis.positions for axis in study.plot_axes)
    # Of several runs at one position, the last in order of the axes is drawn, from the most common variant.
    order = np.argsort(-study.variant_ids, kind="stable")
    indices = list({(x[index], y[index]): index for index in order[np.isfinite(x + y)[order]]}.values())
    x, y, values, labels = x[indices], y[indices], values[indices], labels[indices]
    (x_levels, columns), (y_levels, rows) = (np.unique(positions, return_inverse=True) for positions in (x, y))
    _label_axis(ax.xaxis, study.plot_axes[0])
    _label_axis(ax.yaxis, study.plot_axes[1])
    colorizer.cmap = colorizer.cmap.with_extremes(bad="white")
    if len(indices) <= MIN_GRID_OCCUPANCY * len(x_levels) * len(y_levels):
        return ax.scatter(x, y, 60, values, colorizer=colorizer, plotnonfinite=True, edgecolors="black", linewidths=0.4)
    image, is_unsolved = np.full((len(y_levels), len(x_levels)), np.nan), np.ones((len(y_levels), len(x_levels)), bool)
    image[rows, columns], is_unsolved[rows, columns] = values, False
    edges = _compute_cell_edges(x_levels), _compute_cell_edges(y_levels)
    mesh = ax.pcolormesh(*edges, image, colorizer=colorizer)
    if is_unsolved.any():
        ax.pcolor(*edges, np.where(is_unsolved, 0, np.nan), hatch="///", facecolor="none", hatchcolor="0.8")
    if max(image.shape) <= MAX_LABELLED_LEVELS:
        for index in np.flatnonzero(np.isfinite(values)):
            luminance = colorizer.to_rgba(values[index : index + 1])[0, :3] @ (0.3, 0.6, 0.1)
            color, text = "white" if luminance < 0.5 else "black", labels[index]
            ax.text(x[index], y[index], text, color=color, ha="center", va="center", fontsize=8, in_layout=False)
    return mesh


def _create_size_figure(study: Study) -> Figure:
    all_series = [series for series in study.size_series if series.limit]
    count = min(len(all_series), MAX_PANEL_COUNT)
    figure, axes = _create_panel_grid(study.units, count, 2.4 if count > 1 else 4.4, 2)
    for ax, series in zip(axes, all_series, strict=False):
        plot_size_convergence(ax, study, series)
    handles = [
        Line2D([], [], color="black", marker="o", markersize=4, linestyle="", label="freq ± freq_error"),
        Patch(color=EXTENDED_COLOR, label="freq_limit ± freq_limit_error"),
    ]
    return annotate_figure(figure, _describe_truncation(all_series), handles, [_get_unit_caption(study.units)])


def plot_size_convergence(ax: Axes, study: Study, series: Series) -> None:
    """Plot the frequencies of a size `series` with their errors, and its limit."""
    assert series.limit
    limit, error, _ = series.limit
    modes, sizes = study.modes.take(np.array(series.rows)), [point.run.structure.N for point in series.points]
    ax.axhspan(limit - error, limit + error, color=EXTENDED_COLOR, linewidth=0)
    ax.axhline(limit, color="black", linewidth=0.6, linestyle="--")
    ax.errorbar(sizes, modes.freq, modes.freq_error, fmt="o", color=_get_track_color(series.track), ms=4, lw=0.8)
    # The view excludes the error bar of the smallest size, which would compress all others.
    half_range = max(1.5 * np.abs(modes.freq - limit).max(), 1.2 * modes.freq_error[-1], 2 * error)
    ax.set(xlabel="cells", ylim=(limit - half_range, limit + half_range))
    ax.set_xticks(sizes, modes.cells)
    ax.set_title(series.label, parse_math=False)


def _create_resolution_figure(study: Study) -> Figure:
    figure, axes = create_figure([3.3, 3.3], [2.8], sharex=True)
    changes = {"frequency": study.modes.freq_vs_finest, "mode volume": study.modes.volume_vs_finest}
    for ax, (name, values) in zip(axes, changes.items(), strict=True):
        for series in study.resolution_series[:MAX_PANEL_COUNT]:
            resolutions, color = [point.run.resolution for point in series.points], _get_track_color(series.track)
            ax.plot(resolutions, 100 * values[series.rows], "o-", color=color, ms=4, lw=1, label=series.label)
        ax.axhline(0, color="black", linewidth=0.6, linestyle="--")
        ax.set(xlabel="resolution (points per unit length)", ylabel=f"{name}, relative to the finest grid (%)")
    title = _describe_truncation(study.resolution_series)
    return annotate_figure(figure, title, axes[0].lines[:-1])


def _describe_truncation(series: Sequence[Series]) -> str:
    is_truncated = len(series) > MAX_PANEL_COUNT
    return f"the first {MAX_PANEL_COUNT} of {len(series)}; study-tracks.csv has all" if is_truncated else ""


def create_ensemble_figure(ensemble: Ensemble, gaps: HostGaps) -> Figure:
    """Return one panel for each statistic against frequency, with one curve for each ensemble and parity."""
    curves, units = list(ensemble.iter_curves()), ensemble.plan.units
    labels = {
        "dos": f"density of states\n(per volume and {units.spectral_quantity})",
        "confined_fraction": "confined fraction",
        "participation_ratio": "participation ratio",
        "decay_length": _format_label("localisation length", units.length),
    }
    indices = np.unique(np.linspace(0, len(curves) - 1, MAX_PANEL_COUNT).round().astype(int))
    colors = TRACK_COLORS if len(curves) <= 4 else mpl.colormaps["viridis"](np.linspace(0, 0.9, len(indices)))
    figure, axes = create_figure([5.2], [1.5] * len(labels), sharex=True)
    handles: list[Artist] = [Patch(color=GAP_COLOR, label="gap of the host")] if gaps else []
    for index, color in zip(indices, colors, strict=False):
        label, table = curves[index]
        for ax, column in zip(axes, labels, strict=True):
            plot_statistic(ax, table, column, color)
        if label:
            handles.append(Line2D([], [], color=color, marker="o", markersize=3, linewidth=1, label=label))
    for ax, label in zip(axes, labels.values(), strict=True):
        ax.set(ylabel=label, xlim=ensemble.plan.bin_edges[[0, -1]])
        for start, end in (gap for parity_gaps in gaps.values() for gap in parity_gaps):
            ax.axvspan(start, end, color=GAP_COLOR, linewidth=0, zorder=0)
    dos_ax, fraction_ax, *_ = axes
    dos_ax.set_ylim(bottom=0)
    fraction_ax.set_ylim(-0.05, 1.05)
    for ax, values in zip(axes[2:], (ensemble.table.participation_ratio, ensemble.table.decay_length), strict=True):
        if np.isfinite(values).any():
            ax.set_ylim(np.nanmin(values) / 1.3, np.nanmax(values) * 1.3)
            set_log_yscale(ax)
    _add_wavelength_axis(axes[0], "x", ensemble.plan.realizations[0].unit_wavelength_nm)
    axes[-1].set_xlabel(_format_frequency_label(units))
    title = f"{len(indices)} of {len(curves)} curves; study-ensemble.csv has all" if len(indices) < len(curves) else ""
    captions = [
        "Shading: one standard error over the realisations.",
        "The localisation length is that of the energy of the confined states; hollow where most states are extended.",
        _get_unit_caption(units),
    ]
    return annotate_figure(figure, title, handles, captions)


def plot_statistic(ax: Axes, table: EnsembleTable, column: str, color: Any) -> None:
    """Plot one `column` of the rows of one curve against frequency, with its standard error."""
    values, errors = getattr(table, column), getattr(table, f"{column}_error")
    is_hollow = (table.confined_fraction < 0.5) & (column == "decay_length")
    ax.fill_between(table.freq, values - errors, values + errors, color=color, alpha=0.25, linewidth=0)
    ax.plot(table.freq, values, "o-", color=color, markersize=3, linewidth=1)
    ax.plot(table.freq[is_hollow], values[is_hollow], "o", color=color, markersize=3, markerfacecolor="white")
