"""Renders the Helm chart."""

import json
from dataclasses import dataclass

import yaml

from tests.deploy.tools import REPOSITORY, program, run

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


def render(values: dict, name: str = "treefold") -> Release:
    text = run(program("helm"), "template", name, CHART, "--values=-", input=json.dumps(values))
    return Release([each for each in yaml.safe_load_all(text) if each])
