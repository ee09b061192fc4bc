"""The results directory: find its runs, allocate directories for new ones without a lock, and hold the study."""

import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from confclass.core.errors import ConfclassError
from confclass.readers.base import Source, make_natural_sort_key
from confclass.store.directory import (
    UNNAMED_PREFIX,
    RunDirectory,
    map_run_directories,
    remove_study,
    scan_run_directories,
)
from confclass.store.files import OutputDirectory
from confclass.store.location import Origin, RunLocation, assign_names, get_inode, sample_file_digests

MAX_LISTED_RUNS = 20  # In an error message.


class ResultsDirectory:
    """The directory `root`, with one subdirectory per run. Many processes may use it concurrently."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def list_runs(self) -> list[RunDirectory]:
        """Return the runs whose ingest has finished, in natural order of their names."""
        directories = (RunDirectory(path.parent) for path in self.root.glob("[!.]*/run.json"))
        finished = (directory for directory in directories if directory.store.list_indexes())
        return sorted(finished, key=lambda directory: make_natural_sort_key(directory.name))

    def find_runs(self, name: str, follow_moves: bool = True) -> list[RunDirectory]:
        """Return the ingested run called `name`, or the runs that were read from the directory or table `name`.

        With `follow_moves`, runs whose input directory has since been moved to `name` are linked to it and returned.
        """
        run_name = name.rstrip("/")
        if os.sep not in run_name and not run_name.startswith("."):
            directory = RunDirectory(self.root / run_name)
            if directory.store.list_indexes():
                return [directory]
        real_path = os.path.realpath(name)
        if follow_moves and real_path not in self._runs_by_input and os.path.isdir(name):
            labels = {entry.origin.label for entry in scan_run_directories(self.root)}
            if self._relink_moved_runs([RunLocation(Path(os.path.abspath(name)), label) for label in labels]):
                self._update_names([])
        return self._runs_by_input.get(real_path, [])

    @cached_property
    def _runs_by_input(self) -> dict[str, list[RunDirectory]]:
        """The ingested runs by the real path of their directory or table. `_update_names` clears it."""
        runs: dict[str, list[RunDirectory]] = {}
        for directory in self.list_runs():
            with suppress(ConfclassError, OSError):
                location = directory.resolve_location()
                runs.setdefault(os.path.realpath(location.directory / location.table_name), []).append(directory)
        return runs

    def select_runs(self, names: Sequence[str]) -> list[RunDirectory]:
        """Return the runs that `find_runs` gives for `names`, or all runs if `names` is empty."""
        directories = self.list_runs()
        if not directories:
            raise ConfclassError(
                f"no ingested run in {self.root}; run `confclass ingest PATH` first, or give --results"
            )
        selected: dict[str, RunDirectory] = {}
        for name in names:
            matches = self.find_runs(name)
            if not matches:
                available = ", ".join(directory.name for directory in directories[:MAX_LISTED_RUNS])
                if len(directories) > MAX_LISTED_RUNS:
                    available += ", ..."
                raise ConfclassError(f"no run `{name}` in {self.root}; it has {available}")
            selected |= {directory.name: directory for directory in matches}
        return list(selected.values()) or directories

    def write_study(self, files: Mapping[str, bytes]) -> list[Path]:
        """Replace the study with `files`, contents by name, and return their paths.

        Raises `ConfclassError` before changing anything if a user's file has one of the names.
        """
        output = OutputDirectory(self.root)
        output.check_writable(files)
        remove_study(self.root)
        return [output.write_file(name, content) for name, content in files.items()]

    def read_study_file(self, name: str) -> bytes | None:
        """Return the content of the current study's file `name`, or None unless confclass wrote it."""
        with suppress(FileNotFoundError):
            if not OutputDirectory(self.root).is_user_file(name):
                return (self.root / name).read_bytes()
        return None

    def allocate_runs(self, sources: Sequence[Source]) -> list[RunDirectory | ConfclassError]:
        """Return the run directory of each of `sources`, or the error that prevents its creation.

        A new directory is first created under a hidden name. Of two processes whose runs would get the same name,
        at least one therefore sees the other's.
        """
        if self.root.exists() and not self.root.is_dir():
            raise ConfclassError(f"{self.root} is not a directory; choose another one with --results")
        locations = [RunLocation(source.directory, source.label) for source in sources]
        keys = [location.resolve_links() for location in locations]
        directories, errors = map_run_directories(self.root), dict[RunLocation, ConfclassError]()
        if new_locations := [location for location, key in zip(locations, keys, strict=True) if key not in directories]:
            if self._relink_moved_runs(new_locations):
                directories = map_run_directories(self.root)
            created = []
            try:
                for source, location, key in zip(sources, locations, keys, strict=True):
                    try:
                        if key not in directories:
                            created.append(self._create_unnamed_run(location, source.is_only_run))
                    except ConfclassError as error:
                        errors[key] = error
                self._update_names(created)
            finally:
                for directory in created:
                    if directory.name.startswith(UNNAMED_PREFIX):
                        shutil.rmtree(directory.path, ignore_errors=True)
            directories = map_run_directories(self.root)
        message = f"cannot create a directory in {self.root} for "
        return [directories.get(key) or errors.get(key) or ConfclassError(f"{message}{key.directory}") for key in keys]

    def _create_unnamed_run(self, location: RunLocation, is_only_run: bool) -> RunDirectory:
        with suppress(OSError):
            # This raises if that run.json is damaged or of a newer format, in which case it may be this run's.
            RunDirectory(self.root / location.list_names(is_only_run)[0]).load_origin()
        directory = RunDirectory(self.root / f"{UNNAMED_PREFIX}{os.urandom(8).hex()}", location.resolve_links())
        directory.save_origin(Origin.from_location(location, self.root, is_only_run, {}), create=True)
        return directory

    def _relink_moved_runs(self, locations: Sequence[RunLocation]) -> bool:
        """Point the runs whose input directories were moved to `locations` there. Return whether there were any."""
        orphans, is_relinked = defaultdict(list), False
        for directory, origin, location in scan_run_directories(self.root):
            inode = get_inode(location.directory)
            if origin.file_digests and inode != origin.inode:
                orphans[origin.label].append((directory, origin, inode != 0))
        for location in locations:
            for orphan in orphans[location.label]:
                directory, origin, is_path_reused = orphan
                # If the old path is in use, equal files may be a copy of a run that is still there.
                if is_path_reused and get_inode(location.directory) != origin.inode:
                    continue
                digests = sample_file_digests(location.directory, origin.file_digests)
                if digests and digests.items() <= origin.file_digests.items():
                    orphans[location.label].remove(orphan)
                    names = location.list_names(origin.is_only_run)  # `_update_names` chooses among them later.
                    if directory.name in names or any(map(directory.rename_run, names)):
                        directory.upgrade_format()
                        directory.save_origin(
                            Origin.from_location(location, self.root, origin.is_only_run, origin.file_digests)
                        )
                        is_relinked = True
                    break
        return is_relinked

    def _update_names(self, created: Sequence[RunDirectory]) -> None:
        """Name the `created` directories, and lengthen the existing names that have become ambiguous."""
        vars(self).pop("_runs_by_input", None)
        entries = scan_run_directories(self.root)
        locations = {entry.directory.location: entry.location for entry in entries}
        prefixed = {locations[entry.directory.location] for entry in entries if not entry.origin.is_only_run}
        names = assign_names(set(locations.values()), prefixed)
        named = [entry.directory for entry in entries if not entry.directory.name.startswith(UNNAMED_PREFIX)]
        named_locations = {directory.location for directory in named}
        for directory in [*named, *(directory for directory in created if directory.location not in named_locations)]:
            location = locations[directory.location]
            prefixed_names = [] if location.table_name else location.list_names(is_only_run=False)
            would_lose_prefix = directory.name in prefixed_names and names[location][0] not in prefixed_names
            if directory.name in names[location] or would_lose_prefix:
                continue
            for name in names[location]:
                if directory.rename_run(name) or self._is_run_of(name, directory.location):
                    break

    def _is_run_of(self, name: str, location: RunLocation | None) -> bool:
        """Return whether another process has just given the run at `location` this `name`."""
        with suppress(ConfclassError, OSError):
            return RunDirectory(self.root / name).resolve_location().resolve_links() == location
        return False
