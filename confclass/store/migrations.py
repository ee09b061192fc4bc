"""Migrate results of format versions 1 and 2.

The structure is not carried over: the cache keys are left empty, so it is detected again from the stored medium, and
the states whose files still exist are measured again. The others keep their Ẽ, Ṽ and V_C.

Version 1 stored a state's energy per quarter cell, and a subsampled medium. Version 2 stored the square roots of
envelopes whose bins depended on the length unit, and the densities that a report had drawn.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from confclass.core.grid import Array, Grid, apply_axis_matrices, compute_window_weights, get_grid_positions
from confclass.core.medium import Medium
from confclass.core.options import ArrayOptions, Corrections
from confclass.core.states import KPoint, States
from confclass.core.structure import Box, Slab, Structure
from confclass.measurement.density import convert_flat_indices
from confclass.measurement.envelope import compute_envelope_shape
from confclass.measurement.pictures import encode_density_picture
from confclass.store.files import MARKER_DIRECTORY, OutputDirectory
from confclass.store.records import (
    CacheKeys,
    Header,
    Index,
    MeasuredStates,
    StoredStates,
    compute_box_key,
    compute_digest,
    compute_measurement_key,
)
from confclass.store.states import Pictures, StateStore, get_picture_key, merge_newest_states

VERSION_1_BINS_PER_CELL = 4
# The outputs of versions 1 and 2, which kept no record of the files that they wrote.
LEGACY_RUN_OUTPUT = re.compile(
    r"(outdated/)?(report\.html"
    r"|(ingest|classify|classify-states|modes|mbc|kmeans|decay|scale|cvi-sweep|cvi-sweep-mbc)\.(csv|json)"
    r"|figures/(structure|bands|group-index|methods|plane|indices-[kn]|sizes|silhouette|band(-[a-z]*\d*)+)"
    r"\.(png|pdf|svg))"
)
LEGACY_STUDY_OUTPUT = re.compile(r"study(-tracks|-sizes|-resolution)?\.(csv|json|png|pdf|svg|html)")
LEGACY_STUDY_TITLE = b"<title>Study: confclass</title>"
MAX_STUDY_WRITE_SECONDS = 2  # A study's files were written in one loop, after all had been rendered.


def record_legacy_outputs(directory: OutputDirectory) -> None:
    """Record the outputs that an earlier release wrote into a run's `directory`, and its study beside it."""
    for path in directory.path.rglob("*.*"):
        name = path.relative_to(directory.path).as_posix()
        if LEGACY_RUN_OUTPUT.fullmatch(name):
            with suppress(FileNotFoundError):  # A concurrent migration has moved it.
                directory.record_file(name, path)
    root = OutputDirectory(directory.path.parent)
    page = root.path / "study.html"
    with suppress(FileNotFoundError):
        if not (root.path / MARKER_DIRECTORY).exists() and LEGACY_STUDY_TITLE in page.read_bytes():
            for path in root.path.glob("study*"):
                is_simultaneous = abs(path.stat().st_mtime - page.stat().st_mtime) < MAX_STUDY_WRITE_SECONDS
                if LEGACY_STUDY_OUTPUT.fullmatch(path.name) and is_simultaneous:
                    root.record_file(path.name, path)


def upgrade_states(store: StateStore) -> None:
    """Convert `store` to the current format. The old files are deleted last, so an interrupted conversion restarts."""
    store.read_consistently(partial(_convert_store, store))


def _convert_store(store: StateStore, names: tuple[str, ...]) -> None:
    indexes = {}
    for name in names:
        with store.open_archive(name) as archive:
            columns = dict(archive)
        indexes[name] = msgspec.json.decode(columns.pop("header").tobytes()), columns
    superseded = {name for record, _ in indexes.values() for name in record["replaces"]}
    current = [index for name, index in indexes.items() if name not in superseded]
    record, columns = current[-1]
    if "peak_index" in columns:  # An interrupted or concurrent migration has written the new index.
        store.remove_files(superseded)
        return
    is_version_1, old_key = "key" in record, _get_measurement_key(record)
    header = _convert_version_1_header(record) if is_version_1 else _convert_version_2_header(record)
    structure, parts = header.structure, []
    pictures: Pictures = {}
    old_files = set(store.list_files("field-"))
    for other_record, columns in current:
        if _get_measurement_key(other_record) == old_key:
            old_files.update(name.decode() for name in columns["shard"].tolist() if name)
            parts.append(_convert_states(store, header, columns, is_version_1))
            if not is_version_1:
                pictures |= _convert_pictures(store, record["structure"]["grid"], parts[-1], columns["peak"])
    medium = store.load_medium(old_key)
    if store.list_indexes() != names:  # A concurrent migration has finished, and may have deleted some inputs.
        return
    if medium is not None and is_version_1:
        store.save_medium(header.keys.measurement, Medium(_interpolate_medium(medium.scalar, structure.grid)))
        if medium.scalar.shape != structure.grid.shape:  # Subsampling blurs the lattice, so keep the detected size.
            header = msgspec.structs.replace(header, corrections=replace(header.corrections, cells=structure.cells))
    store.add_pictures(pictures)
    store.commit_index(Index(header, merge_newest_states(parts)), names)
    store.remove_files(old_files)


def _get_measurement_key(record: dict[str, Any]) -> str:
    return str(record["key"] if "key" in record else record["keys"]["measurement"])


def _convert_structure(geometry: dict[str, Any], volume: Iterable[Iterable[float]]) -> Structure:
    grid, slabs = msgspec.convert(geometry["grid"], Grid), msgspec.convert(geometry["slabs"], tuple[Slab, ...])
    return Structure(grid, tuple(map(float, geometry["cells"])), slabs=slabs, volume=Box(*map(tuple, volume)))


def _convert_version_1_header(record: dict[str, Any]) -> Header:
    geometry, options = record["structure"], dict(record["options"])
    volume = (
        np.divide(geometry[key], geometry["cells"][: len(geometry[key])]).tolist() for key in ("vc_centre", "vc_size")
    )
    structure, arrays = (
        _convert_structure(geometry, volume),
        msgspec.convert(options.pop("arrays"), ArrayOptions | None),
    )
    options["defect"] = [options["defect"]] if options["defect"] else []
    options["vc_size"] = None if options["vc_size"] == [1] else options["vc_size"]
    key = compute_measurement_key(structure.grid, arrays, record["medium"]) if record["has_bins"] else record["key"]
    return Header(
        CacheKeys(key),
        structure,
        msgspec.convert(options, Corrections),
        arrays,
        record["medium"],
        has_envelopes=record["has_bins"],
        spectrum=msgspec.convert(record["spectrum"], tuple[KPoint, ...]),
        skipped=tuple(record["skipped"]),
    )


def _convert_version_2_header(record: dict[str, Any]) -> Header:
    structure = _convert_structure(record["structure"], record["structure"]["volume"])
    return msgspec.convert(record | {"keys": CacheKeys(_get_measurement_key(record)), "structure": structure}, Header)


def _convert_states(store: StateStore, header: Header, columns: dict[str, Array], is_version_1: bool) -> StoredStates:
    """Return the states of an old index's sorted `columns`, with their envelopes in new shards."""
    structure, state_count = header.structure, len(columns["band"])
    if is_version_1 and header.has_envelopes:
        columns = columns | {"boxes": np.full(state_count, compute_box_key(structure))}
    if is_version_1:
        slab_share = np.where(np.isnan(columns["V_rel"]), np.nan, 1)
        columns = columns | {"slab_share": slab_share}
    measured = {name: columns[name] for name in ("parity", "k", "band", "freq", "E_rel", "V_rel", "slab_share")}
    if not header.has_envelopes:
        return StoredStates.from_table(States(**measured))
    states = MeasuredStates(
        **measured,
        **{name: columns[name] for name in ("boxes", "name", "size", "changed")},
        V_electric=columns.get("V_electric"),
        peak_index=convert_flat_indices(columns["peak"], structure.grid),
        mean=np.full(state_count, np.nan),
        code=np.full(state_count, b""),
    )
    padding_axes = {slab.axis for slab in structure.slabs}
    slab_bins = (slice(None), *(slice(1 if axis in padding_axes else None) for axis in range(len(structure.cells))))
    shards, parts = columns["shard"], []
    for shard in np.unique(shards).tolist():
        shard_states = states.take(shards == shard)
        with store.open_archive(shard.decode()) as archive:
            values = archive["bins" if is_version_1 else "roots"][columns["row"][shards == shard]].astype(float)
        if is_version_1 and padding_axes:
            shard_states.slab_share[:] *= values[slab_bins].reshape(len(values), -1).sum(1)
        if is_version_1:
            envelopes = apply_axis_matrices(values, _compute_rebinning_matrices(structure))
        else:
            envelopes = _resample_envelopes(values**2, compute_envelope_shape(structure.grid))
        parts.append(store.add_shard(header.keys.measurement, shard_states, envelopes))
    return StoredStates.join(parts).sort_and_deduplicate()


def _convert_pictures(store: StateStore, grid_record: dict[str, Any], states: StoredStates, peaks: Array) -> Pictures:
    """Return the densities that a version 2 report stored, as pictures."""
    names, pictures = store.list_files("field-"), {}
    for row, key in enumerate(states.get_keys() if names else ()):
        name = f"field-{compute_digest(grid_record, key, states.V_rel[[row]], peaks[[row]])}.npz"
        if name in names:
            with store.open_archive(name) as archive:
                pictures[get_picture_key(states, row)] = encode_density_picture(archive["roots"].astype(float) ** 2)
    return pictures


def _resample_envelopes(envelopes: Array, shape: tuple[int, ...]) -> Array:
    """Return `envelopes` [state, ...] with `shape` bins: by averaging, or by linear interpolation where it is finer."""
    matrices = []
    for old_count, new_count in zip(envelopes.shape[1:], shape, strict=True):
        matrices.append(compute_window_weights(old_count, get_grid_positions(new_count), 1 / min(old_count, new_count)))
    resampled = apply_axis_matrices(envelopes, matrices)
    totals = resampled.sum(tuple(range(1, resampled.ndim)), keepdims=True)
    return np.asarray(resampled / np.where(totals > 0, totals, 1))


def _compute_rebinning_matrices(structure: Structure) -> list[Array]:
    """Return weights [envelope bin, version 1 bin] per axis. A padding axis had two bins: the slab and the rest."""
    shape = compute_envelope_shape(structure.grid)
    matrices = []
    for point_count, cell_count in zip(shape, structure.cells, strict=True):
        bin_count = round(VERSION_1_BINS_PER_CELL * cell_count)
        centres = get_grid_positions(bin_count) + 0.5 / bin_count
        matrices.append(compute_window_weights(point_count, centres, 1 / bin_count))
    for slab in structure.slabs:
        slab_weights = compute_window_weights(shape[slab.axis], slab.centre, slab.thickness)
        matrices[slab.axis] = np.vstack([slab_weights, 1 - slab_weights])
    return [(matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-12)).T for matrix in matrices]


def _interpolate_medium(medium: Array, grid: Grid) -> Array:
    """Interpolate a subsampled `medium` linearly and periodically onto `grid`."""
    for axis, (sample_count, point_count) in enumerate(zip(medium.shape, grid.shape, strict=True)):
        samples = np.arange(sample_count + 1)
        position = np.interp(np.arange(point_count), samples * point_count // sample_count, samples)
        lower, fraction = position.astype(int), (position % 1).reshape(-1, *[1] * (medium.ndim - axis - 1))
        medium = (1 - fraction) * medium.take(lower, axis) + fraction * medium.take(lower + 1, axis, mode="wrap")
    return medium
