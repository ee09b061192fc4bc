"""Directory snapshots. A command scans each directory once, however many runs share it."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from confclass.core import limits

type FileStat = tuple[int, int]  # Size in bytes and mtime in ns. A file with the same pair counts as unchanged.
MISSING: FileStat = (-1, -1)


def read_file_stat(directory: Path | str, names: Sequence[str]) -> FileStat:
    """Return the current total size and latest mtime of the files `names`, or MISSING if one cannot be accessed."""
    try:
        statuses = [os.stat(os.path.join(directory, name)) for name in names]
    except OSError:
        return MISSING
    return _combine_file_stats([(status.st_size, status.st_mtime_ns) for status in statuses])


def _combine_file_stats(file_stats: Sequence[FileStat]) -> FileStat:
    return sum(size for size, _ in file_stats), max((mtime_ns for _, mtime_ns in file_stats), default=0)


class DirectorySnapshot:
    """The entries of a directory, which is empty if it does not exist.

    Args:
        directory: The directory to scan.
        timestamp_ns: The start time of the command. As a cache key, it makes the next command scan again.
    """

    def __init__(self, directory: Path, timestamp_ns: int) -> None:
        self.directory, self.timestamp_ns = directory, timestamp_ns
        self.file_stats: dict[str, FileStat] = {}
        self.directories: list[str] = []
        entries = []
        with suppress(FileNotFoundError, NotADirectoryError):
            entries = list(os.scandir(directory))
        limits.check_limit(len(entries), limits.MAX_FILES, "files")
        for entry in entries:
            try:
                if entry.is_dir():
                    self.directories.append(entry.name)
                elif not entry.name.startswith("._"):  # AppleDouble metadata, which macOS adds to copies.
                    status = entry.stat()
                    self.file_stats[entry.name] = status.st_size, status.st_mtime_ns
            except OSError:  # A broken link, which is reported if it is read.
                self.file_stats[entry.name] = MISSING
        self.names = sorted(self.file_stats)

    def get_file_stat(self, names: Sequence[str]) -> FileStat:
        """Return the total size and latest mtime of the files `names`."""
        if len(names) == 1:
            return self.file_stats.get(names[0], MISSING)
        return _combine_file_stats([self.file_stats.get(name, MISSING) for name in names])

    def find_names(self, prefix: str) -> list[str]:
        """Return the sorted file names that start with `prefix`."""
        return self.names[bisect_left(self.names, prefix) : bisect_left(self.names, prefix + "\U0010ffff")]

    def compute_fingerprint(self, names: Sequence[str]) -> str:
        """Return a hash of the names, sizes and mtimes of the files `names`."""
        content = os.fsencode("/".join(names)) + msgspec.json.encode(list(map(self.file_stats.get, names)))
        return hashlib.sha1(content, usedforsecurity=False).hexdigest()[:12]

    @cached_property
    def non_hdf5_fingerprint(self) -> str:
        """The fingerprint of all files that are not HDF5, any of which may be a log."""
        names = [name for name in self.names if not name.endswith(".h5")]
        # An unreadable file counts twice, so that a change of permissions changes the fingerprint.
        return self.compute_fingerprint(names + [n for n in names if not os.access(self.directory / n, os.R_OK)])


get_snapshot = lru_cache(8)(DirectorySnapshot)
