"""Time whole processes side by side."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

CLI = [sys.executable, "-m", "confclass"]
RESULTS = "confclass-results"
# A child inherits the peak memory of its parent, so a small process starts each command.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""

type Command = Sequence[object]


class Timing(NamedTuple):
    """The wall time of a process and the peak memory of its largest descendant."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def time_command(command: Command) -> Timing:
    """Run `command` once, and exit if it fails."""
    process = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{process.stderr}")
    return Timing(*map(float, process.stdout.split()))


def compare_commands(*commands: Command, prepare: Callable[[], object], repeat_count: int = 1) -> list[Timing]:
    """Run `commands` in turn `repeat_count` times, and return the fastest timing of each. `prepare` is not timed."""
    timings: list[list[Timing]] = [[] for _ in commands]
    for _ in range(repeat_count):
        for command, command_timings in zip(commands, timings, strict=True):
            prepare()
            command_timings.append(time_command(command))
    return list(map(min, timings))


def create_python_command(call: str) -> Command:
    """Return the command that evaluates `confclass.<call>` in a new interpreter."""
    return [sys.executable, "-c", f"import confclass; confclass.{call}"]


def delete_results() -> None:
    """Delete the default results directory."""
    shutil.rmtree(RESULTS, ignore_errors=True)


def restore_results(template: str) -> None:
    """Replace the results with hard links to those in `template`. confclass never modifies a file in place."""
    delete_results()
    shutil.copytree(template, RESULTS, copy_function=os.link)


def evict_from_page_cache(directory: Path) -> None:
    """Make the next read of each file in `directory` come from the disk."""
    os.sync()
    for path in directory.iterdir():
        with path.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def print_heading(*titles: str) -> None:
    """Start a Markdown table."""
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
