"""Asking a role whether it is alive, for containers' health checks."""

import asyncio
import os
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from treefold_engine.errors import TreefoldError

HEALTH_SECONDS = 5


def check_health(address: str, tls_dir: str | os.PathLike[str] | None = None) -> None:
    """Raise unless the service (at an http:// URL), scheduler or worker at `address` answers."""
    try:
        if address.startswith(("http://", "https://")):
            _ask_service(address)
        else:
            asyncio.run(_ask_dask(address, tls_dir))
    except TreefoldError:
        raise
    except Exception as error:
        reason = str(error) or type(error).__name__
        raise TreefoldError("unavailable", f"{address} is not healthy: {reason}") from None


def _ask_service(address: str) -> None:
    url = urlsplit(address if address.endswith("/readyz") else f"{address.rstrip('/')}/healthz")
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    with closing(connect(url.netloc, timeout=HEALTH_SECONDS)) as connection:
        connection.request("GET", url.path)
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"it answers {response.status} {response.reason}")


async def _ask_dask(address: str, tls_dir: str | os.PathLike[str] | None) -> None:
    """Dask is imported only here: that takes a second, and a probe runs often."""
    from distributed.core import rpc

    from treefold_service.cluster.tuning import scheduler_address, security
    from treefold_service.settings import RoleSettings, load_role

    certificates = load_role(RoleSettings, tls_dir=tls_dir).tls_dir
    address = scheduler_address(address, certificates)
    arguments = security(certificates).get_connection_args("client")
    async with asyncio.timeout(HEALTH_SECONDS), rpc(address, connection_args=arguments, timeout=2) as peer:
        await peer.identity()
