"""The HTML report: one file that contains its data, its pictures, its scripts and Plotly."""

from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from math import ceil
from typing import Any, NamedTuple
from urllib.parse import urlencode

import matplotlib as mpl
import numpy as np
from jinja2 import Environment, PackageLoader

from confclass.classifiers.decay.explanation import Curve
from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.result import Result, to_json
from confclass.core.run import Run
from confclass.core.table import Columns
from confclass.dispersion.continuum import Diagram, compute_light_line
from confclass.measurement.pictures import StatePicture, decode_density, quantize_density
from confclass.plotting import style
from confclass.plotting.dispersion import format_k_label
from confclass.plotting.supercell import DENSITY_COLORMAP, MIN_ENVELOPE, describe_views, get_distance_label
from confclass.plotting.views import View, create_views
from confclass.version import __version__

MAX_DETAILED_STATES = 1500  # States whose density, decay curves and evidence the page contains.
MAX_TOTAL_PIXELS = 1_700_000  # In all pictures together; base64 takes 4/3 bytes for each.
MAX_PICTURE_PIXELS = 200**2
PRIORITY_WEIGHT = 6  # The pixels of a confined or uncertain state, relative to those of another.
MAX_OUTLINE_POINTS = 15_000  # In all views together.
MAX_DECAY_POINTS = 45_000  # In one curve of every detailed state together.
MAX_HEADLINES = 4  # Further findings are collapsed.
PLOTLY_PLACEHOLDER = "/* Plotly */"  # Replaced in the encoded page, which avoids decoding and copying the library.
# The table always shows the first group of columns, and of the second as many as fit, in this order of priority.
FIXED_COLUMNS = ("parity", "k", "k1", "k2", "k3", "band", "freq", "kind")
OPTIONAL_COLUMNS = (
    *("confidence", "mode", "mode_volume_lambda", "purcell_factor", "light_cone_fraction", "group_index", "gvd"),
    *("wavelength_nm", "quality_factor", "V_rel", "E_rel", "participation_ratio", "decay_length", "mode_volume"),
)
FIGURE_CAPTIONS = {
    "structure": "The detected structure. The orange box is V_C, the volume around the defect in which Ẽ is measured. "
    "If the cells or the defects are wrong, pass --cells or --defect.",
    "group-index": "The group index of each guided mode: the speed of light over the group velocity.",
    "methods": "The labels of each method. c is the number of directions in which a band is confined.",
    "plane": "The fraction of the energy near the defect (Ẽ) against the mode volume over the supercell's (Ṽ), with "
    "the curves of model-based clustering (MBC) and the numbered clusters of k-means.",
    "sizes": "The same plane for every size of this structure. Arrows show how each class moves as the size grows.",
    "indices-k": "Validity indices of the partition of the bands into K clusters, from cvi-sweep.csv.",
    "indices-n": "The same indices against N, the supercell's length in cells.",
    "silhouette": "The silhouette of each band, from −1 (nearer to another cluster) to 1 (far from all others).",
}


class PageContent(NamedTuple):
    """The tables and findings of a page. Every `Result` is also stored under its `method` name."""

    table: Result  # The page's rows: one for each state along a k-path, and otherwise one for each band.
    methods: Mapping[str, Result]  # Tables of bands by the method's title, with the main method first.
    watched_tables: Collection[str]  # The page is outdated once a table of one of these names is new or changed.
    findings: Sequence[str]
    notes: Sequence[str]
    diagram: Diagram | None  # None for a run that was read from a table.
    initial_row: int | None
    freq_range: tuple[float, float] | None


def select_detailed_rows(states: Columns, preferred_rows: Array) -> Array:
    """Return up to `MAX_DETAILED_STATES` sorted rows. Confined and uncertain states rank before `preferred_rows`."""
    is_other = ~np.isin(np.arange(len(states["c"])), preferred_rows)
    return np.sort(np.lexsort((-states["c"], is_other, ~_has_priority(states)))[:MAX_DETAILED_STATES])


def _has_priority(states: Columns) -> Array:
    return np.asarray((states["c"] > 0) | (states["confidence"] < CONFIDENCE_THRESHOLD))


def encode_details(
    run: Run,
    states: Columns,
    rows: Array,
    pictures: Iterable[tuple[int, StatePicture]],
    curves: Iterable[Iterable[Curve]],
    evidence: Iterable[tuple[str, str, Array]],
) -> dict[str, Any]:
    """Return the data of the page's detail panel.

    Args:
        run: The run, which has densities.
        states: The columns of `classify --per-state`.
        rows: The detailed states, from `select_detailed_rows`.
        pictures: The row and the picture of each detailed state, in any order.
        curves: The decay curves of each of `rows`.
        evidence: The topic, the name and the values for `rows` of each column of the table `evidence`.
    """
    views, medium = create_views(run.structure), run.load_medium()
    weights = np.where(_has_priority(states), PRIORITY_WEIGHT, 1)
    pixel_counts = np.minimum(MAX_TOTAL_PIXELS / len(views) * weights / weights[rows].sum(), MAX_PICTURE_PIXELS)
    fields: dict[int, dict[str, Any]] = {row: {"row": row, "curves": []} for row in rows.tolist()}
    for row, (arrays, is_envelope) in pictures:
        images = [_encode_image(decode_density(arrays, view.index), pixel_counts[row]) for view in views]
        fields[row] |= {"isEnvelope": is_envelope, "images": images}
    distinct_radii: dict[bytes, tuple[int, Array]] = {}  # Most curves share their radii.
    for field, state_curves in zip(fields.values(), curves, strict=True):
        for name, c, radii, values in state_curves:
            step = 1 + len(values) // min(MAX_DECAY_POINTS // len(rows), 400)
            index, _ = distinct_radii.setdefault(radii.tobytes(), (len(distinct_radii), radii[::step].round(3)))
            logarithms = np.log10(np.maximum(values[::step], MIN_ENVELOPE, dtype=float)).round(2)
            field["curves"].append([name, run.structure.get_kind(c), index, logarithms])
    levels = np.linspace(0, 1, 17)  # The colours follow the square root of the density, which shows the tails.
    colors = map(mpl.colors.to_hex, mpl.colormaps[DENSITY_COLORMAP](levels))
    has_profile = medium is not None and medium.ndim == 1
    return {
        "fields": list(fields.values()),
        "evidence": [(topic, name, _round_values(values.tolist())) for topic, name, values in evidence],
        "distanceLabel": get_distance_label(run.structure),
        "radii": [radii for _, radii in distinct_radii.values()],
        "colorscale": list(zip(levels**2, colors, strict=True)),
        "medium": _encode_image(medium - min(medium.min(), 0), 2000) if medium is not None and has_profile else None,
        "views": [_encode_view(run, view, medium, MAX_OUTLINE_POINTS // len(views)) for view in views],
        "viewCaption": " ".join([*describe_views(views), style.describe_units(run, has_frequency=False)]),
    }


def _encode_image(values: Array, max_pixels: float) -> dict[str, Any]:
    levels = quantize_density(values, max_pixels)
    return {"shape": levels.shape, "bytes": b64encode(levels.tobytes()).decode()}


def _encode_view(run: Run, view: View, medium: Array | None, max_outline_points: int) -> dict[str, Any]:
    lines = view.trace_outline(medium)
    step = max(1, ceil(sum(map(len, lines)) / max_outline_points))
    decimals = 4 - int(np.floor(np.log10(view.extent.min())))
    return {
        "labels": view.labels,
        "titles": [label + style.format_length_unit(run) for label in view.labels],
        "hiddenAxis": view.hidden_label,
        "basis": view.basis,
        "center": view.center,
        "ranges": view.limits,
        "boxSize": view.box_size / view.box_size.max(),
        "repeats": view.repeats,
        # A contour that is thinned to fewer than three points is smaller than a pixel.
        "outline": [np.r_[line[:-1:step], line[-1:]].round(decimals - 1) for line in lines if len(line) > 2 * step],
    }


def render_page(run: Run, content: PageContent, details: Mapping[str, Any], previews: Mapping[str, bytes]) -> bytes:
    """Return the page as UTF-8.

    Args:
        run: The run.
        content: Its tables and findings.
        details: The output of `encode_details`, or nothing for a run without densities.
        previews: PNG files by figure name. Those in `FIGURE_CAPTIONS` are embedded.
    """
    table = content.table
    has_k_path = len(table) > len(run.bands)
    states, noun = _encode_columns(table), "state" if has_k_path else "band"
    data = {
        "noun": noun,
        "table": table.method,
        "states": states,
        "columns": _describe_columns(table, states),
        "bandIndices": run.bands.band_index if has_k_path else np.arange(len(table)),
        "methods": [{"title": title, "table": r.method, "c": r["c"]} for title, r in content.methods.items()],
        "methodPriority": OPTIONAL_COLUMNS.index("V_rel") + 0.5,
        "kinds": [run.structure.get_kind(c) for c in range(run.structure.D + 1)],
        "colors": {kind: class_style.color for kind, class_style in style.CLASS_STYLES.items()}
        | {"gap": style.GAP_COLOR},
        "confidenceThreshold": CONFIDENCE_THRESHOLD,
        "frequencyLabel": style.format_frequency_label(run),
        "frequencyRange": content.freq_range,
        "unitCaption": style.describe_units(run),
        "initialView": _encode_initial_view(content),
        "diagram": _encode_diagram(run, content.diagram),
        "fields": [],
        "evidence": [],
        **details,
    }
    environment = Environment(loader=PackageLoader("confclass.reporting.html"), autoescape=True)
    html = environment.get_template("report.html").render(
        name=run.name,
        noun=noun,
        threshold=CONFIDENCE_THRESHOLD,
        table_name=table.method,
        watched_tables=content.watched_tables,
        findings=content.findings[:MAX_HEADLINES],
        more_findings=content.findings[MAX_HEADLINES:],
        structure=run.structure.summary(),
        notes=content.notes,
        kinds=[kind for kind in reversed(style.CLASS_STYLES) if kind in table["kind"]],
        parities=list(dict.fromkeys(states["parity"])),
        modes=np.unique(table["mode"][table["c"] > 0]).astype(int).tolist() if has_k_path else [],
        methods=content.methods,
        figures=[
            (b64encode(previews[name]).decode(), text) for name, text in FIGURE_CAPTIONS.items() if name in previews
        ],
        data=to_json(data).decode().replace("<", "\\u003c"),
        plotly=PLOTLY_PLACEHOLDER,
        version=__version__,
    )
    before, _, after = html.encode().rpartition(f"<script>{PLOTLY_PLACEHOLDER}".encode())
    return b"".join([before, b"<script>", (files("plotly") / "package_data" / "plotly.min.js").read_bytes(), after])


def _round_values(values: list[Any]) -> list[Any]:
    """Round each float to six significant digits, as in MPB's log."""
    return [float(f"{value:.6g}") if isinstance(value, float) else value for value in values]


def _encode_columns(table: Result) -> dict[str, list[Any]]:
    """Return the columns of `table` that have a value, except its path, with None for an empty number."""
    columns = {}
    for name, array in table.columns.items():
        values = Result(table.run, table.method, {name: array}).to_lists()[name]
        if name in ("parity", "E_rel", "V_rel") or (name != "path" and any(x not in (None, "") for x in values)):
            columns[name] = _round_values(values)
    if "confidence" in columns:  # Rounding to nearest could move a value across the threshold.
        columns["confidence"] = (np.floor(table["confidence"] * 1e6) / 1e6).tolist()
    return columns


def _describe_columns(table: Result, states: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Return the name, unit, description and priority of each column of the page's table, from left to right."""
    specs, priorities = table.describe_columns(), dict[str, int | None]()
    for name in FIXED_COLUMNS:
        if name in states and (name in ("band", "freq", "kind") or len(set(states[name])) > 1):
            priorities[name] = 0
    priorities |= {name: rank for rank, name in enumerate(OPTIONAL_COLUMNS, start=1) if name in states}
    priorities |= {name: None for name in states if name not in priorities}
    return [
        {"name": name, "unit": "", "description": "", "priority": priority} | specs.get(name, {})
        for name, priority in priorities.items()
    ]


def _encode_initial_view(content: PageContent) -> str:
    """Return the URL fragment that the page assumes when it has none."""
    parameters: dict[str, Any] = {"selectedRow": content.initial_row}
    if content.freq_range:
        parameters |= {"column": "freq", "min": content.freq_range[0], "max": content.freq_range[1]}
    return urlencode(parameters)


def _encode_diagram(run: Run, diagram: Diagram | None) -> dict[str, Any]:
    """Return the coordinate of each state on the k-path, and the background of each parity's panel."""
    if diagram is None or not diagram.continua:
        return {"panels": {}, "gaps": diagram.gaps if diagram else {}}
    panels = {}
    for parity, polygons in diagram.continua.items():
        path = diagram.dispersion.paths[parity]
        panels[parity] = {
            "title": format_k_label(path, "k<sub>{}</sub>"),
            "continuum": [list(map(_round_values, polygon.tolist())) for polygon in polygons],
            "highestBand": [path.coordinates, diagram.get_highest_frequencies(parity)],
            "lightLine": compute_light_line(run, path),
            "corners": path.coordinates[path.corners],
        }
    return {"panels": panels, "gaps": diagram.gaps, "k": _round_values(diagram.dispersion.k.tolist())}
