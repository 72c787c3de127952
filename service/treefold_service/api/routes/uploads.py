"""Sending arrays to the service."""

from fastapi import APIRouter, Request, Response

from treefold_service.api import models
from treefold_service.api.bodies import declared_length, json_response
from treefold_service.api.context import caller_of, service_of
from treefold_service.api.openapi import NPY_BODY, answers
from treefold_service.api.problems import documented
from treefold_service.api.views import timestamp

router = APIRouter(tags=["uploads"])


@router.post(
    "/v1/uploads",
    status_code=201,
    openapi_extra=NPY_BODY,
    responses=answers(models.Upload, "Stored.", 201) | documented(413, 429, 507),
)
async def upload_array(request: Request) -> Response:
    """Store a `.npy` file, for jobs to name as `{"upload": id}`."""
    uploads = service_of(request).uploads
    uploads.check_size(declared_length(request))
    upload = await uploads.receive(caller_of(request), request.stream())
    view = vars(upload) | {"expires_at": timestamp(upload.expires_at)}
    return json_response(view, 201, {"Location": f"/v1/uploads/{upload.id}"})


@router.delete("/v1/uploads/{id}", status_code=204, responses=documented(404))
async def delete_upload(request: Request, id: str) -> Response:
    """Remove an upload. Jobs that were already accepted can still read it."""
    service = service_of(request)
    location = await service.preparer.upload(caller_of(request), id)
    await service.cleaner.delete(lambda: service.store.delete_upload(id), [location])
    return Response(status_code=204)
