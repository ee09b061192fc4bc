"""The order and the length of the terminal output."""

import subprocess
import sys

import numpy as np

from confclass.cli.output import print_results
from confclass.cli.tables import MAX_DEFAULT_ROWS, group_uncertain_bands
from confclass.core.result import Result
from helpers import COMMAND, run_cli


def test_classify_prints_cavity_modes_first_and_each_reason_once(woodpile):
    text = run_cli("classify", "run_N3", "--results", woodpile).stdout
    assert "point-confined bands from 0.524" in text.splitlines()[1]
    assert text.index("line-confined") < text.index("extended bands") < text.index("3x3x3 cells")
    reasons = [line for line in text.splitlines() if line.startswith("Uncertain: ")]
    assert len(reasons) == len(set(reasons)) > 0


def test_notes_follow_findings(wells):
    directory = wells()
    next(directory.glob("*dpwr*b03*")).unlink()
    arguments = [*COMMAND, "classify", directory]
    output = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert output.index("confined band") < output.index("note: ")


def test_explain_prints_label_before_probabilities(woodpile):
    lines = run_cli("explain", "run_N3", 109, "--results", woodpile).stdout.splitlines()
    assert lines[1].startswith("  band 109: c = 3 (point)")
    probabilities = lines[lines.index("Probability of each class") :]
    assert 0.9 < float(next(line for line in probabilities if "c = 3" in line).split()[-1]) <= 1


def test_uncertain_bands_are_grouped_by_reason_kind_and_alternative():
    bands = [
        (3, 0, "extended", "line", 0.8, "6x5", "small supercell"),
        (4, 0, "extended", "line", 0.8996, "5x7", "small supercell"),
        (5, 1, "line", "extended", 0.6, "8x8", "small supercell"),
        (6, 1, "line", "", 1.0, "", ""),
        (7, 1, "line", "extended", 0.5, "", "class changes"),
    ]
    names = ("band", "c", "kind", "alternative_kind", "confidence", "suggested_cells", "reason")
    columns = {name: np.array(values) for name, values in zip(names, zip(*bands, strict=True), strict=True)}
    columns |= {"parity": np.full(5, "te"), "freq_min": columns["band"] / 10, "freq_max": columns["band"] / 10}
    groups = group_uncertain_bands(Result("run", "classify", columns))
    assert list(groups) == ["small supercell", "class changes"]
    assert [list(row.values()) for row in groups["small supercell"]] == [
        ["te", "5", 0.5, 0.5, "line", "extended", "0.60", "8x8"],
        ["te", "3-4", 0.3, 0.4, "extended", "line", "0.80 to 0.89", "6x5"],
    ]


def test_default_tables_are_truncated_and_keep_most_confined_bands(capsys):
    band = np.arange(1, 501)
    c = np.where(band == 500, 2, band % 2)
    columns = {"band": band, "c": c, "kind": np.array(["extended", "line", "point"])[c]}
    columns |= dict.fromkeys(("freq", "freq_min", "freq_max"), band / 1000)
    ranges = [
        {"parity": "", "first": number, "last": number, "c": label, "freq_min": 0.1, "freq_max": 0.1}
        for number, label in zip(band.tolist(), c.tolist(), strict=True)
    ]
    print_results([Result("run", "classify", columns, details={"ranges": ranges})], "table")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 2 * MAX_DEFAULT_ROWS + 15
    assert f"Confined bands ({MAX_DEFAULT_ROWS} of 251; --format csv gives all)" in lines
    assert ["500", "0.5000", "2"] in [line.split() for line in lines]


def test_summary_wraps_only_on_terminal(capsys, monkeypatch):
    line = "; ".join(f"point at ({x}, 0)" for x in range(30))
    result = Result("run", "ingest", {}, [line])
    print_results([result], "table")
    assert line in capsys.readouterr().out
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_results([result], "table")
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 60
    assert output.split() == ["run", *line.split()]
