"""Ordered ops, modes, histograms, lines and scores against exact arithmetic, in every way of reducing."""

import math
import statistics
from fractions import Fraction
from itertools import groupby

import numpy as np
import pytest

from tests.support import direct, oracle, samples
from tests.support.oracle import assert_near, numbers
from tests.support.stores import chunked
from treefold_engine.ops.quantiles import METHODS

EDGES = [-2, 0, 1, 2.5, 4]
GROUPS = [2, 7, 0, 1]
"""No element has the label 7."""
MODULUS = 1009
DIGITS = {
    "name": "digits",
    "ordered": True,
    "init": "value = 0; scale = 1",
    "lift": "value = int64(x > 1); scale = int64(2)",
    "merge": f"value = (a.value * b.scale + b.value) % {MODULUS}; scale = a.scale * b.scale % {MODULUS}",
    "finish": "value",
}
"""It reads the elements as a binary number, so any two that change places show."""


def slope(ys, xs):
    return oracle.comoment(xs, ys) / spread if (spread := oracle.comoment(xs, xs)) else None


def intercept(ys, xs):
    rise = slope(ys, xs)
    return None if rise is None else (sum(map(Fraction, ys)) - rise * sum(map(Fraction, xs))) / len(xs)


def moment(xs, power):
    mean = statistics.mean(map(Fraction, xs))
    return statistics.mean((Fraction(x) - mean) ** power for x in xs)


def crps(members, truth, fair):
    xs, n = list(map(Fraction, members)), len(members)
    spread = sum(abs(a - b) for a in xs for b in xs)
    return sum(abs(x - Fraction(truth)) for x in xs) / n - spread / (2 * n * (n - fair)) if n > fair else None


TRUTHS = {
    "first": lambda xs, _: xs[0],
    "last": lambda xs, _: xs[-1],
    "idxmin": lambda xs, at: at[xs.index(min(xs))],
    "idxmax": lambda xs, at: at[xs.index(max(xs))],
    "min_by": lambda xs, keys: xs[keys.index(min(keys))],
    "max_by": lambda xs, keys: xs[keys.index(max(keys))],
    "mode": lambda xs, _: min(statistics.multimode(xs)),
    "median": lambda xs, _: Fraction(oracle.quantile(xs, 0.5)),
    "slope": slope,
    "intercept": intercept,
    "skew": lambda xs, _: moment(xs, 3) / oracle.root(moment(xs, 2) ** 3) if moment(xs, 2) else None,
    "kurtosis": lambda xs, _: moment(xs, 4) / moment(xs, 2) ** 2 - 3 if moment(xs, 2) else None,
}
"""Of the valid elements, and their positions or a second operand's. With no element, each is missing."""
OF_ONE = [name for name in TRUTHS if not name.endswith("_by")]


def check(name, got, elements, beside):
    """A missing element is None."""
    xs = [x for x in elements if x is not None]
    if name == "longest_run":
        assert got == max((len(list(run)) for on, run in groupby(map(bool, elements)) if on), default=0)
    elif name == "histogram":
        assert got.tolist() == np.histogram(np.array(xs, float), EDGES)[0].tolist()
    elif name == "digits":
        assert got == int("0" + "".join(str(int(x > 1)) for x in xs), 2) % MODULUS
    else:
        others = [other for x, other in zip(elements, beside, strict=True) if x is not None]
        assert_is(got, TRUTHS[name](xs, others) if xs else None)


def assert_is(got, truth):
    if truth is None:
        assert got != got if oracle.is_float(got.dtype) else got == np.iinfo(got.dtype).min or got == 255
    elif isinstance(truth, Fraction):
        assert_near(got, truth, got.dtype, relative=1e-12, scale=1)
    else:
        assert got == truth


class Case:
    """Few distinct values, so that ties are common, along a long axis that may stand anywhere."""

    def __init__(self, random, root, dtype):
        shape, self.axis = random.integers(1, 4, 3), int(random.integers(3))
        shape[self.axis] = random.choice([5, 40, 150])
        self.values = (random.integers(0, 9, shape) / 2).astype(dtype)
        self.is_valid = random.random(shape) < random.choice([0.1, 0.8, 1])
        self.labels = random.integers(0, 4, shape[self.axis])
        self.source, self.mask = (
            chunked(root, each, samples.chunks(random, shape)) for each in (self.values, self.is_valid)
        )
        self.groupby = {"labels": chunked(root, self.labels), "axis": self.axis, "values": GROUPS}
        self.settings = {"leaf_bytes": int(random.choice([300, 10**6]))}

    def run(self, compute, ops, **fields):
        return compute(self.source, ops, self.settings, where=self.mask, **fields)

    def check(self, outcome, random, members, beside=None):
        """`members` gives the positions along the axis that an output's position takes in."""
        elements = np.where(self.is_valid, self.values.astype(float), None)
        for name, results in outcome.values.items():
            for _ in range(4):
                cell = tuple(random.integers(results.shape[:3]))
                at = members(cell[self.axis])
                line = (*cell[: self.axis], at, *cell[self.axis + 1 :])
                if at is not None:
                    others = list(at) if beside is None else numbers(beside[line])
                    check(name, results[cell], elements[line].tolist(), others)

    def of_group(self, number):
        return np.flatnonzero(self.labels == GROUPS[number]).tolist()


@pytest.mark.parametrize(
    "dtype", ["uint8", "float32", *["bfloat16", "int64", "float64"] * (samples.ROUNDS > 1)]
)
def test_axes_and_groups(compute, tmp_path, random, dtype):
    ops = [*OF_ONE, "longest_run", DIGITS, {"name": "histogram", "bins": EDGES}]
    for _ in range(samples.ROUNDS):
        case = Case(random, tmp_path, dtype)
        outcome = case.run(compute, ops, axis=case.axis, keepdims=True)
        case.check(outcome, random, lambda _, case=case: list(range(len(case.labels))))
        case.check(case.run(compute, ops, groupby=case.groupby), random, case.of_group)


def test_windows_and_scans(compute, tmp_path, random):
    ops = ["first", "idxmax", "slope", "kurtosis", "longest_run", DIGITS]
    for _ in range(samples.ROUNDS):
        case, size = Case(random, tmp_path, "float64"), int(random.choice([3, 30, 70]))
        window = {"size": {str(case.axis): size}, "padding": "trailing"}
        outcome = case.run(
            compute, [*ops, "mode", "median", {"name": "histogram", "bins": EDGES}], window=window
        )
        case.check(outcome, random, lambda at, size=size: list(range(max(0, at + 1 - size), at + 1)))

        def so_far(at, labels=case.labels):
            return np.flatnonzero(labels[: at + 1] == labels[at]).tolist() if labels[at] in GROUPS else None

        case.check(case.run(compute, ops, scan=case.axis, groupby=case.groupby), random, so_far)


def test_order_is_c_order_over_several_axes(compute, tmp_path, random):
    for _ in range(2 * samples.ROUNDS):
        shape, axes = samples.shape_and_axes(random)
        values = random.integers(0, 9, shape, "uint8")
        source = chunked(tmp_path, values, samples.chunks(random, shape), random.choice(["C", "F"]))
        outcome = compute(source, ["last", "longest_run", DIGITS], {"leaf_bytes": 100}, axis=axes)
        for name, results in outcome.values.items():
            for got, row in zip(results.ravel(), samples.cells(values, axes).tolist(), strict=True):
                check(name, got, row, row)


def test_two_operands(compute, tmp_path, random):
    for _ in range(samples.ROUNDS):
        case = Case(random, tmp_path, "float64")
        keys = random.integers(-3, 3, case.values.shape, "int16")
        case.source = [case.source, chunked(tmp_path, keys, samples.chunks(random, keys.shape))]
        outcome = case.run(compute, ["min_by", "max_by", "slope", "intercept"], groupby=case.groupby)
        case.check(outcome, random, case.of_group, keys)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_crps_is_the_sum_over_pairs(tmp_path, random, dtype):
    members, truth = (1000 + random.normal(size=shape).astype(dtype) for shape in ((9, 6), 6))
    members[random.random(members.shape) < [0, 0.3, 0.3, 0.3, 0, 1]] = np.nan
    members[1:, 4] = np.nan
    ops = ["crps", {"name": "crps", "fair": True, "as": "fair"}]
    sources = [chunked(tmp_path, members, (4, 4)), chunked(tmp_path, truth)]
    outcome = direct.run({"source": sources, "op": ops, "axis": 0, "skipna": True}, tmp_path)
    for cell, column in enumerate(members.T):
        valid = [x for x in numbers(column) if x == x]
        for name, fair in ("crps", 0), ("fair", 1):
            assert_is(outcome[name][cell], crps(valid, float(truth[cell]), fair))


def test_quantile_methods_are_numpy_s(tmp_path, random):
    qs = [0, 0.05, 0.1, 0.25, 0.5, 0.7, 0.99, 1]
    values = np.where(np.tri(12, dtype=bool), random.normal(size=(12, 12)), np.nan)
    ops = [{"name": "quantile", "q": qs, "method": method, "as": method} for method in METHODS]
    outcome = direct.run(
        {"source": chunked(tmp_path, values), "op": ops, "axis": 1, "skipna": True}, tmp_path
    )
    for method in METHODS:
        wanted = np.nanquantile(values, qs, axis=1, method=method)
        np.testing.assert_allclose(outcome[method], wanted, atol=1e-14, err_msg=method)


def test_a_histogram_puts_values_at_its_edges_where_numpy_does(tmp_path, random):
    for edges in np.linspace(-1, 2, 31), np.sort(random.normal(size=9)):
        values = np.concatenate(
            [edges, np.nextafter(edges, -9), np.nextafter(edges, 9), [math.inf, math.nan]]
        )
        weights = random.integers(0, 9, len(values)) / 8
        job = {"source": chunked(tmp_path, values), "op": {"name": "histogram", "bins": edges.tolist()}}
        got = direct.run(job | {"weights": chunked(tmp_path, weights)}, tmp_path).only
        np.testing.assert_array_equal(got, np.histogram(values, edges, weights=weights)[0])


def test_digits_are_kept_at_a_mean_of_a_billion_spreads(compute, tmp_path, random):
    xs = 1e9 + random.gamma(2, size=600)
    ys = 1e9 + (xs - 1e9) / 3 + random.normal(size=600)
    sources = [chunked(tmp_path, each, (170,)) for each in (ys, xs)]
    line = compute(sources, ["slope", "intercept"], {"leaf_bytes": 2000})
    shape = compute(sources[1], ["skew", "kurtosis"], {"leaf_bytes": 2000})
    for name, got in (line.values | shape.values).items():
        first = ys if name in line.values else xs
        assert_near(got, TRUTHS[name](first.tolist(), xs.tolist()), got.dtype, relative=1e-13)
