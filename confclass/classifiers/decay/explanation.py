"""The classifier's evidence in a physicist's terms, for `explain` and the report."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from confclass.classifiers.decay.evidence import select_channels
from confclass.classifiers.decay.model import DecayAnalysis
from confclass.core.grid import Array
from confclass.core.run import Run

# The inputs of the model that a reader can check by eye. The others describe the supercell, or refine these.
DESCRIPTIONS = {
    "field_far_density": "density in its emptier half along that direction, over its mean (a free wave: over 0.4)",
    "field_min_density": "least density along that direction, over its mean",
    "field_min_local_dos": "local density of states where it is absent, on its emptier side in frequency (in a gap: 0)",
    "field_count_error": "number of lower states there, less the nearest whole number of bands (in a gap: 0)",
    "channel_far_density": "density far from the detected defects, over its mean (a free wave: about 1)",
    "channel_core_density": "density on those defects, over its mean",
    "channel_rebound": "rise of the density on the way out from them, over its mean (a tail: 0)",
    "channel_min_local_dos": "local density of states far from them, on its emptier side in frequency (in a gap: 0)",
    "channel_count_error": "number of lower states far from them, less the nearest whole number of bands (in a gap: 0)",
    "channel_max_distance": "periods from those defects to the farthest point",
    "participation": "fraction of the supercell that its envelope fills",
    "bandwidth": "width of its band over the k-points, in level spacings (a confined state: near 0)",
}
QUESTIONS = (
    "Is it confined in any direction?",
    "If so, is it confined in a second direction?",
    "If so, is it confined in a third direction?",
)


class Curve(NamedTuple):
    name: str
    c: int  # The class of a state whose density falls along it.
    radii: Array  # In periods.
    envelope: Array  # Over the density of a uniform state.


def iter_evidence(run: Run, analysis: DecayAnalysis, rows: Array) -> Iterator[tuple[str, str, Array]]:
    """Yield each question, an item of its evidence, and that item's values for the states `rows`.

    A question's answer comes first.
    """
    for c, evidence in enumerate(analysis.evidence):
        yield QUESTIONS[c], "probability that it is", analysis.answers[rows, c].round(4)
        has_defects = any(region.c > c for region in run.structure.regions)
        for name, description in DESCRIPTIONS.items():
            is_relevant = name.startswith("field") or (has_defects if name.startswith("channel") else c == 0)
            if is_relevant and not np.isnan(evidence[name]).all():
                yield QUESTIONS[c], description, evidence[name][rows].astype(float).round(4)


def iter_curves(run: Run, analysis: DecayAnalysis, rows: Array) -> Iterator[Curve]:
    """Yield the mean envelope of the states `rows` against the distance from the defects, in each class of channel.

    Without a detected defect, the distance counts from the peak, along the most confining direction.
    """
    structure, profiles = run.structure, analysis.profiles
    if profiles is None:
        return
    for c, next_class in zip(structure.allowed, structure.allowed[1:], strict=False):
        channels = [channel for channel in profiles.channels if channel.c == c]
        channel = channels[np.bincount(select_channels(channels, rows)).argmax()]
        name, is_filled = f"along the {structure.get_kind(c)}" if c else "through the bulk", channel.weights > 0
        yield Curve(
            name, next_class, channel.radii[is_filled], channel.values[rows].mean(axis=0, dtype=float)[is_filled]
        )
    if not structure.regions:
        direction = profiles.directions[analysis.ranking[rows[0], 0]]
        values = direction.values[rows].mean(axis=0, dtype=float)
        steps = np.arange(len(values) // 2 + 1)
        envelope = np.mean([values[(values.argmax() + sign * steps) % len(values)] for sign in (-1, 1)], axis=0)
        yield Curve("from its peak", structure.D, steps * direction.bin_width, envelope)
