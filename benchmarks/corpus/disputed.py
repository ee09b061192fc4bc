"""Find the bands whose frequency window gives the wrong label, without any classifier.

A window cannot see a cavity mode that lies inside a guided or bulk band. Such a mode shows in a larger supercell: it
keeps its frequency and its peak density, while the peak of any other state falls at least as 1 / N. A band is also
disputed if its window and its wave vector along a guide (by_k.py) disagree.
"""

from itertools import combinations
from pathlib import Path

import h5py
import numpy as np

from score import read_truth
from solver import read_log

FREQUENCY_TOLERANCE, PEAK_TOLERANCE = 0.008, 0.1  # Relative changes within which two states are the same mode.
MIN_SIZE_RATIO = 1.15  # Along every axis, between two supercells that are compared.


def read_first_k_point(directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequency and the peak density of each band, at the first k-point."""
    freqs = read_log((directory / "mpb.out").read_text())[1][0]
    peaks = []
    for band in range(1, len(freqs) + 1):
        with h5py.File(next(directory.glob(f"*dpwr.k01.b{band:02d}.*"))) as file:
            peaks.append(file["data"][()].max())
    return freqs, np.array(peaks)


def write_disputed(runs: dict[Path, list[int]]) -> None:
    """Write disputed.csv into each directory of `runs`, which maps the runs of one structure to their cell counts."""
    states, cavity_modes = {directory: read_first_k_point(directory) for directory in runs}, []
    for small, large in combinations(sorted(runs, key=lambda directory: np.prod(runs[directory])), 2):
        if np.divide(runs[large], runs[small]).min() >= MIN_SIZE_RATIO:
            (freqs, peaks), (small_freqs, small_peaks) = states[large], states[small]
            is_unchanged = np.isclose(freqs[:, None], small_freqs, FREQUENCY_TOLERANCE) & np.isclose(
                peaks[:, None], small_peaks, PEAK_TOLERANCE
            )
            is_unchanged &= peaks[:, None] > 2 * np.median(peaks)  # Extended states can match by chance.
            cavity_modes += zip(freqs[is_unchanged.any(1)], peaks[is_unchanged.any(1)], strict=True)
    for directory, (freqs, peaks) in states.items():
        labels_by_k, lines = read_truth(directory / "truth-by-k.csv"), ["band,c\n"]
        for band, c in read_truth(directory / "truth.csv").items():
            state = freqs[band - 1], peaks[band - 1]
            is_cavity_mode = state[0] > 0 and any(
                np.allclose(state, other, (FREQUENCY_TOLERANCE, 2 * PEAK_TOLERANCE)) for other in cavity_modes
            )
            if (is_cavity_mode and c < len(runs[directory])) or labels_by_k.get(band, c) != c:
                lines.append(f"{band},{c}\n")
        (directory / "disputed.csv").write_text("".join(lines))
