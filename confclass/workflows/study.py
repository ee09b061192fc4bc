"""The `study` command: track the confined modes across runs, or average over a disorder ensemble."""

from collections.abc import Iterator

from confclass.core.errors import ConfclassError
from confclass.reporting.text.study import merge_run_notes
from confclass.workflows.ingest.runs import Outcome
from confclass.workflows.jobs import select_jobs
from confclass.workflows.parallel import Pool
from confclass.workflows.request import Progress, Request
from confclass.workflows.study_runs import StudyResults, write_study


def study(request: Request, pool: Pool, progress: Progress) -> Iterator[Outcome]:
    """Yield the error of each run that fails, and then the main table of the study of the others."""
    jobs = select_jobs(request, pool, progress)
    directories = [job.directory for job in jobs]
    if request.display.reports:
        from confclass.workflows.report.write import write_reports  # Loads Plotly and scikit-learn.

        outcomes = list(zip(directories, write_reports(directories, request, pool), strict=True))
        yield from (outcome for _, outcome in outcomes if isinstance(outcome, ConfclassError))
        directories = [directory for directory, outcome in outcomes if not isinstance(outcome, ConfclassError)]
    for outcome in write_study(directories, request, pool):
        if isinstance(outcome, StudyResults):
            outcome.main.notes += merge_run_notes((job.directory.name, note) for job in jobs for note in job.notes)
            yield outcome.main
        else:
            yield outcome
