"""The keyword arguments that several commands share. Each is the config key of the same name (docs/config.md)."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, get_args

from numpy.typing import ArrayLike

from confclass.core.run import Run

type PathLike = str | os.PathLike[str]
type RunLike = PathLike | Run
type Runs = RunLike | Sequence[RunLike]
type Numbers = ArrayLike  # Such as 3, (3, 3, 3) or "3,3,3".
type Words = str | Sequence[str]
type Bounds = str | Sequence[float | None]
type Section = Mapping[str, Any]


class RunKeywords(TypedDict, total=False):
    """Of every command: how a run is ingested, and where its results are stored."""

    cells: Numbers | None
    dimensions: int | None
    defect: Numbers | None
    host: Numbers | None
    emitter: Numbers | None
    vc_centre: Numbers | None
    vc_size: Numbers | None
    density: str | None
    arrays: Section | None
    skip_bad: bool | None
    fresh: bool | None
    jobs: int | None
    mpi: bool | None
    results: PathLike | None
    config: PathLike | None


class SweepKeywords(RunKeywords, total=False):
    """Also the parameters of k-means and MBC."""

    geometry: bool | None
    priors: str | None
    fuzziness: float | None
    seed: int | None
    kmeans: Section | None
    mbc: Section | None


class ClusterKeywords(SweepKeywords, total=False):
    """Also the choice of the classes and of K."""

    c: Numbers | None
    k: int | str | None
    reference: RunLike | None
    matching: str | None


def expand_keywords[F: Callable[..., Any]](command: F) -> F:
    """List the shared keyword arguments of `command` by name in `help()` and `inspect.signature`.

    Its last parameter is `**shared: Unpack[...]`, which type checkers and editors expand in the same way (PEP 692).
    """
    signature = inspect.signature(command)
    *parameters, shared = signature.parameters.values()
    for name, annotation in get_args(shared.annotation)[0].__annotations__.items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__doc__ = f"{command.__doc__}\ndocs/config.md describes the other keyword arguments.\n"
    return command
