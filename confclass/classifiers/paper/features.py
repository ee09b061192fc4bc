"""The feature space of the paper's methods: relative energy Ẽ and log relative mode volume Ṽ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confclass.core.grid import Array
from confclass.core.run import Run

MIN_FEATURE_RANGE = 1e-9  # A smaller range is rounding error, and is not normalised.


@dataclass(frozen=True)
class BandFeatures:
    """The features of the bands that have a density."""

    energy: Array  # Ẽ, shape (band_count,).
    log_volume: Array  # log10 Ṽ, shape (band_count,).
    N: float  # The linear size of the supercell, in cells.
    D: int  # The number of axes along which a state can be confined.

    @classmethod
    def from_run(cls, run: Run) -> BandFeatures:
        bands = run.bands
        return cls(bands.E_rel[bands.defined], np.log10(bands.V_rel[bands.defined]), run.structure.N, run.structure.D)

    def __len__(self) -> int:
        return len(self.energy)

    @cached_property
    def ranges(self) -> Array:
        """The divisors that normalise Ẽ and log10 Ṽ, shape (2,)."""
        ranges = np.ptp([self.energy, self.log_volume], axis=1) if len(self) else np.zeros(2)
        return np.where(ranges > MIN_FEATURE_RANGE, ranges, 1.0)

    @cached_property
    def points(self) -> Array:
        """The normalised features (ℰ, 𝒱), shape (band_count, 2)."""
        return np.asarray(np.c_[self.energy, self.log_volume].round(12) / self.ranges)

    @cached_property
    def distinct_count(self) -> int:
        """The number of distinct points, which bounds the number of clusters."""
        return len(np.unique(self.points, axis=0))
