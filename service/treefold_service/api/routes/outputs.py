"""Downloading results."""

import re
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from treefold_service.api.bodies import encode
from treefold_service.api.context import caller_of, service_of
from treefold_service.api.problems import documented
from treefold_workers.data import results

router = APIRouter(tags=["outputs"])

Format = Annotated[str, Query(json_schema_extra={"enum": list(results.FORMATS)})]

FILE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The file, streamed.",
        "content": {media_type.partition(";")[0]: {} for media_type in results.FORMATS.values()},
    },
    **documented(404, 409, 413),
}


@router.get("/v1/jobs/{id}/outputs", response_class=StreamingResponse, responses=FILE)
async def download_outputs(request: Request, id: str, format: Format = "nc") -> Response:
    """All of a job's outputs in one file."""
    return await _download(request, id, None, format)


@router.get("/v1/jobs/{id}/outputs/{name:path}/labels", responses=documented(404, 409, 413))
async def output_labels(request: Request, id: str, name: str) -> Response:
    """An output's dimensions, coordinates and attributes."""
    service = service_of(request)
    job = await service.ledger.succeeded(caller_of(request), id)
    labels = await service.downloads.read(job, lambda result: encode(result.labels(name)))
    return Response(labels, media_type="application/json")


@router.get("/v1/jobs/{id}/outputs/{name:path}", response_class=StreamingResponse, responses=FILE)
async def download_output(request: Request, id: str, name: str, format: Format = "npy") -> Response:
    """One output."""
    return await _download(request, id, name, format)


async def _download(request: Request, job_id: str, name: str | None, format: str) -> Response:
    service = service_of(request)
    job = await service.ledger.succeeded(caller_of(request), job_id)

    async def check_still_asked() -> None:
        if await request.is_disconnected():
            raise ClientDisconnect

    media_type, pieces = await service.downloads.export(job, name, format, check_still_asked)
    headers = {"Content-Disposition": _attachment(f"{name or job_id}.{format}")}
    return StreamingResponse(pieces, media_type=media_type, headers=headers)


def _attachment(filename: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", filename)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(filename, safe='')}"
