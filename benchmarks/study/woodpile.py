"""Sweep the radius of the defect pores of an inverse woodpile: python -m study.woodpile DIRECTORY

It solves six supercells of 3x3x3 cells, in one or two minutes each, and takes a seventh from sample_data. It prints the
confined bands in the gap of each, and writes the figure to DIRECTORY/results/study.png.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

import confclass
from study.sizes import read_frequencies, solve_cached

PORE_RADIUS, RADIUS_RATIOS, BAND_COUNT = 0.24, (0.4, 0.6, 0.7, 0.8, 0.9, 0.95), 140
SAMPLE_DIRECTORY, SAMPLE_RATIO = Path(__file__).resolve().parents[2] / "sample_data" / "run_N3", 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    ratios = {directory / f"ratio-{ratio}": ratio for ratio in RADIUS_RATIOS}
    for run, ratio in ratios.items():
        solve_cached("woodpile", {"R": PORE_RADIUS, "ratio": ratio, "bands": BAND_COUNT}, [3, 3, 3], run, [])
    ratios[SAMPLE_DIRECTORY] = SAMPLE_RATIO
    host, k_points = {"R": PORE_RADIUS, "ratio": 1, "bands": 6, "fields": 0}, list(product((0, 0.25, 0.5), repeat=3))
    solve_cached("woodpile", host, [1, 1, 1], directory / "perfect", k_points)
    host_freqs = read_frequencies(directory / "perfect")
    low, high = host_freqs[:, 3].max(), host_freqs[:, 4].min()
    print(f"the gap of the perfect crystal is from {low:.3f} to {high:.3f}")
    confclass.ingest(*ratios, results=directory / "results")
    parameters = {str(run): {"R'/R": ratio} for run, ratio in ratios.items()}
    options = {"results": directory / "results", "parameters": parameters, "freq": [low, high], "figures": "png"}
    [table] = confclass.study(**options)
    confclass.study(**options, kind="point")  # The figure shows only the cavity modes.
    print("R'/R, bands in the gap, point (confident), line (confident), minimum point mode volume, maximum freq_error")
    for run, ratio in sorted(ratios.items(), key=lambda item: item[1]):
        [freqs] = read_frequencies(run)
        points, lines = (table.take_rows((table["R'/R"] == ratio) & (table["kind"] == k)) for k in ("point", "line"))
        counts = [f"{len(modes)} ({(modes['confidence'] >= 0.9).sum()})" for modes in (points, lines)]
        volume, error = min(points["mode_volume"], default=np.nan), max(points["freq_error"], default=np.nan)
        print(ratio, ((low < freqs) & (freqs < high)).sum(), *counts, f"{volume:.3f}", f"{error:.4f}", sep=", ")


if __name__ == "__main__":
    main()
