"""Shrink MPB's files in place: python repack.py RUN_DIRECTORY

Densities keep four decimals, which changes no label. Epsilon loses its tensor, which only E and D fields need.
"""

import sys
from pathlib import Path

import h5py
import numpy as np

for path in sorted(Path(sys.argv[1]).glob("*.h5")):
    with h5py.File(path) as file:
        data, description, lattice = (file[name][()] for name in ("data", "description", "lattice vectors"))
    with h5py.File(path, "w") as file:
        decimal_count = None if path.name.endswith("epsilon.h5") else 4
        file.create_dataset("data", data=data, dtype="f4", chunks=data.shape, scaleoffset=decimal_count, compression=9)
        file["description"] = np.bytes_(description)
        file["lattice vectors"] = lattice
