"""The `report` command: collect each run's tables, and write its figures and its page."""

import gc
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from confclass.classifiers.base import CROSS_CHECK_METHODS
from confclass.classifiers.decay.explanation import iter_curves, iter_evidence
from confclass.core.errors import ConfclassError
from confclass.core.result import Result, write_csv
from confclass.core.run import Run
from confclass.plotting.style import PREVIEW_FORMAT, render_figure, use_figure_style
from confclass.reporting.html.page import (
    FIGURE_CAPTIONS,
    PageContent,
    encode_details,
    render_page,
    select_detailed_rows,
)
from confclass.reporting.text.report import describe_confidence, describe_page_findings
from confclass.store.directory import RunDirectory
from confclass.store.files import OutputDirectory
from confclass.store.location import sanitize_name
from confclass.workflows.jobs import Job, Outcome, create_jobs, find_smaller_runs, prefix_error, select_jobs
from confclass.workflows.parallel import Pool
from confclass.workflows.report.figures import FigureFactory, iter_figures
from confclass.workflows.report.report_data import MainAnalysis, TableSource, tabulate_evidence
from confclass.workflows.report.states import iter_pictures, select_band_states
from confclass.workflows.request import Progress, Request
from confclass.workflows.study_runs import StudyResults, write_study


class Report(NamedTuple):
    """The output of `report` for one run, before it is written."""

    files: dict[str, bytes]  # By path relative to the run's directory; the page is last.
    figure_names: list[str]
    tables: list[Result]  # Those that the page draws on, with the main table of bands first.
    notes: list[str]


def report_runs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """Write the report of each selected run and, for several runs, their study."""
    jobs, reported = select_jobs(request, pool, progress), []
    for job, outcome in zip(jobs, write_reports([job.directory for job in jobs], request, pool), strict=True):
        if isinstance(outcome, Result):
            reported.append(job.directory)
            outcome.notes = list(dict.fromkeys([*job.notes, *outcome.notes]))
        yield outcome
    if len(reported) > 1:
        for study in write_study(reported, request, pool, replace_existing=False):
            yield study.runs if isinstance(study, StudyResults) else study


def write_reports(directories: Sequence[RunDirectory], request: Request, pool: Pool) -> Iterator[Outcome]:
    """Yield the outcome of each run's report. The workers share the runs or, if there is only one, its figures."""
    jobs = create_jobs(directories, request, paired=True, pool=pool)
    smaller_runs = find_smaller_runs(directories, request, pool)
    write = partial(_write_stored_report, request, pool if len(jobs) == 1 else Pool())
    outcomes = pool.map(write, [(job, smaller_runs[job.directory.name]) for job in jobs], True)
    for job, outcome in zip(jobs, outcomes, strict=True):
        yield prefix_error(job.directory, outcome) if isinstance(outcome, ConfclassError) else outcome


def report_run_in_memory(run: Run, request: Request, reference: Run | None) -> Result:
    """Write the figures, the page and the page's tables of `run` into the results directory, under its name."""
    directory = OutputDirectory(request.results / sanitize_name(run.name))
    if (directory.path / "run.json").exists():
        raise ConfclassError(f"{directory.path} holds an ingested run; give the run in memory another `name`")
    smaller = [TableSource(reference, request)] if reference else []
    report = _create_report(TableSource(run, request, reference=reference), smaller, Pool())
    files = {}
    for table in report.tables:
        write_csv(text := io.StringIO(), [table])
        files[f"{table.method}.csv"] = text.getvalue().encode()
    files |= report.files
    directory.path.mkdir(parents=True, exist_ok=True)
    directory.check_writable(files)
    return _tabulate_files(report, [directory.write_file(name, content) for name, content in files.items()])


def _write_stored_report(request: Request, pool: Pool, work: tuple[Job, list[RunDirectory]]) -> Result:
    job, smaller_directories = work
    while True:
        source = TableSource.from_job(job, request)
        request = request.drop_run_options()
        smaller = [
            TableSource.from_job(Job(path, None), replace(request, reference=None)) for path in smaller_directories
        ]
        report = _create_report(source, smaller, pool)
        job.directory.check_writable(report.files)
        paths = [job.directory.write_file(name, content) for name, content in report.files.items()]
        gc.collect()  # Figures contain reference cycles, and would accumulate over the runs of a batch.
        # Repeat if a concurrent ingest has changed the run, so that an older page does not pass for the current one.
        if source.stored and source.stored.is_current():
            return _tabulate_files(report, paths)


def _tabulate_files(report: Report, paths: Sequence[Path]) -> Result:
    main_table, page_path = report.tables[0], paths[-1]
    figures = f"figures in {page_path.parent / 'figures'}: {', '.join(report.figure_names)}"
    summary = [*main_table.summary, f"report: {page_path}", figures]
    return Result(
        main_table.run, "report", {"file": np.array(list(map(str, paths)), object)}, summary, notes=report.notes
    )


def _create_report(source: TableSource, smaller: Sequence[TableSource], pool: Pool) -> Report:
    """Return the report of the run of `source`. `smaller` gives its smaller supercells in ascending order."""
    display = source.request.display
    tasks: list[Callable[[], Any]] = [source.analyze_run, source.get_cross_checks, source.get_sweep]
    tasks += [task for other in smaller for task in (other.get_main_labels, other.get_sweep)]
    main, cross_checks, sweep, *smaller_tables = _run_tasks(pool, tasks)
    methods = {source.main_method.title: main.bands, **cross_checks}
    sizes = [*zip((other.run.structure for other in smaller), smaller_tables[::2], smaller_tables[1::2], strict=True)]

    if display.bands or display.mode or display.field:  # A default report never reads the solver's files.
        source = source.complete_pictures(main.drawn_rows.values())
    run = source.run
    figures = iter_figures(run, main, methods, [*sizes, (run.structure, main.bands, sweep)])
    factories = {name: factory for name, factory in figures if display.figures or name in FIGURE_CAPTIONS}
    tasks = [partial(_render_factory, factory, {PREVIEW_FORMAT, *display.figures}) for factory in factories.values()]
    (details, evidence), *outputs = _run_tasks(pool, [partial(_compute_details, source, main), *tasks])
    rendered = {name: files for name, files in zip(factories, outputs, strict=True) if files}

    tables = {table.method: table for table in (*methods.values(), main.table, sweep, *evidence)}
    notes = [*describe_confidence(main.table.columns), *(source.stored.notes if source.stored else ())]
    watched_tables = dict.fromkeys([*tables, *(method.name for method in CROSS_CHECK_METHODS)])
    findings = describe_page_findings(run, main.table.columns, main.diagram)
    initial_row = next(iter(main.drawn_rows.values()), None)
    content = PageContent(
        main.table, methods, watched_tables, findings, notes, main.diagram, initial_row, main.freq_range
    )
    files = {f"figures/{name}.{suffix}": rendered[name][suffix] for name in rendered for suffix in display.figures}
    files["report.html"] = render_page(run, content, details, {n: f[PREVIEW_FORMAT] for n, f in rendered.items()})
    return Report(files, list(rendered), list(tables.values()), notes)


def _run_tasks(pool: Pool, tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    """Yield the value of each of `tasks` in order, and raise the first error."""
    for outcome in pool.map(call, tasks, True):
        if isinstance(outcome, ConfclassError):
            raise outcome
        yield outcome


def _compute_details(source: TableSource, main: MainAnalysis) -> tuple[dict[str, Any], list[Result]]:
    """Return the data of the page's detail panel, and the stored table `evidence` if the run has densities."""
    if not (main.analysis and main.diagram):
        return {}, []
    run, states = source.run, main.diagram.states
    rows = select_detailed_rows(states, select_band_states(run, states))
    evidence = list(iter_evidence(run, main.analysis, rows))
    decay = (iter_curves(run, main.analysis, np.array([row])) for row in rows)
    details = encode_details(run, states, rows, iter_pictures(run, rows.tolist()), decay, evidence)
    return details, [source.save_result(tabulate_evidence(run, rows, evidence), main.request)]


def _render_factory(factory: FigureFactory, formats: Collection[str]) -> dict[str, bytes]:
    with use_figure_style():
        figure = factory()
    return render_figure(figure, formats) if figure else {}
