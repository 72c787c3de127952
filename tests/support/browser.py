"""Headless Chromium that reaches nothing but loopback."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement

from tests.support.servers import eventually

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def start_browser(chromium: str, driver: str, profile: Path, downloads: Path) -> webdriver.Chrome:
    """With both programs named, Selenium does not look for any to download."""
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (*FLAGS, f"--user-data-dir={profile}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Page:
    """Each step waits for what it needs."""

    def __init__(self, browser: webdriver.Chrome) -> None:
        self.browser = browser

    def find(self, selector: str, text: str = "") -> WebElement:
        """The first visible match that holds `text`."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((node) => node.checkVisibility() && node.textContent.includes(arguments[1]))"""
        try:
            return eventually(lambda: self.browser.execute_script(script, selector, text), 30)
        except TimeoutError:
            shown = self.browser.find_element(By.TAG_NAME, "body").text
            raise AssertionError(f"No {selector} with {text!r} in:\n{shown}") from None

    def click(self, selector: str, text: str = "") -> None:
        for _ in range(3):  # A list may be drawn again just then.
            with contextlib.suppress(StaleElementReferenceException):
                found = self.find(selector, text)
                self.run("arguments[0].scrollIntoView({block: 'nearest'})", found)  # Clear of any sticky bar.
                return found.click()
        raise AssertionError(f"{selector} does not hold still")

    def type(self, selector: str, text: str) -> None:
        """Paste over what the field holds."""
        self.find(selector)
        self.run(
            "const field = document.querySelector(arguments[0]); field.focus(); field.select()", selector
        )
        if text:
            self.browser.execute_cdp_cmd("Input.insertText", {"text": text})
        else:
            self.press(Keys.DELETE)

    def press(self, *keys: str) -> None:
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def run(self, script: str, *arguments: Any) -> Any:
        return self.browser.execute_script(script, *arguments)

    def value(self, selector: str) -> str:
        self.find(selector)
        return self.run("return document.querySelector(arguments[0]).value", selector)

    def has_focus(self, selector: str) -> bool:
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def is_in_view(self, node: WebElement) -> bool:
        script = """const { x, y, width, height } = arguments[0].getBoundingClientRect();
            return arguments[0].contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
        return self.run(script, node)

    @contextlib.contextmanager
    def offline(self) -> Iterator[None]:
        self.browser.set_network_conditions(offline=True, latency=0, throughput=-1)
        try:
            yield
        finally:
            self.browser.delete_network_conditions()

    def tab_to(self, selector: str) -> None:
        self.find(selector)
        for _ in range(300):
            if self.has_focus(selector):
                return
            self.press(Keys.TAB)
        raise AssertionError(f"Tab never reaches {selector}")

    def table(self) -> list[list[str]]:
        script = "return [...arguments[0].rows].map((row) => [...row.cells].map((cell) => cell.textContent))"
        return self.browser.execute_script(script, self.find("#view table"))

    def resize(self, width: int, height: int) -> None:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
