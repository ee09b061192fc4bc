"""Parse MPB's standard output, which holds the k-vectors and the complete band structure."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from confclass.core import limits
from confclass.core.grid import Array
from confclass.core.states import KPoint
from confclass.readers.base import read_head
from confclass.readers.listing import get_snapshot

SOLVE_START = re.compile(rb"Computing \d+ bands with")
DATA_LINE = re.compile(rb"(freqs|velocity|[yz]parity):, (\d+), ([^\n]*)\n")
PARITY = re.compile(rb"(?:te|tm|zeven|zodd)?(?:yeven|yodd)?$")
PARAMETER = re.compile(rb"command-line param: ([^=\n]+)=([^\r\n]*)")
GRID_SIZE = re.compile(rb"Grid size is (\d+) x (\d+) x (\d+)")
LATTICE = re.compile(rb"Lattice vectors:" + rb"[^(]*\(([^,]+), ([^,]+), ([^)]+)\)" * 3)
GEOMETRY = re.compile(rb"Geometric objects:\r?\n((?:     [^\n]*\n)+)Geometric object tree")
MEAN_EPSILON = re.compile(rb"epsilon: \S+ mean ([\d.]+(?:e[-+]\d+)?),")
K_POINT_COUNT = re.compile(rb"\n(\d+) k-points")
OUTPUT_FILE = re.compile(rb"Outputting ([^\n]*?)(?:\.h5)?\.\.\.[ \t\r]*\n")
# The groups are prefix, kind, k, band, component and parity. A prefix may end in any letter, so the shortest one
# wins, and the kinds that are not energies must match too.
FILE_NAME = re.compile(
    r"(.*?)(tot\.rpwr|[dbhr]pwr|flux\.v|[edhbvcC])\.k(\d{1,9})\.b(\d{1,9})(\.[xyz])?"
    r"(?:\.((?:te|tm|zeven|zodd)?(?:yeven|yodd)?))?\.h5",
    re.DOTALL,
)
MATERIAL_NAME = re.compile(r"(.*?)(?:epsilon|mu)\.h5")
NON_LOG_NAME = re.compile(r".*\.(?:csv|ctl|py|sh|np[yz]|png|pdf|gz|zip|tar|vtk|json)", re.DOTALL)
LOG_NAME = re.compile(r".*\.(?:out|log|o\d+)(?:\.(?:gz|bz2|xz|zst))?", re.DOTALL)
FREQUENCY_TOLERANCE = 2e-5  # Relative. MPB prints six digits.
PROBE_BYTES = 2**20  # A log is recognised by this much of its start.
MAX_CANDIDATE_COUNT = 8  # A frequency that more logged states share identifies no solve.
type KPointKey = tuple[str, int]  # Parity and k index.


@dataclass(eq=False)
class Solve:
    """The output of one `run` call. A value that the log lacks is empty or zero."""

    log_name: str
    mtime_ns: int  # Of the log.
    shape: tuple[int, ...] = ()
    lattice: list[list[float]] = field(default_factory=list)
    reciprocal_basis: Array | None = None  # Cartesian rows, in units of 2π/a.
    geometry_hash: int = 0
    mean_epsilon: float = 0.0
    k_point_count: int = 0  # The length of the k-point list, even if this job solved only a part.
    is_magnetic: bool = False
    is_finished: bool = False
    parameters: dict[str, str] = field(default_factory=dict)
    k_points: dict[KPointKey, KPoint] = field(default_factory=dict)
    output_files: set[bytes] = field(default_factory=set)

    @property
    def is_partial(self) -> bool:
        """Whether the job was given only some of the k-points, as by mpb-split."""
        has_fewer_k_points = self.is_finished and len(self.k_points) < self.k_point_count
        return has_fewer_k_points or self.parameters.get("k-split-num", "1") != "1"

    def has_same_structure(self, other: Solve) -> bool:
        """Return whether the two solves agree in each property of the structure that both logs hold."""
        pairs = (
            (self.shape, other.shape),
            (self.lattice, other.lattice),
            (self.geometry_hash, other.geometry_hash),
            (self.mean_epsilon, other.mean_epsilon),
        )
        return all(first == second for first, second in pairs if first and second)

    def match_frequencies(self, key: KPointKey, bands: Array, freqs: Array) -> Array:
        """Return a mask of the `bands`, numbered from 1, whose logged frequencies at `key` equal `freqs`."""
        logged_freqs = np.r_[self.k_points[key].freqs if key in self.k_points else (), np.nan]
        return is_same_frequency(logged_freqs[np.minimum(bands, len(logged_freqs)) - 1], freqs)


def is_same_frequency(freqs: Array | float, reference: Array | float) -> Array:
    """Return whether two printed frequencies can be of one state."""
    return np.asarray(np.abs(freqs - reference) <= FREQUENCY_TOLERANCE * reference)


def add_cartesian_vectors(k_point: KPoint, reciprocal_basis: Array | None) -> KPoint:
    """Return `k_point` with its `cartesian_vectors`, unless it has them or the (3, 3) `reciprocal_basis` is None."""
    if k_point.cartesian_vectors or reciprocal_basis is None:
        return k_point
    vectors = np.array(k_point.band_vectors or [k_point.vector]) @ reciprocal_basis
    return msgspec.structs.replace(k_point, cartesian_vectors=tuple(map(tuple, vectors.tolist())))


def read_log(path: Path) -> list[Solve]:
    """Return the solves in the log `path`, in order."""
    status = path.stat()
    limits.check_limit(status.st_size, limits.MAX_TEXT_BYTES, f"bytes in {path}")
    sections, solves = SOLVE_START.split(path.read_bytes()), list[Solve]()
    if len(sections) == 1:  # Only a running solver leaves an incomplete last line, and its log has a header.
        sections[0] += b"\n"
    for previous_section, section in zip([b"", *sections], sections, strict=False):
        solve = _parse_header(section, Solve(path.name, status.st_mtime_ns))
        for name, value in PARAMETER.findall(previous_section or section):
            solve.parameters[name.decode(errors="replace")] = value.decode(errors="replace")
        if not solve.parameters and solves and solve.has_same_structure(solves[-1]):  # A script's next `run` call.
            solve.parameters = solves[-1].parameters
        solves += [part for part in _parse_data_lines(section, solve) if part.k_points or part.output_files]
    return solves


def _parse_header(section: bytes, solve: Solve) -> Solve:
    if match := GRID_SIZE.search(section):
        solve.shape = tuple(map(int, match.groups()))
    with suppress(ValueError):  # The output of another process is interleaved with these lines.
        if match := LATTICE.search(section):
            solve.lattice = np.reshape([float(value) for value in match.groups()], (3, 3)).tolist()
            solve.reciprocal_basis = np.linalg.inv(solve.lattice).T
        if match := MEAN_EPSILON.search(section):
            solve.mean_epsilon = float(match[1])
    if match := GEOMETRY.search(section):
        solve.geometry_hash = hash(match[1])
    if match := K_POINT_COUNT.search(section):
        solve.k_point_count = int(match[1])
    solve.is_magnetic = b"Initializing mu function" in section
    solve.is_finished = b"total elapsed time for run" in section
    solve.output_files = {path.rpartition(b"/")[2] + b".h5" for path in OUTPUT_FILE.findall(section)}
    return solve


def _parse_data_lines(section: bytes, solve: Solve) -> list[Solve]:
    """Fill `solve.k_points`. A repeated k index starts another solve, as in a log reduced to its `freqs:` lines."""
    solves = [solve]
    for match in DATA_LINE.finditer(section):
        parity = PARITY.search(section[max(0, match.start() - 10) : match.start()])
        key = parity[0].decode() if parity else "", int(match[2])
        if match[1] == b"freqs" and key in solves[-1].k_points:
            solves.append(replace(solve, k_points={}))
        with suppress(ValueError):  # The output of another process is interleaved with the line.
            _add_data_line(solves[-1], key, match[1].decode(), match[3])
    return solves


def _add_data_line(solve: Solve, key: KPointKey, line_type: str, text: bytes) -> None:
    """A `freqs` line creates a k-point, to which the `velocity` and parity lines after it add."""
    values = tuple(map(float, re.findall(rb"[^\s,#()<>]+", text.replace(b"Vector3", b""))))
    if not np.isfinite(values).all():
        return
    k_point = solve.k_points.get(key)
    if line_type == "freqs":
        if len(values) > 4:
            k_point = KPoint(*key, values[:3], values[4:])
            solve.k_points[key] = add_cartesian_vectors(k_point, solve.reciprocal_basis)
    elif k_point and line_type == "velocity":
        velocities = tuple(map(tuple, np.reshape(values, (-1, 3)).tolist()))
        solve.k_points[key] = msgspec.structs.replace(k_point, velocities=velocities)
    elif k_point:
        parities = k_point.mirror_parities | {line_type[0]: values}
        solve.k_points[key] = msgspec.structs.replace(k_point, mirror_parities=parities)


def is_log(path: Path) -> bool:
    """Return whether the file `path` is an MPB log, by its content."""
    head = b"" if NON_LOG_NAME.fullmatch(path.name) else read_head(path, PROBE_BYTES)
    return b"freqs:, " in head or bool(SOLVE_START.search(head))


class LogIndex:
    """The solves in all logs of a directory, indexed so that each run examines only those that can concern it."""

    def __init__(self, directory: Path, timestamp_ns: int) -> None:
        snapshot = get_snapshot(directory, timestamp_ns)
        self.unusable_files: dict[str, str] = {}  # The cause, by name of each file that may be a log.
        solves = []
        for name in (name for name in snapshot.names if not name.endswith(".h5")):
            file_solves = read_log(directory / name) if is_log(directory / name) else []
            if not (NON_LOG_NAME.fullmatch(name) or os.access(directory / name, os.R_OK)):
                self.unusable_files[name] = "a broken link, or no permission to read it"
            elif LOG_NAME.fullmatch(name) and not any(solve.k_points for solve in file_solves):
                self.unusable_files[name] = "no `freqs:` lines in plain UTF-8 text"
            solves += file_solves
        self._solves = sorted(solves, key=lambda solve: solve.mtime_ns)
        self._indices_by_prefix = defaultdict[str, list[int]](list)
        # A solve that names no existing file, as in a reduced log, can match any prefix and is found by frequency.
        entries = [np.empty((0, 4))]
        for index, solve in enumerate(self._solves):
            names = list(map(os.fsdecode, solve.output_files))
            existing_names = [name for name in names if name in snapshot.file_stats]
            first_name = min(existing_names or names, default="")
            match = FILE_NAME.fullmatch(first_name) or MATERIAL_NAME.fullmatch(first_name)
            if match:
                self._indices_by_prefix[match[1]].append(index)
            if not (match and existing_names):
                for k_point in solve.k_points.values():
                    bands = np.arange(1, len(k_point.freqs) + 1)
                    entries.append(np.column_stack(np.broadcast_arrays(k_point.freqs, k_point.k, bands, index)))
        table = np.concatenate(entries)
        self._freqs, self._ks, self._bands, self._solve_indices = table[table[:, 0].argsort()].T.copy()

    def find_solves(self, prefix: str, ks: Array, bands: Array, freqs: Array) -> list[Solve]:
        """Return the solves that may have written the files of `prefix`, the latest last.

        `ks`, `bands` and `freqs` have shape (state_count,) and describe those files; a frequency may be NaN.
        """
        indices, matched_ks = set(self._indices_by_prefix.get(prefix, ())), set()
        starts = np.searchsorted(self._freqs, freqs * (1 - FREQUENCY_TOLERANCE))
        counts = np.searchsorted(self._freqs, freqs * (1 + FREQUENCY_TOLERANCE), "right") - starts
        is_informative = (freqs > 0) | ~np.any(freqs > 0)  # Every solve at k = 0 has the frequency 0.
        # A band that a sweep does not shift is in every log. Matching it too would take quadratic time.
        for row in sorted(np.flatnonzero((counts > 0) & is_informative).tolist(), key=counts.__getitem__):
            if counts[row] <= MAX_CANDIDATE_COUNT or ks[row] not in matched_ks:
                window = slice(starts[row], starts[row] + counts[row])
                is_same_state = (self._ks[window] == ks[row]) & (self._bands[window] == bands[row])
                indices.update(self._solve_indices[window][is_same_state].astype(int).tolist())
                if is_same_state.any():
                    matched_ks.add(ks[row])
        return [self._solves[index] for index in sorted(indices)]


get_log_index = lru_cache(2)(LogIndex)
