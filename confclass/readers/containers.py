"""Named arrays in .npy, .npz, .mat and HDF5 files, and the grid that the `arrays` options give them."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from confclass.core import limits
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, format_sizes
from confclass.core.options import ArrayOptions
from confclass.readers.base import cache_by_file, read_head, validate_shape
from confclass.readers.boundaries import find_open_axes
from confclass.readers.hdf5 import Hdf5File

ARCHIVE_SUFFIXES = (".npz", ".mat")
SUFFIXES = (".npy", ".h5", ".hdf5", *ARCHIVE_SUFFIXES)
MATLAB_73_MARKERS = (b"\x00\x02IM", b"\x02\x00MI")  # The version and byte order at the end of the file's header.
MAX_SLAB_VALUES = 2**23  # A stack in HDF5 is read in slabs, since each of its chunks may hold parts of many states.


class ArrayFile:
    """The arrays of one file, which are read on demand. Nothing is unpickled.

    Attributes:
        shapes: By name of each array. The array of a .npy file is named "".
    """

    def __init__(self, path: Path) -> None:
        self.path, self.is_matlab = path, path.suffix == ".mat"
        is_matlab_73 = self.is_matlab and read_head(path, 128)[124:] in MATLAB_73_MARKERS
        self.is_hdf5 = is_matlab_73 or path.suffix not in (".npy", *ARCHIVE_SUFFIXES)
        self._slabs: dict[str, tuple[tuple[slice, ...], Array]] = {}  # The last part that was read of each array.
        with self._open_file() as file:
            self.shapes: dict[str, tuple[int, ...]] = dict(self._iter_shapes(file))

    @contextmanager
    def _open_file(self) -> Iterator[Any]:
        """Yield the root group of an HDF5 file, or else the path. Convert the libraries' errors on a malformed file."""
        file_size = self.path.stat().st_size
        if self.is_hdf5:
            with open_hdf5(self.path) as group:
                yield group
            return
        try:
            yield self.path
        except ConfclassError, MemoryError:
            raise
        except Exception as error:  # loadmat alone raises six unrelated types.
            cause = f"truncated, or not a {self.path.suffix} file of numeric arrays ({error})" if file_size else "empty"
            raise ConfclassError(f"the file is {cause}") from error

    def _iter_shapes(self, file: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
        if self.is_hdf5:
            file.visit_links((names := list[str]()).append)
            for name in names:
                if (shape := getattr(file.get(name), "shape", None)) is not None and not name.startswith("#"):
                    yield name, shape[::-1] if self.is_matlab else shape  # MATLAB's arrays are column-major.
        elif self.is_matlab:
            from scipy.io import whosmat

            yield from ((name, tuple(shape)) for name, shape, _ in whosmat(file))
        elif self.path.suffix == ".npy":
            yield "", np.load(file, mmap_mode="r").shape
        else:
            with zipfile.ZipFile(file) as archive:
                for member in archive.namelist():
                    stream, npy = archive.open(member), np.lib.format
                    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
                    yield member.removesuffix(".npy"), read(stream)[0]

    def select_name(self, name: str | None, option: str) -> str:
        """Return the array that the config key `option` selects with `name`, which may be None if there is only one."""
        if "" in self.shapes or (name is None and len(self.shapes) == 1):
            return next(iter(self.shapes))
        names = ", ".join(self.shapes)
        if name is None:
            raise ConfclassError(f"it holds {names}; name one with `{option}` under `arrays` in the config")
        if name.lstrip("/") not in self.shapes:
            raise ConfclassError(f"it has no dataset `{name}` for `{option}`, only: {names}")
        return name.lstrip("/")

    def read_array(self, name: str, axis: int | None = None, index: int = 0) -> Array:
        """Return the array `name`, or its slice `index` along `axis`."""
        shape = self.shapes[name]
        window = [slice(0, length) for length in shape]
        if axis is not None and self.is_hdf5:
            length = max(MAX_SLAB_VALUES * shape[axis] // prod(shape), 1)
            start, index = index - index % length, index % length
            window[axis] = slice(start, min(start + length, shape[axis]))
        if name not in self._slabs or self._slabs[name][0] != tuple(window):
            self._slabs[name] = tuple(window), self._load_window(name, tuple(window))
        values = self._slabs[name][1]
        return values if axis is None else np.moveaxis(values, axis, 0)[index]

    def _load_window(self, name: str, window: tuple[slice, ...]) -> Array:
        if name:  # A .npy file is memory-mapped.
            value_count = prod(part.stop - part.start for part in window)
            limits.check_limit(value_count, limits.MAX_GRID_POINTS, "grid points")
        with self._open_file() as file:
            if self.is_hdf5:
                values = file[name][window[::-1]].T if self.is_matlab else np.asarray(file[name][window])
            elif self.is_matlab:
                from scipy.io import loadmat

                values = np.asarray(loadmat(file, variable_names=[name])[name])
            elif name:
                with np.load(file, allow_pickle=False) as archive:
                    values = archive[name]
            else:
                values = np.load(file, mmap_mode="r")
        if values.dtype.names == ("real", "imag"):
            values = values["real"] + 1j * values["imag"]
        if values.dtype.kind not in "fiucb":
            raise ConfclassError(f"its array `{name}` holds {values.dtype} values; expected numbers")
        return np.asarray(values)


open_array_file = cache_by_file(ArrayFile, 2)  # The densities and the medium may be in two files.


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Yield the root `h5py.Group` of the file `path`, and convert h5py's errors to ConfclassError."""
    import h5py

    with Hdf5File(path) as file:
        yield h5py.Group(file.id)


def create_grid(shape: tuple[int, ...], options: ArrayOptions) -> Grid:
    """Create the grid of arrays of `shape`, with the `size` or `lattice` and the `open_axes` of `options`."""
    shape = validate_shape(shape)
    if options.size and options.lattice:
        raise ConfclassError("`size` and `lattice` under `arrays` both give the supercell; omit one")
    rows = options.lattice or np.diag(options.size or ()).tolist()
    vectors = [(*row, 0.0, 0.0)[:3] for row in rows]
    if vectors and (len(vectors) != len(shape) or np.linalg.matrix_rank(vectors) < len(shape)):
        expected = (
            "`lattice` must have one linearly independent row" if options.lattice else "`size` must have one value"
        )
        raise ConfclassError(f"{expected} for each axis of the grid {format_sizes(shape)}; it has {len(vectors)}")
    axes = "xyz"[: len(shape)]
    return Grid(shape, axes, tuple(vectors), open_axes=find_open_axes(options.open_axes, axes))
