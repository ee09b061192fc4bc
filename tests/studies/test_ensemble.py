"""Ensemble statistics against closed forms, `classify`, and the Lyapunov exponent of random stacks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh

import confclass
from confclass.studies.ensemble import RatioEstimator
from study.ensemble import INDEX, MEAN_WIDTH, compute_lyapunov_exponents
from well_chains import create_run, run_study


def solve_random_stack(strength, seed, period_count=30, resolution=10):
    """Return the first one and a half bands of sample_data/random-stack.ctl, by finite differences."""
    widths = MEAN_WIDTH + strength * np.random.default_rng(seed).uniform(-1, 1, period_count)
    x = (np.arange(resolution) + 0.5) / resolution - 0.5
    epsilon = 1 + (INDEX**2 - 1) * np.clip((widths[:, None] / 2 - np.abs(x)) * resolution + 0.5, 0, 1).ravel()
    shift = np.roll(np.eye(epsilon.size), 1, axis=1)
    operator = (2 * np.eye(epsilon.size) - shift - shift.T) * resolution**2 / np.sqrt(np.outer(epsilon, epsilon))
    values, vectors = eigh(operator, subset_by_index=(1, 3 * period_count // 2))
    freqs, name = np.sqrt(values) / (2 * np.pi), f"W{strength}-seed{seed}"
    return confclass.from_arrays(vectors.T**2, freqs, epsilon, lattice=[[period_count]], name=name)


def create_parameters(strengths, seed_count):
    return {f"W{w}-seed{seed}": {"W": w, "seed": seed} for w in strengths for seed in range(seed_count)}


@pytest.fixture(scope="module")
def stacks():
    parameters = create_parameters((0.25, 0.1), 4)
    return [solve_random_stack(row["W"], row["seed"]) for row in parameters.values()], parameters


def create_ladder(name, freqs, k_count=1):
    """Return a run of length 8 with uniform densities and the given frequencies at each k-point."""
    k_points, epsilon = [(0.1 * index, 0, 0) for index in range(k_count)], 2 + np.cos(np.arange(64) * np.pi / 4)
    densities = np.ones((k_count * len(freqs), 64))
    return confclass.from_arrays(densities, [freqs] * k_count, epsilon, lattice=[[8]], k_points=k_points, name=name)


def run_seeds(runs, **options):
    return run_study(runs, ensemble="seed", parameters={run.name: {"seed": run.name} for run in runs}, **options)


@given(st.lists(st.floats(-10, 10), min_size=2, max_size=20))
def test_ratio_estimator_reduces_to_the_standard_error_of_the_mean(values):
    estimator = RatioEstimator()
    for value in values:
        estimator.add_sample(np.array([3 * value]), np.array([3.0]))
    mean, error = estimator.compute_ratio()
    assert mean[0] == pytest.approx(np.mean(values), abs=1e-9)
    assert error[0] == pytest.approx(np.std(values, ddof=1) / np.sqrt(len(values)), abs=1e-6)


def test_error_matches_the_scatter_between_ensembles_with_correlated_states():
    rng, estimator = np.random.default_rng(0), RatioEstimator()
    for _ in range(30):  # Each of the 2,000 array elements is one ensemble.
        counts = rng.poisson(4, 2000)
        estimator.add_sample(counts * rng.normal(5, 1, 2000), counts)
    means, errors = estimator.compute_ratio()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(means.std(), rel=0.06)


@pytest.mark.parametrize("k_count", [1, 3])
def test_dos_of_equally_spaced_levels_is_exact_when_runs_solve_different_ranges(k_count):
    levels = 0.1 + 0.01 * np.arange(31)
    runs = [create_ladder(str(seed), levels[:count], k_count) for seed, count in enumerate((31, 31, 16))]
    table = run_seeds(runs, freq="0.055:0.455", bins=4)
    assert table["freq"] == pytest.approx([0.105, 0.205, 0.305, 0.405])
    assert table["dos"] == pytest.approx([1 / 0.01 / 8] * 4)
    assert table["dos_error"] == pytest.approx([0] * 4, abs=1e-5)
    assert table["realization_count"].tolist() == [3, 3, 2, 2]
    assert table["state_count"].sum() == 78 * k_count
    assert table["participation_ratio"] == pytest.approx([1] * 4)
    assert (table["confined_fraction"] == 0).all()
    assert np.isnan(table["decay_length"]).all()


def test_gap_has_zero_dos_and_a_range_that_few_runs_reach_has_none():
    runs = [create_ladder(str(seed), [0.11, 0.15, 0.35, top]) for seed, top in enumerate((0.38, 0.39, 0.45))]
    table = run_seeds(runs, freq="0.1:0.6", bins=5)
    assert table["realization_count"].tolist() == [3, 3, 3, 1]
    assert table["dos"][1] == 0
    assert np.isnan([table["confined_fraction"][1], table["dos"][3], table["confined_fraction_error"][3]]).all()


def test_statistics_equal_those_of_the_classified_states(stacks):
    runs, parameters = stacks
    table = run_study(runs, ensemble="seed", parameters=parameters, bins=5, a="400nm")
    assert table["W"].tolist() == [0.1] * 5 + [0.25] * 5
    assert table["wavelength_nm"] == pytest.approx(400 / table["freq"])
    results = confclass.classify(*runs, per_state=True)
    for row in table.rows():
        selected = [
            result.take_rows((result["freq"] >= row["freq_min"]) & (result["freq"] <= row["freq_max"]))
            for result in results
            if parameters[result.run]["W"] == row["W"]
        ]
        states = {name: np.concatenate([result[name] for result in selected]) for name in selected[0].columns}
        is_confined = states["c"] > 0
        assert row["state_count"] == len(is_confined)
        assert row["confined_fraction"] == pytest.approx(is_confined.mean())
        assert row["participation_ratio"] == pytest.approx(states["participation_ratio"].mean())
        expected_length = 1 / np.nanmean(1 / states["decay_length"][is_confined]) if is_confined.any() else None
        assert row["decay_length"] == pytest.approx(expected_length)
    assert np.isfinite(table["decay_length_error"]).sum() >= 4


def test_result_does_not_depend_on_the_order_of_the_runs(stacks):
    runs, parameters = stacks
    forward, backward = (run_study(order, ensemble="seed", parameters=parameters) for order in (runs, runs[::-1]))
    assert forward.summary == backward.summary
    for name in ("W", "dos", "dos_error", "confined_fraction", "decay_length", "decay_length_error"):
        assert forward[name] == pytest.approx(backward[name], nan_ok=True, abs=1e-6)


def test_long_wavelength_dos_is_that_of_the_effective_medium(stacks):
    runs, parameters = stacks
    table = run_study(runs, ensemble="seed", parameters=parameters, freq="0.027:0.099", bins=1)
    assert table["dos"] == pytest.approx([2 * np.sqrt(1 + (INDEX**2 - 1) * MEAN_WIDTH)] * 2, rel=0.05)


def test_decay_length_is_within_20_percent_of_the_lyapunov_length():
    parameters = create_parameters([0.25], 12)
    runs = [solve_random_stack(0.25, seed, period_count=60, resolution=12) for seed in range(12)]
    table = run_study(runs, ensemble="seed", parameters=parameters, freq="0.2:0.44", bins=4)
    freqs, grid = np.concatenate([run.states.freq for run in runs]), np.linspace(0.2, 0.44, 100)
    exponents = np.interp(freqs, grid, compute_lyapunov_exponents(grid, 0.25, period_count=3000))
    expected = [0.5 / exponents[(freqs >= row["freq_min"]) & (freqs <= row["freq_max"])].mean() for row in table.rows()]
    assert max(expected) < 60 / 20
    assert table["decay_length"] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ensemble": "Seed"}, "--ensemble Seed: .* those that do are W, seed"),
        ({"ensemble": "seed", "by": "seed"}, "--by and --ensemble both name seed"),
        ({"ensemble": "seed", "freq": "5:6"}, "--freq 5:6 contains no part of the solved range"),
        ({"ensemble": "seed", "parity": "te"}, "--parity te"),
        ({"ensemble": "seed", "bins": 0}, "bins"),
        ({"bins": 5}, "--bins 5 .* needs --ensemble"),
    ],
)
def test_invalid_option_is_named(stacks, options, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        run_study(stacks[0], parameters=stacks[1], **options)


@pytest.mark.parametrize(
    ("rows", "curve_count", "note"),
    [
        ([{"seed": 1, "W": 1}, {"seed": 2, "W": 1}, {"seed": 3, "W": 2}, {"seed": 4, "W": 2}], 2, None),
        ([{"seed": i, "num-bands": 9 + i % 2} for i in range(4)], 1, None),
        ([{"seed": i, "prefix": f"run{i}"} for i in range(4)], 1, "prefix changes with every seed"),
        ([{"seed": 1}, {"seed": 2}, {"seed": 3}, {"seed": 4, "bias": 0.02}], 2, "only in seed from 3"),
        ([{"seed": i % 3} for i in range(4)], 1, "3: an earlier run has the same seed"),
    ],
)
def test_runs_are_grouped_by_their_other_parameters(rows, curve_count, note):
    runs = [create_run(str(index), [9], {0: 10 + index}) for index in range(4)]
    table = run_study(runs, ensemble="seed", parameters={str(i): row for i, row in enumerate(rows)}, bins=1)
    assert len(table) == curve_count
    assert table["realization_count"].sum() == 4
    assert [note in text for text in table.notes] == ([True] if note else [])


def test_supercell_of_another_size_is_named():
    table = run_seeds([create_run(str(seed), [size], {0: 10}) for seed, size in enumerate((9, 9, 15))])
    assert "the supercell of 2 differs in size" in table.notes[0]


@pytest.mark.parametrize("is_periodic", [True, False])
def test_dos_of_an_anderson_chain_is_per_site_with_open_or_periodic_ends(is_periodic):
    site_count, runs = 60, []
    hopping = np.roll(np.eye(site_count), 1, axis=1) if is_periodic else np.eye(site_count, k=1)
    for seed in range(3):
        potential = np.random.default_rng(seed).uniform(-0.25, 0.25, site_count)
        energies, vectors = eigh(np.diag(potential) - hopping - hopping.T)
        lattice = [[site_count]] if is_periodic else None
        runs.append(confclass.from_sites(np.arange(site_count), vectors.T, energies, lattice=lattice, name=str(seed)))
    table = run_seeds(runs, freq=(-1, 1), bins=1)
    assert table["dos"] == pytest.approx([np.arcsin(1 / 2) / np.pi], rel=0.04)  # The mean of 1 / (π √(4 − E²)).
    assert table.describe_columns()["freq"]["unit"] != "c/a"
