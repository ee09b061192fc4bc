"""The measured states of one run, stored so that many processes can add to them concurrently without a lock.

Files are immutable. A *shard* holds the measurements and envelopes of some states. An *index* lists the states of the
run with the shard of each, and names the indexes that it supersedes. A killed ingest therefore leaves only unlisted
shards, which the next ingest reuses, and the indexes of concurrent ingests are merged when they are loaded.
"""

import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.core.medium import Medium
from confclass.core.states import States
from confclass.store.files import TEMPORARY_PREFIX, is_expired, open_atomic, sync_path
from confclass.store.records import Header, Index, MeasuredStates, StoredStates

_STORE_FILE_NAME = re.compile(
    rf"(index|shard|medium|pictures|field)(-[0-9a-f]+)+\.npz|{re.escape(TEMPORARY_PREFIX)}[0-9a-f]+"
)
_FIELD_PREFIX = "field_measurements."  # Of the members of an index.
_ENVELOPES = "envelopes"  # The member of a shard.
# An envelope is stored as bits 13 to 28 of a float32: 6 of the exponent, which cover 2⁻⁶³ to 1, and 10 of the mantissa.
_DROPPED_BITS, _EXPONENT_OFFSET, _MIN_FRACTION = 13, 64 << 23, 2.0**-63
_CHUNK_SIZE = 2**15  # Values that are encoded at a time, within the CPU cache.

type Pictures = dict[str, dict[str, Array]]  # By `get_picture_key`, the arrays of `measurement.pictures`.

UNFINISHED_INGEST = "its ingest has not finished; run `confclass ingest` on it again"


def _decode_states(archive: Mapping[str, Array]) -> StoredStates:
    names = [column.name for column in fields(StoredStates) if column.default is not None or column.name in archive]
    return StoredStates(**{name: archive[name] for name in names})


def _decode_header(archive: Mapping[str, Array]) -> Header:
    return msgspec.json.decode(archive["header"].tobytes(), type=Header)


def encode_envelopes(fractions: Array) -> Array:
    """Return uint16 codes of `fractions` in [0, 1], with a relative error below 2⁻¹¹ down to 10⁻¹⁹."""
    codes = np.empty(fractions.shape, np.uint16)
    values, flat_codes = fractions.reshape(-1), codes.reshape(-1)
    for start in range(0, values.size, _CHUNK_SIZE):
        bits = np.maximum(values[start : start + _CHUNK_SIZE], _MIN_FRACTION, dtype=np.float32).view(np.uint32)
        bits += 1 << (_DROPPED_BITS - 1)
        bits >>= _DROPPED_BITS
        flat_codes[start : start + _CHUNK_SIZE] = bits  # The cast drops `_EXPONENT_OFFSET`.
    return codes


def decode_envelopes(codes: Array) -> Array:
    """Return the float32 fractions of `codes` from `encode_envelopes`."""
    bits = np.left_shift(codes, _DROPPED_BITS, dtype=np.uint32)
    bits |= _EXPONENT_OFFSET
    return bits.view(np.float32)


def encode_medium(medium: Medium) -> dict[str, Array]:
    """Return the arrays of `medium` as they are stored, in single precision."""
    arrays = {"medium": medium.scalar, "extra_channels": medium.extra_channels, "permeability": medium.permeability}
    encoded = {name: values.astype(np.float32, order="C") for name, values in arrays.items() if values is not None}
    return encoded | {"channel_names": np.array(medium.channel_names, "U32")}


def get_picture_key(states: States, row: int) -> str:
    """Return the key of the picture of state `row`. It differs between solves, and survives copying the files."""
    return f"{states.parity[row]}_{states.k[row]}_{states.band[row]}_{states.peak_index[row]}_{states.V_rel[row]:.10e}"


def _create_unique_suffix() -> str:
    """Return a unique string that sorts by the time of its creation."""
    return f"{time.time_ns():016x}{os.urandom(4).hex()}"


def merge_newest_states(parts: list[StoredStates]) -> StoredStates:
    """Return the sorted union of `parts`, taking each state from the newest shard that has it."""
    if len(parts) == 1:
        return parts[0]
    states = StoredStates.join(parts)
    return states.take(np.argsort(states.shard, kind="stable")).sort_and_deduplicate()


class StateStore:
    """The `states` directory of one run."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_files(self, prefix: str) -> tuple[str, ...]:
        """Return the sorted names of the store's files that start with `prefix`."""
        try:
            names = os.listdir(self.directory)
        except FileNotFoundError, NotADirectoryError:
            return ()
        return tuple(sorted(name for name in names if name.startswith(prefix) and _STORE_FILE_NAME.fullmatch(name)))

    def list_indexes(self) -> tuple[str, ...]:
        """Return the names of the index files, oldest first. There is none until an ingest has finished."""
        return self.list_files("index-")

    @contextmanager
    def open_archive(self, name: str) -> Iterator[Any]:
        """Open the npz file `name`, and report a damaged one as `ConfclassError`."""
        try:
            with open(self.directory / name, "rb") as stream:
                yield np.load(stream)
        except (BadZipFile, zlib.error, ValueError, KeyError, EOFError) as error:
            raise ConfclassError(f"{self.directory / name} is damaged; ingest the run again with --fresh") from error

    def _write_archive(self, name: str, arrays: Mapping[str, Any], **options: Any) -> None:
        """Write an npz file with the `options` of `open_atomic`. Only pictures repay their compression."""
        with open_atomic(self.directory / name, root=self.directory.parent, **options) as stream:
            (np.savez_compressed if name.startswith("pictures-") else np.savez)(stream, allow_pickle=False, **arrays)

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete those of the files `names` that exist."""
        for name in names:
            (self.directory / name).unlink(missing_ok=True)

    def read_consistently[T](self, read_indexes: Callable[[tuple[str, ...]], T]) -> T | None:
        """Return `read_indexes(index_names)`, retrying if a concurrent ingest replaces them; None if there are none."""
        while names := self.list_indexes():
            try:
                return read_indexes(names)
            except FileNotFoundError:
                if self.list_indexes() == names:
                    raise
        return None

    def load_metadata(self) -> tuple[Header, frozenset[str]]:
        """Return the header and the set of parities, without loading the other columns."""

        def read_newest(names: tuple[str, ...]) -> tuple[Header, frozenset[str]]:
            with self.open_archive(names[-1]) as archive:
                return _decode_header(archive), frozenset(np.unique(archive["parity"]).tolist())

        if (metadata := self.read_consistently(read_newest)) is None:
            raise ConfclassError(UNFINISHED_INGEST)
        return metadata

    def load_index(self) -> Index | None:
        """Return the merged index of the run, or None if no ingest has finished."""
        return self.read_consistently(self._merge_indexes)

    def _merge_indexes(self, names: tuple[str, ...]) -> Index:
        indexes = {}
        for name in names:
            with self.open_archive(name) as archive:
                members = (member for member in archive if member.startswith(_FIELD_PREFIX))
                measurements = {member.removeprefix(_FIELD_PREFIX): archive[member] for member in members}
                indexes[name] = Index(_decode_header(archive), _decode_states(archive), measurements)
        superseded = {name for index in indexes.values() for name in index.header.replaces}
        current = [index for name, index in indexes.items() if name not in superseded]
        header = current[-1].header
        parts = [index.states for index in current if index.header.keys.measurement == header.keys.measurement]
        return Index(header, merge_newest_states(parts), current[-1].field_measurements, names)

    def commit_index(
        self, index: Index, previous_names: tuple[str, ...], before_rename: Callable[[Path], None] | None = None
    ) -> str:
        """Write `index` to supersede the index files `previous_names`, and return its file name."""
        header = msgspec.json.encode(msgspec.structs.replace(index.header, replaces=previous_names))
        name = f"index-{_create_unique_suffix()}.npz"
        arrays = {"header": np.frombuffer(header, np.uint8), **index.states.get_arrays()}
        arrays |= {_FIELD_PREFIX + key: values for key, values in index.field_measurements.items()}
        self._write_archive(name, arrays, before_rename=before_rename)
        self.remove_files(previous_names)
        return name

    def add_shard(
        self, measurement_key: str, states: MeasuredStates, envelopes: Array, sync: bool = True
    ) -> StoredStates:
        """Store `states` with their `envelopes` [state, *envelope_shape], and return them with their location.

        Without `sync`, `sync_shard` must be called before an index lists them.
        """
        name = f"shard-{measurement_key}-{_create_unique_suffix()}.npz"
        shard = np.full(len(states), name.encode())
        stored = StoredStates(**states.get_arrays(), shard=shard, row=np.arange(len(states)))
        self._write_archive(name, {_ENVELOPES: encode_envelopes(envelopes), **stored.get_arrays()}, sync=sync)
        return stored

    def sync_shard(self, states: StoredStates) -> None:
        """Flush the shard that holds `states` to the disk."""
        sync_path(self.directory / states.shard[0].decode())
        sync_path(self.directory)

    def load_unlisted_states(self, measurement_key: str, listed_shards: Array) -> list[StoredStates]:
        """Return the states of each shard outside `listed_shards`: the work of a killed, failed or running ingest."""
        listed, parts = set(listed_shards.tolist()), []
        for name in self.list_files(f"shard-{measurement_key}"):
            if name.encode() not in listed:
                with suppress(FileNotFoundError, ConfclassError), self.open_archive(name) as archive:
                    if archive.zip.testzip() is None:  # A power failure may have damaged an unlisted shard.
                        parts.append(_decode_states(archive))
                        self.sync_shard(parts[-1])
        return parts

    def iter_envelopes(self, states: StoredStates, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Yield `(rows, envelopes)` for the `rows` of `states`, one shard at a time."""
        rows = rows[np.argsort(states.shard[rows], kind="stable")]
        names, starts = np.unique(states.shard[rows], return_index=True)
        for name, shard_rows in zip(names.tolist(), np.split(rows, starts[1:]), strict=False):
            with self.open_archive(name.decode()) as archive:
                codes = archive[_ENVELOPES][states.row[shard_rows]]
            yield shard_rows, decode_envelopes(codes)

    def save_medium(self, measurement_key: str, medium: Medium) -> None:
        """Store `medium` in single precision."""
        self._write_archive(f"medium-{measurement_key}.npz", encode_medium(medium))

    def load_medium(self, measurement_key: str) -> Medium | None:
        """Return the stored medium, or None if the run has none."""
        with suppress(FileNotFoundError), self.open_archive(f"medium-{measurement_key}.npz") as archive:
            channels, permeability = (
                archive[name].astype(float) if name in archive else None for name in ("extra_channels", "permeability")
            )
            channel_names = () if channels is None else tuple(archive["channel_names"].tolist())
            return Medium(archive["medium"].astype(float), channels, channel_names, permeability)
        return None

    def add_pictures(self, pictures: Pictures) -> None:
        """Store those arrays of `pictures` that are not stored yet."""
        arrays = {f"{key}/{name}": values for key, picture in pictures.items() for name, values in picture.items()}
        stored_names = {member for members in self._read_picture_files(list[str]).values() for member in members}
        if new_arrays := {member: values for member, values in arrays.items() if member not in stored_names}:
            self._write_archive(f"pictures-{_create_unique_suffix()}.npz", new_arrays)

    def load_pictures(self) -> Pictures:
        """Return all stored pictures."""
        pictures: Pictures = {}
        for arrays in self._read_picture_files(dict[str, Array]).values():
            for member, values in arrays.items():
                key, _, name = member.rpartition("/")
                pictures.setdefault(key, {})[name] = values
        return pictures

    def _read_picture_files[T](self, read_archive: Callable[[Any], T]) -> dict[str, T]:
        contents = {}
        for name in self.list_files("pictures-"):
            with suppress(FileNotFoundError, ConfclassError), self.open_archive(name) as archive:
                contents[name] = read_archive(archive)
        return contents

    def remove_stale_files(self, index: Index) -> None:
        """Delete the files of other solves than that of `index`, and unlisted files that no running ingest needs."""
        states = index.states
        for name, members in self._read_picture_files(list[str]).items():
            keys = (member.rpartition("/")[0] for member in members)
            if not any(_has_picture_key(states, key) for key in keys) and self.list_indexes() == index.file_names:
                self.remove_files([name])
        listed = {name.decode() for name in set(states.shard.tolist())}
        for name in self.list_files(""):
            with suppress(FileNotFoundError):
                is_foreign = name.startswith(("shard-", "medium-")) and index.header.keys.measurement not in name
                is_unlisted = name.startswith(("shard-", TEMPORARY_PREFIX)) and name not in listed
                if is_foreign or (is_unlisted and is_expired(self.directory / name)):
                    self.remove_files([name])


def _has_picture_key(states: States, key: str) -> bool:
    rows = np.flatnonzero(states.peak_index == int(key.rsplit("_", 2)[1]))
    return any(get_picture_key(states, row) == key for row in rows.tolist())
