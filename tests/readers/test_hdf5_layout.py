"""Reading a file by the layout of an earlier one gives what HDF5 gives, or declines."""

from collections import deque

import h5py
import numpy as np
import pytest

from confclass.readers import hdf5
from helpers import SAMPLE, ZOO


@pytest.fixture(autouse=True)
def clear_layouts(monkeypatch):
    monkeypatch.setattr(hdf5, "_layouts", deque(maxlen=16))


def write_file(path, text=b"band 1", values=None, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=np.arange(24.0).reshape(4, 6) if values is None else values, **options)
        file["description"] = np.bytes_(text)
    return path


def cache_file_layout(path):
    with hdf5.Hdf5File(path) as file:
        file.cache_layout("description", "data")


def test_real_files_read_as_h5py_reads_them():
    paths, hit_count = sorted([*SAMPLE.glob("*/*dpwr*.h5"), *ZOO.glob("[!r]*/*pwr*.h5")]), 0
    for path in paths:
        datasets = hdf5.read_by_cached_layout(str(path), "description", "data")
        if datasets is None:
            cache_file_layout(path)
            continue
        hit_count += 1
        with h5py.File(path) as file:
            assert datasets[0] == file["description"][()].decode()
            assert np.array_equal(datasets[1].to_array(), file["data"][()].squeeze())
    assert hit_count > 0


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4"])
def test_file_that_differs_only_in_its_values_is_read(dtype):
    cache_file_layout(write_file("first.h5", values=np.zeros((4, 6), dtype)))
    expected = np.random.default_rng(0).random((4, 6)).astype(dtype)
    text, density = hdf5.read_by_cached_layout(write_file("second.h5", b"band 2", expected), "description", "data")
    assert text == "band 2"
    assert np.array_equal(density.to_array(), expected)


@pytest.mark.parametrize(
    "options",
    [{"values": np.zeros((6, 4))}, {"values": np.zeros((4, 6), ">f8")}, {"values": np.zeros((4, 6), "i8")},
     {"text": b"band 10"}, {"compression": "gzip"}],
)  # fmt: skip
def test_file_with_other_metadata_is_declined(options):
    cache_file_layout(write_file("first.h5"))
    assert hdf5.read_by_cached_layout(write_file("second.h5", **options), "description", "data") is None


def test_file_that_is_open_for_writing_is_declined():
    cache_file_layout(write_file("first.h5"))
    with h5py.File(write_file("second.h5"), "r+"):
        assert hdf5.read_by_cached_layout("second.h5", "description", "data") is None
