"""Colours, markers, layout and file output that all figures share."""

import re
import textwrap
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from math import ceil
from typing import Any, Literal, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import blended_transform_factory
from PIL import Image

from confclass.core.errors import replace_unprintable
from confclass.core.grid import Array
from confclass.core.run import Run
from confclass.core.structure import Structure


class ClassStyle(NamedTuple):
    """Matplotlib properties of one confinement class."""

    color: str
    marker: str
    linestyle: Literal["-", "--", "-.", ":"]


CLASS_STYLES = {
    "extended": ClassStyle("#000000", ".", "-"),
    "plane": ClassStyle("#1a9641", "s", "-."),
    "line": ClassStyle("#1f5fd6", "^", "--"),
    "point": ClassStyle("#d7191c", "o", ":"),
}
GAP_COLOR = "#ffe9a8"
CLASS_CAPTION = "c: the number of confined directions."
LENGTH_UNIT_CAPTION = "a: the solver's unit of length."
FREQUENCY_UNIT_CAPTION = "c/a: the speed of light over a, the solver's unit of length."
RC_PARAMS: dict[Any, Any] = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "font.family": "DejaVu Sans",  # Ships with Matplotlib, and has the glyphs Ẽ and Ṽ.
    "font.size": 9,
    "text.usetex": False,
    "text.hinting": "none",  # Text then has the same width in PNG and PDF.
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # Automatic title placement measures every axis on each draw.
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType: journals require editable text.
    "svg.hashsalt": "confclass",
}
DPI = 200
PREVIEW_FORMAT = "preview"  # A PNG at DPI / 2, for embedding in a page.
MIN_FIGURE_WIDTH = 4.4  # Inches; narrower figures would wrap their title and caption into many lines.
DECORATION_SIZE = (0.7, 0.65)  # Inches added to each axes for its tick labels, axis labels and title.
TEXT_MARGIN = 0.08  # Inches.
LABEL_CLEARANCE = 8  # Points from the centre of a group label to the nearest data point.
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_INVALID_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")


def get_class_style(structure: Structure, c: int) -> ClassStyle:
    """Return the style of the states of `structure` that are confined in `c` directions."""
    return CLASS_STYLES[structure.get_kind(c)]


def format_class_name(structure: Structure, c: int) -> str:
    """Return the name of class `c` of `structure`, as in `point (c = 2)`."""
    return f"{structure.get_kind(c)} (c = {c})"


def create_class_handles(structure: Structure, classes: Iterable[int]) -> list[Artist]:
    """Return one legend handle for each distinct value of c in `classes`, in ascending order."""
    return [
        Line2D([], [], color=color, marker=marker, markersize=5, linestyle="", label=format_class_name(structure, c))
        for c in sorted(set(classes))
        for color, marker, _ in [get_class_style(structure, c)]
    ]


def format_frequency_label(run: Run) -> str:
    """Return the label of the frequency axis of `run`, with its unit."""
    quantity, unit = run.units.spectral_quantity, run.units.frequency
    return f"{quantity} ({unit})" if unit else quantity


def format_length_unit(run: Run) -> str:
    """Return the suffix of a position axis of `run`, as in ` (a)`."""
    unit = run.units.length if run.structure.grid.lattice else "grid steps"
    return f" ({unit})" if unit else ""


def describe_units(run: Run, has_frequency: bool = True) -> str:
    """Return the caption that defines the units of `run`. `has_frequency` tells whether the figure shows one."""
    if has_frequency and run.units.frequency == "c/a" and not np.isnan(run.states.freq).all():
        return FREQUENCY_UNIT_CAPTION
    return LENGTH_UNIT_CAPTION if format_length_unit(run) == " (a)" else ""


def describe_methods(titles: Collection[str]) -> str:
    """Return the caption that expands the abbreviations among the method `titles`."""
    return "MBC: model-based clustering." if "MBC" in titles else ""


def get_medium_name(run: Run) -> str:
    """Return the name of the quantity that `run.load_medium` gives."""
    return "epsilon" if run.optical else "the medium"


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply `RC_PARAMS` while figures are created or saved, and restore the caller's settings afterwards."""
    with mpl.rc_context(RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A run's name may use any script.
        yield


def create_figure(widths: Sequence[float], heights: Sequence[float], **options: Any) -> tuple[Figure, list[Axes]]:
    """Create a grid of axes with constrained layout, without pyplot.

    Args:
        widths: Approximate width of each column of axes, in inches, without labels.
        heights: Approximate height of each row of axes, in inches, without labels.
        options: Passed to `Figure.subplots`, such as `sharey="row"`.

    Returns:
        The figure, and its axes in row-major order.
    """
    width = max(sum(widths) + DECORATION_SIZE[0] * len(widths), MIN_FIGURE_WIDTH)
    figure = Figure((width, sum(heights) + DECORATION_SIZE[1] * len(heights)), DPI, layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.subplots(
        len(heights), len(widths), squeeze=False, width_ratios=widths, height_ratios=heights, **options
    )
    for ax in grid.flat:
        ax.locator_params(steps=[1, 2, 5, 10])
    return figure, list(grid.flat)


def annotate_figure(
    figure: Figure, title: str = "", handles: Sequence[Artist] = (), caption: Iterable[str] = ()
) -> Figure:
    """Add a title above the axes, and a legend and a caption below them. Call it once for each figure.

    The figure grows to hold them. No text is parsed as a formula, since it may contain user input.

    Args:
        figure: A figure from `create_figure`.
        title: Wrapped to the figure's width.
        handles: Labelled artists for the legend, which takes as few rows as fit.
        caption: Sentences that define the symbols. Empty ones are skipped.

    Returns:
        `figure`.
    """
    width, height = figure.get_size_inches()
    footer_height = 0.0
    footer_transform = blended_transform_factory(figure.transFigure, figure.dpi_scale_trans)
    if title:
        text = figure.suptitle(_wrap_text(title, width, 10), fontsize=10, parse_math=False)
        width = max(width, text.get_window_extent().width / DPI + 2 * TEXT_MARGIN)
        height += text.get_window_extent().height / DPI + TEXT_MARGIN
    if sentences := " ".join(filter(None, caption)):
        options: dict[str, Any] = {"ha": "center", "va": "bottom", "fontsize": 8, "color": "#444444"}
        text = figure.text(0, TEXT_MARGIN, _wrap_text(sentences, width, 8), parse_math=False, **options)
        footer_height = text.get_window_extent().height / DPI + TEXT_MARGIN
        text.set(x=0.5, transform=footer_transform)
    if handles:
        labels = [replace_unprintable(str(handle.get_label())) for handle in handles]
        entry_widths = [0.5 + _estimate_text_width(len(label), 8) for label in labels]
        counts = (ceil(len(labels) / row_count) for row_count in range(1, len(labels) + 1))
        column_count = next((n for n in counts if sum(map(max, np.array_split(entry_widths, n))) <= width), 1)
        with mpl.rc_context({"text.parse_math": False}):
            legend = figure.legend(
                handles, labels, loc="lower center", ncols=column_count, fontsize=8, columnspacing=1.2
            )
        width = max(width, legend.get_window_extent().width / DPI + 2 * TEXT_MARGIN)
        legend.set_bbox_to_anchor((0.5, footer_height), footer_transform)
        footer_height += legend.get_window_extent().height / DPI + TEXT_MARGIN
    height += footer_height
    figure.set_size_inches(width, height)
    engine = figure.get_layout_engine()
    assert isinstance(engine, ConstrainedLayoutEngine)
    engine.set(rect=(0, footer_height / height, 1, 1 - footer_height / height))
    return figure


def _estimate_text_width(character_count: int, font_size: float) -> float:
    """Return the width in inches of average DejaVu Sans text of `font_size` points."""
    return 0.0076 * font_size * character_count


def _wrap_text(text: str, width: float, font_size: float) -> str:
    """Wrap `text` to `width` inches, but not within an equation such as `c = 0, 2` or a position such as `(1, 0)`."""
    line_length = int(width / _estimate_text_width(1, font_size))
    lines = re.sub(r" (?==)|(?<==) |(?<=\d,) (?=-?\d)", "\0", replace_unprintable(text)).split("\n")
    return "\n".join(textwrap.fill(line, line_length, break_on_hyphens=False) for line in lines).replace("\0", " ")


def set_log_yscale(ax: Axes) -> None:
    """Make the y axis of `ax` logarithmic, with at least two labelled ticks. Call it after plotting the data."""
    ax.set_yscale("log")
    decade_count = np.ptp(np.log10(ax.get_ylim()))
    ax.yaxis.set_minor_locator(NullLocator())
    if decade_count < np.log10(5):  # Fewer than two of the ticks at 1, 2 and 5 may be in range.
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif decade_count < 2.5:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=14))
    else:
        ax.yaxis.set_major_locator(LogLocator(numticks=7))
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:.10g}" if decade_count < 2.5 else _format_power(value))


def _format_power(value: float) -> str:
    """Format a power of ten with Unicode superscripts, which avoids loading the mathtext parser."""
    exponent = round(np.log10(value))
    return f"{value:g}" if exponent in (0, 1) else "10" + str(exponent).translate(_SUPERSCRIPTS)


def label_groups(ax: Axes, groups: Mapping[int, Array], obstacles: Array | None = None) -> None:
    """Write the number of each group beside it, clear of the data and of the other numbers.

    Args:
        ax: Linear axes whose limits are final.
        groups: Data coordinates of shape (point_count, 2), by number. Sample a curve densely.
        obstacles: Further data coordinates to keep clear of, of shape (point_count, 2).
    """
    from scipy.spatial import KDTree

    size = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    ax.get_xlim()  # Applies pending autoscaling to `transLimits`.

    def convert_to_points(data: Array) -> Array:
        return np.asarray(ax.transLimits.transform(data[np.isfinite(data).all(1)]) * size)

    def compute_distances(candidates: Array, points: Array, max_distance: float) -> Array:
        return np.asarray(KDTree(points).query(candidates, distance_upper_bound=max_distance)[0].clip(0, max_distance))

    point_sets = {number: convert_to_points(points) for number, points in groups.items()}
    labelled = np.zeros((0, 2))
    obstacle_points = convert_to_points(labelled if obstacles is None else obstacles)
    angles = np.arange(8) * np.pi / 4
    offsets = LABEL_CLEARANCE * np.c_[np.sin(angles), np.cos(angles)]
    for number, points in point_sets.items():
        visible = points[((points >= 0) & (points <= size)).all(1)]
        if not len(visible):
            continue
        candidates = (visible[:: 1 + len(visible) // 100, None] + offsets).reshape(-1, 2)
        others = np.concatenate([obstacle_points, *(other for key, other in point_sets.items() if key != number)])
        distances = compute_distances(candidates, others, 2 * LABEL_CLEARANCE)
        # In order of priority: inside the axes, clear of other labels, clear of data, far from other groups, central.
        scores = (
            -1000.0 * ((candidates < 0.7 * LABEL_CLEARANCE) | (candidates > size - 0.7 * LABEL_CLEARANCE)).any(1)
            + 30 * compute_distances(candidates, labelled, 1.6 * LABEL_CLEARANCE)
            + 10 * np.minimum(distances, compute_distances(candidates, points, 0.9 * LABEL_CLEARANCE))
            + distances
            - 0.02 * np.linalg.norm(candidates - visible.mean(0), axis=1)
        )
        labelled = np.r_[labelled, [candidates[scores.argmax()]]]
        x, y = labelled[-1] / size
        ax.text(x, y, str(number), transform=ax.transAxes, ha="center", va="center", fontsize=8, zorder=6)


def render_figure(figure: Figure, formats: Collection[str]) -> dict[str, bytes]:
    """Return the file contents of `figure`, by format. The output is reproducible, and the layout is computed once.

    Args:
        figure: A figure from `create_figure`. Its layout is frozen.
        formats: Any of `png`, `pdf`, `svg` and `PREVIEW_FORMAT`.
    """
    files = {}
    with use_figure_style():
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        figure.set_layout_engine(None)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        for name in formats:
            stream = BytesIO()
            if name in ("png", PREVIEW_FORMAT):
                factor = 1 if name == "png" else 2
                image.reduce(factor).save(stream, "png", dpi=(DPI / factor, DPI / factor), compress_level=2)
            else:
                figure.savefig(
                    stream, format=name, dpi=DPI, metadata={"CreationDate" if name == "pdf" else "Date": None}
                )
            # Matplotlib copies each text into an XML comment, where a control character is not well-formed.
            files[name] = _INVALID_XML.sub(b"?", stream.getvalue()) if name == "svg" else stream.getvalue()
    return files
