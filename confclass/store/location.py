"""The location of a run's input files, and the run names that follow from it."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct, field

from confclass.core.errors import replace_unprintable
from confclass.readers.base import Source
from confclass.store.records import compute_digest

FORMAT_VERSION = 3
SAMPLE_BYTES = 2**16  # From the middle of a file: they identify it after a move or a copy.
MAX_NAME_BYTES = 180


class RunLocation(NamedTuple):
    """The identity of a run."""

    directory: Path
    label: str  # `Source.label`, which distinguishes the runs of one directory.

    def resolve_links(self) -> RunLocation:
        """Return the location with symbolic links resolved."""
        return RunLocation(Path(os.path.realpath(self.directory)), self.label)

    @property
    def table_name(self) -> str:
        """The file name of a table of Ẽ and Ṽ; empty for a run of densities."""
        return Source(*self).table_name

    def list_names(self, is_only_run: bool) -> list[str]:
        """Return candidate run names, shortest first. The last is unique.

        Unless the run `is_only_run` in its directory, the names include its file prefix.
        """
        format_name, colon, prefix = self.label.partition(":")
        name = Path(self.table_name).stem if self.table_name else self.directory.name
        if not (is_only_run or self.table_name):
            name += f"-{(prefix.rstrip('-') or 'unprefixed') if colon else format_name}"
        parents = self.directory.parts[1 : None if self.table_name else -1]
        qualified_names = ["-".join([*parents[-depth:], name]) for depth in range(1, len(parents) + 1)]
        digest = compute_digest(replace_unprintable(str(self.directory)), replace_unprintable(self.label))
        return list(map(sanitize_name, (name, *qualified_names, f"{name}-{digest}")))


class Origin(Struct, frozen=True):
    """The content of run.json. Attribute names that differ from the stored ones say so."""

    format_version: int
    directory: str = field(name="folder")
    relative_directory: str = field(name="relative_folder")  # From the run's results.
    label: str
    results_root: str = field(default="", name="results")  # At the time of writing.
    is_only_run: bool = field(default=True, name="alone")
    inode: int = 0  # Of the input directory; a rename preserves it.
    file_digests: dict[str, str] = field(default={}, name="marks")  # From `sample_file_digests`.

    @classmethod
    def from_location(
        cls, location: RunLocation, results_root: Path, is_only_run: bool, file_digests: dict[str, str]
    ) -> Self:
        """Return the record of a run at `location` whose results lie under `results_root`."""
        root, directory = os.path.abspath(results_root), str(location.directory)
        relative_directory = os.path.relpath(directory, os.path.join(root, "run"))
        inode = get_inode(location.directory)
        return cls(
            FORMAT_VERSION, directory, relative_directory, location.label, root, is_only_run, inode, file_digests
        )

    def resolve_location(self, results_root: Path) -> RunLocation:
        """Return the run's current location. In a moved or copied project, that is the project's own directory."""
        relocated = Path(os.path.abspath(results_root / "run" / self.relative_directory))
        if str(relocated) == self.directory or relocated.is_dir():
            return RunLocation(relocated, self.label)
        is_copy = os.path.isdir(self.results_root) and not results_root.samefile(self.results_root)
        is_in_project = Path(self.directory).is_relative_to(Path(self.results_root).parent)
        return RunLocation(relocated if is_copy and is_in_project else Path(self.directory), self.label)


def get_inode(directory: Path) -> int:
    """Return the inode of `directory`, or 0 if it does not exist."""
    return directory.stat().st_ino if directory.is_dir() else 0


def sample_file_digests(directory: Path, names: Iterable[str]) -> dict[str, str]:
    """Return a digest of `SAMPLE_BYTES` of each readable file among `names`."""
    digests = {}
    for name in names:
        with suppress(OSError), open(directory / name, "rb") as stream:
            stream.seek(max(0, (os.fstat(stream.fileno()).st_size - SAMPLE_BYTES) // 2))
            digests[name] = hashlib.sha1(stream.read(SAMPLE_BYTES), usedforsecurity=False).hexdigest()[:12]
    return digests


def is_study_file_name(name: str) -> bool:
    """Return whether `study` may write a file of this `name` into the results directory."""
    return re.fullmatch(r"study(-[a-z-]+)?\.(csv|json|png|pdf|svg|html)", name) is not None


def sanitize_name(name: str) -> str:
    """Return `name` as a single visible directory name that no spreadsheet evaluates as a formula."""
    name = re.sub(r"[?/\\\n]|(?<=;)[=+\-@]", "_", replace_unprintable(name))
    name = name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
    return f"_{name}" if re.match(r"[=+\-@.\s]|$", name) or is_study_file_name(name) else name


def assign_names(
    locations: Collection[RunLocation], prefixed_locations: Collection[RunLocation]
) -> dict[RunLocation, list[str]]:
    """Return the admissible names of each run, best first, independently of the order of `locations`.

    Runs whose names collide all get as many parent directory names as distinguish them. The names of
    `prefixed_locations` include their file prefix.
    """
    run_counts = Counter(location.directory for location in locations if not location.table_name)
    names = {
        location: location.list_names(run_counts[location.directory] == 1 and location not in prefixed_locations)
        for location in locations
    }
    collisions = defaultdict(list)
    for candidates in names.values():
        collisions[candidates[0]].append(candidates)
    for group in collisions.values():
        while len({candidates[0] for candidates in group}) < len(group) and max(map(len, group)) > 1:
            for candidates in group:
                if len(candidates) > 1:
                    del candidates[0]
    return names
