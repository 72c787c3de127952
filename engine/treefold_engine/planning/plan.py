"""Checking a job against its sources, and choosing how to run it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from treefold_engine.chunking import box_of
from treefold_engine.dtypes import has_nan
from treefold_engine.errors import human_bytes, invalid, too_large
from treefold_engine.inputs import Inputs
from treefold_engine.job.model import JobRequest, as_list
from treefold_engine.ops.quantiles import quantile_op
from treefold_engine.ops.registry import check_op, is_quantile
from treefold_engine.outputs import Output
from treefold_engine.planning.folds import FoldPart
from treefold_engine.planning.layout import Layout, check_outputs
from treefold_engine.planning.quantiles import QuantilePart
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.steps import Graph, Stage, Step
from treefold_engine.planning.tiles import tile_count, tiles_of
from treefold_engine.planning.windows import WindowPart
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program
from treefold_engine.settings import DeviceName, PlanSettings
from treefold_engine.shapes import simplify
from treefold_engine.windows import resolve_window

MAX_GPU_FIELDS = 100
"""Each field's address is a kernel parameter, up to four times over, and PTX allows 512."""

Part: TypeAlias = FoldPart | WindowPart | QuantilePart
"""Ops that share one reading of the data."""


@dataclass(frozen=True, eq=False)
class Plan:
    reading: Reading
    layout: Layout
    parts: tuple[Part, ...]
    outputs: tuple[Output, ...]
    """In the order of the ops."""
    skipna: bool
    keeps_skipna: bool
    """Whether a job that reads this one's result skips NaN by default."""
    tasks: int = 0
    depth: int = 0

    @property
    def device(self) -> DeviceName:
        return self.reading.device

    @property
    def task_memory(self) -> int:
        return max(part.tree.memory for part in self.parts)

    @property
    def bytes_read(self) -> int:
        return sum(part.tree.bytes_read for part in self.parts)

    @property
    def tiles(self) -> int:
        return sum(tile_count(self.layout.cells, part.tree.tile) for part in self.parts)

    def stage(self) -> Stage:
        graph = Graph()
        for number, part in enumerate(self.parts):
            for tile in tiles_of(box_of(self.layout.cells), part.tree.tile):
                part.add_steps(graph, self.reading, number, tile)
        return Stage(tuple(graph.steps) or (Step("describe"),))

    def summary(self) -> dict[str, Any]:
        simplified = simplify(self.reading.inputs.shape, self.reading.axes)
        return {
            "outputs": {
                o.name: {"shape": list(o.shape), "dtype": o.dtype.name, "dims": list(o.dims)}
                for o in self.outputs
            },
            "simplified": {"shape": list(simplified.shape), "reduce_first": simplified.reduce_first},
            "permutation": list(simplified.permutation),
            "tiles": self.tiles,
            "leaves": sum(
                tile_count(self.layout.cells, part.tree.tile) * part.tree.leaves for part in self.parts
            ),
            "tasks": self.tasks,
            "depth": self.depth,
            "bytes_read": self.bytes_read,
            "task_memory": self.task_memory,
            "skipna": self.skipna,
            "device": self.device,
            "on_cpu": self._on_cpu() if self.device == "gpu" else [],
        }

    def _on_cpu(self) -> list[str]:
        """What runs on the CPU although the job asks for a GPU."""
        folds = [part for part in self.parts if isinstance(part, FoldPart)]
        work = {
            "merges between leaves": any(part.tree.leaves > 1 for part in folds),
            "exact recomputation": any(build_reducer(part.program).doubts for part in folds),
            "quantiles": any(isinstance(part, QuantilePart) for part in self.parts),
        }
        return [name for name, happens in work.items() if happens]


def make_plan(job: JobRequest, inputs: Inputs, settings: PlanSettings) -> Plan:
    dtypes = tuple(info.dtype for info in inputs.operands)
    fields = ["op" if len(job.ops) == 1 else f"op[{number}]" for number in range(len(job.ops))]
    for spec, field in zip(job.ops, fields, strict=True):
        check_op(spec, dtypes, inputs.weights is not None, field)
    folded = {
        field: spec for spec, field in zip(job.ops, fields, strict=True) if not is_quantile(spec, field)
    }
    quantiles = {
        f: quantile_op(spec, dtypes[0], f) for spec, f in zip(job.ops, fields, strict=True) if f not in folded
    }
    skipna, device = _skipna(job, inputs), job.device or settings.device
    weights = inputs.weights.dtype if inputs.weights else None
    if weights is not None and weights.kind in "cmM":
        raise invalid(f"Weights are real numbers, not {weights}.", "weights")
    program = Program(tuple(folded.values()), tuple(folded), dtypes, weights, skipna, job.min_count)

    parts: list[Part] = []
    if job.window is not None:
        _check_window_is_alone(job, bool(quantiles))
        windows = resolve_window(job.window, inputs.dimensions, inputs.shape)
        reading = Reading(inputs, (), settings, device)
        cells, origins = (1, *(w.outputs for w in windows)), tuple(w.origin for w in windows)
        layout = Layout(cells, tuple(range(1, len(cells))), inputs.dimensions.remaining, origins)
        program = replace(program, windowed=True, count_bits=_count_bits(math.prod(w.size for w in windows)))
        parts.append(WindowPart.plan(program, windows, reading, layout))
    else:
        reading = Reading(inputs, _reduced_axes(job, inputs), settings, device)
        layout = Layout.of_reduction(reading, job.keepdims)
        if folded:
            program = replace(program, count_bits=_count_bits(reading.reduced_size))
            parts.append(FoldPart.plan(program, reading, layout))
        if quantiles:
            parts.append(QuantilePart.plan(tuple(quantiles.values()), job.min_count, reading, layout))

    if device == "gpu" and (count := len(build_reducer(program).dtypes)) > MAX_GPU_FIELDS:
        raise too_large(f"The ops keep {count} fields; a GPU takes {MAX_GPU_FIELDS}. Split the job.", "op")
    asked = [each.field for each in build_reducer(program).outputs] + list(quantiles)
    made = zip(asked, (output for part in parts for output in part.outputs), strict=True)
    outputs = tuple(output for _, output in sorted(made, key=lambda each: fields.index(each[0])))
    check_outputs(outputs, settings.limits)
    if job.min_count and not any(has_nan(output.dtype) for output in outputs):
        raise invalid(
            "No output can honour 'min_count', because none is a float that could be NaN. "
            "Leave it out and add the op 'count', or give a sum or product 'dtype': 'float64'.",
            "min_count",
        )
    return _within_limits(
        Plan(reading, layout, tuple(parts), outputs, skipna, skipna or job.min_count > 0), settings
    )


def _skipna(job: JobRequest, inputs: Inputs) -> bool:
    if job.skipna is None:
        return any(info.skipna for info in inputs.operands)
    for info in inputs.operands:
        if not job.skipna and info.declares_missing and not has_nan(info.dtype):
            raise invalid(
                f"The source declares missing values, and {info.dtype} has no NaN to stand for them. "
                "Leave 'skipna' on, or set 'decode': false on the source to reduce the stored values.",
                "skipna",
            )
    return job.skipna


def _check_window_is_alone(job: JobRequest, has_quantiles: bool) -> None:
    for field in ("axis", "groupby", "weights"):
        if getattr(job, field) is not None:
            raise invalid(
                f"A job has 'window' or {field!r}, not both. Chain two jobs with {{'job': id}}.", field
            )
    if has_quantiles:
        raise invalid("median and quantile cannot be taken over a 'window'.", "op")


def _reduced_axes(job: JobRequest, inputs: Inputs) -> tuple[int, ...]:
    grouped = inputs.grouping.axes if inputs.grouping else ()
    if job.axis is None:
        return grouped if inputs.grouping else tuple(range(len(inputs.shape)))
    axes = inputs.dimensions.in_selection(as_list(job.axis), "axis")
    for axis in grouped:
        if axis not in axes:
            name = inputs.dimensions.remaining[axis]
            raise invalid(
                f"The grouped dimension {name!r} must be among the reduced ones. Add it to 'axis'.", "axis"
            )
    return tuple(sorted(axes))


def _count_bits(elements: int) -> int:
    """Few distinct values, so that jobs share kernels."""
    for bits in (31, 40, 52):
        if elements < 2**bits:
            return bits
    raise too_large(f"One output would reduce {elements:,} elements; the limit is 2**52. Select less.")


def _within_limits(plan: Plan, settings: PlanSettings) -> Plan:
    budget = plan.reading.budget
    if any(
        part.tree.memory > (settings.task_memory if isinstance(part, QuantilePart) else budget)
        for part in plan.parts
    ):
        raise too_large(
            f"A task would need {human_bytes(plan.task_memory)}, {human_bytes(plan.reading.memory)} of it "
            f"to read chunks; the limit is {human_bytes(budget)}. Store the source in smaller chunks, use "
            "a smaller window or fewer ops, or raise the setting task_memory."
        )
    tasks = plan.tiles
    if tasks <= settings.limits.max_tasks:
        stage = plan.stage()
        plan = replace(plan, tasks=(tasks := len(stage.steps)), depth=stage.depth)
    if tasks > settings.limits.max_tasks:
        raise too_large(
            f"The job needs {tasks:,} tasks or more; the limit is {settings.limits.max_tasks:,}. "
            "Select less, or raise the setting task_memory or max_tasks."
        )
    return plan
