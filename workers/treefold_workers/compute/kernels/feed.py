"""What a fold consumes: elements as they are stored, decoded on the way in, or other states."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.dtypes import BOOL, F64, DType, has_nan, native, real_part
from treefold_engine.expr.functions import FALSE, TRUE, isnan, not_a_value, parts, where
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


class _Form(NamedTuple):
    """The shape of a decoding. Its numbers are scalars, so that files packed differently share a kernel."""

    stored: DType
    unpacked: DType
    decoded: DType
    missing: int
    rules: tuple[str, ...]


_RULES = ("valid_min", "valid_max", "scale", "offset")


def elements(operands: Sequence[Stored], weights: Stored | None, mask: Stored | None, skipna: bool) -> Feed:
    arrays = [each for each in (*operands, weights, mask) if each is not None]
    forms, values = [], list[np.generic]()
    for view, decoding in arrays:
        stored = native(view.dtypes[0])
        rules = tuple(rule for rule in _RULES if getattr(decoding, rule) is not None)
        forms.append(_Form(stored, decoding.unpacked, decoding.dtype, len(decoding.missing), rules))
        if decoding.missing:
            values += list(np.array(decoding.missing, stored).view(real_part(stored)))
        values += [(stored if "valid" in r else decoding.unpacked).type(getattr(decoding, r)) for r in rules]
    inputs, meaning, scalars = _decoded(tuple(forms), weights is not None, mask is not None, skipna)
    return Feed(inputs, tuple(each.view for each in arrays), meaning, scalars, tuple(map(bits_of, values)))


@lru_cache(maxsize=256)
def _decoded(
    forms: tuple[_Form, ...], weighted: bool, masked: bool, skipna: bool
) -> tuple[tuple[State, ...], Meaning, State]:
    scalars: list[Expr] = []

    def scalar(dtype: DType) -> Expr:
        scalars.append(var(f"scalar{len(scalars)}", dtype))
        return scalars[-1]

    inputs = [var(f"stored{number}", form.stored) for number, form in enumerate(forms)]
    decoded = [_decode(raw, form, scalar) for raw, form in zip(inputs, forms, strict=True)]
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


def _decode(raw: Expr, form: _Form, scalar: Callable[[DType], Expr]) -> tuple[Expr, Expr]:
    """The value, and whether it is declared missing."""
    missing = FALSE
    for _ in range(form.missing):
        matches = [part == scalar(part.dtype) for part in parts(raw)]
        missing |= matches[0] & matches[-1]
    if "valid_min" in form.rules:
        missing |= raw < scalar(raw.dtype)
    if "valid_max" in form.rules:
        missing |= raw > scalar(raw.dtype)
    value = cast(raw, form.unpacked)
    if "scale" in form.rules:
        value *= scalar(form.unpacked)
    if "offset" in form.rules:
        value += scalar(form.unpacked)
    return cast(value, form.decoded), missing
