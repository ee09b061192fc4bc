"""Derive the true confinement dimensionality of each frequency range: python windows.py CASES.json

No energy density is used. In an infinite crystal a state is extended if its frequency lies in a
bulk band, guided if it lies in a band of the isolated line or plane defect, and point-confined
if it lies in neither. Ranges near an edge, and bulk ranges that also hold a guided mode (allowed
where the wave vector along the defect differs), get no label.
"""

import json
import sys
import tempfile
from itertools import groupby, product
from pathlib import Path

import numpy as np

from solver import DIMENSIONS, run_mpb

EDGE_MARGIN = 0.008  # relative margin left unlabelled at each end of a range
MIN_GUIDED_DETUNING = 0.02  # relative distance from the projected bulk bands at which a mode counts as guided
FREQS = np.arange(0.001, 1.2, 0.0005)
NO_POINT_DEFECTS = {"rpoint": -1, "rsecond": -1, "cx": 0, "cy": 0, "beside": 0, "cross": 0, "disorder": 0, "target": 0}
DEFECT_FREE_PARAMETERS = {
    "woodpile": {"zline": 0, "xline": 0, "plane": 0, "ball": 0},
    "crystal2d": {**NO_POINT_DEFECTS, "rline": -1},
    "stack": {"wpoint": -1},
}


def solve_spectrum(family: str, parameters: dict, cells: list[int], band_count: int, axes: list) -> np.ndarray:
    """Return frequencies[k1, k2, (k3,) band] on the grid of wave vectors that `axes` span."""
    with tempfile.TemporaryDirectory() as directory:
        settings = {**parameters, "bands": band_count, "fields": 0, "tolerance": 1e-4}
        freqs = run_mpb(family, settings, cells, Path(directory), product(*axes))
    return freqs.reshape(*map(len, axes), band_count)


def is_in_band(freqs: np.ndarray, query_freqs: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Return whether each of `query_freqs` lies in the range of some band of `freqs`, widened by `margin`."""
    flat = freqs.reshape(-1, freqs.shape[-1])
    low, high = flat.min(0) * (1 - margin), flat.max(0) * (1 + margin)
    return ((query_freqs[:, None] >= low) & (query_freqs[:, None] <= high)).any(1)


def insert_midpoints(freqs: np.ndarray, axes: list[int]) -> np.ndarray:
    """Insert midpoints along `axes`, so that a steep band leaves no gaps between samples."""
    for axis in axes * 2:
        size = freqs.shape[axis]
        middle = (freqs.take(range(size - 1), axis) + freqs.take(range(1, size), axis)) / 2
        freqs = np.insert(freqs, range(1, size), middle, axis)
    return freqs


def get_isolated_guide(family: str, parameters: dict) -> tuple[dict, list[int], int] | None:
    """Return the parameters, cell counts and band count of the line or plane defect without point defects."""
    if family != "woodpile":
        return ({**parameters, **NO_POINT_DEFECTS}, [1, 13], 40) if parameters.get("rline", -1) >= 0 else None
    if parameters.get("plane"):
        return parameters, [1, 7, 1], 48
    return ({**parameters, "xline": 0}, [4, 4, 1], 84) if parameters.get("zline", 1) else None


def derive_crystal_windows(family: str, parameters: dict) -> list[list[float]]:
    """Return [low, high, c] for each labelled range of one structure."""
    dimension_count = DIMENSIONS[family]
    margin = EDGE_MARGIN + parameters.get("disorder", 0) / 2
    if parameters.get("diagonal"):  # make the line a lattice axis; on a triangular lattice (1, -1) is one by symmetry
        parameters = {**parameters, "diagonal": 0, "skew": 1}
    parallel_ks = np.linspace(0, 0.5, 6 if dimension_count == 3 else 16)
    transverse_ks = parallel_ks if dimension_count == 3 else np.linspace(-0.5, 0.5, 31)
    bulk = solve_spectrum(
        family,
        {**parameters, **DEFECT_FREE_PARAMETERS[family]},
        [1] * dimension_count,
        10 if dimension_count == 3 else 4,
        [parallel_ks] + [transverse_ks] * (dimension_count - 1),
    )
    labels = np.full(FREQS.size, dimension_count)
    max_freq = bulk[..., -1].min()
    has_guided_mode = np.zeros(FREQS.size, dtype=bool)
    if isolated_guide := get_isolated_guide(family, parameters):
        guide_parameters, cells, band_count = isolated_guide
        axes = [parallel_ks if n == 1 else [0.25] for n in cells]
        modes = solve_spectrum(family, guide_parameters, cells, band_count, axes)
        max_freq = min(max_freq, modes[..., -1].min())
        labels[is_in_band(modes, FREQS)] = sum(n > 1 for n in cells)
        parallel_axes = [axis for axis, n in enumerate(cells) if n == 1]
        modes, refined_bulk = insert_midpoints(modes, parallel_axes), insert_midpoints(bulk, parallel_axes)
        for index in np.ndindex(modes.shape[:-1]):
            projected = refined_bulk[tuple(i if n == 1 else slice(None) for i, n in zip(index, cells, strict=True))]
            if (guided := modes[index][~is_in_band(projected, modes[index], MIN_GUIDED_DETUNING)]).size:
                has_guided_mode |= is_in_band(guided[None], FREQS, MIN_GUIDED_DETUNING)
    in_bulk = is_in_band(bulk, FREQS)
    labels[in_bulk] = 0
    labels[(in_bulk & has_guided_mode) | (max_freq < FREQS)] = -1
    return convert_to_windows(labels, margin)


def convert_to_windows(labels: np.ndarray, margin: float = EDGE_MARGIN) -> list[list[float]]:
    """Convert one label for each of FREQS into windows, each narrowed by the relative `margin` at both ends."""
    ranges = []
    for c, members in groupby(zip(labels, FREQS, strict=True), key=lambda pair: pair[0]):
        freqs = [freq for _, freq in members]
        low, high = freqs[0] * (1 + margin), freqs[-1] * (1 - margin)
        if c >= 0 and low * (1 + margin) < high:
            ranges.append([round(float(low), 4), round(float(high), 4), int(c)])
    return ranges


def derive_strip_windows(parameters: dict, k: float) -> list[list[float]]:
    """A supercell one cell long along its guide couples only to the bulk bands at the same `k`."""
    bulk_parameters = {**parameters, **DEFECT_FREE_PARAMETERS["crystal2d"]}
    bulk = solve_spectrum("crystal2d", bulk_parameters, [1, 1], 4, [[k], np.linspace(-0.5, 0.5, 61)])
    return convert_to_windows(np.where(bulk[..., -1].min() < FREQS, -1, np.where(is_in_band(bulk, FREQS), 0, 1)))


def derive_slab_windows(parameters: dict, cells: list[int], k: list[float]) -> list[list[float]]:
    """A slab has no true gap: modes of the air run through it.

    A cavity hardly shifts those, so a state in the gap of the guided modes is extended if the perfect slab
    has a state at its frequency in the same supercell, and point-confined if it has none nearby.
    """
    bulk_parameters = {**parameters, **DEFECT_FREE_PARAMETERS["crystal2d"]}
    corner, side = solve_spectrum("crystal2d", bulk_parameters, [1, 1], 2, [[2 / 3, 0.5], [1 / 3, 0]])[[0, 1], [0, 1]]
    low, high = corner[0], side[1]
    folded = [(k[axis] + np.arange(n)) / n for axis, n in enumerate(cells)]
    perfect = solve_spectrum("crystal2d", bulk_parameters, [1, 1], 4, folded).ravel()
    shift = np.abs(FREQS[:, None] / perfect - 1).min(1)
    in_gap = np.where(shift < 0.003, 0, np.where(shift > 0.012, 2, -1))
    labels = np.where(low > FREQS, 0, np.where(high > FREQS, in_gap, -1))
    labels[(np.abs(FREQS / low - 1) < EDGE_MARGIN) | (np.abs(FREQS / high - 1) < EDGE_MARGIN)] = -1
    return convert_to_windows(labels, 0)


def derive_windows(structure: dict) -> list[list[float]]:
    """Return the windows of one entry of a cases file. A slab or a strip has one size and one k-point."""
    parameters, size = structure["params"], structure["sizes"][0]
    if parameters.get("thickness"):
        return derive_slab_windows(parameters, size, structure["kpoints"][0])
    if isinstance(size, list) and size[0] == 1:
        return derive_strip_windows(parameters, structure["kpoints"][0][0])
    return derive_crystal_windows(structure["family"], parameters)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    structures = json.loads(path.read_text())
    for name, structure in structures.items():
        if structure["family"] in DIMENSIONS and "windows" not in structure:
            structure["windows"] = derive_windows(structure)
            print(name, structure["windows"], flush=True)
            lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in structures.items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
