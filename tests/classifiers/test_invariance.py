"""Labels, confidences and lengths do not depend on how a structure is presented."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

import confclass
from helpers import detect_array_structure
from synthetic.samples import draw_sample

# The training set has the indices below 1000, so these structures are new to the model.
FAMILIES = ["stack", "guide", "wall", "small-2d", "host-free-1d"]
STRUCTURES = st.tuples(st.sampled_from(FAMILIES), st.integers(5000, 5005))
SQUARE_STRUCTURES = st.tuples(st.just("small-2d"), st.integers(5000, 5011))
FEW_EXAMPLES = settings(max_examples=12, phases=[Phase.generate])


@cache
def make_arrays(family, index):
    """Return the densities, frequencies, medium and lattice of a structure, on a grid three times finer."""
    sample = draw_sample(family, index)
    pixel = np.ones((3,) * sample.epsilon.ndim)
    densities = np.array([uniform_filter(np.kron(density, pixel), 3, mode="wrap") for density in sample.densities[0]])
    return densities, sample.frequencies[0], np.kron(sample.epsilon, pixel), sample.lattice_vectors


def classify_arrays(densities, frequencies, medium, lattice):
    [result] = confclass.classify(confclass.from_arrays(densities, frequencies, medium, lattice=lattice))
    return result.take_rows(np.argsort(result["freq"], kind="stable"))


@cache
def classify_structure(family, index):
    return classify_arrays(*make_arrays(family, index))


def assert_equal_labels(actual, expected, is_exact):
    """An exact transformation maps the grids of the envelope and of the samples onto themselves."""
    is_confident = np.maximum(actual["confidence"], expected["confidence"]) >= 0.9
    assert actual["kind"][is_confident].tolist() == expected["kind"][is_confident].tolist()
    differences = np.abs(actual["p0"] - expected["p0"])
    assert differences.max() <= (0.02 if is_exact else 0.25)
    assert differences.mean() <= (0.002 if is_exact else 0.02)
    is_bound = is_confident & (expected["c"] > 0) & (expected["localisation_length"] > 0.3)
    expected_lengths = expected["localisation_length"][is_bound]
    assert actual["localisation_length"][is_bound] == pytest.approx(expected_lengths, rel=0.01 if is_exact else 0.15)


@FEW_EXAMPLES
@given(STRUCTURES, st.integers(0, 10**6))
def test_labels_do_not_depend_on_origin(key, seed):
    densities, frequencies, medium, lattice = make_arrays(*key)
    shift, axes = np.random.default_rng(seed).integers(medium.shape), range(-medium.ndim, 0)
    actual = classify_arrays(np.roll(densities, shift, axes), frequencies, np.roll(medium, shift, axes), lattice)
    assert_equal_labels(actual, classify_structure(*key), is_exact=False)


@FEW_EXAMPLES
@given(STRUCTURES)
def test_labels_do_not_depend_on_axis_order(key):
    densities, frequencies, medium, lattice = make_arrays(*key)
    actual = classify_arrays([density.T for density in densities], frequencies, medium.T, lattice[::-1])
    assert_equal_labels(actual, classify_structure(*key), is_exact=False)


@FEW_EXAMPLES
@given(STRUCTURES)
def test_labels_do_not_depend_on_handedness(key):
    densities, frequencies, medium, lattice = make_arrays(*key)
    mirrored = lattice * np.r_[np.ones(len(lattice) - 1), -1]
    assert_equal_labels(classify_arrays(densities, frequencies, medium, mirrored), classify_structure(*key), True)


@FEW_EXAMPLES
@given(SQUARE_STRUCTURES)
def test_labels_do_not_depend_on_supercell_basis(key):
    densities, frequencies, medium, lattice = make_arrays(*key)
    rows, columns = np.indices(medium.shape)
    rows = (rows - columns) % len(medium)  # The second vector becomes a2 − a1.
    actual = classify_arrays(
        densities[:, rows, columns], frequencies, medium[rows, columns], [[1, 0], [-1, 1]] @ lattice
    )
    assert_equal_labels(actual, classify_structure(*key), is_exact=False)


@FEW_EXAMPLES
@given(STRUCTURES, st.sampled_from([4.2e-7, 0.42, 420.0]))
def test_labels_do_not_depend_on_length_unit(key, unit):
    densities, frequencies, medium, lattice = make_arrays(*key)
    actual, expected = classify_arrays(densities, frequencies / unit, medium, lattice * unit), classify_structure(*key)
    assert_equal_labels(actual, expected, is_exact=True)
    assert actual["decay_length"] / unit == pytest.approx(expected["decay_length"], rel=0.01, nan_ok=True)


@FEW_EXAMPLES
@given(STRUCTURES, st.integers(0, 10**6))
def test_labels_do_not_depend_on_density_scale_or_state_order(key, seed):
    densities, frequencies, medium, lattice = make_arrays(*key)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(frequencies))
    scaled = [density * 10 ** rng.uniform(-20, 20) for density in densities[order]]
    assert_equal_labels(classify_arrays(scaled, frequencies[order], medium, lattice), classify_structure(*key), True)


@FEW_EXAMPLES
@given(STRUCTURES, st.integers(0, 10**6), st.sampled_from([4.2e-7, 1.0, 420.0]))
def test_detected_samples_do_not_depend_on_origin_or_length_unit(key, seed, unit):
    _, _, medium, lattice = make_arrays(*key)
    shift = np.random.default_rng(seed).integers(medium.shape)
    expected = detect_array_structure(medium, lattice)
    actual = detect_array_structure(np.roll(medium, shift, range(medium.ndim)), lattice * unit)
    assert (actual.cells, actual.disorder, actual.sharpness) == (expected.cells, expected.disorder, expected.sharpness)
    assert [host.samples for host in actual.hosts] == [host.samples for host in expected.hosts]
    assert {(r.c, r.samples) for r in actual.regions} == {(r.c, r.samples) for r in expected.regions}


def test_confident_labels_do_not_depend_on_origin():
    rng = np.random.default_rng(0)
    for key in product(FAMILIES, range(5000, 5004)):
        densities, frequencies, medium, lattice = make_arrays(*key)
        shift, axes, expected = rng.integers(medium.shape), range(-medium.ndim, 0), classify_structure(*key)
        actual = classify_arrays(np.roll(densities, shift, axes), frequencies, np.roll(medium, shift, axes), lattice)
        assert (actual["kind"] == expected["kind"])[expected["confidence"] >= 0.9].all(), key
