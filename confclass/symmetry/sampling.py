"""Sample and smooth periodic arrays in Cartesian coordinates, on any oblique grid."""

import numpy as np

from confclass.core.grid import Array, Grid


def to_fractional(grid: Grid, points: Array) -> Array:
    """Convert Cartesian `points` [..., 3] to positions [..., axis] along the axes of `grid`."""
    return np.asarray((points - _get_offset(grid)) @ np.linalg.pinv(grid.get_lattice_vectors()) + grid.origin)


def to_cartesian(grid: Grid, positions: Array) -> Array:
    """Convert `positions` [..., axis] along the axes of `grid` to Cartesian points [..., 3]."""
    return np.asarray((positions - grid.origin) @ grid.get_lattice_vectors() + _get_offset(grid))


def _get_offset(grid: Grid) -> Array:
    return np.array([*grid.offset, 0, 0, 0][:3], float)


def interpolate_periodic(values: Array, positions: Array) -> Array:
    """Interpolate `values` [*batch, *grid] linearly at the fractional `positions` [*points, axis].

    Returns an array [*batch, *points]. Every axis of the grid is periodic.
    """
    from scipy.ndimage import map_coordinates

    shape = values.shape[-positions.shape[-1] :]
    indices = np.moveaxis((positions + 0.5) * shape % shape, -1, 0)
    samples = [map_coordinates(array, indices, order=1, mode="grid-wrap") for array in values.reshape(-1, *shape)]
    return np.reshape(samples, values.shape[: -len(shape)] + positions.shape[:-1])


def smooth_isotropically(values: Array, lattice_vectors: Array, sigma: float) -> Array:
    """Convolve `values` [*batch, *grid] with a Gaussian of Cartesian standard deviation `sigma`.

    `lattice_vectors` [axis, 3] may be oblique, which the separable filters of SciPy do not support. The result has
    single precision.
    """
    from scipy.fft import irfftn, rfftn

    axes, shape = tuple(range(-len(lattice_vectors), 0)), values.shape[-len(lattice_vectors) :]
    harmonics = [np.fft.fftfreq(size, 1 / size) for size in shape[:-1]] + [np.arange(shape[-1] // 2 + 1)]
    mesh = np.meshgrid(*harmonics, indexing="ij", sparse=True)
    metric = np.linalg.inv(lattice_vectors @ lattice_vectors.T)
    squared_wavenumber = sum(metric[i, j] * mesh[i] * mesh[j] for i, j in np.ndindex(metric.shape))
    spectrum = rfftn(values.astype(np.float32, copy=False), axes=axes)
    spectrum *= np.exp(-2 * (np.pi * sigma) ** 2 * squared_wavenumber).astype(np.float32)
    return np.asarray(irfftn(spectrum, shape, axes, overwrite_x=True))


def compute_max_grid_step(lattice_vectors: Array, shape: tuple[int, ...]) -> float:
    """Return the largest distance between neighbouring points along an axis of a grid of `shape`."""
    return float((np.linalg.norm(lattice_vectors, axis=1) / shape).max())
