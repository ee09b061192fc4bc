"""The column tables of docs/outputs.md are generated from `Column` metadata.

After changing a column, run this file as a script to regenerate them.
"""

import re
from itertools import groupby
from pathlib import Path

import confclass
from confclass.classifiers.decay.classify import DecayLabels
from confclass.classifiers.paper.clustering import ClusterLabels
from confclass.classifiers.paper.scaling import ScalingLabels
from confclass.classifiers.paper.sweep import SWEEP_COLUMN_SPECS
from confclass.core.labels import Labels
from confclass.core.result import collect_column_specs
from confclass.dispersion.modes import ModeTable
from confclass.dispersion.segments import SegmentTable
from confclass.measurement.finite_size import Tails
from confclass.measurement.optics import FibreProperties, FiguresOfMerit, PhysicalUnits
from confclass.reporting import study_tables
from confclass.reporting.tables import BandColumns, SourceColumns, StateColumns
from confclass.studies.assemble import RunTable, TrackTable
from confclass.studies.ensemble import EnsembleTable
from confclass.workflows.classify import CrossCheck
from confclass.workflows.properties import SymmetryColumns

MANUAL_PAGE = Path(__file__).resolve().parents[2] / "docs" / "outputs.md"
GENERATED_TABLE = re.compile(r"(<!-- columns: (.+?) -->\n)(?:\|.*\n)*")


def collect_method_specs(labels_type):
    """Return the columns that `labels_type` adds to those of every classifier."""
    common_specs = collect_column_specs(Labels)
    return {name: spec for name, spec in collect_column_specs(labels_type).items() if name not in common_specs}


SPECS_BY_TABLE = {
    "states": collect_column_specs(StateColumns, SourceColumns),
    "bands": collect_column_specs(BandColumns, Labels),
    "classify": collect_method_specs(DecayLabels)
    | collect_column_specs(Tails, SymmetryColumns, PhysicalUnits, CrossCheck),
    "figures of merit": collect_column_specs(FiguresOfMerit),
    "per state": collect_column_specs(ModeTable, FibreProperties),
    "modes": collect_column_specs(SegmentTable),
    "cluster": collect_method_specs(ClusterLabels),
    "scale": collect_method_specs(ScalingLabels),
    "cvi-sweep": SWEEP_COLUMN_SPECS,
    "study": collect_column_specs(RunTable),
    "study-tracks": study_tables.SPECS | collect_column_specs(TrackTable),
    "study-ensemble": collect_column_specs(EnsembleTable),
}


def format_table(specs):
    """Return `specs` as a Markdown table. Consecutive columns with equal metadata share a row."""
    lines = ["| Column | Unit | Meaning |", "|---|---|---|"]
    for spec, names in groupby(specs, specs.get):
        cells = (", ".join(f"`{name.replace('{}', '*')}`" for name in names), spec.unit, spec.description)
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def render_page():
    text = MANUAL_PAGE.read_text(encoding="utf-8")
    return GENERATED_TABLE.sub(lambda match: match[1] + format_table(SPECS_BY_TABLE[match[2]]), text)


def test_manual_matches_column_metadata():
    text = MANUAL_PAGE.read_text(encoding="utf-8")
    assert [name for _, name in GENERATED_TABLE.findall(text)] == list(SPECS_BY_TABLE)
    assert text == render_page(), f"Regenerate the tables with: python {__file__}"


def test_manual_lists_every_output_column(wells):
    runs = [wells(cells=(size, size), name=f"size{size}") for size in (4, 5)]
    results = [
        *confclass.ingest(*runs),
        *confclass.classify("size5", a="420nm"),
        *confclass.classify("size5", per_state=True, a="420nm"),
        *confclass.modes("size5", a="420nm"),
        *confclass.cluster("size5"),
        *confclass.scale("size5"),
        *confclass.cvi_sweep("size5"),
        *confclass.cvi_sweep("size5", method="mbc"),
    ]
    documented = {spec.description for specs in SPECS_BY_TABLE.values() for spec in specs.values()}
    for result in results:
        specs = result.describe_columns()
        undocumented = [name for name in result.columns if specs.get(name, {}).get("description") not in documented]
        assert not undocumented, result.method


if __name__ == "__main__":
    MANUAL_PAGE.write_text(render_page(), encoding="utf-8")
