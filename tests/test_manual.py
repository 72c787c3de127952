"""The manual's links lead somewhere, and its tables leave nothing out."""

import re

import pytest

from tests.support.paths import REPOSITORY
from treefold_service.settings import SchedulerSettings, Settings, WorkerSettings

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_settings_page_has_every_setting_and_no_other():
    first_cells = re.findall(r"(?m)^\| (`[a-z][^|]+)\|", prose(REPOSITORY / "docs/settings.md"))
    real = {name for role in (Settings, SchedulerSettings, WorkerSettings) for name in role.model_fields}
    assert set(re.findall(r"\w+", " ".join(first_cells))) == real
