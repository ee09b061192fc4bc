"""Group MPB's files into runs and states by their names."""

from collections import Counter, defaultdict

from confclass.core.errors import ConfclassError
from confclass.core.states import StateKey
from confclass.readers.base import ELECTRIC, MAGNETIC, TOTAL, Query, ReaderFormat, Source, State
from confclass.readers.listing import DirectorySnapshot
from confclass.readers.mpb.log import FILE_NAME, is_log
from confclass.readers.mpb.reader import DENSITY_INTEGRALS, MpbReader

# The quantity of each kind of file, in order of preference.
QUANTITIES = (
    dict.fromkeys(("dpwr", "e", "d"), ELECTRIC)
    | {"tot.rpwr": TOTAL}
    | dict.fromkeys(("bpwr", "hpwr", "h", "b"), MAGNETIC)
)
type FilesByKind = dict[str, dict[StateKey, list[str]]]


def find_runs(snapshot: DirectorySnapshot, query: Query) -> list[Source]:
    """Return one run for each file name prefix."""
    if query.options.arrays:
        return []
    stored_prefix = query.label.removeprefix("mpb:") if query.label else None
    files_by_prefix = defaultdict[str, FilesByKind](lambda: defaultdict(dict))
    if stored_prefix is not None:
        files_by_prefix[stored_prefix] = defaultdict(dict)
    for name in snapshot.find_names(stored_prefix or ""):
        match = FILE_NAME.fullmatch(name)
        if match and match[2] in QUANTITIES and stored_prefix in (None, match[1]):
            prefix, kind, k, band, _, parity = match.groups("")
            files_by_prefix[prefix][kind].setdefault((parity, int(k), int(band)), []).append(name)
    sources = []
    for prefix, files in sorted(files_by_prefix.items()):
        material_files = (f"{prefix}epsilon.h5", f"{prefix}mu.h5")
        epsilon_file, mu_file = (name if name in snapshot.file_stats else None for name in material_files)
        reader = MpbReader(snapshot.directory, epsilon_file, mu_file, prefix, snapshot.timestamp_ns)
        source = Source(snapshot.directory, f"mpb:{prefix}", reader, is_only_run=len(files_by_prefix) == 1)
        reader.quantity = _select_states(source, files, query)
        if source.requested_keys or source.errors or query.label:
            sources.append(source)
    if files_by_prefix and (density := query.options.density) and not sources:
        raise ConfclassError(f"{snapshot.directory}: no `{density}` file among the inputs; omit --density")
    return sources


def compute_fingerprint(snapshot: DirectorySnapshot, label: str) -> str:
    """Return a hash of the files with the prefix in `label`, and of all files that may be logs."""
    return snapshot.compute_fingerprint(snapshot.find_names(label.removeprefix("mpb:"))) + snapshot.non_hdf5_fingerprint


def _select_states(source: Source, files: FilesByKind, query: Query) -> str:
    """Fill `source` with states of one quantity, and of one kind of file for each parity. Return the quantity.

    Ṽ of different quantities cannot be compared. Unless `query` names one, the quantity with most states is used.
    """
    requested_keys = {
        kind: [key for key, names in files[kind].items() if any(map(query.is_requested, names))]
        for kind in QUANTITIES
        if kind in files and query.options.density in (None, kind)
    }
    state_counts = Counter((key[0], kind) for kind, keys in requested_keys.items() for key in keys)
    parities_by_kind = {kind: {key[0] for key in files[kind]} for kind in requested_keys}
    parities = sorted(set().union(*parities_by_kind.values()))

    def select_kind(parity: str, quantity: str) -> str:
        kinds = [kind for kind in requested_keys if QUANTITIES[kind] == quantity and parity in parities_by_kind[kind]]
        return max(kinds, key=lambda kind: state_counts[parity, kind], default="")

    def count_states(quantity: str) -> int:
        return sum(state_counts[parity, select_kind(parity, quantity)] for parity in parities)

    stored_match = FILE_NAME.fullmatch(next(iter(query.stored_state_counts), "")) if query.keep_quantity else None
    if query.options.density:
        quantity = QUANTITIES[query.options.density]
    elif stored_match:
        quantity = QUANTITIES[stored_match[2]]
    else:
        quantity = max((ELECTRIC, TOTAL, MAGNETIC), key=count_states)
    for parity in parities:
        available_kinds = [kind for kind in requested_keys if state_counts[parity, kind]]
        if kind := select_kind(parity, quantity):
            if any(QUANTITIES[other] != quantity for other in available_kinds):
                source.notes.append(f"found {', '.join(available_kinds)} files; using {kind} (see --density)")
            source.requested_keys.update(key for key in requested_keys[kind] if key[0] == parity)
            _add_states(source, files, kind, parity)
        elif available_kinds and not stored_match:
            kind = available_kinds[0]
            name = next(files[kind][key][0] for key in requested_keys[kind] if key[0] == parity)
            source.errors.append(
                f"{name}: its parity has only a {QUANTITIES[kind]} density, and the others have the {quantity} one, "
                "which cannot be compared; choose one kind with --density"
            )
    return quantity


def _add_states(source: Source, files: FilesByKind, kind: str, parity: str) -> None:
    electric_kinds = [other for other in ("dpwr", "e", "d") if other in files and QUANTITIES[kind] != ELECTRIC]
    for key, names in files[kind].items():
        if key[0] != parity:
            continue
        if state := _build_state(files, kind, key):
            electric = next((_build_state(files, other, key) for other in electric_kinds if key in files[other]), None)
            source.states.append(state._replace(electric=electric) if electric else state)
        elif key in source.requested_keys:
            source.errors.append(f"{' and '.join(names)}: two files for one state; remove one")
            source.requested_keys.discard(key)


def _build_state(files: FilesByKind, kind: str, key: StateKey) -> State | None:
    """Return None if two files hold the same component of the state."""
    names = files[kind][key] if kind in DENSITY_INTEGRALS else _select_field_files(files[kind][key])
    if len(names) > 1 and len(set(map(_get_component, names))) < len(names):
        return None
    if kind in ("e", "d") and (partner_names := files.get("d" if kind == "e" else "e", {}).get(key)):
        return State(*key, (*names, *_select_field_files(partner_names)), "e+d")
    return State(*key, tuple(names), kind)


def _get_component(name: str) -> str | None:
    match = FILE_NAME.fullmatch(name)
    return match[5] if match else None


def _select_field_files(names: list[str]) -> list[str]:
    """Prefer the file with the whole field to those with single components."""
    return sorted([name for name in names if not _get_component(name)] or names)


FORMAT = ReaderFormat(
    "mpb",
    "MPB's files (from output-dpwr, output-bpwr or a field output)",
    find_runs,
    options=("density",),
    suffixes=(".h5",),
    is_log=is_log,
    compute_fingerprint=compute_fingerprint,
)
