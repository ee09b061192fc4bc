"""The reader interface. Code outside this package does not know which solver wrote the files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from confclass.core import limits
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid
from confclass.core.medium import Medium
from confclass.core.options import ArrayOptions, ReadOptions
from confclass.core.run import Units
from confclass.core.states import StateKey
from confclass.readers.listing import DirectorySnapshot, FileStat, read_file_stat
from confclass.readers.solves import SolveValidation, StateFileTable, check_modification_times

BLOCK_VALUE_COUNT = 2**15  # A block of this many float64 values stays in the L2 cache.
ELECTRIC, MAGNETIC, TOTAL = "electric", "magnetic", "total"
TABLE_LABEL_PREFIX = "table:"


class State(NamedTuple):
    """The identity of one state, and the location of its density."""

    parity: str
    k: int
    band: int
    files: tuple[str, ...] = ()  # Names within the run's directory.
    kind: str = ""  # Reader-specific: how to obtain the density from the files.
    electric: State | None = None  # The same state's electric density, if `files` hold another quantity.

    @property
    def key(self) -> StateKey:
        return self[:3]


class Density(NamedTuple):
    """One state's density, in the file's axis order."""

    freq: float  # NaN if unknown.
    shape: tuple[int, ...]  # Without axes of length 1.
    # Yields a C-contiguous float64 block per slice of the first axis. Each is valid until the next is requested.
    iter_blocks: Callable[[Sequence[slice]], Iterator[Array]]
    quality_factor: float = np.nan

    def to_array(self, dtype: type = np.float64) -> Array:
        """Return the whole density, with shape `shape`."""
        values: Array = np.empty(self.shape, dtype)
        step = max(1, BLOCK_VALUE_COUNT // prod(self.shape[1:]))
        row_slices = [slice(start, min(start + step, len(values))) for start in range(0, len(values), step)]
        for rows, block in zip(row_slices, self.iter_blocks(row_slices), strict=True):
            values[rows] = block
        return values


class VectorField(NamedTuple):
    """One electromagnetic field of a state."""

    kind: str  # "e", "d", "h" or "b".
    components: Array  # Shape (3, *grid), complex and Cartesian, with the Bloch phase. Zero where not written.
    k_vector: Array  # Shape (grid dimensions,), in the supercell's reciprocal basis.
    written_axes: str  # The components that the solver wrote, such as "z" or "xyz".


class Reader(ABC):
    """Reads one run. Instances are pickled for worker processes, so they hold no large arrays."""

    directory: Path
    medium_file: str | None
    optical = True  # The wave is light, and the medium is a permittivity.
    units = Units()  # Of the frequencies and lengths. Like `optical`, it is valid once `read_grid` has been called.
    quantity = ELECTRIC  # The energy that the densities describe. Other waves use ELECTRIC.
    solves_states_jointly = False  # One job writes all states, so a new solve invalidates the files that it leaves.
    frequencies: Mapping[StateKey, float] = {}  # User-supplied, for files that hold none.
    cells: Sequence[float] = ()  # User-supplied, for files whose axis order is ambiguous.

    @abstractmethod
    def read_grid(self, state: State) -> Grid:
        """Return the grid of `state`, reading only the file's header where the format allows it."""

    @abstractmethod
    def read_density(self, state: State) -> Density:
        """Return the density of `state`. Raise ConfclassError with the cause if the file is invalid."""

    def read_medium(self, grid: Grid) -> Medium | None:
        """Return the medium in the axis order of `grid`, or None if the run has none."""
        return None

    def has_fields(self) -> bool:
        """Return whether `iter_fields` can yield a field for any state."""
        return False

    def iter_fields(self, state: State, grid: Grid, kinds: str = "hbed") -> Iterator[VectorField]:
        """Yield those of the fields `kinds` that were written for `state`, in that order and on `grid`.

        The default order has the magnetic fields first: they are continuous, and so interpolate best.
        """
        return iter(())

    def get_paths(self, states: Iterable[State]) -> list[str]:
        """Return the paths of the files that hold `states`, each once."""
        directory = f"{self.directory}/"
        return list(dict.fromkeys(directory + name for state in states for name in state.files))

    def verify_density(self, state: State, grid: Grid, density: Density, mean: float) -> None:
        """Raise ConfclassError if `mean`, the density's mean value, shows that it is damaged or of another run."""
        return None

    def validate_solve(self, states: StateFileTable, grid: Grid, medium: Medium | None) -> SolveValidation:
        """Determine which `states` belong to the latest solve, whose grid and medium are `grid` and `medium`."""
        validation = SolveValidation.create_empty(len(states))
        check_modification_times(states, validation)
        return validation


@dataclass(frozen=True)
class Query:
    """What to find in a directory. A stored run, named by `label`, is found even if all its files are deleted."""

    options: ReadOptions
    requested_files: Collection[str] | None = None  # The file names that the user gave; None for all.
    label: str | None = None
    stored_state_counts: Mapping[str, int] = field(default_factory=dict)  # By name of the stored run's files.
    keep_quantity: bool = False  # Use the stored run's quantity, even if another has more files.

    def is_requested(self, name: str) -> bool:
        """Return whether the user asked for the file `name`."""
        return self.requested_files is None or name in self.requested_files

    def select_keys(self, states: Iterable[State]) -> set[StateKey]:
        """Return the keys of the `states` of which the user asked for a file."""
        return {state.key for state in states if any(map(self.is_requested, state.files))}

    @property
    def arrays(self) -> ArrayOptions:
        """The config's `arrays` section, or its defaults."""
        return self.options.arrays or ArrayOptions()


@dataclass
class Source:
    """The files of one run."""

    directory: Path
    label: str  # "<format>" or "<format>:<prefix>"; unique among the runs of `directory`.
    reader: Reader | None = None  # None for a table, and for a stored run that has not been searched for yet.
    states: list[State] = field(default_factory=list)  # All states in the directory.
    requested_keys: set[StateKey] = field(default_factory=set)
    requested_files: Collection[str] | None = None  # As in Query.
    is_only_run: bool = True  # The directory holds no other prefix.
    numbered: bool = False  # The files hold no band numbers, so bands are numbered in file order.
    file_stats: dict[StateKey, FileStat] = field(default_factory=dict)
    fingerprint: str = ""  # Of all files that affect the run.
    errors: list[str] = field(default_factory=list)  # Each starts with a file name within `directory`.
    notes: list[str] = field(default_factory=list)

    def get_requested_states(self) -> list[State]:
        """Return the states in `requested_keys`, sorted by key."""
        states_by_key = {state.key: state for state in self.states}
        return [states_by_key[key] for key in sorted(states_by_key.keys() & self.requested_keys)]

    @property
    def table_name(self) -> str:
        """The file name if the source is a table of Ẽ and Ṽ, and otherwise empty."""
        return self.label.removeprefix(TABLE_LABEL_PREFIX) if self.label.startswith(TABLE_LABEL_PREFIX) else ""


@dataclass(frozen=True)
class ReaderFormat:
    """A file format. A module of this package registers one by defining `FORMAT`.

    Attributes:
        name: The label of its runs, up to the colon.
        description: Names its files in error messages, as in "Meep's denergy files".
        find_runs: Returns its runs in a directory.
        options: The read options that apply: "density", "arrays", or single keys such as "arrays.frequencies".
        is_fallback: It is tried only if no other format finds a run.
        suffixes: Of its data files, which are never parsed as path lists.
        is_log: Returns whether a file is one of the solver's logs.
        compute_fingerprint: Hashes the files that affect the run with a given label. By default, all files do.
    """

    name: str
    description: str
    find_runs: Callable[[DirectorySnapshot, Query], list[Source]]
    options: tuple[str, ...] = ()
    is_fallback: bool = False
    suffixes: tuple[str, ...] = ()
    is_log: Callable[[Path], bool] | None = None
    compute_fingerprint: Callable[[DirectorySnapshot, str], str] | None = None


def number_states(kinds_by_file: Mapping[str, Sequence[str]], query: Query) -> list[State]:
    """Return states with bands numbered from 1 in the natural order of their files.

    `kinds_by_file` has the `State.kind` of each state in each file. Deleted files of a stored run keep their numbers.
    """
    states, first_band = [], 1
    for name in sorted({*kinds_by_file, *query.stored_state_counts}, key=make_natural_sort_key):
        kinds = kinds_by_file.get(name, ())
        states += [State("", 1, band, (name,), kind) for band, kind in enumerate(kinds, first_band)]
        first_band += len(kinds) if name in kinds_by_file else query.stored_state_counts[name]
    return states


def select_file_series(names: Collection[str], query: Query) -> list[str]:
    """Return the `names` that are requested or stored, or that differ from such a name only in their digits."""
    if query.requested_files is None:
        return list(names)
    patterns = {mask_digits(name) for name in (*query.stored_state_counts, *filter(query.is_requested, names))}
    return [name for name in names if mask_digits(name) in patterns]


def mask_digits(name: str) -> str:
    """Replace each number in `name` with 0, so that all files of a series give the same string."""
    return re.sub(r"\d+", "0", name)


def clip_negative_values(data: Array, max_fraction: float = 0.05) -> Array:
    """Set negative values to zero if they sum to under `max_fraction` of the total. Signed fields stay unchanged."""
    return np.maximum(data, 0) if 0 < -data[data < 0].sum() < max_fraction * data.sum() else data


@lru_cache(8)  # Called for every file.
def validate_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return `shape` without its axes of length 1. Raise ConfclassError unless it is a grid of 1 to 3 dimensions."""
    limits.check_limit(prod(shape), limits.MAX_GRID_POINTS, "grid points")
    squeezed_shape = tuple(length for length in shape if length != 1)
    if not 1 <= len(squeezed_shape) <= 3 or 0 in squeezed_shape:
        raise ConfclassError(f"an array of shape {tuple(shape)} is not a density in one, two or three dimensions")
    return squeezed_shape


def split_into_blocks(data: Array, freq: float, quality_factor: float = np.nan) -> Density:
    """Wrap the real array `data`, in memory or memory-mapped, as a Density of frequency `freq`."""
    shape = validate_shape(data.shape)
    if data.dtype.kind not in "fiu":
        raise ConfclassError(f"it holds {data.dtype} values; a density is real, such as |field|²")
    data = data.reshape(shape)
    return Density(
        freq, shape, lambda slices: (np.ascontiguousarray(data[rows], np.float64) for rows in slices), quality_factor
    )


def split_eigenfrequency(value: complex) -> tuple[float, float]:
    """Return f and Q = f / 2γ of the eigenfrequency f + iγ. Q is NaN without loss."""
    return value.real, abs(value.real / (2 * value.imag)) if value.imag else np.nan


def make_natural_sort_key(name: str) -> list[int | str]:
    """Return a sort key that puts "mode9" before "mode10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def cache_by_file[T](function: Callable[..., T], size: int) -> Callable[..., T]:
    """Cache the last `size` results of `function(path, *arguments)` for as long as the file `path` is unchanged."""
    cached = lru_cache(size)(lambda file_stat, *arguments: function(*arguments))
    return lambda path, *arguments: cached(read_file_stat(path.parent, [path.name]), path, *arguments)


def read_head(path: Path, byte_count: int) -> bytes:
    """Return the start of the file `path`; nothing if it is unreadable, or is a pipe or device that could block."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(byte_count)
    return b""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open the UTF-8 file `path`, with universal newlines and without a byte order mark."""
    limits.check_limit(path.stat().st_size, limits.MAX_TEXT_BYTES, f"bytes in {path}")
    try:
        with path.open(encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise ConfclassError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_text(path: Path) -> str:
    """Return the content of the file `path`, as `open_text` decodes it."""
    with open_text(path) as stream:
        return stream.read()
