"""What is known about a job."""

import json
import math
import secrets
import uuid
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from treefold_engine.settings import Limits, PlanSettings
from treefold_service.jobs.usage import Usage

JobStatus: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]


_FAMILY_DIGITS = 12


def new_job_id(refreshes: str | None = None) -> str:
    """A job and its refreshes end alike, so that each knows the others' result at their `output`."""
    fresh = uuid.uuid4().hex
    return fresh[:-_FAMILY_DIGITS] + refreshes[-_FAMILY_DIGITS:] if refreshes else fresh


def is_of_family(attempt: str | None, job_id: str) -> bool:
    return attempt is not None and attempt.rpartition("-")[0].endswith(job_id[-_FAMILY_DIGITS:])


def attempt_name(job_id: str, attempt: int) -> str:
    return f"{job_id}-{attempt}"


@dataclass(frozen=True)
class Recipe:
    """With the request, all that it takes to run a job again and get the same bits."""

    settings: PlanSettings
    uploads: dict[str, str]
    results: dict[str, str]
    snapshots: dict[str, str] = field(default_factory=dict)
    """By repository and branch, as they were when the job was accepted."""
    secret: str = field(default_factory=secrets.token_hex)
    """Signs its saved states. A refresh has that of the job that it refreshes."""
    refreshes: str | None = None
    """That job's id."""
    earlier_snapshots: dict[str, str] = field(default_factory=dict)
    """Those of the job whose states it starts from."""
    follows: str | None = None
    """For a graph that refreshes no job, the caller's earlier one whose states it starts from."""

    @property
    def starts_from(self) -> str | None:
        return self.refreshes or self.follows

    def after(self, earlier: "JobRecord") -> "Recipe":
        """With what it takes to read that job's states."""
        own = earlier.recipe
        return replace(self, secret=own.secret, earlier_snapshots=own.snapshots, follows=earlier.id)


@dataclass(frozen=True)
class JobRecord:
    """Times are seconds since the epoch."""

    id: str
    caller: str
    title: str
    recipe: Recipe
    plan: dict[str, Any]
    created_at: float
    total: int
    warnings: list[str]
    deadline: float | None = None
    target: str | None = None
    """The caller's `output`."""
    overwrite: bool = False
    key: str | None = None
    """The caller's Idempotency-Key, and below it a digest of the request that came with it."""
    fingerprint: str | None = None

    status: JobStatus = "queued"
    done: int = 0
    attempt: int = 0
    """Each attempt writes to a place of its own, where the stray tasks of an earlier one cannot reach."""
    staging: str = ""
    earlier_stagings: list[str] = field(default_factory=list)
    """Those of its earlier attempts, from which finished tiles are taken over."""
    states: str | None = None
    """Where a refreshable job keeps them."""
    publishing: bool = False
    """The result is complete and on its way to `target`. After a crash, only that move is repeated."""
    state_bytes: int = 0
    """What its saved states take or, if that is more, are planned to."""
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    error: dict[str, Any] | None = None
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def result(self) -> str | None:
        """Where the outputs are, once there are some."""
        return (self.target or self.staging) if self.status == "succeeded" else None

    @property
    def kept_at(self) -> list[str]:
        """The places that go when it does."""
        return [place for place in (None if self.target else self.result, self.states) if place]

    @property
    def holds(self) -> Usage:
        """What it takes of its caller's quota. A result at an `output` is no longer the service's."""
        outputs = (self.outputs or self.plan["outputs"]).values()
        results = sum(math.prod(each["shape"]) * np.dtype(each["dtype"]).itemsize for each in outputs)
        if not self.ended:
            return Usage(0, results, self.plan.get("bytes_written", 0), self.state_bytes)
        return Usage(0, results if self.result == self.staging else 0, 0, self.state_bytes)

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"recipe": asdict(self.recipe)})

    @staticmethod
    def from_json(text: str) -> "JobRecord":
        fields = json.loads(text)
        recipe = fields["recipe"]
        settings = PlanSettings(**recipe["settings"] | {"limits": Limits(**recipe["settings"]["limits"])})
        return JobRecord(**fields | {"recipe": Recipe(**recipe | {"settings": settings})})
