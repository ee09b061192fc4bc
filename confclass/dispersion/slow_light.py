"""The slow-light window of a guided mode: the frequency range over which its group index is nearly constant."""

from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array

GROUP_INDEX_TOLERANCE = 0.1  # The conventional ±10%.
MIN_DEFAULT_GROUP_INDEX, MAX_DEFAULT_GROUP_INDEX = 10.0, 1000.0
CENTRE_COUNT = 400  # Candidate centres between those limits, about 1% apart.
SAMPLE_COUNT = 2000  # Of the interpolated curve.
MIN_STATE_COUNT = 3


class SlowLight(NamedTuple):
    group_index: float  # The centre of the window.
    bandwidth: float  # Δω/ω, where ω is the middle of the window.
    freq_min: float
    freq_max: float

    @property
    def delay_bandwidth_product(self) -> float:
        return self.group_index * self.bandwidth


def find_slow_light(k: Array, freq: Array, velocity: Array, group_index: float | None = None) -> SlowLight | None:
    """Return the widest window in which the group index stays within 10% of its centre, or None if there is none.

    The curve is interpolated by cubic polynomials that match the frequencies and velocities. A window ends where the
    curve does, and never spans a NaN velocity.

    Args:
        k: Shape (state_count,), in 2π/a, monotonic.
        freq: The frequency of each state, in c/a.
        velocity: d freq / dk of each state.
        group_index: The centre. By default, the one of at least 10 with the largest delay-bandwidth product.
    """
    valid = np.flatnonzero(np.isfinite(velocity))
    windows: list[SlowLight] = []
    for rows in np.split(valid, np.flatnonzero(np.diff(valid) > 1) + 1):
        rows = rows[np.unique(k[rows], return_index=True)[1]]
        if len(rows) >= MIN_STATE_COUNT:
            windows += _list_windows(k[rows], freq[rows], velocity[rows], group_index)
    return max(windows, key=lambda window: window.delay_bandwidth_product, default=None)


def _list_windows(k: Array, freq: Array, velocity: Array, group_index: float | None) -> list[SlowLight]:
    """Return the best window of one curve in a list, which is empty if there is none."""
    from scipy.interpolate import CubicHermiteSpline

    spline = CubicHermiteSpline(k, freq, velocity)
    samples = np.interp(np.linspace(0, len(k) - 1, SAMPLE_COUNT), np.arange(len(k)), k)
    sampled_freq, speeds = spline(samples), np.abs(spline(samples, 1))
    default_centres = np.geomspace(MIN_DEFAULT_GROUP_INDEX, MAX_DEFAULT_GROUP_INDEX, CENTRE_COUNT)
    centres = default_centres if group_index is None else np.array([group_index])
    scaled_speeds = centres[:, None] * speeds
    is_inside = np.abs(1 - scaled_speeds) <= GROUP_INDEX_TOLERANCE * scaled_speeds
    centre_indices, edges = np.nonzero(np.diff(is_inside, axis=1, prepend=False, append=False))
    centres, first, last = centres[centre_indices[::2]], edges[::2], edges[1::2] - 1
    bandwidths = 2 * np.abs(sampled_freq[last] - sampled_freq[first]) / (sampled_freq[last] + sampled_freq[first])
    if not bandwidths.any():
        return []
    best = np.argmax(centres * bandwidths)
    window = slice(first[best], last[best] + 1)
    if group_index is None:  # A plateau that fills less than the tolerance would otherwise be overstated.
        group_index = max((1 / speeds[window].min() + 1 / speeds[window].max()) / 2, MIN_DEFAULT_GROUP_INDEX)
    window_freq = sampled_freq[window]
    return [SlowLight(float(group_index), float(bandwidths[best]), window_freq.min(), window_freq.max())]
