"""The evidence on each question of the classifier. docs/method.md explains it.

Question c asks whether a state that is confined in c directions is confined in a further one. The *field* evidence
needs no detected structure. The *channel* evidence rests on the detected hosts and defects, and is NaN without them.
"""

from functools import reduce

import numpy as np

from confclass.classifiers.decay.profiles import DENSITY_FLOOR, SHELL_COUNT, Channel, Direction, Profiles
from confclass.classifiers.decay.spectra import Spectra
from confclass.core.grid import Array, wrap_offset
from confclass.core.run import Run

type Evidence = dict[str, Array]  # One value per state, by name.

FAR_SOFTNESS = 0.05  # Of the mean density: positions below it are all equally far from the state.


def gather_evidence(run: Run, profiles: Profiles, spectra: Spectra) -> tuple[list[Evidence], Array]:
    """Return the evidence on each question, and each state's most confining independent directions.

    The latter are indices of `profiles.directions`, shape (state_count, D).
    """
    structure, rows, unknown = run.structure, np.arange(len(run)), np.full(len(run), np.nan)
    measured = [_measure_direction(direction, profiles, spectra) for direction in profiles.directions]
    by_direction = {name: np.array([evidence[name] for evidence in measured]) for name in measured[0]}
    ranking = _rank_directions(profiles.directions, by_direction["far_density"])
    far_densities = np.take_along_axis(by_direction["far_density"].T, ranking, axis=1)
    common = _measure_run(run, profiles, spectra)
    region_classes = np.array([region.c for region in structure.regions], int)
    channels = [_measure_channels(profiles, spectra, c) for c in range(structure.D)]
    questions = []
    for c in range(structure.D):
        evidence = common | {f"field_{name}": values[ranking[:, c], rows] for name, values in by_direction.items()}
        evidence |= {f"channel_{name}": values for name, values in channels[c].items()}
        smaller = region_classes[region_classes > c]
        constants = {
            "confined_directions": c,
            "remaining_directions": structure.D - c,
            "has_channel": c in structure.allowed,
            "has_smaller_region": len(smaller) > 0,
            "directions_to_next_region": smaller.min(initial=structure.D + 1) - c if len(smaller) else 0,
            "has_point_region": structure.D in smaller,
        }
        evidence |= {name: np.full(len(run), float(value)) for name, value in constants.items()}
        evidence["previous_far_density"] = far_densities[:, c - 1] if c else unknown
        evidence["next_far_density"] = far_densities[:, c + 1] if c + 1 < structure.D else unknown
        # The state may mix with those of the other channels.
        for name in ("far_density", "min_local_dos", "count_error"):
            for prefix, others in (("wider", channels[:c]), ("narrower", channels[c + 1 :])):
                evidence[f"{prefix}_channel_{name}"] = reduce(np.fmax, [other[name] for other in others], unknown)
        evidence["density_on_smaller_regions"] = profiles.on_regions[:, region_classes > c].max(axis=1, initial=0)
        evidence["density_on_channel"] = profiles.on_regions[:, region_classes == c].max(axis=1, initial=0)
        evidence["smaller_region_ratio"] = evidence["density_on_smaller_regions"] / np.where(
            c in region_classes, evidence["density_on_channel"] + FAR_SOFTNESS, np.nan
        )
        questions.append(evidence)
    return questions, ranking


def _measure_direction(direction: Direction, profiles: Profiles, spectra: Spectra) -> Evidence:
    values, weights = direction.values, direction.weights.astype(np.float32)
    chunks = [_measure_shape(chunk, weights) for chunk in np.array_split(values, 1 + values.size // 2**20)]
    evidence = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    evidence["length"] = np.full(len(values), direction.length)
    evidence["neighbour_far_density"] = spectra.average_neighbours(evidence["far_density"])
    far_weights = weights / (values + FAR_SOFTNESS) ** 3
    far_weights /= far_weights.sum(axis=1, keepdims=True)
    in_slab = values * profiles.slab_fraction[:, None].astype(np.float32)
    neighbours = spectra.measure_neighbours(in_slab, far_weights)
    return evidence | neighbours | spectra.count_states(in_slab, far_weights, direction.row_count)


def _measure_shape(values: Array, weights: Array) -> Evidence:
    """Describe the periodic profiles `values` (state_count, bin_count), whose bins have the `weights`."""
    order, logs = values.argsort(axis=1), np.log(values + DENSITY_FLOOR)
    emptier_half = np.diff(np.minimum(weights[order].cumsum(axis=1), 0.5), prepend=0) * 2
    far_density = (np.take_along_axis(values, order, axis=1) * emptier_half).sum(axis=1)
    return {
        "far_density": far_density,
        "min_density": values.min(axis=1),
        "max_density": values.max(axis=1),
        "geometric_mean": np.exp(logs @ weights),
        # A single peak rises and falls once; a standing wave does so several times.
        "lobe_count": np.abs(logs - np.roll(logs, 1, axis=1)).sum(axis=1) / (2 * np.ptp(logs, axis=1) + FAR_SOFTNESS),
        # A tail is shallow round its minimum, and a node is a narrow dip.
        "dip_depth": np.log(far_density + DENSITY_FLOOR) - logs.min(axis=1),
    }


def _rank_directions(directions: list[Direction], far_densities: Array) -> Array:
    """Return each state's D independent directions of the least `far_densities` (direction_count, state_count)."""
    normals = np.array([direction.normal for direction in directions])
    dimension, remaining = normals.shape[1], np.where([d.is_wide for d in directions], far_densities.T, np.inf)
    ranking = np.zeros((len(remaining), dimension), int)
    for rank in range(dimension):
        ranking[:, rank] = remaining.argmin(axis=1)
        remaining[np.arange(len(remaining)), ranking[:, rank]] = np.inf
        if rank == 1 and dimension == 3:
            remaining[np.cross(normals[ranking[:, 0]], normals[ranking[:, 1]]) @ normals.T == 0] = np.inf
    return ranking


def get_far_weights(channel: Channel, start: float = 0.45) -> Array:
    """Return the weight of each shell in the mean beyond the fraction `start` of the greatest distance."""
    weights = channel.weights * (np.linspace(0, 1, SHELL_COUNT) >= start)
    return np.asarray(weights / weights.sum())


def select_channels(channels: list[Channel], rows: Array | slice = slice(None)) -> Array:
    """Return, for each of the states `rows`, the index of the channel in whose far part it has most energy."""
    return np.asarray(
        np.argmax([ch.values[rows] @ get_far_weights(ch) * np.sqrt(ch.fraction) for ch in channels], axis=0)
    )


def _measure_channels(profiles: Profiles, spectra: Spectra, c: int) -> Evidence:
    channels = [channel for channel in profiles.channels if channel.c == c]
    if not channels:
        return {name: np.full(len(profiles.peak), np.nan) for name in _measure_channels(profiles, spectra, 0)}
    mean = np.max([channel.values @ channel.weights for channel in channels], axis=0) + 1e-9
    selected, evidence = select_channels(channels), dict[str, Array]()
    for index, channel in enumerate(channels):
        if (is_selected := selected == index).any():
            for name, values in _measure_channel(channel, mean, profiles, spectra).items():
                evidence[name] = np.where(is_selected, values, evidence.get(name, 0))
    return evidence | {"count": np.full(len(mean), len(channels))}


def _measure_channel(channel: Channel, mean: Array, profiles: Profiles, spectra: Spectra) -> Evidence:
    """`mean` is each state's mean density in the channel of this class that it fills most."""
    values, rim = channel.values, get_far_weights(channel, 0.75)
    filled = values[:, channel.weights > 0]
    first, second, logarithmic = channel.moments.T
    in_slab = values * profiles.slab_fraction[:, None].astype(np.float32)
    evidence = {
        "far_density": values @ get_far_weights(channel) / mean,
        "rim_density": values @ rim / mean,
        "core_density": filled[:, 0] / mean,
        "middle_density": filled[:, filled.shape[1] // 2] / mean,
        # In a tail the fall levels off; a standing wave falls most steeply near its node.
        "outer_fall": np.log((filled[:, filled.shape[1] * 2 // 3] + DENSITY_FLOOR) / (filled[:, -1] + DENSITY_FLOOR)),
        "rebound": (filled - np.minimum.accumulate(filled, axis=1)).max(axis=1) / mean,
        "energy": values @ channel.weights * channel.fraction,
        "participation": (first**2 + 1e-12) / (second + 1e-12),
        "geometric_mean": np.exp(logarithmic) / (first + DENSITY_FLOOR),
        "max_distance": np.array(channel.max_distance),
        "far_fraction": channel.weights[get_far_weights(channel) > 0].sum(),
        "fraction": np.array(channel.fraction),
        "is_uniform": np.array(float(channel.is_uniform)),
    }
    neighbours = spectra.measure_neighbours(in_slab * channel.fraction, rim)
    return evidence | neighbours | spectra.count_states(in_slab, rim, channel.cell_count)


def _measure_run(run: Run, profiles: Profiles, spectra: Spectra) -> Evidence:
    """Return the evidence that all questions share."""
    structure, kinds = run.structure, {host.kind for host in run.structure.hosts}
    heights = sorted(direction.length for direction in profiles.directions if direction.is_wide)[-structure.D :]
    constants = {
        "min_length": min(heights),
        "max_length": max(heights),
        "disorder": structure.disorder,
        "regular_fraction": structure.regular_fraction,
        "sharpness": structure.sharpness,
        "has_two_cells": max(structure.sizes) <= 2,
        "has_open_boundary": bool(structure.grid.open_axes),
        "has_crystal": "crystal" in kinds,
        "has_aperiodic_host": "aperiodic" in kinds,
        "has_medium": structure.found_from == "medium",
        "has_slab": bool(structure.slabs),
        "region_count": len(structure.regions),
    }
    uniform_axes = [axis for axis, letter in enumerate("xyz") if letter not in structure.grid.axes]
    has_conserved_k = structure.is_one_period | (np.abs(run.k_vectors[:, uniform_axes]) > 0).any(axis=1)
    gaps = np.minimum(spectra.distances[..., 0], 100)
    cell_count, states = np.prod(structure.rows), run.states
    has_true_zero = run.units.spectral_quantity == "frequency" and (states.freq >= 0).all()
    frequencies = np.where(has_true_zero & (states.freq > 0) & (spectra.size > 1), states.freq, np.nan)
    has_band_number = (spectra.is_complete | (states.band.min() > 1)) & (spectra.band > cell_count / 2)
    bands = np.where(has_band_number, spectra.band, np.nan)
    has_neighbour = np.isfinite(spectra.distances)
    evidence = {
        "participation": 1 / np.maximum(profiles.moments[:, 1], 1),
        "geometric_mean": np.exp(profiles.moments[:, 2]),
        "peak_density": profiles.peak,
        "slab_fraction": profiles.slab_fraction,
        "min_level_gap": gaps.min(axis=1),
        "max_level_gap": np.where(has_neighbour[..., 0], gaps, 0).max(axis=1),
        # These two show a band gap in a narrow window of bands, where the level spacing itself is unknown.
        "relative_level_gap": gaps.min(axis=1) * spectra.spacing / frequencies * cell_count,
        "band_offset": np.abs(wrap_offset(bands - 0.5, cell_count)),
        "neighbours_below": has_neighbour[:, 0].sum(axis=1),
        "neighbours_above": has_neighbour[:, 1].sum(axis=1),
        "states_per_cell": spectra.size / cell_count,
        "is_ground_state": np.isin(spectra.group_ids, spectra.group_ids[spectra.band == 1]) & has_conserved_k,
        "multiplicity": np.bincount(spectra.group_ids)[spectra.group_ids],
        "bandwidth": _measure_bandwidths(run, spectra),
    }
    return evidence | {name: np.full(len(run), float(value)) for name, value in constants.items()}


def _measure_bandwidths(run: Run, spectra: Spectra) -> Array:
    """Return the Thouless number of each state's band: its width over the k-points, in level spacings.

    It is NaN unless the k-points change the Bloch phase along every long axis, and no other component of k.
    """
    long_axes = ["xyz".index(letter) for letter in run.structure.letters]
    k_vectors = np.unique(run.k_vectors, axis=0)
    if np.isnan(k_vectors).any() or np.ptp(np.delete(k_vectors, long_axes, axis=1), axis=0).any():
        return np.full(len(run), np.nan)
    phase_range = np.ptp(np.cos(2 * np.pi * wrap_offset(k_vectors[:, long_axes])), axis=0).min() / 2
    widths = (run.bands.freq_max - run.bands.freq_min)[run.bands.band_index]
    return np.asarray(widths / spectra.spacing / (phase_range if phase_range > 0.1 else np.nan))
