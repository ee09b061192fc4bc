"""Read HDF5 datasets with h5py's low-level API: on small files, `h5py.File` costs more than reading the data.

h5py is imported on first use, so a command that opens no HDF5 file does not load it.
"""

import mmap
import os
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from math import prod
from threading import get_ident
from types import TracebackType
from typing import IO, Any, NamedTuple, Self

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.readers.base import BLOCK_VALUE_COUNT, Density, split_into_blocks, validate_shape

MAX_METADATA_VALUES = 9  # Datasets up to this size, such as a lattice, are not validated as grids.
MAX_LAYOUT_BYTES = 2**16  # The bytes of a file outside its density.


class _Layout(NamedTuple):
    """Where a file holds its text and its density. It holds for every file whose other bytes are the same."""

    key: tuple[int, str, str]  # The file's size, and the names of both datasets.
    data_range: slice  # Of the file.
    text_range: slice  # Of the file without `data_range`.
    other_bytes: bytes  # The file without both ranges.
    shape: tuple[int, ...]
    dtype: np.dtype


_layouts: deque[_Layout] = deque(maxlen=16)  # Newest first. Descriptions of different lengths give different layouts.


@cache
def _create_access_properties() -> Any:
    import h5py

    properties = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    properties.set_file_locking(False, True)  # File locks fail on network file systems.
    properties.set_fclose_degree(h5py.h5f.CLOSE_WEAK)
    return properties


class Hdf5File:
    """A read-only HDF5 file. As a context manager, it converts h5py's errors to ConfclassError."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        import h5py

        self._h5py = h5py
        self._is_open_elsewhere = False  # If this process has it open already, writes may not be flushed yet.
        try:
            try:
                self.id = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, _create_access_properties())
            except OSError:  # HDF5 opens a file a second time only with the access properties of the first.
                self.id = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY)
                self._is_open_elsewhere = True
        except OSError as error:
            with open(path, "rb") as stream:  # Raises the operating system's error, if there is one.
                is_empty = not stream.read(1)
            cause = "the file is empty" if is_empty else "the file is truncated, or not readable as HDF5"
            raise ConfclassError(f"{cause}; write or copy it again") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        del self.id  # The file closes with its last dataset. h5py's close() would iterate over every open object.
        if isinstance(error, OSError | RuntimeError | TypeError | ValueError):
            raise ConfclassError(f"the file is damaged or not laid out as expected ({error})") from error

    def __contains__(self, name: str) -> bool:
        return name in self._h5py.Group(self.id)

    def open_dataset(self, name: str) -> Any:
        """Return the low-level `DatasetID` of the dataset `name`."""
        try:
            return self._h5py.h5d.open(self.id, name.encode())
        except KeyError as error:
            raise ConfclassError(f"it has no dataset `{name}`, only: {', '.join(self.list_datasets())}") from error

    def list_datasets(self) -> list[str]:
        """Return the paths of all datasets in the file."""
        names: list[str] = []
        self._h5py.Group(self.id).visititems(
            lambda name, item: names.append(name) if isinstance(item, self._h5py.Dataset) else None
        )
        return names

    def read_array(self, name: str, index: int | tuple[()] = ()) -> Array:
        """Return the dataset `name`, or its slice `index` along the first axis."""
        dataset = self._h5py.Dataset(self.open_dataset(name))
        if dataset.size > MAX_METADATA_VALUES:
            validate_shape(dataset.shape if index == () else dataset.shape[1:])
        return np.asarray(dataset[index])

    def read_text(self, name: str) -> tuple[str, bool]:
        """Return the string dataset `name`, and whether it has variable length."""
        dataset = self.open_dataset(name)
        string_type = dataset.get_type()
        if not isinstance(string_type, self._h5py.h5t.TypeStringID):
            raise ConfclassError(f"its dataset `{name}` is not text")
        if string_type.is_variable_str() or dataset.get_storage_size() != string_type.get_size():
            return np.ravel(self._h5py.Dataset(dataset)[()])[0].decode(errors="replace"), True
        text = np.empty((), f"S{string_type.get_size()}")
        dataset.read(self._h5py.h5s.ALL, self._h5py.h5s.ALL, text, string_type)
        return text.item().decode(errors="replace"), False

    def cache_layout(self, text_name: str, data_name: str) -> None:
        """Let `read_by_cached_layout` read files like this one, if both datasets are stored in it as plain bytes."""
        text, data = self.open_dataset(text_name), self.open_dataset(data_name)
        path, text_start, data_start = self.id.name, text.get_offset(), data.get_offset()
        if self._is_open_elsewhere or text_start is None or data_start is None:
            return
        is_plain = (
            text.dtype.kind == "S"
            and text.get_storage_size() == text.dtype.itemsize
            and data.dtype.kind == "f"
            and data.dtype.itemsize <= 8
            and self._h5py.h5f.get_name(text) == self._h5py.h5f.get_name(data) == path
        )
        size, data_size = os.stat(path).st_size, data.get_storage_size()
        if is_plain and size - data_size <= MAX_LAYOUT_BYTES:
            text_start -= data_size if text_start > data_start else 0
            ranges = slice(data_start, data_start + data_size), slice(text_start, text_start + text.dtype.itemsize)
            with open(path, "rb", buffering=0) as stream:
                _, other_bytes = _read_metadata(stream, size, *ranges)
            key = size, text_name, data_name
            _layouts.appendleft(_Layout(key, *ranges, other_bytes, validate_shape(data.shape), data.dtype))

    def read_density(self, name: str, freq: float) -> Density:
        """Return the real dataset `name` as a Density. A large contiguous dataset is streamed block by block."""
        dataset = self.open_dataset(name)
        stored_shape = dataset.get_space().get_simple_extent_dims() or ()
        shape = validate_shape(stored_shape)
        if prod(shape) <= BLOCK_VALUE_COUNT:
            data = np.empty(stored_shape)
            dataset.read(self._h5py.h5s.ALL, self._h5py.h5s.ALL, data, self._h5py.h5t.NATIVE_DOUBLE)
            return split_into_blocks(data, freq)
        dtype = dataset.dtype
        can_stream = dtype.kind == "f" and dtype.itemsize <= 8 and not self._is_open_elsewhere
        offset = dataset.get_offset() if can_stream else None
        if offset is None:
            return split_into_blocks(self.read_array(name), freq)
        # Behind an external link, `offset` refers to the target file.
        return Density(freq, shape, partial(_stream_blocks, self._h5py.h5f.get_name(dataset), offset, shape, dtype))


def read_by_cached_layout(path: str, text_name: str, data_name: str) -> tuple[str, Density] | None:
    """Return the datasets `text_name` and `data_name` (with a NaN frequency) of a file, without opening it in HDF5.

    The files of one run mostly differ only within these two datasets, and opening a small one costs more than
    measuring it. Returns None unless all other bytes equal those of a file that `cache_layout` has seen.
    """
    if not _layouts:
        return None
    from h5py import h5f

    if h5f.get_obj_count(types=h5f.OBJ_FILE):  # This process may have unflushed writes to the file.
        return None
    with open(path, "rb", buffering=0) as stream:
        size = stream.seek(0, os.SEEK_END)
        for layout in tuple(_layouts):
            if layout.key != (size, text_name, data_name):
                continue
            text, other_bytes = _read_metadata(stream, size, layout.data_range, layout.text_range)
            if other_bytes == layout.other_bytes:
                start, stop = layout.data_range.start, layout.data_range.stop
                if prod(layout.shape) <= BLOCK_VALUE_COUNT:  # Opening the file again would cost as much as this.
                    stream.seek(start)
                    data = np.frombuffer(stream.read(stop - start), layout.dtype)
                    density = split_into_blocks(data.reshape(layout.shape), np.nan)
                else:
                    density = Density(np.nan, layout.shape, partial(_stream_blocks, path, start, *layout[-2:]))
                return text.rstrip(b"\0").decode(errors="replace"), density
    return None


def _read_metadata(stream: IO[bytes], size: int, data_range: slice, text_range: slice) -> tuple[bytes, bytes]:
    """Return the text of a file of `size` bytes, and its bytes outside the text and the data."""
    stream.seek(0)
    content = stream.read(data_range.start)
    stream.seek(data_range.stop)
    content += stream.read(size - data_range.stop)
    return content[text_range], content[: text_range.start] + content[text_range.stop :]


@lru_cache(1)
def _get_buffer(byte_count: int, thread_id: int) -> mmap.mmap:
    return mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY)


def _stream_blocks(
    path: str | bytes, offset: int, shape: tuple[int, ...], dtype: np.dtype, row_slices: Sequence[slice]
) -> Iterator[Array]:
    row_bytes = prod(shape[1:]) * dtype.itemsize
    max_row_count = max((rows.stop - rows.start for rows in row_slices), default=0)
    memory = _get_buffer(max_row_count * row_bytes + mmap.PAGESIZE, get_ident())
    with open(path, "rb", buffering=0) as stream:
        for rows in row_slices:
            position = stream.seek(offset + rows.start * row_bytes)
            # Some CPUs copy at under half speed unless source and destination have the same offset within a page.
            block = np.ndarray((rows.stop - rows.start, *shape[1:]), dtype, memory, position % mmap.PAGESIZE // 8 * 8)
            if stream.readinto(block.data) != block.nbytes:
                raise ConfclassError("the file is truncated; write or copy it again")
            yield block.astype(np.float64, copy=False)
