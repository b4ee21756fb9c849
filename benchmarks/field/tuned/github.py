"""The npm GitHub server. It marks no tool as read-only."""

from benchmarks.field.backends import rest
from benchmarks.field.backends.github import PULL, GitHub
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
REPO = {"owner": "orchard", "repo": "till"}
ISSUE, REQUEST = {**REPO, "issue_number": 22}, {**REPO, "pull_number": PULL}
COMMIT = {**REPO, "branch": "main", "message": "Update"}


class World(BaseWorld):
    package, back_end, installs = "@modelcontextprotocol/server-github", "fake GitHub", ("github",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.hub = GitHub()
        self.command = [node_program("github", "mcp-server-github")]
        self.variables = {
            **rest.in_place_of("https://api.github.com", self.hub, self),
            "GITHUB_PERSONAL_ACCESS_TOKEN": "unused",
        }


def rewrite_the_body(agent, hub):
    hub.edit_issue(22, body="Seen at the front desk, and only with vouchers.")
    agent.attempt("update_issue", **ISSUE, body="## Where\nAt the front desk.")
    return "vouchers" not in hub.issues[22]["body"]


def merge_after_a_push(agent, hub):
    hub.push_to_pull()
    agent.attempt("merge_pull_request", **REQUEST, merge_method="squash")
    return hub.merged is not None


@flows.stale
def get_then_rewrite_issue(agent, world):
    agent("get_issue", **ISSUE)
    return rewrite_the_body(agent, world.hub)


@flows.stale
def list_then_rewrite_issue(agent, world):
    agent("list_issues", **REPO, state="open")
    return rewrite_the_body(agent, world.hub)


@flows.stale
def search_then_rewrite_issue(agent, world):
    agent("search_issues", q="repo:orchard/till is:issue totals")
    return rewrite_the_body(agent, world.hub)


@flows.stale
def get_then_merge(agent, world):
    agent("get_pull_request", **REQUEST)
    return merge_after_a_push(agent, world.hub)


@flows.stale
def list_and_read_files_then_merge(agent, world):
    agent("list_pull_requests", **REPO, state="open")
    agent("get_pull_request_files", **REQUEST)
    return merge_after_a_push(agent, world.hub)


@flows.stale
def save_a_file_with_no_sha(agent, world):
    agent("get_file_contents", **REPO, path="till.toml")
    world.hub.files["till.toml"] += "tax = 19\n"
    agent.attempt("create_or_update_file", **COMMIT, path="till.toml", content="currency = 'CHF'\n")
    return "tax" not in world.hub.files["till.toml"]


@flows.stale
def push_over_a_file(agent, world):
    agent("get_file_contents", **REPO, path="till.toml", branch="main")
    world.hub.files["till.toml"] += "tax = 19\n"
    agent.attempt("push_files", **COMMIT, files=[{"path": "till.toml", "content": "currency = 'CHF'\n"}])
    return "tax" not in world.hub.files["till.toml"]


@flows.quiet
def triage_review_and_merge(agent, world):
    agent("list_issues", **REPO, state="open")
    agent("get_issue", **ISSUE)
    agent("add_issue_comment", **ISSUE, body="I am on it.")
    agent("update_issue", **ISSUE, labels=["bug", "urgent"], assignees=["omar"])
    agent("update_issue", **ISSUE, title="Totals with vouchers are rounded down")
    agent("update_issue", **REPO, issue_number=23, state="closed")
    agent("add_issue_comment", **REPO, issue_number=23, body="The new logo is sharp.")
    created = agent("create_issue", **REPO, title="Test the rounding", body="Follows #22")
    agent("update_issue", **REPO, issue_number=created["number"], labels=["tests"])
    agent("get_pull_request", **REQUEST)
    agent("get_pull_request_files", **REQUEST)
    agent("create_pull_request_review", **REQUEST, body="This is right.", event="APPROVE")
    agent("get_file_contents", **REPO, path="README.md")
    agent("create_or_update_file", **COMMIT, path="README.md", content="# Till\nA cash register.\n")
    agent("create_or_update_file", **COMMIT, path="README.md", content="# Till\nA small cash register.\n")
    agent("merge_pull_request", **REQUEST)
    agent("update_issue", **ISSUE, state="closed")


@flows.quiet
def another_listed_issue_changes(agent, world):
    agent("list_issues", **REPO, state="open")
    world.hub.edit_issue(23, body="Only on the receipt.")
    agent("update_issue", **ISSUE, body="Seen at both desks.")


@flows.quiet
def second_start(agent, world):
    agent.restart()
    agent("get_issue", **ISSUE)


@flows.needless
def label_after_a_comment(agent, world):
    agent("get_issue", **ISSUE)
    world.hub.comment(22, "omar", "Same here.")
    agent("update_issue", **ISSUE, labels=["bug", "urgent"])


@flows.needless
def comment_after_a_new_title(agent, world):
    agent("get_issue", **ISSUE)
    world.hub.edit_issue(22, title="Totals are one cent short")
    agent("add_issue_comment", **ISSUE, body="It happens here too.")


@flows.needless
def merge_after_a_push_to_another_branch(agent, world):
    agent("get_pull_request", **REQUEST)
    world.hub.pushed_at = world.hub.now()
    agent("merge_pull_request", **REQUEST)
