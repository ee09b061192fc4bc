"""Group velocity, its dispersion and slow light, against closed forms and MPB."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.core.medium import Medium
from confclass.core.states import KPoint
from confclass.dispersion.derivatives import estimate_curvatures, estimate_slopes
from confclass.dispersion.modes import track_modes
from confclass.dispersion.slow_light import find_slow_light
from guide import K, compute_even_frequency, compute_guide_states, create_guide_run, write_guide
from helpers import parse_csv, run_cli

AMPLITUDE = 0.06 * np.pi  # Of the group velocity of the even mode, whose band is a cosine.


def compute_even_velocity(k):
    return -AMPLITUDE * np.sin(2 * np.pi * k)


def compute_even_gvd(k):
    return AMPLITUDE * np.cos(2 * np.pi * k) / compute_even_velocity(k) ** 3


def select_even_mode(run, **options):
    [states] = confclass.classify(run, per_state=True, **options)
    return states.take_rows(states["mode"] == 1)


@pytest.mark.parametrize("has_slopes", [False, True])
def test_derivatives_resolve_anticrossing_narrower_than_step(has_slopes):
    x, signs = np.linspace(0, 1, 12) ** 1.2, np.array([[-1], [1]])
    half_gap = np.hypot(x - 0.43, 0.03)
    y, slopes = x + signs * half_gap, 1 + signs * (x - 0.43) / half_gap
    assert estimate_slopes(x, y).value == pytest.approx(slopes, abs=0.02)
    curvatures = estimate_curvatures(x, y, slopes=slopes if has_slopes else None)
    assert curvatures.value == pytest.approx(signs * 0.03**2 / half_gap**3, rel=0.02, abs=0.01)


def test_curvature_survives_rounding_on_dense_path():
    k = np.linspace(0, 0.5, 600)
    curvatures = estimate_curvatures(k, compute_even_frequency(k).round(6)[None])
    errors = np.abs(curvatures.value[0] + 2 * np.pi * AMPLITUDE * np.cos(2 * np.pi * k))
    assert errors.max() < 0.1
    assert (errors < curvatures.error[0]).mean() > 0.9


@pytest.mark.parametrize("path", [K, K[::-1], -K, np.r_[-K[:0:-1], K]], ids=["up", "down", "negative", "whole zone"])
def test_velocity_and_gvd_match_cosine_band(path):
    states = select_even_mode(create_guide_run(path=path), a="420nm")
    assert states["group_velocity"] == pytest.approx(compute_even_velocity(path), abs=1e-3)
    is_moving = 2 * path % 1 != 0
    assert np.isnan([states["group_index"][~is_moving], states["gvd"][~is_moving]]).all()
    states, k = states.take_rows(is_moving), path[is_moving]
    assert states["group_index"] == pytest.approx(1 / np.abs(compute_even_velocity(k)), rel=0.01)
    assert states["gvd"] == pytest.approx(compute_even_gvd(k), rel=0.03, abs=0.5)
    assert (np.abs(states["gvd"] - compute_even_gvd(k)) <= states["gvd_error"]).all()
    # a/c² = 420e-9 / 299792458² s²/m, and 1 s²/m = 1e21 ps²/mm.
    assert states["gvd_ps2_per_mm"] == pytest.approx(states["gvd"] * 4.67313e-3, rel=1e-5)


def test_logged_velocities_are_reported_and_differentiated():
    def format_velocities(k_index):
        k = K[k_index - 1]
        freqs, _ = compute_guide_states(k)
        velocities = [compute_even_velocity(k) if f == compute_even_frequency(k) else 0.05 * (f < 0.3) for f in freqs]
        return f"velocity:, {k_index}, {', '.join(f'#({velocity} 0 0)' for velocity in velocities)}\n"

    states = select_even_mode(write_guide(format_velocities))
    assert states["group_velocity"] == pytest.approx(compute_even_velocity(K), abs=1e-12)
    assert not states["group_velocity_error"].any()
    assert states["gvd"][1:-1] == pytest.approx(compute_even_gvd(K[1:-1]), rel=0.01, abs=0.5)


def test_three_k_points_across_zone_give_no_group_index():
    [result] = confclass.modes(create_guide_run(path=K[::5]))
    assert np.isnan(result["group_index_min"]).all()
    assert "too few k-points" in result.notes[-1]


def test_gyrotropic_medium_has_nonzero_velocity_at_zone_centre():
    run = create_guide_run()
    scalar = run.load_medium()
    run = replace(run, load_full_medium=lambda: Medium(scalar, scalar[None], ("mu.xy.i",)))
    table = track_modes(run, run.states.freq > 0.29, np.zeros((len(run), 3), int)).table
    assert table.group_velocity[run.states.band == 1] == pytest.approx(0.05)


def test_other_waves_have_no_optical_columns():
    run = replace(create_guide_run(), optical=False)
    table = track_modes(run, run.states.freq > 0.29, np.zeros((len(run), 3), int)).table
    assert np.isnan([table.group_velocity, table.group_index, table.gvd, table.effective_index]).all()


def test_slow_light_bandwidth_matches_cosine_band():
    [result] = confclass.modes(create_guide_run(), group_index=8, kind="line")
    ends = 0.33 - 0.03 * np.sqrt(1 - (1 / (np.array([8.8, 7.2]) * AMPLITUDE)) ** 2)
    assert result["slow_light_group_index"][0] == 8
    assert (result["slow_light_freq_min"][0], result["slow_light_freq_max"][0]) == pytest.approx(ends, abs=1e-4)
    assert result["slow_light_bandwidth"][0] == pytest.approx(np.ptp(ends) / ends.mean(), rel=0.02)
    assert result["delay_bandwidth_product"][0] == pytest.approx(8 * result["slow_light_bandwidth"][0])
    assert np.isnan(result["slow_light_bandwidth"][1])  # The odd mode is flat.


def test_default_slow_light_window_is_plateau():
    k = np.linspace(0.25, 0.5, 16)
    offset = k - 0.4
    window = find_slow_light(k, 0.27 - offset / 30 - 4 * offset**3, -1 / 30 - 12 * offset**2)
    half_width = np.sqrt((1.1 / 0.9 - 1) / 30 / 12)
    assert window.group_index == pytest.approx(30 / 1.1, rel=0.015)
    assert window.bandwidth == pytest.approx(2 * (half_width / 30 + 4 * half_width**3) / 0.27, rel=0.05)


def test_constant_group_index_is_the_window_centre():
    window = find_slow_light(K, 0.3 + K / 25, np.full(len(K), 1 / 25))
    assert window[:2] == pytest.approx((25, 0.02 / 0.31))
    assert find_slow_light(K, 0.3 + K / 4, np.full(len(K), 1 / 4)) is None


def test_group_index_flag_sets_centre():
    write_guide()
    rows = parse_csv(run_cli("modes", "guide", "--group-index", "6", "--format", "csv").stdout)
    assert float(rows[0]["slow_light_group_index"]) == 6
    assert "group index 7 ± 10%" in " ".join(run_cli("modes", "guide", "--group-index", "7").stdout.split())


@pytest.mark.system
def test_film_solved_by_mpb_matches_closed_form():
    """A symmetric film's fundamental mode obeys κ tan(κd/2) = γ, which gives k(ω) in closed form."""
    from scipy.optimize import brentq

    def compute_k(freq):
        def compute_residual(k):
            inside, outside = np.sqrt(6 * freq**2 - k**2), np.sqrt(k**2 - freq**2)
            return np.pi * inside * 0.5 - np.arctan2(outside, inside)

        return brentq(compute_residual, freq * 1.000001, freq * 6**0.5 * 0.999999, xtol=1e-14)

    Path("film").mkdir()
    Path("film/film.ctl").write_text(
        "(set! geometry-lattice (make lattice (size 8 no-size no-size) (basis-size 1 2 1)))"
        "(set! geometry (list (make block (center 0) (size 0.5 9 9) (material (make dielectric (epsilon 6))))))"
        "(set! k-points (interpolate 9 (list (vector3 0 1 0) (vector3 0 2 0))))"
        "(set! resolution 64) (set! num-bands 6) (set! tolerance 1e-9) (run-tm output-dpwr)"
    )
    Path("film/mpb.out").write_bytes(subprocess.check_output(["mpb", "film.ctl"], cwd="film"))
    [states] = confclass.classify("film", per_state=True, cells="8")
    states = states.take_rows(states["band"] == 1)
    below, k, above = np.array([[compute_k(f + step) for f in states["freq"]] for step in (-1e-3, 0, 1e-3)])
    assert states["effective_index"] == pytest.approx(k / states["freq"], rel=2e-3)
    assert states["group_velocity"] == pytest.approx(2e-3 / (above - below), abs=1e-3)
    assert states["gvd"] == pytest.approx((above - 2 * k + below) / 1e-6 / (2 * np.pi), rel=0.03, abs=0.01)


def test_frequency_sweep_gives_velocity_and_gvd():
    """`find-k` gives each band its own k at each frequency."""
    run, freqs = create_guide_run(), np.linspace(0.2, 0.3, len(K))
    k = np.outer(freqs**2, 3 + np.arange(12) / 10)
    spectrum = tuple(
        KPoint("", index + 1, (row[0], 0, 0), (freq,) * 12, band_vectors=tuple((x, 0, 0) for x in row))
        for index, (freq, row) in enumerate(zip(freqs, k, strict=True))
    )
    run = replace(create_guide_run(path=0 * K), states=replace(run.states, freq=freqs.repeat(12)), spectrum=spectrum)
    table = track_modes(run, run.states.band > 10, np.zeros((len(run), 3), int)).table
    assert table.group_index == pytest.approx((2 * k / freqs[:, None]).ravel(), rel=1e-4)
    assert table.gvd == pytest.approx((k / freqs[:, None] ** 2 / np.pi).ravel(), rel=1e-3)
