"""Score the localisation length of `study --ensemble` against the Lyapunov exponent of random stacks."""

import os
import subprocess
from pathlib import Path

import numpy as np

import confclass
from study.sizes import read_frequencies

CONTROL_FILE = Path(__file__).resolve().parents[2] / "sample_data" / "random-stack.ctl"
MEAN_WIDTH, INDEX = 0.3, 3.0  # Of the dielectric layers in CONTROL_FILE.
# The number of periods, the disorder strengths and the seeds of each set.
SETS = {"tuning": (60, (0.1, 0.25), range(1, 11)), "headline": (100, (0.15, 0.28), range(101, 117))}
MAX_LENGTH_FRACTION = 0.05  # Of the supercell: the energy then falls by e^10 half way to the periodic image.
MIN_STATE_COUNT = 30  # Per bin.
BIN_COUNT = 20


def compute_lyapunov_exponents(freqs: np.ndarray, strength: float, period_count: int = 20_000) -> np.ndarray:
    """Return the growth rate of the field per period at each of `freqs` (c/a), in one long random stack."""
    widths = MEAN_WIDTH + strength * np.random.default_rng(0).uniform(-1, 1, period_count + 1)
    field, derivative, log_growth = np.ones_like(freqs), np.zeros_like(freqs), np.zeros_like(freqs)
    for width, air_width in zip(widths[:-1], 1 - (widths[:-1] + widths[1:]) / 2, strict=True):
        for index, thickness in ((INDEX, width), (1.0, air_width)):  # `derivative` is in units of 2πf.
            cosine, sine = np.cos(phase := 2 * np.pi * freqs * index * thickness), np.sin(phase)
            field, derivative = cosine * field + sine * derivative / index, cosine * derivative - index * sine * field
        norm = np.hypot(field, derivative)
        field, derivative, log_growth = field / norm, derivative / norm, log_growth + np.log(norm)
    return log_growth / period_count


def solve_stack(directory: Path, **parameters: float) -> None:
    if not (directory / "mpb.out").exists():
        directory.mkdir(parents=True, exist_ok=True)
        command = ["mpb", *(f"{name}={value}" for name, value in parameters.items()), CONTROL_FILE]
        log = subprocess.check_output(command, cwd=directory, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        (directory / "mpb.out").write_bytes(log)


def print_scores(set_name: str, directory: Path, results: Path) -> None:
    period_count, strengths, seeds = SETS[set_name]
    runs = {strength: [directory / f"W{strength}-seed{seed}" for seed in seeds] for strength in strengths}
    for strength, paths in runs.items():
        for seed, path in zip(seeds, paths, strict=True):
            solve_stack(path, N=period_count, W=strength, seed=seed)
    [table] = confclass.study(directory, ensemble="seed", bins=BIN_COUNT, results=results, figures=[])
    print("W, freq, states, confined fraction, decay_length, its error, 1 / (2 Lyapunov exponent), ratio")
    ratios = []
    for strength, paths in runs.items():
        freqs = np.concatenate([read_frequencies(path).ravel() for path in paths])
        grid = np.linspace(freqs.min(), freqs.max(), 400)
        exponents = np.interp(freqs, grid, compute_lyapunov_exponents(grid, strength))
        for row in table.take_rows((table["W"] == strength) & (table["state_count"] >= MIN_STATE_COUNT)).rows():
            # The energy decays twice as fast as the field. The mean is over the states of the bin.
            expected = 0.5 / exponents[(freqs >= row["freq_min"]) & (freqs <= row["freq_max"])].mean()
            if 0 < expected <= MAX_LENGTH_FRACTION * period_count:
                length, error = row["decay_length"] or np.nan, row["decay_length_error"] or np.nan
                ratios.append(length / expected)
                values = row["freq"], row["state_count"], row["confined_fraction"], length, error, expected, ratios[-1]
                print(strength, *(f"{value:.3g}" for value in values), sep=", ")
    passed_count = (np.abs(np.subtract(ratios, 1)) <= 0.2).sum()
    interval = f"{np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2f}"
    print(f"{passed_count} of {len(ratios)} bins are within 20%; ratio {interval}, median {np.nanmedian(ratios):.2f}")
