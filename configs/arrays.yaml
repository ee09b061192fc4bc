# Densities from any solver: one HDF5 file for each state, numbered in the order of the file names.
#   confclass classify examples/arrays --config configs/arrays.yaml
arrays:
  dataset: density
  frequency_dataset: frequency
  medium: medium.h5  # Epsilon, a potential or a mass density. Without one, give `cells`.
  size: 7, 7         # The lengths of the supercell, for mode volumes.
