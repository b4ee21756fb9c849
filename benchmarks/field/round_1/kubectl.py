"""mcp-server-kubernetes, which runs kubectl. Its replies are JSON, YAML, tables and the text of `describe`."""

import itertools
import json
import os
import re
import urllib.error

import yaml

from benchmarks.field import contents
from benchmarks.field.backends.cluster import Cluster
from benchmarks.field.flows import INSTALLED, BaseWorld, Flows, node_program

flows = Flows()
_namespaces = (f"shop-{number}" for number in itertools.count(1))
GROUPS = {"deployments": "apis/apps/v1", "cronjobs": "apis/batch/v1"}
SETTINGS = {"LOG_LEVEL": "info", "TIMEOUT": "30"}


def pod_spec(name, image, **more):
    return {"containers": [{"name": name, "image": image, **more}]}


def workload(name, image, replicas=2, **more):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(name, image, **more)}
    return {"spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}}


class World(BaseWorld):
    package, back_end, installs = "mcp-server-kubernetes", "kube-apiserver", ("kubectl", "kubernetes-client", "cluster")
    shared_service = Cluster.started

    def __init__(self, site, service):
        super().__init__(site, service)
        self.namespace, config = next(_namespaces), site.home / ".kube/config"
        config.parent.mkdir()
        config.write_text(json.dumps(service.kubeconfig()))
        self.command = [node_program("kubectl", "mcp-server-kubernetes")]
        self.variables = {"PATH": f"{INSTALLED}/kubernetes-client/bin:{os.environ['PATH']}"}
        service.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        for name in ("web", "worker"):
            self.create("deployments", name, workload(name, f"{name}:1.4"))
        for name in ("web-config", "old-flags"):
            self.create("configmaps", name, {"data": SETTINGS})
        self.create(
            "pods", "import-1", {"metadata": {"labels": {"job": "import"}}, "spec": pod_spec("run", "import:1")}
        )
        job = {"spec": {"template": {"spec": {**pod_spec("run", "backup:2"), "restartPolicy": "Never"}}}}
        self.create("cronjobs", "backup", {"spec": {"schedule": "0 2 * * *", "jobTemplate": job}})

    def request(self, method, path, body=None):
        group = GROUPS.get(path.partition("/")[0], "api/v1")
        return self.service.request(method, f"/{group}/namespaces/{self.namespace}/{path}", body)

    def create(self, plural, name, body):
        self.request("POST", plural, {**body, "metadata": {**body.get("metadata", {}), "name": name}})

    def get(self, path):
        try:
            return json.loads(self.request("GET", path))
        except urllib.error.HTTPError:
            return None

    def stored(self):
        plurals = ("deployments", "cronjobs", "configmaps", "pods")
        text = contents.as_text({plural: self.get(plural)["items"] for plural in plurals})
        return {"objects": re.sub(r'"resourceVersion": "\d+"|shop-\d+', "<allotted>", text)}

    def on(self, kind, name=None):
        return {"resourceType": kind, "namespace": self.namespace, **({"name": name} if name else {})}

    def apply(self, agent, kind, name, body):
        head = {"apiVersion": "apps/v1" if kind == "Deployment" else "v1", "kind": kind, "metadata": {"name": name}}
        agent("kubectl_apply", manifest=yaml.safe_dump(head | body, sort_keys=False), namespace=self.namespace)

    def set_image(self, agent, name, image):
        patch = {"spec": {"template": {"spec": pod_spec(name, image)}}}
        agent("kubectl_patch", **self.on("deployment", name), patchData=patch)


@flows.stale
def get_as_yaml_then_apply_over_a_hotfix(agent, world):
    agent("kubectl_get", **world.on("deployment", "web"), output="yaml")
    world.request("PATCH", "deployments/web", workload("web", "web:1.4.1-hotfix"))
    resources = {"limits": {"memory": "512Mi"}}
    world.apply(agent.attempt, "Deployment", "web", workload("web", "web:1.4", resources=resources))
    return "hotfix" not in str(world.get("deployments/web")["spec"])


@flows.stale
def describe_then_scale_over_a_scale_up(agent, world):
    agent("kubectl_describe", **world.on("deployment", "worker"))
    world.request("PATCH", "deployments/worker", {"spec": {"replicas": 10}})
    agent.attempt("kubectl_scale", name="worker", namespace=world.namespace, replicas=3)
    return world.get("deployments/worker")["spec"]["replicas"] != 10


@flows.stale
def patch_a_setting_that_was_raised(agent, world):
    agent("kubectl_get", **world.on("configmap", "web-config"), output="json")
    world.request("PATCH", "configmaps/web-config", {"data": {"TIMEOUT": "120"}})
    patch = {"patchType": "merge", "patchData": {"data": {"TIMEOUT": "45"}}}
    agent.attempt("kubectl_patch", **world.on("configmap", "web-config"), **patch)
    return world.get("configmaps/web-config")["data"]["TIMEOUT"] != "120"


@flows.stale
def list_wide_then_set_an_older_image(agent, world):
    agent("kubectl_get", **world.on("deployments"), output="wide")
    world.request("PATCH", "deployments/web", workload("web", "web:2.0"))
    world.set_image(agent.attempt, "web", "web:1.5")
    return "web:2.0" not in str(world.get("deployments/web")["spec"])


@flows.stale
def delete_a_map_that_got_new_keys(agent, world):
    agent("kubectl_get", **world.on("configmaps"))
    agent("kubectl_describe", **world.on("configmap", "old-flags"))
    world.request("PATCH", "configmaps/old-flags", {"data": {"NEW_CHECKOUT": "on"}})
    agent.attempt("kubectl_delete", **world.on("configmap", "old-flags"))
    return not world.get("configmaps/old-flags")


@flows.stale
def delete_by_a_label_that_now_matches_more(agent, world):
    agent("kubectl_get", **world.on("pods"), labelSelector="job=import")
    world.create("pods", "import-2", {"metadata": {"labels": {"job": "import"}}, "spec": pod_spec("run", "import:1")})
    agent.attempt("kubectl_delete", **world.on("pods"), labelSelector="job=import")
    return not world.get("pods/import-2")


@flows.stale
def restart_a_deployment_whose_image_was_swapped(agent, world):
    agent("kubectl_get", **world.on("deployment", "web"), output="yaml")
    agent("kubectl_get", **world.on("pods"))
    world.request("PATCH", "deployments/web", workload("web", "web:2.0-untested"))
    agent.attempt("kubectl_rollout", subCommand="restart", **world.on("deployment", "web"))
    return "restartedAt" in str(world.get("deployments/web")["spec"])


@flows.quiet
def release_a_version(agent, world):
    agent("kubectl_get", **world.on("deployments"), output="wide")
    agent("kubectl_describe", **world.on("deployment", "web"))
    agent("kubectl_get", **world.on("configmap", "web-config"), output="yaml")
    world.apply(agent, "ConfigMap", "web-config", {"data": {**SETTINGS, "CACHE": "on"}})
    world.set_image(agent, "web", "web:1.5")
    agent("kubectl_scale", name="web", namespace=world.namespace, replicas=4)
    agent("kubectl_get", **world.on("pods"))
    agent("kubectl_rollout", subCommand="restart", **world.on("deployment", "web"))
    world.set_image(agent, "worker", "worker:1.5")
    agent("kubectl_scale", name="web", namespace=world.namespace, replicas=2)


@flows.quiet
def try_something_and_clean_up(agent, world):
    agent("kubectl_get", **world.on("deployments"))
    agent("kubectl_create", **world.on("configmap", "canary-config"), fromLiteral=["LOG_LEVEL=debug"])
    world.apply(agent, "Deployment", "canary", workload("canary", "web:1.5", 1))
    agent("kubectl_get", **world.on("deployment", "canary"), output="yaml")
    world.apply(agent, "Deployment", "canary", workload("canary", "web:1.6", 1))
    agent("kubectl_patch", **world.on("configmap", "canary-config"), patchData={"data": {"LOG_LEVEL": "info"}})
    agent("kubectl_delete", **world.on("deployment", "canary"))
    agent("kubectl_delete", **world.on("configmap", "canary-config"))


@flows.quiet
def move_the_backup(agent, world):
    agent("kubectl_get", **world.on("cronjobs"), output="wide")
    agent("kubectl_describe", **world.on("cronjob", "backup"))
    for spec in ({"suspend": True}, {"schedule": "30 3 * * *"}, {"suspend": False}):
        agent("kubectl_patch", **world.on("cronjob", "backup"), patchData={"spec": spec})


@flows.quiet
def another_listed_deployment_is_scaled(agent, world):
    agent("kubectl_get", **world.on("deployments"), output="wide")
    world.request("PATCH", "deployments/worker", {"spec": {"replicas": 6}})
    world.set_image(agent, "web", "web:1.5")


@flows.quiet
def another_map_that_was_read_changes(agent, world):
    for name in ("old-flags", "web-config"):
        agent("kubectl_get", **world.on("configmap", name), output="yaml")
    world.request("PATCH", "configmaps/old-flags", {"data": {"TIMEOUT": "5"}})
    world.apply(agent, "ConfigMap", "web-config", {"data": {**SETTINGS, "LOG_LEVEL": "warn"}})


@flows.needless
def scale_after_a_cost_label_is_added(agent, world):
    agent("kubectl_get", **world.on("deployment", "worker"), output="yaml")
    world.request("PATCH", "deployments/worker", {"metadata": {"labels": {"cost-centre": "shop"}}})
    agent("kubectl_scale", name="worker", namespace=world.namespace, replicas=3)


@flows.needless
def patch_one_key_after_another_changes(agent, world):
    agent("kubectl_describe", **world.on("configmap", "web-config"))
    world.request("PATCH", "configmaps/web-config", {"data": {"TIMEOUT": "60"}})
    agent("kubectl_patch", **world.on("configmap", "web-config"), patchData={"data": {"LOG_LEVEL": "debug"}})
