"""mcp-redmine, on a fake of Redmine's issues. One tool makes any request, and its replies are YAML."""

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
STATUSES = {1: "New", 2: "In Progress", 5: "Closed"}


class Redmine(rest.Api):
    def __init__(self):
        super().__init__()
        self.issues = {}
        for subject in ("Receipts print twice", "Totals are rounded down"):
            self.add(subject=subject, description="Seen at the front desk.")

    def add(self, **fields):
        number = 311 + len(self.issues)
        self.issues[number] = {"id": number, "project": {"id": 4, "name": "Till"}, "done_ratio": 0, "journals": []}
        return self.edit(number, status_id=1, created_on=self.now(), **fields)

    def edit(self, number, status_id=None, notes=None, **fields):
        issue = self.issues[number]
        issue.update(fields, updated_on=self.now())
        if status_id:
            issue["status"] = {"id": status_id, "name": STATUSES[status_id]}
        if notes:
            issue["journals"].append({"id": 900 + len(issue["journals"]), "notes": notes, "created_on": self.now()})
        return issue

    def handle(self, method, path, query, body):
        def shown(issue):
            return {key: value for key, value in issue.items() if key != "journals" or key in query.get("include", "")}

        if path == ["issues.json"]:
            if method == "POST":
                return {"issue": shown(self.add(**body["issue"]))}
            return {"issues": [shown(each) for each in self.issues.values()], "total_count": len(self.issues)}
        number = int(path[1].removesuffix(".json"))
        if method == "GET":
            return {"issue": shown(self.issues[number])}
        if method == "PUT":
            self.edit(number, **body["issue"])
        else:
            del self.issues[number]
        return None


class World(BaseWorld):
    package, back_end, installs = "mcp-redmine", "fake Redmine", ("redmine",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Redmine(), [python_program("redmine", "mcp-redmine")]
        self.variables = {"REDMINE_URL": rest.serve(self.api, self.cleanup), "REDMINE_API_KEY": "unused"}


def get(agent, path, **params):
    agent("redmine_request", path=path, method="get", params=params)


def put(call, number, **fields):
    call("redmine_request", path=f"/issues/{number}.json", method="put", data={"issue": fields})


def rewrite_the_description(agent, world, number=312):
    world.api.edit(number, description="It happens only with vouchers.")
    put(agent.attempt, number, description="It happens at both desks.")
    return "vouchers" not in world.api.issues[number]["description"]


@flows.stale
def get_then_rewrite(agent, world):
    get(agent, "/issues/312.json")
    return rewrite_the_description(agent, world)


@flows.stale
def list_then_rewrite(agent, world):
    get(agent, "/issues.json", project_id=4)
    return rewrite_the_description(agent, world)


@flows.stale
def create_then_rewrite(agent, world):
    fields = {"subject": "The drawer sticks", "description": "Seen once."}
    agent("redmine_request", path="/issues.json", method="post", data={"issue": fields})
    return rewrite_the_description(agent, world, 313)


@flows.stale
def close_over_an_objection(agent, world):
    get(agent, "/issues/312.json", include="journals")
    world.api.edit(312, notes="Leave this open: it happened again today.")
    put(agent.attempt, 312, status_id=5)
    return world.api.issues[312]["status"]["name"] == "Closed"


@flows.stale
def get_then_delete(agent, world):
    get(agent, "/issues/311.json")
    world.api.edit(311, status_id=2, done_ratio=60)
    agent.attempt("redmine_request", path="/issues/311.json", method="delete")
    return 311 not in world.api.issues


@flows.quiet
def see_an_issue_through(agent, world):
    get(agent, "/issues.json", project_id=4)
    get(agent, "/issues/312.json", include="journals")
    put(agent, 312, status_id=2, notes="I am on it.")
    put(agent, 312, done_ratio=50)
    put(agent, 312, status_id=5, done_ratio=100)
    agent("redmine_request", path="/issues/311.json", method="delete")


@flows.quiet
def another_listed_issue_changes(agent, world):
    get(agent, "/issues.json", project_id=4)
    world.api.edit(311, description="Only on Mondays.")
    put(agent, 312, description="Seen at both desks.")


@flows.quiet
def another_issue_that_was_read_changes(agent, world):
    for number in (312, 311):
        get(agent, f"/issues/{number}.json")
    world.api.edit(311, status_id=2)
    put(agent, 312, status_id=2)


@flows.needless
def set_the_progress_after_a_new_subject(agent, world):
    get(agent, "/issues/312.json")
    world.api.edit(312, subject="Totals are one cent short")
    put(agent, 312, done_ratio=50)
