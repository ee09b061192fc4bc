"""Solve random guides, and fit the weights of confclass.dispersion.refinement: python -m modes.fit DIRECTORY

Bands of one parity never cross, so MPB's parities give the true links. Each guide also yields variants that stand for
other inputs: coarser or partial paths, narrower band windows, one parity alone, and two guides superposed, which have
four symmetry sectors. Finished solves are kept.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from sklearn.neural_network import MLPClassifier

from confclass.core.grid import apply_axis_matrices, compute_binning_weights
from confclass.dispersion import refinement
from confclass.dispersion.tracking import LinkedStep, Step, link_steps
from devices.twist import find_density_paths, parse_frequencies
from modes.guides import compute_reference_modes, generate_guide, solve_guide

TRAINING_SEEDS = range(112)
K_COUNTS = (11, 15, 11, 9, 21, 11, 15)
VARIANT_COUNT = 4  # For each guide and each of the two rounds.
HIDDEN_LAYER_SIZES = (48, 24)
EPOCH_COUNT = 10


class Sample(NamedTuple):
    """One entry for each k-point. The entries of all but `k` are arrays with one row for each state."""

    k: list
    freq: list
    density: list
    mode: list
    velocity: list

    def select_states(self, indices: Iterable[np.ndarray]) -> Sample:
        indices = list(indices)
        return Sample(self.k, *([x[rows] for x, rows in zip(column, indices, strict=True)] for column in self[1:]))


def resample_densities(densities: np.ndarray, shape: Iterable[int]) -> np.ndarray:
    sizes = zip(densities.shape[-2:], shape, strict=True)
    return apply_axis_matrices(densities, [compute_binning_weights(*pair) for pair in sizes]).astype(np.float32)


def read_density(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["data"][()]


def load_sample(seed: int, root: Path) -> Sample:
    k, directory = np.linspace(0, 0.5, K_COUNTS[seed % len(K_COUNTS)]), root / str(seed)
    reference = solve_guide(generate_guide(seed), k, directory)
    freq = parse_frequencies((directory / "mpb.out").read_text())
    densities = np.array([read_density(path) for path in find_density_paths(directory)])
    bin_size = 2 + seed // 8 % 2
    densities = resample_densities(densities, [-(-size // bin_size) for size in densities.shape[1:]])
    columns = k, freq, densities.reshape(*freq.shape, *densities.shape[1:]), compute_reference_modes(reference.parity)
    return Sample(*map(list, (*columns, reference.velocity)))


def superpose_samples(first: Sample, second: Sample, rng: np.random.Generator) -> Sample:
    """Return the states of two uncoupled guides, on one axis or half a supercell apart."""
    densities = resample_densities(np.array(second.density), first.density[0].shape[1:])
    densities = np.roll(densities, rng.integers(2) * densities.shape[-1] // 2, axis=-1)
    scale = np.median(first.freq) / np.median(second.freq) * rng.uniform(0.95, 1.05)
    modes = np.array(second.mode) + 100 * np.sign(second.mode)
    others = scale * np.array(second.freq), densities, modes, scale * np.array(second.velocity)
    merged = Sample(first.k, *(list(np.concatenate(pair, axis=1)) for pair in zip(first[1:], others, strict=True)))
    return merged.select_states(freq.argsort()[: len(first.freq[0]) + 4] for freq in merged.freq)


def generate_variant(sample: Sample, samples: list[Sample], rng: np.random.Generator) -> Sample:
    draw = rng.random()
    if draw < 0.06:
        partners = [other for other in samples if len(other.k) == len(sample.k) and other is not sample]
        sample = superpose_samples(sample, partners[rng.integers(len(partners))], rng)
    elif draw < 0.14:
        sign = rng.choice([-1, 1])
        count = min((sign * mode > 0).sum() for mode in sample.mode)
        sample = sample.select_states(np.flatnonzero(sign * mode > 0)[:count] for mode in sample.mode)
    count = len(sample.freq[0])
    first_band, stop_band = rng.choice([0, 0, 0, count // 3]), count - rng.integers(min(4, count // 3) + 1)
    sample = sample.select_states(np.arange(first_band, stop_band) for _ in sample.k)
    steps = np.arange(len(sample.k))
    if len(steps) > 11 and rng.random() < 0.25:
        steps = steps[::2]
    elif rng.random() < 0.3:
        steps = steps[rng.integers(4) : len(steps) - rng.integers(3)]
    steps = steps[:: rng.choice([1, -1])]
    return Sample(*([column[step] for step in steps] for column in sample))


def link_sample(sample: Sample, has_parities: bool = False, has_velocities: bool = False) -> Iterable[LinkedStep]:
    """Return the initial links, with degenerate densities averaged as `track_modes` does."""
    steps = []
    for k, freq, density, mode, velocity in zip(*sample, strict=True):
        is_degenerate = np.isclose(freq[:, None], freq, rtol=1e-5, atol=0)
        density = density.reshape(len(freq), -1) / (density.sum(axis=(1, 2))[:, None] + 1e-30)
        sector = np.sign(mode) * (is_degenerate.sum(axis=1) == 1) if has_parities else None
        slope = velocity if has_velocities else None
        steps.append(Step(k, freq, is_degenerate @ density, sector, slope, k in (0, 0.5), is_truncated=True))
    return link_steps(steps)


def fit_weights(samples: list[Sample]) -> refinement.Weights:
    """Fit in two rounds. The second adds the links of the first fit, which the later passes start from."""
    rng, weights, features, labels = np.random.default_rng(0), None, [], []
    for _ in range(2):
        for index, original in enumerate(samples * VARIANT_COUNT):
            sample = generate_variant(original, samples, rng)
            steps = link_sample(sample, *rng.random(2) < 0.15)
            if weights and index >= len(samples):
                steps = refinement.refine_once(steps, weights)
            for step, window in enumerate(refinement.iter_windows(steps)):
                rows, columns, window_features = refinement.compute_link_features(window)
                features.append(window_features)
                labels.append(sample.mode[step][rows] == sample.mode[step + 1][columns])
        weights = fit_perceptron(np.concatenate(features), np.concatenate(labels))
    return weights


def fit_perceptron(features: np.ndarray, labels: np.ndarray) -> refinement.Weights:
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-3
    features = (features - mean) / deviation
    model = MLPClassifier(HIDDEN_LAYER_SIZES, alpha=3e-3, batch_size=512, learning_rate_init=3e-3, random_state=0)
    history = []
    for _ in range(EPOCH_COUNT):
        model.partial_fit(features, labels, classes=[False, True])
        history.append([array.copy() for array in model.coefs_ + model.intercepts_])
    # Averaging the later epochs removes the noise of the stochastic gradient.
    arrays = [np.mean(versions, axis=0) for versions in zip(*history[EPOCH_COUNT // 2 :], strict=True)]
    matrices, biases = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    matrices[0], biases[0] = matrices[0] / deviation[:, None], biases[0] - mean / deviation @ matrices[0]
    return {f"matrix{i}": x for i, x in enumerate(matrices)} | {f"bias{i}": x for i, x in enumerate(biases)}


if __name__ == "__main__":
    training_samples = [load_sample(seed, Path(sys.argv[1])) for seed in TRAINING_SEEDS]
    np.savez(Path(refinement.__file__).with_name(refinement.WEIGHTS_FILE), **fit_weights(training_samples))
