"""What the service cannot do is done in NumPy on downloaded values, as long as those are not too large."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from treefold._array.nodes import Node
from treefold._array.running import compute
from treefold_engine.dtypes import Array
from treefold_engine.errors import human_bytes, too_large

_MOST_TRACED = 5000
"""Nodes. A function that makes more is looping over elements, which NumPy does better."""
_ASK_FOR_VALUES = (
    *("values", "item", "tolist", "as_numpy", "compute", "load", "__bool__", "__float__", "__int__"),
    *("__complex__", "__format__", "to_numpy", "to_pandas", "to_series", "to_dataframe", "to_dict"),
    *("to_index", "to_masked_array", "to_netcdf", "to_zarr"),
)

_traced: ContextVar[Iterator[int] | None] = ContextVar("nodes traced", default=None)


class Untraceable(BaseException):
    """A traced function wants values. Its own `except Exception` must not hide that."""


@contextmanager
def tracing() -> Iterator[None]:
    token = _traced.set(_traced.get() or itertools.count())
    try:
        yield
    finally:
        _traced.reset(token)


def note_node() -> None:
    if (count := _traced.get()) and next(count) > _MOST_TRACED:
        raise Untraceable


def download(nodes: Sequence[Node], call: str | None = None) -> list[Array]:
    """The values that a call needs, whose name is found if it is not given."""
    unknown = {node.digest: node for node in nodes if node.values is None}
    if unknown and _traced.get():
        raise Untraceable
    size = sum(node.nbytes for node in unknown.values())
    limit = min((node.client.download_limit for node in unknown.values() if node.client), default=size)
    if size > limit and (subject := _surprising_call(call)):
        raise too_large(
            f"{subject} cannot run on the service, and would download {human_bytes(size)}; the client's "
            f"download_limit is {human_bytes(limit)}. Select or reduce first, call .compute() on its input, "
            "or raise client.download_limit."
        )
    return compute(nodes)


def _surprising_call(call: str | None) -> str | None:
    """What the user's own code called. None if that asks for the values, as `.values` and `.plot()` do."""
    frame, outermost = inspect.currentframe(), None
    while frame and _is_in_a_library(frame):
        outermost = outermost if _is_a_wrapper(frame) else frame
        frame = frame.f_back
    module = outermost.f_globals.get("__name__", "") if outermost else ""
    name = outermost.f_code.co_qualname if outermost else ""
    package = module.partition(".")[0]
    asks = package in ("xarray", "treefold") and name.rpartition(".")[2] in _ASK_FOR_VALUES
    if asks or module.startswith("xarray.plot"):
        return None
    if not name or name.endswith("__array__"):  # Compiled functions leave no frame, so the line is quoted.
        lines = inspect.getframeinfo(frame).code_context if frame else None
        return f"The call in `{lines[0].strip()}`" if lines else "A conversion to a NumPy array"
    if package == "treefold":
        return call or name
    outer = f"{package}'s {name.partition('.<locals>')[0]}"
    return f"{call}, in {outer}," if call else outer


def _is_in_a_library(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    is_installed = any(folder in frame.f_code.co_filename for folder in ("site-packages", "dist-packages"))
    return is_installed or package in ("treefold", "xarray", "numpy", "contextlib", "functools")


def _is_a_wrapper(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in ("treefold._xarray.hooks.attaching", "contextlib")
