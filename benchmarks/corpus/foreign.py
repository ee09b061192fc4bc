"""Measure how ingest recognises files of another structure without a log: python foreign.py DIRECTORY...

Each run below a DIRECTORY is validated with no log: with its epsilon file, where a
refusal is false, and with that of every run in the same parent directory that has the same grid but another medium.
"""

import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import h5py
import numpy as np

from confclass.core.options import ReadOptions
from confclass.readers.discovery import RunSearch
from confclass.readers.solves import StateFileTable


def validate_run(run_directory: Path, epsilon_path: Path) -> dict[str, str]:
    """Return "refused", "accepted" or "untested" for each parity of the run, if its medium were `epsilon_path`."""
    with tempfile.TemporaryDirectory() as directory:
        for path in run_directory.glob("*.h5"):
            Path(directory, path.name).symlink_to((epsilon_path if path.match("*epsilon.h5") else path).resolve())
        [source] = RunSearch([directory], ReadOptions(), Path(directory, "results"), 0).sources
        reader, outcomes = source.reader, {}
        grid = reader.read_grid(source.states[0])
        medium = reader.read_medium(grid)
        for parity in {state.parity for state in source.states}:
            states = [state for state in source.get_requested_states() if state.parity == parity]
            rows = [(*state.key, reader.read_density(state).freq, state.files[0].encode()) for state in states]
            mtimes_ns = np.full(len(rows), epsilon_path.stat().st_mtime_ns)
            is_present = np.ones(len(rows), bool)
            table = StateFileTable(*map(np.array, zip(*rows, strict=True)), mtimes_ns, is_present, ~is_present)
            is_foreign, is_untested = reader.find_foreign_states(table, grid, medium)
            outcomes[parity] = "refused" if is_foreign.any() else "untested" if is_untested.all() else "accepted"
        return outcomes


def read_epsilon(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the scalar permittivity and the lattice vectors."""
    with h5py.File(path) as file:
        return file["data"][()], file["lattice vectors"][()]


if __name__ == "__main__":
    paths = [path for root in sys.argv[1:] for path in sorted(Path(root).rglob("*epsilon.h5"))]
    media = {path: read_epsilon(path) for path in paths if any(path.parent.glob("*dpwr*"))}
    counts = Counter()
    for (path, (epsilon, lattice)), (other_path, (other_epsilon, other_lattice)) in product(media.items(), repeat=2):
        is_comparable = epsilon.shape == other_epsilon.shape and np.allclose(lattice, other_lattice)
        is_sibling = path.parent.parent == other_path.parent.parent
        if path == other_path or (is_sibling and is_comparable and not np.allclose(epsilon, other_epsilon)):
            case = "same structure" if path == other_path else "other structure"
            for parity, outcome in validate_run(path.parent, other_path).items():
                counts[case, "TM" if parity.startswith("tm") else "vector", outcome] += 1
                if (outcome == "refused") == (path == other_path):
                    print(f"{outcome}: {path.parent} ({parity}) with the medium of {other_path.parent.name}")
    for key, count in sorted(counts.items()):
        print(f"{', '.join(key)}: {count}")
