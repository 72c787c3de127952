"""Typing a custom reducer's four texts, and tracing them as a built-in op is traced."""

from collections.abc import Sequence

from treefold_engine.dtypes import I64, DType, kind
from treefold_engine.errors import invalid
from treefold_engine.expr.cost import operations
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import Expr, ExprLike, ExprTypeError, Limit, cast, const, typed, var
from treefold_engine.expr.text import Text
from treefold_engine.job.specs import OpSpec
from treefold_engine.reducers.reducer import INDEX, State, fields, operand
from treefold_engine.reducers.tracing import Accumulator, Call, choose

MAX_FIELDS = 32
MAX_OPERATIONS = 2000
"""For all of a job's custom reducers, so that compiling them takes seconds at worst."""


class CustomReducer:
    def __init__(self, spec: OpSpec, dtypes: tuple[DType, ...], field: str) -> None:
        if spec.init is None or spec.merge is None:
            missing = "init" if spec.init is None else "merge"
            raise invalid(f"A custom reducer needs {missing!r}.", f"{field}.{missing}")
        if any(dtype.kind in "mM" for dtype in dtypes):
            raise invalid("Custom reducers take numbers, not dates or durations.", field)
        self.field = field
        self.operands = tuple(operand(*each) for each in enumerate(dtypes))
        self._merge = Text(spec.merge, f"{field}.merge")
        self._finish = None if spec.finish is None else Text(spec.finish, f"{field}.finish")

        init = Text(spec.init, f"{field}.init")
        initial = init.run({})
        self.names = tuple(initial)
        if not 1 <= len(initial) <= MAX_FIELDS:
            raise init.error(None, f"it names {len(initial)} fields; a state has 1 to {MAX_FIELDS}")
        lift = init if spec.lift is None else Text(spec.lift, f"{field}.lift")
        lifted = self._operands_as_fields() if spec.lift is None else self._run(lift, self._element())
        self.dtypes = self._field_dtypes(lifted, Text(spec.merge, self._merge.field, is_probing=True))
        self.lift = self._as_state(lift, lifted)
        values = evaluate(self._as_state(init, initial), {})
        self.identity = tuple(const(value[()], value.dtype) for value in values)

    def merge(self, a: Sequence[ExprLike], b: Sequence[ExprLike]) -> State:
        return self._as_state(self._merge, self._run_merge(self._merge, a, b))

    def finish(self, state: State, n: Expr) -> dict[str, Expr]:
        """The outputs by name; one that takes the op's own name is under ""."""
        named = dict(zip(self.names, state, strict=True))
        if self._finish is None:
            return named
        assigned = self._finish.run({**named, "n": n}, may_end_bare=True)
        try:
            outputs = {name: typed(value) for name, value in assigned.items() if not name.startswith("_")}
        except ExprTypeError as error:
            raise self._finish.error(None, error) from None
        if not outputs:
            raise self._finish.error(None, "it gives no output. Names that start with _ are temporaries")
        return outputs

    def operations(self) -> int:
        a, b = fields("a", self.dtypes), fields("b", self.dtypes)
        return operations((*self.lift, *self.merge(a, b), *self.finish(a, var("n", I64)).values()))

    def _element(self) -> dict[str, ExprLike]:
        named: dict[str, ExprLike] = {each.value: each for each in (*self.operands, INDEX)}
        return named | {"x": self.operands[0]} if len(self.operands) == 1 else named

    def _operands_as_fields(self) -> dict[str, ExprLike]:
        if len(self.names) != len(self.operands):
            raise invalid(
                f"{self.field} has {len(self.names)} fields and {len(self.operands)} operands. Without a "
                "'lift', field k is operand k; add a 'lift' that sets every field.",
                f"{self.field}.lift",
            )
        return dict(zip(self.names, self.operands, strict=True))

    def _run(self, text: Text, scope: dict[str, ExprLike]) -> dict[str, ExprLike]:
        assigned = text.run(scope)
        for name in self.names:
            if name not in assigned:
                raise text.error(None, f"the field {name!r} is never assigned")
        return {name: assigned[name] for name in self.names}

    def _run_merge(self, text: Text, a: Sequence[ExprLike], b: Sequence[ExprLike]) -> dict[str, ExprLike]:
        sides = (("a", a), ("b", b))
        scope = {
            f"{side}.{name}": v for side, state in sides for name, v in zip(self.names, state, strict=True)
        }
        return self._run(text, scope)

    def _field_dtypes(self, lifted: dict[str, ExprLike], probe: Text) -> tuple[DType, ...]:
        """A field that `lift` sets to a bare literal takes what `merge` gives it, once that settles."""
        literal = [name for name, value in lifted.items() if not isinstance(value, Expr)]
        state: dict[str, ExprLike] = {name: 0 if isinstance(v, Limit) else v for name, v in lifted.items()}
        for _ in range(2 * len(literal) + 2):
            merged = self._run_merge(probe, _stand_ins("a", state), _stand_ins("b", state))
            changes: dict[str, ExprLike] = {
                name: merged[name]
                for name in literal
                if isinstance(merged[name], Expr | float | complex)
                and _type_of(merged[name]) != _type_of(state[name])
            }
            # What no typed value has reached by now becomes int64 or float64, which may widen others.
            changes = changes or {k: _plain(state[k]) for k in literal if not isinstance(state[k], Expr)}
            if not changes:
                break
            state |= changes
        return tuple(_plain(value).dtype for value in state.values())

    def _as_state(self, text: Text, values: dict[str, ExprLike]) -> State:
        state = []
        for (name, value), dtype in zip(values.items(), self.dtypes, strict=True):
            if isinstance(value, Expr):
                is_float = kind(value.dtype) in "fc"
            else:
                is_float = isinstance(value, float | complex)
            try:
                if isinstance(value, float) and value.is_integer() and dtype.kind in "biu":
                    value = int(value)
                elif is_float and dtype.kind in "biu":
                    raise ExprTypeError(
                        f"the field {name!r} is {dtype} and this value is a float. Cast it with "
                        f"{dtype}(...), or make the field a float in 'lift', as in float64(x)"
                    )
                state.append(cast(value, dtype))
            except ExprTypeError as error:
                raise text.error(text.places.get(name), error) from None
        return tuple(state)


def _stand_ins(side: str, state: dict[str, ExprLike]) -> list[ExprLike]:
    """Distinct variables for the typed fields, so that nothing is simplified away."""
    return [var(side + name, v.dtype) if isinstance(v, Expr) else v for name, v in state.items()]


def _type_of(value: ExprLike) -> str:
    return value.dtype.name if isinstance(value, Expr) else f"weak {type(value).__name__}"


def _plain(value: ExprLike) -> Expr:
    return typed(0 if isinstance(value, int) else value)


def trace_custom(call: Call, reducer: CustomReducer) -> None:
    """A count rides along, so that a state which holds no element is never merged."""

    def merge(a: State, b: State) -> State:
        merged = reducer.merge(a[1:], b[1:])
        return (a[0] + b[0], *choose(a[0] == 0, b[1:], choose(b[0] == 0, a[1:], merged)))

    def step(a: State) -> State:
        return (a[0] + 1, *choose(a[0] == 0, reducer.lift, reducer.merge(a[1:], reducer.lift)))

    none = const(0, call.count_dtype)
    one = const(1, call.count_dtype)
    count, *state = call.fold(
        Accumulator(
            (none, *reducer.identity), (one, *reducer.lift), merge, step, ordered=bool(call.spec.ordered)
        )
    )
    outputs = reducer.finish(tuple(state), cast(count, I64))
    renamed = call.spec.as_ is not None and "" not in outputs
    if renamed and len(outputs) > 1:
        raise invalid(f"'as' cannot name {len(outputs)} outputs. Name them in 'finish'.", f"{call.field}.as")
    for name, value in outputs.items():
        call.output(call.name if renamed or not name else name, value)
