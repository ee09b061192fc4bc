"""Stored values are recomputed after a change that affects them, and after no other."""

import io
import shutil
import tokenize
from pathlib import Path

import pytest

import confclass
from confclass.store import cache
from helpers import parse_csv
from mock_mpb import write_solve

RESULTS = Path("confclass-results")


@pytest.fixture
def edit_package(tmp_path, monkeypatch):
    """Return a function that appends text to a file of the package, as far as the cache keys can tell."""
    package = shutil.copytree(cache.PACKAGE_DIRECTORY, tmp_path / "package", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(cache, "PACKAGE_DIRECTORY", package)

    def clear_digests():
        cache.compute_code_digest.cache_clear()
        cache._compute_file_digest.cache_clear()

    def append_text(name, text):
        (package / name).write_bytes((package / name).read_bytes() + text.encode())
        clear_digests()

    yield append_text
    clear_digests()


def list_code_tokens(source):
    """Return the tokens of `source` without whitespace, comments and strings that form a statement."""
    ignored_types = (tokenize.COMMENT, tokenize.NL, tokenize.ENCODING, tokenize.INDENT, tokenize.DEDENT)
    tokens, is_line_start = [], True
    for token in tokenize.tokenize(io.BytesIO(source).readline):
        if token.type == tokenize.NEWLINE:
            is_line_start = True
        elif token.type not in ignored_types and not (is_line_start and token.type == tokenize.STRING):
            tokens.append(token.string.split())
            is_line_start = False
    return tokens


def test_stripping_documentation_removes_no_code_of_the_package():
    for path in cache.PACKAGE_DIRECTORY.rglob("*.py"):
        source = path.read_bytes()
        assert list_code_tokens(cache.strip_documentation(source)) == list_code_tokens(source), path


def test_stripping_ignores_comments_docstrings_and_blank_lines():
    documented = (
        b'"""Module."""\n\n# Note.\nX = "a # b"  # Unit.\n\n\ndef f():\n    """One.\n\n    Two."""\n    return 1\n'
    )
    assert cache.strip_documentation(documented) == b'X = "a # b"\ndef f():\n    return 1'


@pytest.mark.parametrize(
    ("name", "text", "is_invalidated", "read_count"),
    [
        ("classifiers/base.py", "# A comment.\n", False, 0),
        ("measurement/density.py", "\n\n# A comment.\n", False, 0),
        ("plotting/style.py", "X = 1\n", False, 0),
        ("cli/commands.py", "X = 1\n", False, 0),
        ("classifiers/base.py", "X = 1\n", True, 0),
        ("classifiers/decay/weights.npz", "1", True, 0),
        ("geometry/periodic.py", "X = 1\n", True, 0),
        ("workflows/properties.py", "X = 1\n", True, 0),
        ("measurement/optics.py", "X = 1\n", True, 0),
        ("measurement/density.py", "X = 1\n", True, 3),
        ("readers/mpb/reader.py", "X = 1\n", True, 3),
    ],
)
def test_code_change_invalidates_exactly_what_it_affects(rods, edit_package, name, text, is_invalidated, read_count):
    confclass.cluster(rods)
    edit_package(name, text)
    assert f"; {read_count} read now" in confclass.ingest("rods")[0].summary[-1]
    assert (RESULTS / "rods/mbc.csv").exists() != is_invalidated


@pytest.mark.parametrize("name", ["geometry/periodic.py", "classifiers/base.py", "readers/base.py"])
def test_new_code_keeps_the_states_whose_files_are_deleted(rods, edit_package, name):
    [expected] = confclass.classify(rods)
    confclass.cluster()
    shutil.rmtree(rods)
    edit_package(name, "X = 1\n")
    confclass.explain("rods", 25)
    assert sorted(path.name for path in RESULTS.glob("rods/*.csv")) == ["ingest.csv"]
    assert parse_csv((RESULTS / "rods/outdated/mbc.csv").read_text())[1]["c"] == "2"
    assert confclass.classify("rods")[0].rows() == expected.rows()


def test_new_defect_relabels_a_run_whose_files_are_deleted(rods):
    [original] = confclass.classify(rods)
    [exact] = confclass.classify(shutil.copytree(rods, "copy"), defect=(2, 1), results="other")
    shutil.rmtree(rods)
    [moved] = confclass.classify("rods", defect=(2, 1))
    assert "point at (2, 1)" in moved.summary[0]
    assert moved["E_rel"] == pytest.approx(exact["E_rel"], rel=0.05)
    assert "from the envelope" in " ".join(moved.notes)
    assert confclass.classify("rods", defect=(0, 0))[0]["E_rel"].tolist() == original["E_rel"].tolist()


def test_new_code_does_not_reread_runs_that_cannot_be_references(edit_package):
    confclass.ingest(write_solve("small", cells=4, bands=4), write_solve("middle"), write_solve("large", cells=6))
    index_paths = {name: list(RESULTS.glob(f"{name}/states/index-*")) for name in ("small", "large")}
    edit_package("core/grid.py", "X = 1\n")
    assert confclass.scale("middle")[0]["reference"][0] == "small"
    assert {name: paths[0].exists() for name, paths in index_paths.items()} == {"small": False, "large": True}
