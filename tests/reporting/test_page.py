"""The content of the page. test_browser.py tests its behaviour."""

import gc
import json
import re
import shutil
from base64 import b64decode

import numpy as np
import pytest
from matplotlib.figure import Figure

import confclass
from confclass.measurement import pictures
from confclass.reporting.html import page
from confclass.reporting.text.report import describe_confidence
from guide import write_guide
from helpers import ZOO
from report_helpers import read_page_data, read_stored_table, write_page


def is_outdated(page_path):
    return not re.search('<p id="outdated"( hidden)?>', page_path.read_text("utf-8"))[1]


def assert_values_match(page_values, csv_values):
    for value, text in zip(page_values, csv_values, strict=True):
        if isinstance(value, float):
            assert value == pytest.approx(float(text), rel=1e-5)
        else:
            assert text == ("" if value is None else str(value))


@pytest.mark.parametrize(("name", "table_name"), [("sample", "classify"), ("guide", "classify-states")])
def test_page_data_equals_the_stored_tables(name, table_name, woodpile):
    page_path = write_page("run_N3", results=woodpile) if name == "sample" else write_page(write_guide(), a="420nm")
    data, rows = read_page_data(page_path), read_stored_table(page_path, table_name)
    assert data["table"] == table_name
    assert set(data["states"]) >= {name for name in rows[0] if any(row[name] for row in rows)} - {"run", "path"}
    for column, values in data["states"].items():
        assert_values_match(values, [row[column] for row in rows])
    specs = json.loads(page_path.with_name(f"{table_name}.json").read_text("utf-8"))["columns"]
    described = {
        c["name"]: {"unit": c["unit"], "description": c["description"]} for c in data["columns"] if c["description"]
    }
    assert described == {name: spec for name, spec in specs.items() if name in data["states"]}
    for method in data["methods"]:
        assert_values_match(method["c"], [row["c"] for row in read_stored_table(page_path, method["table"])])
    evidence = read_stored_table(page_path, "evidence")
    assert [row["band"] for row in evidence] == [rows[field["row"]]["band"] for field in data["fields"]]
    assert len(data["evidence"]) == len(evidence[0]) - 4 > 0
    for topic, item, values in data["evidence"]:
        assert_values_match(values, [row[f"{topic}: {item}"] for row in evidence])


def test_skipped_file_is_named_in_the_header(wells):
    damaged = sorted(wells().glob("*dpwr*"))[3]
    damaged.write_bytes(b"")
    confclass.ingest("wells", skip_bad=True)
    assert damaged.name in re.search("<header>(.*?)</header>", write_page().read_text("utf-8"), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [([0.8, 0.8], ["no label is confident"]), ([0.95, 0.8], ["no confined label is confident"]), ([0.8, 0.9], [])],
)
def test_note_says_when_no_label_is_confident(confidence, expected):
    notes = describe_confidence({"c": np.array([0, 2]), "confidence": np.array(confidence)})
    assert [note.partition(":")[0] for note in notes] == expected


def test_envelope_of_a_slab_mode_stays_in_the_slab(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PICTURE_COUNT", 1)
    [labels] = confclass.classify(shutil.copytree(ZOO / "slab-zeven", "slab"), jobs=1)
    data = read_page_data(write_page())
    field = max((f for f in data["fields"] if f["isEnvelope"]), key=lambda f: labels["slab_share"][f["row"]])
    image = field["images"][[view["labels"] for view in data["views"]].index(["x", "z"])]
    profile = (np.frombuffer(b64decode(image["bytes"]), np.uint8).reshape(image["shape"]) ** 2.0).sum(0)
    is_central = np.abs(np.arange(len(profile)) / len(profile) - 0.5) < 0.2
    assert profile[is_central].sum() > 0.9 * profile.sum()


def test_confined_states_are_detailed_first(many, monkeypatch):
    monkeypatch.setattr(page, "MAX_DETAILED_STATES", 300)
    page_path = write_page(many[0])
    data = read_page_data(page_path)
    assert page_path.stat().st_size < 10e6
    assert len(data["states"]["c"]) == 900 and len(data["fields"]) == 300
    assert set(np.flatnonzero(data["states"]["c"])) <= {field["row"] for field in data["fields"]}


def test_figures_are_freed_after_each_run(wells):
    confclass.ingest(wells())
    gc.collect()
    initial_count = sum(type(value) is Figure for value in gc.get_objects())
    gc.disable()  # The command line collects only rarely.
    try:
        write_page()
        assert sum(type(value) is Figure for value in gc.get_objects()) == initial_count
    finally:
        gc.enable()


def test_only_a_changed_table_outdates_the_page(wells):
    page_path = write_page(wells())
    confclass.classify()
    confclass.modes()
    confclass.cluster()
    confclass.cluster(method="kmeans")
    confclass.cvi_sweep()
    assert not is_outdated(page_path)
    confclass.cluster(c="0")
    assert is_outdated(page_path)
    assert not is_outdated(write_page())


def test_new_table_outdates_the_page(wells):
    page_path = write_page(wells())
    confclass.ingest(wells(cells=(3, 3), name="small"))
    confclass.scale("wells")
    assert is_outdated(page_path)
    assert "scale" in [method["table"] for method in read_page_data(write_page("wells"))["methods"]]
    assert not is_outdated(page_path)
