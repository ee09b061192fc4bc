"""Direct scaling, k-means and MBC."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

import confclass
from confclass.classifiers.paper.features import BandFeatures
from confclass.classifiers.paper.kmeans import select_clusters
from confclass.classifiers.paper.mbc import Curve, compute_curve_distances
from confclass.core.options import KMeansOptions
from helpers import ROOT, create_exact_states, pair_woodpile_labels, read_true_classes, write_table
from score import compute_macro_f1

OPTION_SETS = [
    {"method": "mbc"},
    {"method": "kmeans"},
    {"method": "mbc", "c": "cvi"},
    {"method": "mbc", "c": "cvi", "geometry": False},
    {"method": "kmeans", "geometry": False},
]


def create_exact_run(depths, cells):
    *arrays, truth = create_exact_states(depths, cells)
    return confclass.from_arrays(*arrays), truth


@pytest.mark.parametrize(
    "options", [{"c": "0,2,3"}, {}, {"c": "scale"}, {"method": "kmeans"}, {"mbc": {"start": "kmeans"}}]
)
def test_woodpile_labels_match_infinite_crystal(woodpile, options):
    [result] = confclass.cluster("run_N3", results=woodpile, **options)
    assert compute_macro_f1(pair_woodpile_labels(result)) >= 0.9
    assert ((result["c"] == 3) & (result["freq"] > 0.52) & (result["freq"] < 0.59)).sum() >= 9


def test_published_algorithm_reproduces_its_score_and_warns(woodpile):
    [result] = confclass.cluster("run_N3", results=woodpile, config=ROOT / "configs/paper.yaml")
    assert "the published start of MBC (`start: corner`) fails on this run" in result.notes[0]
    assert compute_macro_f1(pair_woodpile_labels(result)) == pytest.approx(0.38, abs=0.03)


@pytest.mark.parametrize("options", OPTION_SETS)
@pytest.mark.parametrize(
    ("depths", "cells"), [((9,), (8,)), ((9, 7), (6, 6)), ((9, 7, 11), (4, 4, 4)), ((0, 0), (5, 5))]
)
def test_separable_model_gets_exact_labels(depths, cells, options):
    run, truth = create_exact_run(depths, cells)
    assert confclass.cluster(run, **options)[0]["c"].tolist() == truth


@pytest.mark.parametrize("options", OPTION_SETS)
@pytest.mark.parametrize("count", [1, 2, 12])
def test_identical_bands_form_one_class(count, options):
    confclass.ingest(write_table("same.csv", [0.04] * count, [0.2] * count), cells=(5, 5))
    assert confclass.cluster(**options)[0]["c"].tolist() == [0] * count
    assert len(confclass.cvi_sweep()[0]) == 0


@pytest.mark.parametrize("method", ["mbc", "kmeans"])
def test_memberships_sum_to_one_and_silhouettes_match_scikit_learn(woodpile, method):
    [result] = confclass.cluster("run_N3", results=woodpile, method=method)
    membership = np.transpose([result[f"membership_{c}"] for c in range(4)])
    assert membership.sum(1) == pytest.approx(1)
    assert (membership.argmax(1) == result["c"]).all()
    points = np.c_[result["E_rel"], np.log10(result["V_rel"])]
    groups = result.columns.get("cluster", result["c"]).astype(int)
    assert result["silhouette"] == pytest.approx(silhouette_samples(points / np.ptp(points, axis=0), groups), abs=1e-6)


@pytest.mark.parametrize("method", ["mbc", "kmeans"])
def test_perfect_crystal_is_one_class_despite_volume_spread(method):
    confclass.ingest(write_table("perfect.csv", [1 / 9] * 21, [0.2] * 3 + [0.06] * 6 + [0.1] * 12), cells=(3, 3))
    assert set(confclass.cluster(method=method)[0]["c"]) == {0}


def test_explicit_k_sets_cluster_count(woodpile):
    [result] = confclass.cluster("run_N3", results=woodpile, method="kmeans", k=7)
    assert len(set(result["cluster"])) == 7
    assert set(result["c"]) == {0, 2, 3}
    with pytest.raises(confclass.ConfclassError, match="--k 500 exceeds the 165"):
        confclass.cluster("run_N3", results=woodpile, method="kmeans", k=500)


def create_blobs(centres, size=60):
    points = np.repeat(centres, size, 0) + np.random.default_rng(1).normal(0, 0.02, (size * len(centres), 2))
    return BandFeatures(np.abs(points[:, 0]), -3 * points[:, 1], 5, 2)


@pytest.mark.parametrize("index", ["db_star", "silhouette", "calinski_harabasz", "dunn", "elbow"])
def test_vote_finds_three_blobs(index):
    _, labels, selection = select_clusters(
        create_blobs([(0.1, 0.1), (0.5, 0.9), (0.9, 0.1)]), np.ones((180, 1)), KMeansOptions(index=index), 0
    )
    assert np.bincount(labels).tolist() == [60, 60, 60]
    assert selection.keys() == {"one_cluster", "vote", "merging"}
    assert selection["vote"]["K"] == 3


@pytest.mark.parametrize("merge", [True, False])
def test_merging_joins_split_blob(merge):
    options = KMeansOptions(one_below=0, several_above=0, energy_floor=0, max_k=2, merge=merge, gap=1)
    assert select_clusters(create_blobs([(0.5, 0.5)], 300), np.ones((300, 1)), options, 0)[1].max() == (not merge)


@pytest.mark.parametrize("c", [0, 1, 2, 3])
def test_curve_passes_through_every_size_of_its_class(c):
    N = np.array([2.0, 3, 5, 9])
    features = BandFeatures(0.5 * N ** (c - 3), np.log10(0.3 * N**-c), 3, 3)
    assert compute_curve_distances(features, Curve(c, features.energy[1], features.log_volume[1], 0)) == pytest.approx(
        0, abs=1e-3
    )


@pytest.mark.parametrize("c", [0, 1, 2, 3])
def test_scaling_recovers_the_exponents(c):
    for N in (3, 6):
        confclass.ingest(write_table(f"N{N}.csv", [0.5 * N ** (c - 3)], [0.3 * N**-c]), cells=(N, N, N))
    [row] = confclass.scale()[0].rows()
    assert (row["run"], row["reference"], row["reference_band"], row["c"]) == ("N6", "N3", 1, c)
    assert (row["E_exponent"], row["V_exponent"]) == pytest.approx((c - 3, -c))


def test_scaling_pairs_each_run_with_smallest_of_same_structure(wells):
    runs = {
        f"{name}{N}": wells(depths, (N, N), f"{name}{N}")
        for name, depths in (("a", (9, 7)), ("b", (20, 7)))
        for N in (4, 5, 7)
    }
    confclass.ingest(*runs.values())
    results = confclass.scale()
    assert {r.run: r.details["reference"] for r in results} == {"a5": "a4", "a7": "a4", "b5": "b4", "b7": "b4"}
    assert results[1]["c"][0] == read_true_classes(runs["a7"])[0] == 2
    with pytest.raises(confclass.ConfclassError, match="needs a smaller run"):
        confclass.scale("a4")
    with pytest.raises(confclass.ConfclassError, match="cannot be the reference"):
        confclass.scale("a4", reference="a7")


def test_model_index_ranks_true_classes_first():
    [result] = confclass.cvi_sweep(create_exact_run((9, 7), (6, 6))[0], method="mbc", geometry=False)
    assert result["classes"][0] == "0,1,2"
    assert sorted(result["classes"]) == ["0", "0,1", "0,1,2", "0,2"]
    assert np.isfinite(result["model"]).all()
    assert (np.diff(result["model"]) >= 0).all()


def test_sweep_marks_best_row_and_reports_trend(woodpile):
    small, large = confclass.cvi_sweep(results=woodpile)
    assert small["K"].tolist() == large["K"].tolist() == list(range(2, 26))
    assert "silhouette" in large["best_by"][large["silhouette"].argmax()].split()
    assert large.details["improves_with_N"]["silhouette"] == (large["silhouette"][1] > small["silhouette"][1])


def create_schrodinger_run(potential, state_count):
    """Return the lowest states of a periodic chain of 10 points per unit length, with `-potential` as its medium."""
    hopping = np.roll(np.eye(len(potential)), 1, axis=0)
    energies, states = np.linalg.eigh(np.diag(potential + 200) - 100 * (hopping + hopping.T))
    medium, lattice = 1 + potential.max() - potential, [[len(potential) / 10]]
    return confclass.from_arrays(states.T[:state_count] ** 2, 50 + energies[:state_count], medium, lattice=lattice)


POTENTIALS = {
    "single cell": (-10 * np.exp(np.cos(2 * np.pi * np.arange(24) / 24)), 4),
    "well in a uniform host": (np.where(abs(np.arange(160) - 80) < 8, -10.0, 0.0), 12),
    "disorder": (np.repeat(np.random.default_rng(0).uniform(-20, 0, 100), 4), 30),
}


@pytest.mark.parametrize("name", POTENTIALS)
def test_methods_run_on_structures_without_host_crystal(name):
    run = create_schrodinger_run(*POTENTIALS[name])
    expected = confclass.classify(run)[0]["c"]
    assert expected[0] == (name != "single cell")
    assert confclass.cluster(run)[0]["c"][0] == expected[0]
    for options in ({"method": "kmeans", "k": 2}, {"priors": "theory"}, {"c": "cvi"}, {"mbc": {"start": "corner"}}):
        [result] = confclass.cluster(run, **options)
        assert len(result) == len(expected)
        assert set(result["c"]) <= set(range(run.structure.D + 1))
        assert np.isfinite(result["membership"]).all()
    assert np.isfinite(confclass.cvi_sweep(run, method="mbc")[0]["model"]).all()
    assert confclass.cvi_sweep(run, max_k=3)[0]["K"].tolist() == [2, 3]
