"""Mirror parities and irreducible representations of the electric field as a vector, in MPB's convention."""

import numpy as np

from confclass.core.grid import Array, Grid, get_grid_positions
from confclass.core.run import Run
from confclass.symmetry.point_group import Site
from confclass.symmetry.sampling import interpolate_periodic, to_fractional

MIN_PURE_CHARACTER = 0.9  # A character of smaller magnitude is that of a mixture.
MIN_RELATIVE_INTENSITY = 0.2  # At the site, relative to the supercell's mean. A weaker field belongs to another site.


def compute_characters(components: Array, k_vector: Array, is_magnetic: bool, grid: Grid, site: Site) -> Array:
    """Return the normalised overlap [operation] of a field with its image under each operation of `site`.

    Args:
        components: The Cartesian components [3, *grid.shape], including the Bloch phase.
        k_vector: The Bloch wavevector [axis], in the reciprocal basis of `grid`.
        is_magnetic: Whether the field is a pseudovector. The result is that of the electric field in both cases.

    All overlaps are NaN if the field is negligible at `site`.
    """
    mesh = np.meshgrid(*map(get_grid_positions, grid.shape), indexing="ij", sparse=True)
    periodic_part = components * np.exp(-2j * np.pi * sum(k * x for k, x in zip(k_vector, mesh, strict=True)))

    def sample_field(points: Array) -> Array:
        positions = to_fractional(grid, points)
        return np.asarray(interpolate_periodic(periodic_part, positions) * np.exp(2j * np.pi * positions @ k_vector))

    field = sample_field(site.centre + site.offsets)
    if (np.abs(field) ** 2).mean() <= MIN_RELATIVE_INTENSITY * (np.abs(periodic_part) ** 2).mean():
        return np.full(len(site.operations), np.nan)
    images = sample_field(site.transform_offsets(site.offsets))
    overlaps = np.einsum("iop,oij,jp->o", images.conj(), site.operations, field, optimize=True).real
    overlaps /= np.linalg.norm(field) * np.sqrt((np.abs(images) ** 2).sum((0, 2)))
    return np.asarray(overlaps * np.linalg.det(site.operations) if is_magnetic else overlaps)


def get_mirror_parities(site: Site, characters: Array) -> Array:
    """Return the parities [3] under the mirrors normal to x, y and z: +1, -1, or 0 if unknown.

    `characters` [operation] are those of one state.
    """
    parities = np.zeros(3, int)
    for mirror in site.mirror_indices:
        parities[np.isclose(np.diag(site.operations[mirror]), -1, atol=1e-3)] = _round_to_sign(characters[mirror])
    return parities


def get_solver_parities(run: Run) -> Array:
    """Return the parities [state, 3] that the solver imposed or logged: +1, -1, or 0 if unknown."""
    states, parities = run.states, np.zeros((len(run), 3), int)
    logged = {(point.parity, point.k): point.mirror_parities for point in run.spectrum if point.mirror_parities}
    for rows in states.split_by_k_point():
        for axis_name, values in logged.get((states.parity[rows[0]], states.k[rows[0]]), {}).items():
            logged_rows = rows[states.band[rows] <= len(values)]
            signs = _round_to_sign(np.take(values, states.band[logged_rows] - 1))
            parities[logged_rows, "xyz".index(axis_name)] = signs
    for parity in np.unique(states.parity).tolist():
        if parity.endswith(("yeven", "yodd")):
            parities[states.parity == parity, 1] = 1 if parity.endswith("yeven") else -1
    return parities


def get_polarisation(parity: str) -> str:
    """Return a run's `parity` without its parity about y = 0: `te` for `teyodd`."""
    return parity.removesuffix("yeven").removesuffix("yodd")


def find_mulliken_symbol(site: Site, characters: Array, long_axis_count: int) -> str:
    """Return the symbol of the representation with `characters` [member, operation], or "" if it is reducible.

    With fewer than three long axes, the symbol is that of the group in the xy plane.
    """
    traces, multiplicity = characters.sum(0), len(characters)
    # The characters of an irreducible representation have a mean square of 1. Without mirrors, a doublet is a pair
    # of complex representations joined by time reversal, and has 2.
    is_conjugate_pair = multiplicity == 2 and not (site.is_cubic or len(site.mirror_indices) or long_axis_count == 3)
    is_irreducible = abs((traces**2).mean() / (2 if is_conjugate_pair else 1) - 1) < 2 * (1 - MIN_PURE_CHARACTER)
    is_pure = multiplicity > 1 or _round_to_sign(traces).all()
    if not (is_irreducible and is_pure) or site.rotation_order == 1 or multiplicity > site.max_multiplicity:
        return ""
    if long_axis_count == 3:
        if multiplicity == 1:
            return ""
        inversion_traces = traces[np.isclose(np.trace(site.operations, axis1=1, axis2=2), -3)]
        return {2: "E", 3: "T"}[multiplicity] + "".join("g" if trace > 0 else "u" for trace in inversion_traces)
    rotations, mirrors = site.find_in_plane_operations()
    if not len(rotations):
        return ""
    rotation_trace = traces[rotations[0]]
    if multiplicity == 2:  # The character of a rotation by θ is 2 cos(mθ), where m is the angular momentum.
        angular_momentum = np.arccos(np.clip(rotation_trace / 2, -1, 1)) * site.rotation_order / (2 * np.pi)
        return "E" if site.rotation_order < 6 else f"E{angular_momentum:.0f}"
    return ("A" if rotation_trace > 0 else "B") + "".join("1" if traces[mirror] > 0 else "2" for mirror in mirrors[:1])


def format_symmetry(symbol: str, parities: Array) -> str:
    """Return the value of the `symmetry` column, such as `A1 (x-even y-even)`, for `parities` [3]."""
    text = " ".join(
        f"{axis}-{'even' if sign > 0 else 'odd'}" for axis, sign in zip("xyz", parities, strict=True) if sign
    )
    return f"{symbol} ({text})" if symbol and text else symbol or text


def _round_to_sign(characters: Array) -> Array:
    return np.where(np.abs(characters) > MIN_PURE_CHARACTER, np.sign(characters), 0).astype(int)
