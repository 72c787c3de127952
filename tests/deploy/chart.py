"""Renders the Helm chart, and makes containers of its pods as a kubelet would."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.deploy.containers import Container
from tests.deploy.tools import REPOSITORY, program, run
from tests.support.servers import HOST

CHART = REPOSITORY / "deploy/helm/treefold"


@dataclass(frozen=True)
class Release:
    objects: list[dict]

    def all(self, kind: str) -> dict[str, dict]:
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    @property
    def pods(self) -> dict[str, dict]:
        """Each Deployment's template, by its component."""
        templates = (deployment["spec"]["template"] for deployment in self.all("Deployment").values())
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in templates}

    def container(self, component: str) -> dict:
        [container] = self.pods[component]["spec"]["containers"]
        return container

    def selected(self, selector: dict) -> set[str]:
        def matches(labels: dict) -> bool:
            expressions = selector.get("matchExpressions", [])
            assert all(expression["operator"] == "In" for expression in expressions)
            return selector["matchLabels"].items() <= labels.items() and all(
                labels.get(expression["key"]) in expression["values"] for expression in expressions
            )

        return {component for component, pod in self.pods.items() if matches(pod["metadata"]["labels"])}

    def ports(self, component: str) -> dict[str, int]:
        return {port["name"]: port["containerPort"] for port in self.container(component)["ports"]}

    @property
    def endpoints(self) -> dict[str, tuple[str, int]]:
        """Where each Service's `name:port` leads."""
        found = {}
        for name, service in self.all("Service").items():
            [component] = self.selected({"matchLabels": service["spec"]["selector"]})
            for port in service["spec"]["ports"]:
                found[f"{name}:{port['port']}"] = (component, self.ports(component)[port["targetPort"]])
        return found

    def secret(self, name: str) -> dict[str, bytes]:
        return {key: base64.b64decode(value) for key, value in self.all("Secret")[name]["data"].items()}

    def runnable(self, component: str, folder: Path) -> Container:
        """A claim is the folder of its name in `folder`."""
        container = self.container(component)
        volumes = {volume["name"]: volume for volume in self.pods[component]["spec"]["volumes"]}
        probe = container.get("readinessProbe") or container["livenessProbe"]
        if request := probe.get("httpGet"):
            url = f"http://{HOST}:{self.ports(component)[request['port']]}{request['path']}"
        return Container(
            name=component,
            arguments=container["args"],
            env={variable["name"]: self._value(variable, container) for variable in container["env"]},
            mounts={
                mount["mountPath"]: self._mount(volumes[mount["name"]], folder, component)
                for mount in container["volumeMounts"]
            },
            check=["treefold", "health", url] if request else probe["exec"]["command"],
        )

    def _value(self, variable: dict, container: dict) -> str:
        match variable:
            case {"value": value}:
                return value
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self.secret(name)[key].decode()
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                return HOST
            case {"valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}:
                limit = container["resources"]["limits"]["memory"]
                return str(int(limit[:-2]) * {"Mi": 2**20, "Gi": 2**30}[limit[-2:]])
        raise AssertionError(f"Unknown kind of variable: {variable}")

    def _mount(self, volume: dict, folder: Path, component: str) -> Path:
        if claim := volume.get("persistentVolumeClaim"):
            return folder / claim["claimName"]
        own = folder / component / volume["name"]
        own.mkdir(parents=True)
        if secret := volume.get("secret"):
            for key, content in self.secret(secret["secretName"]).items():
                (own / key).write_bytes(content)
        return own


def render(values: dict, name: str = "treefold") -> Release:
    text = run(program("helm"), "template", name, CHART, "--values=-", input=json.dumps(values))
    return Release([each for each in yaml.safe_load_all(text) if each])
