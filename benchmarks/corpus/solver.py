"""Run MPB on one of the control files in this directory."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

CORPUS_DIRECTORY = Path(__file__).resolve().parent
DIMENSIONS = {"woodpile": 3, "crystal2d": 2, "stack": 1}


def run_mpb(
    family: str,
    parameters: Mapping[str, float],
    cells: Sequence[int],
    directory: Path,
    k_points: Iterable[Sequence[float]] = (),
) -> np.ndarray:
    """Solve in `directory`, keep the log there as mpb.out, and return frequencies[k, band]."""
    settings = {**parameters, **dict(zip(("Nx", "Ny", "Nz"), cells, strict=False))}
    arguments = [f"{name}={value}" for name, value in settings.items()]
    if vectors := " ".join(f"(vector3 {' '.join(map(str, k))})" for k in k_points):
        arguments.append(f"kpoints=(list {vectors})")
    directory.mkdir(parents=True, exist_ok=True)
    log = subprocess.run(
        ["mpb", *arguments, str(CORPUS_DIRECTORY / f"{family}.ctl")],
        cwd=directory,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    (directory / "mpb.out").write_text(log)
    return read_log(log)[1]


def read_log(log: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the k-vectors and frequencies[k, band]."""
    rows = np.array([line.split(",")[2:] for line in log.splitlines() if "freqs:," in line][1:], dtype=float)
    return rows[:, :3], rows[:, 4:]
