"""Media that are drawn to order, as a solver would put them on its grid."""

from itertools import product

import numpy as np

ROW = 0.75**0.5


def draw_holes(edges, shapes, resolution=16, offset=0.0):
    """Holes (x, y, radius) in a dielectric, in the periodic cell with these two edges. Gives epsilon and the edges."""
    edges = np.array(edges, float)
    shape = np.ceil(resolution * np.linalg.norm(edges, axis=1) - 1e-6).astype(int)
    air = np.zeros(shape)
    to_steps = np.linalg.inv(edges) * shape
    for *centre, radius in shapes:
        middle = np.add(centre, offset) @ to_steps + shape / 2
        extent = (radius + 2 / resolution) * np.linalg.norm(to_steps, axis=0)
        steps = np.stack(
            np.meshgrid(*(np.arange(int(m - r), int(m + r) + 2) for m, r in zip(middle, extent, strict=True))), -1
        )
        distance = np.linalg.norm((steps - middle) @ np.linalg.inv(to_steps), axis=-1)
        np.maximum.at(
            air, tuple(np.moveaxis(steps % shape, -1, 0)), np.clip((radius - distance) * resolution + 0.5, 0, 1)
        )
    return 12 - 11 * air, edges


def list_square_holes(nx, ny, radius=lambda i, j: 0.3, edges=None):
    sites = product(range(-(nx // 2), nx - nx // 2), range(-(ny // 2), ny - ny // 2))
    return edges or [(nx, 0), (0, ny)], [(i, j, radius(i, j)) for i, j in sites if radius(i, j)]


def list_triangular_holes(nx, rows, radius=lambda x, y: 0.3, edges=None):
    """In a rectangular supercell, of an even number of rows."""
    positions = [(i + j % 2 / 2, j * ROW) for i, j, _ in list_square_holes(nx, rows)[1]]
    return edges or [(nx, 0), (0, rows * ROW)], [(x, y, radius(x, y)) for x, y in positions if radius(x, y)]


def list_honeycomb_holes(nx, rows, is_swapped):
    """Large and small holes, which change places where `swapped(x, y)`."""
    edges, sites = list_triangular_holes(nx, rows)
    pairs = [
        (x, y + side * ROW / 3, 0.26 if (side > 0) == is_swapped(x, y) else 0.12)
        for x, y, _ in sites
        for side in (-1, 1)
    ]
    return edges, pairs


def get_ring_index(x, y):
    """The number of the ring of a triangular lattice that a site is on."""
    return round(max(abs(y) / ROW, abs(x) + abs(y) / ROW / 2))


def draw_layers(thicknesses, resolution=32, indices=(12, 2)):
    """A stack of alternating layers, centred on the supercell."""
    interfaces = np.r_[0, np.cumsum(thicknesses)]
    points = round(interfaces[-1] * resolution)
    total = np.r_[0, np.cumsum(np.resize(indices, len(thicknesses)) * np.array(thicknesses))]
    boundaries = np.arange(points + 1) * interfaces[-1] / points
    return np.diff(np.interp(boundaries, interfaces, total)) * points / interfaces[-1], np.array([[interfaces[-1]]])


def embed_in_slab(medium, edges, height=4, resolution=10, below=1.0):
    z = np.arange(height * resolution) / resolution - height / 2
    return np.where(abs(z) < 0.3, medium[..., None], np.where(z < 0, below, 1)), np.block(
        [[edges, np.zeros((2, 1))], [0, 0, height]]
    )


def draw_spheres(cells, is_present, resolution=8, radius=0.35):
    """A cubic lattice of them, at the sites for which `present(i, j, k)`."""
    axes = np.meshgrid(
        *(n * (np.arange(round(resolution * n)) / round(resolution * n) - 0.5) for n in cells), indexing="ij"
    )
    sites = [(np.round(x) + n // 2) % n - n // 2 for x, n in zip(axes, cells, strict=True)]
    distance = np.sqrt(sum((x - np.round(x)) ** 2 for x in axes))
    return 1 + 11 * np.clip((radius - distance) * resolution + 0.5, 0, 1) * is_present(*sites), np.diag(cells)
