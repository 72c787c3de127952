"""What differs on macOS, as far as Linux can stand in for it."""

import fcntl
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress

import llvmlite.binding as llvm
import numpy as np
import pytest
import zarr

from tests.support.direct import run
from treefold_service.cluster.remote import run_isolated
from treefold_workers.compute.compiler import targets
from treefold_workers.compute.devices import cpu
from treefold_workers.storage import Access, local, locate

WITHIN_256_FILES = """
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (256, int(sys.argv[1])))
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.storage import locate
for url in sys.argv[2:]:
    read = lambda _: side_by_side(lambda _: locate(url).read(), range(40), True)
    assert side_by_side(read, range(3), True) == [[b"content"] * 40] * 3
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""


@pytest.mark.parametrize(("hard_limit", "at_once"), [(256, 64), (1000, 1)])
def test_several_hosts_within_256_open_files(tmp_path, serve, monkeypatch, hard_limit, at_once):
    def in_a_crowd():
        crowd = threading.Barrier(at_once, timeout=60)

        def wait(_):
            with suppress(threading.BrokenBarrierError):
                crowd.wait()
                crowd.abort()

        return wait

    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_bytes(b"content")
    urls = [f"{serve(in_a_crowd()).url}/in/a" for _ in range(4 if at_once > 1 else 0)]
    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(in_a_crowd()).url)
    command = [sys.executable, "-c", WITHIN_256_FILES, str(hard_limit), *urls, "s3://in/a"]
    assert int(subprocess.check_output(command)) == hard_limit


def test_a_throw_away_process_is_kept_to_its_memory_without_the_system():
    hog = "import time; held = b'x' * 200_000_000; time.sleep(60)"
    with pytest.raises(MemoryError):
        run_isolated(60, 100_000_000, exec, hog, {})
    assert run_isolated(60, 100_000_000, abs, -1) == 1


def test_the_roots_hold_without_proc(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_HAS_PROC", False)
    (tmp_path / "root").mkdir()
    for name in ("root/inside", "outside"):
        (tmp_path / name).write_bytes(b"content")
    (tmp_path / "root/link").symlink_to(tmp_path / "outside")
    root = Access((str(tmp_path / "root"),)).readable(".", "source")
    assert root.child("inside").read() == b"content"
    with pytest.raises(Exception, match="outside the roots"):
        root.child("link").read()


def test_a_durable_write_empties_the_drives_cache(tmp_path, monkeypatch):
    flushes = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: flushes.append((command, os.listdir(tmp_path))))
    locate(tmp_path / "a").write(b"content", durable=True)
    assert flushes == [(51, ["a"])]


def test_a_command_starts_afresh_after_its_fork(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(100))
    start = "import sys, treefold.cli._guard; sys.platform = 'darwin'; treefold.cli.main()"
    assert b"4950" in subprocess.check_output(
        [sys.executable, "-c", start, "reduce", tmp_path / "a.npy", "--op=sum"]
    )


def test_kernels_compile_for_apples_processors_and_call_nothing(tmp_path, monkeypatch):
    def unknown():
        raise RuntimeError("failed to get host cpu features.")

    with monkeypatch.context() as mac:
        mac.setattr(llvm, "get_host_cpu_features", unknown)
        mac.setattr(llvm, "get_host_cpu_name", lambda: "apple-m1")
        mac.setattr(llvm, "get_process_triple", lambda: "arm64-apple-darwin23.0.0")
        apple = targets.host.__wrapped__()
    compile_here, listings = cpu.cpu_kernel, []

    def compile_for_both(loop, variant, target):
        width = targets.vector_width(loop, variant, apple)
        listings.append(targets.listing(targets.cpu_function("kernel", loop, variant, width), apple, True))
        return compile_here(loop, variant, target)

    monkeypatch.setattr(cpu, "cpu_kernel", compile_for_both)
    zarr.create_array(tmp_path / "a", data=np.ones((40, 40), "f4"))
    assert run({"source": "a", "op": "var"}, tmp_path).only == 0
    assert listings
    assert all("_kernel:" in code and not re.search(r"\tbl?r?\t_", code) for code in listings)
