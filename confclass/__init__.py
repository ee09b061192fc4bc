"""Classify the states of a supercell as point-confined, guided or extended. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from confclass.core.errors import ConfclassError, RunsFailed, UsageError
from confclass.version import __version__

if TYPE_CHECKING:
    from confclass.api.arrays import from_arrays, from_legume, from_sites
    from confclass.api.commands import classify, cluster, cvi_sweep, explain, ingest, modes, report, scale, study
    from confclass.api.plots import plot_bands, plot_field, plot_structure
    from confclass.core.result import Result
    from confclass.core.run import Run

__all__ = [
    "ConfclassError",
    "Result",
    "Run",
    "RunsFailed",
    "UsageError",
    "__version__",
    "classify",
    "cluster",
    "cvi_sweep",
    "explain",
    "from_arrays",
    "from_legume",
    "from_sites",
    "ingest",
    "modes",
    "plot_bands",
    "plot_field",
    "plot_structure",
    "report",
    "scale",
    "study",
]
_API_MODULES = ("confclass.api.commands", "confclass.api.arrays", "confclass.api.plots")


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that `confclass --help` does not load NumPy."""
    if name in __all__:
        for module in map(import_module, _API_MODULES):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'confclass' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
