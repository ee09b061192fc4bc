"""Track states through the steps of a smoothly varying parameter, such as k or a radius.

Each step is a linear assignment whose cost combines the mismatch of two densities with the distance of a frequency
from its linear extrapolation.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array

DENSITY_MISMATCH_SCALE = 0.1  # 1 - overlap: the typical change of one mode's density in a coarse step.
FREQUENCY_MISMATCH_SCALE = 0.02  # The typical relative distance of a frequency from its tangent in such a step.
MAX_LINK_COST = 8.0  # In units of those two scales. At this cost, a track ends.
MIN_SWAP_COST = 0.05  # A link is ambiguous if exchanging partners with another link costs less than this.
MAX_CROSSING_EXCHANGE = 0.5  # The anticorrelation of two density changes, at most 1, stays below this at a crossing.
MIN_ANTICROSSING_EXCHANGE = 0.7
MIN_DENSITY_CHANGE = 0.02  # A smaller change is no evidence of mixing.
MAX_TOP_STATE_MISMATCH = 0.02  # 1 - overlap. Above it, an unsolved band may have replaced the highest state.
MAX_RANK_DISTANCE = 6  # States farther apart in the order of frequency are not tested for an anticrossing.


class Step(NamedTuple):
    """The states at one value of the parameter. The number of states may differ between steps."""

    position: float  # The value of the parameter.
    freq: Array  # Shape (state_count,).
    density: Array  # Shape (state_count, ...), of any scale, on the same points in every step.
    sector: Array | None = None  # Integers, shape (state_count[, mirror_count]); 0 is unknown. Unequal ones never link.
    slope: Array | None = None  # d freq / d position, if the solver gives it.
    is_stationary: bool = False  # Every slope is zero here, as at the edge of the Brillouin zone.
    is_truncated: bool = False  # Unsolved states lie above the highest of these.


class Tracks(NamedTuple):
    """For each step, an array with shape (state_count,)."""

    track_ids: list[Array]  # From 0, in the order in which the tracks begin.
    is_ambiguous: list[Array]  # Whether the preceding step was too coarse to distinguish this state from another.


class LinkedStep(NamedTuple):
    """A step, and its links from the preceding one."""

    step: Step
    amplitudes: Array  # Square roots of the normalised densities, with shape (state_count, point_count).
    sources: Array  # For each state, its index in the preceding step, or -1 if it begins a track.
    is_ambiguous: Array


class _Trend(NamedTuple):
    """A step, and the derivatives of its states with respect to the parameter. They are 0 for a new track."""

    step: Step  # Its densities are normalised.
    amplitudes: Array  # Square roots of the densities. The dot product of two is their overlap, from 0 to 1.
    freq_slope: Array
    density_slope: Array


def track_states(steps: Iterable[Step]) -> Tracks:
    """Assign a track to every state of `steps`. Only two steps are held at a time, so `steps` may be a generator."""
    return collect_tracks(link_steps(steps))


def link_steps(steps: Iterable[Step]) -> Iterator[LinkedStep]:
    """Yield each of `steps` with the links from the preceding step."""
    previous: _Trend | None = None
    for raw_step in steps:
        density = normalize_densities(raw_step.density)
        step, state_count = raw_step._replace(density=density), len(density)
        current = _Trend(step, np.sqrt(density), np.zeros(state_count), np.zeros_like(density))
        linked = LinkedStep(step, current.amplitudes, np.full(state_count, -1), np.zeros(state_count, bool))
        if previous is not None:
            sources, targets, is_ambiguous = _match_states(previous, current)
            linked.sources[targets], linked.is_ambiguous[targets] = sources, is_ambiguous
            length = float(step.position - previous.step.position)
            if length:
                current.freq_slope[targets] = np.nan_to_num(step.freq[targets] - previous.step.freq[sources]) / length
                current.density_slope[targets] = (density[targets] - previous.step.density[sources]) / length
        yield linked
        previous = current if step.slope is None else current._replace(freq_slope=np.nan_to_num(step.slope))


def collect_tracks(steps: Iterable[LinkedStep]) -> Tracks:
    """Number the chains of links."""
    tracks, track_count = Tracks([], []), 0
    for step in steps:
        is_new = step.sources < 0
        track_ids = track_count + np.cumsum(is_new) - 1
        if tracks.track_ids:
            track_ids[~is_new] = tracks.track_ids[-1][step.sources[~is_new]]
        track_count += int(is_new.sum())
        tracks.track_ids.append(track_ids)
        tracks.is_ambiguous.append(step.is_ambiguous)
    return tracks


def normalize_densities(densities: Array) -> Array:
    """Flatten `densities` to shape (state_count, point_count), in single precision, with each row summing to 1."""
    flat = np.fmax(densities.reshape(len(densities), int(np.prod(densities.shape[1:]))), 0, dtype=np.float32)
    return np.asarray(flat / np.maximum(flat.sum(axis=1, keepdims=True), np.float32(1e-30)))


def find_sector_conflicts(start: Step, end: Step) -> Array:
    """Return whether two states belong to different symmetry sectors, with shape (start_count, end_count)."""
    conflicts = np.zeros((len(start.freq), len(end.freq)), bool)
    if start.sector is not None and end.sector is not None:
        for first, second in zip(np.atleast_2d(start.sector.T), np.atleast_2d(end.sector.T), strict=True):
            if first.any() and second.any():
                conflicts |= (first[:, None] != second) & (np.outer(first, second) != 0)
    return conflicts


def _match_states(previous: _Trend, current: _Trend) -> tuple[Array, Array, Array]:
    """Return the indices of the linked states in either step, and whether each link is ambiguous."""
    from scipy.optimize import linear_sum_assignment

    start, end = previous.step, current.step
    # Towards its vertex, a parabola rises half as far as its tangent.
    expected_freq = start.freq + previous.freq_slope * (end.position - start.position) / (2 if end.is_stationary else 1)
    mean_freq = np.maximum(np.abs(start.freq[:, None] + end.freq) / 2, 1e-12)
    freq_mismatch = np.nan_to_num(np.abs(end.freq - expected_freq[:, None]) / mean_freq)
    density_mismatch = 1 - previous.amplitudes @ current.amplitudes.T
    cost = density_mismatch / DENSITY_MISMATCH_SCALE + np.log1p(freq_mismatch / FREQUENCY_MISMATCH_SCALE)
    conflicts = find_sector_conflicts(start, end)
    cost = np.where(conflicts, MAX_LINK_COST, np.minimum(cost, MAX_LINK_COST))
    sources, targets = linear_sum_assignment(cost)
    is_linked = cost[sources, targets] < MAX_LINK_COST
    sources, targets = sources[is_linked], targets[is_linked]
    linked_cost = cost[np.ix_(sources, targets)]
    swap_cost = linked_cost + linked_cost.T - np.diag(linked_cost) - np.diag(linked_cost)[:, None]
    targets, is_ambiguous = _resolve_anticrossings(previous, end, sources, targets, conflicts)
    is_ambiguous |= (swap_cost < MIN_SWAP_COST).sum(axis=1) > 1
    if end.is_truncated and len(sources):
        is_highest = (sources == start.freq.argmax()) | (targets == end.freq.argmax())
        is_ambiguous |= is_highest & (density_mismatch[sources, targets] > MAX_TOP_STATE_MISMATCH)
    return sources, targets, is_ambiguous


def _resolve_anticrossings(
    previous: _Trend, end: Step, sources: Array, targets: Array, conflicts: Array
) -> tuple[Array, Array]:
    """Swap the targets of crossing links that are an anticrossing. Return the targets, and which links may be either.

    Two modes that repel are mixed on both sides of the step, with opposite signs. The residuals of their densities
    from the linear trend are therefore anticorrelated, whereas those of modes that cross are not.
    """
    start, targets = previous.step, targets.copy()
    ranks = start.freq[sources].argsort().argsort()
    is_ambiguous, is_swapped = np.zeros(len(targets), bool), np.ones(len(targets), bool)
    starts_below = (start.freq[sources, None] < start.freq[sources]) & (ranks - ranks[:, None] <= MAX_RANK_DISTANCE)
    while is_swapped.any():
        is_crossing = (
            starts_below & (end.freq[targets, None] > end.freq[targets]) & ~conflicts[np.ix_(sources, targets)]
        )
        pairs = np.array(np.nonzero(is_crossing & (is_swapped[:, None] | is_swapped)))
        first, last = start.density[sources[pairs]], end.density[targets[pairs]]
        residuals = last - first - previous.density_slope[sources[pairs]] * float(end.position - start.position)
        residuals /= np.sqrt((first + last).sum(axis=0) + np.float32(1e-12))
        squared_norms = np.maximum(np.einsum("ipx,ipx->p", residuals, residuals), 2 * MIN_DENSITY_CHANGE**2)
        exchange = -2 * np.einsum("px,px->p", *residuals) / squared_norms
        is_ambiguous[pairs[:, (exchange > MAX_CROSSING_EXCHANGE) & (exchange <= MIN_ANTICROSSING_EXCHANGE)]] = True
        is_swapped[:] = False
        for pair in pairs.T[np.argsort(-exchange)[: (exchange > MIN_ANTICROSSING_EXCHANGE).sum()]]:
            if not is_swapped[pair].any():
                targets[pair], is_swapped[pair] = targets[pair[::-1]], True
    return targets, is_ambiguous
