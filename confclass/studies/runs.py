"""The part of each run that a study needs: its confined modes, and the frequency ranges of its extended states."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import mode as get_most_common
from typing import Any

import numpy as np

from confclass.core.grid import Array, format_sizes
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.options import DisplayOptions
from confclass.core.run import Run, Units
from confclass.core.structure import Structure
from confclass.core.table import Columns
from confclass.geometry.pairing import RunGeometry, get_axis_lengths
from confclass.measurement.finite_size import Tails
from confclass.measurement.optics import SPEED_OF_LIGHT, PhysicalUnits, convert_frequencies
from confclass.symmetry.degeneracy import (
    EQUAL_FREQUENCY_TOLERANCE,
    SOLVER_SPLITTING,
    average_within_groups,
    group_degenerate_states,
)

CONFINED_KINDS = ("point", "line", "plane")
AVERAGED_COLUMNS = (
    *("confidence", "mode_volume", "mode_volume_lambda", "decay_length", "participation_ratio", "mode_volume_um3"),
    *("emitter_mode_volume", "quality_factor", "purcell_factor", "light_cone_fraction"),
)
MIN_RELATIVE_GAP = 0.08  # Extended states further apart have a band gap between them, even if it contains no mode.


@dataclass(frozen=True)
class ConfinedMode:
    """One mode of one run, over the k-points at which it is confined."""

    parity: str
    band: int  # The most common band number over the k-points.
    kind: str
    multiplicity: int
    symmetry: str
    means: dict[str, float]  # Geometric means of AVERAGED_COLUMNS.
    k_vectors: Array  # (k_count, 3), in the supercell's reciprocal basis; NaN without a log.
    freqs: Array  # (k_count,)
    envelope: Array | None  # None for a run that is a table.
    freq_error: float
    max_shift: Array  # This and the next two are means of the fields of `Tails`.
    log_decay_per_cell: Array
    phase_factor: float

    @property
    def freq(self) -> float:
        return float(self.freqs.mean())

    def compute_freq_difference(self, other: ConfinedMode) -> float:
        """Return the mean of this frequency minus that of `other` over their common k-points, or NaN with none."""
        if np.isnan(self.k_vectors).any() or np.isnan(other.k_vectors).any():
            # Without a log, equal numbers of k-points are assumed to be the same k-points.
            return self.freq - other.freq if len(self.freqs) == len(other.freqs) else np.nan
        rows, other_rows = np.nonzero(np.isclose(self.k_vectors[:, None], other.k_vectors, atol=1e-5).all(2))
        return float(np.mean(self.freqs[rows] - other.freqs[other_rows])) if len(rows) else np.nan


@dataclass(frozen=True)
class RunDescription:
    """What every kind of study needs of a run."""

    name: str
    path: str
    parameters: dict[str, str]  # As the solver received them.
    units: Units
    unit_wavelength_nm: float  # The vacuum wavelength at a frequency of 1, or NaN if it is unknown.
    missing_columns: list[str]  # Those that a relevant state lacks because its files are gone.


def describe_run(run: Run, display: DisplayOptions) -> dict[str, Any]:
    """Return the fields of `RunDescription`, without `missing_columns`."""
    wavelengths = convert_frequencies(run, np.ones(1), display.a).wavelength_nm
    fields = {"name": run.name, "path": run.path, "parameters": dict(run.parameters), "units": run.units}
    return fields | {"unit_wavelength_nm": np.nan if wavelengths is None else float(wavelengths[0])}


@dataclass(frozen=True)
class StudyRun(RunDescription):
    """One run of a study of tracks."""

    geometry: RunGeometry
    modes: list[ConfinedMode]
    extended_ranges: dict[str, list[tuple[float, float]]]  # Frequency ranges, by parity.
    band_counts: dict[str, Any]  # From `count_bands`.
    is_optical: bool

    @property
    def structure(self) -> Structure:
        return self.geometry.structure

    @property
    def resolution(self) -> float:
        """Grid points per unit length of the solver, as a geometric mean over the axes; NaN for a table."""
        grid = self.structure.grid
        if not grid.shape:
            return np.nan
        lengths = get_axis_lengths(self.structure) if grid.lattice else np.array(self.structure.cells)
        return round(float(np.exp(np.log(grid.shape / lengths).mean())), 2)


def summarize_run(
    run: Run, states: Columns, bands: Columns, tails: Tails | None, missing: Columns, display: DisplayOptions
) -> StudyRun:
    """Reduce a classified run to its confined modes.

    Args:
        run: The measured run.
        states: The columns of `classify --per-state`. A run that is a table has only the labels and frequencies.
        bands: The labels and frequencies of the bands.
        tails: The finite-size estimates of each state, or None for a table.
        missing: By column, the mask of the states whose value needs files that are gone.
        display: Only the modes that pass its `kind`, `freq` and `parity` filters are included.
    """
    is_confined = states["c"] > 0
    envelopes = _load_envelopes(run, np.flatnonzero(is_confined)) if run.has_envelopes else {}
    mode_numbers = states.get("mode", states["band"])
    rows_by_mode = defaultdict(list)
    for row in np.flatnonzero(is_confined).tolist():
        rows_by_mode[states["parity"][row], mode_numbers[row]].append(row)
    modes = []
    for (parity, mode_number), confined_rows in rows_by_mode.items():
        kind = get_most_common(states["kind"][confined_rows].tolist())
        rows = np.array([row for row in confined_rows if states["kind"][row] == kind])
        # A guided mode may exist over a short k-range. A cavity mode must be confined at half of the k-points.
        if kind != "point" or 2 * len(rows) >= ((states["parity"] == parity) & (mode_numbers == mode_number)).sum():
            modes.append(_build_mode(run, states, tails, rows, envelopes))
    modes.sort(key=lambda mode: (mode.parity, mode.freq, mode.band))
    parities = np.unique(states["parity"]).tolist()
    k_points = frozenset(point.vector for point in run.spectrum)
    extended_ranges = {
        parity: _find_extended_ranges(
            states["freq"][~is_confined & (states["parity"] == parity)],
            [mode.freq for mode in modes if mode.parity == parity],
        )
        for parity in parities
    }
    reported_columns = [name for name in missing if name in (*AVERAGED_COLUMNS, "symmetry")]
    return StudyRun(
        **describe_run(run, display),
        missing_columns=[name for name in reported_columns if missing[name][is_confined].any()],
        geometry=RunGeometry(run.structure, frozenset(parities), k_points, run.load_medium),
        modes=[m for m in modes if _select_rows(display, m.parity, m.kind, m.freqs.min(), m.freqs.max())],
        extended_ranges=extended_ranges,
        band_counts=count_bands(run.structure, bands, display),
        is_optical=run.optical,
    )


def scale_frequencies(freq: Array, unit_wavelength_nm: Array) -> PhysicalUnits:
    """Convert `freq` to nm and THz by `unit_wavelength_nm`, which broadcasts to it. All NaN gives no columns."""
    if np.isnan(unit_wavelength_nm).all():
        return PhysicalUnits()
    wavelength_nm = unit_wavelength_nm / np.where(freq > 0, freq, np.nan)
    return PhysicalUnits(wavelength_nm, SPEED_OF_LIGHT / wavelength_nm)


def count_bands(structure: Structure, bands: Columns, display: DisplayOptions) -> dict[str, Any]:
    """Return a run's row of the run table, from those of its labelled `bands` that pass the filters of `display`."""
    is_selected = _select_rows(display, bands["parity"], bands["kind"], bands["freq_min"], bands["freq_max"])
    row: dict[str, Any] = {"cells": format_sizes(structure.cells), "bands": int(is_selected.sum()), "doubtful": None}
    for kind in CONFINED_KINDS:
        freqs = bands["freq"][is_selected & (bands["kind"] == kind)]
        row[kind] = len(freqs)
        row[f"{kind}_from"] = np.fmin.reduce(freqs, initial=np.nan)
        row[f"{kind}_to"] = np.fmax.reduce(freqs, initial=np.nan)
    if "confidence" in bands:
        row["doubtful"] = int((bands["confidence"][is_selected] < CONFIDENCE_THRESHOLD).sum())
    return row


def _select_rows(display: DisplayOptions, parity: Any, kind: Any, freq_min: Any, freq_max: Any) -> Array:
    """Return which rows pass `--parity`, `--kind` and `--freq`. The arguments are scalars or arrays of one shape."""
    low, high = display.freq or (-np.inf, np.inf)
    is_selected = ~(np.less(freq_max, low) | np.greater(freq_min, high))
    if display.kind:
        is_selected &= np.isin(kind, display.kind)
    if display.parity is not None:
        is_selected &= parity == display.parity
    return np.asarray(is_selected)


def _load_envelopes(run: Run, rows: Array) -> dict[int, Array]:
    """Return the envelopes of `rows`. Degenerate states are arbitrary mixtures, so each gets their mean."""
    if not len(rows):
        return {}
    loaded_rows, envelopes = map(np.concatenate, zip(*run.iter_envelopes(rows), strict=True))
    groups, freq = group_degenerate_states(run, EQUAL_FREQUENCY_TOLERANCE), run.states.freq
    is_split = np.abs(freq - average_within_groups(freq, groups)) > SOLVER_SPLITTING / 2 * np.abs(freq)
    groups = np.where(is_split, len(run) + np.arange(len(run)), groups)
    return dict(zip(loaded_rows.tolist(), average_within_groups(envelopes, groups[loaded_rows]), strict=True))


def _build_mode(
    run: Run, states: Columns, tails: Tails | None, rows: Array, envelopes: dict[int, Array]
) -> ConfinedMode:
    def get_label(name: str, default: object = None) -> Any:
        return get_most_common(states[name][rows].tolist()) if name in states else default

    unknown = np.full(len(run.structure.cells), np.nan)
    return ConfinedMode(
        parity=get_label("parity"),
        band=get_label("band"),
        kind=get_label("kind"),
        multiplicity=get_label("multiplicity", 1),
        symmetry=get_label("symmetry", ""),
        means={name: _compute_geometric_mean(states.get(name, np.zeros(len(run)))[rows]) for name in AVERAGED_COLUMNS},
        k_vectors=run.k_vectors[rows],
        freqs=states["freq"][rows],
        envelope=np.mean([envelopes[row] for row in rows.tolist()], axis=0) if envelopes else None,
        freq_error=_compute_geometric_mean(tails.freq_error[rows]) if tails else np.nan,
        max_shift=tails.max_shift[rows].mean(0) if tails else unknown,
        log_decay_per_cell=tails.log_decay_per_cell[rows].mean(0) if tails else unknown,
        phase_factor=float(tails.phase_factor[rows].mean()) if tails else 1.0,
    )


def _compute_geometric_mean(values: Array) -> float:
    """Return the geometric mean of the positive `values`, or NaN if there is none."""
    positive = values[values > 0]
    return float(np.exp(np.log(positive).mean())) if len(positive) else np.nan


def _find_extended_ranges(extended_freqs: Array, confined_freqs: list[float]) -> list[tuple[float, float]]:
    """Return the frequency ranges that the extended states fill, split at confined modes and at wide gaps."""
    freqs = np.sort(extended_freqs[np.isfinite(extended_freqs)])
    if not len(freqs):
        return []
    contains_mode = np.diff(np.searchsorted(np.sort(confined_freqs), freqs)) > 0
    # The lowest states of a supercell are also far apart, but they lie on the linear part of the first band.
    is_wide = (np.diff(freqs) > MIN_RELATIVE_GAP * np.abs(freqs[1:])) & (freqs[:-1] > 0.4 * freqs[-1])
    starts = [0, *(np.flatnonzero(contains_mode | is_wide) + 1).tolist(), len(freqs)]
    return [(float(freqs[start]), float(freqs[stop - 1])) for start, stop in pairwise(starts)]
