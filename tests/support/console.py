"""What a user does in the console."""

import json
from pathlib import Path
from typing import Any

from tests.support.browser import Page
from tests.support.servers import eventually


def key(name: str) -> str:
    """The selector of one of the form's controls."""
    return f'[data-key="{name}"]'


class Console(Page):
    def browse_to(self, root: Path, name: str) -> None:
        self.find("#entries button")
        if str(root) in self.find("#entries").text:  # With several roots, they are listed first.
            self.click("#entries button", str(root))
        self.click("#entries button", name)

    def open(self, file: str, variable: str) -> None:
        self.type(key("file"), file)
        self.click("#variables button", variable)

    def fill(self, fields: dict[str, str]) -> None:
        for name, text in fields.items():
            self.type(key(name), text)

    def tick(self, *names: str) -> None:
        for name in names:
            self.click(key(name))

    def planned(self, text: str = "") -> str:
        return self.find("#plan[aria-busy=false]", text or "Gives").text

    def settled(self) -> None:
        """The form has been planned or refused."""
        eventually(lambda: self.run("return document.querySelector('#plan').ariaBusy == 'false'"), 30)

    def follow(self, link: str) -> None:
        """The console loads itself again for a link that differs only in its fragment."""
        self.run("window.isStale = true")
        self.browser.get(link)
        eventually(lambda: self.run("return !window.isStale"), 30)
        self.find("#console, #sign-in")

    def job(self) -> dict[str, Any]:
        """The form's job, as its JSON has it."""
        self.click("#as-json")
        text = self.value("#json")
        self.click("#as-json")
        return json.loads(text)

    def write(self, job: dict[str, Any] | str) -> None:
        if not self.find("#as-json").is_selected():
            self.click("#as-json")
        self.type("#json", job if isinstance(job, str) else json.dumps(job))

    def shown(self) -> str:
        """The id of the job on show."""
        return self.run("return document.querySelector('#request-part code')?.textContent")

    def start(self, button: str = "#run") -> str:
        """Gives the new job's id, once it has succeeded."""
        before = self.shown()
        self.click(button)
        eventually(lambda: self.shown() != before, 30)
        self.find("#job-status", "succeeded")
        return self.shown()

    def values(self) -> list[list[str]]:
        self.click("#result label", "Table")
        return self.table()

    def drawn(self) -> str:
        """The plot's picture, once it is up to date."""
        return self.find("#plot[aria-busy=false] img").get_attribute("src")
