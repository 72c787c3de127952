"""Arithmetic that reports overflow, against Python's integers."""

import itertools
import operator

import numpy as np
import pytest

from tests.support.compiling import compiled
from treefold_engine.dtypes import F32, I64, U16, U64
from treefold_engine.expr import checked
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import ExprTypeError, var
from treefold_workers.compute.devices.cpu import Cpu

SIZES = [0, 1, 2, 3, 15, 16, 39, 40, 62, 63, 64, 65, 2**21, 2**31, 2**32, 3037000499, 3037000500, 2**62]
EDGES = [*SIZES, *(-size for size in SIZES), 2**63 - 1, 1 - 2**63, -(2**63), (2**63 - 1) // 3 + 1]
PAIRS = list(itertools.product(EDGES, EDGES))
INPUTS = dict(zip("ab", np.array(PAIRS).T.copy(), strict=True))
A, B = var("a", I64), var("b", I64)


def whole_power(base, exponent):
    if abs(base) == 1:
        return base ** (exponent % 2)
    return 2**64 if exponent < 0 else base ** min(exponent, 99)


CASES = {
    "add": (checked.add(A, B), operator.add),
    "subtract": (checked.subtract(A, B), operator.sub),
    "multiply": (checked.multiply(A, B), operator.mul),
    "negative": (checked.negative(A), lambda a, b: -a),
    "absolute": (checked.absolute(A), lambda a, b: abs(a)),
    "power": (checked.power(A, B), whole_power),
    **{f"power {n}": (checked.power(A, n), lambda a, b, n=n: a**n) for n in (0, 1, 2, 3, 16, 63)},
}


@pytest.mark.parametrize("name", CASES)
def test_the_value_is_exact_or_said_to_overflow(name):
    exprs, exact = CASES[name]
    wanted = [value if -(2**63) <= value < 2**63 else None for value in itertools.starmap(exact, PAIRS)]
    for values, overflowed in (evaluate(exprs, INPUTS), compiled(Cpu(), exprs, INPUTS)):
        assert np.where(overflowed, None, values).tolist() == wanted


def test_narrow_integers_are_widened_and_uint64_must_fit():
    inputs = {"narrow": np.array([1, 1], U16), "wide": np.array([3, 2**63], U64)}
    values, overflowed = evaluate(checked.subtract(var("narrow", U16), var("wide", U64)), inputs)
    assert (values[0], overflowed.tolist()) == (-2, [False, True])


def test_floats_and_constant_negative_powers_are_refused():
    with pytest.raises(ExprTypeError, match="float32"):
        checked.add(A, var("x", F32))
    with pytest.raises(ExprTypeError, match="negative powers"):
        checked.power(A, -1)
