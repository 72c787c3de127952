"""What `treefold reduce` reduces, with its mask and weights: stored arrays, or expressions of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from treefold.cli import _spelling as spelling
from treefold.cli._options import Text, Texts
from treefold_engine.errors import invalid

LATITUDES = ("lat", "latitude", "nav_lat")

Described = Callable[[], dict[str, Any]]
"""Asks the service for the first file's variables."""


@dataclass
class Subject:
    """The fields after `stored` are flags."""

    stored: dict[str, Any]
    of: Texts
    variable: Texts
    variables: Texts
    operand: Texts
    inputs: Texts
    where: Text
    weights: Text

    def __post_init__(self) -> None:
        flags = {"--of": self.of, "--variable": self.variable, "--variables": self.variables}
        given = [flag for flag, value in flags.items() if value]
        if len(given) > 1:
            raise invalid(f"{given[0]} and {given[1]} both say what to reduce. Keep one.")

    def job(self, described: Described, step: dict[str, Any]) -> dict[str, Any]:
        """`step` holds the op and how it is applied."""
        keys = step["groupby"] if isinstance(step["groupby"], list) else [step["groupby"] or {}]
        texts = [self.where, self._plain_weights, *(key.get("by") for key in keys)]
        has_expression = any(spelling.is_expression(text) for text in texts if text)
        is_analysis = bool(self.of or self.inputs or has_expression)
        step = dict(step)
        for field, text in (("where", self.where), ("weights", self._plain_weights)):
            step[field] = None if text is None else self._array(text, is_analysis)
        if self.weights is not None and self._plain_weights is None:
            step["weights"] = {"coslat": self.weights[7:] or _latitude(described())}
        if not is_analysis:
            return self._arrays() | step
        if self.variables:
            return self._for_each_variable(described(), step)
        return self._analysis(described) | step

    @property
    def _plain_weights(self) -> Text:
        is_coslat = self.weights == "coslat" or str(self.weights).startswith(("coslat:", "coslat="))
        return None if is_coslat else self.weights

    @property
    def _first_file(self) -> str:
        uri = self.stored["uri"]
        return str(uri[0] if isinstance(uri, list) else uri)

    def _arrays(self) -> dict[str, Any]:
        operands = [{**self.stored, "variable": name} for name in spelling.items(self.variable)]
        operands = (operands or [self.stored]) + self._further_operands()
        names = spelling.items(self.variables)
        return {
            "source": spelling.one_or_more(operands),
            "variables": "*" if names == ["*"] else names or None,
        }

    def _analysis(self, described: Described) -> dict[str, Any]:
        names = [] if self.of else spelling.items(self.variable) or [_only_variable(described())]
        further = {f"operand_{n}": source for n, source in enumerate(self._further_operands(), 2)}
        operands = [*(self.of or ()), *(f"`{name}`" for name in names), *further]
        return {
            "source": self.stored,
            "of": spelling.one_or_more(operands),
            "inputs": self._inputs() | further or None,
        }

    def _for_each_variable(self, known: dict[str, Any], step: dict[str, Any]) -> dict[str, Any]:
        """A job's `variables` takes no expressions, so this writes out the steps that it stands for."""
        if self.operand:
            raise invalid("--operand does not go with --variables. Use --of for each operand.")
        names, axes = spelling.items(self.variables), step["axis"]

        def own_axes(name: str) -> Any:
            others = {dim for each in known.values() for dim in each["dims"] or ()}
            others -= set(known.get(name, {}).get("dims") or ())
            return axes and [axis for axis in axes if axis not in others]

        if names == ["*"]:
            names = [name for name in known if known[name]["role"] == "data" and own_axes(name) != []]
        steps = {
            f"{name} reduced": step | {"of": f"`{name}`", "axis": own_axes(name) or axes} for name in names
        }
        outputs = dict(zip(names, steps, strict=True))
        return {"source": self.stored, "inputs": self._inputs() or None, "steps": steps, "outputs": outputs}

    def _inputs(self) -> dict[str, Any]:
        entries = spelling.by_dimension(self.inputs, "--input", "truth=era5.zarr")
        return {name: spelling.source(text, self._first_file) for name, text in entries.items()}

    def _further_operands(self) -> list[dict[str, Any]]:
        return [spelling.source(text, self._first_file) for text in self.operand or ()]

    def _array(self, text: str, is_analysis: bool) -> Any:
        if spelling.is_expression(text):
            return text
        source = spelling.source(text, self._first_file)
        return f"`{text}`" if is_analysis and source.get("variable") == text else source


def _only_variable(variables: dict[str, Any]) -> str:
    names = [name for name, variable in variables.items() if variable["role"] == "data"]
    if len(names) != 1:
        raise invalid(f"Say what to reduce, with --of or --variable. The file has: {', '.join(names)}.")
    return names[0]


def _latitude(variables: dict[str, Any]) -> str:
    names = {name.lower(): name for name in variables}
    for name in LATITUDES:
        if name in names:
            return names[name]
    raise invalid(f"Name the latitude, as in --weights coslat:y. The file has: {', '.join(names.values())}.")
