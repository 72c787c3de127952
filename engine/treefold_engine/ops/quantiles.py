"""Quantiles: order statistics found among integer keys, then interpolated."""

import numpy as np

from treefold_engine.dtypes import BF16, F16, F32, U8, Array, DType, kind
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.expr.floats import ZERO, round_to_odd, two_product, two_sum, words
from treefold_engine.expr.functions import bitcast, isfinite, maximum, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.job.model import as_list
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.ranks import Pick, RankOp
from treefold_engine.ops.registry import float_for, ranked, result_dtype

_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""
_WEIGHTED = "inverted_cdf"
METHODS = (
    *("linear", "lower", "higher", "nearest", "midpoint"),
    *(_WEIGHTED, "averaged_inverted_cdf", "closest_observation", *_CONTINUOUS),
)


@ranked("median", parameters=("dtype", "method"), weights=True, gives_values=True, cell_method="median")
def median(spec: OpSpec, dtypes: tuple[DType, ...], weighted: bool, field: str) -> RankOp:
    """The exact median."""
    return quantile(spec.model_copy(update={"q": 0.5}), dtypes, weighted, field)


@ranked("quantile", parameters=("q", "dtype", "method"), weights=True, gives_values=True)
def quantile(spec: OpSpec, dtypes: tuple[DType, ...], weighted: bool, field: str) -> RankOp:
    """Exact quantiles, by any of NumPy's methods."""
    op, method = spec.name.lower(), spec.method or "linear"
    if spec.q is None:
        raise invalid("The op 'quantile' needs 'q', as in {'name': 'quantile', 'q': 0.9}.", f"{field}.q")
    if method not in METHODS:
        raise invalid(f"Unknown method {brief(method)}. {suggest(method, METHODS)}", f"{field}.method")
    if weighted and method != _WEIGHTED:
        raise invalid(
            f"The op {op!r} cannot honour 'weights' while it interpolates. Give it 'method': {_WEIGHTED!r}.",
            "weights",
        )
    picks = tuple(Pick(q, method) for q in as_list(spec.q))
    dtype = result_dtype(spec, float_for(dtypes[0]), field)
    return RankOp(spec.as_ or op, op, dtype, picks, isinstance(spec.q, list))


def position(pick: Pick, n: Array) -> Array:
    """Where a quantile lies among `n` sorted elements, counting from 0. It may be past either end."""
    q, method = pick
    if method in _CONTINUOUS:
        alpha, beta = _CONTINUOUS[method]
        return np.asarray(n * q + (alpha + q * (1 - alpha - beta)) - 1)
    linear, stepped = (n - 1) * q, n * q - 1
    match method:
        case "lower" | "higher" | "nearest":
            linear = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method](linear)
        case "midpoint":
            linear = (np.floor(linear) + np.ceil(linear)) / 2
        case "inverted_cdf":
            linear = np.ceil(stepped)
        case "averaged_inverted_cdf":
            linear = np.where(stepped % 1 == 0, stepped + 0.5, np.ceil(stepped))
        case "closest_observation":
            linear = np.rint(n * q) - 1
    return np.asarray(linear)


def key_dtype(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _as_bits(x: Expr) -> Expr:
    return cast(x, U8) if x.dtype.kind == "b" else bitcast(x, key_dtype(x.dtype))


def to_key(x: Expr) -> Expr:
    """An unsigned integer that orders as `x` does, with -0 below +0."""
    bits, sign = _as_bits(x), 1 << (8 * x.dtype.itemsize - 1)
    if kind(x.dtype) == "f":
        return where(bits >= sign, ~bits, bits | sign)
    return bits ^ sign if x.dtype.kind == "i" else bits


def from_key(key: Expr, dtype: DType) -> Expr:
    sign = 1 << (8 * dtype.itemsize - 1)
    if kind(dtype) == "f":
        return bitcast(where(key >= sign, key ^ sign, ~key), dtype)
    return bitcast(key ^ sign, dtype) if dtype.kind == "i" else key


def interpolate(low: Expr, high: Expr, fraction: Expr, dtype: DType) -> Expr:
    """`low + (high - low) * fraction`, carried in two words and rounded at the end."""
    (a, a_rest), (b, b_rest) = ((*words(x), ZERO)[:2] for x in (low, high))
    # Huge values are halved, which is exact, so that their difference cannot overflow.
    scale = where((abs(a) > 2.0**1022) | (abs(b) > 2.0**1022), 0.5, 1.0)
    gap, gap_error = two_sum(b * scale, -a * scale)
    move, move_error = two_product(gap, fraction)
    value, error = two_sum(a * scale, move)
    value, error = two_sum(value, error + (move_error + (gap_error + (b_rest - a_rest)) * fraction + a_rest))
    between = (round_to_odd(value, error) if dtype in (F16, BF16, F32) else value) / scale
    between = where(isfinite(a) & isfinite(b), between, a + b)
    return cast(where(fraction == 0, a, where(low == high, maximum(a, b), between)), dtype)
