"""MPB's geometric objects, with their centres kept as numbers so that a geometry can be translated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

INFINITE = 100.0  # Longer than every supercell of the set.

type Material = float | str  # A scalar epsilon, or a Scheme expression.


@dataclass(frozen=True)
class Shape:
    """`center` is in MPB's lattice basis, whose vectors have unit length."""

    object_type: str
    center: tuple[float, ...]
    properties: str
    material: Material

    def translate(self, offset: np.ndarray, size: Sequence[float]) -> Shape:
        """Return a copy moved by `offset`, with its centre wrapped into a supercell of `size`."""
        center = np.add(self.center, offset)
        wrapped = [
            (x + length / 2) % length - length / 2 if length else x for x, length in zip(center, size, strict=True)
        ]
        return replace(self, center=tuple(wrapped))

    def format_scheme(self) -> str:
        material = self.material if isinstance(self.material, str) else f"(make dielectric (epsilon {self.material}))"
        return (
            f"(make {self.object_type} (center {format_vector(self.center)}) {self.properties} (material {material}))"
        )


def format_vector(vector: Sequence[float]) -> str:
    return " ".join(f"{value:.6f}" for value in vector)


def make_block(center: Sequence[float], size: Sequence[float], material: Material) -> Shape:
    return Shape("block", tuple(center), f"(size {format_vector(size)})", material)


def make_layer(start: float, thickness: float, material: Material, axis: int = 0) -> Shape:
    """Return a layer from `start` to `start + thickness` along `axis`, unbounded along the other axes."""
    is_normal = np.arange(3) == axis
    return make_block(is_normal * (start + thickness / 2), np.where(is_normal, thickness, INFINITE), material)


def make_cylinder(
    center: Sequence[float], radius: float, material: Material, height: float = INFINITE, axis: int = 2
) -> Shape:
    properties = f"(radius {radius:.6f}) (height {height}) (axis {format_vector(np.eye(3)[axis])})"
    return Shape("cylinder", tuple(center), properties, material)


def make_rod(x: float, y: float, radius: float, material: Material) -> Shape:
    return make_cylinder((x, y, 0), radius, material)


def make_sphere(center: Sequence[float], radius: float, material: Material) -> Shape:
    return Shape("sphere", tuple(center), f"(radius {radius:.6f})", material)


def make_uniaxial_material(ordinary_epsilon: float, extraordinary_epsilon: float, director: Sequence[float]) -> str:
    """Return a uniaxial dielectric whose optic axis is the unit vector `director`."""
    tensor = ordinary_epsilon * np.eye(3) + (extraordinary_epsilon - ordinary_epsilon) * np.outer(director, director)
    return (
        f"(make dielectric-anisotropic (epsilon-diag {format_vector(np.diag(tensor))})"
        f" (epsilon-offdiag {format_vector(tensor[np.triu_indices(3, 1)])}))"
    )
