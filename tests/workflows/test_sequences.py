"""A result describes the current input files, whatever commands preceded it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.readers.mpb import log as mpb_log
from confclass.workflows.report import write as report
from helpers import COMMAND, ZOO, create_exact_states, parse_csv, run_cli
from mock_mpb import copy_with_mtimes, shuffle_mtimes, write_solve

RESULTS = Path("confclass-results")
COMMANDS = {
    "classify": lambda run: confclass.classify(run)[0]["c"],
    "classify all": lambda run: confclass.classify()[0]["c"],
    "cluster": lambda run: confclass.cluster(run)[0]["c"],
    "explain": lambda run: confclass.explain(run, 1)["c"],
    "report": lambda run: (
        confclass.report(run, figures="png") and np.array(read_stored_column("N5", "classify", "c"), int)
    ),
}


def read_stored_column(run, method, column):
    return [row[column] for row in parse_csv((RESULTS / run / f"{method}.csv").read_text())]


def ingest_state_keys(*paths, **options):
    [result] = confclass.ingest(*paths, **options)
    return list(zip(*(result[name].tolist() for name in ("parity", "k", "band")), strict=True))


def list_run_names():
    return sorted(os.listdir(RESULTS))


def delete_files(directory, pattern="*.h5"):
    for path in Path(directory).glob(pattern):
        path.unlink()


# One run is one solve


@pytest.mark.parametrize("ingested", [False, True])
@pytest.mark.parametrize("log", ["the same", "appended", "another", "the same, copied", "another, copied"])
@pytest.mark.parametrize("first", [{"ks": 3}, {"ks": 3, "depth": 0, "twist": 0.05}, {}, {"cells": 7, "bands": 7}])
def test_ingest_uses_only_the_latest_solve(first, log, ingested):
    write_solve("run", **first)
    if ingested:
        confclass.ingest("run")
    write_solve("run", depth=0, bands=3, log="new.out" if "another" in log else "mpb.out", append=log == "appended")
    if "copied" in log:
        shuffle_mtimes("run")
    if "copied" in log and "cells" in first:
        with pytest.raises(confclass.ConfclassError, match=r"b04.*its grid is 56.*another solve"):
            confclass.ingest("run")
        return
    [result] = confclass.classify("run", per_state=True)
    assert result["band"].tolist() == [1, 2, 3]
    assert result["c"].tolist() == [0, 0, 0]
    assert result["k1"].tolist() == [0.2] * 3
    assert any("of an earlier solve" in note for note in result.notes)


@pytest.mark.parametrize(("first", "stale"), [({"ks": 3}, "k03.b05"), ({}, "b04")])
@pytest.mark.parametrize("epsilon", [True, False])
def test_mtimes_identify_stale_files_without_a_log(first, stale, epsilon):
    write_solve("run", log=None, epsilon=epsilon, **first)
    confclass.ingest("run", cells=5, results="early")
    write_solve("run", depth=0, bands=3, log=None, epsilon=epsilon)
    with pytest.raises(confclass.ConfclassError, match=f"{stale}.*earlier solve"):
        confclass.ingest("run", cells=5)
    assert (
        len(ingest_state_keys("run", cells=5, skip_bad=True))
        == len(ingest_state_keys("run", cells=5, results="early"))
        == 3
    )


def test_densities_much_older_than_epsilon_need_a_log():
    write_solve("run", log=None)
    Path("run/c-epsilon.h5").touch()
    with pytest.raises(confclass.ConfclassError, match="older than the medium"):
        confclass.ingest("run")


def test_ingest_refuses_a_selection_of_only_stale_files():
    write_solve("run", ks=2)
    write_solve("run", depth=0)
    with pytest.raises(confclass.ConfclassError, match=r"k02.*of an earlier solve"):
        confclass.ingest("run/*k02*")


def test_stale_files_stay_excluded_after_the_log_is_deleted():
    write_solve("run", ks=2)
    confclass.ingest(write_solve("run", depth=0))
    delete_files("run", "*.out")
    assert len(ingest_state_keys("run")) == 5


def test_new_solve_replaces_stored_states_whose_files_are_deleted():
    confclass.ingest(write_solve("run", ks=3))
    delete_files("run")
    assert len(ingest_state_keys(write_solve("run", twist=0.05, log=None))) == 5


def test_new_medium_without_densities_invalidates_the_stored_run():
    confclass.classify(write_solve("run"))
    delete_files(write_solve("run", depth=0), "*dpwr*")
    with pytest.raises(confclass.ConfclassError, match="earlier solve"):
        confclass.cluster()
    assert not (RESULTS / "run/classify.csv").exists()


def test_ingest_refuses_epsilon_of_an_earlier_solve():
    write_solve("run")
    with pytest.raises(confclass.ConfclassError, match=r"epsilon\.h5 is older than the solve"):
        confclass.ingest(write_solve("run", depth=0, epsilon=False))


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("logs", [("a.out", "b.out"), ("a.out", "a.out"), (None, None), ("a.out", None)])
@pytest.mark.parametrize(
    "parts", [({"parity": "te"}, {"parity": "tm"}), ({"ks": 2, "part": [1]}, {"ks": 2, "part": [2]})]
)
def test_ingest_merges_the_parts_of_one_solve(parts, logs, copied):
    for part, log in zip(parts, logs, strict=True):
        confclass.ingest(write_solve("run", log=log, **part), results="step by step")
    if copied:
        shuffle_mtimes("run")
    assert len(ingest_state_keys("run")) == len(ingest_state_keys("run", results="step by step")) == 10


def test_job_array_tasks_may_finish_in_any_order():
    for k in (3, 2, 1):
        write_solve("run", ks=3, part=[k], log=f"slurm-{k}.out")
    assert len(ingest_state_keys("run")) == 15


def test_ingest_excludes_a_parity_of_another_structure():
    write_solve("run", parity="te", log="te.out")
    shuffle_mtimes(write_solve("run", depth=0, log="tm.out"))
    assert {parity for parity, _, _ in ingest_state_keys("run")} == {"tm"}


def test_earlier_solve_in_the_log_does_not_swap_the_axes():
    log = copy_with_mtimes(ZOO / "mpi-axis-swap", Path("run")) / "mpb.out"
    log.write_text((ZOO / "no-prefix/mpb.out").read_text() + log.read_text())
    assert confclass.ingest("run")[0]["cells"][0] == "3x5"


def test_each_prefix_matches_its_log_and_each_log_is_read_once(monkeypatch):
    for depth in range(6):
        write_solve("sweep", depth, twist=depth / 10, prefix=f"d{depth}-", log=f"{depth}.out")
    read_paths, read_log = [], mpb_log.read_log
    monkeypatch.setattr(mpb_log, "read_log", lambda path: read_paths.append(path) or read_log(path))
    results = confclass.ingest("sweep", jobs=1)
    assert [(result["k1"][0], result.notes) for result in results] == [(depth / 10, []) for depth in range(6)]
    assert len(read_paths) == 6


# Every command validates the store


@pytest.mark.parametrize("run", ["N5", "tutorial/N5"])
@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_returns_a_stale_result(command, run):
    assert confclass.classify(write_solve("tutorial/N5"))[0]["c"][0] == 1
    write_solve("tutorial/N5", depth=0)
    assert not COMMANDS[command](run).any()


def test_reference_is_refreshed_after_a_new_solve():
    confclass.ingest(write_solve("small", cells=3, bands=3), write_solve("large"))
    assert confclass.scale("large")[0]["reference"][0] == "small"
    write_solve("small", cells=7)
    with pytest.raises(confclass.ConfclassError, match="smaller"):
        confclass.scale("large")


def test_changed_table_is_read_again():
    table = Path("table.csv")
    table.write_text("band,E_rel,V_rel,cells\n1,0.04,0.2,5x5\n2,0.75,1e-3,5x5\n")
    confclass.ingest(table)
    table.write_text("band,E_rel,V_rel,cells\n1,0.04,0.2,5x5\n")
    assert len(confclass.cluster()[0]) == 1
    table.unlink()
    assert len(confclass.cluster()[0]) == 1


def test_new_files_join_only_a_completely_ingested_run():
    confclass.ingest(write_solve("whole", ks=3, part=[1]), write_solve("part", ks=3, part=[1, 2]) / "*k01*")
    for directory in ("whole", "part"):
        write_solve(directory, ks=3, part=[3], log="3.out")
    assert [len(result) for result in confclass.classify(per_state=True)] == [5, 10]


@pytest.mark.parametrize("pattern", ["*", "*.h5", "*dpwr*", "*epsilon*", "*.out", "*b01*"])
def test_deleting_input_files_changes_no_row(pattern):
    [before] = confclass.classify(write_solve("run"), per_state=True)
    delete_files("run", pattern)
    assert confclass.classify("run", per_state=True)[0].rows() == before.rows()


# A run keeps its identity


def test_run_name_in_a_copied_project_refers_to_the_copy(monkeypatch):
    confclass.classify(write_solve("first/run"), results="first/confclass-results")
    monkeypatch.chdir(copy_with_mtimes("first", "second"))
    write_solve("run", depth=0)
    assert not confclass.cluster("run")[0]["c"].any()
    assert [result.run for result in confclass.classify("run")] == list_run_names() == ["run"]


def test_copied_results_do_not_follow_the_original_inputs():
    confclass.classify(write_solve("first/run"), results="first/results")
    copy_with_mtimes("first/results", "second/results")
    write_solve("first/run", depth=0)
    assert confclass.classify(results="second/results")[0]["c"][0] == 1


def test_moved_results_still_follow_their_inputs():
    confclass.classify(write_solve("run"))
    os.renames(RESULTS, "archive/results")
    write_solve("run", depth=0)
    assert not confclass.cluster(results="archive/results")[0]["c"].any()


@pytest.mark.parametrize("command", [confclass.classify, confclass.cluster])
@pytest.mark.parametrize("reused", [False, True])
def test_renamed_input_directory_remains_one_run(command, reused):
    confclass.classify(write_solve("run"), vc_size=2)
    os.rename("run", "run_R0.2")
    if reused:
        write_solve("run", depth=0)
    assert command("run_R0.2")[0].run == "run_R0.2"
    assert list_run_names() == ["run_R0.2"]
    assert set(read_stored_column("run_R0.2", "classify", "run")) == {"run_R0.2"}
    assert "V_C is 2 cells" in confclass.ingest("run_R0.2")[0].summary[1]


@pytest.mark.parametrize("order", ["abc", "cab"])
def test_names_do_not_depend_on_the_order_of_the_calls(order):
    for parent in order:
        confclass.classify(write_solve(f"{parent}/run"))
    assert list_run_names() == ["a-run", "b-run", "c-run"]
    assert [set(read_stored_column(name, "classify", "run")) for name in list_run_names()] == [
        {name} for name in list_run_names()
    ]


def test_second_prefix_qualifies_both_run_names():
    for prefix in ("a-", "b-"):
        confclass.ingest(write_solve("run", prefix=prefix, log=f"{prefix}log"))
    assert list_run_names() == ["run-a", "run-b"]


def test_concurrent_runs_with_equal_names_get_distinct_names():
    directories = [write_solve(f"R{depth}/run", depth) for depth in (0, 5, 7, 9)]
    jobs = [subprocess.Popen([*COMMAND, "classify", directory], stdout=subprocess.DEVNULL) for directory in directories]
    assert [job.wait() for job in jobs] == [0] * 4
    assert list_run_names() == ["R0-run", "R5-run", "R7-run", "R9-run"]
    assert [read_stored_column(name, "classify", "c")[0] for name in list_run_names()] == ["0", "1", "1", "1"]


def save_mode_arrays(numbers):
    Path("run").mkdir(exist_ok=True)
    for number in numbers:
        np.save(f"run/mode{number}.npy", np.random.default_rng(number).random(30))


@pytest.mark.parametrize("calls", [("?", "??"), ("??", "?")])
def test_arrays_keep_their_numbers(calls):
    save_mode_arrays(range(1, 13))
    for digits in calls:
        numbers = range(1, 10) if digits == "?" else range(10, 13)
        [result] = confclass.ingest(f"run/mode{digits}.npy", cells=5, arrays={"frequencies": list(numbers)})
    assert result["file"].tolist() == [f"./mode{band}.npy" for band in result["band"]]
    assert result["freq"].tolist() == result["band"].tolist() == list(range(1, 13))


def test_arrays_keep_their_numbers_when_earlier_files_are_gone():
    save_mode_arrays([1, 2])
    confclass.ingest("run", cells=5)
    delete_files("run", "*")
    save_mode_arrays([3, 4])
    assert confclass.ingest("run")[0]["file"].tolist() == [f"./mode{band}.npy" for band in (1, 2, 3, 4)]


def test_arrays_added_out_of_order_are_numbered_as_in_one_call():
    save_mode_arrays([3, 4])
    confclass.ingest("run", cells=5)
    save_mode_arrays([1])
    assert confclass.ingest("run")[0].rows() == confclass.ingest("run", cells=5, results="fresh")[0].rows()


# Options mean the same everywhere


def ingest_and_get_vc(**options):
    return confclass.ingest("tutorial/N5", **options)[0].summary[1].split("V_C is ")[1]


def test_correction_persists_until_overridden_or_reset():
    confclass.classify(write_solve("tutorial/N5"))
    assert "at (2)" in confclass.classify("N5", defect=2)[0].summary[0]
    assert [ingest_and_get_vc(), ingest_and_get_vc(vc_size=2), ingest_and_get_vc(defect=1)] == [
        "1 cells at (2)",
        "2 cells at (2)",
        "2 cells at (1)",
    ]
    confclass.cluster()
    assert json.loads((RESULTS / "N5/mbc.json").read_text())["settings"]["vc_size"] == [2]
    assert ingest_and_get_vc(fresh=True) == "1 cells at (0)"
    assert ingest_and_get_vc(defect=1) == "1 cells at (1)"
    write_solve("tutorial/N5", depth=7)
    assert ingest_and_get_vc() == "1 cells at (0)"


def test_every_command_takes_the_corrections_of_a_config():
    [before] = confclass.ingest(write_solve("run"))
    Path("config.yaml").write_text("vc_size: 3")
    assert (confclass.cluster(config="config.yaml")[0]["E_rel"] > before["E_rel"]).all()


def test_fresh_does_not_destroy_a_run_whose_files_are_gone():
    confclass.ingest(write_solve("run"))
    shutil.rmtree("run")
    with pytest.raises(confclass.ConfclassError, match="are gone"):
        confclass.classify("run", fresh=True)
    assert len(confclass.classify("run")[0]) == 5


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("t.csv", {"defect": 1}),
        ("run", {"density": "dpwr"}),
        ("run", {"dimensions": 3}),
        ("t.csv", {"dimensions": 2}),
    ],
)
def test_inapplicable_option_is_refused(path, options):
    save_mode_arrays([1, 2])
    Path("t.csv").write_text("band,E_rel,V_rel,cells\n1,0.04,0.2,5\n")
    with pytest.raises(confclass.ConfclassError, match=next(iter(options))):
        confclass.ingest(path, **options, cells=5 if path == "run" else None)


def test_report_options_override_stored_results():
    confclass.ingest(*(write_solve(f"N{cells}", cells=cells, bands=3) for cells in (3, 4, 5)))
    references = []
    for options in ({}, {"reference": "N4", "seed": 3}, {}):
        confclass.report("N5", figures="png", **options)
        references.append(read_stored_column("N5", "scale", "reference")[0])
    assert references == ["N3", "N4", "N4"]
    assert json.loads((RESULTS / "N5/kmeans.json").read_text())["seed"] == 3


# Every input is read or refused


def ingest_run_names(*paths, **options):
    return [result.run for result in confclass.ingest(*paths, **options)]


def test_linked_directories_are_read_once():
    write_solve("sweep/b")
    for link, target in (("a", write_solve("scratch/job").absolute()), ("a-latest", "b"), ("loop", "."), ("up", "..")):
        Path("sweep", link).symlink_to(target)
    assert ingest_run_names("sweep") == ["a", "b"]


def test_path_list_is_relative_to_its_file_and_combines_with_a_table():
    write_solve("run", depth=0)
    write_solve("study/run")
    Path("study/list.txt").write_text("run\n")
    Path("study/t.csv").write_text("band,E_rel,V_rel,cells\n1,0.04,0.2,5\n")
    assert sorted(ingest_run_names("study/list.txt", "study/t.csv")) == ["run", "t"]
    assert confclass.classify("study/list.txt")[0]["c"][0] == 1


@pytest.mark.parametrize(("content", "cause"), [("run\n".encode("utf-16"), "not UTF-8"), (b"nowhere\n", "list of")])
def test_invalid_path_list_is_refused_along_with_a_run(content, cause):
    Path("list.txt").write_bytes(content)
    Path("notes.md").touch()
    with pytest.raises(confclass.RunsFailed, match=f"list.txt.*{cause}"):
        confclass.ingest(write_solve("run"), "list.txt")


@pytest.mark.parametrize("path", ["sweep", "sweep/*"])
def test_unrelated_array_does_not_hide_the_runs(path):
    write_solve("sweep/a")
    np.save("sweep/radii.npy", np.arange(5.0))
    [result] = confclass.ingest(path)
    assert result.run == "a"
    assert "radii.npy" in result.notes[0]


def test_results_directory_may_be_the_input_directory(monkeypatch):
    monkeypatch.chdir(write_solve("run"))
    assert ingest_run_names(".", results=".") == ingest_run_names(".", results=".") == ["run"]


def test_unselected_files_are_not_reported_as_deleted():
    copy_with_mtimes(ZOO / "te-and-tm", "run")
    confclass.ingest("run/*.te.h5")
    [result] = confclass.ingest("run/*.tm.h5", vc_size=2)
    assert len(result) == 4
    assert not any("gone" in note for note in result.notes)


def test_density_quantities_are_never_mixed():
    write_solve("run")
    delete_files(write_solve("run", kind="bpwr", append=True), "*bpwr*b05*")
    kinds = [confclass.ingest("run", **options)[0]["file"] for options in ({}, {"density": "bpwr"}, {})]
    assert [(len(files), {name[4:8] for name in files}) for files in kinds] == [(5, {"dpwr"}), *[(4, {"bpwr"})] * 2]
    write_solve("mixed", parity="te", kind="bpwr", bands=3)
    with pytest.raises(confclass.ConfclassError, match=r"bpwr.*magnetic.*--density"):
        confclass.ingest(write_solve("mixed", append=True))


def test_failed_run_sets_the_exit_code_when_stdout_is_closed():
    (write_solve("bad") / "c-dpwr.k01.b03.tm.h5").write_bytes(b"")
    with subprocess.Popen([*COMMAND, "ingest", "bad", write_solve("good")], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 1


def test_skipped_file_is_ingested_once_it_is_repaired():
    bad = write_solve("run") / "c-dpwr.k01.b03.tm.h5"
    content = bad.read_bytes()
    bad.write_bytes(b"")
    run_cli("ingest", "run", "--skip-bad")
    Path("run/notes.txt").touch()
    assert len(confclass.cluster()[0]) == 4
    bad.write_bytes(content)
    assert len(confclass.cluster()[0]) == 5


# Reports


@pytest.mark.parametrize("change", [shutil.rmtree, shuffle_mtimes])
def test_second_report_keeps_the_field_figures(rods, change):
    confclass.ingest(rods)
    confclass.report(figures="png")
    expected = {path.name: path.read_bytes() for path in RESULTS.glob("rods/figures/band-*")}
    change(rods)
    assert confclass.report(figures="png")[0].notes == ["the bands of tm present are 24-26"]
    assert {path.name: path.read_bytes() for path in RESULTS.glob("rods/figures/band-*")} == expected != {}


def test_report_concurrent_with_an_ingest_shows_the_new_states(monkeypatch):
    confclass.ingest(write_solve("run"))
    render_page, state_counts = report.render_page, []

    def render_during_ingest(run, *rest):
        state_counts.append(len(run))
        if len(state_counts) == 1:
            confclass.ingest(write_solve("run", bands=3))
        return render_page(run, *rest)

    monkeypatch.setattr(report, "render_page", render_during_ingest)
    confclass.report(figures="png", jobs=1)
    assert state_counts == [5, 3]


# Commands that take runs


@pytest.mark.parametrize("command", [confclass.modes, confclass.cluster, confclass.cvi_sweep])
def test_command_ingests_a_new_directory(command):
    confclass.ingest(write_solve("other", ks=3))
    [actual] = command(write_solve("data/run", ks=3))
    assert actual.run == "run"
    assert actual.rows() == command("run")[0].rows()


def test_command_reports_a_new_directory_that_cannot_be_read():
    (write_solve("bad") / "c-dpwr.k01.b03.tm.h5").write_bytes(b"")
    with pytest.raises(confclass.RunsFailed, match=r"(?s)^bad: .*b03.*empty") as failure:
        confclass.modes("bad", write_solve("good"))
    assert [result.run for result in failure.value.results] == ["good"]


@pytest.mark.parametrize("depth", [9, 5])
@pytest.mark.parametrize("command", [confclass.classify, confclass.cluster, confclass.modes])
def test_dropped_states_are_reported_by_every_command(command, depth):
    confclass.ingest(write_solve("run", ks=2))
    delete_files("run", "*dpwr*")
    write_solve("run", depth, bands=3)
    for _ in range(2):
        assert "dropped 7 stored states of an earlier solve, whose files are gone" in command()[0].notes


def test_corrections_apply_to_a_run_in_memory():
    densities, freqs, medium, _ = create_exact_states((9, 7), (5, 5))
    [expected] = confclass.classify(confclass.from_arrays(densities, freqs, medium, vc_size=3))
    [actual] = confclass.classify(confclass.from_arrays(densities, freqs, medium), vc_size=3)
    assert actual.rows() == expected.rows()
