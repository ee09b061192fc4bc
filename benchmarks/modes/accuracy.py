"""Solve the held-out guides and cavities, and print the figures of docs/modes.md.

Usage: python -m modes.accuracy DIRECTORY [tracking] [velocities] [gvd] [parities] [multiplets]

Finished runs are kept. A guided state is one that `classify` labels confined, at any confidence.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import confclass
from modes.cavities import HELD_OUT_CAVITIES, Cavity, solve_cavity
from modes.guides import HELD_OUT_GUIDES, Guide, compute_reference_modes, solve_guide

COARSE_PATH, FINE_PATH = np.linspace(0, 0.5, 11), np.linspace(0, 0.5, 15)
VELOCITY_TOLERANCE = 0.01  # In units of c.
GVD_STEP = 0.002  # In 2π/a.
SPARE_BAND_COUNT = 3

type Row = dict[str, float]


def classify_states(directory: Path) -> confclass.Result:
    with tempfile.TemporaryDirectory() as results:
        return confclass.classify(directory, per_state=True, results=results, jobs=1)[0]


def find_minority_values(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return whether each value differs from the most frequent value of its group."""
    is_minority = np.zeros(len(values), bool)
    for group in np.unique(groups):
        distinct, counts = np.unique(values[groups == group], return_counts=True)
        is_minority |= (groups == group) & (values != distinct[counts.argmax()])
    return is_minority


def score_tracks(modes: np.ndarray, reference_modes: np.ndarray, is_guided: np.ndarray) -> Row:
    """Return the percentages of correct steps and of correct states. The arguments have shape (k_count, band_count).

    A step joins two guided states at adjacent k-points in the reference or in `modes`, and is correct if it does so
    in both. A state is wrong if its mode is mostly of the other parity, or if its reference segment is mostly on
    another mode, so one wrong step can cost many states.
    """
    is_counted = is_guided[:-1, :, None] & is_guided[1:, None]
    actual, expected = (is_counted & (ids[:-1, :, None] == ids[1:, None]) for ids in (modes, reference_modes))
    step_count = (actual | expected).any(axis=2).sum()
    k_indices, reference, tracked = np.nonzero(is_guided)[0], reference_modes[is_guided], modes[is_guided]
    order = np.lexsort((k_indices, reference))
    k_indices, reference, tracked = k_indices[order], reference[order], tracked[order]
    segments = np.r_[0, np.cumsum((np.diff(reference) != 0) | (np.diff(k_indices) != 1))]
    is_wrong = find_minority_values(reference > 0, tracked) | find_minority_values(tracked, segments)
    return {
        "steps": step_count,
        "% of steps correct": 100 * (actual & expected).sum() / step_count,
        "% of states correct": 100 * (1 - is_wrong.mean()),
    }


def measure_tracking(guide: Guide, directory: Path) -> Row:
    """Score the modes from the densities alone, and with the parities of `display-yparities` in the log."""
    reference = solve_guide(guide, COARSE_PATH, directory / "coarse")
    expected, shape = compute_reference_modes(reference.parity), reference.parity.shape
    states = classify_states(directory / "coarse")
    is_guided, modes = (states["c"] > 0).reshape(shape), states["mode"].reshape(shape)
    row = score_tracks(modes, expected, is_guided)
    is_below_top = np.arange(shape[1]) < shape[1] - SPARE_BAND_COUNT
    row["% of steps, below spare bands"] = score_tracks(modes, expected, is_guided & is_below_top)["% of steps correct"]
    row["% with coarse_step"] = 100 * states["coarse_step"][is_guided.ravel()].mean()
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(directory / "coarse", copy, dirs_exist_ok=True)
        log_path, parities = Path(copy, "mpb.out"), enumerate(reference.parity, 1)

        def append_parities(match: re.Match) -> str:
            k_index, values = next(parities)
            return f"{match[0]}{match[1]}yparity:, {k_index}, {', '.join(map(str, values))}\n"

        log_path.write_text(re.sub(r"(\w*)freqs:, \d.*\n", append_parities, log_path.read_text()))
        scores = score_tracks(classify_states(Path(copy))["mode"].reshape(shape), expected, is_guided)
    return row | {f"{name}, with parities": value for name, value in scores.items() if name != "steps"}


def measure_velocities(guide: Guide, directory: Path) -> Row:
    """Compare with `display-group-velocities`, for the guided states away from the zone centre and edge."""
    expected = solve_guide(guide, FINE_PATH, directory / "fine").velocity.ravel()
    states = classify_states(directory / "fine")
    is_counted = (states["c"] > 0) & (states["k"] > 1) & (states["k"] < len(FINE_PATH))
    errors = np.nan_to_num(np.abs(states["group_velocity"] - expected), nan=1)[is_counted]
    stated_errors = states["group_velocity_error"][is_counted]
    is_precise = stated_errors < VELOCITY_TOLERANCE
    return {
        "states": is_counted.sum(),
        "% within 0.01c": 100 * (errors < VELOCITY_TOLERANCE).mean(),
        "median error": np.median(errors),
        "% with a stated error under 0.01c": 100 * is_precise.mean(),
        "% of those within 0.01c": 100 * (errors < VELOCITY_TOLERANCE)[is_precise].mean(),
        "% within 0.01c or the stated error": 100 * (errors < np.fmax(VELOCITY_TOLERANCE, stated_errors)).mean(),
    }


def measure_gvd(guide: Guide, directory: Path) -> Row:
    """Compare with central differences of MPB's velocities at every third k-point, for group indices under 50."""
    solve_guide(guide, FINE_PATH, directory / "fine")
    states, steps = classify_states(directory / "fine"), np.arange(2, len(FINE_PATH) - 1, 3)
    k_values = (FINE_PATH[steps, None] + [-GVD_STEP, GVD_STEP]).ravel()
    below, above = solve_guide(guide, k_values, directory / "gvd").velocity.reshape(len(steps), 2, -1).swapaxes(0, 1)
    states, velocity = states.take_rows(np.isin(states["k"], steps + 1)), (below + above).ravel() / 2
    is_counted = (states["c"] > 0) & (np.abs(velocity) > 1 / 50)
    expected = (below - above).ravel()[is_counted] / (2 * GVD_STEP) / (2 * np.pi * velocity[is_counted] ** 3)
    errors = np.nan_to_num(np.abs(states["gvd"][is_counted] - expected), nan=np.inf)
    return {
        "states": is_counted.sum(),
        "median error, %": 100 * np.median(errors / np.abs(expected)),
        "% within the stated error": 100 * (errors <= states["gvd_error"][is_counted]).mean(),
    }


def measure_parities(guide: Guide, directory: Path) -> Row:
    """Compare the parities from E and from H with MPB's `display-yparities`."""
    row = {}
    for field in "eh":
        parity = solve_guide(guide, np.array([0.2, 0.45]), directory / field, f"output-{field}field").parity.ravel()
        names = classify_states(directory / field)["symmetry"]
        actual = np.array([("y-even" in name) - ("y-odd" in name) for name in names])
        is_pure = np.abs(parity) > 0.99
        row[f"% correct, {field}"] = 100 * (actual == parity.round())[is_pure].mean()
        row[f"opposite, {field}"] = (actual == -parity.round())[is_pure].sum()
    return row


def measure_multiplets(cavity: Cavity, directory: Path) -> Row:
    """The dipole of an H1 is the lowest pair of states in the gap, and must be one doublet. An L3 has none."""
    solve_cavity(cavity, directory)
    states = classify_states(directory)
    is_confined = states["c"] > 0
    if cavity.has_doublet:
        is_dipole = np.isin(states["band"], (cavity.site_count + 1, cavity.site_count + 2))
        is_correct = (states["multiplicity"][is_dipole] == 2).all() and np.ptp(states["mode_volume"][is_dipole]) == 0
    else:
        is_correct = (states["multiplicity"][is_confined] == 1).all() and is_confined.any()
    return {"confined states": is_confined.sum(), "% correct": 100 * is_correct}


def print_table(title: str, rows: dict[str, Row]) -> None:
    names = list(next(iter(rows.values())))
    means = {name: np.nanmean([row[name] for row in rows.values()]) for name in names}
    print(f"\n| {title} | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for name, row in (rows | {"mean": means}).items():
        print(f"| {name} | {' | '.join(f'{float(value):.4g}' for value in row.values())} |", flush=True)


BENCHMARKS = {
    "tracking": (measure_tracking, HELD_OUT_GUIDES),
    "velocities": (measure_velocities, dict(list(HELD_OUT_GUIDES.items())[:8])),
    "gvd": (measure_gvd, dict(list(HELD_OUT_GUIDES.items())[:8:2])),
    "parities": (measure_parities, dict(list(HELD_OUT_GUIDES.items())[:8])),
    "multiplets": (measure_multiplets, HELD_OUT_CAVITIES),
}

if __name__ == "__main__":
    for title in sys.argv[2:] or BENCHMARKS:
        measure, cases = BENCHMARKS[title]
        print_table(title, {name: measure(case, Path(sys.argv[1], name)) for name, case in cases.items()})
