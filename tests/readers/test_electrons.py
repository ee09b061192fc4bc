"""Electron densities in Gaussian cube and VASP PARCHG files."""

import os
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.vasp import VaspChargeDensity
from ase.io.cube import write_cube

import confclass
from confclass.readers.units import BOHR_ANGSTROM
from helpers import create_exact_states

# In a 12 Å box of 4x4x4 atoms: a state that is bound to the impurity, and a shell around every atom.
POSITIONS = np.indices((24, 24, 24)) / 24
BOUND = np.exp(-12 * np.linalg.norm((POSITIONS + 0.25) % 1 - 0.5, axis=0) / 0.7)
SHELL = np.exp(-(((3 * np.linalg.norm((4 * POSITIONS + 0.5) % 1 - 0.5, axis=0) - 0.9) / 0.5) ** 2))
BOUND, SHELL = BOUND / BOUND.mean(), SHELL / SHELL.mean()


@pytest.fixture(autouse=True)
def run_directory(tmp_path):
    (tmp_path / "run").mkdir()


def get_sites(impurity=(0.25, 0.25, 0.25)):
    """The fractional positions of the 64 atoms, with the impurity last."""
    return np.array([*(site for site in np.indices((4, 4, 4)).reshape(3, -1).T / 4 if any(site != impurity)), impurity])


def write_parchg(path, *blocks, impurity=(0.25, 0.25, 0.25)):
    with open(path, "w") as stream:
        stream.write("test\n1.0\n12 0 0\n0 12 0\n0 0 12\nSi P\n63 1\nDirect\n")
        np.savetxt(stream, get_sites(impurity), "%.6f")
        for block in blocks:
            stream.write("\n 24 24 24\n")
            np.savetxt(stream, block.ravel("F").reshape(-1, 8), "%.5E")


@pytest.mark.parametrize("file_type", ["cube", "PARCHG"])
def test_files_written_by_ase(file_type):
    densities, _, _, expected_classes = create_exact_states((9, 7, 11), (3, 3, 3))
    positions = (np.indices((3, 3, 3)).reshape(3, -1).T + 0.5) * 3
    atoms = Atoms(["Si"] * 26 + ["P"], np.roll(positions, 13, 0), cell=[9, 9, 9], pbc=True)
    for band, density in enumerate(densities, start=1):
        if file_type == "cube":
            with open(f"run/state{band}.cube", "w") as stream:
                write_cube(stream, atoms, density / density.mean())
        else:
            vasp = VaspChargeDensity(None)
            vasp.atoms, vasp.chg = [atoms], [density / density.mean()]
            vasp.write(f"run/PARCHG.{band:04d}.0001", format="chgcar")
    [result] = confclass.classify("run")
    assert "3x3x3 cells" in result.summary[0]
    assert result["c"][0] == expected_classes[0] == 3
    assert result["V_rel"] == pytest.approx([density.mean() / density.max() for density in densities], rel=1e-4)
    assert np.isnan(result["mode_volume_lambda"]).all()


def test_spin_polarised_parchg_with_positions_from_the_corner():
    for band, (up, down) in {128: (BOUND, SHELL), 129: (SHELL, BOUND)}.items():
        write_parchg(f"run/PARCHG.{band:04d}.ALLK", up + down, up - down)
    for options in ({}, {"defect": "1,1,1"}):
        [result] = confclass.classify("run", **options)
        assert "defects: point at (1, 1, 1); allowed" in result.summary[0]
        assert [(row["parity"], row["band"]) for row in result.rows() if row["c"]] == [("down", 129), ("up", 128)]


def test_parchg_may_be_negative_at_the_cores():
    write_parchg("run/PARCHG.0127.ALLK", np.where(SHELL[0, 0, 0] == SHELL, -0.12 * SHELL.max(), SHELL))
    assert confclass.classify("run")[0]["c"].tolist() == [0]


def test_older_parchg_of_other_atoms_is_skipped():
    for mtime, (band, impurity) in enumerate([(2, (0.5, 0.5, 0.5)), (1, (0.25, 0.25, 0.25))]):
        write_parchg(f"run/PARCHG.{band:04d}.ALLK", SHELL, impurity=impurity)
        os.utime(f"run/PARCHG.{band:04d}.ALLK", (mtime, mtime))
    [result] = confclass.ingest("run")
    assert result["band"].tolist() == [1]
    assert any("PARCHG.0002" in note for note in result.notes)


def write_raw_cube(path, *arrays, comment="title\ncomment", orbital_ids=(), in_angstrom=False, origin=0.0):
    """Write Gaussian's layout, with one value of each array for every voxel."""
    scale, sign = (1, -1) if in_angstrom else (1 / BOHR_ANGSTROM, 1)
    value_count = len(arrays) if len(arrays) > 1 and not orbital_ids else ""
    lines = [comment, f"{-64 if orbital_ids else 64} {f'{origin * scale} ' * 3}{value_count}"]
    lines += [" ".join(map(str, [sign * 24, *step])) for step in 0.5 * scale * np.eye(3)]
    positions = scale * (12 * get_sites() + origin)
    lines += [" ".join(map(str, [14 + (index == 63), 0.0, *position])) for index, position in enumerate(positions)]
    if orbital_ids:
        lines.append(f"{len(orbital_ids)}\n" + " ".join(map(str, orbital_ids)))
    np.savetxt(path, np.stack(arrays, -1).reshape(-1, 6), "%13.5E", "", header="\n".join(lines), comments="")


def assert_states(result, densities_by_band):
    assert result["band"].tolist() == list(densities_by_band)
    expected = [12**3 * density.mean() / density.max() for density in densities_by_band.values()]
    assert result["mode_volume"] == pytest.approx(expected, rel=1e-3)
    assert result["c"].tolist() == [3 * (density is BOUND) for density in densities_by_band.values()]


SIGNS = np.where(POSITIONS[0] < 0.25, -1, 1)
VOXEL_BOHR3 = (0.5 / BOHR_ANGSTROM) ** 3


@pytest.mark.parametrize("in_angstrom", [False, True])
def test_cube_with_several_orbitals(in_angstrom):
    write_raw_cube(
        "run/mo.cube", SIGNS * SHELL**0.5, BOUND**0.5, orbital_ids=(127, 128), in_angstrom=in_angstrom, origin=-2
    )
    [result] = confclass.classify("run")
    assert_states(result, {127: SHELL, 128: BOUND})
    assert [result[name][1] for name in ("x", "y", "z", "peak_x")] == pytest.approx([1] * 4, abs=0.1)


def test_cube_with_several_densities():
    write_raw_cube("run/states.cube", SHELL, BOUND)
    assert_states(confclass.classify("run")[0], {1: SHELL, 2: BOUND})


@pytest.mark.parametrize(
    ("comment", "values", "band"),
    [
        (" Cubefile created from PWScf calculation\n k_point    1, band  126", SIGNS * BOUND, 126),
        ("-Quickstep-\n WAVEFUNCTION           57  spin            1  i.e. HOMO -            0", BOUND**0.5, 57),
        ("title\ncomment", SIGNS * (BOUND / BOUND.sum() / VOXEL_BOHR3) ** 0.5, 1),
        ("title\ncomment", SIGNS * BOUND / BOUND.sum() / VOXEL_BOHR3, 1),
    ],
    ids=["pp.x with lsign", "CP2K", "normalised orbital", "normalised signed density"],
)
def test_cube_shows_whether_it_is_an_orbital(comment, values, band):
    write_raw_cube("run/state.cube", values, comment=comment)
    assert_states(confclass.classify("run")[0], {band: BOUND})


def test_undeclared_orbital_needs_the_amplitude_option():
    write_raw_cube("run/state.cube", SIGNS * BOUND**0.5)
    with pytest.raises(confclass.ConfclassError, match="amplitude: true"):
        confclass.classify("run")
    assert_states(confclass.classify("run", arrays={"amplitude": True})[0], {1: BOUND})


def test_fortran_three_digit_exponent():
    write_raw_cube("run/state.cube", np.where(BOUND.min() == BOUND, 1e-120, BOUND))
    path = Path("run/state.cube")
    path.write_text(path.read_text().replace("E-120", "-120"))
    assert_states(confclass.classify("run")[0], {1: BOUND})


@pytest.mark.parametrize("byte_count", [0, 40, 1000, 100_000, -2, -14])
def test_truncated_cube_is_refused(byte_count):
    for band in (1, 2):
        write_raw_cube(f"run/state{band}.cube", BOUND)
    path = Path("run/state2.cube")
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(confclass.ConfclassError, match=r"state2\.cube: .*truncated"):
        confclass.ingest("run")


def test_parchg_band_sum_at_two_k_points_is_one_band():
    for k in (1, 2):
        write_parchg(f"run/PARCHG.ALLB.{k:04d}", BOUND)
    [result] = confclass.classify("run")
    assert_states(result, {1: BOUND})
    assert not any("missing" in note for note in result.notes)


@pytest.mark.parametrize("byte_count", [0, 40, 100_000, -2, -14])
def test_truncated_parchg_is_refused(byte_count):
    for band in (2, 1):
        write_parchg(f"run/PARCHG.{band:04d}.ALLK", BOUND + SHELL, BOUND - SHELL)
    path = Path("run/PARCHG.0001.ALLK")
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(confclass.ConfclassError, match=r"PARCHG\.0001\.ALLK: .*truncated"):
        confclass.ingest("run")


def test_parchg_in_fortran_g_format():
    """As in a CHG file: ten values per line, an exponent only where needed, and no zero after a minus."""
    density = np.where(BOUND.min() == BOUND, -1e-4, BOUND)
    write_parchg("run/PARCHG")
    texts = [f"{value:#.5G}".replace("-0.", "-.").ljust(11) for value in density.ravel("F")]
    lines = [" " + " ".join(texts[start : start + 10]) for start in range(0, len(texts), 10)]
    with open("run/PARCHG", "a") as stream:
        stream.write(" \n   24   24   24\n" + "\n".join(lines) + "\n")
    assert_states(confclass.classify("run")[0], {1: BOUND})
