"""Fit the coupling between a cavity and its periodic images to the band that they form."""

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array
from confclass.core.structure import Structure
from confclass.measurement.finite_size import list_half_neighbour_steps
from confclass.studies.runs import ConfinedMode

COUPLING_COLUMN = Column("c/a", "t in f(k) = f₀ + 2 Σ t cos(k·R), for the neighbour R along this lattice direction")
DISTANCE_TOLERANCE = 1e-3  # Relative.
RANK_TOLERANCE = 1e-3  # A smaller singular value of the cosine terms is due to rounding of the k-vectors.


def fit_couplings(structure: Structure, mode: ConfinedMode) -> dict[str, float]:
    """Return t in f(k) = f₀ + 2 Σ t cos(k·R), in c/a, by the name of the direction of R, such as `x` or `x-y`.

    Only the nearest images R whose coupling the k-points of `mode` determine are included.
    """
    if len(mode.freqs) < 2 or np.isnan(mode.k_vectors).any() or not _is_cavity_lattice(structure, mode):
        return {}
    long_axes = ["xyz".index(letter) for letter in structure.letters]
    if np.ptp(np.delete(mode.k_vectors, long_axes, 1), axis=0).any():
        return {}  # A change of k along a uniform or short axis shifts the frequency far more than the coupling.
    k_vectors, steps = mode.k_vectors[:, long_axes], list_half_neighbour_steps(structure.D)
    nearest = _find_nearest_images(structure, steps)
    design = np.c_[np.ones(len(k_vectors)), 2 * np.cos(2 * np.pi * k_vectors @ nearest.T)]
    # More distant images would bias the fit, so each is included if it is linearly independent of the nearer ones.
    distant = np.r_[steps, 2 * nearest]
    for step in distant[np.argsort(np.linalg.norm(distant @ structure.frame, axis=1), kind="stable")]:
        extended_design = np.c_[design, 2 * np.cos(2 * np.pi * k_vectors @ step)]
        if _compute_rank(extended_design) > _compute_rank(design):
            design = extended_design
    coefficients = np.linalg.lstsq(design, mode.freqs - mode.freq, rcond=RANK_TOLERANCE)[0]
    return {
        _format_direction(structure, step): float(coefficients[column])
        for column, step in enumerate(nearest, start=1)
        if _compute_rank(np.delete(design, column, 1)) < _compute_rank(design)
    }


def _is_cavity_lattice(structure: Structure, mode: ConfinedMode) -> bool:
    """Closely spaced cavities are labelled as a waveguide. Its band is theirs if the supercell has one period of it."""
    guides = [region for region in structure.regions if structure.get_kind(region.c) == mode.kind]
    return mode.kind == structure.get_kind(structure.D) or (bool(guides) and all(r.repeats == 1 for r in guides))


def _find_nearest_images(structure: Structure, steps: Array) -> Array:
    """Return the lattice vectors among `steps`, and any diagonal that is the shortest of its face, as in a hexagon."""
    lengths = np.linalg.norm(steps @ structure.frame, axis=1)
    is_same_face = ((steps != 0)[:, None] == (steps != 0)).all(2) & ~np.eye(len(steps), dtype=bool)
    nearest = steps[lengths * (1 + DISTANCE_TOLERANCE) < np.where(is_same_face, lengths, np.inf).min(1)]
    return np.asarray(nearest[np.argsort(np.abs(nearest).sum(1), kind="stable")])


def _compute_rank(design: Array) -> int:
    return int(np.linalg.matrix_rank(design, rtol=RANK_TOLERANCE))


def _format_direction(structure: Structure, step: Array) -> str:
    terms = (f"{'+' if n > 0 else '-'}{letter}" for n, letter in zip(step, structure.letters, strict=True) if n)
    return "".join(terms).removeprefix("+")
