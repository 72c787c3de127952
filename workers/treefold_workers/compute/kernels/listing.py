"""An op's generated kernels as text, for people to read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from treefold_engine.dtypes import F64, parse_dtype
from treefold_engine.errors import invalid
from treefold_engine.expr.functions import TRUE
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.registry import check_op, op_of
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.reducer import INDEX, VALID, Reducer, operand
from treefold_engine.reducers.tracing import Program
from treefold_workers.compute.compiler import targets
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.compiler.nest import cpu_function, gpu_function
from treefold_workers.compute.kernels.feed import Feed
from treefold_workers.compute.kernels.states import fill_loop, finish_loop, merge_loop


def kernel_listing(op: OpSpec, dtypes: Sequence[str], target: Literal["llvm", "asm", "ptx"]) -> str:
    """One module: `fill`, `fold`, `merge` and `finish`, for contiguous lanes."""
    found = op_of(op, "op")
    if len(dtypes) == 1 and found:
        dtypes = [*dtypes] * found.operands
    program = Program((op,), ("op",), tuple(parse_dtype(name, "dtype") for name in dtypes))
    check_op(op, program.dtypes, weighted=False, field="op")
    if found and found.rank:
        raise invalid(f"The op {op.name!r} has no fold kernel: it sorts or counts keys.", "op")
    if found and found.labels and len(dtypes) == 1:
        program = replace(program, dtypes=(*program.dtypes, F64))
    pieces = []
    for name, loop in _loops(build_reducer(program), program):
        strides = (None if target == "ptx" else 1,) * len(loop.views)
        variant = Variant(strides, (False,) * len(strides), widest=1 if target == "ptx" else 64)
        if target == "ptx":
            pieces += gpu_function(name, loop, variant)
        else:
            pieces += cpu_function(name, loop, variant, targets.vector_width(loop, variant, targets.host()))
    return targets.listing(
        pieces, targets.PTX if target == "ptx" else targets.host(), assembly=target != "llvm"
    )


def _loops(reducer: Reducer, program: Program) -> Iterator[tuple[str, Loop]]:
    inputs = [*(operand(*each) for each in enumerate(program.dtypes)), *[INDEX] * reducer.reads_index]
    yield "fill", fill_loop(reducer)
    yield "fold", Feed(tuple((each,) for each in inputs), (), ((VALID, TRUE),)).loop(reducer)
    yield "merge", merge_loop(reducer)
    yield "finish", finish_loop(reducer)
