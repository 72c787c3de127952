"""A finished result, for the service and for jobs that read it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Any

from treefold_engine.errors import TreefoldError, brief, suggest
from treefold_engine.metadata.attributes import GIVEN_ATTRIBUTES, with_job
from treefold_workers.results.layout import METADATA, ResultArray, read_group_document
from treefold_workers.results.stored_output import CellBounds, StoredOutput
from treefold_workers.storage import Location, locate


class StoredResult:
    def __init__(self, group: Location, job_id: str | None = None) -> None:
        self._stamp = (group / METADATA).stamp()
        document = read_group_document(group)
        attributes = document["attributes"]
        writer = attributes.get("treefold_job")  # It may end in the attempt's number.
        if job_id and writer and job_id not in (writer, writer.rpartition("-")[0]):
            raise _overwritten(group)
        names = json.loads(attributes.get("treefold_names", "{}"))
        arrays = {
            key: ResultArray.from_document(group, key, metadata)
            for key, metadata in document["consolidated_metadata"]["metadata"].items()
        }
        bounds = {}
        for (key, array), pointer in product(arrays.items(), ("bounds", "climatology")):
            if pointer in array.attrs:  # Most formats cannot hold them.
                bounds[key] = CellBounds(pointer, arrays[array.attrs[pointer]])
                arrays[key] = replace(array, attrs={k: v for k, v in array.attrs.items() if k != pointer})
        about = {key: attributes[key] for key in ("Conventions", "title", "history") if key in attributes}
        self.given: dict[str, Any] = json.loads(attributes.get(GIVEN_ATTRIBUTES, "{}"))
        """The attributes that its job gave it."""
        about = self.given | with_job(about, job_id)
        self.group = group
        self.true_names: dict[str, str] = names
        """The user's name for each key that differs from it."""
        self.skipna = bool(attributes["treefold_skipna"])
        """The default of a job that reads this result."""
        self.outputs: dict[str, StoredOutput] = {}
        """In the order of the ops."""
        for key in attributes["treefold_outputs"]:
            array = arrays[key]
            labelling = [*(dim for dim in array.dims if dim in arrays), *array.coordinates]
            coordinates = {names.get(key, key): arrays[key] for key in labelling}
            dims = tuple(names.get(dim, dim) for dim in array.dims)
            own = {dim: bounds[dim] for dim in array.dims if dim in bounds}
            output = StoredOutput(names.get(key, key), dims, array, coordinates, own, about, self.given)
            self.outputs[output.name] = output

    def output(self, name: str) -> StoredOutput:
        if name not in self.outputs:
            raise TreefoldError(
                "not_found", f"There is no output {brief(name)}. {suggest(name, self.outputs)}"
            )
        return self.outputs[name]

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """An overwrite takes the metadata away first, so what was read before it changed is this result's."""
        try:
            yield
        finally:
            if (self.group / METADATA).stamp() != self._stamp:
                raise _overwritten(self.group)


def _overwritten(group: Location) -> TreefoldError:
    return TreefoldError(
        "not_found", f"Another job has overwritten the result at {group}, or it was removed."
    )


def open_result(location: str, job_id: str | None = None) -> StoredResult:
    """With `job_id`, what another job has since put at the same `output` is not taken for its result."""
    return StoredResult(locate(location), job_id)
