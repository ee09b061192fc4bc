"""Cavity modes in closed form, written in MPB's format, and a helper that runs MPB."""

import subprocess
from pathlib import Path

import h5py
import numpy as np

from helpers import create_rod_lattice

X, Y = np.meshgrid(*[np.arange(56) / 8 - 3.5] * 2, indexing="ij")
GAUSSIAN = np.exp(-1.5 * (X**2 + Y**2))
C4V_MEDIUM = create_rod_lattice((7, 7), {(0, 0): 0})
FREQUENCIES = [0.2, 0.3, 0.3006, 0.3012]


def create_amplitudes(mixing_angle=0.0):
    """Return Ez of an extended state, a monopole, and two dipoles that are mixed by `mixing_angle`."""
    cosine, sine = np.cos(mixing_angle), np.sin(mixing_angle)
    return [np.ones_like(X), GAUSSIAN, (cosine * X + sine * Y) * GAUSSIAN, (cosine * Y - sine * X) * GAUSSIAN]


def write_datasets(path, description, lattice, **datasets):
    with h5py.File(path, "w") as file:
        file["description"], file["lattice vectors"] = np.bytes_(description), np.array(lattice, float)
        file.update(datasets)


def write_cavity(directory, mixing_angle=0.0, with_fields=False):
    """Write the states of `create_amplitudes` to `directory`, and return it as a path."""
    directory, lattice = Path(directory), np.diag([7, 7, 1])
    directory.mkdir()
    write_datasets(directory / "epsilon.h5", "dielectric function, epsilon", lattice, data=C4V_MEDIUM)
    for band, (freq, ez) in enumerate(zip(FREQUENCIES, create_amplitudes(mixing_angle), strict=True), 1):
        state, suffix = f"kpoint 1, band {band}, freq={freq}", f"k01.b{band:02d}.h5"
        density = ez**2 / (ez**2).mean() / 49
        write_datasets(directory / f"dpwr.{suffix}", f"D field energy density, {state}", lattice, data=density)
        if with_fields:
            components = {f"{axis}.{part}": np.zeros_like(ez) for axis in "xyz" for part in "ri"}
            components |= {"z.r": ez, "Bloch wavevector": np.zeros(3)}
            write_datasets(directory / f"e.{suffix}", f"e field, {state}", lattice, **components)
    return directory


def run_mpb(directory, control_text, *arguments):
    """Solve `control_text` in the new `directory`, and return the log, which is also saved there."""
    Path(directory).mkdir()
    Path(directory, "run.ctl").write_text(control_text)
    log = subprocess.check_output(["mpb", *arguments, "run.ctl"], cwd=directory, text=True)
    Path(directory, "mpb.out").write_text(log)
    return log
