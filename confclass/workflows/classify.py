"""The main job: read, detect, measure, classify, tabulate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from confclass.classifiers.base import CLASSIFY, METHODS
from confclass.core.columns import Column
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run
from confclass.core.table import Table
from confclass.readers.base import make_natural_sort_key
from confclass.reporting.text.findings import describe_size_error
from confclass.reporting.text.ingest import describe_scaling_reference
from confclass.store.results import ResultsDirectory
from confclass.workflows.ingest.runs import (
    MAX_SEQUENTIAL_RUNS,
    Outcome,
    create_stored_sources,
    find_sources,
    prefix_error,
    process_sources,
)
from confclass.workflows.ingest.sources import FileSource, MemorySource, RunSource, detect_run_structure
from confclass.workflows.jobs import Job, find_references, run_until_current
from confclass.workflows.parallel import Pool
from confclass.workflows.properties import tabulate_labels
from confclass.workflows.request import Progress, Request
from confclass.workflows.stored_run import StoredRun


def classify_source(source: RunSource, request: Request) -> Result:
    """Label the bands of one run, from files or from arrays. The first three steps skip what is cached."""
    inputs = source.read_inputs()
    structure = detect_run_structure(inputs)
    run = source.measure_states(structure)
    labelling = CLASSIFY.label(run, request.paper, None)
    return tabulate_labels(run, CLASSIFY, labelling, request.display)


@dataclass(frozen=True)
class CrossCheck(Table):
    """The column that compares the labels with those of a second method."""

    c_scale: Annotated[Array, Column("", "The class by direct scaling against a smaller run of the same structure")]


class LabelledRun(NamedTuple):
    """A stored run's labels, before the cross-check that needs the other runs of the command."""

    job: Job
    result: Result
    fingerprint: str  # Of the index that was labelled.


def classify_run(run: Run, request: Request, reference: Run | None) -> Result:
    """Label a measured `run`, and cross-check the labels against the smaller run `reference`, if any."""
    result = classify_source(MemorySource.from_run(run, request.corrections), request)
    return _add_cross_checks(result, run, request, reference)


def classify_inputs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `classify` command: yield the labels of each run among `request.inputs`, or of all ingested runs."""
    results, notes = ResultsDirectory(request.results), list[str]()
    if request.inputs or not results.list_runs():
        sources, errors, notes = find_sources(request)
    else:
        sources, errors = create_stored_sources(results.select_runs(request.runs), request)
    yield from errors
    sources.sort(key=lambda source: make_natural_sort_key(source.directory.name))
    runs = []
    for outcome in process_sources(_classify_files, sources, pool, progress):
        if isinstance(outcome, ConfclassError):
            yield outcome
        else:
            runs.append(outcome._replace(job=outcome.job._replace(notes=(*outcome.job.notes, *notes))))
            notes = []
    references = find_references([run.job.directory for run in runs], request, pool)
    runs = [run._replace(job=run.job._replace(reference=other)) for run, other in zip(runs, references, strict=True)]
    saved = pool.map(partial(_check_and_save, request), runs, len(runs) > MAX_SEQUENTIAL_RUNS)
    for run, result in zip(runs, saved, strict=True):
        yield prefix_error(run.job.directory, result) if isinstance(result, ConfclassError) else result


def _classify_files(source: FileSource) -> LabelledRun:
    result = classify_source(source, source.request)
    return LabelledRun(Job(source.directory, None, tuple(source.table.notes)), result, source.stored.index.fingerprint)


def _check_and_save(request: Request, labelled: LabelledRun) -> Result:
    def complete_result(stored: StoredRun) -> Result:
        reference = labelled.job.open_reference(request)
        if stored.index.fingerprint != labelled.fingerprint:  # A concurrent ingest has changed the run.
            return classify_run(stored.run, request.drop_run_options(), reference)
        return _add_cross_checks(replace(labelled.result, run=stored.run.name), stored.run, request, reference)

    return run_until_current(complete_result, request, True, labelled.job)


def _add_cross_checks(labels: Result, run: Run, request: Request, reference: Run | None) -> Result:
    """Return `labels` with the warning on the supercell's size and, for a table of bands, the `c_scale` column."""
    result, display = replace(labels), request.display
    advice = "`confclass study` suggests a size"
    result.summary = labels.summary + describe_size_error(
        labels["freq"], labels["freq_error"], display.accuracy, advice
    )
    if display.per_state:
        return result
    c_scale = np.full(len(result), None)
    if reference:
        try:
            c_scale = METHODS["scale"].label(run, request.paper, reference).bands.c
        except ConfclassError as error:
            result.notes = [*labels.notes, f"no cross-check by scaling: {error}"]
        else:
            result.summary.append(describe_scaling_reference(reference.name))
            result.details = labels.details | {"reference": reference.name}
    result.columns = labels.columns | CrossCheck(c_scale).columns()
    result.specs = {**labels.specs, **collect_column_specs(CrossCheck)}
    return result
