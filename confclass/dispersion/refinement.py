"""Refine the links between adjacent k-points, using the steps on both sides of each.

`tracking` links each step from the preceding ones alone. Here every plausible link is scored again, by how smooth the
frequency and the density are over four steps, and by whether its density change is anticorrelated with that of a link
that it crosses, as at an anticrossing. A small perceptron combines these features into the log-odds of the link.
benchmarks/modes/fit.py trains it on guides whose true modes are known from their parities.

The states of each step are in order of frequency. Every feature is invariant under a change of the units of k and
frequency, and under a permutation of the grid points.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array
from confclass.dispersion.tracking import LinkedStep, Step, find_sector_conflicts

WEIGHTS_FILE = "link_weights.npz"
PASS_COUNT = 2
CANDIDATE_COUNT = 3  # Each state's candidates are this many of highest overlap, and those of nearby rank.
MAX_CANDIDATE_RANK_CHANGE = 2
MIN_LINK_LOG_ODDS = -3.0  # Below this, a track ends.
MIN_CERTAIN_LOG_ODDS = 2.2  # A probability of 0.9. Below this, a link is ambiguous.
MAX_RESOLVED_MISMATCH = 2e-3  # 1 - overlap. A step in which no density changes more needs no refinement.
FEATURE_FLOOR = 1e-4  # Added before taking a logarithm.

type Weights = Mapping[str, Array]


class Window(NamedTuple):
    """Four consecutive steps. The links under test lead from `start` to `end`."""

    before: LinkedStep | None
    start: LinkedStep
    end: LinkedStep
    after: LinkedStep | None


class _Trend(NamedTuple):
    """The change of each state of one step over the adjacent step outside the tested one, scaled to the latter."""

    is_known: Array  # Shape (state_count,). Elsewhere the changes are 0.
    freq_change: Array
    amplitude_change: Array


@cache
def load_weights() -> Weights:
    with files(__package__).joinpath(WEIGHTS_FILE).open("rb") as stream:
        return dict(np.load(stream))


def refine_links(steps: Iterable[LinkedStep], weights: Weights | None = None) -> Iterable[LinkedStep]:
    """Return `steps` with improved links. It is lazy, and holds four steps for each pass."""
    for _ in range(PASS_COUNT):
        steps = refine_once(steps, weights)
    return steps


def iter_windows(steps: Iterable[LinkedStep]) -> Iterator[Window]:
    """Yield a window for each pair of adjacent steps."""
    before = None
    for (start, end), (_, after) in pairwise(pairwise(chain(steps, [None]))):
        assert start and end
        yield Window(before, start, end, after)
        before = start


def refine_once(steps: Iterable[LinkedStep], weights: Weights | None) -> Iterator[LinkedStep]:
    from scipy.optimize import linear_sum_assignment

    for window in iter_windows(steps):
        if window.before is None:
            yield window.start
        start, end = window.start, window.end
        overlaps = np.einsum("ix,ix->i", start.amplitudes[end.sources], end.amplitudes)
        if (1 - overlaps[end.sources >= 0] < MAX_RESOLVED_MISMATCH).all():
            yield end
            continue
        rows, columns, features = compute_link_features(window)
        log_odds = np.full((len(start.amplitudes), len(end.amplitudes)), MIN_LINK_LOG_ODDS)
        log_odds[rows, columns] = np.maximum(predict_log_odds(features, weights or load_weights()), MIN_LINK_LOG_ODDS)
        rows, columns = linear_sum_assignment(log_odds, maximize=True)
        is_linked = log_odds[rows, columns] > MIN_LINK_LOG_ODDS
        sources, is_ambiguous = np.full(len(end.sources), -1), np.zeros(len(end.sources), bool)
        sources[columns[is_linked]] = rows[is_linked]
        is_ambiguous[columns] = is_linked & (log_odds[rows, columns] < MIN_CERTAIN_LOG_ODDS)
        yield end._replace(sources=sources, is_ambiguous=is_ambiguous)


def predict_log_odds(features: Array, weights: Weights) -> Array:
    """Evaluate the perceptron on `features`, of shape (link_count, feature_count)."""
    for layer in range(len(weights) // 2):
        activations = np.maximum(features, 0) if layer else features
        features = activations @ weights[f"matrix{layer}"] + weights[f"bias{layer}"]
    return features[:, 0]


def compute_link_features(window: Window) -> tuple[Array, Array, Array]:
    """Return the source and target indices of the candidate links, and their features (link_count, feature_count)."""
    start, end = window.start, window.end
    source_count, target_count = len(start.amplitudes), len(end.amplitudes)
    targets = _invert_links(end.sources, source_count)
    conflicts = find_sector_conflicts(start.step, end.step)
    distances = _compute_squared_distances(start.amplitudes, end.amplitudes)
    rows, columns = _select_candidates(distances, conflicts, targets)

    length = end.step.position - start.step.position
    forward = _compute_trend(start, window.before, start.sources, length)
    next_targets = _invert_links(window.after.sources, target_count) if window.after else None
    backward = _compute_trend(end, window.after, next_targets, -length)
    # Both ends of a link, extrapolated to its midpoint, coincide up to the third derivative.
    source_midpoints = start.amplitudes + forward.amplitude_change / 2
    target_midpoints = end.amplitudes + backward.amplitude_change / 2
    residuals = [
        distances,
        _compute_squared_distances(np.sqrt(start.amplitudes), np.sqrt(end.amplitudes))
        / np.sqrt(end.amplitudes[0].size),
        _compute_squared_distances(source_midpoints, target_midpoints),
        _compute_squared_distances(source_midpoints + forward.amplitude_change / 2, end.amplitudes),
        _compute_squared_distances(start.amplitudes, target_midpoints + backward.amplitude_change / 2),
        *_compute_frequency_residuals(start.step, end.step, forward, backward),
    ]
    features = []
    for residual in residuals:
        logarithm = np.log(np.abs(residual) + FEATURE_FLOOR)
        allowed, values = np.where(conflicts, np.inf, logarithm), logarithm[rows, columns]
        features += [values, values - allowed.min(axis=1)[rows], values - allowed.min(axis=0)[columns]]

    linked = np.flatnonzero(targets >= 0)
    row_offsets, column_offsets = linked - rows[:, None], targets[linked] - columns[:, None]
    is_crossed = row_offsets * column_offsets < 0
    is_adjacent = (row_offsets * column_offsets > 0) & (np.abs(row_offsets) <= MAX_CANDIDATE_RANK_CHANGE)
    is_same_sector = ~(conflicts[np.ix_(rows, targets[linked])] | conflicts[np.ix_(linked, columns)].T)
    # The link that completes a swap of targets, if the candidate replaces two present links.
    other_rows, other_columns = end.sources[columns], targets[rows]
    is_swap = (other_rows >= 0) & (other_columns >= 0) & (other_rows != rows)
    for first, second in ((start.amplitudes, end.amplitudes), (source_midpoints, target_midpoints)):
        grams = first @ first.T, first @ second.T, second @ second.T
        exchange = _correlate_changes(grams, rows[:, None], columns[:, None], linked, targets[linked])
        features += [
            np.where(mask & is_same_sector, exchange, 1).min(axis=1, initial=1) for mask in (is_crossed, is_adjacent)
        ]
        features.append(is_swap * _correlate_changes(grams, rows, columns, other_rows, other_columns))
        features.append(is_swap * _correlate_changes(grams, rows, other_columns, other_rows, columns))
    features += [
        np.log1p((is_crossed & mask).sum(axis=1)) for mask in (row_offsets > 0, row_offsets < 0, is_same_sector)
    ]
    features += [
        other_rows == rows,
        is_swap,
        is_swap * np.sign((rows - other_rows) * (columns - other_columns)),
        np.clip(columns - rows, -4, 4),
        *(1 / (1 + rank) for rank in (rows, columns, source_count - 1 - rows, target_count - 1 - columns)),
        forward.is_known[rows],
        backward.is_known[columns],
        conflicts.any(axis=1)[rows] & conflicts.any(axis=0)[columns],
    ]
    has_slopes = start.step.slope is not None and end.step.slope is not None
    features += [np.full(len(rows), flag) for flag in (start.step.is_stationary, end.step.is_stationary, has_slopes)]
    return rows, columns, np.array(features, np.float32).T


def _invert_links(sources: Array, source_count: int) -> Array:
    """Return the target of each source, or -1, given the source of each target."""
    targets = np.full(source_count, -1)
    targets[sources[sources >= 0]] = np.flatnonzero(sources >= 0)
    return targets


def _select_candidates(distances: Array, conflicts: Array, targets: Array) -> tuple[Array, Array]:
    rows, columns = np.arange(len(distances))[:, None], np.arange(distances.shape[1])
    is_candidate = (np.abs(columns - rows) <= MAX_CANDIDATE_RANK_CHANGE) | (columns == targets[:, None])
    for axis in range(2):
        order = np.where(conflicts, np.inf, distances).argsort(axis=axis)
        np.put_along_axis(is_candidate, order.take(range(CANDIDATE_COUNT), axis, mode="clip"), True, axis)
    source_rows, target_columns = np.nonzero(is_candidate & ~conflicts)
    return source_rows, target_columns


def _compute_trend(inner: LinkedStep, outer: LinkedStep | None, indices: Array | None, length: float) -> _Trend:
    """`indices` gives the state of `outer` that is linked to each state of `inner`, or -1."""
    if outer is None or indices is None or outer.step.position == inner.step.position:
        return _Trend(np.zeros(len(inner.sources), bool), np.zeros(len(inner.sources)), np.zeros_like(inner.amplitudes))
    scales = (indices >= 0) * np.float32(length / (inner.step.position - outer.step.position))
    freq_change = scales * (inner.step.freq - outer.step.freq[indices])
    return _Trend(indices >= 0, freq_change, scales[:, None] * (inner.amplitudes - outer.amplitudes[indices]))


def _compute_frequency_residuals(start: Step, end: Step, forward: _Trend, backward: _Trend) -> list[Array]:
    """Return the first, the two second and the third difference of the frequency, each (source_count, target_count).

    They are in units of the typical change of a band in this step. The solver's slopes replace the outer differences.
    """
    change, count = end.freq - start.freq[:, None], min(len(start.freq), len(end.freq))
    scale = np.abs(end.freq[:count] - start.freq[:count]).mean() + 1e-30
    # At a stationary point the curve is its own mirror image.
    before = -change if start.is_stationary else forward.freq_change[:, None]
    after = -change if end.is_stationary else -backward.freq_change
    if start.slope is not None and end.slope is not None:
        length = end.position - start.position
        before, after = length * start.slope[:, None], length * end.slope
    differences = change, change - before, change - after, 2 * change - before - after
    return [(np.abs(difference) / scale + 0.01) ** 2 for difference in differences]


def _compute_squared_distances(first: Array, second: Array) -> Array:
    return np.asarray((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T)


def _correlate_changes(grams: tuple[Array, Array, Array], i: Array, j: Array, p: Array, q: Array) -> Array:
    """Return the correlation, from -1 to 1, of the changes along the links i → j and p → q.

    `grams` holds the dot products of sources with sources, sources with targets, and targets with targets.
    """
    sources, mixed, targets = grams
    product = targets[j, q] - mixed[p, j] - mixed[i, q] + sources[i, p]
    norms = sources[i, i] + targets[j, j] - 2 * mixed[i, j] + (sources[p, p] + targets[q, q] - 2 * mixed[p, q])
    return np.asarray(2 * product / (norms + FEATURE_FLOOR))
