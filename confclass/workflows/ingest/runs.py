"""Find the runs among a command's inputs, and process them so that one failure does not affect the others."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from confclass.core.errors import ConfclassError, UsageError
from confclass.core.options import Corrections
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.readers.base import Source
from confclass.readers.discovery import RunSearch, describe_formats, expand_glob
from confclass.readers.memory import MemoryReader
from confclass.store.directory import RunDirectory
from confclass.store.results import ResultsDirectory
from confclass.workflows.ingest.measure import FILE_OPEN_COST
from confclass.workflows.ingest.sources import FileSource, MemorySource, RunSource, detect_run_structure
from confclass.workflows.parallel import Pool, call_or_get_error
from confclass.workflows.request import Progress, Request

MAX_SEQUENTIAL_RUNS = 3  # More runs than this are distributed over the workers.
MAX_WORKER_IMBALANCE = 1.5  # A run with more than this multiple of one worker's work is split into batches.

type Outcome = Result | ConfclassError


def measure_source(source: RunSource) -> Run:
    """Run the first three steps of `classify.classify_source`."""
    inputs = source.read_inputs()
    structure = detect_run_structure(inputs)
    return source.measure_states(structure)


def measure_arrays(name: str, reader: MemoryReader, corrections: Corrections) -> Run:
    """Return the run `name` of the arrays in `reader`. Nothing is read from or written to the disk."""
    return measure_source(MemorySource(name, reader, corrections))


def ingest_source(source: FileSource) -> Result:
    """Bring the stored run of `source` up to date, and return its `ingest` table."""
    measure_source(source)
    return source.table


def ingest_inputs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `ingest` command: yield the table of each run among `request.inputs`, or its error."""
    sources, errors, notes = find_sources(request)
    yield from errors
    for outcome in process_sources(ingest_source, sources, pool, progress):
        if isinstance(outcome, Result):
            outcome.notes, notes = [*outcome.notes, *notes], []
        yield outcome


def find_sources(request: Request) -> tuple[list[FileSource], list[ConfclassError], list[str]]:
    """Return the runs among `request.inputs`, an error for each input that gives none, and notes on ignored files.

    An input without readable files may name an ingested run, or the directory from which one was read.
    """
    if not request.inputs:
        raise UsageError("nothing to read; give a PATH, or `inputs` in the config")
    results = ResultsDirectory(request.results)
    run_names = {
        name
        for name in request.inputs
        if not os.path.lexists(name) and not expand_glob(name) and results.find_runs(name)
    }
    paths = [path for path in request.inputs if path not in run_names]
    search = RunSearch(paths, request.reading, request.results, request.timestamp_ns)
    sources, errors = [], list(map(ConfclassError, search.errors))
    for files, directory in zip(search.sources, results.allocate_runs(search.sources), strict=True):
        if isinstance(directory, ConfclassError):
            errors.append(directory)
        else:
            sources.append(FileSource(files, directory, request))
    stored: dict[str, RunDirectory] = {}
    for name in [*sorted(run_names), *map(str, search.empty_directories)]:
        directories = results.find_runs(name) or results.find_runs(os.path.relpath(name))
        if not directories:
            errors.append(ConfclassError(f"{name}: nothing to read in it; {describe_formats()}"))
        stored |= {directory.name: directory for directory in directories}
    for source in sources:
        stored.pop(source.directory.name, None)
    stored_sources, stored_errors = create_stored_sources(list(stored.values()), request)
    return sources + stored_sources, errors + stored_errors, search.notes


def create_stored_sources(
    directories: Sequence[RunDirectory], request: Request
) -> tuple[list[FileSource], list[ConfclassError]]:
    """Return a source for each ingested run in `directories`, and the errors of those whose origin is unreadable."""
    sources, errors = [], []
    for directory in directories:
        location = call_or_get_error(RunDirectory.resolve_location, directory)
        if isinstance(location, ConfclassError):
            errors.append(prefix_error(directory, location))
        else:
            sources.append(FileSource(Source(*location), directory, request))
    return sources, errors


def process_sources[R](
    function: Callable[[FileSource], R], sources: Sequence[FileSource], pool: Pool, progress: Progress | None = None
) -> Iterator[R | ConfclassError]:
    """Yield `function(source)` for each of `sources` in order, or its error prefixed with the run's name.

    Workers take whole runs. A run that would keep one worker busy for too long is split into batches instead.
    """
    costs = [sum(size / 8 + FILE_OPEN_COST for size, _ in source.files.file_stats.values()) for source in sources]
    max_cost = MAX_WORKER_IMBALANCE * sum(costs) / pool.size
    is_split = [len(sources) <= MAX_SEQUENTIAL_RUNS or cost > max_cost for cost in costs]
    process = partial(process_source, function)
    whole_runs = pool.map(process, [source for source, split in zip(sources, is_split, strict=True) if not split], True)
    state_counts = [0, *accumulate(len(source.files.requested_keys) for source in sources)]

    def report_progress(end_count: int, done_count: int, pending_count: int) -> None:
        if progress and state_counts[-1]:
            progress(max(0, end_count - pending_count + done_count), state_counts[-1])

    for source, split, end_count in zip(sources, is_split, state_counts[1:], strict=True):
        if split:
            outcome = call_or_get_error(
                process, replace(source, pool=pool, progress=partial(report_progress, end_count))
            )
        else:
            outcome = next(whole_runs)
            report_progress(end_count, 0, 0)
        yield prefix_error(source.directory, outcome) if isinstance(outcome, ConfclassError) else outcome


def process_source[R](function: Callable[[FileSource], R], source: FileSource) -> R:
    """Return `function(source)`, retrying if it fails because another process has renamed the run."""
    while True:
        attempt = replace(source)  # A copy, whose plan and tables are freed afterwards.
        try:
            return function(attempt)
        except ConfclassError, OSError:
            if not source.directory.follow_rename():
                raise
        finally:
            attempt.cancel_early_batches()


def prefix_error(directory: RunDirectory, error: ConfclassError) -> ConfclassError:
    """Return `error` prefixed with the name of the run in `directory`."""
    return type(error)(f"{directory.name}: {error}")
