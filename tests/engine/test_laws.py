"""One suite of laws over the whole registry: a new op is held to them without a new test."""

import numpy as np
import pytest

from tests.support.oracle import DTYPES
from treefold_engine.dtypes import kind
from treefold_engine.expr.interpret import evaluate
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.registry import OPS
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program

TRIALS, ELEMENTS = 6, 4
CASES = [
    pytest.param(op, dtype, weights, id=f"{op.name}-{dtype}{'-weighted' * bool(weights)}")
    for op in OPS.values()
    for dtype in [*(d for d in DTYPES if d.name not in ("int16", "uint16", "uint32")), np.dtype("m8[s]")]
    for weights in [None, *["float32"] * (op.weights and dtype.name in ("float32", "int64"))]
    if op.trace and kind(dtype) in op.kinds
]


@pytest.mark.parametrize(("op", "dtype", "weights"), CASES)
def test_any_tree_gives_what_a_plain_fold_gives(op, dtype, weights):
    operands = op.operands + bool(op.labels)
    program = Program((OpSpec(name=op.name),), ("op",), (dtype,) * operands, weights and np.dtype(weights))
    reducer, random = build_reducer(program), np.random.default_rng(0)

    def element(index):
        whole = [random.integers(0, 5, TRIALS) for _ in range(operands)]
        given = {
            f"x{k}": (x + 1j * x[::-1] if dtype.kind == "c" else x).astype(dtype) for k, x in enumerate(whole)
        }
        return given | {
            "index": np.full(TRIALS, index),
            "valid": random.random(TRIALS) < 0.85,
            "weight": random.integers(0, 4, TRIALS) / 2,
        }

    def named(side, state):
        return {f"{side}{number}": field for number, field in enumerate(state)}

    def merge(a, b):
        return evaluate(reducer.merge, named("a", a) | named("b", b))

    def outputs(state):
        values = evaluate(reducer.finish[:1], named("a", state))[0]
        return values.astype("int64" if values.dtype.kind == "m" else "complex128")

    elements = [element(index) for index in range(ELEMENTS)]
    folded = identity = evaluate(reducer.identity, {"shape": np.zeros(TRIALS)})
    for each in elements:
        folded = evaluate(reducer.step, named("a", folded) | each)
    p, q, r, s = (evaluate(reducer.lift, each) for each in elements)
    trees = {
        "step is merge after lift": merge(merge(merge(p, q), r), s),
        "associativity": merge(merge(p, q), merge(r, s)),
        "identity": merge(merge(identity, identity), merge(folded, identity)),
    }
    if not reducer.ordered:
        trees["commutativity"] = merge(s, merge(r, merge(q, p)))
    for law, state in trees.items():
        np.testing.assert_allclose(outputs(state), outputs(folded), rtol=1e-14, atol=1e-14, err_msg=law)


def test_ops_share_accumulators():
    def fields(*names):
        ops = tuple(OpSpec(name=name) for name in names)
        return len(build_reducer(Program(ops, names, (np.dtype("float32"),))).identity)

    assert fields("sum", "mean", "count") == fields("mean") and fields("var", "std") == fields("var")
