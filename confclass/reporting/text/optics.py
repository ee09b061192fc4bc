"""Sentences about point groups, figures of merit and the flags of a table of labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.options import DisplayOptions
from confclass.core.result import format_ranges
from confclass.core.run import Run
from confclass.core.table import Columns
from confclass.measurement.optics import get_length_unit_nm, locate_emitter
from confclass.reporting.text.findings import format_count
from confclass.symmetry.degeneracy import get_run_symmetry
from confclass.symmetry.point_group import get_schoenflies_symbol

FILES_ARE_GONE = "the solver's files were removed before this was measured; restore them and run `confclass ingest`"


def format_point_groups(run: Run) -> list[str]:
    """Return one line such as `point group C4v about (0, 0, 0)`, or none if the medium has no symmetry."""
    descriptions = []
    for site in get_run_symmetry(run).sites:
        symbol = get_schoenflies_symbol(site, run.structure.D) or f"of order {len(site.operations)}"
        if site.rotation_order == 12:
            symbol += " or higher"
        descriptions.append(f"{symbol} about ({', '.join(f'{x:g}' for x in site.centre.round(2) + 0.0)})")
    return [f"point group {'; '.join(dict.fromkeys(descriptions))}"] if descriptions else []


def describe_band_flags(table: Columns) -> list[str]:
    """Return the number of confident bands in the `classify` table, and a line for each flag that some band has."""
    is_uncertain = table["confidence"] < CONFIDENCE_THRESHOLD
    is_guided = (table["c"] > 0) & (table["kind"] != "point")  # A cavity mode always has a part in the light cone.
    masks = {
        "uncertain": is_uncertain,
        "changing class along k (see --per-state)": table["mixed"],
        "confined, but above the light line": table["above_light_line"].astype(bool) & is_guided,
    }
    count = f"{(~is_uncertain).sum()} of {len(is_uncertain)}"
    return [
        f"{count} bands are confident (confidence {CONFIDENCE_THRESHOLD} or more)",
        *(f"{title}: {_format_band_numbers(table, mask)}" for title, mask in masks.items() if mask.any()),
    ]


def _format_band_numbers(table: Columns, mask: Array) -> str:
    """Format the rows of `table` in `mask` as in `te band 11; tm bands 3-5`."""
    parts = []
    for parity in np.unique(table["parity"][mask]).tolist():
        bands = table["band"][mask & (table["parity"] == parity)]
        parts.append(f"{parity} {'bands' if len(bands) > 1 else 'band'} {format_ranges(bands)}".strip())
    return "; ".join(parts)


def describe_missing_values(missing: Mapping[str, Array]) -> list[str]:
    """Return the notes on the values that are empty because the solver's files are gone.

    `missing` has a mask [state] for each such column. Columns with equal counts share a note.
    """
    columns_by_count: dict[int, list[str]] = {}
    for name, mask in missing.items():
        columns_by_count.setdefault(int(mask.sum()), []).append(name)
    return [
        f"{', '.join(names)}: empty for {format_count(count, 'state')}, because {FILES_ARE_GONE}"
        for count, names in columns_by_count.items()
    ]


def describe_emitter(run: Run) -> list[str]:
    """Return a note if `run.emitter` cannot be located or lies outside the supercell, and otherwise none."""
    if run.emitter is None:
        return []
    if (position := locate_emitter(run)) is None:
        return ["--emitter has no effect, because the supercell's size in the solver's length unit is unknown"]
    if np.abs(position).max() > 0.5 + 1e-9:
        return [f"--emitter is outside the supercell, so its periodic image is used; its unit is {run.units.length}"]
    return []


def explain_empty_values(run: Run, row: Mapping[str, Any], display: DisplayOptions) -> dict[str, str]:
    """Return the reason for each empty figure of merit in `row`, a row of the `classify` table, by column name."""
    grid, states = run.structure.grid, run.states
    state_mask = (states.parity == row["parity"]) & (states.band == row["band"])
    # Each requirement is a pair: whether it is unmet, and the reason to give.
    density = (not states.defined[state_mask].any(), "the state has zero frequency and no energy")
    electric = (
        states.V_electric is not None and np.isnan(states.V_electric[state_mask]).all(),
        "it needs the electric energy density; output `dpwr`",
    )
    lattice = (not grid.lattice, "the supercell's size in the solver's length unit is unknown")
    light = (not run.optical, "the wave is not light")
    frequency = (not (states.freq[state_mask] > 0).any(), "it needs a positive frequency")
    medium = (run.load_medium() is None, "it needs the medium; add the epsilon file")
    three_axes = (len(grid.shape) != 3, f"it needs a 3D grid, and this one is {len(grid.shape)}D")
    slab = (not run.structure.slabs, "the structure is not a slab")
    quality = (row.get("quality_factor") is None, "the solver gives no Q; pass --quality-factor")
    index = (row.get("mode_volume") is not None, "εμ is not positive at that position")
    emitter_records = run.field_measurements.get("emitter", {"relative_density": np.ones(1)})
    node = ((emitter_records["relative_density"] <= 0).any(), "the density is zero at the emitter")
    volume = [density, lattice, electric]
    requirements: dict[str, Sequence[tuple[object, str]]] = {
        "mode_volume": volume,
        "mode_volume_lambda": [light, *volume, frequency, medium, index],
        "mode_volume_um3": [three_axes, *volume, (not get_length_unit_nm(run, display.a), "it needs --a")],
        "emitter_mode_volume": [*volume, (run.emitter is None, "it needs --emitter"), node],
        "quality_factor": [quality],
        "purcell_factor": [
            *(light, three_axes, (row["kind"] != "point", "the state is not point-confined")),
            *(quality, *volume, frequency, medium),
        ],
        **dict.fromkeys(("peak_x", "peak_y", "peak_z"), (density, lattice)),
        "participation_ratio": [density],
        "slab_share": [slab, density],
        "light_cone_fraction": [
            *(light, slab, density, lattice, frequency, medium),
            (
                True,
                "it needs the state's field file at ingest (`output-efield`), and a uniform cladding above the slab",
            ),
        ],
        "above_light_line": [light, slab, lattice, frequency, (True, "it needs the k-vector; add the solver's log")],
    }
    return {
        name: next((reason for is_unmet, reason in conditions if is_unmet), FILES_ARE_GONE)
        for name, conditions in requirements.items()
        if name in row and row[name] is None
    }
