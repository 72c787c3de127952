"""Runs containers' own commands and variables as plain processes, where there is no container engine.

Three things are translated: a mount becomes a folder, a port a free one, and a host loopback. A path outside
the mounts, or a host that the deployment does not provide, is an error here as it would be there.
"""

import re
import socket
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tests.deploy import dockerfile
from tests.deploy.tools import bare_environment
from tests.support.servers import HOST, eventually, free_port

_ADDRESS = re.compile(r"(?<=://)([\w$.\[\]-]+):(\d+)")
_PATH = re.compile(r"(^|=)(/.*)")


@dataclass(frozen=True)
class Container:
    name: str
    arguments: list[str]
    env: dict[str, str]
    mounts: dict[str, Path]
    check: list[str] | None = None


class Engine:
    def __init__(self, folder: Path, names: dict[str, tuple[str, int]]) -> None:
        """`names` leads from a `host:port` on the containers' network to a container and its port."""
        self._folder = folder
        self._names = names
        self._image = dockerfile.stages()[-1]
        self._ports: dict[tuple[str, int], int] = defaultdict(free_port)
        self._processes: dict[str, subprocess.Popen] = {}

    def start(self, container: Container) -> None:
        command = [*self._image.entrypoint, *container.arguments]
        with (self._folder / f"{container.name}.log").open("ab") as log:
            self._processes[container.name] = self._spawn(container, command, log)

    def is_healthy(self, container: Container) -> bool:
        assert container.check
        return self._spawn(container, container.check, subprocess.DEVNULL).wait(60) == 0

    def wait_until_healthy(self, container: Container) -> None:
        port = self._ports[container.name, int(_ADDRESS.search(container.check[-1])[2])]

        def healthy() -> bool:
            assert self._processes[container.name].poll() is None, self.log(container.name)
            with socket.socket() as knock:  # Much cheaper than a check that fails.
                listening = knock.connect_ex((HOST, port)) == 0
            return listening and self.is_healthy(container)

        eventually(healthy, 120)

    def stop(self, name: str) -> int:
        self._processes[name].terminate()
        return self.wait(name)

    def wait(self, name: str) -> int:
        return self._processes[name].wait(60)

    def url(self, name: str, port: int) -> str:
        return f"http://{HOST}:{self._ports[name, port]}"

    def log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text()

    def _spawn(self, container: Container, command: list[str], output) -> subprocess.Popen:
        scratch = self._path(container, "/tmp", must=False)
        # The image's other variables name paths that only some roles mount.
        env = {name: self._path(container, value, must=False) for name, value in self._image.env.items()}
        env |= {name: self._translate(container, value) for name, value in container.env.items()}
        env |= bare_environment() | {"TMPDIR": scratch, "HOSTNAME": HOST, "TREEFOLD_HOST": HOST}
        words = re.sub(r"--port\0", "--port=", "\0".join(command)).split("\0")
        return subprocess.Popen(
            [self._translate(container, word) for word in words],
            env=env,
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def _translate(self, container: Container, text: str) -> str:
        def address(match: re.Match) -> str:
            own = match[1] == HOST or "$" in match[1]
            port = self._ports[(container.name, int(match[2])) if own else self._names[match[0]]]
            return f"{match[1] if own else HOST}:{port}"

        if text.startswith("--port="):
            return f"--port={self._ports[container.name, int(text.removeprefix('--port='))]}"
        text = _ADDRESS.sub(address, text).replace("0.0.0.0", HOST).replace("--host=*", f"--host={HOST}")
        return _PATH.sub(lambda match: match[1] + self._path(container, match[2]), text)

    @staticmethod
    def _path(container: Container, path: str, must: bool = True) -> str:
        for target, folder in container.mounts.items():
            if Path(path).is_relative_to(target):
                folder.mkdir(parents=True, exist_ok=True)
                return str(folder / Path(path).relative_to(target))
        assert not must, f"{container.name} uses {path}, where it has no mount"
        return "/dev/null/read-only" if path.startswith("/") else path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()
