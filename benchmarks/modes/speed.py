"""Time `modes` against `ingest` on a synthetic guide: python -m modes.speed DIRECTORY [K_COUNT]

The default 1,000 k-points of 100 bands take 2 GB in DIRECTORY, and are kept. The times are CPU times of one process.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import separable

BAND_COUNT, ROW_COUNT, RESOLUTION = 100, 32, 8


def write_guide(directory: Path, k_count: int) -> None:
    """Write a guide among rows of rods, whose synthetic bands cross one another all along the path."""
    if (directory / "mpb.out").exists():
        return
    directory.mkdir(parents=True, exist_ok=True)
    x = np.arange(RESOLUTION)[:, None] / RESOLUTION - 0.5
    y = np.arange(ROW_COUNT * RESOLUTION) / RESOLUTION - ROW_COUNT / 2
    medium, size = 1.0 + 11 * ((np.hypot(x, y - y.round()) < 0.3) & (y.round() != 0)), [1, ROW_COUNT]
    separable.write_field(directory / "run-epsilon.h5", medium, "dielectric function, epsilon", size)
    orders, lines = np.arange(1, BAND_COUNT + 1), []
    profiles = [np.cos(np.pi * n * y / ROW_COUNT) ** 2 * (np.exp(-np.abs(y)) if n % 20 == 0 else 1) for n in orders]
    for k_index, k in enumerate(np.linspace(0, 0.5, k_count), 1):
        freqs = 0.1 + orders / 250 + 0.02 * np.sin(orders) * np.cos(2 * np.pi * k)
        for band, mode in enumerate(np.argsort(freqs), 1):
            density = profiles[mode] * (1.2 + np.cos(2 * np.pi * x + mode * k / 10))
            description = f"D field energy density, kpoint {k_index}, band {band}, freq={freqs[mode]:g}"
            path = directory / f"run-dpwr.k{k_index:02d}.b{band:02d}.h5"
            separable.write_field(path, density / density.mean() / ROW_COUNT, description, size)
        lines.append(f"freqs:, {k_index}, {k:g}, 0, 0, {k:g}, {', '.join(f'{f:g}' for f in np.sort(freqs))}\n")
    (directory / "mpb.out").write_text("".join(lines))


def measure_command(*arguments: str | Path) -> tuple[float, float]:
    """Run confclass in one process, and return its CPU time in seconds and its peak memory in MB."""
    command = [sys.executable, "-m", "confclass", *arguments, "--jobs", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(root: Path, k_count: int) -> None:
    directory = root / f"guide-{k_count}"
    write_guide(directory, k_count)
    with tempfile.TemporaryDirectory() as results:
        ingest_time, _ = measure_command("ingest", directory, "--results", results)
        modes_time, memory = measure_command("modes", "--results", results)
    print("| States | `ingest` | `modes` | Ratio | Peak memory of `modes` |\n" + "|---" * 5 + "|")
    times = f"{ingest_time:.1f} s | {modes_time:.1f} s | **{modes_time / ingest_time:.2f}**"
    print(f"| {k_count} × {BAND_COUNT} | {times} | {memory:.0f} MB |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000)
