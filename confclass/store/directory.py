"""The results of one run: its origin, its states, and the tables, figures and page that were computed from them."""

import glob
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from confclass.core.columns import Column
from confclass.core.errors import ConfclassError, replace_unprintable
from confclass.core.result import Result, convert_rows_to_columns, iter_json_chunks, to_json, write_csv
from confclass.store import migrations
from confclass.store.files import TEMPORARY_PREFIX, OutputDirectory, open_atomic, sync_path
from confclass.store.location import FORMAT_VERSION, Origin, RunLocation, is_study_file_name, sample_file_digests
from confclass.store.records import Header, Index
from confclass.store.states import UNFINISHED_INGEST, StateStore
from confclass.version import __version__

PAGE_NAME = "report.html"
OUTDATED_BANNER = b'<p id="outdated"'  # A run's page holds this warning with the `hidden` attribute.
PAGE_TABLES = re.compile(rb'<meta name="confclass-tables" content="([^"]*)"')  # The tables that the page depends on.
UNNAMED_PREFIX = ".new-"  # Of a new run directory, until its name is known.


class RunDirectory(OutputDirectory):
    """One run's directory within the results. Given its resolved `location`, it can follow a concurrent rename."""

    def __init__(self, path: Path, location: RunLocation | None = None) -> None:
        super().__init__(path)
        self.location = location

    @property
    def name(self) -> str:
        """The run's name."""
        return self.path.name

    @property
    def store(self) -> StateStore:
        """The run's measured states."""
        return StateStore(self.path / "states")

    def load_origin(self) -> Origin:
        """Return the content of run.json."""
        path = self.path / "run.json"
        try:
            record = json.loads(path.read_bytes())  # Unlike msgspec, json keeps undecodable bytes in paths.
            if record["format_version"] <= FORMAT_VERSION:
                return msgspec.convert(record, Origin)
        except (ValueError, KeyError, TypeError) as error:
            raise ConfclassError(f"{path} is damaged; remove {self.path} and ingest the run again") from error
        raise ConfclassError(
            f"{self.path} has results in format version {record['format_version']}, but confclass {__version__} "
            f"reads up to version {FORMAT_VERSION}; upgrade confclass, or choose another directory with --results"
        )

    def save_origin(self, origin: Origin, create: bool = False) -> None:
        """Write run.json. With `create`, the run's directory is created too."""
        with open_atomic(self.path / "run.json", "w", None if create else self.path) as stream:
            json.dump(msgspec.to_builtins(origin), stream, indent=1)

    def resolve_location(self) -> RunLocation:
        """Return the current location of the run's input files."""
        return self.load_origin().resolve_location(self.path.parent)

    def update_origin(self, file_names: Sequence[str]) -> None:
        """Record the run's location and digests of its input files `file_names`, to recognise it after a rename."""
        previous, location = self.load_origin(), self.resolve_location()
        if digests := sample_file_digests(location.directory, file_names):
            origin = Origin.from_location(location, self.path.parent, previous.is_only_run, digests)
            if origin != previous:
                self.save_origin(origin)

    def follow_rename(self) -> bool:
        """Update `path` if another process has renamed the run, and return whether it has."""
        if self.location is None or self.path.exists():
            return False
        renamed = map_run_directories(self.path.parent).get(self.location)
        if renamed:
            self.path = renamed.path
        return renamed is not None

    def upgrade_format(self) -> None:
        """Migrate results of an earlier format version. Concurrent and interrupted migrations are safe."""
        origin = self.load_origin()
        if origin.format_version < FORMAT_VERSION:
            migrations.record_legacy_outputs(self)
            migrations.upgrade_states(self.store)
            # Those figures may be the only full-resolution pictures of the run, so no later command replaces them.
            self._archive_outputs(lambda _: False, f"format-{origin.format_version}")
            self.save_origin(msgspec.structs.replace(origin, format_version=FORMAT_VERSION))

    def find_index(self) -> Index | None:
        """Return the run's index, or None if no ingest has finished."""
        self.upgrade_format()
        return self.store.load_index()

    def load_index(self) -> Index:
        """Return the run's index, and raise `ConfclassError` if no ingest has finished."""
        if (index := self.find_index()) is None:
            raise ConfclassError(UNFINISHED_INGEST)
        return index

    def load_metadata(self) -> tuple[Header, frozenset[str]]:
        """Return the header and the set of parities, without loading the states."""
        self.upgrade_format()
        return self.store.load_metadata()

    def save_result(self, result: Result, settings: dict[str, Any], index: Index) -> None:
        """Write `result` as CSV and JSON, with the `settings` and the `index` from which it was computed."""
        location, header = self.resolve_location(), index.header
        # The options that are stored with the run apply even if this call did not give them.
        run_options = msgspec.to_builtins(header.corrections) | {"arrays": settings["arrays"] or header.arrays}
        record = {
            "format_version": FORMAT_VERSION,
            "tool_version": __version__,
            "run": self.name,
            "method": result.method,
            "seed": settings["seed"],
            "settings": settings | run_options | {"density": header.density},
            "keys": header.keys,
            "inputs": {
                "folder": replace_unprintable(str(location.directory)),
                "source": replace_unprintable(location.label),
                "states": len(index.states),
                "fingerprint": index.fingerprint,
                "options": run_options,
                "skipped": header.skipped,
            },
            "structure": header.structure.to_record(),
            "summary": result.summary,
            "details": result.details,
            "columns": result.describe_columns(),
        }
        self._flag_outdated_page(result, index)
        self._write_table(result, record)
        if reference := result.details.get("reference"):
            reference_path = self.path.parent / reference
            with open_atomic(reference_path / "used-by" / f"{result.method}@{self.name}", root=reference_path):
                pass

    def _write_table(self, result: Result, record: dict[str, Any]) -> None:
        """Write both files before renaming either, so that a full disk leaves the previous pair."""
        with self.open_output(f"{result.method}.json") as json_stream:
            json_stream.writelines(chain([to_json(record)[:-1], b',"rows":'], iter_json_chunks([result]), [b"}\n"]))
            json_stream.flush()
            with self.open_output(f"{result.method}.csv", "w") as csv_stream:
                write_csv(csv_stream, [result])

    def _flag_outdated_page(self, result: Result, index: Index) -> None:
        """Show the page's warning if the page depends on the table of `result`, and that table is new or differs."""
        with suppress(FileNotFoundError):
            page = (self.path / PAGE_NAME).read_bytes()
            tables, saved = PAGE_TABLES.search(page), self.load_result(result.method, index)
            is_dependency = result.method.encode() in tables[1].split() if tables else saved is not None
            if is_dependency and not (saved and _is_same_table(saved[0], result)) and not self.is_user_file(PAGE_NAME):
                self.write_file(PAGE_NAME, page.replace(OUTDATED_BANNER + b" hidden", OUTDATED_BANNER, 1))

    def load_result(self, method: str, index: Index) -> tuple[Result, dict[str, Any]] | None:
        """Return the stored result of `method` and its settings, or None unless it was computed from `index`."""
        with suppress(FileNotFoundError, ValueError, KeyError, IndexError, TypeError):
            record = msgspec.json.decode((self.path / f"{method}.json").read_bytes())
            if record["inputs"]["fingerprint"] == index.fingerprint:
                columns = convert_rows_to_columns(record["rows"])
                specs = {name: Column(**spec) for name, spec in record["columns"].items()}
                result = Result(self.name, method, columns, record["summary"], record["details"], specs=specs)
                return result, record["settings"]
        return None

    def has_result(self, method: str) -> bool:
        """Return whether both files of `method` exist."""
        return (self.path / f"{method}.csv").exists() and (self.path / f"{method}.json").exists()

    def invalidate_outputs(self) -> None:
        """Move the outputs that depend on the run's states to `outdated/`, in this run and in others."""
        self._archive_outputs(lambda name: "/" not in name)
        self._invalidate_dependents()

    def _invalidate_dependents(self) -> None:
        for marker in (self.path / "used-by").glob("*@*"):
            method, run_name = marker.name.split("@", 1)
            RunDirectory(self.path.parent / run_name)._archive_outputs({f"{method}.csv", f"{method}.json"}.__contains__)
            marker.unlink(missing_ok=True)
        remove_study(self.path.parent)

    def _archive_outputs(self, is_selected: Callable[[str], bool], subdirectory: str = "outdated") -> None:
        """Move the page, its figures and the written files whose name `is_selected` into `subdirectory`."""
        for name in self.list_written_files():
            if name == PAGE_NAME or name.startswith("figures/") or is_selected(name):
                self.move_file(name, f"{subdirectory}/{name}")
        with suppress(OSError):  # It does not exist, or holds a user's file.
            (self.path / "figures").rmdir()

    def rename_run(self, name: str) -> bool:
        """Rename the directory and the run in its tables. Return False if `name` is taken."""
        previous_name, path = self.name, self.path.with_name(name)
        try:
            if os.path.lexists(path):
                return False
            os.rename(self.path, path)  # This fails on every file system if `path` is a non-empty directory.
        except OSError:
            return False
        self.path = path
        sync_path(path.parent)
        if not previous_name.startswith(UNNAMED_PREFIX):
            with suppress(ConfclassError, OSError):  # Another process has renamed it again, and updates the tables.
                self._update_run_name(previous_name)
        return True

    def _update_run_name(self, previous_name: str) -> None:
        self._invalidate_dependents()
        for marker in self.path.parent.glob(f"*/used-by/*@{glob.escape(previous_name)}"):
            marker.rename(marker.with_name(marker.name.removesuffix(previous_name) + self.name))
        self.upgrade_format()
        for name in self.list_written_files():
            if name.endswith(".json") and "/" not in name:
                with suppress(ValueError, KeyError, IndexError):
                    record = msgspec.json.decode((self.path / name).read_bytes()) | {"run": self.name}
                    columns = convert_rows_to_columns(record.pop("rows"))
                    self._write_table(Result(self.name, record["method"], columns), record)


class RunEntry(NamedTuple):
    """A run directory with the content of its run.json."""

    directory: RunDirectory
    origin: Origin
    location: RunLocation  # With symbolic links unresolved.


def scan_run_directories(root: Path) -> list[RunEntry]:
    """Return every run directory under `root`, finished or not. One that the user has renamed is omitted."""
    while True:
        names, entries = sorted(os.listdir(root)) if root.is_dir() else [], []
        for name in names:
            if name.startswith(TEMPORARY_PREFIX):
                continue
            with suppress(ConfclassError, OSError):
                origin = RunDirectory(root / name).load_origin()
                location = origin.resolve_location(root)
                is_generated_name = any(
                    name in candidate.list_names(is_only_run)
                    for candidate in {RunLocation(Path(origin.directory), origin.label), location}
                    for is_only_run in (True, False)
                )
                if is_generated_name or name.startswith(UNNAMED_PREFIX):
                    entries.append(RunEntry(RunDirectory(root / name, location.resolve_links()), origin, location))
        if not names or set(names) <= set(os.listdir(root)):  # Otherwise one was renamed during the scan.
            return entries


def map_run_directories(root: Path) -> dict[RunLocation | None, RunDirectory]:
    """Return the named run directories under `root` by resolved location."""
    directories = (entry.directory for entry in scan_run_directories(root))
    return {directory.location: directory for directory in directories if not directory.name.startswith(UNNAMED_PREFIX)}


def remove_study(root: Path) -> None:
    """Delete the study files that confclass wrote into `root`."""
    for name in filter(is_study_file_name, OutputDirectory(root).list_written_files()):
        (root / name).unlink(missing_ok=True)


def _is_same_table(saved: Result, result: Result) -> bool:
    saved_columns, columns = saved.to_lists(), result.to_lists()
    return saved.details == msgspec.json.decode(to_json(result.details)) and all(
        saved_columns[name] == columns[name] for name in saved_columns.keys() & columns.keys()
    )
