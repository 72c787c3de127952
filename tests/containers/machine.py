"""A machine for container engines, made of namespaces. No route leads out, and its processes end with it."""

import os
import subprocess
from pathlib import Path
from typing import Any

from tests.deploy.network import Namespace
from tests.deploy.tools import bare_environment, run

ADDRESS = "192.0.2.1"


class Machine(Namespace):
    """Its /var/lib, its /var/log and its programs' logs are in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.env = bare_environment() | {"HOME": str(folder)}
        self._processes: list[subprocess.Popen] = []
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        self.shell(f"""
            ip link set lo up
            ip address add {ADDRESS}/32 dev lo
            mount --bind {folder}/resolv.conf /etc/resolv.conf
            mount -t tmpfs none /run
            mount -t tmpfs none /dev/shm
            for path in /var/lib /var/log; do mkdir -p {folder}$path; mount --bind {folder}$path $path; done
            # These settings belong to the real machine too.
            for path in /proc/sys/kernel /proc/sys/vm; do mount --bind -o ro $path $path; done
        """)

    def run(self, *command: Any, cwd: Path | None = None, **options: Any) -> str:
        return run(*self._inside(cwd), *command, env=self.env, **options)

    def succeeds(self, *command: str) -> bool:
        return not subprocess.run([*self._inside(), *command], env=self.env, capture_output=True).returncode

    def start(self, name: str, *command: Any) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            words = [*self._inside(), *map(str, command)]
            process = subprocess.Popen(words, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._processes.append(process)

    def has(self, path: str) -> bool:
        return os.path.exists(f"/proc/{self.pid}/root{path}")

    def close(self) -> None:
        super().close()
        for process in self._processes:
            process.wait(60)

    def _inside(self, cwd: Path | None = None) -> list[str]:
        return [*self._enter, "env", f"--chdir={cwd or self.folder}"]
