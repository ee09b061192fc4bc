"""Find the hosts of a supercell: the plateaus of its demodulated medium that a propagating wave can fill."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

import numpy as np

from confclass.core.grid import Array
from confclass.core.structure import Structure
from confclass.geometry.corrections import make_torus
from confclass.geometry.lattice import MAX_CELL_PERIODS, complete_basis, find_translations
from confclass.geometry.periodic import Component, find_connected_components
from confclass.geometry.spectrum import HALO_RADIUS, SAMPLE_SPACING, WINDOW_RADIUS, Spectrum

# Deviations are fractions of the medium's greatest Bragg amplitude. Lengths are in periods.
MIN_DEVIATION = 0.02  # The solver's grid alone causes less.
FLAT_DEVIATION = 0.002  # Cells that differ by less are equal.
MIN_REGULAR_FRACTION = 0.12  # Of a crystal, less what crossing planes would take from it.
MIN_PLATEAU_SHARPNESS = 0.7  # Of a further crystal. The top of a parabola has 0.5.
NOISE_FACTOR = 3.5  # A defect deviates by this many times the median of the regular samples.
HALO_FRACTION = 0.15  # Of the greatest deviation: the window spreads this much of a defect beyond its cell.
STRAIN_WEIGHT = 1.5  # The deviation that a relative change of the period counts as.
MAX_CRYSTAL_NOISE = 0.11  # A noisier host is aperiodic.
MAX_UNIFORM_AMPLITUDE = 0.1
MIN_HOST_INRADIUS = 1.25  # Four rows of a crystal have this; the core of a guide that lacks three rows does not.
MIN_HOST_FRACTION = 0.29  # Of a plateau and the main host together. A smaller plateau is the inside of a defect.
MIN_CLADDING_FRACTION = 0.2  # Likewise, of the supercell, for vacuum or a material below all of the crystal's.
UNDECIDED_RATIO = 1.2  # A plateau within this factor of its threshold may be a host or a core.
MIN_DISORDER_ROWS = 5  # With fewer rows, the flanks of one defect look like disorder.
MAX_HOST_TYPES = 4


@dataclass(frozen=True)
class HostSeed:
    kind: Literal["crystal", "uniform", "aperiodic"]
    mask: Array
    basis: Array | None = None


@dataclass
class HostSearch:
    """Accumulates the hosts of one outline. All masks and maps are on the structure's samples."""

    spectrum: Spectrum
    structure: Structure
    basis: Array
    period: float  # In the spectrum's unit.
    host_masks: Sequence[Array]  # One sample for each position that the user declares a host.
    defect_mask: Array  # The samples that the user declares a defect.
    halo_fraction: float = HALO_FRACTION
    seeds: list[HostSeed] = field(default_factory=list)
    noise: float = 0.0

    def __post_init__(self) -> None:
        self.torus = make_torus(self.structure)
        self.features, amplitudes = self._demodulate(self.basis)
        self.is_uniform = amplitudes < MAX_UNIFORM_AMPLITUDE
        self.deviation = np.full(self.torus.shape, np.inf)  # From the most similar host.
        self.undecided = np.zeros(self.torus.shape, bool)
        self.vacuum = np.zeros(self.torus.shape, bool)  # The padding beyond an open boundary.

    @property
    def min_deviation(self) -> float:
        return max(MIN_DEVIATION, NOISE_FACTOR * self.noise)

    def _demodulate(self, basis: Array) -> tuple[Array, Array]:
        """Return the features, shape (feature_count, *samples), and the norm of the Bragg amplitudes among them."""
        sample_shape = np.ones(self.spectrum.medium.ndim, int)
        sample_shape[self.structure.long_axes] = self.structure.samples
        period = self.period if basis is self.basis else self.spectrum.measure_translations(basis).min()
        peaks, values = self.spectrum.demodulate(basis, float(period), tuple(sample_shape.tolist()))
        values = values.reshape(*values.shape[:2], *self.torus.shape)
        moduli = np.concatenate([values[:1].real, np.abs(values[1:])])
        amplitudes = np.sqrt((moduli[1:] ** 2).sum(axis=(0, 1)))
        strains = []  # A change of the period alone shows only in the gradient of the phases.
        for position, axis in enumerate(self.structure.long_axes):
            phase_steps = (np.roll(values, -1, position + 2) * np.roll(values, 1, position + 2).conj()).imag.sum(axis=1)
            weights = np.sign(peaks[:, axis].round(3)) * self.torus.steps_per_length[position] / (4 * np.pi)
            strains.append(STRAIN_WEIGHT * np.tensordot(weights, phase_steps, 1) / max(amplitudes.max(), 1e-4))
        features = np.concatenate([moduli.reshape(-1, *self.torus.shape), strains], dtype=np.float32)
        scale = max(amplitudes.max(), 1e-4) if self.halo_fraction == HALO_FRACTION else 1.0
        return features / scale, amplitudes / scale

    def measure_sharpness(self) -> float:
        """Return about 1 if the hosts end abruptly, and 0.5 if they are only the top of a parabolic taper."""
        return _measure_sharpness(self.deviation, self.min_deviation / 2, self.structure.D)

    def add_crystals(self) -> None:
        """Add the most regular patterned plateau, and then each large one that it does not explain."""
        remaining = ~self.is_uniform
        for _ in range(MAX_HOST_TYPES):
            forced = [mask for mask in self.host_masks if (mask & remaining).any()]
            is_first = not self.seeds
            if not (forced or (remaining.any() and (is_first or self.is_thick(remaining)))):
                return
            candidates = self.torus.dilate_mask(forced[0], WINDOW_RADIUS) if forced else remaining
            if not self._add_plateau(self.basis, self.features, candidates, remaining):
                basis = self._find_basis(remaining)
                if basis is None or not self._add_plateau(basis, self._demodulate(basis)[0], candidates, remaining):
                    return
            remaining = remaining & (self.deviation > self.min_deviation)

    def _find_basis(self, mask: Array) -> Array | None:
        """Return the lattice of the part of the medium under the samples `mask`, if it has one."""
        inradius = self.torus.compute_inradius(mask)
        for position, axis in enumerate(self.structure.long_axes):
            sample_count, point_count = mask.shape[position], self.spectrum.medium.shape[axis]
            mask = mask.take(
                np.rint(np.arange(point_count) * sample_count / point_count).astype(int), position, mode="wrap"
            )
        mask = mask.reshape(
            [n if cells > 1 else 1 for n, cells in zip(self.spectrum.medium.shape, self.structure.cells, strict=True)]
        )
        masked = self.spectrum.restrict_to(mask)
        translations = find_translations(masked)
        inner = translations[np.abs(translations[:, self.structure.long_axes]).max(axis=1, initial=0) > 1e-2]
        # A much longer period is that of an array of defects in the main crystal.
        fits = masked.measure_translations(inner) < min(inradius, MAX_CELL_PERIODS) * self.period
        if fits.sum() < self.structure.D:
            return None
        basis = complete_basis(masked, translations)
        multiples = basis @ np.linalg.inv(self.basis)  # So is a superlattice of the main lattice.
        is_superlattice = np.allclose(multiples, multiples.round(), atol=0.1) and abs(np.linalg.det(multiples)) > 3 / 2
        return None if is_superlattice else basis

    def _add_plateau(self, basis: Array, features: Array, candidates: Array, remaining: Array) -> bool:
        """Add the samples whose features are the commonest among `candidates`. Return whether they are a host."""
        fraction = MIN_REGULAR_FRACTION * np.prod(1 - 1.5 / np.array(self.structure.rows))
        reference, noise = _find_mode(features[:, candidates], fraction, min(self.structure.rows) >= MIN_DISORDER_ROWS)
        # Disorder changes the features from cell to cell. A taper spreads them as widely, but smoothly.
        shifts = enumerate(np.rint(self.torus.steps_per_length).astype(int), start=1)
        steps = [np.linalg.norm((np.roll(features, n, axis) - features)[:, candidates], axis=0) for axis, n in shifts]
        noise = min(noise, max(float(np.median(step)) for step in steps))
        deviation = _measure_deviation(features, reference)
        if not self.seeds:
            self.noise = noise
        tolerance = max(self.min_deviation, self.halo_fraction * np.minimum(deviation, self.deviation).max())
        if self.seeds:  # A taper has a broad top within the halo, so a further crystal must be flat.
            # The wider tolerance admits the beat of the grid. A parabola is no sharper for it.
            wider = self.halo_fraction / 2 * self.deviation.flat[deviation.argmin()]
            tolerances = np.maximum(self.min_deviation, [min(tolerance / 2, NOISE_FACTOR * noise), wider])
            sharpnesses = [_measure_sharpness(deviation[remaining], value, deviation.ndim) for value in tolerances]
            index = int(sharpnesses[0] <= MIN_PLATEAU_SHARPNESS)
            tolerance, is_sharp = tolerances[index], sharpnesses[index] > MIN_PLATEAU_SHARPNESS
        components = [part.mask for part in find_connected_components((deviation <= tolerance) & remaining)]
        if not components:
            return False
        if len(components) > 1:
            inradii = self.torus.compute_distances(~np.any(components, axis=0))
            sizes = np.array([inradii[mask].max() for mask in components])
            is_thick = sizes >= min(MIN_HOST_INRADIUS + 1 / 2, max(sizes.max() * 3 / 4, MIN_HOST_INRADIUS))
            components = list(compress(components, is_thick)) or [np.any(components, axis=0)]
        if self.seeds:
            union, main_size = np.any(components, axis=0), sum(seed.mask.sum() for seed in self.seeds)
            is_distinct = np.median(self.deviation[union]) > 2 * tolerance
            is_forced = any((union & mask).any() for mask in self.host_masks)
            if not (is_forced or (is_distinct and is_sharp)):
                return False
            union = self.torus.dilate_mask(union, SAMPLE_SPACING)  # To the level at which the main host ends.
            if not self._decide(union, union.sum() / (union.sum() + main_size) / MIN_HOST_FRACTION):
                return False
        is_crystal = noise < MAX_CRYSTAL_NOISE
        self.seeds += [
            HostSeed("crystal", mask, basis) if is_crystal else HostSeed("aperiodic", mask) for mask in components
        ]
        self.deviation = np.minimum(self.deviation, deviation)
        return True

    def add_uniform_hosts(self) -> None:
        """Add each uniform plateau that surrounds the rest, or is a wide layer. Any other is a hollow core."""
        has_crystal = bool(self.seeds)
        for component in find_connected_components(self.is_uniform):
            reference = np.median(self.features[:, component.mask], axis=1)
            if self._is_open_padding(component):
                self.vacuum |= component.mask
            elif self._decide(component.mask, self._score_uniform_plateau(component, has_crystal), has_crystal):
                self.seeds.append(HostSeed("uniform", component.mask))
            else:
                continue
            nearby = self.torus.dilate_mask(component.mask, HALO_RADIUS) | (not has_crystal)
            deviation = np.where(nearby, _measure_deviation(self.features, reference), np.inf)
            self.deviation = np.where(component.mask, 0, np.minimum(self.deviation, deviation))

    def _is_open_padding(self, component: Component) -> bool:
        open_axes = [
            self.structure.long_axes.index(a) for a in self.structure.grid.open_axes if self.structure.cells[a] > 1
        ]
        return any(component.mask.take(0, axis).all() for axis in open_axes)

    def _score_uniform_plateau(self, component: Component, has_crystal: bool) -> float:
        """Return the plateau's size over the least that a host has."""
        dimension, fraction = self.structure.D, self.torus.dilate_mask(component.mask, SAMPLE_SPACING).mean()
        if component.winding_rank == dimension > 1:
            return np.inf if fraction > 1 / 2 or self.is_thick(component.mask, MIN_HOST_INRADIUS - 1 / 4) else 0
        if component.winding_rank < dimension - 1:
            return 0
        values = self._get_medium_at(component.mask)
        if not has_crystal:  # The densest layer is the core, unless it is most of the supercell.
            medium = self.spectrum.medium
            is_dense = values.mean() > max(medium.mean(), (medium.min() + medium.max()) / 2)
            return float(2 * fraction / (1 if is_dense else MIN_CLADDING_FRACTION))
        crystal_minimum = self._get_medium_at(self.seeds[0].mask).min()
        is_cladding = np.isclose(np.median(values), 1, rtol=0.05) or np.median(values) < 0.95 * crystal_minimum
        return float(fraction / (MIN_CLADDING_FRACTION if is_cladding else 2 * MIN_CLADDING_FRACTION))

    def _get_medium_at(self, mask: Array) -> Array:
        """Return the medium at the samples `mask`, with all its values along the other axes."""
        long_axes = self.structure.long_axes
        indices = np.argwhere(mask) * np.take(self.spectrum.medium.shape, long_axes) // mask.shape
        return np.asarray(np.moveaxis(self.spectrum.medium, long_axes, range(mask.ndim))[tuple(indices.T)])

    def is_thick(self, mask: Array, min_inradius: float = MIN_HOST_INRADIUS) -> bool:
        return self.torus.compute_inradius(mask) >= min_inradius

    def _decide(self, mask: Array, score: float, needs_thickness: bool = True) -> bool:
        """Return whether the plateau `mask` is a host: as the user says, or else if `score` is at least 1."""
        if any((mask & host_mask).any() for host_mask in self.host_masks):
            return True
        if (mask & self.defect_mask).any() and np.isfinite(score):
            return False
        if score * UNDECIDED_RATIO < 1 or (needs_thickness and np.isfinite(score) and not self.is_thick(mask)):
            return False
        if score < UNDECIDED_RATIO:
            self.undecided |= mask
        return score >= 1


def _measure_deviation(features: Array, reference: Array) -> Array:
    return np.asarray(np.linalg.norm(np.moveaxis(features, 0, -1) - reference, axis=-1))


def _measure_sharpness(deviation: Array, tolerance: float, dimension: int) -> float:
    """Return the linear size of the plateau within `tolerance`, over that within four times the tolerance."""
    return float(((deviation <= tolerance).sum() / max(int((deviation <= 4 * tolerance).sum()), 1)) ** (1 / dimension))


def _find_mode(features: Array, min_fraction: float, allows_disorder: bool) -> tuple[Array, float]:
    """Return the centre of the densest cluster of the columns of `features`, and its median radius.

    The cluster holds at least `min_fraction` of the columns. With `allows_disorder`, it grows until it is well
    separated from the rest.
    """
    points = features.T[np.argsort(features[0], kind="stable")]  # An order that does not depend on the origin.
    points = points[:: 1 + len(points) // 400].astype(float)
    squares = (points**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * points @ points.T, 0))
    # This kernel prefers a short exact plateau, such as a mirror, to the broad top of a taper.
    nearest = distances[((distances + FLAT_DEVIATION) ** -2.0).sum(axis=1).argmax()]
    rank = int(min_fraction * len(points))
    centre = np.median(points[nearest <= max(np.partition(nearest, rank)[rank], FLAT_DEVIATION)], axis=0)
    radii = np.sort(np.linalg.norm(points - centre, axis=1))
    noise, previous = radii[rank // 2], -1.0 if allows_disorder else radii[rank // 2]
    while noise > previous:
        previous, noise = noise, radii[np.searchsorted(radii, NOISE_FACTOR * noise) // 2]
    return centre, float(previous)
