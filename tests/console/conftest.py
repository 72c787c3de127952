import os
import shutil
from pathlib import Path

import pytest

from tests.support.browser import start_browser
from tests.support.climate import write_climate
from tests.support.console import Console


@pytest.fixture(scope="session")
def downloads(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session")
def browser(tmp_path_factory: pytest.TempPathFactory, downloads: Path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    if not (chromium and driver):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The console's tests need chromium and chromedriver on the PATH.")
    with start_browser(chromium, driver, tmp_path_factory.mktemp("profile"), downloads) as browser:
        yield browser


@pytest.fixture
def page(browser, service, root):
    """The console, signed in by its link. No script may fail, and the page may break no policy."""
    write_climate(root)
    page = Console(browser)
    page.resize(1440, 900)
    browser.get(f"{service.url}/#token={service.token}")
    page.find("#entries button")
    yield page
    browser.get(f"{service.url}/console/icon.svg")  # Nothing here polls the service, or saves a draft.
    page.run("sessionStorage.clear()")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
