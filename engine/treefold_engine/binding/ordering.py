"""Which steps each step of an analysis uses, and so the order to bind them in."""

from __future__ import annotations

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.expr.syntax import Syntax
from treefold_engine.job.model import Reducing, StepSpec, as_list, by_field

FILE_NAME = re.compile(r"[^\s()]+\.[a-z]\w{1,6}/?")


def operand_texts(step: str | Reducing, place: str) -> dict[str, str]:
    """A step's expressions in `of`, by their fields."""
    return {place[:-1]: step} if isinstance(step, str) else by_field(f"{place}of", as_list(step.of))


def steps_used(name: str, step: str | StepSpec, steps: Mapping[str, Any]) -> dict[str, TreefoldError]:
    """The steps that it names, each with an error that points at the name, in case it closes a circle."""
    texts = operand_texts(step, f"steps.{name}.")
    if isinstance(step, StepSpec):
        beside = {
            "weights": step.weights,
            "where": step.where,
            **{field: key.by for field, key in step.keys.items()},
        }
        texts |= {f"steps.{name}.{field}": text for field, text in beside.items() if isinstance(text, str)}
    used: dict[str, TreefoldError] = {}
    for field, text in texts.items():
        is_key = field.removeprefix(f"steps.{name}.").startswith("groupby")
        try:
            syntax = Syntax(f"`{text}`" if is_key and text in steps else text, field)
        except TreefoldError:
            if is_key or FILE_NAME.fullmatch(text):  # Binding knows it as a variable, or has more to say.
                continue
            raise
        used |= {other: syntax.error(at, "") for other, at in syntax.names().items() if other in steps}
    return used


def in_order(uses: dict[str, dict[str, TreefoldError]]) -> list[str]:
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        at = uses[circle[0]][circle[1]]
        detail = f"{at.detail[:-1]}the steps use each other in a circle: {brief(' -> '.join(circle), 300)}."
        raise invalid(detail, at.field) from None
