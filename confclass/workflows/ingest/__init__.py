"""The first three steps: read the inputs of a run, detect its structure and measure its states."""
