"""Make arrays periodic: detect a repeated end point, an open boundary, or the shear of `MPBData(rectify=True)`.

That option cuts a rectangular box from an oblique lattice, so opposite faces match only after a shift. A shear is a
lower triangular matrix: entry [i, j] is the shift across axis i, as a fraction of supercell vector j.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, format_sizes, get_grid_positions, wrap_offset
from confclass.core.medium import Medium

MIN_MISFIT_RATIO = 3  # A shift must reduce the misfit across the seam by this factor.
MISFIT_TOLERANCE = 1.2  # Misfits within this factor do not distinguish two shifts.
MIN_LAYER_COUNT = 8
PADDING_FRACTION = 1 / 8  # Of an open axis, at each end.
MAX_COUNT_ERROR = 2  # Grid points, from rounding the lengths of two axes.
END_TOLERANCE = 1e-5  # Relative to the largest value of the two layers; above the rounding of single precision.


def find_open_axes(letters: Sequence[str] | None, grid_axes: str = "xyz") -> tuple[int, ...]:
    """Return the indices in `grid_axes` of the axes that the option `open_axes` names."""
    letters = letters or ()
    if not set(letters) <= set(grid_axes):
        raise ConfclassError(f"open_axes is {', '.join(letters)}, but the grid's axes are {', '.join(grid_axes)}")
    return tuple(sorted(map(grid_axes.index, set(letters))))


def _count_padding_layers(point_count: int) -> int:
    return max(MIN_LAYER_COUNT // 2, round(PADDING_FRACTION * point_count))


def pad_grid(grid: Grid) -> Grid:
    """Extend `grid` at both ends of each open axis, so that its two surfaces do not touch. Positions are kept."""
    if not grid.open_axes:
        return grid
    widths = np.array([_count_padding_layers(n) * (axis in grid.open_axes) for axis, n in enumerate(grid.shape)])
    shape, lattice, offset = tuple((grid.shape + 2 * widths).tolist()), grid.lattice, grid.offset
    if lattice:
        growth = np.array(lattice) * np.c_[2 * widths / grid.shape]
        lattice = tuple(map(tuple, (lattice + growth).tolist()))
        offset = tuple((np.array(offset or np.zeros(3)) + grid.origin * growth.sum(0)).tolist())
    return replace(grid, shape=shape, lattice=lattice, offset=offset)


def pad_array(values: Array, open_axes: Sequence[int], is_medium: bool = False) -> Array:
    """Extend a density with zeros, or a medium with its lowest value, to the grid that `pad_grid` returns."""
    if not open_axes or values.dtype.kind not in "fiu":
        return values
    values = values.squeeze()
    widths = [(_count_padding_layers(length) * (axis in open_axes),) * 2 for axis, length in enumerate(values.shape)]
    return np.pad(values, widths, constant_values=values.min() if is_medium else 0)


def trim_end_points(values: Array, shape: tuple[int, ...]) -> Array:
    """Drop the last layer of each axis that has one point more than `shape`. Other arrays are only squeezed."""
    values = values.squeeze()
    is_trimmable = values.ndim == len(shape) and set(np.subtract(values.shape, shape)) <= {0, 1}
    return values[tuple(map(slice, shape))] if is_trimmable else values


def create_medium(values: Array, grid: Grid, may_repeat_ends: bool = False) -> Medium:
    """Return the stored array `values` as a medium on the padded `grid`. Raise ConfclassError if it has another."""
    values = pad_array(values.squeeze(), grid.open_axes, is_medium=True)
    values = trim_end_points(values, grid.shape) if may_repeat_ends else values
    if values.shape != grid.shape:
        raise ConfclassError(f"its grid is {format_sizes(values.shape)}, but the densities' is {grid}")
    return Medium(values)


def has_equal_layers(
    array: Array, axis: int, first: int = 0, second: int = -1, tolerance: float = END_TOLERANCE
) -> bool:
    """Return whether the layers `first` and `second` along `axis` agree to `tolerance` times their largest value."""
    layers = array.take([first, second], axis)
    return bool(np.abs(np.diff(layers, axis=axis)).max() <= tolerance * np.abs(layers).max())


def is_piecewise_constant(densities: Sequence[Array], axis: int) -> bool:
    """Return whether about half or more of all adjacent layers are equal, as in an upsampled coarse grid."""
    point_count = densities[0].shape[axis]
    equal_count = sum(all(has_equal_layers(w, axis, i, i + 1) for w in densities) for i in range(point_count - 1))
    return equal_count >= point_count // 2 - 1


def has_repeated_end(fields: Sequence[Array], axis: int) -> bool:
    """Return whether the last layer along `axis` is the first one again, in smooth arrays that sample both faces.

    The ends of a mirror-symmetric field are equal on a cell-centred grid too. Its extremum then lies half a step
    outside the first layer instead of on it, which the curvature shows.
    """
    if fields[0].shape[axis] < MIN_LAYER_COUNT or not all(has_equal_layers(field, axis) for field in fields):
        return False
    ends = np.array([np.moveaxis(field.take([0, 1, 2, -2, -3], axis), axis, 0) for field in fields], float)
    ends /= np.abs(ends).max(tuple(range(1, ends.ndim)), keepdims=True) + 1e-300
    first, second, third = ends[:, 0], (ends[:, 1] + ends[:, 3]) / 2, (ends[:, 2] + ends[:, 4]) / 2
    if np.abs(ends[:, 1] - ends[:, 3]).max() > 100 * END_TOLERANCE:
        return True
    # Each residual is zero for a parabola: with its vertex on the first layer, and half a step outside it.
    on_layer = np.linalg.norm(third - 4 * second + 3 * first) / 2
    outside = np.linalg.norm(third - 3 * second + 2 * first)
    return bool(MIN_MISFIT_RATIO * on_layer < outside - END_TOLERANCE)


def has_open_boundary(densities: Sequence[Array], axis: int) -> bool:
    """Return whether all densities vanish on both faces along `axis`, or one jumps from one face to the other."""
    ends = np.array([np.moveaxis(w.take([1, 0, -1, -2], axis), axis, 0) / (w.max() or 1) for w in densities])
    steps = (np.diff(ends, axis=1) ** 2).reshape(len(ends), 3, -1).max(2)
    is_discontinuous = steps[:, 1] > MIN_MISFIT_RATIO * (steps[:, 0] + steps[:, 2]) + END_TOLERANCE
    return bool(ends[:, 1:3].max() < 1e-12 or is_discontinuous.any())


def detect_shear(medium: Array | None, densities: Sequence[Array]) -> Array:
    """Return the shear, of shape (d, d), of arrays with d axes whose lattice is unknown.

    The crystal determines each shift up to whole periods. The densities select among those shifts, and can reject them
    all, since a supercell may have a stacking fault at its boundary. Their order does not matter.
    """
    shear = np.zeros((densities[0].ndim,) * 2)
    pattern = np.asarray(sum(density / (density.max() or 1) for density in densities)) if medium is None else medium
    for axis in range(1, len(shear)):
        if pattern.shape[axis] < MIN_LAYER_COUNT:
            continue
        misfits = _compute_crystal_misfits(np.moveaxis(remove_shear(pattern, shear), axis, -1), axis)
        is_candidate = MIN_MISFIT_RATIO * misfits < misfits.flat[0]
        if not is_candidate.any():
            continue
        jumps = _compute_jumps(densities, shear, axis)
        scores = np.where(is_candidate, jumps, np.inf)
        # A sum of a few densities is less periodic than a medium, so without one the evidence must be stronger.
        if scores.min() <= (MISFIT_TOLERANCE if medium is not None else 1 / MIN_MISFIT_RATIO) * jumps.flat[0]:
            shear[axis, :axis] = wrap_offset(np.divide(np.unravel_index(scores.argmin(), scores.shape), scores.shape))
    return shear


def detect_rectification(lattice_vectors: Array, medium: Array | None, densities: Sequence[Array]) -> Array:
    """Return the shear of `lattice_vectors` if the arrays lie on its rectangular box, and otherwise zero."""
    shear = np.zeros((len(lattice_vectors),) * 2)
    for axis in range(1, len(shear)):
        shear[axis, :axis] = lattice_vectors[axis] @ np.linalg.pinv(lattice_vectors[:axis])
    shear[np.abs(shear) < 1e-6] = 0
    # Only the first oblique axis can be tested, since the box is equal to the supercell along the earlier ones.
    axis = int(shear.any(1).argmax())
    if not shear.any() or densities[0].shape[axis] < MIN_LAYER_COUNT:
        return 0 * shear
    jumps = _compute_jumps(densities, 0 * shear, axis)
    shift = tuple(np.rint(shear[axis, :axis] * jumps.shape).astype(int) % jumps.shape)
    is_rectified = MIN_MISFIT_RATIO * jumps[shift] < jumps.flat[0]
    # A crystal with a slip at the boundary also continues after the shift, so the point counts must be those of the
    # box, and not of the oblique supercell, at one resolution.
    lengths = np.linalg.norm(lattice_vectors, axis=1)
    height = np.linalg.norm(lattice_vectors[axis] - shear[axis] @ lattice_vectors)
    count_errors = np.abs(np.array([height, lengths[axis]]) * jumps.shape[0] / lengths[0] - densities[0].shape[axis])
    has_box_shape = count_errors[0] < MAX_COUNT_ERROR < count_errors[1]
    if medium is not None and has_box_shape and jumps[shift] <= MISFIT_TOLERANCE * jumps.flat[0]:
        misfits = _compute_crystal_misfits(np.moveaxis(medium, axis, -1), axis)
        is_rectified |= MIN_MISFIT_RATIO * misfits[shift] < misfits.flat[0]
    return np.asarray(shear * is_rectified)


def _compute_jumps(fields: Sequence[Array], shear: Array, axis: int) -> Array:
    """Return the squared error of extrapolating `fields` across `axis`, for each shift along the earlier axes."""
    ends = [np.moveaxis(remove_shear(w.take([-2, -1, 0], axis) / (w.max() or 1), shear), axis, -1) for w in fields]
    layers = np.stack(ends, -2)
    return _compute_misfits(2 * layers[..., 1] - layers[..., 0], layers[..., 2], axis)


def _compute_misfits(first: Array, second: Array, axis_count: int) -> Array:
    """Return Σ (first(x + s) − second(x))² for every periodic shift s along the first `axis_count` axes."""
    axes = tuple(range(axis_count))
    correlation = np.fft.ifftn(np.fft.fftn(first, axes=axes) * np.fft.fftn(second, axes=axes).conj(), axes=axes).real
    squared_norms = (first**2).sum() + (second**2).sum()
    return np.asarray(squared_norms * (1 + 1e-9) - 2 * correlation.sum(tuple(range(axis_count, correlation.ndim))))


def _compute_crystal_misfits(pattern: Array, axis_count: int) -> Array:
    """Return, for each shift along the first `axis_count` axes, the misfit of the crystal across the last axis."""
    layer_count, pattern = pattern.shape[-1], pattern - pattern.mean()
    axes = (*range(axis_count), pattern.ndim - 1)
    padded_shape = (*pattern.shape[:axis_count], 2 * layer_count)  # The last axis must not wrap.
    correlation = np.fft.irfftn(np.abs(np.fft.rfftn(pattern, padded_shape, axes)) ** 2, padded_shape, axes)
    correlation = correlation.sum(tuple(range(axis_count, pattern.ndim - 1)))
    # The lags from a quarter to a half of the axis include a translation of the crystal.
    lags = np.arange(layer_count // 4, layer_count // 2 + 1)
    scores = correlation[..., lags] / (layer_count - lags)
    *shift, lag_index = np.unravel_index(scores.argmax(), scores.shape)
    continuation = np.roll(pattern[..., -lags[lag_index] :], shift, tuple(range(axis_count)))
    return _compute_misfits(continuation, pattern[..., : lags[lag_index]], axis_count)


def remove_shear(data: Array, shear: Array) -> Array:
    """Interpolate `data` linearly from the box onto the oblique supercell with the same centre and shape."""
    if not shear.any():
        return data
    from scipy.ndimage import map_coordinates

    for axis, shift_axis in zip(*np.nonzero(shear), strict=True):
        indices = np.indices(data.shape)
        coordinates = indices.astype(float)
        shifts = shear[axis, shift_axis] * data.shape[shift_axis] * get_grid_positions(data.shape[axis])
        coordinates[shift_axis] += shifts[indices[axis]]
        data = map_coordinates(data, coordinates, order=1, mode="grid-wrap")
    return data
