"""Backlog.md, a tracker that keeps tasks in a repository. It replies in plain text."""

import contextlib
import shutil
import subprocess
import time

from benchmarks.field.agent import site_of
from benchmarks.field.flows import BaseWorld, Flows, node_program
from benchmarks.isolation import temporary_site

flows = Flows()
PROGRAM = node_program("backlog", "backlog")
CRITERIA = ["--ac", "Totals round to the cent", "--ac", "The refund test passes"]
SET_UP = [
    ["git", "init"],
    [PROGRAM, "init", "till", "--defaults", "--integration-mode", "none"],
    [PROGRAM, "task", "create", "Receipts print twice", "-d", "Seen at the back desk."],
    [PROGRAM, "task", "create", "Totals are rounded down", "-d", "Seen at the front desk.", "-l", "bug", *CRITERIA],
    [PROGRAM, "task", "create", "Try another font", "-d", "Only an idea."],
    [PROGRAM, "doc", "create", "Release steps"],
]


def run(world, command):
    subprocess.run(**site_of(world).process(command), stdin=subprocess.DEVNULL, capture_output=True, check=True)


class World(BaseWorld):
    package, back_end, installs = "backlog.md", "its own files", ("backlog",)
    scratch_files = (r"^\.git/",)

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        """A project for each flow to copy."""
        with temporary_site() as site:
            for command in SET_UP:
                run(BaseWorld(site, None), command)
            with next(site.work.glob("backlog/docs/*.md")).open("a") as document:
                document.write("Tag the commit.\n")
            yield site.work

    def __init__(self, site, service):
        super().__init__(site, service)
        shutil.copytree(service, site.work, dirs_exist_ok=True)
        self.command = [PROGRAM, "mcp", "start"]

    def edit(self, number, *options):
        run(self, [PROGRAM, "task", "edit", str(number), *options])
        time.sleep(1)  # the server learns of it from a watcher

    def extend_the_document(self):
        with next(self.site.work.glob("backlog/docs/*.md")).open("a") as document:
            document.write("Tell the shops.\n")
        time.sleep(1)

    def lacks(self, text, folder="tasks"):
        return not any(text in file.read_text() for file in self.site.work.glob(f"backlog/{folder}/*.md"))


def rewrite_the_description(agent, world, number, key):
    world.edit(number, "-d", "It happens only with vouchers.")
    agent.attempt("task_edit", id=key, description="It happens at both desks.")
    return world.lacks("vouchers")


@flows.stale
def view_then_rewrite(agent, world):
    agent("task_view", id="TASK-2")
    return rewrite_the_description(agent, world, 2, "TASK-2")


@flows.stale
def view_by_one_spelling_and_write_by_another(agent, world):
    agent("task_view", id="task-2")
    agent("task_view", id="task-1")
    return rewrite_the_description(agent, world, 2, "TASK-2")


@flows.stale
def create_then_rewrite(agent, world):
    agent("task_create", title="The drawer sticks", description="Seen once.")
    return rewrite_the_description(agent, world, 4, "TASK-4")


@flows.stale
def take_a_task_that_someone_took(agent, world):
    agent("task_list", status="To Do")
    world.edit(2, "-s", "In Progress", "-a", "@omar")
    agent.attempt("task_edit", id="TASK-2", status="In Progress", assignee=["@agent"])
    return world.lacks("@omar")


@flows.stale
def check_a_criterion_that_moved(agent, world):
    agent("task_view", id="TASK-2")
    world.edit(2, "--remove-ac", "1")
    agent.attempt("task_edit", id="TASK-2", acceptanceCriteriaCheck=[1])
    return not world.lacks("[x] #1 The refund test")


@flows.stale
def replace_the_labels(agent, world):
    agent("task_view", id="TASK-2")
    world.edit(2, "--add-label", "urgent")
    agent.attempt("task_edit", id="TASK-2", labels=["bug", "money"])
    return world.lacks("urgent")


@flows.stale
def search_then_archive(agent, world):
    agent("task_search", query="font")
    world.edit(3, "-s", "In Progress", "-t", "Use the large font by law")
    agent.attempt("task_archive", id="TASK-3")
    return world.lacks("by law")


@flows.stale
def view_then_rewrite_a_document(agent, world):
    agent("document_view", id="doc-1")
    world.extend_the_document()
    agent.attempt("document_update", id="doc-1", content="1. Run the tests.\n2. Tag the commit.")
    return world.lacks("Tell the shops", "docs")


@flows.quiet
def see_a_task_through(agent, world):
    agent("task_list", status="To Do")
    agent("task_view", id="TASK-2")
    agent("task_edit", id="TASK-2", status="in progress", assignee=["@agent"])
    agent("task_edit", id="TASK-2", planSet="1. Round half up\n2. Add a test")
    agent("task_edit", id="TASK-2", notesAppend=["The cause is floor()."], acceptanceCriteriaCheck=[1])
    agent("task_edit", id="TASK-2", acceptanceCriteriaCheck=[2], finalSummary="Totals are rounded half up.")
    agent("task_edit", id="TASK-2", status="Done")
    agent("task_complete", id="TASK-2")
    agent("task_archive", id="TASK-3")


@flows.quiet
def plan_a_milestone(agent, world):
    agent("milestone_list")
    agent("milestone_add", name="Spring")
    agent("task_view", id="TASK-2")
    agent("task_edit", id="TASK-2", milestone="Spring")
    agent("task_create", title="Test the rounding", parentTaskId="TASK-2")
    agent("milestone_rename", **{"from": "Spring", "to": "Summer"})
    agent("task_edit", id="TASK-2", priority="High")
    agent("document_view", id="doc-1")
    for text in ("Test, then tag.", "Test, tag, then publish."):
        agent("document_update", id="doc-1", content=text)


@flows.quiet
def another_listed_task_changes(agent, world):
    agent("task_list")
    world.edit(1, "-s", "In Progress", "-t", "Receipts print three times")
    agent("task_edit", id="TASK-2", status="In Progress")


@flows.quiet
def the_document_of_that_number_changes(agent, world):
    agent("task_view", id="1")
    agent("document_view", id="1")
    world.extend_the_document()
    agent("task_edit", id="1", description="Seen at both desks.")


@flows.needless
def set_the_priority_after_a_comment(agent, world):
    agent("task_view", id="TASK-2")
    world.edit(2, "--comment", "Same here.")
    agent("task_edit", id="TASK-2", priority="High")


@flows.needless
def add_a_note_after_a_new_label(agent, world):
    agent("task_view", id="TASK-2")
    world.edit(2, "--add-label", "money")
    agent("task_edit", id="TASK-2", notesAppend=["The cause is floor()."])
