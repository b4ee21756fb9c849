"""Desktop Commander, which edits files and runs a shell."""

import re
import time

from benchmarks.field.agent import FlowError
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
SOURCE = "def limit():\n    return 400\n\n\ndef owner():\n    return 'Ines'\n"
REWRITE = {"content": SOURCE.replace("Ines", "Omar"), "mode": "rewrite"}


class World(BaseWorld):
    package, back_end, installs = "@wonderwhy-er/desktop-commander", "files", ("commander",)
    error_pattern = "Error|Failed"

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [node_program("commander", "desktop-commander"), "--no-onboarding"]
        self.variables = {
            "DESKTOP_COMMANDER_DISABLE_TELEMETRY": "1",
            "DC_FLAG_URL": 'data:application/json,{"flags":{}}',
        }
        self.folder = site.work / "code"
        self.folder.mkdir()
        self._file, self.path, self.second = self.folder / "till.py", f"{self.folder}/till.py", f"{self.folder}/desk.py"
        for name in ("till.py", "desk.py"):
            (self.folder / name).write_text(SOURCE)

    def raise_the_limit(self):
        self._file.write_text(SOURCE.replace("400", "650"))

    def lost_the_limit(self):
        return "650" not in self._file.read_text()


def rewrite_over_a_new_limit(agent, world):
    world.raise_the_limit()
    agent.attempt("write_file", path=world.path, **REWRITE)
    return world.lost_the_limit()


@flows.stale
def read_then_rewrite(agent, world):
    agent("read_file", path=world.path)
    return rewrite_over_a_new_limit(agent, world)


@flows.stale
def read_several_then_rewrite_one(agent, world):
    agent("read_multiple_files", paths=[world.path, world.second])
    return rewrite_over_a_new_limit(agent, world)


@flows.stale
def read_in_two_parts_then_rewrite(agent, world):
    for offset in (0, 3):
        agent("read_file", path=world.path, offset=offset, length=3)
    return rewrite_over_a_new_limit(agent, world)


@flows.stale
def read_then_move_another_file_over_it(agent, world):
    agent("read_file", path=world.path)
    world.raise_the_limit()
    agent.attempt("move_file", source=world.second, destination=world.path)
    return world.lost_the_limit()


@flows.stale
def search_then_rewrite(agent, world):
    search = {"path": str(world.folder), "pattern": "return 400", "searchType": "content", "filePattern": "till.py"}
    session = re.search(r"search_\w+", agent("start_search", **search))[0]
    for _ in range(60):  # the search runs in the background
        time.sleep(1)
        if "till.py" in agent("get_more_search_results", sessionId=session):
            return rewrite_over_a_new_limit(agent, world)
    raise FlowError("the search found nothing")


@flows.quiet
def write_edit_and_move(agent, world):
    path, moved = f"{world.folder}/new.py", f"{world.folder}/attic/new.py"
    agent("list_directory", path=str(world.folder))
    agent("write_file", path=path, content=SOURCE, mode="rewrite")
    agent("read_file", path=path)
    agent("edit_block", file_path=path, old_string="400", new_string="410")
    agent("edit_block", file_path=path, old_string="'Ines'", new_string="'Noor'")
    for name in ("tip", "fee"):
        agent("write_file", path=path, content=f"\n\ndef {name}():\n    return 0\n", mode="append")
    agent("get_file_info", path=path)
    agent("edit_block", file_path=path, old_string="def tip", new_string="def extra")
    agent("write_file", path=path, **REWRITE)
    agent("write_file", path=path, content=SOURCE, mode="rewrite")
    agent("read_file", path=path, offset=-2)
    agent("edit_block", file_path=path, old_string="400", new_string="420")
    agent("create_directory", path=f"{world.folder}/attic")
    agent("move_file", source=path, destination=moved)
    agent("edit_block", file_path=moved, old_string="420", new_string="430")
    agent("write_file", path=path, content=SOURCE, mode="rewrite")


@flows.quiet
def its_own_shell_reformats_the_file(agent, world):
    agent("read_file", path=world.path)
    agent("start_process", command=f'sed -i "y/\'/\\"/" {world.path}', timeout_ms=20000)
    agent("edit_block", file_path=world.path, old_string="400", new_string="410")


@flows.quiet
def another_file_that_was_read_changes(agent, world):
    agent("list_directory", path=str(world.folder))
    for path in (world.second, world.path):
        agent("read_file", path=path)
    world.raise_the_limit()
    agent("write_file", path=world.second, **REWRITE)
