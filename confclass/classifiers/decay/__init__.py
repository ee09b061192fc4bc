"""The decay model, which is behind `classify`."""
