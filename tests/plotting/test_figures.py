"""Measurable aspects of the legibility of every figure of a report, on real runs."""

import re
from contextlib import chdir
from itertools import combinations
from xml.dom import minidom

import numpy as np
import pytest
from matplotlib.colors import to_rgba

import confclass
from confclass.plotting.style import (
    DPI,
    annotate_figure,
    create_figure,
    label_groups,
    render_figure,
    set_log_yscale,
    use_figure_style,
)
from confclass.plotting.views import MAX_ASPECT_RATIO
from guide import write_guide
from helpers import SAMPLE, ZOO
from report_helpers import collect_figures

ZOO_RUNS = ["stack-1d", "hexagonal", "slab-zeven", "split-kpoints", "te-and-tm", "python-no-epsilon"]
# A figure whose text matches a pattern must also contain its definition.
DEFINITIONS = {
    r"\bc = \d": "c: the number",
    r"\(a\)|/a\b": "unit of length",
    r"c/a": "speed of light",
    r"\bD = \d": "D: the number",
    r"\bk = \(|2π/a": "wave vector",
    r"\bK\b": "K clusters",
    r"\bDB\b": "Davies-Bouldin",
    "MBC": "model-based clustering",
    "V_C": "box around the defect",
    "Ẽ": "energy near the defect",
    "Ṽ": "mode volume",
}


@pytest.fixture(scope="module", params=["woodpile", "guide", *ZOO_RUNS])
def figures(request, tmp_path_factory):
    results = tmp_path_factory.mktemp("figures")
    if request.param == "woodpile":
        confclass.ingest(SAMPLE, results=results)
        return collect_figures("run_N3", results=results)
    if request.param == "guide":
        with chdir(tmp_path_factory.mktemp("solved")):
            confclass.ingest(write_guide(), results=results)
        return collect_figures("guide", results=results, a="420nm")
    options = {"cells": "5,5"} if request.param == "python-no-epsilon" else {}
    [states] = confclass.ingest(ZOO / request.param, results=results, **options)
    band, parity = int(states["band"][-1]), str(states["parity"][-1]) or None
    return collect_figures(states.run, results=results, bands=band, parity=parity, a="420nm")


def list_tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    return [label for tick in ticks for label in (tick.label1, tick.label2)]


def list_texts(figure):
    """Return the texts of `figure` that are drawn."""
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for ax in [*figure.axes, *(child for parent in figure.axes for child in parent.child_axes)]:
        texts += [ax.title, *ax.texts]
        for axis in filter(lambda axis: axis.get_visible(), (ax.xaxis, ax.yaxis)):
            texts += [axis.label, *list_tick_labels(axis)]
    return [text for text in texts if text.get_visible() and text.get_text()]


def assert_texts_fit(figure):
    with use_figure_style():
        boxes = [(text.get_text(), text.get_window_extent()) for text in list_texts(figure)]
    for text, box in boxes:
        assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1), text
    for (first_text, first_box), (second_text, second_box) in combinations(boxes, 2):
        assert not first_box.fully_overlaps(second_box), (first_text, second_text)


def test_no_text_is_clipped_or_overlaps_another(figures):
    for figure in figures.values():
        assert_texts_fit(figure)


def test_no_legend_title_or_caption_overlaps_axes(figures):
    for name, figure in figures.items():
        for artist in [*figure.texts, *figure.legends]:
            assert not any(artist.get_window_extent().fully_overlaps(ax.bbox) for ax in figure.axes), name


def test_no_axes_is_thin_or_empty(figures):
    for name, figure in figures.items():
        for ax in (ax for ax in figure.axes if ax.patch.get_visible()):
            assert min(ax.bbox.size) > 0.55 * DPI, name
            curves = [line for line in ax.lines if line.get_label() != "a uniform density"]
            assert curves or ax.images or ax.collections or ax.patches or ax.artists, name


def test_images_have_labels_a_colorbar_and_one_scale(figures):
    for name, figure in figures.items():
        axes = [ax for ax in figure.axes if ax.images]
        assert all(ax.get_xlabel() and ax.get_ylabel() for ax in axes), name
        assert sum(image.colorbar is not None for ax in axes for image in ax.images) == bool(axes), name
        scales = [ax.transData.get_matrix().diagonal()[:2] for ax in axes]
        if "stretched" not in figure.texts[-1].get_text():
            assert all(scale == pytest.approx(scales[0][[0, 0]], rel=0.01) for scale in scales), name


def test_each_symbol_is_defined_where_it_appears(figures):
    for figure in figures.values():
        text = " ".join(text.get_text().replace("\n", " ") for text in list_texts(figure))
        for symbol, definition in DEFINITIONS.items():
            assert definition in text or not re.search(symbol, text), text


def test_thin_supercell_is_stretched(wells):
    confclass.ingest(wells((0, 0), (24, 2), "thin"))
    figure = collect_figures("thin", bands=1)["band-1"]
    ax, _ = figure.axes  # The density and its decay.
    assert ax.bbox.width / ax.bbox.height == pytest.approx(MAX_ASPECT_RATIO, rel=0.01)
    assert "stretched" in figure.texts[-1].get_text()


def test_single_extended_band_is_drawn_without_a_continuum():
    [states] = confclass.ingest(ZOO / "split-kpoints")
    [line] = [line for line in collect_figures()["bands"].axes[0].lines if line.get_label() == "extended"]
    assert line.get_ydata() == pytest.approx(states["freq"][states["band"] == states["band"].min()])


def test_plane_has_scaling_curves_and_cluster_numbers(woodpile):
    [mbc], [kmeans] = (confclass.cluster("run_N3", results=woodpile, method=method) for method in ("mbc", "kmeans"))
    _, mbc_ax, kmeans_ax, _ = collect_figures("run_N3", results=woodpile)["plane"].axes
    curves = [line for line in mbc_ax.lines if line.get_linestyle() != "None"]
    assert len(curves) == 2 * len(mbc.details["curves"]) == 2 * len({to_rgba(line.get_color()) for line in curves})
    assert len(kmeans_ax.texts) == kmeans.details["K"]


def test_long_title_and_legend_fit():
    with use_figure_style():
        figure, [ax] = create_figure([1], [1])
        handles = [ax.plot([0, 1], label=f"a long label {index} " * 6)[0] for index in range(5)]
        annotate_figure(figure, "W" * 80, handles, ["A sentence."] * 20)
    render_figure(figure, [])
    assert_texts_fit(figure)


def test_svg_is_well_formed_with_control_characters():
    with use_figure_style():
        figure, [ax] = create_figure([2], [2])
        ax.set_xticks([0], ["\x1b[32mSi\x1b[0m"])
        annotate_figure(figure, "$\\frac \x07 -- <b>")
    assert minidom.parseString(render_figure(figure, ["svg"])["svg"]).documentElement.tagName == "svg"


@pytest.mark.parametrize("limits", [(0.9, 1.1), (1.1, 4.9), (2.1, 19), (0.02, 9), (1e-12, 30), (1e6, 1.00001e6)])
def test_log_axis_has_distinct_tick_labels(limits):
    with use_figure_style():
        figure, [ax] = create_figure([2], [2])
        ax.set(xticks=[], ylim=limits)
        set_log_yscale(ax)
    render_figure(figure, [])
    labels = [text.get_text() for text in list_texts(figure)]
    assert 2 <= len(labels) == len(set(labels)) <= 9


def test_group_labels_are_clear_of_data_and_nearest_to_their_group():
    x = np.linspace(0, 1, 200)
    lines = {1: np.c_[x, x], 2: np.c_[x, 1 - x], 12: np.c_[x, 0.99 + 0 * x]}
    with use_figure_style():
        _, [ax] = create_figure([3], [3])
        ax.set(xlim=(0, 1), ylim=(0, 1))
        label_groups(ax, lines)
    pixels = {number: ax.transData.transform(line) for number, line in lines.items()}
    assert len(ax.texts) == 3
    for text in ax.texts:
        box = text.get_window_extent()
        assert not any(box.count_contains(points) for points in pixels.values())
        distances = {n: np.linalg.norm(points - box.get_points().mean(0), axis=1).min() for n, points in pixels.items()}
        assert min(distances, key=distances.get) == int(text.get_text())
