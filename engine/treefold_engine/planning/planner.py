"""From a logical plan to passes that fit, by the cheapest way that is found for each."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from treefold_engine.chunking import AxisChunks
from treefold_engine.errors import human_bytes, too_large
from treefold_engine.expr.nodes import walk
from treefold_engine.inputs import ArrayInfo
from treefold_engine.logical.nodes import Node, Read, Shape
from treefold_engine.logical.passes import Cut, Root, cut
from treefold_engine.logical.products import Product
from treefold_engine.logical.reductions import Ranks, Reduce, Reduction, Result
from treefold_engine.logical.sparse import Sparse
from treefold_engine.planning import counting, tallying
from treefold_engine.planning.alike import KnownWays
from treefold_engine.planning.blocks import Budget, fits_a_block
from treefold_engine.planning.computing import plan_compute
from treefold_engine.planning.costs import everything
from treefold_engine.planning.growing import plan_growing
from treefold_engine.planning.layout import check_outputs, output_of
from treefold_engine.planning.memory import decoder_memory
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.plan import Plan
from treefold_engine.planning.reducing import plan_reduce
from treefold_engine.planning.series import in_series
from treefold_engine.planning.staging import cheapest
from treefold_engine.planning.stored import Scratch, StoredNode
from treefold_engine.planning.tiles import TileAxis, choose_tile
from treefold_engine.planning.ways import Way
from treefold_engine.settings import MIB, DeviceName, PlanSettings

MAX_GPU_FIELDS = 100
"""Each field's address is a kernel parameter, up to four times over, and PTX allows 512."""
SCRATCH_CHUNK_BYTES = MIB


def plan_products(
    products: Sequence[Product], settings: PlanSettings, device: DeviceName | None = None
) -> Plan:
    check_outputs(products, settings.limits)
    budget = Budget(settings, device or settings.device)
    plan = _best_nested(products, budget)
    if (tasks := sum(each.tasks for each in plan.passes)) > settings.limits.max_tasks:
        plan = _best_nested(products, replace(budget, leaf_share=budget.most_leaves / tasks))
    _check_limits(plan, budget)
    return plan


class _Nesting(Enum):
    """Which reductions are computed within the blocks of those that use them."""

    IN_CHUNKS = auto()
    IN_BLOCKS = auto()
    NONE = auto()


def _best_nested(products: Sequence[Product], budget: Budget) -> Plan:
    """With as much nesting as fits. Where it takes staging to nest within chunks, only if that moves less."""
    output_nodes = tuple(product.node for product in products)
    nodes = walk(output_nodes, lambda node: node.inputs)
    cuts, fitting = [], []
    for nesting in _Nesting:
        planner = _Planner(nodes, output_nodes, budget, nesting)
        if planner.cut.waves not in cuts:
            cuts.append(planner.cut.waves)
            plan = _plan(products, nodes, planner, budget)
            fitting += [plan] if Way([], list(plan.passes)).fits(budget) else []
        if fitting and (nesting is not _Nesting.IN_CHUNKS or not any(map(_stages, plan.passes))):
            break
    return min(fitting, key=lambda each: each.bytes_read + each.bytes_written, default=plan)


def _plan(products: Sequence[Product], nodes: list[Node], planner: _Planner, budget: Budget) -> Plan:
    output_nodes = tuple(product.node for product in products)
    passes: list[Pass] = []
    waves = []
    for groups in planner.cut.waves:
        for wave in planner.plan_wave(groups):
            waves.append(range(len(passes), len(passes) + len(wave)))
            passes += wave
    passes = in_series(passes, budget)
    # A source that is an output as it stands may be staged too.
    makers = {node: each for each in passes for node in each.made if not _stages(each)}
    outputs = tuple(output_of(product, makers[product.node].piece_of(product.node)) for product in products)
    leaf_bytes = budget.settings.leaf_bytes
    return Plan(tuple(nodes), tuple(passes), tuple(waves), outputs, output_nodes, budget.device, leaf_bytes)


def _stages(each: Pass) -> bool:
    return any(stored.is_staged for stored in each.writes.values())


class _Planner:
    def __init__(self, nodes: list[Node], outputs: Sequence[Node], budget: Budget, nesting: _Nesting) -> None:
        self._budget = budget
        self._numbers = itertools.count()
        self._available: dict[Node, StoredNode] = {
            node: StoredNode(node.name, node.info, node.number) for node in nodes if isinstance(node, Read)
        }
        unplanned = {node: _as_if_stored(node) for node in nodes if isinstance(node, Result)}
        all_stored = self._available | unplanned

        def nests(each: Reduction) -> bool:
            or_a_chunk = nesting is _Nesting.IN_CHUNKS
            return nesting is not _Nesting.NONE and fits_a_block(each, all_stored, budget, or_a_chunk)

        self.cut: Cut = cut(outputs, nests, sorts_apart=budget.device == "gpu")
        self._known = KnownWays(self._available, self._numbers)

    def plan_wave(self, groups: list[list[Root]]) -> list[list[Pass]]:
        """The passes, after those that come before them if there are any."""
        ways = [self._known.way(self._made(roots), partial(self._way, roots)) for roots in groups]
        before = [each for way in ways for each in way.before]
        passes = [self._with_scratch(each) for way in ways for each in way.passes]
        return [before, passes] if before else [passes]

    def _made(self, roots: Sequence[Root]) -> list[Node]:
        return [
            node
            for root in roots
            for node in (self.cut.results[root] if isinstance(root, Reduction) else [root])
        ]

    def _way(self, roots: Sequence[Root]) -> Way:
        """The cheapest passes for these roots. Ranks are sorted, or counted where that moves fewer bytes."""
        cheapest_of = partial(cheapest, available=self._available, budget=self._budget, numbers=self._numbers)
        members = [root for root in roots if isinstance(root, Reduce)]
        if not members:
            return cheapest_of(partial(plan_compute, self._made(roots), budget=self._budget))
        plan_tree = plan_growing if self._budget.settings.refreshable else plan_reduce
        sorting = cheapest_of(partial(plan_tree, members, self._made(members), budget=self._budget))
        counted: dict[Reduce, Callable[..., Pass]] = {
            member: counting.plan_count for member in members if counting.can_count(member)
        }
        fits = sorting.fits(self._budget)
        if not fits:  # How many rounds a tally takes is not known before.
            counted |= {member: tallying.plan_tally for member in members if tallying.can_tally(member)}
        is_cheap = fits and not sorting.before and _is_read_about_once(sorting.passes[0])
        if not counted or is_cheap or isinstance(members[0], Sparse):
            return sorting
        ways = [
            cheapest_of(partial(plan, member, self._made([member]), budget=self._budget))
            for member, plan in counted.items()
        ]
        cost = counting.PENALTY * sum(way.bytes_moved for way in ways)
        if others := [member for member in members if member not in counted]:
            ways.append(self._way(others))
            cost += ways[-1].bytes_moved
        if fits and (sorting.bytes_moved <= cost or not all(way.fits(self._budget) for way in ways)):
            return sorting
        before = [each for way in ways for each in way.before]
        passes = [each for way in ways for each in way.passes]
        return Way(before, passes)

    def _with_scratch(self, each: Pass) -> Pass:
        writes: dict[Node, StoredNode] = {}
        for node in each.made:
            if isinstance(node, Result) and node in self.cut.scratch:
                piece = each.piece_of(node)
                scratch = Scratch(next(self._numbers), node.shape, piece, _slab(piece, node.dtype.itemsize))
                writes[node] = StoredNode(
                    node.reduction.step, scratch.info(node, node.dtype.itemsize), scratch
                )
        self._available |= writes
        return replace(each, writes=writes)


def _is_read_about_once(each: Pass) -> bool:
    return each.bytes_read <= counting.PENALTY * sum(everything(each.reading).values())


def _slab(shape: Shape, itemsize: int) -> Shape:
    axes = [TileAxis(length) for length in shape]
    return choose_tile(axes, lambda slab: math.prod(slab) * itemsize <= SCRATCH_CHUNK_BYTES)


def _as_if_stored(node: Result) -> StoredNode:
    chunks = tuple(map(AxisChunks.regular, node.shape, _slab(node.shape, node.dtype.itemsize)))
    return StoredNode(node.name, ArrayInfo(node.shape, node.dtype, chunks, node.dtype.itemsize, 0), -1)


def _check_limits(plan: Plan, budget: Budget) -> None:
    for reduction in plan.reductions if plan.device == "gpu" else ():
        fields = 0 if isinstance(reduction.method, Ranks) else len(reduction.reducer.dtypes)
        if fields > MAX_GPU_FIELDS:
            raise too_large(
                f"The ops keep {fields} fields; a GPU takes {MAX_GPU_FIELDS}. Split the job.", "op"
            )
    for each in plan.passes:
        limit = replace(budget, device=each.device).memory
        if each.memory > limit:
            decoding = human_bytes(decoder_memory(each.reading))
            raise too_large(
                f"A task would need {human_bytes(each.memory)}, {decoding} of it to decode chunks; the limit "
                f"is {human_bytes(limit)}. Store the source in smaller chunks, use a smaller window or fewer "
                "ops, or raise the setting task_memory."
            )
    most = budget.settings.limits.max_tasks
    about = sum(each.tasks for each in plan.passes)
    tasks = about if about > 2 * most else plan.tasks
    if tasks > most:
        raise too_large(
            f"The job needs about {tasks:,} tasks; the limit is {most:,}. "
            "Select less, or raise the setting task_memory or max_tasks."
        )
