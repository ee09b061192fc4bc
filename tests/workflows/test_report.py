"""The `report` command: its files, its options and the states that it draws."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.measurement import pictures
from guide import write_guide
from helpers import ZOO, create_rod_lattice, parse_csv, write_table
from report_helpers import collect_figures, create_cavity_run, read_page_data, read_stored_table, write_page

MAGIC_BYTES = {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}
BULK_LOG = "tmfreqs:, 1, 0, 0, 0, 0, 0, 0.55, 0.6\ntmfreqs:, 2, 0.5, 0.5, 0, 0.7, 0.28, 0.42, 0.5\n"


def list_state_figures(*runs, **options):
    return [name for name in collect_figures(*runs, **options) if name.startswith(("band-", "mode-"))]


def read_report_files(**options):
    return {path: Path(path).read_bytes() for path in confclass.report(figures="png", jobs=1, **options)[0]["file"]}


def test_sample_report_has_every_figure_in_every_format(woodpile):
    confclass.report("run_N3", results=woodpile, bands=112)
    for name in ("structure", "bands", "methods", "plane", "sizes", "indices-k", "indices-n", "silhouette", "band-112"):
        for suffix, magic in MAGIC_BYTES.items():
            assert (woodpile / f"run_N3/figures/{name}.{suffix}").read_bytes().startswith(magic)
    page = (woodpile / "run_N3/report.html").read_text()
    assert re.search(r"<h1>\d+ point-confined bands from 0\.\d+ to 0\.\d+", page)
    assert len(page) < 10e6
    assert not re.search(r"(src|href)=\"(?!data:)", page.partition("<script")[0])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("stack-1d", "mpi-axis-swap", "slab-zeven", "gamma-zero-band", "split-kpoints")),
        ("efield-te", {"bands": 9, "field": "Ex"}),
    ],
)
def test_first_report_is_the_same_without_the_solver_files(name, options):
    confclass.ingest(shutil.copytree(ZOO / name, "run"))
    shutil.copytree("confclass-results", "backup")
    expected = read_report_files(**options)
    shutil.rmtree("run")
    shutil.rmtree("confclass-results")
    shutil.move("backup", "confclass-results")
    assert read_report_files(**options) == expected
    data = read_page_data(Path("confclass-results/run/report.html"))
    assert not any(field["isEnvelope"] for field in data["fields"] if data["states"]["V_rel"][field["row"]])


def test_requested_band_without_a_picture_is_read_and_stored(wells, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PICTURE_COUNT", 3)
    confclass.ingest(directory := wells(), jobs=1)
    is_envelope = [field["isEnvelope"] for field in read_page_data(write_page())["fields"]]
    assert is_envelope.count(False) == 3 and is_envelope[-1] and not is_envelope[0]
    expected = read_report_files(bands=25)
    shutil.rmtree(directory)
    assert read_report_files(bands=25) == expected
    assert not read_page_data(write_page())["fields"][-1]["isEnvelope"]


def test_default_figure_is_the_fundamental_mode_not_the_smallest():
    x = np.arange(56) / 8 - 3.5
    radius = np.hypot(*np.meshgrid(x, x))
    densities = [np.ones_like(radius), np.exp(-4 * radius), np.exp(-7 * radius), 1.1 - np.exp(-radius)]
    medium = create_rod_lattice((7, 7), {(0, 0): 0})
    run = confclass.from_arrays(densities, [0.2, 0.3, 0.32, 0.4], medium, lattice=7 * np.eye(2))
    assert list_state_figures(run) == ["band-2"]
    assert list_state_figures(run, freq="0.31:0.35") == ["band-3"]


def test_default_figures_of_a_waveguide_show_each_guided_mode():
    confclass.ingest(write_guide())
    titles = [figure.texts[0].get_text() for name, figure in collect_figures().items() if name.startswith("band-")]
    assert sorted(re.search(r"mode\s(\d+)", title)[1] for title in titles) == ["1", "2"]


def test_mode_and_frequency_range_apply_to_the_figures():
    confclass.ingest(write_guide())
    figures = collect_figures(mode=2, freq="0.3:0.35")
    assert [name for name in figures if name.startswith(("band-", "mode-"))] == ["mode-2"]
    assert figures["bands"].axes[0].get_ylim() == figures["methods"].axes[0].get_ylim() == (0.3, 0.35)
    assert [text.get_text() for text in figures["bands"].axes[0].texts] == ["2"]


@pytest.mark.parametrize("freq", ["0.3:", ":0.3"])
def test_open_frequency_range_ends_at_the_data(freq):
    [states] = confclass.ingest(write_guide())
    expected = (0.3, states["freq"].max()) if freq.endswith(":") else (states["freq"].min(), 0.3)
    figures = collect_figures(freq=freq)
    assert (
        figures["bands"].axes[0].get_ylim()
        == figures["methods"].axes[0].get_ylim()
        == pytest.approx(expected, abs=0.02)
    )


def test_legend_entry_of_guided_modes_has_a_line():
    confclass.ingest(write_guide())
    [legend] = collect_figures()["bands"].legends
    assert [line.get_linestyle() for line in legend.get_lines() if line.get_label() == "line-confined"] == ["-"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": 99}, "--mode 99: the run has modes 1-2"),
        ({"parity": "tm"}, "--parity tm: the run has te"),
        ({"freq": "7:8"}, "--freq 7:8 is outside"),
        ({"bands": 9, "field": "Ez"}, "--field Ez: the non-zero components .* are Ex, Ey"),
    ],
)
def test_bad_option_value_is_named(options, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        confclass.report(ZOO / "efield-te", **options)


def test_stored_options_persist_unless_given_even_as_defaults(wells):
    confclass.classify(wells(), a="420nm")
    confclass.cluster(c="0", seed=3)
    page_path = write_page()
    data = read_page_data(page_path)
    assert "wavelength_nm" in data["states"] and data["methods"][1] == {"title": "MBC", "table": "mbc", "c": [0] * 25}
    assert json.loads(page_path.with_name("mbc.json").read_text())["seed"] == 3
    write_page(seed=0)
    settings = json.loads(page_path.with_name("mbc.json").read_text())["settings"]
    assert (settings["seed"], settings["c"]) == (0, [0])


def test_host_gap_is_shaded(rods):
    Path("perfect.out").write_text(BULK_LOG)
    [gap] = collect_figures(rods, bulk_log="perfect.out")["bands"].axes[0].patches
    assert (gap.get_y(), gap.get_y() + gap.get_height()) == pytest.approx((0.28, 0.42))
    Path("perfect.out").write_text(BULK_LOG.replace("tm", "te"))
    with pytest.raises(confclass.ConfclassError, match="no `tmfreqs:` lines"):
        confclass.report(bulk_log="perfect.out")


def test_run_in_memory_gets_a_page_and_its_tables():
    run = create_cavity_run()
    for _ in range(2):
        page_path = write_page(run, results="output")
    assert page_path == Path("output/cavity/report.html")
    data = read_page_data(page_path)
    assert data["states"]["c"] == confclass.classify(run)[0]["c"].tolist() == [0, 2, 0]
    for method in data["methods"]:
        assert [int(row["c"]) for row in read_stored_table(page_path, method["table"])] == method["c"]


def test_run_in_memory_does_not_overwrite_an_ingested_run(wells):
    confclass.ingest(wells(name="cavity"))
    expected = write_page().read_bytes()
    with pytest.raises(confclass.ConfclassError, match="cavity"):
        write_page(create_cavity_run())
    assert Path("confclass-results/cavity/report.html").read_bytes() == expected


def test_several_runs_get_a_study(wells, rods):
    confclass.ingest(wells(name="$\\frac <b>"), rods)
    confclass.ingest(write_table("table.csv", [0.04], [0.2]), cells="5,5")
    assert confclass.report(figures="png")[-1].method == "study"
    rows = parse_csv(Path("confclass-results/study.csv").read_text())
    assert [(row["point"], row["line"]) for row in rows] == [("1", "8"), ("1", "0"), ("0", "0")]
    assert rows[1]["point_from"] == "0.375373"
    assert Path("confclass-results/study.png").exists()
