"""The three roles as processes of their own, and what a long-running service must guard against in Dask."""

import asyncio
import contextlib
import os
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import numpy as np
import psutil
import pytest
import zarr
from distributed import Client
from distributed.core import rpc

from tests.service.rig import SMALL, faulty, refusal, values
from tests.support.servers import (
    HOST,
    Process,
    SchedulerProcess,
    ServiceProcess,
    WorkerProcess,
    eventually,
    free_port,
)
from treefold_engine import __version__
from treefold_engine.errors import TreefoldError
from treefold_service.cluster import certs, roles
from treefold_service.cluster.fitness import Expectations
from treefold_service.cluster.health import check_health
from treefold_service.cluster.tuning import security


@dataclass
class Cluster:
    scheduler: SchedulerProcess
    worker: WorkerProcess
    service: ServiceProcess


@pytest.fixture(scope="module")
def cluster(rig, tls_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    joined = {"tls_dir": tls_dir, "storage": folder / "storage"}
    with (
        SchedulerProcess(folder, tls_dir) as scheduler,
        WorkerProcess(folder / "worker.log", scheduler.address, tls_dir, rig.env, threads=2) as worker,
        ServiceProcess(folder, scheduler=scheduler.address, **joined, **rig.settings) as service,
    ):
        yield Cluster(scheduler, worker, service.ready())


@pytest.fixture
def scheduler_says(cluster, tls_dir):
    """Evaluates an expression of `s`, the scheduler, in its process."""
    with Client(cluster.scheduler.address, security=security(tls_dir), set_as_default=False) as client:
        yield lambda text: client.run_on_scheduler(lambda dask_scheduler: eval(text, {"s": dask_scheduler}))


def ports_of(*processes: Process) -> list:
    family = [p for process in processes for p in (psutil.Process(process.process.pid), *process.children())]
    return [c.laddr for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]


def test_certificates_are_written_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(certs.write_certificates, [tmp_path / "tls"] * 4))
    first = {path: path.read_bytes() for path in (tmp_path / "tls").iterdir()}
    certs.write_certificates(tmp_path / "tls")
    assert {path: path.read_bytes() for path in (tmp_path / "tls").iterdir()} == first
    assert (tmp_path / "tls" / "tls.key").stat().st_mode & 0o077 == 0
    assert security(tmp_path / "tls").require_encryption
    (tmp_path / "tls" / "ca.crt").unlink()
    with pytest.raises(TreefoldError, match=r"ca\.crt"):
        certs.write_certificates(tmp_path / "tls")


def test_the_roles_refuse_to_start_without_certificates():
    for start in (roles.run_scheduler, lambda: roles.run_worker(f"tls://{HOST}:{free_port()}")):
        with pytest.raises(TreefoldError, match="treefold certs"):
            start()


def test_a_gpu_worker_refuses_to_start_without_a_gpu(tls_dir):
    from treefold_workers.compute.devices import gpu_problem

    if gpu_problem() is None:
        pytest.skip("this machine has a GPU")
    with pytest.raises(TreefoldError, match="cannot use a GPU"):
        roles.run_worker(f"tls://{HOST}:{free_port()}", tls_dir=tls_dir, gpu=True)


def test_each_role_can_be_health_checked(cluster, tls_dir):
    for address in (cluster.service.url, cluster.scheduler.address, cluster.service.workers()[0]["address"]):
        check_health(address, tls_dir)
    with pytest.raises(TreefoldError, match="not healthy"):
        check_health(f"http://{HOST}:{free_port()}")


def test_no_dask_port_accepts_a_peer_without_our_certificate(cluster, team, tls_dir, tmp_path):
    async def identify(address, context):
        async with rpc(address, connection_args={"ssl_context": context}, timeout=0.2) as peer:
            return await peer.identity()

    certs.write_certificates(tmp_path)
    anonymous, foreign = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
    foreign.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    for context in (anonymous, foreign):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    embedded_worker = team.ready().workers()[0]["address"]
    for address in (cluster.scheduler.address, cluster.service.workers()[0]["address"], embedded_worker):
        for peer in ((address, anonymous), (address, foreign), (address.replace("tls:", "tcp:"), None)):
            with pytest.raises(OSError):
                asyncio.run(identify(*peer))


def test_every_port_is_on_loopback_and_dask_s_http_serves_nothing(cluster, team):
    ports = ports_of(cluster.scheduler, cluster.worker, team.ready())
    assert {ip for ip, _ in ports} == {HOST}
    answers = []
    for ip, port in ports:
        for path in ("/info/main/logs.html", "/json/identity.json", "/metrics", "/health"):
            try:
                if port != team.port:
                    answers.append(httpx.get(f"http://{ip}:{port}{path}", trust_env=False, verify=False))
            except httpx.TransportError:
                break  # A TLS port.
    assert {answer.status_code for answer in answers} == {404}


def test_the_scheduler_holds_a_slice_of_a_job_and_the_prepared_job_once(cluster, rig, scheduler_says):
    gate = rig.gate()
    job = cluster.service.submit(source="large.zarr", op=gate.op)
    gate.reached(2)
    prefixes = scheduler_says("[task.prefix.name for task in s.tasks.values()]")
    assert prefixes.count("prepared") == 1
    assert len(prefixes) <= 17 < job["plan"]["tasks"]
    assert scheduler_says("all(task.run_spec is not None for task in s.tasks.values())")  # None is scattered.
    gate.open()
    assert values(cluster.service.job(job, 60)) == [rig.large_sum]


def test_the_scheduler_remembers_nothing_of_finished_jobs(cluster, rig, scheduler_says):
    gate = rig.gate()
    never_idle = cluster.service.submit(source=SMALL, op=gate.op)
    for _ in range(20):
        assert values(cluster.service.submit(60, source=SMALL, op="sum")) == [10]
    assert scheduler_says("len(s.computations)") == 0
    assert "spans" not in scheduler_says("list(s.extensions)")
    gate.open()
    cluster.service.job(never_idle, 60)
    eventually(lambda: scheduler_says("len(s.tasks) + len(s.task_groups)") == 0)
    assert all(prefix.isalpha() and len(prefix) < 10 for prefix in scheduler_says("list(s.task_prefixes)"))


def test_dask_sees_the_size_of_states(cluster, rig, scheduler_says):
    """Spilling goes by these sizes."""
    zarr.create_array(rig.root / "wide.zarr", data=np.ones((8192, 128)), chunks=(64, 128))
    job = cluster.service.submit(source="wide.zarr", op=faulty("slow"), axis=0)
    sizes = "[task.nbytes for task in s.tasks.values() if task.prefix.name == 'bundle' and task.who_has]"
    assert min(eventually(lambda: scheduler_says(sizes))) >= 128 * 8 * 2
    cluster.service.http.delete(f"/v1/jobs/{job['id']}")


def test_jobs_and_workers_outlive_kill_9_of_the_scheduler(cluster, rig):
    service, gate = cluster.service, rig.gate()
    calm = service.submit(60, source="large.zarr", op=["sum", "var"])
    job = service.submit(source="large.zarr", op=[gate.op, "var"])
    gate.reached()
    cluster.scheduler.kill()
    eventually(lambda: service.http.get("/readyz").status_code == 503)
    assert service.job(job)["status"] == "running"
    gate.open()
    cluster.scheduler.start()
    assert values(service.job(job, 80)) == values(calm)
    eventually(lambda: len(list((service.state.parent / "storage").glob(f"results/{job['id']}*"))) == 1)


def test_leaves_spread_over_workers_and_a_stopped_worker_hands_over(cluster, rig, tls_dir, tmp_path):
    service, gate = cluster.service, rig.gate()
    with WorkerProcess(tmp_path / "log", cluster.scheduler.address, tls_dir, rig.env, threads=2) as second:
        job = service.ready(2).submit(source="large.zarr", op=gate.op)
        assert len(set(gate.reached(4))) == 2
        gate.open()
        assert second.terminate() == 0
    assert values(service.job(job, 60)) == [rig.large_sum]
    eventually(lambda: len(service.workers()) == 1)


def test_a_worker_of_another_version_is_named_and_given_no_work(cluster, rig, tls_dir, tmp_path):
    service, env = cluster.service, rig.env | {"FAULT_VERSION": "0.0.1"}
    job = service.submit(source="large.zarr", op=faulty("slow"))
    with WorkerProcess(tmp_path / "log", cluster.scheduler.address, tls_dir, env, threads=2):
        (problem,) = eventually(
            lambda: [w["problem"] for w in service.workers() if "0.0.1" in str(w["problem"])]
        )
        assert "same version" in problem
        assert service.http.get("/readyz").json()["workers"] == 1
        assert problem in service.http.get("/readyz").json()["problems"][0]
        assert problem in service.log.read_text()
        assert values(service.job(job, 80)) == [rig.large_sum]
        (fit,) = (str(w["pid"]) for w in service.workers() if w["problem"] is None)
        places = {service.submit(60, source=SMALL, op=faulty("where"))["error"]["detail"] for _ in range(5)}
        assert places == {fit}
    eventually(lambda: len(service.workers()) == 1)


def test_a_scheduler_of_another_version_is_named(rig, tls_dir, tmp_path):
    with (
        SchedulerProcess(tmp_path, tls_dir, rig.env | {"FAULT_VERSION": "0.0.1"}) as scheduler,
        ServiceProcess(tmp_path, scheduler=scheduler.address, tls_dir=tls_dir) as service,
    ):
        eventually(lambda: "runs Treefold 0.0.1" in service.http.get("/readyz").text)
        assert scheduler.terminate() == 0


def test_gpu_tasks_go_to_the_workers_that_have_one(cluster, rig, tls_dir, tmp_path):
    service, env = cluster.service, rig.env | {"FAULT_GPUS": "2"}
    with WorkerProcess(tmp_path / "log", cluster.scheduler.address, tls_dir, env, gpu=True) as supervisor:
        pids = {worker["pid"] for worker in service.ready(3).workers() if worker["gpu"]}
        assert {psutil.Process(pid).environ()["CUDA_VISIBLE_DEVICES"] for pid in pids} == {"0", "1"}
        assert pids == {child.pid for child in supervisor.children()}
        for _ in range(5):
            assert (
                int(service.submit(60, source=SMALL, op=faulty("where"), device="gpu")["error"]["detail"])
                in pids
            )
    eventually(lambda: len(service.workers()) == 1)
    response = service.http.post("/v1/jobs", json={"source": SMALL, "op": "sum", "device": "gpu"})
    assert "no worker has one" in refusal(response, 422, "invalid_request")


@pytest.mark.slow
def test_a_silent_worker_is_dropped_and_a_job_does_not_wait_for_ever(rig, tmp_path):
    gate = rig.gate()
    with ServiceProcess(tmp_path, rig.env, worker_ttl=5, no_workers_timeout=1) as service:
        job = service.ready().submit(source=SMALL, op=gate.op)
        (pid,) = gate.reached()
        os.kill(pid, signal.SIGSTOP)
        try:
            error = service.job(job, 80)["error"]
        finally:
            os.kill(pid, signal.SIGCONT)
        assert error["code"] == "worker_lost"
        assert "No worker could run the job for 1 s" in error["detail"]
        assert values(service.submit(60, source=SMALL, op="sum")) == [10]


@pytest.mark.slow
def test_a_frozen_worker_ends_itself(rig, tmp_path):
    with ServiceProcess(tmp_path, rig.env, worker_ttl=4) as service:
        job = service.ready().submit(source=SMALL, op=faulty("freeze"))
        eventually(lambda: "A worker process ended" in service.log.read_text())
        service.http.post(f"/v1/jobs/{job['id']}/cancel")
        assert values(service.submit(60, source=SMALL, op="sum")) == [10]


@pytest.mark.slow
def test_a_site_s_own_cluster_needs_only_its_address(rig, tmp_path):
    """Plain `dask scheduler` and `dask worker`. Then the root vanishes from under the next worker."""
    port, root = free_port(), tmp_path / "mount"
    address = f"tcp://{HOST}:{port}"
    root.mkdir()

    def dask(role, *arguments):
        arguments = [*arguments, "--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        return Process(f"from distributed.cli.dask_{role} import main; main({arguments})", tmp_path / role)

    with (
        dask("scheduler", "--port", str(port)),
        dask("worker", address, "--no-nanny", "--nthreads", "2") as worker,
        ServiceProcess(tmp_path, scheduler=address, **rig.settings | {"root": [rig.root, root]}) as service,
    ):
        assert values(service.ready().submit(60, source="large.zarr", op="sum")) == [rig.large_sum]
        assert "has no TLS" in service.log.read_text()
        worker.kill()
        root.rmdir()
        worker.start()
        eventually(lambda: f"cannot see the root {root}" in service.http.get("/readyz").text)
        assert service.http.get("/readyz").status_code == 503
        root.mkdir()
        service.ready()


def test_a_worker_that_cannot_see_the_storage_says_so(tmp_path):
    expectations = Expectations(__version__, (), str(tmp_path), "marker")
    assert f"cannot see the service's storage {tmp_path}" in expectations.problem()
    (tmp_path / "marker").touch()
    assert expectations.problem() is None


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_the_roles_take_bare_ipv6_addresses_as_pods_are_given_them(tmp_path, tls_dir):
    ports = free_port(), free_port()
    start = "from treefold_service.cluster.roles import *; {}, tls_dir=" + repr(str(tls_dir)) + ")"
    scheduler = f"run_scheduler('::1', {ports[0]}"
    worker = f"run_worker('tls://[::1]:{ports[0]}', '::1', {ports[1]}"

    def is_healthy(port):
        with contextlib.suppress(TreefoldError):
            check_health(f"tls://[::1]:{port}", tls_dir)
            return True

    with (
        Process(start.format(scheduler), tmp_path / "s.log"),
        Process(start.format(worker), tmp_path / "w.log"),
    ):
        assert eventually(lambda: all(map(is_healthy, ports)))
