"""List the figures of a run's report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from confclass.classifiers.decay.explanation import iter_curves
from confclass.classifiers.paper.sweep import compute_trend
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.plotting import bands, clusters, dispersion, supercell
from confclass.reporting.text.report import format_state_title
from confclass.workflows.report.report_data import MainAnalysis
from confclass.workflows.report.states import load_picture

type FigureFactory = Callable[[], Figure | None]  # Returns None if there is nothing to draw.


def iter_figures(
    run: Run, main: MainAnalysis, methods: Mapping[str, Result], sizes: Sequence[tuple[Structure, Result, Result]]
) -> Iterator[tuple[str, FigureFactory]]:
    """Yield the name and the factory of each figure, the slowest first. A factory can be sent to a worker.

    Args:
        run: The run.
        main: The output of its main method.
        methods: The table of bands of each method, by title, with the main method first.
        sizes: The structure, main labels and `cvi-sweep` table of each smaller run in ascending order, and of `run`.
    """
    display, diagram, gaps, freq_range = main.request.display, main.diagram, main.gaps, main.freq_range
    if diagram and main.analysis:
        yield "structure", partial(supercell.create_structure_figure, run)
        for name, row in main.drawn_rows.items():
            title, picture = format_state_title(run, diagram.states, row), load_picture(run, row, display.field)
            decay = list(iter_curves(run, main.analysis, np.array([row])))
            yield name, partial(supercell.create_field_figure, run, title, picture, decay, display.field)
    if diagram and diagram.continua:
        yield "bands", partial(dispersion.create_dispersion_figure, run, diagram, display.a, freq_range, display.mode)
        yield "group-index", partial(dispersion.create_group_index_figure, run, diagram, freq_range, display.mode)
    else:
        yield "bands", partial(bands.create_methods_figure, run, {next(iter(methods)): main.bands}, gaps, freq_range)
    yield "methods", partial(bands.create_methods_figure, run, methods, gaps, freq_range)
    yield "plane", partial(clusters.create_plane_figure, run, methods)
    structures, labels, sweeps = zip(*sizes, strict=True)
    if len(sweeps[-1]):
        yield "indices-k", partial(clusters.create_sweep_figure, sweeps[-1])
    if len(sizes) > 1:
        yield "indices-n", partial(clusters.create_trend_figure, run.name, compute_trend(sweeps, structures))
        yield "sizes", partial(clusters.create_sizes_figure, run.name, list(zip(structures, labels, strict=True)))
    yield "silhouette", partial(clusters.create_silhouette_figure, run, methods)
