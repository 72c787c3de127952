"""A request, with the service that it reached and the caller that the gate let in."""

from fastapi import Request

from treefold_service.service import Service


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def caller_of(request: Request) -> str:
    return str(request.scope["caller"])
