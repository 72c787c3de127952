"""`Reducer`: calls the user's functions once with traced values, and keeps the text."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from treefold._tracing.state import Fields, by_name, by_position, check_name, unreserved
from treefold._tracing.text import assignments
from treefold._tracing.traced import Traced, traced
from treefold_engine.errors import TreefoldError, brief, invalid

Function = Callable[..., Any]
Parameter = inspect.Parameter


class Reducer:
    """A custom reducer, to pass as a job's op. Each part is a Python function, or text.

        Reducer(
            init={"s": 0, "c": 0},
            lift=lambda x: {"s": x, "c": 1},
            merge=lambda a, b: {"s": a.s + b.s, "c": a.c + b.c},
            finish=lambda s, c: s / c,
        )

    The functions run here, on stand-ins for numbers. Only the resulting text goes to the service.
    """

    def __init__(
        self,
        init: Any,
        merge: Function | str,
        lift: Function | str | None = None,
        finish: Function | str | None = None,
        *,
        name: str = "custom",
        check: bool = True,
    ) -> None:
        self.name = name
        self._lift = lift
        with _explaining("init"):
            self._fields, init_text = _trace_init(init)
        self._op: dict[str, Any] = {"name": name, "init": init_text}
        self._op |= self._lift_part(operands=1)
        with _explaining("merge"):
            self._op["merge"] = merge if isinstance(merge, str) else _trace_merge(merge, self._fields)
        if finish is None and not self._fields.are_named:
            finish = _every_field
        if finish is not None:
            with _explaining("finish"):
                if isinstance(finish, str):
                    self._op["finish"] = finish
                else:
                    self._op["finish"] = _trace_finish(finish, self._fields, name)
        if not check:
            self._op["check"] = False

    def to_op(self, operands: int = 1) -> dict[str, Any]:
        """The op as a job holds it, for a job with so many operands."""
        return dict(self._op) if operands == 1 else self._op | self._lift_part(operands)

    def __repr__(self) -> str:
        return f"treefold.Reducer({', '.join(f'{part}={text!r}' for part, text in self._op.items())})"

    def _lift_part(self, operands: int) -> dict[str, str]:
        if self._lift is None:
            return {}
        with _explaining("lift"):
            lift = self._lift
            return {"lift": lift if isinstance(lift, str) else _trace_lift(lift, self._fields, operands)}


@contextlib.contextmanager
def _explaining(part: str) -> Iterator[None]:
    """Say which part went wrong. The cause keeps the user's own line in the traceback."""
    try:
        yield
    except Exception as error:
        ours = next((e for e in (error, error.__cause__) if isinstance(e, TreefoldError)), None)
        reason = ours.detail if ours else f"{type(error).__name__}: {error}"
        raise invalid(f"In the reducer's {part}, {reason}", f"op.{part}") from error


def _every_field(state: Any) -> Any:
    return tuple(state) if len(state) > 1 else state


def _trace_init(init: Any) -> tuple[Fields, str]:
    if isinstance(init, str):
        names = re.findall(r"(?:^|[;\n])\s*(\w+)\s*=", init)
        return Fields(list(dict.fromkeys(names))), init
    values = init() if callable(init) else init
    if (named := by_name(values)) is not None:
        fields = Fields(list(named))
    else:
        fields = Fields([f"s{k}" for k in range(len(by_position(values)))], are_named=False)
    return fields, assignments(fields.assign(values))


def _parameters(function: Function, offered: Any = ()) -> list[Parameter] | None:
    """The parameters that need a value or are `offered` one. None if the function does not say."""
    if not callable(function):
        raise invalid(f"expected a function or text, not {brief(function)}.")
    if hasattr(function, "nin"):  # NumPy's ufuncs
        return None
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    return [p for p in parameters if p.default is p.empty or p.name in offered]


def _call(function: Function, given: dict[str, Any]) -> Any:
    bound = inspect.signature(function).bind_partial()
    bound.arguments.update(given)
    bound.apply_defaults()
    return function(*bound.args, **bound.kwargs)


def _trace_lift(lift: Function, fields: Fields, operands: int) -> str:
    parameters = _parameters(lift, offered=("index",))
    if parameters is None:
        return assignments(fields.assign(lift(*_operands(operands))))
    given: dict[str, Any] = {}
    position = 0
    for parameter in parameters:
        name = parameter.name
        if parameter.kind is parameter.VAR_POSITIONAL:
            given[name] = _operands(operands)[position:]
        elif name == "index" or (name in ("i", "idx") and position >= operands):
            given[name] = Traced("index")
        elif parameter.kind is not parameter.VAR_KEYWORD:
            is_numbered = re.fullmatch(r"x\d+", name) and any(p.name == "x0" for p in parameters)
            given[name] = Traced(name) if is_numbered else _operands(max(operands, position + 1))[position]
            position += 1
    return assignments(fields.assign(_call(lift, given)))


def _operands(count: int) -> tuple[Traced, ...]:
    return (Traced("x"),) if count == 1 else tuple(Traced(f"x{k}") for k in range(count))


def _trace_merge(merge: Function, fields: Fields) -> str:
    a, b = fields.state("a."), fields.state("b.")
    takes_fields = len(a) > 1 and len(_parameters(merge) or ()) == 2 * len(a)
    return assignments(fields.assign(merge(*a, *b) if takes_fields else merge(a, b)))


def _trace_finish(finish: Function, fields: Fields, name: str) -> str:
    state = fields.state("")
    parameters = _parameters(finish, offered=(*fields.spelling, "n"))
    returned = finish(state) if parameters is None else _call(finish, _finish_arguments(parameters, fields))
    outputs = by_name(returned)
    if outputs is None and isinstance(returned, tuple | list):
        stem = name if name.isidentifier() else "output"
        outputs = {f"{stem}_{k}": value for k, value in enumerate(returned)}
    elif outputs is None:
        return assignments({"": traced(returned)}, fields.spelling.values())
    names = [check_name(output, "an output") for output in outputs]
    values = {unreserved(output, names): traced(outputs[output]) for output in names}
    return assignments(values, fields.spelling.values())


def _finish_arguments(parameters: list[Parameter], fields: Fields) -> dict[str, Any]:
    state = fields.state("")
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    given = dict(zip(names, _match(names, fields), strict=True))
    given |= {p.name: tuple(state)[len(names) :] for p in parameters if p.kind is p.VAR_POSITIONAL}
    others = {name: value for name, value in {"n": Traced("n"), **state._values}.items() if name not in names}
    return given | {p.name: others for p in parameters if p.kind is p.VAR_KEYWORD}


def _match(names: list[str], fields: Fields) -> list[Any]:
    """Fields and `n` go by name. Other names take the state, or the fields in order; one more takes `n`."""
    state, count = fields.state(""), Traced("n")
    # A parameter `s` may mean the field `s` or the whole state. Only its use can tell, so it is both.
    known = {"n": count, **{name: fields.state("", name) for name in fields.spelling}}
    if all(name in known for name in names):
        return [known[name] for name in names]
    if names[1:] in ([], ["n"]) or (len(names) == 2 and names[0] == "state"):
        return [state, count][: len(names)]
    in_order = all(
        name == field or name not in known for name, field in zip(names, fields.spelling, strict=False)
    )
    if len(names) - len(state) in (0, 1) and in_order:
        return [*(known[name] for name in fields.spelling), count][: len(names)]
    raise invalid(
        f"the parameters {names} are neither fields of {list(fields.spelling)} and `n`, nor (state, n)."
    )
