"""Each derived optical column against a closed form or MPB's own function."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from cavities import C4V_MEDIUM, FREQUENCIES, GAUSSIAN, X, create_amplitudes, run_mpb, write_cavity
from confclass.core.grid import Grid
from confclass.core.options import DisplayOptions
from confclass.core.run import Run
from confclass.core.states import KPoint, States
from confclass.core.structure import Slab, Structure
from confclass.measurement.optics import compare_with_light_line, compute_light_cone_fraction, find_material_indices
from confclass.reporting.text.optics import explain_empty_values
from helpers import create_rod_lattice

SIGMA, CENTRE, FREQ = 0.4, np.array([0.125, 0, -0.125]), 0.3
GAUSSIAN_VOLUME = (2 * np.pi) ** 1.5 * SIGMA**3
OPTICAL_COLUMNS = ("mode_volume_lambda", "purcell_factor", "light_cone_fraction", "wavelength_nm", "freq_thz")


def classify_gaussian_cavity(scale=1.0, emitter=None, optical=True, **options):
    """Return the run and the row of a Gaussian density in an enlarged sphere, in a cubic crystal of period `scale`."""
    medium = create_rod_lattice((5, 5, 5), {(0, 0, 0): 0.5})
    points = np.stack(np.meshgrid(*[np.arange(40) / 8 - 2.5] * 3, indexing="ij"), -1)
    densities = [np.ones_like(medium), np.exp(-((points - CENTRE) ** 2).sum(-1) / (2 * SIGMA**2))]
    frequencies, lattice = np.array([0.2, FREQ]) / scale, 5 * scale * np.eye(3)
    run = confclass.from_arrays(densities, frequencies, medium, lattice=lattice, emitter=emitter, optical=optical)
    return run, confclass.classify(run, **options)[0].rows()


@pytest.mark.parametrize("scale", [1.0, 2.3])
def test_gaussian_cavity_matches_closed_forms(scale):
    _, (extended, cavity) = classify_gaussian_cavity(scale, a=f"{420 / scale}nm", quality_factor=5e4)
    volume_lambda = GAUSSIAN_VOLUME * (np.sqrt(12) * FREQ) ** 3
    expected = {
        "mode_volume": GAUSSIAN_VOLUME * scale**3,
        "mode_volume_lambda": volume_lambda,
        "mode_volume_um3": GAUSSIAN_VOLUME * 0.42**3,
        "participation_ratio": (4 * np.pi) ** 1.5 * SIGMA**3 / 125,
        "purcell_factor": 3 * 5e4 / (4 * np.pi**2 * volume_lambda),
        "wavelength_nm": 1400,
        "freq_thz": 214.13747,
        **dict(zip(("peak_x", "peak_y", "peak_z"), CENTRE * scale, strict=True)),
    }
    assert {name: cavity[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert (extended["participation_ratio"], extended["purcell_factor"]) == (pytest.approx(1), None)


@pytest.mark.parametrize(
    ("emitter", "index"), [((0, 0.25, 0), np.sqrt(12)), ((0.5, 0.5, 0), 1), ((0.06, 0, 0), 12**0.5)]
)
def test_purcell_factor_uses_density_and_index_at_emitter(emitter, index):
    _, (_, cavity) = classify_gaussian_cavity(emitter=emitter, quality_factor=1000)
    volume = GAUSSIAN_VOLUME * np.exp(((emitter - CENTRE) ** 2).sum() / (2 * SIGMA**2))
    tolerance = 0.015  # Linear interpolation errs by at most step² / (8σ²) between grid points.
    assert cavity["emitter_mode_volume"] == pytest.approx(volume, rel=tolerance)
    assert cavity["purcell_factor"] == pytest.approx(
        3000 / (4 * np.pi**2 * volume * (index * FREQ) ** 3), rel=tolerance
    )


def test_optical_columns_are_empty_for_other_waves():
    run, (_, cavity) = classify_gaussian_cavity(optical=False, a="420nm", quality_factor=1000)
    assert [cavity[name] for name in OPTICAL_COLUMNS] == [None] * len(OPTICAL_COLUMNS)
    assert cavity["mode_volume"] == pytest.approx(GAUSSIAN_VOLUME, rel=1e-5)
    assert explain_empty_values(run, cavity, DisplayOptions(a=420))["purcell_factor"] == "the wave is not light"


def test_column_units_are_those_of_the_run():
    densities, units = np.square(create_amplitudes()), {"frequency_unit": "eV", "length_unit": "nm"}
    run = confclass.from_arrays(densities, FREQUENCIES, medium=C4V_MEDIUM, lattice=7 * np.eye(2), **units)
    specs = confclass.classify(run)[0].describe_columns()
    assert [specs[name]["unit"] for name in ("freq", "peak_x", "mode_volume", "V_rel")] == ["eV", "nm", "nm^d", ""]


def test_reasons_name_missing_input():
    run, (extended, cavity) = classify_gaussian_cavity()
    reasons = explain_empty_values(run, cavity, DisplayOptions())
    assert "--quality-factor" in reasons["purcell_factor"]
    assert "--emitter" in reasons["emitter_mode_volume"]
    assert "--a" in reasons["mode_volume_um3"]
    assert "not a slab" in reasons["light_cone_fraction"]
    assert "mode_volume" not in reasons
    assert "not point-confined" in explain_empty_values(run, extended, DisplayOptions())["purcell_factor"]


def test_emitter_at_node_has_no_volume():
    run = confclass.from_arrays(
        [np.ones_like(X), (X * GAUSSIAN) ** 2], [0.2, 0.3], C4V_MEDIUM, lattice=7 * np.eye(2), emitter=(0, 0)
    )
    dipole = confclass.classify(run)[0].rows()[1]
    assert dipole["emitter_mode_volume"] is None
    assert "zero at the emitter" in explain_empty_values(run, dipole, DisplayOptions())["emitter_mode_volume"]


def test_emitter_outside_supercell_gets_note():
    [inside], [outside] = (confclass.classify(write_cavity(f"run{x}"), emitter=(x, 0)) for x in (0.5, 7.5))
    assert outside["emitter_mode_volume"] == pytest.approx(inside["emitter_mode_volume"])
    assert ["outside the supercell" in " ".join(result.notes) for result in (inside, outside)] == [False, True]


def test_2d_cavity_has_no_purcell_factor():
    [result] = confclass.classify(write_cavity("run"), a="420nm", quality_factor=1000)
    assert np.isnan([result["purcell_factor"], result["mode_volume_um3"]]).all()


def test_interface_pixel_takes_index_of_majority_material():
    medium = np.r_[np.ones(5), 8.9, np.full(5, 12), 1.5, np.ones(5), 1.3, np.full(5, 2.1), 4.0, np.full(5, 12)]
    indices = find_material_indices(medium, np.array([5, 11, 17, 23, 8, 20, -1]))
    assert indices**2 == pytest.approx([12, 1, 1, 2.1, 12, 2.1, np.nan], nan_ok=True)


def test_graded_medium_keeps_local_index():
    medium = np.r_[np.ones(10), np.linspace(1, 12, 30), np.full(10, 12)]
    assert find_material_indices(medium, np.arange(50)) ** 2 == pytest.approx(medium)


def test_mode_volume_lambda_uses_material_at_interface_peak():
    densities = np.square(create_amplitudes())[:2]
    peak = np.unravel_index(np.abs(C4V_MEDIUM - 8.9).argmin(), C4V_MEDIUM.shape)
    densities[1][peak] = 2
    assert 5 < C4V_MEDIUM[peak] < 11
    run = confclass.from_arrays(densities, FREQUENCIES[:2], C4V_MEDIUM, lattice=7 * np.eye(2), optical=True)
    cavity = confclass.classify(run)[0].rows()[1]
    assert cavity["mode_volume_lambda"] == pytest.approx(cavity["mode_volume"] * 12 * cavity["freq"] ** 2)


@given(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.floats(-8, 8), st.sampled_from([1, -1]))
def test_light_cone_fraction_of_gaussian(k1, k2, shear, handedness):
    """The power spectrum of exp(-r² / 2w²) has a fraction 1 - exp(-(2πwR)²) inside the radius R."""
    lattice, k_vector = np.array([[24, 0, 0], [shear, 24 * handedness, 0]]), np.array([k1, k2])
    positions = np.stack(np.meshgrid(*[np.arange(96) / 96 - 0.5] * 2, indexing="ij"), -1)
    field = np.exp(-((positions @ lattice) ** 2).sum(-1) / (2 * 0.5**2))
    fraction = compute_light_cone_fraction(field[None], k_vector, lattice, 0.3)
    assert fraction == pytest.approx(1 - np.exp(-((2 * np.pi * 0.5 * 0.3) ** 2)), abs=0.02)


def test_light_cone_fraction_of_two_plane_waves():
    x = np.arange(16) / 16 - 0.5
    field = np.exp(2j * np.pi * 0.3 * x) + 2 * np.exp(2j * np.pi * (0.3 - 1) * x)
    fractions = [
        compute_light_cone_fraction(field[None], np.array([0.3]), np.eye(3)[:1], r) for r in (0.25, 0.35, 0.75)
    ]
    assert fractions == pytest.approx([0, 0.2, 1])


@given(st.integers(-9, 9), st.floats(-0.5, 0.5), st.floats(-0.5, 0.5))
def test_light_line_is_independent_of_supercell_basis(shear, kx, ky):
    """In a 1 x 7 supercell, an extended state conserves k modulo (1, 1/7), and a guided state only kx modulo 1."""
    lattice, freq = np.array([[1, 0, 0], [shear, 7, 0], [0, 0, 3]]), np.linspace(0.0101, 0.6, 40)
    grid = Grid((8, 56, 24), "xyz", tuple(map(tuple, lattice)))
    structure = Structure(grid, (1, 7, 1), slabs=(Slab(2, 0, 0.2, 1.45),))
    states = States(np.full(40, ""), np.ones(40, int), np.arange(1, 41), freq, *np.ones((3, 40)))
    k_point = KPoint("", 1, tuple(lattice @ (kx, ky, 0)), tuple(freq))
    run = Run("slab", structure, states, spectrum=(k_point,))
    for axes, expected_k in (("y", abs(kx)), ("", np.hypot(kx, ky - round(7 * ky) / 7))):
        assert compare_with_light_line(run, np.full(40, axes)).tolist() == (1.45 * freq > expected_k).tolist()


CAVITY = """
(set! geometry-lattice (make lattice (size 5 5 no-size) (basis-size scale scale scale) (basis1 1 0) (basis2 {basis})))
(define (make-rod x y filling)
  (make cylinder (center x y) (radius (* 0.25 scale)) (height infinity) (material filling)))
(set! geometry (append
  (geometric-objects-lattice-duplicates (list (make-rod 0 0 (make medium (epsilon (/ 12 m)) (mu m)))))
  (list (make-rod 1 -1 (make medium (epsilon (/ 5 m)) (mu m))))))
(set! resolution 12) (set! num-bands 25) (set! tolerance 1e-5) (set! k-points (list (vector3 0.2 0.1)))
(run-tm output-dpwr)
(get-dfield 25) (compute-field-energy)
(define peak 0)
(compute-energy-integral (lambda (density epsilon position) (set! peak (max peak density)) 0))
(print "expected " peak " " (get-energy-point (cartesian->lattice (vector3 {x} {y})))
  " " (compute-energy-integral (lambda (density epsilon position) (* density density))) "\\n")
"""


@pytest.mark.system
@pytest.mark.parametrize(
    ("basis", "scale", "mu"), [((0.5, 0.75**0.5), 1, 1), ((0, 1), 2.3, 1), ((0, -1), 1, 1), ((0, 1), 1, 2)]
)
def test_cavity_columns_match_mpb(basis, scale, mu):
    """The cases are oblique, scaled, left-handed and magnetic. MPB normalises W over the 3D supercell."""
    centre = scale * (np.array([1, 0]) - basis)
    emitter = centre + scale * np.array([0.07, 0.04])
    control_text = CAVITY.format(basis=" ".join(map(str, basis)), x=emitter[0], y=emitter[1])
    log = run_mpb("run", f"(define scale {scale}) (define m {mu})\n{control_text}")
    peak, emitter_density, square_integral = map(float, log.split("expected ")[1].split()[:3])
    area = 25 * scale**2 * abs(basis[1])
    cavity = confclass.classify("run", emitter=tuple(emitter), per_state=True)[0].rows()[-1]
    expected = {
        "mode_volume": 1 / (peak * scale),
        "mode_volume_lambda": 5 * cavity["freq"] ** 2 / (peak * scale),
        "emitter_mode_volume": 1 / (emitter_density * scale),
        "participation_ratio": 1 / (area * scale * square_integral),
    }
    assert {name: cavity[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert [cavity["peak_x"], cavity["peak_y"]] == pytest.approx(centre, abs=0.1 * scale)


FIBRE = """
(set! geometry-lattice (make lattice (size 6 6 no-size) (basis-size scale scale scale) (basis2 {basis})))
(define core (make block (center 0) (e2 (cartesian->lattice (vector3 0 1)))
  (size (* 1.53 scale) (* 1.03 scale) infinity) (material (make dielectric (epsilon 3)))))
(set! default-material (make dielectric (epsilon 2.1)))
(set! geometry (list core))
(set! resolution 24) (set! num-bands 1) (set! tolerance 1e-7) (set! k-points (list (vector3 0 0 1.5)))
(run output-dpwr {output})
(get-dfield 1) (compute-field-energy)
(define core-energy (compute-energy-integral (lambda (density epsilon position) (if (> epsilon 2.55) density 0))))
(get-efield 1)
(define (integrate-intensity exponent)
  (real-part (compute-field-integral (lambda (field epsilon position) (expt (vector3-cdot field field) exponent)))))
(print "expected " (/ (sqr (integrate-intensity 1)) (integrate-intensity 2) scale) " " core-energy "\\n")
"""


@pytest.mark.system
@pytest.mark.parametrize(
    ("basis", "scale", "output", "tolerance"), [("0.3 1", 1, "", 0.01), ("0 -1", 2.3, "output-efield", 1e-6)]
)
def test_cross_section_columns_match_mpb(basis, scale, output, tolerance):
    log = run_mpb("run", f"(define scale {scale})\n" + FIBRE.format(basis=basis, output=output))
    area, core_fraction = map(float, log.split("expected ")[1].split()[:2])
    [state] = confclass.classify("run", per_state=True)[0].rows()
    assert state["effective_area"] == pytest.approx(area, rel=tolerance)
    assert state["core_share"] == pytest.approx(core_fraction, rel=1e-3)


MEMBRANE_GUIDE = """
(set! geometry-lattice (make lattice (size 1 7 2.5) (basis-size scale scale scale)
  (basis2 0.5 (* handedness (sqrt 0.75)))))
(set! geometry (cons
  (make block (center 0) (size infinity infinity (* 0.6 scale)) (material (make dielectric (epsilon 12))))
  (map (lambda (row) (make cylinder (center 0 row 0) (radius (* 0.3 scale)) (height infinity) (material air)))
       '(-3 -2 -1 1 2 3))))
(set! resolution 8) (set! num-bands 9) (set! tolerance 1e-4)
(set! k-points (map (lambda (k) (cartesian->reciprocal (vector3 (/ k scale) 0 0))) '(0.272 0.45)))
(run-zeven output-dpwr output-efield)
"""


@pytest.mark.system
@pytest.mark.parametrize(("scale", "handedness"), list(product([1, 2.3], [1, -1]))[::3])
def test_light_line_of_oblique_guide(scale, handedness):
    run_mpb("run", f"(define scale {scale}) (define handedness {handedness})\n{MEMBRANE_GUIDE}")
    [states] = confclass.classify("run", per_state=True, kind="line")
    expected = states["freq"] * scale > np.array([0.272, 0.45])[states["k"] - 1]
    assert set(expected) == {True, False}
    assert states["above_light_line"].tolist() == expected.tolist()
    assert (states["light_cone_fraction"][~expected] == 0).all()
