"""Planar views of a supercell in Cartesian coordinates: the supercell itself in 1D and 2D, and three sides in 3D."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from contourpy import contour_generator

from confclass.core.grid import Array, Vector
from confclass.core.structure import Structure
from confclass.measurement.pictures import downsample_array, list_view_axes

REPEAT_COUNT = 5  # Odd, so that the supercell stays in the centre of its copies.
UNIT_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
MAX_ASPECT_RATIO = 6.0
MAX_MEDIUM_PIXELS = 1000**2


@dataclass(frozen=True)
class View:
    """The plane or line that some lattice vectors of a supercell span.

    A *fraction* is a position along the drawn area's edges, from -1/2 to 1/2. A *plot coordinate* is the component of
    a Cartesian position along one of `directions`, in the solver's length unit.
    """

    structure: Structure
    index: int  # Into `list_view_axes`.
    axes: tuple[int, ...]  # The grid axes that are shown.
    repeats: tuple[int, ...]  # Copies of the supercell along each of `axes`.

    @property
    def hidden_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.structure.cells)) if axis not in self.axes)

    @cached_property
    def directions(self) -> Array:
        """Orthonormal vectors of shape (len(axes), 3). They are Cartesian axes wherever the view contains those."""
        vectors = self.structure.grid.get_lattice_vectors()[list(self.axes)]
        projector = np.linalg.pinv(vectors) @ vectors
        # Gram-Schmidt on the projections of x, y and z, longest first.
        directions = {}
        for _ in self.axes:
            axis = int(projector.diagonal().round(6).argmax())
            directions[axis] = projector[axis] / np.linalg.norm(projector[axis])
            projector = projector - np.outer(directions[axis], directions[axis])
        return np.array([directions[axis] for axis in sorted(directions)])

    @cached_property
    def labels(self) -> list[str]:
        """The name of each plot coordinate: a letter, or a direction such as `[0.87 0.5 0]`."""
        if not self.structure.grid.lattice:
            return list(map(self.format_axis, self.axes))
        return list(map(_format_direction, self.directions))

    @property
    def hidden_label(self) -> str:
        """The name of the direction along which a 3D supercell is viewed; empty in 1D and 2D."""
        return "".join(map(self.format_axis, self.hidden_axes))

    def format_axis(self, axis: int) -> str:
        """Return the name of the direction of grid axis number `axis`."""
        grid = self.structure.grid
        return _format_direction(np.array(grid.lattice[axis])) if grid.lattice else grid.axes[axis]

    @cached_property
    def basis(self) -> Array:
        """The edges of the drawn area in plot coordinates, as rows."""
        vectors = self.structure.grid.get_lattice_vectors()[list(self.axes)]
        return np.asarray(vectors * np.c_[list(self.repeats)] @ self.directions.T)

    @cached_property
    def center(self) -> Array:
        """The plot coordinates of the supercell's centre."""
        grid = self.structure.grid
        position = np.array(grid.offset or 0) - grid.origin * grid.get_lattice_vectors().sum(0)
        return np.asarray(position @ self.directions.T)

    @property
    def extent(self) -> Array:
        """The size of the drawn area's bounding box along each plot coordinate."""
        return np.asarray(np.abs(self.basis).sum(0))

    @property
    def limits(self) -> Array:
        """The lower and upper limit of each plot coordinate, with shape (len(axes), 2)."""
        return np.asarray(self.center[:, None] + np.outer(self.extent, [-0.5, 0.5]))

    @property
    def box_size(self) -> Array:
        """The relative width and height on the page: `extent`, with the short side stretched if it is too thin."""
        return np.asarray(np.maximum(self.extent, self.extent.max() / MAX_ASPECT_RATIO))

    def convert_fractions(self, fractions: Array) -> Array:
        """Return the plot coordinates of `fractions`. Both have shape (..., len(axes))."""
        return np.asarray(fractions @ self.basis + self.center)

    def compute_mesh(self, shape: tuple[int, ...], padding: int = 0) -> Array:
        """Return the plot coordinates [coordinate, *shape] of an array over the drawn area, with `padding` points."""
        ranges = (np.arange(-padding, count + padding) / count - 0.5 for count in shape)
        return np.moveaxis(self.convert_fractions(np.stack(np.meshgrid(*ranges, indexing="ij"), -1)), -1, 0)

    def take_section(self, values: Array, position: Vector | Array | None = None) -> Array:
        """Return the section of the grid array `values` through `position`, by default the centre of V_C."""
        position = self.structure.volume.centre if position is None else position
        for axis in self.hidden_axes:
            values = values.take(round((position[axis] + 0.5) * values.shape[axis]) % values.shape[axis], axis)
        return values

    def tile_section(self, medium: Array, position: Vector | Array | None = None) -> Array:
        """Return the section of `medium` through `position` over the whole drawn area, at a bounded resolution."""
        return np.tile(downsample_array(self.take_section(medium, position), MAX_MEDIUM_PIXELS), self.repeats)

    def trace_outline(self, medium: Array | None, position: Vector | Array | None = None) -> list[Array]:
        """Return the contours (point_count, 2) of the mid-range value of `medium`, in its section at `position`."""
        if medium is None or len(self.axes) == 1:
            return []
        section = self.tile_section(medium, position)
        x, y = self.compute_mesh(section.shape)
        return list(map(np.asarray, contour_generator(x, y, section).lines((medium.min() + medium.max()) / 2)))


def _format_direction(vector: Array) -> str:
    """Return x, y or z for a vector along that Cartesian axis, and otherwise its unit vector, as `[0.87 0.5 0]`."""
    unit = vector / np.linalg.norm(vector)
    if np.abs(unit).max() > 1 - 1e-6:
        return "xyz"[np.abs(unit).argmax()]
    return f"[{' '.join(f'{x:g}' for x in unit.round(2) + 0.0)}]"


def create_views(structure: Structure) -> list[View]:
    """Return the views of `structure`. A waveguide that is one period long is repeated along its axis."""
    padded_axes = [slab.axis for slab in structure.slabs]
    lengths = np.linalg.norm(structure.grid.get_lattice_vectors(), axis=1)
    repeats = [
        REPEAT_COUNT if cells == 1 and axis not in padded_axes and REPEAT_COUNT * length <= 1.5 * lengths.max() else 1
        for axis, (cells, length) in enumerate(zip(structure.cells, lengths, strict=True))
    ]
    return [
        View(structure, index, axes, tuple(repeats[axis] for axis in axes))
        for index, axes in enumerate(list_view_axes(len(repeats)))
    ]
