"""Parse COMSOL's text export of expressions on a regular grid, in the spreadsheet and grid layouts.

Both start with lines such as `% Dimension: 2`. The spreadsheet layout then has a line of column headings, and a row for
each point. The grid layout has `% Grid` with a line of coordinates for each axis, and for each expression `% Data`, its
heading, and its values with x varying fastest. A heading reads `expression (unit) @ parameters`.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, groupby, pairwise
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.readers.base import open_text, read_head, validate_shape

SUFFIXES = (".txt", ".csv", ".dat")
PROBED_BYTES = 4096
SEPARATORS = ' \t\n",;'
METADATA = re.compile(r'(Model|Version|Date|Dimension|Nodes|Expressions|Description|Length unit)"?[:,;\t](.*)')
COORDINATE_TOLERANCE = 0.02  # In grid steps. Without full precision, COMSOL rounds to five digits.
MIN_FILL_FRACTION = 0.05  # Of the points of the grid that a spreadsheet must have.


class Heading(NamedTuple):
    expression: str
    unit: str
    parameters: str  # The text after "@".


class Header(NamedTuple):
    dimension: int
    node_count: int | None
    length_unit: str | None
    is_grid_layout: bool
    headings: tuple[Heading, ...]  # Without those of the coordinates.
    is_complex: bool
    is_terminated: bool  # The last line is complete.


class Export(NamedTuple):
    coordinates: list[Array]  # Ascending and equally spaced, for each axis.
    values: Array  # Shape (heading_count, *grid), with NaN outside the geometry.


def is_export(path: Path) -> bool:
    """Return whether the file `path` starts like an export of data. An exported table has no `Dimension`."""
    start = read_head(path, PROBED_BYTES)
    return bool(re.search(rb"% *(Model|Version)\b", start) and re.search(rb"% *Dimension\b", start))


def _is_comment(line: str) -> bool:
    return line.startswith(("%", '"%'))


def _group_lines(lines: Iterable[str]) -> Iterator[tuple[bool, Iterator[str]]]:
    """Group successive comment lines (True) and lines of numbers (False), without titles and empty rows."""
    lines = dropwhile(lambda line: not _is_comment(line), lines)
    return groupby((line for line in lines if line.strip(SEPARATORS)), _is_comment)


def read_header(path: Path) -> Header:
    """Return the metadata and the headings of the export `path`."""
    metadata, comments, section_count, is_complex, line = {}, [], 0, False, ""
    with open_text(path) as stream:
        for is_comment, lines in _group_lines(stream):
            section_count += not is_comment
            for line in lines:
                if not is_comment:
                    is_complex = is_complex or "i" in line.replace("Infinity", "")
                elif entry := METADATA.match(comment := line.partition("%")[2].strip()):
                    metadata[entry[1]] = entry[2].strip(SEPARATORS)
                elif comment.strip(SEPARATORS):
                    comments.append(comment)
    try:
        dimension, expression_count = int(metadata["Dimension"]), int(metadata["Expressions"])
        node_count = int(metadata["Nodes"]) if "Nodes" in metadata else None
    except (KeyError, ValueError) as error:
        raise ConfclassError(f"its header has no valid Dimension, Nodes or Expressions ({error})") from error
    if not 1 <= dimension <= 3:
        raise ConfclassError(f"its Dimension is {dimension}; export a field on a grid of 1 to 3 dimensions")
    if not (comments and section_count):
        raise ConfclassError("it has a header, but no values: the file is truncated")
    if comments[0].startswith("Coordinates"):
        raise ConfclassError("it is in the sectionwise layout; export a regular grid as Spreadsheet or Grid")
    is_grid_layout = comments[0].strip(",;") == "Grid"
    if is_grid_layout:
        titles = [re.sub(r"^Data\W*$|^Data \((.*)\)$", r"\1", line) for line in comments[1:]]
        headings = [heading for title in titles for heading in _split_headings(title)]
    else:
        headings = _split_headings(comments[-1])[dimension:]
    if len(headings) != expression_count or section_count != 1 + is_grid_layout * expression_count:
        raise ConfclassError(
            f"its header announces {expression_count} expressions, but it has {len(headings)} headings and "
            f"{section_count} sections of numbers: the file is truncated, or an expression contains spaces"
        )
    length_unit = metadata.get("Length unit")
    return Header(dimension, node_count, length_unit, is_grid_layout, tuple(headings), is_complex, line[-1].isspace())


def _split_headings(line: str) -> list[Heading]:
    """Split a line of headings. They can be separated by one space, and their parameters contain spaces and commas."""
    tokens, depth = [""], 0
    for character in re.sub(r" ([-+*/^]) ", r"\1", line):
        depth += (character in "([") - (character in ")]")
        if depth <= 0 and (character.isspace() or character in ',;"'):
            tokens.append("")
        else:
            tokens[-1] += character
    tokens = list(filter(None, tokens))
    is_unit = [False, *(bool(re.fullmatch(r"\((?:[^()]|\([^()]*\))*\)", token)) for token in tokens[1:])]
    starts = [index - 1 - is_unit[index - 1] for index, token in enumerate(tokens) if token == "@" and index]
    # The coordinates, and the expressions of a stationary study, have no parameters.
    starts = [index for index in range(starts[0] if starts else len(tokens)) if not is_unit[index]] + starts
    headings = []
    for start, end in pairwise([*starts, len(tokens)]):
        has_unit = start + 1 < end and is_unit[start + 1]
        unit = tokens[start + 1][1:-1] if has_unit else ""
        headings.append(Heading(tokens[start], unit, " ".join(tokens[start + 2 + has_unit : end])))
    return headings


def read_export(path: Path, header: Header) -> Export:
    """Return the coordinates and all values of the export `path`."""
    dtype = complex if header.is_complex else float
    with open_text(path) as stream:
        sections = (lines for is_comment, lines in _group_lines(stream) if not is_comment)
        grid_lines = next(sections) if header.is_grid_layout else ()
        coordinates = [_parse_numbers([line], float)[0] for line in grid_lines]
        blocks = [_parse_numbers(lines, dtype) for lines in sections]
    if header.is_grid_layout:
        shape = tuple(map(len, coordinates))
        validate_shape(shape)
        if len(shape) != header.dimension or any(block.size != prod(shape) for block in blocks):
            raise ConfclassError(f"a Data section does not have the {prod(shape)} values of its grid: it is truncated")
        points = np.stack(np.meshgrid(*coordinates[::-1], indexing="ij")[::-1], -1).reshape(-1, len(shape))
        table = np.reshape(blocks, (len(blocks), -1)).T
    else:
        [table] = blocks
        row_count, column_count = header.node_count or len(table), header.dimension + len(header.headings)
        if table.shape != (row_count, column_count):
            raise ConfclassError(
                f"it has {len(table)} rows of {table.shape[1]} values, but its header announces {row_count} rows of "
                f"{column_count}: the file is truncated"
            )
        points, table = table[:, : header.dimension].real, table[:, header.dimension :]
    # A number that lost a part of its negative exponent is far too large.
    magnitudes = np.nan_to_num(np.abs(table[:, -1]))
    if not header.is_terminated and magnitudes[-1] > 10 * magnitudes[:-1].max(initial=0):
        raise ConfclassError("its last number is incomplete: the file is truncated")
    coordinates, indices = zip(*map(_index_coordinates, points.T), strict=True)  # type: ignore[assignment]
    shape = tuple(map(len, coordinates))
    validate_shape(shape)
    flat_indices = np.ravel_multi_index(indices, shape)
    if not MIN_FILL_FRACTION * prod(shape) <= len(np.unique(flat_indices)) == len(flat_indices):
        raise ConfclassError("its points do not form one regular grid; set `Points to evaluate in` to Regular grid")
    values = np.full((table.shape[1], prod(shape)), np.nan, table.dtype)
    values[:, flat_indices] = table.T
    return Export(list(coordinates), values.reshape(-1, *shape))


def _parse_numbers(lines: Iterable[str], dtype: type) -> Array:
    """Return a table of numbers that are separated by spaces, commas or semicolons. 1E-3+2i is complex."""

    def normalize_line(line: str) -> str:
        if ";" in line:  # A spreadsheet that separates with semicolons writes decimal commas.
            line = line.replace(",", ".").replace(";", " ")
        return line.replace("Infinity", "Inf").replace(",", " ").replace('"', " ").replace("i", "j")

    try:
        return np.loadtxt(map(normalize_line, lines), dtype, ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0]
        raise ConfclassError(f"the file is truncated, or holds text among its numbers ({cause})") from error


def _index_coordinates(values: Array) -> tuple[Array, Array]:
    """Return the equally spaced coordinates that `values` take, and the index of each value among them."""
    if not np.isfinite(values).all():
        raise ConfclassError("one of its coordinates is NaN or infinite")
    distinct = np.unique(values)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 1e-9 * np.abs(distinct).max()]
    if not len(gaps):
        return distinct[:1], np.zeros(len(values), int)
    step_count = int(np.rint(gaps / np.median(gaps)).sum())
    fractional_indices = (values - distinct[0]) / (distinct[-1] - distinct[0]) * step_count
    indices = np.rint(fractional_indices).astype(int)
    if np.abs(fractional_indices - indices).max() > COORDINATE_TOLERANCE or step_count > 2 * len(gaps):
        raise ConfclassError("its points are not equally spaced; set `Points to evaluate in` to Regular grid")
    return np.linspace(distinct[0], distinct[-1], step_count + 1), indices
