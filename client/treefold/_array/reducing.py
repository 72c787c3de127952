"""Recording the service's ops: over axes, in groups, in windows and as scans."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from treefold._array.elementwise import cast
from treefold._array.layout import reshaped
from treefold._array.nodes import Node, Shape, Unsupported, made
from treefold_engine.dtypes import BOOL, F64, I64, DType, kind
from treefold_engine.job.specs import MAX_QUANTILES
from treefold_engine.ops.registry import OPS, float_for
from treefold_engine.ops.sums import widened

_COUNTS = ("count", "argmin", "argmax", "longest_run")
_AN_ELEMENT = ("min", "max", "first", "last", "min_by", "max_by", "mode")


@dataclass(frozen=True)
class Op:
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    skipna: bool = False
    min_count: int = 0
    dtype: DType | None = None
    """Of the result, if not the usual one."""


class Groups(NamedTuple):
    codes: Node
    """Each element's group, or -1."""
    length: int


class Window(NamedTuple):
    size: int
    stride: int = 1
    before: int = 0
    after: int = 0
    wrap: bool = False
    weights: list[float] | None = None

    def outputs(self, length: int) -> int:
        return (
            length
            if self.wrap
            else max(0, (self.before + length + self.after - self.size) // self.stride + 1)
        )


@dataclass(frozen=True)
class Over:
    axes: tuple[int, ...]
    weights: Node | None = None
    groups: tuple[Groups, ...] = ()
    windows: tuple[Window, ...] | None = None
    scan: bool = False
    time_steps: Node | None = None


def reduced(op: Op, operands: Sequence[Node], over: Over) -> Node:
    """Its axes are any of quantiles, one for each key, those that are kept, and any of bins."""
    found = None if "merge" in op.parameters else OPS[op.name]
    if op.name in ("all", "any"):
        operands = [cast(operands[0], BOOL)]
    if found and kind(operands[0].dtype) not in found.kinds:
        raise Unsupported
    if np.size(op.parameters.get("q", 0)) not in range(1, MAX_QUANTILES + 1):
        raise Unsupported
    if len(operands) == 1 and (blocks := _as_blocks(op, operands[0], over)):
        operands, over = operands[0].args, blocks
    dtype = op.dtype or usual_dtype(op.name, operands, over)
    spec = {"name": op.name, **{key: value for key, value in op.parameters.items() if value is not None}}
    if found and "dtype" in found.parameters and (kind(dtype) in "fc" or found.identity is not None):
        spec["dtype"] = dtype.name
    beside = [over.weights, over.time_steps, *(key.codes for key in over.groups)]
    args = [*operands, *(each for each in beside if each is not None)]
    return made(
        "reduce",
        args,
        _result_shape(op, np.broadcast_shapes(*(arg.shape for arg in args)), over),
        dtype,
        op=spec,
        axes=list(over.axes),
        dtype=dtype.name,
        skipna=op.skipna,
        min_count=int(op.min_count),
        weights=over.weights is not None,
        time_steps=over.time_steps is not None,
        groups=[int(key.length) for key in over.groups],
        windows=None if over.windows is None else [window._asdict() for window in over.windows],
        scan=over.scan,
    )


def usual_dtype(name: str, operands: Sequence[Node], over: Over) -> DType:
    first = operands[0].dtype
    has_taps = any(window.weights for window in over.windows or ())
    if name in _COUNTS or name == "histogram":
        return I64 if name in _COUNTS or not (over.weights or has_taps) else F64
    if name in ("all", "any") or name in _AN_ELEMENT or first.kind in "mM":
        return first
    if name in ("sum", "prod") and not (over.weights or has_taps):
        return widened(first)
    dtype = float_for(np.result_type(*(each.dtype for each in (*operands, over.weights) if each)))
    return dtype if name in ("sum", "mean") else np.empty(0, dtype).real.dtype


def _result_shape(op: Op, shape: Shape, over: Over) -> Shape:
    if over.scan:
        return shape
    q, bins = op.parameters.get("q"), op.parameters.get("bins")
    if over.windows is None:
        kept = [length for axis, length in enumerate(shape) if axis not in over.axes]
    else:
        windows = dict(zip(over.axes, over.windows, strict=True))
        kept = [windows[axis].outputs(n) if axis in windows else n for axis, n in enumerate(shape)]
    leading = [len(q)] if isinstance(q, list) else []
    return (*leading, *(key.length for key in over.groups), *kept, *([len(bins) - 1] if bins else []))


def _as_blocks(op: Op, node: Node, over: Over) -> Over | None:
    """Splitting axes in two and reducing the inner halves, as `coarsen` does, is a window."""
    if node.kind != "reshape" or over != Over(over.axes) or op.name in ("argmin", "argmax"):
        return None
    if not over.axes or 0 in over.axes or any(axis + 1 in over.axes for axis in over.axes):
        return None
    whole: list[int] = []
    windows = {}
    for axis, length in enumerate(node.shape):
        if axis in over.axes:
            whole[-1] *= length
            windows[len(whole) - 1] = Window(length, length)
        else:
            whole.append(length)
    return (
        Over(tuple(windows), windows=tuple(windows.values())) if tuple(whole) == node.args[0].shape else None
    )


def quantiles(op: Op, node: Node, over: Over) -> Node:
    """A list of one is asked for as a number, so that dropping its axis again costs no pass."""
    q = op.parameters["q"]
    if not isinstance(q, list) or len(q) != 1:
        return reduced(op, [node], over)
    result = reduced(replace(op, parameters={**op.parameters, "q": q[0]}), [node], over)
    return reshaped(result, (1, *result.shape))
