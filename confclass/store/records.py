"""The records that the store holds of a run. Attribute names that differ from the stored ones say so."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from confclass.core.grid import Array, Grid
from confclass.core.options import ArrayOptions, Corrections
from confclass.core.run import Units
from confclass.core.states import KPoint, States
from confclass.core.structure import Structure
from confclass.readers.base import ELECTRIC


def compute_digest(*values: Any) -> str:
    """Return a 12-digit hexadecimal digest of arrays and JSON-serialisable `values`."""
    hasher = hashlib.sha1(usedforsecurity=False)
    for value in values:
        hasher.update(np.ascontiguousarray(value).data if isinstance(value, np.ndarray) else msgspec.json.encode(value))
    return hasher.hexdigest()[:12]


def compute_box_key(structure: Structure) -> bytes:
    """Return a digest of V_C and the slab, the boxes in which `E_rel` and `slab_share` are measured."""
    return compute_digest(np.round([*structure.volume, *structure.slab], 9) + 0.0).encode()


def get_array_layout(arrays: ArrayOptions | None) -> ArrayOptions | None:
    """Return `arrays` without `frequencies`, which apply to the files of one call and are stored per state."""
    return arrays and replace(arrays, frequencies=None)


def is_same_layout(first: ArrayOptions | None, second: ArrayOptions | None) -> bool:
    """Return whether both options read the same densities from a file."""
    return (get_array_layout(first) or ArrayOptions()) == (get_array_layout(second) or ArrayOptions())


def compute_measurement_key(
    grid: Grid, arrays: ArrayOptions | None, medium_digest: str, quantity: str = ELECTRIC
) -> str:
    """Return the key that states must share to belong to one run."""
    return compute_digest(grid, get_array_layout(arrays) or ArrayOptions(), medium_digest, quantity)


class CacheKeys(msgspec.Struct, frozen=True):
    """Digests of the inputs of the stored results. If one changes, everything that depends on it is recomputed."""

    measurement: str  # The grid, the medium and the quantity.
    geometry: str = ""  # The detector's code and the user's corrections.
    model: str = ""  # The code and weights of the classifiers and of the derived columns.
    reading: str = ""  # The code of the readers and of the reduction of a density.


class InputSnapshot(msgspec.Struct, frozen=True):
    """The state of the input directory at the last ingest."""

    fingerprint: str = ""
    timestamp_ns: int = msgspec.field(default=0, name="moment")  # The start of that command.
    is_complete: bool = msgspec.field(default=False, name="whole")  # All states were read, so new ones join the run.
    stale_file_keys: tuple[str, ...] = msgspec.field(default=(), name="stale")  # Files of an earlier solve.
    notes: tuple[str, ...] = ()  # About those files.


class Header(msgspec.Struct, frozen=True):
    """The values that all states of an index share."""

    keys: CacheKeys
    structure: Structure
    corrections: Corrections
    arrays: ArrayOptions | None = None
    medium_digest: str = msgspec.field(default="", name="medium")  # Identifies the solve; empty without a medium.
    medium_file_stat: tuple[int, ...] = msgspec.field(default=(), name="medium_stamp")
    has_envelopes: bool = True
    spectrum: tuple[KPoint, ...] = ()
    parameters: dict[str, str] = {}
    skipped: tuple[str, ...] = ()  # The error message of each file that --skip-bad left out.
    replaces: tuple[str, ...] = ()  # The index files that this one supersedes.
    density: str | None = None  # The value of --density.
    quantity: str = ""
    optical: bool = True
    snapshot: InputSnapshot = msgspec.field(default=InputSnapshot(), name="look")
    units: Units = Units()
    medium_content_digest: str = ""  # Of all stored arrays of the medium.
    detected_structure: Structure | None = None  # From the medium alone, if the states led to another `structure`.
    dropped_state_count: int = 0  # Stored states without files that the latest solve superseded.


@dataclass(frozen=True, kw_only=True)
class MeasuredStates(States):
    """States with the provenance of their measurements."""

    mean: Array  # The mean of the density, in the file's unit.
    code: Array  # `CacheKeys.reading` at the time of the measurement, as bytes.
    boxes: Array  # The `compute_box_key` for which `E_rel` and `slab_share` were measured, or empty.
    name: Array  # The file's name, as bytes.
    size: Array  # The file's size in bytes.
    changed: Array  # The file's modification time in ns.


@dataclass(frozen=True, kw_only=True)
class StoredStates(MeasuredStates):
    """States with the location of their envelopes."""

    shard: Array  # The shard's file name, as bytes.
    row: Array  # The row within the shard.

    @classmethod
    def from_table(cls, states: States) -> Self:
        """Return the rows of a table of Ẽ and Ṽ, which have neither files nor envelopes."""
        strings = dict.fromkeys(("code", "boxes", "name", "shard"), np.full(len(states), b""))
        integers = dict.fromkeys(("size", "changed", "row"), np.zeros(len(states), int))
        return cls(**states.get_arrays(), **strings, **integers, mean=np.zeros(len(states)))


@dataclass(frozen=True)
class Index:
    """The states of a run and their header."""

    header: Header
    states: StoredStates
    field_measurements: Mapping[str, Array] = field(default_factory=dict)  # As in `Run`.
    file_names: tuple[str, ...] = ()  # The index files that it was loaded from.

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that a value in a table depends on."""
        header, states = self.header, self.states
        return compute_digest(
            (header.keys, header.structure, header.spectrum, header.parameters, header.optical, header.units),
            header.medium_content_digest,
            np.unique(states.parity).tolist(),
            *(states.k, states.band, states.freq, states.E_rel, states.V_rel, states.V_electric, states.quality_factor),
            *(self.field_measurements[name].tobytes() for name in sorted(self.field_measurements)),
        )
