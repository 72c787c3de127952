"""The web application."""

from functools import cache

from fastapi import FastAPI

import treefold_engine
from treefold_service import console
from treefold_service.api import openapi, problems
from treefold_service.api.callers import Callers
from treefold_service.api.gate import Gate
from treefold_service.api.routes import catalog, jobs, outputs, status, uploads
from treefold_service.service import Service


def create_app(service: Service, callers: Callers) -> FastAPI:
    app = FastAPI(
        title="Treefold",
        version=treefold_engine.__version__,
        description="Exact, fast reductions over large chunked arrays.",
        routes=[
            route for module in (jobs, outputs, uploads, catalog, status) for route in module.router.routes
        ],
        docs_url=None,  # FastAPI's own pages load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    app.openapi = cache(lambda: openapi.document(app))  # type: ignore[method-assign]
    app.add_middleware(Gate, callers=callers, metrics=service.metrics)
    problems.install(app)
    console.mount(app)
    return app
