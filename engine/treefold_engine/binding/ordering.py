"""Which steps each step of an analysis uses, and so the order to bind them in."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter

from treefold_engine.errors import TreefoldError, brief
from treefold_engine.expr.syntax import Syntax
from treefold_engine.job.rewriting import Step

FILE_NAME = re.compile(r"[^\s()]+\.[a-z]\w{1,6}/?")


def steps_used(step: Step, known: Container[str]) -> dict[str, Callable[[str], TreefoldError]]:
    """The steps that it names, each with a way to point an error at the name, in case it closes a circle."""
    keys = {field: key.by for field, key in step.spec.keys.items() if key.shapes is None}
    texts = {**step.operands, "weights": step.spec.weights, "where": step.spec.where, **keys}
    used: dict[str, Callable[[str], TreefoldError]] = {}
    for field, text in texts.items():
        if not isinstance(text, str):
            continue
        try:
            syntax = Syntax(f"`{text}`" if field in keys and text in known else text, step.place.at(field))
        except TreefoldError:
            if field in keys or FILE_NAME.fullmatch(
                text
            ):  # Binding knows it as a variable, or has more to say.
                continue
            raise
        used |= {name: partial(syntax.error, at) for name, at in syntax.names().items() if name in known}
    return used


def in_order(uses: Mapping[str, Mapping[str, Callable[[str], TreefoldError]]]) -> list[str]:
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        problem = f"the steps use each other in a circle: {brief(' -> '.join(circle), 300)}"
        raise uses[circle[0]][circle[1]](problem) from None
