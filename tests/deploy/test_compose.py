"""docker-compose.yml, as Compose reads it. tests/containers runs it."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.deploy.tools import REPOSITORY, bare_environment, program, run
from tests.support.docs import examples
from treefold_service.settings import Settings, WorkerSettings

ROLES = ("service", "scheduler", "worker", "gpu-worker")


@cache
def compose() -> list[str]:
    if docker := shutil.which("docker"):
        plugin = [docker, "compose"]
        if subprocess.run([*plugin, "version"], capture_output=True, env=bare_environment()).returncode == 0:
            return plugin
    return [program("docker-compose")]


def configuration(folder: Path, *flags: str) -> dict:
    """Read from a copy, so that a developer's own .env does not count."""
    shutil.copy(REPOSITORY / "docker-compose.yml", folder)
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
