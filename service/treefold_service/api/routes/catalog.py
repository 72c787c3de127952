"""What there is to reduce, and with what."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from treefold_engine.job.dataset import DatasetRequest, ShapesRequest, parse_request
from treefold_engine.job.sources import ResultSource
from treefold_service.api import models
from treefold_service.api.bodies import json_response, read_json
from treefold_service.api.context import caller_of, service_of
from treefold_service.api.openapi import DATASET_BODY, SHAPES_BODY, answers
from treefold_service.api.problems import documented
from treefold_service.cluster import remote

router = APIRouter(tags=["catalog"])


@router.get("/v1/sources", responses=documented(404, 413, 503))
async def describe_source(
    request: Request,
    uri: Annotated[str, Query(min_length=1, max_length=4096, examples=["era5.zarr"])],
    variable: str | None = None,
    concat: Annotated[str | None, Query(max_length=1024, description="As in a job's source.")] = None,
    labels: Annotated[str | None, Query(max_length=200, description="A date's pattern in the names.")] = None,
    overlap: Annotated[Literal["first", "last"] | None, Query(description="As in a job's source.")] = None,
) -> Response:
    """A file's variables, with their shapes, chunks and dimensions. A glob's files are joined."""
    return await _ask_a_worker(
        request, remote.describe, uri, variable, concat or None, labels or None, overlap
    )


@router.post("/v1/datasets", openapi_extra=DATASET_BODY, responses=documented(404, 413, 503))
async def describe_dataset(request: Request) -> Response:
    """The variables of a source's files once they are joined, or of a job's result, with their labels."""
    service, caller = service_of(request), caller_of(request)
    asked = parse_request(DatasetRequest, await read_json(request, service.settings))
    access = service.preparer.access
    if isinstance(spec := asked.spec, ResultSource):
        access = replace(access, results={spec.job: await service.tracker.result(caller, spec.job)})
    patience = service.settings.submit_timeout
    return json_response(await service.opener.call(caller, patience, remote.describe_dataset, access, asked))


@router.post("/v1/shapes", openapi_extra=SHAPES_BODY, responses=documented(404, 413, 503))
async def describe_shapes(request: Request) -> Response:
    """The labels of the groups that some polygons make."""
    asked = parse_request(ShapesRequest, await read_json(request, service_of(request).settings))
    return await _ask_a_worker(request, remote.describe_shapes, asked.shapes, asked.by)


@router.get("/v1/openings")
async def list_openings(request: Request) -> Response:
    """For each of the caller's requests that is opening many files, how many are `done` and in `total`."""
    return json_response({"openings": service_of(request).opener.progress(caller_of(request))})


@router.get("/v1/files", responses=documented(404, 413, 503))
async def browse_files(
    request: Request, uri: Annotated[str | None, Query(max_length=4096)] = None
) -> Response:
    """A folder's entries, or without `uri` the roots."""
    return await _ask_a_worker(request, remote.browse, uri or None)


@router.get("/v1/ops", responses=answers(models.Ops, "The ops."))
async def list_ops() -> Response:
    """The built-in ops and their parameters."""

    def describe() -> list[dict[str, Any]]:
        from treefold_engine.ops import describe_ops

        return describe_ops()

    return json_response({"ops": await asyncio.to_thread(describe)})


async def _ask_a_worker(request: Request, function: Callable[..., Any], *arguments: Any) -> Response:
    service = service_of(request)
    patience, access = service.settings.submit_timeout, service.preparer.access
    return json_response(
        await service.opener.call(caller_of(request), patience, function, access, *arguments)
    )
