"""The commands as functions.

Each keyword argument is the config key of the same name (docs/config.md). It accepts a Python value or the text of the
flag. None means not set: the value then comes from the YAML file `config`, or is the default. Several runs or
paths can be separate arguments or one list.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Unpack

from confclass.api.keywords import (
    Bounds,
    ClusterKeywords,
    Numbers,
    PathLike,
    RunKeywords,
    RunLike,
    Runs,
    Section,
    SweepKeywords,
    Words,
    expand_keywords,
)
from confclass.config import Settings, load_settings
from confclass.core.errors import ConfclassError, RunsFailed, UsageError
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.reporting.tables import filter_result
from confclass.workflows.classify import classify_inputs, classify_run
from confclass.workflows.commands import (
    cluster_run,
    cluster_runs,
    explain_runs,
    scale_run,
    scale_runs,
    sweep_run,
    sweep_runs,
)
from confclass.workflows.explain import explain as explain_run
from confclass.workflows.ingest.runs import ingest_inputs
from confclass.workflows.jobs import Outcome, Task
from confclass.workflows.modes import track_run, track_runs
from confclass.workflows.parallel import Pool, open_pool
from confclass.workflows.request import Progress, Request

type Command = Callable[[Request, Pool, Progress], Iterator[Outcome]]


@expand_keywords
def ingest(*paths: PathLike | Sequence[PathLike], **shared: Unpack[RunKeywords]) -> list[Result]:
    """Detect the structure, measure every state and store the values. Return one table of states per run.

    Args:
        paths: Files, directories, glob patterns or files that list paths.
    """
    options = _collect_options({"inputs": _flatten_runs(paths) or None, "shared": shared})
    if _get_memory_runs(paths):
        raise UsageError("a run in memory is measured already; pass it to `classify`")
    return _execute_command(ingest_inputs, load_settings(**options))


@expand_keywords
def classify(
    *runs: Runs,
    per_state: bool | None = None,
    kind: Words | None = None,
    freq: Bounds | None = None,
    a: str | None = None,
    quality_factor: float | None = None,
    accuracy: float | None = None,
    reference: RunLike | None = None,
    matching: str | None = None,
    **shared: Unpack[RunKeywords],
) -> list[Result]:
    """Label every band with a class and a confidence. Return one table per run.

    Args:
        runs: Paths as for `ingest`, names of ingested runs, or runs in memory. By default, all ingested runs.
        per_state: Return one row per band and k-point instead of one per band.
        kind: Keep only these of point, line, plane and extended.
        freq: Keep only rows that overlap this frequency range, such as "0.25:0.3".
        a: The solver's length unit, such as "420nm". It adds columns in physical units.
        quality_factor: Q for the Purcell factor of states whose solver gives none.
    """
    return _apply_command(classify_inputs, classify_run, locals(), key="inputs")


@expand_keywords
def modes(
    *runs: Runs,
    kind: Words | None = None,
    freq: Bounds | None = None,
    a: str | None = None,
    group_index: float | None = None,
    **shared: Unpack[RunKeywords],
) -> list[Result]:
    """Track each mode along the k-path. Return one table per run, with a row per segment of constant kind.

    Args:
        runs: Names or directories of ingested runs, or runs in memory. By default, all ingested runs.
        kind: Keep only these of point, line, plane and extended.
        freq: Keep only rows that overlap this frequency range, such as "0.25:0.3".
        a: The solver's length unit, such as "420nm". It adds columns in physical units.
        group_index: The centre of the slow-light window.
    """
    return _apply_command(track_runs, track_run, locals())


@expand_keywords
def scale(
    *runs: Runs, reference: RunLike | None = None, matching: str | None = None, **shared: Unpack[RunKeywords]
) -> list[Result]:
    """Label bands by direct scaling against a smaller supercell. Return one table per run.

    Args:
        runs: Names or directories of ingested runs, or runs in memory. By default, all ingested runs.
        reference: The smaller run of the same structure. By default, the smallest one ingested.
        matching: How bands are paired: "pattern" or "frequency".
    """
    return _apply_command(scale_runs, scale_run, locals())


@expand_keywords
def cluster(*runs: Runs, method: str | None = None, **shared: Unpack[ClusterKeywords]) -> list[Result]:
    """Label bands by clustering their relative energies and mode volumes. Return one table per run.

    Args:
        runs: Names or directories of ingested runs, or runs in memory. By default, all ingested runs.
        method: "mbc" (the default), "kmeans" or "decay".
        c: The classes, such as (0, 2, 3), or "auto", "scale" or "cvi".
        k: The number of clusters of k-means, or "auto".
    """
    return _apply_command(cluster_runs, cluster_run, locals())


@expand_keywords
def cvi_sweep(
    *runs: Runs, method: str | None = None, max_k: int | None = None, **shared: Unpack[SweepKeywords]
) -> list[Result]:
    """Compute the cluster validity indices. Return one table per run.

    Args:
        runs: Names or directories of ingested runs, or runs in memory. By default, all ingested runs.
        method: "kmeans" (the default) for a row per K, or "mbc" for a row per set of classes.
        max_k: The largest K.
    """
    return _apply_command(sweep_runs, sweep_run, locals())


@expand_keywords
def explain(
    run: RunLike,
    band: int,
    *,
    parity: str | None = None,
    a: str | None = None,
    quality_factor: float | None = None,
    **shared: Unpack[ClusterKeywords],
) -> Result:
    """Return the evidence for the label of one band, and the labels of the other methods.

    Args:
        run: The name or directory of an ingested run, or a run in memory.
        band: The solver's band number.
        parity: The polarisation, if the run has several.
    """
    options = {"bands": [band], "parity": parity, "a": a, "quality_factor": quality_factor}
    result, *other_results = _apply_command(explain_runs, explain_run, {"runs": [run], "shared": shared} | options)
    if other_results:
        raise UsageError(f"{run} contains several runs; name one, such as {result.run}")
    return result


@expand_keywords
def report(
    *runs: Runs,
    bands: Numbers | None = None,
    mode: Numbers | None = None,
    field: str | None = None,
    freq: Bounds | None = None,
    parity: str | None = None,
    a: str | None = None,
    quality_factor: float | None = None,
    group_index: float | None = None,
    bulk_log: PathLike | None = None,
    figures: Words | None = None,
    by: Words | None = None,
    ensemble: str | None = None,
    bins: int | None = None,
    parameters: PathLike | Mapping[str, Section] | None = None,
    accuracy: float | None = None,
    kind: Words | None = None,
    max_k: int | None = None,
    **shared: Unpack[ClusterKeywords],
) -> list[Result]:
    """Write the figures and the HTML report of each run. For several runs, the last result is their study.

    Args:
        runs: Names or directories of ingested runs, or runs in memory. By default, all ingested runs.
        bands: The bands whose density is drawn.
        mode: The modes to draw.
        field: The signed field component to draw, such as "Hz".
        freq: Keep only rows that overlap this frequency range, such as "0.25:0.3".
    """
    arguments = locals()
    from confclass.workflows.report.write import report_run_in_memory, report_runs  # Loads Matplotlib.

    return _apply_command(report_runs, report_run_in_memory, arguments)


@expand_keywords
def study(
    *runs: Runs,
    by: Words | None = None,
    ensemble: str | None = None,
    bins: int | None = None,
    parameters: PathLike | Mapping[str, Section] | None = None,
    accuracy: float | None = None,
    kind: Words | None = None,
    freq: Bounds | None = None,
    parity: str | None = None,
    a: str | None = None,
    quality_factor: float | None = None,
    reports: bool | None = None,
    bulk_log: PathLike | None = None,
    figures: Words | None = None,
    **shared: Unpack[RunKeywords],
) -> list[Result]:
    """Track the confined modes across runs, or average over an ensemble. Return a list of one table.

    Args:
        runs: Names or directories of ingested runs, or runs in memory. By default, all ingested runs.
        by: The one or two parameters that order the runs. By default, those that vary.
        ensemble: The parameter that numbers the realisations of a disorder ensemble.
        parameters: The path of a table, or the parameter values by run name.
    """
    options = _collect_options(locals())
    from confclass.workflows.study import study as study_runs  # Loads Matplotlib.
    from confclass.workflows.study_runs import compute_study_in_memory

    memory_runs = _get_memory_runs(runs)
    if memory_runs:
        return [compute_study_in_memory(memory_runs, load_settings(**options).to_request())]
    options = {"runs": _flatten_runs(runs) or None} | options
    return _execute_command(study_runs, load_settings(**options))


def _apply_command(command: Command, task: Task, arguments: dict[str, Any], key: str = "runs") -> list[Result]:
    """Apply `task` to each run in memory, or else execute `command` with the runs as the option `key`.

    `arguments` are the `locals()` of an API function.
    """
    runs, options = _flatten_runs(arguments["runs"]), _collect_options(arguments)
    reference = options.pop("reference") if isinstance(options.get("reference"), Run) else None
    memory_runs = _get_memory_runs(runs)
    if (reference and not memory_runs) or (memory_runs and options.get("reference")):
        raise UsageError("`reference` must be in memory if and only if the runs are")
    if not memory_runs:
        options = {key: runs or None} | options
        return _execute_command(command, load_settings(**options))
    request = load_settings(**options).to_request()
    return [filter_result(task(run, request, reference), request.display) for run in memory_runs]


def _execute_command(command: Command, settings: Settings) -> list[Result]:
    request = settings.to_request()
    with open_pool(settings.jobs, settings.mpi) as pool:
        outcomes = list(command(request, pool, lambda done_count, total_count: None)) if pool else []
    results = [filter_result(outcome, request.display) for outcome in outcomes if isinstance(outcome, Result)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, ConfclassError)]
    if errors:
        raise RunsFailed(errors, results)
    return results


def _flatten_runs(arguments: Sequence[Runs]) -> list[RunLike]:
    """Return the runs among the positional `arguments`, of which each is a run or a list of runs."""
    runs: list[Any] = []
    for argument in arguments:
        runs += argument if isinstance(argument, list | tuple) else [argument]
    if arguments and not runs:  # Such as a glob without matches, which must not select all ingested runs.
        raise UsageError("the list of runs is empty")
    return runs


def _get_memory_runs(arguments: Sequence[Runs]) -> list[Run]:
    runs = _flatten_runs(arguments)
    memory_runs = [run for run in runs if isinstance(run, Run)]
    if 0 < len(memory_runs) < len(runs):
        raise UsageError("runs in memory cannot be combined with paths or names in one call")
    return memory_runs


def _collect_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments among the `locals()` of an API function."""
    return {key: value for key, value in arguments.items() if key not in ("runs", "shared")} | arguments["shared"]
