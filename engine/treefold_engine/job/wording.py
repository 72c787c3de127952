"""What is wrong with a request, a parameter or a setting, in words for its writer."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, get_args

from pydantic import ValidationError
from pydantic_core.core_schema import ErrorType

from treefold_engine.errors import TreefoldError, brief, invalid

ErrorDetails: TypeAlias = Mapping[str, Any]
"""One of pydantic's errors."""

_WANTED = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("string_type", "string_unicode"), "text"),
    **dict.fromkeys(("list_type", "tuple_type"), "a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "an object"),
    **dict.fromkeys(("byte_size", "byte_size_unit", "byte_size_type"), "a size such as 512MiB or 8GiB"),
    **dict.fromkeys(("literal_error", "enum"), "{expected}"),
    "int_parsing_size": "a whole number with fewer digits",
    "finite_number": "a finite number",
    "none_required": "null",
    "path_type": "a path",
    "greater_than": "more than {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
    "too_short": "a list or object of {min_length} or more entries",
    "too_long": "a list or object of {max_length} or fewer entries",
    "string_too_short": "text of {min_length} or more characters",
    "string_too_long": "text of {max_length} or fewer characters",
    "string_pattern_mismatch": "text that matches {pattern}",
}
_UNWORDED = frozenset(get_args(ErrorType)) - {"value_error", *_WANTED}


def explained(error: ValidationError, body: Any) -> TreefoldError:
    # A union fails once per alternative. Those that got furthest are the ones that were meant.
    located = [(_path(body, problem["loc"], problem["type"]), problem) for problem in error.errors()]
    path, best = max(located, key=lambda item: (len(item[0]), _telling(item[1]["type"])))
    alike = [p for at, p in located if at == path and _telling(p["type"]) == _telling(best["type"])]
    field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".") or None
    if best["type"] == "missing":
        return invalid(f"The field {field!r} is required.", field)
    return invalid(complaint(field, alike), field)


def complaint(subject: str | None, problems: Sequence[ErrorDetails], secret: bool = False) -> str:
    """A sentence on one value. Several `problems` are the alternatives that it might have met."""
    first = problems[0]
    given = "" if secret else f", not {brief(first['input'])}"
    if first["type"] == "missing":
        return f"{subject} is required."
    if first["type"] in _UNWORDED:
        return f"{subject} cannot be {'that' if secret else brief(first['input'])}."
    if first["type"] in _WANTED:
        wanted = dict.fromkeys(_wanted(problem) for problem in problems if problem["type"] in _WANTED)
        return f"{subject} must be {' or '.join(wanted)}{given}."
    # The rest are worded by our own validators.
    if first["type"] == "value_error":
        sentence = str(first["msg"]).removeprefix("Value error, ")
    else:
        sentence = f"{first['msg']}{given}."
    return f"{subject}: {sentence}" if subject else sentence


def _wanted(problem: ErrorDetails) -> str:
    bounds = {name: _plain(value) for name, value in problem.get("ctx", {}).items()}
    return _WANTED[problem["type"]].format(**bounds)


def _plain(bound: Any) -> Any:
    return int(bound) if isinstance(bound, float) and bound.is_integer() else bound


def _telling(error_type: str) -> int:
    """A value of the right type that breaks a rule says more than one of another alternative's type."""
    return 0 if error_type.endswith("_type") else 1 if error_type == "source" else 2


def _path(body: Any, location: tuple[int | str, ...], error_type: str) -> list[int | str]:
    """The keys in pydantic's location that are the caller's, without the names of union members."""
    path: list[int | str] = []
    for key in location:
        if (isinstance(body, dict) and key in body) or (isinstance(body, list) and isinstance(key, int)):
            body = body[key]  # type: ignore[index]
            path.append(key)
    return [*path, location[-1]] if error_type == "missing" else path
