"""Looking at results, and downloading them."""

import re
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from treefold_service.api.bodies import encode, json_response
from treefold_service.api.context import caller_of, service_of
from treefold_service.api.problems import documented
from treefold_service.exports import FORMATS
from treefold_service.exports.served import ServedResult
from treefold_service.jobs.download_links import Export

router = APIRouter(tags=["outputs"])

Format = Annotated[str, Query(json_schema_extra={"enum": list(FORMATS)})]

BoxQuery = Annotated[
    str | None,
    Query(max_length=2000, description="`start:stop` for each dimension.", examples=["3:4,0:90,0:180"]),
]
AxisQuery = Annotated[int | None, Query(ge=0, description="An axis, by its number.")]
Pixels = Annotated[int, Query(ge=200, le=2560)]

FILE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The file, streamed.",
        "content": {media_type.partition(";")[0]: {} for media_type in FORMATS.values()},
    },
    **documented(404, 409, 413),
}
_LINK_HEADERS = {
    "Content-Disposition": "attachment",  # Whoever follows the link names the file.
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/v1/jobs/{id}/outputs", response_class=StreamingResponse, responses=FILE)
async def download_outputs(request: Request, id: str, format: Format = "nc") -> Response:
    """All of a job's outputs in one file."""
    return await _download(request, id, None, format)


@router.get("/v1/jobs/{id}/outputs/{name:path}/labels", responses=documented(404, 409, 413))
async def output_labels(request: Request, id: str, name: str) -> Response:
    """An output's dimensions, coordinates and attributes."""
    service = service_of(request)
    job = await service.tracker.succeeded(caller_of(request), id)
    labels = await service.downloads.read(job, lambda result: encode(result.labels(name)))
    return Response(labels, media_type="application/json")


@router.get("/v1/jobs/{id}/outputs/{name:path}/table", responses=documented(404, 409, 413))
async def output_table(request: Request, id: str, name: str, box: BoxQuery = None) -> Response:
    """The labels and values of a part of an output, as text."""
    service = service_of(request)
    job = await service.tracker.succeeded(caller_of(request), id)
    table = await service.downloads.read(job, lambda result: encode(result.table(name, box)))
    return Response(table, media_type="application/json")


@router.get("/v1/jobs/{id}/outputs/{name:path}/view", responses=documented(404, 409))
async def output_view(
    request: Request,
    id: str,
    name: str,
    box: BoxQuery = None,
    x: AxisQuery = None,
    y: AxisQuery = None,
    width: Pixels = 800,
    height: Pixels = 500,
    density: Annotated[float, Query(ge=1, le=2, description="The picture's dots to a pixel.")] = 1,
    centred: Annotated[bool | None, Query(description="Put zero in the middle of a map's colours.")] = None,
    one_scale: Annotated[bool, Query(description="Colours span the whole output, if it is small.")] = True,
) -> Response:
    """A plot of a part of an output along `x`, or a map of `x` and `y`, and where each cell lies on it."""
    service = service_of(request)
    job = await service.tracker.succeeded(caller_of(request), id)
    size = {"width": width, "height": height, "density": density}

    def draw(result: ServedResult) -> str:
        return encode(result.view(name, box, x=x, y=y, centred=centred, one_scale=one_scale, **size))

    view = await service.downloads.draw(job, draw, partial(_check_still_asked, request))
    return Response(view, media_type="application/json")


@router.get("/v1/jobs/{id}/outputs/{name:path}", response_class=StreamingResponse, responses=FILE)
async def download_output(request: Request, id: str, name: str, format: Format = "npy") -> Response:
    """One output."""
    return await _download(request, id, name, format)


@router.post("/v1/jobs/{id}/links", status_code=201, responses=documented(404, 409, 413, 429))
async def link_to_download(
    request: Request, id: str, output: str | None = None, format: Format = "nc"
) -> Response:
    """A `url` that gives one output, or all, without a token. It works once, within a minute."""
    ticket = service_of(request).downloads.links.offer(await _export(request, id, output, format))
    return json_response({"url": f"/downloads/{ticket}"}, 201)


@router.get("/downloads/{ticket}", include_in_schema=False)
async def follow_link(request: Request, ticket: str) -> Response:
    file = service_of(request).downloads.links.take(ticket)
    return StreamingResponse(file.pieces, media_type=file.media_type, headers=_LINK_HEADERS)


async def _download(request: Request, job_id: str, name: str | None, format: str) -> Response:
    file = await _export(request, job_id, name, format)
    headers = {"Content-Disposition": _attachment(f"{name or job_id}.{format}")}
    return StreamingResponse(file.pieces, media_type=file.media_type, headers=headers)


async def _export(request: Request, job_id: str, name: str | None, format: str) -> Export:
    service = service_of(request)
    job = await service.tracker.succeeded(caller_of(request), job_id)
    return await service.downloads.export(job, name, format, partial(_check_still_asked, request))


async def _check_still_asked(request: Request) -> None:
    if await request.is_disconnected():
        raise ClientDisconnect


def _attachment(filename: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", filename)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(filename, safe='')}"
