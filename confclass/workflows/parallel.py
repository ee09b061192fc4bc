"""Distribute work over the job's cores, or over MPI ranks."""

import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any, cast

from confclass.core.errors import ConfclassError, format_error

# The rank and size variables of Open MPI, MPICH and srun. sbatch alone sets no step size.
LAUNCHER_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
PENDING_TASKS_PER_WORKER = 8  # Bounds the memory of results that wait for an earlier one.
WORKER_KILLED = "a worker process was killed, probably for lack of memory; run again with fewer --jobs to resume"


def count_cores() -> int:
    """Return the number of cores that this job may use, by its CPU affinity and `SLURM_CPUS_PER_TASK`."""
    core_count, slurm_count = os.process_cpu_count() or 1, os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(core_count, int(slurm_count))) if slurm_count.isdecimal() else core_count


def call_or_get_error[T, R](function: Callable[[T], R], item: T) -> R | ConfclassError:
    """Return `function(item)` or its error, so that one failure does not end a batch.

    An unexpected exception becomes a `ConfclassError` whose message includes the traceback.
    """
    try:
        return function(item)
    except ConfclassError as error:
        return error
    except (OSError, MemoryError) as error:
        return ConfclassError(format_error(error))
    except Exception as error:
        return ConfclassError(f"internal error: {error!r}\n{traceback.format_exc().rstrip()}")


def raise_if_error[R](outcome: R | ConfclassError) -> R:
    """Return an `outcome` of `call_or_get_error`, or raise it if it is an error."""
    if isinstance(outcome, ConfclassError):
        raise outcome
    return outcome


def _can_fork_safely() -> bool:
    """Return whether this process would have a single thread at a fork, including those of native libraries."""
    if not os.path.isdir("/proc/self/task") or threading.active_count() > 1:
        return False
    native_count = len(os.listdir("/proc/self/task")) - 1
    if native_count == 0:
        return True
    from threadpoolctl import threadpool_info

    # OpenBLAS joins the threads of its own pool in a `pthread_atfork` handler.
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") == "pthreads"]
    return bool(native_count == sum(pool["num_threads"] - 1 for pool in pools if pool["internal_api"] == "openblas"))


def _initialize_worker(is_blas_limited: bool) -> None:
    from multiprocessing import parent_process

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if not is_blas_limited:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)


@contextmanager
def _hide_main_module() -> Iterator[None]:
    """Keep new workers from importing the user's script, which may have no `__main__` guard."""
    main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main_module


class Pool:
    """Applies functions on `size` workers. Local processes start only when there is heavy work.

    `Pool()` runs everything in the calling process. An `executor` replaces the local processes.
    """

    def __init__(self, size: int = 1, executor: Executor | None = None) -> None:
        self.size, self._is_local = size, executor is None
        self._executor: Any = executor

    @property
    def is_parallel(self) -> bool:
        """Whether tasks can run outside the calling process."""
        return self.size > 1 or not self._is_local

    def submit[T, R](self, function: Callable[[T], R], item: T) -> Future[R | ConfclassError]:
        """Start `call_or_get_error(function, item)` on a worker. Both arguments must be picklable."""
        if self._executor is None:
            self._executor = self._start_processes()
        future: Future[R | ConfclassError] = Future()
        try:
            with _hide_main_module():
                future = self._executor.submit(call_or_get_error, function, item)
        except BrokenExecutor as error:
            future.set_exception(error)
        return future

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T], is_heavy: bool) -> Iterator[R | ConfclassError]:
        """Yield `call_or_get_error(function, item)` for each of `items`, in order.

        Workers are started only if the work `is_heavy`, and then begin before the first result is requested. If one
        dies, only the item that kills it again fails.
        """
        if len(items) < 2 or (self._executor is None and not (is_heavy and self.is_parallel)):
            return (call_or_get_error(function, item) for item in items)
        tasks = ((item, self.submit(function, item)) for item in items)
        pending = deque(islice(tasks, PENDING_TASKS_PER_WORKER * self.size))

        def iter_results() -> Iterator[R | ConfclassError]:
            while pending:
                if isinstance(pending[0][1].exception(), BrokenExecutor):
                    self._discard_workers()
                    while pending:  # One at a time, to find the item that killed its worker.
                        item, future = pending.popleft()
                        is_lost = isinstance(future.exception(), BrokenExecutor)
                        yield self.get_result(self.submit(function, item) if is_lost else future)
                else:
                    yield pending.popleft()[1].result()
                pending.extend(islice(tasks, PENDING_TASKS_PER_WORKER * self.size - len(pending)))

        return iter_results()

    def get_result[R](self, future: Future[R | ConfclassError]) -> R | ConfclassError:
        """Wait for a `future` from `submit`. If its worker died, the result is an error and the pool restarts."""
        try:
            return future.result()
        except BrokenExecutor:
            self._discard_workers()
            return ConfclassError(WORKER_KILLED)

    def _discard_workers(self) -> None:
        if not self._is_local:
            raise ConfclassError(WORKER_KILLED)
        self.shut_down()

    def _start_processes(self) -> Executor:
        # Commands that need no workers skip the import of multiprocessing.
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        context: Any
        if _can_fork_safely():  # A fork from a process with threads can deadlock.
            context = get_context("fork")
        elif sys.platform == "linux":
            context = get_context("forkserver")
            context.set_forkserver_preload(["confclass.workflows.classify"])
        else:
            context = get_context("spawn")
        is_blas_limited = os.environ.get("OPENBLAS_NUM_THREADS") == "1"
        return ProcessPoolExecutor(self.size, context, _initialize_worker, (is_blas_limited,))

    def shut_down(self, kill: bool = False) -> None:
        """Cancel the pending tasks, and wait for the running ones or `kill` the local workers."""
        executor, self._executor = self._executor, None
        if executor and kill and self._is_local:
            executor.kill_workers()
        elif executor:
            executor.shutdown(cancel_futures=True)


def _get_launcher_rank_and_size() -> tuple[int, int]:
    for names in LAUNCHER_VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return int(os.environ.get("PMIX_RANK", "0")), 1


def is_first_rank() -> bool:
    """Return whether this process prints. It asks the launcher, because options are checked before MPI starts."""
    return _get_launcher_rank_and_size()[0] == 0


@contextmanager
def _manage_pool(pool: Pool) -> Iterator[Pool]:
    try:
        yield pool
    except KeyboardInterrupt:
        pool.shut_down(kill=True)  # The store is consistent after any kill.
        raise
    finally:
        pool.shut_down()


@contextmanager
def open_pool(jobs: int | None, mpi: bool) -> Iterator[Pool | None]:
    """Yield a pool of `jobs` local workers (default: `count_cores()`), or with `mpi` one of the other ranks.

    Under MPI, every rank but the first serves the pool until it closes, and then gets None.
    """
    if mpi:
        try:
            from mpi4py import MPI, futures
        except (ImportError, RuntimeError) as error:
            raise ConfclassError(
                '--mpi needs mpi4py and an MPI library: run `pip install ".[mpi]"` in the clone'
            ) from error
        if MPI.COMM_WORLD.size > 1:
            with (
                futures.MPICommExecutor(MPI.COMM_WORLD) as executor,
                _manage_pool(Pool(MPI.COMM_WORLD.size - 1, cast(Executor, executor))) as pool,
            ):
                yield pool if executor else None
            return
        rank, task_count = _get_launcher_rank_and_size()
        if task_count > 1 and rank == 0:
            raise ConfclassError(
                f"the launcher started {task_count} tasks, but MPI does not join them, so each would do the whole job; "
                "use `srun --mpi=pmix` or `--mpi=pmi2`, or the mpiexec of the library that mpi4py uses"
            )
        if task_count > 1:
            yield None
            return
    with _manage_pool(Pool(jobs or count_cores())) as pool:
        yield pool
