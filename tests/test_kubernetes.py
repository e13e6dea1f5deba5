"""The manifests, as kustomize builds them."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from driftgauge.server.config import parse_settings
from tests.support.servers import require_program

DEPLOY = Path(__file__).parent.parent / "deploy"
WORKLOAD_KINDS = ("Deployment", "StatefulSet")


@pytest.fixture
def build(tmp_path):
    """build(resource, *components) returns the manifests by kind and name."""

    def build_objects(resource, *components):
        directory = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
        kustomization = yaml.safe_load((directory / "kustomization.yaml").read_text())
        kustomization |= {"resources": [resource], "components": list(components)}
        (directory / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
        built = subprocess.check_output([require_program("kustomize"), "build", directory])
        return {
            (manifest["kind"], manifest["metadata"]["name"]): manifest
            for manifest in yaml.safe_load_all(built)
        }

    return build_objects


def filter_by_kind(objects, *kinds):
    return [manifest for (kind, _), manifest in objects.items() if kind in kinds]


@pytest.mark.parametrize(("resource", "pods"), [("base", 1), ("jobs", 3)])
def test_every_pod_has_resources_and_a_network_policy(build, resource, pods):
    objects = build(resource)
    policies = [
        manifest["spec"]["podSelector"] for manifest in filter_by_kind(objects, "NetworkPolicy")
    ]
    templates = [
        manifest["spec"]["template"] for manifest in filter_by_kind(objects, *WORKLOAD_KINDS)
    ]
    assert len(templates) == pods
    for pod in templates:
        assert {"matchLabels": {"app": pod["metadata"]["labels"]["app"]}} in policies
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            assert container["resources"]["requests"] and container["resources"]["limits"]
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["image"] != "driftgauge"

    data = {
        k: v
        for manifest in filter_by_kind(objects, "ConfigMap")
        for k, v in manifest["data"].items()
    }
    assert ("DRIFTGAUGE_REDIS_URL" in data) == (resource == "jobs")
    assert "smoke" in parse_settings(yaml.safe_load(data["config.yaml"])).probes


def test_the_operator_scrapes_each_replica_once_and_has_the_shipped_rules(build):
    objects = build("base", "prometheus-operator")
    monitor = objects["ServiceMonitor", "driftgauge"]["spec"]
    selector = monitor["selector"]["matchLabels"]
    [service] = [
        s for s in filter_by_kind(objects, "Service") if s["metadata"].get("labels") == selector
    ]
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

    rules = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
    assert objects["PrometheusRule", "driftgauge"]["spec"] == rules, "Run `make manifests`."
