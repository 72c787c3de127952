"""The Treefold SDK: exact reductions over large arrays, run by a service.

    with treefold.local() as client:
        normals = client.open("era5.zarr").t2m.groupby("time.month").mean().compute()

Nothing here loads NumPy until it is needed, so the command line can start its service first.
"""

from treefold._client import Client
from treefold._compute import compute
from treefold._job import Job
from treefold._local import local
from treefold._plan import Plan
from treefold._result import Result
from treefold._tracing.functions import (
    bfloat16,
    complex64,
    complex128,
    exp,
    float16,
    float32,
    float64,
    floor,
    fma,
    highest,
    imag,
    int8,
    int16,
    int32,
    int64,
    isfinite,
    isnan,
    log,
    log1p,
    lowest,
    maximum,
    minimum,
    real,
    sqrt,
    uint8,
    uint16,
    uint32,
    uint64,
    where,
)
from treefold._tracing.reducer import Reducer
from treefold._tracing.traced import cast
from treefold._warning import TreefoldWarning
from treefold_engine import __version__
from treefold_engine.errors import TreefoldError

__all__ = [
    "Client",
    "Job",
    "Plan",
    "Reducer",
    "Result",
    "TreefoldError",
    "TreefoldWarning",
    "__version__",
    "bfloat16",
    "cast",
    "complex64",
    "complex128",
    "compute",
    "exp",
    "float16",
    "float32",
    "float64",
    "floor",
    "fma",
    "highest",
    "imag",
    "int8",
    "int16",
    "int32",
    "int64",
    "isfinite",
    "isnan",
    "local",
    "log",
    "log1p",
    "lowest",
    "maximum",
    "minimum",
    "real",
    "sqrt",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "where",
]
