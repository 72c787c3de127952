"""The service's own storage, which it shares with the workers: uploads, results and saved states."""

import json
import uuid
from pathlib import Path

from treefold_engine.errors import TreefoldError
from treefold_service.jobs.record import JobRecord, Recipe, attempt_name
from treefold_workers import results
from treefold_workers.saving.checkpoints import Checkpoints, Earlier
from treefold_workers.saving.record_store import RecordStore
from treefold_workers.storage import locate

FORMAT_VERSION = 1
SHORT_SECONDS = 1.0
"""A job that has run for less saves no progress."""


class ServiceStorage:
    def __init__(self, url: str, state: Path, temporary: bool = False) -> None:
        self._temporary = temporary
        self.location = locate(url)
        self._prefix = f"{self.location}/"
        self.marker = f"services/{_service_id(state)}"

    def claim(self) -> None:
        """Check the layout's version, and leave the marker by which workers recognise this storage."""
        description = self.location / "treefold.json"
        if not description.exists():
            description.write(json.dumps({"format": FORMAT_VERSION}).encode(), durable=True)
        try:
            version = int(json.loads(description.read())["format"])
        except (ValueError, KeyError, TypeError):
            raise TreefoldError(
                "storage_failed", f"{description} is damaged. Restore or remove it."
            ) from None
        if version > FORMAT_VERSION:
            raise TreefoldError(
                "conflict",
                f"The storage {self.location} has format {version}, and this Treefold knows formats up to "
                f"{FORMAT_VERSION}. Upgrade Treefold, or use another --storage.",
            )
        self._write_marker()
        if not self.location.remote:
            for entry in (self.location / "uploads").list():
                if entry.name.endswith(".partial"):  # The last run was killed during this upload.
                    (self.location / "uploads" / entry.name).delete_tree()

    def problem(self) -> str | None:
        try:
            self._write_marker()
        except TreefoldError as error:
            return error.detail
        return None

    def _write_marker(self) -> None:
        (self.location / self.marker).write(b"A Treefold service keeps its uploads and results here.\n")

    def holds(self, url: str) -> bool:
        return url.startswith(self._prefix)

    def upload(self, upload_id: str) -> str:
        return str(self.location / "uploads" / f"{upload_id}.npy")

    def states(self, job_id: str) -> str:
        return str(self.location / "states" / job_id)

    def progress(self, job_id: str) -> str:
        return str(self.location / "progress" / job_id)

    def checkpoints(self, job: JobRecord) -> Checkpoints:
        progress, states = (RecordStore(at(job.id), job.recipe.secret) for at in (self.progress, self.states))
        saves_from = (job.started_at or 0) + SHORT_SECONDS
        lasts = job.target is not None or not self._temporary
        return Checkpoints(progress, states, self.earlier(job.recipe), saves_from, outlasts_service=lasts)

    def earlier(self, recipe: Recipe) -> Earlier | None:
        if recipe.starts_from is None:
            return None
        return Earlier(RecordStore(self.states(recipe.starts_from), recipe.secret), recipe.earlier_snapshots)

    def litter(self, job: JobRecord) -> list[str]:
        """What is of no use once the job has ended as it has."""
        places = [*job.earlier_stagings, self.progress(job.id)]
        places += [] if job.result == job.staging else [job.staging]
        return places + ([job.states] if job.states and not job.result else [])

    def staging(self, job_id: str, attempt: int, target: str | None) -> str:
        """Where an attempt writes. Without a `target` the result stays there, unseen until it succeeds."""
        name = attempt_name(job_id, attempt)
        return results.staging_for(locate(target), name) if target else str(self.location / "results" / name)


def _service_id(state: Path) -> str:
    file = state / "id"
    if not file.exists() or not file.read_text():
        file.write_text(uuid.uuid4().hex)
    return file.read_text()
