"""Densities in .npy, .npz, .mat and HDF5 files."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import confclass
from confclass.readers import containers
from helpers import create_exact_states


@pytest.fixture(autouse=True)
def run_directory(tmp_path):
    (tmp_path / "run").mkdir()


@pytest.mark.parametrize("layout", ["npy", "stacked", "hdf5"])
def test_each_layout_gives_the_exact_classes(layout):
    densities, freqs, medium, expected_classes = create_exact_states((9, 7), (5, 4))
    np.save("run/medium.npy", medium)
    options = {"medium": "medium.npy", "frequencies": freqs, "stacked": layout == "stacked"}
    if layout == "stacked":
        np.save("run/all.npy", densities)
    for band, density in enumerate(densities):
        if layout == "npy":
            np.save(f"run/mode{band}.npy", density.astype(np.float32))
        elif layout == "hdf5":
            with h5py.File(f"run/mode{band}.h5", "w") as file:
                file["fields/energy"], file["f"] = density, freqs[band]
            options.update(dataset="fields/energy", frequency_dataset="f", frequencies=None)
    [result] = confclass.classify("run", arrays=options)
    assert result["c"].tolist() == expected_classes
    assert result["freq"] == pytest.approx(freqs)
    assert confclass.report(figures="png")[0].notes == []


def test_messages_name_the_option_that_supplies_missing_data():
    densities, _, _, expected_classes = create_exact_states((9,), (7,))
    for band, density in enumerate(densities):
        np.save(f"run/{band}.npy", density)
    with pytest.raises(confclass.ConfclassError, match="--cells"):
        confclass.classify("run")
    [result] = confclass.classify("run", cells=7)
    assert result["c"].tolist() == expected_classes
    assert "`frequencies`" in result.notes[0]


def test_explain_works_without_frequencies():
    for cell_count in (4, 6):
        Path(f"N{cell_count}").mkdir()
        for band, density in enumerate(create_exact_states((9,), (cell_count,))[0]):
            np.save(f"N{cell_count}/{band}.npy", density)
        confclass.ingest(f"N{cell_count}", cells=cell_count)
    result = confclass.explain("N6", 1)
    assert result["c"][0] == 1
    assert "no label by direct scaling" in result.notes[0]


@pytest.mark.parametrize("medium_file", ["epsilon.npy", "steps.npy"])
@pytest.mark.parametrize("optical", [None, True])
def test_only_the_option_makes_a_wave_optical(medium_file, optical):
    densities, freqs, medium, _ = create_exact_states((9,), (5,))
    np.save(f"run/{medium_file}", medium)
    np.save("run/all.npy", densities)
    options = {"medium": medium_file, "frequencies": freqs, "stacked": True, "size": 5, "optical": optical}
    [result] = confclass.classify("run", arrays=options)
    assert np.isfinite(result["mode_volume"]).all()
    assert np.isfinite(result["mode_volume_lambda"]).tolist() == [bool(optical)] * 5


def save_archive(file_type, **arrays):
    """Write run/modes.npz or run/modes.mat. Version 7.3 is HDF5 with reversed axes, after a header of 512 bytes."""
    if file_type == "npz":
        np.savez_compressed("run/modes.npz", **arrays)
    elif file_type == "mat":
        savemat("run/modes.mat", arrays, do_compression=True)
    else:
        with h5py.File("run/modes.mat", "w", userblock_size=512) as file:
            for name, values in arrays.items():
                values = np.ascontiguousarray(np.atleast_2d(values).T)
                file[name] = values.view([("real", float), ("imag", float)]) if values.dtype.kind == "c" else values
        with open("run/modes.mat", "r+b") as stream:
            stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return next(Path("run").glob("modes.*"))


@pytest.mark.parametrize("state_axis", [0, -1])
@pytest.mark.parametrize("file_type", ["npz", "mat", "mat7.3"])
def test_one_file_with_a_stack_of_complex_fields(file_type, state_axis):
    densities, freqs, medium, expected_classes = create_exact_states((9, 7), (5, 4))
    fields = np.moveaxis(np.sqrt(densities) * np.exp(0.7j), 0, state_axis)
    path = save_archive(file_type, psi=fields, E=np.add(freqs, 0.01j), V=medium)
    options = {"dataset": "psi", "frequency_dataset": "E", "medium_dataset": "V", "size": (5, 4)}
    with pytest.raises(confclass.ConfclassError, match="amplitude: true"):
        confclass.classify(path, arrays=options)
    [result] = confclass.classify(path, arrays=options | {"amplitude": True})
    assert result["c"].tolist() == expected_classes
    assert result["freq"] == pytest.approx(freqs)
    assert result["quality_factor"] == pytest.approx(np.divide(freqs, 0.02))
    [states] = confclass.ingest(path, arrays=options | {"amplitude": True})
    assert states["V_rel"] == pytest.approx([density.mean() / density.max() for density in densities])
    assert result["mode_volume"][0] == pytest.approx(20 * result["V_rel"][0])


def test_medium_may_name_the_file_of_the_densities():
    densities, freqs, medium, expected_classes = create_exact_states((9,), (5,))
    save_archive("npz", W=densities, f=freqs, V=medium)
    options = {"dataset": "W", "frequency_dataset": "f", "medium": "modes.npz", "medium_dataset": "V"}
    assert confclass.classify("run", arrays=options)[0]["c"].tolist() == expected_classes


def test_ambiguous_state_axis_of_a_matlab_stack_is_refused():
    densities, _, _, expected_classes = create_exact_states((9, 7), (5, 4))
    save_archive("mat", W=np.moveaxis(densities, 0, -1))
    with pytest.raises(confclass.ConfclassError, match="state_axis"):
        confclass.classify("run", arrays={"stacked": True}, cells="5,4")
    assert confclass.classify("run", arrays={"state_axis": -1}, cells="5,4")[0]["c"].tolist() == expected_classes


def test_units_convert_the_wavelength():
    densities, _, medium, _ = create_exact_states((9,), (5,))
    save_archive("npz", W=densities, eps=medium)
    options = {"dataset": "W", "medium_dataset": "eps", "optical": True}
    [expected] = confclass.classify("run", arrays=options | {"size": 5, "frequencies": [0.3] * 5})
    si_options = {
        "size": 2000,
        "length_unit": "nm",
        "frequencies": [0.3 * 299792.458 / 400] * 5,
        "frequency_unit": "THz",
    }
    [result] = confclass.classify("run", arrays=options | si_options)
    assert result["mode_volume_lambda"] == pytest.approx(expected["mode_volume_lambda"])


@pytest.mark.parametrize("file_type", ["npz", "mat", "mat7.3"])
def test_bad_archive_is_refused(file_type):
    path = save_archive(file_type, W=np.random.default_rng(0).random((3, 40)), f=[1.0, 2.0])
    for options, message in [({"stacked": True}, "name one with `dataset`"), ({"dataset": "w"}, "no dataset `w`")]:
        with pytest.raises(confclass.ConfclassError, match=message):
            confclass.ingest("run", arrays=options, cells=5)
    with pytest.raises(confclass.ConfclassError, match="2 values, but it holds 3 states"):
        confclass.ingest("run", arrays={"dataset": "W", "frequency_dataset": "f", "state_axis": 0}, cells=5)
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(confclass.ConfclassError, match=r"modes\.\w+: the file is truncated"):
        confclass.ingest("run", arrays={"dataset": "W", "state_axis": 0}, cells=5)


def test_object_arrays_are_not_unpickled():
    np.savez("run/modes.npz", W=np.array([np.ones(40), None], object))
    with pytest.raises(confclass.ConfclassError, match=r"not a \.npz file of numeric arrays"):
        confclass.ingest("run", arrays={"dataset": "W"}, cells=5)


def test_open_axis_has_a_surface_at_each_end():
    x = (np.arange(96) + 0.5) / 8
    cell = 1 + 0.5 * np.cos(2 * np.pi * x)
    densities = [cell * np.sin(np.pi * x / 12) ** 2, cell * np.exp(-x / 0.6), cell * np.exp((x - 12) / 0.6)]
    save_archive("npz", W=densities, f=[1, 2, 3], V=cell)
    options = {"dataset": "W", "frequency_dataset": "f", "medium_dataset": "V", "size": 12, "open_axes": "x"}
    run = confclass.from_arrays(densities, [1, 2, 3], medium=cell, lattice=[[12]], open_axes="x")
    for result in (*confclass.classify("run", arrays=options), *confclass.classify(run)):
        assert result["c"].tolist() == [0, 1, 1]
        assert result["peak_x"][1:] == pytest.approx([-6, 6 - 1 / 8])
        assert result["mode_volume"] == pytest.approx([12 * density.mean() / density.max() for density in densities])


@pytest.mark.parametrize("state_axis", [0, -1])
def test_hdf5_stack_is_read_in_slabs(state_axis, monkeypatch):
    densities, freqs, medium, _ = create_exact_states((9, 7), (5, 4))
    monkeypatch.setattr(containers, "MAX_SLAB_VALUES", 3 * medium.size)
    save_archive("mat7.3", W=np.moveaxis(densities, 0, state_axis), f=freqs, V=medium)
    [states] = confclass.ingest("run", arrays={"dataset": "W", "frequency_dataset": "f", "medium_dataset": "V"}, jobs=1)
    assert states["V_rel"] == pytest.approx([density.mean() / density.max() for density in densities])
