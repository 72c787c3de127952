"""The job store's tables, as the migrations that lead from each format to the next."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import TypeAlias

from treefold_service.jobs.echo import echo_of_text
from treefold_service.jobs.record import JobRecord

Migration: TypeAlias = Callable[[Connection], None]


def _run(db: Connection, script: str) -> None:
    """Unlike `executescript`, this stays inside the open transaction."""
    for statement in script.split(";"):
        db.execute(statement)


def _create(db: Connection) -> None:
    _run(
        db,
        """
        CREATE TABLE jobs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            caller TEXT NOT NULL,
            key TEXT,
            status TEXT NOT NULL,
            expires_at REAL,
            record TEXT NOT NULL,
            UNIQUE (caller, key)
        );
        CREATE INDEX jobs_by_caller ON jobs (caller, number);
        CREATE INDEX jobs_by_expiry ON jobs (expires_at);
        CREATE TABLE requests (id TEXT PRIMARY KEY, body TEXT NOT NULL);
        CREATE TABLE uploads (
            id TEXT PRIMARY KEY, caller TEXT NOT NULL, location TEXT NOT NULL, expires_at REAL
        );
        CREATE INDEX uploads_by_expiry ON uploads (expires_at);
        CREATE TABLE litter (location TEXT PRIMARY KEY, due_at REAL NOT NULL, sweeps INTEGER NOT NULL);
        CREATE INDEX litter_by_time ON litter (due_at)
        """,
    )


def _add_origins_and_sizes(db: Connection) -> None:
    """Format 1 dropped a job's request at its end, and did not note an upload's size."""
    _run(
        db,
        """
        CREATE TABLE origins (id TEXT PRIMARY KEY, request TEXT NOT NULL, sources TEXT NOT NULL);
        ALTER TABLE jobs ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE jobs ADD COLUMN states INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE uploads ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
        CREATE INDEX jobs_by_size ON jobs (caller, size, states, id) WHERE size > 0;
        CREATE INDEX uploads_by_size ON uploads (caller, size, id) WHERE size > 0
        """,
    )
    for job_id, body in db.execute("SELECT id, body FROM requests"):
        db.execute("INSERT INTO origins VALUES (?, ?, '[]')", (job_id, echo_of_text(body)))
    for job_id, record in db.execute("SELECT id, record FROM jobs WHERE status = 'succeeded'").fetchall():
        db.execute("UPDATE jobs SET size = ? WHERE id = ?", (JobRecord.from_json(record).holds.total, job_id))


def _add_earlier_owners(db: Connection) -> None:
    """Up to format 2 a result at an `output` named only its job, whose record expires before the result."""
    _run(
        db,
        """
        CREATE TABLE earlier_owners (job TEXT PRIMARY KEY, caller TEXT NOT NULL);
        INSERT INTO earlier_owners SELECT id, caller FROM jobs WHERE json_extract(record, '$.target') NOT NULL
        """,
    )


MIGRATIONS: Sequence[Migration] = (_create, _add_origins_and_sizes, _add_earlier_owners)
"""The nth makes format n. One that was released never changes: add another."""

FORMAT_VERSION = len(MIGRATIONS)


def migrate(db: Connection, version: int, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """In one transaction, so that after a failure the release that wrote the store still opens it."""
    if version == len(migrations):
        return
    with db:
        db.execute("BEGIN")
        for migration in migrations[version:]:
            migration(db)
        db.execute(f"PRAGMA user_version = {len(migrations)}")
