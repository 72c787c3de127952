"""What an op's output says of itself, from what its first operand said."""

import re
from typing import Any

from treefold_engine.dtypes import DType
from treefold_engine.ops.registry import OPS
from treefold_workers.data.results.labels import Labels
from treefold_workers.data.sources.dates import is_cf_time


def attributes_of(op: str, unit_power: int | None, dtype: DType, labels: Labels) -> dict[str, Any]:
    """An output with no `op` is an expression's value as it stands."""
    derived = _of_reduction(op, unit_power, dtype, labels) if op else labels.attrs
    return {**derived, **labels.given}


def _of_reduction(op: str, unit_power: int | None, dtype: DType, labels: Labels) -> dict[str, str]:
    subject = labels.attrs.get("long_name") or labels.name
    attrs = {"long_name": f"{op} of {subject}"} if subject else {}
    units = labels.attrs.get("units")
    if not units or unit_power is None or dtype.kind in "mM":
        return attrs
    if is_cf_time(labels.attrs):
        if op in OPS and OPS[op].gives_values:
            return attrs | {key: labels.attrs[key] for key in ("units", "calendar") if key in labels.attrs}
        units = units.partition(" since ")[0]
    if unit_power != 1 and units != "1":
        units = f"{units if re.fullmatch(r'[A-Za-z_]+', units) else f'({units})'}^{unit_power}"
    return attrs | {"units": units}
