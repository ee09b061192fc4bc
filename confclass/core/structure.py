"""The structure of a supercell: its hosts, the regions between them, and its padding.

A grid axis is of one of three types. A *long* axis holds several periods, and a wave may be confined along it; D
counts these. A *padding* axis crosses a slab and its cladding. Any other is one period long, and every defect runs
along it. Hosts and regions are sets of *samples*: the points of a grid over the long axes, a few per period,
which is anchored to the medium.
"""

import zlib
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from confclass.core.grid import Array, Grid, Vector, format_sizes, get_grid_positions, wrap_offset

type Step = tuple[int, ...]  # A direction, in supercell vectors along the long axes.

KINDS = ("point", "line", "plane")  # By the dimension of the region that holds a state.
MAX_LISTED_REGIONS = 8


def pack_mask(mask: Array) -> bytes:
    """Compress a boolean array of samples, as `Structure.unpack_mask` reads it."""
    return zlib.compress(np.packbits(mask).tobytes(), 1)


class Host(Struct, frozen=True):
    """A part of the supercell that a propagating wave can fill."""

    kind: Literal["crystal", "uniform", "aperiodic"]
    samples: bytes
    lattice: tuple[Vector, ...] = ()  # A crystal's primitive vectors, Cartesian.
    primitive_cells: float = 0.0  # How many would fill the whole supercell.


class Region(Struct, frozen=True):
    """A defect, or a wall between hosts."""

    c: int  # The number of directions across it.
    centre: Vector  # A position along the long axes; of a line or plane, its point nearest the origin.
    samples: bytes
    directions: tuple[Step, ...] = ()  # Along which it runs; none for a point, or if it is curved.
    repeats: float = 0.0  # The periods of it that the supercell holds, if it is straight.
    on_surface: bool = False  # It is where a crystal ends in uniform surroundings, or a corner of that.


class Slab(Struct, frozen=True):
    """The interval of a padding axis that guides the wave, as a position and a fraction of that axis."""

    axis: int
    centre: float
    thickness: float
    cladding_index: float


class Box(NamedTuple):
    """A position and a fraction for each axis of the grid."""

    centre: Vector
    size: Vector


class Structure(Struct, frozen=True):
    grid: Grid
    cells: Vector  # The supercell's length along each axis, in cells; 1 unless the axis is long.
    found_from: Literal["medium", "densities", "few densities", "nothing"] = "nothing"
    slabs: tuple[Slab, ...] = ()
    period: float = 1.0  # The host's lattice constant, in the solver's unit.
    rows: Vector = ()  # Lattice rows along each long axis; more than `cells` if a cell has several.
    samples: tuple[int, ...] = ()  # Along each long axis.
    hosts: tuple[Host, ...] = ()
    regions: tuple[Region, ...] = ()  # The most confining first.
    disorder: float = 0.0  # The median deviation of the regular cells, as a fraction of the Bragg amplitude.
    signature: Vector = ()  # The medium round the first region, by which other sizes of it are recognised.
    volume: Box = Box((), ())  # V_C.
    regular_fraction: float = 1.0  # Of the samples that equal a host; low in a long taper.
    sharpness: float = 1.0  # Of the hosts' edges; 0.5 if a host is only the top of a taper.
    sample_offset: Vector = ()  # Of the samples along each long axis, from those of `get_grid_positions`.
    undecided: bytes = b""  # The samples of the plateaus that may be a host or a core.

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, count in enumerate(self.cells) if count > 1]

    @property
    def sizes(self) -> Vector:
        """The cells along each long axis."""
        return tuple(count for count in self.cells if count > 1)

    @property
    def D(self) -> int:
        """The number of long axes; 0 for a single cell."""
        return len(self.sizes)

    @property
    def is_one_period(self) -> bool:
        """Whether some axis is one period long, so that k along it is conserved."""
        return len(self.cells) - len(self.slabs) > self.D

    @property
    def N(self) -> float:
        """The geometric mean of the sizes."""
        return float(prod(self.cells) ** (1 / max(self.D, 1)))

    @property
    def allowed(self) -> tuple[int, ...]:
        """The classes that the regions can give."""
        if self.found_from == "nothing":
            return tuple(range(self.D + 1))
        return tuple(sorted({0, *(region.c for region in self.regions)}))

    @property
    def letters(self) -> str:
        """The names of the long axes."""
        return "".join(self.grid.axes[axis] for axis in self.long_axes)

    @property
    def frame(self) -> Array:
        """The supercell's long vectors, Cartesian, less their components along the other vectors; shape (D, 3)."""
        vectors = self.grid.get_lattice_vectors()
        long, others = vectors[self.long_axes], np.delete(vectors, self.long_axes, axis=0)
        return np.asarray(long - long @ np.linalg.pinv(others) @ others) if len(others) else long

    @property
    def slab(self) -> Box:
        """The whole supercell, less its padding."""
        centre, size = [0.0] * len(self.cells), [1.0] * len(self.cells)
        for slab in self.slabs:
            centre[slab.axis], size[slab.axis] = slab.centre, slab.thickness
        return Box(tuple(centre), tuple(size))

    def get_sample_positions(self) -> list[Array]:
        """Return the positions of the samples along each long axis, in the order of a mask's indices."""
        offsets = self.sample_offset or (0.0,) * self.D
        return [wrap_offset(get_grid_positions(n) + offset) for n, offset in zip(self.samples, offsets, strict=True)]

    def get_mask(self, part: Host | Region) -> Array:
        """Return the samples of a host or a region, each moved to the nearest point of `get_grid_positions`."""
        shifts = np.rint(np.multiply(self.sample_offset or 0, self.samples)).astype(int)
        return np.roll(self.unpack_mask(part.samples), shifts, range(self.D)) if self.D else np.array(True)

    def unpack_mask(self, packed: bytes) -> Array:
        """Return a boolean array of shape `samples`, at `get_sample_positions`."""
        if not packed:
            return np.zeros(self.samples, bool)
        bits = np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8), count=prod(self.samples))
        return bits.reshape(self.samples).astype(bool)

    def shift_to_origin(self, position: Array | Vector) -> Array:
        """Return positions as fractions of each supercell vector from the solver's origin."""
        return np.asarray(wrap_offset(position) - self.grid.origin)

    def to_cartesian(self, position: Array | Vector) -> Array:
        """Convert positions (..., D) to coordinates (..., 3) in the solver's unit, in the middle of any slab."""
        padded = [slab.axis for slab in self.slabs]
        middle = self.shift_to_origin(np.take(self.slab.centre, padded)) @ self.grid.get_lattice_vectors()[padded]
        offset = np.r_[self.grid.offset, np.zeros(3)][:3]
        return np.asarray(self.shift_to_origin(position) @ self.frame + middle + offset)

    def get_nearest_point(self, region: Region) -> Array:
        """Return the Cartesian point of `region` that is nearest to the origin, shape (3,)."""
        point = self.to_cartesian(region.centre)
        along = np.reshape(region.directions, (-1, self.D)) @ self.frame
        return np.asarray(point - point @ np.linalg.pinv(along) @ along)

    def get_region_dimension(self, c: int) -> int:
        """Return the dimension of a region with `c` directions across it. The padding does not count."""
        return len(self.cells) - len(self.slabs) - c

    def get_kind(self, c: int) -> str:
        """Return what holds a wave of class `c`: a point, a line or a plane; or `extended`."""
        return KINDS[self.get_region_dimension(c)] if c else "extended"

    def get_kinds(self, classes: Array) -> Array:
        return np.array([self.get_kind(c) for c in range(self.D + 1)])[classes]

    def to_cells(self, position: Array | Vector, axes: list[int] | None = None) -> Array:
        """Convert positions along `axes` (default: the long axes) to cells from the user's origin."""
        axes = self.long_axes if axes is None else axes
        return np.asarray((self.shift_to_origin(position) + self._offset_fractions[axes]) * np.take(self.cells, axes))

    def from_cells(self, cells: Array, axes: list[int] | None = None) -> Array:
        """The inverse of `to_cells`."""
        axes = self.long_axes if axes is None else axes
        return wrap_offset(cells / np.take(self.cells, axes) - self._offset_fractions[axes] + self.grid.origin)

    @property
    def _offset_fractions(self) -> Array:
        return np.asarray(np.r_[self.grid.offset, np.zeros(3)][:3] @ np.linalg.pinv(self.grid.get_lattice_vectors()))

    def get_vc_in_cells(self) -> tuple[Array, Array]:
        """Return the centre and the size of V_C."""
        axes = list(range(len(self.volume.size)))
        return self.to_cells(self.volume.centre, axes).round(6) + 0.0, (
            np.take(self.cells, axes) * self.volume.size
        ).round(6)

    def format_position_name(self, c: int, position: Array | Vector) -> str:
        """Return a name such as `point at (1, -2)`, in cells from the origin."""
        cells = self.to_cells(position).round(2) + 0.0
        return f"{self.get_kind(c)} at ({', '.join(f'{x:g}' for x in cells)})"

    def format_region_name(self, region: Region) -> str:
        name = self.format_position_name(region.c, region.centre)
        if region.directions:
            return f"{name} along {' and '.join(map(self.format_direction, region.directions))}"
        return f"curved {name}" if region.c < self.D else name

    def format_direction(self, step: Step) -> str:
        if np.count_nonzero(step) == 1:
            return self.letters[int(np.flatnonzero(step)[0])]
        return f"[{' '.join(map(str, step))}]"

    def format_confined_axes(self, region: Region) -> str:
        """Return the axes across `region`, such as `xy`; for an oblique one, the direction that it leaves free."""
        if region.c < self.D and not region.directions:
            return f"across the {self.get_kind(region.c)}"
        free = [self.format_direction(step) for step in region.directions]
        if all(np.count_nonzero(step) == 1 for step in region.directions):
            return "".join(letter for letter in self.letters if letter not in free)
        return "across " + " and ".join(free)

    def to_record(self) -> dict[str, Any]:
        """Return the structure as the JSON results show it."""
        vc_centre, vc_size = self.get_vc_in_cells()
        return {
            "axes": self.grid.axes,
            "grid": self.grid.shape,
            "lattice": self.grid.lattice,
            "cells": [int(count) if count % 1 == 0 else count for count in self.cells],
            "D": self.D,
            "allowed_classes": self.allowed,
            "found_from": self.found_from,
            "hosts": [{"kind": h.kind, "lattice": h.lattice, "share": self.get_mask(h).mean()} for h in self.hosts],
            "defects": [self._to_region_record(region) for region in self.regions if not region.on_surface],
            "surface": [self._to_region_record(region) for region in self.regions if region.on_surface],
            "slabs": self.slabs,
            "disorder": self.disorder,
            "vc_centre": vc_centre,
            "vc_size": vc_size,
        }

    def _to_region_record(self, region: Region) -> dict[str, Any]:
        centre = self.to_cells(region.centre).round(6)
        name, dimension = self.format_region_name(region), self.D - region.c
        return {"name": name, "dimension": dimension, "centre": centre, "directions": region.directions}

    def _format_region_list(self, on_surface: bool) -> str:
        names = [self.format_region_name(region) for region in self.regions if region.on_surface == on_surface]
        if len(names) > MAX_LISTED_REGIONS:
            names[MAX_LISTED_REGIONS:] = [f"{len(names) - MAX_LISTED_REGIONS} more"]
        return "; ".join(names)

    def _format_size(self) -> str:
        """Return a size such as `9x4 cells (9x8 rows, 1x2 in each cell)`. Rows are named if a cell has several."""
        text, rows = f"{format_sizes(self.cells)} cells", np.array(self.cells, float)
        if self.rows:
            rows[self.long_axes] = self.rows
        rows_per_cell = (rows / self.cells).round()
        if rows_per_cell.max() > 1:
            text += f" ({format_sizes(rows.tolist())} rows, {format_sizes(rows_per_cell.tolist())} in each cell)"
        return text

    def summary(self) -> str:
        text = f"{self._format_size()}, D = {self.D}"
        if self.slabs:
            text += f", padded along {' and '.join(self.grid.axes[slab.axis] for slab in self.slabs)}"
        if self.found_from == "nothing":
            return f"{text}; no geometry"
        kinds = [host.kind for host in self.hosts]
        if kinds != ["crystal"]:
            text += f"; {'hosts' if len(kinds) > 1 else 'host'}: {', '.join(kinds)}"
        sources = {"densities": " (from the densities)", "few densities": " (guessed from few densities)"}
        source, defects, surface = sources.get(self.found_from, ""), *map(self._format_region_list, (False, True))
        text += f"; defects{source}: {defects}" if defects else f"; no defect{source}"
        if surface:
            text += f"; surface: {surface}"
        return f"{text}; allowed c = {', '.join(map(str, self.allowed))}"
