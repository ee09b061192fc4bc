"""Tables whose columns are named attributes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np

from confclass.core.grid import Array

type Columns = dict[str, Array]


@dataclass(frozen=True)
class Table:
    """Each field is an array with one entry per row, or None for a column that does not apply."""

    # The name template and first index of each field of shape (row_count, n): ("p{}", 0) gives p0, p1, p2.
    NUMBERED: ClassVar[dict[str, tuple[str, int]]] = {}

    def __len__(self) -> int:
        return len(next(iter(self.get_arrays().values())))

    def get_arrays(self) -> Columns:
        """Return the fields that are not None, by name."""
        return {f.name: values for f in fields(self) if (values := getattr(self, f.name)) is not None}

    def columns(self) -> Columns:
        """Return the output columns by name, in field order, with each `NUMBERED` field split."""
        columns: Columns = {}
        for name, values in self.get_arrays().items():
            if name in self.NUMBERED:
                template, first_index = self.NUMBERED[name]
                columns |= {template.format(index): column for index, column in enumerate(values.T, first_index)}
            else:
                columns[name] = values
        return columns

    def take(self, rows: Array | slice) -> Self:
        """Return the table of `rows`: indices, a mask or a slice."""
        return type(self)(**{f.name: None for f in fields(self)} | {n: v[rows] for n, v in self.get_arrays().items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the rows of `parts`, which must have the same columns."""
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].get_arrays()})


def compute_group_means(values: Array, group_ids: Array, group_count: int) -> Array:
    """Return the mean [group, ...] of `values` [row, ...] by `group_ids` [row], ignoring NaN. An empty group is NaN."""
    is_defined = ~np.isnan(values)
    sums, counts = np.zeros((2, group_count, *values.shape[1:]))
    np.add.at(sums, group_ids, np.where(is_defined, values, 0))
    np.add.at(counts, group_ids, is_defined.astype(float))
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def find_max_score_indices(scores: Array, group_ids: Array) -> Array:
    """Return the index of the maximum of `scores` within each group, ordered by group ID.

    Both arguments have shape (row_count,). Ties take the lowest index.
    """
    order = np.lexsort((-scores, group_ids))
    return order[np.unique(group_ids[order], return_index=True)[1]]
