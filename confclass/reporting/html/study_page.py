"""The study's page: one offline file with its figures and stored tables, which links to each run's report."""

from base64 import b64encode
from collections.abc import Collection, Mapping
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from confclass.core.errors import replace_unprintable
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.result import Result
from confclass.version import __version__

MAX_ROW_COUNT = 3000  # Per table. A browser renders more slowly.
CSS_PIXELS_PER_INCH = 110  # The smallest text of a figure, 8 points, is then 12 pixels high.
CAPTIONS = {
    "map": "The number of confined modes of each run, and their smallest volume, from study.csv. Hatching: no run.",
    "tracks": "Each line is one track of study-tracks.csv. Grey marks the frequencies of a run's extended states.",
    "sizes": "Each track of study-tracks.csv against the supercell's size, and its frequency in the infinite crystal.",
    "resolution": "Each track of study-tracks.csv against the resolution of the grid.",
    "ensemble": "The statistics of study-ensemble.csv against frequency.",
}


def render_study_page(tables: Mapping[str, Result], pngs: Mapping[str, bytes], reported_names: Collection[str]) -> str:
    """Return the HTML of the page.

    Args:
        tables: The tables by the stem of their CSV files. The first supplies the summary and the notes.
        pngs: The figures, by a key of CAPTIONS.
        reported_names: The runs that have a report to link to.
    """
    loader, main = PackageLoader("confclass.reporting.html"), next(iter(tables.values()))
    template = Environment(loader=loader, autoescape=True, finalize=_format_value).get_template("study.html")
    return template.render(
        summary=main.summary,
        notes=main.notes,
        figures=[_describe_figure(name, png) for name, png in pngs.items()],
        tables=[_describe_table(stem, table) for stem, table in tables.items()],
        reported_names=reported_names,
        version=__version__,
    )


def _describe_figure(name: str, png: bytes) -> dict[str, Any]:
    with Image.open(BytesIO(png)) as image:
        width = round(image.width / image.info["dpi"][0] * CSS_PIXELS_PER_INCH)
    return {"name": name, "data": b64encode(png).decode(), "width": width, "caption": CAPTIONS[name]}


def _describe_table(stem: str, table: Result) -> dict[str, Any]:
    """Return the first rows of `table` without its empty columns, with the run and the parameters first."""
    lists = table.take_rows(slice(MAX_ROW_COUNT)).to_lists()
    names = [name for name in dict.fromkeys(["run", *table.details["parameters"], *lists]) if name in table.columns]
    confidences = lists.get("confidence") or [None] * len(lists["run"])
    return {
        "stem": stem,
        "title": table.details["title"],
        "columns": {name: lists[name] for name in names if any(value not in (None, "") for value in lists[name])},
        "specs": table.describe_columns(),
        "is_uncertain": [value is not None and value < CONFIDENCE_THRESHOLD for value in confidences],
        "omitted_count": max(len(table) - MAX_ROW_COUNT, 0),
    }


def _format_value(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else replace_unprintable(value) if type(value) is str else value
