"""The output table of a command, and its conversion to CSV, JSON, HTML and pandas."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import IO, TYPE_CHECKING, Any

import msgspec
import numpy as np

from confclass.core.columns import Column, get_column_specs
from confclass.core.errors import ConfclassError, replace_unprintable
from confclass.core.grid import Array
from confclass.core.table import Table

if TYPE_CHECKING:
    import pandas

BLOCK_ROW_COUNT = 5000  # Bounds the number of rows that are Python objects at one time.
HTML_EDGE_ROW_COUNT = 10  # The HTML table shows this many rows from each end.


@dataclass(repr=False)
class Result:
    """A table with one row per state, band, segment or K. `result["c"]` is a column, as an array.

    Attributes:
        run: The name of the run.
        method: The name of the table, which is also the stem of its stored files.
        columns: One array of shape (row_count,) per column name.
        summary: The findings, as sentences.
        details: The findings and the parameters chosen, as data.
        notes: Warnings, as sentences.
        specs: The unit and description by column name, from `collect_column_specs`. It may list absent columns.
    """

    run: str
    method: str
    columns: dict[str, Array]
    summary: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    specs: Mapping[str, Column] = field(default_factory=dict)

    def __getitem__(self, column: str) -> Array:
        if column not in self.columns:
            raise KeyError(f"the table {self.method} has no column {column!r}; it has {', '.join(self.columns)}")
        return self.columns[column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __repr__(self) -> str:
        return f"<Result of {self.method} for {self.run!r}: {len(self)} rows, {len(self.columns)} columns>"

    def _repr_html_(self) -> str:
        """Return the summary, the first and last rows, and the notes as HTML for Jupyter."""
        row_count, specs = len(self), self.describe_columns()
        is_truncated = row_count > 3 * HTML_EDGE_ROW_COUNT
        indices = np.r_[:HTML_EDGE_ROW_COUNT, -HTML_EDGE_ROW_COUNT:0] if is_truncated else np.arange(row_count)
        headings = "".join(
            f'<th title="{escape(specs.get(name, {}).get("description", ""))}">{escape(name)}</th>'
            for name in self.columns
        )
        rows = [
            "".join(f"<td>{escape(format_cell(row[name]))}</td>" for name in self.columns)
            for row in self.take_rows(indices).rows()
        ]
        if is_truncated:
            rows.insert(HTML_EDGE_ROW_COUNT, "<td>…</td>" * len(self.columns))
        sentences = [*self.summary, *(f"note: {note}" for note in self.notes)]
        return (
            f"<p><b>{escape(replace_unprintable(self.run))}</b>: {escape(self.method)}, {row_count} rows</p>"
            f"<ul>{''.join(f'<li>{escape(replace_unprintable(line))}</li>' for line in sentences)}</ul>"
            f"<table><thead><tr>{headings}</tr></thead>"
            f"<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"
        )

    def describe_columns(self) -> dict[str, dict[str, str]]:
        """Return the `unit` and `description` of each column, by name, as in the stored JSON."""
        patterns = {re.escape(name).replace(r"\{\}", ".+"): spec for name, spec in self.specs.items() if "{}" in name}
        descriptions = {}
        for name in self.columns:
            matches = [spec for pattern, spec in patterns.items() if re.fullmatch(pattern, name)]
            spec = self.specs.get(name) or next(iter(matches), None)
            if spec:
                descriptions[name] = spec._asdict()
        return descriptions

    def to_dataframe(self) -> pandas.DataFrame:
        """Return the columns of the CSV as a pandas DataFrame. `attrs["columns"]` has their units and descriptions."""
        try:
            import pandas
        except ImportError as error:
            raise ConfclassError("to_dataframe needs pandas: run `pip install pandas`") from error
        frame = pandas.DataFrame({"run": [self.run] * len(self)} | self.columns).infer_objects()
        frame.attrs["columns"] = self.describe_columns()
        return frame

    def to_lists(self) -> dict[str, list[Any]]:
        """Return a `run` column and then each column as a list of Python values. A non-finite number becomes None."""
        lists: dict[str, list[Any]] = {"run": [self.run] * len(self)}
        for name, values in self.columns.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                values = np.where(np.isfinite(values), values, np.array(None))
            lists[name] = values.tolist()
        return lists

    def rows(self) -> list[dict[str, Any]]:
        """Return one dict per row, as in the JSON output."""
        lists = self.to_lists()
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def take_rows(self, rows: Array | slice) -> Result:
        """Return the table restricted to `rows` (indices, a mask or a slice), without summary, details or notes."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Result(self.run, self.method, columns, specs=self.specs)


def collect_column_specs(*table_types: type[Table]) -> dict[str, Column]:
    """Return the `Column` of each field of `table_types`, for `Result.specs`. Later types take precedence.

    The key of a `NUMBERED` field is its heading template, such as `p{}`, where `{}` matches any text.
    """
    return {
        table_type.NUMBERED.get(name, (name, 0))[0]: spec
        for table_type in table_types
        for name, spec in get_column_specs(table_type).items()
    }


def convert_rows_to_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """Invert `Result.rows`. `rows` must not be empty."""
    columns = {}
    for name in list(rows[0])[1:]:
        values = [row[name] for row in rows]
        types = set(map(type, values))
        if types <= {float, type(None)}:
            columns[name] = np.array(values, float)
        else:
            columns[name] = np.array(values, None if len(types) == 1 else object)
    return columns


def _iter_blocks(results: Sequence[Result]) -> Iterator[Result]:
    for result in results:
        for start in range(0, len(result), BLOCK_ROW_COUNT):
            yield result.take_rows(slice(start, start + BLOCK_ROW_COUNT))


def write_csv(stream: IO[str], results: Sequence[Result]) -> None:
    """Write the rows of all `results` to `stream`, under one header that is the union of their columns."""
    header = list(dict.fromkeys(name for result in results for name in ("run", *result.columns)))
    writer = csv.writer(stream, lineterminator="\n")
    if header:
        writer.writerow(header)
    for block in _iter_blocks(results):
        lists = block.to_lists()
        writer.writerows(zip(*(lists.get(name, [None] * len(block)) for name in header), strict=True))


def iter_json_chunks(results: Sequence[Result]) -> Iterator[bytes]:
    """Yield the rows of all `results` as consecutive chunks of one JSON array."""
    yield b"["
    for block_index, block in enumerate(_iter_blocks(results)):
        if block_index:
            yield b","
        yield to_json(block.rows())[1:-1]
    yield b"]"


def to_json(value: Mapping[str, Any] | Sequence[Any]) -> bytes:
    """Encode `value`, which may contain NumPy arrays and scalars, as JSON."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())


def format_cell(value: Any) -> str:
    """Format a table cell for display: a float with four significant digits, and None or NaN as empty."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:#.4g}".rstrip(".")
    return "" if value is None else replace_unprintable(str(value))


def format_ranges(numbers: Array) -> str:
    """Format the sorted integers `numbers` as in `1-3, 7`."""
    groups = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{group[0]}-{group[-1]}" if len(group) > 1 else str(group[0]) for group in groups)
