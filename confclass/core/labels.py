"""The types that every classifier returns."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from confclass.core.columns import Column
from confclass.core.grid import Array
from confclass.core.table import Table

CONFIDENCE_THRESHOLD = 0.9  # A label is confident from this probability upwards.


def floor_confidence(confidence: ArrayLike) -> Array:
    """Round down to two decimals, so that an uncertain label never reads as confident."""
    return np.asarray(np.floor(100 * np.asarray(confidence) + 1e-6) / 100)


@dataclass(frozen=True)
class Labels(Table):
    """Each classifier adds its own columns, as the fields of a subclass."""

    c: Annotated[Array, Column("", "The class: the number of directions in which the state is confined")]
    kind: Annotated[Array, Column("", "`point`, `line`, `plane` or `extended`")]


@dataclass(frozen=True)
class Labelling[L: Labels]:
    states: L
    bands: L  # The labels of the states, reduced over the k-points.
    summary: list[str] = field(default_factory=list)  # The decisions, for a reader.
    details: dict[str, Any] = field(default_factory=dict)  # The same, for a program.
    notes: list[str] = field(default_factory=list)
