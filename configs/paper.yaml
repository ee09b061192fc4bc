# MBC as Kozoň et al. publish it, with the two corrections of docs/method.md. It is for comparison only:
# on real output it mislabels most bands.
#   confclass cluster --config configs/paper.yaml
method: mbc
mbc:
  start: corner  # every curve starts at the top right corner
  reach: 0       # and is unbounded
