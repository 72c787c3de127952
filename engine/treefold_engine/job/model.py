"""The job's fields."""

from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Discriminator, Field, Tag, ValidationError

from treefold_engine.errors import brief, invalid
from treefold_engine.job.base import ANY_CASE, Dim, Part, Whole
from treefold_engine.job.selection import ByLabel, ByPosition
from treefold_engine.job.selection import Finite as Finite
from treefold_engine.job.selection import Label as Label
from treefold_engine.job.selection import LabelRange as LabelRange
from treefold_engine.job.selection import PositionRange as PositionRange
from treefold_engine.job.sources import Location, SourceField, SourceSpec, source_spec
from treefold_engine.job.wording import explained

MAX_OPS = 32
MAX_OPERANDS = 16
MAX_QUANTILES = 1001

Fraction: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class OpSpec(Part):
    """A built-in op with its parameters, or a custom reducer: one that has a `merge`."""

    elsewhere: ClassVar = {
        "alias": "'as'",
        "correction": "'ddof'",
        "quantiles": "'q'",
        "finalize": "'finish'",
        "combine": "'merge'",
        **dict.fromkeys(("axis", "skipna", "min_count", "keepdims"), "it on the job, beside 'op'"),
    }

    name: Annotated[str, Field(min_length=1, max_length=100)]
    as_: Annotated[str, Field(min_length=1, max_length=100)] | None = Field(default=None, alias="as")
    dtype: str | None = None
    ddof: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    q: Fraction | Annotated[list[Fraction], Field(min_length=1, max_length=MAX_QUANTILES)] | None = None
    init: str | None = None
    lift: str | None = None
    merge: str | None = None
    finish: str | None = None
    check: bool | None = None


PerAxis: TypeAlias = list[Whole] | dict[str, Whole]
Pair: TypeAlias = Annotated[list[Whole], Field(min_length=2, max_length=2)]
PaddingName: TypeAlias = Annotated[Literal["valid", "same", "same_lower", "trailing"], ANY_CASE]


class WindowSpec(Part):
    """StableHLO's `reduce_window`. Each field is a list with an entry per axis, or a map by dimension."""

    elsewhere: ClassVar = {
        "window_dimensions": "'size'",
        "window_strides": "'stride'",
        "window_dilation": "'dilation'",
        "window_dilations": "'dilation'",
        "center": "'padding': 'same_lower'",
        "min_periods": "'min_count' on the job",
        "min_count": "'min_count' on the job",
    }

    size: PerAxis
    stride: PerAxis | None = None
    dilation: PerAxis | None = None
    base_dilation: PerAxis | None = None
    padding: PaddingName | list[Pair | PaddingName] | dict[str, Pair | PaddingName] = "valid"


class GroupSpec(Part):
    """`by` alone or with `freq` or `bins`; or `labels` with the `axis` that they lie along."""

    elsewhere: ClassVar = {"dim": "'axis'", "axes": "'axis'", "resample": "'freq'", "rule": "'freq'"}

    by: str | None = None
    freq: str | None = None
    bins: list[float | Literal["Infinity", "-Infinity"]] | None = None
    labels: SourceField | None = None
    axis: Dim | list[Dim] | None = None


class CosLat(Part):
    """Weights that are the cosine of a coordinate in degrees."""

    coslat: str


def _weights_form(value: Any) -> str:
    is_coslat = isinstance(value, CosLat) or (isinstance(value, dict) and "coslat" in value)
    return "<coslat>" if is_coslat else "<source>"


WeightsField: TypeAlias = Annotated[
    Annotated[CosLat, Tag("<coslat>")] | Annotated[SourceField, Tag("<source>")], Discriminator(_weights_form)
]


class JobRequest(Part):
    """A reduction to run."""

    elsewhere: ClassVar = {
        **dict.fromkeys(("axes", "dim", "dims", "dimensions", "reduction_indices"), "'axis'"),
        **dict.fromkeys(("nanmean", "skip_na", "na_rm", "ignore_nan"), "'skipna'"),
        **dict.fromkeys(("rolling", "coarsen", "window_dimensions"), "'window'"),
        **dict.fromkeys(("ops", "func", "reducer"), "'op'"),
        **dict.fromkeys(("dtype", "ddof", "q"), "it in the op, as in {'name': 'var', 'ddof': 1}"),
        **dict.fromkeys(("uri", "variable"), "it in 'source', as in {'uri': ..., 'variable': ...}"),
        "min_periods": "'min_count'",
        "window_strides": "'stride' in 'window'",
        "resample": "'groupby': {'by': ..., 'freq': ...}",
        "mask": "'where'",
        "timeout": "'deadline'",
    }

    source: SourceField | Annotated[list[SourceField], Field(min_length=1, max_length=MAX_OPERANDS)]
    op: str | OpSpec | Annotated[list[str | OpSpec], Field(min_length=1, max_length=MAX_OPS)]
    axis: Dim | list[Dim] | None = None
    keepdims: bool = False
    skipna: bool | None = None
    min_count: Annotated[int, Field(ge=0, le=2**62)] = 0
    window: WindowSpec | None = None
    groupby: str | GroupSpec | None = None
    weights: WeightsField | None = None
    where: SourceField | None = None
    isel: dict[str, ByPosition] | None = None
    sel: dict[str, ByLabel] | None = None
    output: Location | None = None
    overwrite: bool = False
    deadline: Annotated[float, Field(gt=0, le=1e9)] | None = None
    device: Annotated[Literal["cpu", "gpu"], ANY_CASE] | None = None

    @property
    def operands(self) -> list[SourceSpec]:
        return [source_spec(field) for field in as_list(self.source)]

    @property
    def sources(self) -> list[SourceSpec]:
        """Every source that the job names, in any field."""
        labels = self.groupby.labels if isinstance(self.groupby, GroupSpec) else None
        others = (field for field in (self.weights, self.where, labels) if field is not None)
        return self.operands + [source_spec(field) for field in others if not isinstance(field, CosLat)]

    @property
    def ops(self) -> list[OpSpec]:
        return [OpSpec.model_construct(name=op) if isinstance(op, str) else op for op in as_list(self.op)]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def parse_job(body: Any) -> JobRequest:
    """Check decoded JSON against the job model, or raise `invalid_request` naming the field."""
    if not isinstance(body, dict):
        raise invalid(f"A job is a JSON object with 'source' and 'op', not {brief(body)}.")
    try:
        return JobRequest.model_validate(body)
    except ValidationError as error:
        raise explained(error, body) from None
