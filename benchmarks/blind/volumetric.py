"""Devices on three-dimensional grids."""

from itertools import product
from math import sqrt

from blind.labelling import Device, Host
from blind.shapes import INFINITE, Shape, make_block, make_cylinder, make_layer, make_rod, make_sphere

ROW_SPACING = sqrt(3) / 2
SCAFFOLD_EPSILON = 13.0
COARSE_HALF_ZONE = (0, 1 / 6, 1 / 3, 0.5)


def make_scaffold_cell(center: tuple[float, float, float], width: float = 0.28) -> list[Shape]:
    """Return the three square bars of one cell of the simple cubic scaffold."""
    sizes = [[1 if axis == bar_axis else width for axis in range(3)] for bar_axis in range(3)]
    return [make_block(center, size, SCAFFOLD_EPSILON) for size in sizes]


def make_scaffold_guide(side_count: int = 5) -> Device:
    """A simple cubic scaffold in which one bar along x is thicker."""
    shapes = [bar for j, k in product(range(side_count), repeat=2) for bar in make_scaffold_cell((0, j, k))]
    return Device(
        (1, side_count, side_count),
        [*shapes, make_block((0, 0, 0), (INFINITE, 0.6, 0.6), SCAFFOLD_EPSILON)],
        2 * side_count**2 + 6,
        "run",
        7,
        [(0.4, 0, 0)],
        long_axes=(1, 2),
        hosts=[Host((1, 1, 1), make_scaffold_cell((0, 0, 0)), 5, COARSE_HALF_ZONE)],
        bound_kind="line",
    )


def make_layer_heterostructure(cell_count: int = 8, layer_height: float = 0.7) -> Device:
    """A 2D-3D heterostructure: one layer of a two-dimensional rod crystal inside a three-dimensional crystal."""
    shapes = [bar for k in range(cell_count) for bar in make_scaffold_cell((0, 0, k))]
    rod = make_cylinder((0, 0, -0.5 - layer_height / 2), 0.3, SCAFFOLD_EPSILON, layer_height)
    return Device(
        (1, 1, cell_count + layer_height),
        [*shapes, rod],
        2 * cell_count + 8,
        "run",
        10,
        [(0.5, 0.1, 0), (0.4, 0.35, 0)],
        long_axes=(2,),
        hosts=[Host((1, 1, 1), make_scaffold_cell((0, 0, 0)), 6)],
        bound_kind="plane",
    )


def make_cubic_slip_planes(cell_count: int = 10, radius: float = 0.6) -> Device:
    """Two wafers of a simple cubic crystal of overlapping air spheres, bonded with an offset and a solid layer."""
    shapes = [make_sphere((0.5 * (k >= cell_count // 2),) * 2 + (k,), radius, 1.0) for k in range(cell_count)]
    return Device(
        (1, 1, cell_count),
        [*shapes, make_layer(-0.6, 0.2, 11.9, axis=2)],
        2 * cell_count + 8,
        "run",
        10,
        [(0.5, 0.2, 0), (0.45, 0.45, 0)],
        background_epsilon=11.9,
        long_axes=(2,),
        hosts=[Host((1, 1, 1), [make_sphere((0, 0, 0), radius, 1.0)], 7)],
        bound_kind="plane",
        min_extended_filling=0.4,
    )


def make_patterned_microcavity(period_count: int = 9, spacer_thickness: float = 0.6) -> Device:
    """A planar microcavity between Bragg mirrors, whose spacer is a square lattice of holes."""
    mirror_layers = [make_layer(k + 0.7, 0.3, 12.0, axis=2) for k in range(period_count - 1)]
    spacer_start = period_count - 0.3
    spacer = make_layer(spacer_start, spacer_thickness, 12.0, axis=2)
    hole = make_cylinder((0, 0, spacer_start + spacer_thickness / 2), 0.2, 1.0, spacer_thickness)
    return Device(
        (1, 1, round(spacer_start + spacer_thickness, 6)),
        [*mirror_layers, spacer, hole],
        2 * period_count + 6,
        "run",
        10,
        [(0.05, 0.02, 0), (0.18, 0.1, 0)],
        background_epsilon=2.25,
        long_axes=(2,),
        hosts=[Host((1, 1, 1), [make_layer(0, 0.3, 12.0, axis=2)], 6)],
        bound_kind="plane",
    )


def make_alligator_guide(thickness: float = 0.55) -> Device:
    """Two silicon nitride beams with corrugated outer edges, with a vacuum gap between them for trapped atoms."""
    beams = [make_block((0, side * 0.62, 0), (INFINITE, 0.6, thickness), 4.0) for side in (-1, 1)]
    teeth = [make_cylinder((0, side * 0.98, 0), 0.3, 4.0, thickness) for side in (-1, 1)]
    k_points = [(k, 0, 0) for k in (0.42, 0.5)]
    return Device(
        (1, 7, 5), beams + teeth, 12, "run", 7, k_points, long_axes=(1, 2), cladding_epsilon=1.0, bound_kind="line"
    )


def make_nanofibre_grating() -> Device:
    """A silica nanofibre with a periodic row of ablated craters on one side."""
    shapes = [make_cylinder((0, 0, 0), 0.85, 2.1, axis=0), make_sphere((0, 0.8, 0), 0.33, 1.0)]
    k_points = [(k, 0, 0) for k in (0.44, 0.49)]
    return Device((1, 6, 6), shapes, 10, "run", 7, k_points, long_axes=(1, 2), cladding_epsilon=1.0, bound_kind="line")


def make_membrane_edge(row_count: int = 8, thickness: float = 0.6, radius: float = 0.3) -> Device:
    """A perforated membrane, cleaved through a row of holes on one side and between rows on the other."""
    width = (row_count - 0.45) * ROW_SPACING
    membrane = make_block((0, width / 2, 0), (INFINITE, width, thickness), 11.6)
    holes = [make_rod(j % 2 / 2, j * ROW_SPACING, radius, 1.0) for j in range(row_count)]
    host_shapes = [make_layer(-thickness / 2, thickness, 11.6, axis=2), *holes[:2]]
    return Device(
        (1, 9.5, 3),
        [membrane, *holes],
        row_count + 4,
        "run-zeven",
        8,
        [(k, 0, 0) for k in (0.4, 0.5)],
        mirror_axes=(2,),
        long_axes=(1,),
        hosts=[Host((1, 2 * ROW_SPACING, 3), host_shapes, 5, COARSE_HALF_ZONE)],
        bound_kind="line",
        is_membrane=True,
        min_extended_filling=0.35,
    )


def make_ladder_cavity(period_count: int = 15, thickness: float = 0.6) -> Device:
    """An optomechanical ladder of two rails, whose rungs become quadratically thinner towards the cavity."""

    def make_opening(x: float, length: float) -> Shape:
        return make_block((x, 0, 0), (length, 0.9, INFINITE), 1.0)

    beam = make_block((0, 0, 0), (INFINITE, 1.3, thickness), 11.6)
    positions = range(-(period_count // 2), period_count // 2 + 1)
    openings = [make_opening(x, 0.42 + 0.26 * max(0, 1 - (x / 3) ** 2)) for x in positions]
    return Device(
        (period_count, 3, 2),
        [beam, *openings],
        period_count + 7,
        "run-yodd-zeven",
        8,
        mirror_axes=(1, 2),
        method="beam",
        long_axes=(0,),
        hosts=[Host((1, 3, 2), [beam, make_opening(0, 0.42)], 3)],
    )


DEVICES = {
    "scaffold-guide": make_scaffold_guide(),
    "layer-heterostructure": make_layer_heterostructure(),
    "cubic-slip-planes": make_cubic_slip_planes(),
    "patterned-microcavity": make_patterned_microcavity(),
    "alligator-guide": make_alligator_guide(),
    "nanofibre-grating": make_nanofibre_grating(),
    "membrane-edge": make_membrane_edge(),
    "ladder-cavity": make_ladder_cavity(),
}
