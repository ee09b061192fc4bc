"""Compute the study of some runs, and write its tables, figures and page. `study` and `report` share this."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from confclass.classifiers.base import CLASSIFY
from confclass.core.errors import ConfclassError, UsageError
from confclass.core.grid import Array
from confclass.core.result import Result, to_json, write_csv
from confclass.core.run import Run
from confclass.core.table import Columns
from confclass.dispersion.host_gaps import find_host_gaps
from confclass.readers.discovery import read_band_structure
from confclass.readers.tables import read_parameters
from confclass.reporting.study_tables import tabulate_ensemble, tabulate_study
from confclass.reporting.text.study import describe_preserved_study, describe_unmatched_rows
from confclass.store.directory import RunDirectory
from confclass.store.results import ResultsDirectory
from confclass.studies import ensemble
from confclass.studies.assemble import Study, assemble_study
from confclass.studies.ensemble import BinnedRun, Ensemble, Realization
from confclass.studies.runs import RunDescription, StudyRun, count_bands, summarize_run
from confclass.workflows.commands import cluster_run
from confclass.workflows.ingest.runs import MAX_SEQUENTIAL_RUNS, prefix_error
from confclass.workflows.jobs import open_run
from confclass.workflows.parallel import Pool
from confclass.workflows.properties import compute_properties
from confclass.workflows.request import Request

SETTINGS_FILE = "study-settings.json"
STUDY_OPTIONS = (
    *("by", "parameters", "ensemble", "bins", "kind", "freq", "parity"),
    *("a", "quality_factor", "accuracy", "bulk_log"),
)

type RunSource = Run | RunDirectory
type ParameterTable = dict[str, dict[str, str]]  # The parameters as text, by run name or directory.


class StudyResults(NamedTuple):
    """The table that `study` prints, and the table with one row for each run."""

    main: Result
    runs: Result


def compute_study_in_memory(runs: Sequence[Run], request: Request) -> Result:
    """Return the main table of the study of `runs`. Nothing is drawn or written."""
    if len({run.name for run in runs}) < len(runs):
        raise UsageError("the runs of a study need different names; pass a distinct `name` to `from_arrays`")
    errors: list[ConfclassError] = []
    outcome = _compute_study(runs, request, Pool(), errors)
    if errors or not outcome:
        raise errors[0]
    return next(iter(outcome[1].values()))


def write_study(
    directories: Sequence[RunDirectory], request: Request, pool: Pool, replace_existing: bool = True
) -> Iterator[StudyResults | ConfclassError]:
    """Yield the error of each run that cannot take part, then write and yield the study of the others.

    Without `replace_existing`, a stored study is replaced only if this one has all its runs and the same options.
    """
    errors: list[ConfclassError] = []
    try:
        outcome = _compute_study(directories, request, pool, errors)
    finally:
        yield from errors  # They may be the cause of an error of the study as a whole.
    if not outcome:
        return
    study, tables = outcome
    results, directory = StudyResults(*tables.values()), ResultsDirectory(request.results)
    options = request.to_settings()
    settings = {"runs": results.runs["run"].tolist(), "options": {name: options[name] for name in STUDY_OPTIONS}}
    stored = msgspec.json.decode(directory.read_study_file(SETTINGS_FILE) or b"null")
    if replace_existing or _is_superseded(stored, msgspec.json.decode(to_json(settings)), directory):
        files = _render_files(study, tables, request) | {SETTINGS_FILE: to_json(settings)}
        page_path, *_ = directory.write_study(files)
        results.main.summary.append(f"page: {page_path}; its directory has the tables and figures")
    else:
        results.main.notes.append(describe_preserved_study(directory.root / "study.html"))
    yield results


def _is_superseded(stored: dict[str, Any] | None, settings: dict[str, Any], directory: ResultsDirectory) -> bool:
    """Return whether a study with `settings` contains all of the stored one, whose settings may be unknown."""
    if stored is None:
        return directory.read_study_file("study.html") is None
    return stored["options"] == settings["options"] and set(stored["runs"]) <= set(settings["runs"])


def _compute_study(
    sources: Sequence[RunSource], request: Request, pool: Pool, errors: list[ConfclassError]
) -> tuple[Study | Ensemble, dict[str, Result]] | None:
    """Return the study and its tables, or None if every run fails. The error of each run is appended to `errors`."""
    display, table = request.display, _read_parameter_table(request)
    if display.bins and display.ensemble is None:
        raise UsageError(f"--bins {display.bins} sets the frequency bins of an ensemble, and needs --ensemble")

    def map_runs[T](function: Callable[[RunSource], T], selected: Sequence[RunSource]) -> Iterator[tuple[int, T]]:
        for index, outcome in enumerate(pool.map(function, selected, len(selected) > MAX_SEQUENTIAL_RUNS)):
            source = selected[index]
            if not isinstance(outcome, ConfclassError):
                yield index, outcome
            else:
                errors.append(outcome if isinstance(source, Run) else prefix_error(source, outcome))

    study: Study | Ensemble | None
    if display.ensemble is None:
        runs = [run for _, run in map_runs(partial(_summarize_run, request), sources)]
        if not runs:
            return None
        rows, unmatched_keys = _match_rows(table, runs, request)
        study = assemble_study(runs, rows, display)
        tables = tabulate_study(study)
    else:
        # The bins must be known before the first run is classified, so that no run's states are retained.
        realizations = dict(map_runs(partial(_describe_realization, request), sources))
        if not realizations:
            return None
        rows, unmatched_keys = _match_rows(table, list(realizations.values()), request)
        plan = ensemble.plan_ensemble(list(realizations.values()), rows, display)
        bin_run = partial(_bin_realization, request, plan.bin_edges)
        study = ensemble.average_realizations(plan, map_runs(bin_run, [sources[index] for index in realizations]))
        if study is None:
            return None
        tables = tabulate_ensemble(study)
    tables["study"].notes += describe_unmatched_rows(unmatched_keys)
    return study, tables


def _open_source(source: RunSource, request: Request) -> Run:
    return source if isinstance(source, Run) else open_run(source, request.drop_run_options()).run


def _label_table_run(source: RunSource, run: Run, request: Request) -> tuple[Columns, Columns]:
    """Return the columns per state and per band of a run without densities, from its stored MBC labels if any."""
    stored = None if isinstance(source, Run) else source.load_result("mbc", source.load_index())
    mbc_request = replace(request, paper=replace(request.paper, method="mbc"))
    bands = (stored[0] if stored else cluster_run(run, mbc_request, None)).columns
    return {name: bands[name][run.bands.band_index] for name in ("c", "kind")} | run.states.columns(), bands


def _summarize_run(request: Request, source: RunSource) -> StudyRun:
    run, display = _open_source(source, request), request.display
    if not run.has_envelopes:
        return summarize_run(run, *_label_table_run(source, run, request), None, {}, display)
    labelling = CLASSIFY.label(run, request.paper, None)
    properties = compute_properties(run, labelling, display.a, display.quality_factor)
    bands = run.bands.columns() | labelling.bands.columns()
    return summarize_run(run, properties.states, bands, properties.tails, properties.missing, display)


def _describe_realization(request: Request, source: RunSource) -> Realization:
    return ensemble.describe_realization(_open_source(source, request), request.display)


def _bin_realization(request: Request, bin_edges: Array, source: RunSource) -> BinnedRun:
    run, display = _open_source(source, request), request.display
    if run.has_envelopes:
        labelling = CLASSIFY.label(run, request.paper, None)
        states = run.states.columns() | labelling.states.columns()
        bands = run.bands.columns() | labelling.bands.columns()
    else:
        states, bands = _label_table_run(source, run, request)
    return ensemble.bin_states(run, states, bin_edges, display), count_bands(run.structure, bands, display)


def _read_parameter_table(request: Request) -> ParameterTable | None:
    source = request.display.parameters
    if source is None:
        return None
    if not isinstance(source, str):
        return {run: {name: str(value) for name, value in row.items()} for run, row in source.items()}
    path = Path(source).resolve()
    if path.parent == request.results.resolve() and ResultsDirectory(request.results).read_study_file(path.name):
        raise UsageError(f"--parameters {source} is a file that the study writes; copy the table to another name")
    return read_parameters(Path(source))


def _match_rows(
    table: ParameterTable | None, runs: Sequence[RunDescription], request: Request
) -> tuple[list[Mapping[str, str]] | None, list[str]]:
    """Return each run's row of `table`, and the keys of the other rows.

    A key is a run's name, or its directory relative to the working directory or to the table.
    """
    if table is None:
        return None, []
    source = request.display.parameters
    bases = ["", os.path.dirname(source)] if isinstance(source, str) else [""]
    by_path = {os.path.realpath(os.path.join(base, key)): key for base in bases for key in table}
    keys = [run.name if run.name in table else by_path.get(run.path and os.path.realpath(run.path)) for run in runs]
    if not any(keys):
        raise UsageError(
            f"the parameters name no run of this study: they have `{next(iter(table), '')}`, and it has "
            f"`{runs[0].name}`; give each run's name or directory"
        )
    matched_keys = set(keys)
    return [table[key] if key else {} for key in keys], [key for key in table if key not in matched_keys]


def _render_files(study: Study | Ensemble, tables: Mapping[str, Result], request: Request) -> dict[str, bytes]:
    """Return the contents of the study's files by name, the page first."""
    # These load Matplotlib and Jinja, which a study in memory does not need.
    from confclass.plotting.study import create_ensemble_figure, iter_study_figures
    from confclass.plotting.style import render_figure, use_figure_style
    from confclass.reporting.html.study_page import render_study_page

    display, files, pngs, gaps = request.display, dict[str, bytes](), dict[str, bytes](), {}
    if display.bulk_log:
        parities = study.table.parity if isinstance(study, Ensemble) else study.parities
        gaps = find_host_gaps(read_band_structure(Path(display.bulk_log))[0], parities, display.bulk_log)
    for stem, result in sorted(tables.items()):
        write_csv(stream := io.StringIO(), [result])
        files |= {f"{stem}.csv": stream.getvalue().encode(), f"{stem}.json": to_json(result.rows())}
    with use_figure_style():
        if isinstance(study, Ensemble):
            figures = iter([("ensemble", create_ensemble_figure(study, gaps))])
        else:
            figures = iter_study_figures(study, gaps)
        for name, figure in figures:
            stem = f"study-{name}" if pngs else "study"
            rendered = render_figure(figure, {"png", *display.figures})
            pngs[name] = rendered["png"]
            files |= {f"{stem}.{extension}": rendered[extension] for extension in display.figures}
    reported_names = {name for name in tables["study"]["run"] if (request.results / name / "report.html").exists()}
    return {"study.html": render_study_page(tables, pngs, reported_names).encode(), **files}
