"""One module for each solver's format, and `discover`, which turns a user's paths into runs."""
