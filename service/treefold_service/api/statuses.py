"""Each error's HTTP status, and its body as an RFC 9457 problem."""

from http import HTTPStatus
from typing import Any

STATUS = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "too_large": 413,
    "invalid_request": 422,
    "unreadable_source": 422,
    "overflow": 422,
    "busy": 429,
    "internal": 500,
    "worker_lost": 500,
    "unavailable": 503,
    "deadline": 504,
    "over_quota": 507,
    "storage_failed": 507,
}


def problem(code: str, detail: str, field: str | None = None) -> dict[str, Any]:
    status = STATUS.get(code, 422)
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return body | {"code": code, "detail": detail} | ({"field": field} if field else {})
