"""Plots for notebooks and scripts. Each function draws on a Matplotlib `Axes` and returns it."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from confclass.api.keywords import Bounds, Numbers, PathLike, RunLike
from confclass.config import load_settings
from confclass.core.errors import ConfclassError, UsageError
from confclass.core.result import Result, format_ranges
from confclass.core.run import Run
from confclass.plotting.bands import plot_labelled_bands
from confclass.plotting.dispersion import plot_dispersion
from confclass.plotting.style import get_medium_name
from confclass.plotting.supercell import add_colorbar, plot_field_view, plot_structure_view
from confclass.plotting.views import View, create_views
from confclass.reporting.text.report import format_state_title
from confclass.workflows.jobs import select_jobs
from confclass.workflows.parallel import Pool
from confclass.workflows.report.report_data import TableSource
from confclass.workflows.report.states import load_picture


def plot_bands(
    run: RunLike,
    ax: Axes | None = None,
    *,
    parity: str | None = None,
    freq: Bounds | None = None,
    mode: Numbers | None = None,
    a: str | None = None,
    bulk_log: PathLike | None = None,
    results: PathLike | None = None,
    config: PathLike | None = None,
) -> Axes:
    """Draw the projected band diagram or, for a single k-point, the level diagram, coloured by class.

    Args:
        run: The name or directory of a run, or a run in memory.
        ax: The axes to draw on. By default, a new pyplot figure with one axes for each parity; the first is returned.
        parity: The parity to draw. It is required if `ax` is given and the run has several.
        freq: The limits of the frequency axis, such as "0.25:0.3".
        mode: The numbers of the modes to draw along a k-path. By default, all confined ones.
        a: The solver's length unit, such as "420nm". It adds a wavelength axis to a projected band diagram.
        bulk_log: The log of the perfect crystal, which gives the continuum or the gaps of the host.
        results: The results directory.
        config: A YAML file with default values.
    """
    source = _open_source(run, config, results=results, parity=parity, freq=freq, mode=mode, a=a, bulk_log=bulk_log)
    parities, parity = np.unique(source.run.states.parity).tolist(), source.request.display.parity
    if parity is None and ax is not None and len(parities) > 1:
        raise UsageError(f"{source.run.name} has the parities {' and '.join(parities)}; pass `parity`, or omit `ax`")
    parities, main = parities if parity is None else [parity], source.analyze_run()
    axes, display = _create_axes(len(parities)) if ax is None else [ax], main.request.display
    for panel, parity in zip(axes, parities, strict=True):
        panel.set_title(parity, parse_math=False)
        if main.diagram and main.diagram.continua:
            handles = plot_dispersion(panel, source.run, main.diagram, parity, display.a, main.freq_range, display.mode)
        else:
            handles = plot_labelled_bands(panel, source.run, main.bands, parity, main.gaps, main.freq_range)
        _add_legend(panel, handles)
    return axes[0]


def plot_structure(
    run: RunLike,
    ax: Axes | None = None,
    *,
    view: str | None = None,
    results: PathLike | None = None,
    config: PathLike | None = None,
) -> Axes:
    """Draw the medium with the detected hosts, defects and V_C, in Cartesian coordinates.

    Args:
        run: The name or directory of a run, or a run in memory.
        ax: The axes to draw on. By default, a new pyplot figure.
        view: The two grid axes that a 3D supercell is drawn along, such as "xz". By default, a slab's plane or "xy".
        results: The results directory.
        config: A YAML file with default values.
    """
    opened = _open_source(run, config, results=results).run
    selected_view = _select_view(opened, view)
    ax = ax or _create_axes()[0]
    _add_legend(ax, plot_structure_view(ax, opened, selected_view))
    add_colorbar(ax, get_medium_name(opened))
    return ax


def plot_field(
    run: RunLike,
    band: int | None = None,
    ax: Axes | None = None,
    *,
    k: int | None = None,
    parity: str | None = None,
    field: str | None = None,
    view: str | None = None,
    results: PathLike | None = None,
    config: PathLike | None = None,
) -> Axes:
    """Draw the density or a signed field component of one state over the medium's outline, in Cartesian coordinates.

    Args:
        run: The name or directory of a run, or a run in memory.
        band: The solver's band number. By default, the fundamental cavity mode or the main guided mode.
        ax: The axes to draw on. By default, a new pyplot figure.
        k: The number of the k-point of `band`, from 1. By default, that at which the band is most confined.
        parity: The parity of `band`, if the run has several.
        field: A component such as "Hz" or "Ey", which needs field files. By default, the density.
        view: As for `plot_structure`.
        results: The results directory.
        config: A YAML file with default values.
    """
    bands = None if band is None else [band]
    source = _open_source(run, config, results=results, bands=bands, parity=parity, field=field)
    selected_view = _select_view(source.run, view)
    main, opened, component = source.analyze_run(), source.run, source.request.display.field
    if not (main.diagram and main.drawn_rows):
        raise ConfclassError(f"no state of {opened.name} is confined, so there is no default band; pass `band`")
    row = next(iter(main.drawn_rows.values()))
    if k is not None:
        [rows] = np.nonzero(opened.bands.band_index == opened.bands.band_index[row])
        if k not in opened.states.k[rows]:
            k_numbers = format_ranges(opened.states.k[rows])
            raise ConfclassError(f"k = {k!r}: band {opened.states.band[row]} has k-points {k_numbers}")
        [row] = rows[opened.states.k[rows] == k].tolist()
    picture = load_picture(source.complete_pictures([row]).run, row, component)
    ax = ax or _create_axes()[0]
    add_colorbar(ax, plot_field_view(ax, opened, selected_view, picture, component))
    ax.set_title(format_state_title(opened, main.diagram.states, row), fontsize="medium", parse_math=False)
    return ax


def _open_source(run: RunLike, config: PathLike | None, **options: Any) -> TableSource:
    if isinstance(run, Result):
        raise UsageError(f"pass the run or its name, {run.run!r}, and not a Result")
    if isinstance(run, Run):
        return TableSource(run, load_settings(config, **options).to_request())
    request = load_settings(config, runs=[run], **options).to_request()
    job, *other_jobs = select_jobs(request, Pool(), lambda done, total: None, paired=True)
    if other_jobs:
        raise UsageError(f"{run} contains several runs; name one, such as {job.directory.name}")
    return TableSource.from_job(job, request)


def _select_view(run: Run, name: str | None) -> View:
    if not run.has_envelopes:
        raise ConfclassError(f"{run.name} was read from a table, so it has no structure and no densities to draw")
    views = {"".join(run.structure.grid.axes[axis] for axis in view.axes): view for view in create_views(run.structure)}
    if name is None:
        padded_axes = {slab.axis for slab in run.structure.slabs}
        return min(views.values(), key=lambda view: len(padded_axes.intersection(view.axes)))
    if name not in views:
        raise UsageError(f"view must be one of {', '.join(views)} for {run.name}, not {name!r}")
    return views[name]


def _create_axes(count: int = 1) -> list[Axes]:
    from matplotlib import pyplot  # Selects a backend, which a caller with its own axes does not need.

    return list(pyplot.subplots(1, count, squeeze=False, sharey=True, layout="constrained")[1].flat)


def _add_legend(ax: Axes, handles: list[Artist]) -> None:
    """Add a legend below `ax`, where it hides no data."""
    below = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-36, units="points")
    unique_handles = list({handle.get_label(): handle for handle in handles}.values())
    options: dict[str, Any] = {"ncols": 2, "fontsize": "small", "frameon": False}
    ax.legend(handles=unique_handles, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, **options)
