"""The flags. Each is None unless given, and stays text: `confclass.config` validates flags and configs together."""

from typing import Annotated, Any

from typer import Argument, Option


def define_flag(flag: str, metavar: str | None, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, show_default=False)


# fmt: off
Paths = Annotated[list[str] | None, Argument(
    metavar="PATH", help="Files, directories, quoted globs, or files that list paths.", show_default=False)]
Runs = Annotated[list[str] | None, Argument(
    metavar="RUN", help="Names or directories of runs. Default: all ingested runs.", show_default=False)]
Defect = Annotated[list[str] | None, define_flag(
    "--defect", "X,Y,Z", "The position of a defect, in cells from the origin. Repeatable.")]
Host = Annotated[list[str] | None, define_flag(
    "--host", "X,Y,Z", "A position inside a host, in cells from the origin. Repeatable.")]
Config = Annotated[str | None, define_flag("--config", "FILE", "A YAML file of options. Flags override it.")]
Results = Annotated[str | None, define_flag(
    "--results", "DIR", "The results directory. Default: $CONFCLASS_RESULTS or ./confclass-results.")]
Format = Annotated[str | None, define_flag(
    "--format", "table|csv|json", "With csv or json, standard output has only the data.")]
Jobs = Annotated[str | None, define_flag(
    "--jobs", "N", "The number of worker processes. Default: the available cores.")]
Cells = Annotated[str | None, define_flag(
    "--cells", "3,3,3", "The number of cells along each axis, or one number for all.")]
Dimensions = Annotated[str | None, define_flag(
    "--dimensions", "D", "The number of axes of a table, if --cells is one number.")]
Emitter = Annotated[str | None, define_flag(
    "--emitter", "X,Y,Z", "The emitter's Cartesian position, in the solver's length unit.")]
VcCentre = Annotated[str | None, define_flag(
    "--vc-centre", "X,Y,Z", "The centre of V_C, in which E_rel is measured. Default: the smallest defect.")]
VcSize = Annotated[str | None, define_flag(
    "--vc-size", "CELLS", "The size of V_C, for all axes or for each. Default: 1.")]
Density = Annotated[str | None, define_flag(
    "--density", "KIND", "Which of MPB's files to read: dpwr, bpwr, e, d, h, ...")]
Kind = Annotated[str | None, define_flag("--kind", "point,line", "Show only these of point, line, plane and extended.")]
Freq = Annotated[str | None, define_flag("--freq", "LOW:HIGH", "Show only this frequency range.")]
A = Annotated[str | None, define_flag("--a", "420nm", "The solver's length unit. It adds columns in physical units.")]
QualityFactor = Annotated[str | None, define_flag(
    "--quality-factor", "Q", "Q for the Purcell factor of states whose solver gives none.")]
GroupIndex = Annotated[str | None, define_flag(
    "--group-index", "N", "The centre of the slow-light window. Default: the flattest segment above 10.")]
Reference = Annotated[str | None, define_flag(
    "--reference", "RUN", "The smaller run to scale against. Default: the smallest.")]
Matching = Annotated[str | None, define_flag(
    "--matching", "pattern|frequency", "How bands are matched between sizes. Default: pattern.")]
ClusterMethod = Annotated[str | None, define_flag("--method", "mbc|kmeans|decay", "Default: mbc.")]
SweepMethod = Annotated[str | None, define_flag(
    "--method", "kmeans|mbc", "Vary K (the default), or the set of classes.")]
C = Annotated[str | None, define_flag(
    "--c", "0,2,3|auto|scale|cvi", "The classes. Default: those that the geometry allows.")]
K = Annotated[str | None, define_flag("--k", "K|auto", "The number of clusters of k-means. Default: auto.")]
MaxK = Annotated[str | None, define_flag("--max-k", "K", "The largest K. Default: 25.")]
Priors = Annotated[str | None, define_flag(
    "--priors", "decay|theory", "With theory, the result is independent of classify.")]
Seed = Annotated[str | None, define_flag("--seed", "N", "The seed of k-means. Default: 0.")]
Parity = Annotated[str | None, define_flag("--parity", "te|tm|...", "The polarisation, if the run has several.")]
Bands = Annotated[str | None, define_flag("--bands", "25,48-50", "The bands whose density and decay are drawn.")]
Mode = Annotated[str | None, define_flag("--mode", "3,4", "The modes to draw, numbered as by `confclass modes`.")]
Field = Annotated[str | None, define_flag("--field", "Hz", "The signed field component to draw, such as Ez or Hz.")]
BulkLog = Annotated[str | None, define_flag(
    "--bulk-log", "FILE", "MPB's log of the perfect crystal, to shade its gaps.")]
Figures = Annotated[str | None, define_flag(
    "--figures", "png,pdf,svg", "The file types of the figures. Default: all three.")]
By = Annotated[str | None, define_flag(
    "--by", "R,ratio", "The study's parameter, or two for a map. Default: those that vary.")]
Parameters = Annotated[str | None, define_flag(
    "--parameters", "TABLE.csv", "A `run` column and one per parameter. Default: from MPB's logs.")]
Accuracy = Annotated[str | None, define_flag(
    "--accuracy", "FRACTION", "The target relative error of a frequency. Default: 0.001.")]
Ensemble = Annotated[str | None, define_flag(
    "--ensemble", "NAME", "Runs that differ only in this parameter are realisations of one ensemble.")]
Bins = Annotated[str | None, define_flag("--bins", "N", "The number of frequency bins of an ensemble.")]
Mpi = Annotated[bool | None, define_flag(
    "--mpi/--no-mpi", None, "Distribute the work over the ranks of mpiexec or srun.")]
SkipBad = Annotated[bool | None, define_flag("--skip-bad/--no-skip-bad", None, "Skip invalid files, and record them.")]
Fresh = Annotated[bool | None, define_flag(
    "--fresh/--no-fresh", None, "Discard the stored states, and read every file again.")]
PerState = Annotated[bool | None, define_flag("--per-state/--per-band", None, "One row per band and k-point.")]
Geometry = Annotated[bool | None, define_flag(
    "--geometry/--no-geometry", None, "Without geometry, use only E, V, N and D.")]
Reports = Annotated[bool | None, define_flag("--reports/--no-reports", None, "Also write each run's report.")]
