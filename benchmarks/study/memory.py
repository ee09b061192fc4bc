"""Measure the peak memory and CPU time of `study --ensemble` over 100 and 1,000 runs: python -m study.memory DIRECTORY

The runs are hard links to ten random stacks of 40 states, which MPB solves in a few seconds.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from study.ensemble import solve_stack

SOLVE_COUNT, RUN_COUNTS = 10, (100, 1000)


def measure_command(*arguments: object) -> tuple[float, float]:
    """Return the peak resident memory in MB and the CPU time in seconds of one confclass process."""
    command = [sys.executable, "-m", "confclass", *map(str, arguments), "--jobs", "1"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    for seed in range(SOLVE_COUNT):
        solve_stack(directory / f"solve{seed}", N=20, W=0.25, seed=seed)
    for run_count in RUN_COUNTS:
        runs, results = directory / f"runs{run_count}", directory / f"results{run_count}"
        for index in range(run_count):
            if not (run := runs / f"run{index}").exists():
                shutil.copytree(directory / f"solve{index % SOLVE_COUNT}", run, copy_function=os.link)
        (table := directory / "seeds.csv").write_text("run,seed\n" + "".join(f"run{i},{i}\n" for i in range(run_count)))
        measure_command("ingest", runs, "--results", results)
        memory, cpu_time = measure_command("study", "--ensemble", "seed", "--parameters", table, "--results", results)
        print(f"{run_count} realisations: {memory:.0f} MB, {cpu_time:.1f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()
