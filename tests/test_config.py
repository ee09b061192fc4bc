"""Parsing of flags, keywords and configs."""

import inspect
import re
from pathlib import Path
from typing import Literal, TypeAliasType, get_args, get_origin

import pytest
import typer
import yaml

import confclass
from confclass.cli.commands import app
from confclass.config import SECTIONS, Settings, get_option_types, load_settings
from confclass.core.options import PaperOptions, override_options
from helpers import ROOT


def load_config_text(text, **flags):
    Path("config.yaml").write_bytes(text.encode())
    return load_settings("config.yaml", **flags)


@pytest.mark.parametrize("text", ["c: [0, 2, 3]", "c: 0,2,3", "\ufeffC: '0, 2, 3'\r\n", "c:\n  - 0\n  - 2\n  - 3"])
def test_list_syntaxes_are_equivalent(text):
    assert load_config_text(text).c == (0, 2, 3)


def test_option_type_determines_scalar_meaning():
    settings = load_config_text("kmeans:\n  dip_p: 1e-6\n  merge: off\nreference: 10:30\nruns: 010\ncells: 3x4\nk: 3")
    assert (settings.kmeans.dip_p, settings.kmeans.merge, settings.k) == (1e-6, False, 3)
    assert (settings.reference, settings.runs, settings.cells) == ("10:30", ("010",), (3, 4))


def test_flag_overrides_config_and_config_overrides_default():
    settings = load_config_text("seed: 4\nMethod: KMeans", seed="7", method=None)
    assert (settings.seed, settings.method, settings.c) == (7, "kmeans", "auto")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metod: mbc", "did you mean `method`"),
        ("kmeans:\n  restart: 3", "did you mean `restarts`"),
        ("reach: 1", "did you mean `mbc: reach`"),
        ("method: best", "expected one of mbc, kmeans, decay"),
        ("cells: 0", "`cells` cannot be '0': expected a number >= 1"),
        ("jobs: two", "`jobs` cannot be 'two': expected an integer$"),
        ("bands: 50-48", "ascending range"),
        ("bands: 1-99999999999", "at most 1000 numbers"),
        ("seed: 1\nseed: 2", "set twice"),
        ("c: [0", "not valid YAML"),
    ],
)
def test_error_names_key_and_cause(text, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        load_config_text(text)


def test_config_paths_are_relative_to_config(rods, monkeypatch):
    Path("study.yaml").write_text("inputs: rods\nresults: out")
    monkeypatch.chdir(rods)
    assert len(confclass.classify(config="../study.yaml")[0]) == 3
    assert Path("../out/rods/classify.csv").exists()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_example_config_loads(path):
    assert (load_settings(path) == Settings()) == (path.name == "defaults.yaml")


def test_defaults_and_manual_list_every_option():
    keys = {key for group in (Settings, *SECTIONS.values()) for key in get_option_types(group)}
    defaults = yaml.safe_load((ROOT / "configs/defaults.yaml").read_text())
    assert set(defaults) == set(get_option_types(Settings))
    assert all(set(defaults[name]) == set(get_option_types(SECTIONS[name])) for name in ("kmeans", "mbc"))
    rows = [line.rsplit("|", 2)[0] for line in (ROOT / "docs/config.md").read_text().splitlines() if line[:1] == "|"]
    assert keys - set(re.findall(r"`(\w+)`", " ".join(rows))) == set()


def iter_choices(annotation):
    if isinstance(annotation, TypeAliasType):
        yield from iter_choices(annotation.__value__)
    elif get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for argument in get_args(annotation):
            yield from iter_choices(argument)


@pytest.mark.parametrize("section", ["", *SECTIONS])
def test_every_choice_parses_from_flag_and_config(section):
    option_types = get_option_types(SECTIONS.get(section, Settings))
    choices = [(key, choice) for key, annotation in option_types.items() for choice in iter_choices(annotation)]
    assert choices
    for key, choice in choices:
        for text in (choice, choice.upper()):
            values = {section: {key: text}} if section else {key: text}
            for settings in (load_settings(**values), load_config_text(yaml.safe_dump(values))):
                assert getattr(getattr(settings, section, settings), key) in (choice, (choice,))


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("kind", "extended, Point", ("extended", "point")),
        ("figures", "png,svg", ("png", "svg")),
        ("cells", "3x4×5", (3, 4, 5)),
        ("cells", "7", (7,)),
        ("defect", "0.5,-1", ((0.5, -1),)),
        ("host", ["0,1", "2,3"], ((0, 1), (2, 3))),
        ("emitter", "(0.1, 0, 1e-2)", (0.1, 0, 0.01)),
        ("vc_size", "1.5", (1.5,)),
        ("a", "0.42um", 420),
        ("a", "420 nm", 420),
        ("freq", "0.25:0.3", (0.25, 0.3)),
        ("freq", "-1.5:-0.5", (-1.5, -0.5)),
        ("k", "4", 4),
        ("method", "MBC", "mbc"),
        ("method", "kmeans", "kmeans"),
        ("method", "decay", "decay"),
        ("parity", "TE", "te"),
        ("by", "R, x-shift", ("R", "x-shift")),
        ("ensemble", "Seed", "Seed"),
        ("quality_factor", "1e6", 1e6),
        ("group_index", "30", 30),
        ("mode", "3,4", (3, 4)),
        ("bands", "25", (25,)),
        ("bands", "1, 48-50", (1, 48, 49, 50)),
        ("freq", "0.25:", (0.25, float("inf"))),
        ("runs", "box, 3x3", ("box, 3x3",)),
        ("reference", "no", "no"),
        ("skip_bad", "yes", True),
    ],
)
def test_documented_value_parses_from_flag_and_config(key, text, expected):
    assert getattr(load_settings(**{key: text}), key) == expected
    assert getattr(load_config_text(yaml.safe_dump({key: text})), key) == expected


def test_nested_list_in_section_parses():
    assert load_config_text("arrays:\n  lattice: [[1, 0], [0.5, 7]]").arrays.lattice == ((1, 0), (0.5, 7))


def test_explicit_default_overrides_stored_option():
    stored = load_settings(seed=3, fuzziness=4, kmeans={"restarts": 2, "merge": False}).extract_group(PaperOptions)
    settings = load_settings(seed=0, kmeans={"merge": True})
    merged = override_options(stored, settings.extract_group(PaperOptions), settings.explicit_keys)
    assert (merged.seed, merged.fuzziness, merged.kmeans.restarts, merged.kmeans.merge) == (0, 4, 2, True)


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_flag_is_config_key_and_keyword(name):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    parameters = inspect.signature(getattr(confclass, name.replace("-", "_"))).parameters
    keywords = {key for key, parameter in parameters.items() if parameter.kind == parameter.KEYWORD_ONLY}
    assert flags - keywords <= {"inputs", "runs", "format"} | ({"bands"} if name == "explain" else set())
    assert (flags | keywords) - set(get_option_types(Settings)) == {"config"}
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values())


def test_misspelt_keyword_is_refused_with_a_suggestion():
    with pytest.raises(confclass.UsageError, match="unknown key `cell`; did you mean `cells`"):
        confclass.classify("run", cell=3)


def test_error_abbreviates_large_value():
    with pytest.raises(confclass.UsageError, match="`cells` cannot be") as error:
        load_settings(cells=[list(range(1000))] * 1000)
    assert len(str(error.value)) < 300
