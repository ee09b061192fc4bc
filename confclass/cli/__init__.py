"""The command line. Importing this package loads no numerical library, so that `--help` is fast."""

import atexit
import gc
import io
import os
import sys

from confclass.cli.commands import app


def main() -> None:
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"  # The parallelism is over processes.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Imports and tables allocate many objects and few reference cycles, so collections are mostly wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    app(prog_name="confclass")
