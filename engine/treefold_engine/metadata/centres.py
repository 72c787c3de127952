"""The label of a window's centre, which may fall between two positions or beyond the ends."""

from collections.abc import Mapping

import numpy as np

from treefold_engine.dtypes import F16, F32, F64, I64, Array
from treefold_engine.outputs import Windowed

_FINER_UNIT = {"Y": "s", "M": "s", "W": "s", "D": "s", "h": "s", "m": "s", "s": "ms", "ms": "us"}
_LONGITUDE_UNITS = ("degrees_east", "degree_east", "degrees_E", "degree_E", "degreesE", "degreeE")


def source_span(window: Windowed, outputs: range, length: int) -> range:
    """The positions whose labels decide those of `outputs`."""
    if not outputs:
        return range(0)
    first, last = (
        min(max((window.first + output * window.step) // window.scale, 0), max(0, length - 2))
        for output in (outputs[0], outputs[-1])
    )
    return range(first, min(last + 2, length))


def at_centres(
    values: Array, axis: int, window: Windowed, outputs: range, span: range, attrs: Mapping[str, str]
) -> Array:
    """Linear in the two nearest labels; text takes the nearest. `values` holds `span` along `axis`."""
    values = np.moveaxis(values, axis, -1)
    scale = window.scale
    scaled = np.arange(len(outputs)) * window.step + (
        window.first + outputs.start * window.step - span.start * scale
    )
    last = max(0, len(span) - 1)
    if values.dtype.kind in "Ub":
        return np.moveaxis(values[..., ((scaled + (scale - 1) // 2) // scale).clip(0, last)], -1, axis)

    if window.first % scale or window.step % scale:
        values = _divisible(values, attrs)
    elif values.dtype.kind in "iu":
        values = values.astype(I64)  # A centre beyond the ends may not fit a narrower type.
    anchor = (scaled // scale).clip(0, last)
    neighbour = np.where(anchor < last, anchor + 1, max(0, last - 1))
    toward = (scaled - anchor * scale) * (neighbour - anchor)
    base, other = values[..., anchor], values[..., neighbour]
    with np.errstate(all="ignore"):
        if values.dtype.kind in "fc":
            gap = other.astype(np.result_type(values.dtype, F64)) - base
            if attrs.get("units") in _LONGITUDE_UNITS:  # Halfway from 179 to -179 is 180, not 0.
                gap = np.where(abs(gap) > 180, gap - np.copysign(360, gap.real), gap)
            moved = (base + gap * toward / scale).astype(values.dtype)
        else:
            whole, rest = np.divmod(other.view(I64) - base.view(I64), scale)
            moved = (base.view(I64) + whole * toward + rest * toward // scale).view(values.dtype)
            if values.dtype.kind in "mM":
                moved[np.isnat(base) | np.isnat(other)] = "NaT"
    return np.moveaxis(np.where(toward == 0, base, moved), -1, axis)


def _divisible(values: Array, attrs: Mapping[str, str]) -> Array:
    """The labels in a dtype that can hold what lies between them."""
    if values.dtype.kind in "mM":
        unit, _ = np.datetime_data(values.dtype)
        return values.astype(f"{values.dtype.kind}8[{_FINER_UNIT.get(unit, unit)}]")
    if values.dtype.kind in "iu":
        too_fine_for_floats = attrs.get("units", "").startswith(("nanosecond", "microsecond"))
        return values.astype(I64 if too_fine_for_floats else F64)
    return values.astype(F32) if values.dtype == F16 else values
