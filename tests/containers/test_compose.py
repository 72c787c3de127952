"""docker-compose.yml, from the manual's commands to `down`. The tests share one cluster, in this order."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pytest
import zarr

import treefold
from tests.containers.analysis import check_anomalies
from tests.containers.machine import Machine
from tests.containers.podman import health_checks
from tests.support.docs import examples
from tests.support.servers import eventually

URL = "http://127.0.0.1:8000"
LEAF_BYTES = 4096


@dataclass
class Project:
    machine: Machine
    folder: Path
    token: str = ""

    def compose(self, *words: str) -> str:
        return self.machine.run("docker-compose", *words, cwd=self.folder)

    def containers(self, role: str) -> list[dict]:
        return json.loads(self.machine.run("podman", "inspect", *self.compose("ps", "-aq", role).split()))

    def client(self) -> treefold.Client:
        return treefold.Client(URL, token=self.token)

    def get(self, route: str) -> dict:
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.get(URL + route, headers=headers, timeout=60, trust_env=False, verify=False).json()

    def workers(self) -> list[dict]:
        return [worker for worker in self.get("/v1/workers")["workers"] if not worker["problem"]]


@pytest.fixture(scope="module")
def project(machine, clone, image) -> Iterator[Project]:
    """`image` has filled the cache that Compose builds from."""
    project = Project(machine, clone)
    (clone / ".env").write_text(f"TREEFOLD_WORKER_MEMORY=3GiB\nTREEFOLD_LEAF_BYTES={LEAF_BYTES}\n")
    start = next(each for each in examples("docs/deployment.md", "sh") if each.heading == "Docker Compose")
    machine.run(
        "podman",
        "rmi",
        "--force",
        "--no-prune",
        *(f"treefold-{role}" for role in ("certs", "scheduler", "service", "worker")),
    )
    try:
        with health_checks(machine):
            output = machine.run(
                "bash", "-ec", f'docker() {{ docker-compose "${{@:2}}"; }}\n{start.code}', cwd=clone
            )
            assert "499999.5" in output
            project.token = re.search(r"Token: (\w+)", output)[1]
            yield project
    finally:
        print(project.compose("logs", "--tail=30"))
        project.compose("down", "--volumes", "--timeout=0")


def test_an_analysis_an_upload_and_the_console(project):
    assert httpx.get(f"{URL}/v1/jobs", trust_env=False).status_code == 401
    assert "<title>Treefold" in httpx.get(URL, trust_env=False, follow_redirects=True).text
    with project.client() as client:
        check_anomalies(client, project.folder / "data")
        assert client.reduce(np.arange(5000), "max")["max"] == 4999


@pytest.mark.parametrize("role", ["service", "scheduler", "worker"])
def test_a_role_has_no_privileges_and_writes_only_to_its_volumes(project, role):
    status, mounts = project.compose(
        "exec", "-T", role, "sh", "-c", "cat /proc/1/status; echo; cat /proc/mounts"
    ).split("\n\n")
    fields = {name: values for name, *values in map(str.split, status.splitlines())}
    assert set(fields["Uid:"] + fields["Gid:"]) == {"10001"}
    assert int(fields["CapBnd:"][0], 16) == 0 and fields["NoNewPrivs:"] == ["1"]
    modes = {path: options[:2] for _, path, _, options, *_ in map(str.split, mounts.splitlines())}
    assert modes["/"] == modes["/etc/treefold/tls"] == modes.get("/data", "ro") == "ro"
    assert modes["/tmp"] == "rw"


def test_the_kernel_and_dask_have_the_same_memory_limit(project):
    either_version = "cat /sys/fs/cgroup/memory.max || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"
    assert int(project.compose("exec", "-T", "worker", "sh", "-c", either_version)) == 3 * 2**30
    assert [worker["memory_limit"] for worker in project.workers()] == [3 * 2**30] * 2


def test_a_job_outlives_a_killed_worker_which_comes_back(project):
    project.compose("up", "-d", "--wait", "--scale", "worker=3")
    eventually(lambda: len(project.workers()) == 3)
    # Many small tasks, so that the job lasts for seconds.
    random = np.random.default_rng(7)
    values = random.normal(size=1500 * LEAF_BYTES // 8)
    values *= 10.0 ** random.integers(-8, 9, size=values.shape)
    zarr.create_array(project.folder / "data/long.zarr", data=values, chunks=(LEAF_BYTES // 8,))
    victim = project.containers("worker")[0]

    with project.client() as client:
        job = client.submit("long.zarr", "sum")
        eventually(lambda: project.get(f"/v1/jobs/{job.id}")["progress"]["done"] >= 50)
        # Not `compose kill`: an engine does not restart what it was told to stop.
        project.machine.shell(f"kill -9 {victim['State']['Pid']}")
        assert project.get(f"/v1/jobs/{job.id}")["status"] == "running"
        assert job.result()["sum"] == math.fsum(values)
    eventually(lambda: sum(each["RestartCount"] for each in project.containers("worker")) == 1)
    eventually(lambda: len(project.workers()) == 3)


def test_down_and_up_keep_the_jobs_the_token_and_the_certificates(project):
    read_key = ("exec", "-T", "scheduler", "cat", "/etc/treefold/tls/tls.key")
    key = project.compose(*read_key)
    with project.client() as client:
        job = client.submit(np.arange(5000), "sum")
        job.result()

    project.compose("stop")
    for role in ("service", "scheduler", "worker"):
        assert {each["State"]["ExitCode"] for each in project.containers(role)} == {0}, role
    project.compose("down")
    project.compose("up", "-d", "--wait", "--scale", "worker=1")

    assert project.compose(*read_key) == key
    with project.client() as client:
        assert client.job(job.id).result()["sum"] == sum(range(5000))
        assert client.reduce("first.npy", "max")["max"] == 999_999
