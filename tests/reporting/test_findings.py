"""The summary sentences of a table of labels."""

import numpy as np

import confclass
from confclass.reporting.text.findings import describe_findings, describe_size_error, format_frequency_range
from helpers import create_rod_lattice, detect_array_structure


def create_structure(radii):
    return detect_array_structure(create_rod_lattice((7, 7), radii), np.diag([7, 7]))


def create_table(c, confidence):
    return {"c": np.array(c), "confidence": np.array(confidence), "freq": 0.1 * np.arange(1, len(c) + 1)}


def test_uncertain_cavity_mode_precedes_extended_bands():
    bands = create_table([0, 0, 2], [1, 1, 0.7]) | {"wavelength_nm": np.array([4500, 2250, 1500])}
    assert describe_findings(create_structure({(0, 0): 0}), bands) == [
        "1 uncertain point-confined band at 0.300 (1500 nm) (c = 2)",
        "2 extended bands from 0.100 to 0.200 (c = 0)",
    ]


def test_defect_without_confined_band_is_reported():
    cavity_and_guide = create_structure({(0, 2): 0} | {(x, -1): 0 for x in range(7)})
    assert describe_findings(cavity_and_guide, create_table([0, 1], [1, 1]))[1] == "no point-confined band"
    assert describe_findings(cavity_and_guide, create_table([0, 0], [1, 1]))[0] == "no band is confined"


def test_size_error_counts_frequencies_above_accuracy():
    freq, error = np.array([0, 0.2, 0.4, 0.5]), np.array([np.nan, 0.001, 0.008, 0.0001])
    assert "2 confined frequencies by 0.1% to 2%" in describe_size_error(freq, error, 0.001, "")[0]
    assert "1 confined frequency by 2%" in describe_size_error(freq, error, 0.01, "")[0]
    assert describe_size_error(freq, error, 0.1, "") == []


def test_size_error_of_energies_is_relative_to_spectral_width():
    energies, error = np.array([-2, 1e-6, 2]), np.array([np.nan, 0.04, np.nan])
    assert "1 confined energy by 1% of the spectral width" in describe_size_error(energies, error, 0.001, "")[0]


def test_frequency_range_keeps_significant_digits_in_any_unit():
    assert format_frequency_range(np.array([0.2144, 0.278])) == "from 0.214 to 0.278"
    assert format_frequency_range(np.array([1.934e14])) == "at 1.934e+14"
    assert format_frequency_range(np.array([-2e-4, 3e-4])) == "from -0.0002 to 0.0003"


def test_summary_names_rows_of_multi_row_cell():
    x, y = np.meshgrid(np.arange(84) / 12 - 3.5, np.arange(96) / 12 - 4, indexing="ij")
    row = y.round()
    distance = np.hypot((x + row / 2 + 0.5) % 1 - 0.5, (y - row) * np.sqrt(3) / 2)
    medium = np.where((distance < 0.3) & (np.hypot(x, y) > 0.5), 1.0, 12.0)
    run = confclass.from_arrays([medium], [0.1], medium, lattice=np.diag([7, 4 * np.sqrt(3)]))
    assert confclass.classify(run)[0].summary[0].startswith("7x4 cells (7x8 rows, 1x2 in each cell)")
    assert create_structure({(0, 0): 0}).summary().startswith("7x7 cells, D = 2")
