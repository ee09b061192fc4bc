"""Drive headless Chromium and Firefox on local files."""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.support.wait import WebDriverWait

# These turn off the browsers' own network traffic.
CHROMIUM_FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "media.gmp-manager.updateEnabled": False,
    "app.normandy.enabled": False,
}


def start_browser(name):
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = os.path.realpath(shutil.which("firefox-esr"))
        options.add_argument("-headless")
        for key, value in FIREFOX_PREFERENCES.items():
            options.set_preference(key, value)
        return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-sync", *CHROMIUM_FLAGS.split()]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:  # Chromium does not start as root otherwise.
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Page:
    """A page in a browser. `page[selector]` is its first matching element."""

    def __init__(self, driver):
        self.driver, self.run_script = driver, driver.execute_script

    def load_file(self, path, width=1280, height=800):
        """Open `path` in a viewport of this size, and record its script errors in `window.errors`."""
        self.driver.get("about:blank")
        self.driver.set_window_size(1500, 1000)
        url = Path(path).resolve().as_uri()
        if width < 500:  # No browser makes its window this narrow.
            frame = Path("frame.html")
            frame.write_text(f'<iframe src="{url}" width={width} height={height}></iframe>')
            self.driver.get(frame.resolve().as_uri())
            self.driver.switch_to.frame(0)
        else:
            border = self.run_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
            self.driver.set_window_size(width + border[0], height + border[1])
            self.driver.get(url)
        self.run_script("window.errors = []; addEventListener('error', (event) => errors.push(event.message))")
        return self

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def find_elements(self, selector):
        return self.driver.find_elements("css selector", selector)

    def wait_until(self, condition):
        WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def click_point(self, x, y):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(round(x), round(y)).pause(0.35).click()  # Avoids a double click.
        actions.perform()

    def get_box(self, selector):
        return self.run_script("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)
