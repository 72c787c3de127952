"""What a fold consumes: elements as they are stored, decoded on the way in, or other states."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.decoding import Form, decode, form_of
from treefold_engine.dtypes import BOOL, F64, Array, DType, has_nan
from treefold_engine.expr.functions import TRUE, not_a_value, where
from treefold_engine.expr.nodes import COMPARISONS, Expr, cast, node, substitute, var, walk
from treefold_engine.inputs import Decoding
from treefold_engine.logical.elements import Formula, term
from treefold_engine.logical.maps import Scalar
from treefold_engine.reducers.reducer import INDEX, VALID, WEIGHT, Batch, Reducer, State, operand
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.view import View

Substitutions: TypeAlias = tuple[tuple[Expr, Expr], ...]
"""Pairs of a reducer's variable and its value in terms of a feed's inputs."""

_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_MOST_ARGUMENTS = 16
"""Each takes a register, or a place on the stack."""


class Feed(NamedTuple):
    inputs: tuple[State, ...]
    views: tuple[View, ...]
    substitutions: Substitutions | None
    """None if the one input is state `b`."""
    scalars: State = ()
    scalar_bits: tuple[int, ...] = ()

    def emit(self, device: Device, exprs: State, shape: Sequence[int]) -> tuple[Array, ...]:
        """Expressions over an element, for every element."""
        target = device.allocate([each.dtype for each in exprs], shape)
        loop = Loop(self.inputs, self.scalars, emit=self.express(exprs))
        device.launch(loop, shape, [*self.views, target], scalars=self.scalar_bits)
        return device.download(target, shape)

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
        return _expressed(tuple(exprs), self.substitutions or ())

    def step(self, reducer: Reducer) -> State:
        return reducer.merge if self.substitutions is None else self.express(reducer.step)

    def loop(self, reducer: Reducer) -> Loop:
        """What folds this feed into a state in memory."""
        batch = None if self.substitutions is None else reducer.batch
        expressed = batch and Batch(*map(self.express, batch))
        return Loop(self.inputs, self.scalars, reducer.a, self.step(reducer), batch=expressed)


@lru_cache(maxsize=1024)
def _expressed(exprs: State, substitutions: Substitutions) -> State:
    return substitute(exprs, dict(substitutions))


def states(reducer: Reducer, view: View) -> Feed:
    return Feed((reducer.b,), (view,), None)


def bits_of(value: np.generic) -> int:
    return int.from_bytes(value.tobytes(), sys.byteorder, signed=True)


class RawTerm(NamedTuple):
    view: View
    decoding: Decoding


def elements(formula: Formula, terms: Sequence[RawTerm]) -> Feed:
    formula, constants = _without_constants(formula)
    forms, values = [], list[np.generic]()
    for view, decoding in terms:
        form, numbers = form_of(view.dtypes[0], decoding)
        forms.append(form)
        values += numbers
    inputs, substitutions, scalars = _decoded(formula, tuple(forms))
    bits = (*map(bits_of, values), *constants.values())
    return Feed(inputs, tuple(each.view for each in terms), substitutions, (*scalars, *constants), bits)


@lru_cache(maxsize=256)
def _without_constants(formula: Formula) -> tuple[Formula, dict[Expr, int]]:
    """Thresholds and factors become arguments, so that formulas which differ only in them share a kernel.

    Also gives each argument's bits.
    """
    parts = (*formula.operands, formula.weights, formula.mask)
    new: dict[Expr, Expr] = {}
    arguments: dict[Expr, Expr] = {}
    for old in walk(expr for part in parts if part is not None for expr in part):
        args = [new[arg] for arg in old.args]
        if old.op in COMPARISONS or (old.op in _ARITHMETIC and old.dtype.kind == "f"):
            for place, arg in enumerate(args):
                if arg.op == "const" and arg.dtype.kind in "iuf" and len(arguments) < _MOST_ARGUMENTS:
                    args[place] = arguments.setdefault(arg, var(f"constant{len(arguments)}", arg.dtype))
        new[old] = node(old.op, old.dtype, tuple(args)) if args else old
    *operands, weights, mask = (part and Scalar(*map(new.__getitem__, part)) for part in parts)
    bits = {argument: bits_of(constant.value) for constant, argument in arguments.items()}
    return Formula(tuple(filter(None, operands)), weights, mask, formula.skipna), bits


@lru_cache(maxsize=256)
def _decoded(formula: Formula, forms: tuple[Form, ...]) -> tuple[tuple[State, ...], Substitutions, State]:
    scalars: list[Expr] = []

    def scalar(dtype: DType) -> Expr:
        scalars.append(var(f"scalar{len(scalars)}", dtype))
        return scalars[-1]

    inputs = [var(f"stored{number}", form.stored) for number, form in enumerate(forms)]
    terms: dict[Expr, Expr] = {}
    for number, (raw, form) in enumerate(zip(inputs, forms, strict=True)):
        terms |= zip(term(number, form.decoded), decode(raw, form, scalar), strict=False)
    valid = TRUE
    if formula.mask is not None:
        mask = Scalar(*substitute(formula.mask, terms))
        valid = cast(mask.value, BOOL) & ~mask.gap
    named = {operand(number, each.value.dtype): each for number, each in enumerate(formula.operands)}
    if formula.weights is not None:
        named[WEIGHT] = formula.weights._replace(value=cast(formula.weights.value, F64))
    substitutions = []
    for name, element in named.items():
        value, missing, _ = element = Scalar(*substitute(element, terms))
        if formula.skipna:
            valid &= ~element.gap
        elif has_nan(value.dtype):
            value = where(missing, not_a_value(value.dtype), value)
        substitutions.append((name, value))
    return tuple((raw,) for raw in inputs), (*substitutions, (VALID, valid)), tuple(scalars)
