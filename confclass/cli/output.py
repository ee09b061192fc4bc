"""Print results on standard output, and progress and notes on standard error."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Sequence

from confclass.core.errors import replace_unprintable
from confclass.core.result import Result, iter_json_chunks, write_csv

MAX_RUNS_WITH_ALL_TABLES = 3
# The other summaries start with the structure, for scripts. The terminal shows their findings first.
SUMMARIES_IN_DISPLAY_ORDER = ("ingest", "explain", "report", "study")


def create_progress_printer() -> Callable[[int, int], None]:
    """Return a callback that updates one line on a terminal, and prints a line every 15 s in a batch log."""
    is_terminal = sys.stderr.isatty()
    next_time, has_printed = time.monotonic() + (0.5 if is_terminal else 2), False

    def print_progress(done_count: int, total_count: int) -> None:
        nonlocal next_time, has_printed
        if time.monotonic() >= next_time or (has_printed and done_count == total_count):
            line = f"read {done_count} of {total_count} states ({done_count / total_count:.0%})"
            print(line, end="\r" if is_terminal and done_count < total_count else "\n", file=sys.stderr, flush=True)
            next_time, has_printed = time.monotonic() + (0.1 if is_terminal else 15), True

    return print_progress


def print_results(results: Sequence[Result], output_format: str) -> None:
    """Print `results` as `table`, `csv` or `json`. The notes come last, so that a long table does not hide them."""
    try:
        if output_format == "table":
            _print_tables(results)
        else:
            _print_messages((result.run, line) for result in results for line in _order_summary(result))
            if output_format == "csv":
                write_csv(sys.stdout, results)
            else:
                sys.stdout.writelines(chunk.decode() for chunk in iter_json_chunks(results))
                print()
        sys.stdout.flush()
    finally:
        _print_messages((result.run, f"note: {note}") for result in results for note in result.notes)


def _print_tables(results: Sequence[Result]) -> None:
    from rich.console import Console

    from confclass.cli.tables import iter_tables

    # Off a terminal, Rich would truncate to 80 columns. It would also read brackets and colons in names as markup.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 100_000
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    wrapper = textwrap.TextWrapper(width, "  ", "      ", break_long_words=False, break_on_hyphens=False)
    for result in results:
        with console.capture() as capture:
            console.print(replace_unprintable(result.run), style="bold", soft_wrap=True)
            for line in _order_summary(result):
                console.print(wrapper.fill(replace_unprintable(line)), soft_wrap=True)
            for title, table in iter_tables(result, is_detailed=len(results) <= MAX_RUNS_WITH_ALL_TABLES):
                console.print(f"\n{replace_unprintable(title)}", soft_wrap=True)
                console.print(table)
        print(*map(str.rstrip, capture.get().splitlines()), sep="\n", end="\n\n")


def _order_summary(result: Result) -> list[str]:
    return result.summary if result.method in SUMMARIES_IN_DISPLAY_ORDER else result.summary[1:] + result.summary[:1]


def _print_messages(messages: Iterable[tuple[str, str]]) -> None:
    sys.stderr.writelines(replace_unprintable(f"{run_name}: {line}\n") for run_name, line in messages)
