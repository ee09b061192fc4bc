"""A `Result` in a notebook."""

import io
import sys

import numpy as np
import pandas
import pytest

import confclass
from confclass.core.columns import Column
from confclass.core.result import Result, write_csv


def test_dataframe_equals_csv(woodpile):
    [result] = confclass.classify("run_N3", results=woodpile)
    stream = io.StringIO()
    write_csv(stream, [result])
    frame, expected = result.to_dataframe(), pandas.read_csv(io.StringIO(stream.getvalue()))
    assert list(frame) == list(expected)
    for name in ("run", "band", "c", "kind", "freq", "confidence", "decay_length"):
        pandas.testing.assert_series_equal(frame[name], expected[name], check_dtype=False)
    assert frame.attrs["columns"]["freq"]["unit"] == "c/a"


def test_unknown_column_error_lists_the_columns():
    with pytest.raises(KeyError, match="no column 'frequency'; it has freq, c"):
        Result("run", "classify", {"freq": np.zeros(1), "c": np.zeros(1)})["frequency"]


def test_dataframe_without_pandas_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(confclass.ConfclassError, match="pip install pandas"):
        Result("run", "classify", {"c": np.zeros(1)}).to_dataframe()


def test_repr_and_html_are_short_for_large_table():
    result = Result("cavity", "classify", {"band": np.arange(100_000)})
    assert repr(result) == "<Result of classify for 'cavity': 100000 rows, 1 columns>"
    html = result._repr_html_()
    assert html.count("<tr>") == 22
    assert "<td>99999</td>" in html


def test_html_escapes_user_text():
    text = "<b onclick=x>"
    html = Result(text, "study", {text: np.array([text])}, [text], notes=[text])._repr_html_()
    assert text not in html
    assert html.count("&lt;b onclick=x&gt;") == 5


def test_numbered_columns_match_their_template():
    specs = {"p{}": Column("", "Probability"), "peak_x": Column("a", "Peak")}
    result = Result("run", "classify", dict.fromkeys(("p0", "peak_x", "other"), np.zeros(1)), specs=specs)
    assert {name: spec["description"] for name, spec in result.describe_columns().items()} == {
        "p0": "Probability",
        "peak_x": "Peak",
    }


@pytest.mark.parametrize("command", ["ingest", "classify", "modes", "scale", "cluster", "cvi_sweep", "study"])
def test_every_column_has_description(woodpile, command):
    result = getattr(confclass, command)("run_N3", results=woodpile)[0]
    assert [name for name in result.columns if name not in result.describe_columns()] == []


def test_dir_lists_api():
    assert {"classify", "from_arrays", "Result", "ConfclassError"} <= set(dir(confclass))
    assert all(hasattr(confclass, name) for name in dir(confclass))
