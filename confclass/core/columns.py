"""The unit and description of an output column, declared once on the table field that holds its values."""

from typing import NamedTuple, get_type_hints


class Column(NamedTuple):
    """Metadata of a field of a `Table`, as in `freq: Annotated[Array, Column("c/a", "The frequency")]`."""

    unit: str  # Empty for a dimensionless number, a flag or text.
    description: str  # Includes the formula of a derived quantity.


def get_column_specs(table_type: type) -> dict[str, Column]:
    """Return the `Column` of each annotated field of `table_type`, by field name and in field order."""
    return {
        name: metadata
        for name, hint in get_type_hints(table_type, include_extras=True).items()
        for metadata in getattr(hint, "__metadata__", ())
        if isinstance(metadata, Column)
    }
