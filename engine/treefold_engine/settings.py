"""The settings that a plan depends on. The same job, sources and settings give the same plan."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

MIB = 2**20
GIB = 2**30

DeviceName: TypeAlias = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class Limits:
    """Bounds on one job. Past any of them it is refused with `too_large`."""

    max_rank: int = 32
    max_chunk_bytes: int = 2 * GIB
    max_files: int = 100_000
    max_groups: int = 10_000_000
    max_tasks: int = 100_000
    max_result_bytes: int = 16 * 1024 * GIB


@dataclass(frozen=True)
class PlanSettings:
    task_memory: int = GIB
    """The most memory that one task may use."""
    leaf_bytes: int = 256 * MIB
    """About how much input a leaf reads in a large job."""
    device: DeviceName = "cpu"
    """For jobs that name none."""
    device_memory: int = 2 * GIB
    """The most GPU memory that one task may use."""
    limits: Limits = field(default_factory=Limits)
    refreshable: bool = False
    """As the job asks: its leaves are to stay as they are when its sources grow."""
