"""The `modes` command, and the perfect crystal's bands for a band diagram."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from confclass.classifiers.base import CLASSIFY
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run
from confclass.dispersion.continuum import BulkBands
from confclass.dispersion.host_gaps import find_host_gaps
from confclass.dispersion.segments import SegmentTable, add_slow_light, find_segments, tabulate_segments
from confclass.readers.discovery import read_band_structure
from confclass.reporting.tables import convert_spec_units
from confclass.reporting.text.modes import COARSE_PATH_NOTE, MISSING_K_VECTORS_NOTE, describe_modes
from confclass.reporting.text.optics import format_point_groups
from confclass.workflows.jobs import Outcome, apply_task, select_jobs
from confclass.workflows.parallel import Pool
from confclass.workflows.properties import compute_properties
from confclass.workflows.request import Progress, Request


def track_runs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `modes` command."""
    return apply_task(track_run, select_jobs(request, pool, progress), request, pool)


def track_run(run: Run, request: Request, reference: Run | None) -> Result:
    """Return one row for each k-range over which a mode of `run` keeps one class. `reference` is unused."""
    properties = compute_properties(run, CLASSIFY.label(run, request.paper, None), request.display.a)
    states, dispersion, notes = properties.states, properties.dispersion, list(properties.notes)
    segments = add_slow_light(run, states, dispersion, find_segments(states, dispersion), request.display.group_index)
    summary = [run.structure.summary(), *describe_modes(states, dispersion, segments), *format_point_groups(run)]
    if not all(path.has_vectors for path in dispersion.paths.values()):
        notes.append(MISSING_K_VECTORS_NOTE)
    elif run.optical and len(run) > len(run.bands) and np.isnan(dispersion.table.group_index).all():
        notes.append(COARSE_PATH_NOTE)
    columns = tabulate_segments(states, dispersion, segments).columns()
    specs = convert_spec_units(collect_column_specs(SegmentTable), run.units)
    return Result(run.name, "modes", columns, summary, notes=notes, specs=specs)


def read_bulk_bands(run: Run, log_path: str | None) -> BulkBands:
    """Return the band structure of the perfect crystal in the log `log_path`, or an empty one."""
    if not log_path:
        return BulkBands([], np.zeros((0, 3)), {})
    k_points, lattice = read_band_structure(Path(log_path))
    return BulkBands(k_points, lattice, find_host_gaps(k_points, run.bands.parity, log_path))
