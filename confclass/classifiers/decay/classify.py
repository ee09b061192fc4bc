"""`classify`: each state's and band's label, with what a reader needs to judge and to quote it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from confclass.classifiers.decay.localisation import find_holding_regions, measure_decay_rates
from confclass.classifiers.decay.model import Classification, DecayAnalysis, Reason, classify_states
from confclass.core.columns import Column
from confclass.core.grid import Array, format_sizes
from confclass.core.labels import CONFIDENCE_THRESHOLD, Labelling, Labels
from confclass.core.options import PaperOptions
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.core.table import Table, find_max_score_indices

SUGGESTED_DECAY_LENGTHS = 6  # A supercell this many decay lengths wide leaves a tail of under 5% at its edge.

REASONS = {
    Reason.SMALL_SUPERCELL: "the supercell is too small to tell a long tail from a standing wave",
    Reason.UNDETECTED_DEFECT: "the state is localised where the medium shows no defect; if there is one, give --defect",
    Reason.PADDING: "most of the energy is outside the slab, so the state mixes with a mode of the padding",
    Reason.TWO_CELLS: "with two cells along each axis, a cavity is a link in a chain of its own periodic images",
    Reason.HOST_OR_CORE: "the state fills a wide region that may be a host or a defect; give --host or --defect there",
    Reason.CHANGES_ALONG_K: "the class changes along the k-path; see --per-state",
    Reason.FEW_BANDS: "there are too few bands to find the defects from; add the epsilon file, or all lower bands",
}
SINGLE_CELL_NOTE = (
    "the supercell is a single cell of a perfect crystal, so every state is extended; if it holds several cells, "
    "give their number with --cells"
)
UNDECIDED_NOTE = (
    "a wide regular region may be a host or the core of a defect, so the states that fill it are uncertain; give a "
    "position inside it with --host or with --defect"
)
_POSITION = "coordinate of the point that holds the state, or of the point on its line or plane nearest the origin"
_AXIS_LENGTH = (
    "`decay_length` across the lattice planes that the {} supercell vector crosses, if the state is confined there"
)


@dataclass(frozen=True)
class DecayLabels(Labels):
    confidence: Annotated[Array, Column("", "The probability of the label; from 0.9 the label is confident")]
    probability: Annotated[Array, Column("", "The probability of each class")]
    defect: Annotated[
        Array,
        Column("", "The defect that holds the state, in cells; `unseen` if the medium shows none there"),
    ]
    confined_axes: Annotated[Array, Column("", "The axes across that defect")]
    x: Annotated[Array, Column("a", f"The x {_POSITION}")]
    y: Annotated[Array, Column("a", f"The y {_POSITION}")]
    z: Annotated[Array, Column("a", f"The z {_POSITION}")]
    localisation_length: Annotated[
        Array,
        Column(
            "periods",
            "The distance over which the density falls by e where it falls most slowly; the field takes twice that",
        ),
    ]
    decay_length: Annotated[Array, Column("a", "`localisation_length` in the solver's unit")]
    decay_length_1: Annotated[Array, Column("a", _AXIS_LENGTH.format("first"))]
    decay_length_2: Annotated[Array, Column("a", _AXIS_LENGTH.format("second"))]
    decay_length_3: Annotated[Array, Column("a", _AXIS_LENGTH.format("third"))]
    mixed: Annotated[Array, Column("", "Whether the band's class changes along k")]
    degenerate: Annotated[Array, Column("", "Whether it shares its label with a degenerate state")]
    reason: Annotated[Array, Column("", "Why the label is uncertain; empty if it is confident")]
    alternative_kind: Annotated[Array, Column("", "The second most probable kind of an uncertain label")]
    suggested_cells: Annotated[Array, Column("", "A supercell size that would probably settle an uncertain label")]

    NUMBERED = {"probability": ("p{}", 0)}  # noqa: RUF012


@dataclass(frozen=True)
class _Localisation(Table):
    names: Array
    axes: Array
    positions: Array  # Cartesian, shape (row_count, 3).
    rate: Array  # The slowest decay rate, per period.
    axis_rates: Array  # Shape (row_count, 3), for the solver's three supercell vectors.


def classify(run: Run, options: PaperOptions, reference: Run | None) -> Labelling[DecayLabels]:
    return make_labelling(run, classify_states(run))


def make_labelling(run: Run, analysis: DecayAnalysis) -> Labelling[DecayLabels]:
    """Return the labels of the states and bands of `run`."""
    bands, rows = run.bands, np.arange(len(run))
    states = _localise_states(run.structure, analysis, analysis.states.c)
    band_classes = analysis.bands.c[bands.band_index]
    as_band = (
        states if (band_classes == analysis.states.c).all() else _localise_states(run.structure, analysis, band_classes)
    )
    # A band is described by the state that most probably has its class, and its rates are weighted likewise.
    weights = (analysis.states.probability[rows, band_classes] + 1e-9)[:, None]
    rates = np.c_[as_band.rate, as_band.axis_rates]
    rates = bands.average_states(weights * rates) / bands.average_states(np.where(np.isnan(rates), np.nan, weights))
    best_states = as_band.take(find_max_score_indices(weights[:, 0], bands.band_index))
    is_mixed = analysis.bands.reason == Reason.CHANGES_ALONG_K
    notes = [] if run.structure.D else [SINGLE_CELL_NOTE]
    if (analysis.states.reason == Reason.HOST_OR_CORE).any():
        notes.append(UNDECIDED_NOTE)
    return Labelling(
        _make_labels(run.structure, analysis.states, states, is_mixed[bands.band_index]),
        _make_labels(
            run.structure, analysis.bands, replace(best_states, rate=rates[:, 0], axis_rates=rates[:, 1:]), is_mixed
        ),
        notes=notes,
    )


def _localise_states(structure: Structure, analysis: DecayAnalysis, classes: Array) -> _Localisation:
    """Return where each state lies and how it decays, if its class is that in `classes`."""
    regions, indices = list(structure.regions), np.full(len(classes), -1)
    rate, axis_rates = np.full(len(classes), np.nan), np.full((len(classes), 3), np.nan)
    if analysis.profiles:
        regions, indices = find_holding_regions(structure, analysis.profiles, classes, analysis.ranking)
        columns = ["xyz".index(letter) for letter in structure.letters]
        rate, axis_rates[:, columns] = measure_decay_rates(analysis.profiles, regions, indices, analysis.ranking)
    names = [("" if region.samples else "unseen ") + structure.format_region_name(region) for region in regions]
    return _Localisation(
        np.array([*names, ""], object)[indices],
        np.array([*map(structure.format_confined_axes, regions), ""], object)[indices],
        np.array([*map(structure.get_nearest_point, regions), np.full(3, np.nan)])[indices],
        rate,
        axis_rates,
    )


def _make_labels(
    structure: Structure, classification: Classification, where: _Localisation, is_mixed: Array
) -> DecayLabels:
    probability, c = classification.probability.round(4) + 0.0, classification.c
    unit = 1 if structure.grid.lattice else np.nan
    rates = np.c_[where.rate, where.axis_rates]
    lengths = (1 / np.where(rates > 0, rates, np.nan)).round(4)
    decay_lengths = _round_significant(unit * structure.period * lengths, structure.period)
    x, y, z = _round_significant(unit * where.positions, structure.period).T
    reasons, alternatives, suggestions = np.full((3, len(c)), "", object)
    for row in np.flatnonzero(probability.max(axis=1) < CONFIDENCE_THRESHOLD).tolist():
        reason = Reason(classification.reason[row])
        reasons[row] = REASONS[reason]
        alternatives[row] = structure.get_kind(int(classification.probability[row].argsort(kind="stable")[-2]))
        if reason in (Reason.SMALL_SUPERCELL, Reason.UNDETECTED_DEFECT, Reason.TWO_CELLS):
            suggestions[row] = _suggest_cells(structure, np.nan_to_num(lengths[row, 0], nan=np.inf, posinf=np.inf))
    return DecayLabels(
        c,
        structure.get_kinds(c),
        probability.max(axis=1),
        probability,
        where.names,
        where.axes,
        x,
        y,
        z,
        lengths[:, 0],
        decay_lengths[:, 0],
        decay_lengths[:, 1],
        decay_lengths[:, 2],
        decay_lengths[:, 3],
        is_mixed,
        classification.degenerate,
        reasons,
        alternatives,
        suggestions,
    )


def _round_significant(values: Array, period: float) -> Array:
    """Round to four decimals of the period's order of magnitude, whatever the unit of length."""
    return np.asarray(values.round(4 - round(np.log10(period))) + 0.0)


def _suggest_cells(structure: Structure, length: float) -> str:
    """Return a size that holds a tail of `length` periods: from two cells more than this supercell to twice as many."""
    cells = np.array(structure.cells)
    periods_per_cell = np.linalg.norm(structure.grid.get_lattice_vectors(), axis=1) / cells / structure.period
    needed = np.ceil((SUGGESTED_DECAY_LENGTHS * length + 1) / periods_per_cell)
    return format_sizes(np.where(cells > 1, np.clip(needed, np.ceil(cells) + 2, np.ceil(2 * cells)), 1).tolist())
