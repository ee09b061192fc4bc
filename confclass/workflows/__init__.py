"""The commands: read, detect, measure, classify and tabulate."""
