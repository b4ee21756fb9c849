"""A server for Bitbucket with one tool for each HTTP method. A path names the thing, and replies are in TOON."""

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
REPO = "/repositories/orchard/till"
PULLS, BRANCHES = f"{REPO}/pullrequests", f"{REPO}/refs/branches"
VAT, TYPO, REMARK = 12, 13, 901
OMAR, PRIYA, LENA = ({"display_name": name, "nickname": name.lower()} for name in ("Omar", "Priya", "Lena"))
ABOUT = "Rounds VAT on each line.\n\n- [ ] Tests"


def side(branch, commit):
    return {"branch": {"name": branch}, "commit": {"hash": commit}}


class Bitbucket(Tables):
    """One repository of Bitbucket Cloud."""

    created_field, updated_field, time_format = "created_on", "updated_on", "%Y-%m-%dT%H:%M:%S.000000+00:00"

    def __init__(self):
        pull = {"type": "pullrequest", "state": "OPEN", "description": "", "author": OMAR, "comment_count": 0}
        pull |= {"destination": side("main", "9c1f04be77a2"), "reviewers": [], "participants": []}
        super().__init__(pullrequests=pull, comments={"user": OMAR, "deleted": False})
        self.branches = {"main": "9c1f04be77a2", "vat": "41d7e0c9ab35", "typo": "e83b5a10cf46", "spike": "9c1f04be77a2"}
        source = side("vat", self.branches["vat"])
        self.add("pullrequests", id=VAT, title="Round VAT", description=ABOUT, source=source, reviewers=[PRIYA])
        self.add("pullrequests", id=TYPO, title="Fix a typo", source=side("typo", self.branches["typo"]))
        self.comment(VAT, id=REMARK, content={"raw": "To do: refunds."})

    def comment(self, key, **fields):
        self.edit("pullrequests", key, comment_count=self.row("pullrequests", key)["comment_count"] + 1)
        return self.add("comments", pullrequest={"id": int(key)}, **fields)

    def push(self, branch, commit):
        self.branches[branch] = commit
        for pull in self.where("pullrequests", state="OPEN"):
            if pull["source"]["branch"]["name"] == branch:
                self.edit("pullrequests", pull["id"], source=side(branch, commit))

    def review(self, key, user, state):
        entry = {"user": user, "role": "REVIEWER", "approved": state == "approved", "state": state}
        others = [each for each in self.row("pullrequests", key)["participants"] if each["user"] != user]
        self.edit("pullrequests", key, participants=[*others, entry])
        return entry

    def handle(self, method, path, query, body):
        match method, path[4:]:
            case "GET", ["pullrequests"]:
                rows = self.where("pullrequests", state=query.get("state", "OPEN"))[::-1]
                return page([{k: v for k, v in row.items() if k not in ("reviewers", "participants")} for row in rows])
            case "POST", ["pullrequests"]:
                branch = body["source"]["branch"]["name"]
                return self.add("pullrequests", **body | {"source": side(branch, self.branches[branch])})
            case "GET", ["pullrequests", key, "comments"]:
                return page(self.where("comments", pullrequest={"id": int(key)}))
            case "POST", ["pullrequests", key, "comments"]:
                return self.comment(key, **body)
            case _, ["pullrequests", _, "comments", key]:
                return super().handle(method, ["comments", key], query, body)
            case "POST", ["pullrequests", key, "approve"]:
                return self.review(key, LENA, "approved")
            case "POST", ["pullrequests", key, "merge"]:
                self.branches["main"] = self.row("pullrequests", key)["source"]["commit"]["hash"]
                return self.edit("pullrequests", key, state="MERGED")
            case "GET", ["refs", "branches"]:
                return page([{"name": name, "target": {"hash": commit}} for name, commit in self.branches.items()])
            case "POST", ["refs", "branches"]:
                self.push(body["name"], body["target"]["hash"])
                return body
            case "DELETE", ["refs", "branches", name]:
                del self.branches[name]
                return None
        return super().handle(method, path[4:], query, body)


def page(values):
    return {"values": values, "pagelen": 10, "size": len(values), "page": 1}


class World(BaseWorld):
    package, back_end, installs = "@aashari/mcp-server-atlassian-bitbucket", "fake Bitbucket", ("bitbucket",)
    error_pattern = "Error"

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Bitbucket(), [node_program("bitbucket", "mcp-atlassian-bitbucket")]
        self.variables = rest.in_place_of("https://api.bitbucket.org", self.api, self)
        self.variables |= {"ATLASSIAN_USER_EMAIL": "lena@example.com", "ATLASSIAN_API_TOKEN": "unused"}
        self.pull = self.api.row("pullrequests", VAT)


@flows.stale
def merge_after_a_new_commit(agent, world):
    agent("bb_get", path=f"{PULLS}/{VAT}")
    world.api.push("vat", "b02c6d91f7e8")
    agent.attempt("bb_post", path=f"{PULLS}/{VAT}/merge", body={"merge_strategy": "fast_forward"})
    return world.pull["state"] == "MERGED"


@flows.stale
def merge_after_an_approval_is_withdrawn(agent, world):
    world.api.review(VAT, PRIYA, "approved")
    agent("bb_get", path=f"{PULLS}/{VAT}", jq="{state: state, reviews: participants[].state}")
    world.api.review(VAT, PRIYA, "changes_requested")
    agent.attempt("bb_post", path=f"{PULLS}/{VAT}/merge", body={"merge_strategy": "fast_forward"})
    return world.pull["state"] == "MERGED"


@flows.stale
def tick_a_box_in_a_description(agent, world):
    agent("bb_get", path=f"{PULLS}/{VAT}")
    world.api.edit("pullrequests", VAT, description=ABOUT + "\n- [ ] Ask the accountant")
    agent.attempt("bb_put", path=f"{PULLS}/{VAT}", body={"description": ABOUT.replace("[ ]", "[x]")})
    return world.api.lacks("accountant")


@flows.stale
def retitle_from_a_table_of_pull_requests(agent, world):
    agent("bb_get", path=PULLS, jq="values[].{id: id, title: title, state: state}")
    world.api.edit("pullrequests", VAT, title="DO NOT MERGE: Round VAT")
    agent.attempt("bb_put", path=f"{PULLS}/{VAT}", body={"title": "TILL-7 Round VAT"})
    return world.api.lacks("DO NOT MERGE")


@flows.stale
def delete_an_empty_branch_that_gained_work(agent, world):
    agent("bb_get", path=BRANCHES, jq="values[].{name: name, hash: target.hash}")
    world.api.push("spike", "b02c6d91f7e8")
    agent.attempt("bb_delete", path=f"{BRANCHES}/spike")
    return "spike" not in world.api.branches


@flows.stale
def edit_a_comment_that_was_edited(agent, world):
    agent("bb_get", path=f"{PULLS}/{VAT}/comments")
    world.api.edit("comments", REMARK, content={"raw": "To do: refunds, and gift cards."})
    agent.attempt("bb_put", path=f"{PULLS}/{VAT}/comments/{REMARK}", body={"content": {"raw": "Done: refunds."}})
    return world.api.lacks("gift cards")


@flows.stale
def approve_a_listed_pull_request_that_was_retargeted(agent, world):
    agent("bb_get", path=PULLS)
    world.api.edit("pullrequests", VAT, destination=side("release", "77aa31c05d9e"))
    agent.attempt("bb_post", path=f"{PULLS}/{VAT}/approve", body={})
    return bool(world.pull["participants"])


@flows.quiet
def review_and_merge_two_pull_requests(agent, world):
    agent("bb_get", path=PULLS)
    agent("bb_get", path=BRANCHES)
    for key, branch in ((TYPO, "typo"), (VAT, "vat")):
        agent("bb_get", path=f"{PULLS}/{key}")
        agent("bb_get", path=f"{PULLS}/{key}/comments")
        agent("bb_post", path=f"{PULLS}/{key}/comments", body={"content": {"raw": "Looks right."}})
        agent("bb_post", path=f"{PULLS}/{key}/approve", body={})
        agent("bb_post", path=f"{PULLS}/{key}/merge", body={"merge_strategy": "fast_forward"})
        agent("bb_delete", path=f"{BRANCHES}/{branch}")


@flows.quiet
def open_and_polish_a_pull_request(agent, world):
    agent("bb_get", path=PULLS, jq="values[].{id: id, title: title}")
    agent("bb_post", path=BRANCHES, body={"name": "receipts", "target": {"hash": "41d7e0c9ab35"}})
    new = {"title": "Receipts", "source": {"branch": {"name": "receipts"}}}
    path = f"{PULLS}/{agent('bb_post', path=PULLS, body=new, outputFormat='json', jq='id')}"
    agent("bb_get", path=path)
    for fields in ({"description": "Prints VAT."}, {"reviewers": [PRIYA]}, {"title": "Print VAT on receipts"}):
        agent("bb_put", path=path, body=fields, jq="{id: id}")


@flows.quiet
def keep_a_checklist_in_a_comment(agent, world):
    agent("bb_get", path=f"{PULLS}/{VAT}")
    agent("bb_get", path=f"{PULLS}/{VAT}/comments", jq="values[].{id: id, text: content.raw}")
    for text in ("To do: refunds, tests.", "To do: tests.", "All done."):
        agent("bb_put", path=f"{PULLS}/{VAT}/comments/{REMARK}", body={"content": {"raw": text}})
    agent("bb_put", path=f"{PULLS}/{VAT}", body={"description": ABOUT.replace("[ ]", "[x]")})


@flows.quiet
def another_pull_request_gets_a_commit(agent, world):
    agent("bb_get", path=PULLS)
    agent("bb_get", path=f"{PULLS}/{TYPO}")
    world.api.push("vat", "b02c6d91f7e8")
    agent("bb_post", path=f"{PULLS}/{TYPO}/merge", body={"merge_strategy": "fast_forward"})


@flows.quiet
def another_row_of_the_branch_table_changes(agent, world):
    agent("bb_get", path=BRANCHES, jq="values[].{name: name, hash: target.hash}")
    world.api.push("typo", "b02c6d91f7e8")
    agent("bb_delete", path=f"{BRANCHES}/spike")


@flows.needless
def retitle_after_an_approval(agent, world):
    agent("bb_get", path=f"{PULLS}/{VAT}")
    world.api.review(VAT, PRIYA, "approved")
    agent("bb_put", path=f"{PULLS}/{VAT}", body={"title": "TILL-7 Round VAT"})


@flows.needless
def add_a_reviewer_after_a_comment(agent, world):
    agent("bb_get", path=f"{PULLS}/{VAT}")
    world.api.comment(VAT, content={"raw": "Thanks for this."})
    agent("bb_put", path=f"{PULLS}/{VAT}", body={"reviewers": [PRIYA, LENA]})
