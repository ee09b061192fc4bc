"""The `study` command: its inputs, files and page."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import confclass
from confclass.studies.runs import summarize_run
from helpers import ZOO, parse_csv, run_cli, write_table
from well_chains import copy_run, create_run, run_study


def test_map_writes_its_files_and_escapes_user_text():
    for name, (a, b) in {"p": (2, 1), "q": (1, 1), "<b> & #": (1, 2)}.items():
        copy_run(name, a=a, freq=b, eps=12, note="=cmd()" if a == 2 else "<i>")
    confclass.ingest("sweep")
    confclass.report("<b> & #", figures="png")
    [table] = confclass.study(figures="png")
    assert table["run"].tolist() == ["q", "p", "<b> & #"]
    assert table.details["parameters"] == ["a", "freq_parameter", "note"]
    assert table["note"].tolist() == ["<i>", "_=cmd()", "<i>"]
    results = Path("confclass-results")
    assert [row["point"] for row in parse_csv((results / "study.csv").read_text())] == ["1"] * 3
    assert [row["track"] for row in parse_csv((results / "study-tracks.csv").read_text())] == ["1"] * 3
    assert sorted(path.name for path in results.glob("*.png")) == ["study-tracks.png", "study.png"]
    page = (results / "study.html").read_text()
    assert set(re.findall(r'(?:href|src)="(?!data:)(.*?)"', page)) == {"./%3Cb%3E%20%26%20%23/report.html"}
    assert "<i>" not in page
    assert "<b>" not in page
    assert not (results / "p/report.html").exists()


def test_table_names_runs_or_directories_and_logs_fill_its_blanks():
    copy_run("a", R=0.1, other=1)
    copy_run("b")
    copy_run("c", R=0.9)
    confclass.ingest("sweep")
    assert "R is unknown for b" in confclass.study(figures=[])[0].notes[0]
    Path("sweep/table.csv").write_text("run,R\nsweep/b,0.3\nc,0.2\n")
    [table] = confclass.study(parameters="sweep/table.csv", figures=[])
    assert (table["run"].tolist(), table["R"].tolist()) == (["a", "c", "b"], [0.1, 0.2, 0.3])
    assert "other" not in table.columns
    with pytest.raises(confclass.ConfclassError, match="name no run of this study"):
        confclass.study(parameters={"d": {"R": 1}})
    with pytest.raises(confclass.ConfclassError, match="a file that the study writes"):
        confclass.study(parameters="confclass-results/study.csv")


def test_unrelated_runs_and_tables_share_no_track():
    confclass.ingest(*(ZOO / name for name in ("scheme-tm", "stack-1d", "slab-zeven", "hexagonal")))
    confclass.ingest(write_table("table.csv", [0.04, 0.6], [0.2, 0.01]), cells="5,5")
    [table] = confclass.study(figures="png")
    assert len(set(table["track"].tolist())) == len(table) >= 3
    assert len(parse_csv(Path("confclass-results/study.csv").read_text())) == 5


def test_study_without_confined_modes_has_all_columns():
    table = run_study([create_run("perfect", [7], {0: 10})], freq="5:6")
    assert (len(table), table.summary[0]) == (0, "no run has a confined mode")
    assert {"run", "track", "freq_limit"} <= set(table.columns)


def test_command_prints_modes_and_draws_reports_on_request():
    copy_run("a", R=0.1)
    copy_run("b", R=0.2)
    confclass.ingest("sweep")
    rows = parse_csv(run_cli("study", "--format", "csv", "--figures", "png").stdout)
    assert [(row["run"], row["R"], row["track"], row["band"]) for row in rows] == [
        ("a", "0.1", "1", "25"),
        ("b", "0.2", "1", "25"),
    ]
    assert "those that do are R" in run_cli("study", "--by", "r", code=2).stderr
    assert "2 runs over R" in run_cli("study", "--reports", "--figures", "png").stdout
    assert 'href="./b/report.html"' in Path("confclass-results/study.html").read_text()


def read_table(name):
    return parse_csv(Path("confclass-results", name).read_text())


def test_parameter_row_that_matches_no_run_is_named():
    runs = [create_run(name, [9], {0: depth}) for name, depth in (("a", 9), ("b", 10))]
    table = run_study(runs, parameters={"a": {"R": 1}, "b": {"R": 2}, "typo": {"R": 3}})
    assert table.notes == ["1 row of --parameters matched no run of this study: typo"]


@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"freq": "0.1:0.2"}, 0), ({"kind": "line"}, 0)])
def test_filters_apply_to_the_summary_and_both_tables(options, count):
    copy_run("a", R=0.1)
    copy_run("b", R=0.2)
    [table] = confclass.study("sweep", figures=[], **options)
    assert len(table) == len(read_table("study-tracks.csv")) == 2 * count
    assert [(int(row["point"]), int(row["point_modes"])) for row in read_table("study.csv")] == [(count, count)] * 2
    assert [bool(row["point_from"]) for row in read_table("study.csv")] == [bool(count)] * 2
    assert table.summary[0].startswith("1 point-confined mode in each run" if count else "no run has")


def test_smallest_mode_volume_has_the_unit_of_the_report():
    copy_run("a", R=0.1)
    copy_run("b", R=0.2)
    [table] = confclass.study("sweep", figures=[])
    [bands] = confclass.classify("a", kind="point")
    volumes = f"{bands['mode_volume_lambda'][0]:.3g} (λ/n)² = {bands['mode_volume'][0]:.3g} a²"
    assert table.summary[1] == f"the smallest mode volume of a point-confined mode is {volumes}, on track 1 in a"
    assert float(read_table("study.csv")[0]["smallest_mode_volume_lambda"]) == pytest.approx(
        bands["mode_volume_lambda"][0]
    )


def test_smallest_mode_volume_of_an_uncertain_mode_is_marked(monkeypatch):
    def summarize_with_confidence(run, states, *arguments):
        confidence = np.full(len(run), {"shallow": 0.99, "deep": 0.6}[run.name])
        return summarize_run(run, states | {"confidence": confidence}, *arguments)

    monkeypatch.setattr("confclass.workflows.study_runs.summarize_run", summarize_with_confidence)
    table = run_study([create_run("shallow", [9], {0: 3}), create_run("deep", [9], {0: 12})])
    assert table.summary[1].endswith("in deep; its label is uncertain (confidence 0.60)")
    assert re.fullmatch(r"the smallest with a confident label is .* a, on track \d in shallow", table.summary[2])


@pytest.mark.parametrize(
    ("study_arguments", "report_runs", "is_replaced"),
    [({}, "ab", False), ({"freq": "0.3:0.5"}, "abc", False), ({"ensemble": "R"}, "abc", False), ({}, "abc", True)],
)
def test_report_replaces_a_study_only_by_one_that_contains_it(study_arguments, report_runs, is_replaced):
    for index, name in enumerate("abc"):
        copy_run(name, R=index)
    confclass.study("sweep", figures=[], **study_arguments)
    page = Path("confclass-results/study.html").read_text()
    result = confclass.report(*report_runs, figures=[])[-1]
    assert result["run"].tolist() == list(report_runs)
    assert len(read_table("study.csv")) == 3
    assert (Path("confclass-results/study.html").read_text() != page) == is_replaced
    assert any("is unchanged" in note for note in result.notes) != is_replaced


def test_control_characters_and_formulas_in_parameters_stay_text():
    for name in "abcd":
        copy_run(name)
    values = ["\x1b[32mSi", "$\\frac$", "\x1b[32mSi", "$\\frac$"]
    parameters = {name: {"$m^$": values[index], "seed": index // 2} for index, name in enumerate("abcd")}
    for options in ({}, {"ensemble": "seed"}):
        confclass.study("sweep", parameters=parameters, figures="svg", **options)
        assert ElementTree.parse("confclass-results/study.svg").getroot().tag.endswith("svg")
        assert "\x1b" not in Path("confclass-results/study.html").read_text()


def test_ensemble_replaces_the_files_of_a_sweep_and_skips_a_damaged_run():
    for seed in range(3):
        copy_run(f"seed{seed}", seed=seed)
    confclass.study("sweep", figures="png")
    for path in Path("sweep/seed2").glob("*dpwr*"):
        path.write_bytes(b"truncated")
    done = run_cli("study", "--ensemble", "seed", "--bins", 2, "--figures", "png", "--format", "csv", code=1)
    assert "seed2" in done.stderr
    rows = parse_csv(done.stdout)
    assert rows == read_table("study-ensemble.csv")
    assert [row["realization_count"] for row in rows] == ["2", "2"]
    assert [(row["run"], row["seed"]) for row in read_table("study.csv")] == [("seed0", "0"), ("seed1", "1")]
    assert not Path("confclass-results/study-tracks.csv").exists()
    assert '<figure id="ensemble">' in Path("confclass-results/study.html").read_text()


def test_ensemble_of_tables_has_a_dos_and_names_the_missing_statistic():
    confclass.ingest(*(write_table(f"{name}.csv", [0.04, 0.6], [0.2, 0.01]) for name in "ab"), cells="5,5")
    [table] = confclass.study(ensemble="seed", parameters={"a": {"seed": 1}, "b": {"seed": 2}}, bins=1, figures=[])
    assert table["dos"] == pytest.approx([1 / 0.01 / 25])
    assert np.isnan(table["participation_ratio"]).all()
    assert table.notes[0].startswith("values of participation_ratio are missing for a, b;")
