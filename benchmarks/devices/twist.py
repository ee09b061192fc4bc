"""Reference labels from twisted boundary conditions (the Thouless criterion), for any medium.

A state that is confined along a supercell axis does not depend on the Bloch phase across that axis. The labels come
from frequencies and group velocities, with no host crystal and no classifier. Densities only withhold labels.
"""

import argparse
import csv
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import h5py
import numpy as np

# Thouless numbers: the frequency shift for half a turn of the Bloch phase, over the mean level spacing.
MAX_CONFINED_THOULESS = 0.02
MIN_PROPAGATING_THOULESS = 0.3
# A wider state between two barriers would be extended if that part of the medium grew, so it gets no label.
MAX_CONFINED_WIDTH = 0.35  # fraction of an axis that holds 90% of the energy
MIN_PROPAGATING_WIDTH = 0.6  # a narrower state may only be tunnelling to its periodic image
KIND_BY_FREE_AXIS_COUNT = ("point", "line", "plane")


@dataclass(frozen=True)
class Supercell:
    """A supercell for MPB. `size` is 0 along a `no-size` axis. `compute_labels` requires orthogonal axes."""

    size: tuple[float, float, float]
    shapes: Sequence[str]
    band_count: int
    run_function: str = "run-tm"
    background_epsilon: float = 1.0
    resolution: int = 12
    k_point: tuple[float, float, float] = (0.23, 0.31, 0.17)
    guide_axis: int | None = None  # one period long or uniform; every state propagates along it
    second_basis_vector: tuple[float, float] = (0, 1)
    tolerance: float = 1e-7

    @property
    def twist_axes(self) -> list[int]:
        return [axis for axis in range(3) if self.size[axis] and axis != self.guide_axis]


def make_cylinder(x: float, y: float, radius: float, epsilon: float) -> str:
    return f"(make cylinder (center {x:.6f} {y:.6f}) (radius {radius:.6f}) (height infinity) {make_material(epsilon)})"


def make_block(center: Sequence[float], size: Sequence[float], epsilon: float) -> str:
    center_text, size_text = (" ".join(f"{value:.6f}" for value in vector) for vector in (center, size))
    return f"(make block (center {center_text}) (size {size_text}) {make_material(epsilon)})"


def make_material(epsilon: float) -> str:
    return f"(material (make dielectric (epsilon {epsilon:.6f})))"


def run_mpb(supercell: Supercell, k_points: Sequence[np.ndarray], band_function: str, directory: Path) -> str:
    """Solve in `directory`, and return MPB's log."""
    size_text = " ".join(str(length or "no-size") for length in supercell.size)
    basis_text = " ".join(map(str, supercell.second_basis_vector))
    k_text = " ".join(f"(vector3 {k[0]} {k[1]} {k[2]})" for k in k_points)
    control_path = directory / "device.ctl"
    control_path.write_text(
        f"(set! geometry-lattice (make lattice (size {size_text}) (basis2 {basis_text})))\n"
        f"(set! default-material (make dielectric (epsilon {supercell.background_epsilon})))\n"
        f"(set! geometry (list {' '.join(supercell.shapes)}))\n"
        f"(set! k-points (list {k_text})) (set! num-bands {supercell.band_count})\n"
        f"(set! resolution {supercell.resolution}) (set! deterministic? true) (set! tolerance {supercell.tolerance})\n"
        f"({supercell.run_function} {band_function})\n"
    )
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    log = subprocess.check_output(["mpb", control_path.name], cwd=directory, env=environment, text=True)
    control_path.unlink()
    return log


def parse_frequencies(log: str) -> np.ndarray:
    """Return the frequencies in MPB's `log`, with shape (k_count, band_count)."""
    return np.array([line.split(",")[6:] for line in log.splitlines() if "freqs:," in line][1:], dtype=float)


def get_k_point(supercell: Supercell) -> np.ndarray:
    is_active = [axis in supercell.twist_axes or axis == supercell.guide_axis for axis in range(3)]
    return np.multiply(supercell.k_point, is_active)


def compute_widths(density_path: Path, axes: Sequence[int]) -> list[float]:
    """Return, for each axis, the shortest periodic interval that holds 90% of the energy, as a fraction of the axis."""
    with h5py.File(density_path) as file:
        density = file["data"][()]
    widths = []
    for axis in axes:
        profile = np.moveaxis(density, axis, 0).reshape(density.shape[axis], -1).sum(axis=1) / density.sum()
        cumulative = np.r_[0, np.cumsum(np.tile(profile, 2))]
        starts = np.arange(len(profile))
        widths.append((np.searchsorted(cumulative, cumulative[starts] + 0.9) - starts).min() / len(profile))
    return widths


def find_density_paths(run_directory: Path) -> list[Path]:
    """Return the density files, ordered by k index and then by band."""
    paths = run_directory.glob("*dpwr*.h5")
    return sorted(paths, key=lambda path: [int(index) for index in re.findall(r"\.[kb](\d+)", path.name)])


def compute_labels(supercell: Supercell, run_directory: Path) -> list[str]:
    """Return each band's kind, or "" where a Thouless number lies between the two thresholds."""
    axes, k_point = supercell.twist_axes, get_k_point(supercell)
    k_points = [k_point, *(k_point + 0.37 * np.eye(3)[axis] for axis in axes)]
    with tempfile.TemporaryDirectory() as directory:
        log = run_mpb(supercell, k_points, "display-group-velocities", Path(directory))
    frequencies = parse_frequencies(log)
    velocity_line = next(line for line in log.splitlines() if "velocity:," in line)
    velocities = np.array([text.split() for text in re.findall(r"#\(([^)]*)\)", velocity_line)], dtype=float)

    mean_spacing = np.ptp(frequencies[0]) / (supercell.band_count - 1)
    from_velocity = np.abs(velocities[:, axes]) / (2 * np.array(supercell.size)[axes]) / mean_spacing
    from_shift = np.abs(frequencies[0][:, None, None] - frequencies[1:]).min(axis=2) / mean_spacing
    widths = np.array([compute_widths(path, axes) for path in find_density_paths(run_directory)])
    is_confined = (np.maximum(from_velocity, from_shift) < MAX_CONFINED_THOULESS) & (widths < MAX_CONFINED_WIDTH)
    is_free = (from_velocity > MIN_PROPAGATING_THOULESS) & (widths > MIN_PROPAGATING_WIDTH)

    # An axis of `no-size` is no part of the kind: a fibre's core mode is a point of its cross-section.
    periodic_guide_axis_count = int(supercell.guide_axis is not None and supercell.size[supercell.guide_axis] > 0)
    labels = []
    for confined, free in zip(is_confined, is_free, strict=True):
        if not (confined | free).all():
            labels.append("")
        elif free.all():
            labels.append("extended")
        else:
            labels.append(KIND_BY_FREE_AXIS_COUNT[free.sum() + periodic_guide_axis_count])
    return labels


def write_labels(labels: Sequence[Sequence[str]], label_path: Path) -> None:
    """Write the non-empty entries of `labels[k][band]` as CSV, with indices from 1."""
    rows = [(k + 1, band + 1, kind) for (k, band), kind in np.ndenumerate(np.array(labels)) if kind]
    label_path.parent.mkdir(parents=True, exist_ok=True)
    with label_path.open("w", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([("k", "band", "kind"), *rows])


def build_run(supercell: Supercell, run_directory: Path, label_path: Path) -> None:
    """Write MPB's output and truth.csv. The labels are cached in `label_path`."""
    run_directory.mkdir(parents=True, exist_ok=True)
    (run_directory / "mpb.out").write_text(run_mpb(supercell, [get_k_point(supercell)], "output-dpwr", run_directory))
    if not label_path.exists():
        write_labels([compute_labels(supercell, run_directory)], label_path)
    (run_directory / "truth.csv").write_text(label_path.read_text())
    print(run_directory.name, flush=True)


def build_runs[Device](
    devices: Mapping[str, Device], build_device: Callable[[Device, Path, Path], None], label_directory: Path
) -> None:
    """Parse the command line, and call `build_device(device, run_directory, label_path)` for each unfinished run."""
    parser = argparse.ArgumentParser(description="Solve the devices. Finished runs are kept.")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", default="*", help="names to build, as a shell pattern")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    names = [n for n in devices if fnmatch(n, args.only) and not (args.output_directory / n / "truth.csv").exists()]
    with ThreadPoolExecutor(args.jobs) as pool:
        futures = [
            pool.submit(build_device, devices[name], args.output_directory / name, label_directory / f"{name}.csv")
            for name in names
        ]
    for future in futures:
        future.result()
