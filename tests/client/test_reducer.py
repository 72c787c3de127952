"""Python functions traced to the reducer language."""

import math
import operator
from collections import namedtuple

import numpy as np
import pytest

import treefold
from treefold import Reducer
from treefold._tracing.numpy_calls import CALLS

Pair = namedtuple("Pair", "total k")
VALUES = np.array([3.0, -1.0, 8.0, 8.0, 2.0])

MEANS = {
    "dicts": Reducer(
        init={"s": 0, "k": 0},
        lift=lambda x: {"s": x, "k": 1},
        merge=lambda a, b: {"k": a["k"] + b["k"], "s": a.s + b.s},
        finish=lambda k, s: s / k,
    ),
    "a state named like its field": Reducer(
        lambda: {"s": 0.0, "k": 0},
        lambda a, b: (a.s + b.s, a.k + b.k),
        lambda x: (x, 1),
        lambda s, n: s.s / n,
    ),
    "tuples": Reducer((0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]), lambda v: [v, 1], lambda t, k: t / k),
    "a tuple and n": Reducer(
        (0, 0), lambda a, b: tuple(map(operator.add, a, b)), lambda x: (x, x), lambda s, n: s[1] / n
    ),
    "fields one by one": Reducer(
        (0, 0), lambda s, k, t, j: (s + t, k + j), lambda x: (x, 1), lambda s, k, n: s / n
    ),
    "a named tuple": Reducer(
        Pair(0, np.int32(0)),
        lambda a, b: Pair(a.total + b.total, a.k + b.k),
        lambda x, index: Pair(x, np.int32(1)),
        lambda state: state.total / state.k,
    ),
    "one value": Reducer(0, operator.add, finish=lambda total, n: total / n),
    "a ufunc": Reducer({"s": 0}, np.add, np.positive, lambda s, n: s / n),
    "a field called n": Reducer(
        {"n": 0, "s": 0}, lambda a, b: (a.n + b.n, a.s + b.s), lambda x: (1, x), lambda n, s: s / n
    ),
    "text and functions": Reducer("s = 0", lambda a, b: a.s + b.s, "s = x", "s / n"),
}


@pytest.mark.parametrize("spelling", MEANS)
def test_spellings_of_a_mean(client, spelling):
    assert dict(client.reduce(VALUES, MEANS[spelling])) == {"custom": 4.0}


def test_shared_subexpressions_are_written_once():
    def merge(a, b):
        y = b.s - (a.c + b.c)
        return {"s": a.s + y, "c": ((a.s + y) - a.s) - y}

    kahan = Reducer({"s": 0, "c": 0}, merge, lambda x: (x, 0), lambda s, c: s - c, name="kahan", check=False)
    assert kahan.to_op() == {
        "name": "kahan",
        "init": "s = 0; c = 0",
        "lift": "s = x; c = 0",
        "merge": "_t0 = b.s - (a.c + b.c); _t1 = a.s + _t0; s = _t1; c = (_t1 - a.s) - _t0",
        "finish": "s - c",
        "check": False,
    }


def test_a_long_chain_stays_short_and_shallow(client):
    def lift(x):
        for _ in range(100):
            x = (x + x) / 2
        return x

    assert client.reduce(VALUES, Reducer(0, np.add, lift))["custom"] == 20


def test_an_output_may_take_a_fields_name(client):
    swapped = Reducer(
        {"low": treefold.highest, "high": treefold.lowest},
        lambda a, b: (np.minimum(a.low, b.low), treefold.maximum(a.high, b.high)),
        lambda x: (x, x),
        lambda low, high: {"low": high, "high": low, "span": high - low},
    )
    assert dict(client.reduce(VALUES, swapped)) == {"low": 8, "high": -1, "span": 9}


@pytest.mark.parametrize(
    ("lift", "operands", "expected"),
    [
        (lambda x, i: x * i, 1, VALUES @ np.arange(5)),
        (lambda x, i: x * i, 2, VALUES @ VALUES[::-1]),
        (lambda index, x: x * index, 1, VALUES @ np.arange(5)),
        (lambda x1, x0: x0 - 2 * x1 * x1, 2, 20 - 2 * VALUES @ VALUES),
        (lambda *xs: sum(xs), 2, 40),
        (lambda x, scale=3: x * scale, 1, 60),
    ],
)
def test_what_lift_is_given(client, lift, operands, expected):
    assert client.reduce([VALUES, VALUES[::-1]][:operands], Reducer(0, np.add, lift))["custom"] == expected


def test_numpys_functions_mean_the_same(client):
    floats = np.array([[0.5, 2.5, np.nan, np.inf, 3.0], [1.5, -2.0, 1.0, np.inf, np.nan]])
    integers = np.array([[5, 12, 0, 7, -3], [3, 2, 1, 0, 4]])
    arity = {"where": 3, "clip": 3, "real": 1, "imag": 1}
    for operands, names in (
        (
            integers,
            bitwise := [name for name in CALLS if name.startswith(("bitwise", "invert", "left", "right"))],
        ),
        (floats, [name for name in CALLS if name not in bitwise]),
    ):

        def call_each(p, q, names=names):
            functions = {name: getattr(np, name) for name in names}
            return {
                name: f(*(p, q, 2.0)[: arity.get(name) or getattr(f, "nin", 1)])
                for name, f in functions.items()
            }

        reducer = Reducer({"p": 0, "q": 0}, lambda a, b: a, finish=call_each, check=False)
        ours = client.reduce(list(operands), reducer, axis=[])
        with np.errstate(all="ignore"):
            for name, expected in call_each(*operands).items():
                np.testing.assert_allclose(ours[name], expected, rtol=1e-14, err_msg=name, strict=True)


def test_literals_are_weak_and_numpys_scalars_are_not(client):
    def dtype_of(lift):
        return client.plan(np.ones(2, "f4"), Reducer(0, np.add, lift))["outputs"]["custom"]["dtype"]

    assert dtype_of(lambda x: -1.5 * x**2) == "float32"
    assert dtype_of(lambda x: np.float64(1.5) * x) == dtype_of(lambda x: x.astype(float)) == "float64"


@pytest.mark.parametrize(
    ("merge", "said"),
    [
        (lambda a, b: a.v if a.v > b.v else b.v, "treefold.where"),
        (lambda a, b: max(a.v, b.v), "treefold.maximum"),
        (lambda a, b: a.v and b.v, "branches"),
        (lambda a, b: math.sqrt(a.v), "np.sqrt"),
        (lambda a, b: np.float32(a.v), "astype"),
        (lambda a, b: np.sinh(a.v), "np.sinh is not in the reducer language"),
        (lambda a, b: np.max(a.v, b.v), "np.maximum"),
        (lambda a, b: a.w, "no field 'w'"),
        (lambda a, b: {"w": a.v}, "returned ['w']"),
        (lambda a, b: (a.v, b.v), "returned 2 value"),
        (lambda a, b: None, "returned nothing"),
        (lambda a: a, "TypeError"),
    ],
)
def test_mistakes_are_explained(merge, said):
    with pytest.raises(treefold.TreefoldError) as caught:
        Reducer({"v": 0}, merge)
    assert (caught.value.code, caught.value.field) == ("invalid_request", "op.merge")
    assert said in caught.value.detail


def test_finish_does_not_guess_a_misplaced_field():
    with pytest.raises(treefold.TreefoldError, match="neither fields"):
        Reducer({"s": 0, "k": 0}, lambda a, b: a, finish=lambda k, total: total / k)
