"""The likelihood of each class under the scaling theory, given only N and D, and the model-based validity index.

A state that is ℓ cells wide in each of its c confined directions has (ℓ/N)^c of the Ṽ of an extended state, and an Ẽ of
at most about (N/ℓ)^c / N^D; less if it has a node in V_C. About N^(D−c) bands have class c. The level of the extended
bands, their scatter and ℓ differ between crystals, so they are fitted to each run by a grid search.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from confclass.classifiers.paper.features import BandFeatures
from confclass.classifiers.paper.index_weights import INDEX_WEIGHTS
from confclass.core.grid import Array

TRIAL_WIDTHS = (1.1, 1.5, 2.1, 3.0, 5.0)  # ℓ, in cells.
TRIAL_SCATTERS = (0.025, 0.05, 0.1, 0.2)  # Of log10 Ṽ.
TRIAL_LEVEL_QUANTILES = np.linspace(0.2, 0.95, 11)  # Of log10 Ṽ, for the level of the extended bands.
MAX_SAMPLE_SIZE = 2000  # Bands used in the grid search.
DEGREES_OF_FREEDOM = 4  # Of the Student's t distribution of log10 Ṽ.
# The following are set by hand, and were checked on the fitting sets.
ENERGY_WIDTH = 1.5  # ℓ in the bound on Ẽ.
ENERGY_SCALE_ABOVE, ENERGY_SCALE_BELOW, POINT_ENERGY_SCALE_BELOW = 0.15, 0.4, 0.14  # Decades from the bound on Ẽ.
EXTENDED_UPPER_SCATTER_RATIO, CONFINED_SCATTER_RATIO = 1.2, 2.1  # Relative to the scatter below the extended level.
MAX_UNIFORM_MEDIAN, MAX_UNIFORM_PEAK = 0.5, 1.3  # ln(Ẽ N^D) of the median and the maximum in a perfect crystal.
EMPTY_CLASS_PENALTY = 1.0


def compute_posterior(features: BandFeatures, classes: Sequence[int]) -> Array:
    """Return the probability of each of `classes`, shape (band_count, class_count), at the maximum-likelihood fit."""
    from scipy.special import logsumexp, softmax

    log_likelihoods = _fit_log_likelihoods(features, classes, lambda values, _: logsumexp(values, axis=2))
    return np.asarray(softmax(log_likelihoods, axis=1))


def compute_index_terms(features: BandFeatures, labels: Array) -> dict[str, float]:
    """Return the terms of the model-based index for the class `labels`, shape (band_count,), by weight name.

    Every class between 0 and D counts as guided.
    """
    N, D, energy = features.N, features.D, features.energy
    classes, class_indices = np.unique(labels, return_inverse=True)
    one_hot = class_indices[:, None] == np.arange(len(classes))
    log_likelihoods = _fit_log_likelihoods(features, classes.tolist(), lambda values, rows: values[:, one_hot[rows]])
    deviance = -2 * float(log_likelihoods[one_hot].sum())
    terms = defaultdict(float, misfit=deviance / 20, mean_misfit=deviance / len(features))
    terms["extended_energy"] = energy[labels == 0].max(initial=0)
    # In a perfect crystal Ẽ is 1 / N^D, or scatters about that value in mixtures of degenerate states.
    uniformity = max(1 - abs(np.log(max(np.median(energy) * N**D, 1e-9))) / MAX_UNIFORM_MEDIAN, 0)
    uniformity *= max(1 - np.log(max(energy.max() * N**D, 1)) / MAX_UNIFORM_PEAK, 0)
    for c in classes[classes > 0].tolist():
        kind, class_energy = "point" if c == D else "guided", energy[labels == c]
        terms[kind] += 1
        terms["evenness"] += 10 * uniformity
        # The theory bounds Ẽ by about N^(c−D), and predicts about N^(D−c) bands.
        terms[f"{kind}_exponent"] += max(np.log(max(class_energy.max(), 1e-9)) / np.log(max(N, 1.1)) + D - c, -1)
        if c < D:
            terms["guided_bands"] += max(np.log(len(class_energy) / N ** (D - c) / 2), 0)
            terms["guided_energy"] += min(class_energy.sum(), 3)
            terms["guided_among"] += np.log(max(len(features), N**D))
    return terms


def compute_model_index(features: BandFeatures, labels: Array, class_count: int) -> float:
    """Return the model-based index of the class `labels`, which were chosen among `class_count` classes. Low is best.

    Unlike the classical indices, it depends on the meaning of each label, and is defined for a single class.
    """
    terms = compute_index_terms(features, labels) if len(features) else {}
    empty_count = class_count - len({0, *labels.tolist()})
    return float(sum(INDEX_WEIGHTS[name] * value for name, value in terms.items()) + EMPTY_CLASS_PENALTY * empty_count)


def _fit_log_likelihoods(
    features: BandFeatures, classes: Sequence[int], reduce_classes: Callable[[Array, slice], Array]
) -> Array:
    """Return the log-likelihoods (band_count, class_count) of the trial with the highest total on a sample of bands.

    `reduce_classes` maps the log-likelihoods (trial, band, class) of the sampled rows to shape (trial, band).
    """
    rows = slice(None, None, 1 + len(features) // MAX_SAMPLE_SIZE)
    sample = replace(features, energy=features.energy[rows], log_volume=features.log_volume[rows])
    levels = np.quantile(features.log_volume, TRIAL_LEVEL_QUANTILES)
    trials = np.array(list(product(levels, TRIAL_WIDTHS, TRIAL_SCATTERS)))
    best_trial = reduce_classes(_compute_log_likelihoods(sample, classes, trials), rows).sum(1).argmax()
    return np.asarray(_compute_log_likelihoods(features, classes, trials[[best_trial]])[0])


def _compute_log_likelihoods(features: BandFeatures, classes: Sequence[int], trials: Array) -> Array:
    """Return shape (trial_count, band_count, class_count). Each row of `trials` is (level, width, scatter)."""
    c, N, D = np.array(classes), features.N, features.D
    excess = np.log10(np.maximum(features.energy, 1e-9))[:, None] + D * np.log10(N)
    excess = excess - c * np.log10(max(N / ENERGY_WIDTH, 1.1))
    scale_below = np.where((c == D) & (c > 0), POINT_ENERGY_SCALE_BELOW, ENERGY_SCALE_BELOW)
    energy_term = np.where(excess > 0, -excess / ENERGY_SCALE_ABOVE, -2 * np.log1p(np.abs(excess) / scale_below))
    energy_term -= np.log(ENERGY_SCALE_ABOVE + scale_below)

    level, width, scatter = trials.T[:, :, None, None]
    offsets = features.log_volume[:, None] - level + c * np.log10(np.maximum(N / width, 1.1))
    # Extended states of low frequency are more uniform than the others, so their class has a wider upper tail.
    upper_scatter = scatter * np.where(c == 0, EXTENDED_UPPER_SCATTER_RATIO, CONFINED_SCATTER_RATIO)
    lower_scatter = scatter * np.where(c == 0, 1, CONFINED_SCATTER_RATIO)
    squared_scores = (offsets / np.where(offsets > 0, upper_scatter, lower_scatter)) ** 2
    volume_term = -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_scores / DEGREES_OF_FREEDOM)
    return np.asarray(volume_term - np.log(upper_scatter + lower_scatter) + energy_term - c * np.log(N))
