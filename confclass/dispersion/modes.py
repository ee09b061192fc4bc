"""Track the modes of a run along its k-path, and tabulate the dispersion of each state."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, islice
from typing import Annotated

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array
from confclass.core.run import Run
from confclass.core.table import Table
from confclass.dispersion.kpath import KPath, build_k_paths, find_time_reversal_points, is_frequency_sweep
from confclass.dispersion.refinement import refine_links
from confclass.dispersion.tracking import LinkedStep, Step, collect_tracks, link_steps
from confclass.dispersion.velocity import compute_velocities, get_logged_velocities
from confclass.measurement.envelope import compute_envelope_shape
from confclass.measurement.optics import SPEED_OF_LIGHT
from confclass.symmetry.degeneracy import EQUAL_FREQUENCY_TOLERANCE, average_within_groups, group_degenerate_states
from confclass.symmetry.point_group import find_uniform_directions

MAX_BATCH_VALUE_COUNT = 4_000_000  # Envelope values in memory at a time.
NM_PER_MM = 1e6


@dataclass(frozen=True)
class ModeTable(Table):
    """One row for each state."""

    mode: Annotated[
        Array,
        Column("", "The same number for all states of one mode, through crossings. Confined modes come first"),
    ]
    coarse_step: Annotated[
        Array, Column("", "The preceding step in k was too coarse to distinguish this mode from another")
    ]
    group_velocity: Annotated[Array, Column("c", "dω/dk along the path, signed. The solver's value if its log has one")]
    group_velocity_error: Annotated[Array, Column("c", "Its uncertainty from the steps in k; 0 for a logged value")]
    group_index: Annotated[Array, Column("", "c over the magnitude of `group_velocity`. Empty where that may be zero")]
    group_index_error: Annotated[Array, Column("", "Its uncertainty from the steps in k")]
    gvd: Annotated[Array, Column("a/c²", "The group-velocity dispersion d²k/dω², with k along the path")]
    gvd_error: Annotated[Array, Column("a/c²", "Its uncertainty from the steps in k")]
    gvd_ps2_per_mm: Annotated[Array | None, Column("ps²/mm", "`gvd` in physical units, with `--a`")]
    effective_index: Annotated[Array, Column("", "The component of k along a uniform axis, over the frequency")]


@dataclass(frozen=True)
class Dispersion:
    """The modes of a run."""

    paths: dict[str, KPath]  # By parity.
    k: Array  # Each state's coordinate on its path.
    table: ModeTable

    def split_by_mode(self) -> list[Array]:
        """Return the rows of each mode, in the order of the path."""
        order = np.argsort(self.table.mode, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.table.mode[order])) + 1)


def track_modes(run: Run, is_confined: Array, parities: Array, a: float | None = None) -> Dispersion:
    """Assign each state of `run` to a mode, and differentiate each mode's dispersion curve.

    Args:
        run: A run with envelopes, unless it has only one k-point.
        is_confined: Shape (state_count,). Modes with a confined state are numbered first.
        parities: Shape (state_count, 3): ±1, or 0 if unknown. States of opposite parity are never one mode.
        a: The solver's unit of length in nm, for the columns in physical units.
    """
    (paths, k), groups = build_k_paths(run), group_degenerate_states(run, EQUAL_FREQUENCY_TOLERANCE)
    is_degenerate, is_stationary = np.bincount(groups)[groups] > 1, _find_stationary_states(run, paths)
    evidence = _Evidence(run, k, groups, parities, get_logged_velocities(run, paths), is_stationary)
    track_ids, is_ambiguous, levels = np.arange(len(run)), np.zeros(len(run), bool), run.states.levels
    for path in paths.values():
        if len(path.steps) > 1:
            steps = [rows[np.argsort(levels[rows], kind="stable")] for rows in path.steps]
            rows, tracks = np.concatenate(steps), collect_tracks(_link_path(evidence, path, steps))
            track_ids[rows] = rows.min() + np.concatenate(tracks.track_ids)
            is_ambiguous[rows] = np.concatenate(tracks.is_ambiguous)
    velocities = compute_velocities(run, paths, k, track_ids, is_stationary, is_degenerate)
    uniform_k = np.linalg.norm(run.cartesian_k_vectors @ find_uniform_directions(run.structure).T, axis=1)
    freq = np.where(run.optical & (run.states.freq > 0), run.states.freq * run.units.frequency_scale, np.nan)
    table = ModeTable(
        mode=_assign_mode_numbers(track_ids, is_confined, levels),
        coarse_step=is_ambiguous & ~is_degenerate,
        group_velocity=velocities.velocity,
        group_velocity_error=velocities.velocity_error,
        group_index=velocities.group_index,
        group_index_error=velocities.velocity_error * velocities.group_index**2,
        gvd=velocities.gvd,
        gvd_error=velocities.gvd_error,
        gvd_ps2_per_mm=None if a is None else velocities.gvd * a / SPEED_OF_LIGHT**2 * NM_PER_MM,
        effective_index=np.where(uniform_k > 1e-9, uniform_k, np.nan) / freq,
    )
    return Dispersion(paths, k, table)


def _find_stationary_states(run: Run, paths: dict[str, KPath]) -> Array:
    """Return whether time reversal makes each state's band flat. It does not in a gyrotropic medium."""
    is_stationary = np.zeros(len(run), bool)
    for path in paths.values():
        for step in np.flatnonzero(find_time_reversal_points(run, path)).tolist():
            is_stationary[path.steps[step]] = True
    medium = run.load_full_medium() if is_stationary.any() and len(run) > len(run.bands) else None
    is_gyrotropic = medium is not None and any(name.endswith(".i") for name in medium.channel_names)
    return is_stationary & (not is_gyrotropic)


@dataclass(frozen=True)
class _Evidence:
    """What is known of each state of `run` before tracking."""

    run: Run
    k: Array
    groups: Array  # Equal for degenerate states.
    parities: Array
    velocity: Array  # From the log.
    is_stationary: Array


def _link_path(evidence: _Evidence, path: KPath, steps: list[Array]) -> Iterator[LinkedStep]:
    """Yield the links of `steps`, the sorted rows of `path`. No curve is extrapolated round a corner."""
    is_sweep, has_frequencies = is_frequency_sweep(steps, evidence.k), np.isfinite(evidence.run.states.freq).all()
    for leg in path.get_legs():
        # The logged velocity at a corner is along the following leg.
        linked: Iterable[LinkedStep] = link_steps(_iter_steps(evidence, steps[leg], is_sweep, not len(path.corners)))
        if has_frequencies and not is_sweep:
            linked = refine_links(linked)
        yield from islice(linked, 1 if leg.start else 0, None)


def _iter_steps(evidence: _Evidence, steps: list[Array], is_sweep: bool, use_velocity: bool) -> Iterator[Step]:
    """Yield a `Step` for each of `steps`. Degenerate states are arbitrary mixtures, and take their mean density."""
    run, k, freq = evidence.run, evidence.k, evidence.run.states.freq
    step_size = int(np.prod(compute_envelope_shape(run.structure.grid))) * max(map(len, steps))
    for batch in batched(steps, max(1, MAX_BATCH_VALUE_COUNT // step_size), strict=False):
        batch_rows = np.sort(np.concatenate(batch))
        envelopes = None
        for chunk_rows, values in run.iter_envelopes(batch_rows):
            if envelopes is None:  # An older store has another shape.
                envelopes = np.empty((len(batch_rows), *values.shape[1:]), np.float32)
            envelopes[chunk_rows - batch_rows[0]] = values
        assert envelopes is not None
        for rows in batch:
            groups, sectors, velocity = evidence.groups[rows], evidence.parities[rows], evidence.velocity[rows]
            density = average_within_groups(envelopes[rows - batch_rows[0]], groups - groups.min())
            if is_sweep:
                yield Step(freq[rows[0]], k[rows], density, sectors)
            else:
                slope = velocity if use_velocity and np.isfinite(velocity).all() else None
                yield Step(k[rows[0]], freq[rows], density, sectors, slope, evidence.is_stationary[rows[0]], True)


def _assign_mode_numbers(track_ids: Array, is_confined: Array, levels: Array) -> Array:
    """Return each state's mode number: from 1, tracks with a confined state first, then by their lowest level."""
    tracks = np.unique(track_ids, return_inverse=True)[1]
    has_confined_state = np.bincount(tracks, is_confined) > 0
    min_levels = np.full(len(has_confined_state), np.inf)
    is_counted = is_confined | ~has_confined_state[tracks]
    np.minimum.at(min_levels, tracks[is_counted], levels[is_counted])
    return np.asarray(np.lexsort((min_levels, ~has_confined_state)).argsort()[tracks] + 1)
