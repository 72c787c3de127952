"""What is known about a job."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from treefold_engine.settings import Limits, PlanSettings

Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]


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


@dataclass(frozen=True)
class Job:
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

    status: Status = "queued"
    done: int = 0
    attempt: int = 0
    """Each attempt writes to a place of its own, where the stray tasks of an earlier one cannot reach."""
    staging: str = ""
    publishing: bool = False
    """The result is complete and on its way to `target`. After a crash, only that move is repeated."""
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

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"recipe": asdict(self.recipe)})

    @staticmethod
    def from_json(text: str) -> "Job":
        fields = json.loads(text)
        recipe = fields["recipe"]
        settings = PlanSettings(**recipe["settings"] | {"limits": Limits(**recipe["settings"]["limits"])})
        return Job(**fields | {"recipe": Recipe(**recipe | {"settings": settings})})
