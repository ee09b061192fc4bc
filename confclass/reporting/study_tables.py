"""Assemble the computed columns of a study into its `Result` tables, by the stem of their files."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from confclass.core.columns import Column
from confclass.core.errors import replace_unprintable
from confclass.core.grid import Array
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Units
from confclass.core.table import Columns, Table
from confclass.measurement.optics import PhysicalUnits
from confclass.reporting.text.study import describe_ensemble, describe_study, list_ensemble_notes, list_study_notes
from confclass.studies.assemble import RunTable, Study, TrackTable
from confclass.studies.coupling import COUPLING_COLUMN
from confclass.studies.ensemble import Ensemble, EnsembleTable
from confclass.studies.parameters import Parameter
from confclass.studies.slopes import FREQUENCY_SLOPE_COLUMN, WAVELENGTH_SLOPE_COLUMN

PARAMETER_COLUMN = Column("", "A parameter that varies between the runs")
SPECS = {
    "run": Column("", "The name of the run"),
    "coupling_{}": COUPLING_COLUMN,
    "dfreq_d{}": FREQUENCY_SLOPE_COLUMN,
    "dwavelength_d{}": WAVELENGTH_SLOPE_COLUMN,
} | collect_column_specs(PhysicalUnits)
SHOWN_TRACK_COLUMNS = ("track", "parity", "band", "kind", "freq", "wavelength_nm", "freq_error", "multiplicity")
SHOWN_RUN_COLUMNS = ("cells", "bands", "point", "point_from", "point_to", "line", "plane", "doubtful")
SHOWN_ENSEMBLE_COLUMNS = (
    *("parity", "freq", "wavelength_nm", "dos", "confined_fraction", "participation_ratio"),
    *("decay_length", "decay_length_error"),
)


def tabulate_study(study: Study) -> dict[str, Result]:
    """Return the tables `study-tracks`, which `study` prints, and `study`, which has one row for each run."""
    names, parameters = [run.name for run in study.runs], [*study.axes, *study.parameters]
    couplings = {f"coupling_{direction}": values for direction, values in study.couplings.items()}
    columns = study.modes.columns() | study.physical_units.columns() | couplings
    for prefix, slopes in (("dfreq_d", study.slopes), ("dwavelength_d", study.wavelength_slopes)):
        columns |= {prefix + _escape_formula(name): values for name, values in slopes.items()}
    parameter_columns = _tabulate_parameters(parameters, columns)
    leading = {"run": np.array(names, object)} | parameter_columns
    by = list(parameter_columns)[: len(study.plot_axes)]
    shown = ["run", *by, *SHOWN_TRACK_COLUMNS, study.volume_column]
    if study.plot_axes and not (study.size_series or study.resolution_series):
        prefix = "dwavelength_d" if study.wavelength_slopes else "dfreq_d"
        shown += [prefix + _escape_formula(axis.name) for axis in study.plot_axes]
    shown += ["cells_needed", "bandwidth", *couplings]
    modes = Result(
        "study",
        "study",
        {name: values[study.run_index] for name, values in leading.items()} | columns,
        list(describe_study(study)),
        _create_details("Confined modes", parameter_columns, shown, [*leading, *columns]),
        list(list_study_notes(study)),
        _collect_specs(TrackTable, parameter_columns, study.units),
    )
    modes.details |= {"by": by, "accuracy": study.accuracy}
    return {"study-tracks": modes, "study": _tabulate_runs(study.run_table, names, parameters, modes, study.units)}


def tabulate_ensemble(ensemble: Ensemble) -> dict[str, Result]:
    """Return the tables `study-ensemble`, which `study` prints, and `study`, which has one row for each run."""
    plan, columns = ensemble.plan, ensemble.table.columns() | ensemble.physical_units.columns()
    parameter_columns = _tabulate_parameters(plan.parameters, columns)
    columns = {name: values[ensemble.run_index] for name, values in parameter_columns.items()} | columns
    statistics = Result(
        "study",
        "study",
        columns,
        list(describe_ensemble(ensemble)),
        _create_details(
            "Ensemble statistics", parameter_columns, [*parameter_columns, *SHOWN_ENSEMBLE_COLUMNS], columns
        ),
        list(list_ensemble_notes(plan)),
        _collect_specs(EnsembleTable, parameter_columns, plan.units),
    )
    statistics.details["ensemble"] = plan.seed.name
    names = [plan.realizations[index].name for index in ensemble.included_runs]
    parameters = [p.select_runs(ensemble.included_runs) for p in (*plan.parameters, plan.seed, *plan.averaged)]
    runs = _tabulate_runs(ensemble.run_table, names, parameters, statistics, plan.units)
    return {"study-ensemble": statistics, "study": runs}


def _tabulate_runs(
    table: RunTable, names: list[str], parameters: Sequence[Parameter], main: Result, units: Units
) -> Result:
    """The result shares its lists of summary lines and notes with `main`."""
    parameter_columns = _tabulate_parameters(parameters, table.columns())
    columns = {"run": np.array(names, object)} | table.columns() | parameter_columns
    shown = ["run", *parameter_columns, *SHOWN_RUN_COLUMNS]
    details = _create_details("Confined bands in each run", parameter_columns, shown, columns)
    specs = _collect_specs(RunTable, parameter_columns, units)
    return Result("study", "study", columns, main.summary, details, main.notes, specs)


def _create_details(title: str, parameters: Columns, shown: list[str], available: Collection[str]) -> dict[str, object]:
    return {"title": title, "parameters": list(parameters), "shown": [name for name in shown if name in available]}


def _collect_specs(table_type: type[Table], parameters: Columns, units: Units) -> dict[str, Column]:
    """Return the metadata of a table, with the `units` of its runs in place of c/a and a."""

    def replace_unit(match: re.Match[str]) -> str:
        return (units.frequency or units.spectral_quantity) if match[0] == "c/a" else units.length or "length"

    specs = SPECS | collect_column_specs(table_type) | dict.fromkeys(parameters, PARAMETER_COLUMN)
    return {name: spec._replace(unit=re.sub(r"c/a|\ba\b", replace_unit, spec.unit)) for name, spec in specs.items()}


def _tabulate_parameters(parameters: Sequence[Parameter], other_columns: Columns) -> Columns:
    """Return one column for each parameter. One named like any of `other_columns` gets the suffix `_parameter`."""
    columns = {}
    for parameter in parameters:
        suffix = "_parameter" if parameter.name in (*other_columns, "run") else ""
        columns[_escape_formula(parameter.name) + suffix] = _convert_values(parameter)
    return columns


def _convert_values(parameter: Parameter) -> Array:
    if not parameter.is_numeric:
        return np.array([_escape_formula(str(value or "")) for value in parameter.values], object)
    values = parameter.positions
    return values.astype(int) if (np.abs(values) < 2**53).all() and not (values % 1).any() else values


def _escape_formula(text: str) -> str:
    """Insert `_` before any character with which a spreadsheet would start a formula."""
    return re.sub(r"(^|;)(?=\s*[=+\-@])", r"\1_", replace_unprintable(text))
