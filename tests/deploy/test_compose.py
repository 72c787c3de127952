"""docker-compose.yml, as Compose reads it, and its containers as processes."""

import json
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import pytest

import treefold
from tests.deploy import dockerfile
from tests.deploy.containers import Container, Engine
from tests.deploy.tools import REPOSITORY, bare_environment, program, run
from tests.support.docs import examples
from tests.support.servers import eventually
from treefold_service.settings import Settings, WorkerSettings

ROLES = ("service", "scheduler", "worker", "gpu-worker")


@cache
def compose() -> list[str]:
    if docker := shutil.which("docker"):
        plugin = [docker, "compose"]
        if subprocess.run([*plugin, "version"], capture_output=True, env=bare_environment()).returncode == 0:
            return plugin
    return [program("docker-compose")]


def configuration(folder: Path, *flags: str, dotenv: str | None = None) -> dict:
    """Read from a copy, so that a developer's own .env does not count."""
    shutil.copy(REPOSITORY / "docker-compose.yml", folder)
    if dotenv:
        (folder / ".env").write_text(dotenv)
    return json.loads(run(*compose(), *flags, "config", "--format=json", cwd=folder, env=bare_environment()))


@pytest.fixture(scope="module")
def services(tmp_path_factory) -> dict:
    return configuration(tmp_path_factory.mktemp("compose"), "--profile=gpu")["services"]


def mounts(service: dict) -> dict[str, dict]:
    return {volume["target"]: volume for volume in service["volumes"]}


def test_only_the_api_is_published_and_on_loopback(services):
    published = [
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert published == [("service", "127.0.0.1", "8000", 8000)]
    for listener in ("service", "scheduler"):
        assert "--host 0.0.0.0" in " ".join(services[listener]["command"])


def test_containers_have_no_privileges_and_cannot_change_the_data_or_the_certificates(services):
    for service in services.values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"] and "user" not in service
        assert (REPOSITORY / service["build"]["dockerfile"]).is_file()
    for role in ROLES:
        assert mounts(services[role])["/etc/treefold/tls"]["read_only"]
        assert role == "scheduler" or mounts(services[role])["/data"]["read_only"]


def test_the_image_gives_its_user_each_named_volume(services):
    image = dockerfile.stages()[-1]
    user, group = image.last("USER").split(":")
    volumes = [v for service in services.values() for v in service["volumes"] if v["type"] == "volume"]
    assert user != "0" and f"install -d -o {user} -g {group} " in image.last("RUN")
    assert {volume["target"] for volume in volumes if "source" in volume} <= set(image.last("RUN").split())


def test_roles_are_checked_and_restarted_and_get_time_to_drain(services):
    for role in ROLES:
        assert services[role]["restart"] == "unless-stopped" and services[role]["healthcheck"]["test"]
        assert int(services[role]["stop_grace_period"].removesuffix("s")) > Settings().drain_timeout


def test_every_variable_is_a_setting(services):
    settings = {f"TREEFOLD_{name.upper()}" for name in Settings.model_fields | WorkerSettings.model_fields}
    for role in ROLES:
        assert set(services[role]["environment"]) <= settings


def test_gpu_workers_are_the_same_workers_with_a_gpu_and_only_on_request(services, tmp_path):
    assert "gpu-worker" not in configuration(tmp_path)["services"]
    gpu, cpu = services["gpu-worker"], services["worker"]
    assert {key for key in gpu if gpu[key] != cpu.get(key)} == {"profiles", "build", "command", "deploy"}
    assert [word for word in gpu["command"] if word not in cpu["command"]] == ["--gpu"]
    assert gpu["build"]["args"] == {"EXTRA": "gpu"}
    assert gpu["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


def test_the_manual_s_override_gives_the_service_and_every_worker_the_writable_root(tmp_path):
    (tmp_path / "docker-compose.override.yml").write_text(examples("docs/deployment.md", "yaml")[0].code)
    services = configuration(tmp_path, "--profile=gpu")["services"]
    root = services["service"]["environment"]["TREEFOLD_WRITABLE_ROOT"]
    for role in ("service", "worker", "gpu-worker"):
        assert {root, "/data"} <= set(mounts(services[role]))


def container_of(name: str, number: int, service: dict, volumes: Path) -> Container:
    name = f"{name}-{number}"
    kind, *check = service.get("healthcheck", {}).get("test", [None])
    return Container(
        name=name,
        arguments=service["command"],
        # .env brings the host's path along, which nothing in the container reads.
        env={k: v for k, v in service.get("environment", {}).items() if k != "TREEFOLD_DATA"},
        # A bind mount's source is absolute. A volume without a name is the container's own.
        mounts={target: volumes / volume.get("source", name) for target, volume in mounts(service).items()},
        check=["sh", "-c", check[0].replace("$$", "$")] if kind == "CMD-SHELL" else check,
    )


def test_up_scale_down_and_up_again(tmp_path, data, exact_sum):
    settings = {"DATA": data, "PORT": 8123, "WORKERS": 1, "WORKER_MEMORY": "3GiB", "MAX_RANK": 3}
    dotenv = "".join(f"TREEFOLD_{name}={value}\n" for name, value in settings.items())
    services = configuration(tmp_path, dotenv=dotenv)["services"]
    engine = Engine(tmp_path, {"scheduler:8786": ("scheduler-0", 8786)})
    url = engine.url("service-0", services["service"]["ports"][0]["target"])

    def replicas(name: str) -> list[Container]:
        count = services[name].get("deploy", {}).get("replicas", 1)
        return [container_of(name, number, services[name], tmp_path / "volumes") for number in range(count)]

    def up(*names: str) -> None:
        """Start services after those that they depend on."""
        for name, need in {k: v for n in names for k, v in services[n].get("depends_on", {}).items()}.items():
            up(name)
            for container in replicas(name):
                if need["condition"] == "service_healthy":
                    engine.wait_until_healthy(container)
                else:
                    assert engine.wait(container.name) == 0, engine.log(container.name)
        for name in names:
            for container in replicas(name):
                engine.start(container)

    def workers() -> list[dict]:
        answer = httpx.get(f"{url}/v1/workers", headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        return [worker for worker in answer.json()["workers"] if not worker["problem"]]

    with engine:
        up("service", "worker")
        for container in (*replicas("service"), *replicas("worker")):
            engine.wait_until_healthy(container)
        [token] = re.findall(r"^Token: (\w+)$", engine.log("service-0"), re.M)
        assert httpx.get(f"{url}/v1/jobs", trust_env=False).status_code == 401
        with treefold.Client(url, token=token) as client:
            job = client.submit("values.npy", "sum")
            assert job.result()["sum"] == exact_sum
            assert client.reduce(np.arange(5000), "max")["max"] == 4999
            with pytest.raises(treefold.TreefoldError, match="3") as refusal:
                client.reduce({"data": [[[[1]]]], "dtype": "int8"}, "sum")
            assert refusal.value.code == "too_large"

        second = container_of("worker", 1, services["worker"], tmp_path / "volumes")
        assert not engine.is_healthy(second)
        engine.start(second)
        eventually(lambda: len(workers()) == 2)
        assert {worker["memory_limit"] for worker in workers()} == {int(services["worker"]["mem_limit"])}

        key = (tmp_path / "volumes/tls/tls.key").read_bytes()
        for name in ("service-0", "worker-0", "worker-1", "scheduler-0"):
            assert engine.stop(name) == 0, engine.log(name)
        up("service")
        with treefold.Client(url, token=token) as client:
            eventually(lambda: httpx.get(f"{url}/healthz", trust_env=False).is_success)
            assert client.job(job.id).result()["sum"] == exact_sum
        assert (tmp_path / "volumes/tls/tls.key").read_bytes() == key
        assert not engine.is_healthy(*replicas("service")), "without workers it cannot run a job"
