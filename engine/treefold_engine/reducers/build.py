"""From a job's ops to its one reducer."""

from dataclasses import replace
from functools import lru_cache

from treefold_engine.errors import invalid
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.registry import find_op, is_custom
from treefold_engine.reducers.custom import MAX_OPERATIONS, CustomReducer, trace_custom
from treefold_engine.reducers.laws import check_laws
from treefold_engine.reducers.reducer import Reducer
from treefold_engine.reducers.tracing import Call, Program, Trace


@lru_cache(maxsize=128)
def build_reducer(program: Program) -> Reducer:
    trace = Trace(program)
    budget = MAX_OPERATIONS
    for spec, field in zip(program.ops, program.fields, strict=True):
        call = Call(trace, spec, field)
        if not is_custom(spec):
            op = find_op(spec.name, call.field)
            assert op.trace is not None
            value = op.trace(call)
            value = value if op.identity is None else call.unless_empty(value)
            call.output(call.name, value, op.unit_power, op.is_position)
            continue
        custom = CustomReducer(spec, program.dtypes, call.field)
        budget -= custom.operations()
        if budget < 0:
            raise _too_long(spec, call.field, MAX_OPERATIONS - budget)
        if spec.check is not False:
            check_laws(custom, spec.name, commutes=not spec.ordered)
        trace_custom(call, custom)
    return trace.reducer()


def _too_long(spec: OpSpec, field: str, operations: int) -> Exception:
    return invalid(
        f"With {spec.name!r} the job's custom reducers come to {operations} operations; the limit is "
        f"{MAX_OPERATIONS}. Simplify them, or run them as separate jobs.",
        field,
    )


@lru_cache(maxsize=128)
def exact_program(program: Program) -> Program:
    """Only the ops whose rounding can be in doubt, with exact totals."""
    reducer = build_reducer(program)
    names = {doubt.output for doubt in reducer.doubts}
    doubted = {output.field for output in reducer.outputs if output.name in names}
    return replace(program.only(lambda _, field: field in doubted), exact=True)
