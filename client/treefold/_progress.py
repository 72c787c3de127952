"""A progress bar for terminals and notebooks."""

import sys
from typing import Any, Self

from treefold._html import progress_html

QUIET_START = 0.5
"""Jobs that end sooner than this show no bar."""


def wants_progress(choice: bool | None) -> bool:
    if choice is not None:
        return choice
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar:
    """Appears when it is first shown, and leaves nothing behind."""

    def __init__(self, choice: bool | None, unit: str = "tasks") -> None:
        self.is_wanted = wants_progress(choice)
        self._unit = unit
        self._view: _Terminal | _Notebook | None = None

    def show(self, record: dict[str, Any]) -> None:
        if self.is_wanted:
            self._view = self._view or (_Notebook if _in_notebook() else _Terminal)(self._unit)
            self._view.show(record["status"], record["progress"]["done"], record["progress"]["total"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._view:
            self._view.close()


class _Terminal:
    def __init__(self, unit: str) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn(unit),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=None)
        self._bar.start()

    def show(self, status: str, done: int, total: int) -> None:
        self._bar.update(self._task, description=status, completed=done, total=total or None, refresh=True)

    def close(self) -> None:
        self._bar.stop()


class _Notebook:
    """Plain HTML updated in place, which needs no widget extension."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._handle = sys.modules["IPython"].display.display({"text/html": ""}, raw=True, display_id=True)

    def show(self, status: str, done: int, total: int) -> None:
        self._handle.update({"text/html": progress_html(status, done, total, self._unit)}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/html": ""}, raw=True)
