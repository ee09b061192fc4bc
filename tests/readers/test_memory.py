"""`from_arrays`."""

import numpy as np
import pytest

import confclass
from confclass.readers.memory import MemoryArrayReader
from helpers import create_exact_states, create_rod_lattice


def create_rectified_cavity():
    """Epsilon and a cavity mode of 5x5 triangular rods, on the box that MPBData(rectify=True) cuts."""
    x, y = np.meshgrid(np.arange(80) / 16 - 2.5, (np.arange(69) / 69 - 0.5) * 5 * 0.75**0.5, indexing="ij")
    sites = [(i, j) for i in range(-9, 10) for j in range(-6, 7)]
    distances = {(i, j): np.hypot(x - i - j / 2, y - j * 0.75**0.5) for i, j in sites}
    vacancies = [(i, j) for i, j in sites if i % 5 == j % 5 == 0]
    rods = [np.clip((0.25 - distances[site]) * 16 + 0.5, 0, 1) for site in sites if site not in vacancies]
    return 1 + 11 * sum(rods), sum(np.exp(-distances[site] / 0.35) for site in vacancies)


def test_rectified_arrays_are_restored_to_their_lattice():
    epsilon, mode = create_rectified_cavity()
    [result] = confclass.classify(confclass.from_arrays([epsilon, mode], [0.2, 0.4], epsilon))
    assert "defects: point at (0, 0); allowed" in result.summary[0]
    assert result["c"].tolist() == [0, 2]


@pytest.mark.parametrize("container", [list, iter])
def test_rectified_arrays_keep_the_given_lattice(container):
    epsilon, mode = create_rectified_cavity()
    lattice = [[5, 0], [2.5, 5 * 0.75**0.5]]
    run = confclass.from_arrays(container([epsilon, mode]), [0.2, 0.4], epsilon, lattice=lattice)
    assert run.structure.grid.get_lattice_vectors()[:, :2] == pytest.approx(np.array(lattice))
    assert confclass.classify(run)[0]["c"].tolist() == [0, 2]


@pytest.mark.parametrize("lattice", [[[1, 0], [0.5, 7]], [[1, 0], [0, 7]]])
def test_given_lattice_is_never_replaced(lattice):
    """Each row of rods is shifted against the last, so that the crystal has a fault at the boundary."""
    x, y = np.indices((16, 112)) / 16
    epsilon = 1 + 11 * (np.hypot((x + 0.375 * y.astype(int)) % 1 - 0.5, y % 1 - 0.5) < 0.25) * (abs(y - 3.5) > 0.5)
    densities = [np.exp(-abs(y - 3.5) / 0.5), np.ones_like(x)]
    run = confclass.from_arrays(densities, [0.3, 0.4], epsilon, lattice=lattice)
    assert run.structure.grid.get_lattice_vectors()[:, :2].tolist() == lattice
    assert np.array_equal(run.load_medium(), epsilon)


def test_order_of_the_states_does_not_matter():
    densities, freqs, medium, _ = create_exact_states((9, 7), (5, 4))
    order = np.random.default_rng(0).permutation(len(freqs))
    [expected] = confclass.classify(confclass.from_arrays(densities, freqs, medium))
    [result] = confclass.classify(confclass.from_arrays(np.take(densities, order, 0), np.take(freqs, order), medium))
    assert result["c"].tolist() == expected["c"][order].tolist()
    assert result["confidence"] == pytest.approx(expected["confidence"][order])


@pytest.mark.parametrize(
    ("keyword", "freq", "is_optical"), [("epsilon", 0.3, True), ("medium", 0.3, False), ("epsilon", -0.3, False)]
)
def test_only_light_has_optical_columns(keyword, freq, is_optical):
    medium = create_rod_lattice((5, 5))
    run = confclass.from_arrays([medium], [freq], lattice=5 * np.eye(2), **{keyword: medium})
    assert np.isfinite(confclass.classify(run)[0]["mode_volume_lambda"]).tolist() == [is_optical]


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize(
    "positions",
    [np.linspace(-3.5, 3.5, 85), np.arange(84) / 12 - 3.5, (np.arange(84) + 0.5) / 12 - 3.5],
    ids=["both faces", "one face", "cell centres"],
)
def test_only_a_repeated_end_point_is_dropped(positions, is_symmetric):
    epsilon = 3 + 2 * np.cos(2 * np.pi * positions)
    density = epsilon * (2 + np.cos(2 * np.pi * positions / 7 + (not is_symmetric)))
    assert confclass.from_arrays([density], [0.3], epsilon).structure.grid.shape == (84,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"medium": np.ones(40)}, "either epsilon or medium"),
        ({"k_points": [[0, 0, 0]] * 2}, "k_points has shape"),
        ({"lattice": [[0]]}, "linearly independent"),
        ({"open_axes": "y"}, "open_axes is y"),
        ({"frequency_unit": "THz"}, "length_unit"),
    ],
)
def test_bad_argument_is_named(options, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        confclass.from_arrays([np.ones(40)], [0.3], np.resize([1.0, 1, 9, 9, 1], 40), **options)


def test_slip_at_the_boundary_of_an_oblique_lattice_is_preserved():
    lattice = np.array([[6, 0], [0.5, 7]])
    x, y = lattice.T @ (np.indices((72, 84)).reshape(2, -1) / [[72], [84]])
    epsilon = (1 + 11.0 * (np.hypot(x % 1 - 0.5, y % 1 - 0.5) < 0.25)).reshape(72, 84)
    run = confclass.from_arrays([np.ones_like(epsilon)], [0.3], epsilon, lattice=lattice)
    assert np.array_equal(run.load_medium(), epsilon)


@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize("shift", [0, 1, 2, 7])
def test_upsampled_arrays_keep_their_shape_and_values_at_every_origin(factor, shift):
    densities, freqs, medium, _ = create_exact_states((9, 7), (5, 4))
    *densities, medium = (
        np.roll(np.kron(values[::2, ::2], np.ones((factor, factor))), shift, (0, 1)) for values in (*densities, medium)
    )
    reader = MemoryArrayReader(densities, freqs, medium, None, None, "", ())
    assert reader.compute_density(0).tolist() == densities[0].tolist()
