"""Compiled expressions against NumPy's interpretation of them, for each kind of x86-64 and the host."""

import ml_dtypes
import numpy as np
import pytest

from tests.support import samples
from tests.support.compiling import DEVICES, assert_same, compiled
from tests.support.oracle import BF16, DTYPES, is_float
from treefold_engine.errors import TreefoldError
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import cast, typed, var
from treefold_engine.expr.text import Text
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.cpu import Cpu

COUNT = 403
BINARY = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "&",
    "|",
    "^",
    "<<",
    ">>",
    "<",
    "<=",
    ">",
    ">=",
    "==",
    "!=",
    "and",
    "or",
]
UNARY = [
    "-",
    "~",
    "not ",
    "abs",
    "sqrt",
    "floor",
    "ceil",
    "round",
    "sign",
    "arctan",
    "isnan",
    "isfinite",
    "real",
    "imag",
    *(dtype.name for dtype in DTYPES),
]
LITERALS = ["0", "1", "-1", "3", "7", "0.5", "-2.25", "inf", "nan", "lowest", "highest", "True"]


def awkward(random, dtype):
    if dtype.kind == "c":
        values = np.empty(COUNT, dtype)
        values.real, values.imag = (awkward(random, values.real.dtype) for _ in "ri")
        return values
    values = samples.values(random, dtype, COUNT)
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        edges = [
            0,
            -0.0,
            1,
            -1,
            2,
            np.inf,
            -np.inf,
            np.nan,
            info.max,
            info.min,
            info.smallest_subnormal,
            info.tiny,
        ]
    else:
        edges = (
            [0, 1]
            if dtype.kind == "b"
            else [0, 1, 2, 63, 64, np.iinfo(dtype).max, np.iinfo(dtype).min, ~dtype.type(0)]
        )
    return np.where(random.random(COUNT) < 0.4, random.choice(np.array(edges, dtype), COUNT), values)


def random_text(random, names):
    def pick():
        return random.choice(LITERALS) if random.random() < 0.15 else random.choice(names)

    return [
        f"{pick()} {random.choice(BINARY)} {pick()}",
        f"{random.choice(UNARY)}({pick()})",
        f"{random.choice(['minimum', 'maximum'])}({pick()}, {pick()})",
        f"{random.choice(['where', 'fma'])}({pick()}, {pick()}, {pick()})",
        f"{pick()} ** {random.integers(-2, 4)}",
    ][random.choice(5, p=[0.55, 0.25, 0.1, 0.06, 0.04])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(7 * samples.ROUNDS))
def test_random_well_typed_programs(device, seed):
    random = np.random.default_rng([seed, list(DEVICES).index(device)])
    dtypes = [DTYPES[(2 * seed + k) % len(DTYPES)] for k in (0, 0, 1, 1)] + [
        DTYPES[random.integers(len(DTYPES))]
    ]
    inputs = {f"v{k}": awkward(random, dtype) for k, dtype in enumerate(dtypes)}
    scope, texts = {name: var(name, each.dtype) for name, each in inputs.items()}, {}
    while len(texts) < 24:
        text = random_text(random, list(scope))
        try:
            value = Text(text, "test").run(scope, may_end_bare=True)[""]
        except TreefoldError:
            continue
        # NumPy's complex abs and division differ in the last bit between processors.
        if hasattr(value, "op") and not (
            value.op in ("absolute", "divide") and value.args[0].dtype.kind == "c"
        ):
            scope[name := f"t{len(texts)}"], texts[name] = (
                value,
                f"{text}: {[str(arg.dtype) for arg in value.args]}",
            )
    exprs = [typed(scope[name]) for name in texts]
    for got, wanted, text in zip(
        compiled(DEVICES[device](), exprs, inputs), evaluate(exprs, inputs), texts.values(), strict=True
    ):
        assert_same(got, wanted, text)


def test_complex_abs_and_division():
    random = np.random.default_rng(0)
    inputs = {name: awkward(random, np.dtype("complex128")) for name in "pq"}
    p, q = (var(name, np.dtype("complex128")) for name in inputs)
    for got, wanted in zip(
        compiled(Cpu(), [abs(p), p / q], inputs), evaluate([abs(p), p / q], inputs), strict=True
    ):
        finite = np.isfinite(wanted)
        np.testing.assert_allclose(got[finite], wanted[finite], rtol=1e-15, atol=1e-320)
        np.testing.assert_array_equal(np.isfinite(got), finite)


@pytest.mark.parametrize("dtype", [np.dtype("float16"), BF16], ids=str)
def test_every_16_bit_float_and_every_tie_between_two(dtype):
    every = np.arange(2**16, dtype="uint16").view(dtype)
    with np.errstate(invalid="ignore"):
        wide = every.astype("float64")
        ties = (wide[:-1] + wide[1:]) / 2
    assert_same(compiled(Cpu(), [cast(var("x", dtype), wide.dtype)], {"x": every})[0], wide, "widening")
    inputs = {"x": np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])}
    narrowed = [cast(var("x", wide.dtype), dtype)]
    assert_same(compiled(Cpu(), narrowed, inputs)[0], evaluate(narrowed, inputs)[0], "narrowing")


def test_a_launch_that_would_leave_its_memory_is_refused():
    device, x = Cpu(), var("x", np.dtype("float64"))
    views = [device.upload(np.zeros(8)), device.allocate([x.dtype], [9])]
    with pytest.raises(IndexError, match="would leave view 0"):
        device.launch(Loop(((x,),), emit=(x,)), [9], views)
    with pytest.raises(TypeError):
        device.launch(Loop(((x,),), emit=(x > 0,)), [8], views)
