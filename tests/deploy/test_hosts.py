"""Service, scheduler, workers and an S3 server, each on its own host. They share only the certificates."""

import math
import socket
import ssl
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pytest
import zarr

import treefold
from tests.deploy.network import Network
from tests.deploy.tools import TREEFOLD, run
from tests.support.s3 import S3Server
from tests.support.servers import TOKEN, eventually

WORKERS = ("worker1", "worker2", "worker3")
SCHEDULER_PORT, WORKER_PORT = 8786, 8788
PLAN_SETTINGS = {"leaf_bytes": 128 * 1024, "task_memory": 256 * 2**20}
KAHAN = {
    "name": "kahan",
    "init": "s = 0; c = 0",
    "lift": "s = x; c = 0",
    "merge": "y = b.s - (a.c + b.c); s = a.s + y; c = (s - a.s) - y",
    "finish": "s - c",
}


@dataclass
class Site:
    network: Network
    tls: Path
    s3: S3Server
    bucket: str
    url: str = ""

    def start(self, name: str, *arguments: str) -> None:
        host = self.network.hosts.get(name) or self.network.add(name)
        env = self.s3.environment | {"TREEFOLD_TOKEN": TOKEN, "TREEFOLD_WORKER_TTL": "10"}
        host.start(TREEFOLD, *arguments, f"--tls-dir={self.tls}", env=env)

    def start_worker(self, name: str) -> None:
        self.start(name, "worker", self.scheduler, f"--port={WORKER_PORT}", "--threads=1")

    def address(self, name: str) -> str:
        return self.network.hosts[name].address

    @property
    def scheduler(self) -> str:
        return f"tls://{self.address('scheduler')}:{SCHEDULER_PORT}"

    def get(self, route: str) -> dict:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return httpx.get(self.url + route, headers=headers, timeout=60, trust_env=False, verify=False).json()

    def workers(self) -> dict[str, dict]:
        """The fit ones, by their host's name."""
        names = {f"tls://{host.address}:{WORKER_PORT}": name for name, host in self.network.hosts.items()}
        return {names[w["address"]]: w for w in self.get("/v1/workers")["workers"] if not w["problem"]}


@pytest.fixture(scope="module")
def site(tmp_path_factory) -> Iterator[Site]:
    """The tests run on a host of their own too."""
    folder = tmp_path_factory.mktemp("site")
    with Network(folder) as network, network.add("laptop").visited():
        store, scheduler, service = map(network.add, ("s3", "scheduler", "service"))
        s3 = S3Server(f"http://{store.address}:9000", process=None)
        store.start(sys.executable, "-m", "moto.server", "-H", store.address, "-p", 9000, env={})
        run(TREEFOLD, "certs", folder / "tls")
        site = Site(network, folder / "tls", s3, eventually(s3.new_bucket), f"http://{service.address}:8000")
        site.start("scheduler", "scheduler", f"--host={scheduler.address}")
        site.start(
            "service",
            *("serve", f"--host={service.address}", f"--scheduler={site.scheduler}"),
            *(f"--root={site.bucket}/data", f"--storage={site.bucket}/storage"),
            *(f"--{name}={value}" for name, value in PLAN_SETTINGS.items()),
        )
        for name in WORKERS:
            site.start_worker(name)
        eventually(lambda: len(site.workers()) == len(WORKERS), 180)
        yield site


@pytest.mark.slow
def test_the_hosts_share_no_disk_and_have_no_way_out(site):
    for name, host in site.network.hosts.items():
        assert (".treefold" in host.shell(f"ls -A {host.home}").split()) == (name == "service")
        assert [line.split()[0] for line in host.shell("ip route").splitlines()] == ["192.0.2.0/24"]


@pytest.mark.parametrize(("name", "port"), [("scheduler", SCHEDULER_PORT), ("worker1", WORKER_PORT)])
@pytest.mark.slow
def test_a_client_without_the_certificate_is_turned_away(site, name, port, tmp_path):
    def is_greeted(certificates: Path | None) -> bool:
        """Dask speaks first, to a peer that it accepts."""
        context = ssl.create_default_context(cafile=site.tls / "ca.crt")
        context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
        if certificates:
            context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
        with socket.create_connection((site.address(name), port), timeout=60) as connection:
            try:
                with context.wrap_socket(connection) as secured:
                    return bool(secured.recv(1))
            except (ssl.SSLError, ConnectionError):
                return False

    run(TREEFOLD, "certs", tmp_path / "another-cluster")
    assert is_greeted(site.tls)
    assert not is_greeted(None)
    assert not is_greeted(tmp_path / "another-cluster")


@pytest.mark.slow
def test_uploads_and_results_travel_by_s3_and_need_the_token(site):
    assert httpx.get(f"{site.url}/v1/jobs", trust_env=False).status_code == 401
    values = np.arange(6000).reshape(2, 3000)
    with treefold.Client(site.url, token=TOKEN) as client:
        np.testing.assert_array_equal(client.reduce(values, "sum", axis=0)["sum"], values.sum(axis=0))


@pytest.mark.slow
def test_a_job_gives_the_embedded_bits_while_one_worker_is_cut_off_and_another_joins(site, tmp_path):
    random = np.random.default_rng(7)
    values = random.normal(size=(2048 * 200, 8)) * 10.0 ** random.integers(-8, 9, size=(2048 * 200, 8))
    zarr.create_array(tmp_path / "values.zarr", data=values, chunks=(2048, 8), compressors=None)
    site.s3.upload(tmp_path / "values.zarr", f"{site.bucket}/data/values.zarr")
    # The last two depend on the order of merges, so they show that the tree has not changed.
    ops = ["sum", "mean", "argmax", "var", KAHAN]
    network, survivors = site.network, ("worker2", "worker3", "newcomer")

    with treefold.Client(site.url, token=TOKEN) as client:
        # At a leaf every two seconds for each worker, the job lasts until the brakes come off.
        network.add("newcomer")
        for name in ("worker1", *survivors):
            network.throttle(name, "500kbit")
        job = client.submit("values.zarr", ops, axis=0)
        eventually(lambda: site.get(f"/v1/jobs/{job.id}")["progress"]["done"] >= 6, 120)
        eventually(lambda: site.workers()["worker1"]["running"])

        network.cut_off("worker1")
        site.start_worker("newcomer")
        eventually(lambda: site.workers().get("newcomer", {}).get("running"), 120)
        assert site.get(f"/v1/jobs/{job.id}")["status"] == "running"
        for name in ("worker1", *survivors):
            network.unthrottle(name)
        eventually(lambda: site.get(f"/v1/jobs/{job.id}")["status"] != "running", 240)
        result = {name: np.array(output) for name, output in job.result().items()}
        plan = site.get(f"/v1/jobs/{job.id}")["plan"]
    assert set(site.workers()) == set(survivors)

    network.reconnect("worker1")
    with treefold.local(tmp_path, **PLAN_SETTINGS) as embedded:
        assert embedded.plan("values.zarr", ops, axis=0)["tasks"] == plan["tasks"] >= 200
        expected = embedded.reduce("values.zarr", ops, axis=0)
        assert {k: v.tobytes() for k, v in result.items()} == {k: v.tobytes() for k, v in expected.items()}
    assert result["sum"].tolist() == [math.fsum(column) for column in values.T]
    eventually(lambda: "worker1" in site.workers(), 120)
