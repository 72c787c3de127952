"""Expires jobs and uploads, and removes what they and failed attempts leave in storage."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from treefold_engine.errors import TreefoldError
from treefold_service.jobs.store import SWEEP_DELAYS, Store
from treefold_workers import results
from treefold_workers.storage import locate

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0


class Cleaner:
    def __init__(self, store: Store, in_use: Callable[[], set[str]]) -> None:
        self._store = store
        self._in_use = in_use

    async def keep_cleaning(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._sweep(time.time())

    async def last_round(self) -> None:
        """An embedded service's store goes when it stops, and its memory of litter with it."""
        await self._sweep(time.time() + max(SWEEP_DELAYS))

    async def _sweep(self, due_by: float) -> None:
        try:
            await self._expire()
            if litter := await self._store.litter(due_by):
                removed = await self.remove(litter)
                await self._store.swept(removed, list({*litter} - {*removed}), RETRY_SECONDS)
        except TreefoldError as error:
            log.error(error.detail)

    async def _expire(self) -> None:
        try:
            await self._store.expire()
        except TreefoldError as error:  # Its disk may be full of what has expired.
            log.error(error.detail)
            await self.remove(await self._store.expired_places())

    async def delete(self, forget: Callable[[], Awaitable[list[str]]], places: list[str]) -> None:
        """Have the store `forget` something, and remove its places: first, if the store needs the room."""
        try:
            litter = await forget()
        except TreefoldError:
            await self.remove(places)
            litter = await forget()
        await self.remove(list({*litter, *places}))

    async def remove(self, locations: list[str]) -> list[str]:
        """Gives those that are gone. What an unfinished job reads is left for later."""
        in_use = self._in_use()
        return await asyncio.to_thread(lambda: [x for x in locations if x not in in_use and remove_place(x)])


def remove_place(location: str) -> bool:
    try:
        if results.is_staging(location):
            results.discard(location)  # Beside a caller's `output`, which may need to be put back.
        else:
            locate(location).delete_tree()
    except Exception as error:  # One bad location must not end the cleaning.
        log.warning(f"Could not remove {location}; it will be tried again. {error}")
        return False
    return True
