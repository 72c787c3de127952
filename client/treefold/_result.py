"""A finished job's outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from treefold._html import result_html
from treefold._transport import read_json
from treefold_engine.errors import TreefoldError, brief, invalid, suggest

if TYPE_CHECKING:
    import xarray
    from urllib3 import BaseHTTPResponse

    from treefold._job import Job
    from treefold_engine.dtypes import Array

T = TypeVar("T")

FETCHED_TOGETHER = 4 * 2**20
"""Such outputs mostly wait for their round trips. Larger ones come in turn, so that Ctrl-C stops them."""
WORTH_KEEPING = 256 * 2**20


class UnknownOutput(TreefoldError, KeyError):
    """A KeyError too, as a mapping's must be."""


class Result(Mapping[str, "Array"]):
    """A mapping from output name to NumPy array, in the order of the ops."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.outputs: dict[str, dict[str, Any]] = job.record["outputs"]
        """Each output's `shape`, `dtype` and `dims`."""
        self._arrays: dict[str, Array] = {}
        self._labels: dict[str, dict[str, Any]] = {}

    @property
    def warnings(self) -> list[str]:
        return self.job.warnings

    def __getitem__(self, name: str) -> Array:
        from treefold._receiving.arrays import from_values, read_npy

        if name not in self._arrays:
            output = self._output(name)
            array = from_values(output)
            if array is None:
                array = self._fetch(name, "", lambda response: read_npy(response, output))
            self._arrays[name] = array
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def __contains__(self, name: object) -> bool:
        return name in self.outputs

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        import numpy as np

        return np.array(self._only(), dtype=dtype, copy=copy)

    def __float__(self) -> float:
        return float(self._only())

    def __int__(self) -> int:
        return int(self._only())

    def load(self) -> Result:
        """Fetch every output now. Only results of jobs with an `output` location wait to be asked."""
        from treefold._receiving.arrays import size_in_bytes

        small = [name for name, output in self.outputs.items() if size_in_bytes(output) <= FETCHED_TOGETHER]
        if len(small) > 1:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(self.__getitem__, small))
        for name in self:
            self[name]
        return self

    def to_xarray(self) -> xarray.Dataset:
        """The outputs with their dimensions, coordinates and units."""
        from treefold._receiving.labels import to_dataset

        return to_dataset({name: (self[name], self._labels_of(name)) for name in self})

    def __repr__(self) -> str:
        lines = [f"<treefold.Result of job {self.job.id}>"]
        lines += [
            f"  {name}: {dtype} ({sizes}) {preview}".rstrip() for name, dtype, sizes, preview in self._rows()
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return result_html(self.job.id, self._rows(), self.warnings)

    def _rows(self) -> list[tuple[str, str, str, str]]:
        """Each output's name, dtype, sizes and first values, as text. Nothing is downloaded for this."""
        from treefold._receiving.arrays import preview

        rows = []
        for name, output in self.outputs.items():
            sizes = ", ".join(
                f"{dim}: {size}" for dim, size in zip(output["dims"], output["shape"], strict=True)
            )
            at_hand = name in self._arrays or output.get("values") is not None
            rows.append((name, output["dtype"], sizes, preview(self[name]) if at_hand else ""))
        return rows

    def _output(self, name: str) -> dict[str, Any]:
        if name not in self.outputs:
            raise UnknownOutput("not_found", f"No output {brief(name)}. {suggest(str(name), self.outputs)}")
        return self.outputs[name]

    def _only(self) -> Array:
        if len(self) != 1:
            raise invalid(f"The result has {len(self)} outputs. Pick one by name: {', '.join(self)}.")
        return self[next(iter(self))]

    def _labels_of(self, name: str) -> dict[str, Any]:
        if name not in self._labels:
            self._labels[name] = self._fetch(name, "/labels", read_json)
        return self._labels[name]

    def _fetch(self, name: str, suffix: str, read: Callable[[BaseHTTPResponse], T]) -> T:
        path = f"/v1/jobs/{self.job.id}/outputs/{quote(name, safe='')}{suffix}"
        return self.job._client._transport.send("GET", path, read)

    def _outlive_service(self) -> None:
        """Fetch what is still to be asked for, unless that is a large `output`, which stays in its store."""
        from treefold._receiving.arrays import size_in_bytes

        for name, output in self.outputs.items():
            if name in self._arrays or size_in_bytes(output) <= WORTH_KEEPING:
                self[name]
                self._labels_of(name)
