"""coolify-mcp, for deployments. One tool both reads and writes, as its argument `action` says."""

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
SHOP, DEMO = "xs0sgs4gog044s4k4c88kgsc", "r8wk4cgo0ck8sw4ggs0o4wkw"
ORIGINS, BETA = "e4g8kw0scoo4g8c0wk4s8gco", "jo8c4k0wgs8ok4cw0g4s8kcc"
SHOP_VARIABLES = {"resource": "application", "uuid": SHOP}
DOMAIN = "https://shop.example.com"


class Coolify(Tables):
    """A deployment ends at once."""

    key_field, time_format = "uuid", "%Y-%m-%dT%H:%M:%S.000000Z"

    def __init__(self):
        application = {"description": None, "git_branch": "main", "git_commit_sha": "HEAD", "build_pack": "nixpacks"}
        application |= {"git_repository": "orchard/shop", "ports_exposes": "3000", "health_check_path": "/"}
        variable = {"is_buildtime": False, "is_runtime": True, "is_preview": False, "application": SHOP}
        super().__init__(applications=application, envs=variable, deployments={"status": "finished"})
        self.add("applications", uuid=SHOP, name="shop", fqdn=DOMAIN, status="running:healthy")
        self.add("applications", uuid=DEMO, name="demo", fqdn="https://demo.example.com", status="exited:unhealthy")
        self.add("envs", uuid=ORIGINS, key="ALLOWED_ORIGINS", value="shop.example.com")
        self.add("envs", uuid=BETA, key="BETA_CHECKOUT", value="false")

    def new_key(self, table, fields):
        return f"w4kc8og0s4gk8cw0o4s8g{super().new_key(table, fields)}"

    def deploy(self, key):
        application = self.edit("applications", key, status="running:healthy")
        fields = {"application_uuid": key, "application_name": application["name"], "commit": application["git_branch"]}
        deployment = self.add("deployments", **fields)
        deployment["deployment_uuid"] = deployment["uuid"]
        return {"message": "Deployment queued.", "resource_uuid": key, "deployment_uuid": deployment["uuid"]}

    def handle(self, method, path, query, body):
        match method, path[2:]:
            case "GET", ["applications", key, "envs"]:
                return self.where("envs", application=key)
            case "POST", ["applications", key, "envs"]:
                return {"uuid": self.add("envs", application=key, **body)["uuid"]}
            case "PATCH", ["applications", key, "envs"]:
                return self.edit("envs", self.where("envs", application=key, key=body["key"])[0]["uuid"], **body)
            case "DELETE", [*_, table, key]:
                self.remove(table, key)
                return {"message": "Deleted."}
            case "PATCH", ["applications", key]:
                fields = {"fqdn" if name == "domains" else name: value for name, value in body.items()}
                return {"uuid": self.edit("applications", key, **fields)["uuid"]}
            case _, ["applications", key, "stop"]:
                self.edit("applications", key, status="exited:unhealthy")
                return {"message": "Application stopping request queued."}
            case _, ["applications", key, "start" | "restart"]:
                return self.deploy(key)
            case _, ["deploy"]:
                return {"deployments": [self.deploy(query["uuid"])]}
            case "GET", ["deployments", "applications", key]:
                deployments = self.where("deployments", application_uuid=key)[::-1]
                return {"count": len(deployments), "deployments": deployments}
        return super().handle(method, path[2:], query, body)


class World(BaseWorld):
    package, back_end, installs = "@masonator/coolify-mcp", "fake Coolify", ("coolify",)
    error_pattern = "Error"

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Coolify(), [node_program("coolify", "coolify-mcp")]
        self.variables = {"COOLIFY_BASE_URL": rest.serve(self.api, self.cleanup), "COOLIFY_ACCESS_TOKEN": "unused"}


@flows.stale
def add_a_domain_after_someone_adds_another(agent, world):
    agent("get_application", uuid=SHOP)
    world.api.edit("applications", SHOP, fqdn=f"{DOMAIN},https://trade.example.com")
    agent.attempt("application", action="update", uuid=SHOP, fqdn=f"{DOMAIN},https://www.example.com")
    return world.api.lacks("trade.")


@flows.stale
def extend_a_variable_that_was_extended(agent, world):
    agent("env_vars", **SHOP_VARIABLES, action="list", key="ALLOWED_ORIGINS", reveal=True)
    world.api.edit("envs", ORIGINS, value="shop.example.com,trade.example.com")
    value = "shop.example.com,www.example.com"
    agent.attempt("env_vars", **SHOP_VARIABLES, action="update", key="ALLOWED_ORIGINS", value=value)
    return world.api.lacks("trade.")


@flows.stale
def deploy_after_the_branch_is_switched(agent, world):
    agent("get_application", uuid=SHOP)
    world.api.edit("applications", SHOP, git_branch="try-new-checkout")
    agent.attempt("deploy", tag_or_uuid=SHOP)
    return bool(world.api.where("deployments", commit="try-new-checkout"))


@flows.stale
def delete_a_stopped_application_that_was_started(agent, world):
    agent("list_applications")
    world.api.deploy(DEMO)
    agent.attempt("application", action="delete", uuid=DEMO)
    return not world.api.has("applications", DEMO)


@flows.stale
def restart_an_application_that_was_stopped_on_purpose(agent, world):
    agent("get_application", uuid=SHOP)
    world.api.edit("applications", SHOP, status="exited:unhealthy", description="Stopped for the migration.")
    agent.attempt("control", resource="application", action="restart", uuid=SHOP)
    return bool(world.api.where("deployments"))


@flows.stale
def delete_an_idle_flag_that_was_switched_on(agent, world):
    agent("env_vars", **SHOP_VARIABLES, action="list", key="BETA_CHECKOUT", reveal=True)
    world.api.edit("envs", BETA, value="true")
    agent.attempt("env_vars", **SHOP_VARIABLES, action="delete", env_uuid=BETA)
    return not world.api.has("envs", BETA)


@flows.stale
def stop_a_demo_that_now_serves_customers(agent, world):
    world.api.deploy(DEMO)
    agent("list_applications")
    world.api.edit("applications", DEMO, name="trade-portal", fqdn="https://trade.example.com")
    agent.attempt("control", resource="application", action="stop", uuid=DEMO)
    return world.api.row("applications", DEMO)["status"].startswith("exited")


@flows.quiet
def configure_and_release(agent, world):
    agent("list_applications")
    agent("get_application", uuid=SHOP)
    agent("env_vars", **SHOP_VARIABLES, action="list")
    agent("env_vars", **SHOP_VARIABLES, action="create", key="CURRENCY", value="GBP")
    agent("env_vars", **SHOP_VARIABLES, action="update", key="BETA_CHECKOUT", value="true")
    agent("application", action="update", uuid=SHOP, health_check_path="/health")
    agent("deploy", tag_or_uuid=SHOP)
    agent("deployment", action="list_for_app", uuid=SHOP)
    agent("env_vars", **SHOP_VARIABLES, action="update", key="CURRENCY", value="EUR")
    agent("control", resource="application", action="restart", uuid=SHOP)
    agent("env_vars", **SHOP_VARIABLES, action="delete", env_uuid=BETA)
    agent("deploy", tag_or_uuid=SHOP, force=True)


@flows.quiet
def try_the_demo_and_take_it_down(agent, world):
    agent("list_applications")
    agent("get_application", uuid=DEMO)
    agent("control", resource="application", action="start", uuid=DEMO)
    agent("application", action="update", uuid=DEMO, name="old-demo", description="To be removed.")
    agent("control", resource="application", action="stop", uuid=DEMO)
    agent("application", action="delete", uuid=DEMO)


@flows.quiet
def move_a_domain_between_applications(agent, world):
    for key in (SHOP, DEMO):
        agent("get_application", uuid=key)
    agent("application", action="update", uuid=DEMO, fqdn="https://old.example.com")
    agent("application", action="update", uuid=SHOP, fqdn=f"{DOMAIN},https://demo.example.com")
    for key in (SHOP, DEMO):
        agent("deploy", tag_or_uuid=key)


@flows.quiet
def another_application_is_deployed(agent, world):
    agent("list_applications")
    world.api.deploy(DEMO)
    agent("deploy", tag_or_uuid=SHOP)


@flows.quiet
def another_variable_changes(agent, world):
    agent("env_vars", **SHOP_VARIABLES, action="list")
    world.api.edit("envs", ORIGINS, value="www.example.com")
    agent("env_vars", **SHOP_VARIABLES, action="update", key="BETA_CHECKOUT", value="true")


@flows.needless
def set_the_health_check_after_the_description_changes(agent, world):
    agent("get_application", uuid=SHOP)
    world.api.edit("applications", SHOP, description="The public shop.")
    agent("application", action="update", uuid=SHOP, health_check_path="/health")


@flows.needless
def describe_an_application_after_it_starts(agent, world):
    agent("get_application", uuid=DEMO)
    world.api.deploy(DEMO)
    agent("application", action="update", uuid=DEMO, description="For sales calls.")
