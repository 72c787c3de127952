"""The processes of a deployment. The service reads the TREEFOLD_* variable of any flag that is not given."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from treefold.cli._command import repeated
from treefold.cli._options import Text, Texts, Threads, Workers, argument, option
from treefold.cli._printing import say
from treefold_engine.errors import brief, invalid

Host: TypeAlias = Annotated[Text, option("The address to listen on.", "--host", metavar="HOST")]
Port: TypeAlias = Annotated[int | None, option("The port to listen on.", metavar="N")]
TlsDir: TypeAlias = Annotated[Path | None, option("Certificates from `treefold certs`.", metavar="DIR")]
Memory: TypeAlias = Annotated[
    Text, option("Memory per worker: 8GiB.", "--worker-memory", "--memory", metavar="SIZE")
]


def serve(
    context: typer.Context,
    root: Annotated[
        Texts, option("A folder or URL prefix that jobs may read. Repeats.", metavar="DIR")
    ] = None,
    writable_root: Annotated[Texts, option("One that jobs may write under. Repeats.", metavar="DIR")] = None,
    state: Annotated[
        Text, option("Where jobs and the token are kept. Default: .treefold.", metavar="DIR")
    ] = None,
    host: Host = None,
    port: Port = None,
    workers: Workers = None,
    threads: Threads = None,
    worker_memory: Memory = None,
    scheduler: Annotated[Text, option("Join this Dask scheduler instead.", metavar="ADDRESS")] = None,
    storage: Annotated[Text, option("Uploads and results, shared with the workers.", metavar="URL")] = None,
    tls_dir: TlsDir = None,
    token_file: Annotated[Text, option("Lines of name:token.", metavar="FILE")] = None,
    no_auth: Annotated[bool, option("Ask for no token. On loopback only.", "--no-auth")] = False,
    device: Annotated[Text, option("For jobs that name none: cpu or gpu.", metavar="NAME")] = None,
    log_level: Annotated[Text, option("debug, info, warning or error.", metavar="LEVEL")] = None,
) -> None:
    """Run the service.

    Any other setting is a flag too, such as --max-queue 50, and each is a TREEFOLD_* variable.
    """
    from treefold_service import server
    from treefold_service.settings import load_settings

    flags = {
        name: list(value) if isinstance(value, tuple) else value for name, value in context.params.items()
    }
    for name, value in _other_settings(context.args):
        if flags.get(name):
            raise repeated(f"--{name.replace('_', '-')}")
        flags[name] = value
    server.serve(load_settings(**flags))


def _other_settings(words: list[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            raise invalid(f"Unexpected {brief(word)}. A folder to serve is given as --root DIR.")
        name, equals, value = word[2:].partition("=")
        yield name.replace("-", "_"), value if equals else next(remaining, "")


def scheduler(host: Host = None, port: Port = None, tls_dir: TlsDir = None) -> None:
    """Run a cluster's scheduler."""
    from treefold_service.cluster.roles import run_scheduler

    run_scheduler(host, port, tls_dir)


def worker(
    address: Annotated[Text, argument("The scheduler: tls://HOST:PORT.", "ADDRESS")] = None,
    host: Host = None,
    port: Port = None,
    tls_dir: TlsDir = None,
    threads: Threads = None,
    memory: Memory = None,
    gpu: Annotated[bool, option("Run jobs on this machine's GPUs.", "--gpu")] = False,
) -> None:
    """Run a worker."""
    from treefold_service.cluster.roles import run_worker

    run_worker(address, host, port, tls_dir, threads, memory, gpu)


def certs(directory: Annotated[Path, argument("Where to write them.", "DIR")]) -> None:
    """Make the certificates that a cluster's roles take with --tls-dir."""
    from treefold_service.cluster.certs import write_certificates

    write_certificates(directory)
    say(f"The certificates are in {directory}. Give it to every role as --tls-dir, and keep it private.")


def health(
    address: Annotated[str, argument("A service (http://) or a scheduler or worker (tls://).", "ADDRESS")],
    tls_dir: TlsDir = None,
) -> None:
    """Exit with 0 if a role answers. For containers' health checks."""
    from treefold_service.cluster.health import check_health

    check_health(address, tls_dir)
    say("ok")
