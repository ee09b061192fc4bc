# Every option at its default; docs/config.md describes them. Flags override this file. Paths are relative to it.

# Inputs, outputs and processes
inputs: []         # files, directories, globs or path lists, for ingest and classify
runs: []           # runs, for the other commands; empty means all ingested runs
results:           # $CONFCLASS_RESULTS, or else ./confclass-results
format: table      # or csv, json
jobs:              # the available cores
mpi: false

# Reading
skip_bad: false    # skip invalid files
fresh: false       # read every file again
density:           # dpwr, tot.rpwr, bpwr, hpwr, e, d, h or b; by default the kind with the most states
arrays:            # for other solvers; see arrays.yaml

# The structure; these are stored with the run
cells:             # such as 3,3,3; by default detected from epsilon
dimensions:        # of a table, if `cells` is one number
defect:            # such as 0,0,0, in cells from the origin; or a list of positions
host:              # a position inside a host, in cells; or a list of positions
emitter:           # the emitter's Cartesian position
vc_centre:         # by default the defect of lowest dimension
vc_size:           # in cells; by default 1

# Rows and derived columns
per_state: false   # classify: one row per band and k-point
kind: []           # show only these of point, line, plane and extended
freq:              # show only this range, such as 0.25:0.3
parity:            # the polarisation, if a run has several
a:                 # the solver's length unit, such as 420nm
quality_factor:    # Q for the Purcell factor of states whose solver gives none
group_index:       # the centre of the slow-light window
accuracy: 1e-3     # the target relative error of a frequency

# report
bands: []          # the bands to draw; by default the fundamental cavity mode, or the guided modes in the gap
mode: []           # the modes to draw
field:             # the signed field component to draw, such as Hz
bulk_log:          # MPB's log of the perfect crystal
figures: png, pdf, svg

# study
by: []             # the parameters that order the runs; by default those that vary
parameters:        # a table with a `run` column; by default the `command-line param:` lines of MPB's logs
ensemble:          # the parameter that numbers the realisations
bins:              # the number of frequency bins of an ensemble
reports: false     # also write each run's report

# scale, cluster and cvi-sweep
method:            # cluster: mbc (default), kmeans or decay. cvi-sweep: kmeans (default) or mbc
c: auto            # or 0,2,3, or scale, or cvi
k: auto            # or a number of clusters
max_k: 25          # of cvi-sweep
geometry: true
priors: decay      # or theory, which makes MBC and k-means independent of classify
fuzziness: 2       # the exponent m of fuzzy membership
reference:         # the run to scale against; by default the smallest of the same structure
matching: pattern  # or frequency
seed: 0

mbc:
  start: decay     # or kmeans, or corner
  reach: 0.05      # half the length of each curve, in log10 N; 0 means unbounded
  prior: 1         # the weight of the priors; with 0, only the curves determine the labels

kmeans:
  restarts: 10
  # The single-cluster test. There is one cluster if both spreads, in decades, are below their floors ...
  energy_floor: 0.3
  volume_floor: 0.8
  one_below: 0.4       # ... or if the best split in two has a silhouette below this.
  several_above: 0.5   # There are several if it is above this.
  inertia_ratio: 1.5   # In between, there are several if the split reduces the inertia by this factor.
  # The vote
  index: calinski_harabasz  # or db_star, silhouette, dunn, elbow
  max_k: 8
  seeds: 20
  vote_restarts: 3
  rounds: 5
  lead: 2
  # Merging
  merge: true
  dip_p: 0.05
  gap: 1           # in standard deviations of the larger cluster
  neighbours: 5
  radius: 3        # of DBSCAN, in units of the median distance to the farthest of the neighbours
