"""`from_legume`, on small solves that run during the test."""

import subprocess
from itertools import product
from pathlib import Path

import legume
import numpy as np
import pytest

import confclass
from confclass.core.grid import get_grid_positions
from confclass.readers.legume import LegumeReader
from helpers import ROOT


def solve_rods(cell_counts, k_points, band_count, gmax=2.0, polarisation="tm"):
    """Square rods without the central one. `k_points` are in the supercell's reciprocal basis."""
    layer = legume.ShapesLayer(legume.Lattice([cell_counts[0], 0], [0, cell_counts[1]]))
    for x, y in product(*(range(-(count // 2), count // 2 + 1) for count in cell_counts)):
        if x or y:
            layer.add_shape(legume.Circle(eps=12, x_cent=x, y_cent=y, r=0.2))
    solver = legume.PlaneWaveExp(layer, gmax=gmax)
    solver.run(2 * np.pi * (np.array(k_points) / cell_counts).T, pol=polarisation, numeig=band_count)
    return solver


def solve_l3(**options):
    """An L3 cavity in 8x6 holes of a silicon membrane."""
    crystal = legume.PhotCryst(legume.Lattice([8, 0], [0, 3 * np.sqrt(3)]))
    crystal.add_layer(d=0.6, eps_b=12)
    for column, row in product(range(-4, 4), range(-3, 3)):
        if row or abs(column) > 1:
            crystal.add_shape(legume.Circle(x_cent=column + row % 2 / 2, y_cent=row * np.sqrt(0.75), r=0.29))
    solver = legume.GuidedModeExp(crystal, gmax=1.51)
    solver.run(**{"kpoints": np.array([[0.1], [0.1]]), "gmode_inds": [0], "numeig": 49, "verbose": False} | options)
    return solver


def test_plane_wave_cavity():
    solver = solve_rods((5, 5), [[0, 0]], 27)
    [result] = confclass.classify(confclass.from_legume(solver))
    assert result.summary[0].startswith("5x5 cells")
    assert [(row["parity"], row["band"], row["kind"]) for row in result.rows() if row["c"]] == [("tm", 25, "point")]
    assert result["freq"] == pytest.approx(solver.freqs[0], abs=1e-6)
    assert (result["x"][24], result["y"][24]) == pytest.approx((0, 0), abs=0.05)


def test_plane_wave_guide_has_its_k_vectors():
    run = confclass.from_legume(solve_rods((1, 7), [[0.15, 0], [0.25, 0]], 8))
    assert run.cartesian_k_vectors[::8] == pytest.approx(np.array([[0.15, 0, 0], [0.25, 0, 0]]))
    [result] = confclass.classify(run, per_state=True)
    assert [(row["band"], row["kind"]) for row in result.rows() if row["c"]] == [(7, "line")] * 2


@pytest.mark.parametrize("polarisation", ["te", "tm"])
def test_electric_and_magnetic_energies_are_equal(polarisation):
    """On an oblique lattice, with a hole off the origin."""
    layer = legume.ShapesLayer(legume.Lattice("hexagonal"), eps_b=4)
    layer.add_shape(legume.Circle(x_cent=0.2, y_cent=0.1, r=0.3))
    solver = legume.PlaneWaveExp(layer, gmax=8)
    solver.run(np.array([[1.0], [0.4]]), pol=polarisation, numeig=4)
    reader = LegumeReader(solver, None)
    for index, state in enumerate(reader.states):
        magnetic = next(reader.iter_fields(state, reader.state_grid, "h")).components
        assert reader.compute_density(index).sum() == pytest.approx((np.abs(magnetic) ** 2).sum(), rel=0.03)


def test_slab_fields_equal_those_of_legume():
    crystal = legume.PhotCryst(legume.Lattice([1, 0], [0, 2]), eps_l=2)
    crystal.add_layer(d=0.3, eps_b=12)
    crystal.add_shape(legume.Circle(x_cent=0.2, y_cent=0.3, r=0.25))
    crystal.add_layer(d=0.2, eps_b=9)
    solver = legume.GuidedModeExp(crystal, gmax=2.1)
    solver.run(np.array([[1.5, 2.0], [0.3, 0.1]]), gmode_inds=[0, 1, 2], numeig=3, verbose=False)
    reader = LegumeReader(solver, None)
    grid = reader.state_grid
    x, y = (get_grid_positions(count) * length for count, length in zip(grid.shape, (1, 2), strict=False))
    bloch_phase = np.exp(1j * (2.0 * x[:, None] + 0.1 * y))
    for field in reader.iter_fields(reader.states[4], grid, "he"):
        for layer_index in grid.shape[2] // 2 + np.array([-6, -1, 2, 6]):
            expected = solver.get_field_xy(field.kind, 1, 1, reader.heights[layer_index], x, y)[0]
            expected = np.array([expected[axis].T for axis in "xyz"]) * bloch_phase
            assert field.components[..., layer_index] == pytest.approx(expected, abs=1e-4)
    assert reader.epsilon[..., [0, grid.shape[2] // 2 + 2, -1]].mean((0, 1)) == pytest.approx([2, 9, 1])


@pytest.mark.parametrize("compute_im", [True, False])
def test_l3_cavity_gets_its_purcell_factor(compute_im):
    solver = solve_l3(compute_im=compute_im)
    mode = confclass.classify(confclass.from_legume(solver))[0].rows()[48]
    quality_factor = solver.freqs[0, 48] / (2 * solver.compute_rad(0, [48])[0][0])
    assert (mode["kind"], mode["quality_factor"]) == ("point", pytest.approx(quality_factor))
    assert mode["mode_volume_lambda"] == pytest.approx(0.65, abs=0.15)
    assert mode["purcell_factor"] == pytest.approx(3 * quality_factor / (4 * np.pi**2 * mode["mode_volume_lambda"]))
    assert (mode["peak_x"], mode["peak_y"], mode["peak_z"]) == pytest.approx((0, 0, 0.3), abs=0.06)


def test_arrays_from_legume_lose_their_end_point_and_negative_values():
    solver = solve_rods((5, 5), [[0, 0]], 27)
    epsilon = solver.get_eps_xy(Nx=61, Ny=61)[0].real
    densities = [
        epsilon * abs(solver.get_field_xy("e", 0, band, component="z", Nx=61, Ny=61)[0]["z"]) ** 2
        for band in range(22, 27)
    ]
    assert np.min(densities) < 0
    run = confclass.from_arrays(densities, solver.freqs[0, 22:], epsilon, lattice=5 * np.eye(2))
    assert run.structure.grid.shape == (60, 60)
    assert confclass.classify(run)[0]["c"].tolist() == [0, 0, 2, 0, 0]


def test_bad_solver_is_refused():
    with pytest.raises(confclass.ConfclassError, match="expected a PlaneWaveExp"):
        confclass.from_legume(np.ones(3))
    with pytest.raises(confclass.ConfclassError, match=r"call solver\.run"):
        confclass.from_legume(legume.PlaneWaveExp(legume.ShapesLayer(legume.Lattice("square"))))


@pytest.mark.system
@pytest.mark.parametrize("is_waveguide", [False, True])
def test_labels_equal_those_from_mpb(is_waveguide):
    Path("run").mkdir()
    with open("run/mpb.out", "w") as log_file:
        command = ["mpb", f"waveguide?={str(is_waveguide).lower()}", ROOT / "tests/solvers/rod_defect.ctl"]
        subprocess.run(command, cwd="run", stdout=log_file, check=True)
    if is_waveguide:
        solver = solve_rods((1, 7), [[0.15, 0], [0.25, 0], [0.3, 0]], 9, gmax=4)
    else:
        solver = solve_rods((7, 7), [[0.2, 0.1]], 52, gmax=2.3)
    [expected] = confclass.classify("run", per_state=True)
    [result] = confclass.classify(confclass.from_legume(solver), per_state=True)
    is_confined = expected["c"] > 0
    assert expected["kind"][is_confined].tolist() == (["line"] * 3 if is_waveguide else ["point"])
    assert result["kind"].tolist() == expected["kind"].tolist()
    assert result["freq"] == pytest.approx(expected["freq"], rel=0.03)  # The plane-wave basis is small.
    assert result["mode_volume"][is_confined] == pytest.approx(expected["mode_volume"][is_confined], rel=0.15)
