"""Task Master, with all its tools. Its keys are small numbers, and a subtask's is "2.1" in a call and 1 in a reply."""

import json

from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
COMMON = {"description": "Seen at the desk.", "details": "", "status": "pending", "dependencies": []}


def task(number, title, *subtasks):
    parts = [{"id": index, "title": name, **COMMON} for index, name in enumerate(subtasks, 1)]
    return {"id": number, "title": title, **COMMON, "priority": "medium", "testStrategy": "", "subtasks": parts}


class World(BaseWorld):
    package, back_end, installs = "task-master-ai", "its own files", ("taskmaster",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self._file, self.root = site.work / ".taskmaster/tasks/tasks.json", {"projectRoot": str(site.work)}
        self._file.parent.mkdir(parents=True)
        (site.work / ".taskmaster/config.json").write_text("{}")
        tasks = [task(1, "Fix receipts"), task(2, "Round totals", "Use decimals", "Test it"), task(3, "Add vouchers")]
        self._file.write_text(json.dumps({"master": {"tasks": tasks}, "spike": {"tasks": []}}))
        self.command, self.variables = [node_program("taskmaster", "task-master-ai")], {"TASK_MASTER_TOOLS": "all"}

    def edit(self, key, **fields):
        stored = json.loads(self._file.read_text())
        found = {"subtasks": stored["master"]["tasks"]}
        for number in key.split("."):
            found = next(each for each in found["subtasks"] if str(each["id"]) == number)
        found.update(fields)
        self._file.write_text(json.dumps(stored))

    def add(self, tag, number, title):
        stored = json.loads(self._file.read_text())
        stored[tag]["tasks"].append(task(number, title))
        self._file.write_text(json.dumps(stored))

    def lacks(self, text):
        return text not in self._file.read_text()


def start_a_cancelled_task(agent, world, key):
    world.edit(key, status="cancelled")
    agent.attempt("set_task_status", **world.root, id=key, status="in-progress")
    return world.lacks("cancelled")


@flows.stale
def get_then_start(agent, world):
    agent("get_task", **world.root, id="3")
    return start_a_cancelled_task(agent, world, "3")


@flows.stale
def list_then_start(agent, world):
    agent("get_tasks", **world.root)
    return start_a_cancelled_task(agent, world, "3")


@flows.stale
def take_the_next_then_start_it(agent, world):
    agent("next_task", **world.root)
    return start_a_cancelled_task(agent, world, "1")


@flows.stale
def get_a_task_then_start_its_subtask(agent, world):
    agent("get_task", **world.root, id="2")
    return start_a_cancelled_task(agent, world, "2.1")


@flows.stale
def list_then_finish_several(agent, world):
    agent("get_tasks", **world.root)
    world.edit("3", status="cancelled")
    agent.attempt("set_task_status", **world.root, id="1,3", status="done")
    return world.lacks("cancelled")


@flows.stale
def list_then_remove(agent, world):
    agent("get_tasks", **world.root)
    world.edit("3", details="Half done, see the branch.")
    agent.attempt("remove_task", **world.root, id="3")
    return world.lacks("Half done")


@flows.stale
def get_then_clear_the_subtasks(agent, world):
    agent("get_task", **world.root, id="2")
    world.edit("2.2", details="Half done, see the branch.")
    agent.attempt("clear_subtasks", **world.root, id="2")
    return world.lacks("Half done")


@flows.stale
def see_an_empty_tag_then_delete_it(agent, world):
    agent("list_tags", **world.root)
    world.add("spike", 1, "Try a new printer")
    agent.attempt("delete_tag", **world.root, name="spike")
    return world.lacks("printer")


@flows.quiet
def see_a_task_through(agent, world):
    for tool, arguments in (
        ("list_tags", {}),
        ("get_tasks", {"withSubtasks": True}),
        ("next_task", {}),
        ("get_task", {"id": "2"}),
        ("set_task_status", {"id": "2.1", "status": "done"}),
        ("add_subtask", {"id": "2", "title": "Tell the desk"}),
        ("remove_subtask", {"id": "2.2"}),
        ("set_task_status", {"id": "2.3", "status": "done"}),
        ("set_task_status", {"id": "2", "status": "done"}),
        ("add_dependency", {"id": "3", "dependsOn": "1"}),
        ("remove_task", {"id": "1"}),
        ("set_task_status", {"id": "3", "status": "in-progress"}),
        ("remove_task", {"id": "3"}),
        ("delete_tag", {"name": "spike"}),
    ):
        agent(tool, **world.root, **arguments)


@flows.quiet
def another_listed_task_changes(agent, world):
    agent("get_tasks", **world.root, withSubtasks=True)
    world.edit("2.1", status="done")
    world.edit("3", status="done")
    agent("set_task_status", **world.root, id="1", status="in-progress")


@flows.quiet
def a_task_is_added(agent, world):
    agent("get_tasks", **world.root)
    world.add("master", 4, "Order paper")
    agent("remove_task", **world.root, id="3")


@flows.needless
def start_after_a_new_priority(agent, world):
    agent("get_task", **world.root, id="3")
    world.edit("3", priority="high")
    agent("set_task_status", **world.root, id="3", status="in-progress")


@flows.needless
def add_a_subtask_after_another_was_done(agent, world):
    agent("get_task", **world.root, id="2")
    world.edit("2.1", status="done")
    agent("add_subtask", **world.root, id="2", title="Tell the desk")
