"""The console and the API's page: static files that need no token, since they hold no data."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response

STATIC = Path(__file__).with_name("static")
PAGES = {"index.html": "/", "docs.html": "/docs"}
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def mount(app: FastAPI) -> None:
    """Give each file a route of its own, so that no path from a request reaches the disk."""
    for file in sorted(STATIC.iterdir()):
        if file.suffix in MEDIA_TYPES:
            path = PAGES.get(file.name, f"/console/{file.name}")
            app.add_route(path, _sender(file), methods=["GET"], include_in_schema=False)


def _sender(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, headers=HEADERS, media_type=MEDIA_TYPES[file.suffix])

    return send
