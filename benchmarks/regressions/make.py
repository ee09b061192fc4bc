"""Solve each control file of this directory: python -m regressions.make OUTPUT_DIRECTORY

A file's first comment explains its labels, which expected.json lists as {kind: [[k, band], ...]}. The Python input
needs MEEP_PYTHON, an interpreter with pymeep.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent
EXPECTED = json.loads((SOURCE_DIRECTORY / "expected.json").read_text())


def build_run(name: str, directory: Path) -> None:
    """Write MPB's output and truth.csv into `directory`, unless they are there."""
    if (directory / "truth.csv").exists():
        return
    [source] = SOURCE_DIRECTORY.glob(f"{name}.*")
    command = ["mpb" if source.suffix == ".ctl" else os.environ["MEEP_PYTHON"], source]
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "mpb.out").open("w") as log:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(command, cwd=directory, stdout=log, env=environment, check=True)
    rows = [f"{k},{band},{kind}\n" for kind, states in EXPECTED[name].items() for k, band in states]
    (directory / "truth.csv").write_text("".join(["k,band,kind\n", *rows]))


if __name__ == "__main__":
    for run_name in EXPECTED:
        build_run(run_name, Path(sys.argv[1], run_name))
