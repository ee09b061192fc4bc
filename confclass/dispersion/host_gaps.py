"""Band gaps of the perfect host crystal, from its band structure."""

from collections.abc import Iterable, Sequence

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.states import KPoint
from confclass.symmetry.representations import get_polarisation

type HostGaps = dict[str, list[tuple[float, float]]]  # Lower and upper frequency of each gap, by parity.

MIN_RELATIVE_GAP = 0.005  # A narrower gap is a degeneracy that the grid has split.


def find_host_gaps(points: Sequence[KPoint], parities: Iterable[str], path: str) -> HostGaps:
    """Return the frequency ranges that no band of the host enters at any of its k-points.

    Args:
        points: The band structure of the perfect crystal.
        parities: The parities of the supercell's states; duplicates are ignored.
        path: The value of `--bulk-log`, for the error message.

    Raises:
        ConfclassError: `points` has none of `parities`.
    """
    gaps, parities = {}, sorted(set(map(str, parities)))
    for parity in parities:
        if rows := [point.freqs for point in points if point.parity in (parity, get_polarisation(parity))]:
            band_count = min(map(len, rows))
            freqs = np.array([row[:band_count] for row in rows])
            limits = zip(freqs.max(0)[:-1].tolist(), freqs.min(0)[1:].tolist(), strict=True)
            gaps[parity] = [(low, high) for low, high in limits if high > low * (1 + MIN_RELATIVE_GAP)]
    if not gaps:
        expected = " or ".join(f"`{parity}freqs:`" for parity in parities)
        raise ConfclassError(f"--bulk-log {path} has no {expected} lines. Pass the log of a run of the same parity.")
    return gaps
