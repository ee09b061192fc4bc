"""Measure the CPU time and peak memory of `report` on synthetic waveguides with 50 and 500 rows.

Usage: python benchmarks/report_size.py [COMMAND...], where COMMAND runs confclass.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from corpus.separable import write_field

ROW_COUNTS = (50, 500)
POINTS_PER_PERIOD, K_COUNT, BULK_BAND_COUNT = 16, 8, 20


def write_waveguide(directory: Path, row_count: int) -> None:
    """Write MPB's files for a missing row among `row_count` rows of rods, with one guided mode."""
    directory.mkdir()
    ranges = (np.arange(POINTS_PER_PERIOD * count) / POINTS_PER_PERIOD - count / 2 for count in (1, row_count))
    x, y = np.meshgrid(*ranges, indexing="ij")
    rods = np.clip((0.3 - np.hypot(x, y - y.round())) * POINTS_PER_PERIOD + 0.5, 0, 1) * (y.round() != 0)
    write_field(directory / "epsilon.h5", 1 + 11 * rods, "dielectric function, epsilon", [1, row_count])
    densities = [1.2 - np.cos(2 * np.pi * n * y / row_count) for n in range(1, BULK_BAND_COUNT + 1)]
    densities.append(np.exp(-2 * np.abs(y)))
    with open(directory / "mpb.out", "w") as log:
        for k_number, k in enumerate(np.linspace(0, 0.5, K_COUNT), 1):
            freqs = [*(0.1 + np.arange(BULK_BAND_COUNT) / 200 + k / 20), 0.33 + 0.03 * np.cos(2 * np.pi * k)]
            for band, (freq, density) in enumerate(zip(freqs, densities, strict=True), 1):
                description = f"D field energy density, kpoint {k_number}, band {band}, freq={freq:g}"
                path = directory / f"dpwr.k{k_number:02d}.b{band:02d}.h5"
                write_field(path, density / density.mean() / row_count, description, [1, row_count])
            log.write(f"freqs:, {k_number}, {k:g}, 0, 0, {k:g}, {', '.join(f'{freq:g}' for freq in freqs)}\n")


def measure_report(command: list[str], row_count: int) -> tuple[float, float]:
    """Return the CPU seconds and the peak memory in MB of `report` in one process."""
    with TemporaryDirectory() as directory:
        write_waveguide(Path(directory, "guide"), row_count)
        subprocess.run([*command, "ingest", "guide"], cwd=directory, check=True, capture_output=True)
        with subprocess.Popen([*command, "report", "--jobs", "1"], cwd=directory, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"report failed for {row_count} rows")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    command = sys.argv[1:] or [sys.executable, "-m", "confclass"]
    small, large = (measure_report(command, row_count) for row_count in ROW_COUNTS)
    for row_count, (seconds, megabytes) in zip(ROW_COUNTS, (small, large), strict=True):
        print(f"{row_count} rows: {seconds:.1f} s of CPU time, {megabytes:.0f} MB")
    print(f"ratios: time {large[0] / small[0]:.2f}, memory {large[1] / small[1]:.2f}")
