"""Every error leaves as an RFC 9457 problem."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.wording import complaint
from treefold_service.api.statuses import STATUS, problem

MEDIA_TYPE = "application/problem+json"

HEADERS = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "busy": {"Retry-After": "1"},
    "unavailable": {"Retry-After": "1"},
}


def problem_response(error: TreefoldError, headers: Mapping[str, str] | None = None) -> Response:
    body = problem(error.code, error.detail, error.field)
    return Response(json.dumps(body), body["status"], headers or HEADERS.get(error.code), MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's errors, for the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": ", ".join(c for c, s in STATUS.items() if s == status), "content": content}
        for status in statuses
    }


def install(app: FastAPI) -> None:
    @app.exception_handler(TreefoldError)
    async def ours(request: Request, error: TreefoldError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        name = str(first["loc"][-1])
        return problem_response(invalid(complaint(f"The parameter {name}", [first]), name))

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        path = brief(request.scope["path"])
        if error.status_code != 405:
            return problem_response(
                TreefoldError("not_found", f"There is no {path}. /docs lists the routes.")
            )
        allowed = ", ".join(_methods(request))
        refusal = TreefoldError("method_not_allowed", f"{path} takes {allowed}, not {brief(request.method)}.")
        return problem_response(refusal, {"Allow": allowed})


def _methods(request: Request) -> list[str]:
    """Starlette names only those of the first route with the path."""
    return [
        method
        for method in ("GET", "POST", "DELETE")
        if any(
            route.matches({**request.scope, "method": method})[0] == Match.FULL
            for route in request.app.routes
        )
    ]
