"""Label the guided modes that share their frequency with bulk modes, which frequency windows cannot.

A supercell whose only defect is a line or a plane is a set of narrow supercells, one cell long along the defect, at
the wave vectors that fold onto its k. A state of one of those is guided if the perfect crystal has no state of
that frequency at the same wave vector along the defect. No energy density is used.
"""

from itertools import product

import numpy as np

from windows import DEFECT_FREE_PARAMETERS, EDGE_MARGIN, MIN_GUIDED_DETUNING, is_in_band, solve_spectrum


def find_defect_axes(family: str, parameters: dict) -> list[int]:
    """Return the axes along which the only defect extends, or none if the structure has another defect."""
    if family == "woodpile":
        if parameters.get("plane"):
            return [0, 2]
        return [2] if parameters.get("xline") == 0 and not parameters.get("ball") else []
    has_other_defect = parameters.get("rpoint", -1) >= 0 or any(
        parameters.get(key) for key in ("diagonal", "cross", "disorder")
    )
    return [0] if family == "crystal2d" and parameters.get("rline", -1) >= 0 and not has_other_defect else []


def label_states(family: str, parameters: dict, cells: list[int], k: list[float], freqs: np.ndarray) -> np.ndarray:
    """Return the confinement dimensionality of each of the supercell's `freqs` at the k-vector `k`, or -1."""
    defect_axes = find_defect_axes(family, parameters)
    narrow_cells = [1 if axis in defect_axes else n for axis, n in enumerate(cells)]
    transverse_ks = np.linspace(-0.5, 0.5, 41 if len(cells) - len(defect_axes) == 1 else 9)
    folded_ks = [(k[axis] + np.arange(n)) / n if axis in defect_axes else [k[axis]] for axis, n in enumerate(cells)]
    band_count = round(1.5 * len(freqs) * np.prod(narrow_cells) / np.prod(cells)) + 2
    states = []
    for vector in product(*folded_ks):
        narrow_freqs = solve_spectrum(
            family, parameters, narrow_cells, band_count, [[component] for component in vector]
        ).ravel()
        axes = [[component] if axis in defect_axes else transverse_ks for axis, component in enumerate(vector)]
        bulk = solve_spectrum(
            family,
            {**parameters, **DEFECT_FREE_PARAMETERS[family]},
            [1] * len(cells),
            10 if len(cells) == 3 else 6,
            axes,
        )
        c = np.where(
            is_in_band(bulk, narrow_freqs, -EDGE_MARGIN),
            0,
            np.where(is_in_band(bulk, narrow_freqs, MIN_GUIDED_DETUNING), -1, len(cells) - len(defect_axes)),
        )
        states += zip(narrow_freqs, np.where(narrow_freqs < bulk[..., -1].min(), c, -1), strict=True)
    reference_freqs, classes = np.transpose(states)
    matches = [set(classes[np.abs(reference_freqs - freq) <= 1e-3 * freq]) for freq in freqs]
    return np.array([int(match.pop()) if len(match) == 1 else -1 for match in matches])
