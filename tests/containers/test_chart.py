"""The Helm chart on Kubernetes, from `install` to `uninstall`. The tests share one release, in this order."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass

import httpx
import numpy as np
import pytest
import xarray as xr

import treefold
from tests.containers.analysis import check_anomalies
from tests.containers.kubernetes import add_volume, create, start_kubernetes
from tests.containers.machine import Machine
from tests.deploy.chart import CHART
from tests.support.servers import eventually, free_port


@dataclass
class Release:
    machine: Machine
    url: str = ""

    def get(self, *what: str) -> dict:
        return json.loads(self.machine.run("kubectl", "get", *what, "--output=json"))

    def secrets(self) -> list[dict]:
        return [self.get("secret", name)["data"] for name in ("treefold-token", "treefold-tls")]

    @property
    def token(self) -> str:
        return base64.b64decode(self.secrets()[0]["token"]).decode()

    def pods(self, component: str) -> set[str]:
        pods = self.get("pods", f"--selector=app.kubernetes.io/component={component}")["items"]
        return {pod["metadata"]["name"] for pod in pods}

    def upgrade(self, *settings: str) -> None:
        self.machine.run(
            "helm", "upgrade", "treefold", CHART, "--reuse-values", f"--set={','.join(settings)}"
        )
        self.connect()

    def connect(self) -> None:
        self.machine.run("kubectl", "rollout", "status", "deployment/treefold-service", "--timeout=4m")
        port = free_port()
        self.machine.start("port-forward", "kubectl", "port-forward", "service/treefold", f"{port}:8000")
        self.url = f"http://127.0.0.1:{port}"
        eventually(lambda: self.ask("/readyz").is_success)

    def ask(self, route: str, token: str = "none") -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.get(self.url + route, headers=headers, timeout=60, trust_env=False, verify=False)


@pytest.fixture(scope="module")
def release(machine, clone, image) -> Iterator[Release]:
    start_kubernetes(machine, image)
    # The strictest of Kubernetes' Pod Security Standards.
    machine.run("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    add_volume(machine, "treefold-state", "ReadWriteOnce", machine.folder / "state")
    add_volume(machine, "treefold-storage", "ReadWriteMany", machine.folder / "storage")
    for claim, folder in (("data", clone / "data"), ("results", machine.folder / "results")):
        add_volume(machine, claim, "ReadWriteMany", folder)
        size = {"requests": {"storage": "1Gi"}}
        create(machine, "PersistentVolumeClaim", claim, {"accessModes": ["ReadWriteMany"], "resources": size})

    small = {"resources": {"requests": {"cpu": "0"}}}  # Two cores then have room for two workers.
    values = {
        "image": dict(zip(("repository", "tag"), image.split(":"), strict=True)),
        "data": [
            {"path": "/data", "claim": "data"},
            {"path": "/results", "claim": "results", "writable": True},
        ],
        "service": small,
        "scheduler": small,
        "worker": {"replicas": 1, "cores": 1, "memory": "1536Mi"},
        "settings": {"max_tasks": 2_000_000, "max_upload_bytes": "1MiB"},
    }
    try:
        install = ("helm", "install", "treefold", CHART, "--values=-", "--wait", "--timeout=4m")
        machine.run(*install, input=json.dumps(values))
        release = Release(machine)
        release.connect()
        yield release
    finally:
        print(machine.run("kubectl", "get", "events"))
        machine.run("kubectl", "delete", "deployments", "--all", "--cascade=foreground", "--timeout=2m")


def test_the_pods_run_an_analysis_and_write_an_output(release, clone):
    assert release.ask("/v1/jobs").status_code == 401
    with treefold.Client(release.url, token=release.token) as client:
        check_anomalies(client, clone / "data")
        client.reduce("climate.nc", "max", axis="time", output="/results/max.zarr")
    with xr.open_dataset(clone / "data/climate.nc") as climate:
        written = xr.open_zarr(release.machine.folder / "results/max.zarr")
        np.testing.assert_array_equal(written["max"], climate.t2m.max("time"))
    [worker] = release.ask("/v1/workers", release.token).json()["workers"]
    assert (worker["threads"], worker["memory_limit"]) == (1, 1536 * 2**20)
    assert release.token not in release.machine.run("kubectl", "logs", "deployment/treefold-service")


def test_an_upgrade_keeps_the_token_the_certificates_and_the_jobs(release):
    secrets, token = release.secrets(), release.token
    service, scheduler = release.pods("service"), release.pods("scheduler")
    with treefold.Client(release.url, token=token) as client:
        job = client.submit(np.arange(5000), "sum")
        job.result()

    release.upgrade("worker.replicas=2", "settings.retention=86400")

    assert release.secrets() == secrets
    # So the new pods show their certificate to a scheduler that read its own before the upgrade.
    assert release.pods("service") != service and release.pods("scheduler") == scheduler
    eventually(lambda: release.ask("/readyz").json()["workers"] == 2)
    with treefold.Client(release.url, token=token) as client:
        assert client.job(job.id).result()["sum"] == sum(range(5000))


def test_a_site_s_own_tokens_replace_the_chart_s(release):
    token = release.token
    release.machine.run(
        "kubectl", "create", "secret", "generic", "people", "--from-literal=tokens=ada:her-token"
    )
    release.upgrade("auth.existingSecret=people")
    assert release.ask("/v1/jobs", token).status_code == 401
    with treefold.Client(release.url, token="her-token") as client:
        assert client.reduce(np.arange(5000), "max")["max"] == 4999


def test_uninstall_leaves_the_claims(release):
    release.machine.run("helm", "uninstall", "treefold", "--wait", "--cascade=foreground")
    assert release.get("pods")["items"] == []
    claims = {each["metadata"]["name"]: each["status"]["phase"] for each in release.get("pvc")["items"]}
    assert claims["treefold-state"] == claims["treefold-storage"] == "Bound"
