"""`from_sites`, on tight-binding models with known states."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import confclass
from confclass.core.grid import get_grid_positions
from confclass.readers.sites import create_site_grid
from site_models import compute_impurity_decay_length, solve_impurity_lattice, solve_ssh_flake, solve_zigzag_ribbon

CRYSTALS = {  # The primitive vectors, and the sites of one cell in that basis.
    "chain": ([[1.0]], [[0]]),
    "dimers": ([[1.0]], [[0], [0.3]]),
    "triangular": ([[1, 0], [0.5, 0.75**0.5]], [[0, 0]]),
    "honeycomb": ([[1, 0], [0.5, 0.75**0.5]], [[0, 0], [1 / 3, 1 / 3]]),
    "kagome": ([[1, 0], [0.5, 0.75**0.5]], [[0, 0], [0.5, 0], [0, 0.5]]),
    "oblique": ([[1, 0], [0.31, 1.27]], [[0, 0]]),
    "diamond": ([[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]], [[0, 0, 0], [0.25, 0.25, 0.25]]),
}


def classify_states(model, **options):
    return confclass.classify(model.create_run(**options), per_state=True)[0]


def assert_expected_classes(model):
    assert classify_states(model)["c"].tolist() == model.expected_classes.ravel().tolist()


@pytest.mark.parametrize("is_periodic", [True, False])
@pytest.mark.parametrize("impurity_energy", [-1.0, -0.5, 1.5])
def test_impurity_on_a_chain_binds_one_state(impurity_energy, is_periodic):
    model = solve_impurity_lattice(90, impurity_energy, is_periodic=is_periodic)
    result = classify_states(model)
    assert result["c"].tolist() == model.expected_classes.tolist()
    [bound_state] = [row for row in result.rows() if row["c"]]
    assert bound_state["decay_length_1"] == pytest.approx(compute_impurity_decay_length(impurity_energy), rel=0.15)
    assert bound_state["peak_x"] == pytest.approx(30)


def test_potential_shows_the_impurity_to_the_detector():
    model = solve_impurity_lattice(13, -4, dimension=2)
    result = classify_states(model, potential=-4.0 * (model.positions == 4).all(1))
    assert "no defect" not in result.summary[0]
    assert result["c"].tolist() == model.expected_classes.tolist()
    assert (result["x"][0], result["y"][0]) == pytest.approx((4, 4), abs=0.2)


@pytest.mark.parametrize(
    ("cell_counts", "dimer_length"),
    [
        ((12,), 0.5),
        ((8, 8), 0.5),
        ((7, 9), 0.65),
        ((5, 5, 5), 0.5),
    ],
)
def test_ssh_flake_has_the_corner_edge_surface_and_bulk_states_of_theory(cell_counts, dimer_length):
    assert_expected_classes(solve_ssh_flake(cell_counts, dimer_length=dimer_length))


@pytest.mark.parametrize("haldane_hopping", [0, 0.15])
def test_ribbon_edge_states_are_lines(haldane_hopping):
    model = solve_zigzag_ribbon(haldane_hopping=haldane_hopping)
    expected_kinds = np.where(model.expected_classes.ravel(), "line", "extended")
    assert classify_states(model)["kind"].tolist() == expected_kinds.tolist()


def test_pythtb_haldane_ribbon():
    from pythtb.models import haldane

    ribbon = haldane(delta=0.1, t1=-1, t2=0.15).cut_piece(20, periodic_dir=1)
    k_points = np.array([[0.42], [0.48], [0.56]])
    energies, amplitudes = ribbon.solve_ham(k_points, return_eigvecs=True)
    positions, lattice = ribbon.get_orb_vecs(cartesian=True), ribbon.lat_vecs[ribbon.periodic_dirs]
    run = confclass.from_sites(positions, amplitudes, energies, lattice, k_points=k_points)
    [result] = confclass.classify(run, per_state=True)
    assert [(row["band"], row["kind"]) for row in result.rows() if row["c"]] == [(20, "line"), (21, "line")] * 3


def test_orbitals_may_be_repeated_positions_or_a_last_axis():
    model = solve_impurity_lattice(40)
    spinors = model.amplitudes[..., None] * np.array([0.6, 0.8j])
    runs = [
        model.create_run(),
        confclass.from_sites(model.positions, spinors, model.energies, model.lattice),
        confclass.from_sites(model.positions.repeat(2, 0), spinors.reshape(40, -1), model.energies, model.lattice),
    ]
    expected, *results = confclass.classify(*runs)
    for result in results:
        assert result["c"].tolist() == expected["c"].tolist()
        assert result["mode_volume"] == pytest.approx(expected["mode_volume"])


def test_site_model_has_energies_and_no_optical_columns():
    run = solve_zigzag_ribbon(10).create_run(frequency_unit="eV")
    assert (run.units.spectral_quantity, run.units.frequency) == ("energy", "eV")
    [result] = confclass.classify(run, per_state=True, quality_factor=100)
    assert result["freq"].min() < -1
    for name in ("mode_volume_lambda", "above_light_line", "purcell_factor", "group_index"):
        assert all(row.get(name) is None for row in result.rows()), name


def test_participation_ratio_and_mode_volume_are_those_of_the_sites():
    model = solve_impurity_lattice(9, -4, dimension=2, is_periodic=False)
    result = confclass.classify(confclass.from_sites(2.5 * model.positions, *model[1:3]), per_state=True)[0]
    probabilities = model.amplitudes**2
    assert result["participation_ratio"] == pytest.approx(1 / (81 * (probabilities**2).sum(1)))
    assert result["mode_volume"][0] == pytest.approx(2.5**2 / probabilities[0].max(), rel=0.02)


@given(st.sampled_from(list(CRYSTALS)), st.integers(0, 2**16))
def test_each_site_keeps_its_position_and_open_surfaces_stay_apart(name, seed):
    generator = np.random.default_rng(seed)
    vectors, basis = map(np.array, CRYSTALS[name])
    dimension = len(vectors)
    cell_counts = generator.integers(5, 8, dimension)
    cells = np.array(list(product(*map(range, cell_counts))))
    rotation = Rotation.random(rng=generator).as_matrix()[:dimension] * 10 ** generator.uniform(-9, 3)
    positions = (
        (cells[:, None] + basis).reshape(-1, dimension) @ vectors + generator.normal(0, 9, dimension)
    ) @ rotation
    is_periodic = generator.random(dimension) < 0.5
    grid, matrix, _ = create_site_grid(
        generator.permutation(positions), (cell_counts[:, None] * vectors @ rotation)[is_periodic]
    )
    assert (len(grid.shape), len(grid.open_axes)) == (dimension, (~is_periodic).sum())
    assert matrix.sum(0) == pytest.approx(1)
    assert np.prod(grid.shape) < 8**dimension * len(positions)
    occupancy = matrix.sum(1).reshape(grid.shape)
    for axis in grid.open_axes:
        assert not occupancy.take([0, -1], axis).any()
    # The circular mean of each kernel, in fractions of the supercell, is at one of the sites.
    phases = np.exp(2j * np.pi * np.array(np.meshgrid(*map(get_grid_positions, grid.shape), indexing="ij")))
    centres = np.angle(phases.reshape(dimension, -1) @ matrix).T / (2 * np.pi)
    expected = (positions - grid.offset) @ np.linalg.pinv(grid.get_lattice_vectors())
    errors = (centres[:, None] - expected + 0.5) % 1 - 0.5
    assert np.abs(errors * grid.shape).max(2).min(1).max() < 0.05


def test_thin_directions_get_no_axis():
    ladder = np.array(list(product(range(30), range(2), [4.0])))
    grid = create_site_grid(ladder, np.array([[30.0, 0, 0]]))[0]
    assert (grid.axes, grid.offset[1:]) == ("x", pytest.approx((0.5, 4)))


def test_amorphous_sites_get_a_grid():
    positions = np.random.default_rng(0).uniform(0, 20, (400, 2))
    grid, matrix, _ = create_site_grid(positions, np.empty((0, 2)))
    assert grid.open_axes == (0, 1)
    assert matrix.sum(0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"amplitudes": np.ones((10, 3))}, r"expected \(3, 10\).*transpose"),
        ({"amplitudes": np.full((3, 10), np.nan)}, "amplitudes holds NaN"),
        ({"positions": np.ones((10, 4))}, "positions has shape"),
        ({"positions": np.ones((10, 1))}, "all positions are equal"),
        ({"energies": [1j, 2, 3]}, "energies holds complex"),
        ({"lattice": [[10, 0]]}, "lattice has shape"),
        ({"lattice": [[10]], "k_points": [0.1, 0.2]}, "k_points has shape"),
        ({"potential": [1, 2]}, "potential has shape"),
    ],
)
def test_bad_argument_is_named(changes, message):
    arguments = {"positions": np.arange(10), "amplitudes": np.ones((3, 10)), "energies": [1, 2, 3]}
    with pytest.raises(confclass.ConfclassError, match=message):
        confclass.from_sites(**arguments | changes)
