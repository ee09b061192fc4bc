"""A seeded generator of labelled runs on coarse finite-difference grids, which trains the classifier."""
