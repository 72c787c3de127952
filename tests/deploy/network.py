"""Hosts on a network of their own, made of Linux namespaces. No route leads out of it.

The namespaces have no names: each lives as long as its processes, which end when the test's process does.
"""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import pytest

from tests.deploy.tools import bare_environment, program, run, unavailable


class Namespace:
    def __init__(self) -> None:
        # The holder is the first process of a PID namespace, whose end is the end of all the others.
        # The `exit` keeps it a shell, which reaps orphans.
        hold = ["sh", "-c", "echo; cat; exit"]
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", *hold],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline()
        self.pid = self._holder.pid
        self._enter = ["nsenter", f"--target={self.pid}", "--net", "--mount"]
        self._enter.append(f"--pid=/proc/{self.pid}/ns/pid_for_children")

    def shell(self, script: str) -> str:
        return run(*self._enter, "sh", "-ec", script)

    @contextlib.contextmanager
    def visited(self) -> Iterator[None]:
        """Meanwhile the sockets of this thread, and of threads that it starts, are this namespace's."""
        with open("/proc/thread-self/ns/net") as before, open(f"/proc/{self.pid}/ns/net") as here:
            _join(here.fileno())
            try:
                yield
            finally:
                _join(before.fileno())

    def close(self) -> None:
        self._holder.communicate(timeout=60)


class Host(Namespace):
    """It has an address, and its own empty disk at `home`."""

    def __init__(self, address: str, home: Path, log: Path) -> None:
        super().__init__()
        self.address, self.home, self.log = address, home, log
        self._processes: list[subprocess.Popen] = []
        run(*self._enter, "mount", "-t", "tmpfs", "home", home)

    def start(self, *command: Any, env: dict[str, str]) -> None:
        own = {"HOME": str(self.home), "TMPDIR": str(self.home)}
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [*self._enter, "env", f"--chdir={self.home}", *map(str, command)],
                env=bare_environment() | own | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)

    def close(self) -> None:
        super().close()
        for process in self._processes:
            process.wait(60)


class Network:
    def __init__(self, folder: Path) -> None:
        if os.geteuid() != 0:
            pytest.skip("network namespaces need root")
        for name in ("ip", "tc", "unshare", "nsenter"):
            program(name)
        trial = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, text=True)
        if trial.returncode:
            unavailable(f"this machine does not allow namespaces: {trial.stderr}")
        self.hosts: dict[str, Host] = {}
        self._folder = folder
        (folder / "home").mkdir()
        self._switch = Namespace()

    def add(self, name: str) -> Host:
        address = f"192.0.2.{len(self.hosts) + 1}"
        host = self.hosts[name] = Host(address, self._folder / "home", self._folder / f"{name}.log")
        cable = ["link", "add", name, "netns", self._switch.pid, "type", "veth"]
        run("ip", *cable, "peer", "name", "eth0", "netns", host.pid)
        self._switch.shell(f"ip link set {name} master switch up")
        host.shell(f"ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up")
        return host

    def cut_off(self, name: str) -> None:
        """Its packets vanish, and nobody is told."""
        self._switch.shell(f"ip link set {name} nomaster")

    def reconnect(self, name: str) -> None:
        self._switch.shell(f"ip link set {name} master switch")

    def throttle(self, name: str, rate: str) -> None:
        """Limit what the host receives."""
        self._switch.shell(f"tc qdisc add dev {name} root tbf rate {rate} burst 16k limit 1m")

    def unthrottle(self, name: str) -> None:
        self._switch.shell(f"tc qdisc del dev {name} root")

    def __enter__(self) -> Self:
        self._switch.shell("ip link add switch type bridge; ip link set switch up")
        return self

    def __exit__(self, *_: object) -> None:
        for namespace in (*self.hosts.values(), self._switch):
            namespace.close()


def _join(namespace: int) -> None:
    """os.setns, which Python 3.11 lacks."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), "setns failed")
