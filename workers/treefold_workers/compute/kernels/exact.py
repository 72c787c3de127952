"""Rounding the exact totals that settle a doubt."""

from collections.abc import Sequence

import numpy as np

from treefold_engine.dtypes import Array, DType
from treefold_engine.expr.interpret import evaluate
from treefold_engine.reducers.reducer import Doubt, Reducer, Tally
from treefold_engine.rounding import round_ratio


def exact_values(reducer: Reducer, doubt: Doubt, state: Sequence[Array], dtype: DType) -> Array:
    """The correctly rounded values of a doubted part, for states along one axis."""
    assert doubt.ratio is not None
    known = {field.value: values for field, values in zip(reducer.a, state, strict=True)}
    (top, top_least), (bottom, bottom_least) = (_whole(tally, known) for tally in doubt.ratio)
    least = min(top_least, bottom_least)
    pairs = zip(top << (top_least - least), bottom << (bottom_least - least), strict=True)
    return np.array([round_ratio(*pair, dtype) for pair in pairs]).astype(dtype)


def _whole(tally: Tally, known: dict[str, Array]) -> tuple[Array, int]:
    """Python's integers, and the power of two that they count. Most limbs are zero, and skipped."""
    limbs = evaluate(tally.limbs, known)
    used = [number for number, limb in enumerate(limbs) if limb.any()] or [0]
    total = sum(limbs[number].astype(object) << (number - used[0]) * tally.width for number in used)
    return np.asarray(total), tally.least + used[0] * tally.width
