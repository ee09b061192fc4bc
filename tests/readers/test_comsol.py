"""COMSOL's text exports. The files are written here, in the layout of public exports from version 6.0."""

from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.readers.comsol_export import _split_headings
from helpers import create_exact_states

DENSITIES, FREQS, EPSILON, EXPECTED_CLASSES = create_exact_states((9, 7), (5, 4))
SELECTED = [0, 2, 5, 12, 19]
STEP_NM = 50


def format_number(value):
    if np.isnan(value):
        return "NaN"
    return f"{value.real:.9E}{value.imag:+.9E}i" if np.iscomplexobj(value) else f"{value:.9E}"


def write_export(path, columns, layout="spreadsheet", is_periodic=True):
    """`columns` pairs each heading with its array. A periodic export includes both faces, as COMSOL's does."""
    arrays = [np.pad(values, (0, int(is_periodic)), "wrap") for _, values in columns]
    coordinates = [100.0 + STEP_NM * np.arange(count) for count in arrays[0].shape]
    is_csv = str(path).endswith(".csv")
    separator = "," if is_csv else " "
    metadata = {
        "Model": "cavity.mph",
        "Version": "COMSOL 6.0.0.405",
        "Date": '"Aug 31 2022, 08:20"',
        "Dimension": len(coordinates),
        "Nodes": arrays[0].size,
        "Expressions": len(columns),
        "Description": "Field",
        "Length unit": "nm",
    }
    lines = [f"% {key},{value}" if is_csv else f"% {key + ':':20}{value}" for key, value in metadata.items()]

    def format_rows(rows):
        return [separator.join(map(format_number, row)) for row in rows]

    if layout == "grid":
        lines += ["% Grid", *format_rows(coordinates)]
        for (heading, _), values in zip(columns, arrays, strict=True):
            lines += ["% Data", f"% {heading}", *format_rows(values.T.reshape(-1, len(values)))]
    else:
        lines.append("% " + separator.join([*"xyz"[: len(coordinates)], *(heading for heading, _ in columns)]))
        table = [values.T.ravel() for values in (*np.meshgrid(*coordinates, indexing="ij"), *arrays)]
        lines += format_rows(zip(*table, strict=True))
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def create_optical_columns(tag="lambda={:.5g}+0.05i (THz)"):
    columns = []
    for index in SELECTED:
        field, parameters = np.sqrt(DENSITIES[index] / EPSILON), tag.format(FREQS[index])
        columns += [(f"ewfd.Ex (V/m) @ {parameters}", 0.6j * field), (f"ewfd.Ey (V/m) @ {parameters}", -0.8 * field)]
        columns.append((f"ewfd.epsilonrxx (1) @ {parameters}", EPSILON))
    return columns


def create_pressure_columns(tag="freq={:.5g}"):
    return [(f"acpr.p_t (Pa) @ {tag.format(FREQS[index])}", np.sqrt(DENSITIES[index])) for index in SELECTED]


@pytest.mark.parametrize("layout", ["spreadsheet", "grid"])
@pytest.mark.parametrize("suffix", ["txt", "csv"])
def test_optical_export_equals_its_arrays(layout, suffix):
    [result] = confclass.classify(write_export(f"modes.{suffix}", create_optical_columns(), layout))
    densities, freqs = np.take(DENSITIES, SELECTED, 0), np.take(FREQS, SELECTED)
    lattice = np.diag(EPSILON.shape) * STEP_NM
    [expected] = confclass.classify(confclass.from_arrays(densities, freqs / 299792.458, EPSILON, lattice=lattice))
    assert result["c"].tolist() == expected["c"].tolist() == np.take(EXPECTED_CLASSES, SELECTED).tolist()
    assert result["freq"] == pytest.approx(freqs, rel=1e-4)
    assert result["quality_factor"] == pytest.approx(freqs / 0.1, rel=1e-4)
    for name in ("mode_volume", "mode_volume_lambda"):
        assert result[name] == pytest.approx(expected[name], rel=1e-3)
    peak = 100 + STEP_NM * np.array(np.unravel_index(densities[0].argmax(), EPSILON.shape))
    assert (result["peak_x"][0], result["peak_y"][0]) == pytest.approx(peak, abs=STEP_NM)


def test_acoustic_export_with_the_medium_in_another_file():
    Path("run").mkdir()
    write_export("run/modes.txt", create_pressure_columns())
    write_export("run/material.txt", [("acpr.rho (kg/m^3)", 1000 * EPSILON)])
    [result] = confclass.classify("run")
    assert result["c"].tolist() == np.take(EXPECTED_CLASSES, SELECTED).tolist()
    assert np.isnan(result["mode_volume_lambda"]).all()


def test_numbered_files_of_one_mode_form_one_run():
    Path("run").mkdir()
    for number, column in enumerate(create_pressure_columns(), start=8):
        write_export(f"run/mode{number}.txt", [column, (f"acpr.rho (kg/m^3) @ {column[0].split('@')[1]}", EPSILON)])
    [result] = confclass.classify("run")
    assert result["freq"] == pytest.approx(np.take(FREQS, SELECTED), rel=1e-4)


def test_nan_outside_the_geometry_shows_the_structure():
    x, y = np.indices((56, 56)) / 8 - 3.5
    is_hole = (np.hypot(x - x.round(), y - y.round()) < 0.3) & (np.hypot(x, y) > 0.5)
    fields = [np.ones_like(x), np.exp(-np.hypot(x, y) / 0.8)]
    columns = [
        (f"solid.disp (m) @ lambda={100 * band}", np.where(is_hole, np.nan, field))
        for band, field in enumerate(fields, 1)
    ]
    [result] = confclass.classify(write_export("plate.txt", columns))
    assert result.summary[0].startswith("7x7 cells")
    assert result["kind"].tolist() == ["extended", "point"]
    assert (result["x"][1], result["y"][1]) == pytest.approx((100 + 28 * STEP_NM,) * 2, abs=STEP_NM)


def test_state_at_a_wall_is_a_surface_state():
    x = (np.arange(96) + 0.5) / 8
    cell = 1 + 0.5 * np.cos(2 * np.pi * x)
    fields = [cell * np.cos(np.pi * x / 12), cell * np.exp(-x / 1.2)]
    columns = [(f"acpr.p_t (Pa) @ freq={band}", field) for band, field in enumerate(fields, 1)]
    columns.append(("acpr.rho (kg/m^3) @ freq=1", 1 + 5 * (cell > 1.2)))
    [result] = confclass.classify(write_export("pipe.txt", columns, is_periodic=False))
    assert result["c"].tolist() == [0, 1]
    assert result["decay_length_1"][1] == pytest.approx(0.6 * 8 * STEP_NM, rel=0.15)


def test_wavevector_sweep_gives_k_points_and_equal_eigenvalues_stay_apart():
    columns = [(f"u @ lambda=0-628.32i, kx={k}", -np.sqrt(DENSITIES[index])) for k in (0, 0.5) for index in (0, 5)]
    [result] = confclass.ingest(write_export("bands.txt", columns), cells="5,4")
    assert list(zip(result["k"], result["band"], strict=True)) == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert result["freq"] == pytest.approx([100] * 4, rel=1e-4)


def test_light_without_a_frequency_unit_gets_a_note():
    path = write_export("modes.txt", create_optical_columns("lambda={:.5g}"))
    [result] = confclass.classify(path)
    assert np.isnan(result["mode_volume_lambda"]).all()
    assert any("frequency_unit" in note for note in result.notes)
    assert np.isfinite(confclass.classify(path, arrays={"frequency_unit": "THz"})[0]["mode_volume_lambda"]).all()


def test_headings_may_be_separated_by_one_space():
    line = "x   y   p (Pa) @ freq=1, phi=1.57 abs(u)^2 + abs(v)^2 (m^2/(s*K)) @ freq=1, phi=2 dom @ 1.8 1"
    assert _split_headings(line)[2:] == [
        ("p", "Pa", "freq=1 phi=1.57"),
        ("abs(u)^2+abs(v)^2", "m^2/(s*K)", "freq=1 phi=2"),
        ("dom", "", "1.8 1"),
    ]


@pytest.mark.parametrize("layout", ["spreadsheet", "grid"])
@pytest.mark.parametrize("fraction", [0.003, 0.3, 0.8, 0.999])
def test_truncated_export_is_refused(layout, fraction):
    path = Path(write_export("modes.txt", create_pressure_columns(), layout))
    path.write_text(path.read_text()[: int(fraction * path.stat().st_size)])
    with pytest.raises(confclass.ConfclassError, match=r"modes\.txt: .*truncated"):
        confclass.ingest(path, cells="5,4")


@pytest.mark.parametrize(
    ("headings", "message"),
    [
        (["ewfd.Ez (V/m) @ freq=1", "ewfd.Hx (A/m) @ freq=1"], "name one with `dataset`"),
        (["acpr.Lp_t (dB) @ freq=1"], "level in dB"),
        (["W @ lambda=1"], "field or a density"),
        (["u (m) @ lambda=1, r=0.2", "u (m) @ lambda=1, r=0.3"], "several values of r"),
    ],
)
def test_ambiguous_export_is_refused(headings, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        confclass.ingest(write_export("modes.txt", [(heading, DENSITIES[0]) for heading in headings]), cells="5,4")


def test_mesh_nodes_are_refused():
    path = Path(write_export("modes.txt", create_pressure_columns()))
    path.write_text(path.read_text().replace("\n1.500000000E+02 ", "\n1.630000000E+02 "))
    with pytest.raises(confclass.ConfclassError, match="Regular grid"):
        confclass.ingest(path, cells="5,4")


@pytest.mark.parametrize("separator", [";", "\t"])
def test_export_saved_again_by_a_spreadsheet(separator):
    text = Path(write_export("original.csv", create_pressure_columns())).read_text()
    Path("saved.csv").write_text(f"sep={separator}\n" + text.replace(",", separator), "utf-8-sig", newline="\r\n")
    expected, result = confclass.ingest("original.csv", "saved.csv", cells="5,4")
    assert result["V_rel"].tolist() == expected["V_rel"].tolist()


@pytest.mark.parametrize("tag", ["lambda={}", "Eigenfrequency={}"])
def test_solution_numbers_in_the_headings_are_not_frequencies(tag):
    columns, freq_columns = [], []
    for number, index in enumerate(SELECTED, start=1):
        columns.append((f"acpr.p_t (Pa) @ {tag.format(number)}", np.sqrt(DENSITIES[index])))
        eigenfrequency = np.full(EPSILON.shape, FREQS[index] + 0.05j)
        freq_columns += [columns[-1], (f"acpr.freq (Hz) @ {tag.format(number)}", eigenfrequency)]
    [result] = confclass.ingest(write_export("numbered.txt", columns), cells="5,4")
    assert np.isnan(result["freq"]).all()
    assert any("add the expression `freq`" in note for note in result.notes)
    [result] = confclass.classify(write_export("complete.txt", freq_columns), cells="5,4")
    assert result["freq"] == pytest.approx(np.take(FREQS, SELECTED))
    assert result["quality_factor"] == pytest.approx(np.take(FREQS, SELECTED) / 0.1)


def test_real_and_imaginary_parts_in_separate_columns():
    columns = create_optical_columns("3: lambda={:.5g} THz, kx=0 rad/m")
    parts = [
        (f"{part.__name__}({heading.replace(' ', ') ', 1)}", part(values))
        for heading, values in columns
        for part in (np.imag, np.real)
    ]
    expected, result = confclass.classify(write_export("complex.txt", columns), write_export("parts.txt", parts))
    assert result["mode_volume_lambda"] == pytest.approx(expected["mode_volume_lambda"])
