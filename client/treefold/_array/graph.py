"""Recorded nodes as a job's JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treefold._array.nodes import Node, in_order
from treefold._array.tables import Tables
from treefold_engine.job.graph import GRAPH_VERSION, check_counts


class Labelled(NamedTuple):
    node: Node
    dims: Sequence[str]
    attrs: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Wanted:
    """What a job's result is to hold."""

    outputs: Mapping[str, Labelled]
    coords: Mapping[str, Labelled] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Wanted:
        """Bare values, each with dimensions of its own."""
        named = {f"value_{number}": node for number, node in enumerate(nodes)}
        return cls(
            {
                name: Labelled(node, [f"{name}_axis_{axis}" for axis in range(node.ndim)])
                for name, node in named.items()
            }
        )


def graph_of(wanted: Wanted, tables: Tables, lasting: bool) -> dict[str, Any]:
    nodes = in_order(each.node for each in (*wanted.outputs.values(), *wanted.coords.values()))
    check_counts({"nodes": nodes, "outputs": wanted.outputs})
    numbers = {node.digest: number for number, node in enumerate(nodes)}
    constants = tables.sources([node for node in nodes if node.values is not None], lasting)
    sources: dict[str | bytes, tuple[int, dict[str, Any]]] = {}

    def entry(node: Node) -> dict[str, Any]:
        if node.args:
            return _entry(node, [numbers[arg.digest] for arg in node.args])
        if node.origin is None:
            number, _ = sources[node.digest] = len(sources), {"source": constants[node.digest]}
            return {"kind": "read", "source": number, "shape": list(node.shape)}
        key = json.dumps(node.origin.source)
        _, known = sources.get(key, (0, {"labels": {}}))
        if any(known["labels"].get(name, digest) != digest for name, digest in node.origin.labels.items()):
            key += (
                node.digest.hex()
            )  # It was opened twice and changed between, which the service will refuse.
        number, source = sources.setdefault(key, (len(sources), {"source": node.origin.source, "labels": {}}))
        source["labels"] |= node.origin.labels
        return {"kind": "read", "source": number, **node.fields}

    def arrays(named: Mapping[str, Labelled]) -> dict[str, Any]:
        return {
            name: {"node": numbers[node.digest], "dims": list(dims), **({"attrs": attrs} if attrs else {})}
            for name, (node, dims, attrs) in named.items()
        }

    entries = list(map(entry, nodes))
    graph = {
        "version": GRAPH_VERSION,
        "sources": [source for _, source in sources.values()],
        "nodes": entries,
    }
    beside = {"outputs": arrays(wanted.outputs), "coords": arrays(wanted.coords), "attrs": dict(wanted.attrs)}
    return graph | {name: value for name, value in beside.items() if value}


def _entry(node: Node, args: list[int]) -> dict[str, Any]:
    if node.kind != "reduce":
        return {"kind": node.kind, "args": args, **node.fields}
    # Its arguments end with the weights, the time steps and the groups' codes, of which its fields tell.
    fields = {name: value for name, value in node.fields.items() if value or name == "axes"}
    if "groups" in fields:
        codes, args = args[-len(fields["groups"]) :], args[: -len(fields["groups"])]
        fields["groups"] = [{"node": at, "count": n} for at, n in zip(codes, fields["groups"], strict=True)]
    for name in ("time_steps", "weights"):
        if name in fields:
            fields[name] = args.pop()
    return {"kind": "reduce", "args": args, **fields}
