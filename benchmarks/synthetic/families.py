"""The families of random structures. Each function draws one `Scene`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from synthetic.labels import Part
from synthetic.solver import Wave

MAX_POINT_COUNT = 620  # Keeps one dense solve under a fifth of a second.


@dataclass(frozen=True)
class Scene:
    wave: Wave
    epsilon: np.ndarray
    long_axes: list[int]
    parts: list[Part] = field(default_factory=list)  # Without parts, the labels come from twisted boundaries.
    band_count: int = 0  # By default, up to a random point of the second or third band.
    padding_axis: int | None = None
    binds_ground_state: bool = False  # In one or two dimensions, any attractive defect does so.
    isolated: np.ndarray | None = None  # The medium with its cavity alone, whose modes may lie in a guide's band.
    repeats: int = 1  # The first axis is one period of a supercell that is this many periods long.


def draw_cell(rng: Generator, dimension: int, size: int) -> np.ndarray:
    """Draw a unit cell: one or two dense features in a background, or the inverse."""
    high, low = rng.uniform(5, 14), rng.choice([1, 1, 1, 2.1])
    if rng.random() < 0.15:
        high = low * rng.uniform(1.5, 3.5)
    pattern, width = np.zeros((size,) * dimension), max(1, round(size * rng.uniform(0.2, 0.5)))
    pattern[(slice(width),) * dimension] = 1
    if size > 2 and rng.random() < 0.35:
        pattern = np.maximum(
            pattern,
            rng.choice([1, rng.uniform(0.4, 0.9)])
            * np.roll(pattern, rng.integers(width, size - width + 1, dimension), range(dimension)),
        )
    if rng.random() < 0.2 and dimension < 3:
        pattern = 1 - pattern
    return low + (high - low) * pattern


def draw_wave(rng: Generator, dimension: int, size: int) -> Wave:
    beta = rng.uniform(0.2, 0.25 * size) if dimension < 3 and rng.random() < 0.15 else 0
    return Wave(
        size, rng.choice([1, 1, 1, 0.7, 0.3 if dimension > 1 else 0]), beta, dimension > 1 and rng.random() < 0.4
    )


def perturb_cell(rng: Generator, cell: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """Draw a defect cell: a feature that is missing, weaker, stronger or larger."""
    choices = [
        np.full_like(cell, cell.min()),
        cell.min() + (cell - cell.min()) * rng.uniform(0.2, 0.8),
        cell.min() + (cell - cell.min()) * rng.uniform(0.4, 0.85),
        cell.min() + (cell - cell.min()) * rng.uniform(1.2, 2),
        np.maximum(cell, np.roll(cell, 1, 0)),
        np.full_like(cell, cell.max() * rng.uniform(0.4, 1)).clip(1),
    ]
    return cell + strength * (choices[rng.integers(len(choices))] - cell)


def draw_second_host(rng: Generator, cell: np.ndarray) -> np.ndarray:
    """Draw the other side of a wall: a shifted or mirrored crystal, a modified one, or vacuum."""
    choices = [
        np.roll(cell, rng.integers(1, len(cell), cell.ndim), range(cell.ndim)),
        np.flip(np.roll(cell, rng.integers(len(cell)), -1), -1),
        cell.min() + (cell - cell.min()) * rng.uniform(0.55, 0.85),
        draw_cell(rng, cell.ndim, len(cell)),
        np.ones_like(cell),
        np.ones_like(cell),
    ]
    return choices[rng.integers(len(choices))]


def assemble_cells(cells: np.ndarray) -> np.ndarray:
    """Join `cells`, of shape (*cell counts, *cell shape), into one grid."""
    dimension = cells.ndim // 2
    interleaved = cells.transpose([axis + offset for axis in range(dimension) for offset in (0, dimension)])
    return interleaved.reshape(np.multiply(cells.shape[:dimension], cells.shape[dimension:]))


def tile_cell(cell: np.ndarray, counts: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(cell, (*counts, *cell.shape)).copy()


def make_flat_part(cells: np.ndarray, host: np.ndarray, free_axes: list[int], long_axes: list[int]) -> Part:
    """Return one period of the line or plane in `cells`, with the host widened across it."""
    dimension = host.ndim
    cells = cells[tuple(slice(1) if axis in free_axes else slice(None) for axis in range(dimension))]
    across = [axis for axis in long_axes if axis not in free_axes]
    counts = [
        max(n, 10 if len(across) == 1 else 5) if a in across else n for a, n in enumerate(cells.shape[:dimension])
    ]
    widened = tile_cell(host, tuple(counts))
    widened[tuple(map(slice, cells.shape[:dimension]))] = cells
    return Part(assemble_cells(widened), free_axes)


def draw_counts(rng: Generator, dimension: int, short_count: int, min_count: int = 3) -> tuple[tuple[int, ...], int]:
    """Draw the cells along each axis, of which the first `short_count` hold one, and the points per cell."""
    long_count = dimension - short_count
    while True:
        size = rng.choice(
            {1: [6, 8, 10], 2: [4, 5] if short_count else [2, 3, 3, 4], 3: [2, 3] if short_count == 2 else [2]}[
                dimension
            ]
        )
        max_count = {1: 45 if dimension == 1 else 24, 2: 18, 3: 6}[long_count]
        counts = np.exp(rng.uniform(np.log(min_count), np.log(max_count + 1), long_count)).astype(int)
        if rng.random() < 0.6:
            counts[:] = counts[0]
        if counts.prod() * size**dimension <= MAX_POINT_COUNT:
            return (1,) * short_count + tuple(counts.tolist()), int(size)


def add_point(rng: Generator, cells: np.ndarray, host: np.ndarray, long_axes: list[int], is_central: bool) -> None:
    """Add a cavity of one or several cells."""
    counts = np.array(cells.shape[: host.ndim])
    extents = np.ones(host.ndim, int)
    if rng.random() < 0.4:
        extents[long_axes[: rng.integers(1, len(long_axes) + 1)]] = rng.integers(2, 8)
    extents = np.minimum(
        extents, np.maximum((counts - 2) // (1.5 if (extents > 1).sum() == 1 < len(long_axes) else 3), 1)
    ).astype(int)
    start = np.zeros(host.ndim, int) if is_central else rng.integers(counts - extents + 1)
    cells[tuple(map(slice, start, start + extents, strict=False))] = perturb_cell(rng, host)


def draw_defect_crystal(rng: Generator, dimension: int, short_count: int = 0) -> Scene:
    """One host with any planes, lines and cavities."""
    counts, size = draw_counts(rng, dimension, short_count, 4 if dimension - short_count == 1 else 3)
    host, long_axes = draw_cell(rng, dimension, size), list(range(short_count, dimension))
    cells, parts = tile_cell(host, counts), [Part(host, long_axes)]
    flat_count = rng.choice([0, 1, 1, 1, 2] if dimension == 3 else [0, 0, 1, 1, 1, 1, 2]) * (len(long_axes) > 1)
    defect, free_count = perturb_cell(rng, host), rng.choice([1, 1, len(long_axes) - 1])
    for axis in rng.permutation(long_axes)[:flat_count].tolist():
        free_axes = [axis] if free_count == 1 else [other for other in long_axes if other != axis]
        width = min(rng.choice([1, 1, 1, 2, 3]), max(min(counts[a] for a in long_axes) // 3, 1))
        index = tuple(slice(None if a in free_axes else width) for a in range(dimension))
        alone = tile_cell(host, counts)
        alone[index] = cells[index] = defect
        parts.append(make_flat_part(alone, host, free_axes, long_axes))
    for index in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 3]) if np.prod(counts) > 9 else rng.random() < 0.9):
        add_point(rng, cells, host, long_axes, is_central=index == 0 and rng.random() < 0.8)
    return Scene(draw_wave(rng, dimension, size), assemble_cells(cells), long_axes, parts)


def draw_side_coupled(rng: Generator) -> Scene:
    """A cavity two or more rows from a guide."""
    counts, size = draw_counts(rng, 2, 0, 6)
    host = draw_cell(rng, 2, size)
    cells, line = tile_cell(host, counts), perturb_cell(rng, host)
    guide = cells.copy()
    cells[0, rng.integers(2, counts[1] // 2 + 1)] = line if rng.random() < 0.6 else perturb_cell(rng, host)
    isolated = assemble_cells(cells.copy())
    cells[:, 0] = guide[:, 0] = line
    parts = [Part(host, [0, 1]), make_flat_part(guide, host, [0], [0, 1])]
    wave = replace(draw_wave(rng, 2, size), has_gradient_density=rng.random() < 0.3)
    return Scene(wave, assemble_cells(cells), [0, 1], parts, isolated=isolated)


def draw_tiled_guide(rng: Generator) -> Scene:
    """Several periods of a guide. Its wavenumber is conserved, so guided modes inside a bulk band get labels too."""
    scene = draw_defect_crystal(rng, 2, 1) if rng.random() < 0.8 else draw_defect_crystal(rng, 3, 1)
    rows = scene.epsilon.shape[1] // scene.wave.points_per_cell
    if rows > 10:
        return draw_tiled_guide(rng)
    return replace(scene, repeats=int(rng.choice([rows, rng.integers(3, 10)])) if scene.epsilon.ndim == 2 else 3)


def draw_wall(rng: Generator, dimension: int, short_count: int) -> Scene:
    """Two hosts side by side, or one inside the other, with cavities now and then."""
    counts, size = draw_counts(rng, dimension, short_count, 10 if dimension - short_count == 1 else 8)
    host, long_axes = draw_cell(rng, dimension, size), list(range(short_count, dimension))
    other = draw_second_host(rng, host)
    cells, width = tile_cell(host, counts), round(counts[-1] * rng.uniform(0.38, 0.58))
    first = (slice(None),) * (dimension - 1)
    cells[(*first, slice(width))] = other
    if rng.random() < 0.5:
        cells[(*first, width)] = perturb_cell(rng, host)
        if rng.random() < 0.5:
            cells[(*first, -1)] = cells[(*first, width)]
    parts = [Part(host, long_axes), Part(other, long_axes)]
    if len(long_axes) == 2:
        parts.append(Part(assemble_cells(cells[:1]), [0]))
        if rng.random() < 0.5:  # A closed wall.
            inner = round(counts[0] * rng.uniform(0.35, 0.45))
            cells[:inner] = other
            parts.append(Part(assemble_cells(cells[:, (width + counts[1]) // 2][:, None]), [1]))
    if rng.random() < 0.3:
        cells[tuple(0 if n == 1 else (round(0.45 * n) + n) // 2 for n in counts)] = perturb_cell(rng, host)
    return Scene(draw_wave(rng, dimension, size), assemble_cells(cells), long_axes, parts)


def draw_circuit(rng: Generator) -> Scene:
    """A guide that bends, branches or closes, a chain of cavities, or a slight heterostructure on a guide."""
    kind = rng.choice(["bend", "ring", "branch", "chain", "link", "taper", "taper"])
    counts, size = draw_counts(rng, 2, 0, 8)
    if kind in ("chain", "link", "taper"):
        pitch, size = rng.integers(2, 4), rng.choice([2, 3])
        counts = {"chain": (pitch * rng.integers(3, 5), 6), "link": (pitch, rng.integers(7, 12))}.get(
            kind, (rng.integers(10, 14 if size == 3 else 25), rng.integers(5, 7))
        )
    host = draw_cell(rng, 2, size)
    cells, defect = tile_cell(host, counts), perturb_cell(rng, host)
    guide = tile_cell(host, (1, 10))
    guide[0, 0] = defect
    parts = [Part(host, [0, 1]), Part(assemble_cells(guide), [0]), Part(assemble_cells(guide.swapaxes(0, 1)), [1])]
    x, y = counts[0] // 2 + (kind == "ring"), counts[1] // 2 + (kind == "ring")
    if kind == "bend":
        cells[:x, 0] = cells[x, :y] = cells[x:, y - 1] = cells[0, :y] = defect
    elif kind == "ring":
        cells[: x + 1, [0, y]] = cells[[0, x], :y] = defect
    elif kind == "branch":
        cells[:, 0] = cells[0, :y] = cells[:x, y] = cells[x, y:] = defect
    elif kind == "taper":
        cells[:, 0] = defect
        profile = np.maximum(1 - (np.abs(np.arange(counts[0]) - x) / rng.uniform(1, 4)) ** rng.choice([1, 2, 8]), 0)
        cells[:, : rng.choice([1, counts[1]])] *= (1 + rng.choice([-1, 1]) * rng.uniform(0.03, 0.25) * profile)[
            :, None, None, None
        ]
        parts.pop()
    else:
        cells[::pitch, 0] = defect
        link = tile_cell(host, (pitch, 9))
        link[0, 0] = defect
        parts[:] = [Part(np.tile(host, (pitch, 1)), [0, 1]), Part(assemble_cells(link), [0])]
    return Scene(draw_wave(rng, 2, size), assemble_cells(cells), [0, 1], parts)


def draw_taper(rng: Generator, dimension: int, radii: tuple[float, float] = (0.15, 0.46)) -> Scene:
    """A mirror whose cells change gradually towards the middle: in their filling or, along a chain, their period."""
    counts, size = draw_counts(rng, dimension, 0, 16 if dimension == 1 else 8)
    host = draw_cell(rng, dimension, size)
    offsets = np.meshgrid(*(np.arange(n) - (n - rng.integers(2)) / 2 for n in counts), indexing="ij")
    radius = np.sqrt(sum(offset**2 for offset in offsets)) / (min(counts) * rng.uniform(*radii))
    profile = np.maximum(1 - radius, 0) ** rng.choice([1, 2]) if rng.random() < 0.5 else np.maximum(1 - radius**2, 0)
    scale = 1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.45) * profile
    epsilon = assemble_cells(host.min() + np.multiply.outer(scale, host - host.min()))
    if dimension == 1 and rng.random() < 0.6:
        walls = np.r_[0, np.cumsum(np.repeat(np.sqrt(scale), size))]
        epsilon = np.diff(
            np.interp(np.arange(int(walls[-1]) + 1), walls, np.r_[0, np.cumsum(np.tile(host, counts) * np.diff(walls))])
        )
    axes = list(range(dimension))
    return Scene(draw_wave(rng, dimension, size), epsilon, axes, [Part(host, axes)])


def draw_slab(rng: Generator) -> Scene:
    """A beam or a membrane with padding, below whose light line the pattern guides the wave."""
    kind = rng.choice(["beam", "beam", "guide", "cavity"])
    size, height = (4, 10) if kind == "beam" else (2, 8)
    counts = {"beam": (rng.integers(8, 16),), "guide": (1, rng.integers(7, 14)), "cavity": (rng.integers(4, 6), 4)}[
        kind
    ]
    host = draw_cell(rng, len(counts), size)
    host = host / host.max() * rng.uniform(9, 14) + 1
    cells, long_axes = tile_cell(host, counts), [axis for axis, count in enumerate(counts) if count > 1]
    add_point(rng, cells, host, long_axes, is_central=True)
    layers = np.arange(height) < rng.integers(1, 3)

    def extrude(pattern: np.ndarray) -> np.ndarray:
        return 1 + np.multiply.outer(pattern - 1, layers)

    return Scene(
        Wave(size),
        extrude(assemble_cells(cells)),
        long_axes,
        [Part(extrude(host), long_axes)],
        padding_axis=len(counts),
    )


def draw_graded_beam(rng: Generator) -> Scene:
    """A beam with padding whose cells change along a parabola, with a short mirror or none."""
    count, size, height = int(rng.integers(12, 27)), 3, 7
    host = np.array([1, 1, rng.uniform(0.1, 0.35)]) * rng.uniform(8, 13) + 1
    profile = np.maximum(1 - (np.linspace(-1, 1, count) / rng.uniform(0.7, 1.05)) ** 2, 0)
    cells = 1 + np.multiply.outer(1 - rng.uniform(0.15, 0.4) * profile, host - 1)
    layers = np.arange(height) < rng.integers(1, 3)
    beam, mirror = (1 + np.multiply.outer(pattern - 1, layers) for pattern in (cells.ravel(), host))
    return Scene(Wave(size), beam, [0], [Part(mirror, [0])], padding_axis=1)


def use_gradient_density(scene: Scene) -> Scene:
    return replace(scene, wave=replace(scene.wave, has_gradient_density=True))


def draw_cladding(rng: Generator) -> Scene:
    """One or more cores in a cladding, on a film or a substrate now and then."""
    shape = tuple(rng.integers(14, 25, 2)) if rng.random() < 0.7 else (rng.integers(40, 160),)
    cladding = rng.choice([1, 2.1])
    core = cladding * np.exp(rng.uniform(np.log(1.3), np.log(8)))
    epsilon = np.full(shape, cladding)
    extents = [max(1, round(n * rng.uniform(0.06, 0.28))) for n in shape]
    if rng.random() < 0.3:
        epsilon[..., -shape[-1] // 3 :] = rng.uniform(cladding, (cladding + core) / 2)
    if len(shape) == 2 and rng.random() < 0.3:
        epsilon[:, : max(1, extents[1] // 2)] = core
    for start in range(rng.choice([1, 1, 2])):
        start *= extents[0] + rng.integers(1, 4)
        epsilon[(slice(start, start + extents[0]), *map(slice, extents[1:]))] = core
    size = max(min(shape) // 6, 2)
    beta = rng.uniform(0.2, 0.9) * size / np.mean(extents) * np.sqrt(core / (core - cladding))
    return Scene(Wave(size, 1, beta), epsilon, list(range(len(shape))), band_count=rng.integers(3, 22))


def draw_host_free(rng: Generator, dimension: int, short_count: int = 0) -> Scene:
    """Strong disorder, a quasiperiodic modulation, a chirp or a moiré pattern."""
    counts, size = draw_counts(rng, dimension, short_count, {1: 14, 2: 5, 3: 4}[dimension - short_count])
    if dimension == 1:
        counts = (int(rng.integers(16, 520 // size)),)
    host, long_axes = draw_cell(rng, dimension, size), list(range(short_count, dimension))
    positions = np.meshgrid(*(np.arange(n) / n for n in counts), indexing="ij")
    kind = rng.choice(["random", "random", "positions", "waves", "smooth"])
    harmonics = [1 if kind == "smooth" else round(n * rng.choice([0.382, 0.618, 0.29])) for n in counts]
    modulation = sum(np.cos(2 * np.pi * (h * u + rng.random())) for h, u in zip(harmonics, positions, strict=True))
    if kind in ("random", "positions"):
        modulation = rng.uniform(-1.5, 1.5, counts)
    elif kind == "smooth" and dimension == 1 and rng.random() < 0.4:
        modulation = 2 * positions[0] - 1
    cells = host.min() + np.multiply.outer(np.exp(modulation * rng.uniform(0.08, 0.7)), host - host.min())
    if kind == "positions":
        for index in np.ndindex(counts):
            cells[index] = np.roll(cells[index], rng.integers(0, size // 2 + 1, dimension), range(dimension))
    return Scene(draw_wave(rng, dimension, size), assemble_cells(cells), long_axes)


def draw_moire(rng: Generator) -> Scene:
    """Two twisted lattices or a quasicrystal's approximant: a sum of plane waves of about one wavelength."""
    count, size = [(6, 4), (7, 3), (8, 3), (9, 3)][rng.integers(4)]
    angles = np.arange(rng.integers(4, 7)) * np.pi
    angles = (
        angles / len(angles) if rng.random() < 0.5 else np.add.outer([0, np.pi / 2], rng.uniform(0, 0.8, 2)).ravel()
    )
    harmonics = np.rint(count * np.c_[np.cos(angles), np.sin(angles)])
    positions = np.moveaxis(np.indices((count * size,) * 2), 0, -1) / (count * size)
    waves = np.cos(2 * np.pi * (positions @ harmonics.T + rng.choice([0, 1]) * rng.random(len(angles)))).sum(axis=-1)
    level = np.quantile(waves, rng.uniform(0.5, 0.88))
    pattern = ((waves - level) / (waves.max() - level) * rng.choice([1, 2, 10])).clip(0, 1)
    return Scene(Wave(size, has_gradient_density=rng.random() < 0.2), 1 + rng.uniform(5, 16) * pattern, [0, 1])


def draw_small_cavity(rng: Generator, dimension: int, count: int) -> Scene:
    """One odd cell in a supercell as small as those of a first trial, or of density-functional theory."""
    host, axes = (
        draw_cell(rng, dimension, (3 if count == 2 else 2) if dimension == 3 else rng.integers(3, 6)),
        list(range(dimension)),
    )
    cells = tile_cell(host, (count,) * dimension)
    add_point(rng, cells, host, axes, is_central=True)
    return Scene(draw_wave(rng, dimension, len(host)), assemble_cells(cells), axes, [Part(host, axes)])


def draw_fibre(rng: Generator) -> Scene:
    """A solid core among holes, or a denser row, which guides by total internal reflection, however weakly."""
    size, dimension = 3, rng.choice([1, 2, 2])
    host, axes = np.full((size,) * dimension, rng.uniform(2, 6)), list(range(dimension))
    host[(slice(rng.integers(1, 3)),) * dimension] = rng.uniform(1, 0.9 * host.max())
    cells = tile_cell(host, (rng.integers(4, 8) if dimension == 2 else rng.integers(6, 20),) * dimension)
    cells[(0,) * dimension] = host.max()
    wave = Wave(size, 1, np.exp(rng.uniform(np.log(0.2), np.log(2.5))), dimension == 2 and rng.random() < 0.7)
    return Scene(wave, assemble_cells(cells), axes, [Part(host, axes)], rng.integers(1, 14), binds_ground_state=True)


FAMILIES: dict[str, tuple[int, Callable[[Generator], Scene]]] = {  # The relative count and the generator of each.
    "stack": (8, lambda rng: draw_defect_crystal(rng, 1)),
    "guide": (10, lambda rng: draw_defect_crystal(rng, 2, 1)),
    "crystal-2d": (26, lambda rng: draw_defect_crystal(rng, 2)),
    "crystal-3d": (7, lambda rng: draw_defect_crystal(rng, 3)),
    "small-3d": (5, lambda rng: draw_small_cavity(rng, 3, rng.choice([3, 3, 4]))),
    "small-2d": (9, lambda rng: draw_small_cavity(rng, 2, rng.choice([3, 3, 4]))),
    "small-pair": (5, lambda rng: draw_small_cavity(rng, rng.choice([2, 3, 3]), 2)),
    "fibre": (4, draw_fibre),
    "guide-3d": (3, lambda rng: draw_defect_crystal(rng, 3, rng.integers(1, 3))),
    "tiled-guide": (8, draw_tiled_guide),
    "junction": (4, lambda rng: draw_wall(rng, 1, 0)),
    "wall": (9, lambda rng: draw_wall(rng, 2, 1)),
    "wall-2d": (4, lambda rng: draw_wall(rng, 2, 0)),
    "circuit": (7, draw_circuit),
    "taper": (12, lambda rng: draw_taper(rng, rng.choice([1, 1, 1, 1, 1, 2]))),
    "slab": (9, draw_slab),
    "cladding": (5, draw_cladding),
    "host-free-1d": (6, lambda rng: draw_host_free(rng, *[(1, 0), (1, 0), (2, 1)][rng.integers(3)])),
    "side-coupled": (7, draw_side_coupled),
    "moire": (5, draw_moire),
    "short-mirror": (6, lambda rng: draw_taper(rng, 1, (0.42, 0.53))),
    "graded-beam": (3, draw_graded_beam),
    "small-gradient": (7, lambda rng: use_gradient_density(draw_small_cavity(rng, 2, rng.choice([2, 3, 3, 3, 4])))),
    "crystal-gradient": (5, lambda rng: use_gradient_density(draw_defect_crystal(rng, 2))),
    "guide-gradient": (4, lambda rng: use_gradient_density(draw_defect_crystal(rng, 2, 1))),
    "tiled-gradient": (5, lambda rng: use_gradient_density(draw_tiled_guide(rng))),
    "host-free-2d": (4, lambda rng: draw_host_free(rng, rng.choice([2, 2, 2, 2, 3]))),
}
