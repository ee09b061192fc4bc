"""Describe a supercell from its medium and the user's corrections. docs/method.md explains the steps."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec.structs import replace

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid, Vector, apply_axis_matrices, get_grid_positions, wrap_offset
from confclass.core.options import Corrections
from confclass.core.structure import Host, Region, Structure, pack_mask
from confclass.geometry.corrections import apply_corrections, check_cell_counts, make_position_masks, parse_cells
from confclass.geometry.defects import Defect, find_defects
from confclass.geometry.hosts import HALO_FRACTION, MIN_PLATEAU_SHARPNESS, MIN_REGULAR_FRACTION, HostSearch
from confclass.geometry.lattice import (
    MIN_TAPER_ROWS,
    complete_basis,
    count_samples,
    find_main_translations,
    refine_basis,
)
from confclass.geometry.outline import (
    Outline,
    count_features,
    make_aperiodic_outline,
    make_cladding_outline,
    make_lattice_outline,
)
from confclass.geometry.periodic import compute_centroid
from confclass.geometry.spectrum import HALO_RADIUS, Spectrum

type HostType = Literal["pattern", "aperiodic", "cladding", "any"]

MIN_FEATURE_COUNT = 6  # A medium without a lattice and with fewer features is a core in a cladding, or one cell.
MIN_CRYSTAL_INRADIUS = 0.75  # In periods. A thinner pattern in a cladding is a core, and no crystal.
SNAP_DISTANCE = 0.07  # In cells. Reported centres snap to quarter cells, from which the grid moves them by less.


def detect_structure(
    grid: Grid, medium: Array | None, corrections: Corrections, extra_channels: Array | None = None
) -> Structure:
    """Return the hosts, the defects and V_C of a supercell.

    Args:
        grid: The solver's grid.
        medium: ε or a potential, of shape `grid.shape`. Without it, `refine_structure` finds the defects later.
        corrections: What the user states about the structure.
        extra_channels: Other components of ε and μ, shape (channel_count, *grid.shape).
    """
    cells = parse_cells(corrections.cells, grid) if corrections.cells else None
    if medium is None:
        if cells is None:
            raise ConfclassError(
                "there is no epsilon file or other medium to count the cells in; give their number with --cells"
            )
        return apply_corrections(replace(make_perfect_crystal(grid, cells), found_from="nothing"), corrections)
    channels = medium[None] if extra_channels is None else np.concatenate([medium[None], extra_channels])
    if not np.isfinite(channels).all():
        raise ConfclassError("the medium holds NaN or infinite values")
    channels = channels[[np.ptp(channel) > 1e-6 * np.abs(channel).max() for channel in channels]]
    structure = make_perfect_crystal(grid, np.ones(medium.ndim) if cells is None else cells)
    if len(channels):
        spectrum = Spectrum.from_channels(channels, grid)
        for outline, host_type in _propose_outlines(spectrum, cells, len(corrections.cells or ()) == 1):
            if found := describe_outline(grid, spectrum, outline, corrections, host_type):
                is_free = host_type == "pattern" and not (corrections.host or corrections.defect)
                structure = _select_taper_host(found, spectrum, outline) if is_free else found
                break
    return apply_corrections(replace(structure, signature=_compute_signature(structure, medium)), corrections)


def _propose_outlines(spectrum: Spectrum, cells: Array | None, is_one_size: bool) -> Iterator[tuple[Outline, HostType]]:
    """Yield the outlines to try in turn, each with the type of host that it must show."""
    translations = find_main_translations(spectrum)
    outline = None
    if len(translations):
        outline = make_lattice_outline(spectrum, refine_basis(spectrum, complete_basis(spectrum, translations)))
    if cells is not None:
        if outline and is_one_size:  # One number for all axes is not meant for a slab's padding.
            cells[[slab.axis for slab in outline.slabs]] = 1
        if not (outline and np.allclose(outline.cells, cells, atol=0.05)):
            outline = make_lattice_outline(spectrum, np.diag(1 / cells), cells)
        yield outline, "any"
        return
    # Under two repeats are a coincidence, and a few repeats of many features are those of a superlattice.
    if outline and not any(1 < count < 2 for count in outline.cells):
        cell_count = 1 / abs(np.linalg.det(outline.basis))
        if outline.rows.max() > MIN_TAPER_ROWS or count_features(spectrum.medium) < 2 * MIN_FEATURE_COUNT * cell_count:
            yield outline, "pattern"
    has_many_features = count_features(spectrum.medium) >= MIN_FEATURE_COUNT
    if has_many_features:
        yield make_aperiodic_outline(spectrum), "aperiodic"
    yield make_cladding_outline(spectrum), "cladding"
    if not has_many_features and (aperiodic := make_aperiodic_outline(spectrum)).cells.min() >= 3:
        yield aperiodic, "aperiodic"


def _select_taper_host(structure: Structure, spectrum: Spectrum, outline: Outline) -> Structure:
    """Return `structure`, or the one with its host and its only defect exchanged if that host is the sharper plateau.

    The broad top of a taper may have more equal cells than its mirror has.
    """
    has_one_point = len(structure.hosts) == 1 and [region.c for region in structure.regions] == [structure.D]
    if not has_one_point or structure.sharpness > MIN_PLATEAU_SHARPNESS or max(structure.rows) <= MIN_TAPER_ROWS:
        return structure
    position = np.zeros(len(structure.cells))
    position[structure.long_axes] = structure.regions[0].centre
    outline = make_lattice_outline(spectrum, refine_basis(spectrum, outline.basis, position))
    cells = _make_empty_structure(structure.grid, outline).to_cells(position, list(range(len(position))))
    host = Corrections(host=(tuple(cells.tolist()),))
    other = describe_outline(structure.grid, spectrum, outline, host, "pattern")
    # A mirror is a sizeable plateau. The middle of a compact defect is not, however flat it is.
    if other and len(other.regions) == 1 and other.regular_fraction > MIN_REGULAR_FRACTION * structure.regular_fraction:
        return max(structure, other, key=lambda candidate: candidate.sharpness)
    return structure


def make_perfect_crystal(grid: Grid, cells: Array) -> Structure:
    """Return a crystal of `cells` along each grid axis, without defects."""
    lengths = np.linalg.norm(grid.get_lattice_vectors(), axis=1) / cells
    period = float(np.exp(np.log(lengths[cells > 1] if cells.max() > 1 else lengths).mean()))
    structure = _make_empty_structure(grid, Outline(np.diag(1 / cells), period, cells, cells))
    lattice = tuple(map(tuple, (grid.get_lattice_vectors() / cells[:, None]).tolist()))
    host = Host("crystal", pack_mask(np.ones(structure.samples, bool)), lattice, float(cells.prod()))
    return replace(structure, hosts=(host,))


def _make_empty_structure(grid: Grid, outline: Outline) -> Structure:
    check_cell_counts(outline.cells)
    rows = outline.rows[outline.cells > 1]
    samples = count_samples(np.maximum(rows, 1.01))
    cells, row_counts = tuple(outline.cells.tolist()), tuple(rows.round(4).tolist())
    return Structure(grid, cells, "medium", outline.slabs, float(outline.period), row_counts, samples)


def describe_outline(
    grid: Grid,
    spectrum: Spectrum,
    outline: Outline,
    corrections: Corrections,
    host_type: HostType = "any",
    halo_fraction: float = HALO_FRACTION,
) -> Structure | None:
    """Return the hosts and defects that `outline` shows, or None if it shows no host of `host_type`."""
    structure = _make_empty_structure(grid, outline)
    offset = tuple(spectrum.offset[structure.long_axes].tolist())
    structure = replace(structure, period=structure.period * spectrum.unit, sample_offset=offset)
    if not structure.D:
        return make_perfect_crystal(grid, outline.cells) if host_type in ("pattern", "any") else None
    host_masks = make_position_masks(structure, corrections.host, "--host")
    defect_masks = make_position_masks(structure, corrections.defect, "--defect")
    defect_mask = np.any([np.zeros(structure.samples, bool), *defect_masks], axis=0)
    search = HostSearch(spectrum, structure, outline.basis, outline.period, host_masks, defect_mask, halo_fraction)
    if host_type != "cladding":
        search.add_crystals()
    patterns = list(search.seeds)
    search.add_uniform_hosts()
    if not search.seeds or (host_type == "pattern" and not any(seed.kind == "crystal" for seed in patterns)):
        return None
    # A thin pattern is a core in a cladding or, in a large supercell without one, no more than a coincidence.
    has_cladding = len(search.seeds) > len(patterns) and host_type in ("pattern", "aperiodic")
    is_large = host_type == "pattern" and min(structure.rows) > 2 * MIN_TAPER_ROWS
    if (has_cladding or is_large) and not any(search.is_thick(seed.mask, MIN_CRYSTAL_INRADIUS) for seed in patterns):
        return None

    seed_masks = [seed.mask for seed in search.seeds] + [search.vacuum]
    nearest = np.zeros(structure.samples, int)
    if len(search.seeds) > 1 or search.vacuum.any():
        nearest = np.argmin([search.torus.compute_distances(mask) for mask in seed_masks], axis=0)
    hosts = []
    for index, seed in enumerate(search.seeds):
        if not (nearest == index).any():
            continue
        if seed.basis is None or host_type == "aperiodic":
            hosts.append(Host("uniform" if seed.kind == "uniform" else "aperiodic", pack_mask(nearest == index)))
        else:
            vectors = seed.basis @ grid.get_lattice_vectors() + 0.0
            lattice = tuple(max(tuple(v.tolist()), tuple((0.0 - v).tolist())) for v in vectors)
            cell_count = round(float(1 / abs(np.linalg.det(seed.basis))), 4)
            hosts.append(Host("crystal", pack_mask(nearest == index), lattice, cell_count))
    outside = np.any([search.vacuum, *(seed.mask for seed in search.seeds[len(patterns) :])], axis=0)
    surface = search.torus.dilate_mask(outside, HALO_RADIUS) & bool(patterns)
    regions = [_make_region(structure, search, defect, surface) for defect in find_defects(search)]

    def get_sort_key(region: Region) -> tuple[int, bool, float, Vector]:
        distance = round(float(search.torus.measure_offsets(np.subtract(region.centre, grid.origin))), 3)
        return -region.c, region.on_surface, distance, region.centre

    return replace(
        structure,
        hosts=tuple(hosts),
        regions=tuple(sorted(regions, key=get_sort_key)),
        disorder=round(search.noise, 4),
        regular_fraction=round(float((search.deviation <= search.min_deviation).mean()), 4),
        sharpness=round(search.measure_sharpness(), 4),
        undecided=pack_mask(search.undecided) if search.undecided.any() else b"",
    )


def _make_region(structure: Structure, search: HostSearch, defect: Defect, surface: Array) -> Region:
    origin, torus = structure.grid.origin, search.torus
    if defect.dimension and np.abs(defect.directions).sum() != defect.dimension:  # Diagonal or curved.
        positions = torus.positions[defect.core]
        centre = positions[torus.measure_offsets(positions - origin).round(6).argmin()]
    else:
        centre = np.where(np.any(defect.directions, axis=0), origin, compute_centroid(defect.weights) + torus.offset)
    cells = structure.to_cells(centre)
    quarters = np.round(4 * cells) / 4
    cells = np.where(np.abs(quarters - cells) < SNAP_DISTANCE, quarters, cells.round(2))
    position = tuple((structure.from_cells(cells) + 0.0).tolist())
    is_on_surface = bool(surface[defect.core].mean() > 0.5)
    return Region(
        structure.D - defect.dimension,
        position,
        pack_mask(defect.core),
        defect.directions,
        defect.repeats,
        is_on_surface,
    )


def _compute_signature(structure: Structure, medium: Array) -> Vector:
    """Return the medium, blurred by a tenth of a cell, at nine positions along each axis round the first region."""
    centre = np.full(medium.ndim, structure.grid.origin)
    centre[structure.long_axes] = structure.regions[0].centre if structure.regions else structure.grid.origin
    matrices = []
    for point_count, cells, middle in zip(medium.shape, structure.cells, centre, strict=True):
        positions = middle + np.arange(-4, 5) / (4 if cells > 1 else 9) / cells
        offsets = wrap_offset(get_grid_positions(point_count) - positions[:, None]) / max(
            0.1 / cells, 0.7 / point_count
        )
        weights = np.exp(-0.5 * np.minimum(offsets**2, 100))
        matrices.append(weights / weights.sum(axis=1, keepdims=True))
    return tuple(apply_axis_matrices(medium, matrices).round(4).ravel().tolist())
