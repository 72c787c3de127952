"""What the routes answer, as the OpenAPI document describes it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from treefold_service.jobs.record import JobStatus


class Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)  # Most starts never need the schemas.


class Problem(Answer):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs.", examples=["invalid_request"])
    detail: str = Field(description="The value, the limit and the remedy, for people.")
    field: str | None = Field(default=None, description="The part of the job at fault.", examples=["axis"])


class Pass(Answer):
    """One walk over some arrays."""

    steps: list[str]
    reads: list[str]
    writes: list[str] = Field(description="The arrays that it leaves in scratch storage for later passes.")
    bytes_read: int
    bytes_reused: int = 0
    bytes_written: int


class Counted(Answer):
    """What the tasks found, to hold against the plan."""

    bytes_read: int
    task_memory: int


class Plan(Answer):
    """How a job runs. One that the first release accepted lacks the fields that are not required."""

    model_config = ConfigDict(extra="allow")

    outputs: dict[str, dict[str, Any]] = Field(description="Per name: `shape`, `dtype` and `dims`.")
    simplified: dict[str, Any] = Field(description="The `shape` after joining like axes, and `reduce_first`.")
    passes: list[Pass] = []
    tasks: int
    depth: int
    parallelism: int = Field(default=1, description="How many threads its widest part can keep busy.")
    bytes_read: int = Field(description="Of every array, each time that it is decoded.")
    bytes_reused: int = Field(default=0, description="What a refresh does not read, since it has the states.")
    bytes_kept: int = Field(default=0, description="A refreshable job's states, before they are compressed.")
    bytes_written: int = Field(default=0, description="To scratch storage.")
    task_memory: int
    skipna: bool
    device: Literal["cpu", "gpu"]
    notes: list[str] = Field(default=[], description="What may surprise, such as partial windows.")
    counted: Counted | None = Field(default=None, description="Once a job has run.")


class Progress(Answer):
    """In tasks."""

    done: int
    total: int


class Output(Answer):
    shape: list[int]
    dtype: str
    dims: list[str]
    url: str
    values: Any = Field(default=None, description="Present when there are at most 1,000.")


class Job(Answer):
    id: str
    title: str = Field(examples=["mean, std of t2m in era5.zarr"])
    status: JobStatus
    progress: Progress
    plan: Plan
    warnings: list[str]
    snapshots: dict[str, str] = Field(description="The Icechunk snapshots that it reads.")
    refreshable: bool
    refreshes: str | None = Field(description="The job that this is a refresh of.")
    error: Problem | None
    output: str | None = Field(description="Where the result goes, if the job named a place.")
    outputs: dict[str, Output] = Field(description="In the order of the ops; empty until the job succeeds.")
    storage_bytes: int = Field(description="What it takes of its caller's quota.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    expires_at: datetime | None
    request: dict[str, Any] | None = Field(
        default=None, description="The job as it was sent, less large inline data. From `GET /v1/jobs/{id}`."
    )
    sources: list[str] | None = Field(
        default=None, description="The files and stores that it reads, if asked."
    )


class Storage(Answer):
    """In bytes. An unfinished job counts with all that it will need."""

    quota: int
    used: int
    uploads: int
    results: int
    scratch: int
    states: int


class JobPage(Answer):
    jobs: list[Job] = Field(description="Newest first, without `values`.")
    next_cursor: str | None
    storage: Storage


class Upload(Answer):
    id: str
    shape: list[int]
    dtype: str
    size: int = Field(description="In bytes.")
    expires_at: datetime


class Worker(Answer):
    """Sizes are in bytes. What the worker itself reports is null when it does not answer."""

    address: str
    threads: int
    memory_limit: int
    gpu: bool
    problem: str | None = Field(description="Why it is not used, if it is not.")
    version: str | None = None
    pid: int | None = None
    running: int | None = Field(default=None, description="Tasks.")
    memory: int | None = Field(default=None, description="Resident now.")
    peak_memory: int | None = Field(default=None, description="The most that was resident since it started.")
    spilled_bytes: int | None = Field(default=None, description="Written to disk since it started.")


class Workers(Answer):
    workers: list[Worker]


class Ops(Answer):
    ops: list[dict[str, Any]]


class Health(Answer):
    status: Literal["ok"]
    version: str


class Readiness(Answer):
    status: Literal["ready"]
    workers: int
    problems: list[str] = Field(description="Why some other workers are not used.")
