"""What NumPy's functions mean for traced values."""

import math
import operator

from treefold._tracing import functions as f
from treefold._tracing.traced import CALLS

CALLS |= {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "fabs": lambda x: abs(x * 1.0),
    "square": lambda x: x * x,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "logical_and": lambda a, b: f.truth(a) & f.truth(b),
    "logical_or": lambda a, b: f.truth(a) | f.truth(b),
    "logical_xor": lambda a, b: f.truth(a) ^ f.truth(b),
    "logical_not": lambda x: ~f.truth(x),
    "fmax": lambda a, b: f.where(f.isnan(a), b, f.where(f.isnan(b), a, f.maximum(a, b))),
    "fmin": lambda a, b: f.where(f.isnan(a), b, f.where(f.isnan(b), a, f.minimum(a, b))),
    "power": operator.pow,
    "rint": lambda x: f.round_(x * 1.0),
    "around": f.round_,
    "deg2rad": f.radians,
    "rad2deg": f.degrees,
    "isinf": lambda x: ~(f.isfinite(x) | f.isnan(x)),
    "log2": lambda x: f.log(x) / math.log(2),
    "logaddexp": lambda a, b: f.where(a == b, a + math.log(2), f.maximum(a, b) + f.log1p(f.exp(-abs(a - b)))),
    **{
        function.__name__: function
        for function in (
            *(f.where, f.minimum, f.maximum, f.clip, f.sqrt, f.exp, f.log, f.log1p, f.log10, f.hypot),
            *(f.sin, f.cos, f.tan, f.arcsin, f.arccos, f.arctan, f.arctan2, f.radians, f.degrees),
            *(f.floor, f.ceil, f.round_, f.sign, f.isnan, f.isfinite, f.real, f.imag),
        )
    },
}
