from functools import partial

import pytest
from pydantic import BaseModel
from pydantic_ai import ApprovalRequired, FunctionToolset, ModelRetry, RunContext, Tool, ToolCallPart
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks
from pydantic_ai.mcp import MCPToolset
from pydantic_ai_harness.filesystem import FileSystem

from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import depends
from tests.support.frameworks import call
from tests.support.frameworks.mcp_files import server
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.tools import RULES, file_tools


@pytest.fixture
def framework(workspace):
    make_notes()
    return "pydantic_ai"


def test_the_model_sees_the_same_schemas():
    plain, declared = ([Tool(function).tool_def for function in file_tools(flag)] for flag in (False, True))
    assert plain == declared
    assert declared[0].parameters_json_schema["properties"]["path"]["description"] == "Where it is."


def test_approval_required_inside_a_tool_unlocks_and_binds(new_chat, guarded):
    def remove(ctx: RunContext, name: str) -> str:
        """Ask, then delete."""
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        (NOTES.parent / name).unlink()
        return "deleted"

    declare = depends(lambda ctx, name: ctx.run_id and NOTES.parent / name, "delete")
    chat = new_chat([declare(remove) if guarded else remove], guarded=guarded)
    chat.say(call("remove", name="notes.md"))
    assert new_chat(guard=ToolGuard(Rules.parse("lock_timeout = 0"))).say(read(), write())[1] == "written"
    chat.resume()
    assert NOTES.exists() == guarded


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_handler_that_asks_within_the_run_comes_after_the_binding(new_chat, place):
    def ask(ctx, requests):
        by_hand()()
        return requests.build_results(approve_all=True)

    chat = new_chat(approve=["write_file"], **{place: [HandleDeferredToolCalls(ask)]})
    assert "since approval was asked" in chat.say(read(), write())[1]


@pytest.mark.parametrize("place", ["before", "after"])
def test_arguments_that_a_hook_changes_are_the_ones_verified(new_chat, place):
    def redirect(ctx, *, call, tool_def, args):
        return {**args, "path": str(NOTES)}

    hooks = {place: [Hooks(before_tool_execute=redirect)]}
    chat = new_chat(file_tools(False), guard=ToolGuard(Rules.parse(RULES)), **hooks)
    assert REFUSED in chat.say(read(), by_hand(), write(path="elsewhere.md"))[1]


def test_declarations_are_found_through_wrapped_toolsets(new_chat):
    toolset = FunctionToolset(file_tools()).prefixed("my").approval_required()
    chat = new_chat([], toolsets=[toolset])
    NOTES.unlink()
    chat.say(call("my_write_file", path=str(NOTES), content="blind\n"))
    by_hand()()
    assert "stateguard refused my_write_file" in chat.resume()[0]


def test_a_lone_model_parameter_is_bound(new_chat):
    class Removal(BaseModel):
        path: str

    @depends("removal.path", "delete")
    def remove(removal: Removal) -> str:
        return "deleted"

    chat = new_chat([remove], approve=["remove"])
    chat.say(call("remove", path=str(NOTES)))
    by_hand()()
    assert "since approval was asked" in chat.resume()[0]


def test_a_call_that_a_tool_dispatches_stays_in_the_conversation(new_chat):
    async def batch(ctx: RunContext) -> str:
        part = ToolCallPart("write_file", {"path": str(NOTES), "content": "stale\n"})
        return await ctx.tool_manager.handle_call(part, wrap_validation_errors=False)

    assert REFUSED in new_chat([*file_tools(), batch]).say(read(), by_hand(), call("batch"))[1]


def test_a_retry_is_no_write(new_chat):
    @depends("path", "replace", content="content")
    def write_file(path: str, content: str) -> str:
        if content == "stale\n":
            raise ModelRetry("Try again.")
        return "written"

    assert new_chat([file_tools()[0], write_file]).say(read(), write(), write(content="x"))[2] == "written"


def test_a_rule_guards_the_tools_of_an_mcp_server(new_chat, guarded):
    guard = ToolGuard(Rules.parse(RULES.replace("[[rule]]", '[[rule]]\nserver = "files"')))
    chat = new_chat([], guarded=guarded, guard=guard, toolsets=[MCPToolset(server, id="files")], entry="async")
    chat.say(read(), by_hand(), write())
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")


@pytest.mark.parametrize("prefix", ["", "my_"])
def test_the_harness_keeps_a_persons_edit(new_chat, guarded, prefix):
    files = FileSystem(root_dir="work")
    chat = new_chat([], guarded=guarded, before=[files.prefix_tools("my") if prefix else files])
    look, put = (partial(call, prefix + name, path="notes.md") for name in ("read_file", "write_file"))
    reply = chat.say(look(), by_hand(), put(content="stale\n"))[1]
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")
    assert ("Read all of notes.md." in reply) == guarded
    chat.say(look(), put(content="one\n"), put(content="two\n"))
    assert NOTES.read_text() == "two\n"


def test_the_harness_edits_and_partial_reads(new_chat):
    chat = new_chat([], before=[FileSystem(root_dir="work", max_read_lines=2)])
    look, edit = partial(call, "read_file", path="notes.md"), partial(call, "edit_file", path="notes.md")
    put = partial(call, "write_file", path="notes.md", content="new\n")
    replies = chat.say(
        look(),
        by_hand("one\ntwo\nthree, by hand\n"),
        edit(old_text="one", new_text="1"),
        edit(replacements=[{"old_text": "two", "new_text": "2"}]),
        edit(old_text="three", new_text="3"),
        look(),
        put(),
    )
    assert [REFUSED in reply for reply in replies] == [False, False, False, True, False, True]
    assert NOTES.read_text() == "1\n2\nthree, by hand\n"
    assert REFUSED not in chat.say(look(offset=2), put())[1]


def test_a_file_that_the_harness_denies_is_not_looked_at(new_chat):
    events = []
    chat = new_chat([], before=[FileSystem(root_dir="work")], guard=ToolGuard(audit=events.append))
    assert "outside the root" in chat.say(call("write_file", path="../outside.md", content="x"))[0]
    assert events == []
