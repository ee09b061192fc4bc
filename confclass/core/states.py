"""The measurements of each state, and the bands that the states form."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from msgspec import Struct

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Vector
from confclass.core.table import Columns, Table, compute_group_means

type StateKey = tuple[str, int, int]  # (parity, k, band)

UNKNOWN_VALUES = {"peak_index": -1, "participation_ratio": np.nan, "quality_factor": np.nan}
_OMITTED: Any = None
SINGLE_FREQUENCY_TOLERANCE = 1e-3  # Relative. By default, MPB's `find-k` converges to 10⁻⁴ of k.


def split_rows_by_k_point(parity: Array, k: Array) -> list[Array]:
    """Return the row indices of each (parity, k) pair. Both arguments have shape (state_count,) and are sorted."""
    is_boundary = (k[1:] != k[:-1]) | (parity[1:] != parity[:-1])
    return np.split(np.arange(len(k)), np.flatnonzero(is_boundary) + 1)


def is_single_frequency(freqs: Array) -> bool:
    """Return whether `freqs` (state_count,) are one frequency, as when each state was solved for its own k."""
    return bool(len(freqs) > 2 and np.ptp(freqs) < SINGLE_FREQUENCY_TOLERANCE * freqs.max())


class KPoint(Struct, frozen=True):
    """The solver's band structure at one parity and k-point."""

    parity: str
    k: int
    vector: Vector  # In the supercell's reciprocal basis, along x, y and z.
    freqs: Vector
    velocities: tuple[Vector, ...] = ()  # The Cartesian group velocity of each band in units of c, if logged.
    mirror_parities: dict[str, Vector] = {}  # Of each band about the planes y = 0 and z = 0, if logged.
    band_vectors: tuple[Vector, ...] = ()  # Replaces `vector` if each band has its own, as after `find-k`.
    cartesian_vectors: tuple[Vector, ...] = ()  # In units of 2π/a: one entry, or one per band.


@dataclass(frozen=True)
class States(Table):
    """One row per band and k-point. Ẽ and Ṽ are NaN for the zero density of a state at zero frequency."""

    parity: Array
    k: Array  # The index of the k-point, from 1.
    band: Array
    freq: Array  # The frequency, or the eigenvalue in the reader's unit.
    E_rel: Array  # Ẽ: the fraction of the energy inside the volume V_C.
    V_rel: Array  # Ṽ = mean W / max W: the mode volume as a fraction of the supercell.
    slab_share: Array  # The fraction of the energy inside the slab; 1 without a slab.
    # Ṽ of the electric density if `V_rel` is of a magnetic or total density; NaN for a state that has none.
    V_electric: Array | None = field(default=None, kw_only=True)
    # If omitted, each of the following is filled with its value in `UNKNOWN_VALUES`.
    peak_index: Array = field(default=_OMITTED, kw_only=True)  # Flat grid index of the electric density's maximum.
    participation_ratio: Array = field(default=_OMITTED, kw_only=True)  # (ΣW)² / (n ΣW²) over the n grid points.
    quality_factor: Array = field(default=_OMITTED, kw_only=True)  # As the solver gives it.

    def __post_init__(self) -> None:
        for name, value in UNKNOWN_VALUES.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(len(self.band), value))

    @property
    def defined(self) -> Array:
        """False for a state whose density is zero."""
        return ~np.isnan(self.V_rel)

    @property
    def levels(self) -> Array:
        """The sort key of the states: the frequencies, or the band numbers if those are unknown or all equal."""
        return self.band if np.isnan(self.freq).any() or is_single_frequency(self.freq) else self.freq

    def get_keys(self) -> list[StateKey]:
        """Return (parity, k, band) of each row."""
        return list(zip(self.parity.tolist(), self.k.tolist(), self.band.tolist(), strict=True))

    def split_by_k_point(self) -> list[Array]:
        """Return the row indices of each (parity, k) pair. The rows must be sorted."""
        return split_rows_by_k_point(self.parity, self.k)

    def sort_and_deduplicate(self) -> Self:
        """Return the rows sorted by parity, k and band, keeping the last of rows with equal keys."""
        order = np.lexsort((self.band, self.k, self.parity))
        keys = [column[order] for column in (self.parity, self.k, self.band)]
        is_last = np.ones(len(order), bool)
        is_last[:-1] = np.any([column[1:] != column[:-1] for column in keys], axis=0)
        return self.take(order[is_last])


@dataclass(frozen=True)
class Bands:
    """One row per band, sorted by parity and band number."""

    band_index: Array  # (state_count,): the row of each state's band.
    parity: Array
    band: Array
    freq: Array  # The frequency, averaged over the k-points.
    freq_min: Array  # The lowest frequency over the k-points.
    freq_max: Array  # The highest frequency over the k-points.
    E_rel: Array  # Ẽ: the fraction of the energy inside V_C, averaged over the k-points.
    V_rel: Array  # Ṽ = mean W / max W, as the geometric mean over the k-points.

    @classmethod
    def from_states(cls, states: States) -> Self:
        """Reduce `states` over the k-points."""
        parities, parity_index = np.unique(states.parity, return_inverse=True)
        codes, band_index = np.unique((parity_index.astype(np.int64) << 32) + states.band, return_inverse=True)
        freq_min, freq_max = np.full((2, len(codes)), np.nan)
        np.fmin.at(freq_min, band_index, states.freq)
        np.fmax.at(freq_max, band_index, states.freq)
        values = np.c_[states.freq, states.E_rel, np.log(states.V_rel)]
        freq, energy, log_volume = compute_group_means(values, band_index, len(codes)).T
        parity, band = parities[codes >> 32], codes & 0xFFFFFFFF
        return cls(band_index, parity, band, freq, freq_min, freq_max, energy, np.exp(log_volume))

    def __len__(self) -> int:
        return len(self.band)

    @property
    def defined(self) -> Array:
        """False for a band whose only state has a zero density."""
        return ~np.isnan(self.V_rel)

    def average_states(self, per_state: Array) -> Array:
        """Return the mean [band, ...] of `per_state` [state, ...] over each band's states, ignoring NaN."""
        return compute_group_means(per_state, self.band_index, len(self))

    def columns(self) -> Columns:
        """Return the output columns by name, as `Table.columns` does."""
        return {name: values for name, values in vars(self).items() if name != "band_index"}

    def find_row(self, band: int, parity: str | None) -> int:
        """Return the row of band number `band`. `parity` may be None if only one parity has that band."""
        rows = np.flatnonzero((self.band == band) & (parity is None or self.parity == parity))
        if len(rows) > 1:
            raise ConfclassError(f"band {band} exists for {' and '.join(self.parity[rows])}; choose with --parity")
        if not len(rows):
            available = f"{self.band.min()} to {self.band.max()} {' and '.join(sorted(set(self.parity)))}".strip()
            of_parity = f" of parity {parity}" if parity else ""
            raise ConfclassError(f"there is no band {band}{of_parity}; the run has bands {available}")
        return int(rows[0])
