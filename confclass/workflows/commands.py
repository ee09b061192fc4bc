"""The commands that apply the paper's methods, or `explain`, to ingested runs."""

from collections.abc import Iterator, Mapping, Sequence

from confclass.classifiers.base import METHODS, select_clustering_method
from confclass.classifiers.paper.sweep import compute_sweep, compute_trend
from confclass.core.errors import UsageError
from confclass.core.result import Result
from confclass.core.run import Run
from confclass.geometry.pairing import RunGeometry, find_smaller_runs
from confclass.reporting.text.paper import annotate_sweep, describe_trend
from confclass.workflows.explain import explain
from confclass.workflows.jobs import Outcome, Task, apply_task, load_geometries, select_jobs
from confclass.workflows.parallel import Pool
from confclass.workflows.properties import tabulate_labels
from confclass.workflows.request import Progress, Request


def scale_run(run: Run, request: Request, reference: Run | None) -> Result:
    """Label the bands of `run` by direct scaling against the smaller run `reference`."""
    method = METHODS["scale"]
    return tabulate_labels(run, method, method.label(run, request.paper, reference), request.display)


def cluster_run(run: Run, request: Request, reference: Run | None) -> Result:
    """Label the bands of `run` by the clustering method that `request.paper` names."""
    options, method = request.paper, select_clustering_method(request.paper)
    result = tabulate_labels(run, method, method.label(run, options, reference), request.display)
    for name, value in (("k", options.k), ("c", options.c)):
        if value != "auto" and name not in method.option_names:
            result.notes.append(f"--{name} has no effect on --method {method.name}")
    return result


def sweep_run(run: Run, request: Request, reference: Run | None) -> Result:
    """Return the validity indices of `run` over K, or over the sets of classes. `reference` is unused."""
    return annotate_sweep(compute_sweep(run, request.paper), run.structure, request.paper.max_k)


def scale_runs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `scale` command."""
    return _apply_to_selection(scale_run, request, pool, progress, paired=True)


def cluster_runs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `cluster` command."""
    select_clustering_method(request.paper)  # Refuses invalid options once, before any run is opened.
    return _apply_to_selection(cluster_run, request, pool, progress, paired=request.paper.c == "scale")


def sweep_runs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `cvi-sweep` command."""
    if request.paper.method == "decay":
        raise UsageError("cvi-sweep compares clusterings; use --method kmeans or --method mbc")
    outcomes = list(_apply_to_selection(sweep_run, request, pool, progress, paired=False))
    sweeps = [outcome for outcome in outcomes if isinstance(outcome, Result)]
    if len(sweeps) > 1:
        _append_trends(sweeps, load_geometries(request, ()))
    return iter(outcomes)


def explain_runs(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """The `explain` command."""
    return apply_task(explain, select_jobs(request, pool, progress, paired=True), request, pool, save=False)


def _apply_to_selection(
    task: Task, request: Request, pool: Pool, progress: Progress, paired: bool
) -> Iterator[Outcome]:
    """If no run is named, those that serve only as references are skipped."""
    jobs = select_jobs(request, pool, progress, paired)
    reference_names = {job.reference.name for job in jobs if job.reference and not request.runs}
    jobs = [job for job in jobs if job.reference or job.directory.name not in reference_names]
    return apply_task(task, jobs, request, pool)


def _append_trends(sweeps: Sequence[Result], geometries: Mapping[str, RunGeometry]) -> None:
    """Add the trend of each index with the supercell's size to the sweep of each structure's largest run."""
    by_name = {sweep.run: sweep for sweep in sweeps if sweep.method == "cvi-sweep" and sweep.run in geometries}
    smaller_runs = find_smaller_runs({name: geometries[name] for name in by_name}, by_name)
    for name in by_name.keys() - {name for names in smaller_runs.values() for name in names}:
        if smaller_runs[name]:
            family = [*smaller_runs[name], name]
            trend = compute_trend([by_name[run] for run in family], [geometries[run].structure for run in family])
            by_name[name].summary += describe_trend(trend, family)
            by_name[name].details["improves_with_N"] = {index: trend.is_improving(index) for index in trend.values}
