"""Have the kernel read the next files into the page cache while the current one is measured. Linux only."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from confclass.readers.base import Reader, State

LOOKAHEAD_BYTES, MAX_LOOKAHEAD_STATES = 2**25, 64  # A disk or a file server is fast only with many reads in flight.
ADVICE_BYTES = 2**19  # Linux truncates one piece of advice to the device's maximum request size.

if sys.platform == "linux":
    import resource


def count_disk_reads() -> int:
    """Return the number of blocks that this thread has requested from storage; 0 on other platforms than Linux."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock if sys.platform == "linux" else 0


def iter_prefetched(reader: Reader, states: Sequence[State]) -> Iterator[State]:
    """Yield `states` in order. While reading them misses the page cache, request the files of the following ones."""
    requested_sizes: dict[int, int] = {}  # By index of the upcoming states.
    requested_paths, previous_count = set[str](), count_disk_reads()
    for index, state in enumerate(states):
        requested_sizes.pop(index, None)
        read_count = count_disk_reads()
        if read_count > previous_count:
            for upcoming in range(index + len(requested_sizes) + 1, min(len(states), index + MAX_LOOKAHEAD_STATES)):
                if sum(requested_sizes.values()) >= LOOKAHEAD_BYTES:
                    break
                paths = set(reader.get_paths([states[upcoming]])) - requested_paths
                requested_paths |= paths
                requested_sizes[upcoming] = sum(map(request_file, paths))
        previous_count = read_count
        yield state


def request_file(path: str) -> int:
    """Start reading up to `LOOKAHEAD_BYTES` of the file, and return that size. Errors are left to the file's reader."""
    size = 0
    with suppress(OSError), open(path, "rb", buffering=0) as stream:
        size = min(stream.seek(0, os.SEEK_END), LOOKAHEAD_BYTES)
        for offset in range(0, size, ADVICE_BYTES):
            os.posix_fadvise(stream.fileno(), offset, ADVICE_BYTES, os.POSIX_FADV_WILLNEED)
    return size
