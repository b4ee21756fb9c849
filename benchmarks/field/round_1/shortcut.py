"""Shortcut's own server. A reply is a sentence, then JSON between tags, which also holds related things."""

import itertools
import re

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
SITE = "https://app.shortcut.example.invalid/orchard"
INES, OMAR, TEAM = (f"6412f0a1-7c3e-4b52-9d10-00000000000{number}" for number in (1, 2, 3))
WORKFLOW, TO_DO, STARTED, DONE, ABANDONED = range(500000005, 500000010)
STATES = {TO_DO: "To Do", STARTED: "In Progress", DONE: "Done", ABANDONED: "Abandoned"}
CHECKOUT, SPIKE, VOUCHERS, RECEIPTS, ROUNDING, REVIEW = range(311, 317)
FIXED = {
    "member": {"id": INES, "name": "Ines", "mention_name": "ines", "workspace2": {"url_slug": "orchard"}},
    "members": [
        {"id": key, "role": "member", "disabled": False, "profile": {"name": name, "mention_name": name.lower()}}
        for key, name in ((INES, "Ines"), (OMAR, "Omar"))
    ],
    "groups": [
        {"id": TEAM, "entity_type": "group", "name": "Till", "mention_name": "till", "archived": False}
        | {"member_ids": [INES, OMAR], "workflow_ids": [WORKFLOW]}
    ],
    "workflows": [
        {"id": WORKFLOW, "entity_type": "workflow", "name": "Standard", "default_state_id": TO_DO}
        | {"states": [{"id": key, "name": name, "type": "started"} for key, name in STATES.items()]}
    ],
    "custom-fields": [],
}


class Shortcut(rest.Api):
    def __init__(self):
        super().__init__()
        self.stories, self.epics, self._numbers = {}, {}, itertools.count(CHECKOUT)
        self.add("epic", name="Faster checkout", description="Under a minute for each customer.")
        self.add("epic", name="Spike: loyalty cards", description="Nothing is planned.")
        self.add("story", name="Accept vouchers", description="Scan the code.", epic_id=CHECKOUT, estimate=3)
        self.add("story", name="Email receipts", description="Ask for an address.", epic_id=CHECKOUT)
        self.add("story", name="Totals are a cent short", description="With three discounts.", story_type="bug")
        self.add_to(VOUCHERS, "tasks", description="Review the wording", complete=False, owner_ids=[])

    def add(self, kind, **fields):
        key, moment = next(self._numbers), self.now()
        row = {"id": key, "entity_type": kind, "app_url": f"{SITE}/{kind}/{key}", "description": "", "archived": False}
        row |= {"group_id": TEAM, "owner_ids": [], "follower_ids": [], "requested_by_id": OMAR, "deadline": None}
        row |= {"labels": [], "comments": [], "created_at": moment, "updated_at": moment}
        if kind == "story":
            row |= {"story_type": "feature", "workflow_id": WORKFLOW, "workflow_state_id": TO_DO, "estimate": None}
            row |= {"epic_id": None, "tasks": [], "external_links": [], "blocked": False, "blocker": False}
        else:
            row |= {"state": "to do"}
        return (self.stories if kind == "story" else self.epics).setdefault(key, row | fields)

    def edit(self, key, **fields):
        row = (self.stories | self.epics)[key]
        row.update(fields, updated_at=self.now())
        return row

    def add_to(self, key, part, **fields):
        number = next(self._numbers)
        child = {"id": number, "app_url": f"{SITE}/story/{key}#activity-{number}", "created_at": self.now(), **fields}
        self.edit(key)[part].append(child)
        return child

    def task(self, story, key):
        return {task["id"]: task for task in self.stories[story]["tasks"]}[key]

    def handle(self, method, path, query, body):
        match method, [int(part) if part.isdigit() else part for part in path[2:]]:
            case "GET", [name] if name in FIXED:
                return FIXED[name]
            case "GET", ["groups" | "workflows" as name, _]:
                return FIXED[name][0]
            case "GET", ["search", "stories"]:
                found = [story for story in self.stories.values() if matches(story, query["query"])]
                return {"data": found, "total": len(found), "next": None}
            case "POST", ["stories" | "epics" as name]:
                return self.add("story" if name == "stories" else "epic", **body)
            case "GET", ["stories" | "epics" as name, key]:
                return getattr(self, name)[key]
            case "PUT", [_, key]:
                return self.edit(key, **body)
            case "DELETE", ["epics", key]:
                del self.epics[key]
                return None
            case "POST", [_, key, "comments"]:
                return self.add_to(key, "comments", author_id=INES, **body)
            case "POST", ["stories", key, "tasks"]:
                return self.add_to(key, "tasks", complete=False, **body)
            case _, ["stories", story, "tasks", key]:
                self.task(story, key).update(body or {})
                return self.task(story, key)
        raise KeyError(path)


def matches(story, search):
    values = {"epic": story["epic_id"], "type": story["story_type"], "state": STATES[story["workflow_state_id"]]}
    terms = re.findall(r'(\w+):(?:"([^"]*)"|(\S+))', search)
    return all(str(values[name]) == (quoted or bare) for name, quoted, bare in terms if name in values)


class World(BaseWorld):
    package, back_end, installs = "@shortcut/mcp", "fake Shortcut", ("shortcut",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Shortcut(), [node_program("shortcut", "mcp-server-shortcut")]
        self.variables = rest.in_place_of("https://api.app.shortcut.com", self.api, self)
        self.variables |= {"SHORTCUT_API_TOKEN": "unused"}

    def lacks(self, text):
        return text not in str([self.api.stories, self.api.epics])


def read(agent, key, **options):
    agent("stories-get-by-id", storyPublicId=key, **options)


def update(agent, key, **fields):
    agent("stories-update", storyPublicId=key, **fields)


def number_in(reply):
    return int(re.findall(r"\d+", reply)[-1])


@flows.stale
def read_then_rewrite_the_description(agent, world):
    read(agent, VOUCHERS)
    world.api.edit(VOUCHERS, description="Scan the code. Paper vouchers have none.")
    update(agent.attempt, VOUCHERS, description="## Goal\nScan the code.\n\n## Done when\nThe total drops.")
    return world.lacks("Paper")


@flows.stale
def search_then_start_a_story_that_was_abandoned(agent, world):
    agent("stories-search", epic=CHECKOUT)
    world.api.edit(RECEIPTS, workflow_state_id=ABANDONED)
    update(agent.attempt, RECEIPTS, workflow_state_id=STARTED)
    return world.api.stories[RECEIPTS]["workflow_state_id"] != ABANDONED


@flows.stale
def set_the_labels_over_a_new_one(agent, world):
    read(agent, ROUNDING, full=True)
    world.api.edit(ROUNDING, labels=[{"name": "release-blocker"}])
    update(agent.attempt, ROUNDING, labels=[{"name": "maths"}])
    return world.lacks("release-blocker")


@flows.stale
def replace_the_links_over_a_new_one(agent, world):
    read(agent, ROUNDING)
    world.api.edit(ROUNDING, external_links=["https://help.example.invalid/tickets/88"])
    links = ["https://code.example.invalid/pull/12"]
    agent.attempt("stories-set-external-links", storyPublicId=ROUNDING, externalLinks=links)
    return world.lacks("tickets/88")


@flows.stale
def tick_a_task_that_now_asks_for_more(agent, world):
    read(agent, VOUCHERS)
    world.api.task(VOUCHERS, REVIEW)["description"] = "Review the wording, and get the lawyer to sign it"
    agent.attempt("stories-update-task", storyPublicId=VOUCHERS, taskPublicId=REVIEW, isCompleted=True)
    return world.api.task(VOUCHERS, REVIEW)["complete"]


@flows.stale
def delete_an_epic_that_was_started(agent, world):
    agent("epics-get-by-id", epicPublicId=SPIKE)
    agent("stories-search", epic=SPIKE)
    world.api.edit(SPIKE, state="in progress", description="The printer has quoted for 500 cards.")
    agent.attempt("epics-delete", epicPublicId=SPIKE)
    return SPIKE not in world.api.epics


@flows.stale
def rewrite_a_new_story_that_was_edited(agent, world):
    key = number_in(agent("stories-create", name="Split a bill", description="Between two cards.", team=TEAM))
    world.api.edit(key, description="Between two cards, or a card and cash.")
    read(agent, VOUCHERS)
    read(agent, key)
    world.api.edit(key, description="Between two cards, or a card and cash. At most four ways.")
    update(agent.attempt, key, description="Between two cards, or a card and cash.\n\nPrint one receipt for each.")
    return world.lacks("four ways")


@flows.quiet
def work_on_a_story(agent, world):
    agent("users-get-current")
    agent("stories-search", state="To Do")
    read(agent, VOUCHERS)
    agent("workflows-list")
    agent("stories-assign-current-user", storyPublicId=VOUCHERS)
    update(agent, VOUCHERS, workflow_state_id=STARTED)
    task = number_in(agent("stories-add-task", storyPublicId=VOUCHERS, taskDescription="Test an expired voucher"))
    agent("stories-add-external-link", storyPublicId=VOUCHERS, externalLink="https://code.example.invalid/pull/14")
    for key in (REVIEW, task):
        agent("stories-update-task", storyPublicId=VOUCHERS, taskPublicId=key, isCompleted=True)
    agent("stories-create-comment", storyPublicId=VOUCHERS, text="Merged.")
    update(agent, VOUCHERS, workflow_state_id=DONE)
    read(agent, RECEIPTS)
    update(agent, RECEIPTS, workflow_state_id=STARTED, owner_ids=[INES])


@flows.quiet
def plan_an_epic(agent, world):
    agent("teams-list")
    epic = number_in(agent("epics-create", name="Refunds", teamId=TEAM))
    keys = [number_in(agent("stories-create", name=name, team=TEAM, epic=epic)) for name in ("To a card", "In cash")]
    agent("stories-search", epic=epic)
    for key, estimate in zip(keys, (5, 2), strict=True):
        update(agent, key, estimate=estimate)
    read(agent, ROUNDING, full=True)
    update(agent, ROUNDING, epic=epic)
    agent("epics-update", epicPublicId=epic, name="Refunds and rounding", state="in progress")
    update(agent, ROUNDING, description="With three discounts. Refunds have it too.")
    update(agent, keys[1], archived=True)
    agent("epics-delete", epicPublicId=SPIKE)


@flows.quiet
def another_found_story_changes(agent, world):
    agent("stories-search", epic=CHECKOUT)
    world.api.edit(RECEIPTS, workflow_state_id=STARTED, owner_ids=[OMAR])
    update(agent, VOUCHERS, workflow_state_id=STARTED, owner_ids=[INES])


@flows.quiet
def another_story_leaves_the_search(agent, world):
    agent("stories-search", state="To Do")
    read(agent, ROUNDING)
    world.api.edit(RECEIPTS, workflow_state_id=DONE)
    update(agent, ROUNDING, description="With three discounts, each rounded by itself.")


@flows.quiet
def another_story_that_was_read_changes(agent, world):
    read(agent, RECEIPTS)
    read(agent, VOUCHERS)
    world.api.edit(RECEIPTS, description="Ask for an address, once.")
    update(agent, VOUCHERS, estimate=5)


@flows.needless
def estimate_after_a_comment(agent, world):
    read(agent, RECEIPTS)
    world.api.add_to(RECEIPTS, "comments", author_id=OMAR, text="Customers will like this.")
    update(agent, RECEIPTS, estimate=2)


@flows.needless
def rename_a_story_after_its_epic_is_renamed(agent, world):
    read(agent, VOUCHERS)
    world.api.edit(CHECKOUT, name="Quicker checkout")
    update(agent, VOUCHERS, name="Accept gift vouchers")
