"""The format registry, and the search for runs among files, directories, globs and path lists."""

import glob
import os
import pkgutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

from confclass import readers
from confclass.core import limits
from confclass.core.errors import ConfclassError, format_error
from confclass.core.grid import Array
from confclass.core.options import ArrayOptions, ReadOptions
from confclass.core.states import KPoint
from confclass.readers import base
from confclass.readers.base import TABLE_LABEL_PREFIX, Query, ReaderFormat, Source
from confclass.readers.listing import DirectorySnapshot, get_snapshot
from confclass.readers.mpb.log import read_log
from confclass.readers.tables import TABLE_SUFFIXES

PATH_LIST_SUFFIXES = ("", ".txt", ".list", ".lst")  # Such a file that is not a valid path list is an error.
PROBED_PATH_COUNT = 20  # A file is a path list if one of its first entries exists.


@cache
def load_formats() -> dict[str, ReaderFormat]:
    """Return the `FORMAT` of each module in `confclass.readers` that defines one, by name, with fallbacks last."""
    modules = [import_module(info.name) for info in pkgutil.walk_packages(readers.__path__, f"{readers.__name__}.")]
    formats = [module.FORMAT for module in modules if hasattr(module, "FORMAT")]
    return {entry.name: entry for entry in sorted(formats, key=lambda entry: entry.is_fallback)}


def _get_format(label: str) -> ReaderFormat:
    return load_formats()[label.partition(":")[0]]


def describe_formats() -> str:
    """Return the part of an error message that lists the supported inputs."""
    return f"expected {'; '.join(entry.description for entry in load_formats().values())}; or a CSV table"


def validate_read_options(label: str, options: ReadOptions) -> None:
    """Raise ConfclassError if `options` sets a value that does not apply to the format of the run `label`."""
    reader_format = _get_format(label)
    unused_keys = []
    if options.density and "density" not in reader_format.options:
        unused_keys.append("density")
    if options.arrays and "arrays" not in reader_format.options:
        defaults = vars(ArrayOptions())
        array_keys = [f"arrays.{key}" for key, value in vars(options.arrays).items() if value != defaults[key]]
        if any(key.startswith("arrays.") for key in reader_format.options):
            unused_keys += [key for key in array_keys if key not in reader_format.options]
        else:
            unused_keys.append("arrays")
    if unused_keys:
        names = " and ".join(f"`{key.replace('.', ': ')}`" for key in unused_keys)
        raise ConfclassError(f"{names} cannot apply to {reader_format.description}; omit it for this run")


def read_band_structure(path: Path) -> tuple[list[KPoint], Array]:
    """Return the k-points in the solver log `path`, and its lattice vectors as rows (empty if it has none).

    Where several solves share a parity and k index, the last one is returned.
    """
    solves = read_log(path)
    k_points = {key: k_point for solve in solves for key, k_point in solve.k_points.items()}
    return list(k_points.values()), np.array(solves[-1].lattice if solves else [])


def compute_fingerprint(directory: Path, label: str, timestamp_ns: int) -> str:
    """Return a hash that changes with any file that affects the run `label` in `directory`."""
    snapshot = get_snapshot(directory, timestamp_ns)
    if label.startswith(TABLE_LABEL_PREFIX):
        return snapshot.compute_fingerprint([label.removeprefix(TABLE_LABEL_PREFIX)])
    reader_format = _get_format(label)
    if reader_format.compute_fingerprint:
        return reader_format.compute_fingerprint(snapshot, label)
    return snapshot.compute_fingerprint(snapshot.names)


def find_run(directory: Path, query: Query, timestamp_ns: int) -> Source:
    """Return the run that `query.label` names, even if it has no files left. It must not be a table."""
    assert query.label is not None
    return _find_sources(_get_format(query.label), get_snapshot(directory, timestamp_ns), query)[0]


def _find_sources(reader_format: ReaderFormat, snapshot: DirectorySnapshot, query: Query) -> list[Source]:
    sources = reader_format.find_runs(snapshot, query)
    for source in sources:
        source.requested_files = query.requested_files
        source.fingerprint = compute_fingerprint(snapshot.directory, source.label, snapshot.timestamp_ns)
        source.file_stats = {state.key: snapshot.get_file_stat(state.files) for state in source.states}
    return sources


def _is_fallback(source: Source) -> bool:
    return _get_format(source.label).is_fallback


def _is_data_file(name: str) -> bool:
    return any(name.endswith(entry.suffixes) for entry in load_formats().values())


def _is_log(path: Path) -> bool:
    return any(entry.is_log(path) for entry in load_formats().values() if entry.is_log)


class RunSearch:
    """The runs among the user's inputs, and a message for each input that has none.

    Args:
        paths: Files, directories, globs and path lists.
        options: Selects among the kinds of file.
        results_directory: Excluded from the search.
        timestamp_ns: The start time of the command; see DirectorySnapshot.
    """

    def __init__(self, paths: Iterable[str], options: ReadOptions, results_directory: Path, timestamp_ns: int) -> None:
        self._options, self._timestamp_ns = options, timestamp_ns
        self._results_directory = os.path.realpath(results_directory)
        self._sources: dict[tuple[str, str], Source] = {}
        self._has_runs: dict[str, bool] = {}  # By real path of each visited directory.
        self._file_count = 0
        self.errors: list[str] = []
        self.notes: list[str] = []
        self.empty_directories: list[Path] = []  # Inputs without any run.
        self._search_paths(paths, None)
        self.sources = sorted(
            self._sources.values(), key=lambda source: (base.make_natural_sort_key(str(source.directory)), source.label)
        )

    def _add_sources(self, sources: list[Source]) -> None:
        """Add `sources`, merging the requested files of a run that several inputs name."""
        for source in sources:
            key = os.path.realpath(source.directory), source.label
            previous = self._sources.setdefault(key, source)
            if previous is source or not source.reader:
                continue
            requested_files = None
            if previous.requested_files is not None and source.requested_files is not None:
                requested_files = {*previous.requested_files, *source.requested_files}
            query = Query(self._options, requested_files, source.label)
            merged = find_run(previous.directory, query, self._timestamp_ns)
            self._sources[key] = replace(merged, is_only_run=previous.is_only_run)

    def _search_paths(self, paths: Iterable[str], path_list: Path | None) -> None:
        """Search `paths`, which come from the file `path_list` or, if that is None, from the user."""
        names_by_parent = defaultdict[str, set[str]](set)
        directories = []
        for path in map(os.path.expanduser, paths):
            matches = [path] if os.path.lexists(path) else expand_glob(path)
            if not matches:
                origin = f" (listed in {path_list})" if path_list else ""
                self.errors.append(f"{path}: no such file or directory{origin}")
            for match in matches:
                if not match.endswith(".h5") and os.path.isdir(match):
                    directories.append(Path(os.path.abspath(match)))
                else:
                    parent, name = os.path.split(match)
                    names_by_parent[parent].add(name)
        names_by_directory = defaultdict[Path, set[str]](set)
        for parent, names in names_by_parent.items():
            names_by_directory[Path(os.path.abspath(parent))].update(names)
        has_runs = {directory: self._search_directory(directory) for directory in directories}
        run_parents = {directory.parent for directory in directories if has_runs[directory]}
        run_directories = {
            directory
            for directory, names in names_by_directory.items()
            if self._search_files(directory, names, directory in run_parents, path_list)
        }
        for directory in directories:
            # The shell's `run/*` also matches directories of plots, and `*` matches the results directory.
            is_results = len(directories) > 1 and os.path.realpath(directory) == self._results_directory
            if not (has_runs[directory] or is_results or directory.parent in run_directories):
                self.empty_directories.append(directory)

    def _find_runs(self, directory: Path, requested_files: set[str] | None) -> list[Source] | None:
        """Return the runs of densities in `directory`, or None after recording an error."""
        try:
            snapshot, query = get_snapshot(directory, self._timestamp_ns), Query(self._options, requested_files)
            self._file_count += len(snapshot.names)
            limits.check_limit(self._file_count, limits.MAX_FILES, "files")
            sources: list[Source] = []
            for reader_format in load_formats().values():
                if not (reader_format.is_fallback and sources):
                    sources += _find_sources(reader_format, snapshot, query)
            return sources
        except (ConfclassError, OSError) as error:
            self.errors.append(format_error(error))
            return None

    def _add_related_sources(self, sources: list[Source], has_child_runs: bool) -> bool:
        """Add a directory's runs, unless they are unrelated arrays above other runs. Return whether any was added."""
        if has_child_runs and len(sources) == 1 and _is_fallback(sources[0]):
            names = [state.files[0] for state in sources[0].states]
            if len(set(map(base.mask_digits, names))) == len(names):
                self.notes.append(f"skipped {', '.join(names)} in {sources[0].directory}: not a series of densities")
                return False
        self._add_sources(sources)
        return bool(sources)

    def _search_directory(self, directory: Path) -> bool:
        """Add the runs in `directory` or, if it has none, those below it. Return whether there are any."""
        real_path = os.path.realpath(directory)
        if real_path not in self._has_runs:
            self._has_runs[real_path] = False  # Ends the recursion if a link leads back here.
            sources = self._find_runs(directory, None)
            if sources is None or not all(map(_is_fallback, sources)):
                self._add_sources(sources or [])
                self._has_runs[real_path] = True
            else:
                has_child_runs = any(list(map(self._search_directory, self._list_subdirectories(directory))))
                self._has_runs[real_path] = self._add_related_sources(sources, has_child_runs) or has_child_runs
        return self._has_runs[real_path]

    def _list_subdirectories(self, directory: Path) -> list[Path]:
        """List links last, so that a run is named after its directory and not after a link such as `latest`."""
        names = get_snapshot(directory, self._timestamp_ns).directories
        excluded = {self._results_directory, *map(str, Path(os.path.realpath(directory)).parents)}
        paths = [directory / name for name in names if not name.startswith(".")]
        paths = [path for path in paths if os.path.realpath(path) not in excluded]
        return sorted(paths, key=lambda path: (path.is_symlink(), path))

    def _search_files(self, directory: Path, names: set[str], has_child_runs: bool, path_list: Path | None) -> bool:
        """Add the runs, tables and path lists among the files `names`. Return whether any file is a density."""
        sources = self._find_runs(directory, names)
        if sources is None:
            return True
        has_runs = self._add_related_sources(sources, has_child_runs)
        all_names = get_snapshot(directory, self._timestamp_ns).names
        is_whole_directory = names >= {name for name in all_names if not name.startswith(".")}
        if has_runs and is_whole_directory:  # The shell's `run/*` also matches plots, notes and scripts.
            return True
        state_files = {name for source in sources for state in source.states for name in state.files}
        other_names = sorted(name for name in names - state_files if not (has_runs and _is_data_file(name)))
        unused_names = [name for name in other_names if not self._add_table_or_path_list(directory / name, path_list)]
        if has_runs or has_child_runs or len(unused_names) < len(other_names):
            unused_names = [name for name in unused_names if not _is_log(directory / name)]
            skipped = [n for n in unused_names if is_whole_directory or Path(n).suffix not in PATH_LIST_SUFFIXES]
            if skipped:
                self.notes.append(f"skipped {', '.join(skipped)} in {directory}")
            unused_names = sorted(set(unused_names) - set(skipped))
        data_files = list(filter(_is_data_file, unused_names))
        cause = "not a density" if data_files else "neither a density nor a list of paths that exist"
        if unused_names:
            is_run = not all(map(_is_fallback, self._find_runs(directory, None) or ()))
            advice = f"pass its directory, {directory}" if is_run and not has_runs else describe_formats()
            self.errors += [f"{directory / name}: {cause}; {advice}" for name in data_files[:1] or unused_names]
        return has_runs

    def _add_table_or_path_list(self, path: Path, path_list: Path | None) -> bool:
        """Add the runs of `path` if it is a table or a path list, and return whether it is. Lists do not nest."""
        if path.suffix.lower() in TABLE_SUFFIXES:
            self._add_sources([Source(path.parent, TABLE_LABEL_PREFIX + path.name)])
            return True
        if path_list or _is_data_file(path.name):
            return False
        try:
            paths = _read_path_list(path)
        except (ConfclassError, OSError) as error:
            if path.suffix in PATH_LIST_SUFFIXES:
                self.errors.append(format_error(error))
            return path.suffix in PATH_LIST_SUFFIXES
        self._search_paths(paths, path)
        return bool(paths)


def expand_glob(pattern: str) -> list[str]:
    """Return the sorted matches of `pattern`. Brackets in the name of an existing directory are literal."""
    directory, name = os.path.split(pattern)
    if os.path.isdir(directory):
        pattern = os.path.join(glob.escape(directory), name)
    return sorted(glob.glob(pattern, recursive=True))


def _read_path_list(path: Path) -> list[str]:
    """Return the paths in the file `path`, or none if it is not a path list.

    They are relative to the file's directory or, if none exists there, to the working directory.
    """
    lines = [line.strip().strip("\"'") for line in base.read_text(path).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if any("\0" in line for line in lines):
        return []
    for base_directory in (path.parent, ""):
        paths = [os.path.join(base_directory, os.path.expanduser(line)) for line in lines]
        relative_paths = [joined for joined, line in zip(paths, lines, strict=True) if joined != line] or paths
        for entry in relative_paths[:PROBED_PATH_COUNT]:
            if os.path.lexists(entry) or ("*" in entry and "**" not in entry and expand_glob(entry)):
                return paths
    return []
