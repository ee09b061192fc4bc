"""Compute the columns that `classify` adds to the labels: figures of merit, symmetry, modes and errors.

Everything here comes from the stored run, never from the solver's files.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from confclass.classifiers.base import CLASSIFY, Method
from confclass.core.columns import Column
from confclass.core.errors import replace_unprintable
from confclass.core.grid import Array
from confclass.core.labels import Labelling, Labels
from confclass.core.options import DisplayOptions
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run
from confclass.core.table import Columns, Table, find_max_score_indices
from confclass.dispersion.modes import Dispersion, ModeTable, track_modes
from confclass.dispersion.segments import find_segments
from confclass.measurement import optics
from confclass.measurement.fields import FieldQuantities
from confclass.measurement.finite_size import Tails, measure_tails
from confclass.measurement.optics import FibreProperties, FiguresOfMerit, PhysicalUnits
from confclass.reporting.tables import BandColumns, SourceColumns, StateColumns, convert_spec_units, list_band_ranges
from confclass.reporting.text.findings import describe_findings
from confclass.reporting.text.modes import describe_modes
from confclass.reporting.text.optics import describe_band_flags, describe_emitter, describe_missing_values
from confclass.reporting.text.paper import annotate_labelling
from confclass.symmetry.degeneracy import average_within_groups
from confclass.symmetry.representations import format_symmetry, get_solver_parities

PEAK_COLUMNS = ("peak_x", "peak_y", "peak_z")
ARITHMETIC_MEAN_COLUMNS = ("E_rel", "slab_share", "light_cone_fraction")


@dataclass(frozen=True)
class SymmetryColumns(Table):
    """The multiplet and the representation of each state."""

    multiplicity: Annotated[Array, Column("", "The number of states in its multiplet; 1 if it is not degenerate")]
    symmetry: Annotated[Array, Column("", "Parities and Mulliken symbol, such as `y-odd` or `A1 (x-even y-even)`")]


@dataclass(frozen=True)
class Properties:
    """Everything that is known of each state of a labelled run."""

    states: Columns  # The table of `classify --per-state`.
    dispersion: Dispersion
    tails: Tails
    missing: dict[str, Array]  # By column: the states whose value is empty because the solver's files are gone.

    @property
    def notes(self) -> list[str]:
        return describe_missing_values(self.missing)


def tabulate_labels(
    run: Run,
    method: Method,
    labelling: Labelling[Labels],
    display: DisplayOptions | None = None,
    properties: Properties | None = None,
) -> Result:
    """Return the table of `method`: one row per band or, for `classify` with `display.per_state`, one per state.

    `properties` may be the result of `compute_properties` for the same labelling and options, to save its cost.
    """
    display, labelling = display or DisplayOptions(), annotate_labelling(labelling)
    per_state = display.per_state and method.command == "classify"
    columns = run.bands.columns() | labelling.bands.columns()
    unit_columns = optics.convert_frequencies(run, run.bands.freq, display.a).columns()
    findings = describe_findings(run.structure, columns | unit_columns)
    specs = collect_column_specs(StateColumns if per_state else BandColumns, type(labelling.bands))
    details, notes = dict(labelling.details), list(labelling.notes)
    if method.label is CLASSIFY.label:
        properties = properties or compute_properties(run, labelling, display.a, display.quality_factor)
        states, dispersion = properties.states, properties.dispersion
        columns = dict(states) if per_state else _reduce_to_bands(run, properties, columns) | unit_columns
        columns["path"] = np.full(len(columns["c"]), replace_unprintable(run.path), object)
        if len(run) > len(run.bands):  # A band may change its class along k, so the summary describes modes.
            findings = describe_modes(states, dispersion, find_segments(states, dispersion))
        elif per_state:
            findings = describe_findings(run.structure, states, "state")
        if not per_state:
            findings += describe_band_flags(columns)
        specs |= collect_column_specs(
            FiguresOfMerit, Tails, SymmetryColumns, ModeTable, FibreProperties, PhysicalUnits, SourceColumns
        )
        notes += properties.notes + describe_emitter(run)
    if not per_state:
        details["ranges"] = list_band_ranges(columns)
    summary = [run.structure.summary(), *findings, *labelling.summary]
    table_name = f"{method.name}-states" if per_state else method.name
    return Result(run.name, table_name, columns, summary, details, notes, convert_spec_units(specs, run.units))


def compute_properties(
    run: Run, labelling: Labelling[Labels], a: float | None = None, quality_factor: float | None = None
) -> Properties:
    """Compute the per-state columns for the `labelling` of `classify`.

    Args:
        a: The solver's length unit in nm.
        quality_factor: Q of the states whose solver gives none.
    """
    states = StateColumns.from_run(run).columns() | labelling.states.columns()
    quantities, is_confined = FieldQuantities(run), states["c"] > 0
    figures, missing = _compute_figures_of_merit(quantities, states, a, quality_factor)
    symmetry, parities, missing["symmetry"] = _combine_symmetries(quantities)
    dispersion = track_modes(run, is_confined, parities, a)
    tails = measure_tails(run, states["confined_axes"])
    states |= figures | symmetry.columns() | {"freq_error": tails.freq_error} | dispersion.table.columns()
    is_fibre_mode = is_confined & ~np.isnan(dispersion.table.effective_index)
    if is_fibre_mode.any():
        area, core = map(quantities.get_values, (quantities.effective_area, quantities.core_fraction))
        core_fraction = _average_multiplets(core.records["fraction"], quantities.group_ids)
        values = (np.where(is_fibre_mode, column, np.nan) for column in (area.records["area"], core_fraction))
        states |= FibreProperties(*values).columns()
        missing |= {"effective_area": area.is_missing & is_fibre_mode, "core_share": core.is_missing & is_fibre_mode}
    states |= optics.convert_frequencies(run, run.states.freq, a).columns()
    return Properties(states, dispersion, tails, {name: mask for name, mask in missing.items() if mask.any()})


def _average_multiplets(values: Array, group_ids: Array) -> Array:
    """Return the mean of `values` [state] over each group, or NaN if any member's value is NaN."""
    return np.asarray((np.bincount(group_ids, values) / np.bincount(group_ids))[group_ids])


def _compute_figures_of_merit(
    quantities: FieldQuantities, labels: Columns, a: float | None, default_quality_factor: float | None
) -> tuple[Columns, dict[str, Array]]:
    """Return the columns of `FiguresOfMerit` with `E_rel` and `V_rel`, and the mask of the missing values of each.

    The Ẽ and volumes of a confined multiplet are those of its summed density.
    """
    run, group_ids = quantities.run, quantities.group_ids
    states, grid, undefined = run.states, run.structure.grid, np.full(len(run), np.nan)
    dimension, is_3d = len(grid.shape), len(grid.shape) == 3
    is_in_multiplet = (labels["c"] > 0) & (np.bincount(group_ids)[group_ids] > 1)
    multiplet, emitter, light_cone = map(
        quantities.get_values, (quantities.multiplet, quantities.emitter, quantities.light_cone_fraction)
    )
    electric_volume = states.V_rel if states.V_electric is None else states.V_electric
    volume = grid.compute_volume() * np.where(is_in_multiplet, multiplet.records["V_electric"], electric_volume)
    emitter_density = emitter.records["relative_density"]
    emitter_density = np.where(is_in_multiplet, _average_multiplets(emitter_density, group_ids), emitter_density)
    with np.errstate(divide="ignore"):  # At a node the volume is infinite, and the Purcell factor zero.
        emitter_volume = grid.compute_volume() / np.maximum(emitter_density, 0)

    peak_indices = np.where(states.defined, states.peak_index, -1)
    point_indices = np.where(is_in_multiplet, multiplet.records["peak_index"], peak_indices)
    emitter_position = optics.locate_emitter(run)
    emitter_index = -1 if emitter_position is None else optics.find_nearest_point(grid.shape, emitter_position)
    refractive_indices = np.full(len(run) + 1, np.nan)  # At each state's peak, and last at the emitter.
    if quantities.index_squared is not None:
        refractive_indices = optics.find_material_indices(quantities.index_squared, np.r_[point_indices, emitter_index])
    wavenumbers = optics.compute_wavenumbers(run, states.freq)
    volume_lambda = volume * (refractive_indices[:-1] * wavenumbers) ** dimension
    emitter_volume_lambda = emitter_volume * (refractive_indices[-1] * wavenumbers) ** dimension

    quality_factor = np.where(np.isnan(states.quality_factor), default_quality_factor or np.nan, states.quality_factor)
    purcell_volume = volume_lambda if run.emitter is None else emitter_volume_lambda
    has_purcell_factor = is_3d & run.optical & (labels["kind"] == "point") & ~np.isnan(quality_factor)
    unit_nm = optics.get_length_unit_nm(run, a)
    peak_x, peak_y, peak_z = optics.compute_point_positions(grid, peak_indices).T
    is_above = optics.compare_with_light_line(run, labels["confined_axes"])
    figures = FiguresOfMerit(
        mode_volume=volume,
        mode_volume_lambda=volume_lambda,
        mode_volume_um3=volume * (unit_nm / 1000) ** 3 if unit_nm and is_3d else undefined,
        emitter_mode_volume=emitter_volume,
        quality_factor=quality_factor,
        purcell_factor=np.where(
            has_purcell_factor, optics.compute_purcell_factor(quality_factor, purcell_volume), np.nan
        ),
        peak_x=peak_x,
        peak_y=peak_y,
        peak_z=peak_z,
        participation_ratio=states.participation_ratio,
        slab_share=states.slab_share if run.structure.slabs else undefined,
        light_cone_fraction=light_cone.records["fraction"],
        above_light_line=_convert_to_flags(is_above),
    )
    columns = figures.columns() | {
        "E_rel": np.where(is_in_multiplet, average_within_groups(states.E_rel, group_ids), states.E_rel),
        "V_rel": np.where(is_in_multiplet, multiplet.records["V_rel"], states.V_rel),
    }
    lacks_volume = is_in_multiplet & multiplet.is_missing
    lacks_emitter = emitter.is_missing | (is_in_multiplet & np.isin(group_ids, group_ids[emitter.is_missing]))
    missing = {
        "V_rel": lacks_volume,
        "mode_volume": lacks_volume,
        "mode_volume_lambda": lacks_volume & run.optical,
        "mode_volume_um3": lacks_volume & bool(unit_nm and is_3d),
        "emitter_mode_volume": lacks_emitter,
        "purcell_factor": has_purcell_factor & (lacks_volume if run.emitter is None else lacks_emitter),
        "participation_ratio": np.isnan(states.participation_ratio) & states.defined,
        "light_cone_fraction": light_cone.is_missing & light_cone.was_measured,
    }
    return columns, missing


def _convert_to_flags(values: Array) -> Array:
    """Return an object array that is True where `values` is positive, None where it is NaN, and otherwise False."""
    return np.where(np.isnan(values), np.array(None), values > 0)


def _combine_symmetries(quantities: FieldQuantities) -> tuple[SymmetryColumns, Array, Array]:
    """Return the symmetry columns, the parities [state, 3], and the mask of the states whose symmetry is missing."""
    run, multiplicity = quantities.run, np.bincount(quantities.group_ids)[quantities.group_ids]
    measured, parities = quantities.get_values(quantities.symmetry), get_solver_parities(run)
    parities = np.where(parities == 0, measured.records["parities"], parities)
    names, shown_parities = measured.records["symbol"].astype(object), parities.copy()
    shown_parities[np.isin(run.states.parity.astype("U1"), ("t", "z")), 2] = 0  # The `parity` column gives this.
    shown_parities[(multiplicity > 1) & (names != "")] = 0  # Those of a multiplet's members are of arbitrary mixtures.
    for row in np.flatnonzero(shown_parities.any(1)).tolist():
        names[row] = format_symmetry(names[row], shown_parities[row])
    return SymmetryColumns(multiplicity, names), parities, measured.is_missing & measured.was_measured


def _reduce_to_bands(run: Run, properties: Properties, band_columns: Columns) -> Columns:
    """Return `band_columns` with the properties of each band's states, reduced over the k-points."""
    states, bands, table = properties.states, run.bands, dict(band_columns)

    def has_any_state(mask: Array) -> Array:
        return np.asarray(np.bincount(bands.band_index, mask) > 0)

    def select_states(scores: Array) -> Array:
        return find_max_score_indices(scores, bands.band_index)

    peak_rows = select_states(-np.nan_to_num(run.states.V_rel, nan=np.inf))
    for name in ("E_rel", "V_rel", *collect_column_specs(FiguresOfMerit)):
        values = states[name]
        if name == "above_light_line":  # One radiating state makes a band lossy.
            table[name] = _convert_to_flags(bands.average_states(values.astype(float)))
        elif name in PEAK_COLUMNS:
            table[name] = values[peak_rows]
        elif name in ARITHMETIC_MEAN_COLUMNS:
            table[name] = bands.average_states(values)
        else:
            with np.errstate(divide="ignore"):
                means = np.exp(bands.average_states(np.log(values)))
            first_values = values[peak_rows]  # A band whose states all have one value keeps it exactly.
            table[name] = np.where(has_any_state(values != first_values[bands.band_index]), means, first_values)
    for name in properties.missing.keys() & table.keys():  # A mean over the remaining states would be another value.
        table[name] = np.where(has_any_state(properties.missing[name]), np.nan, table[name])
    table["purcell_factor"] = np.where(table["kind"] == "point", table["purcell_factor"], np.nan)
    table["freq_error"] = np.where(table["c"] > 0, bands.average_states(states["freq_error"]), np.nan)
    has_symmetry = states["symmetry"] != ""
    symmetry = states["symmetry"][select_states(has_symmetry.astype(int))]
    has_conflict = has_any_state(has_symmetry & (states["symmetry"] != symmetry[bands.band_index]))
    multiplicity = states["multiplicity"][select_states(-states["multiplicity"])]
    return table | SymmetryColumns(multiplicity, np.where(has_conflict, "", symmetry)).columns()
