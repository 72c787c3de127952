"""Windows against a plain reading of StableHLO's formulas."""

import itertools
import math

import numpy as np
import pytest

from tests.support import oracle, samples
from tests.support.oracle import same_bits
from tests.support.stores import chunked
from treefold_engine.errors import TreefoldError

LAST_TAP = {
    "name": "last",
    "init": "i = -1",
    "lift": "i = index",
    "merge": "i = maximum(a.i, b.i)",
    "finish": "i",
}
SQUARES = {
    "name": "squares",
    "init": "s = 0",
    "lift": "s = x * x",
    "merge": "s = a.s + b.s",
    "finish": "s + n",
}


def taps_by_output(n, size, stride, dilation, base, padding):
    """For each output along an axis, the (tap, source position) pairs that are real cells."""
    dilated, span = (n - 1) * base + 1 if n else 0, (size - 1) * dilation + 1
    total = max(0, (math.ceil(n / stride) - 1) * stride + span - n)
    named = {"valid": (0, 0), "trailing": (span - 1, 0), "same": (total // 2, total - total // 2)}
    named["same_lower"] = named["same"][::-1]
    low, high = named[padding] if isinstance(padding, str) else padding
    outputs = range(max(0, (low + dilated + high - span) // stride + 1))
    places = [[(k, o * stride + k * dilation - low) for k in range(size)] for o in outputs]
    return [[(k, p // base) for k, p in taps if 0 <= p < dilated and p % base == 0] for taps in places]


def windows_of(values, window):
    """The output's shape, and a function from an output to its (tap number, value) pairs."""
    padding = window["padding"]
    steps = [window[name] for name in ("size", "stride", "dilation", "base_dilation")]
    axes = list(
        map(
            taps_by_output,
            values.shape,
            *steps,
            [padding] * values.ndim if isinstance(padding, str) else padding,
        )
    )

    def pairs(output):
        every = itertools.product(*(axis[o] for axis, o in zip(axes, output, strict=True)))
        return [
            (
                int(np.ravel_multi_index([k for k, _ in t], window["size"])),
                values[tuple(p for _, p in t)].item(),
            )
            for t in every
        ]

    return tuple(map(len, axes)), pairs


def random_window(random):
    rank = int(random.choice([1, 2, 3], p=[0.35, 0.45, 0.2]))
    shape = tuple(int(n) for n in random.integers(random.random() > 0.05, [150, 40, 12][rank - 1], rank))

    def per_axis(*choices):
        return [int(each) for each in random.choice(choices, rank)]

    padding = str(random.choice(["valid", "same", "same_lower", "trailing", "pairs", "pairs"]))
    window = {
        "size": per_axis(1, 2, 3, 5, 7, *[18, 23, 45][: 4 - rank]),
        "stride": per_axis(1, 1, 1, 2, 3, 8),
    }
    window |= {
        "dilation": per_axis(1, 1, 2, 3),
        "base_dilation": per_axis(*[1] if "same" in padding else [1, 1, 2, 3]),
    }
    pairs = random.integers(-4, 30 // rank, (rank, 2)).tolist()
    return shape, window | {"padding": pairs if padding == "pairs" else padding}


def check(outcome, values, window, random, skipna, expected):
    shape, pairs_of = windows_of(values, window)
    assert all(each.shape == shape for each in outcome.values.values())
    every, found = list(np.ndindex(shape)), {name: outcome.with_nan(name) for name in outcome.values}
    for output in every[:2] + every[-2:] + [every[k] for k in random.permutation(len(every))[:25]]:
        pairs = [(tap, x) for tap, x in pairs_of(output) if x == x or not skipna]
        for name, wanted in expected(pairs, [x for _, x in pairs]).items():
            if name == "sum" and pairs_of(output) and not pairs:
                wanted = np.nan
            np.testing.assert_allclose(
                found[name][output], wanted, rtol=1e-12, err_msg=f"{name}{output} {window}"
            )


@pytest.mark.parametrize("skipna", [False, True])
def test_built_in_ops(compute, tmp_path, random, skipna):
    def expected(pairs, xs):
        top = np.max(xs) if xs else np.nan if skipna else -np.inf
        wanted = {"sum": sum(xs), "count": len(xs), "max": top, "argmin": oracle.position(pairs, min)}
        return wanted | {"var": float(oracle.variance(xs))}

    for _ in range(12 * samples.ROUNDS):
        shape, window = random_window(random)
        values = random.integers(0, 9, shape) + 1e6
        values[random.random(shape) < 0.02] = random.choice([np.nan, np.inf])
        source = chunked(tmp_path, values, samples.chunks(random, shape))
        outcome = compute(source, ["sum", "count", "max", "argmin", "var"], window=window, skipna=skipna)
        check(outcome, values, window, random, skipna, expected)


@pytest.mark.parametrize("op", [SQUARES, LAST_TAP], ids=lambda op: op["name"])
def test_custom_reducers_and_masks(compute, tmp_path, random, op):
    def expected(pairs, xs):
        wanted = {
            "squares": sum(x * x for x in xs) + len(xs),
            "last": max((tap for tap, _ in pairs), default=-1),
        }
        return {op["name"]: wanted[op["name"]]}

    for _ in range(10 * samples.ROUNDS):
        shape, window = random_window(random)
        values, mask = random.integers(-9, 9, shape, "int32"), random.random(shape[-1:]) < 0.8
        outcome = compute(
            chunked(tmp_path, values, samples.chunks(random, shape)),
            op,
            window=window,
            where=chunked(tmp_path, mask),
        )
        check(outcome, np.where(mask, values, np.nan), window, random, True, expected)


def test_bits_do_not_depend_on_chunks_or_tiles(compute, tmp_path, random):
    for _ in range(10 * samples.ROUNDS):
        shape, window = random_window(random)
        values = random.normal(size=shape) * 10.0 ** random.integers(-8, 8, shape)
        whole = compute(chunked(tmp_path, values), ["mean", "std"], window=window, device="cpu")
        source = chunked(tmp_path, values, samples.chunks(random, shape), order=random.choice(["C", "F"]))
        settings = {"leaf_bytes": 300, "task_memory": max(40_000, whole.plan.task_memory // 3)}
        try:
            cut = compute(source, ["mean", "std"], window=window, settings=settings)
        except TreefoldError as error:
            assert error.code == "too_large"
            cut = compute(source, ["mean", "std"], window=window, settings={"leaf_bytes": 300})
        assert same_bits(whole["mean"], cut["mean"]) and same_bits(whole["std"], cut["std"]), window


def test_a_long_rolling_window_is_cut_into_tiles_with_halos(compute, tmp_path, random):
    values = random.normal(size=(3000, 20)).astype("float32")
    window = {"size": {"0": 100}, "padding": "trailing"}
    whole = compute(chunked(tmp_path, values), ["sum", "argmax"], window=window, min_count=100)
    cut = compute(
        chunked(tmp_path, values, (64, 20)),
        ["sum", "argmax"],
        window=window,
        min_count=100,
        settings={"task_memory": 300_000},
    )
    assert cut.plan.tasks > 4 and same_bits(whole["sum"], cut["sum"])
    views = np.lib.stride_tricks.sliding_window_view(values, 100, axis=0)
    assert np.isnan(cut["sum"][:99]).all()
    np.testing.assert_allclose(cut["sum"][99:], views.sum(axis=-1, dtype="float64"), rtol=2e-7)
    np.testing.assert_array_equal(cut["argmax"][99:], views.argmax(axis=-1))


@pytest.mark.parametrize("dilation", [1, 3])
@pytest.mark.parametrize(("shape", "axis"), [((2500,), 0), ((20, 150), 1), ((2, 2500), 1), ((2, 2500, 3), 1)])
def test_a_scan_of_few_blocks_or_of_many(compute, tmp_path, random, shape, axis, dilation):
    values = random.integers(-1000, 1000, shape)
    window = {"size": {str(axis): 37}, "dilation": {str(axis): dilation}}
    outcome = compute(chunked(tmp_path, values), ["sum", "argmax"], window=window)
    views = np.lib.stride_tricks.sliding_window_view(values, 36 * dilation + 1, axis=axis)[..., ::dilation]
    np.testing.assert_array_equal(outcome["sum"], views.sum(axis=-1))
    np.testing.assert_array_equal(outcome["argmax"], views.argmax(axis=-1))


def test_a_window_may_dwarf_the_array(compute, tmp_path):
    outcome = compute(
        chunked(tmp_path, np.array([2, 7, 4])),
        ["sum", "argmax"],
        window={"size": [10**12], "padding": "trailing"},
    )
    assert outcome["sum"].tolist() == [2, 9, 13]
    assert outcome["argmax"].tolist() == [10**12 - 1, 10**12 - 1, 10**12 - 2]


def test_only_wanted_windows_can_overflow(compute, tmp_path):
    values = np.zeros(200, "int64")
    values[[1, 40]] = 2**62
    source = chunked(tmp_path, values)
    assert compute(source, "sum", window={"size": [40], "stride": [2]}).only[0] == 2**62
    with pytest.raises(TreefoldError, match="does not fit int64"):
        compute(source, "sum", window={"size": [40]})
