"""Random reads, own writes and outside changes, held against a simple model of what the agent has seen."""

import itertools
import json
import random
import re

import pytest

from tests.support.toy_server import Agent, ToyServer, named

FORMS = {
    "JSON": lambda rows: {"tasks": rows} if isinstance(rows, list) else rows,
    "text": lambda rows: "\n\n".join(
        "\n".join(f"{name}: {value}" for name, value in row.items())
        for row in (rows if isinstance(rows, list) else [rows])
    ),
}
IDS, FIELDS = (1, 2, 3), ("title", "notes", "place")


class World:
    def __init__(self, form, rules):
        self.words = ("".join(letters) for letters in itertools.product("ghjkmnpqvwxz", repeat=5))
        self.tasks = {id: {field: next(self.words) for field in FIELDS} for id in IDS}
        #: By task and field, the value that the agent last saw or wrote.
        self.seen = {}
        self.versions = dict.fromkeys(IDS, 1)
        server, show = ToyServer(), FORMS[form]
        server.read(named("get_task", lambda id: show(self.row(id, FIELDS))))
        server.read(named("list_tasks", lambda: show([self.row(id, FIELDS[:1]) for id in IDS])))
        server.write(named("update_task", lambda id, **fields: self.change(id, **fields)))
        server.write(named("add_comment", lambda task_id, body: self.change(task_id)))
        server.tools["update_task"]["inputSchema"]["required"] = ["id"]
        self.agent = Agent(server, rules)

    def row(self, id, fields):
        return {"id": id, **{field: self.tasks[id][field] for field in fields}, "version": self.versions[id]}

    def change(self, id, **fields):
        self.tasks[id].update(fields)
        self.versions[id] += 1
        return "ok"

    def read(self, tool, **arguments):
        self.agent.call(tool, **arguments)
        shown = itertools.product([arguments["id"]], FIELDS) if arguments else itertools.product(IDS, FIELDS[:1])
        self.seen |= {(id, field): self.tasks[id][field] for id, field in shown}

    def is_stale(self, id, field):
        return self.seen.get((id, field), self.tasks[id][field]) != self.tasks[id][field]


@pytest.mark.parametrize("rules", ["", '[server.toy]\ncompare = "fields"', "keep_content = false"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(5))
def test_no_seen_field_is_overwritten_stale_no_refusal_is_idle_and_the_named_reads_clear_it(seed, form, rules):
    choose, world, changed, refusals = random.Random(seed), World(form, rules), set(), 0
    for step in range(120):
        id, field = choose.choice(IDS), choose.choice(FIELDS)
        action = choose.choice(["get", "list", "update", "update", "comment", "change", "restart"])
        if action == "get":
            world.read("get_task", id=id)
            changed.discard(id)
        elif action == "list":
            world.read("list_tasks")
        elif action == "change":
            world.change(id, **{field: next(world.words)})
            changed.add(id)
        elif action == "restart":
            world.agent.restart()
        elif action == "comment":
            assert not world.agent.refusal("add_comment", task_id=id, body=next(world.words)), step
        else:
            stale, value = world.is_stale(id, field), next(world.words)
            refusal = world.agent.refusal("update_task", id=id, **{field: value})
            assert refusal or not stale, step
            if refusal:
                assert id in changed, (step, refusal)
                refusals += 1
                for tool, arguments in re.findall(r"Call (\w+)(?: with (\{.*?\}))?", refusal):
                    world.read(tool, **json.loads(arguments or "{}"))
                assert not world.is_stale(id, field), step
                assert not world.agent.refusal("update_task", id=id, **{field: value}), step
            if (id, field) in world.seen:
                world.seen[id, field] = value
    assert refusals
