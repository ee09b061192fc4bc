"""Run the commands of the manual, and compare the output that it quotes.

Blocks marked `bash` or `python` run in order, in a copy of the clone. A `text` block after one of them quotes its
output, with `...` for an omission. Blocks marked `sh` or `py` do not run: they install, or need a cluster.
"""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT

RUNNERS = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELATIVE_TOLERANCE = 0.02  # Solver output varies slightly between machines.
NUMBER_PATTERN = r"\d+\.\d+(?:e[-+]?\d+)?"


def parse_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def split_tokens(text):
    tokens = re.findall(rf"({NUMBER_PATTERN})|(\w+|[^\s─])", text)
    return [float(number) if number else word for number, word in tokens]


def is_close(expected, actual):
    if isinstance(expected, float) and isinstance(actual, float):
        return math.isclose(expected, actual, rel_tol=RELATIVE_TOLERANCE)
    return expected == actual


def find_missing_fragments(quote, output):
    """Return the lines of `quote`, split at `...`, that do not occur in `output`. Integers must match exactly."""
    tokens = split_tokens(output)

    def is_present(expected):
        starts = range(len(tokens) - len(expected) + 1)
        return any(all(map(is_close, expected, tokens[start : start + len(expected)], strict=True)) for start in starts)

    return [fragment for fragment in re.split(r"\n|\.\.\.|…", quote) if not is_present(split_tokens(fragment))]


def test_comparison_detects_changed_count_and_value():
    output = "  9 point-confined bands from 0.524 to 0.581 (c = 3)"
    assert find_missing_fragments("9 point-confined ... 0.525 to\n   0.581", output) == []
    assert find_missing_fragments("8 point-confined\nfrom 0.624", output) == ["8 point-confined", "from 0.624"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings], (
                target
            )


@pytest.mark.system
@pytest.mark.parametrize(
    "page", [page for page in PAGES if RUNNERS.keys() & dict(parse_blocks(page))], ids=lambda page: page.name
)
def test_commands_run_and_print_quoted_output(page):
    for directory in ("sample_data", "configs"):
        shutil.copytree(ROOT / directory, directory)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output, missing_fragments = None, []
    for language, code in parse_blocks(page):
        if language in RUNNERS:
            process = subprocess.run(
                [*RUNNERS[language], code], env=environment, capture_output=True, encoding="utf-8", timeout=1800
            )
            assert process.returncode == 0, f"{code}\n{process.stderr}"
            output = process.stdout + process.stderr
        elif language != "text":
            output = None
        elif output is not None:
            missing_fragments += find_missing_fragments(code, output)
    assert missing_fragments == []
