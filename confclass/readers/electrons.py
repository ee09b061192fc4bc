"""Electron densities and orbitals in Gaussian cube and VASP PARCHG files. Lengths are converted to ångström.

ASE reads the structure in a PARCHG file. Its cube reader rejects ångström units and several orbitals, so cubes are
parsed here, after Paul Bourke's description of the format (paulbourke.net/dataformats/cube).
"""

import mmap
import re
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from confclass.core import limits
from confclass.core.errors import ConfclassError, ForeignSolveError
from confclass.core.grid import Array, Grid, format_sizes, get_grid_positions, wrap_offset
from confclass.core.medium import Medium
from confclass.core.options import ArrayOptions
from confclass.readers import base
from confclass.readers.base import Density, Query, Reader, ReaderFormat, Source, State, validate_shape
from confclass.readers.listing import DirectorySnapshot
from confclass.readers.units import BOHR_ANGSTROM, create_units

PARCHG_NAME = re.compile(r"PARCHG(?:\.(\d+|ALLB)\.(\d+|ALLK))?")
PARCHG_BLOCK_HEADER = re.compile(rb"\n[ \t\r]*(\n *\d+ +\d+ +\d+[ \r]*\n)")  # The grid's shape, after a blank line.
SPIN_SIGNS = {"up": 1, "down": -1}  # The two blocks of a PARCHG file hold up + down, and up − down.
CUBE_SUFFIXES = (".cube", ".cub")
# How Quantum ESPRESSO's pp.x and CP2K name a state in a cube's comments, and pp.x in its file name.
ESPRESSO_STATE = re.compile(r"k_point +(\d+), band +(\d+)|_K(\d+)_B(\d+)")
CP2K_STATE = re.compile(r"(WAVEFUNCTION|DENSITY) +(\d+) +spin +(\d)")
ORBITAL_COMMENT = re.compile(r"orbital|wave ?function|psi", re.IGNORECASE)
PARCHG_MAX_NEGATIVE_FRACTION = 0.5  # Of the charge. A pseudo-density is negative at the cores.
NORM_TOLERANCE = 0.05
BYTES_PER_VALUE = 13
MAX_LINE_BYTES = 2**16
MIN_ATOM_WIDTH = 0.5  # The standard deviation of an atom's Gaussian in the medium, in Å.


class Cell(NamedTuple):
    """The grid and the atoms of one file."""

    shape: tuple[int, ...]  # Three lengths, of which some may be 1.
    lattice_vectors: Array  # Shape (3, 3).
    origin: Array  # The position of the first grid point.
    atomic_numbers: Array
    positions: Array  # Shape (atom_count, 3).


class CubeHeader(NamedTuple):
    cell: Cell
    comment: str
    orbital_ids: tuple[int, ...]  # Empty unless the atom count is negative.
    value_count: int  # Per voxel.
    stored_shape: tuple[int, ...]  # With the repeated end points of castep2cube.
    voxel_volume: float  # In the file's unit.
    byte_count: int

    @property
    def state_count(self) -> int:
        """Gaussian's four values of a gradient cube are one density and its derivatives."""
        return 1 if self.value_count == 4 and "gradient" in self.comment.lower() else self.value_count


def find_runs(snapshot: DirectorySnapshot, query: Query) -> list[Source]:
    """Return at most one run. Cube files that do not name their states are numbered in the order of their names."""
    directory = snapshot.directory
    cubes = base.select_file_series([name for name in snapshot.names if name.endswith(CUBE_SUFFIXES)], query)
    charges = base.select_file_series(list(filter(PARCHG_NAME.fullmatch, snapshot.find_names("PARCHG"))), query)
    if not (query.label or any(map(query.is_requested, cubes + charges))):
        return []
    newest_file = max(cubes + charges, key=lambda name: snapshot.file_stats[name][1], default=None)
    source = Source(directory, "electrons", ElectronReader(directory, newest_file, query.arrays))
    if cubes:
        _add_cube_states(source, cubes, query)
    for name in charges:
        # ALLB is a sum over bands, and ALLK over k-points.
        band, k = (int(text) if text.isdecimal() else 1 for text in PARCHG_NAME.findall(name)[0])
        source.states += [State(spin, k, band, (name,), spin) for spin in _detect_spins(directory / name)]
    if (cubes and charges) or len({state.key for state in source.states}) < len(source.states):
        names = ", ".join(cubes + charges)
        raise ConfclassError(f"{directory}: two files for one state among {names}; keep one kind of file")
    source.requested_keys = query.select_keys(source.states)
    return [source]


def _add_cube_states(source: Source, names: list[str], query: Query) -> None:
    """Add the states in the cube files `names`. `State.kind` is the index among the values of a voxel."""
    kinds_by_file, named_states, unnamed_files = {}, [], []
    for name in names:
        kinds_by_file[name] = [""]
        try:
            header = _read_cube_header(source.directory / name)
        except ConfclassError, OSError:
            source.errors.append(f"{name}: its cube header is missing, truncated or malformed")
            continue
        kinds_by_file[name] = [str(index or "") for index in range(header.state_count)]
        keys = _identify_cube_states(header, name)
        named_states += [State(*key, (name,), kind) for key, kind in zip(keys, kinds_by_file[name], strict=False)]
        if not keys:
            unnamed_files.append(name)
    if all(state.parity != "down" for state in named_states):
        named_states = [state._replace(parity="") for state in named_states]
    if named_states and not unnamed_files and len({state.key for state in named_states}) == len(named_states):
        source.states = named_states
        return
    if named_states:
        cause = f"{unnamed_files[0]} names no band" if unnamed_files else "two cube files name the same band"
        source.notes.append(f"{cause}, so the bands are numbered from 1 in the order of the files")
    source.states, source.numbered, source.errors = base.number_states(kinds_by_file, query), True, []


def _identify_cube_states(header: CubeHeader, name: str) -> list[tuple[str, int, int]]:
    """Return the parity, k and band of each state in a cube file; an empty list if the file does not say."""
    keys = [("", 1, orbital_id) for orbital_id in header.orbital_ids]
    if not keys and header.state_count == 1:
        if match := CP2K_STATE.search(header.comment):
            keys = [("down" if match[3] == "2" else "up", 1, int(match[2]))]
        elif match := ESPRESSO_STATE.search(f"{header.comment} {name}"):
            keys = [("", int(match[1] or match[3]), int(match[2] or match[4]))]
    return keys if all(1 <= number < 2**31 for key in keys for number in key[1:]) else []


def _read_cube_header(path: Path) -> CubeHeader:
    def read_numbers(min_count: int) -> list[float]:
        numbers = list(map(float, stream.readline(MAX_LINE_BYTES).split()))
        if len(numbers) < min_count or not all(map(isfinite, numbers)):
            raise ValueError(f"a line has {len(numbers)} numbers where {min_count} are expected")
        return numbers

    with path.open("rb") as stream:
        comment = b"".join(stream.readline(MAX_LINE_BYTES) for _ in range(2)).decode(errors="replace")
        try:
            atom_count, *origin_line = read_numbers(4)
            axis_lines = np.array([read_numbers(4)[:4] for _ in range(3)])
            atoms = np.reshape([read_numbers(5)[:5] for _ in range(abs(int(atom_count)))], (-1, 5))
            id_fields = read_numbers(1) if atom_count < 0 else [0]
            while len(id_fields) <= id_fields[0]:
                id_fields += read_numbers(1)
        except ValueError as error:
            raise ConfclassError(f"its cube header is missing, truncated or malformed ({error})") from error
        byte_count = stream.tell()
    orbital_ids = tuple(map(int, id_fields[1:]))
    value_count = len(orbital_ids) or int((*origin_line, 1)[3]) or 1
    # A negative voxel count means ångström, and a positive one bohr.
    scale = 1.0 if axis_lines[0, 0] < 0 else BOHR_ANGSTROM
    stored_shape = tuple(abs(int(count)) for count in axis_lines[:, 0])
    shape = tuple(count - ("castep2cube" in comment) for count in stored_shape)
    validate_shape(shape)
    volume = abs(np.linalg.det(axis_lines[:, 1:]))
    if not volume or not 1 <= value_count <= limits.MAX_GRID_POINTS // prod(stored_shape):
        raise ConfclassError(f"its cube header gives a voxel of volume {volume:g} with NVAL = {value_count} values")
    lattice_vectors, origin = scale * np.c_[list(shape)] * axis_lines[:, 1:], scale * np.array(origin_line[:3])
    cell = Cell(shape, lattice_vectors, origin, atoms[:, 0], scale * atoms[:, 2:])
    return CubeHeader(cell, comment, orbital_ids, value_count, stored_shape, volume, byte_count)


def _read_bytes(path: Path) -> bytes:
    limits.check_limit(path.stat().st_size, BYTES_PER_VALUE * limits.MAX_GRID_POINTS, "bytes")
    return path.read_bytes()


def _parse_values(text: bytes) -> Array:
    """Return the numbers in `text`, as Fortran writes them, without a last one that is cut short."""
    try:
        values = np.fromstring(text, sep=" ")
    except ValueError:
        try:  # Fortran omits the E of a three-digit exponent, and the space before a minus that fills its field.
            text = re.sub(rb"(?<=\d)-(?=\d?\.)", b" -", re.sub(rb"(?<=\d)(?=[-+]\d{3}(?![\d.]))", b"E", text))
            values = np.fromstring(text.replace(b"D", b"E"), sep=" ")
        except ValueError as error:
            raise ConfclassError("the file is truncated, or one of its values is not a number") from error
    tail = text[-100:].lower()
    widths = [len(number.lstrip(b"-")) for number in tail.split()[-3:]]
    is_cut = b"e" in tail and not tail[-1:].isspace() and len(widths) == 3 and widths[0] == widths[1] > widths[2]
    return values[:-1] if is_cut else values


def _read_cube(path: Path) -> tuple[CubeHeader, Array]:
    """Return the header, and the values with shape (*grid, value_count)."""
    header = _read_cube_header(path)
    values = _parse_values(_read_bytes(path)[header.byte_count :])
    if values.size != (expected_count := prod(header.stored_shape) * header.value_count):
        raise ConfclassError(
            f"it holds {values.size} values, but its header announces {expected_count}: the file is truncated, or "
            "NVAL is wrong"
        )
    loop_order = re.findall(r"LOOP: ([XYZ])", header.comment.upper())
    axes = ["XYZ".index(letter) for letter in (loop_order if sorted(loop_order) == list("XYZ") else "XYZ")]
    values = values.reshape(*np.take(header.stored_shape, axes), -1).transpose(*np.argsort(axes), 3)
    return header, values[tuple(map(slice, header.cell.shape))]


def _convert_to_density(header: CubeHeader, values: Array, is_amplitude: bool) -> Array:
    """Return the density of one state in a cube: the square of an orbital, or the modulus of a signed density."""
    cp2k_state = CP2K_STATE.search(header.comment)
    if is_amplitude or header.orbital_ids or (cp2k_state and cp2k_state[1] == "WAVEFUNCTION"):
        return values**2
    if "PWScf" in header.comment and ESPRESSO_STATE.search(header.comment):
        return np.abs(values)  # With lsign, pp.x writes |ψ|² sign(ψ).
    # Otherwise the normalisation tells an orbital from a signed density.
    is_density_normalised = abs(np.abs(values).sum() * header.voxel_volume - 1) < NORM_TOLERANCE
    is_orbital_normalised = abs((values**2).sum() * header.voxel_volume - 1) < NORM_TOLERANCE
    density = base.clip_negative_values(values)
    is_signed = density.min() < 0
    if is_orbital_normalised and not is_density_normalised and (is_signed or ORBITAL_COMMENT.search(header.comment)):
        return values**2
    if is_signed and not is_density_normalised:
        raise ConfclassError(
            "it holds negative values, and neither its header nor its norm shows that it is an orbital or a signed "
            "density; if it is an orbital, give `amplitude: true` under `arrays`"
        )
    return np.abs(density)


def _detect_spins(path: Path) -> tuple[str, ...]:
    """Return the parities in a PARCHG file. Two blocks are spin-polarised; of four, the first is the total."""
    with suppress(OSError, ValueError), path.open("rb") as stream:
        text = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        if first_block := PARCHG_BLOCK_HEADER.search(text):
            second_start = text.find(first_block[1], first_block.end())
            if second_start > 0 and text.find(first_block[1], second_start + 1) < 0:
                return tuple(SPIN_SIGNS)
    return ("",)


def _read_parchg_cell(path: Path) -> Cell:
    try:
        from ase.io.vasp import read_vasp_configuration
    except ImportError as error:
        raise ConfclassError('reading it needs ASE: run `pip install ".[ase]"` in the clone') from error
    try:
        with path.open() as stream:
            atoms = read_vasp_configuration(stream)
            nx, ny, nz = map(int, next(line for line in stream if line.strip()).split())
    except (ValueError, LookupError, StopIteration, RuntimeError) as error:
        raise ConfclassError(f"the file is empty, truncated or not in its format ({error})") from error
    return Cell((nx, ny, nz), np.array(atoms.cell), np.zeros(3), atoms.numbers, atoms.positions)


def _read_parchg(path: Path, block_count: int) -> list[Array]:
    """Return the total density and, if `block_count` is 2, the magnetisation density. x varies fastest."""
    shape, text = _read_cell(path).shape, _read_bytes(path)
    validate_shape(shape)
    header = PARCHG_BLOCK_HEADER.search(text)
    sections = text[header.start() :].split(header[1])[1 : block_count + 1] if header else []
    blocks = [_parse_values(section.partition(b"augmentation")[0]) for section in sections]
    if len(blocks) < block_count or any(len(block) < prod(shape) for block in blocks):
        raise ConfclassError(f"it lacks some of the {prod(shape)} values of its grid: the file is truncated")
    return [block[: prod(shape)].reshape(shape, order="F") for block in blocks]


# Each state of a file needs its values, and the cell is needed again to verify the state.
_read_cube_cached, _read_parchg_cached = base.cache_by_file(_read_cube, 1), base.cache_by_file(_read_parchg, 1)
_read_cell = base.cache_by_file(
    lambda path: _read_cube_header(path).cell if path.suffix in CUBE_SUFFIXES else _read_parchg_cell(path), 2
)


@dataclass
class ElectronReader(Reader):
    directory: Path
    medium_file: str | None  # The newest file; each holds the atoms.
    options: ArrayOptions
    medium_cell: Cell | None = None  # Set by `read_medium`.
    optical = False

    def __post_init__(self) -> None:
        self.units = create_units(False, self.options.frequency_unit, "Å", is_energy=True)

    def read_grid(self, state: State) -> Grid:
        cell = _read_cell(self.directory / state.files[0])
        rows = [axis for axis, point_count in enumerate(cell.shape) if point_count > 1]
        axes, lattice = "".join("xyz"[row] for row in rows), tuple(cell.lattice_vectors[rows].tolist())
        offset = tuple(cell.origin) if cell.origin.any() else ()
        return Grid(validate_shape(cell.shape), axes, lattice, origin=-0.5, offset=offset)

    def read_density(self, state: State) -> Density:
        path = self.directory / state.files[0]
        if path.suffix in CUBE_SUFFIXES:
            header, values = _read_cube_cached(path)
            density = _convert_to_density(header, values[..., int(state.kind or 0)], self.options.amplitude)
        else:
            blocks = _read_parchg_cached(path, 2 if state.kind else 1)
            density = (blocks[0] + SPIN_SIGNS[state.kind] * blocks[1]) / 2 if state.kind else blocks[0]
            density = base.clip_negative_values(density, PARCHG_MAX_NEGATIVE_FRACTION)
        return base.split_into_blocks(density, self.frequencies.get(state.key, np.nan))

    def verify_density(self, state: State, grid: Grid, density: Density, mean: float) -> None:
        if self.medium_cell is None:
            return
        cell = _read_cell(self.directory / state.files[0])
        has_same_elements = np.array_equal(cell.atomic_numbers, self.medium_cell.atomic_numbers)
        if not (has_same_elements and np.allclose(cell.positions, self.medium_cell.positions, atol=1e-3)):
            raise ForeignSolveError(f"its atoms are not those of {self.medium_file}: it is from another calculation")

    def read_medium(self, grid: Grid) -> Medium | None:
        """Return 1 plus a Gaussian on each atom, whose height is the rank of its element."""
        if self.medium_file is None:
            return None
        cell = _read_cell(self.directory / self.medium_file)
        if validate_shape(cell.shape) != grid.shape:
            raise ConfclassError(f"its grid is {format_sizes(cell.shape)}, but the other densities' is {grid}")
        self.medium_cell = cell
        if not len(cell.positions):
            return None
        fractions = (cell.positions - cell.origin) @ np.linalg.inv(cell.lattice_vectors) - 0.5
        lengths = np.linalg.norm(cell.lattice_vectors, axis=1) * (np.array(cell.shape) > 1)
        width = max(MIN_ATOM_WIDTH, 1.2 * (lengths / cell.shape).max())
        offsets = [wrap_offset(get_grid_positions(n) - fractions[:, [axis]]) for axis, n in enumerate(cell.shape)]
        along_x, along_y, along_z = (np.exp(-0.5 * (offsets[axis] * lengths[axis] / width) ** 2) for axis in range(3))
        heights = 1.0 + np.unique(cell.atomic_numbers, return_inverse=True)[1]
        layers = [(along_y.T * (heights * weights)) @ along_z for weights in along_x.T]
        return Medium(1 + np.reshape(layers, grid.shape))


OPTIONS = ("arrays.frequencies", "arrays.frequency_unit", "arrays.amplitude")
FORMAT = ReaderFormat("electrons", "cube or PARCHG files", find_runs, OPTIONS)
