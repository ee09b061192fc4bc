"""The behaviour of the page in Chromium and Firefox, compared with the CSV files beside it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import confclass
from browser import Page, start_browser
from guide import write_guide
from helpers import SAMPLE, ZOO, write_table
from report_helpers import TRIANGULAR_BASIS, create_cavity_run, read_stored_table, write_page

pytestmark = pytest.mark.system
METHOD_TABLES = {"classify (decay)": "classify", "MBC": "mbc", "k-means": "kmeans", "direct scaling": "scale"}


class ReportPage(Page):
    def load_file(self, path, width=1280, height=800):
        super().load_file(path, width, height)
        self.wait_until(lambda: self.find_elements("#plot .point"))
        return self

    def wait_for_selection(self, prefix):
        self.wait_until(lambda: self["#selection"].text.startswith(prefix))

    def list_rows(self):
        return self.run_script("return [...document.querySelectorAll('#bands tbody tr')].map((tr) => +tr.dataset.row)")

    def get_selected_row(self):
        return int(self["#bands [aria-selected=true]"].get_attribute("data-row"))

    def read_columns(self):
        """Return the text of the table's visible cells, by column name."""
        script = """const table = document.getElementById('bands');
            return [...table.tHead.rows[0].cells].filter((cell) => cell.checkVisibility()).map((cell) =>
                [cell.dataset.column, [...table.tBodies[0].rows].map((tr) => tr.cells[cell.cellIndex].textContent)])"""
        return dict(self.run_script(script))

    def list_markers(self, pattern="."):
        """Return the window position and the data coordinates of each marker whose series matches `pattern`."""
        script = """return [...document.querySelectorAll('#plot .scatterlayer .trace')]
            .filter((trace) => new RegExp(arguments[0]).test(trace.__data__[0].trace.meta ?? ''))
            .flatMap((trace) => [...trace.querySelectorAll('.point')])
            .map((point) => [point.getScreenCTM().e, point.getScreenCTM().f, point.__data__.x, point.__data__.y])"""
        return self.run_script(script, pattern)

    def get_ranges(self):
        script = """const layout = document.getElementById('plot')._fullLayout;
            return ['xaxis', 'xaxis2', 'yaxis'].flatMap((name) => layout[name]?.range ?? [])"""
        return self.run_script(script)

    def sort_by_column(self, name):
        self[f"th[data-column={name}] button"].click()

    def select_option(self, name, text):
        Select(self[f"[name={name}]"]).select_by_visible_text(text)

    def zoom_panel(self, index=0):
        ranges, area = self.get_ranges(), self.find_elements("#plot .nsewdrag")[index]
        actions = ActionChains(self.driver).move_to_element(area).pause(0.4).click_and_hold()
        actions.move_by_offset(40, -30).move_by_offset(40, -30).release().perform()
        self.wait_until(lambda: self.get_ranges() != ranges)

    def double_click_until(self, expected_ranges):
        """Repeat the gesture: on a busy machine, the driver's two clicks may be too far apart to count as one."""

        def try_double_click():
            ActionChains(self.driver).move_to_element(self["#plot .nsewdrag"]).pause(0.6).double_click().perform()
            return self.get_ranges() == pytest.approx(expected_ranges, abs=1e-9)

        self.wait_until(try_double_click)

    def get_field_image(self):
        return self["#field-0 image"].get_dom_attribute("href") or self["#field-0 image"].get_attribute("xlink:href")

    def assert_selection_in_view(self):
        row, container = self.get_box("#bands [aria-selected=true]"), self.get_box("#scroll")
        assert self.get_box("#bands th")["bottom"] - 1 <= row["top"] and row["bottom"] <= container["bottom"] + 1
        assert row["top"] >= 0 and row["bottom"] <= self.run_script("return innerHeight")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request):
    with start_browser(request.param) as driver:
        yield driver


@pytest.fixture
def page(driver):
    yield ReportPage(driver)
    assert driver.execute_script("return window.errors") in ([], None)


@pytest.fixture(scope="module")
def sample(woodpile, tmp_path_factory):
    """The sample's page, copied away from all other files, and its labels."""
    page_path = write_page("run_N3", results=woodpile, quality_factor=1000)
    [labels] = confclass.classify("run_N3", results=woodpile, quality_factor=1000)
    return shutil.copy(page_path, tmp_path_factory.mktemp("standalone")), labels


def assert_cell_matches(cell, text, column):
    try:
        expected = float(text)
    except ValueError:
        assert cell == {"True": "yes", "False": "no"}.get(text, text), column
    else:  # A cell has at least three significant digits, and a confidence is rounded down to two decimals.
        assert float(cell) == pytest.approx(expected, rel=5.1e-3, abs=0.01 if column == "confidence" else 0), column
        assert not cell.endswith("e+3"), column  # A wavelength reads 1530, and not 1.53e+3.


def assert_page_matches_tables(page, page_path, table_name):
    """Compare every cell of the table, and the rows that pass each filter, with the CSV files."""
    page.load_file(page_path)["#wide"].click()
    rows, columns = read_stored_table(page_path, table_name), page.read_columns()
    method_classes = {}
    for title, name in METHOD_TABLES.items():
        if title in columns or name == table_name:
            assert f"{name}.csv" in page["#sources"].text
            classes = {(row["parity"], row["band"]): row["c"] for row in read_stored_table(page_path, name)}
            method_classes[title] = [classes[row["parity"], row["band"]] for row in rows]
    assert {"MBC", "k-means"} <= set(method_classes)
    assert set(columns) >= {name for name in rows[0] if any(row[name] for row in rows)} - {"run", "path"}
    for name, cells in columns.items():
        for cell, text in zip(cells, method_classes.get(name) or [row[name] for row in rows], strict=True):
            assert_cell_matches(cell, text, name)
    page["#wide"].click()

    def assert_rows_match(flags):
        assert page.list_rows() == np.flatnonzero(flags).tolist()

    checkboxes = {
        "confined": [row["c"] != "0" for row in rows],
        "uncertain": [float(row["confidence"]) < 0.9 for row in rows],
        "disagree": [len(set(classes)) > 1 for classes in zip(*method_classes.values(), strict=True)],
    }
    for name, flags in checkboxes.items():
        page[f"#{name}"].click()
        assert_rows_match(flags)
        page[f"#{name}"].click()
    for name in ("kind", "parity", "mode"):
        for element in page.find_elements(f"select[name={name}]"):
            for option in element.find_elements("tag name", "option")[::-1]:  # Ends on the option for all.
                option.click()
                if not (value := option.text.removeprefix("mode ")).startswith("all "):
                    assert_rows_match([row[name] == value and (name != "mode" or row["c"] != "0") for row in rows])
    ratios = np.array([float(row["participation_ratio"]) for row in rows])
    low, high = ratios.min() + np.ptp(ratios) * np.array([0.1, 0.8])
    page.select_option("column", "participation_ratio")
    page["[name=min]"].send_keys(str(low), Keys.TAB)
    page["[name=max]"].send_keys(str(high), Keys.TAB)
    assert_rows_match((ratios >= low) & (ratios <= high))
    assert "participation_ratio" in page.read_columns()
    return columns


@pytest.mark.parametrize("name", ["sample", "guide", "te-and-tm"])
def test_columns_and_filters_match_the_csv_files_before_and_after_deletion(page, name):
    if name == "guide":
        Path(write_guide()).rename("runs")
    else:
        shutil.copytree(SAMPLE if name == "sample" else ZOO / name, "runs")
    run_name = confclass.ingest("runs")[-1].run
    table_name = "classify-states" if name == "guide" else "classify"
    options = {"a": "420nm", "quality_factor": 1000}
    shutil.copytree("confclass-results", "backup")
    expected = assert_page_matches_tables(page, write_page(run_name, **options), table_name)
    shutil.rmtree("runs")
    assert assert_page_matches_tables(page, write_page(run_name, results="backup", **options), table_name) == expected


def test_click_selects_the_nearest_state(page, sample):
    page.load_file(sample[0])
    assert len(page.list_markers()) == 165
    assert len(page.list_markers("point|line")) == (sample[1]["c"] > 0).sum()
    for index in range(12):
        x, y, band, _ = page.list_markers("point|line")[index]
        page.click_point(x, y)
        page.wait_for_selection(f"band {band}:")
        assert page.get_selected_row() == band - 1
        page.assert_selection_in_view()
    markers = np.array(page.list_markers())
    x, y = markers[markers[:, 2] == 1][0, :2] + (0, -25)
    page.click_point(x, y)
    distances = np.hypot(*(markers[:, :2] - (round(x), round(y))).T)
    assert distances[markers[:, 2] == page.get_selected_row() + 1] < distances.min() + 1.5


@pytest.mark.parametrize("plot", ["band diagram", "energy against volume"])
def test_double_click_restores_the_range_of_the_current_plot(page, sample, plot):
    page.load_file(sample[0]).select_option("plot", plot)
    full_ranges = page.get_ranges()
    page.double_click_until(full_ranges)
    page.zoom_panel()
    page.double_click_until(full_ranges)
    assert len(page.list_markers()) == 165
    area = page.get_box("#plot .nsewdrag")
    x, y = np.array(page.list_markers())[:, :2].T
    assert area["left"] < x.min() < area["left"] + 40 and area["bottom"] - 40 < y.max() < area["bottom"]
    assert area["right"] - 40 < x.max() < area["right"] and area["top"] < y.min() < area["top"] + 40


def test_double_click_resets_both_parities_after_filtering(page):
    full_ranges = page.load_file(write_page(ZOO / "te-and-tm")).get_ranges()
    for is_filtered in (True, False):
        page.zoom_panel(1)
        if is_filtered:
            page.select_option("parity", "te")
            page.select_option("parity", "all parities")
        page.double_click_until(full_ranges)


def test_hover_shows_the_label_and_zoom_survives_a_filter(page, sample):
    page.load_file(sample[0])
    ActionChains(page.driver).move_to_element(page["#plot .nsewdrag"]).perform()
    page.wait_until(lambda: "confidence" in page["#plot .hoverlayer"].get_attribute("textContent"))
    page.zoom_panel()
    zoomed_ranges = page.get_ranges()
    page["#confined"].click()
    assert page.get_ranges() == zoomed_ranges


def test_detail_has_three_views_and_the_evidence(page, sample):
    first_image = page.load_file(sample[0]).get_field_image()
    page["#bands"].send_keys(Keys.END)
    page.wait_for_selection("band 165: extended")
    assert page.get_field_image() != first_image
    assert len(page.find_elements("#pictures .colorbar")) == 3
    assert [title.text for title in page.find_elements("#field-0 .xtitle, #field-0 .ytitle")] == ["x (a)", "y (a)"]
    text = page["#evidence"].get_attribute("textContent")
    assert all(word in text for word in ("evidence.csv", "classify.csv", "MBC", "k-means", "direct scaling"))


def test_field_peaks_at_the_cartesian_position_of_the_cavity(page):
    page.load_file(write_page(create_cavity_run(cell=(1, 0)))).wait_for_selection("band 2: point")
    x, y, z = page.run_script("const { x, y, z } = document.getElementById('field-0').data[0]; return [x, y, z]")
    row, column = np.unravel_index(np.nanargmax(np.array(z, float)), np.shape(z))
    assert (x[column], y[row]) == pytest.approx(TRIANGULAR_BASIS[0], abs=0.07)


def test_filter_applies_to_plot_and_table_and_survives_navigation(page, sample):
    path, labels = sample
    uncertain_rows = np.flatnonzero(labels["confidence"] < 0.9).tolist()
    page.load_file(path)["#uncertain"].click()
    for _ in range(2):
        assert page["#uncertain"].is_selected() and page.list_rows() == uncertain_rows
        page.wait_for_selection(f"band {page.get_selected_row() + 1}:")
        assert sorted(band - 1 for _, _, band, _ in page.list_markers()) == uncertain_rows
        Path("other.html").write_text("<p>another page")
        page.driver.get(Path("other.html").resolve().as_uri())
        page.driver.back()
    page.select_option("kind", "extended")
    page["#confined"].click()
    page.wait_for_selection("No band passes")


@pytest.mark.parametrize("column", ["V_rel", "mode_volume_lambda", "purcell_factor", "participation_ratio"])
def test_sorting_selects_and_shows_the_extreme_row(page, sample, column):
    page.load_file(sample[0])["#wide"].click()
    values = sample[1][column]
    for extreme in (np.nanmin(values), np.nanmax(values)):
        page.sort_by_column(column)
        assert values[page.get_selected_row()] == pytest.approx(extreme, rel=1e-5)
        assert page.list_rows()[0] == page.get_selected_row()
        page.assert_selection_in_view()


def test_keyboard_moves_the_selection(page, sample):
    first_row = page.load_file(sample[0]).get_selected_row()
    for _ in range(16):
        if page.driver.switch_to.active_element != page["#bands"]:
            ActionChains(page.driver).send_keys(Keys.TAB).perform()
    ActionChains(page.driver).send_keys(Keys.DOWN, Keys.DOWN, Keys.UP).perform()
    page.wait_for_selection(f"band {first_row + 2}:")
    ActionChains(page.driver).send_keys(Keys.HOME).perform()
    page.wait_for_selection("band 1:")
    page.assert_selection_in_view()


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("has_two_parities", [False, True])
def test_page_is_legible_with_the_detail_in_view(page, sample, width, has_two_parities):
    page.load_file(write_page(ZOO / "te-and-tm") if has_two_parities else sample[0], width)
    assert page.run_script("return document.documentElement.scrollWidth <= innerWidth")
    assert page["#scroll"].get_property("scrollWidth") <= page["#scroll"].get_property("clientWidth")
    sizes = "return [...document.querySelectorAll('svg text')].map((t) => parseFloat(getComputedStyle(t).fontSize))"
    assert min(page.run_script(sizes)) >= 11
    assert min(page.run_script("return [...document.images].map((image) => image.width / image.naturalWidth)")) > 0.6
    for selector in ("header", "#scroll"):
        page.run_script("document.querySelector(arguments[0]).scrollIntoView()", selector)
        for box in (page.get_box("#selection"), page.get_box("#field-0 .nsewdrag")):
            assert -1 <= box["top"] < page.run_script("return innerHeight") - 30 and box["right"] <= width


def test_detail_closes_on_a_narrow_screen(page, sample):
    page.load_file(sample[0], 390)["#toggle-detail"].click()
    assert page.get_box("#detail")["height"] < 80
    page["#bands"].send_keys(Keys.END)
    page["#toggle-detail"].click()
    page.wait_for_selection("band 165:")
    assert page.get_box("#field-0 .nsewdrag")["width"] > 100


def test_swipe_scrolls_the_page_and_tap_selects(sample):
    def dispatch_touch(name, *points):
        touch_points = [{"x": x, "y": y} for x, y in points]
        driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": name, "touchPoints": touch_points})

    with start_browser("chromium") as driver:
        metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
        driver.get(Path(sample[0]).as_uri())
        page = ReportPage(driver)
        page["#toggle-detail"].click()
        ranges, (x, y, band, _) = page.get_ranges(), min(page.list_markers(), key=lambda marker: marker[2])
        dispatch_touch("touchStart", (x, y))
        dispatch_touch("touchEnd")
        page.wait_for_selection(f"band {band}:")
        dispatch_touch("touchStart", (200, y - 20))
        for step in range(1, 9):
            dispatch_touch("touchMove", (200 + 2 * step, y - 20 - 15 * step))
        dispatch_touch("touchEnd")
        page.wait_until(lambda: page.run_script("return scrollY") > 50)
        assert page.get_ranges() == ranges


def test_parities_have_distinct_markers(page):
    page.load_file(write_page(ZOO / "te-and-tm"))
    assert {entry.text.split()[0] for entry in page.find_elements("#plot .legendtext")} >= {"te", "tm"}
    markers = page.run_script("return document.getElementById('plot').data.filter((t) => t.meta).map((t) => t.marker)")
    assert len({(marker["symbol"], marker["color"]) for marker in markers}) == len(markers)
    page.click_point(*page.list_markers("^te")[0][:2])
    page.wait_for_selection("te band")
    page.select_option("parity", "tm")
    page.wait_for_selection("tm band")


def test_click_shows_the_field_and_the_wave_vector_of_that_state(page):
    page.load_file(write_page(ZOO / "split-kpoints"))
    [states], images = confclass.classify(per_state=True), set()
    markers = page.list_markers()
    for row in np.flatnonzero(states["band"] == states["band"].max())[[0, -1]]:
        page.click_point(*min(markers, key=lambda marker: abs(marker[3] - states["freq"][row]))[:2])
        page.wait_for_selection(
            f"tm band {states['band'][row]} at k-point {states['k'][row]}, k = ({states['k1'][row]:.4g},"
        )
        images.add(page.get_field_image())
    assert len(images) == 2


def test_modes_are_numbered_and_the_selected_row_stays_in_view(page):
    page.load_file(write_page(write_guide()))
    assert page["h1"].text.startswith("mode 1")
    assert sorted(label.text for label in page.find_elements("#plot .annotation-text")) == ["1", "2"]
    page.click_point(*max(page.list_markers("line"))[:2])
    page.wait_until(lambda: "k = (0.5, 0, 0)" in page["#selection"].text)
    page.assert_selection_in_view()
    assert page.read_columns()["k1"][page.get_selected_row()] == "0.500"
    page.select_option("mode", "mode 2")
    assert len(page.list_markers()) == 11 and set(page.read_columns()["mode"]) == {"2"}
    page.assert_selection_in_view()


def test_frequency_range_is_the_initial_filter(page):
    page.load_file(write_page(write_guide(), freq="0.31:0.35"))
    [states] = confclass.classify(per_state=True)
    assert page.list_rows() == np.flatnonzero((states["freq"] >= 0.31) & (states["freq"] <= 0.35)).tolist()
    assert page.get_ranges()[-2:] == pytest.approx([0.31, 0.35])


def test_outdated_page_shows_a_warning(page, wells):
    path = write_page(wells())
    assert not page.load_file(path)["#outdated"].is_displayed()
    confclass.cluster(c="0")
    assert page.load_file(path)["#outdated"].is_displayed()


@pytest.mark.parametrize("name", ["stack-1d", "hexagonal", "gamma-zero-band"])
def test_markup_in_a_run_name_stays_text(page, name):
    directory = shutil.copytree(ZOO / name, "<img src=x onerror=alert(1)>")
    page.load_file(write_page(directory))["#bands"].send_keys(Keys.END)
    page.wait_until(lambda: "#" in page.driver.current_url)
    assert page[".run"].text == directory
    assert page["#caption"].text.startswith("The density")


def test_run_from_a_table_has_a_page(page):
    confclass.ingest(write_table("table.csv", [0.04, 0.8], [0.2, 0.02]), cells="5,5")
    assert page.load_file(write_page())["#selection"].text == "band 2: point (c = 2)"


def test_long_table_is_paginated(page):
    confclass.ingest(write_table("long.csv", np.linspace(0.01, 0.04, 524), np.linspace(0.3, 0.2, 524)), cells="5,5")
    page.load_file(write_page())["#bands"].send_keys(Keys.HOME)
    page.wait_for_selection("band 1:")
    page["#next"].click()
    assert page.list_rows() == list(range(500, 524))
    page["#bands"].send_keys(Keys.UP)
    page.wait_for_selection("band 500:")
    assert page.list_rows()[0] == 0
