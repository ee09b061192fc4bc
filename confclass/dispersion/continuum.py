"""The continuum and the light line of a projected band diagram."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array, wrap_offset
from confclass.core.run import Run
from confclass.core.states import KPoint
from confclass.core.table import Columns
from confclass.dispersion.host_gaps import HostGaps
from confclass.dispersion.kpath import KPath, compute_zone_width
from confclass.dispersion.modes import Dispersion
from confclass.symmetry.representations import get_polarisation

MIN_GAP_TO_SPACING_RATIO = 2.5  # Applies to a gap that contains no confined state.
NEIGHBOUR_SPACING_COUNT = 3  # Level spacings on either side with which a candidate gap is compared.
MIN_TRANSVERSE_K_COUNT = 3  # k-points across the guide that a bulk log needs at each k along it.
CURVE_POINT_COUNT = 401


class BulkBands(NamedTuple):
    """The band structure of the perfect crystal."""

    k_points: Sequence[KPoint]
    lattice: Array  # The vectors, as rows.
    gaps: HostGaps


class Diagram(NamedTuple):
    """The content of a band diagram, for a figure or the page."""

    states: Columns  # The table of `classify --per-state`.
    dispersion: Dispersion
    continua: Mapping[str, list[Array]]  # Polygons by parity; empty if the run has no k-path.
    gaps: HostGaps  # The host's gaps by parity, if a bulk log gives no continuum.

    def get_highest_frequencies(self, parity: str) -> Array:
        """Return the frequency of the highest solved band at each step of the path of `parity`."""
        return np.array([self.states["freq"][rows].max() for rows in self.dispersion.paths[parity].steps])


def compute_diagram(run: Run, states: Columns, dispersion: Dispersion, bulk: BulkBands) -> Diagram:
    """Return the band diagram of `run`. It has no continua unless every parity has frequencies along a k-path.

    Args:
        run: The supercell.
        states: The columns of `classify --per-state`.
        dispersion: The modes of those states.
        bulk: It gives the exact continuum if its k-points cover the zone, and otherwise the host's gaps.
    """
    continua, gaps = {}, dict(bulk.gaps)
    if all(np.ptp(path.coordinates) > 0 for path in dispersion.paths.values()) and not np.isnan(states["freq"]).any():
        for parity, path in dispersion.paths.items():
            points = [point for point in bulk.k_points if get_polarisation(point.parity) == get_polarisation(parity)]
            projected_bands = project_bulk_bands(run, path, points, bulk.lattice)
            if projected_bands:
                gaps.pop(parity, None)
            continua[parity] = projected_bands or estimate_continuum(run, path, states["c"] > 0)
    return Diagram(states, dispersion, continua, gaps)


def estimate_continuum(run: Run, path: KPath, is_confined: Array) -> list[Array]:
    """Return polygons that join adjacent extended levels wherever no gap separates them.

    `is_confined` has shape (state_count,). Each polygon has shape (vertex_count, 2), with columns k and frequency.
    """
    level_count = min(map(len, path.steps))
    rows = np.array([rows[np.argsort(run.states.freq[rows])][:level_count] for rows in path.steps])
    freq, is_filled = run.states.freq[rows], np.zeros(rows.shape, bool)
    for step in range(len(rows)):
        extended = np.flatnonzero(~is_confined[rows[step]])
        if len(extended) > 1:
            spacings = np.diff(freq[step, extended])
            padded = np.pad(spacings, NEIGHBOUR_SPACING_COUNT)
            windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * NEIGHBOUR_SPACING_COUNT + 1)
            neighbour_spacings = np.delete(windows, NEIGHBOUR_SPACING_COUNT, axis=1).max(axis=1)
            is_gap = spacings > np.where(np.diff(extended) > 1, 1, MIN_GAP_TO_SPACING_RATIO) * neighbour_spacings
            is_filled[step, extended[0] : extended[-1]] = np.repeat(~is_gap, np.diff(extended))
    polygons = []
    for left, right in pairwise(range(len(rows))):
        # Levels filled at both steps (code 3) give a quadrilateral, and those filled at one step a triangle.
        codes = is_filled[left] + 2 * is_filled[right]
        for low, high in pairwise(np.flatnonzero(np.diff(np.r_[0, codes, 0])).tolist()):
            if codes[low]:
                steps, apex = np.array([left, left, right, right]), low if low and codes[low - 1] == 3 else high
                levels = np.where(is_filled[steps, low], [low, high, high, low], apex).astype(int)
                polygons.append(np.c_[path.coordinates[steps], freq[steps, levels]])
    return polygons


def project_bulk_bands(run: Run, path: KPath, k_points: Sequence[KPoint], lattice: Array) -> list[Array] | None:
    """Return a polygon for each band of the perfect crystal, projected on `path`, as `estimate_continuum` does.

    `k_points` and `lattice` (vectors as rows) come from the bulk log. Returns None unless they cover the path.
    """
    if not (path.has_vectors and len(k_points) and len(lattice)) or len(path.corners):
        return None
    zone_width = compute_zone_width(run, path)
    cartesian_k = np.array([point.vector for point in k_points]) @ np.linalg.inv(lattice).T
    bulk_k = _fold_into_zone(cartesian_k @ path.tangents[0], zone_width)
    order, band_count = np.argsort(bulk_k), min(len(point.freqs) for point in k_points)
    freqs = np.array([point.freqs[:band_count] for point in k_points])[order]
    starts = np.flatnonzero(np.r_[True, np.diff(bulk_k[order]) > 1e-4])
    sampled_k, k = bulk_k[order][starts], _sample_path(path)
    folded_k = _fold_into_zone(k, zone_width)
    is_covered = sampled_k[0] - 1e-4 <= folded_k.min() and folded_k.max() <= sampled_k[-1] + 1e-4
    if not is_covered or np.diff(np.r_[starts, len(order)]).min() < MIN_TRANSVERSE_K_COUNT:
        return None
    bottoms, tops = np.minimum.reduceat(freqs, starts).T, np.maximum.reduceat(freqs, starts).T
    return [
        np.r_[np.c_[k, np.interp(folded_k, sampled_k, bottom)], np.c_[k, np.interp(folded_k, sampled_k, top)][::-1]]
        for bottom, top in zip(bottoms, tops, strict=True)
    ]


def compute_light_line(run: Run, path: KPath) -> tuple[Array, Array] | None:
    """Return path coordinates and the lowest frequency (c/a) of a slab's cladding there; None without a slab."""
    if not (run.structure.slabs and path.has_vectors):
        return None
    order, k = np.argsort(path.coordinates), _sample_path(path)
    components = [np.interp(k, path.coordinates[order], component[order]) for component in path.vectors.T]
    wavenumbers = np.linalg.norm(components, axis=0)
    if not len(path.corners):
        wavenumbers = _fold_into_zone(wavenumbers, compute_zone_width(run, path))
    return k, wavenumbers / max(slab.cladding_index for slab in run.structure.slabs)


def _sample_path(path: KPath) -> Array:
    return np.linspace(path.coordinates.min(), path.coordinates.max(), CURVE_POINT_COUNT)


def _fold_into_zone(k: Array, zone_width: float) -> Array:
    return np.abs(wrap_offset(k, zone_width) if np.isfinite(zone_width) else k)
