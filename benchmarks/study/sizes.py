"""Score `freq_error` and `freq_limit` on cavities and waveguides solved in three small supercells and one large one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from scipy.optimize import linear_sum_assignment

import confclass
from devices.twist import parse_frequencies
from solver import run_mpb

# Each random draw has a seed and the numbers of 2D cavities, waveguides and stacks.
SETS = {"tuning": [(1, 10, 12, 6), (2, 15, 10, 3)], "headline": [(3, 7, 10, 3), (4, 0, 0, 6)]}
EXCLUDED_PREFIX = "stack-3-"  # These were scored before the factor for stacks was fitted, so they are in no set.
RESOLUTIONS = {"cavity": 10, "guide": 20}  # Grid points per period.
BAND_EDGE_MARGIN = 0.01  # Relative. A state closer to a band edge is not confined even in the large supercell.


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    host: dict[str, float]
    defect: dict[str, float]
    sizes: tuple[int, ...]
    reference_size: int
    k: tuple[float, float, float]

    @property
    def is_guide(self) -> bool:
        return "rline" in self.defect

    def get_cells(self, size: int) -> list[int]:
        return [size] if self.family == "stack" else [1 if self.is_guide else size, size]

    def solve_runs(self, directory: Path) -> None:
        kx_values = [self.k[0]] if self.is_guide else np.linspace(0, 0.5, 7)
        ky_values = [0] if self.family == "stack" else np.linspace(0, 1, 13)
        k_points = [(kx, ky, 0) for kx in kx_values for ky in ky_values]
        perfect = {**self.host, "bands": 2, "fields": 0}
        solve_cached(self.family, perfect, self.get_cells(1), directory / "perfect", k_points)
        # At a quarter of the Brillouin zone, the nearest images of a defect do not shift its frequency.
        reference_k = (self.k[0] if self.is_guide else 0.25, 0 if self.family == "stack" else 0.25, 0)
        for size in (*self.sizes, self.reference_size):
            cells, k = self.get_cells(size), reference_k if size == self.reference_size else self.k
            parameters = {**self.host, **self.defect, "bands": int(np.prod(cells)) + 4}
            solve_cached(self.family, parameters, cells, directory / f"N{size}", [k])

    def find_reference_bands(self, directory: Path) -> dict[int, float]:
        """Return the frequency of each band of the large supercell in the host's first gap or below its first band."""
        perfect, [freqs] = (read_frequencies(directory / name) for name in ("perfect", f"N{self.reference_size}"))
        low, high = perfect[:, 0].max() * (1 + BAND_EDGE_MARGIN), perfect[:, 1].min() * (1 - BAND_EDGE_MARGIN)
        cutoff = perfect[:, 0].min() * (1 - BAND_EDGE_MARGIN)
        return {band: freq for band, freq in enumerate(freqs.tolist(), start=1) if low < freq < high or freq < cutoff}


class ErrorSample(NamedTuple):
    """The true and the estimated error of one frequency, in c/a."""

    case_name: str
    error: float
    estimate: float
    unextrapolated_error: float


def solve_cached(family: str, parameters: dict[str, float], cells: list[int], directory: Path, k_points: list) -> None:
    if not (directory / "mpb.out").exists():
        run_mpb(family, parameters, cells, directory, k_points)


def read_frequencies(directory: Path) -> np.ndarray:
    return parse_frequencies((directory / "mpb.out").read_text())


def parse_band_number(path: Path) -> int:
    return int(path.name.split(".b")[1].split(".")[0])


def generate_cases(seed: int, cavity_count: int, guide_count: int, stack_count: int) -> Iterator[Case]:
    """Yield random cases. Half are solved at Γ, and half at a random k."""
    rng = np.random.default_rng(seed)

    def sample_uniform(low: float, high: float) -> float:
        return round(float(rng.uniform(low, high)), 3)

    def sample_host(index: int, defect: str) -> dict[str, float]:
        has_holes = index % 3 == 2
        radius = sample_uniform(0.32, 0.42) if has_holes else sample_uniform(0.17, 0.24)
        lattice = {"holes": int(has_holes), "triangular": int(index % 3 > 0), "R": radius}
        return {**lattice, "eps": sample_uniform(8.5, 13), "resolution": RESOLUTIONS[defect]}

    def sample_k(index: int) -> float:
        return sample_uniform(0, 0.5) * (index % 2)

    for index in range(stack_count):
        host = {"eps": sample_uniform(3, 12), "width": sample_uniform(0.2, 0.4)}
        ratio = sample_uniform(0, 0.5) if index % 3 else sample_uniform(1.8, 2.6)
        defect, sizes = {"wpoint": round(host["width"] * ratio, 3)}, [(5, 7, 9), (4, 6, 8), (5, 6, 7)][index % 3]
        yield Case(f"stack-{seed}-{index}", "stack", host, defect, sizes, 41, (sample_k(index), 0, 0))
    for index in range(guide_count):
        host = sample_host(index, "guide")
        defect = {"rline": round(host["R"] * max(sample_uniform(-0.3, 0.6), 0), 3)}
        sizes = [(5, 7, 9), (4, 6, 8), (3, 5, 7), (5, 6, 7), (4, 5, 7)][index % 5]
        k = (sample_uniform(0.15, 0.45), sample_k(index), 0)
        yield Case(f"guide-{seed}-{index}", "crystal2d", host, defect, sizes, 27, k)
    for index in range(cavity_count):
        host = sample_host(index, "cavity")
        is_enlarged = not host["holes"] and index % 4 == 3
        ratio = sample_uniform(1.55, 1.8) if is_enlarged else max(sample_uniform(-0.3, 0.55), 0)
        sizes = [(3, 5, 7), (3, 4, 5), (4, 5, 6), (3, 5, 7), (4, 5, 7)][index % 5]
        defect, k = {"rpoint": round(host["R"] * ratio, 3)}, (sample_k(index), sample_k(index), 0)
        yield Case(f"cavity-{seed}-{index}", "crystal2d", host, defect, sizes, 12, k)


def score_case(case: Case, directory: Path, results: Path) -> tuple[list[ErrorSample], list[ErrorSample], int]:
    """Return the samples of `freq_error`, those of `freq_limit`, and the number of bound states labelled extended."""
    expected, runs = case.find_reference_bands(directory), [directory / f"N{size}" for size in case.sizes]
    confclass.ingest(*runs, results=results, jobs=1)
    [table] = confclass.study(results=results, figures=[], jobs=1)
    rows = {(row["run"], row["band"]): row for row in table.rows()}
    estimates, limits, missed_count = [], [], 0
    for run in runs:
        for band, reference_band in _match_bands(run, directory / f"N{case.reference_size}", list(expected)):
            if (row := rows.get((run.name, band))) is None:
                missed_count += 1
                continue
            error = abs(row["freq"] - expected[reference_band])
            estimates.append(ErrorSample(case.name, error, row["freq_error"], error))
            if run == runs[-1] and (table["track"] == row["track"]).sum() == len(runs):
                limit_error = abs((row["freq_limit"] or np.inf) - expected[reference_band])
                limits.append(ErrorSample(case.name, limit_error, row["freq_limit_error"] or 0, error))
    return estimates, limits, missed_count


def _match_bands(small: Path, large: Path, bands: list[int]) -> Iterator[tuple[int, int]]:
    """Yield a band of the `small` supercell and one of `bands` of the `large` one, paired by density overlap."""
    if not bands:
        return
    densities, references = _read_densities(small), _read_densities(large)
    shapes = zip(references[1].shape, densities[1].shape, strict=True)
    centre = tuple(slice((outer - inner) // 2, (outer + inner) // 2) for outer, inner in shapes)
    overlaps = [[np.sqrt(density * references[band][centre]).sum() for band in bands] for density in densities.values()]
    for row, column in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
        yield list(densities)[row], bands[column]


def _read_densities(directory: Path) -> dict[int, np.ndarray]:
    densities = {}
    for path in directory.glob("*dpwr*.h5"):
        with h5py.File(path) as file:
            density = np.maximum(np.nan_to_num(file["data"][()]), 0)
        densities[parse_band_number(path)] = density / max(density.sum(), 1e-30)
    return densities


def _format_coverage(samples: Sequence[ErrorSample]) -> str:
    names, is_covered = np.array([s.case_name for s in samples]), np.array([s.error <= s.estimate for s in samples])
    fractions = [is_covered[names == name].mean() for name in set(names)]
    return f"{np.mean(fractions):.1%} as a mean over {len(fractions)} structures; {is_covered.sum()} of {len(samples)}"


def print_scores(set_name: str, directory: Path, results: Path) -> None:
    cases = [case for draw in SETS[set_name] for case in generate_cases(*draw)]
    all_estimates, all_limits, missed_count = [], [], 0
    for case in (case for case in cases if not case.name.startswith(EXCLUDED_PREFIX)):
        case.solve_runs(directory / case.name)
        estimates, limits, count = score_case(case, directory / case.name, results / case.name)
        all_estimates, all_limits, missed_count = all_estimates + estimates, all_limits + limits, missed_count + count
    print(f"{missed_count} bound states of the small supercells are labelled extended, and have no estimate")
    for prefix in ("", "cavity", "guide", "stack"):
        estimates, limits = (
            [s for s in group if s.case_name.startswith(prefix)] for group in (all_estimates, all_limits)
        )
        error, estimate, _ = np.median([sample[1:] for sample in estimates], axis=0)
        limit_error, error_bar, largest_error = np.median([sample[1:] for sample in limits], axis=0)
        print(prefix or "all")
        print("  freq_error covers the true error:", _format_coverage(estimates))
        print(f"  its median over the median true error: {estimate / error:.2f}")
        print("  freq_limit is within its error bar:", _format_coverage(limits))
        print(f"  its median error: {limit_error:.1e}, {limit_error / largest_error:.2f} of the largest size's")
        print(f"  its median error bar: {error_bar:.1e}")
