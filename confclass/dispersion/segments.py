"""Segments: the k-ranges over which a mode keeps one class.

Throughout, `states` holds the columns of `classify --per-state`, and `rows` indexes them.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from confclass.core.columns import Column
from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.result import format_ranges
from confclass.core.run import Run
from confclass.core.table import Columns, Table
from confclass.dispersion.modes import Dispersion
from confclass.dispersion.slow_light import SlowLight, find_slow_light
from confclass.symmetry.representations import get_polarisation

MIN_RELATIVE_WINDOW_WIDTH = 0.005  # A narrower window is an artefact of the sampling in k or of the grid.
MULTIPLET_NAMES = {2: "a doublet", 3: "a triplet"}
RANGE_COLUMNS = ("group_index", "effective_index", "effective_area", "core_share", "wavelength_nm", "freq_thz")

type Window = tuple[float, float]  # A frequency range.


class Segment(NamedTuple):
    rows: Array  # In the order of the path.
    single_mode_windows: list[Window]  # Where no other mode of its polarisation is confined.
    slow_light: SlowLight | None = None  # Set by `add_slow_light`.


@dataclass(frozen=True)
class SegmentTable(Table):
    """The table of `modes`: one row for each segment."""

    parity: Annotated[Array, Column("", "The polarisation or parity of the solve")]
    mode: Annotated[Array, Column("", "The mode's number, as in `classify --per-state`")]
    kind: Annotated[Array, Column("", "point, line, plane or extended")]
    bands: Annotated[Array, Column("", "The band numbers through which the segment passes")]
    k_from: Annotated[Array, Column("2π/a", "The lowest coordinate on the k-path; a k index without k-vectors")]
    k_to: Annotated[Array, Column("2π/a", "The highest coordinate on the k-path")]
    freq_min: Annotated[Array, Column("c/a", "The lowest frequency")]
    freq_max: Annotated[Array, Column("c/a", "The highest frequency")]
    multiplicity: Annotated[Array, Column("", "The most common multiplicity of its states")]
    symmetry: Annotated[Array, Column("", "The symmetry of its states, if they agree")]
    c: Annotated[Array, Column("", "The number of directions in which it is confined")]
    confidence: Annotated[Array, Column("", "The lowest confidence of its states")]
    sure_k_from: Annotated[Array, Column("2π/a", "The lowest k of its confident states")]
    sure_k_to: Annotated[Array, Column("2π/a", "The highest k of its confident states")]
    alone_freq_min: Annotated[Array, Column("c/a", "The lower end of the widest range with no other confined mode")]
    alone_freq_max: Annotated[Array, Column("c/a", "The upper end of that single-mode range")]
    below_light_k_from: Annotated[Array, Column("2π/a", "The lowest k of its states below a slab's light line")]
    below_light_k_to: Annotated[Array, Column("2π/a", "The highest k of those states")]
    below_light_freq_min: Annotated[Array, Column("c/a", "The lowest frequency of those states")]
    below_light_freq_max: Annotated[Array, Column("c/a", "The highest frequency of those states")]
    group_index_min: Annotated[Array, Column("", "The lowest `group_index`")]
    group_index_max: Annotated[Array, Column("", "The highest `group_index`")]
    effective_index_min: Annotated[Array, Column("", "The lowest `effective_index`")]
    effective_index_max: Annotated[Array, Column("", "The highest `effective_index`")]
    effective_area_min: Annotated[Array | None, Column("a²", "The lowest `effective_area`, in a fibre")]
    effective_area_max: Annotated[Array | None, Column("a²", "The highest `effective_area`")]
    core_share_min: Annotated[Array | None, Column("", "The lowest `core_share`, in a fibre")]
    core_share_max: Annotated[Array | None, Column("", "The highest `core_share`")]
    wavelength_nm_min: Annotated[Array | None, Column("nm", "The shortest vacuum wavelength, with `--a`")]
    wavelength_nm_max: Annotated[Array | None, Column("nm", "The longest vacuum wavelength")]
    freq_thz_min: Annotated[Array | None, Column("THz", "The lowest frequency, with `--a`")]
    freq_thz_max: Annotated[Array | None, Column("THz", "The highest frequency")]
    slow_light_group_index: Annotated[
        Array,
        Column("", "The centre of the slow-light window: `--group-index`, or else the flattest part from 10 upwards"),
    ]
    slow_light_bandwidth: Annotated[Array, Column("", "The Δω/ω over which the group index stays within 10% of it")]
    delay_bandwidth_product: Annotated[Array, Column("", "`slow_light_group_index` × `slow_light_bandwidth`")]
    slow_light_freq_min: Annotated[Array, Column("c/a", "The lower end of the slow-light window")]
    slow_light_freq_max: Annotated[Array, Column("c/a", "The upper end of the slow-light window")]
    coarse_step: Annotated[Array, Column("", "Whether any of its states has `coarse_step`")]


def is_propagating(states: Columns, rows: Array | slice = slice(None)) -> Array:
    """Return whether each state travels along some direction. A point in a fibre's cross-section does."""
    return np.asarray((states["kind"][rows] != "point") | ~np.isnan(states["effective_index"][rows]))


def is_below_light_line(states: Columns, rows: Array | slice = slice(None)) -> Array:
    """Return whether each state is known to lie below a slab's light line."""
    return np.asarray(states["above_light_line"][rows] == np.False_)


def select_confident_rows(states: Columns, rows: Array) -> Array:
    return np.asarray(rows[states["confidence"][rows] >= CONFIDENCE_THRESHOLD])


class _FrequencyRanges(NamedTuple):
    """One entry for each of several segments."""

    first_rows: Array
    polarisations: Array
    low: Array
    high: Array


def _collect_frequency_ranges(states: Columns, row_groups: list[Array]) -> _FrequencyRanges:
    first_rows = np.array([rows[0] for rows in row_groups], int)
    polarisations = np.array([get_polarisation(parity) for parity in states["parity"][first_rows]], object)
    low, high = np.reshape([_get_window(states, rows) for rows in row_groups], (-1, 2)).T
    return _FrequencyRanges(first_rows, polarisations, low, high)


def _get_window(states: Columns, rows: Array) -> Window:
    freq = states["freq"][rows]
    return freq.min(), freq.max()


def find_segments(states: Columns, dispersion: Dispersion) -> list[Segment]:
    """Split each mode wherever its class changes. The segments are ordered by mode, then along the path."""
    c, mode = states["c"], dispersion.table.mode
    row_groups = [
        part for rows in dispersion.split_by_mode() for part in np.split(rows, np.flatnonzero(np.diff(c[rows])) + 1)
    ]
    confined = _collect_frequency_ranges(states, [rows for rows in row_groups if c[rows[0]]])
    segments = []
    for rows in row_groups:
        confident_rows, windows = select_confident_rows(states, rows), []
        if c[rows[0]] and is_propagating(states, rows[0]) and len(confident_rows) > 1:
            competes = confined.polarisations == get_polarisation(states["parity"][rows[0]])
            competes &= confined.first_rows != rows[0]
            if states["multiplicity"][confident_rows].min() > 1:
                competes &= ~np.isin(mode[confined.first_rows], mode[_find_multiplet_rows(states, confident_rows[0])])
            windows = _subtract_ranges(
                _get_window(states, confident_rows), confined.low[competes], confined.high[competes]
            )
        segments.append(Segment(rows, windows))
    return segments


def add_slow_light(
    run: Run, states: Columns, dispersion: Dispersion, segments: list[Segment], group_index: float | None = None
) -> list[Segment]:
    """Return `segments` with the slow-light window of each guided one. `group_index` is the centre of the windows."""
    velocity, scale = dispersion.table.group_velocity.copy(), run.units.frequency_scale
    for path in dispersion.paths.values():
        for corner in path.corners.tolist():  # The velocity along the path is discontinuous there.
            velocity[path.steps[corner]] = np.nan
    result = []
    for segment in segments:
        rows, window = segment.rows, None
        if states["c"][rows[0]] and is_propagating(states, rows[0]):
            window = find_slow_light(dispersion.k[rows] / scale, states["freq"][rows], velocity[rows], group_index)
        result.append(segment._replace(slow_light=window))
    return result


def _find_multiplet_rows(states: Columns, row: int) -> Array:
    """Return the rows of the multiplet of `row`, whose members share one mode volume."""
    is_same_k = (states["k"] == states["k"][row]) & (states["parity"] == states["parity"][row])
    return np.flatnonzero(is_same_k & (states["V_rel"] == states["V_rel"][row]))


def _subtract_ranges(window: Window, low: Array, high: Array) -> list[Window]:
    """Return the parts of `window` outside every range from `low[i]` to `high[i]`."""
    order = np.argsort(low)
    starts = np.maximum(np.r_[window[0], np.maximum.accumulate(high[order])], window[0])
    ends = np.minimum(np.r_[low[order], window[1]], window[1])
    is_wide = ends - starts > MIN_RELATIVE_WINDOW_WIDTH * np.abs(ends)
    return list(zip(starts[is_wide].tolist(), ends[is_wide].tolist(), strict=True))


def select_main_segments(states: Columns, segments: list[Segment], gap_only: bool = False) -> list[Segment]:
    """Return the confidently guided segments in a gap, by decreasing bandwidth there.

    A gap is a frequency range that no extended state of that polarisation has on this path, with such states below
    it. If no segment lies in a gap, all confidently guided segments are returned, unless `gap_only` is set.
    """
    extended = _collect_frequency_ranges(states, [rows for rows, *_ in segments if not states["c"][rows[0]]])
    candidates, bandwidths, gap_bandwidths, is_in_gap = [], [], [], []
    for segment in segments:
        rows = select_confident_rows(states, segment.rows)
        # A single state has no dispersion to describe, but in a fibre it has an effective index.
        has_data = len(rows) > 1 or not np.isnan(states["effective_index"][rows]).all()
        if has_data and states["c"][rows[0]] and is_propagating(states, rows[0]):
            is_same = extended.polarisations == get_polarisation(states["parity"][rows[0]])
            low, high, freq = extended.low[is_same], extended.high[is_same], states["freq"][rows]
            gaps = _subtract_ranges((freq.min(), freq.max()), low, high)
            gap_bandwidths.append(sum(end - start for start, end in gaps if (high <= start).any()))
            # A flat band has no bandwidth, but counts if all of it lies in a gap.
            is_isolated = (high < freq.min()).any() and not ((low <= freq.max()) & (high >= freq.min())).any()
            is_in_gap.append(bool(gap_bandwidths[-1] or is_isolated))
            bandwidths.append(np.ptp(states["freq"][rows]))
            candidates.append(segment)
    if gap_only or any(is_in_gap):
        return [candidates[i] for i in np.argsort(np.negative(gap_bandwidths), kind="stable") if is_in_gap[i]]
    return [candidates[i] for i in np.argsort(np.negative(bandwidths), kind="stable")]


def tabulate_segments(states: Columns, dispersion: Dispersion, segments: list[Segment]) -> SegmentTable:
    """Return one row for each of `segments`."""
    row_groups = [segment.rows for segment in segments]
    rows, starts = np.concatenate(row_groups), np.cumsum([0, *map(len, row_groups[:-1])])
    is_confident, is_below = states["confidence"] >= CONFIDENCE_THRESHOLD, is_below_light_line(states)
    ranges: dict[tuple[str, str], Array | None] = {
        ("k_from", "k_to"): dispersion.k,
        ("freq_min", "freq_max"): states["freq"],
        ("sure_k_from", "sure_k_to"): np.where(is_confident, dispersion.k, np.nan),
        ("below_light_k_from", "below_light_k_to"): np.where(is_below, dispersion.k, np.nan),
        ("below_light_freq_min", "below_light_freq_max"): np.where(is_below, states["freq"], np.nan),
        **{(f"{name}_min", f"{name}_max"): states.get(name) for name in RANGE_COLUMNS},
    }
    columns: dict[str, Any] = {name: states[name][rows[starts]] for name in ("parity", "mode", "kind", "c")}
    for names, values in ranges.items():
        for name, reduction in zip(names, (np.fmin, np.fmax), strict=True):
            columns[name] = None if values is None else reduction.reduceat(values[rows], starts)
    widest = [max(segment.single_mode_windows, key=np.ptp, default=(np.nan, np.nan)) for segment in segments]
    columns["alone_freq_min"], columns["alone_freq_max"] = np.transpose(widest)
    slow_light = SlowLight(*np.transpose([segment.slow_light or [np.nan] * 4 for segment in segments]))
    columns |= {f"slow_light_{name}": values for name, values in slow_light._asdict().items()}
    return SegmentTable(
        delay_bandwidth_product=np.asarray(slow_light.delay_bandwidth_product),
        bands=np.array([format_ranges(np.unique(states["band"][group])) for group in row_groups], object),
        multiplicity=np.array([_find_common_multiplicity(states, group) for group in row_groups]),
        symmetry=np.array([_find_common_symmetry(states, group) for group in row_groups], object),
        confidence=np.minimum.reduceat(states["confidence"][rows], starts),
        coarse_step=np.logical_or.reduceat(dispersion.table.coarse_step[rows], starts),
        **columns,
    )


def format_mode_name(states: Columns, rows: Array) -> str:
    """Return the name of the mode of `rows` for a legend or summary, as in `mode 2, te, y-odd`."""
    parts = [f"mode {states['mode'][rows[0]]}", get_polarisation(states["parity"][rows[0]])]
    parts.append(_find_common_symmetry(states, rows))
    multiplicity = _find_common_multiplicity(states, rows)
    if multiplicity > 1:
        parts.append(f"one of {MULTIPLET_NAMES.get(multiplicity, f'{multiplicity} degenerate modes')}")
    return ", ".join(filter(None, parts))


def _find_common_multiplicity(states: Columns, rows: Array) -> int:
    """Return the most frequent multiplicity, so that a degeneracy at a single k-point does not count."""
    return int(np.bincount(states["multiplicity"][rows]).argmax())


def _find_common_symmetry(states: Columns, rows: Array) -> str:
    symmetries = set(states["symmetry"][rows].tolist()) - {""}
    return str(symmetries.pop()) if len(symmetries) == 1 else ""
