"""Digests of the code behind stored values, so that a new release recomputes exactly what it changes."""

import re
from functools import cache
from pathlib import Path

from confclass.core.options import Corrections
from confclass.store.records import CacheKeys, compute_digest

PACKAGE_DIRECTORY = Path(__file__).parent.parent
# The source of each stage, as glob patterns within the package.
STAGE_PATTERNS = {
    "reading": (
        "readers/**/*.py",
        "core/grid.py",
        "core/medium.py",
        "measurement/density.py",
        "measurement/envelope.py",
        "workflows/ingest/measure.py",
    ),
    "geometry": ("geometry/*.py", "core/grid.py", "core/structure.py"),
    "model": (
        "classifiers/**/*.*",
        "core/*.py",
        "dispersion/*.py",
        "measurement/*.py",
        "symmetry/*.py",
        "reporting/tables.py",
        "workflows/classify.py",
        "workflows/commands.py",
        "workflows/modes.py",
        "workflows/properties.py",
    ),
}
# These rely on the formatter's layout. Parsing the package would take longer than a small command does.
_DOCSTRING = re.compile(rb':\n +r?"""(?s:.*?)"""(?=\n)')
_MODULE_DOCSTRING = re.compile(rb'\Ar?"""(?s:.*?)"""')
_COMMENT = re.compile(rb"(?:\n *|  )#(?: .*)?(?=\n)")


def strip_documentation(source: bytes) -> bytes:
    """Return formatted Python `source` without its comments, docstrings and blank lines."""
    source = _COMMENT.sub(b"", b"\n" + source.replace(b"\r\n", b"\n")).lstrip()
    source = _MODULE_DOCSTRING.sub(b"", _DOCSTRING.sub(b":", source))
    return b"\n".join(filter(None, source.split(b"\n")))


@cache
def _compute_file_digest(path: Path) -> str:
    content = path.read_bytes()
    return compute_digest(strip_documentation(content) if path.suffix == ".py" else content)


@cache
def compute_code_digest(stage: str) -> str:
    """Return a digest of the code and data files of `stage`, a key of `STAGE_PATTERNS`."""
    paths = {path for pattern in STAGE_PATTERNS[stage] for path in PACKAGE_DIRECTORY.glob(pattern)}
    return compute_digest([_compute_file_digest(path) for path in sorted(paths) if path.parent.name != "__pycache__"])


def compute_cache_keys(measurement_key: str, corrections: Corrections) -> CacheKeys:
    """Return the keys that the installed code gives a run with this `measurement_key` and these `corrections`."""
    geometry_key = compute_digest(compute_code_digest("geometry"), corrections)
    return CacheKeys(measurement_key, geometry_key, compute_code_digest("model"), compute_code_digest("reading"))
