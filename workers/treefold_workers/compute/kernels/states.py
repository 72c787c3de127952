"""Loops that treat each cell alone: filling, merging and finishing states."""

from collections.abc import Sequence

from treefold_engine.dtypes import Array, DType
from treefold_engine.reducers.reducer import Reducer, State
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.view import View, memory_order


def fill_loop(reducer: Reducer) -> Loop:
    return Loop((), emit=reducer.identity)


def merge_loop(reducer: Reducer) -> Loop:
    return Loop((reducer.a, reducer.b), emit=reducer.merge)


def finish_loop(reducer: Reducer) -> Loop:
    return Loop((reducer.a,), emit=reducer.finish)


def new_state(
    device: Device,
    reducer: Reducer,
    shape: Sequence[int],
    order: Sequence[int] | None = None,
    reuse: str = "",
) -> View:
    state = device.allocate(reducer.dtypes, shape, order, reuse)
    device.launch(fill_loop(reducer), shape, [state])
    return state


def merge(device: Device, reducer: Reducer, states: Sequence[Sequence[Array]]) -> tuple[Array, ...]:
    """Merge from the left into a new state. The inputs stay as they are: Dask may run this again."""
    shape = states[0][0].shape
    if len(states) == 1:
        return tuple(states[0])
    first, *others = (device.upload(*state) for state in states)
    merged = device.allocate(reducer.dtypes, shape, memory_order(first.strides))
    for number, other in enumerate(others):
        device.launch(merge_loop(reducer), shape, [merged if number else first, other, merged])
    return device.download(merged, shape)


def finish(device: Device, reducer: Reducer, state: View, shape: Sequence[int]) -> tuple[Array, ...]:
    """The values of `reducer.finish`, in C order."""
    results = device.allocate(dtypes_of(reducer.finish), shape)
    device.launch(finish_loop(reducer), shape, [state, results])
    return device.download(results, shape)


def dtypes_of(exprs: State) -> tuple[DType, ...]:
    return tuple(expr.dtype for expr in exprs)
