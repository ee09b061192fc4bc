"""The summary sentences and notes of `cluster`, `scale` and `cvi-sweep`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from confclass.classifiers.paper.clustering import ClusterLabelling
from confclass.classifiers.paper.kmeans import ClusterPair, Merging, SingleClusterTest, Vote
from confclass.classifiers.paper.scaling import MAX_FREQUENCY_MISMATCH, ScalingLabelling
from confclass.classifiers.paper.sweep import Trend
from confclass.core.grid import format_sizes
from confclass.core.labels import Labelling, Labels
from confclass.core.options import KMeansOptions
from confclass.core.result import Result
from confclass.core.structure import Structure
from confclass.reporting.text.findings import format_count

MAX_START_MISMATCH_FRACTION = 0.1  # Above this, the published start of MBC is reported as a failure.


def annotate_labelling(labelling: Labelling[Labels]) -> Labelling[Labels]:
    """Return a labelling of the paper's methods with its `summary` and `notes` filled in, and any other unchanged."""
    if isinstance(labelling, ClusterLabelling):
        summary, notes = _describe_clustering(labelling), _list_clustering_notes(labelling)
    elif isinstance(labelling, ScalingLabelling):
        summary, notes = _describe_scaling(labelling), _list_scaling_notes(labelling)
    else:
        return labelling
    return replace(labelling, summary=list(summary), notes=list(notes))


def annotate_sweep(sweep: Result, structure: Structure, max_k: int) -> Result:
    """Return the result of `compute_sweep` with its summary and notes. `max_k` is the largest K that was requested."""
    key = "classes" if "classes" in sweep.columns else "K"
    choices = "; ".join(
        f"{name} {'undefined' if best is None else best}" for name, best in sweep.details["best"].items()
    )
    notes = []
    if not len(sweep):
        notes.append("the run has too few distinct bands, so there is nothing to compare")
    elif key == "K" and sweep["K"][-1] < max_k:
        notes.append(f"the sweep ends at K = {sweep['K'][-1]}, since the run has too few distinct bands for more")
    return replace(sweep, summary=[structure.summary(), f"best {key} by each index: {choices}"], notes=notes)


def describe_trend(trend: Trend, run_names: Sequence[str]) -> list[str]:
    """Return a heading, and one line per index on whether it improves across `run_names`, the smallest first."""
    lines = [f"at K = {trend.K}, with N = {', '.join(f'{N:.3g}' for N in trend.N)} ({', '.join(run_names)}):"]
    for name, values in trend.values.items():
        outcome = "improves" if trend.is_improving(name) else "does not always improve"
        lines.append(f"  {name} {outcome} with N: {', '.join(f'{value:.4g}' for value in values)}")
    return lines


def _describe_scaling(labelling: ScalingLabelling) -> Iterator[str]:
    yield (
        f"scaled against {labelling.details['reference']} ({format_sizes(labelling.reference_cells)} cells), "
        f"matching bands by {labelling.details['matching']}"
    )


def _list_scaling_notes(labelling: ScalingLabelling) -> Iterator[str]:
    forbidden_count = int((~labelling.bands.allowed).sum())
    if forbidden_count:
        yield f"the geometry forbids the class of {format_count(forbidden_count, 'band')}; this is a finite-size effect"
    if labelling.distant_match_count:
        yield (
            f"the labels of {format_count(labelling.distant_match_count, 'confined band')} are unreliable: "
            f"the matched band is more than {MAX_FREQUENCY_MISMATCH:.0%} away in frequency"
        )
    if labelling.is_anisotropic:
        yield "the axes grow by different factors, so N is their geometric mean"


def _describe_clustering(labelling: ClusterLabelling) -> Iterator[str]:
    choice, clustering, details = labelling.choice, labelling.clustering, labelling.details
    origins = {
        "geometry": "allowed by the geometry",
        "dimension": "all from 0 to D",
        "cvi": "ranked first by the model-based index",
        "scale": f"found by scaling against {details.get('reference')} and allowed by the geometry",
        "user": "as given",
    }
    yield f"classes {_format_classes(choice.classes)}: {origins[choice.origin]}"
    if "curves" in details:
        yield f"MBC started from {details['start']}, and took {format_count(details['rounds'], 'iteration')}"
        empty_classes = sorted(set(choice.classes) - set(clustering.c.tolist()))
        if empty_classes:
            yield f"no band has c = {_format_classes(empty_classes)}"
    if "K" in details and clustering.cluster_ids is not None:
        if "one_cluster" in details:
            yield _describe_single_cluster_test(details["one_cluster"], labelling.options.kmeans)
        else:
            yield f"K = {details['K']}, as given"
        if "vote" in details:
            yield _describe_vote(details["vote"], labelling.options.kmeans)
        if "merging" in details:
            yield _describe_merging(details["merging"], details["K"])
        sizes = np.bincount(clustering.cluster_ids, minlength=details["K"])
        clusters = (
            f"{format_count(size, 'band')} with c = {c}" for size, c in zip(sizes, details["names"], strict=True)
        )
        yield f"{format_count(details['K'], 'cluster')}: {', '.join(clusters)}"
    if details["uses_decay_model"]:
        yield "the priors are those of classify; for an independent check, use `--priors theory`"


def _list_clustering_notes(labelling: ClusterLabelling) -> Iterator[str]:
    if labelling.forbidden_classes:
        yield f"the geometry has no defect for c = {_format_classes(labelling.forbidden_classes)}"
    mismatch_count, band_count = labelling.default_start_mismatch_count, len(labelling.bands)
    if mismatch_count > MAX_START_MISMATCH_FRACTION * band_count:
        yield (
            f"the published start of MBC (`start: corner`) fails on this run: {mismatch_count} of {band_count} labels "
            "differ from those of the default start; use it only for comparison with the paper"
        )


def _describe_single_cluster_test(test: SingleClusterTest, options: KMeansOptions) -> str:
    text = (
        f"the bands form {'one cluster' if test['answer'] else 'several clusters'}: they span {test['spread_E']:.2f} "
        f"decades in E_rel and {test['spread_V']:.2f} in V_rel "
        f"(thresholds {options.energy_floor:g} and {options.volume_floor:g})"
    )
    if "silhouette" not in test:
        return text
    text += f"; the best split in two has silhouette {test['silhouette']:.2f}"
    if options.one_below <= test["silhouette"] <= options.several_above:
        return f"{text} and inertia ratio {test['inertia_ratio']:.2f} (threshold {options.inertia_ratio:g})"
    return f"{text} (below {options.one_below:g})" if test["answer"] else f"{text} (above {options.several_above:g})"


def _describe_vote(vote: Vote, options: KMeansOptions) -> str:
    tally = ", ".join(f"{count} for K = {K}" for K, count in vote["votes"].items())
    max_votes, runner_up_votes = [*vote["votes"].values(), 0][:2]
    rule = "" if max_votes >= options.lead * runner_up_votes else ", the smallest with half the leader's votes"
    return f"the index {vote['index']} selects K = {vote['K']}{rule}; the votes of the random starts are {tally}"


def _describe_merging(merging: Merging, final_count: int) -> str:
    steps = [f"{_format_pair(pair)} are merged" for pair in merging["merged"]]
    if merging["not_merged"]:
        steps.append(f"{_format_pair(min(merging['not_merged'], key=lambda pair: pair['gap']))} are not merged")
    elif final_count > 1:
        steps.append("the remaining clusters differ in class")
    return f"merging {final_count + len(merging['merged'])} clusters leaves {final_count}: {'; '.join(steps)}"


def _format_pair(pair: ClusterPair) -> str:
    link = {True: ", density-connected", False: ", not density-connected", None: ""}[pair.get("linked")]
    return (
        f"clusters of {pair['sizes'][0]} and {pair['sizes'][1]} bands "
        f"(dip test p = {pair['dip_p']:.2f}, gap {pair['gap']:.2f} standard deviations{link})"
    )


def _format_classes(classes: Iterable[int]) -> str:
    return ", ".join(map(str, classes))
