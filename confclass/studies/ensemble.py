"""Statistics of the states against frequency, with standard errors over the realisations of a disorder ensemble.

Each realisation is reduced to a few sums per frequency bin and discarded, so the states never accumulate in memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np

from confclass.core.columns import Column
from confclass.core.errors import UsageError
from confclass.core.grid import Array
from confclass.core.options import DisplayOptions
from confclass.core.run import Run, Units
from confclass.core.table import Columns, Table, find_max_score_indices
from confclass.measurement.optics import PhysicalUnits
from confclass.studies.assemble import RunTable, build_table
from confclass.studies.parameters import Parameter, choose_axes, get_parameter, group_by_key, merge_parameters
from confclass.studies.runs import RunDescription, describe_run, scale_frequencies

type BinnedRun = tuple[dict[str, Array], dict[str, Any]]  # The results of `bin_states` and `count_bands`.

MIN_BIN_COUNT, MAX_BIN_COUNT = 5, 100  # Limits of the default, which is the square root of the states per curve.
MIN_COVERAGE = 0.5  # `dos` needs this fraction of the realisations, or it counts only the atypical ones.
VOLUME_TOLERANCE = 0.2  # Relative. Supercells that differ by more are unlikely to be one ensemble.


def _describe_error(name: str, unit: str = "") -> Column:
    return Column(unit, f"The standard error of `{name}` over the realisations")


@dataclass(frozen=True)
class EnsembleTable(Table):
    """One row for each frequency bin of each curve. A curve is one parity at one value of the other parameters."""

    parity: Annotated[Array, Column("", "The polarisation or parity of the solve")]
    freq: Annotated[Array, Column("c/a", "The centre of the bin")]
    freq_min: Annotated[Array, Column("c/a", "The lower edge of the bin")]
    freq_max: Annotated[Array, Column("c/a", "The upper edge of the bin")]
    realization_count: Annotated[Array, Column("", "The number of realisations whose solved range overlaps the bin")]
    state_count: Annotated[Array, Column("", "The number of states in the bin, over all realisations and k-points")]
    dos: Annotated[Array, Column("1/(a^d c/a)", "The density of states: states per k-point, volume and frequency")]
    dos_error: Annotated[Array, _describe_error("dos", "1/(a^d c/a)")]
    confined_fraction: Annotated[Array, Column("", "The fraction of the states that are confined")]
    confined_fraction_error: Annotated[Array, _describe_error("confined_fraction")]
    participation_ratio: Annotated[Array, Column("", "The mean `participation_ratio` of all the states")]
    participation_ratio_error: Annotated[Array, _describe_error("participation_ratio")]
    decay_length: Annotated[
        Array, Column("a", "The localisation length of the energy: 1 / mean(1 / `decay_length`) of the confined states")
    ]
    decay_length_error: Annotated[Array, _describe_error("decay_length", "a")]


@dataclass(frozen=True)
class Realization(RunDescription):
    """What is known of a run before it is classified."""

    volume: float  # In a^d, without the axes across a slab.
    freq_range: tuple[float, float]  # Of the states that pass `--parity`; NaN if there is none.
    state_count: float  # Per parity, of the states that pass `--parity` and `--freq`.


def describe_realization(run: Run, display: DisplayOptions) -> Realization:
    """Return the parameters, volume and frequency range of `run`."""
    states = run.states
    is_selected = np.isfinite(states.freq) & (display.parity is None or states.parity == display.parity)
    freq, (low, high) = states.freq[is_selected], display.freq or (-np.inf, np.inf)
    freq_range = float(np.fmin.reduce(freq, initial=np.nan)), float(np.fmax.reduce(freq, initial=np.nan))
    state_count = ((freq >= low) & (freq <= high)).sum() / max(len(set(states.parity[is_selected])), 1)
    lacks_participation = (np.isnan(states.participation_ratio) & states.defined).any()
    return Realization(
        **describe_run(run, display),
        missing_columns=["participation_ratio"] if lacks_participation else [],
        volume=_compute_volume(run),
        freq_range=freq_range,
        state_count=state_count,
    )


def _compute_volume(run: Run) -> float:
    """Return the volume of the supercell in a^d, or in cells if its lattice is unknown.

    It excludes the axes across a slab, and the constant padding at the ends of an open axis.
    """
    structure, grid = run.structure, run.structure.grid
    if not grid.lattice:
        return float(np.prod(structure.cells))
    vectors, medium = grid.get_lattice_vectors().copy(), run.load_medium() if grid.open_axes else None
    if medium is not None and np.ptp(medium):
        occupied = np.nonzero(medium != medium.flat[0])
        for axis in grid.open_axes:
            vectors[axis] *= (np.ptp(occupied[axis]) + 1) / grid.shape[axis]
    vectors = np.delete(vectors, [slab.axis for slab in structure.slabs if slab.axis not in grid.open_axes], 0)
    return float(np.sqrt(np.linalg.det(vectors @ vectors.T)))


@dataclass(frozen=True)
class EnsemblePlan:
    """The grouping of runs into ensembles, and their common frequency bins."""

    realizations: list[Realization]
    seed: Parameter  # The parameter of `--ensemble`.
    parameters: list[Parameter]  # Those that distinguish the ensembles, the independent ones first.
    label_parameters: list[Parameter]  # Enough of them to name an ensemble.
    averaged: list[Parameter]  # Those that identify the seed, and so vary inside an ensemble.
    group_ids: Array  # The ensemble of each run, from 0, in order of `parameters`.
    bin_edges: Array  # (bin_count + 1,), in c/a.

    @property
    def units(self) -> Units:
        return self.realizations[0].units

    def find_repeated_seeds(self) -> list[int]:
        """Return the indices of the runs whose seed an earlier run of their ensemble has too."""
        groups = group_by_key(range(len(self.group_ids)), zip(self.group_ids, self.seed.values, strict=True))
        return sorted(index for group in groups for index in group[1:])

    def find_outlying_volumes(self) -> list[int]:
        """Return the indices of the runs whose supercell volume is far from the median of their ensemble."""
        volumes = np.array([realization.volume for realization in self.realizations])
        medians = np.array([np.median(volumes[self.group_ids == group]) for group in range(self.group_ids.max() + 1)])
        return np.flatnonzero(np.abs(volumes / medians[self.group_ids] - 1) > VOLUME_TOLERANCE).tolist()


def plan_ensemble(
    realizations: Sequence[Realization], table: Sequence[Mapping[str, str]] | None, display: DisplayOptions
) -> EnsemblePlan:
    """Group `realizations` by every parameter other than `display.ensemble`, and choose the frequency bins.

    Args:
        realizations: The runs of the study.
        table: Each run's parameters, in place of those in its log; or None.
        display: Its `ensemble`, `by`, `freq` and `bins` are used.

    Raises:
        UsageError: That parameter does not vary, or the states span no frequency range.
    """
    varying = merge_parameters([realization.parameters for realization in realizations], table)
    seed = get_parameter({parameter.name: parameter for parameter in varying}, display.ensemble or "", "--ensemble")
    if seed.name in display.by:
        raise UsageError(f"--by and --ensemble both name {seed.name}; --by takes a parameter with a curve per value")
    others = [p for p in varying if p is not seed and (not p.is_band_count or p.name in display.by)]
    averaged = [p for p in others if seed.is_function_of(p.values) and p.name not in display.by]
    others = [parameter for parameter in others if parameter not in averaged]
    axes = choose_axes(others, [], display.by)
    parameters = [*axes, *(parameter for parameter in others if parameter not in axes)]
    keys = [np.nan_to_num(parameter.positions, nan=-np.inf) for parameter in parameters]
    group_ids = np.unique(np.transpose([np.zeros(len(realizations)), *keys]), axis=0, return_inverse=True)[1]

    ranges = np.ravel([realization.freq_range for realization in realizations])
    solved_low, solved_high = np.fmin.reduce(ranges), np.fmax.reduce(ranges)
    if np.isnan(solved_low) and display.parity is not None:
        raise UsageError(f"--parity {display.parity}: no run has a state of that parity with a frequency")
    if not solved_low < solved_high:
        raise UsageError("--ensemble needs states at different frequencies, and these runs have none")
    low, high = display.freq or (solved_low, solved_high)
    if not max(low, solved_low) < min(high, solved_high):
        raise UsageError(f"--freq {low:g}:{high:g} contains no part of the solved range {solved_low:g}:{solved_high:g}")
    state_count = sum(realization.state_count for realization in realizations) / (group_ids.max() + 1)
    bin_count = display.bins or int(np.clip(np.sqrt(state_count), MIN_BIN_COUNT, MAX_BIN_COUNT))
    label_parameters = [parameter for parameter in parameters if parameter in axes or None in parameter.values]
    bin_edges = np.linspace(low, high, bin_count + 1)
    return EnsemblePlan(list(realizations), seed, parameters, label_parameters, averaged, group_ids, bin_edges)


def bin_states(run: Run, states: Columns, bin_edges: Array, display: DisplayOptions) -> dict[str, Array]:
    """Reduce one realisation to the numerator and the denominator of each statistic in each bin.

    Args:
        run: The realisation.
        states: Its measurements and labels per state.
        bin_edges: Shape (bin_count + 1,), in c/a.
        display: `parity` selects the states, and `kind` those that count as confined.

    Returns:
        By parity, an array of shape (2, 4, bin_count): numerators and denominators of the density of states, the
        confined fraction, the participation ratio and the inverse decay length.
    """
    freq, unknown = states["freq"], np.full(len(states["freq"]), np.nan)
    is_confined = (states["c"] > 0) & (np.isin(states["kind"], display.kind) if display.kind else True)
    decay_length = states.get("decay_length", unknown)
    decay_rate = 1 / np.where(is_confined & (decay_length > 0), decay_length, np.nan)
    volume, sums = _compute_volume(run), {}
    for parity in np.unique(states["parity"][np.isfinite(freq)]).tolist():
        if display.parity not in (None, parity):
            continue
        rows = np.flatnonzero((states["parity"] == parity) & np.isfinite(freq))
        k_index = np.unique(states["k"][rows], return_inverse=True)[1]
        first_rows, last_rows = (find_max_score_indices(sign * freq[rows], k_index) for sign in (-1, 1))
        # The spectrum is known only between the lowest and the highest solved state. Each of these two is half inside.
        exposure = volume * np.diff(np.clip(bin_edges, *freq[rows[[first_rows, last_rows]], None])).sum(0)
        weights = 1 - np.bincount(np.r_[first_rows, last_rows], minlength=len(rows)) / 2
        pairs = [(np.histogram(freq[rows], bin_edges, weights=weights)[0], exposure)]
        for values in (is_confined.astype(float), states.get("participation_ratio", unknown), decay_rate):
            known = rows[np.isfinite(values[rows])]
            total = np.histogram(freq[known], bin_edges, weights=values[known])[0]
            pairs.append((total, np.histogram(freq[known], bin_edges)[0]))
        sums[parity] = np.array(pairs, float).swapaxes(0, 1)
    return sums


@dataclass
class RatioEstimator:
    """Accumulates R = Σx / Σn over independent samples (x, n), and its standard error. Arrays are elementwise."""

    sample_count: int = 0
    totals: Array = field(default_factory=lambda: np.zeros(1))

    def add_sample(self, x: Array, n: Array) -> None:
        self.sample_count += 1
        self.totals = self.totals + np.array([n > 0, x, n, x * x, x * n, n * n])

    def compute_ratio(self) -> tuple[Array, Array]:
        """Return R, and sqrt(m / (m − 1) · Σ(x − R n)²) / Σn over the m samples with n > 0; NaN where undefined."""
        count, x, n, xx, xn, nn = self.totals
        n, count = np.where(n > 0, n, np.nan), np.where(count > 1, count, np.nan)
        ratio = x / n
        return ratio, np.sqrt(count / (count - 1) * np.maximum(xx - 2 * ratio * xn + ratio**2 * nn, 0)) / n


class Ensemble(NamedTuple):
    """The statistics of all ensembles of a study."""

    plan: EnsemblePlan
    table: EnsembleTable
    run_index: Array  # For each row, a run of its ensemble.
    curve_ids: Array  # For each row, from 0.
    physical_units: PhysicalUnits  # Of each row.
    included_runs: list[int]  # The realisations that were classified without error, in order of the parameters.
    run_table: RunTable  # Of `included_runs`.

    def iter_curves(self) -> Iterator[tuple[str, EnsembleTable]]:
        """Yield the name, such as `W = 0.1, tm`, and the rows of each curve. A single curve has an empty name."""
        has_several_parities = len(set(self.table.parity)) > 1
        for curve_id, row in zip(*np.unique(self.curve_ids, return_index=True), strict=True):
            parts = [parameter.format_setting(self.run_index[row]) for parameter in self.plan.label_parameters]
            if has_several_parities:
                parts.append(self.table.parity[row])
            yield ", ".join(parts), self.table.take(self.curve_ids == curve_id)


def _tabulate_curve(estimator: RatioEstimator, parity: str, bin_edges: Array) -> EnsembleTable:
    """Return the rows of one curve, without the bins that no realisation reaches."""
    (dos, fraction, participation, rate), errors = estimator.compute_ratio()
    (covering_counts, occupying_counts, *_), _, (_, state_counts, *_), *_ = estimator.totals
    is_covered = covering_counts >= MIN_COVERAGE * estimator.sample_count
    table = EnsembleTable(
        parity=np.full(len(dos), parity, object),
        freq=(bin_edges[:-1] + bin_edges[1:]) / 2,
        freq_min=bin_edges[:-1],
        freq_max=bin_edges[1:],
        realization_count=np.maximum(covering_counts, occupying_counts).astype(int),
        state_count=state_counts.astype(int),
        dos=np.where(is_covered, dos, np.nan),
        dos_error=np.where(is_covered, errors[0], np.nan),
        confined_fraction=fraction,
        confined_fraction_error=errors[1],
        participation_ratio=participation,
        participation_ratio_error=errors[2],
        decay_length=1 / rate,
        decay_length_error=errors[3] / rate**2,
    )
    return table.take(table.realization_count > 0)


def average_realizations(plan: EnsemblePlan, binned_runs: Iterable[tuple[int, BinnedRun]]) -> Ensemble | None:
    """Add up `binned_runs`, which pairs indices of `plan.realizations` with their sums. Return None without states."""
    estimators, band_counts = defaultdict[tuple[int, str], RatioEstimator](RatioEstimator), {}
    for index, (sums, counts) in binned_runs:
        band_counts[index] = counts
        for parity, (numerators, denominators) in sums.items():
            estimators[plan.group_ids[index], parity].add_sample(numerators, denominators)
    if not estimators:
        return None
    curves = sorted(estimators)
    tables = [_tabulate_curve(estimators[curve], curve[1], plan.bin_edges) for curve in curves]
    table, curve_ids = EnsembleTable.join(tables), np.repeat(np.arange(len(tables)), list(map(len, tables)))
    run_index = np.array([np.argmax(plan.group_ids == group_id) for group_id, _ in curves])[curve_ids]
    included = [index for index in np.lexsort((plan.seed.positions, plan.group_ids)).tolist() if index in band_counts]
    physical_units = scale_frequencies(table.freq, np.array(plan.realizations[0].unit_wavelength_nm))
    run_table = build_table(RunTable, [band_counts[index] for index in included])
    return Ensemble(plan, table, run_index, curve_ids, physical_units, included, run_table)
