"""Variables that come with the job: inline data and uploads, with the labels that the job gives them."""

from __future__ import annotations

from typing import Any

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.arrays.source import Source
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.sources import CoordinateSpec, InlineSource, UploadSource
from treefold_engine.labels.variable import GivenVariable, Variable
from treefold_workers.formats import open_container
from treefold_workers.formats.npy import Npy
from treefold_workers.sources.file_variable import choose_variable
from treefold_workers.sources.inline import parse_inline
from treefold_workers.storage import Access, locate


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


def _coordinate(
    name: str, given: list[Any] | CoordinateSpec, owner: Variable, access: Access
) -> GivenVariable:
    spec = CoordinateSpec(data=given) if isinstance(given, list) else given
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
