"""Input size limits, checked before memory is allocated. docs/inputs.md lists them."""

from confclass.core.errors import ConfclassError

MAX_GRID_POINTS = 2**30
MAX_FILES = 2_000_000
MAX_CELLS_PER_AXIS = 500
MAX_CELLS = 100_000
MAX_CONFIG_BYTES = 2**20
MAX_TEXT_BYTES = 2**28  # Applies to tables, path lists and logs.


def check_limit(count: int, limit: int, unit: str) -> None:
    """Raise ConfclassError if `count` exceeds `limit`. `unit` names what is counted, such as "grid points"."""
    if count > limit:
        raise ConfclassError(f"{count:,} {unit} is over the limit of {limit:,}")
