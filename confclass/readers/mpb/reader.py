"""Read MPB's density, field, epsilon and mu files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from confclass.core.errors import ConfclassError, ForeignSolveError
from confclass.core.grid import Array, Grid
from confclass.core.medium import Medium
from confclass.core.states import SINGLE_FREQUENCY_TOLERANCE, KPoint, split_rows_by_k_point
from confclass.readers.base import Density, Reader, State, VectorField, split_into_blocks
from confclass.readers.hdf5 import Hdf5File, read_by_cached_layout
from confclass.readers.listing import DirectorySnapshot, get_snapshot
from confclass.readers.mpb import datasets
from confclass.readers.mpb.consistency import StructureTest
from confclass.readers.mpb.datasets import read_lattice
from confclass.readers.mpb.log import FILE_NAME, Solve, add_cartesian_vectors, get_log_index, is_same_frequency
from confclass.readers.mpb.solves import EpsilonFile, has_same_epsilon, validate_solve
from confclass.readers.solves import MIN_MEDIUM_DELAY_NS, SolveValidation, StateFileTable

DESCRIPTION = re.compile(r"kpoint (\d+), band (\d+), freq=([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))")
DENSITY_INTEGRALS = {"dpwr": 1.0, "bpwr": 1.0, "hpwr": 1.0, "tot.rpwr": 2.0}
ROUNDING_TOLERANCE = 1e-4  # Of the integral of a density that MPB normalised, even in single precision.
CONVERGENCE_TOLERANCE = 1e-3  # Of the integral of a sum or product of two fields.
MAX_REPORTED_FILES = 3
type FieldFile = tuple[Array, Array, datasets.Components]  # With the lattice and the Bloch wavevector as stored.
_compute_volume = lru_cache(Grid.compute_volume)


@dataclass
class MpbReader(Reader):
    """Reads the files of one prefix."""

    directory: Path
    medium_file: str | None
    mu_file: str | None
    prefix: str
    timestamp_ns: int  # Identifies the directory snapshot.
    solves_states_jointly = True

    def _open_file(self, name: str) -> Hdf5File:
        return Hdf5File(f"{self.directory}/{name}")

    def _get_snapshot(self) -> DirectorySnapshot:
        return get_snapshot(self.directory, self.timestamp_ns)

    def _find_solves(self, ks: Array, bands: Array, freqs: Array) -> list[Solve]:
        return get_log_index(self.directory, self.timestamp_ns).find_solves(self.prefix, ks, bands, freqs)

    def read_grid(self, state: State) -> Grid:
        with self._open_file(state.files[0]) as file:
            freq, is_from_python = _read_description(file, state)
            dataset = "data"
            if state.kind not in DENSITY_INTEGRALS:
                dataset = next((name for name in file.list_datasets() if name.endswith(".r")), "x.r")
            shape, lattice = file.open_dataset(dataset).shape, read_lattice(file)
        bands, freqs = np.array([state.band]), np.array([freq])
        solves = (
            solve
            for solve in reversed(self._find_solves(np.array([state.k]), bands, freqs))
            if solve.lattice and solve.match_frequencies(state[:2], bands, freqs).all()
        )
        return datasets.build_grid(shape, lattice, is_from_python, next(solves, None), self.cells)

    def read_density(self, state: State) -> Density:
        if state.kind in DENSITY_INTEGRALS and (
            content := read_by_cached_layout(f"{self.directory}/{state.files[0]}", "description", "data")
        ):
            return content[1]._replace(freq=_parse_description(content[0], state))
        with self._open_file(state.files[0]) as file:
            freq = _read_description(file, state)[0]
            if state.kind in DENSITY_INTEGRALS:
                file.cache_layout("description", "data")
                return file.read_density("data", freq)
        epsilon_path = self.directory / self.medium_file if self.medium_file else None
        paths = [self.directory / name for name in state.files]
        return split_into_blocks(datasets.compute_energy_density(paths, state.kind, epsilon_path), freq)

    def verify_density(self, state: State, grid: Grid, density: Density, mean: float) -> None:
        # MPB normalises every state, so the file's lattice is read only if the integral is wrong.
        expected_energy = DENSITY_INTEGRALS.get(state.kind, 1.0)
        tolerance = ROUNDING_TOLERANCE if DENSITY_INTEGRALS.get(state.kind) == 1 else CONVERGENCE_TOLERANCE
        if density.freq == 0 or abs(mean * _compute_volume(grid) / expected_energy - 1) < tolerance:
            return
        file_grid = self.read_grid(state)
        if not file_grid.is_same_grid(grid):
            raise ForeignSolveError(
                f"its lattice {file_grid.lattice} is not the run's, {grid.lattice}: it is from another solve"
            )
        with self._open_file(state.files[0]) as file:
            energy = mean * abs(np.linalg.det(read_lattice(file)))
        if abs(energy / expected_energy - 1) < tolerance:
            return
        if state.kind in ("h", "b") and self.mu_file:
            raise ConfclassError("with a mu file, the energy cannot be computed from H or B; use output-bpwr")
        if state.kind in DENSITY_INTEGRALS:
            raise ConfclassError(
                f"it integrates to {energy:.5g}, where MPB's densities give {expected_energy:g}: part of it is lost or "
                "changed; write or copy it again"
            )
        raise ForeignSolveError(
            f"the energy computed from it is {energy:.3f}, not 1: a field component is missing, or epsilon is from "
            "another solve; output the whole field, or use output-dpwr"
        )

    def read_medium(self, grid: Grid) -> Medium | None:
        if self.medium_file is None:
            return None
        with self._open_file(self.medium_file) as file:
            scalar = datasets.read_material(file, grid)
            is_from_python = "description" in file and file.read_text("description")[1]
        permeability = self._read_permeability(grid, self._describe_epsilon(scalar, is_from_python))
        with self._open_file(self.medium_file) as file:
            return Medium.from_components(scalar, datasets.iter_epsilon_components(file, grid), permeability)

    def _describe_epsilon(self, scalar: Array, is_from_python: bool) -> EpsilonFile:
        assert self.medium_file
        mtime_ns = self._get_snapshot().get_file_stat([self.medium_file])[1]
        return EpsilonFile(os.fsencode(self.medium_file), mtime_ns, scalar.mean(), not is_from_python)

    def _find_latest_solve(self, epsilon: EpsilonFile) -> Solve | None:
        """Return the latest solve of this prefix if its log is complete, and agrees with `epsilon` and its files."""
        solves = [solve for solve in self._find_solves(*np.empty((3, 0))) if solve.shape]
        if not (solves and has_same_epsilon(solves[-1], epsilon)):
            return None
        # A later solve without a log may differ in μ alone. It has then overwritten the first state file.
        for match in filter(None, map(FILE_NAME.fullmatch, map(os.fsdecode, sorted(solves[-1].output_files)))):
            state = State(match[6] or "", int(match[3]), int(match[4]))
            with suppress(ConfclassError, OSError), self._open_file(match[0]) as file:
                if freq := _read_description(file, state)[0]:
                    is_logged = solves[-1].match_frequencies(state[:2], np.array(state.band), np.array(freq))
                    return solves[-1] if is_logged else None
        return solves[-1]

    def _read_permeability(self, grid: Grid, epsilon: EpsilonFile) -> Array | None:
        """Return μ: None if it is 1, as for a solve that leaves an earlier mu file, and NaN if it was not written."""
        solve = self._find_latest_solve(epsilon)
        if solve and not solve.is_magnetic:
            return None
        if self.mu_file is None:
            return np.full(grid.shape, np.nan) if solve else None
        mtime_ns = self._get_snapshot().get_file_stat([self.mu_file])[1]
        try:
            if not solve and epsilon.is_written_first and mtime_ns + MIN_MEDIUM_DELAY_NS < epsilon.mtime_ns:
                raise ConfclassError("it is older, so probably left from an earlier solve; remove or `touch` it")
            with self._open_file(self.mu_file) as file:
                return datasets.read_material(file, grid)
        except ConfclassError as error:
            raise ConfclassError(f"cannot be used with {self.mu_file}: {error}") from error

    def has_fields(self) -> bool:
        return any(self._get_snapshot().find_names(f"{self.prefix}{kind}.k") for kind in "hbed")

    def _find_state_files(self, state: State, kind: str) -> list[str]:
        names = self._get_snapshot().find_names(f"{self.prefix}{kind}.k{state.k:02d}.b{state.band:02d}.")
        return [name for name in names if (match := FILE_NAME.fullmatch(name)) and (match[6] or "") == state.parity]

    def _iter_field_files(self, state: State, kinds: str, freq: float) -> Iterator[FieldFile]:
        """Yield the readable files of the fields `kinds`. Those whose frequency is not `freq` are of another solve."""
        for name in (name for kind in kinds for name in self._find_state_files(state, kind)):
            with suppress(ConfclassError, OSError), self._open_file(name) as file:
                if is_same_frequency(_read_description(file, state)[0], freq):
                    yield read_lattice(file), file.read_array("Bloch wavevector"), datasets.read_components(file)

    def iter_fields(self, state: State, grid: Grid, kinds: str = "hbed") -> Iterator[VectorField]:
        for kind in (kind for kind in kinds if self._find_state_files(state, kind)):
            components, k_vector, freq = dict[str, Array](), np.empty(0), np.nan
            with suppress(ConfclassError, OSError), self._open_file(state.files[0]) as file:
                freq = _read_description(file, state)[0]
            for lattice, wavevector, field in self._iter_field_files(state, kind, freq):
                k_vector = wavevector[np.abs(grid.get_lattice_vectors()[:, None] - lattice).max(2).argmin(1)]
                components |= {axis: grid.orient_array(values) for axis, values in field.items()}
            if {component.shape for component in components.values()} == {grid.shape}:
                values = np.stack([components.get(axis, np.zeros(grid.shape)) for axis in "xyz"], dtype=complex)
                yield VectorField(kind, values, k_vector, "".join(sorted(components)))

    def validate_solve(self, states: StateFileTable, grid: Grid, medium: Medium | None) -> SolveValidation:
        # The user may request only stale files. The newest file then identifies the latest solve.
        newest_row, is_from_python = int(np.where(states.is_present, states.mtime_ns, -1).argmax()), False
        if not states.is_trusted.all():
            state = State("", states.k[newest_row], states.band[newest_row])
            with suppress(ConfclassError, OSError), self._open_file(os.fsdecode(states.name[newest_row])) as file:
                states.freq[newest_row], is_from_python = _read_description(file, state)
        epsilon = self._describe_epsilon(medium.scalar, is_from_python) if self.medium_file and medium else None
        solves = self._find_solves(states.k, states.band, states.freq)
        validation, is_confirmed = validate_solve(
            states, solves, grid, epsilon, partial(self._read_k_point, states, grid)
        )
        # A reduced log has no lattice, so its k-vectors are converted with that of a file.
        if not all(k_point.cartesian_vectors for k_point in validation.spectrum):
            with suppress(ConfclassError, OSError), self._open_file(os.fsdecode(states.name[newest_row])) as file:
                lattice = read_lattice(file)
                basis = np.linalg.inv(lattice[datasets.find_row_order(lattice, grid)]).T
                validation.spectrum = [add_cartesian_vectors(k_point, basis) for k_point in validation.spectrum]
        is_current = states.is_present & ~validation.is_stale & ~np.isnan(states.freq)
        if not validation.is_verified[is_current].all():
            unusable_files = get_log_index(self.directory, self.timestamp_ns).unusable_files
            validation.notes += [
                f"{name} cannot be used as a log ({cause}), so k-vectors may be missing"
                for name, cause in islice(unusable_files.items(), MAX_REPORTED_FILES)
            ]
        if medium and medium.permeability is not None and np.isnan(medium.permeability).any():
            validation.notes.append(
                f"the log shows a magnetic material, but {self.prefix}mu.h5 is missing, so values that need the "
                "refractive index are empty; write it with output_mu()"
            )
        is_unconfirmed = is_current & ~is_confirmed & ~states.is_trusted
        if is_unconfirmed.any():
            self._check_structure(states, is_unconfirmed, grid, medium, validation)
        return validation

    def _read_k_point(self, states: StateFileTable, grid: Grid, rows: Array) -> KPoint | None:
        """Return the k-point of `rows` from the Bloch wavevector in their field files, without frequencies."""
        rows = rows[~np.isnan(states.freq[rows])]
        if not (len(rows) and self.has_fields()):
            return None
        parity, k = str(states.parity[rows[0]]), int(states.k[rows[0]])
        is_find_k = np.ptp(states.freq[rows]) < SINGLE_FREQUENCY_TOLERANCE * states.freq[rows].max()
        vectors_by_band, basis = {}, None
        for row in rows.tolist():
            state = State(parity, k, int(states.band[row]))
            for lattice, wavevector, _ in islice(self._iter_field_files(state, "hbed", states.freq[row]), 1):
                order = datasets.find_row_order(lattice, grid)
                basis, vectors_by_band[state.band] = np.linalg.inv(lattice[order]).T, tuple(wavevector[order].tolist())
            if vectors_by_band and not is_find_k:
                break
        if len(vectors_by_band) < (len(rows) if is_find_k else 1):
            return None
        vector = next(iter(vectors_by_band.values()))
        band_vectors: tuple[tuple[float, ...], ...] = ()
        if len(set(vectors_by_band.values())) > 1:
            band_vectors = tuple(vectors_by_band.get(band, vector) for band in range(1, max(vectors_by_band) + 1))
        return add_cartesian_vectors(KPoint(parity, k, vector, (), band_vectors=band_vectors), basis)

    def find_foreign_states(self, states: StateFileTable, grid: Grid, medium: Medium | None) -> tuple[Array, Array]:
        """Return masks of the `states` whose densities contradict the epsilon file, and of the untestable ones."""
        test = self._create_structure_test(grid, medium)
        if test is None:
            return np.zeros(len(states), bool), np.ones(len(states), bool)

        def read_density(row: int) -> Array | None:
            state = State(str(states.parity[row]), int(states.k[row]), int(states.band[row]))
            return self._read_electric_density(state, states.freq[row], grid)

        return test.find_foreign_states(states, read_density)

    def _check_structure(
        self, states: StateFileTable, mask: Array, grid: Grid, medium: Medium | None, validation: SolveValidation
    ) -> None:
        """Test the states in `mask`, which no log ties to the epsilon file, against that file."""
        is_foreign, is_untested = np.zeros((2, len(states)), bool)
        is_foreign[mask], is_untested[mask] = self.find_foreign_states(states.take(mask), grid, medium)
        validation.flag_suspect(
            is_foreign,
            f"the densities have interfaces where {self.medium_file} has none, so they are from an earlier solve of "
            "another structure; remove them or write the epsilon file again (and the mu file, if μ is not 1)",
        )
        is_untested &= ~validation.is_verified
        if is_untested.any() and len(split_rows_by_k_point(states.parity, states.k)) > 1:
            validation.notes.append(
                "no log lists some states, and their densities cannot be tested against the medium, so files left "
                "from an earlier solve would go undetected; keep MPB's log in their directory"
            )

    def _read_electric_density(self, state: State, freq: float, grid: Grid) -> Array | None:
        """Return the electric density of `state` from any of its files that has the frequency `freq`."""
        for kind in ("dpwr", "e+d", "e", "d"):
            name_lists = [self._find_state_files(state, part) for part in kind.split("+")]
            if all(name_lists):
                with suppress(ConfclassError, OSError):
                    density = self.read_density(state._replace(files=tuple(chain(*name_lists)), kind=kind))
                    values = grid.orient_array(density.to_array())
                    if is_same_frequency(density.freq, freq) and values.shape == grid.shape:
                        return values
        return None

    def _create_structure_test(self, grid: Grid, medium: Medium | None) -> StructureTest | None:
        if not (self.medium_file and medium) or any(name.endswith(".i") for name in medium.channel_names):
            return None
        with self._open_file(self.medium_file) as file:
            if "epsilon.xx" not in file:
                return None
            components = dict(datasets.iter_epsilon_components(file, grid))
        tensor = np.array([[components[f"epsilon.{min(a, b)}{max(a, b)}"] for b in "xyz"] for a in "xyz"])
        steps = grid.get_lattice_vectors() / np.c_[list(grid.shape)]
        return StructureTest(tensor, steps, is_magnetic=medium.permeability is not None)


def _read_description(file: Hdf5File, state: State) -> tuple[float, bool]:
    """Return the frequency of `state`, and whether MPB's Python interface wrote `file`."""
    try:
        text, is_from_python = file.read_text("description")
    except ConfclassError:
        read_lattice(file)  # Raises the more specific error for the output of mpb-data.
        raise
    return _parse_description(text, state), is_from_python


def _parse_description(text: str, state: State) -> float:
    """Return the frequency in the description `text`, which must be that of `state`."""
    match = DESCRIPTION.search(text)
    if not match:
        raise ConfclassError(f"its description, {text[:80]!r}, is not that of an MPB state")
    if (int(match[1]), int(match[2])) != (state.k, state.band):
        raise ConfclassError(f"it holds k-point {match[1]}, band {match[2]}, unlike its name; rename or remove it")
    freq = float(match[3])
    if not 0 <= freq < np.inf:
        raise ConfclassError(f"its frequency is {match[3]}: the solver did not converge")
    return freq
