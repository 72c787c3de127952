"""An op, and the steps that apply it along dimensions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from treefold._lazy import elementwise
from treefold._lazy.combining import aligned, frame_of, nodes_of
from treefold._lazy.errors import Mistake, Unsupported
from treefold._lazy.nodes import Call, Node, Step, literal
from treefold._lazy.positions import relabelled, take_as_written, transposed
from treefold._lazy.value import Value, within
from treefold._receiving.arrays import Array

DType: TypeAlias = np.dtype[Any]

_KEEP_ONE_ELEMENT = ("sum", "prod", "mean", "median", "min", "max", "first", "last", "mode")
"""Along no dimension, these change nothing."""


@dataclass(frozen=True)
class Op:
    name: str
    dtype: Callable[[Value, Sequence[str]], DType]
    """Of the result, from the operand and the reduced dimensions."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    takes_dtype: bool = False
    """Whether the service can be told that dtype."""
    others: tuple[Value, ...] = ()
    """The operands after the first."""
    prepare: Callable[[Value], Value] = lambda value: value
    kinds: str = "biufcV"
    """The dtypes that it takes. A dataset leaves out its other variables."""
    skipna: bool | None = None
    min_count: int | None = None
    leading: Mapping[str, Value] = field(default_factory=dict)
    trailing: Mapping[str, Value] = field(default_factory=dict)
    """The coordinates that it adds, whose dimensions come first or last."""
    needs_dimension: bool = False
    """A dataset's variable that has none of the dimensions stays as it is."""
    is_along_one: bool = False
    is_custom: bool = False
    """Its dtype is not known here, so the result is cast."""


def reduction(
    value: Value, op: Op, dims: Sequence[str], weights: Value | None = None, **fields: Any
) -> Value:
    """One step, with the sizes and coordinates of its operands less `dims`. `fields` are the step's own."""
    if value.dtype.kind not in op.kinds:
        raise Unsupported(f"{op.name} does not take {value.dtype} values.")
    value = op.prepare(value)
    arrays = aligned([value, *op.others, *([] if weights is None else [weights])])
    frame = frame_of(arrays)
    axes = [dim for dim in dims if dim in frame.sizes]
    if op.is_along_one and "window" not in fields and len(axes) != 1:
        raise Mistake(f"{op.name} works along one dimension. Name one of: {', '.join(frame.dims)}.")
    nodes = nodes_of(arrays)
    dtype = op.dtype(value, axes)
    step = {"of": nodes[: 1 + len(op.others)] if op.others else nodes[0], "op": _spelled(op, value, dtype)}
    if not fields.keys() & {"window", "scan"}:
        step["axis"] = axes
    if weights is not None:
        step["weights"] = nodes[-1]
    if op.skipna is False and value.can_be_missing:
        step["skipna"] = False
    if op.min_count or op.name in ("sum", "prod"):
        step["min_count"] = op.min_count or 0
    sizes = {dim: size for dim, size in frame.sizes.items() if dim not in axes}
    coords = within(frame.coords, sizes)
    if op.leading:  # As xarray's quantile does.
        coords = {name: labels for name, labels in coords.items() if labels.dims}
    for name, labels in {**op.leading, **op.trailing}.items():
        if name in sizes:
            raise Mistake(f"{op.name} makes a dimension {name!r}, which is there already. Rename that one.")
        sizes = {**labels.sizes, **sizes} if name in op.leading else {**sizes, **labels.sizes}
        coords[name] = labels
    node: Node = Step("custom" if op.is_custom else op.name, step | fields)
    node = Call(f"{dtype.name}({{}})", (node,)) if op.is_custom else node
    return Value(node, sizes, dtype, None, coords, value.name)


def _spelled(op: Op, value: Value, dtype: DType) -> Any:
    parameters = {name: given for name, given in op.parameters.items() if given is not None}
    if op.takes_dtype and dtype.kind in "fc" and dtype != floating(value):
        parameters["dtype"] = dtype.name
    return {"name": op.name, **parameters} if parameters else op.name


def reduced(value: Value, op: Op, dims: Sequence[str]) -> Value | None:
    """None for a variable that a dataset leaves out."""
    has_some = any(dim in value.sizes for dim in dims)
    if has_some and is_end_of_calendar_dates(value, op):
        sizes = {dim: size for dim, size in value.sizes.items() if dim not in dims}
        known = _extreme(value, op, dims)
        return replace(value, node=None, sizes=sizes, known=known, coords=within(value.coords, sizes))
    is_left_alone = op.needs_dimension or op.name in _KEEP_ONE_ELEMENT or value.dtype.kind not in op.kinds
    if not has_some and is_left_alone:
        return value
    if value.dtype.kind not in op.kinds:
        return None
    result = reduction(value, op, dims)
    if value.known is None or op.name not in ("min", "max") or not value.size:
        return result
    # The ends of a coordinate are wanted at once, for a title or a slice.
    return replace(result, known=_extreme(value, op, dims))


def is_end_of_calendar_dates(value: Value, op: Op) -> bool:
    """No other op takes such objects."""
    return op.name in ("min", "max") and value.is_calendar_dates


def _extreme(value: Value, op: Op, dims: Sequence[str]) -> Array:
    own = [dim for dim in dims if dim in value.sizes]
    return np.asarray(getattr(value.variable, op.name)(own, skipna=op.skipna).values)


def weighted(value: Value, op: Op, dims: Sequence[str], weights: Value, **fields: Any) -> Value:
    """In the dtype that the values and the weights share, as in xarray."""
    shared = replace(value, dtype=np.result_type(value.dtype, weights.dtype))
    dtype = op.dtype(shared, dims)
    if dtype.kind in "biu" and not op.trailing:  # The service's weighted sums are floats.
        products = elementwise.like(value, elementwise.apply("multiply", value, weights))
        return reduction(products, op, dims, **fields)
    dtype = np.dtype(np.float64) if op.trailing else dtype
    return reduction(value, replace(op, dtype=lambda *_: dtype), dims, weights, **fields)


def scanned(value: Value, op: Op, dim: str, **fields: Any) -> Value:
    return value if dim not in value.sizes else reduction(value, op, [], scan=dim, **fields)


def reversed_along(value: Value, dim: str) -> Value:
    return take_as_written(value, dim, slice(None, None, -1))


def filled_forward(value: Value, dim: str, limit: int | None) -> Value:
    if dim not in value.sizes or not value.can_be_missing:
        return value
    last = Op("last", same, kinds="fcVmM")
    if limit is None:
        return elementwise.like(value, scanned(value, last, dim))
    return elementwise.like(
        value, reduction(value, last, [], window={"size": {dim: limit + 1}, "padding": {dim: "trailing"}})
    )


def differences(value: Value, dim: str, has_lower_labels: bool) -> Value:
    """Of each element from the one before it."""
    if dim not in value.sizes:
        return value
    whole = elementwise.astype(value, np.int64) if value.dtype.kind in "biu" else value
    later = take_as_written(whole, dim, slice(1, None))
    if whole.known is not None:
        known = np.diff(whole.known, axis=value.dims.index(dim))
        result = replace(later, node=None, known=known, dtype=known.dtype, attrs={})
    else:
        node = Call(f"{{}}.diff({literal(dim)})", (whole.spelled(),))
        result = replace(later, node=node, dtype=np.diff(np.ones(2, whole.dtype)).dtype, attrs={})
    if has_lower_labels:
        coords = take_as_written(value, dim, slice(-1)).coords
        result = replace(relabelled(result, dim, coords[dim]) if dim in coords else result, coords=coords)
    return elementwise.astype(result, bool) if value.dtype.kind == "b" else result


def in_order_of(value: Value, dims: Sequence[str]) -> Value:
    return transposed(value, [*dims, *(dim for dim in value.dims if dim not in dims)])


def same(value: Value, _: Sequence[str] = ()) -> DType:
    return value.dtype


def floating(value: Value, _: Sequence[str] = ()) -> DType:
    return np.dtype(np.float64) if value.dtype.kind in "biu" else value.dtype


def real(value: Value, _: Sequence[str] = ()) -> DType:
    return np.ones(1, floating(value)).real.dtype


def total(value: Value, _: Sequence[str] = ()) -> DType:
    return np.asarray(np.ones(1, value.dtype).sum()).dtype


def always(dtype: Any) -> Callable[[Value, Sequence[str]], DType]:
    return lambda *_: np.dtype(dtype)


def label(value: Value, dims: Sequence[str]) -> DType:
    """That of the reduced dimension's labels, able to hold a gap if the values can."""
    if value.labels(dims[0]) is None:
        raise Mistake(f"The dimension {dims[0]!r} has no labels. Use argmin or argmax for positions.")
    labels = value.coords[dims[0]]
    return (elementwise.with_gaps(labels) if value.can_be_missing else labels).dtype
