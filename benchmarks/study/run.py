"""Solve a set of studies with MPB, and print the accuracy of confclass on it.

Solved runs are cached in DIRECTORY/SET. The constants in confclass/studies were fitted on the set `tuning` only.
"""

import argparse
import tempfile
from pathlib import Path

from study import ensemble, sizes, sweeps

PARTS = {"sizes": sizes.print_scores, "sweeps": sweeps.print_scores, "ensemble": ensemble.print_scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=list(sizes.SETS))
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", choices=list(PARTS))
    args = parser.parse_args()
    for part, print_scores in PARTS.items():
        if args.only in (None, part):
            with tempfile.TemporaryDirectory() as results_directory:
                print_scores(args.set, args.directory / args.set / part, Path(results_directory))


if __name__ == "__main__":
    main()
