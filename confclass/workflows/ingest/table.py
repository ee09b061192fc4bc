"""Plan the ingest of a table of Ẽ and Ṽ, which has no densities to measure."""

import re
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from confclass.core import limits
from confclass.core.errors import ConfclassError
from confclass.core.grid import Grid, Vector, format_sizes
from confclass.core.options import Corrections
from confclass.core.states import States
from confclass.core.structure import Structure
from confclass.readers.base import Source
from confclass.readers.discovery import compute_fingerprint
from confclass.readers.tables import StateRow, read_state_table
from confclass.store.cache import compute_cache_keys
from confclass.store.directory import RunDirectory
from confclass.store.records import Header, InputSnapshot, StoredStates, compute_digest
from confclass.workflows.ingest.plan import Plan
from confclass.workflows.request import Request
from confclass.workflows.stored_run import merge_corrections


def plan_table(source: Source, directory: RunDirectory, request: Request) -> Plan:
    """Read the table `source`, or its stored rows if the file is deleted, and return a plan that stores them."""
    corrections, options, path = request.corrections, request.reading, source.directory / source.table_name
    unused_options = {
        name: getattr(corrections, name) for name in ("defect", "host", "emitter", "vc_centre", "vc_size")
    }
    unused_options |= {"density": options.density, "arrays": options.arrays}
    if names := [f"`{name}`" for name, value in unused_options.items() if value]:
        raise ConfclassError(f"{' and '.join(names)} cannot apply to a table; leave that out for this run")
    directory.upgrade_format()
    stored = None if options.fresh else directory.find_index()
    cells_text: str | None
    if stored and not path.exists():
        columns = (getattr(stored.states, name).tolist() for name in StateRow._fields)
        rows = list(map(StateRow._make, zip(*columns, strict=True)))
        cells_text = format_sizes(stored.header.structure.cells)
    else:
        rows, cells_text = read_state_table(path)
    parity, k, band, freq, energy, volume = map(np.array, zip(*rows, strict=True))
    if stored and np.array_equal(stored.states.V_rel, volume, equal_nan=True):
        corrections = merge_corrections(stored.header.corrections, corrections)
    cells = _resolve_cells(corrections, cells_text, path)
    structure = Structure(Grid((), "xyz"[: len(cells)], ()), cells)
    states = States(parity, k, band, freq, energy, volume, np.ones(len(rows)))
    header = Header(
        compute_cache_keys(compute_digest(cells, rows), corrections), structure, corrections, has_envelopes=False
    )
    fingerprint = compute_fingerprint(source.directory, source.label, request.timestamp_ns)
    header = replace(header, snapshot=InputSnapshot(fingerprint, request.timestamp_ns))
    return Plan(directory, source, header, reused_states=[StoredStates.from_table(states)])


def _resolve_cells(corrections: Corrections, cells_text: str | None, path: Path) -> Vector:
    """Return the number of cells along each axis, from `corrections` or else from the table's `cells` column."""
    cells = corrections.cells
    if not cells:
        if not cells_text:
            raise ConfclassError(f"{path}: a table does not hold the supercell's size; give it, as in --cells 3,3,3")
        cells = _parse_cells(cells_text, path)
    elif len(cells) == 1:
        if corrections.dimensions is None:
            raise ConfclassError(
                f"{path}: a table does not hold the number of axes; give --cells one number for each, as in "
                f"--cells {cells[0]:g},{cells[0]:g},{cells[0]:g}, or add --dimensions"
            )
        cells *= corrections.dimensions
    if corrections.dimensions not in (None, len(cells)):
        raise ConfclassError(f"{path}: --dimensions is {corrections.dimensions}, but its size is {format_sizes(cells)}")
    return cells


def _parse_cells(text: str, path: Path) -> Vector:
    sizes = re.split(r"[\s,;x×]+", text.lower().strip("[]() "))
    if len(sizes) > 3 or not all(
        re.fullmatch(r"\d+(\.\d+)?", size) and 1 <= float(size) <= limits.MAX_CELLS_PER_AXIS for size in sizes
    ):
        raise ConfclassError(f"{path}: its cells column is {text!r}; expected a size such as 3x3x3")
    return tuple(map(float, sizes))
