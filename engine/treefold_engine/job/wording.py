"""What is wrong with a request, in words for its writer."""

from typing import Any

from pydantic import ValidationError

from treefold_engine.errors import TreefoldError, brief, invalid


def explained(error: ValidationError, body: Any) -> TreefoldError:
    # A union fails once per alternative. The one that got furthest is the one that was meant.
    problems = [(_path(body, problem["loc"], problem["type"]), problem) for problem in error.errors()]
    path, problem = max(problems, key=lambda item: (len(item[0]), _telling(item[1]["type"])))
    field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".") or None
    if problem["type"] == "missing":
        return invalid(f"The field {field!r} is required.", field)
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error":
        message += f", not {brief(problem['input'])}."
    return invalid(f"{field}: {message}" if field else message, field)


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
