"""Write the example files of docs/other-waves.md: python examples.py OUTPUT_DIRECTORY

Each is a lattice of Gaussian orbitals with one impurity. The density of state 1 falls by a factor e in half a cell from
the impurity, so it is point-confined. States 2 and 3 are equal in every cell, so they are extended.
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from ase import Atoms
from ase.io.cube import write_cube
from scipy.io import savemat

FREQUENCIES = [0.3, 0.4, 0.5]


def create_lattice(cell_count: int, dimension: int, points_per_cell: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the medium and the three densities."""
    positions = np.indices([cell_count * points_per_cell] * dimension) / points_per_cell - cell_count / 2
    site_distance = np.linalg.norm(positions - positions.round(), axis=0)
    impurity_distance = np.linalg.norm(positions.round(), axis=0)
    narrow, wide = np.exp(-((site_distance / 0.25) ** 2)), np.exp(-((site_distance / 0.4) ** 2))
    medium = 1 + narrow * np.where(impurity_distance == 0, 8, 4)
    return medium, [narrow * np.exp(-impurity_distance / 0.5), narrow, wide]


def write_hdf5_files(directory: Path) -> None:
    medium, densities = create_lattice(7, 2, 12)
    with h5py.File(directory / "medium.h5", "w") as file:
        file["medium"] = medium
    for band, (density, frequency) in enumerate(zip(densities, FREQUENCIES, strict=True), start=1):
        with h5py.File(directory / f"mode{band}.h5", "w") as file:
            file["density"], file["frequency"] = density, frequency


def write_matlab_file(directory: Path) -> None:
    medium, densities = create_lattice(7, 2, 12)
    savemat(directory / "modes.mat", {"psi": np.sqrt(np.stack(densities, -1)), "E": FREQUENCIES, "V": -medium})


def write_comsol_export(directory: Path) -> None:
    """Write the spreadsheet layout, with both faces of the periodic domain."""
    medium, densities = create_lattice(7, 2, 12)
    headings, columns = ["x", "y"], list(np.indices((85, 85)) * 10 / 12)
    for density, frequency in zip(densities, FREQUENCIES, strict=True):
        headings += [f"{name} @ freq={10_000 * frequency:g}" for name in ("acpr.p_t (Pa)", "acpr.rho (kg/m^3)")]
        columns += [np.pad(values, (0, 1), "wrap") for values in (np.sqrt(density), 1000 * medium)]
    metadata = ["Model: cavity.mph", "Version: COMSOL 6.0", "Dimension: 2", f"Nodes: {85**2}", "Expressions: 6"]
    header = "\n".join([*metadata, "Length unit: mm", "  ".join(headings)])
    table = np.transpose([column.T.ravel() for column in columns])
    np.savetxt(directory / "modes.txt", table, "%.8E", header=header, comments="% ")


def write_cube_files(directory: Path) -> None:
    atoms = Atoms(["Si"] * 125, 3.0 * (np.indices((5, 5, 5)).reshape(3, -1).T + 0.5), cell=[15] * 3, pbc=True)
    atoms.symbols[62] = "P"
    for band, density in enumerate(create_lattice(5, 3, 6)[1], start=1):
        with (directory / f"state{band}.cube").open("w") as stream:
            write_cube(stream, atoms, density)


if __name__ == "__main__":
    writers = {
        "arrays": write_hdf5_files,
        "matlab": write_matlab_file,
        "comsol": write_comsol_export,
        "cube": write_cube_files,
    }
    for name, write_files in writers.items():
        Path(sys.argv[1], name).mkdir(parents=True, exist_ok=True)
        write_files(Path(sys.argv[1], name))
