"""Model-based clustering: each class is a curve of the scaling theory, and each band belongs to the nearest curve."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from confclass.classifiers.paper.features import BandFeatures
from confclass.core.grid import Array

MAX_ITERATIONS = 100
UNBOUNDED_CURVE_SAMPLES = np.r_[-30, np.linspace(-3, 3, 241), 30]  # log10 of the ratio of N.
BOUNDED_CURVE_SAMPLES = np.linspace(-1, 1, 5)  # In units of `reach`.


class Curve(NamedTuple):
    """The curve Ẽ ∝ N^(c−D), Ṽ ∝ N^−c through a centroid. The field names are those of the stored JSON."""

    c: int
    energy: float
    log_volume: float
    reach: float  # The half-length in log10 N; 0 means unbounded.

    def sample_points(self, D: int) -> Array:
        """Return points (Ẽ, log10 Ṽ) along the curve, shape (point_count, 2)."""
        log_ratio = self.reach * BOUNDED_CURVE_SAMPLES if self.reach else UNBOUNDED_CURVE_SAMPLES
        energy = np.minimum(self.energy * 10.0 ** (log_ratio * (self.c - D)), 1e3)
        return np.asarray(np.c_[energy, self.log_volume - self.c * log_ratio])


class CurveFit(NamedTuple):
    curves: list[Curve]
    distances: Array  # Shape (band_count, curve_count).
    iteration_count: int

    @property
    def c(self) -> Array:
        return np.array([curve.c for curve in self.curves])[self.distances.argmin(1)]


def fit_from_labels(features: BandFeatures, labels: Array, reach: float, penalties: Mapping[int, Array]) -> CurveFit:
    """Fit curves that start at the centroids of the class `labels`. A class that loses all members is dropped.

    Args:
        features: The bands.
        labels: The initial class of each band, shape (band_count,).
        reach: The half-length of each curve in log10 N; 0 means unbounded.
        penalties: The −log prior of each band, by class, or empty. It adds to the squared distance as in a Gaussian
            mixture.
    """
    curves = [_create_curve(features, labels == c, c, reach) for c in np.unique(labels).tolist()]
    return _refine_curves(features, curves, penalties, drop_empty=True)


def fit_from_corner(features: BandFeatures, classes: Sequence[int], reach: float) -> CurveFit:
    """Run the published algorithm: every curve starts at the top right corner, and none is dropped."""
    corner = float(features.energy.max()), float(features.log_volume.max())
    return _refine_curves(features, [Curve(c, *corner, reach) for c in classes], {}, drop_empty=False)


def compute_curve_distances(features: BandFeatures, curve: Curve) -> Array:
    """Return the distance from each band to the polyline of `curve` in normalised features, shape (band_count,)."""
    vertices = curve.sample_points(features.D) / features.ranges
    distances = np.full(len(features), np.inf)
    for start, segment in zip(vertices, np.diff(vertices, axis=0), strict=False):
        offsets = features.points - start
        fractions = np.clip(offsets @ segment / max(segment @ segment, 1e-30), 0, 1)
        np.minimum(distances, np.hypot(*(offsets - np.outer(fractions, segment)).T), out=distances)
    return distances


def _create_curve(features: BandFeatures, band_mask: Array, c: int, reach: float) -> Curve:
    return Curve(c, float(features.energy[band_mask].mean()), float(features.log_volume[band_mask].mean()), reach)


def _refine_curves(
    features: BandFeatures, curves: list[Curve], penalties: Mapping[int, Array], drop_empty: bool
) -> CurveFit:
    """Alternate between assigning bands and moving the curves to their centroids, until a partition repeats."""
    visited_partitions: set[bytes] = set()
    while True:
        distances = np.transpose([compute_curve_distances(features, curve) for curve in curves])
        if penalties:
            variance = max((distances.min(1) ** 2).mean(), 1e-12)
            distances = np.sqrt(distances**2 + 2 * variance * np.transpose([penalties[curve.c] for curve in curves]))
        fit = CurveFit(curves, distances, len(visited_partitions) + 1)
        labels = fit.c
        if labels.tobytes() in visited_partitions or fit.iteration_count == MAX_ITERATIONS:
            return fit
        visited_partitions.add(labels.tobytes())
        curves = [
            _create_curve(features, labels == curve.c, curve.c, curve.reach) if curve.c in labels else curve
            for curve in curves
            if curve.c in labels or not drop_empty
        ]
