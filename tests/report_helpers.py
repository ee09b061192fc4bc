"""Helpers for the tests of figures and pages."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import confclass
from confclass.workflows.report import write
from helpers import create_rod_lattice, parse_csv

TRIANGULAR_BASIS = np.array([[np.sqrt(0.75), 0.5], [np.sqrt(0.75), -0.5]])


def write_page(*runs, **options):
    """Run `report` without figure files, and return the path of the first page."""
    return Path(confclass.report(*runs, figures=[], jobs=1, **options)[0]["file"][-1])


def read_page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"), re.DOTALL)[1])


def read_stored_table(page_path, name):
    return parse_csv((Path(page_path).parent / f"{name}.csv").read_text("utf-8"))


def collect_figures(*runs, **options):
    """Run `report`, and return its figures by name, with their final layout."""
    figures, render_figure = [], write.render_figure

    def record_figure(figure, formats):
        figures.append(figure)
        return render_figure(figure, formats)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write, "render_figure", record_figure)
        [result] = confclass.report(*runs, figures="png", jobs=1, **options)
    return dict(zip((Path(path).stem for path in result["file"] if path.endswith(".png")), figures, strict=True))


def create_cavity_run(basis=TRIANGULAR_BASIS, cell=(1, 0), name="cavity"):
    """Return a run of 7x7 cells with the lattice vectors `basis`. Band 2 is bound to a vacancy in `cell`."""
    coordinates = np.arange(56) / 8 - 3.5
    offsets = (np.stack(np.meshgrid(coordinates, coordinates, indexing="ij"), -1) - cell + 3.5) % 7 - 3.5
    bound = np.exp(-4 * np.linalg.norm(offsets @ basis, axis=-1))
    densities, medium = [np.ones_like(bound), bound, 1.1 - bound], create_rod_lattice((7, 7), {cell: 0})
    return confclass.from_arrays(densities, [0.2, 0.3, 0.4], medium, lattice=7 * np.asarray(basis), name=name)
