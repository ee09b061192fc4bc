"""The parameters that vary in a study, and the order that they give its runs. No label depends on them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confclass.core.errors import UsageError, replace_unprintable
from confclass.core.grid import Array
from confclass.readers.base import make_natural_sort_key

BAND_COUNT_PATTERN = re.compile(r"(n|num)?[-_]?bands?", re.IGNORECASE)


@dataclass(frozen=True)
class Parameter:
    """A named parameter, with one value for each run; None where the run does not set it."""

    name: str
    values: tuple[float | str | None, ...]

    @classmethod
    def parse_texts(cls, name: str, texts: Sequence[str | None]) -> Parameter:
        """Return numeric values if all `texts` are finite numbers or fractions, and otherwise the texts."""
        with suppress(ValueError, ZeroDivisionError):
            return cls(name, tuple(None if text is None else _parse_number(text) for text in texts))
        return cls(name, tuple(texts))

    @cached_property
    def levels(self) -> list[float | str]:
        """The distinct values, in ascending or natural order."""
        values = {value for value in self.values if value is not None}
        return sorted(values, key=lambda value: make_natural_sort_key(value) if isinstance(value, str) else [value])

    @cached_property
    def positions(self) -> Array:
        """The coordinate of each run, shape (run_count,): its value, the rank of its text, or NaN."""
        ranks = {level: rank for rank, level in enumerate(self.levels)}
        return np.array([ranks[value] if isinstance(value, str) else value for value in self.values], float)

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.values)

    @property
    def is_band_count(self) -> bool:
        """Whether it sets the number of bands, which does not describe the structure."""
        return bool(BAND_COUNT_PATTERN.fullmatch(self.name))

    @property
    def non_numeric_levels(self) -> list[str]:
        """The values that are not numbers, if other values are."""
        texts = [str(level) for level in self.levels if not Parameter.parse_texts("", [str(level)]).is_numeric]
        return texts if len(texts) < len(self.levels) else []

    def select_runs(self, run_indices: Iterable[int]) -> Parameter:
        return Parameter(self.name, tuple(self.values[index] for index in run_indices))

    def is_function_of(self, keys: Sequence[Hashable]) -> bool:
        """Return whether runs with equal `keys` have equal values."""
        return len(set(zip(keys, self.values, strict=True))) == len(set(keys))

    def format_setting(self, run_index: int) -> str:
        """Return the value of one run as printable text, such as `R = 0.2`."""
        value = self.values[run_index]
        text = f"{value:g}" if isinstance(value, float) else value or "default"
        return replace_unprintable(f"{self.name} = {text}")


def _parse_number(text: str) -> float:
    """Parse a decimal number, or a Scheme fraction such as 1/3."""
    numerator, slash, denominator = text.partition("/")
    value = float(numerator) / float(denominator if slash else 1)
    if not np.isfinite(value):
        raise ValueError(f"{text} is not finite")
    return value


def find_varying_parameters(settings: Sequence[Mapping[str, str]]) -> list[Parameter]:
    """Return the parameters that differ between the `settings` of the runs, or that only some runs set."""
    names = dict.fromkeys(name for run_settings in settings for name in run_settings)
    parameters = (Parameter.parse_texts(name, [run_settings.get(name) for run_settings in settings]) for name in names)
    return [parameter for parameter in parameters if len(set(parameter.values)) > 1]


def merge_parameters(logged: Sequence[Mapping[str, str]], table: Sequence[Mapping[str, str]] | None) -> list[Parameter]:
    """Return the varying parameters of the logs or, if there is a `table`, its columns with blanks from the logs."""
    if table is None:
        return find_varying_parameters(logged)
    names = dict.fromkeys(name for row in table for name in row)
    merged = [{**log, **row} for log, row in zip(logged, table, strict=True)]
    return find_varying_parameters([{name: row[name] for name in names if name in row} for row in merged])


def get_parameter(varying: Mapping[str, Parameter], name: str, flag: str) -> Parameter:
    """Return the parameter `name`, which is the value of `flag`. Raise UsageError unless it is one of `varying`."""
    if name not in varying:
        hint = f"those that do are {', '.join(varying)}" if varying else "none does; give them with --parameters"
        raise UsageError(f"{flag} {name}: no parameter of that name varies between these runs; {hint}")
    return varying[name]


def choose_axes(parameters: Sequence[Parameter], measured: Sequence[Parameter], by: Sequence[str]) -> list[Parameter]:
    """Return the parameters named in `by`, then as many more as distinguish the runs, with `measured` ones last."""
    by_name = {parameter.name: parameter for parameter in [*measured, *parameters] if len(parameter.levels) > 1}
    axes = [get_parameter(by_name, name, "--by") for name in dict.fromkeys(by)]
    if len(by) > 2:
        raise UsageError(f"--by takes one parameter, or two for a map, but has {len(by)}")
    candidates = [parameter for parameter in parameters if not parameter.is_band_count]
    candidates.sort(key=lambda parameter: (not parameter.is_numeric, -len(parameter.levels)))
    for candidate in [*candidates, *measured]:
        is_new = candidate.name not in [axis.name for axis in axes]
        if is_new and len(candidate.levels) > 1 and not _is_dependent(candidate, axes):
            axes.append(candidate)
    return axes


def _is_dependent(parameter: Parameter, axes: Sequence[Parameter]) -> bool:
    """Return whether `parameter` is determined by `axes`, as Ny may be by Nx.

    If no value repeats, as in a random design, any parameter is a function of any other. It must then be monotonic too.
    """
    if not axes or not parameter.is_function_of(list(zip(*(axis.values for axis in axes), strict=True))):
        return False
    increments = [np.diff(parameter.positions[np.argsort(axis.positions)]) for axis in axes]
    is_monotonic = any(not (steps < 0).any() or not (steps > 0).any() for steps in increments)
    return len(parameter.levels) < len(parameter.values) or is_monotonic


def group_by_key[T](items: Iterable[T], keys: Iterable[Hashable]) -> list[list[T]]:
    """Return the `items` with equal `keys` as lists, in order of first occurrence."""
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return list(groups.values())


def find_sweeps(axes: Sequence[Parameter], swept: Parameter, variant_ids: Array | None = None) -> list[list[int]]:
    """Return the indices of each set of runs that differ only in the axis `swept`, in ascending order of it.

    Runs with different `variant_ids` are in different sets.
    """
    others = [axis for axis in axes if axis != swept]
    order = np.lexsort([axis.positions for axis in [swept, *others]]).tolist()
    indices = [index for index in order if swept.values[index] is not None]
    constants = [axis.values for axis in others] + ([] if variant_ids is None else [variant_ids.tolist()])
    return group_by_key(indices, [tuple(values[index] for values in constants) for index in indices])
