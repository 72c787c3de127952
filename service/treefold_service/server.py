"""Starts the service. Little is imported until the workers have been started, so that both import at once."""

import contextlib
import gc
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from treefold_engine.errors import invalid
from treefold_service import process_tuning
from treefold_service.cluster import machine
from treefold_service.cluster.supervisor import Supervisor
from treefold_service.settings import Settings, check_roots, is_loopback
from treefold_service.state import StateFolder
from treefold_workers import open_files

EVERY_ADDRESS = "*"
"""IPv4 and IPv6, or IPv4 alone on a machine that has no other."""


def serve(settings: Settings) -> None:
    """Run until SIGTERM, which drains, or Ctrl-C. A bad start raises TreefoldError."""

    def announce(url: str, token: str | None) -> None:
        lines = [f"Treefold is serving at {url}"]
        lines.append(f"Console: {url}/#token={quote(token)}" if token else f"Console: {url}/")
        lines += [f"Token: {token}"] if token else []
        print(*lines, sep="\n", flush=True)

    run(settings, settings.state, announce, embedded=False)


def run(
    settings: Settings, state_path: Path | None, announce: Callable[[str, str | None], None], embedded: bool
) -> None:
    """`announce` gets the URL, and the token if the service generated it."""
    _check(settings)
    open_files.raise_limit()
    with contextlib.ExitStack() as stack:
        state = StateFolder(state_path)
        stack.callback(state.release)
        listener = stack.enter_context(_listen(settings.host, settings.port))
        supervisors = []
        for index in range(_own_workers(settings)):
            supervisors.append(Supervisor({"CUDA_VISIBLE_DEVICES": machine.gpu_name(index)}))
            stack.callback(supervisors[-1].stop)

        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread per core.
        gc.disable()  # Imports make many objects and no garbage.
        from treefold_service.lifecycle import Lifecycle

        process_tuning.after_imports()
        Lifecycle(settings, state, supervisors, embedded).run(listener, announce)
    sys.stdout.flush()


def _own_workers(settings: Settings) -> int:
    if settings.scheduler:
        return 0
    return settings.workers or machine.worker_count(settings.threads, settings.worker_memory)


def _check(settings: Settings) -> None:
    if settings.no_auth and not is_loopback(settings.host):
        raise invalid(
            f"--no-auth is accepted on loopback only, not on {settings.host}. Use tokens.", "no_auth"
        )
    if settings.no_auth and settings.token_file:
        raise invalid("--no-auth and --token-file contradict each other. Give one.", "no_auth")
    check_roots(settings)


def _listen(host: str, port: int) -> socket.socket:
    try:
        both = host == EVERY_ADDRESS and socket.has_dualstack_ipv6()
        address = "" if host == EVERY_ADDRESS else host.strip("[]")
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        listener = socket.create_server((address, port), family=family, backlog=2048, dualstack_ipv6=both)
    except OSError as error:
        reason = str(error.strerror or error).partition(" (")[0]
        raise invalid(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from None
    # Connections inherit it. Without it, a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
