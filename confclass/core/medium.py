"""The material distribution of a supercell."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from confclass.core.grid import Array

RELATIVE_TOLERANCE = 1e-5  # Of the largest scalar value; above the rounding error of single precision.


@dataclass(frozen=True)
class Medium:
    """Real material arrays on a run's grid, in the grid's axis order.

    Attributes:
        scalar: Shape (*grid). The isotropic permittivity, or the potential of a wave that is not light.
        extra_channels: Shape (channel_count, *grid): μ and the anisotropic tensor components. None if there are none.
        channel_names: The name of each extra channel, such as "mu" or "epsilon.xy.i".
        permeability: Shape (*grid). The isotropic relative μ; None where it is 1 everywhere.
    """

    scalar: Array
    extra_channels: Array | None = None
    channel_names: tuple[str, ...] = ()
    permeability: Array | None = None

    @property
    def index_squared(self) -> Array:
        """n² = εμ, with shape (*grid)."""
        return self.scalar if self.permeability is None else self.scalar * self.permeability

    @classmethod
    def from_components(
        cls, scalar: Array, components: Iterable[tuple[str, Array]] = (), permeability: Array | None = None
    ) -> Self:
        """Build a medium with one channel for each component that is not isotropic inside a material.

        Subpixel smoothing makes isotropic materials anisotropic at their interfaces, so real components are compared
        only at interior points. Smoothing creates no imaginary part, so those are compared everywhere.

        Args:
            scalar: Shape (*grid). The isotropic permittivity.
            components: Pairs of a name, "epsilon.ab" or "mu.ab" with ".i" appended for an imaginary part, and the
                tensor component with shape (*grid). A channel holds its deviation from the isotropic tensor.
            permeability: Shape (*grid). The isotropic relative μ, which is a channel unless it is uniform.
        """
        if permeability is not None and np.abs(permeability - 1).max() <= RELATIVE_TOLERANCE:
            permeability = None
        channels = {}
        if permeability is not None and np.ptp(permeability) > RELATIVE_TOLERANCE * np.abs(permeability).max():
            channels["mu"] = permeability
        materials = [scalar, *channels.values()]
        get_interior = cache(lambda: np.all(list(map(find_interior_points, materials)), axis=0))
        isotropic_values = {"epsilon": scalar, "mu": 1.0 if permeability is None else permeability}
        tolerances = {name: RELATIVE_TOLERANCE * np.abs(values).max() for name, values in isotropic_values.items()}
        for name, values in components:
            tensor, axes, *imaginary_suffix = name.split(".")
            deviation = values - isotropic_values[tensor] if axes[0] == axes[1] else values
            is_anisotropic = np.abs(deviation) > tolerances[tensor]
            if is_anisotropic.any() and (imaginary_suffix or (is_anisotropic & get_interior()).any()):
                channels[name] = deviation
        return cls(scalar, np.array(list(channels.values())) if channels else None, tuple(channels), permeability)


def find_interior_points(values: Array) -> Array:
    """Return a mask of the points at which the periodic array `values` equals both neighbours along every axis."""
    tolerance = RELATIVE_TOLERANCE * np.abs(values).max()
    is_interior = np.ones(values.shape, bool)
    for axis in range(values.ndim):
        equals_previous = np.abs(values - np.roll(values, 1, axis)) <= tolerance
        is_interior &= equals_previous & np.roll(equals_previous, -1, axis)
    return is_interior
