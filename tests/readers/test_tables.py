"""Tables of states and of parameters, as scripts and spreadsheets write them."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import confclass
from confclass.readers.tables import read_parameters
from helpers import run_cli

CLEAN = "band,freq,E_rel,V_rel\n1,0.25,0.04,0.2\n2,0.5,0.75,1e-3\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        "My cavity\n\n" + CLEAN + ",,,\n\n",
        'Ṽ,Ẽ,Frequency (c/a),Band\n0.001,75%,"0.5",2\n0.2,0.04,0.25,1.0',
    ],
)
def test_spreadsheet_variants_give_same_states(text):
    Path("clean.csv").write_text(CLEAN)
    Path("saved.csv").write_bytes(text.encode())
    clean, saved = confclass.ingest("clean.csv", "saved.csv", cells="5,5")
    assert [{**row, "run": ""} for row in saved.rows()] == [{**row, "run": ""} for row in clean.rows()]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {}, "--cells"),
        (CLEAN, {"cells": 5}, "--dimensions"),
        (CLEAN + "2,0.5,0.1,0.1", {"cells": "5,5"}, "line 4: band 2 is listed twice"),
        (CLEAN + "3,0.5,41,0.1", {"cells": "5,5"}, "line 4.*between 0 and 1"),
        ("a,b\n1,2", {"cells": "5,5"}, "no header row"),
    ],
)
def test_invalid_state_table_is_refused(text, options, message):
    Path("table.csv").write_text(text)
    with pytest.raises(confclass.ConfclassError, match=message):
        confclass.ingest("table.csv", **options)


def test_table_gives_same_clusters_as_its_run(wells):
    Path("table.csv").write_text(run_cli("ingest", wells(), "--format", "csv").stdout)
    confclass.ingest("table.csv")
    table, run = confclass.cluster(geometry=False)
    assert table["membership"] == pytest.approx(run["membership"])
    assert table["c"].tolist() == run["c"].tolist()
    with pytest.raises(confclass.ConfclassError, match="the run is a table"):
        confclass.classify("table.csv")


def parse_parameters(text):
    Path("parameters.csv").write_text(text)
    return read_parameters(Path("parameters.csv"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('run,a,R\nx,"1,020",0.2', "1020"),
        ("run;a;R\nx;1,020;0,2", "1.020"),
        ("run;a;R\nx;1.020;0,2", "1020"),
        ("run,a\nx,1.020", "1.020"),
        ('run,a,note\nx,1.020,"thin, short"', "1.020"),
        ('run,a\nx,"1,020.5"', "1020.5"),
        ("run;a\nx;1.020,5", "1020.5"),
        ("run;a\nx;1\u202f020", "1020"),
        ("run,a\nx,1'020", "1020"),
        ("run;a\nx;−0,125", "-0.125"),
        ("run,a\nx,(0.2)", "-0.2"),
        ("run,a\nx,0.2-", "-0.2"),
        ("run,a\nx,20%", "0.20"),
        ("run,a\nx,1.2.3", "1.2.3"),
    ],
)
def test_parameter_number_formats(text, expected):
    assert parse_parameters(text)["x"]["a"] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('run,a\nx,980\ny,"1,020"', "line 3: a is '1,020', which can mean 1.020 or 1020"),
        ("run;a\nx;980\ny;1.020", "line 3: a is '1.020', which can mean"),
        ('run,a\nx,"1\n2"\ny,3', "line 2: `a` has a line break"),
        ("run,a\nx,#DIV/0!", "line 2: a is '#DIV/0!'"),
        ("run,a\nx,1\n,2", "line 3: it names no run"),
    ],
)
def test_ambiguous_parameter_table_is_refused(text, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        parse_parameters(text)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_keep_their_values_in_every_locale(hundredths, separators):
    values = [value / 100 for value in hundredths]
    translation = str.maketrans(",.", separators)
    rows = [f"{index};{f'{value:,.2f}'.translate(translation)}" for index, value in enumerate(values)]
    assert [float(row["a"]) for row in parse_parameters("\n".join(["run;a", *rows])).values()] == values
