"""The outline of a supercell: its period, its size in cells, and which of its axes cross a slab."""

from dataclasses import dataclass, replace

import numpy as np

from confclass.core.grid import Array, get_grid_positions, wrap_offset
from confclass.core.structure import Slab
from confclass.geometry.lattice import (
    MAX_SHORT_AXIS_PERIODS,
    count_cells,
    count_rows,
    estimate_feature_spacing,
    select_repeats,
)
from confclass.geometry.periodic import compute_centroid, find_connected_components
from confclass.geometry.spectrum import Spectrum

MIN_PADDING_FRACTION = 0.2  # Of an axis that crosses a slab.
MIN_SLAB_CONTRAST = 0.25  # A layer belongs to the slab from this fraction of the way from the cladding's ε to the peak.
MAX_SLAB_PERIODS = 3.0  # A thicker pattern without a lattice is a finite sample, and no slab.
CLADDING_CELLS = 8  # A core in a cladding has no period, so its shortest supercell vector is divided into this many.


@dataclass(frozen=True)
class Outline:
    basis: Array  # The translations that span one cell, shape (d, d).
    period: float  # In the spectrum's unit.
    cells: Array  # Along each grid axis; 1 unless the axis is long.
    rows: Array
    slabs: tuple[Slab, ...] = ()


def make_lattice_outline(spectrum: Spectrum, basis: Array, cells: Array | None = None) -> Outline:
    """Outline a crystal with the translations `basis`. `cells` is the user's size, which is kept."""
    is_fixed = cells is not None
    cells = count_cells(spectrum, basis) if cells is None else cells.copy()
    rows, lengths = count_rows(spectrum, basis), np.linalg.norm(spectrum.lattice_vectors, axis=1)
    repeats = select_repeats(basis)
    period = float(np.exp(np.log(spectrum.measure_translations(repeats if len(repeats) else basis)).mean()))
    lacks_repeat = (cells == 1) & (rows.round() == 1) & (lengths > MAX_SHORT_AXIS_PERIODS * period)
    slabs = []
    for axis in np.flatnonzero(lacks_repeat & _find_varying_axes(spectrum.medium)).tolist():
        if slab := find_slab(spectrum, axis):
            slabs.append(slab)
        elif not is_fixed:
            cells[axis] = rows[axis] = round(lengths[axis] / period, 2)
            basis = basis.copy()
            basis[np.abs(basis[:, axis]).argmax()] = np.eye(len(basis))[axis] / cells[axis]
    return Outline(basis, period, cells, rows, tuple(slabs))


def make_aperiodic_outline(spectrum: Spectrum) -> Outline:
    """Outline a medium of many features without a lattice. Their spacing stands for the period."""
    period, lengths = estimate_feature_spacing(spectrum), np.linalg.norm(spectrum.lattice_vectors, axis=1)
    candidates = (find_slab(spectrum, axis) for axis in range(len(lengths)))
    slabs = [slab for slab in candidates if slab and slab.thickness * lengths[slab.axis] < MAX_SLAB_PERIODS * period]
    slabs = sorted(slabs, key=lambda slab: slab.thickness * lengths[slab.axis])[: len(lengths) - 1]
    if slabs:  # The slab's own profile would dominate the spectrum.
        profile = spectrum.channels.mean(axis=tuple(slab.axis + 1 for slab in slabs), keepdims=True)
        period = estimate_feature_spacing(replace(spectrum, channels=np.broadcast_to(profile, spectrum.channels.shape)))
    return _divide_axes(lengths, period, _find_varying_axes(spectrum.medium), tuple(slabs))


def make_cladding_outline(spectrum: Spectrum) -> Outline:
    """Outline a strip, a fibre or a film. An axis without cladding that is much shorter than the rest is one period."""
    medium, lengths = spectrum.medium, np.linalg.norm(spectrum.lattice_vectors, axis=1)
    is_long = _find_varying_axes(medium)
    is_long &= lengths * MAX_SLAB_PERIODS > lengths[is_long].max()
    for axis in np.flatnonzero(_find_varying_axes(medium) & ~is_long).tolist():
        slab = find_slab(spectrum, axis)
        is_long[axis] = slab is not None and slab.thickness * MAX_SLAB_PERIODS < 1
    grid_step = (lengths / medium.shape)[is_long].max()
    return _divide_axes(lengths, max(lengths[is_long].min() / CLADDING_CELLS, 2 * grid_step), is_long, ())


def _divide_axes(lengths: Array, period: float, is_long: Array, slabs: tuple[Slab, ...]) -> Outline:
    cells = np.where(is_long & (lengths >= MAX_SHORT_AXIS_PERIODS * period), (lengths / period).round(2), 1)
    cells[[slab.axis for slab in slabs]] = 1
    return Outline(np.diag(1 / cells), period, cells, cells, slabs)


def count_features(medium: Array) -> int:
    """Return the number of pieces of the dense or of the dilute part of `medium`, whichever has more."""
    is_dense = medium > (medium.min() + medium.max()) / 2
    return max(sum(1 for _ in find_connected_components(mask)) for mask in (is_dense, ~is_dense))


def _find_varying_axes(medium: Array) -> Array:
    return np.array([np.ptp(medium, axis=axis).max() > 1e-3 * np.ptp(medium) for axis in range(medium.ndim)])


def find_slab(spectrum: Spectrum, axis: int) -> Slab | None:
    """Return the layers along `axis` that are denser than a cladding, or None if the axis has no cladding.

    So a film under a grating belongs to the slab, and a substrate does not, even if the holes continue into it.
    """
    medium = spectrum.medium
    layers = np.moveaxis(medium, axis, 0).reshape(medium.shape[axis], -1)
    peaks, variations = layers.max(axis=1), np.ptp(layers, axis=1)
    weights = variations if variations.any() else peaks - peaks.min()
    if not weights.any():
        return None
    [middle] = compute_centroid(weights)
    offsets = wrap_offset(get_grid_positions(len(peaks)) - middle)
    cladding = peaks[np.abs(offsets) >= min((1 - MIN_PADDING_FRACTION) / 2, np.abs(offsets).max())].max()
    is_inside = peaks > cladding + MIN_SLAB_CONTRAST * (peaks.max() - cladding)
    if peaks.max() - cladding < MIN_SLAB_CONTRAST * np.ptp(medium) or is_inside.mean() > 1 - MIN_PADDING_FRACTION:
        return None  # A layer of the densest material is a defect or a jacket.
    low, high = offsets[is_inside].min(), offsets[is_inside].max()
    centre = float(wrap_offset(middle + (low + high) / 2 + spectrum.offset[axis]))
    return Slab(axis, centre, float(high - low + 1 / len(peaks)), float(np.sqrt(abs(cladding))))
