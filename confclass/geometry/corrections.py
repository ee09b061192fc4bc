"""Apply what the user states about a structure: its size, its defects and V_C."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from confclass.core import limits
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, Vector, format_sizes
from confclass.core.options import Corrections
from confclass.core.structure import Box, Region, Structure, pack_mask
from confclass.geometry.periodic import Torus

SAME_DEFECT_DISTANCE = 0.75  # In periods: a given defect replaces a detected point that is this near.


def make_torus(structure: Structure) -> Torus:
    """Return the grid of the structure's samples, with lengths in periods."""
    return Torus(structure.samples, (structure.frame / structure.period).round(6), structure.sample_offset or 0.0)


def parse_cells(cells: Vector, grid: Grid) -> Array:
    """Return the value of --cells for each axis of `grid`."""
    counts = np.array(_expand_per_axis(cells, grid, "--cells", filler=1), float)
    check_cell_counts(counts)
    if (counts > grid.shape).any():
        raise ConfclassError(f"--cells {format_sizes(counts.tolist())} is more than the points of the {grid} grid")
    return counts


def check_cell_counts(cells: Array) -> None:
    limits.check_limit(round(cells.max()), limits.MAX_CELLS_PER_AXIS, "cells along one axis")
    limits.check_limit(round(cells.prod()), limits.MAX_CELLS, "cells")


def make_position_masks(structure: Structure, positions: Sequence[Vector], flag: str) -> list[Array]:
    """Return a mask of one sample for each of `positions`, which are the values of `flag`, in cells."""
    torus = make_torus(structure)
    return [torus.make_point_mask(_parse_position(cells, structure, flag)[structure.long_axes]) for cells in positions]


def apply_corrections(structure: Structure, corrections: Corrections) -> Structure:
    """Add a point at each --defect, and place V_C: by default one cell, centred on the most confining region."""
    regions = list(structure.regions)
    positions = [_parse_position(cells, structure, "--defect") for cells in corrections.defect]
    for position in reversed(positions if structure.D else []):
        torus, centre = make_torus(structure), position[structure.long_axes]
        regions = [
            region
            for region in regions
            if region.c < structure.D or torus.measure_offsets(centre - region.centre) > SAME_DEFECT_DISTANCE
        ]
        regions.insert(0, Region(structure.D, tuple(centre.tolist()), pack_mask(torus.make_point_mask(centre))))
    centre = np.full(len(structure.cells), structure.grid.origin)
    if corrections.vc_centre:
        centre = _parse_position(corrections.vc_centre, structure, "--vc-centre")
    elif positions:
        centre = positions[0]
    elif regions:
        centre[structure.long_axes] = regions[0].centre
    size = np.divide(_expand_per_axis(corrections.vc_size or (1.0,), structure.grid, "--vc-size"), structure.cells)
    return replace(structure, regions=tuple(regions), volume=Box(tuple(centre.tolist()), tuple(size.tolist())))


def _parse_position(cells: Vector, structure: Structure, flag: str) -> Array:
    """Convert cells from the solver's origin to a position. An axis that is not long needs no coordinate."""
    coordinates = np.zeros(len(structure.cells))
    if len(cells) == structure.D:
        coordinates[structure.long_axes] = cells
    else:
        coordinates[:] = _expand_per_axis(cells, structure.grid, flag)
    return structure.from_cells(coordinates, list(range(len(coordinates))))


def _expand_per_axis[T](values: Sequence[T], grid: Grid, flag: str, filler: T | None = None) -> tuple[T, ...]:
    """Return one value per axis of `grid`, from one for all, one for each, or one for each of x, y and z."""
    if len(values) in (1, len(grid.axes)):
        return tuple(values) * (len(grid.axes) // len(values))
    by_axis = dict(zip("xyz", values, strict=False))
    unused = [value for axis, value in by_axis.items() if axis not in grid.axes]
    if set(grid.axes) <= by_axis.keys() and (filler is None or all(value == filler for value in unused)):
        return tuple(by_axis[axis] for axis in grid.axes)
    raise ConfclassError(f"{flag} has {len(values)} values, but the grid is {grid}: give one for each of {grid.axes}")
