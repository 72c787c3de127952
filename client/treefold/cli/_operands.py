"""What `treefold reduce` reduces, with its mask and weights."""

from collections.abc import Callable
from typing import Any

from treefold.cli import _spelling as spelling
from treefold.cli._options import Texts
from treefold_engine.errors import invalid

LATITUDES = ("lat", "latitude", "nav_lat")


def operand_fields(
    stored: dict[str, Any], of: Texts, variable: Texts, variables: Texts, further: list[dict[str, Any]]
) -> dict[str, Any]:
    """`further` holds the sources of `--operand`."""
    flags = {"--of": of, "--variable": variable, "--variables": variables}
    given = [flag for flag, value in flags.items() if value]
    if len(given) > 1:
        raise invalid(f"{given[0]} and {given[1]} both say what to reduce. Keep one.")
    if variables and further:
        raise invalid("--operand does not go with --variables. Use --of for each operand.")
    if of:
        inputs = {f"operand_{number}": source for number, source in enumerate(further, 2)}
        return {"source": stored, "of": spelling.one_or_more([*of, *inputs]), "inputs": inputs}
    operands = [{**stored, "variable": name} for name in spelling.items(variable)] or [stored]
    names = spelling.items(variables)
    return {
        "source": spelling.one_or_more(operands + further),
        "variables": "*" if names == ["*"] else names or None,
    }


def named_by_variables(job: dict[str, Any]) -> dict[str, Any]:
    """`--keep-names`: the job with `variables`, whose outputs take their names."""
    if job.get("of") or isinstance(job["source"], list):
        raise invalid(
            "--keep-names is for stored variables that are reduced one by one. "
            "Name them with --variables, or leave it out."
        )
    source = dict(job["source"])
    variable = source.pop("variable", None)
    variables = [variable] if variable else job["variables"] or "*"
    return job | {"source": source, "variables": variables, "op": spelling.one_or_more(job["op"] or [])}


def array_field(text: str, first_file: str) -> dict[str, Any]:
    """`--where` or `--weights`."""
    if spelling.is_expression(text):
        return {"of": text}
    source = spelling.source(text, first_file)
    return {"of": f"`{text}`"} if source.get("variable") == text else source


def weights_field(text: str, first_file: str, described: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """`described` asks the service for the first file's variables."""
    if text == "coslat" or text.startswith(("coslat:", "coslat=")):
        return {"coslat": text[7:] or _latitude(described())}
    return array_field(text, first_file)


def _latitude(variables: dict[str, Any]) -> str:
    names = {name.lower(): name for name in variables}
    for name in LATITUDES:
        if name in names:
            return names[name]
    raise invalid(f"Name the latitude, as in --weights coslat:y. The file has: {', '.join(names.values())}.")
