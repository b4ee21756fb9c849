"""Tools as people write them, on every framework: they return their errors, format what they write, and delegate."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pytest
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from stateguard import Misuse, Value
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import asking, depends, shows
from tests.support.frameworks import call
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.tools import RULES, file_tools

read_file, write_file, *_ = file_tools()


@pytest.fixture(autouse=True)
def notes(workspace):
    make_notes()


@pytest.fixture(params=["decorators", "rules"])
def described(request, new_chat):
    """A chat with a bare `read_file` and `write_file`, described in one of the two ways."""

    def described(reader, writer, **options):
        if request.param == "rules":
            return new_chat([reader, writer], guard=ToolGuard(Rules.parse(RULES)), **options)
        return new_chat([shows("path")(reader), depends("path", "replace", content="content")(writer)], **options)

    return described


@pytest.mark.parametrize("entry", ["async", "stream"])
def test_the_calls_of_one_turn_on_one_file_keep_their_order(new_chat, entry):
    @depends("path")
    async def append(path: str, text: str) -> str:
        """Append."""
        Path(path).write_text(Path(path).read_text() + text)
        return "appended"

    NOTES.write_text("")
    appends = [call("append", path=str(NOTES), text=str(number)) for number in range(8)]
    replies = new_chat([append, read_file], entry=entry).say([*appends[:4], read(), *appends[4:]])
    assert (replies[4], NOTES.read_text()) == ("0123", "01234567")


def test_a_read_that_follows_a_write_in_its_turn_shows_what_was_written(described):
    chat = described(*file_tools(False)[:2], entry="async")
    chat.say(read())
    for number in range(5):
        assert chat.say([write(content=str(number)), read()]) == ["written", str(number)]


def test_the_calls_of_one_turn_on_different_files_still_overlap(new_chat):
    both = threading.Barrier(2, timeout=30)

    @depends("path")
    def touch(path: str) -> str:
        """Touch."""
        both.wait()
        return "touched"

    chat = new_chat([touch], guard=ToolGuard(Rules.parse("lock_timeout = 60")))
    assert chat.say([call("touch", path="a"), call("touch", path="b")]) == ["touched"] * 2


def test_a_call_that_asks_a_person_does_not_hold_up_the_next(new_chat):
    both = threading.Barrier(2, timeout=30)

    @depends("path", "use")
    def confirm(path: str) -> str:
        """Ask."""
        with asking():
            both.wait()
        return "confirmed"

    chat = new_chat([confirm], guard=ToolGuard(Rules.parse("lock_timeout = 60")))
    assert chat.say([call("confirm", path=str(NOTES)) for _ in range(2)]) == ["confirmed"] * 2


@pytest.mark.parametrize("error", ["The disk is full.", {"ok": False}])
def test_a_write_that_touched_nothing_is_not_believed_whatever_it_returns(described, error):
    def write_file(path: str, content: str) -> Any:
        """Write."""
        return error if content == "rejected" else str(Path(path).write_text(content))

    replies = described(file_tools(False)[0], write_file).say(read(), write(content="rejected"), write(content="four"))
    assert replies[-1] == "4"


def test_a_write_that_a_person_undid_while_the_tool_ran_is_not_repeated(described):
    def write_file(path: str, content: str) -> str:
        """Write."""
        Path("saved").write_bytes(NOTES.read_bytes())
        Path(path).write_text(content)
        Path("saved").replace(path)
        return "written"

    assert REFUSED in described(file_tools(False)[0], write_file).say(read(), write(), write())[-1]


def test_a_read_that_returns_its_error_clears_no_refusal(described):
    def read_file(path: str) -> str:
        """Read."""
        try:
            return Path(path).read_text(encoding="utf-8")
        except (OSError, ValueError) as error:
            return f"Error: {error}"

    chat = described(read_file, file_tools(False)[1])
    assert REFUSED in chat.say(read(), lambda: NOTES.write_bytes(b"caf\xe9\n"), read(), write())[-1]
    assert chat.say(by_hand("Error: this is the text\n"), read(), write())[-1] == "written"
    assert chat.say(NOTES.unlink, read(), write())[-1] == "written"


@pytest.mark.parametrize("content", [None, lambda content: content.upper()], ids=["left out", "computed"])
def test_a_tool_may_format_what_it_writes(new_chat, content):
    @depends("path", "replace", content=content)
    def write_file(path: str, content: str) -> str:
        """Write."""
        Path(path).write_text(content.upper())
        return "written"

    replies = new_chat([read_file, write_file]).say(read(), write(), write(content="again"), by_hand(), write())
    assert replies[1:3] == ["written"] * 2
    assert REFUSED in replies[3]


def test_a_record_that_someone_deleted_can_be_made_again(new_chat):
    rows = {"tea": 3}

    def row(key):
        return Value(key, lambda: rows.get(key))

    @shows(row, failed=lambda reply: reply == "not found")
    def get(key: str) -> str:
        """Get."""
        return str(rows.get(key, "not found"))

    @depends(row)
    def put(key: str) -> str:
        """Put."""
        rows[key] = 4
        return "put"

    steps = [call(name, key="tea") for name in ("get", "put", "get", "put")]
    replies = new_chat([get, put]).say(steps[0], rows.clear, *steps[1:])
    assert "removed" in replies[1]
    assert replies[2:] == ["not found", "put"]


@pytest.mark.parametrize("entry", ["async", "stream"])
def test_a_sub_agent_without_the_integration_has_its_own_ledger(new_chat, entry):
    helper = new_chat(file_tools(), guarded=False, entry=entry)

    async def delegate(task: str) -> str:
        """Delegate."""
        helper.steps.extend([read(), write(content="the helper's\n")])
        await helper.arun(None)
        return "delegated"

    replies = new_chat([*file_tools(), delegate], entry=entry).say(
        read(), by_hand(), call("delegate", task=""), write()
    )
    assert REFUSED in replies[-1]
    assert NOTES.read_text() == "the helper's\n"


def test_an_undeclared_tool_may_work_through_declared_functions(new_chat):
    def save(text: str) -> str:
        """Save."""
        try:
            return write_file(str(NOTES), text)
        except Exception as error:
            return str(error)

    assert REFUSED in new_chat([read_file, save]).say(read(), by_hand(), call("save", text="stale"))[-1]


@pytest.mark.parametrize("framework", ["pydantic_ai"])
def test_declarations_above_the_frameworks_decorator_are_an_error(new_chat):
    chat = new_chat([])
    depends("path", "replace")(chat.agent.tool_plain(file_tools(False)[1]))
    with pytest.raises(Misuse, match=r"write_file without its declarations.*below the framework's decorator"):
        chat.say(write())


class Job(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    script_path: str


@dataclass
class JobClass:
    script_path: str


class JobDict(TypedDict):
    script_path: str


def running(kind, source, default=...):
    def run(job) -> str:
        """Run."""
        return "ran"

    run.__annotations__["job"] = kind
    run.__defaults__ = None if default is ... else (default,)
    return depends(source, "use")(run)


@pytest.mark.parametrize(
    ("framework", "tool", "arguments"),
    [
        ("openai_agents", running(Job, "job.script_path"), {"job": {"scriptPath": str(NOTES)}}),
        ("openai_agents", running(str, "job", Field(str(NOTES), description="The script.")), {}),
        ("pydantic_ai", running(Job, "job.script_path"), {"scriptPath": str(NOTES)}),
        ("pydantic_ai", running(JobClass, "job.script_path"), {"script_path": str(NOTES)}),
        ("pydantic_ai", running(JobDict, "job.script_path"), {"script_path": str(NOTES)}),
        ("langchain", running(RunnableConfig, lambda job: job["configurable"] and NOTES), {}),
        ("langchain", running(Annotated[dict, InjectedState], lambda job: job["messages"] and NOTES), {}),
        ("langchain", running(Annotated[list, InjectedState("messages")], lambda job: job[0] and NOTES), {}),
        ("langchain", running(ToolRuntime, lambda job: job.state and NOTES, None), {}),
    ],
)
def test_an_approval_is_bound_however_the_framework_fills_in_a_parameter(new_chat, tool, arguments):
    chat = new_chat([tool], approve=["run"])
    chat.say(call("run", **arguments))
    assert chat.resume(call("run", **arguments)) == ["ran"]
    by_hand()()
    assert "changed since approval" in chat.resume()[0]
