"""Devices as the literature builds them. Each function gives a `Device`; DEVICES lists those of the open set."""

from math import cos, pi, sin, sqrt

from devices.cell import Cell, make_box, make_disc
from devices.truth import GUIDE_K_PATH, Device

ROW_SPACING = sqrt(0.75)


def get_centred_indices(count: int) -> range:
    return range(-(count // 2), count - count // 2)


def make_hole_lattice(radius: float, eps: float) -> Cell:
    """A triangular lattice, in the rectangular cell of two holes that most people use."""
    return Cell((1, 0), (0, 2 * ROW_SPACING), [make_disc(0, 0, radius, 1), make_disc(0.5, ROW_SPACING, radius, 1)], eps)


def make_hole_guide(rows=12, radius=0.3, eps=12.0, width=1.0, glide=0.0, missing=(0,)) -> Device:
    """W1 and its variants. The rows on either side move apart, and may slide along the guide."""
    row_offset = (width - 1) * ROW_SPACING
    shapes = [
        make_disc(j % 2 / 2 + glide * (j > 0), j * ROW_SPACING + (row_offset if j > 0 else -row_offset), radius, 1)
        for j in get_centred_indices(rows)
        if j not in missing
    ]
    shear = (rows % 2 / 2 + glide) % 1  # so that the crystal joins up across the supercell's edge
    cell = Cell((1, 0), (shear, rows * ROW_SPACING + 2 * row_offset), shapes, eps)
    k_points = [(k, k * shear, 0) for k, _, _ in GUIDE_K_PATH]
    return Device(cell, [make_hole_lattice(radius, eps)], "run-te", rows + 8, k_points, "line")


def make_slab_guide(rows=8, radius=0.3, thickness=0.6) -> Device:
    """W1 in a membrane."""
    film = make_box(0, 0, 100, 100, 12, thickness)
    plain, guide = make_hole_lattice(radius, 1), make_hole_guide(rows, radius, 1).cell
    host, cell = (Cell(c.a1, c.a2, [film, *c.shapes], 1, 4) for c in (plain, guide))
    return Device(cell, [host], "run-zeven", rows + 4, GUIDE_K_PATH[6:], "line", resolution=10)


def make_valley_wall(rows=16, large=0.25, small=0.12, eps=9.0) -> Device:
    """Two honeycombs of holes, each the other's mirror image, with two domain walls."""

    def make_pair(j: int, first: float, second: float) -> list[str]:
        return [
            make_disc(j % 2 / 2, (j + 1 / 6) * ROW_SPACING, first, 1),
            make_disc(j % 2 / 2 + 0.5, (j + 1 / 2) * ROW_SPACING, second, 1),
        ]

    shapes = [
        s
        for j in get_centred_indices(rows)
        for s in (make_pair(j, large, small) if j < 0 else make_pair(j, small, large))
    ]
    host = Cell((1, 0), (0, 2 * ROW_SPACING), make_pair(0, large, small) + make_pair(1, large, small), eps)
    return Device(
        Cell((1, 0), (0, rows * ROW_SPACING), shapes, eps),
        [host],
        "run-te",
        rows + 8,
        GUIDE_K_PATH,
        "line",
        resolution=20,
    )


def make_spin_hall_wall(rows=16, shrunk=0.29, expanded=0.365, radius=0.11) -> Device:
    """Hexagons of rods, shrunk on one side of the wall and expanded on the other."""

    def make_hexagon(j: int, size: float) -> list[str]:
        turns = [pi / 3 * i for i in range(6)]
        return [make_disc(j % 2 / 2 + size * cos(t), j * ROW_SPACING + size * sin(t), radius, 11.7) for t in turns]

    shapes = [s for j in get_centred_indices(rows) for s in make_hexagon(j, shrunk if j < 0 else expanded)]
    hosts = [
        Cell((1, 0), (0, 2 * ROW_SPACING), make_hexagon(0, size) + make_hexagon(1, size)) for size in (shrunk, expanded)
    ]
    k_points = [(k / 40, 0, 0) for k in range(1, 7)]
    return Device(
        Cell((1, 0), (0, rows * ROW_SPACING), shapes), hosts, "run-tm", 3 * rows + 6, k_points, "line", resolution=24
    )


def make_crystal_surface(rows=9, air=6, radius=0.2, last=0.12, eps=8.9) -> Device:
    """A crystal of rods that ends in thinner ones, with air beyond."""
    shapes = [make_disc(0, j, last if abs(j) == rows // 2 else radius, eps) for j in get_centred_indices(rows)]
    hosts = [Cell((1, 0), (0, 1), [make_disc(0, 0, radius, eps)]), Cell((1, 0), (0, 1), [])]
    return Device(Cell((1, 0), (0, rows + air), shapes), hosts, "run-tm", rows + 8, GUIDE_K_PATH, "line")


def make_hole_cavity(nx=9, rows=8, length=3, shift=0.15, radius=0.3, eps=12.0, **options) -> Device:
    """L3, H1 and H0 (`length` 0) in a rectangular supercell, with the end holes moved outwards."""
    shapes = []
    for j in get_centred_indices(rows):
        for i in get_centred_indices(nx):
            x = i + (j + length + 1) % 2 / 2
            if j or abs(x) > length / 2:
                shapes.append(
                    make_disc(
                        x + shift * (j == 0 and abs(x) == (length + 1) / 2) * (x / abs(x or 1)),
                        j * ROW_SPACING,
                        radius,
                        1,
                    )
                )
    options = {"bands": nx * rows + 12, "resolution": 12, **options}
    return Device(
        Cell((nx, 0), (0, rows * ROW_SPACING), shapes, eps), [make_hole_lattice(radius, eps)], "run-te", **options
    )


def make_guide_cavity(nx=20, rows=8, displacement=0.0, stretch=1.0, radius=0.33, eps=10.0) -> Device:
    """A high-Q cavity in a W1: holes move outwards by up to `displacement`, or three periods are stretched."""

    def make_hole(x: float, j: int) -> str:
        row_offset = j / abs(j) * displacement * max(0, 1 - (abs(x) + abs(j) - 1) / 3)
        return make_disc(x + (stretch - 1) * max(-1.5, min(1.5, x)), j * ROW_SPACING + row_offset, radius, 1)

    shapes = [make_hole(i + j % 2 / 2, j) for j in get_centred_indices(rows) for i in get_centred_indices(nx) if j]
    cell, guide = (
        Cell((nx + 3 * (stretch - 1), 0), (0, rows * ROW_SPACING), shapes, eps),
        make_hole_guide(rows, radius, eps).cell,
    )
    options = {"guide": guide, "parity": "-yodd", "margin": 0.3, "resolution": 12}
    return Device(cell, [make_hole_lattice(radius, eps)], "run-te", nx * (rows // 2 + 1) + 10, **options)


def make_bragg_cavity(pairs=8, high=3.5, low=1.45, spacer=1.0) -> Device:
    """Two quarter-wave mirrors around a spacer of `spacer` half waves."""
    thin = low / (high + low)
    half = spacer * (1 - thin)
    layers = [make_box(side * (half + thin / 2 + i), 0, thin, 100, high**2) for i in range(pairs) for side in (-1, 1)]
    cell = Cell((2 * (half + pairs) - (1 - thin), 0), None, layers, low**2)
    return Device(
        cell, [Cell((1, 0), None, [make_box(0, 0, thin, 100, high**2)], low**2)], "run-tm", 2 * pairs + 8, resolution=48
    )


def make_holey_fibre(n=5, radius=0.3, kz=2.0) -> Device:
    """A holey silica fibre with a solid core."""
    shapes = [
        make_disc(i + j / 2, j * ROW_SPACING, radius, 1)
        for i in get_centred_indices(n)
        for j in get_centred_indices(n)
        if i or j
    ]
    host = Cell((1, 0), (0.5, ROW_SPACING), [make_disc(0, 0, radius, 1)], 2.1)
    return Device(Cell((n, 0), (n / 2, n * ROW_SPACING), shapes, 2.1), [host], "run", 20, [(0, 0, kz)], margin=0.15)


def compute_tapered_cells(periods: int, taper: int, shortest: float) -> tuple[list[tuple[float, float]], float]:
    """The centre and period of each cell, which shrinks towards the middle; and the whole length."""
    lengths = [shortest + (1 - shortest) * min(1, i / taper) ** 2 for i in range(periods)]
    half = [(sum(lengths[:i]) + length / 2, length) for i, length in enumerate(lengths)]
    return [(side * x, length) for x, length in half for side in (-1, 1)], 2 * sum(lengths)


def make_tapered_stack(periods=10, taper=4, shortest=0.75) -> Device:
    cells, length = compute_tapered_cells(periods, taper, shortest)
    cell = Cell((length, 0), None, [make_box(x, 0, 0.3 * a, 100, 9) for x, a in cells])
    return Device(cell, [Cell((1, 0), None, [make_box(0, 0, 0.3, 100, 9)])], "run-tm", 2 * periods + 8, resolution=48)


def make_nanobeam(periods=9, taper=4, shortest=0.8, width=1.2, radius=0.34) -> Device:
    cells, length = compute_tapered_cells(periods, taper, shortest)
    beam = make_box(0, 0, 100, width, 12)
    cell = Cell((length, 0), (0, 5), [beam, *(make_disc(x, 0, radius * a, 1) for x, a in cells)])
    host = Cell((1, 0), (0, 5), [beam, make_disc(0, 0, radius, 1)])
    return Device(cell, [host], "run-te", 2 * periods + 16, parity="-yodd", beam=True)


def make_corner_state_lattice(n=10, inner=6, near=0.14, radius=0.12) -> Device:
    """A square of one dimerised lattice inside the other: corner states, edge states around it, and two bulks."""

    def make_tetramer(x: float, y: float, separation: float) -> list[str]:
        return [make_disc(x + i * separation, y + j * separation, radius, 12) for i in (-1, 1) for j in (-1, 1)]

    def get_half_spacing(*position: float) -> float:
        return 0.5 - near if max(map(abs, position)) < inner / 2 else near

    sites = [i + 0.5 for i in get_centred_indices(n)]
    cell = Cell((n, 0), (0, n), [s for x in sites for y in sites for s in make_tetramer(x, y, get_half_spacing(x, y))])
    guide = Cell((1, 0), (0, n), [s for y in sites for s in make_tetramer(0, y, get_half_spacing(y))])
    return Device(
        cell,
        [Cell((1, 0), (0, 1), make_tetramer(0, 0, near))],
        "run-tm",
        n * n + 2 * inner + 6,
        guide=guide,
        resolution=12,
    )


def make_bent_guide(n=8, jog=3, radius=0.2, thin=0.1, eps=11.6) -> Device:
    """A guide of thinner rods that steps sideways and back."""
    turns = (-n // 4, n // 4)
    on = {(i, jog * (turns[0] < i < turns[1]) - 1) for i in get_centred_indices(n)} | {
        (i, j - 1) for i in turns for j in range(jog + 1)
    }
    cell = Cell(
        (n, 0),
        (0, n),
        [
            make_disc(i, j, thin if (i, j) in on else radius, eps)
            for i in get_centred_indices(n)
            for j in get_centred_indices(n)
        ],
    )
    guide = Cell((1, 0), (0, n), [make_disc(0, j, radius if j else thin, eps) for j in get_centred_indices(n)])
    host = Cell((1, 0), (0, 1), [make_disc(0, 0, radius, eps)])
    return Device(cell, [host], "run-tm", n * n + 8, [(0.2, 0.3, 0)], guide=guide, resolution=12)


def make_rotated_cavity(p=5, q=2, radius=0.2, eps=11.6) -> Device:
    """A missing rod in a square supercell whose edges are (p, q) and (-q, p) of the crystal's."""
    count, extent = p * p + q * q, range(-p - q, p + q + 1)
    inside = [
        (i, j) for i in extent for j in extent if all(-count <= 2 * t < count for t in (i * p + j * q, j * p - i * q))
    ]
    cell = Cell((p, q), (-q, p), [make_disc(i, j, radius, eps) for i, j in inside if i or j])
    return Device(cell, [Cell((1, 0), (0, 1), [make_disc(0, 0, radius, eps)])], "run-tm", count + 8)


DEVICES = {
    "w1": make_hole_guide(),
    "w1-oblique": make_hole_guide(rows=11, eps=7.9),
    "w1-narrow": make_hole_guide(width=0.75),
    "w1-glide": make_hole_guide(width=0.85, glide=0.5),
    "w1-coupler": make_hole_guide(rows=14, missing=(-2, 1)),
    "w1-membrane": make_slab_guide(),
    "valley-wall": make_valley_wall(),
    "spin-hall-wall": make_spin_hall_wall(),
    "surface": make_crystal_surface(),
    "l3": make_hole_cavity(),
    "l3-target-freq": make_hole_cavity(bands=6, target=0.23),
    "h1": make_hole_cavity(nx=7, length=1, shift=0),
    "h0": make_hole_cavity(nx=8, length=0, shift=0.18),
    "modulated-guide": make_guide_cavity(displacement=0.08),
    "heterostructure": make_guide_cavity(stretch=1.04),
    "bragg-cavity": make_bragg_cavity(),
    "w1-wide": make_hole_guide(width=1.3),
    "fibre": make_holey_fibre(),
    "tapered-stack": make_tapered_stack(),
    "nanobeam": make_nanobeam(),
    "corner": make_corner_state_lattice(),
    "bent-guide": make_bent_guide(),
    "turned-cavity": make_rotated_cavity(),
}
