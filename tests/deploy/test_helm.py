"""The Helm chart: valid for Kubernetes, and consistent with itself. tests/containers installs it."""

import copy
import importlib.util

import pytest
import yaml

from tests.deploy.chart import CHART, Release, render
from tests.deploy.tools import REPOSITORY, program, run, unavailable
from tests.support.docs import examples
from treefold_engine import __version__

EVERYTHING = {
    "image": {"repository": "images.example/treefold", "tag": "7", "pullSecrets": ["pull"]},
    "data": [
        {"path": "/data", "claim": "own-data"},
        {"path": "/results", "volume": {"nfs": {"server": "files", "path": "/x"}}, "writable": True},
    ],
    "roots": ["s3://bucket/a b: #c"],
    "writableRoots": ["s3://bucket/out"],
    "storage": {"url": "s3://bucket/treefold"},
    "s3": {"endpoint": "https://s3.example", "region": "north", "existingSecret": "own-s3"},
    "auth": {"existingSecret": "own-tokens"},
    "tls": {"existingSecret": "own-tls"},
    "settings": {"max_tasks": 2_000_000, "drain_timeout": 100.5, "device": "gpu"},
    "env": [{"name": "TREEFOLD_WORKER_TTL", "value": "120"}],
    "service": {"port": 80, "type": "LoadBalancer", "state": {"storageClass": "fast"}},
    "worker": {"autoscaling": {"enabled": True}, "nodeSelector": {"pool": "spot"}},
    "gpuWorker": {"replicas": 2, "cores": 8, "memory": "6144Mi", "runtimeClassName": "nvidia"},
    "ingress": {"enabled": True, "host": "treefold.example", "className": "edge", "tlsSecret": "own-https"},
    "serviceAccount": {"annotations": {"role": "reader"}},
    "podAnnotations": {"team": "climate"},
}
CASES = {
    "defaults": ({}, "treefold"),
    "everything": (EVERYTHING, "a-release-with-the-longest-name-that-helm-will-accept"),
    "claims": (
        {"storage": {"existingClaim": "own-a"}, "service": {"state": {"existingClaim": "own-b"}}},
        "a",
    ),
    "manual": (yaml.safe_load(examples("docs/deployment.md", "yaml")[-1].code), "treefold"),
}


@pytest.fixture(scope="module", params=CASES)
def release(request) -> Release:
    return render(*CASES[request.param])


@pytest.fixture(scope="module")
def everything() -> Release:
    return render(EVERYTHING)


@pytest.fixture(scope="module")
def validator():
    if importlib.util.find_spec("kubernetes_validate") is None:
        unavailable("kubernetes-validate is not installed")
    return importlib.import_module("kubernetes_validate.utils")


def test_the_chart_passes_lint_and_has_the_project_s_version():
    run(program("helm"), "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_every_object_is_valid_for_the_oldest_and_newest_kubernetes(release, validator):
    for each in release.objects:
        assert len(each["metadata"]["name"]) <= 63
        for version in ("1.27", validator.latest_version()):
            validator.validate(each, version, strict=True)


def test_the_validator_would_catch_a_misspelt_field(everything, validator):
    deployment = copy.deepcopy(everything.all("Deployment")["treefold-worker"])
    deployment["spec"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    with pytest.raises(validator.ValidationError, match="readynessProbe"):
        validator.validate(deployment, "1.27", strict=True)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"workers": {"replicas": 3}}, "workers"),
        ({"worker": {"memory": "8G"}}, "memory"),
        ({"data": [{"path": "/data"}]}, "claim"),
        ({"roots": ["/data"]}, "s3.gs.az"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"worker": {"autoscaling": {"enabled": True, "minReplicas": 30}}}, "maxReplicas"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(AssertionError, match=f"(?s)Error.*{named}"):
        render(values)


def test_selectors_and_ports_match_up(release):
    for name, deployment in release.all("Deployment").items():
        [component] = release.selected(deployment["spec"]["selector"])
        assert name.endswith(f"-{component}")
    assert sorted(release.endpoints.values()) == [("scheduler", 8786), ("service", 8000)]
    [scheduler] = (address for address, (to, _) in release.endpoints.items() if to == "scheduler")
    for component in release.pods:
        arguments = release.container(component)["args"]
        [port] = release.ports(component).values()
        assert f"--port={port}" in arguments
        assert component == "scheduler" or any(word.endswith(f"tls://{scheduler}") for word in arguments)
        variables = {variable["name"] for variable in release.container(component)["env"]}
        assert "--host=*" in arguments if component == "service" else "TREEFOLD_HOST" in variables
    assert "0.0.0.0" not in str(release.objects) and "127.0.0.1" not in str(release.objects)


def references(value, keys=("secretName", "claimName", "serviceAccountName")):
    if isinstance(value, dict):
        for key, item in value.items():
            if key in keys:
                yield key, item
            elif key in ("secretRef", "secretKeyRef"):
                yield "secretName", item["name"]
            else:
                yield from references(item)
    elif isinstance(value, list):
        for item in value:
            yield from references(item)


def test_secrets_claims_and_accounts_are_made_if_and_only_if_pods_need_them(release, request):
    values = str(CASES[request.node.callspec.params["release"]][0])
    kinds = {
        "secretName": "Secret",
        "claimName": "PersistentVolumeClaim",
        "serviceAccountName": "ServiceAccount",
    }
    needed = {(key, name) for key, name in references(release.objects) if repr(name) not in values}
    assert needed == {(key, name) for key, kind in kinds.items() for name in release.all(kind)}
    for component, pod in release.pods.items():
        mounted = [mount["name"] for mount in release.container(component)["volumeMounts"]]
        assert sorted(mounted) == sorted(volume["name"] for volume in pod["spec"]["volumes"])


def test_the_dask_ports_are_open_to_the_release_alone(release):
    [policy] = (each["spec"] for each in release.all("NetworkPolicy").values())
    guarded = release.selected(policy["podSelector"])
    [rule] = policy["ingress"]
    [peer] = rule["from"]
    assert guarded == set(release.pods) - {"service"}
    assert list(peer) == ["podSelector"] and release.selected(peer["podSelector"]) == set(release.pods)
    assert "app.kubernetes.io/instance" in peer["podSelector"]["matchLabels"]
    assert {port["port"] for port in rule["ports"]} == {p for c in guarded for p in release.ports(c).values()}


def test_pods_have_no_privileges_and_a_memory_limit(release):
    dockerfile = (REPOSITORY / "deploy/Dockerfile").read_text()
    for component, pod in release.pods.items():
        user, container = pod["spec"]["securityContext"], release.container(component)
        assert f"\nUSER {user['runAsUser']}:{user['runAsGroup']}\n" in dockerfile
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["resources"]["limits"]["memory"]
        assert pod["spec"]["enableServiceLinks"] is False


def test_workers_see_what_the_service_sees(everything):
    def view(component: str) -> tuple:
        container = everything.container(component)
        return (
            [mount for mount in container["volumeMounts"] if mount["name"] not in ("state", "auth")],
            [variable for variable in container["env"] if "value" in variable],
            container["envFrom"],
        )

    assert view("service") == view("worker") == view("gpu-worker")
    writable = {mount["mountPath"] for mount in view("worker")[0] if not mount.get("readOnly")}
    assert writable == {"/tmp", "/results"}


def test_the_options_arrive(everything):
    deployments, gpu = everything.all("Deployment"), everything.container("gpu-worker")
    assert {
        *("--root=/data", "--root=s3://bucket/a b: #c", "--writable-root=/results"),
        *("--writable-root=s3://bucket/out", "--storage=s3://bucket/treefold", "--max-tasks=2000000"),
        *("--threads=8", "--worker-memory=6144MiB"),  # The GPU workers have less for each thread.
    } <= set(everything.container("service")["args"])
    assert everything.pods["service"]["spec"]["terminationGracePeriodSeconds"] > 100.5
    assert deployments["treefold-service"]["spec"]["strategy"] == {"type": "Recreate"}
    assert gpu["image"] == "images.example/treefold:7-gpu" and "--gpu" in gpu["args"]
    assert gpu["resources"]["limits"] == {"memory": "6144Mi", "nvidia.com/gpu": "1"}

    scaled = everything.all("HorizontalPodAutoscaler")["treefold-worker"]["spec"]["scaleTargetRef"]["name"]
    assert "replicas" not in deployments[scaled]["spec"]
    [rule] = everything.all("Ingress")["treefold"]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    [port] = everything.all("Service")[backend["name"]]["spec"]["ports"]
    assert (port["name"], port["port"]) == (backend["port"]["name"], 80)
