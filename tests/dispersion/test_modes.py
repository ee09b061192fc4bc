"""Modes along k: crossings, group indices, the table of `modes`, filters and the diagram."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import confclass
from confclass.core.states import KPoint
from confclass.dispersion import continuum
from confclass.dispersion.kpath import build_k_paths
from guide import (
    EVEN,
    MEDIUM,
    ODD,
    ROWS,
    K,
    Y,
    compute_even_frequency,
    compute_guide_states,
    create_guide_run,
    write_guide,
)
from helpers import create_rod_lattice, parse_csv, run_cli


def test_modes_tabulates_crossing():
    [result] = confclass.modes(create_guide_run(), kind="line", a="0.42um")
    assert result["bands"].tolist() == ["11-12"] * 2
    assert np.c_[result["k_from"], result["k_to"]].tolist() == [[0, 0.5]] * 2
    assert np.c_[result["freq_min"], result["freq_max"]] == pytest.approx(np.array([[0.3, 0.36], [0.336, 0.336]]))
    assert (result["alone_freq_min"][0], result["alone_freq_max"][0]) == pytest.approx((0.3, 0.336))
    assert result["wavelength_nm_max"][0] == pytest.approx(1400)
    assert "mode 1: guided for k = 0 to 0.5, from 0.300 to 0.360 (1167 to 1400 nm); the only" in result.summary[1]


def test_summary_lists_gap_mode_first_with_one_single_mode_window():
    freqs, densities = [], []
    for k in K:
        step_freqs, step_densities = map(list, compute_guide_states(k))
        # The odd mode is guided at the zone's edge alone. A wider mode lies below all others.
        odd = step_freqs.index(0.336)
        step_freqs[odd], step_densities[odd] = (0.33, ODD**2) if k == 0.5 else (0.4, 1.2 - np.cos(2 * np.pi * Y))
        states = sorted(zip([0.01 + k / 6, *step_freqs], [EVEN, *step_densities], strict=True), key=lambda s: s[0])
        freqs.append([freq for freq, _ in states])
        densities += [density for _, density in states]
    run = confclass.from_arrays(densities, freqs, MEDIUM, lattice=np.diag([1, ROWS]), k_points=np.outer(K, [1, 0, 0]))
    [result] = confclass.modes(run)
    assert "from 0.300 to 0.360; the only guided mode in that range" in result.summary[1]
    assert "also guided, from 0.010 to 0.330" in result.summary[2]


def test_path_ignores_transverse_k():
    [result] = confclass.modes(create_guide_run(np.outer(K, [1, 3, 0])), kind="line")
    assert result["k_to"].tolist() == [0.5, 0.5]


def test_fibre_has_effective_index_and_area():
    medium, k = create_rod_lattice((5, 5), {(0, 0): 0}), np.array([2, 2.5, 3])
    x = np.arange(40) / 8 - 2.5
    core = np.exp(-2 * (x[:, None] ** 2 + x**2) / 0.6**2) * medium
    densities, freqs = [core, medium] * 3, np.c_[0.05 + k / 1.5, 0.1 + k / 1.5]
    run = confclass.from_arrays(densities, freqs, medium, lattice=5 * np.eye(2), k_points=np.outer(k, [0, 0, 1]))
    [states] = confclass.classify(run, per_state=True, kind="point")
    assert states["effective_index"] == pytest.approx(k / freqs[:, 0])
    assert states["group_index"] == pytest.approx(1.5, rel=1e-3)
    assert states["effective_area"] == pytest.approx(np.pi * 0.6**2, rel=0.1)
    assert states["core_share"] == pytest.approx(core[np.hypot(x[:, None], x) < 0.72].sum() / core.sum(), abs=0.05)


def test_log_gives_velocities_and_parities():
    def format_extra_lines(k_index):
        signs = [0.2] * 10 + ([-1, 1] if compute_even_frequency(K[k_index - 1]) > 0.336 else [1, -1])
        return f"velocity:, {k_index}, {', '.join(['#(-0.25 0.1 0)'] * 12)}\nyparity:, {k_index}, {str(signs)[1:-1]}\n"

    [states] = confclass.classify(write_guide(format_extra_lines), per_state=True)
    assert set(states["group_index"]) == {4}
    assert set(zip(states["mode"].clip(max=3), states["symmetry"], strict=True)) == {
        (1, "y-even"),
        (2, "y-odd"),
        (3, ""),
    }


def test_filters_do_not_change_stored_table():
    process = run_cli("classify", write_guide(), "--per-state", "--freq", "0.34:", "--a", "420nm", "--format", "csv")
    rows = parse_csv(process.stdout)
    assert [row["k"] for row in rows] == ["1", "2", "3", "4"]
    assert float(rows[0]["freq_thz"]) == pytest.approx(0.36 * 299792.458 / 420)
    assert rows[0]["path"] == str(Path("guide").resolve())
    assert len(parse_csv(Path("confclass-results/guide/classify-states.csv").read_text())) == 11 * 12
    assert "n_g" in run_cli("classify", "guide", "--per-state").stdout
    assert "0 of 12 rows match" in run_cli("modes", "--kind", "point").stdout
    assert confclass.classify("guide", kind="plane")[0].details["ranges"] == []


@pytest.mark.parametrize(
    ("option", "value"), [("a", "420"), ("a", "0nm"), ("freq", "0.3:0.2"), ("freq", "0.3"), ("kind", "wall")]
)
def test_bad_units_and_filters_are_named(option, value):
    with pytest.raises(confclass.UsageError, match=f"`{option}` cannot be"):
        confclass.modes(**{option: value})


def test_modes_uses_k_indices_without_k_vectors():
    Path(write_guide(), "mpb.out").unlink()
    confclass.ingest("guide")
    [result] = confclass.modes(kind="line")
    assert result["k_to"].tolist() == [11, 11]
    assert "k-vectors" in result.notes[0]


def test_reversed_path_has_corner():
    k_values = np.r_[K, K[-2::-1]]
    [path] = build_k_paths(create_guide_run(path=k_values))[0].values()
    assert path.corners.tolist() == [10]
    assert path.coordinates == pytest.approx(np.linspace(0, 1, 21))


def test_continuum_matches_bulk_levels():
    run = create_guide_run()
    [path] = build_k_paths(run)[0].values()
    corners = np.concatenate(continuum.estimate_continuum(run, path, run.states.freq > 0.29))
    assert (corners[:, 1].min(), corners[:, 1].max()) == pytest.approx((0.11, 0.225))
    grid = [KPoint("", 1, (kx, ky, 0), (abs(kx) + ky,)) for kx in -K for ky in (0, 0.1, 0.2)]
    [band] = continuum.project_bulk_bands(run, path, grid, np.eye(3))
    assert np.unique((band[:, 1] - band[:, 0]).round(9)).tolist() == [0, 0.2]
    assert continuum.project_bulk_bands(run, path, grid[::3], np.eye(3)) is None


def test_report_draws_diagram_and_field():
    confclass.ingest(write_guide())
    confclass.report(figures="svg", a="420nm", bands=11, jobs=2)
    figures = Path("confclass-results/guide/figures")
    assert all(text in (figures / "bands.svg").read_text() for text in ("continuum", "wavelength (nm)"))
    assert "mode 1" in (figures / "group-index.svg").read_text()
    assert "band 11 at 0.3" in (figures / "band-11.svg").read_text()


def test_flat_band_in_gap_has_a_separate_summary_line():
    [result] = confclass.modes(create_guide_run())
    assert result.summary[2].startswith("mode 2: guided for k = 0 to 0.5, at 0.336")


def test_diagram_numbers_gap_mode_above_many_guided_modes():
    """Fourteen index-guided modes lie below the continuum, so the gap modes are numbered 15 and 16."""
    guided = [(0.02 + n / 500, EVEN**2 * (1.1 + np.cos(n * Y))) for n in range(14)]
    steps = [[*guided, *zip(*compute_guide_states(k), strict=True)] for k in K[::2]]
    densities, freqs = [density for step in steps for _, density in step], [[f for f, _ in step] for step in steps]
    k_points = np.outer(K[::2], [1, 0, 0])
    run = confclass.from_arrays(densities, freqs, MEDIUM, lattice=np.diag([1, ROWS]), k_points=k_points)
    ax = confclass.plot_bands(run, Figure().subplots())
    assert {"15", "16"} <= {text.get_text() for text in ax.texts}
