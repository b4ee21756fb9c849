"""A GitLab server, on a fake of one project. A thing has both an `id` and an `iid`."""

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
PROJECT = {"project_id": "orchard/till"}
ISSUE, REQUEST = {**PROJECT, "issue_iid": "2"}, {**PROJECT, "merge_request_iid": "2"}
SITE = "https://gitlab.example.invalid"
USER = {"id": 31, "username": "ines", "name": "Ines", "avatar_url": None, "web_url": f"{SITE}/ines"}


class GitLab(rest.Api):
    def __init__(self):
        super().__init__()
        self.things = {"issues": {}, "merge_requests": {}}
        for title in ("Receipts print twice", "Totals are rounded down"):
            self.add("issues", title=title)
        for title in ("Print once", "Round totals"):
            branches = {"source_branch": title.lower().replace(" ", "-"), "target_branch": "main", "sha": "a1" * 20}
            self.add("merge_requests", title=title, **branches, merged_at=None, merge_commit_sha=None, draft=False)

    def add(self, kind, **fields):
        iid = len(self.things[kind]) + 1
        self.things[kind][iid] = {
            "id": 1000 * len(kind) + iid,
            "iid": iid,
            "project_id": 77,
            "web_url": f"{SITE}/orchard/till/-/{kind}/{iid}",
            "description": "Seen at the front desk.",
            "state": "opened",
            "author": USER,
            "assignees": [],
            "labels": ["bug"],
            "milestone": None,
            "user_notes_count": 0,
            "created_at": self.now(),
            "closed_at": None,
        }
        return self.edit(kind, iid, **fields)

    def edit(self, kind, iid, state_event=None, **fields):
        thing = self.things[kind][iid]
        thing.update({key: value for key, value in fields.items() if value is not None or key not in thing})
        if isinstance(thing["labels"], str):
            thing["labels"] = thing["labels"].split(",")
        if state_event == "close":
            thing.update(state="closed", closed_at=self.now())
        thing["updated_at"] = self.now()
        return thing

    def handle(self, method, path, query, body):
        match method, *path[4:]:
            case "GET", kind:
                return [each for each in self.things[kind].values() if each["state"] == "opened"]
            case "GET", kind, iid:
                return self.things[kind][int(iid)]
            case "PUT", kind, iid:
                return self.edit(kind, int(iid), **body)
            case "PUT", kind, iid, "merge":
                return self.edit(kind, int(iid), state="merged", merged_at=self.now(), merge_commit_sha="c3" * 20)
            case "POST", kind, iid, "notes":
                thing = self.edit(kind, int(iid), user_notes_count=self.things[kind][int(iid)]["user_notes_count"] + 1)
                return {"id": 9001, "body": body["body"], "author": USER, "created_at": thing["updated_at"]}
        raise KeyError(path)


class World(BaseWorld):
    package, back_end, installs = "@zereight/mcp-gitlab", "fake GitLab", ("gitlab",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = GitLab(), [node_program("gitlab", "mcp-gitlab")]
        self.issue, self.request = (self.api.things[kind][2] for kind in ("issues", "merge_requests"))
        url = rest.serve(self.api, self.cleanup)
        self.variables = {"GITLAB_API_URL": f"{url}/api/v4", "GITLAB_PERSONAL_ACCESS_TOKEN": "unused"}


def rewrite_the_description(agent, world):
    world.api.edit("issues", 2, description="Seen at the front desk, and only with vouchers.")
    agent.attempt("update_issue", **ISSUE, description="## Where\nAt the front desk.")
    return "vouchers" not in world.issue["description"]


@flows.stale
def get_then_rewrite_issue(agent, world):
    agent("get_issue", **ISSUE)
    return rewrite_the_description(agent, world)


@flows.stale
def list_by_project_number_then_rewrite_by_its_path(agent, world):
    agent("list_issues", project_id="77")
    return rewrite_the_description(agent, world)


@flows.stale
def get_the_issue_and_the_request_of_that_number_then_label(agent, world):
    agent("get_issue", **ISSUE)
    agent("get_merge_request", **REQUEST)
    world.api.edit("issues", 2, labels=["bug", "urgent"])
    agent.attempt("update_issue", **ISSUE, labels=["bug", "money"])
    return "urgent" not in world.issue["labels"]


@flows.stale
def get_then_merge_after_a_push(agent, world):
    agent("get_merge_request", **REQUEST)
    world.api.edit("merge_requests", 2, sha="b2" * 20)
    agent.attempt("merge_merge_request", **REQUEST)
    return world.request["state"] == "merged"


@flows.stale
def list_then_retitle_a_request(agent, world):
    agent("list_merge_requests", **PROJECT)
    world.api.edit("merge_requests", 2, title="Draft: Round totals")
    agent.attempt("update_merge_request", **REQUEST, title="Round totals to the cent")
    return "Draft" not in world.request["title"]


@flows.quiet
def triage_and_merge(agent, world):
    agent("list_issues", **PROJECT)
    agent("get_issue", **ISSUE)
    agent("create_note", **PROJECT, noteable_type="issue", noteable_iid="2", body="I am on it.")
    agent("update_issue", **ISSUE, labels=["bug", "money"])
    agent("get_merge_request", **REQUEST)
    agent("update_merge_request", **REQUEST, title="Round totals to the cent")
    agent("merge_merge_request", **REQUEST)
    agent("update_issue", **ISSUE, state_event="close")


@flows.quiet
def another_listed_issue_changes(agent, world):
    agent("list_issues", **PROJECT)
    world.api.edit("issues", 1, description="Only on Mondays.")
    agent("update_issue", **ISSUE, description="Seen at both desks.")


@flows.quiet
def the_request_of_that_number_changes(agent, world):
    agent("get_issue", **ISSUE)
    agent("get_merge_request", **REQUEST)
    world.api.edit("merge_requests", 2, description="Rounds half up.")
    agent("update_issue", **ISSUE, description="Seen at both desks.")


@flows.needless
def label_after_a_new_title(agent, world):
    agent("get_issue", **ISSUE)
    world.api.edit("issues", 2, title="Totals are one cent short")
    agent("update_issue", **ISSUE, labels=["bug", "money"])
