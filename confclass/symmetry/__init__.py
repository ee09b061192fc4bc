"""Point groups, degenerate multiplets and irreducible representations."""
