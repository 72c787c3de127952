"""Running a graph, and fetching its values."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from treefold._array.elementwise import cast
from treefold._array.graph import Wanted, graph_of
from treefold._array.nodes import Node, Origin, read
from treefold._array.tables import Tables
from treefold._receiving.arrays import dtype_named
from treefold._result import Result
from treefold._sending.values import plain
from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.graphs.functions import NAN_WEIGHTS
from treefold_engine.graphs.moving import OUT_OF_BOUNDS

if TYPE_CHECKING:
    from treefold._client import Client

T = TypeVar("T")

_OVERFLOW = (
    "A whole number does not fit its dtype, where NumPy would wrap. Use a float, as in x.astype(float)."
)


class BadValue(TreefoldError, ValueError):
    """What xarray raises for the same mistake."""


class BadIndex(TreefoldError, IndexError):
    """What NumPy raises for the same mistake."""


def client_of(nodes: Iterable[Node]) -> Client:
    clients = {node.client.url: node.client for node in nodes if node.client}
    if len(clients) != 1:
        raise invalid(f"A job runs on one service, and these values come from {len(clients)}.")
    return next(iter(clients.values()))


def sending(
    client: Client,
    wanted: Wanted,
    fields: Mapping[str, Any],
    send: Callable[[bytes], T],
    lasting: bool = False,
) -> T:
    """What `send` makes of the job. `fields` are further ones of it."""
    tables = client._tables = client._tables or Tables(client._transport)
    given = {name: plain(value, name) for name, value in fields.items() if value is not None}
    if isinstance(fields.get("output"), str | os.PathLike):
        given["output"] = client._locate(given["output"])

    def body() -> bytes:
        return json.dumps(
            {"graph": graph_of(wanted, tables, lasting), **given}, separators=(",", ":")
        ).encode()

    try:
        return send(body())
    except TreefoldError as error:
        if error.code == "not_found" and tables.forget(error.detail):
            return send(body())
        raise _familiar(error) from None


def _familiar(error: TreefoldError) -> TreefoldError:
    if error.code == "overflow" and "whole number" in error.detail:
        return TreefoldError(error.code, _OVERFLOW)
    if error.detail == NAN_WEIGHTS:
        return BadValue(error.code, error.detail)
    return BadIndex(error.code, error.detail) if OUT_OF_BOUNDS in error.detail else error


def _run(nodes: Sequence[Node], fields: Mapping[str, Any], eager: bool) -> tuple[Result, dict[bytes, str]]:
    """The result, and the name in it of each node's values."""
    client, wanted = client_of(nodes), Wanted.of(list({node.digest: node for node in nodes}.values()))
    result = sending(client, wanted, fields, lambda body: client._run_body(body)._result(eager))
    return result, {each.node.digest: name for name, each in wanted.outputs.items()}


def compute(nodes: Sequence[Node], **fields: Any) -> list[Array]:
    """In one job for each service."""
    found = {node.digest: node.values for node in nodes if node.values is not None}
    unknown = [node for node in nodes if node.values is None]
    fresh: set[bytes] = set()
    for url in dict.fromkeys(node.client and node.client.url for node in unknown):
        own = [node for node in unknown if (node.client and node.client.url) == url]
        result, names = _run(own, fields, eager=True)
        found |= {node.digest: _received(result, names[node.digest], node) for node in own}
        fresh |= names.keys()
    arrays = []
    for node in nodes:
        arrays.append(found[node.digest] if node.digest in fresh else found[node.digest].copy())
        fresh.discard(node.digest)
    return arrays


def _received(result: Result, name: str, node: Node) -> Array:
    values = result[name]
    if values.dtype.kind in "iu" and values.size:
        bounds = np.iinfo(values.dtype)
        gaps = values == (bounds.min or bounds.max)
        if gaps.any() and "_FillValue" in result._labels_of(name)["attrs"]:
            # As the position of the greatest of no elements is, for which NumPy has no number.
            return np.where(gaps, np.nan, values)
    return values.astype(node.dtype, copy=False)


def persist(nodes: Sequence[Node], **fields: Any) -> list[Node]:
    """The same values, read from the result of one job."""
    unknown = [node for node in nodes if node.values is None]
    if not unknown:
        return list(nodes)
    result, names = _run(unknown, fields, eager=False)
    origin = Origin({"job": result.job.id}, {})

    def kept(node: Node) -> Node:
        name = names[node.digest]
        dtype = dtype_named(result.outputs[name]["dtype"])
        return cast(read(client_of(unknown), origin, name, node.shape, dtype), node.dtype)

    return [kept(node) if node.values is None else node for node in nodes]
