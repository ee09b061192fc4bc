"""Read CSV tables of states (band, frequency, Ẽ, Ṽ) and of run parameters, as scripts and spreadsheets write them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from math import isinf, isnan, nan
from pathlib import Path
from typing import NamedTuple

from confclass.core.errors import ConfclassError
from confclass.readers.base import read_text

TABLE_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
MAX_HEADER_LINE, MAX_HEADER_LENGTH = 100, 10_000
MISSING_VALUES = ("", "nan", "na", "n/a", "#n/a")
STATE_COLUMN_ALIASES = {
    "band": ("band", "bandindex", "bandnumber", "bandno"),
    "freq": ("freq", "frequency", "omega", "ω"),
    "E_rel": ("erel", "e", "etilde", "relativeenergy"),
    "V_rel": ("vrel", "v", "vtilde", "relativevolume", "relativemodevolume"),
    "k": ("k", "kindex", "kpoint"),
    "parity": ("parity",),
    "cells": ("cells",),
    "run": ("run",),
}
STATE_COLUMNS = {alias: column for column, aliases in STATE_COLUMN_ALIASES.items() for alias in aliases}
REQUIRED_STATE_COLUMNS = ("band", "E_rel", "V_rel")
NUMERIC_STATE_COLUMNS = ("band", "freq", "E_rel", "V_rel", "k")
ACCOUNTING_NEGATIVE = re.compile(r"\(([\d.]+)\)|([\d.,]+)-")  # "(1,2)" may be a vector, and stays text.
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
# The syntax of a number for each decimal mark. The other mark, a space or an apostrophe may separate thousands.
NUMBER_PATTERNS = {
    mark: re.compile(
        rf"([-+]?(?:[1-9]\d{{0,2}}(?:[{separator} '’]\d{{3}})+|\d+|(?=[{mark}]\d)))"
        rf"([{mark}]\d*)?(e[-+]?\d{{1,3}})? ?(%?)",
        re.IGNORECASE,
    )
    for mark, separator in (".,", ",.")
}


class StateRow(NamedTuple):
    """One row of a table of states."""

    parity: str
    k: int
    band: int
    freq: float
    E_rel: float
    V_rel: float


@dataclass(frozen=True)
class CsvTable:
    """The text of a table's data rows."""

    delimiter: str
    rows: dict[int, dict[str, str]]  # By line number, then by column name.
    errors: dict[int, str]  # By line number.

    def detect_decimal_mark(self, columns: Iterable[str]) -> str | None:
        """Return the decimal mark that the numbers in `columns` use, or None if they do not determine it."""
        marks, has_comma = set[str](), False
        for text in {row[column] for column in columns for row in self.rows.values() if column in row}:
            interpretations = _parse_number_variants(text)
            if len(interpretations) == 1:
                marks.update(interpretations)
            has_comma |= bool(interpretations) and "," in text
        if not (marks or has_comma or self.delimiter == ";"):
            return "."
        return marks.pop() if len(marks) == 1 else None


def _read_csv_table(
    path: Path, parse_heading: Callable[[str], str], is_header: Callable[[list[str]], bool], expected_header: str
) -> CsvTable:
    """Read the rows below the header, skipping titles, comments, blank rows and repeated headers.

    Args:
        path: The file.
        parse_heading: Maps a heading to its column name, or to "" for a column to ignore.
        is_header: Returns whether a list of column names is the header.
        expected_header: Describes the header in the error for a file without one.
    """
    stream = io.StringIO(read_text(path))
    candidates = (
        (line_number, delimiter, [parse_heading(heading.strip()) for heading in headings])
        for line_number, line in enumerate(islice(stream, MAX_HEADER_LINE), start=1)
        for delimiter in DELIMITERS
        for headings in csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=delimiter, skipinitialspace=True)
    )
    match = next((candidate for candidate in candidates if is_header(candidate[2])), None)
    if match is None:
        raise ConfclassError(f"{path}: no header row with {expected_header}")
    header_line, delimiter, header = match
    if duplicates := [name for name in header if name and header.count(name) > 1]:
        raise ConfclassError(f"{path}, line {header_line}: two columns could be `{duplicates[0]}`; rename one")
    table = CsvTable(delimiter, {}, {})
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    next_line = header_line + 1
    try:
        for fields in reader:
            line_number, next_line = next_line, header_line + reader.line_num + 1
            fields = [field.strip() for field in fields]
            if not any(fields) or fields[0].startswith("#") or list(map(parse_heading, fields)) == header:
                continue
            row = {name: text for name, text in zip(header, fields, strict=False) if name}
            if any(fields[len(header) :]):
                table.errors[line_number] = f"it has {len(fields)} values under {len(header)} headings"
            elif multiline_columns := [name for name, text in row.items() if "\n" in text]:
                table.errors[line_number] = (
                    f"`{multiline_columns[0]}` has a line break in quotes; remove it or close the quote"
                )
            else:
                table.rows[line_number] = row
    except csv.Error as error:
        table.errors[next_line] = str(error)
    if not (table.rows or table.errors):
        raise ConfclassError(f"{path}: the table has a header, but no rows")
    return table


def _raise_row_errors(path: Path, errors: dict[int, str]) -> None:
    if errors:
        raise ConfclassError("\n".join(f"{path}, line {line}: {cause}" for line, cause in sorted(errors.items())))


def _parse_number_variants(text: str) -> dict[str, str]:
    """Return `text` in Python's number syntax, for each decimal mark under which it is a number."""
    text = unicodedata.normalize("NFKC", text).lstrip("'").replace("−", "-")
    if match := ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{match[1] or match[2]}"
    interpretations = {}
    for mark, pattern in NUMBER_PATTERNS.items():
        if match := pattern.fullmatch(text):
            integer_part, fraction, exponent, percent_sign = match.groups("")
            number = re.sub(r"[., '’]", "", integer_part) + fraction.replace(",", ".") + exponent
            interpretations[mark] = str(Decimal(number).scaleb(-2)) if percent_sign else number
    return interpretations


def _normalize_number(column: str, text: str, decimal_mark: str | None) -> str:
    """Return `text` in Python's number syntax, or unchanged if it is not a number. Raise ValueError if ambiguous."""
    if SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"{column} is {text!r}, a spreadsheet's error value")
    interpretations = _parse_number_variants(text)
    values = sorted(set(interpretations.values()))
    if len(values) < 2:
        return values[0] if values else text
    if decimal_mark is None:
        raise ValueError(
            f"{column} is {text!r}, which can mean {values[0]} or {values[1]}; write it without a thousands separator, "
            "or with more or fewer than three decimals"
        )
    return interpretations[decimal_mark]


def read_state_table(path: Path) -> tuple[list[StateRow], str | None]:
    """Return the sorted states in the table `path`, and the text of its `cells` column if it has one."""
    table = _read_csv_table(
        path,
        _parse_state_heading,
        lambda header: set(REQUIRED_STATE_COLUMNS) <= set(header),
        "the columns band, E_rel and V_rel (and freq, if known)",
    )
    decimal_mark = table.detect_decimal_mark(NUMERIC_STATE_COLUMNS)
    states: dict[tuple[str, int, int], StateRow] = {}
    for line_number, row in table.rows.items():
        try:
            state = _parse_state_row(row, decimal_mark)
            if states.setdefault(state[:3], state) is not state:
                raise ValueError(f"band {state.band} is listed twice; add a `k` or `parity` column if they differ")
        except ValueError as error:
            table.errors[line_number] = str(error)
    for column in ("run", "cells"):
        if len({row.get(column, "") for line, row in table.rows.items() if line not in table.errors}) > 1:
            raise ConfclassError(f"{path}: it holds several values of `{column}`; give one table for each run")
    _raise_row_errors(path, table.errors)
    return sorted(states.values()), next(iter(table.rows.values())).get("cells") or None


def _parse_state_heading(heading: str) -> str:
    """Return the column that `heading` names, ignoring its case, accents, spacing and unit."""
    return STATE_COLUMNS.get(re.sub(r"[(\[].*?[)\]]|[\W_]", "", unicodedata.normalize("NFKD", heading).lower()), "")


def _parse_state_row(row: dict[str, str], decimal_mark: str | None) -> StateRow:
    if missing_columns := [column for column in REQUIRED_STATE_COLUMNS if column not in row]:
        raise ValueError(f"the row ends before its {missing_columns[0]}")
    row = {"k": "1", "freq": "", "parity": ""} | row
    values = {}
    for column in NUMERIC_STATE_COLUMNS:
        text = _normalize_number(column, row[column], decimal_mark)
        try:
            values[column] = nan if text.lower() in MISSING_VALUES else float(text)
        except ValueError:
            raise ValueError(f"{column} is {text!r}, which is not a number") from None
    band, freq, energy, volume, k = values.values()
    for column in ("band", "k"):
        if not (values[column].is_integer() and 1 <= values[column] < 1e9):
            raise ValueError(f"{column} is {row[column]!r}; it must be a whole number from 1")
    is_zero_frequency_state = isnan(energy) and isnan(volume) and not freq > 0
    if not (is_zero_frequency_state or (0 <= energy <= 1 + 1e-6 and 0 < volume <= 1 + 1e-6)):
        raise ValueError(f"E_rel is {row['E_rel']!r} and V_rel {row['V_rel']!r}; both must be between 0 and 1")
    if isinf(freq):
        raise ValueError(f"freq is {row['freq']!r}; it must be finite")
    if not re.fullmatch(r"([A-Za-z][A-Za-z0-9]{0,11})?", row["parity"]):
        raise ValueError(f"parity is {row['parity']!r}; it must be a short word such as te")
    return StateRow(row["parity"].lower(), int(k), int(band), freq, energy, volume)


def read_parameters(path: Path) -> dict[str, dict[str, str]]:
    """Return the parameters in the table `path`, by run and then by name.

    Numbers are in Python's syntax, and empty cells are omitted. Names are case-sensitive, since R and r may differ.
    """
    table = _read_csv_table(
        path,
        lambda heading: "run" if heading.lower() == "run" else heading,
        lambda header: "run" in header and sum(map(bool, header)) > 1,
        "a column `run` and one column for each parameter",
    )
    decimal_mark = table.detect_decimal_mark({name for row in table.rows.values() for name in row} - {"run"})
    parameters: dict[str, dict[str, str]] = {}
    for line_number, row in table.rows.items():
        try:
            run = row.pop("run", "").lstrip("'")
            if not run:
                raise ValueError("it names no run")
            if run in parameters:
                raise ValueError(f"run {run} is listed twice")
            parameters[run] = {
                name: _normalize_number(name, text, decimal_mark)
                for name, text in row.items()
                if text.lower() not in MISSING_VALUES
            }
        except ValueError as error:
            table.errors[line_number] = str(error)
    _raise_row_errors(path, table.errors)
    return parameters
