"""The arguments of the commands as functions."""

import pydoc

import pytest

import confclass
from report_helpers import create_cavity_run


def test_runs_can_be_one_list(wells):
    paths = [wells(name="first"), wells(name="second")]
    for command in (confclass.ingest, confclass.classify, confclass.modes):
        assert [result.run for result in command(paths)] == ["first", "second"]
    runs = [create_cavity_run(name=name) for name in ("first", "second")]
    assert [result.run for result in confclass.classify(runs)] == ["first", "second"]


def test_empty_list_does_not_select_all_runs(wells):
    confclass.ingest(wells())
    with pytest.raises(confclass.UsageError, match="list of runs is empty"):
        confclass.classify([])


def test_help_names_specific_and_shared_keywords():
    text = pydoc.plain(pydoc.render_doc(confclass.cluster))
    assert all(f"{keyword}: " in text for keyword in ("method", "seed", "cells", "results"))
    assert "**" not in text
