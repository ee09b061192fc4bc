"""MPB's density, field, medium and log files."""
