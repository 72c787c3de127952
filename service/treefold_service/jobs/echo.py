"""A job's request as it is shown back: as sent, less large inline data."""

import json
from typing import Any

MOST_VALUES = 1000


def echo_of(body: Any) -> str:
    return json.dumps(_shortened(body), separators=(",", ":"))


def echo_of_text(body: str) -> str:
    return echo_of(json.loads(body))


def _shortened(value: Any) -> Any:
    """By the shape of the JSON alone, so that it holds wherever a job may name a source."""
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_given = isinstance(value.get("data"), list) or isinstance(value.get("upload"), str)
    if not is_given:
        return {key: _shortened(item) for key, item in value.items()}
    shown = {key: _values(item) if key == "data" else item for key, item in value.items()}
    if isinstance(value.get("coords"), dict):
        shown["coords"] = {name: _values(_shortened(labels)) for name, labels in value["coords"].items()}
    return shown


def _values(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    count = _count(data)
    return data if count <= MOST_VALUES else {"omitted": count}


def _count(data: list[Any]) -> int:
    """An empty list counts, since there can be millions of them."""
    return sum(_count(item) if isinstance(item, list) else 1 for item in data) or 1
