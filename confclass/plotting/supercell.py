"""Plots over the supercell: the detected structure, and the density or a field component of one state."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np
from contourpy import contour_generator
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize, PowerNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, ScaledTranslation, blended_transform_factory

from confclass.classifiers.decay.explanation import Curve
from confclass.core.grid import Array, wrap_offset
from confclass.core.run import Run
from confclass.core.structure import Structure
from confclass.geometry.periodic import filter_maximum
from confclass.measurement.pictures import StatePicture, decode_component, decode_density, downsample_array
from confclass.plotting.style import (
    CLASS_CAPTION,
    annotate_figure,
    create_figure,
    describe_units,
    format_class_name,
    format_length_unit,
    get_class_style,
    get_medium_name,
    set_log_yscale,
)
from confclass.plotting.views import UNIT_CORNERS, View, create_views

VC_COLOR = "darkorange"
HOST_COLORS = ("#ffd54f", "#4dd0e1", "#ba68c8", "#aed581")
MEDIUM_COLORMAP = LinearSegmentedColormap.from_list("medium", ["white", "#a4a4a4"])
DENSITY_COLORMAP = "inferno"
MIN_ENVELOPE = 1e-12  # Relative to the mean; the floor of the logarithmic axis.


class _Overlay(NamedTuple):
    """A host or a class of regions, drawn over the medium."""

    name: str
    mask: Array  # One axis for each grid axis, of length 1 unless the axis is long.
    color: str
    is_region: bool

    @property
    def style(self) -> dict[str, Any]:
        return {"facecolor": to_rgba(self.color, 0.25), "edgecolor": self.color, "linewidth": int(self.is_region)}


def plot_structure_view(ax: Axes, run: Run, view: View) -> list[Artist]:
    """Draw the medium, hosts, defect regions and V_C of `run` in one view, and return the legend handles.

    In 3D, the medium and the hosts are sections through the centre of V_C, and the regions are projections.
    """
    structure, medium, overlays = run.structure, run.load_medium(), _create_overlays(run.structure)
    center, size = (np.take(values, view.axes) for values in structure.volume)
    if len(view.axes) == 1:
        if medium is None:
            ax.set_yticks([])
        else:
            _fill_profile(ax, view, medium, color="#b0b0b0", linewidth=0)
            ax.set_ylabel(get_medium_name(run))
        for overlay in overlays:
            _fill_profile(ax, view, overlay.mask, transform=ax.get_xaxis_transform(), **overlay.style)
        limits = view.convert_fractions(wrap_offset(center + np.c_[[-0.5, 0.5]] * size))
        ax.vlines(limits.ravel(), 0, 1, VC_COLOR, transform=ax.get_xaxis_transform())
    else:
        if medium is not None:
            section = view.tile_section(medium)
            _show_image(ax, view, section, MEDIUM_COLORMAP, Normalize(medium.min(), medium.max()))
        for overlay in overlays:
            _fill_overlay(ax, view, overlay)
        corners = (center + UNIT_CORNERS * np.minimum(size, 1)) / view.repeats
        for shift in product((-1, 0, 1), repeat=2):  # The periodic images of V_C that intersect the view.
            if (np.abs(corners + shift).min(0) < 0.5).all() or not any(shift):
                box = Polygon(view.convert_fractions(corners + shift), fill=False, color=VC_COLOR, lw=2, zorder=3)
                _clip_to_view(ax, view, ax.add_artist(box))
    _set_view_limits(ax, run, view)
    handles: list[Artist] = [Patch(label=overlay.name, **overlay.style) for overlay in overlays]
    return [*handles, Line2D([], [], color=VC_COLOR, label="V_C, the box around the defect")]


def plot_field_view(ax: Axes, run: Run, view: View, picture: StatePicture, component: str | None = None) -> str:
    """Draw a state over the outline of the medium in one view, and return the name of the plotted quantity.

    Args:
        ax: Receives an image, or a curve for a 1D supercell.
        run: The run of the state.
        view: One of `create_views(run.structure)`.
        picture: The picture of the state.
        component: A signed component that `picture` contains, such as `Hz`. By default, the density.
    """
    medium, position = run.load_medium(), None
    if component:
        values = decode_component(picture.arrays, component, view.index, view.repeats)
        position = picture.arrays[f"{component}_position"]
        label, title = f"Re {component} / peak", "section through the peak"
        colormap, norm, outline_color = "RdBu_r", Normalize(-1, 1), "black"
    else:
        values = np.tile(decode_density(picture.arrays, view.index), view.repeats)
        label, title = "envelope / peak" if picture.is_envelope else "density / peak", f"mean along {view.hidden_label}"
        colormap, norm, outline_color = DENSITY_COLORMAP, PowerNorm(0.5, 0, 1), "white"  # The root shows the tails.
    if len(view.axes) == 1:
        if medium is not None:
            heights = (medium - min(medium.min(), 0)) / (np.ptp(np.r_[medium, 0]) or 1)
            _fill_profile(ax, view, heights, color="#dddddd", linewidth=0, transform=ax.get_xaxis_transform())
        ax.plot(view.compute_mesh(values.shape)[0], values, color="#1f5fd6", linewidth=1)
        ax.set(ylim=(-1.05 if component else 0, 1.05), ylabel=label)
    else:
        _show_image(ax, view, values, colormap, norm)
        # One line with NaN breaks: a large supercell has thousands of contours.
        if pieces := [part for line in view.trace_outline(medium, position) for part in (line, [(np.nan, np.nan)])]:
            ax.plot(*np.concatenate(pieces).T, color=outline_color, linewidth=0.4, alpha=0.6)
    if view.hidden_axes:
        ax.set_title(title)
    _set_view_limits(ax, run, view)
    return label


def get_distance_label(structure: Structure) -> str:
    """Return the label of a decay plot's x axis."""
    return "periods from the defect" if structure.regions else "periods from the peak"


def plot_decay(ax: Axes, structure: Structure, curves: Iterable[Curve]) -> list[Artist]:
    """Draw the envelope of a state against the distance from its defect, and return the legend handles."""
    for name, c, radii, values in curves:
        style = get_class_style(structure, c)._asdict()
        ax.plot(radii, np.maximum(values, MIN_ENVELOPE), ms=3, markevery=1 + len(radii) // 60, label=name, **style)
    ax.axhline(1, color="grey", linewidth=0.6, label="a uniform density")
    set_log_yscale(ax)
    ax.set(xlabel=get_distance_label(structure), ylabel="envelope / mean")
    ax.yaxis.set(label_position="right", ticks_position="right")  # Clear of the colour bar on its left.
    return list(ax.lines)


def create_structure_figure(run: Run) -> Figure:
    """Return a figure with every view of the structure of `run`."""
    views = create_views(run.structure)
    figure, axes = _create_view_figure(views)
    for ax, view in zip(axes, views, strict=True):
        handles = plot_structure_view(ax, run, view)
    add_colorbar(axes[-1], get_medium_name(run))
    caption = [CLASS_CAPTION, "D: the number of axes with several cells. Positions in the title are in cells."]
    if len(views) > 1:
        caption.insert(0, "Sections through V_C, with the defects projected onto them.")
    caption += [describe_units(run, has_frequency=False), *describe_views(views)]
    return annotate_figure(figure, f"{run.name}: {run.structure.summary()}", handles, caption)


def create_field_figure(
    run: Run, title: str, picture: StatePicture, curves: Sequence[Curve], component: str | None = None
) -> Figure:
    """Return a figure with every view of one state and, if there are `curves`, its decay away from the defect."""
    views = create_views(run.structure)
    figure, axes = _create_view_figure(views, [2.6] if curves else [])
    for ax, view in zip(axes, views, strict=False):
        label = plot_field_view(ax, run, view, picture, component)
    add_colorbar(axes[len(views) - 1], label)
    caption = [CLASS_CAPTION, describe_units(run), *describe_views(views)]
    if run.load_medium() is not None:
        caption.insert(0, f"{'Grey:' if len(views[0].axes) == 1 else 'Lines: the outline of'} {get_medium_name(run)}.")
    if picture.is_envelope and not component:
        caption.insert(0, "The envelope is the density on a coarser grid.")
    return annotate_figure(figure, title, plot_decay(axes[-1], run.structure, curves) if curves else [], caption)


def add_colorbar(ax: Axes, label: str) -> None:
    """Add a colour bar of the height of `ax` for its last image, if it has one."""
    if ax.images:
        inches_from_right = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, cast(Affine2D, ax.transAxes))
        bar_ax = ax.inset_axes((0.1, 0, 0.12, 1), transform=blended_transform_factory(inches_from_right, ax.transAxes))
        bar = ax.figure.colorbar(ax.images[-1], cax=bar_ax, label=label)
        if isinstance(bar.norm, PowerNorm):
            bar.set_ticks([0, 0.1, 0.5, 1])
        if bar.solids:  # A rasterised mesh makes PDF and SVG output render the whole figure as an image.
            bar.solids.set(rasterized=False, edgecolor="face")


def _create_view_figure(views: Sequence[View], extra_widths: Sequence[float] = ()) -> tuple[Figure, list[Axes]]:
    """Return a figure with a row of axes: `views` on a common scale, and then one for each of `extra_widths`."""
    if len(views[0].axes) == 1:
        return create_figure([4.5, *extra_widths], [2.2])
    sizes = np.array([view.box_size for view in views])
    max_width, max_height = (5.5, 3.6) if len(views) == 1 else (9.0, 2.6)
    sizes *= min(max_width / sizes[:, 0].sum(), max_height / sizes[:, 1].max())
    figure, axes = create_figure([*sizes[:, 0], *extra_widths], [max(sizes[:, 1].max(), 2.2 if extra_widths else 1.3)])
    if len(views) == 1:
        figure.set_size_inches(*np.add(figure.get_size_inches(), (1.2, 0)))  # For the colour bar.
        figure.set_layout_engine("compressed")  # Constrained layout for axes of a fixed aspect ratio.
    else:  # With spare height, the width ratios determine the size of every view, so all have one scale.
        figure.set_size_inches(*np.add(figure.get_size_inches(), (0.6, 0.2)))
    return figure, axes


def describe_views(views: Sequence[View]) -> list[str]:
    """Return the captions that say where `views` are repeated or not to scale."""
    sentences = []
    repeated = {
        view.format_axis(axis) for view in views for axis, n in zip(view.axes, view.repeats, strict=True) if n > 1
    }
    if repeated:
        sentences.append(f"The supercell is repeated along {' and '.join(sorted(repeated))}.")
    if any((view.box_size > view.extent).any() for view in views):
        sentences.append("The short side is stretched.")
    return sentences


def _set_view_limits(ax: Axes, run: Run, view: View) -> None:
    labels = [f"{label}{format_length_unit(run)}" for label in view.labels]
    ax.set(xlabel=labels[0], xlim=view.limits[0])
    if len(view.axes) == 2:
        x_scale, y_scale = view.box_size / view.extent
        ax.set(ylabel=labels[1], ylim=view.limits[1], aspect=y_scale / x_scale)


def _clip_to_view(ax: Axes, view: View, artist: Artist) -> None:
    """Clip `artist` to an oblique supercell. The axes' limits already clip a rectangular one."""
    if np.count_nonzero(np.abs(view.basis) > 1e-9 * view.extent.max()) > 2:
        artist.set_clip_path(Polygon(view.convert_fractions(UNIT_CORNERS), transform=ax.transData))


def _show_image(ax: Axes, view: View, values: Array, colormap: str | Colormap, norm: Normalize) -> None:
    """Draw the periodic array `values` over `view`. Its first row and column also appear at the opposite edge."""
    half_width, half_height = 0.5 + 0.5 / np.array(values.shape)
    image = ax.imshow(
        np.pad(values, (0, 1), "wrap").T,
        colormap,
        norm,
        origin="lower",
        extent=(-half_width, half_width, -half_height, half_height),
        interpolation="none",  # PDF and SVG then embed the array at its own resolution.
        transform=Affine2D(np.r_[np.c_[view.basis.T, view.center], [[0, 0, 1]]]) + ax.transData,
    )
    _clip_to_view(ax, view, image)


def _fill_profile(ax: Axes, view: View, values: Array, **style: Any) -> None:
    values = downsample_array(values.astype(float), 20_000)
    ax.fill_between(view.compute_mesh(values.shape)[0], values, step="mid", **style)


def _create_overlays(structure: Structure) -> list[_Overlay]:
    """Return the hosts, if there are several, and then the regions by ascending c."""
    shape = np.ones(len(structure.cells), int)
    shape[structure.long_axes] = structure.samples
    overlays = []
    for index, host in enumerate(structure.hosts if len(structure.hosts) > 1 else ()):
        mask, color = structure.get_mask(host).reshape(*shape), HOST_COLORS[index % len(HOST_COLORS)]
        overlays.append(_Overlay(f"host {index + 1}: {host.kind}", mask, color, is_region=False))
    for c in sorted({region.c for region in structure.regions}):
        cores = np.any([structure.get_mask(region) for region in structure.regions if region.c == c], axis=0)
        mask, color = filter_maximum(cores, 1).reshape(*shape), get_class_style(structure, c).color
        overlays.append(_Overlay(format_class_name(structure, c), mask, color, is_region=True))
    return overlays


def _fill_overlay(ax: Axes, view: View, overlay: _Overlay) -> None:
    """Fill the mask of `overlay`. It is padded periodically, so that no outline follows the supercell's boundary."""
    mask = np.asarray(overlay.mask.any(view.hidden_axes)) if overlay.is_region else view.take_section(overlay.mask)
    x, y = view.compute_mesh(mask.shape, padding=2)
    contours = contour_generator(x, y, np.pad(mask, 2, "wrap").astype(float), fill_type="OuterCode")
    for points, codes in zip(*contours.filled(0.5, 1.5), strict=True):
        _clip_to_view(ax, view, ax.add_artist(PathPatch(Path(points, codes), **overlay.style)))
