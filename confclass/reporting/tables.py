"""The columns that all tables share, the table of `ingest`, and the row filters."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from confclass.core.columns import Column
from confclass.core.errors import replace_unprintable
from confclass.core.grid import Array, format_sizes
from confclass.core.options import DisplayOptions
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run, Units
from confclass.core.table import Columns, Table

FILTERABLE_TABLES = ("classify", "classify-states", "modes")
_K_VECTOR = Column("", "The k-vector in the supercell's reciprocal basis, where the solver gives it")
_PARITY = Column("", "The solver's polarisation or parity, such as `te` or `zevenyodd`")
_BAND = Column("", "The band number, from 1")


@dataclass(frozen=True)
class StateColumns(Table):
    """The columns that identify a state, and its two measures of confinement."""

    parity: Annotated[Array, _PARITY]
    k: Annotated[Array, Column("", "The number of the k-point, from 1")]
    band: Annotated[Array, _BAND]
    freq: Annotated[Array, Column("c/a", "The frequency, which is a/λ for light; or the energy")]
    E_rel: Annotated[Array, Column("", "Ẽ, the fraction of the energy inside the volume V_C around the defect")]
    V_rel: Annotated[Array, Column("", "Ṽ = mean W / max W, the mode volume relative to the supercell's")]
    k1: Annotated[Array, _K_VECTOR]
    k2: Annotated[Array, _K_VECTOR]
    k3: Annotated[Array, _K_VECTOR]

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Select the columns from the states of `run`."""
        states = run.states
        return cls(states.parity, states.k, states.band, states.freq, states.E_rel, states.V_rel, *run.k_vectors.T)


@dataclass(frozen=True)
class BandColumns(Table):
    """Describes the columns of `Bands`."""

    parity: Annotated[Array, _PARITY]
    band: Annotated[Array, _BAND]
    freq: Annotated[Array, Column("c/a", "The mean frequency over the k-points")]
    freq_min: Annotated[Array, Column("c/a", "The minimum frequency over the k-points")]
    freq_max: Annotated[Array, Column("c/a", "The maximum frequency over the k-points")]
    E_rel: Annotated[Array, Column("", "The mean of Ẽ over the k-points")]
    V_rel: Annotated[Array, Column("", "The geometric mean of Ṽ over the k-points")]


@dataclass(frozen=True)
class SourceColumns(Table):
    """Describes the columns that state where a row comes from."""

    cells: Annotated[Array, Column("", "The supercell's size in cells, such as `3x3x3` or `1x5.75`")]
    file: Annotated[Array, Column("", "The file that was read")]
    path: Annotated[Array, Column("", "The run's directory")]


def convert_spec_units(specs: Mapping[str, Column], units: Units) -> dict[str, Column]:
    """Return `specs` with the units c/a and a replaced by the frequency and length units of `units`."""
    replacements = {"c/a": units.frequency, "a": units.length}
    return {
        name: spec._replace(unit=re.sub(r"c/a|\ba(?![a-z])", lambda match: replacements[match[0]], spec.unit))
        for name, spec in specs.items()
    }


def tabulate_states(run: Run, file_names: Array | None) -> Result:
    """Return the table of `ingest`. `file_names` [state] are bytes, or None for a run that was read from a table."""
    structure, state_columns = run.structure, StateColumns.from_run(run).columns()
    columns = {name: state_columns[name] for name in ("parity", "k", "band", "freq")}
    columns |= {"cells": np.full(len(run), format_sizes(structure.cells))} | state_columns
    summary = [structure.summary()]
    if file_names is not None:
        names = replace_unprintable(os.fsdecode(b"/".join(file_names.tolist()))).split("/")
        # The prefix keeps a spreadsheet from evaluating a name as a formula.
        columns["file"] = np.array([f"./{name}" for name in names], object)
        centre, size = structure.get_vc_in_cells()
        position = ", ".join(f"{x:g}" for x in centre)
        summary.append(f"grid {structure.grid}; V_C is {format_sizes(size.tolist())} cells at ({position})")
    specs = convert_spec_units(collect_column_specs(StateColumns, SourceColumns), run.units)
    return Result(run.name, "ingest", columns, summary, specs=specs)


def filter_result(result: Result, display: DisplayOptions) -> Result:
    """Return the rows of a `classify` or `modes` table that match `display.kind` and `display.freq`."""
    if result.method not in FILTERABLE_TABLES or not (display.kind or display.freq):
        return result
    mask = np.isin(result["kind"], display.kind) if display.kind else np.ones(len(result), bool)
    if display.freq:
        freq_min, freq_max = (result[name if name in result.columns else "freq"] for name in ("freq_min", "freq_max"))
        mask &= (freq_max >= display.freq[0]) & (freq_min <= display.freq[1])
    columns, details = result.take_rows(mask).columns, dict(result.details)
    if "ranges" in details:
        details["ranges"] = list_band_ranges(columns) if mask.any() else []
    summary = [*result.summary, f"{mask.sum()} of {len(result)} rows match --kind and --freq"]
    return replace(result, columns=columns, summary=summary, details=details)


def list_band_ranges(table: Columns) -> list[dict[str, Any]]:
    """Return a record for each sequence of consecutive bands of one parity and class."""
    parity, band, c = table["parity"], table["band"], table["c"]
    starts = np.flatnonzero(np.r_[True, (parity[1:] != parity[:-1]) | (np.diff(band) != 1) | (np.diff(c) != 0)])
    columns = {
        "parity": parity[starts],
        "first": band[starts],
        "last": band[np.r_[starts[1:], len(band)] - 1],
        "c": c[starts],
        "freq_min": np.fmin.reduceat(table["freq_min"], starts),
        "freq_max": np.fmax.reduceat(table["freq_max"], starts),
    }
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
