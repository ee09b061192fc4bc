"""Devices on one- and two-dimensional grids."""

from itertools import product
from math import cos, exp, pi, sin, sqrt

import numpy as np

from blind.labelling import WHOLE_ZONE, Device, Host
from blind.shapes import INFINITE, Shape, make_block, make_layer, make_rod, make_uniaxial_material

ROW_SPACING = sqrt(3) / 2
GENERIC_K_POINT = (0.23, 0.31, 0)  # No symmetry forces a group velocity to zero here.


def make_cholesteric_twist_defect(period_count: int = 28, layers_per_period: int = 8) -> Device:
    """A cholesteric liquid crystal whose director jumps by 90° at two planes. A period is half of the pitch.

    Only one circular polarisation has a gap, so the defect modes are resonances in the continuum of the other.
    """

    def make_sublayer(index: int, phase: float) -> Shape:
        angle = pi * index / layers_per_period + phase
        material = make_uniaxial_material(2.25, 3.2, (0, cos(angle), sin(angle)))
        return make_layer(index / layers_per_period, 1 / layers_per_period, material)

    layer_count = period_count * layers_per_period
    shapes = [make_sublayer(i, pi / 2 * (i >= 11 * layers_per_period)) for i in range(layer_count)]
    return Device(
        (period_count, 0, 0), shapes, 2 * period_count + 10, "run", 16, [(0.23, 0, 0)], method="twist", long_axes=(0,)
    )


def make_moire_grating(period_count: int = 48, layers_per_period: int = 8) -> Device:
    """Two superposed sinusoidal gratings, of `period_count` and `period_count + 1` periods, with one beat node."""
    positions = np.arange(period_count * layers_per_period) / layers_per_period
    epsilons = 5 + 1.6 * (np.cos(2 * pi * positions) + np.cos(2 * pi * positions * (1 + 1 / period_count)))
    shapes = [make_layer(x, 1 / layers_per_period, round(e, 5)) for x, e in zip(positions, epsilons, strict=True)]
    return Device(
        (period_count, 0, 0), shapes, period_count + 14, "run-tm", 16, [(0.23, 0, 0)], method="twist", long_axes=(0,)
    )


def make_transverse_bragg_guide(period_count: int = 14, core_width: float = 2.3) -> Device:
    """A low-index planar core between Bragg reflectors, with propagation along the layers."""
    shapes = [make_layer(i, 0.35, 11.6) for i in range(period_count)]
    return Device(
        (period_count - 0.65 + core_width, 0, 0),
        shapes,
        period_count + 12,
        "run-tm",
        24,
        [(0, k, 0) for k in (0.2, 0.35, 0.5)],
        background_epsilon=4.4,
        long_axes=(0,),
        hosts=[Host((1, 0, 0), [make_layer(0, 0.35, 11.6)], 4)],
    )


def make_multicore_fibre() -> Device:
    """Four step-index cores of slightly different radii in a uniform cladding."""
    cores = [(-2.2, -2.2, 0.8), (2.2, -2.2, 0.88), (-2.2, 2.2, 0.74), (2.2, 2.2, 0.95)]
    return Device(
        (13, 13, 0),
        [make_rod(x, y, radius, 2.4) for x, y, radius in cores],
        40,
        "run",
        5,
        [(0, 0, 1.5)],
        background_epsilon=2.1,
        cladding_epsilon=2.1,
        depth_scale=0.15,
        min_extended_filling=0.45,
    )


def make_diffused_channel(step_count: int = 8) -> Device:
    """A channel with a Gaussian index profile, diffused into the surface of a substrate under air."""
    radii = np.linspace(2.0, 0.25, step_count)
    shapes = [make_rod(0, 0, radius, round(4.6 + 0.6 * exp(-(((radius - 0.125) / 1.15) ** 2)), 5)) for radius in radii]
    return Device(
        (11, 9, 0),
        [*shapes, make_layer(0, 2.2, 1.0, axis=1)],
        18,
        "run",
        7,
        [(0, 0, 2.2)],
        background_epsilon=4.6,
        cladding_epsilon=4.6,
        depth_scale=0.08,
        min_extended_filling=0.3,
    )


def make_anderson_fibre(side_count: int = 16, strand_width: float = 0.75) -> Device:
    """Square strands of two polymers in random order, which guide by transverse Anderson localisation."""
    is_high_index = np.random.default_rng(4).random((side_count, side_count)) < 0.4
    size = (strand_width, strand_width, INFINITE)
    shapes = [make_block((i * strand_width, j * strand_width, 0), size, 2.53) for i, j in np.argwhere(is_high_index)]
    length = side_count * strand_width
    return Device((length, length, 0), shapes, 20, "run", 6, [(0.23, 0.31, 2.8)], 2.22, tolerance=1e-8, method="twist")


def make_written_lattice(column_count: int = 6, row_count: int = 7) -> Device:
    """A square array of laser-written guides, with one row and one distant site written more strongly."""

    def get_epsilon(column: int, row: int) -> float:
        return 2.72 if (column, row) == (1, 4) else 2.56 if row == 0 else 2.4

    shapes = [make_rod(i, j, 0.3, get_epsilon(i, j)) for i, j in product(range(column_count), range(row_count))]
    band_count = 2 * column_count * row_count - 24
    return Device((column_count, row_count, 0), shapes, band_count, "run", 7, [(0.23, 0.31, 2.4)], 2.1, method="twist")


def generate_amorphous_sites(side_length: int, seed: int) -> np.ndarray:
    """Return sites of unit density on a torus, with short-range order from a soft repulsion of two diameters."""
    rng = np.random.default_rng(seed)
    sites = rng.uniform(0, side_length, (side_length**2, 2))
    radii = rng.choice([0.48, 0.62], len(sites))
    for _ in range(60):
        offsets = (sites[:, None] - sites + side_length / 2) % side_length - side_length / 2
        distances = np.linalg.norm(offsets, axis=2) + 1e-9
        overlaps = np.maximum(radii[:, None] + radii - distances, 0)
        sites += 0.3 * (offsets * (overlaps / distances)[..., None]).sum(axis=1)
    return sites % side_length


def make_amorphous_cavity(side_length: int = 8) -> Device:
    """An amorphous array of rods with an isotropic TM gap, in which one rod is thinner."""
    sites = generate_amorphous_sites(side_length, seed=2)
    shapes = [make_rod(x, y, 0.22 if index else 0.13, 11.6) for index, (x, y) in enumerate(sites)]
    return Device((side_length, side_length, 0), shapes, len(sites) + 4, "run-tm", 8, [GENERIC_K_POINT], method="twist")


def make_amorphous_guide(side_length: int = 7, channel_width: float = 1.0) -> Device:
    """A straight air channel, lined with regular rows of rods, through an amorphous array."""
    sites = generate_amorphous_sites(side_length, seed=5)
    sites = [(x, y) for x, y in sites if 0.45 < y < side_length - 0.45]
    sites += [(i, y) for i in range(side_length) for y in (-0.3, side_length + 0.3)]
    shapes = [make_rod(x, y, 0.2, 11.6) for x, y in sites]
    size = (side_length, side_length + 1.6 + channel_width, 0)
    return Device(size, shapes, len(sites) + 8, "run-tm", 8, [GENERIC_K_POINT], method="twist")


def make_graded_index_guide(row_count: int = 21) -> Device:
    """A crystal of holes whose radius grows smoothly away from the axis, as in a graded-index waveguide."""
    shapes = [make_rod(0, j, 0.2 + 0.22 * sin(pi * j / row_count) ** 2, 1.0) for j in range(row_count)]
    return Device((1, row_count, 0), shapes, 26, "run-tm", 14, [(0.33, 0.31, 0)], 8.0, method="twist", long_axes=(1,))


def make_permeability_cavity(side_count: int = 7) -> Device:
    """A square crystal of ceramic rods in which one rod is a ferrite with the same epsilon and a larger mu."""
    ferrite = "(make medium (epsilon 10) (mu 2.6))"
    shapes = [make_rod(i, j, 0.2, 10.0 if i or j else ferrite) for i, j in product(range(side_count), repeat=2)]
    host = Host((1, 1, 0), [make_rod(0, 0, 0.2, 10.0)], 4)
    return Device((side_count, side_count, 0), shapes, side_count**2 + 8, "run-tm", 10, hosts=[host])


def make_interstitial_cavity(side_count: int = 7) -> Device:
    """A triangular crystal of rods with one additional rod at an interstitial site, in a rhombic supercell."""
    shapes = [make_rod(i, j, 0.17, 12.0) for i, j in product(range(side_count), repeat=2)]
    return Device(
        (side_count, side_count, 0),
        [*shapes, make_rod(1 / 3, 1 / 3, 0.26, 12.0)],
        side_count**2 + 9,
        "run-tm",
        12,
        second_basis_vector=(0.5, ROW_SPACING),
        hosts=[Host((1, 1, 0), [make_rod(0, 0, 0.17, 12.0)], 4, WHOLE_ZONE)],
    )


def make_vein_guide(row_count: int = 13) -> Device:
    """A square grid of dielectric veins with a TE gap, in which one vein is thicker."""
    cross_vein = make_layer(0, 0.2, 8.9)
    shapes = [make_layer(j - 0.15 * (j == 0), 0.2 if j else 0.5, 8.9, axis=1) for j in range(row_count)]
    return Device(
        (1, row_count, 0),
        [cross_vein, *shapes],
        row_count + 8,
        "run-te",
        16,
        [(k, 0, 0) for k in (0.1, 0.25, 0.4, 0.5)],
        long_axes=(1,),
        hosts=[Host((1, 1, 0), [cross_vein, make_layer(0, 0.2, 8.9, axis=1)], 4)],
        bound_kind="line",
    )


def make_liquid_crystal_guide(row_count: int = 14, radius: float = 0.42) -> Device:
    """Macroporous silicon with one row of pores filled by a nematic whose director is oblique to the row."""
    nematic = make_uniaxial_material(2.25, 2.95, (cos(0.6), sin(0.6), 0))
    shapes = [make_rod(j % 2 / 2, j * ROW_SPACING, radius, 1.0 if j else nematic) for j in range(row_count)]
    host_shapes = [make_rod(j / 2, j * ROW_SPACING, radius, 1.0) for j in range(2)]
    return Device(
        (1, row_count * ROW_SPACING, 0),
        shapes,
        row_count + 8,
        "run-te",
        16,
        [(k, 0, 0) for k in (0.05, 0.2, 0.35, 0.5)],
        background_epsilon=11.7,
        long_axes=(1,),
        hosts=[Host((1, 2 * ROW_SPACING, 0), host_shapes, 7)],
        bound_kind="line",
    )


def make_kagome_edge(cell_count: int = 10, contraction: float = 0.72) -> Device:
    """A breathing kagome crystal of rods with expanded trimers, between two regions with contracted trimers."""

    def make_trimer(row: int, scale: float) -> list[Shape]:
        distance = scale / (2 * sqrt(3))
        angles = pi / 2 + 2 * pi * np.arange(3) / 3
        return [
            make_rod(row % 2 / 2 + distance * cos(a), row * ROW_SPACING + distance * sin(a), 0.1, 12.0) for a in angles
        ]

    scales = (contraction, 2 - contraction)
    shapes = [rod for row in range(2 * cell_count) for rod in make_trimer(row, scales[row >= cell_count])]
    return Device(
        (1, 2 * cell_count * ROW_SPACING, 0),
        shapes,
        2 * cell_count + 8,
        "run-tm",
        18,
        [(k, 0, 0) for k in (0.2, 0.35, 0.5)],
        long_axes=(1,),
        hosts=[Host((1, 2 * ROW_SPACING, 0), make_trimer(0, scale) + make_trimer(1, scale), 7) for scale in scales],
        bound_kind="line",
        min_extended_filling=0.3,
    )


DEVICES = {
    "cholesteric-twist-defect": make_cholesteric_twist_defect(),
    "moire-grating": make_moire_grating(),
    "transverse-bragg-guide": make_transverse_bragg_guide(),
    "multicore-fibre": make_multicore_fibre(),
    "diffused-channel": make_diffused_channel(),
    "anderson-fibre": make_anderson_fibre(),
    "written-lattice": make_written_lattice(),
    "amorphous-cavity": make_amorphous_cavity(),
    "amorphous-guide": make_amorphous_guide(),
    "graded-index-guide": make_graded_index_guide(),
    "permeability-cavity": make_permeability_cavity(),
    "interstitial-cavity": make_interstitial_cavity(),
    "vein-guide": make_vein_guide(),
    "liquid-crystal-guide": make_liquid_crystal_guide(),
    "kagome-edge": make_kagome_edge(),
}
