"""The parameters and axes of a study."""

from pathlib import Path

import pytest

import confclass
from confclass.readers.tables import read_parameters
from confclass.studies.parameters import Parameter, choose_axes, find_sweeps, find_varying_parameters


def test_axes_are_the_parameters_that_vary_independently():
    logs = [
        {"bands": str(size**2 + 8), "Nx": str(size), "Ny": str(size), "eps": "12", "R": radius}
        for size in (3, 5)
        for radius in ("1/4", ".2", "3e-1")
    ]
    parameters = find_varying_parameters(logs)
    assert [parameter.name for parameter in parameters] == ["bands", "Nx", "Ny", "R"]
    axes = choose_axes(parameters, [], [])
    assert [axis.name for axis in axes] == ["R", "Nx"]
    assert find_sweeps(axes, axes[0]) == [[1, 0, 2], [4, 3, 5]]
    assert [axis.name for axis in choose_axes(parameters, [], ["Ny"])] == ["Ny", "R"]
    with pytest.raises(confclass.ConfclassError, match="those that do are bands, Nx, Ny, R"):
        choose_axes(parameters, [], ["eps"])


def test_text_values_are_in_natural_order():
    assert Parameter.parse_texts("shape", ["L10", "L3", None]).levels == ["L3", "L10"]


@pytest.mark.parametrize(
    "text", ["run,R,r\na,0.2,-1\nb,,x\n", "\ufeffMy sweep\r\n\r\nRun; R; r;\r\na;0,2;−1;\r\n;;;\r\n'b;;x;\r\n"]
)
def test_parameter_table_is_read_as_spreadsheets_save_it(text):
    Path("table.csv").write_text(text)
    assert read_parameters(Path("table.csv")) == {"a": {"R": "0.2", "r": "-1"}, "b": {"r": "x"}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("R\n1", "no header"), ("run,R\na,1\na,2", "line 3: run a is listed twice"), ("run,R\na,0,2", "3 values under 2")],
)
def test_invalid_parameter_table_names_the_cause(text, cause):
    Path("table.csv").write_text(text)
    with pytest.raises(confclass.ConfclassError, match=cause):
        read_parameters(Path("table.csv"))
