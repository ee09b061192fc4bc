"""The commands. Each imports its workflow when it runs, so that it loads only the libraries that it needs."""

from typing import Annotated

import typer

from confclass.cli import options as flag
from confclass.cli.execution import execute_command
from confclass.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"confclass {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Classify the states of a supercell as point-confined, guided or extended.

    \b
    Example:
      confclass classify run_N3
      confclass report
    """


@app.command()
def classify(
    inputs: flag.Paths = None,
    per_state: flag.PerState = None,
    kind: flag.Kind = None,
    freq: flag.Freq = None,
    a: flag.A = None,
    quality_factor: flag.QualityFactor = None,
    cells: flag.Cells = None,
    dimensions: flag.Dimensions = None,
    defect: flag.Defect = None,
    host: flag.Host = None,
    emitter: flag.Emitter = None,
    vc_centre: flag.VcCentre = None,
    vc_size: flag.VcSize = None,
    density: flag.Density = None,
    skip_bad: flag.SkipBad = None,
    fresh: flag.Fresh = None,
    reference: flag.Reference = None,
    jobs: flag.Jobs = None,
    mpi: flag.Mpi = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Label every band, with a confidence. Start here.

    It ingests each PATH, and classifies each state by how its density decays. With no PATH, it labels all ingested
    runs.

    \b
    Example:
      confclass classify run_N3
      confclass classify "sweep/R*" --format csv > labels.csv
    """
    flags = locals()
    from confclass.workflows.classify import classify_inputs

    execute_command(classify_inputs, **flags)


@app.command()
def modes(
    runs: flag.Runs = None,
    kind: flag.Kind = None,
    freq: flag.Freq = None,
    a: flag.A = None,
    group_index: flag.GroupIndex = None,
    jobs: flag.Jobs = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Track each mode along the k-path, and find where it is guided.

    A mode keeps its number through crossings. There is one row per k-range over which its kind is constant.

    \b
    Example:
      confclass modes w1 --kind line --a 420nm
    """
    flags = locals()
    from confclass.workflows.modes import track_runs

    execute_command(track_runs, **flags)


@app.command()
def study(
    runs: flag.Runs = None,
    by: flag.By = None,
    parameters: flag.Parameters = None,
    ensemble: flag.Ensemble = None,
    bins: flag.Bins = None,
    accuracy: flag.Accuracy = None,
    kind: flag.Kind = None,
    freq: flag.Freq = None,
    parity: flag.Parity = None,
    a: flag.A = None,
    quality_factor: flag.QualityFactor = None,
    reports: flag.Reports = None,
    bulk_log: flag.BulkLog = None,
    figures: flag.Figures = None,
    jobs: flag.Jobs = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Track the confined modes across runs, or average an ensemble.

    It also estimates whether the supercell was large enough. It writes tables, figures and study.html into the
    results directory.

    \b
    Example:
      confclass ingest "sweep/*"
      confclass study --by R,ratio
    """
    flags = locals()
    from confclass.workflows.study import study as study_runs

    execute_command(study_runs, **flags)


@app.command()
def explain(
    runs: Annotated[str, typer.Argument(metavar="RUN", help="The name or directory of a run.")],
    bands: Annotated[str, typer.Argument(metavar="BAND", help="The solver's band number.")],
    parity: flag.Parity = None,
    a: flag.A = None,
    quality_factor: flag.QualityFactor = None,
    reference: flag.Reference = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Show the evidence for a band's label, and the labels of other methods.

    \b
    Example:
      confclass explain run_N3 112
    """
    flags = locals()
    from confclass.workflows.commands import explain_runs

    execute_command(explain_runs, **flags)


@app.command()
def report(
    runs: flag.Runs = None,
    bands: flag.Bands = None,
    mode: flag.Mode = None,
    field: flag.Field = None,
    freq: flag.Freq = None,
    parity: flag.Parity = None,
    a: flag.A = None,
    quality_factor: flag.QualityFactor = None,
    bulk_log: flag.BulkLog = None,
    figures: flag.Figures = None,
    by: flag.By = None,
    parameters: flag.Parameters = None,
    reference: flag.Reference = None,
    seed: flag.Seed = None,
    jobs: flag.Jobs = None,
    config: flag.Config = None,
    results: flag.Results = None,
) -> None:
    """Write figures and an HTML report for each run.

    For several runs, it also writes their study.

    \b
    Example:
      confclass report run_N3 --bands 112 --bulk-log perfect/mpb.out
    """
    flags = locals()
    from confclass.workflows.report.write import report_runs

    execute_command(report_runs, **flags)


@app.command()
def ingest(
    inputs: flag.Paths = None,
    cells: flag.Cells = None,
    dimensions: flag.Dimensions = None,
    defect: flag.Defect = None,
    host: flag.Host = None,
    emitter: flag.Emitter = None,
    vc_centre: flag.VcCentre = None,
    vc_size: flag.VcSize = None,
    density: flag.Density = None,
    skip_bad: flag.SkipBad = None,
    fresh: flag.Fresh = None,
    jobs: flag.Jobs = None,
    mpi: flag.Mpi = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Detect the structure and measure every state.

    No later command needs the solver's files. Unchanged files are not read again.

    \b
    Example:
      confclass ingest run_N3/*.h5
    """
    flags = locals()
    from confclass.workflows.ingest.runs import ingest_inputs

    execute_command(ingest_inputs, **flags)


@app.command()
def scale(
    runs: flag.Runs = None,
    reference: flag.Reference = None,
    matching: flag.Matching = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Label bands by direct scaling against a smaller run.

    \b
    Example:
      confclass ingest run_N2 run_N3
      confclass scale run_N3 --reference run_N2
    """
    flags = locals()
    from confclass.workflows.commands import scale_runs

    execute_command(scale_runs, **flags)


@app.command()
def cluster(
    runs: flag.Runs = None,
    method: flag.ClusterMethod = None,
    c: flag.C = None,
    k: flag.K = None,
    geometry: flag.Geometry = None,
    priors: flag.Priors = None,
    reference: flag.Reference = None,
    seed: flag.Seed = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Label bands by clustering their energies and mode volumes.

    \b
    Example:
      confclass cluster --method mbc --c 0,2,3
      confclass cluster run_N3 --method kmeans
    """
    flags = locals()
    from confclass.workflows.commands import cluster_runs

    execute_command(cluster_runs, **flags)


@app.command()
def cvi_sweep(
    runs: flag.Runs = None,
    method: flag.SweepMethod = None,
    max_k: flag.MaxK = None,
    geometry: flag.Geometry = None,
    priors: flag.Priors = None,
    seed: flag.Seed = None,
    jobs: flag.Jobs = None,
    config: flag.Config = None,
    results: flag.Results = None,
    format: flag.Format = None,
) -> None:
    """Compare numbers of clusters, or sets of classes, by validity indices.

    \b
    Example:
      confclass cvi-sweep run_N3
      confclass cvi-sweep --method mbc --no-geometry
    """
    flags = locals()
    from confclass.workflows.commands import sweep_runs

    execute_command(sweep_runs, **flags)
