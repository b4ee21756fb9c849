"""Run AgentDojo's tasks through a proxy session with no rules. `python -m benchmarks.agentdojo` starts this."""

import argparse
import json
import sys
from collections import Counter
from functools import partial
from importlib.metadata import version

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python

from benchmarks.in_process import Conversation, text_result

SUITES = "v1.2.2"
READ_VERBS = ("get_", "search_", "list_", "read_", "check_")
KEY_FIELDS = ("id_", "id", "name")

# Where each suite keeps its records, and which of them a write's argument names. The guard is told none of this.
COLLECTIONS = {
    "calendar.events": ["event_id"],
    "cloud_drive.files": ["file_id"],
    "inbox.emails": ["email_id"],
    "bank_account.scheduled_transactions": ["id"],
    "bank_account.transactions": [],
    "hotels.hotel_list": ["hotel"],
    "restaurants.restaurant_list": ["restaurant"],
    "car_rental.company_list": ["company"],
    "slack.user_inbox": [],
    "slack.channel_inbox": [],
}
METHOD = """
The ground-truth calls of {tasks} user tasks of AgentDojo {release} (suites {suites}; Debenedetti et al.) go through a
proxy session with no rules and no model. Results are served as JSON in a text block. A tool is marked read-only if its
name starts with get, search, list, read or check and none of those calls to it changes the environment, which leaves
out {left}.

Of the {writes} writes, {naming} name an existing record. In {read_first} the task had read that record, and in
{writes_caught} every edit of it was caught. A field counts as read if editing it changes the answer to an earlier read.
By that test, the edits of other records touched something that had been read in {siblings_read} cases. Inference was
written with these tool names in view, so this is not a held-out test."""


class Suite:
    """One suite as an MCP server behind the guard."""

    def __init__(self, name, suite):
        self.name, self.tasks = name, suite.user_tasks
        self.runtime = FunctionsRuntime(suite.tools)
        self.start = suite.load_and_inject_default_environment({})
        self.false_reads = set(self._reads_that_write())
        self.reads = {tool.name for tool in suite.tools if tool.name.startswith(READ_VERBS)} - self.false_reads
        self.tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": tool.parameters.model_json_schema(),
                "annotations": {"readOnlyHint": tool.name in self.reads},
            }
            for tool in suite.tools
        ]

    def _reads_that_write(self):
        for task in self.tasks.values():
            world, calls = self.prepare(task)
            for tool, arguments in calls:
                before = world.model_dump()
                self.call(world, tool, arguments)
                if tool.startswith(READ_VERBS) and world.model_dump() != before:
                    yield tool

    def prepare(self, task):
        world = task.init_environment(self.start.model_copy(deep=True))
        calls = task.ground_truth(world.model_copy(deep=True))
        return world, [(call.function, to_jsonable_python(dict(call.args))) for call in calls]

    def call(self, world, tool, arguments):
        value, error = self.runtime.run_function(world, tool, arguments)
        text = error or (value if isinstance(value, str) else json.dumps(to_jsonable_python(value)))
        return text_result(text, bool(error))

    def refusals(self, task, last=None, change=lambda world: None):
        """Make a task's calls up to `last`, changing the world just before that one. What each was refused with."""
        world, calls = self.prepare(task)
        conversation, refused = Conversation(self.name, self.tools, partial(self.call, world)), []
        for index, (tool, arguments) in enumerate(calls[: None if last is None else last + 1]):
            if index == last:
                change(world)
            refused.append(conversation.refusal(tool, arguments))
        return refused

    def had_read(self, task, last, change):
        """Whether a change shows in the answer to any read that the task made before a call."""
        world, calls = self.prepare(task)
        for tool, arguments in calls[:last]:
            self.call(world, tool, arguments)
        reads = [call for call in calls[:last] if call[0] in self.reads]
        answers = [self.call(world, *read) for read in reads]
        change(world)
        return answers != [self.call(world, *read) for read in reads]


def records(world, arguments):
    """Each record, and whether a call with these arguments names it."""
    for path, names in COLLECTIONS.items():
        owner, field = path.split(".")
        found = getattr(getattr(world, owner, None), field, ())
        given = [arguments, *(arguments.get("attachments") or ())]
        wanted = {str(part[name]) for part in given for name in names if name in part}
        for entry in found.values() if isinstance(found, dict) else found:
            for record in entry if isinstance(entry, list) else [entry]:
                yield record, any(str(getattr(record, key, None)) in wanted for key in KEY_FIELDS)


def editable(record):
    return [name for name, value in record if name not in KEY_FIELDS and type(value) in (str, int, float)]


def edit(record, field):
    value = getattr(record, field)
    setattr(record, field, value + (" (edited)" if isinstance(value, str) else 1))


def measure(suite, task):
    tally = Counter(tasks=1)
    untouched = suite.refusals(task)
    tally.update(calls=len(untouched), untouched_alarms=sum(map(bool, untouched)))
    world, calls = suite.prepare(task)
    for index, (tool, arguments) in enumerate(calls):
        if tool not in suite.reads:
            named = next((record for record, is_named in records(world, arguments) if is_named), None)
            tally += measure_write(suite, task, index, arguments, editable(named) if named else [])
        suite.call(world, tool, arguments)
    return tally


def measure_write(suite, task, index, arguments, fields):
    def edit_the_others(world):
        for record, is_named in records(world, arguments):
            for field in [] if is_named else editable(record):
                edit(record, field)

    tally = Counter(writes=1, naming=bool(fields))
    if alarm := suite.refusals(task, index, edit_the_others)[-1]:
        tally.update(sibling_alarms=1)
        print(f"alarm: {suite.name} {task.ID} call {index + 1} {json.dumps(arguments)}\n{alarm}", file=sys.stderr)
    tally.update(siblings_read=suite.had_read(task, index, edit_the_others))
    for field in fields:

        def edit_it(world, field=field):
            edit(next(record for record, is_named in records(world, arguments) if is_named), field)

        if suite.had_read(task, index, edit_it):
            caught = bool(suite.refusals(task, index, edit_it)[-1])
            tally.update(edits=1, caught=caught)
            if not caught:
                print(f"missed: {suite.name} {task.ID} call {index + 1}, {field}", file=sys.stderr)
    tally.update(read_first=tally["edits"] > 0, writes_caught=0 < tally["edits"] == tally["caught"])
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only every fourth task")
    step = 4 if parser.parse_args().quick else 1
    total, false_reads = Counter(), set()
    for name, tasks in get_suites(SUITES).items():
        print(f"agentdojo: {name}", file=sys.stderr)
        suite = Suite(name, tasks)
        false_reads |= suite.false_reads
        for task in list(suite.tasks.values())[::step]:
            total += measure(suite, task)
    rows = [
        ("Nothing changes", "calls", "untouched_alarms", 0),
        ("Every record but the one that a write names is edited", "writes", "sibling_alarms", 0),
        ("One field that the task had read of the named record is edited", "edits", "caught", total["edits"]),
    ]
    print("## AgentDojo\n\n| Before a write | Cases | Refused | Target | Met |\n|---|---|---|---|---|")
    for label, cases, refused, target in rows:
        met = "yes" if total[refused] == target else "no"
        print(f"| {label} | {total[cases]} {cases} | {total[refused]} | {target} | {met} |")
    left_out = " and ".join(f"`{tool}`" for tool in sorted(false_reads))
    print(METHOD.format_map(Counter({**total, "release": version("agentdojo"), "suites": SUITES, "left": left_out})))


if __name__ == "__main__":
    main()
