"""Write the input of each reader, at a usual size (scale 1) or ten times that (scale 10).

`python formats.py DIRECTORY [TITLE...]` compares the CPU time of `ingest` with that of only loading the same files with
their format's library. The title `eigh` compares `from_sites` and `classify` on 10,000 sites with `numpy.linalg.eigh`.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat, savemat

import confclass
import inputs
from timing import print_heading, print_row

type Arguments = tuple[list[str], dict[str, Any]]  # The paths and the options of `confclass.classify`.


def create_states(state_count: int, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return a medium of 9 cells per axis with one impurity, and densities of which the first is bound to it."""
    positions = np.indices(shape) * 9 / shape[0] - 4.5
    orbitals = np.exp(-((np.linalg.norm(positions - positions.round(), axis=0) / 0.3) ** 2))
    distances = np.linalg.norm(positions.round(), axis=0)
    waves = [1.5 + np.cos(2 * np.pi * (index % 4 * positions[0] / 9 + index / 7)) for index in range(1, state_count)]
    return 1 + orbitals * np.where(distances, 4, 8), orbitals * np.array([np.exp(-2 * distances), *waves])


def write_mpb_fields(directory: Path, scale: int) -> Arguments:
    for path in list(inputs.write_run(directory, 50 * scale, 9, (12, 12)).glob("*dpwr*")):
        with h5py.File(path, "r+") as file:
            field, description = np.sqrt(file.pop("data")[()]), file.pop("description")[()]
            file.update({"z.r": 0.6 * field, "z.i": 0.8 * field, "Bloch wavevector": [0.25, 0.25, 0]})
            file["description"] = np.bytes_(description.replace(b"D field energy density", b"h field"))
        path.rename(path.with_name(path.name.replace("dpwr", "h")))
    return [str(directory)], {}


def write_reduced_logs(directory: Path, scale: int) -> Arguments:
    """Write a sweep in one directory, whose logs have only their `freqs:` lines."""
    for log in inputs.write_prefixed_runs(directory, 3 * scale).glob("*.out"):
        log.write_text(log.read_text().partition("Outputting")[0])
    return [str(directory)], {}


def write_stack(file_name: str, directory: Path, scale: int) -> Arguments:
    medium, densities = create_states(50 * scale, (180, 180))
    arrays = {"W": densities, "f": np.arange(1.0, len(densities) + 1), "V": medium}
    options = {"dataset": "W", "frequency_dataset": "f", "medium_dataset": "V", "state_axis": 0}
    if file_name.endswith(".npy"):
        np.save(directory / file_name, densities)
        np.save(directory / "medium.npy", medium)
        options = {"stacked": True, "medium": "medium.npy", "frequencies": arrays["f"].tolist()}
    elif file_name.endswith(".npz"):
        np.savez(directory / file_name, **arrays)
    elif file_name.endswith(".mat"):
        savemat(directory / file_name, arrays, do_compression=True)
    else:
        with h5py.File(directory / file_name, "w") as file:
            file.update(arrays)
    return [str(directory)], {"arrays": options}


def write_comsol_export(directory: Path, scale: int) -> Arguments:
    medium, densities = create_states(20 * scale, (144, 144))
    table = np.reshape([*np.indices(medium.shape), medium, *np.sqrt(densities)], (len(densities) + 3, -1)).T
    modes = (f"acpr.p_t (Pa) @ freq={100 + band}" for band in range(len(densities)))
    headings = " ".join(["x y acpr.rho (kg/m^3) @ freq=100", *modes])
    header = f"Version: COMSOL 6.0\nDimension: 2\nExpressions: {len(densities) + 1}\nLength unit: mm\n{headings}"
    np.savetxt(directory / "modes.txt", table, "%.15g", header=header, comments="% ")
    return [str(directory)], {}


def write_meep_snapshots(directory: Path, scale: int, is_appended: bool = False) -> Arguments:
    medium, [density] = create_states(1, (360, 360))
    with h5py.File(directory / "eps-000000.00.h5", "w") as file:
        file["eps"] = medium
    weights = np.cos(np.arange(10 * scale)) ** 2
    if is_appended:
        with h5py.File(directory / "dpwr.h5", "w") as file:  # Meep writes one chunk for each snapshot.
            values = density[..., None] * weights
            file.create_dataset("denergy", data=values, maxshape=(360, 360, None), chunks=(360, 360, 1))
    for index, weight in enumerate(() if is_appended else weights):
        with h5py.File(directory / f"denergy-{300 + index / 4:09.2f}.h5", "w") as file:
            file["denergy"] = density * weight
    return [str(directory)], {}


def write_electron_densities(name_template: str, directory: Path, scale: int) -> Arguments:
    """Write one bound state, and copies of one extended state."""
    from ase import Atoms
    from ase.calculators.vasp import VaspChargeDensity
    from ase.io.cube import write_cube

    atoms = Atoms(["Si"] * 729, 3.0 * (np.array(list(product(range(9), repeat=3))) + 0.5), cell=[27] * 3)
    atoms.symbols[364] = "P"
    paths = [directory / name_template.format(band + 1) for band in range(10 * scale)]
    for path, density in zip(paths, create_states(2, (36, 36, 36))[1], strict=False):
        if path.suffix == ".cube":
            with path.open("w") as stream:
                write_cube(stream, atoms, density)
        else:
            content = VaspChargeDensity(None)
            content.atoms, content.chg = [atoms], [density]
            content.write(str(path), format="chg")
    for path in paths[2:]:
        shutil.copy(paths[1], path)
    return [str(directory)], {}


def classify_arrays(scale: int) -> object:
    medium, densities = create_states(50 * scale, (180, 180))
    return confclass.classify(confclass.from_arrays(densities, np.arange(1.0, len(densities) + 1), medium=medium))


def classify_legume_slab(scale: int) -> object:
    import legume

    crystal = legume.PhotCryst(legume.Lattice([7, 0], [0, 7]))
    crystal.add_layer(d=0.5, eps_b=12)
    for x, y in product(range(-3, 4), repeat=2):
        crystal.add_shape(legume.Circle(x_cent=x, y_cent=y, r=0.35 if x or y else 0.1))
    solver = legume.GuidedModeExp(crystal, gmax=1.5)
    solver.run(np.array([[0.1], [0.1]]), gmode_inds=[0], numeig=4 * scale, verbose=False)
    return confclass.classify(confclass.from_legume(solver))


def create_flake(side_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and the Hamiltonian of an open square SSH flake with weak on-site disorder."""
    hopping = np.diag(np.resize([-0.3, -1.0], side_count - 1), 1)
    hamiltonian = np.kron(hopping + hopping.T, np.eye(side_count))
    hamiltonian += np.kron(np.eye(side_count), 1.2 * (hopping + hopping.T))
    np.fill_diagonal(hamiltonian, np.random.default_rng(0).uniform(-0.01, 0.01, side_count**2))
    return np.array(list(product(range(side_count), repeat=2)), float), hamiltonian


def classify_sites(scale: int) -> object:
    positions, hamiltonian = create_flake(32)
    energies, vectors = np.linalg.eigh(hamiltonian)
    return confclass.classify(confclass.from_sites(positions, vectors.T[: 100 * scale], energies[: 100 * scale]))


# Each takes an existing, empty directory and a scale.
WRITERS: dict[str, Callable[[Path, int], Arguments]] = {
    "MPB fields": write_mpb_fields,
    "MPB, reduced logs": write_reduced_logs,
    "Meep snapshots": write_meep_snapshots,
    "Meep to_appended": partial(write_meep_snapshots, is_appended=True),
    **{f"A stack in {suffix}": partial(write_stack, f"modes{suffix}") for suffix in (".npy", ".npz", ".mat", ".h5")},
    "COMSOL": write_comsol_export,
    "Cube": partial(write_electron_densities, "state{}.cube"),
    "PARCHG": partial(write_electron_densities, "PARCHG.{:04d}.ALLK"),
}
# Each takes a scale. Its time includes that of creating the states.
SCRIPTS: dict[str, Callable[[int], object]] = {
    "from_arrays": classify_arrays,
    "from_sites": classify_sites,
    "from_legume": classify_legume_slab,
}


def load_file(path: Path) -> object:
    """Load all arrays of the file `path`, as a plain script would."""
    from ase.calculators.vasp import VaspChargeDensity
    from ase.io.cube import read_cube_data

    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return [dataset[()] for dataset in file.values()]
    loaders: dict[str, Callable[[str], object]] = {
        ".npy": np.load,
        ".npz": lambda name: dict(np.load(name)),
        ".mat": loadmat,
        ".txt": partial(np.loadtxt, comments="%"),
        ".cube": read_cube_data,
        ".ALLK": VaspChargeDensity,
    }
    return loaders[path.suffix](str(path)) if path.suffix in loaders else path.read_bytes()


def measure_cpu_time[T](function: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    start = time.process_time()
    value = function(*arguments, **options)
    return time.process_time() - start, value


def time_reader(title: str, parent: Path, scale: int) -> list[str]:
    """Return one row of the table."""
    with tempfile.TemporaryDirectory(dir=parent) as directory, tempfile.TemporaryDirectory(dir=parent) as results:
        paths, options = WRITERS[title](Path(directory), scale)
        files = list(Path(directory).iterdir())
        load_time = sum(measure_cpu_time(load_file, path)[0] for path in files)
        ingest_time = measure_cpu_time(confclass.ingest, *paths, **options, results=results, jobs=1)[0]
        size = f"{sum(path.stat().st_size for path in files) / 1e6:.0f} MB"
    return [title, size, f"{ingest_time:.2f} s", f"{load_time:.2f} s", f"{ingest_time / load_time:.1f}×"]


def compare_with_eigh() -> str:
    positions, hamiltonian = create_flake(100)
    eigh_time, (energies, vectors) = measure_cpu_time(np.linalg.eigh, hamiltonian)
    states = vectors.T[4500:5500].copy(), energies[4500:5500]
    classify_time = measure_cpu_time(lambda: confclass.classify(confclass.from_sites(positions, *states)))[0]
    return f"10,000 sites, 1,000 states: {classify_time:.1f} s, {classify_time / eigh_time:.3f} of eigh's time"


def main() -> None:
    parent, titles = Path(sys.argv[1]), sys.argv[2:] or list(WRITERS)
    parent.mkdir(parents=True, exist_ok=True)
    print_heading("Format", "Size", "`ingest`", "Loading only", "`ingest` / loading")
    for title in titles:
        if title == "eigh":
            print(compare_with_eigh())
            continue
        time_reader(title, parent, 1)  # Imports the libraries.
        for scale in (1, 10):
            print_row(*time_reader(title, parent, scale))


if __name__ == "__main__":
    main()
