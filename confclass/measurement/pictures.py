"""Pictures of states: small 1D or 2D arrays that are stored at ingest, so that figures need no solver files.

A picture is a mapping from names to arrays. A grid has one view for each entry of `list_view_axes`, numbered from 0.

- `density_<view>`: the density averaged along the hidden axis, as uint8 levels of sqrt(density / peak).
- `<component>_<view>`, as in `Hz_0`: a section through the component's maximum, as int8 levels of its real and
  imaginary parts over that maximum, with shape (2, *view_shape).
- `<component>_position`: that maximum's position, in fractions of each lattice vector from the supercell's centre.
- `k_vector`: the Bloch wave vector along each grid axis, in the supercell's reciprocal basis.
"""

from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array
from confclass.core.run import Run, StateFiles

type Picture = dict[str, Array]

MAX_VIEW_PIXELS = 256**2
MIN_AXIS_PIXELS = 16  # A shorter axis is not downsampled.
# Budgets of one run, each for its densities and again for its signed fields: a floor, and an amount per grid point.
MAX_PICTURE_COUNT = 256
MIN_READ_POINTS, READ_FRACTION = 2**23, 0.01
MIN_STORED_BYTES, STORED_BYTES_PER_POINT = 2**20, 0.02  # The latter is 0.25% of double-precision files.
MIN_COMPONENT_AMPLITUDE = 1e-3  # Relative to the strongest component; a weaker one is the solver's noise.


class StatePicture(NamedTuple):
    """The picture of one state."""

    arrays: Picture
    is_envelope: bool  # It was made from the coarse envelope, since no finer picture is stored.


def select_pictured_states(run: Run) -> tuple[list[int], list[int]]:
    """Return the rows of the most localised states, as many as the budgets allow, and those that also get fields.

    The selection depends only on `run.states`. A state without a picture is drawn from its envelope.
    """
    shape = run.structure.grid.shape
    point_count = prod(shape)
    views = (tuple(shape[axis] for axis in axes) for axes in list_view_axes(len(shape)))
    pixel_count = sum(prod(compute_picture_shape(view, MAX_VIEW_PIXELS)) for view in views)
    read_count = max(MIN_READ_POINTS / point_count, READ_FRACTION * len(run))
    stored_count = max(MIN_STORED_BYTES, STORED_BYTES_PER_POINT * point_count * len(run)) / pixel_count
    picture_count = max(1, int(min(read_count, stored_count, MAX_PICTURE_COUNT)))
    rows = _rank_states(run)[:picture_count].tolist()
    return rows, rows[: max(1, picture_count // 6)]  # A field has up to three complex components.


def _rank_states(run: Run) -> Array:
    """Return the rows of the non-empty states: the smallest Ṽ of every k-point first, then the next smallest."""
    volumes, ranks = run.states.V_rel, np.empty(len(run), int)
    for rows in run.states.split_by_k_point():
        ranks[rows[np.argsort(volumes[rows], kind="stable")]] = np.arange(len(rows))
    order = np.lexsort((volumes, ranks))
    return order[run.states.defined[order]]


def measure_picture(files: StateFiles, row: int, include_fields: bool = True) -> Picture:
    """Return the picture of state `row`, which is empty if its files cannot be read."""
    density = files.read_density(row)
    picture = {} if density is None else encode_density_picture(density)
    for field in files.iter_fields(row) if include_fields else ():
        amplitudes = [np.abs(component).max() for component in field.components]
        for axis, component, amplitude in zip("xyz", field.components, amplitudes, strict=True):
            if amplitude > MIN_COMPONENT_AMPLITUDE * max(amplitudes):
                picture |= encode_component(field.kind.upper() + axis, component) | {"k_vector": field.k_vector}
    return picture


def list_view_axes(dimension_count: int) -> list[tuple[int, ...]]:
    """Return the grid axes that each view shows: one view in 1D and 2D, and three in 3D."""
    return list(combinations(range(dimension_count), min(dimension_count, 2)))


def compute_picture_shape(shape: tuple[int, ...], max_pixels: float) -> tuple[int, ...]:
    """Return `shape`, reduced to about `max_pixels` points without shortening an axis below `MIN_AXIS_PIXELS`."""
    sizes, remaining = list(shape), max_pixels
    for rank, axis in enumerate(order := np.argsort(shape).tolist()):
        factor = min(1, remaining / prod(shape[other] for other in order[rank:])) ** (1 / (len(shape) - rank))
        sizes[axis] = min(shape[axis], max(MIN_AXIS_PIXELS, int(shape[axis] * factor)))
        remaining /= sizes[axis]
    return tuple(sizes)


def downsample_array(values: Array, max_pixels: float) -> Array:
    """Return the means of the periodic array `values` over the bins of a grid with about `max_pixels` points.

    On both grids, point i of n is centred at i / n - 1/2. Time and memory are linear in `values.size`.
    """
    for axis, bin_count in enumerate(compute_picture_shape(values.shape, max_pixels)):
        if bin_count < (point_count := values.shape[axis]):
            rows = np.moveaxis(values, axis, -1)
            cumulative = rows.cumsum(-1, dtype=np.result_type(rows, float))
            limits = (np.arange(bin_count + 1) - 0.5) * point_count / bin_count + 0.5
            periods, indices = np.divmod(np.floor(limits).astype(int), point_count)
            integral = periods * cumulative[..., -1:] + cumulative[..., indices] + (limits % 1 - 1) * rows[..., indices]
            values = np.moveaxis(np.diff(integral) * bin_count / point_count, -1, axis)
    return values


def quantize_density(values: Array, max_pixels: float = MAX_VIEW_PIXELS) -> Array:
    """Return sqrt(values / peak) as uint8 levels, downsampled to about `max_pixels` points."""
    values = np.maximum(downsample_array(values, max_pixels), 0)
    return np.asarray(np.sqrt(values / (values.max() or 1)) * 255 + 0.5).astype(np.uint8)


def encode_density_picture(density: Array) -> Picture:
    """Return the picture of `density`, which has one axis for each axis of the grid."""
    return {
        f"density_{view}": quantize_density(density.sum(tuple(set(range(density.ndim)) - set(axes))))
        for view, axes in enumerate(list_view_axes(density.ndim))
    }


def decode_density(picture: Picture, view: int) -> Array:
    """Return the density over its peak in view number `view`."""
    return np.square(picture[f"density_{view}"] / np.float32(255))


def encode_component(name: str, values: Array) -> Picture:
    """Return the picture of the complex field component `values`, which has one axis for each axis of the grid."""
    peak_index = np.unravel_index(np.abs(values).argmax(), values.shape)
    picture = {f"{name}_position": np.divide(peak_index, values.shape) - 0.5}
    for view, axes in enumerate(list_view_axes(values.ndim)):
        section = values[tuple(slice(None) if axis in axes else index for axis, index in enumerate(peak_index))]
        # Decimate: a mean would mix the two ends of an axis, which differ by the Bloch phase.
        shape = compute_picture_shape(section.shape, MAX_VIEW_PIXELS)
        indices = (
            np.rint(np.arange(new) * old / new).astype(int) for new, old in zip(shape, section.shape, strict=True)
        )
        section = section[np.ix_(*indices)] / values[peak_index]
        picture[f"{name}_{view}"] = np.rint(127 * np.array([section.real, section.imag])).astype(np.int8)
    return picture


def decode_component(picture: Picture, name: str, view: int, repeats: tuple[int, ...]) -> Array:
    """Return the real part of component `name`, at the instant at which it is +1 at its maximum.

    Args:
        picture: Includes the output of `encode_component`, and `k_vector`.
        name: The component, such as `Hz`.
        view: The view's number.
        repeats: The odd number of supercells along each axis of the view. Each copy gets its Bloch phase.
    """
    real, imaginary = picture[f"{name}_{view}"] / 127
    phases = np.ones((), complex)
    for axis, count in zip(list_view_axes(len(picture["k_vector"]))[view], repeats, strict=True):
        phases = np.multiply.outer(
            phases, np.exp(2j * np.pi * picture["k_vector"][axis] * (np.arange(count) - count // 2))
        )
    return np.asarray(np.kron(phases, real + 1j * imaginary).real)


def list_components(picture: Picture) -> list[str]:
    """Return the names of the signed field components in `picture`."""
    return sorted(name.removesuffix("_position") for name in picture if name.endswith("_position"))
