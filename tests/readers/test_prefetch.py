"""Prefetching reads upcoming files into the page cache, and changes no result."""

import os
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

import confclass
from confclass.readers import prefetch
from helpers import SAMPLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="prefetching is implemented for Linux only")
PATH_READER = SimpleNamespace(get_paths=list)  # Each state is its file's path.


def test_cache_miss_starts_the_reading_of_upcoming_files(tmp_path):
    paths, file_bytes = [str(tmp_path / f"{index}.h5") for index in range(6)], 2**21
    for path in paths:
        with open(path, "wb", buffering=0) as stream:
            stream.write(os.urandom(file_bytes))
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    iterator, initial_count = prefetch.iter_prefetched(PATH_READER, paths), prefetch.count_disk_reads()
    Path(next(iterator)).read_bytes()
    if prefetch.count_disk_reads() == initial_count:
        pytest.skip("the file system is in memory")
    assert next(iterator) == paths[1]
    assert (prefetch.count_disk_reads() - initial_count) * 512 >= 5 * file_bytes  # All files but paths[1].


def test_lookahead_is_bounded_and_requests_each_file_once(monkeypatch):
    requested, paths = [], [f"{index}.h5" for index in range(30)]
    monkeypatch.setattr(prefetch, "count_disk_reads", count().__next__)
    monkeypatch.setattr(prefetch, "request_file", lambda path: requested.append(path) or prefetch.LOOKAHEAD_BYTES // 4)
    for index, path in enumerate(prefetch.iter_prefetched(PATH_READER, paths)):
        assert path == paths[index]
        assert requested == paths[1 : index + 5]


def test_unreadable_files_are_left_to_their_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(prefetch, "count_disk_reads", count().__next__)
    (tmp_path / "empty").touch()
    paths = [str(tmp_path / name) for name in ("first", "missing", "empty", "")]
    assert list(prefetch.iter_prefetched(PATH_READER, paths)) == paths


def test_prefetching_changes_no_value(monkeypatch):
    requested, request_file = [], prefetch.request_file
    monkeypatch.setattr(prefetch, "request_file", lambda path: requested.append(path) or request_file(path))
    monkeypatch.setattr(prefetch, "count_disk_reads", lambda: 0)
    [expected] = confclass.ingest(SAMPLE / "run_N2", results="cached", jobs=1)
    assert not requested
    monkeypatch.setattr(prefetch, "count_disk_reads", count().__next__)
    [actual] = confclass.ingest(SAMPLE / "run_N2", results="prefetched", jobs=1)
    assert len(set(requested)) == len(actual) - 1 == 53
    assert actual.rows() == expected.rows()
