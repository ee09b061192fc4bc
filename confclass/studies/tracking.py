"""Give each confined mode one track number in all the runs of a study, over any number of parameters.

Unlike bands along k, these modes appear at one edge of a band gap and disappear at the other.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array, apply_axis_matrices, compute_window_weights
from confclass.dispersion.tracking import DENSITY_MISMATCH_SCALE, FREQUENCY_MISMATCH_SCALE, Step, Tracks, track_states
from confclass.geometry.pairing import get_alignment_position, get_axis_lengths
from confclass.measurement.envelope import compute_envelope_shape
from confclass.studies.parameters import Parameter, find_sweeps, group_by_key
from confclass.studies.runs import StudyRun

type ModeIndex = tuple[int, int]  # The index of a run, and of one of its modes.
type Sweep = tuple[list[int], Array]  # Indices of successive runs, and their values of the swept parameter.
type StateIndex = tuple[int, int]  # The index of a step, and of one of its states.

MIN_SIGN_AGREEMENT = 0.65  # Fraction of the links that must agree on the sign of the first-order shift.
MIN_MONOTONICITY = 0.8  # Net change of the medium under a mode, over its absolute change.
TRACK_COST = 3.0  # In the cost units of the tracker: the roughness that one more track must save.
# A track is split where its relative frequency changes by more than MAX_RELATIVE_JUMP in one step, if that step
# reverses its direction or is MAX_SLOPE_RATIO times as steep as both adjacent steps.
MAX_RELATIVE_JUMP, MAX_SLOPE_RATIO = 0.1, 2.5


class _Link(NamedTuple):
    start: ModeIndex
    end: ModeIndex
    is_uncertain: bool


def assign_tracks(
    runs: Sequence[StudyRun], axes: Sequence[Parameter], variant_ids: Array
) -> tuple[list[Array], list[Array]]:
    """Follow the modes along each sweep of the first axis, then join the tracks of different sweeps.

    Runs with different `variant_ids`, shape (run_count,), share no track.

    Returns:
        Two lists with one array of shape (mode_count,) for each run. The first has the track numbers, from 1, ordered
        by parity, first run and frequency. The second tells whether the step to that mode was ambiguous.
    """
    from scipy.cluster.hierarchy import DisjointSet

    first_sweeps, *cross_sweeps = _plan_sweeps(runs, axes, variant_ids)
    tracks = DisjointSet([(index, mode) for index, run in enumerate(runs) for mode in range(len(run.modes))])
    is_uncertain = [np.zeros(len(run.modes), bool) for run in runs]

    def merge_tracks(links: Iterable[_Link], group_ids: Sequence[int]) -> None:
        """Two tracks that occur in one group of runs are different modes, and are not merged."""
        for link in links:
            start_groups, end_groups = ({group_ids[run] for run, _ in tracks.subset(node)} for node in link[:2])
            if start_groups.isdisjoint(end_groups):
                tracks.merge(link.start, link.end)
                is_uncertain[link.end[0]][link.end[1]] |= link.is_uncertain

    merge_tracks((link for sweep in first_sweeps for link in _iter_links(runs, *sweep)), range(len(runs)))
    sweep_ids = np.arange(len(runs))
    for indices, _ in first_sweeps:
        sweep_ids[indices] = indices[0]
    for sweeps in cross_sweeps:
        links = [link for sweep in sweeps for link in _iter_links(runs, *sweep)]
        # Two sweeps are adjacent in many runs. The pairs of tracks with the most votes are merged first.
        votes = group_by_key(links, [(tracks[link.start], tracks[link.end]) for link in links])
        merge_tracks((group[0] for group in sorted(votes, key=len, reverse=True)), sweep_ids.tolist())

    numbers = [np.zeros(len(run.modes), int) for run in runs]
    first_modes = sorted(map(min, tracks.subsets()), key=lambda node: (runs[node[0]].modes[node[1]].parity, node))
    for number, first_mode in enumerate(first_modes, start=1):
        for run, mode in tracks.subset(first_mode):
            numbers[run][mode] = number
    return numbers, is_uncertain


def _plan_sweeps(runs: Sequence[StudyRun], axes: Sequence[Parameter], variant_ids: Array) -> list[list[Sweep]]:
    """Return the sweeps along each axis, and then the pairs of runs that connect the rest."""
    from scipy.cluster.hierarchy import DisjointSet

    if not axes:  # Only equal grids then indicate that runs belong together.
        keys = [(run.structure.grid.shape, run.structure.cells, variant_ids[index]) for index, run in enumerate(runs)]
        return [[(indices, np.arange(float(len(indices)))) for indices in group_by_key(range(len(runs)), keys)]]
    sweeps = [
        [(indices, axis.positions[indices]) for indices in find_sweeps(axes, axis, variant_ids) if len(indices) > 1]
        for axis in axes
    ]
    components, pairs = DisjointSet(range(len(runs))), []
    for indices, _ in chain(*sweeps):
        for first, second in pairwise(indices):
            components.merge(first, second)
    # Runs on no common sweep, as in a random design, are connected by a minimum spanning tree.
    variant_count = len(set(variant_ids.tolist()))
    if components.n_subsets > variant_count:
        for flat_index in np.argsort(_compute_run_distances(axes), axis=None, kind="stable").tolist():
            pair = divmod(flat_index, len(runs))
            if variant_ids[pair[0]] == variant_ids[pair[1]] and components.merge(*pair):
                pairs.append((list(pair), np.arange(2.0)))
            if components.n_subsets == variant_count:
                break
    return [*sweeps, pairs]


def _compute_run_distances(axes: Sequence[Parameter]) -> Array:
    """Return squared distances, shape (run_count, run_count), with each axis scaled to a range of 1.

    An unknown value is at distance 1 from all others.
    """
    scaled = [axis.positions / (np.nanmax(axis.positions) - np.nanmin(axis.positions)) for axis in axes]
    return np.asarray(sum(np.nan_to_num((values[:, None] - values) ** 2, nan=1) for values in scaled))


def _iter_links(runs: Sequence[StudyRun], run_indices: list[int], positions: Array) -> Iterator[_Link]:
    """Yield the successive modes of each track of one sweep. Only runs with the same grid axes are linked."""
    grids = [runs[index].structure.grid for index in run_indices]
    for group in group_by_key(range(len(grids)), [grid.axes if grid.shape else "" for grid in grids]):
        sweep_runs = [runs[run_indices[step]] for step in group]
        envelopes, media = _resample_to_common_grid(sweep_runs)
        # A frequency oscillates with the supercell size, so its last step does not predict the next.
        is_size_sweep = all(abs(sum(a.structure.cells) - sum(b.structure.cells)) > 0.9 for a, b in pairwise(sweep_runs))
        # At a fixed lattice, a larger permittivity lowers every optical frequency.
        is_fixed_lattice = len({run.structure.grid.lattice for run in sweep_runs}) == 1
        shift_sign = -1 if is_fixed_lattice and all(run.is_optical for run in sweep_runs) else 0
        for parity in sorted({mode.parity for run in sweep_runs for mode in run.modes}):
            solved = [index for index, run in enumerate(sweep_runs) if parity in run.geometry.parities]
            steps, nodes = [], []
            for index in solved:
                modes = sweep_runs[index].modes
                mode_indices = [i for i, mode in enumerate(modes) if mode.parity == parity]
                freqs = np.array([modes[i].freq for i in mode_indices])
                slopes = np.zeros_like(freqs) if is_size_sweep else None
                steps.append(Step(positions[group[index]], freqs, envelopes[index][mode_indices], slope=slopes))
                nodes.append([(run_indices[group[index]], i) for i in mode_indices])
            tracks = track_sweep(steps, None if media is None or is_size_sweep else media[solved], shift_sign)
            for states in _list_track_states(tracks):
                for (step, state), (next_step, next_state) in pairwise(states):
                    ends = nodes[step][state], nodes[next_step][next_state]
                    before, after = (runs[run].modes[mode] for run, mode in ends)
                    if next_step == step + 1:
                        # An exchange of two degenerate modes has no meaning.
                        has_singlet = 1 in (before.multiplicity, after.multiplicity)
                        yield _Link(*ends, has_singlet and bool(tracks.is_ambiguous[next_step][next_state]))
                    elif (before.multiplicity, before.symmetry) == (after.multiplicity, after.symmetry):
                        yield _Link(*ends, True)  # The run between them lacks the mode.


def _resample_to_common_grid(runs: Sequence[StudyRun]) -> tuple[list[Array], Array | None]:
    """Return each run's envelopes, shape (mode_count, ...), and the media, (run_count, ...), if all are known.

    Supercells of different sizes are aligned at their first defect.
    """
    grids = [run.structure.grid for run in runs]
    if not grids[0].shape:  # Tables are matched by frequency alone.
        return [np.ones((len(run.modes), 1)) for run in runs], None
    has_equal_cells = len({run.structure.cells for run in runs}) == 1
    padded_axes = {slab.axis for run in runs for slab in run.structure.slabs}
    lengths = np.array([get_axis_lengths(run.structure) for run in runs])
    if has_equal_cells:
        lengths[:, [axis for axis in range(lengths.shape[1]) if axis not in padded_axes]] = 1
    spacings = (lengths / [compute_envelope_shape(grid) for grid in grids]).max(0)
    shape = np.maximum(np.round(lengths.min(0) / spacings).astype(int), 1)

    def resample_values(index: int, values: Array) -> Array:
        structure, widths = runs[index].structure, spacings / lengths[index]
        centres = structure.slab.centre if has_equal_cells else get_alignment_position(structure)
        windows = [
            compute_window_weights(point_count, centre + (np.arange(count) - count / 2) * width, width)
            for point_count, centre, count, width in zip(values.shape[1:], centres, shape, widths, strict=True)
        ]
        return apply_axis_matrices(values, [window / window.sum(1, keepdims=True) for window in windows])

    envelopes, media = [], []
    for index, run in enumerate(runs):
        stacked = np.array([mode.envelope for mode in run.modes])
        envelopes.append(resample_values(index, stacked) if run.modes else np.zeros((0, *shape)))
        medium = run.geometry.load_medium()
        if medium is not None:
            media.append(resample_values(index, medium[None])[0])
    return envelopes, np.array(media) if len(media) == len(runs) else None


def track_sweep(steps: Sequence[Step], media: Array | None, shift_sign: int = 0) -> Tracks:
    """Assign a track number to each state of a sweep.

    A new track has no slope to extrapolate, so the sweep is followed in both directions, with and without the slopes
    of first-order perturbation theory. The smoothest result is returned.

    Args:
        steps: The confined modes of each run, in order of the parameter.
        media: The medium of each run on the points of the densities, shape (step_count, ...), or None if unknown.
        shift_sign: The sign of a frequency's shift as the medium increases, or 0 if only the tracks can show it.
    """
    candidates = [track_states(steps), _track_backwards(steps)]
    perturbation = None if media is None else _Perturbation.fit_tracks(steps, media, candidates[0])
    if perturbation:
        candidates += [track_states(perturbation.add_slopes(1)), _track_backwards(perturbation.add_slopes(-1))]
    elif media is not None and shift_sign:
        perturbation = _Perturbation(steps, media, shift_sign)
    for candidate in candidates:
        _split_at_jumps(steps, candidate, perturbation)
    tracks = min(candidates, key=lambda candidate: _compute_roughness(steps, candidate))
    for index in range(1, len(steps) - 1):
        previous, current, following = tracks.track_ids[index - 1 : index + 2]
        # A mode near a band edge may be labelled extended in one run, so a track may resume one run later.
        is_ending, is_starting = ~np.isin(previous, current), ~np.isin(following, current)
        _match_across_step(steps, tracks, index, is_ending, is_starting, perturbation)
        # Modes that cross inside a multiplet share one density, so only the adjacent runs distinguish them.
        for multiplet in _find_multiplets(steps[index]):
            before, after = np.isin(previous, current[multiplet]), np.isin(following, current[multiplet])
            if before.sum() == after.sum() == len(multiplet):
                _match_across_step(steps, tracks, index, before, after, perturbation)
    return tracks


def _list_track_states(tracks: Tracks) -> list[list[StateIndex]]:
    """Return the states of each track, in order of the steps."""
    states = [(step, state) for step, numbers in enumerate(tracks.track_ids) for state in range(len(numbers))]
    return group_by_key(states, [int(tracks.track_ids[step][state]) for step, state in states])


def _track_backwards(steps: Sequence[Step]) -> Tracks:
    numbers, is_uncertain = track_states(steps[::-1])
    return Tracks(numbers[::-1], is_uncertain[::-1])


class _Perturbation(NamedTuple):
    """First-order perturbation theory: a frequency shifts by `coefficient` times Σ density · Δmedium."""

    steps: Sequence[Step]
    media: Array
    coefficient: float  # Negative for light and its permittivity; positive for electrons and their potential.

    @classmethod
    def fit_tracks(cls, steps: Sequence[Step], media: Array, tracks: Tracks) -> _Perturbation | None:
        """Fit the coefficient to `tracks`. Return None if its sign is inconsistent or the medium is constant."""
        links = [link for states in _list_track_states(tracks) for link in pairwise(states)]
        shifts = np.array([steps[end[0]].freq[end[1]] - steps[start[0]].freq[start[1]] for start, end in links])
        overlaps = np.array([cls(steps, media, 1).predict_shift(*link)[0] for link in links])
        ratios = shifts[overlaps != 0] / overlaps[overlaps != 0]
        if len(ratios) < 2 or not np.mean(ratios * np.median(ratios) > 0) > MIN_SIGN_AGREEMENT:
            return None
        return cls(steps, media, float(np.median(ratios)))

    def predict_shift(self, start: StateIndex, end: StateIndex) -> tuple[float, float]:
        """Return the frequency shift from `start` to `end`, and the monotonicity (0 to 1) of the medium's change."""
        densities = np.array([self.steps[step].density[state] for step, state in (start, end)])
        terms = _normalize_densities(densities).mean(0) * (self.media[end[0]] - self.media[start[0]]).ravel()
        return self.coefficient * float(terms.sum()), float(abs(terms.sum()) / (np.abs(terms).sum() + 1e-30))

    def is_forbidden(self, start: StateIndex, end: StateIndex) -> bool:
        """By the variational principle, all frequencies shift in one direction where the medium only increases."""
        expected_shift, monotonicity = self.predict_shift(start, end)
        start_freq, end_freq = (self.steps[step].freq[state] for step, state in (start, end))
        is_reversed = (start_freq - end_freq) * np.sign(expected_shift) > FREQUENCY_MISMATCH_SCALE * abs(start_freq)
        return bool(monotonicity > MIN_MONOTONICITY and is_reversed)

    def add_slopes(self, direction: int) -> list[Step]:
        """Return the steps with predicted slopes towards the next step (`direction` 1) or the previous one (-1)."""
        steps = []
        for index, step in enumerate(self.steps):
            other = int(np.clip(index + direction, 0, len(self.steps) - 1))
            change = (self.media[other] - self.media[index]).ravel()
            shifts = self.coefficient * _normalize_densities(step.density) @ change
            steps.append(step._replace(slope=shifts / (self.steps[other].position - step.position or 1)))
        return steps


def _normalize_densities(densities: Array) -> Array:
    """Return `densities` with shape (state_count, point_count), each row summing to 1."""
    flat = densities.reshape(len(densities), prod(densities.shape[1:]))
    return np.asarray(flat / (flat.sum(1, keepdims=True) + 1e-30))


def _get_curve(steps: Sequence[Step], states: list[StateIndex]) -> Array:
    """Return the parameter values and the frequencies of a track, shape (2, state_count)."""
    return np.array([(steps[step].position, steps[step].freq[state]) for step, state in states]).T


def _compute_roughness(steps: Sequence[Step], tracks: Tracks) -> float:
    """Return the total cost of the tracks: their number, changes of density, and deviations from straight lines."""
    roughness = 0.0
    for states in _list_track_states(tracks):
        positions, freqs = _get_curve(steps, states)
        amplitudes = np.sqrt(_normalize_densities(np.array([steps[step].density[state] for step, state in states])))
        intervals = np.diff(positions) + 1e-30
        deviations = np.abs(np.diff(np.diff(freqs) / intervals) * intervals[1:]) / (np.abs(freqs[1:-1]) + 1e-30)
        density_change = (1 - (amplitudes[1:] * amplitudes[:-1]).sum(1)).sum()
        roughness += TRACK_COST + density_change / DENSITY_MISMATCH_SCALE
        roughness += np.nansum(np.log1p(deviations / FREQUENCY_MISMATCH_SCALE))
    return roughness


def _split_at_jumps(steps: Sequence[Step], tracks: Tracks, perturbation: _Perturbation | None) -> None:
    """Split `tracks` in place. The largest jump goes first, since a valid step next to it also looks like a jump."""
    next_number, pending = sum(map(len, tracks.track_ids)), _list_track_states(tracks)
    while pending:
        states = pending.pop()
        positions, freqs = _get_curve(steps, states)
        slopes, shifts = np.diff(freqs) / (np.diff(positions) + 1e-30), np.abs(np.diff(freqs))
        jumps = [i for i, link in enumerate(pairwise(states)) if perturbation and perturbation.is_forbidden(*link)]
        if not jumps:
            for i in np.flatnonzero(shifts > MAX_RELATIVE_JUMP * np.abs(freqs[:-1])).tolist():
                adjacent_slopes = np.r_[slopes[max(i - 1, 0) : i], slopes[i + 1 : i + 2]]
                if len(adjacent_slopes) and (adjacent_slopes / slopes[i] < 1 / MAX_SLOPE_RATIO).all():
                    jumps.append(i)
        if jumps:
            split_index = max(jumps, key=shifts.__getitem__) + 1
            next_number += 1
            for step, state in states[split_index:]:
                tracks.track_ids[step][state] = next_number
            pending += [states[:split_index], states[split_index:]]


def _find_multiplets(step: Step) -> list[list[int]]:
    groups = group_by_key(range(len(step.freq)), [density.tobytes() for density in step.density])
    return [states for states in groups if len(states) > 1 and step.density[0].size > 1]


def _match_across_step(
    steps: Sequence[Step], tracks: Tracks, index: int, before: Array, after: Array, perturbation: _Perturbation | None
) -> None:
    """Match the states masked by `before` at step `index - 1` to those by `after` at `index + 1`, and renumber."""
    start, end = steps[index - 1], steps[index + 1]
    if not (before.any() and after.any()):
        return
    matched = track_states(Step(s.position, s.freq[m], s.density[m]) for s, m in ((start, before), (end, after)))
    _, start_states, end_states = np.intersect1d(matched.track_ids[0], matched.track_ids[1], return_indices=True)
    for old, new in zip(np.flatnonzero(before)[start_states], np.flatnonzero(after)[end_states], strict=True):
        if not abs(end.freq[new] - start.freq[old]) <= 2 * MAX_RELATIVE_JUMP * abs(start.freq[old]):
            continue
        if perturbation and perturbation.is_forbidden((index - 1, int(old)), (index + 1, int(new))):
            continue
        first, second = int(tracks.track_ids[index - 1][old]), int(tracks.track_ids[index + 1][new])
        for numbers in tracks.track_ids[index + 1 :]:
            numbers[:] = np.where(numbers == second, first, np.where(numbers == first, second, numbers))
