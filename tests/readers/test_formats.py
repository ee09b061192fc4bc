"""MPB's file format: storage layouts, axis order and kinds of density."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
import separable
from helpers import ZOO, create_rod_lattice
from mock_mpb import advance_mtime, write_solve


@pytest.mark.parametrize("storage", ["external link", "long double", "big-endian", "open", "open for writing"])
def test_large_dataset_is_read_in_every_storage_layout(storage):
    data = np.random.default_rng(0).random((600, 600))
    data /= data.mean() * 25
    Path("run").mkdir()
    path = Path("run/dpwr.k01.b01.h5")
    dtype = {"long double": np.longdouble, "big-endian": ">f8"}.get(storage, float)
    separable.write_field(path, data.astype(dtype), "D field energy density, kpoint 1, band 1, freq=0.3", (5, 5))
    if storage == "external link":
        with h5py.File("run/store.hdf", "w") as store, h5py.File(path, "r+") as file:
            store["padding"], store["values"] = np.zeros(999), data
            file["data"][...] = 1 / 25
            file.move("data", "unused")
            file["data"] = h5py.ExternalLink("store.hdf", "values")
    open_file = h5py.File(path, "r+" if "writing" in storage else "r") if "open" in storage else None
    [result] = confclass.ingest("run", cells=5, jobs=1)
    assert result["V_rel"][0] == pytest.approx(data.mean() / data.max())
    assert open_file is None or open_file["data"].shape == data.shape


def test_mode_volumes_are_of_the_electric_density():
    shutil.copytree(ZOO / "dpwr-and-bpwr", "run")
    electric, magnetic = (confclass.classify("run", density=kind)[0] for kind in ("dpwr", "bpwr"))
    for column in ("mode_volume", "mode_volume_lambda"):
        assert magnetic[column] == pytest.approx(electric[column])
        assert np.isnan(confclass.classify(ZOO / "bpwr-only")[0][column]).all()


@pytest.mark.parametrize(
    ("lattice", "cells"),
    [
        ([[1, 0, 0], [4.5, -7.79, 0], [0, 0, 1]], "1,9"),  # left-handed
        ([[0.87, 0.5, 0], [7.79, -4.5, 0], [0, 0, 1]], "1,9"),  # as in MPB's examples
        ([[0.87, -0.5, 0], [7.79, 4.5, 0], [0, 0, 1]], "9,1"),  # the same from an MPI build, which is right-handed
        ([[0, 1, 0], [9, 0, 0], [0, 0, 1]], "9,1"),
    ],
)
def test_axis_order_is_inferred_without_log(lattice, cells):
    separable.write_run((0, 9), (1, 9), Path("run"))
    Path("run/separable-epsilon.h5").unlink()
    for path in Path("run").glob("*.h5"):
        with h5py.File(path, "r+") as file:
            file["lattice vectors"][...] = lattice
            file["data"][...] *= 9 / abs(np.linalg.det(lattice))
    assert confclass.classify("run", cells=cells)[0]["c"].tolist() == [1] + [0] * 8


def test_slightly_unordered_bands_are_accepted():
    write_solve("run", log=None)
    for band, path in enumerate(sorted(Path("run").glob("*dpwr*")), start=1):
        with h5py.File(path, "r+") as file:
            del file["description"]
            freq = (0.2, 0.3, 0.2999, 0.31, 0.29)[band - 1]
            file["description"] = np.bytes_(f"D field energy density, kpoint 1, band {band}, freq={freq}")
        advance_mtime(path)
    assert confclass.ingest("run")[0].notes == []


def test_nearly_degenerate_localised_states_in_perfect_crystal_are_confined():
    medium, positions = create_rod_lattice((7, 7)), np.indices((56, 56)) / 8 - 3.5
    localised_densities = [
        np.exp(-np.hypot(positions[0] - x, positions[1]) / length) for x, length in ((0, 0.4), (2, 0.5))
    ]
    [result] = confclass.classify(confclass.from_arrays([medium, *localised_densities], [0.2, 0.3, 0.30001], medium))
    assert result["c"].tolist() == [0, 2, 2]
