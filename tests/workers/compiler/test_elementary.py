"""Elementary functions against mpmath and NumPy, and their bits on every target."""

import math

import mpmath
import numpy as np
import pytest

from tests.support.compiling import DEVICES, assert_same, compiled
from tests.support.oracle import DTYPES
from tests.support.samples import ROUNDS
from treefold_engine.expr import functions
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import ExprTypeError, var
from treefold_engine.expr.text import FUNCTIONS
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.compiler.nest import cpu_function
from treefold_workers.compute.compiler.targets import Target, listing

COUNT = 60 * ROUNDS
EXACT = {
    **{name: getattr(mpmath, name) for name in ("sin", "cos", "tan", "exp", "log", "log1p", "log10")},
    **{name: getattr(mpmath, name) for name in ("radians", "degrees", "hypot", "power")},
    **{f"arc{name}": getattr(mpmath, f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
}
SIMPLE = ["ceil", "round", "sign", "clip"]
FLOATS = [np.dtype("float32"), np.dtype("float64")]
NEAREST_TO_A_QUARTER_TURN = [6381956970095103 * 2.0**797, 16367173 * 2.0**72]


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    sizes += [1 + info.eps, 1 - info.epsneg, 1 / info.eps + 1, 0.5 / info.eps + 0.5]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def arguments(name, dtype):
    """Every size, the places where each method changes, and the hardest that are known."""
    random, info = np.random.default_rng(0), np.finfo(dtype)

    def spread():
        exponents = random.integers(info.minexp - info.nmant, info.maxexp, COUNT)
        return np.ldexp(random.uniform(-1, 1, COUNT), exponents)

    near_one = 1 + np.ldexp(random.uniform(-1, 1, COUNT), -random.integers(0, info.nmant, COUNT))
    turns = np.round(2 ** random.uniform(0, 24, COUNT)) * (math.pi / 2)
    moderate = [random.uniform(-size, size, COUNT) for size in (0.6, 1, 7, 1.05 * math.log(info.max))]
    x = np.concatenate([spread(), spread(), near_one, -near_one, turns, *moderate, NEAREST_TO_A_QUARTER_TURN])
    if name == "power":
        y = random.uniform(-1.05, 1, len(x)) * math.log(info.max) / np.log(abs(x))
        y = np.where(x < 0, np.round(y), y)
    else:
        y = np.where(random.random(len(x)) < 0.8, x * random.uniform(-4, 4, len(x)), random.permutation(x))
    grid = np.meshgrid(edges(dtype), edges(dtype)) if FUNCTIONS[name][0] > 1 else [edges(dtype)]
    columns = [np.concatenate([a.astype(dtype), b.ravel()]) for a, b in zip((x, y), grid, strict=False)]
    return [*columns, columns[0][::-1].copy()][: FUNCTIONS[name][0]]


def built(name, columns):
    inputs = {f"v{k}": column for k, column in enumerate(columns)}
    return FUNCTIONS[name][1](*(var(key, each.dtype) for key, each in inputs.items())), inputs


def worst_error(got, numpys, exact, columns):
    """In ulps, where NumPy's value is a number. Elsewhere, and at zeros, the two must be the same."""
    plain = np.isfinite(numpys) & np.isfinite(columns).all(axis=0) & (np.array(columns) != 0).all(axis=0)
    special = ~np.isfinite(numpys) | ((numpys == 0) & (~plain | (got == 0)))
    assert_same(got[special], numpys[special], "special values")
    np.testing.assert_array_max_ulp(got[~plain & ~special], numpys[~plain & ~special], 1)
    info, errors = np.finfo(got.dtype), []
    with mpmath.workprec(120):
        for value, *args in zip(*(each[plain].tolist() for each in (got, *columns)), strict=True):
            true = exact(*map(mpmath.mpf, args)) if value or abs(args[-1]) < 1e30 else mpmath.mpf(0)
            exponent = max(mpmath.frexp(true)[1] - 1, info.minexp) if true else info.minexp
            errors.append(float(mpmath.ldexp(abs(value - true), info.nmant - exponent)))
    return np.max(errors)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", EXACT)
def test_within_two_ulps_and_special_values_as_in_numpy(name, dtype):
    columns = arguments(name, dtype)
    expr, inputs = built(name, columns)
    (got,) = evaluate([expr], inputs)
    assert worst_error(got, getattr(np, name)(*columns), EXACT[name], columns) < 2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("exponent", [-16, -3, -2, -1, 0, 0.5, 2, 3, 4.0, 7, 16, 17, 0.286])
def test_constant_powers_keep_the_dtype_and_the_bound(exponent, dtype):
    (x,) = arguments("sin", dtype)
    x = np.concatenate([x[::3], np.abs(x[:COUNT]) ** dtype.type(1 / (exponent or 1)), edges(dtype)])
    (got,) = evaluate([functions.power(var("x", dtype), exponent)], {"x": x})
    weak = float(dtype.type(exponent))
    assert worst_error(got, x**exponent, lambda base: base**weak, [x]) < 2


def test_results_that_a_float_holds_are_exact():
    x, y = (var(name, FLOATS[1]) for name in "xy")
    whole = np.arange(23.0)
    tens = np.array([float(10**k) for k in range(23)])
    inputs = {"x": tens, "y": whole}
    logarithms, powers, roots = evaluate(
        [functions.log10(x), functions.power(10, y), functions.power(y * y, y * 0 + 1.5)], inputs
    )
    assert [list(logarithms), list(powers), list(roots)] == [list(whole), list(tens), list(whole**3)]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("device", DEVICES)
def test_every_target_gives_the_interpreters_bits(device, dtype):
    inputs = dict(zip("xy", arguments("power", dtype), strict=True))
    x, y = (var(name, dtype) for name in inputs)
    exprs = {name: FUNCTIONS[name][1](*[x, y, x * x][: FUNCTIONS[name][0]]) for name in (*EXACT, *SIMPLE)}
    exprs["x ** -5"] = functions.power(x, -5)
    results = compiled(DEVICES[device](), exprs.values(), inputs)
    for name, got, wanted in zip(exprs, results, evaluate(exprs.values(), inputs), strict=True):
        assert_same(got, wanted, name)


def test_baseline_x86_needs_no_library_and_uses_vectors():
    x, y = (var(name, FLOATS[1]) for name in "xy")
    exprs = tuple(FUNCTIONS[name][1](*[x, y, x * x][: FUNCTIONS[name][0]]) for name in (*EXACT, *SIMPLE))
    pieces = cpu_function("kernel", Loop(((x, y),), emit=exprs), Variant((1, 1), (False, False), 2), 2)
    assembly = listing(pieces, Target("x86_64-unknown-linux-gnu", "x86-64"), assembly=True)
    assert "mulpd" in assembly
    assert "call" not in assembly


@pytest.mark.parametrize("name", [*EXACT, *SIMPLE])
def test_dtypes_and_values_follow_numpy(name):
    for dtype in DTYPES:
        count = FUNCTIONS[name][0]
        columns = [np.array(each).astype(dtype) for each in ([0, 1, 2.5, 7], [3, 0, 2, 70], [5, 5, 5, 5])]
        if dtype.kind == "c" or (name, dtype.kind) == ("sign", "b"):
            if name != "clip":
                with pytest.raises(ExprTypeError):
                    built(name, columns[:count])
            continue
        expr, inputs = built(name, columns[:count])
        (got,), wanted = evaluate([expr], inputs), getattr(np, name)(*columns[:count])
        if dtype.kind in "biu" and wanted.dtype.kind == "f" and name not in ("round", "floor", "ceil"):
            wanted = getattr(np, name)(*(column.astype("f8") for column in columns[:count]))
        if dtype.name != "bfloat16" and (name, dtype.kind) != ("round", "b"):
            assert got.dtype == wanted.dtype
        rtol = 0 if got.dtype.kind in "biu" else 4.0 ** -(got.dtype.itemsize * 1.5)
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=rtol, err_msg=str(dtype))


@pytest.mark.parametrize("dtype", [np.dtype("float16"), *FLOATS], ids=str)
@pytest.mark.parametrize("name", ["ceil", "round", "sign"])
def test_whole_numbers_have_numpys_bits(name, dtype):
    x = np.concatenate([*arguments("sin", dtype), np.arange(-9, 9, 0.25, dtype)])
    expr, inputs = built(name, [x])
    assert_same(evaluate([expr], inputs)[0], getattr(np, name)(x), name)


def test_clip_takes_bounds_beyond_an_integers_dtype():
    x = np.array([0, 7, 255], "uint8")
    (got,) = evaluate([functions.clip(var("x", x.dtype), -1, 300)], {"x": x})
    assert_same(got, x, "clip")
