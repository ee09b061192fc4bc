"""The study's page in Chromium and Firefox, compared with the CSV files that it names."""

import shutil
from pathlib import Path

import pytest

import confclass
from browser import Page, start_browser
from helpers import parse_csv
from well_chains import copy_run

pytestmark = pytest.mark.system
RESULTS = Path("confclass-results")
READ_TABLES = """return [...document.querySelectorAll('section:has(table)')].map((section) => {
    const table = section.querySelector('table');
    return [section.querySelector('p').textContent.match(/From (\\S+\\.csv)/)[1], [...table.tHead.rows[0].cells].map(
        (cell) => [cell.dataset.column, [...table.tBodies[0].rows].map((tr) => tr.cells[cell.cellIndex].textContent)]
    )]})"""


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def page(request):
    with start_browser(request.param) as driver:
        yield Page(driver)


@pytest.fixture(autouse=True)
def sweep():
    for radius in (0.1, 0.2):
        for seed in (1, 2):
            copy_run(f"R{radius}-{seed}", R=radius, seed=seed)


def parse_value(text):
    try:
        return float(f"{float(text):.6g}")  # The page shows six digits.
    except ValueError:
        return text


@pytest.mark.parametrize(
    ("options", "main_file"), [({"a": "420nm"}, "study-tracks.csv"), ({"ensemble": "seed"}, "study-ensemble.csv")]
)
def test_every_value_equals_the_named_file_before_and_after_deleting_the_runs(page, options, main_file):
    confclass.study("sweep", figures=[], **options)
    tables = dict(page.load_file(RESULTS / "study.html").run_script(READ_TABLES))
    assert list(tables) == [main_file, "study.csv"]
    for file_name, columns in tables.items():
        rows = parse_csv((RESULTS / file_name).read_text())
        assert {name for name in rows[0] if any(row[name] for row in rows)} - {"run"} == dict(columns).keys() - {"run"}
        for name, texts in columns:
            assert list(map(parse_value, texts)) == [parse_value(row[name]) for row in rows]
    shutil.rmtree("sweep")
    confclass.study(figures=[], **options)
    assert dict(page.load_file(RESULTS / "study.html").run_script(READ_TABLES)) == tables


@pytest.mark.parametrize(("options", "figure_id"), [({}, "map"), ({"ensemble": "seed"}, "ensemble")])
def test_figure_is_legible_on_a_phone_and_the_page_does_not_overflow(page, options, figure_id):
    confclass.study("sweep", figures=[], **options)
    page.load_file(RESULTS / "study.html", width=375, height=700)
    image = page[f"#{figure_id} img"]
    pixels_per_inch = 200 * image.size["width"] / image.get_property("naturalWidth")
    assert 8 / 72 * pixels_per_inch >= 10  # The height of the smallest text, in CSS pixels.
    assert page.run_script("return document.documentElement.scrollWidth") <= 375
    page.run_script("arguments[0].parentElement.scrollLeft = 1e4", image)
    assert page.get_box(f"#{figure_id} img")["right"] <= 375


def test_run_name_opens_its_report(page):
    confclass.study("sweep/R0.1-1", "sweep/R0.2-1", figures=[], reports=True)
    page.load_file(RESULTS / "study.html")["#study a"].click()
    page.wait_until(lambda: page.find_elements("#bands"))
    assert page.driver.current_url.endswith("/R0.1-1/report.html")
