"""Build the labelled runs: python make.py DIRECTORY [--cases CASES.json] [--only PATTERN]

Each run is DIRECTORY/<structure>_N<size>/, holding what MPB wrote and truth.csv (band, c), which
leaves out the bands that have no label. Finished runs are kept. Needs numpy, h5py and `mpb`.
"""

import argparse
import csv
import json
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

import by_k
import separable
from disputed import write_disputed
from solver import CORPUS_DIRECTORY, DIMENSIONS, read_log, run_mpb


def write_truth(freqs: np.ndarray, windows: list[list[float]], directory: Path) -> None:
    """Label each band whose frequencies[k, band] all lie in one window."""
    with (directory / "truth.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["band", "c"])
        for band, band_freqs in enumerate(freqs.T, start=1):
            writer.writerows(
                [band, c] for low, high, c in windows if low <= band_freqs.min() and band_freqs.max() <= high
            )


def write_truth_by_k(structure: dict, size: int | list[int], directory: Path) -> None:
    """For a lone line or plane, also write truth-by-k.csv, which labels guided modes inside the bulk bands too."""
    family, parameters, cells = structure["family"], structure["params"], get_cell_counts(structure, size)
    if by_k.find_defect_axes(family, parameters) and min(cells) > 2 and not (directory / "truth-by-k.csv").exists():
        k_points, freqs = read_log((directory / "mpb.out").read_text())
        labels = np.array(
            [by_k.label_states(family, parameters, cells, k, row) for k, row in zip(k_points, freqs, strict=True)]
        )
        rows = [f"{band},{c[0]}\n" for band, c in enumerate(labels.T, start=1) if c.min() == c.max() >= 0]
        (directory / "truth-by-k.csv").write_text("".join(["band,c\n", *rows]))


def get_cell_counts(structure: dict, size: int | list[int]) -> list[int]:
    """Return the cell count along each axis. `size` is one number for all axes, or a list."""
    dimension_count = DIMENSIONS.get(structure["family"]) or len(structure["params"]["depths"])
    return size if isinstance(size, list) else [size] * dimension_count


def format_run_name(name: str, size: int | list[int]) -> str:
    return f"{name}_N{'x'.join(map(str, np.atleast_1d(size)))}"


def build_run(structure: dict, size: int | list[int], directory: Path) -> None:
    family, parameters, cells = structure["family"], structure["params"], get_cell_counts(structure, size)
    if family == "separable":
        separable.write_run(parameters["depths"], cells, directory)
    else:
        band_count = structure.get("bands") or round(structure["bands_per_cell"] * np.prod(cells)) + 8
        freqs = run_mpb(family, {**parameters, "bands": band_count}, cells, directory, structure.get("kpoints", ()))
        write_truth(freqs, structure["windows"], directory)
    print(directory.name, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cases", type=Path, default=CORPUS_DIRECTORY / "cases" / "base.json")
    parser.add_argument("--only", default="*", help="run names to build, as a shell pattern")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    runs = [
        (structure, size, args.directory / format_run_name(name, size))
        for name, structure in json.loads(args.cases.read_text()).items()
        for size in structure["sizes"]
    ]
    runs = [run for run in runs if fnmatch(run[2].name, args.only)]
    pending_runs = [run for run in runs if not (run[2] / "truth.csv").exists()]
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda run: build_run(*run), pending_runs))
        list(pool.map(lambda run: write_truth_by_k(*run), runs))
    if args.cases.name != "base.json":  # Its windows already exclude such states.
        for structure in {id(run[0]): run[0] for run in runs if run[0]["family"] != "separable"}.values():
            write_disputed(
                {
                    directory: get_cell_counts(run_structure, size)
                    for run_structure, size, directory in runs
                    if run_structure is structure
                }
            )
