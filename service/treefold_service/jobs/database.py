"""The SQLite file behind the job store, used from one thread so that the event loop never waits for it."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from treefold_engine.errors import TreefoldError
from treefold_service.jobs.schema import FORMAT_VERSION, migrate

T = TypeVar("T")


class Database:
    def __init__(self, path: Path, temporary: bool = False) -> None:
        self._path = path
        self._temporary = temporary
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="treefold-store")
        try:
            version = self._stored_version()
            if version > FORMAT_VERSION:
                raise TreefoldError(
                    "conflict",
                    f"The job store {path} has format {version}, and this Treefold knows formats up to "
                    f"{FORMAT_VERSION}. Upgrade Treefold, or use another --state.",
                )
            path.touch(mode=0o600)
            self._connection = sqlite3.connect(path, check_same_thread=False)
            self._synchronous(durable=True)
            self._connection.execute("PRAGMA fullfsync = ON")  # Or macOS stops at the drive's cache.
            self._connection.execute("PRAGMA journal_mode = WAL")
            migrate(self._connection, version)
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    async def rows(self, query: str, *values: Any) -> list[Any]:
        return await self._run(lambda: self._connection.execute(query, values).fetchall())

    async def change(self, edit: Callable[[sqlite3.Connection], T], durable: bool = True) -> T:
        """One transaction. It survives kill -9 either way; if `durable`, a power cut too."""

        def transaction() -> T:
            self._synchronous(durable)
            with self._connection:
                return edit(self._connection)

        return await self._run(transaction)

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.OperationalError as error:
            raise self._failure(error) from None

    def _synchronous(self, durable: bool) -> None:
        level = "OFF" if self._temporary else "FULL" if durable else "NORMAL"
        self._connection.execute(f"PRAGMA synchronous = {level}")

    def _stored_version(self) -> int:
        if not self._path.exists():
            return 0
        with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

    def _failure(self, error: Exception) -> TreefoldError:
        return TreefoldError(
            "storage_failed", f"The job store {self._path} cannot be used: {error}. Check its disk and space."
        )
