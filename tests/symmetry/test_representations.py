"""Parities and Mulliken symbols, of fields in closed form and of MPB's."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import confclass
from cavities import C4V_MEDIUM, FREQUENCIES, GAUSSIAN, X, Y, create_amplitudes, run_mpb
from confclass.symmetry import representations
from confclass.symmetry.degeneracy import get_run_symmetry
from helpers import ROOT, ZOO

H1_CAVITY = """
(set! geometry-lattice (make lattice (size 5 5 no-size) (basis1 (sqrt 0.75) 0.5) (basis2 (sqrt 0.75) -0.5)))
(set! default-material (make dielectric (epsilon 12.1)))
(define (make-hole filling) (make cylinder (center 0) (radius 0.45) (height infinity) (material filling)))
(set! geometry
  (append (geometric-objects-lattice-duplicates (list (make-hole air))) (list (make-hole default-material))))
(set! k-points (list (vector3 0))) (set! resolution 16) (set! num-bands 31) (set! tolerance 1e-5)
(run-te output-dpwr output-hfield-z)"""


@pytest.mark.parametrize("is_magnetic", [False, True])
@pytest.mark.parametrize(
    ("polynomials", "symbol", "parities"),
    [([1], "A1", "x-even y-even"), ([X * Y], "B2", "x-odd y-odd"), ([X**2 - Y**2], "B1", "x-even y-even"),
     ([X + Y / 2, Y - X / 2], "E", ""), ([X + 0.5], "", "y-even")],
)  # fmt: skip
def test_representations_of_tm_fields(polynomials, symbol, parities, is_magnetic):
    run = confclass.from_arrays(np.square(create_amplitudes()), FREQUENCIES, C4V_MEDIUM, lattice=7 * np.eye(2))
    [site], characters = get_run_symmetry(run).sites, []
    for ez in (polynomial * GAUSSIAN for polynomial in polynomials):
        curl = [np.gradient(ez, axis=1), -np.gradient(ez, axis=0), 0 * ez]
        field, k_vector = np.array(curl if is_magnetic else [0 * ez, 0 * ez, ez]) * np.exp(0.7j), np.array([0.2, 0.1])
        characters.append(representations.compute_characters(field, k_vector, is_magnetic, run.structure.grid, site))
    assert representations.find_mulliken_symbol(site, np.array(characters), 2) == symbol
    assert representations.format_symmetry("", representations.get_mirror_parities(site, characters[0])) == parities


def test_missing_rod_has_monopole_symmetry():
    [result] = confclass.classify(ZOO / "efield-z-tm", kind="point")
    assert result["symmetry"].tolist() == ["A1 (x-even y-even)"]


@pytest.mark.system
def test_representations_of_h1_cavity():
    run_mpb("h1", H1_CAVITY)
    [result] = confclass.classify("h1", kind="point")
    assert [name[:2] for name in result["symmetry"]] == ["E1", "E1", "E2", "E2", "A2", "B2"]
    assert result["multiplicity"].tolist() == [2, 2, 2, 2, 1, 1]
    assert (result["E_rel"][0], result["mode_volume"][0]) == (result["E_rel"][1], result["mode_volume"][1])


@pytest.mark.system
def test_parities_match_mpb_and_ignore_stale_field():
    control_text = (ROOT / "sample_data/w1.ctl").read_text().replace("interpolate 19", "interpolate 2")
    log = run_mpb("w1", control_text.replace("output-hfield-z", "output-efield display-yparities"), "rows=8")
    Path("w1/mpb.out").write_text(log.replace("yparity", ""))
    expected = np.array([line.split(",")[2:] for line in log.splitlines() if "yparity" in line], float).ravel()
    [states] = confclass.classify("w1", per_state=True, density="dpwr")
    is_guided = states["c"] > 0
    assert states["symmetry"][is_guided].tolist() == np.where(expected > 0, "y-even", "y-odd")[is_guided].tolist()
    shutil.copyfile("w1/run-e.k02.b01.te.h5", "w1/run-e.k04.b01.te.h5")
    [states] = confclass.classify("w1", per_state=True, density="dpwr", results="second-results")
    assert states["symmetry"][(states["k"] == 4) & (states["band"] == 1)].tolist() == [""]
