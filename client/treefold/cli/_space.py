"""`--regrid`, `--points` and `--shapes`."""

import os
import re
from collections.abc import Callable
from typing import Any

from treefold.cli import _spelling as spelling
from treefold.cli._options import Text
from treefold_engine.errors import invalid

_DEGREES = re.compile(r"[-+]?[\d.]+")
_OF_A_STEP = ("op", "axis", "window", "scan", "groupby", "weights", "skipna", "min_count", "keepdims")
_PLACE = "new_places"


def _file_and_name(text: str) -> tuple[str, str | None]:
    uri, colon, name = text.rpartition(":")
    is_split = colon and "/" not in name and not os.path.exists(text)
    return (uri, name or None) if is_split else (text, None)


def shapes_key(shapes: Text, cover: Text) -> dict[str, Any] | None:
    if shapes is None:
        if cover:
            raise invalid("--cover goes with --shapes.")
        return None
    uri, by = _file_and_name(shapes)
    return {"shapes": uri, "by": by, "cover": cover}


def new_places(
    regrid: Text, points: Text, method: Text, min_coverage: float | None, first_file: str
) -> tuple[str, dict[str, Any]] | None:
    """The call that takes an array there, and the inputs that it names."""
    if regrid and points:
        raise invalid("--regrid and --points both say where the values go. Keep one.")
    if (min_coverage is not None and not regrid) or (method and not (regrid or points)):
        raise invalid("--min-coverage goes with --regrid, and --regrid-method with that or --points.")
    if points:
        uri, index = _file_and_name(points)
        how = {"bilinear": "linear"}.get((method or "").lower(), (method or "linear").lower())
        return f"interp(lat={_PLACE}.lat, lon={_PLACE}.lon, method={how!r})", {
            _PLACE: {"uri": uri, "index": index}
        }
    if not regrid:
        return None
    options = f"method={method or 'conservative'!r}, min_coverage={min_coverage}"
    if _DEGREES.fullmatch(regrid) and not os.path.exists(regrid):
        return f"regrid({spelling.number(regrid, '--regrid')}, {options})", {}
    return f"regrid({_PLACE}, {options})", {_PLACE: spelling.source(regrid, first_file)}


def moved(
    job: dict[str, Any], call: str, inputs: dict[str, Any], described: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """The job as steps: its operands are masked, then moved, and then reduced."""
    job = {field: value for field, value in job.items() if value is not None}
    first, *further = job["source"] if isinstance(job["source"], list) else [job["source"]]
    operands = {f"operand_{number}": each for number, each in enumerate(further, 2)}
    source, variables = dict(first), job.pop("variables", None)
    variable = source.pop("variable", None)
    is_named_by_ops = "op" in job and not variables
    if of := job.pop("of", None):
        named = {"value": of if isinstance(of, list) else [of]}
    else:
        names = [variable] if variable else variables if isinstance(variables, list) else _maps(described())
        if len(names) > 1 and is_named_by_ops:
            raise invalid(f"Say what to reduce, with --variable or --variables: {', '.join(names)}.")
        named = {name: [f"`{name}`", *operands] for name in names}
    where, reduction = job.pop("where", None), {field: job.pop(field) for field in _OF_A_STEP if field in job}
    steps: dict[str, Any] = {}
    outputs: dict[str, str] = {}
    for name, texts in named.items():
        own: list[str] = []
        for text in texts:
            steps[masked := f"{name}, operand {len(own) + 1}"] = {"of": text, "where": where}
            own.append(f"`{masked}`.{call}")
        steps[step := f"{name}, in place"] = {"of": spelling.one_or_more(own), **reduction}
        if is_named_by_ops:
            outputs |= {op["name"].lower(): f"{step}.{op['name'].lower()}" for op in reduction["op"]}
        else:
            outputs[name.strip("/").replace("/", "_")] = step
    inputs = job.get("inputs", {}) | operands | inputs
    return job | {"source": source, "inputs": inputs or None, "steps": steps, "outputs": outputs}


def _maps(variables: dict[str, Any]) -> list[str]:
    """The data variables, without any that lack the last two dimensions of the widest."""
    data = {name: each for name, each in variables.items() if each["role"] == "data" and each["dims"]}
    if not data:
        raise invalid("The file has no variable with named dimensions, so it has no grid.")
    last = max((each["dims"] for each in data.values()), key=len)[-2:]
    return [name for name, each in data.items() if set(last) <= set(each["dims"])]
