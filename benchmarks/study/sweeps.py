"""Score the tracks on sweeps in which modes cross.

Every structure keeps its mirror planes throughout its sweep. Modes of one symmetry never cross, so the n-th lowest of a
symmetry is one mode in all runs. The symmetry comes from the complex field, which confclass does not receive. Inside a
band of the host this reference is unreliable, because a mode exchanges its rank with every level that it passes.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from scipy.optimize import linear_sum_assignment

import confclass
from devices.cell import Cell, make_box, make_disc
from study.sizes import parse_band_number

ROW_SPACING = 0.75**0.5  # Of a triangular lattice.
DEGENERACY_TOLERANCE = 1e-4  # Relative.

type CellFactory = Callable[[float], Cell]


@dataclass(frozen=True)
class Sweep:
    make_cell: CellFactory
    host: Cell
    values: Sequence[float]
    parity: str
    band_count: int
    k: tuple[float, float, float] = (0, 0, 0)
    is_fourfold: bool = False
    resolution: int = 12

    def solve_runs(self, directory: Path) -> None:
        """Write each run without its fields, and with identity.json, which names the modes of each band."""
        field_output = "output-efield-z" if self.parity == "tm" else "output-hfield-z"
        command, setup = f"run-{self.parity} {field_output}", f"(set! resolution {self.resolution})"
        for index, value in enumerate(self.values):
            run = directory / f"step-{index}"
            if (run / "identity.json").exists():
                continue
            run.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as name:
                [freqs] = self.make_cell(value).solve_bands(command, [self.k], self.band_count, setup, Path(name))
                fields = [_read_field(path) for path in sorted(Path(name).glob("*.z.*.h5"), key=parse_band_number)]
                for path in Path(name).iterdir():
                    if ".z." not in path.name:
                        path.copy_into(run)
            (run / "identity.json").write_text(json.dumps(self.label_modes(fields, freqs)))

    def solve_host_bands(self) -> np.ndarray:
        """Return the edges of the perfect crystal's bands, shape (band_count, 2), at the k of the waveguide if any."""
        k_values = np.linspace(0, 0.5, 7)
        k_points = [(kx, ky, 0) for kx in (self.k[:1] if self.k[0] else k_values) for ky in k_values]
        freqs = self.host.solve_bands(f"run-{self.parity}", k_points, 6, f"(set! resolution {self.resolution})")
        return np.c_[freqs.min(0), freqs.max(0)]

    def label_modes(self, fields: list[np.ndarray], freqs: np.ndarray) -> list[list[str]]:
        """Return, for each band, the names of the modes that it may be: several if it is degenerate."""
        labels: list[list[str]] = []
        counts = Counter[str]()
        starts = np.flatnonzero(np.diff(freqs) > DEGENERACY_TOLERANCE * freqs[1:]) + 1
        for group in np.split(np.arange(len(freqs)), starts):
            previous_counts = counts.copy()
            for band in group:
                # The state at zero frequency is uniform, but MPB writes zeros for it.
                counts.update(self.project_field(fields[band] if freqs[band] else np.ones_like(fields[band])))
            names = {
                f"{symmetry} {rank // (2 if symmetry == 'pair' else 1)}"
                for symmetry in counts
                for rank in range(round(previous_counts[symmetry]), round(counts[symmetry]))
            }
            labels += [sorted(names)] * len(group)
        return labels

    def project_field(self, field: np.ndarray) -> dict[str, float]:
        """Return the fraction of the squared norm of `field` that has each symmetry."""
        parts = {"": field / np.linalg.norm(field)}
        for letter, axis in [("y", 1), ("x", 0)] if self.k[0] == 0 else [("y", 1)]:
            parts = {
                f"{name}{letter}{sign:+}": (part + sign * np.roll(np.flip(part, axis), 1, axis)) / 2
                for name, part in parts.items()
                for sign in (1, -1)
            }
        if self.is_fourfold:
            pair = parts.pop("y+1x-1") + parts.pop("y-1x+1")
            parts = {f"{name}d{sign:+}": (part + sign * part.T) / 2 for name, part in parts.items() for sign in (1, -1)}
            parts["pair"] = pair
        return {name: float(np.linalg.norm(part) ** 2) for name, part in parts.items()}


def _read_field(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return np.asarray(file["z.r"][()] + 1j * file["z.i"][()]).squeeze()


def make_rod_sweep(
    cells: tuple[int, int], radius: float, eps: float, make_defect: Callable[[float], str], *arguments, **options
) -> Sweep:
    """Return a TM sweep of a square lattice of rods whose central rod is replaced by `make_defect(value)`."""
    sites = [(x - cells[0] // 2, y - cells[1] // 2) for x, y in np.ndindex(cells)]
    rods = [make_disc(x, y, radius, eps) for x, y in sites if (x, y) != (0, 0)]

    def make_cell(value: float) -> Cell:
        return Cell((cells[0], 0), (0, cells[1]), [*rods, make_defect(value)])

    return Sweep(make_cell, Cell((1, 0), (0, 1), [make_disc(0, 0, radius, eps)]), *arguments, **options)


def make_hole_lattice(nx: int, ny: int, eps: float, get_hole: Callable[[float, float, float], tuple]) -> CellFactory:
    """Return a triangular lattice in a rectangle. `get_hole(value, x, y)` gives a site's position and radius."""
    sites = [(x - nx // 2 + (y - ny // 2) % 2 / 2, (y - ny // 2) * ROW_SPACING) for x, y in np.ndindex(nx, ny)]

    def make_cell(value: float) -> Cell:
        holes = [get_hole(value, x, y) for x, y in sites]
        return Cell((nx, 0), (0, ny * ROW_SPACING), [make_disc(*hole, 1) for hole in holes if hole[2] > 0], eps)

    return make_cell


def make_triangular_host(radius: float, eps: float) -> Cell:
    return make_hole_lattice(1, 2, eps, lambda _, x, y: (x, y, radius))(0)


def make_round_rod_sweep(radius: float, eps: float, radii: np.ndarray) -> Sweep:
    return make_rod_sweep((5, 5), radius, eps, lambda r: make_disc(0, 0, r, eps), radii, "tm", 34, is_fourfold=True)


def make_oblong_rod_sweep(radius: float, eps: float, height: float, widths: np.ndarray) -> Sweep:
    return make_rod_sweep((5, 5), radius, eps, lambda width: make_box(0, 0, width, height, eps), widths, "tm", 33)


def make_rod_guide_sweep(radius: float, eps: float, k: float, widths: np.ndarray) -> Sweep:
    return make_rod_sweep((1, 11), radius, eps, lambda w: make_box(0, 0, 0.6, w, eps), widths, "tm", 18, (k, 0, 0))


def make_hole_guide_sweep(radius: float, eps: float, k: float, radii: np.ndarray) -> Sweep:
    make_cell = make_hole_lattice(1, 12, eps, lambda r, x, y: (x, y, radius if y else r))
    return Sweep(make_cell, make_triangular_host(radius, eps), radii, "te", 18, (k, 0, 0), resolution=14)


def make_hole_shift_sweep(radius: float, eps: float, shifts: np.ndarray) -> Sweep:
    """One hole is missing, and its two neighbours along x shrink as they move outwards."""

    def get_hole(shift: float, x: float, y: float) -> tuple[float, float, float]:
        if y == 0 and abs(x) == 1:
            return x * (1 + shift / 2), y, radius - shift
        return x, y, radius if x or y else 0

    return Sweep(make_hole_lattice(5, 6, eps, get_hole), make_triangular_host(radius, eps), shifts, "te", 38)


SETS = {
    "tuning": {
        "round-rod": make_round_rod_sweep(0.2, 11.56, np.linspace(0.25, 0.7, 10)),
        "oblong-rod": make_oblong_rod_sweep(0.2, 12, 0.6, np.linspace(0.35, 1.35, 9)),
        "rod-guide": make_rod_guide_sweep(0.2, 12, 0.3, np.linspace(0.1, 1.4, 14)),
        "hole-guide": make_hole_guide_sweep(0.33, 12, 0.35, np.linspace(0, 0.24, 9)),
        "pushed-holes": make_hole_shift_sweep(0.36, 12, np.linspace(-0.06, 0.3, 7)),
        "round-rod-2": make_round_rod_sweep(0.18, 9.8, np.linspace(0.24, 0.76, 14)),
        "oblong-rod-2": make_oblong_rod_sweep(0.22, 10.5, 0.68, np.linspace(0.4, 1.4, 11)),
        "tall-rod-2": make_oblong_rod_sweep(0.19, 12.5, 1.05, np.linspace(0.3, 1.3, 11)),
        "rod-guide-2": make_rod_guide_sweep(0.17, 10, 0.42, np.linspace(0.1, 1.5, 15)),
        "hole-guide-2": make_hole_guide_sweep(0.38, 11, 0.27, np.linspace(0, 0.3, 11)),
        "hole-guide-edge-2": make_hole_guide_sweep(0.3, 12.5, 0.44, np.linspace(0, 0.22, 9)),
        "pushed-holes-2": make_hole_shift_sweep(0.4, 11, np.linspace(-0.04, 0.32, 10)),
    },
    "headline": {
        "round-rod": make_round_rod_sweep(0.21, 12.6, np.linspace(0.27, 0.72, 12)),
        "oblong-rod": make_oblong_rod_sweep(0.18, 11, 0.55, np.linspace(0.36, 1.46, 12)),
        "tall-rod": make_oblong_rod_sweep(0.21, 9.6, 1.15, np.linspace(0.35, 1.35, 11)),
        "rod-guide": make_rod_guide_sweep(0.19, 11, 0.36, np.linspace(0.15, 1.45, 14)),
        "slow-rod-guide": make_rod_guide_sweep(0.22, 9, 0.2, np.linspace(0.12, 1.52, 15)),
        "hole-guide": make_hole_guide_sweep(0.36, 12.8, 0.31, np.linspace(0, 0.28, 10)),
        "pushed-holes": make_hole_shift_sweep(0.34, 12.8, np.linspace(-0.05, 0.27, 9)),
        "pushed-wide-holes": make_hole_shift_sweep(0.42, 10, np.linspace(-0.03, 0.35, 11)),
    },
}


def score_sweep(sweep: Sweep, directory: Path, results: Path) -> list[tuple[int, int, int]]:
    """Return the counts of `_count_correct_modes` for the modes outside the host's bands, and for all modes."""
    parameters = {f"step-{index}": {"value": float(value)} for index, value in enumerate(sweep.values)}
    confclass.ingest(*(directory / name for name in parameters), results=results, jobs=1)
    [table] = confclass.study(results=results, parameters=parameters, figures=[], jobs=1)
    labels = {name: json.loads((directory / name / "identity.json").read_text()) for name in parameters}
    rows = [row | {"expected": labels[row["run"]][row["band"] - 1]} for row in table.rows()]
    bands = sweep.solve_host_bands()
    gap_rows = [row for row in rows if not any(low < row["freq"] < high for low, high in bands)]
    return [_count_correct_modes(gap_rows), _count_correct_modes(rows)]


def _count_correct_modes(rows: list[dict]) -> tuple[int, int, int]:
    """Return the numbers of rows on the correct track, of all rows, and of crossings.

    Each true mode is assigned one track, and a degenerate pair two. A track that is swapped, split or merged therefore
    loses all the rows of its smaller part.
    """
    votes = Counter((row["track"], mode) for row in rows for mode in row["expected"])
    modes = [mode for mode in sorted({mode for _, mode in votes}) for _ in range(2 if mode.startswith("pair") else 1)]
    counts = np.array([[votes[track, mode] for mode in modes] for track in {track for track, _ in votes}])
    curves = [{row["value"]: row["freq"] for row in rows if row["expected"] == [mode]} for mode in set(modes)]
    orders = [[a[value] < b[value] for value in sorted(a.keys() & b.keys())] for a in curves for b in curves]
    crossing_count = sum(np.count_nonzero(np.diff(order)) for order in orders) // 2
    return int(counts[linear_sum_assignment(counts, maximize=True)].sum()), len(rows), int(crossing_count)


def print_scores(set_name: str, directory: Path, results: Path) -> None:
    scores = []
    for name, sweep in SETS[set_name].items():
        sweep.solve_runs(directory / name)
        scores.append(score_sweep(sweep, directory / name, results / name))
        print("{}: {} of {} modes on the correct track; {} crossings".format(name, *scores[-1][0]))
    for title, counts in zip(("in a gap", "all confined modes"), np.transpose(scores, (1, 2, 0)), strict=True):
        totals = "{} of {} modes; {} crossings".format(*counts.sum(1))
        print(f"{title}: {np.mean(counts[0] / counts[1]):.1%} as a mean over the sweeps; {totals}")
