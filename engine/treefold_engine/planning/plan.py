"""A plan, and what it tells of itself."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from treefold_engine.logical.nodes import Node
from treefold_engine.logical.reductions import Ranks, Reduce, Reduction, Result
from treefold_engine.outputs import Output
from treefold_engine.planning.blocks import below
from treefold_engine.planning.notes import notes_on
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.tasks import Graph, Outline, Stage, Task
from treefold_engine.settings import DeviceName
from treefold_engine.shapes import simplify


@dataclass(frozen=True, eq=False)
class Plan:
    nodes: tuple[Node, ...]
    """Every array, inputs first. They are pickled in this order, so a long chain needs no deep recursion."""
    passes: tuple[Pass, ...]
    waves: tuple[range, ...]
    """The passes, by number, that run side by side."""
    outputs: tuple[Output, ...]
    output_nodes: tuple[Node, ...]
    """Each output's array."""
    device: DeviceName
    leaf_bytes: int

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its tasks, which workers are sent in bundles."""
        return Plan, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def outline(self) -> Outline:
        waves = []
        for numbers in self.waves:
            graph = Graph()
            for number in numbers:
                self.passes[number].add_all_tasks(graph, number)
            if graph.tasks:
                waves.append(tuple(graph.tasks))
        has_scratch = any(each.names_written for each in self.passes)
        loads = (each.bytes_read / max(1, each.readers) / self.leaf_bytes for each in self.passes)
        nothing_to_compute = ((Task("describe", detail=frozenset()),),)
        return Outline(tuple(waves) or nothing_to_compute, has_scratch, self.device, tuple(loads))

    @cached_property
    def describer(self) -> int | None:
        """The pass whose first tile stores the result's metadata."""
        return next((number for number, each in enumerate(self.passes) if each.tiles and each.made), None)

    @property
    def tasks(self) -> int:
        return self.outline.tasks

    @property
    def depth(self) -> int:
        return sum(Stage(wave).depth for wave in self.outline.waves)

    @property
    def parallelism(self) -> int:
        """The most tasks that could run at once."""
        return max(sum(not task.inputs for task in wave) for wave in self.outline.waves)

    @property
    def task_memory(self) -> int:
        return max(each.memory for each in self.passes)

    @property
    def bytes_read(self) -> int:
        return sum(each.bytes_read for each in self.passes)

    @property
    def bytes_written(self) -> int:
        return sum(each.bytes_written for each in self.passes)

    @property
    def tiles(self) -> int:
        return sum(each.tiles for each in self.passes)

    @cached_property
    def reductions(self) -> list[Reduction]:
        return list(dict.fromkeys(node.reduction for node in self.nodes if isinstance(node, Result)))

    @property
    def skipna(self) -> bool:
        return all(each.elements.skipna for each in self.reductions)

    @property
    def keeps_skipna(self) -> bool:
        """Whether a job that reads this one's result skips NaN by default: whether NaN may mean no value."""
        return not self.reductions or any(each.may_leave_gaps for each in self.reductions)

    def summary(self) -> dict[str, Any]:
        first = self.reductions[0] if self.reductions else None
        shape = first.elements.shape if first else self.output_nodes[0].shape
        simplified = simplify(shape, first.axes if isinstance(first, Reduce) else ())
        return {
            "outputs": {
                o.name: {"shape": list(o.shape), "dtype": o.dtype.name, "dims": list(o.dims)}
                for o in self.outputs
            },
            "passes": list(map(self._described, self.passes)),
            "simplified": {"shape": list(simplified.shape), "reduce_first": simplified.reduce_first},
            "permutation": list(simplified.permutation),
            "tiles": self.tiles,
            "leaves": sum(each.readers for each in self.passes),
            "tasks": self.tasks,
            "depth": self.depth,
            "parallelism": self.parallelism,
            "bytes_read": self.bytes_read,
            "bytes_written": self.bytes_written,
            "task_memory": self.task_memory,
            "skipna": self.skipna,
            "device": self.device,
            "on_cpu": self._on_cpu() if self.device == "gpu" else [],
            "notes": [note for each in self.reductions for note in notes_on(each)],
        }

    def _described(self, each: Pass) -> dict[str, Any]:
        stored = each.reading.stored
        computed = [node for node in below(each.made, stored) if node not in stored]
        steps = [node.reduction.step for node in computed if isinstance(node, Result)]
        outputs = zip(self.outputs, self.output_nodes, strict=True)
        if expressions := {node for node in each.made if not isinstance(node, Result)}:
            steps += [output.name for output, node in outputs if node in expressions]
        return {
            "steps": list(dict.fromkeys(steps)),
            "reads": each.names_read,
            "writes": each.names_written,
            "bytes_read": each.bytes_read,
            "bytes_written": each.bytes_written,
        }

    def _on_cpu(self) -> list[str]:
        """What runs on the CPU although the job asks for a GPU."""
        folds = [each for each in self.reductions if not isinstance(each.method, Ranks)]
        work = {
            "merges between leaves": any(each.leaves > 1 and each.device == "gpu" for each in self.passes),
            "exact recomputation": any(each.reducer.doubts for each in folds),
            "quantiles": len(folds) < len(self.reductions),
        }
        return [name for name, happens in work.items() if happens]
