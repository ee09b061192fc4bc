"""Print the tables of docs/speed.md: python run.py DIRECTORY [SECTION...]

The inputs take 8 GB in DIRECTORY, and are reused. The sections are ingest, sweep, commands, readers and growth; by
default, all.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import formats
import inputs
from modes.speed import write_guide
from timing import (
    CLI,
    Command,
    Timing,
    compare_commands,
    create_python_command,
    delete_results,
    evict_from_page_cache,
    print_heading,
    print_row,
    restore_results,
    time_command,
)

BASELINES = [sys.executable, Path(__file__).resolve().with_name("baselines.py")]
SIZE_COLUMNS = "Shell", "Python", "Shell, 10×", "Python, 10×", "Time", "Memory"
SCALES = 1, 10

type Call = tuple[Sequence[object], dict[str, Any]]  # The arguments and the options of a command.


def write_large_run() -> Path:
    """Return the run of 1,000 files of 4.5 MB."""
    return inputs.write_run(Path("large-1000"), 1000, 4, (18, 27, 18))


def time_ingest() -> None:
    """Compare `ingest` with the plain script, and with only reading the files."""
    large, small = write_large_run(), inputs.write_run(Path("small-20000"), 20_000, 5, (16, 16))
    fifth = inputs.link_first_k_points(large, Path("large-200"), 2)
    print_heading(
        "Input", "`ingest`", "Python", "The script", "Reading only", "Script / `ingest`", "`ingest` / reading"
    )

    def time_run(title: str, directory: Path, cell_count: int, repeat_count: int, is_cold: bool = False) -> list[float]:
        def reset_run() -> None:
            delete_results()
            if is_cold:
                evict_from_page_cache(directory)
            else:
                time_command(commands["reading"])

        commands = {
            "reading": [*BASELINES, "read", directory],
            "script": [*BASELINES, "ingest", directory, cell_count],
            "api": create_python_command(f"ingest({str(directory)!r})"),
            "cli": [*CLI, "ingest", directory],
        }
        reading, script, api, cli = compare_commands(*commands.values(), prepare=reset_run, repeat_count=repeat_count)
        seconds = (f"{timing.seconds:.2f} s" for timing in (api, script, reading))
        print_row(title, cli, *seconds, f"{script.seconds / cli.seconds:.1f}×", f"{cli.seconds / reading.seconds:.1f}×")
        return [cli.seconds, api.seconds, script.seconds, reading.seconds]

    fifth_seconds = time_run("200 files of 4.5 MB", fifth, 4, 3)
    whole_seconds = time_run("1,000 files of 4.5 MB", large, 4, 3)
    store_bytes, large_bytes, fifth_bytes = map(count_bytes, (Path("confclass-results"), large, fifth))
    gigabytes = (large_bytes - fifth_bytes) / 1e9
    slopes = [(whole - part) / gigabytes for whole, part in zip(whole_seconds, fifth_seconds, strict=True)]
    ratios = f"{slopes[2] / slopes[0]:.1f}×", f"{slopes[0] / slopes[3]:.1f}×"
    print_row("Each further gigabyte", *(f"{slope:.3f} s" for slope in slopes), *ratios)
    time_run("1,000 files of 4.5 MB, from the disk", large, 4, 2, is_cold=True)
    time_run("20,000 files of 57 kB", small, 5, 1)
    print(f"\nThe results take {store_bytes / large_bytes:.1%} of the large files' size.")


def count_bytes(directory: Path) -> int:
    """Return the total size of the files under `directory`."""
    return sum(path.stat().st_size for path in directory.rglob("*"))


def time_sweep() -> None:
    """Compare `cvi-sweep` with a loop over scikit-learn."""
    print_heading("Bands", "`cvi-sweep`", "Python", "scikit-learn", "scikit-learn / `cvi-sweep`")
    for band_count in (500, 5000):
        table = inputs.write_table(Path(f"bands-{band_count}.csv"), band_count)
        delete_results()
        time_command([*CLI, "ingest", table, "--cells", "4,4,4"])
        commands = [*CLI, "cvi-sweep"], create_python_command("cvi_sweep()"), [*BASELINES, "sweep", table]
        cli, api, script = compare_commands(*commands, prepare=lambda: None)
        print_row(f"{band_count:,}", cli, f"{api.seconds:.2f} s", script, f"{script.seconds / cli.seconds:.1f}×")


def create_commands(name: str, call: Call, config: Path) -> tuple[Command, Command]:
    """Return `call` of the command `name` for the shell and for Python. Its options are written to `config`."""
    arguments, options = call
    config.write_text(json.dumps(options))
    python_call = f"{name.replace('-', '_')}(*{list(arguments)!r}, config={str(config)!r})"
    return [*CLI, name, *arguments, "--config", config], create_python_command(python_call)


def time_both_sizes(title: str, name: str, calls: Sequence[Call], prepare: Callable[[], object]) -> None:
    """Print the row of the command `name`, whose `calls` have the usual input and the one ten times as large."""
    usual, large = (
        compare_commands(*create_commands(name, call, Path("bench.yaml")), prepare=prepare) for call in calls
    )
    seconds = (f"{timings[1].seconds:.2f} s" for timings in (usual, large))
    print_row(title, usual[0], next(seconds), large[0], next(seconds), *format_growth(usual[0], large[0]))


def format_growth(usual: Timing, large: Timing) -> list[str]:
    """Return the ratios of the time and of the memory."""
    return [f"{large_value / value:.1f}×" for value, large_value in zip(usual, large, strict=True)]


def write_sweep(run_count: int) -> list[str]:
    """Return the paths of `run_count` runs of 100 files, whose defects differ in depth."""
    return [str(inputs.write_run(Path(f"runs/{i}"), 100, 7, (16, 16), depth=8 + i / 50)) for i in range(run_count)]


def time_commands() -> None:
    """Time each command on results as `ingest` left them."""
    guides, cavities = [f"guide-{5 * scale}" for scale in SCALES], [f"cavity-{500 * scale}" for scale in SCALES]
    for scale, guide, cavity in zip(SCALES, guides, cavities, strict=True):
        write_guide(Path(guide), 5 * scale)
        inputs.write_run(Path(cavity), 500 * scale, 10, (8, 8))
    reference, sweep = inputs.write_run(Path("cavity-reference"), 25, 5, (8, 8)), write_sweep(30)
    for template, paths in {"ingested": [*guides, *cavities, reference], "ingested-sweep": sweep}.items():
        shutil.rmtree(template, ignore_errors=True)
        time_command([*CLI, "ingest", *paths, "--results", template])
    print_heading("Command", *SIZE_COLUMNS)
    restore = partial(restore_results, "ingested")
    for name, runs, arguments, options in (
        ("classify", guides, [], {}),
        ("modes", guides, [], {}),
        ("explain", guides, [12], {}),
        ("report", guides, [], {}),
        ("scale", cavities, [], {}),
        ("cluster", cavities, [], {"method": "mbc"}),
        ("cluster", cavities, [], {"method": "kmeans"}),
    ):
        title = f"`{name} --method {options['method']}`" if options else f"`{name}`"
        time_both_sizes(title, name, [([run, *arguments], options) for run in runs], restore)
    restore = partial(restore_results, "ingested-sweep")
    time_both_sizes("`study`", "study", [(sweep[: 3 * scale], {}) for scale in SCALES], restore)


def time_readers() -> None:
    """Time a first `classify` of each format."""
    print_heading("Format", *SIZE_COLUMNS)
    for title, write_files in formats.WRITERS.items():
        calls = [inputs.write_once(Path(f"formats/{title} x{scale}"), write_files, scale) for scale in SCALES]
        time_both_sizes(title, "classify", calls, delete_results)
    print_heading("Function, then `classify`", "Usual", "10×")
    for name in formats.SCRIPTS:
        script = f"import sys; sys.path[:] = {sys.path!r}; import formats; formats.SCRIPTS[{name!r}]"
        print_row(f"`{name}`", *(time_command([sys.executable, "-c", f"{script}({scale})"]) for scale in SCALES))


def time_growth() -> None:
    """Compare inputs that differ by a factor of about ten in their cells, or in their runs."""
    print_heading("Work", "Usual", "10×", "Time", "Memory")
    cubes = [[str(inputs.write_run(Path(f"cells-{count}"), 20, count, (4, 4, 4)))] for count in (20, 43)]
    sweeps = [[str(inputs.write_prefixed_runs(Path(f"prefixes-{count}"), count))] for count in (10, 100)]
    for title, name, paths in (
        ("20³ and 43³ cells", "classify", cubes),
        ("10 and 100 prefixes with logs in one directory", "ingest", sweeps),
        ("3 and 30 runs of 100 files", "classify", map(write_sweep, (3, 30))),
    ):
        usual, large = compare_commands(*([*CLI, name, *arguments] for arguments in paths), prepare=delete_results)
        print_row(f"`{name}`, {title}", usual, large, *format_growth(usual, large))


SECTIONS = {
    "ingest": time_ingest,
    "sweep": time_sweep,
    "commands": time_commands,
    "readers": time_readers,
    "growth": time_growth,
}

if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section]()
