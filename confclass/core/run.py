"""A measured run: the input of every classifier."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
from msgspec import Struct

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Vector
from confclass.core.medium import Medium
from confclass.core.options import Corrections
from confclass.core.states import Bands, KPoint, States
from confclass.core.structure import Structure

# Maps rows of the states to chunks `(rows, envelopes[row, *envelope_shape])`, in any order.
type EnvelopeSource = Callable[[Array], Iterator[tuple[Array, Array]]]


class Units(Struct, frozen=True):
    """The units of a run's frequencies and lengths, as its reader or the user states them."""

    frequency: str = "c/a"
    length: str = "a"
    spectral_quantity: Literal["frequency", "energy"] = "frequency"
    frequency_scale: float = 1.0  # `freq * frequency_scale` is in units of c / `length`.


class StateFiles(Protocol):
    """Full-resolution data of a run's states, by row. It is available during ingest only."""

    @property
    def rows(self) -> Collection[int]:
        """The rows whose files are present and unchanged."""

    @property
    def has_fields(self) -> bool:
        """Whether the solver wrote vector fields for any state."""

    def read_density(self, row: int, electric: bool = False) -> Array | None:
        """Return the density [*grid.shape], or None if it cannot be read. It is valid until the next call.

        With `electric`, it is the electric density even if the run was ingested from another quantity.
        """

    def iter_fields(self, row: int, kinds: str = "hbed") -> Iterator[Any]:
        """Yield each `readers.base.VectorField` among `kinds` that the solver wrote for the state."""


@dataclass(frozen=True, repr=False)
class Run:
    """The structure of one supercell and the measurements of its states."""

    name: str
    structure: Structure
    states: States  # Sorted by parity, k and band.
    envelope_source: EnvelopeSource | None = None  # None for a table of Ẽ and Ṽ.
    spectrum: tuple[KPoint, ...] = ()
    load_full_medium: Callable[[], Medium | None] = lambda: None
    parameters: Mapping[str, str] = field(default_factory=dict)  # The solver's input parameters.
    path: str = ""  # The input directory.
    prefix: str = ""  # The prefix of the input file names.
    optical: bool = True  # The wave is light and the medium is the permittivity.
    units: Units = field(default_factory=Units)
    corrections: Corrections = field(default_factory=Corrections)
    field_measurements: Mapping[str, Array] = field(default_factory=dict)  # From `measurement.fields`.
    load_picture: Callable[[int], dict[str, Array]] = lambda row: {}  # From `measurement.pictures`; empty if none.
    reader: Any = None  # For a run in memory, its reader, if that can read the densities again.
    # Memoised functions of this run. It is pickled for workers, and not copied by `dataclasses.replace`.
    cache: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {len(self)} states in {len(self.bands)} bands, grid {self.structure.grid}>"

    @property
    def has_envelopes(self) -> bool:
        """False for a run that was read from a table of Ẽ and Ṽ."""
        return self.envelope_source is not None

    @property
    def emitter(self) -> Vector | None:
        """The Cartesian position of the emitter in the solver's length unit, if the user gave one."""
        return self.corrections.emitter

    @cached_property
    def bands(self) -> Bands:
        """The states reduced over the k-points."""
        return Bands.from_states(self.states)

    @cached_property
    def k_vectors(self) -> Array:
        """Bloch vectors [state, 3] in the supercell's reciprocal basis; NaN where unknown."""
        return self._gather_vectors(lambda point: point.band_vectors or (point.vector,))

    @cached_property
    def cartesian_k_vectors(self) -> Array:
        """Cartesian Bloch vectors [state, 3] in units of 2π/a; NaN where unknown.

        Where the reader gave none, they follow from the grid's lattice if k is zero along all axes outside the grid.
        """
        vectors, grid = self._gather_vectors(lambda point: point.cartesian_vectors), self.structure.grid
        if grid.lattice:
            axes = ["xyz".index(axis) for axis in grid.axes]
            rows = np.isnan(vectors[:, 0]) & ~np.delete(self.k_vectors, axes, axis=1).any(axis=1)
            vectors[rows] = self.k_vectors[rows][:, axes] @ np.linalg.pinv(grid.get_lattice_vectors()).T
        return vectors

    def _gather_vectors(self, get_vectors: Callable[[KPoint], tuple[Vector, ...]]) -> Array:
        """Return [state, 3] from `get_vectors`, which gives one vector per k-point, one per band, or none."""
        points = {(point.parity, point.k): point for point in self.spectrum}
        vectors = np.full((len(self), 3), np.nan)
        for rows in self.states.split_by_k_point():
            point = points.get((self.states.parity[rows[0]], self.states.k[rows[0]]))
            if point and get_vectors(point):
                band_vectors = np.array(get_vectors(point))
                vectors[rows] = band_vectors[np.minimum(self.states.band[rows], len(band_vectors)) - 1]
        return vectors

    def load_medium(self) -> Array | None:
        """Return the scalar medium [*grid.shape], or None if the run has no medium."""
        medium = self.load_full_medium()
        return None if medium is None else medium.scalar

    def check_has_envelopes(self) -> None:
        """Raise `ConfclassError` for a run that was read from a table, and so has no densities."""
        if not self.has_envelopes:
            raise ConfclassError(
                "the run is a table, and this method needs the densities; use `cluster --method mbc` or "
                "`--method kmeans`"
            )

    def iter_envelopes(self, rows: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """Yield chunks `(rows, envelopes)` that cover `rows` (default: all states), in any order.

        `envelopes[row, *envelope_shape]` is the fraction of the state's energy in each bin of a coarser grid.
        """
        self.check_has_envelopes()
        assert self.envelope_source
        return self.envelope_source(np.arange(len(self)) if rows is None else rows)
