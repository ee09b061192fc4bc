"""Measure at ingest the quantities that need a state's fields or full-resolution density, and look them up later.

Each stored record is keyed by a digest of the states and parameters that its value depends on. A lookup therefore
returns either the value that the files would give or none, whether or not the files still exist.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from confclass.core.grid import Array, Grid
from confclass.core.run import Run, StateFiles
from confclass.core.structure import Structure
from confclass.measurement import optics
from confclass.symmetry import representations
from confclass.symmetry.degeneracy import (
    EQUAL_FREQUENCY_TOLERANCE,
    get_run_symmetry,
    group_degenerate_states,
    split_rows_by_group,
)
from confclass.symmetry.point_group import Site, find_uniform_directions
from confclass.symmetry.sampling import interpolate_periodic

_KEY_FIELDS = [("key", "u8"), ("state_key", "u8")]

type Records = list[tuple[Any, ...]] | None  # One for each row of a group; None if its files are missing.
type Measure = Callable[[StateFiles, list[int]], Records]  # Takes the rows of one group. It can be pickled.


class Quantity(NamedTuple):
    """A quantity that is measured on each of some groups of states."""

    name: str
    dtype: list[Any]  # The fields of one state's record.
    groups: list[list[int]]  # The row indices of each group.
    measure: Measure
    parameters: bytes = b""  # Everything besides the group's states that the value depends on.


class StoredValues(NamedTuple):
    """The values of one quantity for all states of a run."""

    records: Array  # [state], structured. Where there is no value, floats are NaN and other fields zero.
    is_missing: Array  # [state]: the quantity applies, but was not measured with the present parameters.
    was_measured: Array  # [state]: it was measured with some parameters.


def measure_fields(
    run: Run, files: StateFiles, map_groups: Callable[[Measure, list[list[int]]], Iterable[Records]]
) -> dict[str, Array]:
    """Return `run.field_measurements` without the records of other states, and with the missing ones.

    Only degenerate states, modes of a cross-section and states with field files are read, unless there is an emitter.
    `map_groups(measure, groups)` must yield `measure(files, rows)` for the `rows` of each group.
    """
    quantities, previous = FieldQuantities(run), run.field_measurements
    measurements = {name: old[np.isin(old["state_key"], quantities.state_keys)] for name, old in previous.items()}
    selected = []
    if files.rows:
        selected += [quantities.multiplet, quantities.emitter, quantities.effective_area, quantities.core_fraction]
        if files.has_fields:
            selected += [quantities.symmetry, quantities.light_cone_fraction]
    for quantity in selected:
        stored = measurements.get(quantity.name, np.zeros(0, _KEY_FIELDS + quantity.dtype))
        stored_keys, new_records = set(stored["key"].tolist()), []
        groups = {quantities.compute_key(quantity, rows): rows for rows in quantity.groups}
        groups = {key: rows for key, rows in groups.items() if key not in stored_keys}
        outcomes = map_groups(quantity.measure, list(groups.values()))
        for (key, rows), records in zip(groups.items(), outcomes, strict=True):
            new_records += [(key ^ i, quantities.state_keys[rows[i]], *item) for i, item in enumerate(records or ())]
        measurements[quantity.name] = np.concatenate([stored, np.array(new_records, stored.dtype)])
    return {name: records for name, records in measurements.items() if len(records)}


def _compute_key(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())


def _encode_parameters(*values: Any) -> bytes:
    """Encode numbers and arrays, rounded so that the platform's rounding errors do not change the result."""
    return b"".join((np.round(np.asarray(value, float), 6) + 0.0).tobytes() for value in values)


@dataclass
class FieldQuantities:
    """The quantities of one run, and their stored values."""

    run: Run

    @cached_property
    def group_ids(self) -> Array:
        """The multiplet [state] of each state."""
        return group_degenerate_states(self.run, EQUAL_FREQUENCY_TOLERANCE)

    @cached_property
    def state_keys(self) -> Array:
        """A digest [state] of each state, which differs between solves."""
        states = self.run.states
        numbers = np.nan_to_num(np.c_[states.k, states.band, states.freq, states.V_rel]).astype("<f8")
        pairs = zip(states.parity.tolist(), numbers, strict=True)
        return np.array([_compute_key(parity.encode() + values.tobytes()) for parity, values in pairs], "<u8")

    @cached_property
    def index_squared(self) -> Array | None:
        """n² [*grid], or None if the wave is not light or the medium is unknown."""
        medium = self.run.load_full_medium() if self.run.optical else None
        return None if medium is None else medium.index_squared

    def compute_key(self, quantity: Quantity, rows: list[int]) -> int:
        """Return the key of the group `rows` of `quantity`. The record of its member i has this key XOR i."""
        return _compute_key(quantity.parameters + self.state_keys.take(rows).tobytes())

    def get_values(self, quantity: Quantity) -> StoredValues:
        """Look up `quantity` in the run's stored measurements."""
        records = np.zeros(len(self.run), _KEY_FIELDS + quantity.dtype)
        for name, field_type, *_ in quantity.dtype:
            if field_type == "f8":
                records[name] = np.nan
        stored = self.run.field_measurements.get(quantity.name, records[:0])
        index_by_key = {key: index for index, key in enumerate(stored["key"].tolist())}
        indices, applies = np.full(len(self.run), -1), np.zeros(len(self.run), bool)
        applies[[row for rows in quantity.groups for row in rows]] = True
        for rows in quantity.groups if index_by_key else ():
            key = self.compute_key(quantity, rows)
            indices[rows] = [index_by_key.get(key ^ member, -1) for member in range(len(rows))]
        records[indices >= 0] = stored[indices[indices >= 0]]
        was_measured = np.isin(self.state_keys, stored["state_key"]) if len(stored) else indices >= 0
        return StoredValues(records, applies & (indices < 0), was_measured)

    def _list_single_states(self, is_selected: Array) -> list[list[int]]:
        return [[row] for row in np.flatnonzero(is_selected & self.run.states.defined).tolist()]

    @cached_property
    def multiplet(self) -> Quantity:
        """Ṽ of a multiplet's summed density, which does not depend on the solver's mixing, and its peak."""
        states, group_ids = self.run.states, self.group_ids
        is_selected = (np.bincount(group_ids) > 1) & (np.bincount(group_ids, ~states.defined) == 0)
        groups = split_rows_by_group(group_ids, is_selected[group_ids])
        dtype = [("V_rel", "f8"), ("V_electric", "f8"), ("peak_index", "i8")]
        return Quantity("multiplet", dtype, groups, partial(_measure_multiplet, states.V_electric))

    @cached_property
    def _has_electric_density(self) -> Array:
        states = self.run.states
        return states.defined if states.V_electric is None else ~np.isnan(states.V_electric)

    @cached_property
    def emitter(self) -> Quantity:
        """The electric density at the emitter, relative to its mean."""
        position = optics.locate_emitter(self.run)
        groups = self._list_single_states(self._has_electric_density & (position is not None))
        position = np.zeros(0) if position is None else position
        measure = partial(_measure_emitter_density, position)
        return Quantity("emitter", [("relative_density", "f8")], groups, measure, _encode_parameters(position))

    @cached_property
    def _uniform_k(self) -> Array:
        """The length [state] of the part of k along the directions in which the structure is uniform; 0 if unknown."""
        directions = find_uniform_directions(self.run.structure)
        return np.nan_to_num(np.linalg.norm(self.run.cartesian_k_vectors @ directions.T, axis=1))

    @cached_property
    def _cross_section(self) -> tuple[list[list[int]], Array]:
        """The modes of a cross-section and its permittivity; both are empty if either is."""
        groups = self._list_single_states(self.run.optical & self._has_electric_density & (self._uniform_k > 0))
        permittivity = self.run.load_medium() if groups else None
        return ([], np.zeros(0)) if permittivity is None else (groups, permittivity)

    @cached_property
    def effective_area(self) -> Quantity:
        """From the electric field if all its components were written, and otherwise from I = W / ε."""
        groups, permittivity = self._cross_section
        measure = partial(_measure_effective_area, self.run.structure.grid, permittivity)
        return Quantity("effective_area", [("area", "f8")], groups, measure)

    @cached_property
    def core_fraction(self) -> Quantity:
        """The fraction of the electric energy inside `optics.create_core_mask`."""
        groups, permittivity = self._cross_section
        mask = optics.create_core_mask(self.run.structure, permittivity) if groups else np.zeros(0, bool)
        measure, parameters = partial(_measure_core_fraction, mask), np.packbits(mask).tobytes()
        return Quantity("core_fraction", [("fraction", "f8")], groups if mask.any() else [], measure, parameters)

    @cached_property
    def symmetry(self) -> Quantity:
        """The mirror parities of each state, and the Mulliken symbol of its multiplet."""
        structure, sites = self.run.structure, get_run_symmetry(self.run).sites
        groups = split_rows_by_group(self.group_ids, self.run.states.defined) if sites else []
        parameters = b"".join(_encode_parameters(site.centre / structure.period, site.operations) for site in sites)
        measure = partial(_measure_symmetry, structure, sites)
        return Quantity("symmetry", [("symbol", "U3"), ("parities", "i1", 3)], groups, measure, parameters)

    @cached_property
    def light_cone_fraction(self) -> Quantity:
        """From the tangential electric field above the slab, or else from the magnetic field."""
        slabs, grid, plane = self.run.structure.slabs, self.run.structure.grid, None
        if slabs and grid.lattice and len(grid.shape) > 1 and self.index_squared is not None:
            plane = optics.find_cladding_plane(slabs[-1], self.index_squared)
        axis, plane_index, cladding_index = (slabs[-1].axis, *plane) if plane else (0, 0, np.nan)
        wavenumbers = cladding_index * optics.compute_wavenumbers(self.run, self.run.states.freq)
        radii = np.sqrt(np.maximum(wavenumbers**2 - self._uniform_k**2, 0))
        measure = partial(_measure_light_cone_fraction, grid, axis, plane_index, radii)
        groups, parameters = self._list_single_states(wavenumbers > 0), _encode_parameters(axis, plane or ())
        return Quantity("light_cone_fraction", [("fraction", "f8")], groups, measure, parameters)


def _read_mean_density(files: StateFiles, rows: list[int], electric: bool = True) -> Array | None:
    """Return the mean of the densities of `rows`, each normalised to a mean of 1, or None if any is missing."""
    total, previous_sum = None, 1.0
    for row in rows:
        if (density := files.read_density(row, electric)) is None:
            return None
        density_sum = density.sum()
        if total is None:
            total = density.copy()
        else:  # Rescaling the total in place saves a temporary array, whose page faults cost more than the reading.
            total *= density_sum / previous_sum
            total += density
        previous_sum = density_sum
    return None if total is None else np.multiply(total, total.size / (previous_sum * len(rows)), out=total)


def _measure_multiplet(electric_volumes: Array | None, files: StateFiles, rows: list[int]) -> Records:
    density = electric_density = _read_mean_density(files, rows, electric=False)
    if density is None:
        return None
    if electric_volumes is not None:
        if np.isnan(electric_volumes[rows]).any():
            return [(1 / density.max(), np.nan, -1)] * len(rows)
        electric_density = _read_mean_density(files, rows)
    if electric_density is None:
        return None
    peak_index = electric_density.argmax()
    return [(1 / density.max(), 1 / electric_density.flat[peak_index], peak_index)] * len(rows)


def _measure_emitter_density(position: Array, files: StateFiles, rows: list[int]) -> Records:
    density = files.read_density(rows[0], electric=True)
    return None if density is None else [(interpolate_periodic(density, position[None])[0] / density.mean(),)]


def _measure_effective_area(grid: Grid, permittivity: Array, files: StateFiles, rows: list[int]) -> Records:
    field = next(files.iter_fields(rows[0], "e"), None)
    if field and len(field.written_axes) == 3:
        return [(optics.compute_effective_area((np.abs(field.components) ** 2).sum(0), grid),)]
    density = _read_mean_density(files, rows)
    return None if density is None else [(optics.compute_effective_area(density / permittivity, grid),)]


def _measure_core_fraction(mask: Array, files: StateFiles, rows: list[int]) -> Records:
    density = files.read_density(rows[0], electric=True)
    return None if density is None else [(density[mask].sum() / density.sum(),)]


def _measure_symmetry(structure: Structure, sites: list[Site], files: StateFiles, rows: list[int]) -> Records:
    fields = [field for row in rows if (field := next(files.iter_fields(row), None))]
    if len(fields) < len(rows):
        return None
    for site in sites:
        characters = np.array([
            representations.compute_characters(f.components, f.k_vector, f.kind in "hb", structure.grid, site)
            for f in fields
        ])  # fmt: skip
        if not np.isnan(characters).any():
            symbol = representations.find_mulliken_symbol(site, characters, structure.D)
            return [(symbol, representations.get_mirror_parities(site, member)) for member in characters]
    return [("", np.zeros(3))] * len(rows)


def _measure_light_cone_fraction(
    grid: Grid, axis: int, plane_index: int, radii: Array, files: StateFiles, rows: list[int]
) -> Records:
    if (field := next(files.iter_fields(rows[0], "edhb"), None)) is None:
        return None
    components, lattice_vectors = field.components.take(plane_index, axis=1 + axis), grid.get_lattice_vectors()
    normal = np.linalg.pinv(lattice_vectors)[:, axis]
    tangential = np.tensordot(np.eye(3) - np.outer(normal, normal) / (normal @ normal), components, 1)
    in_plane = np.delete(field.k_vector, axis), np.delete(lattice_vectors, axis, axis=0), radii[rows[0]]
    return [(optics.compute_light_cone_fraction(tangential if tangential.any() else components, *in_plane),)]
