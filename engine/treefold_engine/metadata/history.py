"""A job as a result's `history` records it."""

import json
from typing import Any

from pydantic import BaseModel

from treefold_engine.job import JobRequest

_LONGEST = 20_000
_LEFT_OUT = ("data", "coords", "nodes", "output", "overwrite", "deadline", "refreshable")
"""Inline values, and what has no bearing on the numbers."""


def as_text(job: JobRequest) -> str:
    text = json.dumps(_as_given(job))
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."


def _as_given(value: Any) -> Any:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        given = (name for name in fields if name in value.model_fields_set and name not in _LEFT_OUT)
        return {fields[name].alias or name: _as_given(getattr(value, name)) for name in given}
    if isinstance(value, dict):
        return {key: _as_given(item) for key, item in value.items()}
    return [_as_given(item) for item in value[:_LONGEST]] if isinstance(value, list) else value
