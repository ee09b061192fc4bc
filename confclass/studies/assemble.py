"""Assemble a study: its axes, its tracks, a table of the confined modes and a table of the runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array, format_sizes
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.options import DisplayOptions
from confclass.core.run import Units
from confclass.core.table import Columns, Table
from confclass.measurement.optics import PhysicalUnits
from confclass.studies import convergence
from confclass.studies.convergence import FrequencyLimit, TrackPoint
from confclass.studies.coupling import fit_couplings
from confclass.studies.parameters import Parameter, choose_axes, find_varying_parameters, group_by_key, merge_parameters
from confclass.studies.runs import CONFINED_KINDS, StudyRun, scale_frequencies
from confclass.studies.slopes import compute_slopes
from confclass.studies.tracking import assign_tracks

TEXT_COLUMNS = ("cells", "parity", "kind", "symmetry", "cells_needed")


def _describe_mean(name: str, unit: str = "") -> Column:
    return Column(unit, f"The geometric mean of `{name}` of `classify` over the mode's k-points")


@dataclass(frozen=True)
class TrackTable(Table):
    """One row for each confined mode of each run. Values are means over the k-points at which it is confined."""

    cells: Annotated[Array, Column("", "The size of the run's supercell, in cells")]
    track: Annotated[Array, Column("", "One number for one mode in all runs")]
    parity: Annotated[Array, Column("", "The polarisation or parity of the solve")]
    band: Annotated[Array, Column("", "The band number of the mode at most k-points")]
    kind: Annotated[Array, Column("", "point, line or plane")]
    freq: Annotated[Array, Column("c/a", "The mean frequency")]
    multiplicity: Annotated[Array, Column("", "The multiplicity of the mode at most k-points")]
    symmetry: Annotated[Array, Column("", "The symmetry of the mode at most k-points")]
    confidence: Annotated[Array, _describe_mean("confidence")]
    track_unsure: Annotated[Array, Column("", "The step to this run was ambiguous, or passed a run without the mode")]
    mode_volume: Annotated[Array, _describe_mean("mode_volume", "a^d")]
    mode_volume_lambda: Annotated[Array, _describe_mean("mode_volume_lambda", "(λ/n)^d")]
    decay_length: Annotated[Array, _describe_mean("decay_length", "a")]
    freq_error: Annotated[Array, Column("c/a", "The estimated finite-size error of `freq`, from this run alone")]
    freq_limit: Annotated[Array, Column("c/a", "The frequency in the infinite crystal, from runs that differ in size")]
    freq_limit_error: Annotated[Array, Column("c/a", "Two standard deviations of `freq_limit`")]
    cells_needed: Annotated[
        Array, Column("", "The supercell that should reach `--accuracy`; empty if the grid or the padding prevents it")
    ]
    freq_vs_finest: Annotated[Array, Column("", "f / f(finest grid) − 1, from runs that differ in resolution")]
    volume_vs_finest: Annotated[Array, Column("", "The same for `mode_volume`")]
    bandwidth: Annotated[Array, Column("c/a", "The range of the frequency over the solved k-points")]
    participation_ratio: Annotated[Array, _describe_mean("participation_ratio")]
    mode_volume_um3: Annotated[Array, _describe_mean("mode_volume_um3", "µm³")]
    emitter_mode_volume: Annotated[Array, _describe_mean("emitter_mode_volume", "a^d")]
    quality_factor: Annotated[Array, _describe_mean("quality_factor")]
    purcell_factor: Annotated[Array, _describe_mean("purcell_factor")]
    light_cone_fraction: Annotated[Array, _describe_mean("light_cone_fraction")]


@dataclass(frozen=True)
class RunTable(Table):
    """One row for each run. It counts what passes `--kind`, `--freq` and `--parity`. An ensemble has no modes."""

    cells: Annotated[Array, Column("", "The size of the supercell, in cells")]
    bands: Annotated[Array, Column("", "The number of bands")]
    point: Annotated[Array, Column("", "The number of point-confined bands")]
    point_from: Annotated[Array, Column("c/a", "The lowest mean frequency of a point-confined band")]
    point_to: Annotated[Array, Column("c/a", "The highest mean frequency of a point-confined band")]
    line: Annotated[Array, Column("", "The number of line-confined bands")]
    line_from: Annotated[Array, Column("c/a", "The lowest mean frequency of a line-confined band")]
    line_to: Annotated[Array, Column("c/a", "The highest mean frequency of a line-confined band")]
    plane: Annotated[Array, Column("", "The number of plane-confined bands")]
    plane_from: Annotated[Array, Column("c/a", "The lowest mean frequency of a plane-confined band")]
    plane_to: Annotated[Array, Column("c/a", "The highest mean frequency of a plane-confined band")]
    doubtful: Annotated[Array, Column("", f"The number of bands with a confidence below {CONFIDENCE_THRESHOLD}")]
    smallest_mode_volume: Annotated[
        Array | None, Column("a^d", "The minimum `mode_volume` over the modes of the study's most confined kind")
    ]
    smallest_mode_volume_lambda: Annotated[Array | None, Column("(λ/n)^d", "The same for `mode_volume_lambda`")]
    smallest_mode_confidence: Annotated[
        Array | None, Column("", "The `confidence` of that mode: the smallest in (λ/n)^d, or in a^d without that")
    ]
    point_modes: Annotated[Array | None, Column("", "The number of point-confined rows of the track table")]
    line_modes: Annotated[Array | None, Column("", "The number of line-confined rows of the track table")]
    plane_modes: Annotated[Array | None, Column("", "The number of plane-confined rows of the track table")]


@dataclass(frozen=True)
class Series:
    """One track in runs that differ only in size, or only in resolution."""

    track: int
    settings: list[str]  # Of the axes that are constant in these runs, such as `R = 0.2`.
    rows: list[int]  # Of the track table.
    points: list[TrackPoint]
    limit: FrequencyLimit | None = None

    @property
    def label(self) -> str:
        return f"track {self.track} at {', '.join(self.settings)}" if self.settings else f"track {self.track}"


@dataclass(frozen=True)
class Study:
    """The runs are sorted by the axes, and the rows of both tables follow them."""

    runs: list[StudyRun]
    parameters: list[Parameter]  # All that vary.
    axes: list[Parameter]  # The independent ones.
    plot_axes: list[Parameter]  # The first one or two.
    partial_parameters: list[Parameter]  # Those that only some runs set, which separates their tracks.
    variant_ids: Array  # Of each run; 0 for the most common set of `partial_parameters`.
    modes: TrackTable
    run_index: Array  # Of each row of `modes`.
    couplings: Columns  # By lattice direction, for each row of `modes`.
    slopes: Columns  # df/dp by parameter name, for each row of `modes`.
    wavelength_slopes: Columns  # dλ/dp in nm likewise; empty without `--a`.
    physical_units: PhysicalUnits  # Of each row of `modes`.
    run_table: RunTable
    size_series: list[Series]
    resolution_series: list[Series]
    accuracy: float

    @property
    def kinds(self) -> list[str]:
        """The kinds of its modes, the most confined first."""
        return [kind for kind in CONFINED_KINDS if kind in self.modes.kind]

    @property
    def units(self) -> Units:
        return self.runs[0].units

    @property
    def parities(self) -> list[str]:
        """The parities of all its states."""
        return sorted({parity for run in self.runs for parity in run.geometry.parities})

    @property
    def volume_column(self) -> str:
        """The column by which mode volumes are compared."""
        return _choose_volume_column(self.modes)


def _choose_volume_column(modes: TrackTable) -> str:
    """Use (λ/n)^d, as a run's report does, if every mode with a volume has it."""
    has_optical_volumes = np.array_equal(np.isnan(modes.mode_volume), np.isnan(modes.mode_volume_lambda))
    return "mode_volume_lambda" if has_optical_volumes else "mode_volume"


def assemble_study(
    runs: Sequence[StudyRun], table: Sequence[Mapping[str, str]] | None, display: DisplayOptions
) -> Study:
    """Order the runs, track their modes and tabulate them.

    Args:
        runs: The summarised runs, in any order.
        table: Each run's parameters, in place of those in its log; or None.
        display: Its `by` names the first axes, and its `accuracy` is the target of `cells_needed`.
    """
    logged = [run.parameters for run in runs]
    parameters = merge_parameters(logged, table)
    separating = [*parameters, *find_varying_parameters(logged)]
    size_groups = convergence.find_size_series(runs, separating)
    series_indices = size_groups, convergence.find_resolution_series(runs, separating)
    # Unrelated runs also differ in size and resolution, but neither is then an axis unless `by` names it.
    pairs = zip(convergence.measure_size_and_resolution(runs), series_indices, strict=True)
    measured = [parameter for parameter, series in pairs if series or parameter.name in display.by]
    # A parameter that corresponds one to one to the size or the resolution is known from the grid where a log omits it.
    unset = [parameter for parameter in parameters if None in parameter.values and not parameter.is_band_count]
    partial = [p for p in unset if not any(p.is_function_of(m.values) and m.is_function_of(p.values) for m in measured)]
    candidates = [p for p in parameters if p in partial or p not in unset or p.name in display.by]
    axes, variant_ids = choose_axes(candidates, measured, display.by), _find_variant_ids(partial, len(runs))

    order = np.lexsort([np.arange(len(runs)), *(axis.positions for axis in axes), variant_ids])
    runs, variant_ids, new_index = [runs[index] for index in order], variant_ids[order], order.argsort()
    parameters, axes, partial = ([p.select_runs(order) for p in group] for group in (parameters, axes, partial))
    tracks, is_uncertain = map(np.concatenate, assign_tracks(runs, axes, variant_ids))
    points = [TrackPoint(run, mode) for run in runs for mode in run.modes]
    run_index = np.repeat(np.arange(len(runs)), [len(run.modes) for run in runs])

    def iter_series(run_groups: list[list[int]]) -> Iterator[Series]:
        """Yield a series for each track that occurs in at least two runs of a group."""
        for indices in run_groups:
            rows = [row for index in new_index[indices] for row in np.flatnonzero(run_index == index).tolist()]
            for group in sorted(group_by_key(rows, tracks[rows]), key=lambda group: tracks[group[0]]):
                if len(group) > 1:
                    constants = [axis for axis in axes if len(set(axis.select_runs(run_index[group]).values)) == 1]
                    settings = [axis.format_setting(int(run_index[group[0]])) for axis in constants]
                    yield Series(int(tracks[group[0]]), settings, group, [points[row] for row in group])

    size_series, resolution_series = (list(iter_series(run_groups)) for run_groups in series_indices)
    size_series = [replace(series, limit=convergence.estimate_frequency_limit(series.points)) for series in size_series]

    sizes, resolutions = ({row: s for s in group for row in s.rows} for group in (size_series, resolution_series))
    rows = [
        _tabulate_mode(point, sizes.get(row), resolutions.get(row), display.accuracy)
        | {"track": tracks[row], "track_unsure": is_uncertain[row]}
        for row, point in enumerate(points)
    ]
    modes = build_table(TrackTable, rows)
    couplings = [fit_couplings(run.structure, mode) for run, mode in points]
    directions = dict.fromkeys(direction for row in couplings for direction in row)
    slopes = compute_slopes([mode for _, mode in points], tracks, run_index, parameters, axes, variant_ids)
    unit_wavelengths = np.array([run.unit_wavelength_nm for run in runs])
    physical_units, wavelength_slopes = scale_frequencies(modes.freq, unit_wavelengths[run_index]), {}
    if physical_units.wavelength_nm is not None:
        wavelength_slopes = {name: -physical_units.wavelength_nm * df / modes.freq for name, df in slopes.items()}
    return Study(
        runs=runs,
        parameters=parameters,
        axes=axes,
        plot_axes=axes[: len(set(display.by)) or 2],
        partial_parameters=partial,
        variant_ids=variant_ids,
        modes=modes,
        run_index=run_index,
        couplings={direction: np.array([row.get(direction, np.nan) for row in couplings]) for direction in directions},
        slopes=slopes,
        wavelength_slopes=wavelength_slopes,
        physical_units=physical_units,
        run_table=_tabulate_runs(runs, modes, run_index),
        size_series=size_series,
        resolution_series=resolution_series,
        accuracy=display.accuracy,
    )


def _find_variant_ids(parameters: Sequence[Parameter], run_count: int) -> Array:
    """Return one ID for the runs that set the same of `parameters`, shape (run_count,); 0 for the largest such set.

    A log omits a parameter that is left at its default, so such a run cannot be compared with one that sets it.
    """
    keys = [tuple(parameter.values[index] is None for parameter in parameters) for index in range(run_count)]
    ranking = [key for key, _ in Counter(keys).most_common()]
    return np.array(list(map(ranking.index, keys)))


def build_table[T: Table](table_type: type[T], rows: Sequence[Mapping[str, Any]]) -> T:
    """Convert `rows` to columns. A field of `table_type` that the rows lack is None."""
    names = [field.name for field in fields(table_type)]
    columns: dict[str, Any] = dict.fromkeys(names)
    for name in rows[0] if rows else names:
        columns[name] = np.array([row[name] for row in rows], object if name in TEXT_COLUMNS else None)
    return table_type(**columns)


def _tabulate_mode(
    point: TrackPoint, sizes: Series | None, resolutions: Series | None, accuracy: float
) -> dict[str, Any]:
    run, mode = point
    limit = sizes.limit if sizes else None
    required_cells = convergence.estimate_required_cells(sizes.points if sizes and limit else [point], limit, accuracy)
    finest = resolutions.points[-1].mode if resolutions else None
    return {
        "cells": format_sizes(run.structure.cells),
        **{name: getattr(mode, name) for name in ("parity", "band", "kind", "freq", "multiplicity", "symmetry")},
        **mode.means,
        "freq_error": mode.freq_error,
        "freq_limit": limit.freq if limit else np.nan,
        "freq_limit_error": limit.error if limit else np.nan,
        "cells_needed": "" if required_cells is None else format_sizes(required_cells.tolist()),
        "freq_vs_finest": mode.freq / finest.freq - 1 if finest and finest.freq else np.nan,
        "volume_vs_finest": mode.means["mode_volume"] / finest.means["mode_volume"] - 1 if finest else np.nan,
        "bandwidth": float(np.ptp(mode.freqs)) if len(mode.freqs) > 1 else np.nan,
    }


def _tabulate_runs(runs: Sequence[StudyRun], modes: TrackTable, run_index: Array) -> RunTable:
    # The volume of a guided mode grows with its supercell, so only the most confined kind is compared.
    is_compared = modes.kind == min(modes.kind, key=CONFINED_KINDS.index, default=None)
    volumes, rows = getattr(modes, _choose_volume_column(modes)), []
    for index, run in enumerate(runs):
        compared = np.flatnonzero(is_compared & (run_index == index) & np.isfinite(volumes))
        row = run.band_counts | {f"{kind}_modes": sum(m.kind == kind for m in run.modes) for kind in CONFINED_KINDS}
        for name in ("mode_volume", "mode_volume_lambda"):
            row[f"smallest_{name}"] = np.fmin.reduce(getattr(modes, name)[compared], initial=np.nan)
        confidences = modes.confidence[compared[volumes[compared].argsort(stable=True)]]
        rows.append(row | {"smallest_mode_confidence": next(iter(confidences), np.nan)})
    return build_table(RunTable, rows)
