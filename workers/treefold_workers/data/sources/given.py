"""Variables that come with the job: inline data and uploads, with the labels that the job gives them."""

from __future__ import annotations

from typing import Any

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.sources import Coordinate, InlineSource, UploadSource
from treefold_workers.data.sources.file_variable import choose_variable
from treefold_workers.data.sources.formats import open_container
from treefold_workers.data.sources.formats.npy import Npy
from treefold_workers.data.sources.inline import parse_inline
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.sources.stored import array_source
from treefold_workers.data.sources.variable import Variable
from treefold_workers.data.storage import Access, locate


class GivenVariable(Variable):
    def __init__(
        self, title: str, name: str | None, source: Source, dims: list[str] | None, attrs: dict[str, Any]
    ) -> None:
        self.title = title
        self.name = name
        self.attrs = dict(attrs)
        self.warnings = []
        self._source, self.shape = source, source.info.shape
        self.dims = None if dims is None else tuple(dims)
        self.coordinates: dict[str, Variable] = {}
        if dims is not None and not len(dims) == len(set(dims)) == len(self.shape):
            raise invalid(
                f"The dims of {title} are {brief(dims)}, but its shape is {self.shape}. "
                "Give each axis a name of its own."
            )

    @property
    def source(self) -> Source:
        return self._source

    def coordinate_names(self) -> list[str]:
        return [
            name for name, other in self.coordinates.items() if set(other.dims or ()) <= set(self.dims or ())
        ]

    def sibling_names(self) -> list[str]:
        return list(self.coordinates)

    def find(self, name: str) -> Variable | None:
        return self.coordinates.get(name)


def open_given(spec: InlineSource | UploadSource, access: Access, allow_text: bool) -> GivenVariable:
    if isinstance(spec, InlineSource):
        values = parse_inline(spec.data, spec.dtype, access.limits.max_rank, allow_text)
        title, source = "the inline data", array_source(values)
    else:
        title = f"upload {brief(spec.upload)}"
        source = _upload(spec.upload, access)
    variable = GivenVariable(title, None, source, spec.dims, spec.attrs)
    for name, given in spec.coords.items():
        coordinate = _coordinate(name, given, variable, access)
        coordinate.coordinates = variable.coordinates
        variable.coordinates[name] = coordinate
    return variable


def _upload(upload: str, access: Access) -> Source:
    if upload not in access.uploads:
        raise TreefoldError(
            "not_found", f"There is no upload {brief(upload)}. It may have expired; send it again."
        )
    location = locate(access.uploads[upload])
    try:
        container = open_container(location, access.limits)
        if not isinstance(container, Npy):
            raise invalid(f"{location} is {container.format}, but an upload must be a .npy file.")
        return choose_variable(container, None).source
    except TreefoldError as error:
        detail = error.detail.replace(str(location), f"Upload {brief(upload)}")
        raise TreefoldError(error.code, detail) from error


def _coordinate(name: str, given: list[Any] | Coordinate, owner: Variable, access: Access) -> GivenVariable:
    spec = Coordinate(data=given) if isinstance(given, list) else given
    title = f"the coordinate {brief(name)}"
    if (spec.upload is None) == (spec.data is None):
        raise invalid(f"Give {title} either `data` or `upload`.")
    if spec.upload is not None:
        source = _upload(spec.upload, access)
    else:
        source = array_source(parse_inline(spec.data, spec.dtype, access.limits.max_rank, allow_text=True))
    shape = source.info.shape
    lengths = dict(zip(owner.dims or (), owner.shape, strict=False))
    dims = spec.dims
    if dims is None:
        dims = [] if not shape else list(lengths) if len(lengths) == 1 else [name]
    coordinate = GivenVariable(title, name, source, dims, spec.attrs)
    for dim, length in zip(dims, shape, strict=True):
        if dim not in lengths:
            remedy = f"Give it `dims` from: {', '.join(lengths)}." if lengths else "Give the source `dims`."
            raise invalid(f"The source has no dimension {brief(dim)} for {title}. {remedy}")
        if length != lengths[dim]:
            raise invalid(f"There are {length} labels in {title}, but {dim!r} has length {lengths[dim]}.")
    return coordinate
