"""The tables of a report: stored ones where they are current, and otherwise computed and stored."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec

from confclass.classifiers.base import CLASSIFY, CROSS_CHECK_METHODS, METHODS, Method
from confclass.classifiers.decay.classify import make_labelling
from confclass.classifiers.decay.model import DecayAnalysis, classify_states
from confclass.core.columns import Column
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array
from confclass.core.options import FrequencyRange, PaperOptions, override_options
from confclass.core.result import Result, collect_column_specs
from confclass.core.run import Run
from confclass.dispersion.continuum import Diagram, compute_diagram
from confclass.dispersion.host_gaps import HostGaps
from confclass.measurement.pictures import measure_picture
from confclass.reporting.tables import StateColumns
from confclass.workflows.classify import classify_run
from confclass.workflows.commands import cluster_run, scale_run, sweep_run
from confclass.workflows.ingest.measure import ReaderFiles
from confclass.workflows.jobs import Job, Task, create_jobs, open_run
from confclass.workflows.modes import read_bulk_bands
from confclass.workflows.properties import compute_properties, tabulate_labels
from confclass.workflows.report.states import find_frequency_limits, select_drawn_states, validate_selection
from confclass.workflows.request import Request
from confclass.workflows.stored_run import StoredRun

TABLE_OPTIONS = ("a", "quality_factor", "accuracy")  # The display options on which a stored table depends.


class MainAnalysis(NamedTuple):
    """The output of the main method. A run that was read from a table has no `analysis` and no `diagram`."""

    bands: Result
    table: Result  # The table of states along a k-path, and otherwise `bands`.
    request: Request  # With the options of `table`.
    freq_range: FrequencyRange | None  # The limits of the frequency axes.
    gaps: HostGaps
    drawn_rows: dict[str, int]  # The states that get a figure, by its name.
    analysis: DecayAnalysis | None = None
    diagram: Diagram | None = None


@dataclass(frozen=True)
class TableSource:
    """Gives the tables of one run. For a run in memory, `stored` and `job` are None and nothing is stored."""

    run: Run
    request: Request
    stored: StoredRun | None = None
    job: Job | None = None
    reference: Run | None = None  # Of a run in memory.

    @classmethod
    def from_job(cls, job: Job, request: Request) -> Self:
        stored = open_run(job.directory, request)
        return cls(stored.run, request, stored, job)

    @property
    def main_method(self) -> Method:
        return CLASSIFY if self.run.has_envelopes else METHODS["mbc"]

    def save_result(self, result: Result, request: Request) -> Result:
        """Store `result` with the settings of `request`, and return it."""
        if self.stored:
            self.stored.directory.save_result(result, request.to_settings(), self.stored.index)
        return result

    def complete_pictures(self, rows: Iterable[int]) -> Self:
        """Return this source with those pictures of `rows` that ingest left out, if their inputs still exist."""
        run, name = self.run, f"{self.request.display.field or 'density'}_0"
        missing_rows = [row for row in rows if name not in run.load_picture(row)]
        if missing_rows and self.stored:
            files = self.stored.open_files(missing_rows)
            stored = self.stored.add_pictures({row: measure_picture(files, row) for row in files.rows})
            return replace(self, run=stored.run, stored=stored)
        if missing_rows and run.reader:
            files = ReaderFiles(run.reader, run.structure.grid, {row: run.reader.states[row] for row in missing_rows})
            pictures = {row: measure_picture(files, row) for row in missing_rows}
            return replace(self, run=replace(run, load_picture=lambda row: pictures.get(row) or run.load_picture(row)))
        return self

    def restore_options(self, name: str, request: Request) -> tuple[Request, Result | None]:
        """Return `request` with the options of the stored table `name` wherever the user gave none.

        The second value is that table, if it was made with exactly the returned options.
        """
        if not (self.stored and (loaded := self.stored.directory.load_result(name, self.stored.index))):
            return request, None
        result, settings = loaded
        stored_paper = replace(msgspec.convert(settings, PaperOptions), method=request.paper.method)
        paper = override_options(stored_paper, request.paper, request.explicit_keys - {"method"})
        restored = {key: settings[key] for key in TABLE_OPTIONS if key in settings and key not in request.explicit_keys}
        display = replace(request.display, **restored)
        is_current = paper == stored_paper and all(settings.get(key) == getattr(display, key) for key in TABLE_OPTIONS)
        request = replace(request, paper=paper, display=display)
        if settings["reference"] and not request.reference:
            request = replace(request, reference=result.details.get("reference") or settings["reference"])
        return request, result if is_current else None

    def get_result(self, name: str, task: Task, method: str | None = None) -> tuple[Result, Request]:
        """Return the table `name` and its options. `task` computes it unless it is stored with those options."""
        display = replace(self.request.display, per_state=False)
        request = replace(self.request, paper=replace(self.request.paper, method=method), display=display)
        request, result = self.restore_options(name, request)
        if not self.job:
            return task(self.run, request, self.reference), request
        job = self.job
        if request.reference != self.request.reference:  # The stored table's own reference, while that run exists.
            try:
                [job] = create_jobs([job.directory], request.drop_run_options(), paired=True)
            except ConfclassError:
                request = replace(request, reference=None)
        if result and (task in (classify_run, scale_run) or request.paper.c == "scale"):
            result = result if result.details.get("reference") == (job.reference and job.reference.name) else None
        # Updating the reference removes the tables that were computed from its earlier states.
        if not (result and job.directory.has_result(name)):
            result = self.save_result(task(self.run, request, job.open_reference(request)), request)
        return result, request

    def get_labels(self, method: Method) -> tuple[Result, Request]:
        """Return the table of bands of `method`, and its options."""
        if method.command == "cluster":
            return self.get_result(method.name, cluster_run, method.name)
        return self.get_result(method.name, classify_run if method is CLASSIFY else scale_run)

    def get_main_labels(self) -> Result:
        return self.get_labels(self.main_method)[0]

    def get_sweep(self) -> Result:
        return self.get_result("cvi-sweep", sweep_run)[0]

    def get_cross_checks(self) -> dict[str, Result]:
        """Return the tables of the other methods that apply to the run, by title."""
        results = {}
        for method in CROSS_CHECK_METHODS:
            if method != self.main_method:
                with suppress(ConfclassError):  # For example, scaling without a smaller run.
                    results[method.title] = self.get_labels(method)[0]
        return results

    def analyze_run(self) -> MainAnalysis:
        """Validate the display options, and return the tables of the main method and the band diagram."""
        run, display = self.run, self.request.display
        validate_selection(run, display)
        freq_range, bulk = find_frequency_limits(run, display.freq), read_bulk_bands(run, display.bulk_log)
        bands, request = self.get_labels(self.main_method)
        if not run.has_envelopes:
            return MainAnalysis(bands, bands, request, freq_range, bulk.gaps, {})
        has_k_path = len(run) > len(run.bands)
        if has_k_path:
            request = replace(request, display=replace(request.display, per_state=True))
            request, _ = self.restore_options("classify-states", request)
        analysis = classify_states(run)
        labelling = make_labelling(run, analysis)
        properties = compute_properties(run, labelling, request.display.a, request.display.quality_factor)
        diagram = compute_diagram(run, properties.states, properties.dispersion, bulk)
        drawn_rows = select_drawn_states(run, diagram, display)
        table = bands
        if has_k_path:
            table = self.save_result(tabulate_labels(run, CLASSIFY, labelling, request.display, properties), request)
        return MainAnalysis(bands, table, request, freq_range, diagram.gaps, drawn_rows, analysis, diagram)


def tabulate_evidence(run: Run, rows: Array, items: list[tuple[str, str, Array]]) -> Result:
    """Return the table `evidence`: a row for each of the states `rows`, and a column for each of `items`."""
    columns = {name: getattr(run.states, name)[rows] for name in ("parity", "k", "band")}
    specs = collect_column_specs(StateColumns)
    for topic, name, values in items:
        columns[f"{topic}: {name}"], specs[f"{topic}: {name}"] = values, Column("", name)
    return Result(run.name, "evidence", columns, specs=specs)
