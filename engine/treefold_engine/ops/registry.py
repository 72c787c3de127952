"""Declaring ops, finding them, and checking that a job asks only what they can honour."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from treefold_engine.dtypes import F64, NUMBERS, DType, kind, parse_dtype
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.expr.nodes import Expr
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.ranks import RankOp
from treefold_engine.reducers.tracing import Call

REAL, NUMERIC, ANY = "biuf", "biufc", "biufcmM"
CUSTOM_PARAMETERS = ("init", "lift", "merge", "finish", "check", "ordered")

Tracer: TypeAlias = Callable[[Call], Expr]
Ranker: TypeAlias = Callable[[OpSpec, tuple[DType, ...], bool, str], RankOp]
"""From an op's fields, its operands' dtypes, whether it is weighted, and its place in the job."""


@dataclass(frozen=True)
class Op:
    name: str
    summary: str
    trace: Tracer | None
    """None for an op that has no small state. It has a `rank`."""
    kinds: str = NUMERIC
    """The dtype kinds that it takes."""
    parameters: tuple[str, ...] = ()
    operands: int = 1
    weights: bool = False
    unit_power: int | None = None
    is_position: bool = False
    gives_values: bool = False
    """Its output is of its first operand's kind: the mean of dates is a date."""
    cell_method: str | None = None
    """What the CF conventions call it."""
    rank: Ranker | None = None
    tallied: bool = False
    """It gives the commonest value, so elements that are too many to sort can be tallied."""
    labels: Literal["given", "measured"] | None = None
    """The reduced dimension's labels are its last operand, unless the job gives that: the output is one of
    them, or they are measured as numbers."""
    identity: int | None = None
    """It is a total, to which an element of this value adds nothing."""
    follows_time: bool = False
    """Along dates with gaps, its second operand is each element's time step."""
    binned: bool = False
    """The bin that an element falls in is a further key."""
    ordered: bool = False
    refuses: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The job's fields that it cannot honour, and why."""

    @property
    def broadcasts(self) -> bool:
        """Only its first operand is sorted. Any other has one value for each output."""
        return self.rank is not None and self.operands > 1

    @property
    def operand_counts(self) -> tuple[int, ...]:
        return (1, 2) if self.labels == "measured" else (self.operands,)


OPS: dict[str, Op] = {}

_ELSEWHERE = {
    "average": "'mean'",
    "avg": "'mean'",
    "product": "'prod'",
    "variance": "'var'",
    "stddev": "'std'",
    "amin": "'min'",
    "amax": "'max'",
    "minimum": "'min'",
    "maximum": "'max'",
    "add": "'sum'",
    "percentile": "'quantile', with 'q' from 0 to 1",
    "euclidean_norm": "'norm'",
    **dict.fromkeys(("cumsum", "cumulative_sum"), "'sum' with 'scan'"),
    **dict.fromkeys(("cumprod", "cumulative_prod"), "'prod' with 'scan'"),
    **dict.fromkeys(("trend", "polyfit"), "'slope'"),
    "ffill": "'last' with 'scan'",
    "skewness": "'skew'",
}


def op(name: str, **traits: Any) -> Callable[[Tracer], Tracer]:
    """Register a function as an op. Its docstring is the op's summary."""

    def register(trace: Tracer) -> Tracer:
        OPS[name] = Op(name, trace.__doc__ or "", trace, **traits)
        return trace

    return register


_NO_RUNNING_STATE = "it has no running state. Use a trailing 'window' as long as the axis"


def ranked(name: str, **traits: Any) -> Callable[[Ranker], Ranker]:
    """Register an op that needs its elements in order."""

    def register(rank: Ranker) -> Ranker:
        refuses = {
            "scan": _NO_RUNNING_STATE,
            **traits.pop("refuses", {}),
        }
        OPS[name] = Op(
            name, rank.__doc__ or "", None, REAL, unit_power=1, rank=rank, refuses=refuses, **traits
        )
        return rank

    return register


def is_custom(spec: OpSpec) -> bool:
    return spec.merge is not None or (spec.init is not None and spec.name.lower() not in OPS)


def find_op(name: str, field: str) -> Op:
    if name.lower() in OPS:
        return OPS[name.lower()]
    elsewhere = {f"nan{known}": f"{known!r} with 'skipna': true" for known in OPS}
    elsewhere |= {f"reduce_{known}": repr(known) for known in OPS} | _ELSEWHERE
    raise invalid(f"Unknown op {brief(name)}. {suggest(name.lower(), sorted(OPS), elsewhere)}", field)


def op_of(spec: OpSpec, field: str) -> Op | None:
    """None for a custom reducer."""
    return None if is_custom(spec) else find_op(spec.name, field)


def check_op(spec: OpSpec, dtypes: tuple[DType, ...], weighted: bool, field: str) -> None:
    found = op_of(spec, field)
    parameters = found.parameters if found else CUSTOM_PARAMETERS
    for given, value in spec:
        if value is not None and given not in ("name", "as_", *parameters):
            takes = ", ".join(map(repr, parameters)) or "no parameters"
            raise invalid(
                f"The op {spec.name!r} cannot honour {given!r}. It takes {takes}.", f"{field}.{given}"
            )
    if weighted and not (found and found.weights):
        able = ", ".join(name for name, each in OPS.items() if each.weights)
        raise invalid(f"The op {spec.name!r} cannot honour 'weights'. These can: {able}.", "weights")
    if found is None:
        return
    if len(dtypes) not in found.operand_counts:
        wanted = "one source" if found.operands == 1 else f"a list of {found.operands} sources"
        raise invalid(f"The op {found.name!r} takes {wanted}; the job has {len(dtypes)}.", "source")
    for dtype in dtypes[:1] if found.labels else dtypes:
        if kind(dtype) not in found.kinds or (weighted and dtype.kind in "mM"):
            able = ", ".join(name for name, each in OPS.items() if kind(dtype) in each.kinds)
            how = " with weights" if kind(dtype) in found.kinds else ""
            raise invalid(f"The op {found.name!r} is not defined for {dtype}{how}. These are: {able}.", field)


def float_for(dtype: DType) -> DType:
    return dtype if kind(dtype) in "fc" else F64


def result_dtype(spec: OpSpec, default: DType, field: str) -> DType:
    """The op's `dtype` if it has one. It may change a result's size, but not drop its fraction or a part."""
    if spec.dtype is None:
        return default
    asked = parse_dtype(spec.dtype, f"{field}.dtype")
    able = {"c": "c", "f": "fc", "i": "iufc", "u": "iufc"}.get(kind(default), "")
    if kind(asked) not in able and asked != default:
        choices = ", ".join(name for name, dtype in NUMBERS.items() if kind(dtype) in able) or default
        raise invalid(
            f"This {spec.name} cannot be given as {asked}. Choose from: {choices}.", f"{field}.dtype"
        )
    return asked


def describe_ops() -> list[dict[str, Any]]:
    return [
        {
            "name": each.name,
            "summary": each.summary,
            "operands": each.operands,
            "most_operands": max(each.operand_counts),
            "parameters": list(each.parameters),
            "weights": each.weights,
            "windows": "window" not in each.refuses,
            "scans": "scan" not in each.refuses,
            "groups": "groupby" not in each.refuses,
        }
        for _, each in sorted(OPS.items())
    ]
