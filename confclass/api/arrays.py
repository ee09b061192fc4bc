"""Create runs in memory, from arrays, site models and legume's solvers. Nothing is read from or written to the disk."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from confclass.config import load_settings
from confclass.core.errors import UsageError
from confclass.core.options import Corrections
from confclass.core.run import Run
from confclass.readers.legume import LegumeReader
from confclass.readers.memory import MemoryArrayReader
from confclass.readers.sites import SiteReader
from confclass.readers.units import create_units
from confclass.workflows.ingest.runs import measure_arrays


def from_arrays(
    densities: Iterable[ArrayLike],
    frequencies: ArrayLike,
    epsilon: ArrayLike | None = None,
    *,
    medium: ArrayLike | None = None,
    lattice: ArrayLike | None = None,
    k_points: ArrayLike | None = None,
    open_axes: Sequence[str] = (),
    optical: bool | None = None,
    frequency_unit: str | None = None,
    length_unit: str | None = None,
    name: str = "arrays",
    parity: str | None = None,
    cells: ArrayLike | None = None,
    dimensions: int | None = None,
    defect: ArrayLike | None = None,
    host: ArrayLike | None = None,
    emitter: ArrayLike | None = None,
    vc_centre: ArrayLike | None = None,
    vc_size: ArrayLike | None = None,
) -> Run:
    """Measure densities on a regular grid, such as those of MPB's Python interface.

    Args:
        densities: One array per state: all bands of the first k-point, then those of the next. With a generator, only
            one is in memory at a time.
        frequencies: Shape (band_count,), or (k_count, band_count) as in `ModeSolver.all_freqs`.
        epsilon: The permittivity on the same grid. It states that the wave is light.
        medium: In place of `epsilon` for other waves: a potential, a mass density or whatever shows the structure.
        lattice: The supercell vectors as rows. By default, those that MPB's arrays carry.
        k_points: Shape (k_count, 3), in the supercell's reciprocal basis. `modes` and the light line need them.
        open_axes: The letters of the axes that are not periodic, such as "xy".
        optical: Whether the wave is light. By default it is, given `epsilon` or MPB's arrays and no negative frequency.
        frequency_unit: Such as "THz" or "eV". For light, the default is c / `length_unit`.
        length_unit: That of `lattice`, such as "nm".
        name: The run's name in results.
        parity: The label of the states' polarisation, such as "te".
        cells, dimensions, defect, host, emitter, vc_centre, vc_size: As the config keys of the same names.
    """
    if epsilon is not None and medium is not None:
        raise UsageError("give either epsilon or medium, not both")
    settings = load_settings(
        parity=parity,
        cells=cells,
        dimensions=dimensions,
        defect=defect,
        host=host,
        emitter=emitter,
        vc_centre=vc_centre,
        vc_size=vc_size,
    )
    material = medium if epsilon is None else epsilon
    reader = MemoryArrayReader(densities, frequencies, material, lattice, k_points, settings.parity or "", open_axes)
    if optical is None:
        optical = (epsilon is not None or (reader.is_from_solver and medium is None)) and not (reader.freqs < 0).any()
    reader.optical, reader.units = optical, create_units(optical, frequency_unit, length_unit)
    return measure_arrays(name, reader, settings.extract_group(Corrections))


def from_sites(
    positions: ArrayLike,
    amplitudes: ArrayLike,
    energies: ArrayLike,
    lattice: ArrayLike | None = None,
    *,
    k_points: ArrayLike | None = None,
    potential: ArrayLike | None = None,
    frequency_unit: str | None = None,
    length_unit: str | None = None,
    name: str = "sites",
) -> Run:
    """Measure the eigenstates of a site model, such as a tight-binding Hamiltonian.

    Args:
        positions: Cartesian, with shape (site_count, d) and d from 1 to 3. Orbitals of one site have equal rows.
        amplitudes: Real or complex, with shape (state_count, site_count), or (k_count, band_count, site_count). A
            further last axis, such as spin, is summed.
        energies: Shape (state_count,) or (k_count, band_count).
        lattice: The periodic supercell vectors as rows. A direction that they do not span is open.
        k_points: Shape (k_count, len(lattice)), in the reciprocal basis of `lattice`. `modes` needs them.
        potential: The on-site energies, with shape (site_count,). They show defects that `positions` do not.
        frequency_unit: That of `energies`, such as "eV". With a unit such as "Hz", they are called frequencies.
        length_unit: That of `positions`.
        name: The run's name in results.
    """
    reader = SiteReader(positions, amplitudes, energies, lattice, k_points, potential)
    reader.units = create_units(False, frequency_unit, length_unit, is_energy=True)
    run = measure_arrays(name, reader, Corrections())
    return replace(run, states=replace(run.states, participation_ratio=reader.compute_participation_ratios()))


def from_legume(
    solver: Any,
    *,
    resolution: float | None = None,
    name: str = "legume",
    cells: ArrayLike | None = None,
    defect: ArrayLike | None = None,
    host: ArrayLike | None = None,
    emitter: ArrayLike | None = None,
) -> Run:
    """Measure the modes of one of legume's expansions, with its lattice, k-points, frequencies and Q.

    Args:
        solver: A `PlaneWaveExp` or a `GuidedModeExp`, after `run`.
        resolution: Grid points per unit length. By default, 6 times the solver's `gmax`.
        name: The run's name in results.
        cells, defect, host, emitter: As the config keys of the same names.
    """
    corrections = load_settings(cells=cells, defect=defect, host=host, emitter=emitter).extract_group(Corrections)
    return measure_arrays(name, LegumeReader(solver, resolution), corrections)
