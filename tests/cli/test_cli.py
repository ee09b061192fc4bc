"""The contract that shell scripts rely on."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import confclass
from helpers import COMMAND, SAMPLE, parse_csv, run_cli, write_table

BAND_COLUMNS = {"run", "parity", "band", "freq", "freq_min", "freq_max", "E_rel", "V_rel", "c"}
COLUMNS = {
    "ingest": {"run", "parity", "k", "band", "freq", "cells", "E_rel", "V_rel"},
    "classify": BAND_COLUMNS | {"confidence"},
    "cluster": BAND_COLUMNS,
    "scale": BAND_COLUMNS,
    "cvi-sweep": {"run", "K", "silhouette", "calinski_harabasz", "db", "db_star", "cop", "s_dbw", "dunn"},
}


def test_ingest_then_cluster_prints_and_stores_result():
    assert "3x3x3 cells" in run_cli("ingest", *(SAMPLE / "run_N3").glob("*.h5")).stdout
    table = run_cli("cluster", "--method", "mbc", "--c", "0,2,3").stdout
    assert table.index("point-confined bands") < table.index("allowed c = 0, 2, 3") < table.index("Ranges")
    assert "…" not in table
    assert "\x1b" not in table
    record = json.loads(Path("confclass-results/run_N3/mbc.json").read_text())
    assert (record["tool_version"], record["seed"], record["settings"]["c"]) == (confclass.__version__, 0, [0, 2, 3])
    assert record["format_version"] == 3


@pytest.mark.parametrize("command", COLUMNS)
def test_csv_json_and_python_agree(command, woodpile):
    runs = [SAMPLE / "run_N2", SAMPLE / "run_N3"] if command in ("ingest", "classify") else []
    table, records = (
        run_cli(command, *runs, "--results", woodpile, "--format", kind).stdout for kind in ("csv", "json")
    )
    rows = [row for r in getattr(confclass, command.replace("-", "_"))(*runs, results=woodpile) for row in r.rows()]
    assert parse_csv(table)[0].keys() >= COLUMNS[command]
    assert json.loads(records) == rows
    assert [float(row["freq" if "freq" in row else "db"]) for row in parse_csv(table)] == [
        row.get("freq", row.get("db")) for row in rows
    ]


@pytest.mark.parametrize("command", ["", *COLUMNS, "explain", "report", "modes", "study"])
def test_help_has_example_and_loads_no_numerical_library(command):
    process = run_cli(*command.split(), "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"confclass {command}" in process.stdout.split("Example:")[1]
    assert not any(name in process.stderr for name in ("numpy", "sklearn", "matplotlib"))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ingest"], 2, "give a PATH"),
        (["ingest", "nowhere"], 1, "nowhere: no such file"),
        (["ingest", "x", "--cells", "three"], 2, "`cells` cannot be"),
        (["ingest", "x", "--host", "1,2,3,4"], 2, "`host` cannot be"),
        (["classify", "x", "--emitter", "left"], 2, "`emitter` cannot be"),
        (["classify", "x", "--quality-factor", "-5"], 2, "`quality_factor` cannot be"),
        (["modes", "--group-index", "0"], 2, "`group_index` cannot be"),
        (["report", "--field", "Hw"], 2, "`field` cannot be"),
        (["report", "--mode", "0"], 2, "`mode` cannot be"),
        (["cluster"], 1, "confclass ingest"),
        (["cluster", "--method", "best"], 2, "expected one of"),
        (["cluster", "--config", "none.yaml"], 1, "none.yaml: No such file"),
        (["cluster", "--method", "decay", "--no-geometry"], 2, "--no-geometry"),
    ],
)
def test_error_sets_exit_code_and_message(arguments, code, message):
    assert message in run_cli(*arguments, code=code).stderr


def test_table_written_in_blocks_is_complete(rods, monkeypatch):
    monkeypatch.setattr("confclass.core.result.BLOCK_ROW_COUNT", 2)
    [result] = confclass.classify(rods)
    assert json.loads(Path("confclass-results/rods/classify.json").read_text())["rows"] == result.rows()
    assert len(parse_csv(Path("confclass-results/rods/classify.csv").read_text())) == 3


def test_sweep_of_one_band_prints_note():
    confclass.ingest(write_table("one.csv", [0.04], [0.2]), cells="5,5")
    assert "nothing to compare" in run_cli("cvi-sweep").stderr


def test_directory_glob_and_path_list_are_equivalent(rods):
    Path("list.txt").write_text("\r\n".join(map(str, sorted(rods.glob("*dpwr*"), reverse=True))))
    results = [confclass.ingest(path, fresh=True)[0].rows() for path in (rods, "rod*/*dpwr*", "list.txt")]
    assert results[0] == results[1] == results[2]


def test_non_ascii_name_is_printed_under_c_locale(rods):
    directory = rods.rename("Größe [a] :smile: 3")
    c_locale = {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0"}
    assert "[a] :smile: 3" in run_cli("classify", directory, env=c_locale).stdout
    assert "[a] :smile: 3" in run_cli("report", "--figures", "png", env=c_locale).stdout


@pytest.mark.parametrize("name", ["=1+1", "@x", "..hidden", "a\x1b[31m"])
def test_run_name_is_sanitized(rods, name):
    [result] = confclass.ingest(rods.rename(name))
    assert result.run[0] not in "=@."
    assert result.run.isprintable()
    assert os.listdir("confclass-results") == [result.run]


def test_directories_with_equal_names_get_distinct_runs(rods):
    names = [confclass.ingest(shutil.copytree(rods, f"{radius}/run"))[0].run for radius in ("R0.24", "R0.29")]
    assert len(set(names)) == len(confclass.cluster()) == 2


def test_environment_variable_sets_results_directory(rods):
    run_cli("ingest", rods, env={"CONFCLASS_RESULTS": "elsewhere"})
    assert Path("elsewhere/rods/ingest.csv").exists()


@pytest.mark.parametrize("kind", ["table", "csv"])
def test_closed_pipe_exits_cleanly(woodpile, kind):
    arguments = [*COMMAND, "cluster", "--results", woodpile, "--format", kind]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


@pytest.mark.parametrize(("kind", "c"), [("point", 3), ("line", 2), ("plane", 1), ("extended", 0)])
def test_kind_filter_selects_its_class(woodpile, kind, c):
    [result] = confclass.classify("run_N3", results=woodpile)
    output = run_cli("classify", "run_N3", "--results", woodpile, "--kind", kind, "--format", "csv").stdout
    assert [int(row["band"]) for row in parse_csv(output)] == result["band"][result["c"] == c].tolist()


@pytest.mark.parametrize("command", ["ingest", "classify"])
def test_common_commands_load_no_plotting_or_clustering_library(rods, command):
    imports = run_cli(command, rods, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert [name for name in ("sklearn", "matplotlib", "plotly", "jinja2", "pandas") if name in imports] == []
