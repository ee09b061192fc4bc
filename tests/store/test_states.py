"""The encoding and the size of the stored states."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
import separable
from confclass.core.medium import Medium
from confclass.store.states import StateStore, decode_envelopes, encode_envelopes


@given(st.lists(st.floats(-18.9, 0), min_size=1))
def test_envelope_encoding_has_a_bounded_relative_error(exponents):
    fractions = 10 ** np.array(exponents)
    np.testing.assert_allclose(decode_envelopes(encode_envelopes(fractions)), fractions, rtol=1.001 * 2**-11)


def test_envelope_encoding_maps_zero_and_rounding_errors_to_its_floor():
    assert decode_envelopes(encode_envelopes(np.array([0, -1e-9, 1e-40, 1]))).tolist() == [2**-63] * 3 + [1]


def test_medium_is_stored_with_all_its_channels(tmp_path):
    scalar, permeability, channel = np.random.default_rng(0).random((3, 4, 5))
    expected = Medium(scalar, np.array([permeability, channel]), ("mu", "mu.xy.i"), permeability)
    store = StateStore(tmp_path / "states")
    store.save_medium("0", expected)
    actual = store.load_medium("0")
    assert actual.channel_names == expected.channel_names
    for name in ("scalar", "extra_channels", "permeability"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-7)


@pytest.mark.parametrize(("shape", "state_count"), [((200, 200), 500), ((72, 72, 72), 40)])
def test_whole_store_is_under_three_percent_of_a_large_run(shape, state_count):
    rng, cells, directory = np.random.default_rng(0), [8] * len(shape), Path("run")
    directory.mkdir()
    separable.write_field(directory / "c-epsilon.h5", np.ones(shape), "dielectric function, epsilon", cells)
    for band in range(1, state_count + 1):
        density, description = rng.random(shape), f"D field energy density, kpoint 1, band {band}, freq={band / 100}"
        path = directory / f"c-dpwr.k01.b{band:02d}.h5"
        separable.write_field(path, density / density.mean() / np.prod(cells), description, cells)
    confclass.ingest(directory, cells=cells, jobs=1, results="results")
    sizes = [sum(path.stat().st_size for path in Path(name).rglob("*")) for name in ("results", "run")]
    for path in directory.iterdir():
        path.unlink()
    assert sizes[0] < 0.03 * sizes[1]
