"""`--op`, and the flags that are an op's parameters. Only the service knows which op takes which."""

from functools import cached_property
from typing import Any

from treefold._client import Client


class Ops:
    def __init__(self, client: Client, names: list[str]) -> None:
        self._client = client
        self._names = names

    def taking(self, parameter: str) -> list[str]:
        return [name for name in self._names if parameter in self._parameters.get(name.lower(), ())]

    def with_parameters(self, parameters: dict[str, Any]) -> list[dict[str, Any]]:
        """Each goes to the ops that take it. If none does it goes to all, for the service to explain."""
        given = {name: value for name, value in parameters.items() if value is not None}
        takers = {name: self.taking(name) or self._names for name in given}
        return [
            {"name": op, **{name: given[name] for name in given if op in takers[name]}} for op in self._names
        ]

    @cached_property
    def _parameters(self) -> dict[str, list[str]]:
        return {op["name"]: op["parameters"] for op in self._client.ops()}
