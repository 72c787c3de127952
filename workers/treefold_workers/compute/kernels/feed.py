"""What a fold consumes: elements as they are stored, decoded on the way in, or other states."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.decoding import Form, decode, form_of
from treefold_engine.dtypes import BOOL, F64, DType, has_nan
from treefold_engine.expr.functions import TRUE, isnan, not_a_value, where
from treefold_engine.expr.nodes import Expr, cast, substitute, var
from treefold_engine.inputs import Decoding
from treefold_engine.reducers.reducer import INDEX, VALID, WEIGHT, Reducer, State, operand
from treefold_workers.compute.devices.view import View

Meaning: TypeAlias = tuple[tuple[Expr, Expr], ...]
"""Pairs of a reducer's variable and its value in terms of a feed's inputs."""


class Feed(NamedTuple):
    inputs: tuple[State, ...]
    views: tuple[View, ...]
    meaning: Meaning | None
    """None if the one input is state `b`."""
    scalars: State = ()
    scalar_bits: tuple[int, ...] = ()

    def moved(self, move: Callable[[View], View]) -> Feed:
        return self._replace(views=tuple(map(move, self.views)))

    def reading(self, variable: Expr, view: View) -> Feed:
        return self._replace(inputs=(*self.inputs, (variable,)), views=(*self.views, view))

    def with_index(self, view: View) -> Feed:
        return self.reading(INDEX, view)

    def given(self, variable: Expr, value: np.generic) -> Feed:
        return self._replace(
            scalars=(*self.scalars, variable), scalar_bits=(*self.scalar_bits, bits_of(value))
        )

    def express(self, exprs: Iterable[Expr]) -> State:
        """Expressions over a reducer's element, as expressions over this feed's inputs."""
        return _expressed(tuple(exprs), self.meaning or ())

    def step(self, reducer: Reducer) -> State:
        return reducer.merge if self.meaning is None else self.express(reducer.step)


@lru_cache(maxsize=1024)
def _expressed(exprs: State, meaning: Meaning) -> State:
    return substitute(exprs, dict(meaning))


def states(reducer: Reducer, view: View) -> Feed:
    return Feed((reducer.b,), (view,), None)


def bits_of(value: np.generic) -> int:
    return int.from_bytes(value.tobytes(), sys.byteorder, signed=True)


class Stored(NamedTuple):
    view: View
    decoding: Decoding


def elements(operands: Sequence[Stored], weights: Stored | None, mask: Stored | None, skipna: bool) -> Feed:
    arrays = [each for each in (*operands, weights, mask) if each is not None]
    forms, values = [], list[np.generic]()
    for view, decoding in arrays:
        form, numbers = form_of(view.dtypes[0], decoding)
        forms.append(form)
        values += numbers
    inputs, meaning, scalars = _decoded(tuple(forms), weights is not None, mask is not None, skipna)
    return Feed(inputs, tuple(each.view for each in arrays), meaning, scalars, tuple(map(bits_of, values)))


@lru_cache(maxsize=256)
def _decoded(
    forms: tuple[Form, ...], weighted: bool, masked: bool, skipna: bool
) -> tuple[tuple[State, ...], Meaning, State]:
    scalars: list[Expr] = []

    def scalar(dtype: DType) -> Expr:
        scalars.append(var(f"scalar{len(scalars)}", dtype))
        return scalars[-1]

    inputs = [var(f"stored{number}", form.stored) for number, form in enumerate(forms)]
    decoded = [decode(raw, form, scalar) for raw, form in zip(inputs, forms, strict=True)]
    valid = TRUE
    if masked:
        value, missing = decoded.pop()
        valid = cast(value, BOOL) & ~missing & ~isnan(value)
    if weighted:
        decoded[-1] = cast(decoded[-1][0], F64), decoded[-1][1]
    values = []
    for value, missing in decoded:
        if skipna:
            valid &= ~(missing | isnan(value))
        elif has_nan(value.dtype):
            value = where(missing, not_a_value(value.dtype), value)
        values.append(value)
    names = [operand(number, value.dtype) for number, value in enumerate(values)]
    names[-1] = WEIGHT if weighted else names[-1]
    meaning = (*zip(names, values, strict=True), (VALID, valid))
    return tuple((raw,) for raw in inputs), meaning, tuple(scalars)
