"""Jobs, uploads, and the litter that waits to be removed, on disk."""

import asyncio
import json
import time
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any

from cachetools import LRUCache

from treefold_engine.errors import TreefoldError
from treefold_service.jobs.database import Database
from treefold_service.jobs.record import JobRecord, JobStatus
from treefold_service.jobs.usage import Usage
from treefold_workers.results import Caller

_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"
_MOST_AT_ONCE = 500

# A cancelled task needs a moment to notice, and one on a worker that is cut off may write much later. So
# litter is removed twice.
SWEEP_DELAYS = (1.0, 120.0)


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._earlier_owners: dict[str, str] | None = None
        self._ended: LRUCache[str, JobRecord] = LRUCache(16)
        """A record grows with its job's outputs, and the request for each of them needs it."""

    async def add(self, job: JobRecord, request: str, echo: str, sources: Sequence[str]) -> None:
        """The whole `request` is kept while the job may run or be refreshed, the rest as long as the job."""

        def edit(db: Connection) -> None:
            # An expired job that the cleaner has not yet reached gives up its key.
            db.execute("UPDATE jobs SET key = NULL WHERE caller = ? AND key = ?", (job.caller, job.key))
            db.execute(
                "INSERT INTO jobs (id, caller, key, status, record) VALUES (?, ?, ?, ?, ?)",
                (job.id, job.caller, job.key, job.status, job.to_json()),
            )
            db.execute("INSERT INTO requests VALUES (?, ?)", (job.id, request))
            db.execute("INSERT INTO origins VALUES (?, ?, ?)", (job.id, echo, json.dumps(sources)))

        await self._database.change(edit)

    async def update(self, job: JobRecord, litter: Iterable[str] = (), durable: bool = True) -> None:
        holds = job.holds if job.ended else Usage()

        def edit(db: Connection) -> None:
            db.execute(
                "UPDATE jobs SET status = ?, expires_at = ?, size = ?, states = ?, record = ? WHERE id = ?",
                (job.status, job.expires_at, holds.total, holds.states, job.to_json(), job.id),
            )
            if job.ended and not (job.states and job.result):
                db.execute("DELETE FROM requests WHERE id = ?", (job.id,))
            _add_litter(db, litter)

        await self._database.change(edit, durable)
        self._ended.pop(job.id, None)

    async def get(self, caller: str, job_id: str) -> JobRecord | None:
        return await self._one("id", caller, job_id)

    async def with_key(self, caller: str, key: str) -> JobRecord | None:
        return await self._one("key", caller, key)

    async def _one(self, column: str, caller: str, value: str) -> JobRecord | None:
        where = f"FROM jobs WHERE caller = ? AND {column} = ? AND {_UNEXPIRED}"
        rows = await self._database.rows(f"SELECT id {where}", caller, value, time.time())
        if not rows or rows[0][0] in self._ended:
            return self._ended[rows[0][0]] if rows else None
        rows = await self._database.rows(f"SELECT record {where}", caller, value, time.time())
        job = JobRecord.from_json(rows[0][0]) if rows else None
        if job and job.ended:
            self._ended[job.id] = job
        return job

    async def page(
        self, caller: str, before: int | None, limit: int, status: JobStatus | None
    ) -> tuple[list[JobRecord], int | None]:
        """The caller's jobs, newest first, and where the next page starts. Whether an unfinished job is
        queued or running is not current here, so asking for either gives both."""
        unfinished = status in ("queued", "running")
        rows = await self._database.rows(
            f"SELECT number, record FROM jobs WHERE caller = ? AND number < ? AND {_UNEXPIRED} "
            "AND (status = coalesce(?, status) OR (? AND expires_at IS NULL)) ORDER BY number DESC LIMIT ?",
            *(caller, 2**62 if before is None else before, time.time(), status, unfinished, limit + 1),
        )
        jobs = await asyncio.to_thread(lambda: [JobRecord.from_json(record) for _, record in rows[:limit]])
        return jobs, rows[limit - 1][0] if len(rows) > limit else None

    async def with_states(self, caller: str, limit: int) -> list[JobRecord]:
        """The caller's refreshable jobs that have succeeded, newest first."""
        rows = await self._database.rows(
            "SELECT record FROM jobs WHERE caller = ? AND size > 0 AND states > 0 AND status = 'succeeded' "
            f"AND {_UNEXPIRED} ORDER BY number DESC LIMIT ?",
            *(caller, time.time(), limit),
        )
        return await asyncio.to_thread(lambda: [JobRecord.from_json(record) for (record,) in rows])

    async def unfinished(self) -> list[JobRecord]:
        rows = await self._database.rows("SELECT record FROM jobs WHERE expires_at IS NULL ORDER BY number")
        return [JobRecord.from_json(record) for (record,) in rows]

    async def request(self, job_id: str) -> str:
        rows = await self._database.rows("SELECT body FROM requests WHERE id = ?", job_id)
        if not rows:
            raise TreefoldError("not_found", f"Job {job_id} has just expired or been deleted.")
        return str(rows[0][0])

    async def echo(self, job_id: str) -> Any:
        """None for a job that ended under format 1."""
        rows = await self._database.rows("SELECT request FROM origins WHERE id = ?", job_id)
        return json.loads(rows[0][0]) if rows else None

    async def sources(self, job_id: str) -> list[str]:
        rows = await self._database.rows("SELECT sources FROM origins WHERE id = ?", job_id)
        return await asyncio.to_thread(json.loads, rows[0][0]) if rows else []

    async def as_writer(self, caller: str) -> Caller:
        """The caller, with what it takes to tell its outputs from those of others."""
        if self._earlier_owners is None:  # Only a migration writes them.
            self._earlier_owners = dict(await self._database.rows("SELECT job, caller FROM earlier_owners"))
        return Caller(caller, self._earlier_owners)

    async def delete(self, job_id: str) -> list[str]:
        """Gives the locations that became litter."""
        return await self._database.change(lambda db: _delete_jobs(db, "id = ?", job_id))

    async def add_upload(
        self, caller: str, upload_id: str, location: str, expires_at: float, size: int
    ) -> None:
        row = (upload_id, caller, location, expires_at, size)
        await self._database.change(lambda db: db.execute("INSERT INTO uploads VALUES (?, ?, ?, ?, ?)", row))

    async def upload(self, caller: str, upload_id: str) -> str | None:
        query = f"SELECT location FROM uploads WHERE caller = ? AND id = ? AND {_UNEXPIRED}"
        rows = await self._database.rows(query, caller, upload_id, time.time())
        return rows[0][0] if rows else None

    async def delete_upload(self, upload_id: str) -> list[str]:
        return await self._database.change(lambda db: _delete_uploads(db, "id = ?", upload_id), durable=False)

    async def usage(self, caller: str) -> Usage:
        """Of its uploads and of its jobs that have ended."""
        ((uploads, jobs, states),) = await self._database.rows(
            "SELECT (SELECT total(size) FROM uploads WHERE caller = ?1 AND size > 0), "
            "total(size), total(states) FROM jobs WHERE caller = ?1 AND size > 0",
            caller,
        )
        return Usage(int(uploads), int(jobs - states), 0, int(states))

    async def largest(self, caller: str, count: int) -> list[tuple[int, str, str]]:
        """The size, kind and id of what holds most."""
        return await self._database.rows(
            "SELECT size, 'job', id FROM jobs WHERE caller = ?1 AND size > 0 UNION ALL "
            "SELECT size, 'upload', id FROM uploads WHERE caller = ?1 AND size > 0 ORDER BY 1 DESC LIMIT ?2",
            *(caller, count),
        )

    async def callers(self) -> list[str]:
        rows = await self._database.rows("SELECT caller FROM jobs UNION SELECT caller FROM uploads")
        return [caller for (caller,) in rows]

    async def expire(self) -> None:
        def edit(db: Connection) -> None:
            for delete in (_delete_jobs, _delete_uploads):
                delete(db, "expires_at <= ?", time.time())

        await self._database.change(edit, durable=False)

    async def expired_places(self) -> list[str]:
        """What `expire` would make litter."""
        due = f"WHERE expires_at <= ? LIMIT {_MOST_AT_ONCE}"
        records = await self._database.rows(f"SELECT record FROM jobs {due}", time.time())
        uploads = await self._database.rows(f"SELECT location FROM uploads {due}", time.time())
        places = [place for (record,) in records for place in JobRecord.from_json(record).kept_at]
        return places + [location for (location,) in uploads]

    async def litter(self, due_by: float) -> list[str]:
        query = "SELECT location FROM litter WHERE due_at <= ? ORDER BY due_at LIMIT 1000"
        return [location for (location,) in await self._database.rows(query, due_by)]

    async def swept(self, removed: list[str], kept: list[str], retry_in: float) -> None:
        def edit(db: Connection) -> None:
            now = time.time()
            later = "UPDATE litter SET due_at = ?, sweeps = sweeps + ? WHERE location = ?"
            db.executemany(later, [(now + SWEEP_DELAYS[1], 1, location) for location in removed])
            db.executemany(later, [(now + retry_in, 0, location) for location in kept])
            db.execute("DELETE FROM litter WHERE sweeps >= ?", (len(SWEEP_DELAYS),))

        await self._database.change(edit, durable=False)


def _delete_jobs(db: Connection, condition: str, value: object) -> list[str]:
    jobs = [JobRecord.from_json(record) for record in _take(db, "jobs", "record", condition, value)]
    for table in ("origins", "requests"):
        db.executemany(f"DELETE FROM {table} WHERE id = ?", [(job.id,) for job in jobs])
    return _add_litter(db, [place for job in jobs for place in job.kept_at])


def _delete_uploads(db: Connection, condition: str, value: object) -> list[str]:
    return _add_litter(db, _take(db, "uploads", "location", condition, value))


def _take(db: Connection, table: str, column: str, condition: str, value: object) -> list[str]:
    """Delete some rows, and give one column of them."""
    query = f"SELECT id, {column} FROM {table} WHERE {condition} LIMIT {_MOST_AT_ONCE}"
    rows = db.execute(query, (value,)).fetchall()
    db.executemany(f"DELETE FROM {table} WHERE id = ?", [(row_id,) for row_id, _ in rows])
    return [taken for _, taken in rows]


def _add_litter(db: Connection, locations: Iterable[str]) -> list[str]:
    litter = list(locations)
    due_at = time.time() + SWEEP_DELAYS[0]
    db.executemany("REPLACE INTO litter VALUES (?, ?, 0)", [(location, due_at) for location in litter])
    return litter
