"""The results directory, in the current format and the earlier ones."""
