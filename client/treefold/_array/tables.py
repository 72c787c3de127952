"""Constants as sources. A large one is uploaded once, however many jobs use it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from treefold._array.nodes import Node
from treefold._sending.arrays import Uploads
from treefold._sending.values import plain
from treefold._transport import Transport
from treefold_engine.errors import TreefoldError

INLINE_ELEMENTS = 2**14
"""Decades of days keep a job's JSON self-contained."""
_INLINE_IN_ALL = 2**17
"""Elements, which keeps a body under the service's limit."""
_MOST_KEPT_BYTES = 256 * 2**20


@dataclass
class _Upload:
    id: str
    size: int
    is_lasting: bool
    """A job that may be refreshed names it, so it stays until it expires."""


class Tables:
    """One client's uploads, by their content."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._uploads: dict[bytes, _Upload] = {}
        self._lock = threading.Lock()

    def sources(self, constants: list[Node], lasting: bool) -> dict[bytes, dict[str, Any]]:
        sources, room = {}, _INLINE_IN_ALL
        for node in sorted(constants, key=lambda node: node.size):
            assert node.values is not None
            room -= node.size
            if node.size == 1 or (0 < node.size <= INLINE_ELEMENTS and room >= 0):
                dtype = "str" if node.dtype.kind == "U" else node.dtype.name
                sources[node.digest] = {"data": plain(node.values, "data"), "dtype": dtype}
            else:
                sources[node.digest] = {"upload": self._uploaded(node, lasting)}
        self.trim(_MOST_KEPT_BYTES, sources)
        return sources

    def _uploaded(self, node: Node, lasting: bool) -> str:
        with self._lock:
            upload = self._uploads.pop(node.digest, None)
            if upload is None:
                source = Uploads(self._transport).source(node.values, "graph", inline=0)
                upload = _Upload(source["upload"], node.nbytes, lasting)
            upload.is_lasting |= lasting
            self._uploads[node.digest] = upload
            return upload.id

    def forget(self, detail: str) -> bool:
        """Whether an error names one of them, which has then expired. So may the others have."""
        with self._lock:
            is_named = any(upload.id in detail for upload in self._uploads.values())
            if is_named:
                self._uploads.clear()
            return is_named

    def trim(self, most: int, needed: Container[bytes] = ()) -> None:
        """Delete those that were used longest ago, until the rest take `most` bytes."""
        with self._lock, contextlib.suppress(TreefoldError):  # Any that are left expire.
            spare = {key: each for key, each in self._uploads.items() if not each.is_lasting}
            size = sum(each.size for each in spare.values())
            for key, upload in spare.items():
                if size >= most and key not in needed:
                    size -= self._uploads.pop(key).size
                    self._transport.json("DELETE", f"/v1/uploads/{upload.id}", retry_for=0)
