"""Reducing the windows of one strip: directly where they are small, and by two scans where they overlap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from treefold_engine.chunking import Box, shape_of
from treefold_engine.planning.windows import FEW_TAPS, Sweeps
from treefold_engine.reducers.reducer import WEIGHT, Reducer, State, fields
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.cpu import LANES
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.view import View, index_view
from treefold_workers.compute.kernels.feed import Feed, states
from treefold_workers.compute.kernels.states import dtypes_of, finish_loop, new_state


def tap_numbers(sweeps: Sweeps) -> list[int]:
    """What one tap along each axis adds to a tap's number."""
    sizes = [window.full_size for window in sweeps.windows]
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


@dataclass(frozen=True)
class Strip:
    device: Device
    reducer: Reducer
    sweeps: Sweeps
    outputs: Box
    weights: View | None = None
    """Each tap's, with an axis for each of the window's."""

    def reduce(self, feed: Feed, results: View) -> None:
        """Write each output's `reducer.finish`. Views start at the first padded position and output."""
        windows = self.sweeps.windows
        shape = [len(self.sweeps.padded(axis, span)) for axis, span in enumerate(self.outputs)]
        if self.weights is not None:
            feed = feed.reading(WEIGHT, self.weights.strided((*[0] * len(windows), *self.weights.strides)))
        if self.sweeps.whole:
            self._fold(self._with_tap_numbers(feed), shape, range(len(windows)), results)
            return
        active = [axis for axis, window in enumerate(windows) if window.size > 1]
        plain = [axis for axis in range(len(windows)) if axis not in active]
        for axis in active:
            final = results if axis == active[-1] else None
            if self.sweeps.scanned[axis]:
                reduced = self._scan(self._stepped(feed, shape, plain), shape, axis, final)
            else:
                reduced = self._fold(self._stepped(feed, shape, plain), shape, [axis], final)
            feed, plain = states(self.reducer, reduced), []

    def _stepped(self, feed: Feed, shape: list[int], axes: Sequence[int]) -> Feed:
        """Go from padded positions to outputs along axes, which `shape` then shows."""
        steps = [window.stride if axis in axes else 1 for axis, window in enumerate(self.sweeps.windows)]
        for axis in axes:
            shape[axis] = len(self.outputs[axis])
        return feed.moved(lambda view: view.strided(map(int.__mul__, view.strides, steps)))

    def _with_tap_numbers(self, feed: Feed) -> Feed:
        if not self.reducer.reads_index:
            return feed
        weights = tap_numbers(self.sweeps)
        first = sum(
            window.first_tap * weight for window, weight in zip(self.sweeps.windows, weights, strict=True)
        )
        return feed.with_index(index_view([0] * len(weights) + weights, first))

    def _fold(self, feed: Feed, shape: list[int], axes: Sequence[int], results: View | None) -> View:
        """The taps become further axes, which are reduced."""
        device = self.device
        reducer = self.reducer
        rank = len(shape)
        windows = [self.sweeps.windows[axis] for axis in axes]
        steps = [window.stride if axis in axes else 1 for axis, window in enumerate(self.sweeps.windows)]

        def with_taps(view: View) -> View:
            if len(view.strides) > rank:
                return view
            taps = (view.strides[axis] * window.dilation for axis, window in zip(axes, windows, strict=True))
            return view.strided((*map(int.__mul__, view.strides, steps), *taps))

        def per_output(view: View) -> View:
            return view.strided((*view.strides, *[0] * len(axes)))

        for axis in axes:
            shape[axis] = len(self.outputs[axis])
        taps = [window.size for window in windows]
        walk = [*shape, *taps]
        reduced = range(rank, rank + len(axes))
        views = list(map(with_taps, feed.views))
        loop = feed.loop(reducer)
        if math.prod(taps) <= FEW_TAPS:
            target = results or device.allocate(reducer.dtypes, shape, reuse=self._spare(axes[0]))
            loop = loop._replace(start=reducer.identity, emit=reducer.finish if results else reducer.a)
            device.launch(loop, walk, [*views, per_output(target)], reduced, feed.scalar_bits)
            return target
        state = new_state(device, reducer, shape, reuse=self._spare(axes[0]))
        device.launch(loop, walk, [*views, per_output(state)], reduced, feed.scalar_bits)
        if results:
            device.launch(finish_loop(reducer), shape, [state, results])
        return state

    def _spare(self, axis: int) -> str:
        """Sweeps write to two buffers in turn."""
        return f"pass{sum(window.size > 1 for window in self.sweeps.windows[:axis]) % 2}"

    def _scan(self, feed: Feed, shape: list[int], axis: int, results: View | None) -> View:
        """Van Herk's method: the window that starts in a block is a suffix of it and a prefix of the next.

        Blocks are one window long and anchored at padded position 0, so that bits do not depend on the tiles.
        """
        device, reducer, window = self.device, self.reducer, self.sweeps.windows[axis]
        size, block = window.size, window.size * window.dilation
        shape[axis] -= block
        walk = [*shape[:axis], shape[axis] // block, size, window.dilation, *shape[axis + 1 :]]
        taps = axis + 1

        def in_blocks(view: View, blocks_on: int = 0) -> View:
            step = view.strides[axis]
            within = (step * block, step * window.dilation, step)
            strides = (*view.strides[:axis], *within, *view.strides[axis + 1 :])
            return view.strided(strides, shift=step * block * blocks_on)

        def backwards(view: View) -> View:
            strides = list(view.strides)
            strides[taps] *= -1
            return view.strided(strides, shift=view.strides[taps] * (size - 1))

        def run(loop: Loop, *views: View) -> None:
            running = new_state(device, reducer, [*walk[:taps], 1, *walk[taps + 1 :]], reuse="running")
            device.launch(loop, walk, [*views[:-1], running, views[-1]], [taps], feed.scalar_bits)

        step = feed.step(reducer)
        suffixes = device.allocate(reducer.dtypes, walk, _lanes_innermost(walk, axis), reuse="suffixes")
        back = _prepended(reducer, feed) if reducer.ordered else step
        run(
            Loop(feed.inputs, feed.scalars, reducer.a, back, emit=back),
            *map(backwards, (*map(in_blocks, feed.views), suffixes)),
        )

        suffix, joined = _joined(reducer, finished=results is not None)
        skipped = self.outputs[axis].start * window.stride % block
        fills_results = window.stride == 1 and not skipped and shape[axis] == len(self.outputs[axis])
        is_direct = results is not None and fills_results
        if results and is_direct:
            target = results
        else:
            target = device.allocate(dtypes_of(joined), shape, reuse=self._spare(axis))
        following = (in_blocks(view, blocks_on=1) for view in feed.views)
        run(
            Loop((*feed.inputs, suffix), feed.scalars, reducer.a, step, emit=joined),
            *following,
            suffixes,
            in_blocks(target),
        )

        strides = list(target.strides)
        strides[axis] *= window.stride
        target = target.strided(strides, shift=skipped * target.strides[axis])
        shape[axis] = len(self.outputs[axis])
        if results and not is_direct:
            finished = fields("finished", target.dtypes)
            device.launch(Loop((finished,), emit=finished), shape_of(self.outputs), [target, results])
        return target


def _prepended(reducer: Reducer, feed: Feed) -> State:
    """State `a` after one more element at its start."""
    element = reducer.b if feed.substitutions is None else feed.express(reducer.lift)
    return reducer.at(reducer.merge, element, reducer.a)


def _lanes_innermost(walk: Sequence[int], blocks: int) -> list[int]:
    """An order for a scan's suffixes in which they move as whole vectors, even along the last axis."""
    taps = blocks + 1
    outermost = [taps] if walk[blocks] >= LANES else [blocks, taps]
    return [*outermost, *(axis for axis in range(len(walk)) if axis not in outermost)]


@lru_cache(maxsize=256)
def _joined(reducer: Reducer, finished: bool) -> tuple[State, State]:
    """A suffix's variables, and its merge with the running prefix `a`."""
    suffix = fields("suffix", reducer.dtypes)
    merged = reducer.at(reducer.merge, suffix, reducer.a)
    return suffix, reducer.at(reducer.finish, merged) if finished else merged
