"""The service's process from start to stop: its own cluster if it needs one, the API, and the signals."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from treefold_service import logs
from treefold_service.api.app import create_app
from treefold_service.api.callers import Callers, read_token_file
from treefold_service.cluster import tuning
from treefold_service.cluster.own import OwnCluster
from treefold_service.cluster.supervisor import Supervisor
from treefold_service.service import Service
from treefold_service.settings import DEFAULT_CALLER, Settings
from treefold_service.state import StateFolder

log = logging.getLogger(__name__)


class Lifecycle:
    def __init__(
        self, settings: Settings, state: StateFolder, supervisors: list[Supervisor], embedded: bool
    ) -> None:
        self._settings = settings
        self._state = state
        self._embedded = embedded
        self._own = OwnCluster(settings, state.path / "cluster", supervisors) if supervisors else None
        self._stopping = asyncio.Event()
        self._hurried = asyncio.Event()

    def run(self, listener: socket.socket, announce: Callable[[str, str | None], None]) -> None:
        sys.setswitchinterval(0.001)  # The loop waits this long for a busy thread after each system call.
        tuning.configure_dask()
        logs.configure(self._settings.log_level)
        # Not asyncio.run, which at the end would wait for every one of Dask's tasks and threads.
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        loop.set_default_executor(ThreadPoolExecutor(64, thread_name_prefix="treefold"))
        loop.run_until_complete(self._serve(listener, announce))

    async def _serve(self, listener: socket.socket, announce: Callable[[str, str | None], None]) -> None:
        self._watch_for_the_end()
        callers, generated_token = self._callers()
        service = await self._service()
        await service.start()
        if self._own:
            self._own.start_workers()
        server = _Server(
            uvicorn.Config(
                create_app(service, callers),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=5,
            )
        )
        serving = asyncio.create_task(server.serve([listener]))
        url = _url(listener)
        log.info("The service has started.", extra={"url": url})
        announce(url, generated_token)

        await self._stopping.wait()
        if not self._hurried.is_set():
            log.info("Draining.", extra={"unfinished": len(service.tracker.live())})
            waits = [asyncio.create_task(service.drain()), asyncio.create_task(self._hurried.wait())]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        await service.stop()
        if not self._embedded:  # Its only caller has gone.
            server.should_exit = True
            await serving
        log.info("The service has stopped.", extra={"unfinished": len(service.tracker.live())})
        logging.disable()  # Dask would complain of each connection that closes from here on.
        if self._own:
            self._own.stop()
        await service.tidy_up(forget_jobs=self._state.temporary)

    async def _service(self) -> Service:
        settings = self._settings
        if self._own:
            address, tls_dir = await self._own.start_scheduler(), self._own.tls_dir
            plan_settings = settings.plan_settings(settings.worker_memory, self._own.threads)
            return Service(settings, self._state, address, tls_dir, plan_settings, self._embedded)
        assert settings.scheduler
        address = tuning.scheduler_address(settings.scheduler, settings.tls_dir)
        if not address.startswith("tls://"):
            log.warning(f"The cluster at {address} has no TLS: whoever reaches its ports can run any code.")
        plan_settings = settings.plan_settings(settings.worker_memory, settings.threads or 1)
        return Service(settings, self._state, address, settings.tls_dir, plan_settings, self._embedded)

    def _callers(self) -> tuple[Callers, str | None]:
        settings = self._settings
        if settings.no_auth:
            return Callers(None), None
        if settings.token_file:
            return Callers(read_token_file(settings.token_file)), None
        if settings.token:
            return Callers({settings.token.get_secret_value().strip(): DEFAULT_CALLER}), None
        token = self._state.token()
        return Callers({token: DEFAULT_CALLER}), token

    def _watch_for_the_end(self) -> None:
        """SIGTERM drains. A second one, Ctrl-C, or the end of an embedded service's input does not."""
        loop = asyncio.get_running_loop()

        def stop(at_once: bool) -> None:
            if at_once or self._stopping.is_set():
                self._hurried.set()
            self._stopping.set()

        def follow_parent() -> None:
            while os.read(0, 1024):
                pass
            loop.call_soon_threadsafe(stop, True)

        loop.add_signal_handler(signal.SIGTERM, stop, self._embedded)
        loop.add_signal_handler(signal.SIGINT, stop, True)
        if self._embedded:
            threading.Thread(target=follow_parent, daemon=True).start()


class _Server(uvicorn.Server):
    """Leaves the signals to us: the API must go on answering while jobs drain."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
