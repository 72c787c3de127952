"""What a result says of itself, in the words of the CF conventions."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from treefold_engine import __version__, units
from treefold_engine.dtypes import DType
from treefold_engine.labels.dates import is_cf_time
from treefold_engine.metadata.model import Metadata
from treefold_engine.ops.registry import OPS

GIVEN_ATTRIBUTES = "treefold_given"
"""Of a result: those of its attributes that its job gave it, as they were given."""
_LONGEST_HISTORY = 100_000
_LONGEST_METHODS = 1000


def attributes_of(op: str, unit_power: int | None, dtype: DType, labels: Metadata) -> dict[str, Any]:
    """An output with no `op` is an expression's value as it stands. One given as None is left out."""
    derived = (
        {**_names(op, unit_power, labels), **_units(op, unit_power, dtype, labels)} if op else labels.attrs
    )
    return {name: value for name, value in {**derived, **labels.given}.items() if value is not None}


def _names(op: str, unit_power: int | None, labels: Metadata) -> dict[str, str]:
    """The mean of a temperature is a temperature. Its spread is not."""
    found = OPS.get(op) if unit_power else None  # A custom reducer may have any name.
    method, gives_values = (found.cell_method, found.gives_values) if found else (None, False)
    own, attrs = labels.attrs, {}
    if subject := own.get("long_name") or labels.name:
        if method and gives_values and "long_name" in own:
            attrs["long_name"] = subject
        else:
            attrs["long_name"] = f"{op} of {subject}"
    if "standard_name" in own and (gives_values or (method == "sum" and "units" not in labels.given)):
        attrs["standard_name"] = own["standard_name"]
    if method and labels.reduced is not None:
        added = "".join(f"{name}: " for name in dict.fromkeys(labels.reduced.values()))
        earlier = renamed_in(own.get("cell_methods", ""), labels.reduced)
        methods = f"{earlier} {added and added + method}".strip()
        attrs |= {"cell_methods": methods} if 0 < len(methods) <= _LONGEST_METHODS else {}
    return attrs


def renamed_in(methods: str, names: Mapping[str, str]) -> str:
    return re.sub(r"([^\s(]+):", lambda found: f"{names.get(found[1], found[1])}:", methods)


def _units(op: str, unit_power: int | None, dtype: DType, labels: Metadata) -> Mapping[str, str | None]:
    own = labels.attrs.get("units")
    if not own or unit_power is None or dtype.kind in "mM":
        return {}
    gives_values = op in OPS and OPS[op].gives_values
    if is_cf_time(labels.attrs):
        if gives_values:
            return {key: labels.attrs[key] for key in ("units", "calendar") if key in labels.attrs}
        own = own.partition(" since ")[0]
    is_spread = op == "std" and units.has_a_zero_point(own)
    is_difference = unit_power == 1 and (is_spread or units.is_difference(labels.attrs))
    return {"units": units.product((own, unit_power)), **(units.DIFFERENCE if is_difference else {})}


def group_attributes(names: Sequence[str], labels: Metadata) -> dict[str, Any]:
    if not labels.request:
        return {}
    line = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} treefold {__version__} {labels.request}"
    title = f"Treefold result: {', '.join(names[:10])}{', ...' if names[10:] else ''}"
    earlier = str(labels.about.get("history", labels.history)).strip()[-_LONGEST_HISTORY:]
    given = {**labels.about, GIVEN_ATTRIBUTES: json.dumps(labels.about)} if labels.about else {}
    return {"Conventions": "CF-1.10", "title": title, **given, "history": f"{earlier}\n{line}".strip()}


def with_job(attributes: Mapping[str, Any], job_id: str | None) -> dict[str, Any]:
    """Tasks do not know their job's id, so it joins the history when the result is handed over."""
    history, note = attributes.get("history"), f" (job {job_id})"
    is_due = job_id and history and not history.endswith(note)
    return {**attributes, "history": f"{history}{note}"} if is_due else dict(attributes)
