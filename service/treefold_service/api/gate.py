"""What every request passes through: authentication before any body is read, metrics, and a last catch."""

import asyncio
import logging
import time
import uuid

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treefold_engine.errors import TreefoldError
from treefold_service.api.callers import Callers
from treefold_service.api.problems import problem_response
from treefold_service.metrics import Metrics

log = logging.getLogger(__name__)

PRIVATE = ("/v1", "/metrics")
PASSES_PER_REQUEST = 4


class Gate:
    def __init__(self, app: ASGIApp, callers: Callers, metrics: Metrics) -> None:
        self._app = app
        self._callers = callers
        self._metrics = metrics
        self._turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        arrived, answered = time.perf_counter(), False

        async def answer(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                if scope["path"].startswith(PRIVATE):
                    private = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
                    message["headers"] = [*message["headers"], *private]
                route = getattr(scope.get("route"), "path", "other")  # Its pattern, so the labels stay few.
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.request_seconds.labels(route).observe(time.perf_counter() - arrived)
            await send(message)

        try:
            headers = Headers(scope=scope)
            self._callers.check_origin(headers)
            if scope["path"].startswith(PRIVATE):
                scope["caller"] = self._callers.identify(headers)
                await self._take_turn()
            await self._app(scope, receive, answer)
        except ClientDisconnect:
            pass
        except Exception as error:
            if answered:
                raise  # The server breaks the connection, so that a part cannot pass for the whole.
            await problem_response(_for_caller(error))(scope, receive, answer)

    async def _take_turn(self) -> None:
        """Lets one request start every few passes of the event loop. Under load a crowd then waits here,
        and the passes stay short enough for the health routes and for Dask's messages."""
        await self._turn.acquire()
        self._release_after(PASSES_PER_REQUEST)

    def _release_after(self, passes: int) -> None:
        if passes:
            asyncio.get_running_loop().call_soon(self._release_after, passes - 1)
        else:
            self._turn.release()


def _for_caller(error: Exception) -> TreefoldError:
    if isinstance(error, TreefoldError):
        return error
    incident = uuid.uuid4().hex[:12]
    log.error("A request met an unexpected error.", exc_info=error, extra={"incident": incident})
    detail = f"The service met an unexpected error. Its log has more under {incident}."
    return TreefoldError("internal", detail)
