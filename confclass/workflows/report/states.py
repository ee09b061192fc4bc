"""Choose the states that a report draws, and load their pictures."""

from collections.abc import Collection, Iterator

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.options import DisplayOptions, FrequencyRange
from confclass.core.result import format_ranges
from confclass.core.run import Run
from confclass.core.table import Columns, find_max_score_indices
from confclass.dispersion.continuum import Diagram
from confclass.dispersion.segments import find_segments, is_propagating, select_main_segments
from confclass.measurement.pictures import StatePicture, encode_density_picture, list_components
from confclass.plotting.dispersion import compute_frequency_limits

MAX_GUIDED_MODE_COUNT = 6  # Guided modes that get a figure by default.


def validate_selection(run: Run, display: DisplayOptions) -> None:
    """Raise `ConfclassError` if `display` asks for a parity that `run` lacks, or for the field of a table."""
    parities = np.unique(run.states.parity).tolist()
    if display.parity not in (None, *parities):
        raise ConfclassError(f"--parity {display.parity}: the run has {' and '.join(filter(None, parities)) or 'none'}")
    for name in ("bands", "mode", "field"):
        if getattr(display, name) and not run.has_envelopes:
            raise ConfclassError(f"--{name} needs densities, but the run was read from a table")


def find_frequency_limits(run: Run, freq_range: FrequencyRange | None) -> FrequencyRange | None:
    """Return the value of `--freq` with each open end replaced by a limit just beyond the run's frequencies."""
    if freq_range is None:
        return None
    low, high, freq = *freq_range, run.states.freq[~np.isnan(run.states.freq)]
    if not len(freq):
        raise ConfclassError("--freq: the run has no frequencies")
    if high < freq.min() or low > freq.max():
        raise ConfclassError(f"--freq {low:g}:{high:g} is outside the run's range, {freq.min():g} to {freq.max():g}")
    bottom, top = compute_frequency_limits(freq)
    return low if np.isfinite(low) else bottom, high if np.isfinite(high) else top


def select_band_states(run: Run, states: Columns) -> Array:
    """Return the row that represents each band: its most confined state, and of several the one with the least Ṽ."""
    is_confident = states["confidence"] >= CONFIDENCE_THRESHOLD
    scores = np.where(states["c"] > 0, 4 * is_confident + states["c"] + 1 - run.states.V_rel, 0)
    return find_max_score_indices(np.where(run.states.defined, scores, -1), run.bands.band_index)


def select_default_states(run: Run, diagram: Diagram, display: DisplayOptions) -> list[int]:
    """Return the rows of the fundamental cavity mode and of the guided modes in a gap, the most confined first.

    Each class and parity is treated separately, within `display.freq` and `display.parity`. A confident state takes
    precedence over an uncertain one, and a state above an extended one over a state below the whole continuum.
    """
    states = diagram.states
    is_candidate = (states["c"] > 0) & _is_requested(states, display)
    is_confident = states["confidence"] >= CONFIDENCE_THRESHOLD
    is_in_gap = np.zeros(len(run), bool)
    for k_rows in run.states.split_by_k_point():
        levels = run.states.levels[k_rows]
        is_in_gap[k_rows] = levels > levels[states["c"][k_rows] == 0].min(initial=levels.max())
    guided_rows = []
    for segment in select_main_segments(states, find_segments(states, diagram.dispersion)):
        if len(rows := segment.rows[(is_candidate & is_confident)[segment.rows]]):
            guided_rows.append(int(rows[run.states.V_rel[rows].argmin()]))
    selected = guided_rows[:MAX_GUIDED_MODE_COUNT]
    groups = set(zip(states["c"][is_candidate].tolist(), states["parity"][is_candidate].tolist(), strict=True))
    for c, parity in sorted(groups - {(states["c"][row], states["parity"][row]) for row in selected}):
        [rows] = np.nonzero(is_candidate & (states["c"] == c) & (states["parity"] == parity))
        rows = rows[np.lexsort((run.states.levels[rows], ~is_in_gap[rows], ~is_confident[rows]))]
        # At a single k-point of a supercell that is one period long, each state in the gap is a distinct guided mode.
        is_guide = run.structure.is_one_period and len(run) == len(run.bands) and is_propagating(states, rows[0])
        others = rows[1:MAX_GUIDED_MODE_COUNT] if is_guide else rows[:0]
        selected += [int(rows[0]), *others[(is_in_gap & is_confident)[others]].tolist()]
    return sorted(selected, key=lambda row: (not is_confident[row], -states["c"][row]))


def _is_requested(states: Columns, display: DisplayOptions) -> Array:
    is_requested = np.ones(len(states["c"]), bool) if display.parity is None else states["parity"] == display.parity
    if display.freq:
        is_requested &= (states["freq"] >= display.freq[0]) & (states["freq"] <= display.freq[1])
    return is_requested


def select_drawn_states(run: Run, diagram: Diagram, display: DisplayOptions) -> dict[str, int]:
    """Return the rows of `display.bands` and `display.mode`, or else the default ones, by the name of their figure."""
    states, drawn = diagram.states, dict[str, int]()
    band_rows = [run.bands.find_row(band, display.parity) for band in display.bands]
    rows = select_band_states(run, states)[band_rows].tolist()
    for row in rows if display.bands or display.mode else select_default_states(run, diagram, display):
        name = "-".join(filter(None, ["band", states["parity"][row], str(states["band"][row])]))
        drawn[name if drawn.get(name, row) == row else f"{name}-k{states['k'][row]}"] = row
    for mode in display.mode:
        [mode_rows] = np.nonzero((states["mode"] == mode) & run.states.defined)
        if not len(mode_rows):
            raise ConfclassError(f"--mode {mode}: the run has modes {format_ranges(np.unique(states['mode']))}")
        keys = (states["confidence"] < CONFIDENCE_THRESHOLD, states["c"] == 0, ~_is_requested(states, display))
        drawn[f"mode-{mode}"] = int(mode_rows[np.lexsort([key[mode_rows] for key in (run.states.V_rel, *keys)])[0]])
    suffix = f"-{display.field}" if display.field else ""
    return {name + suffix: row for name, row in drawn.items()}


def iter_pictures(run: Run, rows: Collection[int]) -> Iterator[tuple[int, StatePicture]]:
    """Yield each of `rows` with its stored picture or else its envelope, in any order. No solver file is read."""
    missing_rows = []
    for row in rows:
        if "density_0" in (picture := run.load_picture(row)):
            yield row, StatePicture(picture, is_envelope=False)
        else:
            missing_rows.append(row)
    for block_rows, envelopes in run.iter_envelopes(np.array(missing_rows)) if missing_rows else ():
        for row, envelope in zip(block_rows.tolist(), envelopes, strict=True):
            yield row, StatePicture(run.load_picture(row) | encode_density_picture(envelope), is_envelope=True)


def load_picture(run: Run, row: int, component: str | None) -> StatePicture:
    """Return the picture of state `row`, and raise `ConfclassError` if it lacks the signed `component`."""
    [(_, picture)] = iter_pictures(run, [row])
    if component and component not in (components := list_components(picture.arrays)):
        state = f"band {run.states.band[row]} at k-point {run.states.k[row]}"
        if components:
            raise ConfclassError(f"--field {component}: the non-zero components of {state} are {', '.join(components)}")
        raise ConfclassError(
            f"--field {component}: no field of {state} is stored, and it has no field file. "
            f"Let the solver write the {component[0]} field (see docs/inputs.md)."
        )
    return picture
