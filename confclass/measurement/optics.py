"""Figures of merit of optical modes: volumes, Purcell factor, light line, light-cone fraction and effective area."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array, Grid, get_grid_positions
from confclass.core.medium import find_interior_points
from confclass.core.run import Run
from confclass.core.structure import Slab, Structure
from confclass.core.table import Table
from confclass.geometry.periodic import Torus, reduce_basis
from confclass.measurement.finite_size import find_conserved_translations
from confclass.symmetry.point_group import find_uniform_directions
from confclass.symmetry.sampling import to_cartesian, to_fractional

SPEED_OF_LIGHT = 299_792.458  # nm THz
NANOMETRES_PER_UNIT = {"Å": 0.1, "nm": 1.0, "um": 1e3, "µm": 1e3, "μm": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
INTERFACE_CONTRAST = 0.5  # A change by this fraction of the contrast between two materials is an interface.
UNIFORM_PLANE_TOLERANCE = 1e-3  # Relative variation of n² within a grid plane of the cladding.
_PEAK = Column("a", "The Cartesian position of the grid point at which W is largest")


@dataclass(frozen=True)
class PhysicalUnits(Table):
    """The frequency in SI units. The columns exist only if the solver's length unit is known."""

    wavelength_nm: Annotated[Array | None, Column("nm", "The vacuum wavelength a / `freq`, with `--a`")] = None
    freq_thz: Annotated[Array | None, Column("THz", "`freq` c / a, with `--a`")] = None


@dataclass(frozen=True)
class FiguresOfMerit(Table):
    """W is the energy density, and d the number of axes of the grid."""

    mode_volume: Annotated[Array, Column("a^d", "∫W / max W of the electric energy density")]
    mode_volume_lambda: Annotated[
        Array, Column("(λ/n)^d", "`mode_volume` (n `freq`)^d, with n² = εμ of the material at the maximum of W")
    ]
    mode_volume_um3: Annotated[Array, Column("µm³", "`mode_volume` a³, with `--a`, on a 3D grid")]
    emitter_mode_volume: Annotated[Array, Column("a^d", "∫W / W(r), where r is `--emitter` and W is interpolated")]
    quality_factor: Annotated[Array, Column("", "Q as the solver gives it, or else `--quality-factor`")]
    purcell_factor: Annotated[
        Array,
        Column("", "3Q / (4π² V), with V in (λ/n)³ at `--emitter` or else at the peak; point-confined, on a 3D grid"),
    ]
    peak_x: Annotated[Array, _PEAK]
    peak_y: Annotated[Array, _PEAK]
    peak_z: Annotated[Array, _PEAK]
    participation_ratio: Annotated[Array, Column("", "(ΣW)² / (N ΣW²) over the N grid points; 1 for a uniform density")]
    slab_share: Annotated[Array, Column("", "The fraction of the energy inside a slab")]
    light_cone_fraction: Annotated[
        Array,
        Column("", "The fraction of the Fourier power just above a slab with ‖k + G‖ < n `freq`; needs field files"),
    ]
    above_light_line: Annotated[
        Array, Column("", "Whether n `freq` of a slab's cladding exceeds the part of k that the state conserves")
    ]


@dataclass(frozen=True)
class FibreProperties(Table):
    """Of confined states with an `effective_index`."""

    effective_area: Annotated[Array, Column("a²", "(∫I)² / ∫I² with I = ‖E‖², for a guided mode of a cross-section")]
    core_share: Annotated[Array, Column("", "The fraction of that mode's electric energy inside the core")]


def get_length_unit_nm(run: Run, a: float | None) -> float | None:
    """Return the solver's length unit in nm: `a` if given, or else the unit that an optical run's files state."""
    return a or (NANOMETRES_PER_UNIT.get(run.units.length) if run.optical else None)


def compute_wavenumbers(run: Run, freq: Array) -> Array:
    """Return 1/λ in the inverse of the solver's length unit; NaN unless the wave is light and `freq` is positive."""
    return np.where(run.optical & (freq > 0), freq * run.units.frequency_scale, np.nan)


def convert_frequencies(run: Run, freq: Array, a: float | None) -> PhysicalUnits:
    """Convert the frequencies `freq` of `run` to nm and THz. `a` is the solver's length unit in nm."""
    if (unit_nm := get_length_unit_nm(run, a)) is None:
        return PhysicalUnits()
    wavelength = unit_nm / compute_wavenumbers(run, freq)
    return PhysicalUnits(wavelength, np.where(run.optical & (freq == 0), 0, SPEED_OF_LIGHT / wavelength))


def compute_point_positions(grid: Grid, flat_indices: Array) -> Array:
    """Return the Cartesian positions [point, 3] of `flat_indices` into `grid`; NaN for an index of -1."""
    positions = np.full((len(flat_indices), 3), np.nan)
    if grid.lattice:
        indices = np.transpose(np.unravel_index(flat_indices[flat_indices >= 0], grid.shape))
        positions[flat_indices >= 0] = to_cartesian(grid, indices / grid.shape - 0.5)
    return positions


def locate_emitter(run: Run) -> Array | None:
    """Return the fractional position [axis] of `run.emitter`, or None if there is no emitter or no lattice."""
    if run.emitter is None or not run.structure.grid.lattice:
        return None
    return to_fractional(run.structure.grid, np.pad(run.emitter, (0, 3 - len(run.emitter))))


def find_nearest_point(shape: tuple[int, ...], position: Array) -> int:
    """Return the flat index of the point of a periodic grid of `shape` nearest the fractional `position`."""
    return int(np.ravel_multi_index(tuple(np.round((position + 0.5) * shape).astype(int)), shape, mode="wrap"))


def find_material_indices(index_squared: Array, flat_indices: Array) -> Array:
    """Return the refractive index of the material at each of `flat_indices` [point]; NaN for an index of -1.

    Subpixel smoothing gives a pixel on an interface a mean of two materials. Such a pixel gets the material that is
    nearer in log n², which fills most of it. A pixel of a graded medium keeps its value. `index_squared` is n² [*grid].
    """
    shape = index_squared.shape
    unique_indices, inverse = np.unique(np.maximum(flat_indices, 0), return_inverse=True)
    is_interior = find_interior_points(index_squared)
    materials = np.unique(np.r_[index_squared[is_interior], index_squared.min(), index_squared.max()])
    steps = np.array(list(product((-1, 0, 1), repeat=len(shape)))).T
    neighbours = np.array(np.unravel_index(unique_indices, shape))[:, :, None] + steps[:, None]
    window = index_squared.flat[np.ravel_multi_index(tuple(neighbours), shape, mode="wrap")]
    midpoints = (materials[1:] + materials[:-1]) / 2
    low, high = (materials[np.searchsorted(midpoints, extreme)] for extreme in (window.min(1), window.max(1)))
    values = index_squared.flat[unique_indices]
    is_material = np.isclose(materials[np.searchsorted(midpoints, values)], values, rtol=1e-4)
    is_on_interface = ~is_material & (low < values) & (values < high)
    is_on_interface &= np.ptp(window, axis=1) > INTERFACE_CONTRAST * (high - low)
    values = np.where(is_on_interface, np.where(values**2 > low * high, high, low), values)[inverse]
    return np.sqrt(np.where((values > 0) & (flat_indices >= 0), values, np.nan))


def compute_purcell_factor(quality_factor: Array, volume_lambda: Array) -> Array:
    """Return 3Q / (4π² V) for a mode volume `volume_lambda` in (λ/n)³."""
    return np.asarray(3 * quality_factor / (4 * np.pi**2 * volume_lambda))


def compare_with_light_line(run: Run, axes_by_state: Array) -> Array:
    """Return 1 for each state of a slab that can radiate into the cladding, 0 if it cannot, and NaN if unknown.

    A confined state conserves only the part of k along its defect, so a cavity mode can always radiate. Without
    k-vectors, a state is known to radiate if it does so for every k. `axes_by_state` is the `confined_axes` column.
    """
    structure, is_above = run.structure, np.full(len(run), np.nan)
    if not (run.optical and structure.slabs and structure.grid.lattice):
        return is_above
    light_cone_radius = compute_wavenumbers(run, run.states.freq) * max(s.cladding_index for s in structure.slabs)
    k_vectors = run.cartesian_k_vectors
    uniform_k = np.linalg.norm(k_vectors @ find_uniform_directions(structure).T, axis=1)
    for axes in set(axes_by_state.tolist()):
        rows, translations = axes_by_state == axes, find_conserved_translations(structure, axes)
        conserved_k, max_k = np.zeros(rows.sum()), 0.0
        if len(translations):
            translations = reduce_basis(translations) @ translations
            brillouin_zone = Torus((12,) * len(translations), np.linalg.pinv(translations).T)
            conserved_k = brillouin_zone.measure_offsets(np.nan_to_num(k_vectors[rows]) @ translations.T)
            max_k = brillouin_zone.measure_offsets(brillouin_zone.positions).max()
        k, radius = np.hypot(conserved_k, uniform_k[rows]), light_cone_radius[rows]
        is_known = ~np.isnan(k_vectors[rows, 0]) & ~np.isnan(run.states.freq[rows])
        is_above[rows] = np.where(is_known, radius > k, np.where(radius > max_k, 1, np.nan))
    return is_above


def find_cladding_plane(slab: Slab, index_squared: Array) -> tuple[int, float] | None:
    """Return the index along `slab.axis` of the first uniform grid plane above `slab`, and its refractive index."""
    planes = np.moveaxis(index_squared, slab.axis, 0).reshape(index_squared.shape[slab.axis], -1)
    heights = (get_grid_positions(len(planes)) - slab.centre) % 1
    is_uniform = np.ptp(planes, axis=1) <= UNIFORM_PLANE_TOLERANCE * planes.max(1)
    # The plane through a smoothed flat surface is uniform too, but differs from the next one.
    is_uniform &= np.isclose(planes[:, 0], np.roll(planes[:, 0], -1), rtol=UNIFORM_PLANE_TOLERANCE)
    is_above_slab = heights > slab.thickness / 2 - 1 / len(planes)
    candidates = np.flatnonzero(is_uniform & is_above_slab & (planes[:, 0] > 0) & (planes[:, 0] < planes.max()))
    if not len(candidates):
        return None
    plane_index = int(candidates[heights[candidates].argmin()])
    return plane_index, float(np.sqrt(planes[plane_index, 0]))


def compute_light_cone_fraction(components: Array, k_vector: Array, lattice_vectors: Array, radius: float) -> float:
    """Return the fraction of a field's Fourier power at wavevectors |k + G| < `radius`, in units of 2π/a.

    Args:
        components: The complex field [component, *plane] on one grid plane, including the Bloch phase.
        k_vector: The Bloch wavevector [plane axis] in the reciprocal basis of `lattice_vectors`.
        lattice_vectors: The Cartesian supercell vectors [plane axis, 3] of that plane.
    """
    shape = components.shape[1:]
    positions = np.stack(np.meshgrid(*map(get_grid_positions, shape), indexing="ij"), -1)
    spectrum = np.fft.fftn(components * np.exp(-2j * np.pi * positions @ k_vector), axes=range(1, components.ndim))
    power = (np.abs(spectrum) ** 2).sum(0)
    harmonics = np.stack(np.meshgrid(*(np.fft.fftfreq(size, 1 / size) for size in shape), indexing="ij"), -1)
    wavenumbers = np.linalg.norm((harmonics + k_vector) @ np.linalg.pinv(lattice_vectors).T, axis=-1)
    return float(power[wavenumbers < radius].sum() / power.sum()) if power.any() else np.nan


def compute_effective_area(intensity: Array, grid: Grid) -> float:
    """Return (∫I)² / ∫I² in the solver's unit, for `intensity` [*grid.shape]."""
    return float(intensity.mean() ** 2 / (intensity**2).mean() * grid.compute_volume())


def create_core_mask(structure: Structure, medium: Array) -> Array:
    """Return a mask [*grid] of the cores of a fibre or a waveguide's cross-section.

    A core is the connected body of one material at a defect's centre. If that body spans the supercell, as the glass
    of a holey fibre does, the core is the largest disc about the centre within it.
    """
    from scipy.ndimage import label

    torus, mask = Torus(medium.shape, structure.grid.get_lattice_vectors()), np.zeros(medium.shape, bool)
    axes = tuple(range(medium.ndim))
    for region in structure.regions:
        if not region.c == structure.D == medium.ndim:
            continue
        distances = torus.measure_offsets(torus.positions - region.centre).reshape(medium.shape)
        centre, middle = np.unravel_index(distances.argmin(), medium.shape), np.array(medium.shape) // 2
        is_core_material = np.abs(medium - medium[centre]) <= INTERFACE_CONTRAST * np.ptp(medium)
        component_ids = label(np.roll(is_core_material, middle - centre, axes))[0]
        body = component_ids == component_ids[tuple(middle)]
        if any(body.take([0, -1], axis).any() for axis in axes):
            mask |= distances < distances[~is_core_material].min(initial=np.inf)
        else:
            mask |= np.roll(body, centre - middle, axes)
    return mask
