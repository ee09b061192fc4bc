"""Let the measured states correct the structure that the medium suggests."""

from functools import reduce

import numpy as np
from msgspec.structs import replace

from confclass.core.grid import Array
from confclass.core.options import Corrections
from confclass.core.run import Run
from confclass.core.structure import Structure, pack_mask
from confclass.geometry.corrections import apply_corrections
from confclass.geometry.detect import describe_outline, make_perfect_crystal
from confclass.geometry.hosts import MIN_DEVIATION
from confclass.geometry.outline import Outline
from confclass.geometry.spectrum import Spectrum

DENSITY_HALO_FRACTION = 0.3  # Of the greatest deviation: a defect changes its neighbours' summed density by less.
MIN_BANDS_PER_CELL = 0.75  # With fewer, standing waves do not cancel in the sum of the densities.


def refine_structure(run: Run, corrections: Corrections) -> Structure:
    """Return the structure of `run` in the light of its states. Usually that is `run.structure` itself."""
    structure = run.structure
    if structure.found_from != "medium" and run.load_medium() is None:
        return _detect_without_medium(run, corrections)
    if [host.kind for host in structure.hosts] == ["crystal"] and not structure.regions and structure.D:
        return _detect_hidden_defects(run, corrections)
    if run.optical and not corrections.cells and _is_subwavelength_cell(run):
        single_cell = make_perfect_crystal(structure.grid, np.ones(len(structure.cells)))
        return apply_corrections(single_cell, corrections)
    return structure


def _is_subwavelength_cell(run: Run) -> bool:
    """Return whether a core in a cladding is one cell of a crystal, because it is under a wavelength wide.

    The medium cannot tell, since one rod in a square is also the cross-section of a fibre.
    """
    structure, frequencies = run.structure, run.states.freq
    if (
        not structure.grid.lattice
        or {host.kind for host in structure.hosts} != {"uniform"}
        or np.isnan(frequencies).any()
    ):
        return False
    medium = run.load_medium()
    cladding_index = 1.0 if medium is None else np.sqrt(max(np.median(medium), 1))
    width = np.linalg.norm(structure.frame, axis=1).max()
    lowest = frequencies[run.states.band == run.states.band.min()].max()
    return bool(lowest * cladding_index * width < 1)


def _detect_without_medium(run: Run, corrections: Corrections) -> Structure:
    crystal = make_perfect_crystal(run.structure.grid, np.array(run.structure.cells))
    weights = _compute_fading_weights(run)
    structure = _add_density_regions(run, crystal, weights if weights.any() else np.ones(len(run)), corrections)
    return apply_corrections(
        replace(structure, found_from="densities" if weights.any() else "few densities"), corrections
    )


def _detect_hidden_defects(run: Run, corrections: Corrections) -> Structure:
    """Search a perfect crystal for defects that its medium file lacks, such as a reversed bias or an on-site energy."""
    structure, weights = run.structure, _compute_fading_weights(run)
    if structure.disorder > MIN_DEVIATION or structure.slabs or not weights.any():
        return structure
    found = _add_density_regions(run, structure, weights, corrections)
    return apply_corrections(replace(found, found_from="densities"), corrections) if found.regions else structure


def _add_density_regions(run: Run, crystal: Structure, weights: Array, corrections: Corrections) -> Structure:
    """Return `crystal` with the defects that the sum of the densities shows in its lattice.

    With `weights` that fade towards the top band, that sum is a local density of states. It depends only on the medium
    nearby, so it stands in for the medium.
    """
    total = reduce(np.add, (np.tensordot(weights[rows], envelopes, 1) for rows, envelopes in run.iter_envelopes()))
    if np.ptp(total) <= MIN_DEVIATION / 2 * total.mean():
        return crystal
    vectors, cells = crystal.grid.get_lattice_vectors(), np.array(crystal.cells)
    rows = np.ones(len(cells))
    rows[crystal.long_axes] = crystal.rows
    spectrum = Spectrum.from_channels(total[None], crystal.grid, total.mean())  # A cell's pattern may be unresolved.
    basis = (crystal.hosts[0].lattice @ np.linalg.pinv(vectors)).round(8)
    outline = Outline(basis, round(crystal.period / spectrum.unit, 8), cells, rows)
    found = describe_outline(crystal.grid, spectrum, outline, corrections, "any", DENSITY_HALO_FRACTION)
    if not (found and found.regions):
        return crystal
    regions = tuple(replace(region, on_surface=False) for region in found.regions)
    hosts = (replace(crystal.hosts[0], samples=pack_mask(np.ones(found.samples, bool))),)
    return replace(crystal, hosts=hosts, regions=regions, samples=found.samples, sample_offset=found.sample_offset)


def _compute_fading_weights(run: Run) -> Array:
    """Return a weight for each state; 0 for the states of a parity that lacks most of its lowest band."""
    states, weights = run.states, np.zeros(len(run))
    for parity in np.unique(states.parity):
        mask = states.parity == parity
        bands, levels = np.unique(states.band[mask]), states.levels[mask]
        if bands[-1] == len(bands) > MIN_BANDS_PER_CELL * np.prod(run.structure.sizes):
            weights[mask] = np.cos(np.pi / 2 * (levels - levels.min()) / (np.ptp(levels) or 1)) ** 2
    return weights
