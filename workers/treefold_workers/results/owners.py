"""Who wrote the result at an `output`. No other caller may replace it, or anything in it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from treefold_engine.errors import TreefoldError
from treefold_workers.results.layout import METADATA
from treefold_workers.storage import Location
from treefold_workers.storage.location import Denied, forbidden

JOB, CALLER = "treefold_job", "treefold_caller"
"""Attributes of a result's group."""


@dataclass(frozen=True)
class Caller:
    name: str
    earlier_owners: Mapping[str, str] = field(default_factory=dict)
    """By job, the callers of results from before those named their own."""

    def check_owns(self, folder: Location, target: Location) -> None:
        """Raise if `folder`, which writing `target` would change, is another caller's result."""
        attributes = _attributes_at(folder)
        job_id = str(attributes.get(JOB, "")).partition("-")[0]
        if attributes.get(CALLER, self.earlier_owners.get(job_id, self.name)) != self.name:
            what = "is" if folder == target else f"would change {folder}, which is"
            raise forbidden(f"{target} {what} another caller's output. Choose another.", "output")

    def check_owns_upwards(self, target: Location) -> None:
        """As far up as the roots and the credentials reach, since no job has written beyond them."""
        folder = target
        self.check_owns(folder, target)
        while folder.parent != folder and _is_in_reach(folder := folder.parent):
            self.check_owns(folder, target)


def _is_in_reach(folder: Location) -> bool:
    try:
        (folder / METADATA).stamp()
    except TreefoldError as error:
        if isinstance(error, Denied) or error.code == "forbidden":
            return False
        raise
    return True


def publisher_of(target: Location) -> str | None:
    """The id that the result there was staged under."""
    return _attributes_at(target).get(JOB)


def owner_of(target: Location) -> Caller | None:
    name = _attributes_at(target).get(CALLER)
    return None if name is None else Caller(name)


def _attributes_at(folder: Location) -> dict[str, Any]:
    """Those that tell who wrote it, as text."""
    file = folder / METADATA
    if file.stamp() is None:
        return {}
    try:
        attributes = json.loads(file.read())["attributes"]
        return {name: str(attributes[name]) for name in (JOB, CALLER) if name in attributes}
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
