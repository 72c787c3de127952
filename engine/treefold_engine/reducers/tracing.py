"""Tracing ops into one reducer. Ops that ask for the same accumulator share it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

from treefold_engine.dtypes import I32, I64, DType, has_nan
from treefold_engine.expr.functions import (
    FALSE,
    TRUE,
    any_of,
    from_parts,
    isnan,
    maximum,
    not_a_value,
    parts,
    usually,
    where,
)
from treefold_engine.expr.nodes import Expr, cast, const, substitute, variables
from treefold_engine.job.specs import OpSpec
from treefold_engine.reducers.reducer import (
    INDEX,
    PLAIN_RATIO,
    VALID,
    WEIGHT,
    Batch,
    Doubt,
    Fault,
    Finished,
    RatioFormula,
    Reducer,
    State,
    Tally,
    fields,
    operand,
)

Emptiness: TypeAlias = Literal["identity", "count", "status", "status or count"]
"""It always has one; it lacks one without a valid element; or the last operand is each element's `Status`,
and it lacks one if they say so, and perhaps if there are none."""


class Status(IntEnum):
    """Why an element does or does not add to a total. The greatest among them stands for all."""

    NO_ELEMENT = 0
    UNKNOWN = 1
    """Missing, and not known to be wanted."""
    UNWANTED = 2
    """Valid, but left out by `where`: a year without wet days has had no rain, not an unknown amount."""
    MISSING = 3
    VALID = 4


@dataclass(frozen=True)
class Program:
    """All that decides a job's reducer. Tasks carry this, and trace the reducer again."""

    ops: tuple[OpSpec, ...]
    fields: tuple[str, ...]
    """Each op's place in the job, for errors."""
    dtypes: tuple[DType, ...]
    weights: DType | None = None
    skipna: bool = False
    min_count: int = 0
    count_bits: int = 31
    """No output reduces `2 ** count_bits` elements or more."""
    windowed: bool = False
    exact: bool = False
    """Keep exact totals too, to settle doubts."""
    hasty: bool = False
    """Keep as little as ordinary data needs, and doubt the rest."""
    emptiness: Emptiness = "identity"
    """How a total knows that it has no value."""
    has_elements: bool = False
    """Every output has a valid element, so none need be counted to know that."""

    def only(self, wanted: Callable[[OpSpec, str], bool]) -> Program:
        kept = {field: op for op, field in zip(self.ops, self.fields, strict=True) if wanted(op, field)}
        return replace(self, ops=tuple(kept.values()), fields=tuple(kept))


class Batched(NamedTuple):
    """How an accumulator takes in a run of elements, from what `Call.gather` has kept of them."""

    end: Callable[[State], Sequence[Expr]]
    """It leaves the state as it is unless the batch `holds`."""
    holds: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Accumulator:
    """A monoid, and how an element enters it."""

    identity: State
    lift: State
    merge: Callable[[State, State], Sequence[Expr]]
    step: Callable[[State], Sequence[Expr]] | None = None
    """A cheaper way to `merge(state, lift)`."""
    shortcut: Callable[[State], tuple[Expr, Sequence[Expr]]] | None = None
    """A still cheaper one that is only right under a condition, which usually holds: the two together."""
    minds_validity: bool = False
    """An element that is left out lifts to the identity and steps to no change, which saves choosing."""
    ordered: bool = False
    """Its merge does not commute."""
    left_out: State | None = None
    """What an element that is left out lifts to, if not the identity."""
    batched: Callable[[], Batched | None] = lambda: None


@dataclass
class Trace:
    """The reducer so far."""

    program: Program
    identity: list[Expr] = field(default_factory=list)
    lift: list[Expr] = field(default_factory=list)
    step: list[Expr] = field(default_factory=list)
    merge: list[Expr] = field(default_factory=list)
    outputs: list[Finished] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    folded: dict[State, State] = field(default_factory=dict)
    ordered: bool = False
    batching: _Batching = field(default_factory=lambda: _Batching())

    def fold(self, accumulator: Accumulator) -> State:
        dtypes = [value.dtype for value in accumulator.identity]
        alone = accumulator.merge(fields("a", dtypes), fields("b", dtypes))
        key = (*accumulator.identity, *accumulator.lift, *alone)
        if key not in self.folded:
            a, b = (fields(side, dtypes, first=len(self.identity)) for side in "ab")
            stepped = accumulator.step(a) if accumulator.step else accumulator.merge(a, accumulator.lift)
            left_out = accumulator.left_out
            counts = TRUE if accumulator.minds_validity else VALID
            stepped = choose(counts, stepped, accumulator.merge(a, left_out) if left_out else a)
            if accumulator.shortcut:
                holds, quick = accumulator.shortcut(a)
                holds = holds if accumulator.minds_validity else holds | ~VALID
                stepped = [
                    usually(holds, *each) for each in zip(choose(counts, quick, a), stepped, strict=True)
                ]
            self.identity += accumulator.identity
            self.lift += choose(VALID, accumulator.lift, left_out or accumulator.identity)
            self.ordered |= accumulator.ordered
            self.step += stepped
            self.merge += accumulator.merge(a, b)
            self.folded[key] = a
            self.batching.add(a, stepped, None if self.program.exact else accumulator.batched())
        return self.folded[key]

    def reducer(self) -> Reducer:
        states = (self.identity, self.lift, self.step, self.merge)
        identity, lift, step, merge = map(tuple, states)
        return Reducer(
            identity,
            lift,
            step,
            merge,
            tuple(self.outputs),
            tuple(self.faults),
            tuple(self.doubts),
            self.ordered,
            self.batching.batch(),
        )


@dataclass
class _Batching:
    """The reducer's batch so far."""

    start: list[Expr] = field(default_factory=list)
    step: list[Expr] = field(default_factory=list)
    meanwhile: list[Expr] = field(default_factory=list)
    end: list[Expr] = field(default_factory=list)
    holds: list[Expr] = field(default_factory=list)
    again: list[Expr] = field(default_factory=list)
    gathered: dict[State, State] = field(default_factory=dict)

    def gather(self, accumulator: Accumulator) -> State:
        assert accumulator.minds_validity
        dtypes = [value.dtype for value in accumulator.identity]
        key = (*accumulator.identity, *accumulator.merge(fields("c", dtypes), accumulator.lift))
        if key not in self.gathered:
            self.gathered[key] = fields("c", dtypes, first=len(self.start))
            self.start += accumulator.identity
            self.step += accumulator.merge(self.gathered[key], accumulator.lift)
        return self.gathered[key]

    def add(self, a: State, stepped: Sequence[Expr], batched: Batched | None) -> None:
        self.meanwhile += a if batched else stepped
        self.end += batched.end(a) if batched else a
        if batched is None or batched.holds is TRUE:
            self.again += a
            return
        self.holds.append(batched.holds)
        self.again += substitute(stepped, {VALID: VALID & ~batched.holds})

    def batch(self) -> Batch | None:
        if not self.start:
            return None
        own = fields("c", (value.dtype for value in self.start))
        steady = [WEIGHT] if WEIGHT.value in variables(self.end) else []
        parts = own, self.start, self.step, self.meanwhile, self.end, self.holds, self.again, steady
        return Batch(*map(tuple, parts))


def choose(condition: Expr, yes: Sequence[Expr], no: Sequence[Expr]) -> State:
    return tuple(where(condition, y, n) for y, n in zip(yes, no, strict=True))


def plain_sum(*terms: Expr) -> Accumulator:
    identity = tuple(const(0, term.dtype) for term in terms)
    return Accumulator(identity, terms, lambda a, b: [p + q for p, q in zip(a, b, strict=True)])


class Call:
    """What an op's function is given: one element, and ways to accumulate over all of them."""

    def __init__(self, trace: Trace, spec: OpSpec, field: str) -> None:
        self._trace = trace
        self.program = trace.program
        self.spec = spec
        self.field = field
        self.name = spec.as_ or (spec.name if spec.merge else spec.name.lower())
        self.operands = tuple(operand(*each) for each in enumerate(self.program.dtypes))
        if "status" in self.program.emptiness:
            self.operands, self._status = self.operands[:-1], self.operands[-1]
        self.x = self.operands[0]
        self.weight = None if self.program.weights is None else WEIGHT
        # Narrow counts and positions double the lanes in a register.
        self.count_dtype = I32 if self.program.count_bits <= 31 else I64
        self.index = cast(INDEX, I64 if self.program.windowed else self.count_dtype)

        self._missing: Expr | None = None

    def fold(self, accumulator: Accumulator) -> State:
        """The accumulator's state after every element."""
        return self._trace.fold(accumulator)

    def gather(self, accumulator: Accumulator) -> State:
        """The accumulator's state after a batch alone. It only ever merges with a lifted element."""
        return self._trace.batching.gather(accumulator)

    @property
    def n(self) -> Expr:
        """How many elements were reduced."""
        return cast(self.fold(plain_sum(const(1, self.count_dtype)))[0], I64)

    def of(self, x: Expr) -> Call:
        """The same call, with another value in the place of its first operand."""
        other = copy(self)
        other.x = x
        return other

    def unless(self, condition: Expr, value: Expr) -> Expr:
        """The value, which is missing where the condition holds."""
        if has_nan(value.dtype):
            return where(condition, not_a_value(value.dtype), value)
        self._missing = condition
        return value

    def unless_empty(self, total: Expr) -> Expr:
        """A total of elements that were all missing is missing, and not 0."""
        emptiness = self.program.emptiness
        if emptiness == "identity":
            return total
        if emptiness == "count":
            return self.unless(self.n == 0, total)
        none = const(int(Status.NO_ELEMENT), self._status.dtype)
        (status,) = self.fold(Accumulator((none,), (self._status,), lambda a, b: [maximum(a[0], b[0])]))
        is_missing = (status == int(Status.UNKNOWN)) | (status == int(Status.MISSING))
        return self.unless(is_missing if emptiness == "status" else is_missing | (status == none), total)

    def fail_if(self, condition: Expr, code: str, detail: str) -> None:
        self._trace.faults.append(Fault(condition, code, detail))

    def doubt_if(
        self,
        condition: Expr,
        part: int,
        tallies: Callable[[], Sequence[Tally]],
        formula: RatioFormula = PLAIN_RATIO,
    ) -> None:
        if self.program.min_count:
            condition = condition & (self.n >= self.program.min_count)
        exact = tuple(tallies()) if self.program.exact else ()
        self._trace.doubts.append(Doubt(self.name, part, condition, exact, formula))

    def output(
        self, name: str, value: Expr, unit_power: int | None = None, is_position: bool = False
    ) -> None:
        missing = self._missing
        if has_nan(value.dtype):
            # One bit pattern for NaN, whichever path made it.
            nan = not_a_value(value.dtype)
            if value.dtype.kind != "c":
                value = where(isnan(value), nan, value)
            else:
                value = from_parts([where(isnan(p), math.nan, p) for p in parts(value)], value.dtype)
            if self.program.min_count:
                value = where(self.n < self.program.min_count, nan, value)
        elif self.program.min_count:
            missing = any_of(self.n < self.program.min_count, FALSE if missing is None else missing)
        op = self.spec.name if self.spec.merge else self.spec.name.lower()
        self._trace.outputs.append(Finished(name, op, self.field, value, unit_power, is_position, missing))
