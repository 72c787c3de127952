"""Tasks grow instead of multiplying: where tiles are too many, one task runs the trees of several in turn.

The trees stay as they are, so this changes no bit.
"""

from collections.abc import Sequence
from dataclasses import replace

from treefold_engine.chunking import ceil_div
from treefold_engine.planning import tuning
from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.growing import GrowingPass
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.tiles import TileAxis, choose_tile

_LEAST_SHARE_OF_TILES = 1 / 4
"""Of the tasks that a pass may have. With fewer tiles, its leaves are what keeps a cluster busy."""


def in_series(passes: Sequence[Pass], budget: Budget) -> list[Pass]:
    """Each pass gets a share of the tasks by the bytes that it moves."""
    if sum(each.tasks for each in passes) <= min(tuning.MOST_TASKS, budget.settings.limits.max_tasks):
        return list(passes)
    sizes = [1 + each.bytes_read + each.bytes_written for each in passes]
    per_byte = budget.most_leaves / sum(sizes)
    return [_within(each, max(1, round(size * per_byte))) for each, size in zip(passes, sizes, strict=True)]


def _within(each: Pass, most: int) -> Pass:
    needs_its_leaves = each.leaves > 1 and each.tiles < most * _LEAST_SHARE_OF_TILES
    keeps_states = isinstance(each, GrowingPass)  # They are kept between tasks.
    if each.tasks <= 2 * most or needs_its_leaves or keeps_states:
        return each
    axes = [TileAxis(ceil_div(len(span), size)) for span, size in zip(each.region, each.tile, strict=True)]
    counts = choose_tile(axes, lambda _: True, wanted=ceil_div(most, 2))
    return replace(each, series=tuple(count * size for count, size in zip(counts, each.tile, strict=True)))
