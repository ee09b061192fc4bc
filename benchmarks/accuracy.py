"""Score every method on built sets of the corpus, and print their tables: python -m accuracy DIRECTORY..."""

import io
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import confclass
from score import CONFIDENCE_THRESHOLD, read_labels, read_truth, score_runs

CLUSTERINGS = {
    "`cluster` (MBC)": {},
    "MBC, `--priors theory`": {"priors": "theory"},
    "MBC, published": {"config": Path(__file__).resolve().parent.parent / "configs" / "paper.yaml"},
    "MBC, `--c cvi --no-geometry`": {"c": "cvi", "geometry": False},
    "k-means, automatic K": {"method": "kmeans"},
    "k-means, `--priors theory`": {"method": "kmeans", "priors": "theory"},
}
type Tables = dict[str, dict[str, str]]  # By title and row.


def collect_results(call: Callable[..., list[confclass.Result]], *runs: Path, **options: object) -> list:
    """Return the results of the runs that finish. A refused run gives no labels, and so scores 0."""
    try:
        return call(*runs, **options)
    except confclass.RunsFailed as failure:
        print(failure, file=sys.stderr)
        return failure.results


def compute_scores(directory: Path, results: Iterable[confclass.Result], skipped: Iterable[str] = ()) -> dict:
    with redirect_stdout(io.StringIO()):
        return score_runs(directory, [row for result in results for row in result.rows()], set(skipped))


def classify_without_epsilon(run: Path, scratch: Path, cells: str) -> list[confclass.Result]:
    directory = scratch / run.name
    directory.mkdir(parents=True)
    for path in run.glob("*dpwr*"):
        (directory / path.name).symlink_to(path.resolve())
    return collect_results(confclass.classify, directory, cells=cells, results=directory / "results")


def measure_set(directory: Path, scratch: Path) -> Tables:
    runs, results = sorted(path.parent for path in directory.glob("*/truth.csv")), scratch / "results"
    labels = collect_results(confclass.classify, *runs, results=results)
    cells = {result.run: result["cells"][0] for result in collect_results(confclass.ingest, *runs, results=results)}
    bare = [each for name, size in cells.items() for each in classify_without_epsilon(directory / name, scratch, size)]
    scores = {
        "`classify`": compute_scores(directory, labels),
        "`classify`, no epsilon file": compute_scores(directory, bare),
    }
    for name, options in CLUSTERINGS.items():
        scores[name] = compute_scores(directory, collect_results(confclass.cluster, results=results, **options))
    paired = [result.run for result in labels if "reference" in result.details]
    scaled = collect_results(confclass.scale, *paired, results=results)
    scores["`scale`"] = compute_scores(directory, scaled, {run.name for run in runs} - set(paired))
    sweeps = collect_results(confclass.cvi_sweep, results=results, method="mbc", geometry=False)
    return {
        "Mean macro-F1": {
            name: f"{figures['mean of runs']:.3f} of {figures['runs']}" for name, figures in scores.items()
        },
        "`classify`": measure_confidence(directory, labels),
        "Runs with the wrong set of classes, without geometry": count_wrong_class_sets(directory, sweeps),
    }


def measure_confidence(directory: Path, labels: list[confclass.Result]) -> dict[str, str]:
    labelled, embedded = [], []
    for result in (result for result in labels if not result.run.endswith("_N2")):
        expected, by_k = read_labels(directory / result.run), read_truth(directory / result.run / "truth-by-k.csv")
        for row in result.rows():
            if row["band"] in expected:
                labelled.append((row["confidence"] >= CONFIDENCE_THRESHOLD, row["c"] == expected[row["band"]]))
            elif by_k.get(row["band"]):
                embedded.append(row["c"] == by_k[row["band"]])
    is_confident, is_correct = np.transpose(labelled)
    return {
        "Confident (0.9 or more)": f"{is_confident.mean():.1%}",
        "Correct when confident": f"{is_correct[is_confident].mean():.2%}",
        "Guided modes inside a bulk band that are found": f"{sum(embedded)} of {len(embedded)}",
    }


def count_wrong_class_sets(directory: Path, sweeps: list[confclass.Result]) -> dict[str, str]:
    """The right set is 0 and the classes of the labelled bands. An index that is undefined throughout picks {0}."""
    sweeps = [sweep for sweep in sweeps if not sweep.run.endswith("_N2")]
    expected = [",".join(map(str, sorted({0, *read_labels(directory / s.run).values()}))) for s in sweeps]
    choices = {name: [sweep.details["best"][name] or "0" for sweep in sweeps] for name in sweeps[0].details["best"]}
    return {
        f"`{name}`": f"{np.not_equal(actual, expected).sum()} of {len(expected)}" for name, actual in choices.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sets = {path.name: measure_set(path, Path(temporary, path.name)) for path in map(Path, sys.argv[1:])}
    for title, rows in next(iter(sets.values())).items():
        print(f"\n| {title} | {' | '.join(sets)} |\n|{'---|' * (len(sets) + 1)}")
        for name in rows:
            print(f"| {name} | {' | '.join(tables[title][name] for tables in sets.values())} |")
