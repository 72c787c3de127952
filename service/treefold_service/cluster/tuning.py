"""How Treefold's processes set up Dask, where its defaults do not suit a long-running service."""

import ssl
from pathlib import Path

import dask
from distributed import Security

from treefold_engine.errors import invalid
from treefold_service.cluster import certs

# Dask always starts an HTTP server that wants no credentials. Ours are bound here and serve nothing.
HTTP_ADDRESS = "127.0.0.1:0"

CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A scheduler that is never idle adds every task group to one remembered "computation".
    "distributed.diagnostics.computations.max-history": 0,
    "distributed.diagnostics.erred-tasks.max-history": 0,
    "distributed.diagnostics.nvml": False,
    "distributed.admin.log-length": 100,
    "distributed.admin.low-level-log-length": 100,
    "distributed.admin.system-monitor.log-length": 10,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.admin.tick.interval": "250ms",
    "distributed.scheduler.events-cleanup-delay": "10s",
    "distributed.scheduler.work-stealing-interval": "100ms",
    # The profiler takes the GIL a hundred times a second.
    "distributed.worker.profile.enabled": False,
    # A paused worker may never resume, and its jobs would wait for ever. One that outgrows its limit is
    # restarted instead.
    "distributed.worker.memory.pause": False,
    "distributed.comm.timeouts.connect": "10s",
}


def configure_dask() -> None:
    dask.config.set(CONFIG)


def security(tls_dir: Path | None) -> Security:
    """Mutual TLS from a folder of certificates; without one, whatever the site's Dask configuration says."""
    if tls_dir is None:
        return Security()
    certs.require_certificates(tls_dir)
    identity = {
        f"tls_{role}_{part}": str(tls_dir / name)
        for role in ("client", "scheduler", "worker")
        for part, name in (("cert", certs.CERTIFICATE), ("key", certs.KEY))
    }
    result = Security(require_encryption=True, tls_ca_file=str(tls_dir / certs.AUTHORITY), **identity)
    try:
        result.get_connection_args("client")
    except ssl.SSLError as error:
        raise invalid(
            f"The certificates in {tls_dir} cannot be used ({error}). Make new ones with `treefold certs`."
        ) from None
    return result


def bracketed(host: str) -> str:
    """Dask would read the end of a bare IPv6 address as a port."""
    return f"[{host}]" if host.count(":") > 1 and "//" not in host and not host.startswith("[") else host


def scheduler_address(address: str, tls_dir: Path | None) -> str:
    """`host:port` takes its protocol from the certificates."""
    if "://" not in address:
        address = f"{'tls' if tls_dir else 'tcp'}://{address}"
    if tls_dir and not address.startswith("tls://"):
        raise invalid(f"The scheduler's address {address} must start with tls:// when --tls-dir is given.")
    if not address.rpartition(":")[2].isdigit():
        raise invalid(f"The scheduler's address {address} needs a port, as in tls://scheduler:8786.")
    return address
