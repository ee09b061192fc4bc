"""Use MPB's logs to find the files of the latest solve. MPB overwrites files silently and never removes any."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid
from confclass.core.states import KPoint, is_single_frequency, split_rows_by_k_point
from confclass.readers.mpb.log import KPointKey, Solve, add_cartesian_vectors
from confclass.readers.solves import MIN_RESTART_GAP_NS, SolveValidation, StateFileTable, check_modification_times

MAX_FREQUENCY_DROP = 0.02  # Relative. Nearly degenerate bands are out of order by less.
MAX_DEGENERACY = 6  # No crystal symmetry makes more bands degenerate.
MEAN_EPSILON_TOLERANCE = 2e-5  # Relative. The log has six digits.
type RowsByKPoint = dict[KPointKey, Array]


class EpsilonFile(NamedTuple):
    """The properties of a run's epsilon file that a log can confirm."""

    name: bytes
    mtime_ns: int
    mean: float
    is_written_first: bool  # Scheme writes it at the start of every solve; Python writes it only on request.


class SolveMatch(NamedTuple):
    """How one logged solve relates to the states. The arrays are row indices of the StateFileTable."""

    solve: Solve
    matching_rows: Array  # The log has the state's frequency.
    covered_rows: Array  # The log has the state's k-point.
    overwritten_rows: Array  # The solve wrote a file of this name, but with another frequency.


def validate_solve(
    states: StateFileTable,
    solves: Sequence[Solve],
    grid: Grid,
    epsilon: EpsilonFile | None,
    read_k_point: Callable[[Array], KPoint | None],
) -> tuple[SolveValidation, Array]:
    """Determine which `states` belong to the latest of `solves`, and collect that solve's k-points and parameters.

    `read_k_point` returns the k-point of some rows from their field files, and is called where no log lists it.

    Returns:
        The validation, and a mask of the states that a log ties to the values in the epsilon file.
    """
    validation = SolveValidation.create_empty(len(states))
    rows_by_k_point = {
        (str(states.parity[rows[0]]), int(states.k[rows[0]])): rows
        for rows in split_rows_by_k_point(states.parity, states.k)
    }
    matches = [_match_solve(solve, states, rows_by_k_point) for solve in solves if _is_on_grid(solve, grid)]
    # A log that mentions neither these files nor this epsilon file belongs to another run.
    matches = [
        match
        for match in matches
        if len(match.matching_rows) or len(match.overwritten_rows) or _has_written(match.solve, epsilon)
    ]
    is_logged = _make_mask(states, (match.matching_rows for match in matches))
    outdated_solves = _find_outdated_solves([match.solve for match in matches], states, epsilon)
    current_matches = [match for match in matches if match.solve not in outdated_solves]
    valid_matches = [
        match
        for match in current_matches
        if has_same_epsilon(match.solve, epsilon) and not _is_superseded(match, states, is_logged)
    ]
    valid_matches = [match for match in valid_matches if match.solve.has_same_structure(valid_matches[-1].solve)]
    validation.is_verified = _make_mask(states, (match.matching_rows for match in valid_matches))
    validation.is_stale = _make_mask(states, (match.matching_rows for match in current_matches))
    validation.is_stale &= ~validation.is_verified
    if not valid_matches:  # All logs are outdated, as they were when the trusted states were accepted.
        validation.is_stale &= ~states.is_trusted
    _check_unlogged_states(states, valid_matches, ~is_logged & ~np.isnan(states.freq), validation)
    if epsilon:
        _check_epsilon_age(states, [match.solve for match in valid_matches], epsilon, validation)

    # An outdated log of the same structure still gives the k-vectors of files that were written again without a log.
    usable_matches = [m for m in matches if m.solve in outdated_solves and has_same_epsilon(m.solve, epsilon)]
    usable_matches = [m for m in usable_matches + valid_matches if not validation.is_stale[m.matching_rows].all()]
    validation.spectrum = _collect_k_points(states, rows_by_k_point, usable_matches, validation.is_stale)
    if usable_matches:
        validation.parameters = usable_matches[-1].solve.parameters
    elif matches:
        log_names = ", ".join(sorted({match.solve.log_name for match in matches}))
        validation.notes.append(f"the frequencies in {log_names} differ from the files', so it is not used")
    logged_keys = {(k_point.parity, k_point.k) for k_point in validation.spectrum}
    for key, rows in rows_by_k_point.items():
        if key not in logged_keys and (k_point := read_k_point(rows[~validation.is_stale[rows]])):
            validation.fallback_spectrum.append(k_point)

    if not validation.is_verified[states.is_present & ~validation.is_stale].all():
        _check_frequency_order(states, rows_by_k_point, ~is_logged & ~validation.is_stale, validation)
        is_medium_first = bool(epsilon and epsilon.is_written_first)
        check_modification_times(states, validation, epsilon.mtime_ns if epsilon else None, is_medium_first)
    # The solves in `valid_matches` have one structure, so the mean epsilon in one log confirms them all.
    is_confirmed = not epsilon or any(match.solve.mean_epsilon for match in valid_matches)
    confirmed_rows = (match.matching_rows for match in valid_matches if is_confirmed and match.solve.shape)
    return validation, _make_mask(states, confirmed_rows)


def _match_solve(solve: Solve, states: StateFileTable, rows_by_k_point: RowsByKPoint) -> SolveMatch:
    matching, covered, overwritten = ([np.empty(0, int)] for _ in range(3))
    for key in sorted(key for key in solve.k_points if key in rows_by_k_point):
        rows = rows_by_k_point[key]
        is_matching = solve.match_frequencies(key, states.band[rows], states.freq[rows])
        differing_rows = rows[~is_matching & ~np.isnan(states.freq[rows])]
        overwritten_rows = differing_rows[[name in solve.output_files for name in states.name[differing_rows].tolist()]]
        # A band below an overwritten one was overwritten too, and has kept its frequency by chance.
        present_rows = overwritten_rows[states.is_present[overwritten_rows]]
        if len(present_rows) > 1:
            is_matching &= rows >= present_rows[-1]
        matching.append(rows[is_matching])
        covered.append(rows)
        overwritten.append(overwritten_rows)
    return SolveMatch(solve, np.concatenate(matching), np.concatenate(covered), np.concatenate(overwritten))


def _make_mask(states: StateFileTable, row_indices: Iterable[Array]) -> Array:
    mask = np.zeros(len(states), bool)
    for rows in row_indices:
        mask[rows] = True
    return mask


def _has_written(solve: Solve, epsilon: EpsilonFile | None) -> bool:
    return epsilon is not None and epsilon.name in solve.output_files


def _is_on_grid(solve: Solve, grid: Grid) -> bool:
    return not solve.shape or sorted(length for length in solve.shape if length > 1) == sorted(grid.shape)


def has_same_epsilon(solve: Solve, epsilon: EpsilonFile | None) -> bool:
    """Return False only if the log has a mean epsilon, and it is not the file's."""
    return not (epsilon and solve.mean_epsilon and abs(solve.mean_epsilon / epsilon.mean - 1) > MEAN_EPSILON_TOLERANCE)


def _find_outdated_solves(solves: list[Solve], states: StateFileTable, epsilon: EpsilonFile | None) -> set[Solve]:
    """Return the solves after whose log all files were written, in MPB's order: by a solve with no log here."""
    first_mtimes_ns = {}
    for parity in np.unique(states.parity).tolist():
        mask = states.parity == parity
        mtimes_ns = states.mtime_ns[mask & states.is_present if (mask & states.is_present).any() else mask]
        if (np.diff(mtimes_ns) >= 0).all():
            first_mtimes_ns[parity] = min(mtimes_ns[0], epsilon.mtime_ns) if epsilon else mtimes_ns[0]
    return {
        solve
        for solve in solves
        if solve.k_points
        and solve.mtime_ns + 2 * MIN_RESTART_GAP_NS < first_mtimes_ns.get(next(iter(solve.k_points))[0], 0)
    }


def _is_superseded(match: SolveMatch, states: StateFileTable, is_logged: Array) -> bool:
    """Return whether a later solve has overwritten the files. One without a log starts with the first file."""
    overwritten_rows = match.overwritten_rows[states.is_present[match.overwritten_rows]]
    if not len(overwritten_rows):
        return False
    matching_rows = match.matching_rows[states.is_present[match.matching_rows]]
    return bool(is_logged[overwritten_rows].any() or overwritten_rows.min() < matching_rows.min(initial=len(states)))


def _check_unlogged_states(
    states: StateFileTable, matches: list[SolveMatch], is_unlogged: Array, validation: SolveValidation
) -> None:
    """Mark the states that no log lists as stale, where the latest solve would have printed them."""
    is_foreign = _make_mask(states, (match.overwritten_rows for match in matches)) & states.is_present & is_unlogged
    validation.flag_suspect(
        is_foreign, "the log lists another frequency for this file, so it is from another solve; remove or rewrite it"
    )
    is_unlogged = is_unlogged & ~is_foreign
    related_matches = [match for match in matches if len(match.matching_rows) or len(match.overwritten_rows)]
    if matches and not related_matches:
        validation.flag_suspect(
            is_unlogged & ~states.is_trusted,
            f"not of the solve in {matches[-1].solve.log_name}, which wrote the epsilon file; remove them or, if they "
            "are of that same structure, move the log away and `touch` them",
        )
    validation.is_stale |= is_unlogged & _make_mask(states, (match.covered_rows for match in related_matches))
    rows = np.flatnonzero(is_unlogged & ~validation.is_stale)
    for solve, matching_rows, *_ in related_matches:
        if solve.k_point_count and len(rows):
            # Other jobs solve the rest of a split list, and a running solve writes files ahead of its log.
            is_ahead = (not solve.is_finished) & (
                states.mtime_ns[rows] >= states.mtime_ns[matching_rows].max(initial=0)
            )
            is_expected = (states.k[rows] <= solve.k_point_count) & (solve.is_partial | is_ahead)
            has_same_parity = np.isin(states.parity[rows], list({parity for parity, _ in solve.k_points}))
            validation.is_stale[rows[has_same_parity & ~is_expected]] = True


def _check_epsilon_age(
    states: StateFileTable, solves: list[Solve], epsilon: EpsilonFile, validation: SolveValidation
) -> None:
    """Refuse an epsilon file that may be from an earlier solve, since Python writes it only on request."""
    mask = validation.is_verified & states.is_present
    if not mask.any() or any(
        _has_written(solve, epsilon) or solve.mean_epsilon or solve.is_partial or not solve.output_files
        for solve in solves
    ):
        return
    if epsilon.mtime_ns + MIN_RESTART_GAP_NS < states.mtime_ns[mask].min() and not states.is_trusted[mask].all():
        raise ConfclassError(
            f"{epsilon.name.decode(errors='replace')} is older than the solve in {solves[-1].log_name}, which did not "
            "write it, so it may show an earlier structure; write it again, or move it away and give --cells"
        )


def _check_frequency_order(
    states: StateFileTable, rows_by_k_point: RowsByKPoint, is_unlogged: Array, validation: SolveValidation
) -> None:
    """Flag bands whose frequencies drop or are all equal. A band that converges late drops alone, and is accepted."""
    is_after_drop, is_constant = np.zeros((2, len(states)), bool)
    keys_with_k_vectors = {(k_point.parity, k_point.k) for k_point in validation.fallback_spectrum}
    for key, rows in rows_by_k_point.items():
        rows = rows[is_unlogged[rows] & ~np.isnan(states.freq[rows])]
        freqs = states.freq[rows]
        drops = np.flatnonzero((freqs[1:-2] < (1 - MAX_FREQUENCY_DROP) * freqs[:-3]) & (freqs[3:] < freqs[:-3]))
        if len(drops):
            is_after_drop[rows[drops[0] + 1 :]] = True
        is_written_in_reverse = len(rows) > 2 and (np.diff(states.mtime_ns[rows]) < 0).all()
        if key not in keys_with_k_vectors:
            is_constant[rows] = (len(rows) > MAX_DEGENERACY or is_written_in_reverse) and is_single_frequency(freqs)
    is_new = states.is_present & ~states.is_trusted
    validation.flag_suspect(
        is_after_drop & is_new,
        "lower in frequency than the preceding bands, so probably left from an earlier solve; remove them",
    )
    validation.flag_suspect(
        is_constant & is_new,
        "all of one frequency, as from `find-k`, so each has a different k; add MPB's log, which lists each k",
    )


def _collect_k_points(
    states: StateFileTable, rows_by_k_point: RowsByKPoint, matches: list[SolveMatch], is_stale: Array
) -> list[KPoint]:
    """Return the logged k-points of the solves that wrote the states, including k-points without files."""
    k_points = {key: k_point for match in matches for key, k_point in match.solve.k_points.items()}
    matching_rows = defaultdict[KPointKey, defaultdict[Solve, list[int]]](lambda: defaultdict(list))
    for match in matches:
        rows = match.matching_rows[~is_stale[match.matching_rows]]
        for row, parity, k in zip(rows.tolist(), states.parity[rows].tolist(), states.k[rows].tolist(), strict=True):
            matching_rows[parity, k][match.solve].append(row)
    for key, rows in rows_by_k_point.items():
        rows_by_solve = matching_rows[key]
        if len({solve.k_points[key].vector for solve in rows_by_solve}) > 1:
            k_points[key] = _merge_find_k_solves(states, key, rows_by_solve)
        elif rows_by_solve:
            k_points[key] = max(reversed(rows_by_solve.items()), key=lambda item: len(item[1]))[0].k_points[key]
        elif (~is_stale[rows] & ~np.isnan(states.freq[rows])).any():
            k_points.pop(key, None)
    return [k_points[key] for key in sorted(k_points)]


def _merge_find_k_solves(states: StateFileTable, key: KPointKey, rows_by_solve: dict[Solve, list[int]]) -> KPoint:
    """Combine the iterations of `find-k`, which writes each band at a different k. The last to write a band wins."""
    candidates = [
        (states.name[row] in solve.output_files, int(states.band[row]), solve.k_points[key])
        for solve, rows in rows_by_solve.items()
        for row in rows
    ]
    k_points_by_band = {band: k_point for _, band, k_point in sorted(candidates, key=lambda entry: entry[0])}
    bands = sorted(k_points_by_band)
    if len({k_point.vector for k_point in k_points_by_band.values()}) == 1:
        return k_points_by_band[bands[-1]]
    k_points = [k_points_by_band[bands[index]] for index in np.searchsorted(bands, np.arange(1, bands[-1] + 1))]
    freqs = tuple(k_point.freqs[index] for index, k_point in enumerate(k_points))
    merged = KPoint(*key, k_points[0].vector, freqs, band_vectors=tuple(k_point.vector for k_point in k_points))
    return add_cartesian_vectors(merged, next(iter(rows_by_solve)).reciprocal_basis)
