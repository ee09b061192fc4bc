"""Apply a task to ingested runs: bring them up to date, pair them with references, and store the results."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from math import prod
from typing import NamedTuple

from confclass.core.errors import ConfclassError, UsageError
from confclass.core.grid import Array
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.geometry import pairing
from confclass.readers.base import Source
from confclass.store.cache import compute_cache_keys
from confclass.store.directory import RunDirectory
from confclass.store.results import ResultsDirectory
from confclass.workflows.ingest.runs import (
    MAX_SEQUENTIAL_RUNS,
    Outcome,
    create_stored_sources,
    find_sources,
    ingest_source,
    prefix_error,
    process_source,
    process_sources,
)
from confclass.workflows.ingest.sources import FileSource
from confclass.workflows.parallel import Pool, call_or_get_error
from confclass.workflows.request import Progress, Request
from confclass.workflows.stored_run import StoredRun, is_up_to_date

type Task = Callable[[Run, Request, Run | None], Result]  # The last argument is a smaller run of the same structure.


class Job(NamedTuple):
    """A run to work on."""

    directory: RunDirectory
    reference: RunDirectory | None = None  # A smaller run of the same structure.
    notes: tuple[str, ...] = ()  # From the ingest that brought the run up to date.

    def open_reference(self, request: Request) -> Run | None:
        """Return the reference run, if there is one."""
        return open_run(self.reference, request.drop_run_options()).run if self.reference else None


def open_run(directory: RunDirectory, request: Request) -> StoredRun:
    """Return the run in `directory`, ingested again first if its files, its options or the code have changed."""
    if not is_up_to_date(directory, request):
        process_source(ingest_source, FileSource(Source(*directory.resolve_location()), directory, request))
    return StoredRun(directory, directory.load_index(), request.timestamp_ns)


def select_jobs(request: Request, pool: Pool, progress: Progress, paired: bool = False) -> list[Job]:
    """Return the up-to-date jobs of `request.runs`, or of all ingested runs. A path that is new is ingested first."""
    results = ResultsDirectory(request.results)
    new_paths = [
        name for name in request.runs if os.path.exists(name) and not results.find_runs(name, follow_moves=False)
    ]
    stored_names = list(filterfalse(set(new_paths).__contains__, request.runs))
    selected = results.select_runs(stored_names) if stored_names or not new_paths else []
    jobs = {directory.name: Job(directory) for directory in selected}
    if new_paths:
        sources, errors, notes = find_sources(replace(request, inputs=tuple(new_paths)))
        if errors:
            raise ConfclassError("\n".join(map(str, errors)))
        for source, outcome in zip(sources, process_sources(ingest_source, sources, pool, progress), strict=True):
            jobs[source.directory.name] = Job(source.directory)  # If it failed, it does so again when it is opened.
            if isinstance(outcome, Result):
                jobs[source.directory.name], notes = Job(source.directory, None, (*outcome.notes, *notes)), []
    refreshed = create_jobs([job.directory for job in jobs.values()], request, paired, pool)
    return [job._replace(notes=job.notes + first.notes) for job, first in zip(refreshed, jobs.values(), strict=True)]


def create_jobs(
    directories: Sequence[RunDirectory], request: Request, paired: bool, pool: Pool | None = None
) -> list[Job]:
    """Bring the runs in `directories` up to date, and return their jobs. A run that fails does so again when opened.

    If `paired`, each has a reference: `request.reference`, or else the smallest run of the same structure.
    """
    outcomes = _refresh_runs(directories, request, pool)
    references = find_references(directories, request, pool) if paired else [None] * len(directories)
    notes = {name: tuple(outcome.notes) for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    return [
        Job(directory, reference, notes.get(directory.name, ()))
        for directory, reference in zip(directories, references, strict=True)
    ]


def find_references(
    directories: Sequence[RunDirectory], request: Request, pool: Pool | None
) -> list[RunDirectory | None]:
    """Return the reference of each run: `request.reference`, or else the smallest run of the same structure."""
    if not directories:
        return []
    if not request.reference:
        smaller_runs = find_smaller_runs(directories, request, pool)
        return [next(iter(smaller_runs[directory.name]), None) for directory in directories]
    reference, *others = ResultsDirectory(request.results).select_runs([request.reference])
    if others:
        raise UsageError(f"--reference {request.reference} holds several runs; name one, such as {reference.name}")
    _refresh_runs([reference], request.drop_run_options(), pool)
    return [None if directory.name == reference.name else reference for directory in directories]


def find_smaller_runs(
    directories: Sequence[RunDirectory], request: Request, pool: Pool | None
) -> dict[str, list[RunDirectory]]:
    """Return, by run name, the smaller runs of the same structure, brought up to date and smallest first."""
    names, checked, failed = [directory.name for directory in directories], set[str](), set[str]()
    while True:
        geometries = {
            name: geometry for name, geometry in load_geometries(request, names).items() if name not in failed
        }
        matches = pairing.find_smaller_runs(geometries, names)
        unchecked = sorted({other for others in matches.values() for other in others} - checked)
        checked.update(unchecked)
        outcomes = _refresh_runs(
            [RunDirectory(request.results / name) for name in unchecked], request.drop_run_options(), pool
        )
        if not outcomes:
            return {name: [RunDirectory(request.results / other) for other in matches.get(name, [])] for name in names}
        failed |= {name for name, outcome in outcomes.items() if isinstance(outcome, ConfclassError)}


def _refresh_runs(directories: Sequence[RunDirectory], request: Request, pool: Pool | None) -> dict[str, Outcome]:
    """Ingest the outdated runs among `directories` again, and return their outcomes without the rows, by name."""
    check = partial(is_up_to_date, request=request)
    outdated = [directory for directory in directories if call_or_get_error(check, directory) is not True]
    sources, _ = create_stored_sources(outdated, request)
    outcomes = process_sources(ingest_source, sources, pool or Pool())
    return {
        source.directory.name: replace(outcome, columns={}) if isinstance(outcome, Result) else outcome
        for source, outcome in zip(sources, outcomes, strict=True)
    }


def load_geometries(request: Request, names: Collection[str]) -> dict[str, pairing.RunGeometry]:
    """Return, by name, the geometries of the readable runs among which `names` may have references.

    A structure from another detector is refreshed, which may read the run again, only if it could be a reference.
    """
    metadata = {}
    for directory in ResultsDirectory(request.results).list_runs():
        with suppress(ConfclassError, OSError):  # The run reports its error when it is opened.
            metadata[directory.name] = directory, *directory.load_metadata()
    max_cell_count = max((prod(metadata[name][1].structure.cells) for name in names if name in metadata), default=0)
    geometries = {}
    for name, (directory, header, parities) in metadata.items():
        with suppress(ConfclassError, OSError):
            if header.keys.geometry != compute_cache_keys("", header.corrections).geometry:
                if prod(header.structure.cells) >= max_cell_count:
                    continue
                header = open_run(directory, request.drop_run_options()).index.header
            load_medium = partial(_load_scalar_medium, directory, header.keys.measurement)
            k_vectors = frozenset(point.vector for point in header.spectrum)
            geometries[name] = pairing.RunGeometry(header.structure, parities, k_vectors, load_medium)
    return geometries


def _load_scalar_medium(directory: RunDirectory, measurement_key: str) -> Array | None:
    medium = directory.store.load_medium(measurement_key)
    return None if medium is None else medium.scalar


def apply_task(task: Task, jobs: Sequence[Job], request: Request, pool: Pool, save: bool = True) -> Iterator[Outcome]:
    """Yield the result of `task` for each of `jobs`, or its error. With `save`, each result is stored."""
    outcomes = pool.map(partial(_run_job, task, request, save), jobs, len(jobs) > MAX_SEQUENTIAL_RUNS)
    for job, outcome in zip(jobs, outcomes, strict=True):
        yield prefix_error(job.directory, outcome) if isinstance(outcome, ConfclassError) else outcome


def _run_job(task: Task, request: Request, save: bool, job: Job) -> Result:
    return run_until_current(lambda stored: task(stored.run, request, job.open_reference(request)), request, save, job)


def run_until_current(compute: Callable[[StoredRun], Result], request: Request, save: bool, job: Job) -> Result:
    """Return `compute(stored_run)`, repeated if a concurrent ingest changes or renames the run meanwhile."""
    open_request = request
    while True:
        try:
            stored, open_request = open_run(job.directory, open_request), request.drop_run_options()
            result = compute(stored)
            result.notes = list(dict.fromkeys([*job.notes, *result.notes, *stored.notes]))
            if save:
                job.directory.save_result(result, request.to_settings(), stored.index)
            if stored.is_current():
                return result
        except ConfclassError, OSError:
            if not job.directory.follow_rename():
                raise
