"""Podman, set up so that the real Dockerfile and docker-compose.yml work without a registry or an index."""

import contextlib
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from tests.containers.machine import ADDRESS, Machine
from tests.deploy.tools import REPOSITORY
from tests.support.servers import eventually

# .ci/install-container-tools fills it. Images stay there too, so a second run builds only what has changed.
CACHE = Path(sys.prefix) / "containers"
BASE = re.search(r"^ARG BASE=(.*)", (REPOSITORY / "deploy/Dockerfile").read_text(), re.M)[1]
SOCKET = "/run/podman.sock"
WHEELS_PORT = 8080


def start_podman(machine: Machine) -> None:
    machine.env |= {
        "CONTAINERS_CONF": str(Path(__file__).with_name("containers.conf")),
        "DOCKER_HOST": f"unix://{SOCKET}",
        "DOCKER_BUILDKIT": "0",
        "BUILDAH_FORMAT": "docker",  # As Compose asks for, so that it finds the layers of `podman build`.
    }
    machine.shell(
        f"mkdir -p {CACHE}/store /var/lib/containers; mount --bind {CACHE}/store /var/lib/containers"
    )
    remove_containers(machine)  # An interrupted run leaves some.
    if BASE not in machine.run("podman", "images", "--format={{.Repository}}:{{.Tag}}").split():
        variables = [
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin",
            "PIP_NO_INDEX=1",
            f"PIP_TRUSTED_HOST={ADDRESS}",
        ]
        variables.append(f"PIP_FIND_LINKS=http://{ADDRESS}:{WHEELS_PORT}/")
        machine.run(
            "podman", "import", *(f"--change=ENV {each}" for each in variables), CACHE / "base.tar", BASE
        )
    machine.start(
        "wheels", sys.executable, "-m", "http.server", "-b", ADDRESS, "-d", CACHE / "wheels", WHEELS_PORT
    )
    machine.start("podman", "podman", "system", "service", "--time=0", machine.env["DOCKER_HOST"])
    eventually(lambda: machine.has(SOCKET))


def remove_containers(machine: Machine) -> None:
    machine.run("podman", "rm", "--all", "--force", "--time=0")
    machine.run("podman", "volume", "prune", "--force")


@contextlib.contextmanager
def health_checks(machine: Machine) -> Iterator[None]:
    """Runs the checks of containers that are starting. Podman leaves that to systemd's timers."""
    done = threading.Event()
    check = (
        "podman ps -q --filter status=running --filter health=starting | xargs -rn1 podman healthcheck run"
    )

    def keep_checking() -> None:
        while not done.wait(2):
            machine.run("sh", "-c", f"{check} || true")

    thread = threading.Thread(target=keep_checking)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
