"""LaunchDarkly's own server, for feature flags. A write is a JSON Patch, which names rules by their places."""

import copy

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
PROJECT = {"projectKey": "shop"}
CHECKOUT, BANNER = "new-checkout", "spring-banner"
LIVE, TEST = "/environments/production", "/environments/test"


def rule(attribute, *values):
    clause = {"attribute": attribute, "op": "in", "values": list(values), "negate": False}
    return {"variation": 0, "clauses": [clause], "trackEvents": False}


def rollout(percent):
    weights = (percent * 1000, 100000 - percent * 1000)
    return {"rollout": {"variations": [{"variation": place, "weight": each} for place, each in enumerate(weights)]}}


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


class LaunchDarkly(Tables):
    """The flags of one project."""

    key_field, created_field, updated_field = "key", None, None

    def __init__(self):
        flag = {"kind": "boolean", "description": "", "_version": 1, "creationDate": 1777881600000, "temporary": True}
        flag |= {"variations": [{"value": True}, {"value": False}], "_links": {}, "customProperties": {}}
        super().__init__(flags=flag | {"archived": False, "experiments": {"baselineIdx": 0, "items": []}})
        self.create(key=CHECKOUT, name="New checkout", tags=["payments"])
        self.create(key=BANNER, name="Spring banner")
        rules = [rule("group", "staff"), rule("country", "GB", "IE")]
        self.patch(CHECKOUT, replace(f"{LIVE}/on", True), replace(f"{LIVE}/rules", rules))
        self.patch(CHECKOUT, replace(f"{LIVE}/fallthrough", rollout(10)))

    def create(self, **fields):
        setting = {"on": False, "archived": False, "salt": "5d1c", "sel": "9a7e", "lastModified": 1777881600000}
        setting |= {"version": 1, "targets": [], "rules": [], "fallthrough": {"variation": 0}, "offVariation": 1}
        setting |= {"_site": {}, "trackEvents": False, "trackEventsFallthrough": False}
        settings = {name: copy.deepcopy(setting) | {"_environmentName": name} for name in ("production", "test")}
        return self.add("flags", **{"tags": []} | fields, environments=settings)

    def patch(self, key, *operations):
        flag = self.row("flags", key)
        for operation in operations:
            *steps, last = operation["path"].split("/")[1:]
            parent = flag
            for step in steps:
                parent = parent[int(step) if isinstance(parent, list) else step]
            if isinstance(parent, list):
                last = len(parent) if last == "-" else int(last)
            if operation["op"] == "remove":
                del parent[last]
            elif operation["op"] == "add" and isinstance(parent, list):
                parent.insert(last, operation["value"])
            else:
                parent[last] = operation["value"]
            if steps[:1] == ["environments"]:
                flag["environments"][steps[1]]["version"] += 1
                flag["environments"][steps[1]]["lastModified"] += 67000
        flag["_version"] += 1
        return flag

    def handle(self, method, path, query, body):
        match method, path[4:]:
            case "GET", []:
                flags = [shown(flag, query, ("rules", "targets", "fallthrough")) for flag in self.where("flags")]
                flags = [flag for flag in flags if not flag["archived"]]
                return {"items": flags, "_links": {}, "totalCount": len(flags)}
            case "POST", []:
                raise rest.ApiError(201, self.create(**body))  # the server accepts no other status
            case "GET", [key]:
                return shown(self.row("flags", key), query)
            case "PATCH", [key]:
                return self.patch(key, *body["patch"])
        return self.remove("flags", path[4])


def shown(flag, query, left_out=()):
    settings = {name: each for name, each in flag["environments"].items() if query.get("env", name) == name}
    kept = {name: {k: v for k, v in each.items() if k not in left_out} for name, each in settings.items()}
    return flag | {"environments": kept}


class World(BaseWorld):
    package, back_end, installs = "@launchdarkly/mcp-server", "fake LaunchDarkly", ("launchdarkly",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api = LaunchDarkly()
        self.command = [node_program("launchdarkly", "mcp"), "start", "--api-key", "unused"]
        self.command += ["--server-url", rest.serve(self.api, self.cleanup)]
        self.live = self.api.row("flags", CHECKOUT)["environments"]["production"]


def get(agent, key, **options):
    agent("get-feature-flag", request=PROJECT | {"featureFlagKey": key, **options})


def update(send, key, *operations):
    send("update-feature-flag", request=PROJECT | {"featureFlagKey": key, "PatchWithComment": {"patch": operations}})


@flows.stale
def remove_a_rule_after_the_rules_shift(agent, world):
    get(agent, CHECKOUT)
    world.api.patch(CHECKOUT, add(f"{LIVE}/rules/0", rule("plan", "wholesale")))
    update(agent.attempt, CHECKOUT, remove(f"{LIVE}/rules/0"))
    return world.api.lacks("wholesale")


@flows.stale
def widen_a_rollout_that_was_rolled_back(agent, world):
    get(agent, CHECKOUT, env="production")
    world.api.patch(CHECKOUT, replace(f"{LIVE}/fallthrough", rollout(0)))
    update(agent.attempt, CHECKOUT, replace(f"{LIVE}/fallthrough", rollout(25)))
    return world.live["fallthrough"] != rollout(0)


@flows.stale
def replace_the_countries_after_one_is_added(agent, world):
    get(agent, CHECKOUT)
    world.api.patch(CHECKOUT, add(f"{LIVE}/rules/1/clauses/0/values/-", "NL"))
    update(agent.attempt, CHECKOUT, replace(f"{LIVE}/rules/1/clauses/0/values", ["GB", "IE", "FR"]))
    return world.api.lacks("'NL'")


@flows.stale
def delete_an_idle_flag_that_was_switched_on(agent, world):
    agent("list-feature-flags", request=PROJECT | {"env": "production"})
    world.api.patch(BANNER, replace(f"{LIVE}/on", True))
    agent.attempt("delete-feature-flag", request=PROJECT | {"featureFlagKey": BANNER})
    return not world.api.has("flags", BANNER)


@flows.stale
def switch_on_a_flag_whose_audience_changed(agent, world):
    world.api.patch(BANNER, add(f"{LIVE}/rules/0", rule("group", "staff")), replace(f"{LIVE}/fallthrough/variation", 1))
    get(agent, BANNER, env="production")
    world.api.patch(BANNER, replace(f"{LIVE}/fallthrough/variation", 0))
    update(agent.attempt, BANNER, replace(f"{LIVE}/on", True))
    return world.api.row("flags", BANNER)["environments"]["production"]["on"]


@flows.stale
def replace_the_tags_of_a_listed_flag(agent, world):
    agent("list-feature-flags", request=PROJECT)
    world.api.patch(CHECKOUT, add("/tags/-", "audited"))
    update(agent.attempt, CHECKOUT, replace("/tags", ["payments", "q2"]))
    return world.api.lacks("audited")


@flows.stale
def archive_a_temporary_flag_that_became_permanent(agent, world):
    get(agent, BANNER)
    world.api.patch(BANNER, replace("/temporary", False), replace("/description", "Kept for every season."))
    update(agent.attempt, BANNER, replace("/archived", True))
    return world.api.row("flags", BANNER)["archived"]


@flows.quiet
def create_and_release_a_flag(agent, world):
    agent("list-feature-flags", request=PROJECT)
    agent("create-feature-flag", request=PROJECT | {"FeatureFlagBody": {"key": "gift-cards", "name": "Gift cards"}})
    update(agent, "gift-cards", replace(f"{TEST}/on", True))
    get(agent, "gift-cards", env="production")
    update(agent, "gift-cards", add(f"{LIVE}/rules/-", rule("group", "staff")), replace(f"{LIVE}/on", True))
    for percent in (5, 50, 100):
        update(agent, "gift-cards", replace(f"{LIVE}/fallthrough", rollout(percent)))
    update(agent, "gift-cards", remove(f"{LIVE}/rules/0"))


@flows.quiet
def rework_the_rules(agent, world):
    get(agent, CHECKOUT)
    get(agent, CHECKOUT, env="production")
    update(agent, CHECKOUT, add(f"{LIVE}/rules/0", rule("plan", "wholesale")))
    update(agent, CHECKOUT, add(f"{LIVE}/rules/2/clauses/0/values/-", "FR"))
    update(agent, CHECKOUT, remove(f"{LIVE}/rules/1"))
    update(agent, CHECKOUT, replace("/description", "For wholesale, and three countries."))


@flows.quiet
def retire_old_flags(agent, world):
    agent("list-feature-flags", request=PROJECT)
    for key in (BANNER, CHECKOUT):
        get(agent, key)
        update(agent, key, replace(f"{LIVE}/on", False))
        update(agent, key, replace("/archived", True))
    agent("delete-feature-flag", request=PROJECT | {"featureFlagKey": BANNER})


@flows.quiet
def another_flag_is_switched_on(agent, world):
    agent("list-feature-flags", request=PROJECT)
    get(agent, CHECKOUT)
    world.api.patch(BANNER, replace(f"{LIVE}/on", True))
    update(agent, CHECKOUT, replace(f"{LIVE}/fallthrough", rollout(25)))


@flows.quiet
def a_new_flag_joins_the_list(agent, world):
    agent("list-feature-flags", request=PROJECT)
    world.api.create(key="dark-mode", name="Dark mode")
    agent("delete-feature-flag", request=PROJECT | {"featureFlagKey": BANNER})


@flows.needless
def widen_a_rollout_after_the_test_environment_changes(agent, world):
    get(agent, CHECKOUT)
    world.api.patch(CHECKOUT, replace(f"{TEST}/on", True))
    update(agent, CHECKOUT, replace(f"{LIVE}/fallthrough", rollout(25)))


@flows.needless
def describe_a_flag_after_it_is_tagged(agent, world):
    get(agent, CHECKOUT)
    world.api.patch(CHECKOUT, add("/tags/-", "audited"))
    update(agent, CHECKOUT, replace("/description", "The checkout on one page."))
