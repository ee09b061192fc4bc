"""Structures on which a geometry detector is easily wrong: moiré patterns, walls, thin crystals and disorder."""
