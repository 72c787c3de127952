"""Every op against exact arithmetic, across shapes, axes, dtypes, layouts and chunkings."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support import oracle, samples
from tests.support.oracle import DTYPES, assert_near, is_float, numbers, same_bits
from tests.support.stores import chunked
from treefold_engine.errors import TreefoldError

WHOLE = ["count", "all", "any", "argmin", "argmax"]
EXACT = [*WHOLE, "min", "max", "mean"]


def check_exact_ops(result, row, dtype, skipna):
    pairs = [(at, x) for at, x in enumerate(row) if x == x or not skipna]
    xs = [x for _, x in pairs]
    truths = [math.nan] * 2 if any(x != x for x in xs) else [all(xs), any(xs)]
    places = [oracle.position(pairs, pick) for pick in (min, max)]
    np.testing.assert_array_equal([result[name] for name in WHOLE], [len(xs), *truths, *places])
    for name, pick in (("min", min), ("max", max)):
        got = numbers(result[name])[0]
        if any(x != x for x in xs) or (not xs and skipna and dtype.kind not in "biu"):
            assert got != got
        elif xs:
            assert got == pick(xs, key=oracle.order_key)
    for name, divisor in (("sum", 1), ("mean", len(xs))):
        got = numbers(result[name])[0]
        real = result[name].real.dtype if dtype.kind == "c" else result[name].dtype
        for part in ("real", "imag")[: 1 + (dtype.kind == "c")]:
            wanted = oracle.total([getattr(x, part) for x in xs], real, divisor)
            if row and not xs:
                assert got != got
                continue
            assert repr(getattr(got, part)) == repr(wanted), (name, xs)


def check_close_ops(result, row, skipna):
    xs, dtype = [x for x in row if x == x or not skipna], result["var"].dtype
    variance, sample = oracle.variance(xs), oracle.variance(xs, ddof=1)
    deviation = oracle.root(sample) if isinstance(sample, Fraction) else sample
    for name, truth in ("var", variance), ("std", deviation), ("norm", oracle.norm(xs)):
        wanted = oracle.nearest(truth, dtype) if isinstance(truth, Fraction) else truth
        assert repr(float(result[name])) == repr(wanted), (name, xs)
    if "logsumexp" in result:
        assert_near(result["logsumexp"], oracle.logsumexp(xs), dtype, scale=1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ops_match_exact_arithmetic(compute, tmp_path, random, dtype):
    # An integer sum is asked for as a float, so that no case overflows.
    total = {"name": "sum", "dtype": "float64"} if dtype.kind in "biu" else "sum"
    ops = [*EXACT, total, "var", {"name": "std", "ddof": 1}, "norm", *["logsumexp"] * (dtype.kind != "c")]
    skipna = bool(random.integers(2)) or is_float(dtype)
    for _ in range(3 * samples.ROUNDS):
        shape, axes = samples.shape_and_axes(random)
        values = samples.values(random, dtype, shape)
        source = chunked(tmp_path, values, samples.chunks(random, shape))
        outcome = compute(
            source, ops, axis=axes, skipna=skipna, settings={"leaf_bytes": int(random.choice([200, 10**6]))}
        )
        rows = samples.cells(values, axes)
        assert outcome["mean"].shape == tuple(n for axis, n in enumerate(shape) if axis not in axes)
        outputs = outcome.values | {name: outcome.with_nan(name) for name in WHOLE}
        for cell in random.permutation(len(rows))[:12]:
            result = {name: each.reshape(-1)[cell : cell + 1].reshape(()) for name, each in outputs.items()}
            check_exact_ops(result, numbers(rows[cell]), dtype, skipna)
            check_close_ops(result, numbers(rows[cell]), skipna)
        skipna ^= samples.ROUNDS > 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_bits_do_not_depend_on_chunks_order_or_leaves(compute, tmp_path, random, dtype):
    ops = ["sum", "mean", "max", "argmin", "std"]
    for _ in range(3 * samples.ROUNDS):
        shape, axes = samples.shape_and_axes(random, size=20_000)
        values = samples.values(random, np.dtype(dtype), shape)
        first = compute(chunked(tmp_path, values), ops, axis=axes, device="cpu")
        for order, stored in (("F", values), ("C", values.astype(values.dtype.newbyteorder()))):
            source = chunked(tmp_path, stored, samples.chunks(random, shape), order)
            other = compute(source, ops, axis=axes, settings={"leaf_bytes": 2000})
            assert all(same_bits(first[op], other[op]) for op in ops), (shape, axes)


@pytest.mark.parametrize("dtype", oracle.FLOATS, ids=str)
def test_products_survive_overflow_on_the_way(compute, tmp_path, random, dtype):
    big = 2.0 ** (np.finfo("f4" if dtype == oracle.BF16 else dtype).maxexp - 2)
    values = (random.uniform(0.8, 1.25, (3, 300)) * np.repeat([big, 1 / big, -1], 100)).astype(dtype)
    values[1, 7], values[2, 150] = 0, np.inf
    got = compute(chunked(tmp_path, values, (3, 70)), "prod", axis=1, settings={"leaf_bytes": 100}).only
    assert_near(got[0], math.prod(map(Fraction, numbers(values[0]))), dtype, relative=1e-13)
    assert numbers(got[1:]) == [0, math.inf]


def test_complex_products(compute, tmp_path):
    values = np.array([3e200 + 4e200j, 1e200j, 2e-200 - 1e-200j, 1e-200])
    assert compute(chunked(tmp_path, values, (1,)), "prod").only == pytest.approx(
        (3 + 4j) * 1j * (2 - 1j), rel=1e-15
    )


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
@pytest.mark.parametrize(("op", "exact"), [("sum", sum), ("prod", math.prod)])
def test_integers_are_exact_or_overflow(compute, tmp_path, random, dtype, op, exact):
    info = np.iinfo(dtype)
    edges = [info.max, info.max - 1, info.max // 2 + 1, 0, 1, 1, 2, 3] + [info.min, -1, -2, -info.max] * (
        info.min < 0
    )
    for _ in range(25 * samples.ROUNDS):
        xs = [edges[k] for k in random.integers(len(edges), size=random.integers(0, 5))]
        source = chunked(tmp_path, np.array(xs, dtype), (2,))
        if info.min <= exact(xs) <= info.max:
            assert compute(source, {"name": op, "dtype": dtype}).only.item() == exact(xs)
        else:
            with pytest.raises(TreefoldError, match=f"does not fit {dtype}") as refusal:
                compute(source, {"name": op, "dtype": dtype})
            assert refusal.value.code == "overflow"


def test_no_valid_element(compute, tmp_path):
    ops = [
        "sum",
        "prod",
        "count",
        "all",
        "any",
        "argmax",
        "mean",
        "var",
        "min",
        "max",
        "norm",
        "logsumexp",
        "median",
    ]
    empty = compute(chunked(tmp_path, np.zeros(0)), ops)
    wanted = [0, 1, 0, True, False, np.nan, np.nan, np.nan, np.inf, -np.inf, 0, -np.inf, np.nan]
    np.testing.assert_array_equal([empty.with_nan(op) for op in ops], wanted)
    skipped = compute(chunked(tmp_path, np.full(3, np.nan)), ["min", "max"], skipna=True)
    assert np.isnan(skipped["min"]) and np.isnan(skipped["max"])
    whole = compute(chunked(tmp_path, np.zeros(0, "int8")), ["min", "max"])
    assert np.isnan(whole.with_nan("min")) and np.isnan(whole.with_nan("max"))


def test_signed_zeros_have_an_order(compute, tmp_path):
    for zeros in ([0.0, -0.0], [-0.0, 0.0]):
        result = compute(chunked(tmp_path, np.array(zeros * 100)), ["min", "max", "argmax"])
        assert (np.signbit(result["min"]), np.signbit(result["max"]), result["argmax"]) == (True, False, 0)


def test_norm_of_huge_and_tiny_values(compute, tmp_path):
    values = np.array([[3e300, 4e300, 1], [3e-320, 4e-320, 0], [1e-170, 1e-150, 1e-160], [np.inf, 1, 1e200]])
    for got, row in zip(compute(chunked(tmp_path, values), "norm", axis=1).only, values, strict=True):
        assert_near(got, oracle.norm(row.tolist()), values.dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_cov_and_corr(compute, tmp_path, random, dtype):
    offset = {"float32": 1e5, "float64": 1e12, "int64": 2**62}[dtype]
    noise = random.integers(-500, 500, (2, 700))
    x, y = (noise[0] + offset).astype(dtype), (noise[0] // 3 + noise[1]).astype("float32")
    sources = [chunked(tmp_path, x, (90,)), chunked(tmp_path, y, (250,))]
    result = compute(sources, ["cov", "corr"], settings={"leaf_bytes": 2000})
    both, first, second = (oracle.comoment(numbers(p), numbers(q)) for p, q in ((x, y), (x, x), (y, y)))
    assert result["cov"].dtype == ("float32" if dtype == "float32" else "float64")
    assert result["cov"] == oracle.nearest(both / 699, result["cov"].dtype)
    assert_near(result["corr"], both / oracle.root(first * second), result["corr"].dtype)


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "timedelta64[s]"])
def test_dates(compute, tmp_path, random, dtype):
    ticks = random.integers(-(2**62), 2**62, (4, 150)) + np.array([[0], [2**62 - 1], [0], [0]])
    values = ticks.astype(dtype)
    values[2, 5], values[3] = "NaT", "NaT"
    source, ops = chunked(tmp_path, values, (3, 40)), ["mean", "min", "max", "argmax", "count"]
    kept, skipped = compute(source, ops, axis=1), compute(source, ops, axis=1, skipna=True)
    for row in range(3):
        xs = ticks[row][~np.isnat(values[row])].tolist()
        wanted = [round(Fraction(sum(xs), len(xs))), min(xs), max(xs)]
        assert [skipped[op].astype("int64")[row] for op in ops[:3]] == wanted
    assert all(np.isnat(kept[op]).tolist() == [False, False, True, True] for op in ops[:3])
    assert (kept["argmax"][2], skipped["count"].tolist()) == (5, [150, 150, 149, 0])
    assert np.isnan(skipped.with_nan("argmax")).tolist() == [False, False, False, True]
    assert np.isnat(skipped["mean"][3]) and skipped["mean"].dtype == dtype
