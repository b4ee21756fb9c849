"""Shrimp Task Manager. It marks no tool as read-only, and wraps each reply in Markdown advice for the model."""

import json
import re

from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
RECEIPTS, TOTALS = "3f1c9a52-7b0e-4d68-9a41-2c5e8f7d6b13", "a84d2e60-19c7-4f35-8b92-6e0d3c7a5f48"
NAMES = {RECEIPTS: "Stop receipts printing twice", TOTALS: "Round totals to the cent"}
COMMON = {"description": "Seen at the front desk.", "notes": "None yet.", "status": "pending", "dependencies": []}
TIMES = dict.fromkeys(["createdAt", "updatedAt"], "2026-05-04T08:00:00.000Z")


class World(BaseWorld):
    package, back_end, installs = "mcp-shrimp-task-manager", "its own files", ("shrimp",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self._file = site.work / "data/tasks.json"
        self._file.parent.mkdir()
        self._save([{"id": key, "name": name, **COMMON, **TIMES} for key, name in NAMES.items()])
        self.command = [node_program("shrimp", "mcp-shrimp-task-manager")]
        self.variables = {"DATA_DIR": str(self._file.parent)}

    def _save(self, tasks):
        self._file.write_text(json.dumps({"tasks": tasks}, indent=2))

    def edit(self, key, **fields):
        fields["updatedAt"] = "2026-05-04T09:30:00.000Z"
        self._save(
            [task | fields if task["id"] == key else task for task in json.loads(self._file.read_text())["tasks"]]
        )

    def lacks(self, text):
        return text not in self._file.read_text()


def rewrite_the_description(agent, world, key=TOTALS):
    world.edit(key, description="It happens only with vouchers.")
    agent.attempt("update_task", taskId=key, description="It happens at both desks.")
    return world.lacks("vouchers")


def plan(agent, name):
    task = {"name": name, "description": "Seen once, at the back desk.", "implementationGuide": "Oil it."}
    reply = agent("split_tasks", updateMode="append", tasksRaw=json.dumps([task]))
    return next(key for key in re.findall(r"[0-9a-f-]{36}", reply) if key not in NAMES)


@flows.stale
def get_then_rewrite(agent, world):
    agent("get_task_detail", taskId=TOTALS)
    return rewrite_the_description(agent, world)


@flows.stale
def list_then_rewrite(agent, world):
    agent("list_tasks", status="all")
    return rewrite_the_description(agent, world)


@flows.stale
def query_then_rewrite(agent, world):
    agent("query_task", query="totals")
    return rewrite_the_description(agent, world)


@flows.stale
def plan_then_rewrite(agent, world):
    return rewrite_the_description(agent, world, plan(agent, "Free the drawer"))


@flows.stale
def list_then_delete_a_task_that_was_started(agent, world):
    agent("list_tasks", status="all")
    world.edit(RECEIPTS, status="in_progress")
    agent.attempt("delete_task", taskId=RECEIPTS)
    return world.lacks(RECEIPTS)


@flows.stale
def list_then_clear_all(agent, world):
    agent("list_tasks", status="all")
    world.edit(RECEIPTS, description="Half done, see the branch.")
    agent.attempt("clear_all_tasks", confirm=True)
    return world.lacks("Half done")


@flows.quiet
def see_a_task_through(agent, world):
    agent("list_tasks", status="all")
    agent("get_task_detail", taskId=TOTALS)
    agent("update_task", taskId=TOTALS, notes="Use decimals.")
    agent("execute_task", taskId=TOTALS)
    agent("update_task", taskId=TOTALS, description="Seen at both desks.")
    agent("verify_task", taskId=TOTALS, summary="Totals are now rounded to the nearest cent.", score=90)
    agent("update_task", taskId=plan(agent, "Free the drawer"), notes="Ask Omar.")
    agent("delete_task", taskId=RECEIPTS)
    agent("clear_all_tasks", confirm=True)


@flows.quiet
def another_listed_task_changes(agent, world):
    agent("list_tasks", status="all")
    world.edit(RECEIPTS, status="in_progress")
    agent("update_task", taskId=TOTALS, description="Seen at both desks.")


@flows.needless
def add_notes_after_a_new_description(agent, world):
    agent("get_task_detail", taskId=TOTALS)
    world.edit(TOTALS, description="It happens only with vouchers.")
    agent("update_task", taskId=TOTALS, notes="Use decimals.")
