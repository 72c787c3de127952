"""The parts of a step: an op, a window, a key to group by, and weights."""

from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Discriminator, Field, Tag

from treefold_engine.job.base import ANY_CASE, Dim, Part, Whole
from treefold_engine.job.selection import Finite, Label
from treefold_engine.job.sources import SourceField, Uri

MAX_QUANTILES = 1001
Fraction: TypeAlias = Annotated[float, Field(ge=0, le=1)]
ShortName: TypeAlias = Annotated[str, Field(min_length=1, max_length=100)]
Edges: TypeAlias = list[float | Literal["Infinity", "-Infinity"]]


class OpSpec(Part):
    """A built-in op with its parameters, or a custom reducer: one that has a `merge`."""

    elsewhere: ClassVar = {
        "alias": "'as'",
        "correction": "'ddof'",
        "quantiles": "'q'",
        "finalize": "'finish'",
        "combine": "'merge'",
        "interpolation": "'method'",
        "edges": "'bins'",
        **dict.fromkeys(("axis", "skipna", "min_count", "keepdims"), "it on the job, beside 'op'"),
    }

    name: ShortName
    as_: ShortName | None = Field(default=None, alias="as")
    dtype: str | None = None
    ddof: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    q: Fraction | Annotated[list[Fraction], Field(min_length=1, max_length=MAX_QUANTILES)] | None = None
    init: str | None = None
    lift: str | None = None
    merge: str | None = None
    finish: str | None = None
    check: bool | None = None
    ordered: bool | None = None
    method: Annotated[str, ANY_CASE] | None = None
    bins: Edges | None = None
    per: Annotated[str, ANY_CASE] | None = None
    fair: bool | None = None

    def __hash__(self) -> int:
        """Lists have none."""
        return hash(tuple(value for _, value in self if not isinstance(value, list)))


PerAxis: TypeAlias = list[Whole] | dict[str, Whole]
Padding: TypeAlias = Annotated[list[Whole], Field(min_length=2, max_length=2)]
PaddingName: TypeAlias = Annotated[Literal["valid", "same", "same_lower", "trailing", "wrap"], ANY_CASE]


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
    padding: PaddingName | list[Padding | PaddingName] | dict[str, Padding | PaddingName] = "valid"
    weights: dict[str, list[Finite]] | None = None
    """Along a dimension, a weight for each tap."""


class GroupSpec(Part):
    """A key: `by`, or `labels` with their `axis`. Then `freq`, `bins` or `values`. Or else `shapes`."""

    elsewhere: ClassVar = {"dim": "'axis'", "axes": "'axis'", "resample": "'freq'", "rule": "'freq'"}

    by: str | None = None
    freq: str | None = None
    bins: Edges | None = None
    labels: SourceField | None = None
    axis: Dim | list[Dim] | None = None
    as_: ShortName | None = Field(default=None, alias="as")
    closed: Annotated[Literal["left", "right"], ANY_CASE] | None = None
    values: Annotated[list[bool | Label], Field(min_length=1)] | None = None
    window: Annotated[int, Field(ge=1, le=1001)] | None = None
    shapes: Uri | dict[str, Any] | None = None
    """A file of polygons, or a GeoJSON object. `by` is then the property that labels them."""
    cover: Annotated[Literal["fraction", "center", "touched"], ANY_CASE] | None = None


class CosLat(Part):
    """Weights that are the cosine of a coordinate in degrees."""

    coslat: str


class Expression(Part):
    """An expression, where bare text would be a path."""

    of: str


def _form(value: Any) -> str:
    keys = value if isinstance(value, dict) else getattr(type(value), "model_fields", ())
    return next((f"<{key}>" for key in ("coslat", "of") if key in keys), "<source>")


_Given: TypeAlias = Annotated[Expression, Tag("<of>")] | Annotated[SourceField, Tag("<source>")]
WhereField: TypeAlias = Annotated[
    _Given, Discriminator(lambda value: "<of>" if _form(value) == "<of>" else "<source>")
]
WeightsField: TypeAlias = Annotated[_Given | Annotated[CosLat, Tag("<coslat>")], Discriminator(_form)]
