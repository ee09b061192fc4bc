"""Run a workflow, print its results, and convert errors to messages and exit codes."""

import os
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from confclass.core.errors import ConfclassError, format_error, replace_unprintable

if TYPE_CHECKING:
    from confclass.api.commands import Command
    from confclass.config import Settings

EXIT_INTERRUPTED = 130
FIRST_RANK_TIMEOUT_SECONDS = 15
MAIN_PROCESS_ID = os.getpid()  # A worker inherits the SIGINT handler until it installs its own.


def execute_command(command: Command, /, config: str | None, **flags: Any) -> None:
    """Run `command` with the options in `flags` and the file `config`, and exit with its code."""
    from confclass.config import load_settings
    from confclass.workflows.parallel import is_first_rank

    for key in ("defect", "host"):  # Each occurrence is one position, even if it has a single coordinate.
        if flags.get(key):
            flags[key] = [[position] for position in flags[key]]
    uses_mpi = flags.get("mpi")
    try:
        settings = load_settings(config, **{key: value for key, value in flags.items() if value != []})
        uses_mpi = settings.mpi
        signal.signal(signal.SIGINT, partial(_handle_interrupt, should_print=not uses_mpi or is_first_rank()))
        exit_code = _run_command(command, settings)
    except Exception as error:
        if uses_mpi and not is_first_rank():
            # The launcher ends all ranks when one exits, so a shared error is printed only by the first rank.
            time.sleep(FIRST_RANK_TIMEOUT_SECONDS)
        exit_code = _print_error(error)
    raise typer.Exit(exit_code)


def _handle_interrupt(*_: object, should_print: bool) -> None:
    """Exit immediately: stored results survive a kill, and a clean shutdown could wait for dead workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        if should_print and os.getpid() == MAIN_PROCESS_ID:
            os.write(sys.stderr.fileno(), b"interrupted; the same command resumes\n")
        if "multiprocessing" in sys.modules:
            for worker in sys.modules["multiprocessing"].active_children():
                worker.kill()
    finally:
        os._exit(EXIT_INTERRUPTED)


def _run_command(command: Command, settings: Settings) -> int:
    from confclass.cli.output import create_progress_printer, print_results
    from confclass.reporting.tables import filter_result
    from confclass.workflows.parallel import open_pool

    exit_code, results, request = 0, [], settings.to_request()
    with open_pool(settings.jobs, settings.mpi) as pool:
        if pool is None:  # An MPI rank that served as a worker.
            return 0
        for outcome in command(request, pool, create_progress_printer()):
            if isinstance(outcome, ConfclassError):
                exit_code = max(exit_code, _print_error(outcome))
            else:
                results.append(filter_result(outcome, request.display))
    try:
        print_results(results, settings.format)
    except BrokenPipeError, SystemExit:  # The reader, such as `head`, closed the pipe; Rich then raises SystemExit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return exit_code


def _print_error(error: Exception) -> int:
    with suppress(BrokenPipeError):
        print(replace_unprintable(f"error: {format_error(error)}"), file=sys.stderr)
    return error.exit_code if isinstance(error, ConfclassError) else 1
