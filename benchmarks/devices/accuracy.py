"""Score built sets of devices, and print their table: python -m devices.accuracy DIRECTORY..."""

import sys
import tempfile
from pathlib import Path

import confclass
from accuracy import collect_results
from devices.score import score_runs


def measure_accuracy(directory: Path, results: str) -> dict[str, str]:
    runs = sorted(path.parent for path in directory.glob("*/truth.csv"))
    labels = collect_results(confclass.classify, *runs, per_state=True, results=results)
    figures = score_runs(
        directory, ({name: str(value) for name, value in row.items()} for r in labels for row in r.rows())
    )
    clustered = [
        len(collect_results(confclass.cluster, method=method, results=results)) for method in ("mbc", "kmeans")
    ]
    return {
        "Devices; of those, refused": f"{len(runs)}; {len(runs) - len(labels)}",
        "Macro-F1, mean": f"{figures['mean']:.4f}",
        "Macro-F1, worst": f"{figures['worst']:.3f}",
        "Confident (0.9 or more)": f"{figures['confident_fraction']:.1%}",
        "Correct when confident": f"{figures['confident_accuracy']:.2%}",
        "Devices on which MBC and k-means run": str(min(clustered)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        sets = {
            directory.name: measure_accuracy(directory, f"{temporary_directory}/{directory.name}")
            for directory in map(Path, sys.argv[1:])
        }
    print(f"\n| | {' | '.join(sets)} |\n|{'---|' * (len(sets) + 1)}")
    for row in next(iter(sets.values())):
        print(f"| {row} | {' | '.join(figures[row] for figures in sets.values())} |")
