"""Find a crystal's lattice from the autocorrelation of the medium's gradient, and count the supercell's cells."""

from functools import partial
from itertools import product

import numpy as np

from confclass.core.grid import Array, wrap_offset
from confclass.geometry.periodic import Torus, compute_mode, filter_maximum, list_short_vectors, reduce_basis
from confclass.geometry.spectrum import SAMPLES_PER_ROW, Spectrum

CORRELATION_BLUR = 0.07  # In feature spacings. It hides the grid and a positional disorder of a few percent.
MIN_CORRELATION = 0.3  # A missing row among three leaves 0.5.
MIN_RELATIVE_CORRELATION = 0.7  # Of the best translation's. One between two equal sublattices has about 0.5.
MAX_DOMAIN_MISMATCH = 0.15  # Of the local variance. A translation between two sublattices has about 1.
MAX_SHORT_AXIS_PERIODS = 1.6  # A shorter supercell vector holds one period.
MAX_CELL_PERIODS = 1.8  # The rectangular cell of a triangular lattice is √3 long.
COMMENSURATE_TOLERANCE = 0.03  # In cells: a supercell vector this near to a lattice vector is that lattice vector.
MIN_ANGLE_SINE = 0.3  # Between a lattice vector and the span of the others.
MIN_TAPER_ROWS = 6.5  # Along a shorter axis, a defect biases the phase more than a taper could.
MAX_SAMPLE_COUNT = 100_000  # Bounds the work on large supercells.
MAX_PEAK_COUNT = 200  # Bounds the work; a crystal's basis is among the shortest and the highest peaks.


def estimate_feature_spacing(spectrum: Spectrum) -> float:
    """Return the wavelength of the medium's strongest modulation, in the unit of the lattice vectors."""
    return float(1 / spectrum.wavenumbers.flat[(spectrum.power * spectrum.wavenumbers).argmax()])


def select_repeats(basis: Array) -> Array:
    """Return the translations among `basis` that lie inside the supercell. The others are supercell vectors."""
    return np.asarray(basis[np.abs(basis).max(axis=1, initial=0) < 1 - COMMENSURATE_TOLERANCE / 3])


def find_translations(spectrum: Spectrum) -> Array:
    """Return the shortest independent translations that map the medium nearly onto itself, shape (rank, d).

    The rank is under d for a slab, and 0 for a medium without a lattice.
    """
    return _select_basis(spectrum, *_find_correlation_peaks(spectrum))


def _select_basis(spectrum: Spectrum, translations: Array, heights: Array) -> Array:
    lengths, edges = spectrum.measure_translations(translations), np.eye(len(spectrum.shape))
    # Among a few repeats, a random medium has high peaks by chance.
    has_few_repeats = lengths > 2 / 9 * spectrum.measure_translations(edges).max()
    is_significant = heights >= MIN_CORRELATION * np.where(has_few_repeats, 1.4, 1)
    basis: list[Array] = []
    while (is_candidate := _is_independent(spectrum, translations, basis) & is_significant).any():
        # A periodic image of a multiple of the basis says nothing about a further direction.
        images = translations[:, None] + list(product((0, -1, 1), repeat=len(edges)))
        is_novel = _measure_normals(spectrum, images, basis).min(axis=1) > MIN_ANGLE_SINE * lengths.min()
        is_candidate &= heights >= MIN_RELATIVE_CORRELATION * heights[is_candidate & is_novel].max(initial=0)
        basis.append(translations[np.where(is_candidate, lengths, np.inf).argmin()])
        for edge in edges[spectrum.measure_translations(edges) < MAX_SHORT_AXIS_PERIODS * lengths[is_candidate].min()]:
            if _is_independent(spectrum, edge[None], basis)[0]:
                basis.append(edge)
    return np.reshape(basis, (-1, len(edges)))


def find_main_translations(spectrum: Spectrum) -> Array:
    """Return the translations of the medium or, if it has several lattices, those of the finest one.

    Over two lattices, only their common multiples have a high correlation. So a shorter translation under which a
    whole domain recurs takes precedence. One between two sublattices fails somewhere in every cell.
    """
    from scipy.ndimage import shift, uniform_filter

    translations, heights = _find_correlation_peaks(spectrum)
    basis = _select_basis(spectrum, translations, heights)
    lengths = spectrum.measure_translations(translations)
    max_length = spectrum.measure_translations(select_repeats(basis)).max(initial=0) / MAX_SHORT_AXIS_PERIODS
    coefficients = translations @ np.linalg.pinv(basis) if len(basis) else translations
    is_foreign = np.abs(coefficients - coefficients.round()).max(axis=1, initial=0) > 1 / 10
    candidates = np.flatnonzero(is_foreign & (heights >= MIN_CORRELATION) & (lengths < max_length))
    for index in candidates[np.argsort(lengths[candidates], kind="stable")][: 2 * len(spectrum.shape)]:
        values = spectrum.channels[0]
        steps = 2 * lengths[index] * np.array(spectrum.shape) / np.linalg.norm(spectrum.lattice_vectors, axis=1)
        average = partial(uniform_filter, size=np.minimum(np.rint(steps), spectrum.shape).astype(int), mode="wrap")
        variance = average(values**2) - average(values) ** 2
        mismatch = average(
            (shift(values, translations[index] * spectrum.shape, order=1, mode="grid-wrap") - values) ** 2
        )
        is_patterned = variance > variance.max() / 20
        domain = is_patterned & (mismatch < MAX_DOMAIN_MISMATCH * variance)
        if domain.sum() > is_patterned.sum() / 5:
            return find_translations(spectrum.restrict_to(domain))
    return basis


def _find_correlation_peaks(spectrum: Spectrum) -> tuple[Array, Array]:
    """Return the translations at the maxima of the autocorrelation, and each one's prominence from 0 to 1."""
    shape, dimension = np.array(spectrum.shape), len(spectrum.shape)
    grid_step = (np.linalg.norm(spectrum.lattice_vectors, axis=1) / shape).max()
    blur = max(CORRELATION_BLUR * estimate_feature_spacing(spectrum), grid_step / 2)
    scaled = 2 * np.pi * blur * spectrum.wavenumbers
    correlation = np.fft.irfftn(spectrum.power * scaled**2 * np.exp(-(scaled**2)), spectrum.shape, range(dimension))
    correlation /= correlation.flat[0]
    maxima = filter_maximum(correlation, 1)
    indices = np.argwhere((correlation == maxima) & (correlation > MIN_CORRELATION / 2))[1:]
    # The double of a lattice vector is a lattice vector too.
    indices = indices[maxima[tuple((2 * indices % shape).T)] > MIN_CORRELATION / 2]
    images = wrap_offset(indices / shape)[:, None] + list(product((0, -1, 1), repeat=dimension))
    translations = images[np.arange(len(images)), spectrum.measure_translations(images).argmin(axis=1)]
    heights = correlation[tuple(indices.T)]
    by_length, by_height = np.argsort(spectrum.measure_translations(translations)), np.argsort(-heights)
    selected = np.union1d(by_length[:MAX_PEAK_COUNT], by_height[:MAX_PEAK_COUNT])
    indices, translations, heights = indices[selected], translations[selected], heights[selected]

    # A slab or a stripe gives a ridge, so a peak counts from the lowest point on the way to it.
    paths = np.rint(np.linspace(0, 1, 33)[:, None, None] * translations * shape).astype(int) % shape
    floors = correlation[tuple(np.moveaxis(paths, -1, 0))].min(axis=0, initial=1).clip(0, None)
    for axis, step in enumerate(np.eye(dimension, dtype=int)):
        before, centre, after = (correlation[tuple(((indices + n * step) % shape).T)] for n in (-1, 0, 1))
        shift = (after - before) / np.maximum(2 * (2 * centre - before - after), 1e-6)  # The vertex of a parabola.
        translations[:, axis] += shift / shape[axis]
        heights = heights + shift * (after - before) / 4
    return translations, (heights - floors) / np.maximum(1 - floors, MIN_CORRELATION / 10)


def _is_independent(spectrum: Spectrum, translations: Array, basis: list[Array]) -> Array:
    lengths = spectrum.measure_translations(translations)
    return _measure_normals(spectrum, translations, basis) > MIN_ANGLE_SINE * lengths


def _measure_normals(spectrum: Spectrum, translations: Array, basis: list[Array]) -> Array:
    """Return the length of the part of each translation that is perpendicular to `basis`."""
    vectors = translations @ spectrum.lattice_vectors
    span = np.reshape(basis, (-1, len(spectrum.shape))) @ spectrum.lattice_vectors
    return np.asarray(np.linalg.norm(vectors - vectors @ np.linalg.pinv(span) @ span, axis=-1))


def complete_basis(spectrum: Spectrum, translations: Array) -> Array:
    """Return a reduced basis, shape (d, d), in which supercell vectors stand for the directions without a repeat."""
    basis = list(translations)
    edges = np.eye(len(spectrum.shape))
    while len(basis) < len(edges):
        volumes = [np.linalg.svd(np.array([*basis, edge]), compute_uv=False).prod() for edge in edges]
        basis.append(edges[np.argmax(volumes)])
    return _snap_basis(reduce_basis(np.array(basis) @ spectrum.lattice_vectors) @ basis)


def _snap_basis(basis: Array) -> Array:
    counts = np.linalg.inv(basis)
    return np.linalg.inv(np.where(np.abs(counts - counts.round()) < 2 * COMMENSURATE_TOLERANCE, counts.round(), counts))


def refine_basis(spectrum: Spectrum, basis: Array, position: Array | None = None) -> Array:
    """Return the lattice of the commonest cells. The autocorrelation gives the mean lattice, which a taper shifts.

    The gradient of a Bragg amplitude's phase is the local shift of its peak. With `position`, which has one entry per
    grid axis, the lattice is that of the cells there.
    """
    rows = count_rows(spectrum, basis)
    if not len(select_repeats(basis)):
        return basis
    period = spectrum.measure_translations(select_repeats(basis)).max()
    sample_shape = count_samples(np.where(rows < MAX_SHORT_AXIS_PERIODS, 1, rows))
    taper_axes = np.flatnonzero(rows > MIN_TAPER_ROWS)
    fraction = 1 / 8 if len(taper_axes) == 1 else 1 / 4  # The mirrors of a chain may be short.
    for _ in range(3 if len(taper_axes) else 0):
        peaks, amplitudes = spectrum.demodulate(basis, period, sample_shape)
        moduli = np.linalg.norm(amplitudes[1:], axis=1).reshape(len(peaks) - 1, -1)
        powers = (moduli**2).mean(axis=1)
        is_strong = powers > powers.max() / 10
        peaks, amplitudes, moduli = peaks[1:][is_strong], amplitudes[1:][is_strong], moduli[is_strong]
        # In a domain of another lattice, some peak fades from its usual value. A defect may exceed that value.
        presence = (moduli / (np.quantile(moduli, 3 / 4, axis=1, keepdims=True) + 1e-12)).min(axis=0).clip(0, 1)
        is_used = presence > 2 / 3 * presence.max()
        if position is not None:
            is_used = (
                Torus(sample_shape, spectrum.lattice_vectors, tuple(spectrum.offset)).make_point_mask(position).ravel()
            )
        shifts = np.zeros(peaks.shape)
        for axis in taper_axes:
            lag = max(round(sample_shape[axis] / rows[axis]), 1)  # One row, over which the ripple cancels.
            steps = (np.roll(amplitudes, -lag, axis + 2) * amplitudes.conj()).sum(axis=1).reshape(len(peaks), -1)
            gradients = compute_mode(np.angle(steps[:, is_used]), fraction) * sample_shape[axis]
            shifts[:, axis] = gradients / (2 * np.pi * lag) + np.rint(peaks[:, axis]) - peaks[:, axis]
        weights = np.sqrt(powers[is_strong])[:, None]
        correction = np.linalg.lstsq(weights * (peaks @ basis.T), weights * shifts, rcond=1e-3)[0]
        previous, basis = basis, _snap_basis(np.linalg.inv(np.linalg.inv(basis) + correction.T))
        if np.allclose(np.linalg.inv(basis), np.linalg.inv(previous), atol=COMMENSURATE_TOLERANCE):
            break
    return basis


def count_samples(rows: Array) -> tuple[int, ...]:
    """Return the number of samples along axes of `rows` lattice rows each. An axis of one row gets one."""
    is_long = rows > 1
    density = min(SAMPLES_PER_ROW, (MAX_SAMPLE_COUNT / rows[is_long].prod()) ** (1 / max(int(is_long.sum()), 1)))
    return tuple(np.where(is_long, np.rint(density * rows), 1).astype(int).tolist())


def count_rows(spectrum: Spectrum, basis: Array) -> Array:
    """Return the number of lattice rows that each supercell vector crosses. One row holds a whole cell."""
    vectors = list_short_vectors(basis @ spectrum.lattice_vectors) @ basis
    max_length = spectrum.measure_translations(select_repeats(basis)).max(initial=0)
    is_short = spectrum.measure_translations(vectors) < (1 + COMMENSURATE_TOLERANCE) * max_length
    # A supercell vector in `basis` may have any multiple of the repeats added to it, so only its whole parts count.
    whole_parts = np.trunc(basis * (1 + COMMENSURATE_TOLERANCE / 3))
    steps = np.abs([*select_repeats(basis), *whole_parts, *vectors[is_short]]).max(axis=0)
    return np.asarray(1 / np.where(steps > 1e-3, steps, np.abs(basis).max(axis=0)))


def count_cells(spectrum: Spectrum, basis: Array) -> Array:
    """Return each supercell vector's length in short lattice vectors along it or, if there is none, in rows."""
    vectors, cells = list_short_vectors(basis @ spectrum.lattice_vectors, 2) @ basis, count_rows(spectrum, basis)
    lengths, basis_lengths = spectrum.measure_translations(vectors), spectrum.measure_translations(basis)
    is_short = lengths <= max(MAX_CELL_PERIODS * basis_lengths.min(), basis_lengths.max() * (1 + 1e-9))
    for axis, edge in enumerate(spectrum.lattice_vectors):
        cosines = np.abs(vectors @ spectrum.lattice_vectors @ edge) / lengths / np.linalg.norm(edge)
        if len(parallel := lengths[is_short & (cosines > np.cos(COMMENSURATE_TOLERANCE))]):
            cells[axis] = np.linalg.norm(edge) / parallel[0]
    return np.where(cells < MAX_SHORT_AXIS_PERIODS, 1.0, cells.round(2))
