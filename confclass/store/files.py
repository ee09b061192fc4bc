"""Atomic, durable writes, and a record of the output files that confclass wrote."""

import errno
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

from confclass.core.errors import ConfclassError

TEMPORARY_PREFIX = ".part-"
MARKER_DIRECTORY = ".confclass"
MAX_COMMAND_SECONDS = 7 * 86400  # No command runs longer, so an older unreferenced file belongs to none.


def sync_path(path: Path) -> None:
    """Flush the file or directory `path` to the disk, where the platform and the file system support it."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def is_expired(path: Path) -> bool:
    """Return whether `path` was last modified before any running command can have started."""
    return time.time() - path.stat().st_mtime > MAX_COMMAND_SECONDS


def _create_directory(directory: Path, root: Path | None) -> None:
    if directory != root and not directory.is_dir():
        _create_directory(directory.parent, root)
        directory.mkdir(exist_ok=True)
        sync_path(directory.parent)


@contextmanager
def open_atomic(
    path: Path,
    mode: str = "wb",
    root: Path | None = None,
    before_rename: Callable[[Path], None] | None = None,
    sync: bool = True,
) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` on success. After a crash, `path` has the old or the new content.

    Args:
        path: The file to write. Missing parent directories are created.
        mode: "wb", or "w" for UTF-8 text.
        root: An ancestor of `path` that is never created, because another process may have renamed it.
        before_rename: Called with the temporary path once its content is on the disk.
        sync: If False, the content survives a power failure only after `sync_path` of the file and its directory.
    """
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}")
    encoding, newline = (None, None) if "b" in mode else ("utf-8", "")
    try:
        _create_directory(path.parent, root)
        with open(temporary_path, mode, encoding=encoding, newline=newline) as stream:
            yield stream
            stream.flush()
            if sync:
                os.fsync(stream.fileno())
        if before_rename:
            before_rename(temporary_path)
        os.replace(temporary_path, path)
        if sync:
            sync_path(path.parent)
    except OSError as error:
        raise ConfclassError(
            f"cannot write {path}: {error.strerror or error}. Earlier results are unchanged; free disk space, or "
            "choose another directory with --results"
        ) from error
    finally:
        if os.path.lexists(temporary_path):
            temporary_path.unlink()


class OutputDirectory:
    """A directory in which confclass replaces, moves and deletes only the files that it wrote.

    Before a file appears, an empty marker `.confclass/<name>@<content digest>` is created. Markers are never
    modified, so concurrent writers need no lock, and a file that the user edited or replaced has no marker.
    All names are relative to `path`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def _get_marker(self, name: str, content_path: Path) -> Path:
        with open(content_path, "rb") as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.sha1(usedforsecurity=False)).hexdigest()
        return self.path / MARKER_DIRECTORY / f"{quote(name, safe='')}@{digest[:16]}"

    def record_file(self, name: str, content_path: Path) -> None:
        """Record that confclass wrote the content of `content_path` under `name`."""
        marker = self._get_marker(name, content_path)
        _create_directory(marker.parent, self.path)
        marker.touch()
        sync_path(marker.parent)

    def is_user_file(self, name: str) -> bool:
        """Return whether something exists at `name` that confclass did not write."""
        path = self.path / name
        try:
            return path.is_dir() or not self._get_marker(name, path).exists()
        except FileNotFoundError:
            return path.is_symlink()

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise `ConfclassError` if writing any of `names` would overwrite a user's file."""
        if paths := [str(self.path / name) for name in names if self.is_user_file(name)]:
            raise ConfclassError(
                f"refusing to overwrite {', '.join(paths)}: not written by confclass, or modified since. Move or "
                "delete it, or choose another directory with --results"
            )

    def list_written_files(self) -> list[str]:
        """Return the names of the existing files that confclass wrote, and delete expired markers of other content."""
        markers: dict[str, list[Path]] = {}
        for marker in (self.path / MARKER_DIRECTORY).glob("*@*"):
            markers.setdefault(unquote(marker.name.rpartition("@")[0]), []).append(marker)
        names = []
        for name, candidates in markers.items():
            current_marker = None
            with suppress(FileNotFoundError, IsADirectoryError):
                current_marker = self._get_marker(name, self.path / name)
            for marker in candidates:
                with suppress(FileNotFoundError):
                    if marker == current_marker:
                        names.append(name)
                    elif is_expired(marker):
                        marker.unlink()
        return sorted(name for name in names if not os.path.isabs(name) and ".." not in Path(name).parts)

    @contextmanager
    def open_output(self, name: str, mode: str = "wb") -> Iterator[IO[Any]]:
        """Open `name` as `open_atomic` does, unless a user's file has that name."""
        self.check_writable([name])
        with open_atomic(self.path / name, mode, self.path, lambda path: self.record_file(name, path)) as stream:
            yield stream

    def write_file(self, name: str, content: bytes) -> Path:
        """Write `content` to `name` atomically, and return its path."""
        with self.open_output(name) as stream:
            stream.write(content)
        return self.path / name

    def move_file(self, name: str, target_name: str) -> None:
        """Move the written file `name` to `target_name`, or delete it if a user's file is there."""
        path, target = self.path / name, self.path / target_name
        with suppress(FileNotFoundError):  # A concurrent process moved it first.
            if self.is_user_file(target_name):
                path.unlink()
                return
            self.record_file(target_name, path)
            _create_directory(target.parent, self.path)
            os.replace(path, target)
            sync_path(path.parent)
