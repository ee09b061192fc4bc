"""Group degenerate states, which a solver returns as arbitrary mixtures of one another.

States are degenerate if their frequencies are equal, or if symmetry requires it although the grid or the supercell
splits them. The density of a single state has the full symmetry of its defect; in a multiplet only the sum has.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array, get_grid_positions, wrap_offset
from confclass.core.run import Run
from confclass.core.table import compute_group_means
from confclass.symmetry.point_group import Site, find_sites, sample_neighbourhood
from confclass.symmetry.sampling import compute_max_grid_step, interpolate_periodic, smooth_isotropically, to_fractional

EQUAL_FREQUENCY_TOLERANCE = 1e-5  # Relative. MPB prints six digits.
SOLVER_SPLITTING = 2e-4  # Relative splitting of a degenerate pair at a loose solver tolerance.
MAX_MIXING_VOLUME_RATIO = 2.0  # Between the V_rel of two mixtures of the same states.
MAX_MULTIPLET_SPLITTING = 0.03  # Relative, caused by a coarse grid or by the images in a small supercell.
SMOOTHING_PERIODS = 0.2  # Standard deviation of the Gaussian that removes the envelope's grid.
MIN_ASYMMETRY = 0.04  # Relative to the density's norm. The envelope's grid alone can cause less.
MAX_RESIDUAL_ASYMMETRY = 0.45  # Of a multiplet's sum, relative to its members'. Unrelated states give 0.7.
MAX_POLARISATION_SPLITTING, MAX_POLARISATION_DIFFERENCE = 5e-4, 0.1  # Of a fibre's pair, in frequency and density.
MIN_LOCALISATION = 0.4  # Energy near the site, on a scale from 0 for a uniform density to 1 for all of it.
SAMPLE_COUNT = 150


class Symmetry(NamedTuple):
    """The centres of symmetry of a run's medium, and the multiplets localised at them."""

    sites: list[Site]
    multiplets: list[Array]  # The row indices of each.


def get_run_symmetry(run: Run, thread_count: int = 1) -> Symmetry:
    """Return the symmetry of `run`, cached for the lifetime of that object. `thread_count` threads search it."""
    if "symmetry" not in run.cache:
        sites = find_sites(run) if run.has_envelopes else []
        degenerate_sites = [site for site in sites if site.max_multiplicity > 1]
        multiplets = [rows for site in degenerate_sites for rows in _find_multiplets(run, site, thread_count)]
        run.cache["symmetry"] = Symmetry(sites, multiplets)
    return run.cache["symmetry"]


def group_degenerate_states(run: Run, tolerance: float = SOLVER_SPLITTING) -> Array:
    """Return a group ID [state] that the states of one multiplet or one frequency share.

    `tolerance` is the relative splitting up to which states of similar V_rel count as degenerate.
    """
    states, k_ids = run.states, _group_by_k_vector(run, tolerance)
    order = np.lexsort((states.freq, k_ids))
    freq = states.freq[order]
    has_similar_volume = np.abs(np.diff(np.log(states.V_rel[order]))) < np.log(MAX_MIXING_VOLUME_RATIO)
    max_splitting = np.where(has_similar_volume, tolerance, EQUAL_FREQUENCY_TOLERANCE)
    max_splitting *= compute_frequency_scale(run)[order][1:]
    joins_previous = (np.diff(k_ids[order]) == 0) & (np.diff(freq) <= max_splitting)
    group_ids = np.empty(len(run), int)
    group_ids[order] = np.r_[0, np.cumsum(~joins_previous)]
    return merge_groups(group_ids, get_run_symmetry(run).multiplets)


def merge_groups(group_ids: Array, multiplets: list[Array]) -> Array:
    """Return consecutive IDs [row] after merging all groups in `group_ids` that any chain of `multiplets` connects."""
    if not multiplets:
        return group_ids
    from scipy.sparse import coo_array, csgraph

    first_rows = np.repeat([rows[0] for rows in multiplets], list(map(len, multiplets)))
    edges = group_ids[first_rows], group_ids[np.concatenate(multiplets)]
    graph = coo_array((np.ones(len(first_rows)), edges), shape=(group_ids.max() + 1,) * 2)
    return np.unique(csgraph.connected_components(graph, directed=False)[1][group_ids], return_inverse=True)[1]


def compute_frequency_scale(run: Run) -> Array:
    """Return the value [state] to which frequency differences are relative.

    For light it is the frequency. The zero of an energy is arbitrary, so for other waves it is at least half the
    width of the spectrum.
    """
    freq = run.states.freq
    finite = freq[np.isfinite(freq)]
    return np.maximum(np.abs(freq), 0 if run.optical or not len(finite) else np.ptp(finite) / 2)


def group_degenerate_bands(run: Run, state_group_ids: Array) -> Array:
    """Return a group ID [band] that bands share if their states have equal `state_group_ids` at every k-point."""
    ids_by_band: list[list[int]] = [[] for _ in range(len(run.bands))]
    for band_index, group_id in zip(run.bands.band_index.tolist(), state_group_ids.tolist(), strict=True):
        ids_by_band[band_index].append(group_id)
    band_group_ids: dict[tuple[int, ...], int] = {}
    return np.array([band_group_ids.setdefault(tuple(ids), len(band_group_ids)) for ids in ids_by_band])


def average_within_groups(values: Array, group_ids: Array) -> Array:
    """Return `values` [row, ...] with each row replaced by the mean over its group in `group_ids` [row]."""
    values, rows = values.copy(), np.flatnonzero(np.bincount(group_ids)[group_ids] > 1)
    unique_ids, compact_ids = np.unique(group_ids[rows], return_inverse=True)
    values[rows] = compute_group_means(values[rows], compact_ids, len(unique_ids))[compact_ids]
    return values


def split_rows_by_group(group_ids: Array, is_selected: Array) -> list[list[int]]:
    """Return the row indices of each group in `group_ids` [row] that contains a row where `is_selected`."""
    rows, groups = np.flatnonzero(np.isin(group_ids, group_ids[is_selected])), defaultdict(list)
    for row, group_id in zip(rows.tolist(), group_ids[rows].tolist(), strict=True):
        groups[group_id].append(row)
    return list(groups.values())


def _group_by_k_vector(run: Run, tolerance: float = SOLVER_SPLITTING) -> Array:
    """Return an ID [state] for each parity and k-vector. After `find-k`, the bands of a k-point differ in k."""
    k_ids, k_vectors = np.empty(len(run), int), run.k_vectors
    for rows in run.states.split_by_k_point():
        k_ids[rows] = rows[0]
        if np.ptp(k_vectors[rows], axis=0).max() > 0:
            lengths = np.linalg.norm(k_vectors[rows], axis=1)
            order = np.argsort(lengths)
            k_ids[rows[order]] += np.r_[0, np.cumsum(np.diff(lengths[order]) > tolerance * lengths[order][1:])]
    return k_ids


def _find_multiplets(run: Run, site: Site, thread_count: int) -> list[Array]:
    """Return the row indices of each set of states at `site` whose asymmetries cancel in their sum."""
    freq, scale, k_ids = run.states.freq, compute_frequency_scale(run), _group_by_k_vector(run)
    order = np.lexsort((freq, k_ids))
    is_close = (np.diff(k_ids[order]) == 0) & (np.diff(freq[order]) < MAX_MULTIPLET_SPLITTING * scale[order][1:])
    rows = np.sort(order[np.r_[is_close, False] | np.r_[False, is_close]])
    rows, samples = _sample_localised_states(run, site, rows, thread_count)
    if not len(rows):
        return []
    order = np.lexsort((freq[rows], k_ids[rows]))
    rows, samples = rows[order], samples[order]
    asymmetry = (samples - samples.mean(1, keepdims=True)).reshape(len(rows), -1)
    # Entry [d, i] is the inner product of the states i and i + d, which gives the norms of all sums and differences.
    products, asymmetry_products = (
        np.array([np.vecdot(values, np.roll(values, -offset, 0)) for offset in range(3)])
        for values in (samples.reshape(asymmetry.shape), asymmetry)
    )
    asymmetry_norm = np.sqrt(asymmetry_products[0])
    is_asymmetric = asymmetry_norm > MIN_ASYMMETRY * np.sqrt(products[0])

    patterns: list[tuple[int, ...]] = [(0, 1), (0, 2)]  # A singlet may lie between the members of a doublet.
    if site.max_multiplicity == 3:
        patterns.append((0, 1, 2))
    candidates: list[tuple[float, Array]] = []
    for pattern in patterns:
        members = np.arange(max(len(rows) - pattern[-1], 0))[:, None] + pattern
        first, last = rows[members[:, 0]], rows[members[:, -1]]
        splitting = np.where(k_ids[first] == k_ids[last], (freq[last] - freq[first]) / scale[last], np.inf)
        members, splitting = (values[splitting < MAX_MULTIPLET_SPLITTING] for values in (members, splitting))
        pairs = combinations(range(len(pattern)), 2)
        cross_terms = sum(asymmetry_products[pattern[j] - pattern[i], members[:, i]] for i, j in pairs)
        sum_norm = np.sqrt(np.maximum(asymmetry_products[0, members].sum(1) + 2 * cross_terms, 0))
        residual = sum_norm / np.maximum(asymmetry_norm[members].sum(1), 1e-30)
        cancels = (residual < MAX_RESIDUAL_ASYMMETRY) & is_asymmetric[members].all(1)
        squared_difference = products[0, members].sum(1) - 2 * products[pattern[1], members[:, 0]]
        is_equal = squared_difference < MAX_POLARISATION_DIFFERENCE**2 * products[0, members[:, 0]]
        is_accepted = cancels | ((len(pattern) == 2) & (splitting < MAX_POLARISATION_SPLITTING) & is_equal)
        cost = np.where(cancels, residual, 1 + splitting)
        candidates += zip(cost[is_accepted].tolist(), rows[members[is_accepted]], strict=True)
    assigned_rows: set[int] = set()
    multiplets = []
    for _, member_rows in sorted(candidates, key=lambda candidate: candidate[0]):
        if assigned_rows.isdisjoint(member_rows.tolist()):
            assigned_rows.update(member_rows.tolist())
            multiplets.append(member_rows)
    return multiplets


def _sample_localised_states(run: Run, site: Site, rows: Array, thread_count: int) -> tuple[Array, Array]:
    """Return those of `rows` that are localised at `site`, and their smoothed densities [state, operation, point]."""
    if not len(rows):
        return rows, np.zeros(0)
    structure, grid = run.structure, run.structure.grid
    shape, lattice_vectors = next(run.iter_envelopes(rows[:1]))[1].shape[1:], grid.get_lattice_vectors()
    offsets = sample_neighbourhood(structure, site.radius, SMOOTHING_PERIODS * structure.period, SAMPLE_COUNT)
    positions = to_fractional(grid, site.transform_offsets(offsets))
    sigma = max(SMOOTHING_PERIODS * structure.period, 0.7 * compute_max_grid_step(lattice_vectors, shape))
    bin_positions = np.stack(np.meshgrid(*map(get_grid_positions, shape), indexing="ij"), -1).reshape(-1, len(shape))
    bin_offsets = wrap_offset(bin_positions - to_fractional(grid, site.centre))[:, structure.long_axes]
    mask = np.asarray(np.linalg.norm(bin_offsets @ structure.frame, axis=1) <= site.radius, np.float32)
    min_fraction = mask.mean() + MIN_LOCALISATION * (1 - mask.mean())

    def sample_states(part: Array) -> tuple[Array, Array]:
        localised_rows, samples = [part[:0]], [np.zeros((0, *positions.shape[:2]), np.float32)]
        for batch_rows, envelopes in run.iter_envelopes(part) if len(part) else ():
            if (is_localised := envelopes.reshape(len(batch_rows), -1) @ mask > min_fraction).any():
                localised_rows.append(batch_rows[is_localised])
                smoothed = smooth_isotropically(envelopes[is_localised], lattice_vectors, sigma)
                samples.append(interpolate_periodic(smoothed, positions))
        return np.concatenate(localised_rows), np.concatenate(samples)

    with ThreadPoolExecutor(thread_count) as executor:  # The kernels release the global interpreter lock.
        row_parts, sample_parts = zip(*executor.map(sample_states, np.array_split(rows, thread_count)), strict=True)
    return np.concatenate(row_parts), np.concatenate(sample_parts)
