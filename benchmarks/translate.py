"""Copy a labelled set with each run translated on its periodic grid: python -m translate SOURCE OUTPUT_DIRECTORY"""

import os
import shutil
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np


def translate_run(source: Path, target: Path) -> None:
    """Roll every array of the grid's shape by one random offset, whose seed is the run's name."""
    shutil.copytree(source, target)
    fractions = np.random.default_rng(zlib.crc32(source.name.encode())).random(3)
    for path in target.glob("*.h5"):
        status = path.stat()
        with h5py.File(path, "r+") as file:
            shape = file["data"].shape
            for dataset in (
                dataset for name, dataset in file.items() if dataset.shape == shape and "lattice" not in name
            ):
                dataset[...] = np.roll(dataset[()], (fractions[: len(shape)] * shape).astype(int), range(len(shape)))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # The times tell the files of one solve.


if __name__ == "__main__":
    for truth_path in Path(sys.argv[1]).glob("*/truth.csv"):
        if not (directory := Path(sys.argv[2], truth_path.parent.name)).exists():
            translate_run(truth_path.parent, directory)
