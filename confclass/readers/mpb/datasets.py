"""Read the grid, the materials and the fields in MPB's files, and compute energy densities as MPB does."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, format_sizes
from confclass.readers.base import validate_shape
from confclass.readers.hdf5 import Hdf5File
from confclass.readers.mpb.log import Solve

type Components = dict[str, Array]  # Complex arrays by Cartesian axis, for the components that were written.
MAX_CELL_ASPECT_RATIO = 3


def read_lattice(file: Hdf5File) -> Array:
    """Return the lattice vectors of `file` as the rows of a (3, 3) array, in the file's order."""
    if "lattice vectors" not in file:
        missing_names = " and ".join(f"`{name}`" for name in ("lattice vectors", "description") if name not in file)
        raise ConfclassError(f"it lacks {missing_names}, as the output of `mpb-data -o` does; use MPB's original files")
    lattice = file.read_array("lattice vectors").reshape(3, 3)
    if not (np.isfinite(lattice).all() and np.linalg.det(lattice)):
        raise ConfclassError("its `lattice vectors` span no volume")
    return lattice


def _is_same_vector(first: ArrayLike, second: ArrayLike) -> Array:
    """Compare vectors along the last axis to the six digits of a log, whatever the unit of length."""
    distances = np.linalg.norm(np.asarray(first) - np.asarray(second), axis=-1)
    return np.asarray(distances <= 2e-5 * np.linalg.norm(np.asarray(second), axis=-1))


def read_material(file: Hdf5File, grid: Grid) -> Array:
    """Return the `data` of an epsilon or mu file in the axis order of `grid`, after checking that it is on `grid`."""
    lattice = read_lattice(file)
    shape = validate_shape(file.open_dataset("data").shape)
    if grid.swapped and len(shape) > 1:
        shape = (shape[1], shape[0], *shape[2:])
    advice = "a later run has probably overwritten it; write it again, or move it away and give --cells"
    if shape != grid.shape:
        raise ConfclassError(f"its grid is {format_sizes(shape)}, but the densities' is {grid}: {advice}")
    if not all(_is_same_vector(lattice, vector).any() for vector in grid.lattice):
        raise ConfclassError(f"its lattice is not the densities': {advice}")
    return grid.orient_array(file.read_array("data"))


def find_row_order(lattice: Array, grid: Grid) -> list[int]:
    """Return the permutation that puts the rows of a file's `lattice` in the control file's order."""
    row = "xyz".index(grid.axes[0])
    return [0, 1, 2] if _is_same_vector(lattice[row], grid.lattice[0]) else [1, 0, 2]


def find_sized_axes(lattice: Array, axis_count: int) -> list[int]:
    """Return the rows of `lattice` that belong to an array of `axis_count` axes. A `no-size` row has length 1."""
    return sorted(np.argsort(np.isclose(np.linalg.norm(lattice, axis=1), 1), kind="stable")[:axis_count].tolist())


def _infer_axis_swap(lattice: Array, shape: list[int], cells: Sequence[float]) -> bool:
    """Infer without a log whether an MPI build swapped the first two axes, which inverts the lattice's handedness."""
    lengths = np.linalg.norm(lattice[:2], axis=1)
    if len(cells) > 1 and min(shape[:2]) > 1:
        stored_ratio, swapped_ratio = (np.exp(np.ptp(np.log(lengths / order))) for order in (cells[:2], cells[1::-1]))
        if min(stored_ratio, swapped_ratio) < 2 and max(stored_ratio, swapped_ratio) > MAX_CELL_ASPECT_RATIO:
            return bool(swapped_ratio < stored_ratio)
    # Users also define left-handed lattices, but they start with the vector that is nearest to the x axis.
    first_cosine, second_cosine = np.abs(lattice[:2, 0]) / lengths
    return bool(np.linalg.det(lattice) < 0 and second_cosine > first_cosine + 1e-6)


def build_grid(
    stored_shape: tuple[int, ...], lattice: Array, is_from_python: bool, solve: Solve | None, cells: Sequence[float]
) -> Grid:
    """Restore the control file's axes: Python drops axes of length 1, and MPI builds swap the first two."""
    validate_shape(stored_shape)
    rows = list(range(len(stored_shape)))
    if is_from_python and solve and [length for length in solve.shape if length > 1] == list(stored_shape):
        rows = [row for row in range(3) if solve.shape[row] > 1]
    elif is_from_python:
        rows = find_sized_axes(lattice, len(stored_shape))
    shape = [dict(zip(rows, stored_shape, strict=False)).get(row, 1) for row in range(3)]
    if solve:
        is_swapped = bool(_is_same_vector(solve.lattice, lattice[[1, 0, 2]]).all())
    else:
        is_swapped = not is_from_python and _infer_axis_swap(lattice, shape, cells)
    row_order = [1, 0, 2] if is_swapped else [0, 1, 2]
    rows_by_axis = {axis: row for axis, row in zip("xyz", row_order, strict=True) if shape[row] > 1}
    return Grid(
        tuple(shape[row] for row in rows_by_axis.values()),
        "".join(rows_by_axis),
        tuple(tuple(lattice[row].tolist()) for row in rows_by_axis.values()),
        bool(is_swapped and min(shape[:2]) > 1),
    )


def read_components(file: Hdf5File) -> Components:
    """Return the field components in `file`, in the file's axis order."""
    return {
        axis: file.read_array(f"{axis}.r") + 1j * file.read_array(f"{axis}.i") for axis in "xyz" if f"{axis}.r" in file
    }


def iter_epsilon_components(file: Hdf5File, grid: Grid) -> Iterator[tuple[str, Array]]:
    """Yield the name and the values on `grid` of each real or imaginary part of the tensor ε that `file` holds."""
    for first, second in combinations_with_replacement("xyz", 2):
        for name in (f"epsilon.{first}{second}", f"epsilon.{first}{second}.i"):
            if name in file:
                yield name, grid.orient_array(file.read_array(name))


def compute_energy_density(paths: Sequence[Path], kind: str, epsilon_path: Path | None) -> Array:
    """Return the energy density of one state, in the files' axis order.

    Args:
        paths: The state's field files: whole fields or single components.
        kind: "e+d" for Re(E*·D), "e" for E*·ε·E, "d" for D*·ε⁻¹·D, or "h" or "b" for |H|² with μ = 1.
        epsilon_path: The epsilon file, which "e" and "d" need.
    """
    fields: dict[str, Components] = {}
    for path in paths:
        with Hdf5File(path) as file:
            fields.setdefault(file.read_text("description")[0][0], {}).update(read_components(file))
    shapes = {component.shape for field in fields.values() for component in field.values()}
    if len(shapes) != 1:
        raise ConfclassError("its field components are missing, or lie on different grids")
    first_field, *other_fields = fields.values()
    if kind in ("e", "d"):
        if epsilon_path is None:
            raise ConfclassError(f"the energy of {kind.upper()} needs the epsilon file; output that, or both D and E")
        return _compute_quadratic_form(first_field, epsilon_path, "epsilon" if kind == "e" else "epsilon_inverse")
    second_field = other_fields[0] if other_fields else first_field
    density = np.zeros(shapes.pop())
    for axis in sorted(first_field.keys() & second_field.keys()):
        density += (first_field[axis].conj() * second_field[axis]).real
    return density


def _compute_quadratic_form(field: Components, epsilon_path: Path, tensor: str) -> Array:
    """Return F*·T·F. The file's `data` cannot replace the tensor: it is only a mean of the eigenvalues."""
    density = np.zeros(next(iter(field.values())).shape)
    try:
        with Hdf5File(epsilon_path) as file:
            for first, second in combinations_with_replacement(sorted(field), 2):
                name = f"{tensor}.{first}{second}"
                entry = file.read_array(name)
                if f"{name}.i" in file:
                    entry = entry + 1j * file.read_array(f"{name}.i")
                density += (1 if first == second else 2) * (field[first].conj() * entry * field[second]).real
    except ConfclassError as error:
        raise ConfclassError(f"its energy needs the tensor in {epsilon_path.name}: {error}") from error
    return density
