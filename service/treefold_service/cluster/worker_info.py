"""A worker, as the service knows it."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from treefold_service.cluster.remote import GPU

UNCHECKED = "It has just joined and is being checked."


@dataclass
class WorkerInfo:
    address: str
    threads: int
    memory_limit: int
    gpu: bool
    supervised: bool
    """It is one of ours, so it is started again if it ends."""
    problem: str | None = UNCHECKED
    check_at: float = 0.0
    calls: int = 0
    """How many it is answering beside its tasks."""
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future)

    @staticmethod
    def of(address: str, identity: dict[str, Any]) -> "WorkerInfo":
        """From the scheduler's description."""
        return WorkerInfo(
            address=address,
            threads=identity["nthreads"],
            memory_limit=identity["memory_limit"] or 0,
            gpu=bool(identity["resources"].get(GPU)),
            supervised=identity.get("supervised", False),
        )
