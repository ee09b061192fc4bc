"""The summary and the notes of a study."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from confclass.core.labels import CONFIDENCE_THRESHOLD, floor_confidence
from confclass.reporting.text.findings import (
    describe_size_error,
    format_count,
    format_frequency_range,
    format_interval,
    format_percent,
)
from confclass.studies.assemble import Series, Study
from confclass.studies.ensemble import Ensemble, EnsemblePlan
from confclass.studies.parameters import Parameter, group_by_key
from confclass.studies.runs import CONFINED_KINDS, RunDescription

MAX_LISTED = 8  # Lines of one type, or names in one line.


def describe_study(study: Study) -> Iterator[str]:
    """Yield the convergence of the modes if the runs show it, then the confined modes, then the runs compared."""
    modes = study.modes

    def sort_by_kind(series: Iterable[Series]) -> list[Series]:
        return sorted(series, key=lambda item: CONFINED_KINDS.index(item.points[-1].mode.kind))

    size_series = sort_by_kind(series for series in study.size_series if series.limit)
    yield from _trim_lines([_describe_limit(study, series) for series in size_series], "freq_limit")
    resolution_series = sort_by_kind(study.resolution_series)
    yield from _trim_lines([_describe_resolution(series) for series in resolution_series], "freq_vs_finest")
    for kind in study.kinds:
        yield _describe_kind(study, kind)
    if not len(modes):
        yield "no run has a confined mode"
    # In a convergence study the volumes differ only by their errors, so the smallest is not the best design.
    if study.kinds and len(study.runs) > 1 and not (study.size_series or study.resolution_series):
        yield from _describe_smallest_volume(study)
    has_no_limit = np.isnan(modes.freq_limit)
    yield from describe_size_error(
        modes.freq[has_no_limit], modes.freq_error[has_no_limit], study.accuracy, "cells_needed suggests a size"
    )
    indices = np.flatnonzero(study.variant_ids == 0)
    line = format_count(len(indices), "run") + _describe_axes([axis.select_runs(indices) for axis in study.axes])
    other_count = len(study.runs) - len(indices)
    if len(study.runs) > 1:
        yield f"{line}, and {format_count(other_count, 'run')} with other parameters set" if other_count else line


def _describe_smallest_volume(study: Study) -> Iterator[str]:
    """Yield the smallest mode volume and, if the label of that mode is uncertain, the smallest confident one."""
    modes, kind = study.modes, study.kinds[0]
    volumes = getattr(modes, study.volume_column)
    rows = np.flatnonzero((modes.kind == kind) & np.isfinite(volumes))
    rows = rows[np.argsort(volumes[rows], kind="stable")]
    dimensions = {len(study.runs[index].structure.grid.shape) for index in study.run_index[rows]}
    if len(dimensions) != 1:  # Areas and volumes cannot be compared.
        return
    power = ("", "²", "³")[dimensions.pop() - 1]

    def format_volume(row: int) -> str:
        text = f"{modes.mode_volume[row]:.3g} {study.runs[study.run_index[row]].units.length}{power}"
        if study.volume_column == "mode_volume_lambda":
            text = f"{volumes[row]:.3g} (λ/n){power} = {text}"
        return f"{text}, on track {modes.track[row]} in {study.runs[study.run_index[row]].name}"

    line = f"the smallest mode volume of a {kind}-confined mode is {format_volume(rows[0])}"
    confident_rows = rows[modes.confidence[rows] >= CONFIDENCE_THRESHOLD]
    if rows[0] in confident_rows:
        yield line
        return
    yield f"{line}; its label is uncertain (confidence {floor_confidence(modes.confidence[rows[0]]):.2f})"
    if len(confident_rows):
        yield f"the smallest with a confident label is {format_volume(confident_rows[0])}"


def _describe_axes(axes: Sequence[Parameter]) -> str:
    """Return a phrase such as ` over R (4 values from 0.16 to 0.22)`, or nothing without axes."""
    phrases = []
    for axis in (axis for axis in axes if len(axis.levels) > 1):
        interval = f" from {axis.levels[0]:g} to {axis.levels[-1]:g}" if axis.is_numeric else ""
        phrases.append(f"{axis.name} ({len(axis.levels)} values{interval})")
    return f" over {' and '.join(phrases)}" if phrases else ""


def _describe_kind(study: Study, kind: str) -> str:
    """Return a line such as `0 to 3 point-confined modes in each run, from 0.281 to 0.432, on 5 tracks`."""
    modes, counts = study.modes.take(study.modes.kind == kind), getattr(study.run_table, f"{kind}_modes")
    noun = "mode" if (counts == 1).all() else "modes"
    scope = " in each run" if len(counts) > 1 else ""
    parts = [f"{format_interval(counts, 'd')} {kind}-confined {noun}{scope}"]
    if not np.isnan(modes.freq).all():
        parts.append(format_frequency_range(modes.freq))
    return ", ".join([*parts, f"on {format_count(len(set(modes.track)), 'track')}"])


def _describe_limit(study: Study, series: Series) -> str:
    assert series.limit
    freq, error, _ = series.limit
    cells, accuracy = study.modes.cells_needed[series.rows[-1]], format_percent(study.accuracy)
    digit_count = int(np.clip(1 - np.floor(np.log10(float(f"{error:.1e}"))), 0, 12))  # Two digits of the error.
    advice = f"{cells} cells reach {accuracy}" if cells else f"more cells alone will not reach {accuracy}"
    return (
        f"{series.label}, {series.points[-1].mode.kind}-confined: "
        f"{freq:.{digit_count}f} ± {error:.{digit_count}f} in the infinite crystal; {advice}"
    )


def _describe_resolution(series: Series) -> str:
    coarse, fine = series.points[-2:]
    volume_change = fine.mode.means["mode_volume"] / coarse.mode.means["mode_volume"] - 1
    freq_change = fine.mode.freq / coarse.mode.freq - 1 if coarse.mode.freq else np.nan
    return (
        f"{series.label}: from resolution {coarse.run.resolution:g} to {fine.run.resolution:g}, "
        f"the frequency changes by {freq_change:+.2%} and the mode volume by {volume_change:+.1%}"
    )


def list_study_notes(study: Study) -> Iterator[str]:
    """Yield the warnings on the parameters, the tracks and the extrapolation."""
    names = np.array([run.name for run in study.runs], object)
    yield from _list_text_value_notes(study.axes)
    yield from _list_missing_value_notes(study.runs)
    for parameter in study.partial_parameters[:MAX_LISTED]:
        is_unset = np.isnan(parameter.positions)
        is_separate = is_unset != is_unset[0]  # The first run has the most common set of parameters.
        state = "set only in" if is_unset[0] else "unknown for"
        yield (
            f"{parameter.name} is {state} {format_names(names[is_separate])}, which therefore shares no track with the "
            "other runs; a log omits parameters left at their defaults, so give every run's value with --parameters"
        )
    if len(study.runs) > 1 and not study.axes and not study.partial_parameters:
        yield "no parameter varies, so the runs are in the order of their names; give parameters with --parameters"
    if study.modes.track_unsure.any():
        ambiguous_names = format_names(names[np.unique(study.run_index[study.modes.track_unsure])])
        yield f"the step to {ambiguous_names} does not identify every mode (see track_unsure); use finer steps"
    if study.kinds and not study.size_series and np.ptp([run.structure.N for run in study.runs]) >= 1:
        yield "no freq_limit: the runs differ in size, but no track occurs in two runs that differ only in size"
    if tracks := sorted({series.track for series in study.size_series if not series.limit}):
        yield (
            f"no freq_limit for track {format_names(tracks)}: it needs the same kind and k-points in two sizes and, "
            "for a waveguide, the same length along it"
        )


def _list_text_value_notes(axes: Sequence[Parameter]) -> Iterator[str]:
    for axis in axes:
        if axis.non_numeric_levels:
            yield f"{axis.name} is treated as text, because its value `{axis.non_numeric_levels[0]}` is not a number"


def _list_missing_value_notes(runs: Sequence[RunDescription]) -> Iterator[str]:
    if columns := dict.fromkeys(name for run in runs for name in run.missing_columns):
        names = format_names(run.name for run in runs if run.missing_columns)
        yield f"values of {', '.join(columns)} are missing for {names}; ingest the solver's files to measure them"


def merge_run_notes(named_notes: Iterable[tuple[str, str]]) -> list[str]:
    """Return each distinct note once, after the names of the runs that have it. The pairs are (name, note)."""
    pairs = list(named_notes)
    groups = group_by_key(pairs, [note for _, note in pairs])
    return [f"{format_names(name for name, _ in group)}: {group[0][1]}" for group in groups]


def describe_unmatched_rows(keys: Sequence[str]) -> list[str]:
    """Return a note if `keys`, the rows of `--parameters` that match no run, is not empty."""
    if not keys:
        return []
    return [f"{format_count(len(keys), 'row')} of --parameters matched no run of this study: {format_names(keys)}"]


def describe_preserved_study(page_path: Path) -> str:
    """Return the note of `report` when it leaves a stored study in place."""
    return f"{page_path} is a study of other runs or options, and is unchanged; `confclass study` replaces it"


def describe_ensemble(ensemble: Ensemble) -> Iterator[str]:
    """Yield the size of the study, then the confined fraction and the shortest decay length of each curve."""
    plan, lines = ensemble.plan, []
    sizes, edges = np.bincount(plan.group_ids[ensemble.included_runs]), plan.bin_edges
    line = f"{format_interval(sizes, 'd')} {'realisation' if sizes.max() == 1 else 'realisations'} of {plan.seed.name}"
    if len(sizes) > 1:
        line += f" in each of {len(sizes)} ensembles{_describe_axes(plan.label_parameters)}"
    yield f"{line}, in {format_count(len(edges) - 1, 'bin')} {format_frequency_range(edges)}"
    for label, table in ensemble.iter_curves():
        state_count = table.state_count.sum()
        confined_count = round(np.nansum(table.confined_fraction * table.state_count))
        line = f"{confined_count} of {format_count(state_count, 'state')} confined" if state_count else "no states"
        if np.isfinite(table.decay_length_error).any():
            # The upper bound keeps a poorly sampled bin from being the minimum by chance.
            row = np.nanargmin(table.decay_length + 2 * table.decay_length_error)
            length = f"{table.decay_length[row]:.3g} ± {table.decay_length_error[row]:.2g} {plan.units.length}".strip()
            line += f"; decay length down to {length}, {format_frequency_range(table.freq[row : row + 1])}"
        lines.append(f"{label}: {line}" if label else line)
    yield from _trim_lines(lines, "confined_fraction")


def list_ensemble_notes(plan: EnsemblePlan) -> Iterator[str]:
    """Yield the warnings on how the runs were grouped."""
    names, seed = np.array([realization.name for realization in plan.realizations], object), plan.seed.name
    yield from _list_text_value_notes(plan.label_parameters)
    yield from _list_missing_value_notes(plan.realizations)
    for parameter in plan.averaged:
        yield f"{parameter.name} changes with every {seed}, so it is averaged over; --by gives a curve for each value"
    if (is_single := np.bincount(plan.group_ids)[plan.group_ids] == 1).any():
        yield f"no other run differs only in {seed} from {format_names(names[is_single])}, so its errors are empty"
    if indices := plan.find_repeated_seeds():
        yield (
            f"{format_names(names[indices])}: an earlier run has the same {seed} and parameters; the errors assume "
            "independent realisations, so give what distinguishes them with --parameters"
        )
    if indices := plan.find_outlying_volumes():
        yield (
            f"the supercell of {format_names(names[indices])} differs in size from the rest of its ensemble, and the "
            "participation ratio depends on it; give the size with --parameters for a curve per size"
        )


def format_names(names: Iterable[object]) -> str:
    """Join the first MAX_LISTED `names` with commas, and count the rest."""
    texts = list(map(str, names))
    listed = ", ".join(texts[:MAX_LISTED])
    return f"{listed} and {len(texts) - MAX_LISTED} more" if len(texts) > MAX_LISTED else listed


def _trim_lines(lines: list[str], column: str) -> list[str]:
    if len(lines) <= MAX_LISTED:
        return lines
    return [*lines[:MAX_LISTED], f"{len(lines) - MAX_LISTED} more such lines; see the column {column}"]
