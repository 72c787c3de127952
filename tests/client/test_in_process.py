"""A command with no URL runs its job in a fork of itself."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from tests.support.servers import eventually

# The fault strikes in the fork, since that is where the engine is first imported.
FAULTY = """
import os, signal, sys, threading
from treefold.cli import main

def hang(*_, **__):
    print("hanging", flush=True)
    threading.Event().wait()

def crash(*_, **__):
    os.kill(os.getpid(), signal.SIGSEGV)

def install():
    from treefold_workers import tasks
    tasks.prepare = globals()[fault]

fault = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
os.register_at_fork(after_in_child=install)
main()
"""
SUM = "reduce", "a.npy", "--op", "sum"


@pytest.fixture
def start(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6.0))
    (tmp_path / "scratch").mkdir()

    def start(*arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "TREEFOLD_URL"}
        env = inherited | {"TMPDIR": str(tmp_path / "scratch")} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, env=env, **pipes)

    yield start
    eventually(lambda: not list((tmp_path / "scratch").iterdir()))


def test_it_gives_the_services_bits_and_loads_no_server(start, client, tmp_path):
    values = np.random.default_rng(0).standard_normal((300, 50))
    np.save(tmp_path / "a.npy", values)
    command = "reduce", "a.npy", "--op", "std", "--axis", "0", "-o", "b.npy"
    _, imports = start("-X", "importtime", "-m", "treefold", *command).communicate(timeout=120)
    assert np.load(tmp_path / "b.npy").tobytes() == client.reduce(values, "std", axis=0)["std"].tobytes()
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"fastapi", "dask", "distributed", "cryptography", "xarray", "pandas"}


@pytest.mark.parametrize(("fault", "said"), [("crash", "crashed the library"), ("hang", "stood still")])
def test_a_reader_that_crashes_or_hangs_is_reported(start, fault, said):
    command = start("-c", FAULTY, fault, *SUM, TREEFOLD_OPEN_TIMEOUT="0.3")
    _, errors = command.communicate(timeout=120)
    assert command.returncode == 1
    assert errors.startswith("error (unreadable_source)") and said in errors


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_command_that_is_stopped_leaves_nothing(start, stop, status):
    command = start("-c", FAULTY, "hang", *SUM)
    assert command.stdout.readline() == "hanging\n"
    (fork,) = psutil.Process(command.pid).children()
    command.send_signal(stop)
    assert command.communicate(timeout=120) == ("", "")
    assert command.returncode == status
    eventually(lambda: not fork.is_running() or fork.status() == psutil.STATUS_ZOMBIE)
