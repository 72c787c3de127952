"""The record that every way of running a job works from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from treefold_engine.dtypes import BOOL, F64, I64, DType, kind
from treefold_engine.expr.nodes import Expr, substitute, var, variables, walk

State: TypeAlias = tuple[Expr, ...]

INDEX = var("index", I64)
VALID = var("valid", BOOL)
"""False for an element that is left out: skipped, masked, or a window's padding."""
WEIGHT = var("weight", F64)

BATCH_BITS = 7
"""A batch has at most `2 ** BATCH_BITS` elements."""

_ROUNDING = frozenset({"add", "subtract", "multiply", "divide", "fma"})


def operand(number: int, dtype: DType) -> Expr:
    return var(f"x{number}", dtype)


def fields(side: str, dtypes: Iterable[DType], first: int = 0) -> State:
    """The variables of state `a` or `b`."""
    return tuple(var(f"{side}{number}", dtype) for number, dtype in enumerate(dtypes, first))


@dataclass(frozen=True, eq=False)
class Finished:
    name: str
    op: str
    field: str
    """Its op's place in the job."""
    value: Expr
    unit_power: int | None
    is_position: bool
    """It holds an `index`, or -1."""
    missing: Expr | None = None
    """Where it has no value, if its dtype has no NaN to say so."""


@dataclass(frozen=True, eq=False)
class Fault:
    """If `condition` holds for any output, the job fails with `code`."""

    condition: Expr
    code: str
    detail: str


@dataclass(frozen=True, eq=False)
class Tally:
    """An exact total: the sum of `limbs[k] * 2 ** (least + k * width)`."""

    limbs: State
    least: int = 0
    width: int = 0


@dataclass(frozen=True, eq=False)
class RatioFormula:
    """An op's true value, from totals."""

    ratio: Callable[..., tuple[Any, Any]] = lambda top, bottom: (top, bottom)
    """The top and bottom. It is given exact numbers or balls, and may use `+`, `-`, `*` and `abs`."""
    is_root: bool = False
    """The value is the root of the ratio's size, with its sign."""
    needs_positive_bottom: bool = False
    """The value is NaN where the bottom is negative, as it always is where that is zero."""


PLAIN_RATIO = RatioFormula()


@dataclass(frozen=True, eq=False)
class Doubt:
    """Where `condition` holds, the state's error bound does not decide how a part of an output rounds.

    An exact reducer also has the totals from which `formula` gives the true value.
    """

    output: str
    part: int
    condition: Expr
    tallies: tuple[Tally, ...]
    formula: RatioFormula = PLAIN_RATIO


class Batch(NamedTuple):
    """A quicker way to step `a` through a run of elements that all have one weight.

    Some accumulators gather the run in light fields of their own, and take it in at its end. Where that
    would not have been exact, they go through the run again, element by element.
    """

    fields: State
    start: State
    step: State
    """The `fields` after one more element."""
    meanwhile: State
    """`a` after one more element, in the accumulators that have no batch."""
    end: State
    """`a` after the run, in those that have one and for which it holds."""
    holds: State
    """The conditions for that."""
    again: State
    """`a` after one more element, in those for which it does not hold."""
    steady: State
    """What must be the same for every element of the run."""


@dataclass(frozen=True, eq=False)
class Reducer:
    """Expressions over the running state `a`, another state `b`, and one element."""

    identity: State
    lift: State
    """The state of one element alone."""
    step: State
    """`a` after one more element."""
    merge: State
    outputs: tuple[Finished, ...]
    faults: tuple[Fault, ...]
    doubts: tuple[Doubt, ...]
    ordered: bool = False
    """In every merge, `a` must hold the elements that come before those of `b`."""
    batch: Batch | None = None

    @cached_property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(field.dtype for field in self.identity)

    @cached_property
    def a(self) -> State:
        return fields("a", self.dtypes)

    @cached_property
    def b(self) -> State:
        return fields("b", self.dtypes)

    @cached_property
    def reads_index(self) -> bool:
        return INDEX.value in variables(self.step)

    @property
    def state_bytes(self) -> int:
        return sum(dtype.itemsize for dtype in self.dtypes)

    @cached_property
    def finish(self) -> State:
        """Everything that is computed from a final state: outputs, their gaps, faults, and doubts."""
        gaps = (output.missing for output in self.outputs if output.missing is not None)
        checks = (each.condition for each in (*self.faults, *self.doubts))  # type: ignore[attr-defined]
        return (*(output.value for output in self.outputs), *gaps, *checks)

    @cached_property
    def is_order_free(self) -> bool:
        """Whether its outputs have the same bits however the elements are shared out among states."""
        merged = dict(zip(self.a, self.merge, strict=True))
        settled = {doubt.output for doubt in self.doubts}
        unsettled = (output.value for output in self.outputs if output.name not in settled)
        merges = walk(merged[each] for each in walk(unsettled) if each in merged)
        return not any(each.op in _ROUNDING and kind(each.dtype) in "fc" for each in merges)

    @cached_property
    def unfinished(self) -> "Reducer":
        """The same, with the fields of its state as its outputs."""
        outputs = (Finished(field.value, "", "", field, None, False) for field in self.a)
        return replace(self, outputs=tuple(outputs), faults=(), doubts=())

    def at(self, exprs: Iterable[Expr], a: State, b: State = ()) -> State:
        """Some of this reducer's expressions, with these states in place of `a` and `b`."""
        sides = zip((*self.a, *self.b), (*a, *b), strict=False)
        return substitute(exprs, dict(sides))
