"""Argo CD's own server. An update replaces the whole application, and a sync is an act."""

import copy
import hashlib
import itertools

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
RETRY = {"limit": 2, "backoff": {"duration": "5s", "maxDuration": "3m", "factor": 2}}


def commit(label):
    return hashlib.sha1(label.encode()).hexdigest()


def application(name, revision="main", namespace="shop", **policy):
    source = {"repoURL": "https://git.example.invalid/orchard/deploy", "path": f"apps/{name}"}
    spec = {"project": "default", "source": {**source, "targetRevision": revision}}
    spec["destination"] = {"name": "in-cluster", "namespace": namespace}
    spec["syncPolicy"] = {"syncOptions": [], "retry": RETRY, **policy}
    return copy.deepcopy({"metadata": {"name": name, "namespace": "argocd"}, "spec": spec})


class ArgoCd(rest.Api):
    """The API and the controller. A sync ends just after its answer, so the next read shows its result."""

    def __init__(self):
        super().__init__()
        self.apps, self.heads, self._versions = {}, {"main": commit("first")}, itertools.count(88120, 17)
        self.version = 0
        for name in ("web", "worker", "preview-41"):
            self.save(application(name))
            self.sync(name)

    def save(self, app):
        name = app["metadata"]["name"]
        metadata = {**app["metadata"], "creationTimestamp": self.now(), "generation": 0}
        status = {"health": {"status": "Missing"}, "history": [], "sourceType": "Kustomize", "summary": {}}
        self.apps.setdefault(name, {"metadata": metadata, "status": status})["spec"] = app["spec"]
        return self.reconcile(name)

    def reconcile(self, name):
        app, self.version = self.apps[name], next(self._versions)
        spec, status = app["spec"], app["status"]
        head = self.heads.setdefault(spec["source"]["targetRevision"], commit(spec["source"]["targetRevision"]))
        is_synced = status["history"] and status["history"][-1]["revision"] == head
        compared = copy.deepcopy({"source": spec["source"], "destination": spec["destination"]})
        status["sync"] = {"status": "Synced" if is_synced else "OutOfSync", "comparedTo": compared, "revision": head}
        status["reconciledAt"] = self.now()
        app["metadata"] |= {"resourceVersion": str(self.version), "generation": app["metadata"]["generation"] + 1}
        return app

    def sync(self, name, revision=None):
        status = self.apps[name]["status"]
        answer = {**copy.deepcopy(self.apps[name]), "operation": {"initiatedBy": {"username": "ines"}, "sync": {}}}
        revision, moment = revision or status["sync"]["revision"], self.now()
        status["history"].append({"id": len(status["history"]), "revision": revision, "deployedAt": moment})
        status["operationState"] = {"phase": "Succeeded", "finishedAt": moment, "syncResult": {"revision": revision}}
        status |= {"health": {"status": "Healthy"}, "summary": {"images": [f"orchard/{name}:{revision[:7]}"]}}
        self.reconcile(name)
        return answer

    def push(self, label):
        self.heads["main"] = commit(label)
        for name in self.apps:
            self.reconcile(name)

    def handle(self, method, path, query, body):
        match method, path[3:]:
            case "GET", []:
                return {"metadata": {"resourceVersion": str(self.version)}, "items": list(self.apps.values())}
            case ("POST", []) | ("PUT", [_]):
                return self.save(body)
            case "GET", [name]:
                return self.apps[name]
            case "GET", [name, "resource-tree"]:
                status, namespace = self.apps[name]["status"], self.apps[name]["spec"]["destination"]["namespace"]
                pod = f"{name}-{status['operationState']['syncResult']['revision'][:9]}-x7k2p"
                common = {"namespace": namespace, "health": status["health"], **status["summary"]}
                return {
                    "nodes": [{"kind": "Deployment", "name": name, **common}, {"kind": "Pod", "name": pod, **common}]
                }
            case "POST", [name, "sync"]:
                return self.sync(name, (body or {}).get("revision"))
            case "DELETE", [name]:
                del self.apps[name]
                self.version = next(self._versions)
                return {}
        raise KeyError(path)


class World(BaseWorld):
    package, back_end, installs = "argocd-mcp", "fake Argo CD", ("argocd",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = ArgoCd(), [node_program("argocd", "argocd-mcp"), "stdio"]
        self.variables = {"ARGOCD_BASE_URL": rest.serve(self.api, self.cleanup), "ARGOCD_API_TOKEN": "unused"}

    def deployed(self, name):
        return self.api.apps[name]["status"]["history"][-1]["revision"]


def update(agent, name, *settings, **policy):
    agent("update_application", applicationName=name, application=application(name, *settings, **policy))


@flows.stale
def turn_on_automatic_sync_over_a_pinned_revision(agent, world):
    agent("get_application", applicationName="web")
    world.api.save(application("web", "v1.4.1"))
    update(agent.attempt, "web", automated={"prune": True, "selfHeal": True})
    return "v1.4.1" not in str(world.api.apps["web"]["spec"])


@flows.stale
def move_to_a_tag_over_a_new_sync_option(agent, world):
    agent("list_applications")
    agent("get_application", applicationName="worker")
    world.api.save(application("worker", syncOptions=["Prune=false"]))
    update(agent.attempt, "worker", "v1.5.0")
    return "Prune=false" not in str(world.api.apps["worker"]["spec"])


@flows.stale
def sync_after_a_commit_that_was_not_seen(agent, world):
    world.api.push("reviewed")
    agent("get_application", applicationName="web")
    world.api.push("untested")
    agent.attempt("sync_application", applicationName="web")
    return world.deployed("web") == commit("untested")


@flows.stale
def list_then_sync_an_application_now_aimed_at_production(agent, world):
    world.api.push("second")
    agent("list_applications")
    world.api.save(application("preview-41", namespace="production"))
    agent.attempt("sync_application", applicationName="preview-41", prune=True)
    return world.deployed("preview-41") == commit("second")


@flows.stale
def roll_back_over_a_hotfix(agent, world):
    world.api.push("broken")
    world.api.sync("web")
    agent("get_application", applicationName="web")
    agent("get_application_resource_tree", applicationName="web")
    world.api.push("hotfix")
    world.api.sync("web")
    agent.attempt("sync_application", applicationName="web", revision=commit("first"))
    return world.deployed("web") != commit("hotfix")


@flows.stale
def list_then_delete_a_preview_that_is_in_use_again(agent, world):
    agent("list_applications", search="preview")
    world.api.save(application("preview-41", "demo-for-friday"))
    agent.attempt("delete_application", applicationName="preview-41", cascade=True)
    return "preview-41" not in world.api.apps


@flows.stale
def update_an_own_application_that_was_moved(agent, world):
    agent("create_application", application=application("preview-42", "vouchers"))
    world.api.save(application("preview-42", "vouchers", "previews"))
    agent("get_application", applicationName="preview-42")
    world.api.save(application("preview-42", "vouchers", "previews-eu"))
    update(agent.attempt, "preview-42", "vouchers-2", "previews")
    return "previews-eu" not in str(world.api.apps["preview-42"]["spec"])


@flows.quiet
def release_to_two_applications(agent, world):
    agent("list_applications")
    for name in ("worker", "web"):
        agent("get_application", applicationName=name)
        update(agent, name, "v1.5.0")
        agent("sync_application", applicationName=name)
        agent("get_application_resource_tree", applicationName=name)
    update(agent, "web", "v1.5.1")
    agent("sync_application", applicationName="web", prune=True)
    update(agent, "worker", "v1.5.0", automated={"prune": False, "selfHeal": True})


@flows.quiet
def make_a_preview_and_remove_it(agent, world):
    agent("list_applications", search="preview")
    agent("create_application", application=application("preview-42", "vouchers"))
    agent("sync_application", applicationName="preview-42")
    agent("get_application", applicationName="preview-42")
    agent("delete_application", applicationName="preview-41")
    update(agent, "preview-42", "vouchers-2")
    agent("sync_application", applicationName="preview-42")
    agent("delete_application", applicationName="preview-42", cascade=True)


@flows.quiet
def the_controller_looks_again_and_finds_nothing_new(agent, world):
    agent("get_application", applicationName="web")
    world.api.reconcile("web")
    update(agent, "web", "v1.5.0")


@flows.quiet
def another_listed_application_is_synced(agent, world):
    world.api.push("second")
    agent("list_applications")
    world.api.sync("worker")
    agent("sync_application", applicationName="web")


@flows.quiet
def another_preview_appears(agent, world):
    agent("list_applications")
    agent("get_application", applicationName="preview-41")
    world.api.save(application("preview-43", "receipts"))
    agent("delete_application", applicationName="preview-41")


@flows.needless
def change_the_retries_after_someone_syncs(agent, world):
    agent("get_application", applicationName="worker")
    world.api.sync("worker")
    update(agent, "worker", retry={**RETRY, "limit": 5})


@flows.needless
def sync_after_a_team_label_is_added(agent, world):
    world.api.push("second")
    agent("get_application", applicationName="web")
    world.api.reconcile("web")["metadata"]["labels"] = {"team": "till"}
    agent("sync_application", applicationName="web")
