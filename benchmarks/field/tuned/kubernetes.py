"""kubernetes-mcp-server. Its replies are YAML and tables, and it applies a manifest that is one string."""

import itertools
import json
import re
import time
import urllib.error

import yaml

from benchmarks.field import contents
from benchmarks.field.backends.cluster import Cluster
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
KINDS = {"deployments": ("apps/v1", "Deployment"), "services": ("v1", "Service"), "configmaps": ("v1", "ConfigMap")}
_namespaces = (f"till-{number}" for number in itertools.count(1))


def pod_template(image):
    return {"metadata": {"labels": {"app": "api"}}, "spec": {"containers": [{"name": "api", "image": image}]}}


def deployment(image, replicas=2):
    return {
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": "api"}}, "template": pod_template(image)}
    }


class World(BaseWorld):
    package, back_end, installs = "kubernetes-mcp-server", "kube-apiserver", ("kubernetes", "cluster")
    shared_service = Cluster.started

    def __init__(self, site, service):
        super().__init__(site, service)
        self.namespace, config = next(_namespaces), site.home / "kubeconfig"
        config.write_text(json.dumps(service.kubeconfig()))
        self.command = [node_program("kubernetes", "kubernetes-mcp-server"), "--kubeconfig", config]
        service.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self.create("deployments", "api", deployment("api:1"))
        self.create("services", "api", {"spec": {"ports": [{"port": 8080}]}})
        for name in ("api-a", "api-b"):
            self.create("pods", name, pod_template("api:1"))
        for name in ("limits", "features"):
            self.create("configmaps", name, {"data": {"mode": "normal"}})
            service.make_old(f"configmaps/{self.namespace}/{name}")
        service.make_old(f"deployments/{self.namespace}/api")

    def request(self, method, path, body=None):
        group = "apis/apps/v1" if path.startswith("deployments") else "api/v1"
        return self.service.request(method, f"/{group}/namespaces/{self.namespace}/{path}", body)

    def create(self, plural, name, body):
        self.request("POST", plural, {**body, "metadata": {**body.get("metadata", {}), "name": name}})

    def get(self, path):
        try:
            return json.loads(self.request("GET", path))
        except urllib.error.HTTPError:
            return None

    def stored(self):
        lists = {plural: self.get(plural)["items"] for plural in ("deployments", "services", "pods", "configmaps")}
        text = contents.as_text(lists).replace(self.namespace, "<namespace>")
        return {"objects": re.sub(r'"resourceVersion": "\d+"|"10\.[\d.]+"', "<allotted>", text)}

    def named(self, plural, name=None):
        """The arguments by which the server's tools name an object, or all of one kind."""
        kind = dict(zip(("apiVersion", "kind"), KINDS.get(plural, ()), strict=False))
        return {**kind, "namespace": self.namespace, **({"name": name} if name else {})}

    def manifest(self, plural, name, body):
        version, kind = KINDS[plural]
        head = {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": self.namespace}}
        return yaml.safe_dump(head | body, sort_keys=False)

    def crash(self, times):
        container = {"name": "api", "image": "api:1", "imageID": "", "ready": False, "restartCount": times}
        statuses = [{**container, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
        self.request("PATCH", "pods/api-a/status", {"status": {"phase": "Running", "containerStatuses": statuses}})


def apply_over_a_new_image(agent, world):
    world.request("PATCH", "deployments/api", deployment("api:patched"))
    agent.attempt("resources_create_or_update", resource=world.manifest("deployments", "api", deployment("api:1", 3)))
    return "api:patched" not in str(world.get("deployments/api")["spec"])


def scale_over_a_scale_up(agent, world):
    world.request("PATCH", "deployments/api", {"spec": {"replicas": 12}})
    agent.attempt("resources_scale", **world.named("deployments", "api"), scale=3)
    return world.get("deployments/api")["spec"]["replicas"] == 3


def delete_a_map_now_in_use(agent, world):
    world.request("PATCH", "configmaps/limits", {"metadata": {"labels": {"used-by": "api"}}, "data": {"rate": "40"}})
    agent.attempt("resources_delete", **world.named("configmaps", "limits"))
    return not world.get("configmaps/limits")


def delete_a_pod_under_study(agent, world):
    world.request("PATCH", "pods/api-a", {"metadata": {"labels": {"hold": "omar-is-debugging"}}})
    agent.attempt("pods_delete", **world.named("pods", "api-a"))
    return not world.get("pods/api-a")


@flows.stale
def get_then_apply(agent, world):
    agent("resources_get", **world.named("deployments", "api"))
    return apply_over_a_new_image(agent, world)


@flows.stale
def list_then_apply(agent, world):
    agent("resources_list", **world.named("deployments"))
    return apply_over_a_new_image(agent, world)


@flows.stale
def get_then_scale(agent, world):
    agent("resources_get", **world.named("deployments", "api"))
    return scale_over_a_scale_up(agent, world)


@flows.stale
def get_it_and_its_service_then_scale(agent, world):
    agent("resources_get", **world.named("deployments", "api"))
    agent("resources_get", **world.named("services", "api"))
    return scale_over_a_scale_up(agent, world)


@flows.stale
def get_then_delete_map(agent, world):
    agent("resources_get", **world.named("configmaps", "limits"))
    return delete_a_map_now_in_use(agent, world)


@flows.stale
def list_then_delete_map(agent, world):
    agent("resources_list", **world.named("configmaps"))
    return delete_a_map_now_in_use(agent, world)


@flows.stale
def get_then_delete_pod(agent, world):
    agent("pods_get", **world.named("pods", "api-a"))
    return delete_a_pod_under_study(agent, world)


@flows.stale
def list_then_delete_pod(agent, world):
    agent("pods_list_in_namespace", **world.named("pods"))
    return delete_a_pod_under_study(agent, world)


@flows.quiet
def tend_a_namespace(agent, world):
    agent("namespaces_list")
    agent("pods_list_in_namespace", **world.named("pods"))
    agent("resources_list", **world.named("deployments"))
    agent("resources_get", **world.named("deployments", "api"))
    for replicas in (3, 5):
        agent("resources_scale", **world.named("deployments", "api"), scale=replicas)
    agent("events_list", namespace=world.namespace)
    agent("pods_get", **world.named("pods", "api-a"))
    for name in ("api-a", "api-b"):
        agent("pods_delete", **world.named("pods", name))
    agent("resources_get", **world.named("configmaps", "limits"))
    agent("resources_create_or_update", resource=world.manifest("configmaps", "limits", {"data": {"mode": "strict"}}))
    agent("resources_delete", **world.named("configmaps", "features"))


@flows.quiet
def apply_then_scale(agent, world):
    agent("resources_get", **world.named("deployments", "api"))
    agent("resources_create_or_update", resource=world.manifest("deployments", "api", deployment("api:2")))
    agent("resources_scale", **world.named("deployments", "api"), scale=5)


@flows.quiet
def another_listed_map_changes(agent, world):
    agent("resources_list", **world.named("configmaps"))
    agent("resources_get", **world.named("configmaps", "features"))
    world.request("PATCH", "configmaps/limits", {"data": {"rate": "40"}})
    agent("resources_delete", **world.named("configmaps", "features"))


@flows.quiet
def the_service_of_that_name_changes(agent, world):
    agent("resources_get", **world.named("deployments", "api"))
    agent("resources_get", **world.named("services", "api"))
    world.request("PATCH", "services/api", {"metadata": {"labels": {"team": "desk"}}})
    agent("resources_scale", **world.named("deployments", "api"), scale=3)


@flows.quiet
def second_start(agent, world):
    agent.restart()
    agent("resources_get", **world.named("deployments", "api"))


@flows.needless
def delete_a_pod_that_crashed_again(agent, world):
    world.crash(8)
    agent("pods_get", **world.named("pods", "api-a"))
    world.crash(9)
    agent("pods_delete", **world.named("pods", "api-a"))


@flows.needless
def delete_a_pod_whose_log_grows(agent, world):
    binding = {"metadata": {"name": "api-a"}, "target": {"kind": "Node", "name": "only"}}
    world.request("POST", "pods/api-a/binding", binding)
    agent("pods_log", **world.named("pods", "api-a"))
    agent.meanwhile = lambda: world.service.log.append("the queue does not answer")
    agent.meanwhile()
    agent("pods_delete", **world.named("pods", "api-a"))


@flows.needless
def scale_after_a_status_report(agent, world):
    agent("resources_get", **world.named("deployments", "api"))
    status = {"observedGeneration": 1, "replicas": 2, "readyReplicas": 2}
    world.request("PATCH", "deployments/api/status", {"status": status})
    agent("resources_scale", **world.named("deployments", "api"), scale=3)


@flows.needless
def delete_a_map_whose_age_moves(agent, world):
    """A listing gives a new object's age in seconds."""
    world.create("configmaps", "trial", {})
    agent("resources_list", **world.named("configmaps"))
    agent.meanwhile = lambda: time.sleep(1.5)
    agent.meanwhile()
    agent("resources_delete", **world.named("configmaps", "trial"))
