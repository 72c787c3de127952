"""Trying a custom reducer's laws, so that no answer depends on the shape of the merge tree."""

from collections.abc import Iterable

import ml_dtypes
import numpy as np

from treefold_engine.dtypes import C128, I64, Array, kind
from treefold_engine.errors import invalid
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import Expr, const, substitute, var, walk
from treefold_engine.reducers.custom import CustomReducer
from treefold_engine.reducers.reducer import INDEX, State

TRIALS = 128
ELEMENTS = "pqrs"
_REMEDIES = {
    **dict.fromkeys(("identity", "associativity"), "If the law does hold on your data, set 'check': false."),
    "commutativity": "If `a` must come before `b`, set 'ordered': true.",
}


def check_laws(reducer: CustomReducer, name: str, commutes: bool = True) -> None:
    """Raise `invalid_request` with a counterexample if a law fails on seeded small whole numbers."""
    element = (*reducer.operands, INDEX)
    p, q, r, s = (
        substitute(reducer.lift, {part: var(f"{letter}.{part.value}", part.dtype) for part in element})
        for letter in ELEMENTS
    )
    merge, init = reducer.merge, reducer.identity
    pq, rs = merge(p, q), merge(r, s)
    laws = [
        ("identity", 1, "merge(init, p)", merge(init, p), "p", p),
        ("identity", 1, "merge(p, init)", merge(p, init), "p", p),
        ("commutativity", 2, "merge(p, q)", pq, "merge(q, p)", merge(q, p)),
        (
            "associativity",
            3,
            "merge(merge(p, q), r)",
            merge(pq, r),
            "merge(p, merge(q, r))",
            merge(p, merge(q, r)),
        ),
        ("commutativity", 3, "merge(merge(p, q), r)", merge(pq, r), "merge(r, merge(p, q))", merge(r, pq)),
        (
            "associativity",
            4,
            "merge(merge(p, q), merge(r, s))",
            merge(pq, rs),
            "merging from the left",
            merge(merge(pq, r), s),
        ),
    ]
    samples = _samples(reducer)
    for law, count, left_text, left, right_text, right in laws:
        if law == "commutativity" and not commutes:
            continue
        lefts, rights = (reducer.finish(state, const(count, I64)) for state in (left, right))
        tolerance = _tolerance((*lefts.values(), *left))
        ones, others = (
            evaluate((*outputs.values(), *state), samples)
            for outputs, state in ((lefts, left), (rights, right))
        )
        differences = [_differ(*pair, tolerance) for pair in zip(ones, others, strict=True)]
        # A threshold in `finish` can magnify a rounding error, so the states must differ too.
        states_differ = np.any(differences[len(lefts) :], axis=0)
        for output, one, other, differs in zip(lefts, ones, others, differences, strict=False):
            for trial in np.flatnonzero(differs & states_differ)[:1]:
                raise invalid(
                    f"The reducer {name!r} breaks the law of {law}, so its answer would depend on the "
                    f"chunking. Counterexample: with {_describe(samples, ELEMENTS[:count], element, trial)}, "
                    f"{left_text} gives {output or name} = {one[trial]} but {right_text} gives "
                    f"{other[trial]}. {_REMEDIES[law]}",
                    reducer.field,
                )


def _samples(reducer: CustomReducer) -> dict[str, Array]:
    """Early trials are positive and have many ties; later ones have zeros and negatives too."""
    random = np.random.default_rng(0)
    positions = random.permuted(np.tile(np.arange(8), (TRIALS, 1)), axis=1)
    low = np.repeat([1, -9], TRIALS // 2)
    high = np.repeat([4, 10], TRIALS // 2)
    samples: dict[str, Array] = {}
    for number, letter in enumerate(ELEMENTS):
        samples[f"{letter}.index"] = positions[:, number]
        for x in reducer.operands:
            whole, other = random.integers(low, high, (2, TRIALS))
            values = {"b": whole % 2, "u": abs(whole), "c": whole + 1j * other}.get(x.dtype.kind, whole)
            samples[f"{letter}.{x.value}"] = values.astype(x.dtype)
    return samples


def _tolerance(exprs: Iterable[Expr]) -> float:
    """Half the digits of the narrowest float that arithmetic is done in."""
    dtypes = {each.dtype for each in walk(exprs) if each.args and kind(each.dtype) in "fc"}
    return float(max((float(ml_dtypes.finfo(dtype).eps) for dtype in dtypes), default=0) ** 0.5)


def _differ(one: Array, other: Array, tolerance: float) -> Array:
    if kind(one.dtype) not in "fc":
        return np.asarray(one != other)
    with np.errstate(all="ignore"):
        one, other = one.astype(C128), other.astype(C128)
        scale = min(1, abs(one[np.isfinite(one)]).max(initial=0) or 1)
        close = np.isclose(one, other, tolerance, tolerance * scale, equal_nan=True)
    return np.asarray(~close)


def _describe(samples: dict[str, Array], letters: str, element: State, trial: int) -> str:
    def one(letter: str) -> str:
        values = (f"{part.value}={samples[f'{letter}.{part.value}'][trial]}" for part in element)
        text = f"{letter} = lift({', '.join(values)})"
        return text.replace("x0=", "x=") if len(element) == 2 else text

    return ", ".join(map(one, letters))
