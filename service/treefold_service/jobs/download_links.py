"""Links to downloads, for a browser: it streams a file to disk only from a link, which can send no token."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from typing import NamedTuple

from treefold_engine.errors import TreefoldError

LIFE_SECONDS = 60
MOST_WAITING = 16
"""For each caller. A file that waits may hold temporary space."""


class Export(NamedTuple):
    """A file whose first bytes are made, so that it can no longer be refused."""

    caller: str
    media_type: str
    pieces: AsyncIterator[bytes]


class DownloadLinks:
    def __init__(self) -> None:
        self._waiting: dict[str, Export] = {}

    def offer(self, file: Export) -> str:
        """The ticket that fetches the file, once."""
        if sum(each.caller == file.caller for each in self._waiting.values()) >= MOST_WAITING:
            raise TreefoldError("busy", f"{MOST_WAITING} of your links are unused. Wait a minute.")
        ticket = secrets.token_urlsafe()
        self._waiting[ticket] = file
        asyncio.get_running_loop().call_later(LIFE_SECONDS, self._waiting.pop, ticket, None)
        return ticket

    def take(self, ticket: str) -> Export:
        if ticket not in self._waiting:
            raise TreefoldError("not_found", f"A link works once, within {LIFE_SECONDS} s. Ask for another.")
        return self._waiting.pop(ticket)
