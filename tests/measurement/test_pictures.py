"""The pictures of states that ingest stores."""

from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from confclass.core.states import States
from confclass.measurement import pictures


@given(st.lists(st.integers(2, 300), min_size=1, max_size=2), st.integers(20, 5000), st.integers(0, 99))
def test_downsampling_keeps_the_mean_and_the_bounds(shape, max_pixels, seed):
    values = np.random.default_rng(seed).random(shape)
    reduced = pictures.downsample_array(values, max_pixels)
    assert reduced.mean() == pytest.approx(values.mean())
    assert values.min() - 1e-9 <= reduced.min() and reduced.max() <= values.max() + 1e-9
    assert reduced.size <= max(max_pixels, pictures.MIN_AXIS_PIXELS ** len(shape))


def test_downsampling_does_not_shift_a_wave():
    def sample_wave(count):
        return np.cos(2 * np.pi * (np.arange(count) / count - 0.2))

    assert pictures.downsample_array(sample_wave(1001), 100) == pytest.approx(sample_wave(100), abs=3e-4)


def test_density_picture_has_the_three_projections():
    density = np.random.default_rng(0).random((6, 7, 8)) ** 4
    picture = pictures.encode_density_picture(density)
    for view, hidden_axis in enumerate((2, 1, 0)):
        projection = density.mean(hidden_axis)
        assert pictures.decode_density(picture, view) == pytest.approx(projection / projection.max(), abs=1 / 255)


def test_repeated_component_continues_with_the_bloch_phase():
    def sample_field(period_count):
        x, y = np.meshgrid(np.arange(8 * period_count) / 8 - period_count / 2, np.linspace(-2, 2, 9), indexing="ij")
        return np.exp(2j * np.pi * 0.3 * x - y**2) * (2 + np.cos(2 * np.pi * x)) / 3

    picture = pictures.encode_component("Hz", 5j * sample_field(1)) | {"k_vector": np.array([0.3, 0])}
    assert pictures.decode_component(picture, "Hz", 0, (5, 1)) == pytest.approx(sample_field(5).real, abs=0.01)
    assert pictures.list_components(picture) == ["Hz"]


def test_large_run_stores_the_most_localised_states_within_the_budget():
    shape, volumes = (400, 400), np.random.default_rng(0).random(2000)
    columns = {field.name: volumes for field in fields(States)}
    states = States(**columns | {"parity": np.full(2000, ""), "k": np.ones(2000, int)})

    class FakeRun(SimpleNamespace):
        def __len__(self):
            return len(self.states)

    run = FakeRun(states=states, structure=SimpleNamespace(grid=SimpleNamespace(shape=shape)))
    files = SimpleNamespace(read_density=lambda row: np.ones(shape), iter_fields=lambda row: ())
    stored = {row: pictures.measure_picture(files, row) for row in pictures.select_pictured_states(run)[0]}
    assert len(stored) >= 20 and list(stored) == np.argsort(volumes)[: len(stored)].tolist()
    assert sum(picture["density_0"].nbytes for picture in stored.values()) < 0.003 * 2000 * 8 * np.prod(shape)
