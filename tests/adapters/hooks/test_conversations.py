"""One ledger for a conversation, whether a file goes through the agent's own tools or through a proxied server."""

import contextlib

import pytest

from tests.support.agent_scenarios import REFUSED
from tests.support.agent_steps import TEN, passes, read, refused
from tests.support.mcp_wire import proxied
from tests.support.programs import reference_server


@contextlib.contextmanager
def file_server(agent, *flags, **variables):
    """Yields a function that calls a tool on a.txt as the agent does, and returns the reply's text."""
    command = [*reference_server("filesystem"), agent.folder]
    with proxied(command, *flags, env=agent.environment | variables, cwd=agent.folder) as client:

        def call(tool, **arguments):
            name = next(agent._ids)
            agent.hook(agent.before, **agent.describe(name, "mcp__files__" + tool, {"cmd": ""}))
            thread = agent.session.get("agent_id", agent.session["session_id"])
            meta = {"threadId": thread, "x-codex-turn-metadata": {"session_id": agent.session["session_id"]}}
            meta = meta if agent.name == "codex" else {"claudecode/toolUseId": name}
            arguments["path"] = str(agent.folder / "a.txt")
            return client.ask("tools/call", name=tool, arguments=arguments, _meta=meta)["result"]["content"][0]["text"]

        yield call


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_read_by_one_route_guards_a_write_by_the_other_and_own_writes_raise_no_alarm(name, request):
    agent = request.getfixturevalue(name)
    with file_server(agent) as call:
        (file := read(agent, "a.txt")).write_text("by a person\n")
        assert REFUSED in call("write_file", content="x\n") and file.read_text() == "by a person\n"
        call("read_text_file")
        passes(agent, agent.write("a.txt", "one\n"))
        assert REFUSED not in call("write_file", content="two\n")
        passes(agent, agent.write("a.txt", "three\n"))
        file.write_text(TEN)
        agent.session["agent_id"] = "helper"
        call("read_text_file")
        del agent.session["agent_id"]
        refused(agent, "rm a.txt")


@pytest.mark.parametrize(("flags", "joined"), [((), True), (("--scope", "mine"), False)])
def test_claude_codes_session_joins_them_unless_the_proxy_is_given_a_scope(claude, flags, joined):
    read(claude, "a.txt").write_text("by a person\n")
    claude.guarded = False  # as with a matcher from before the hook saw these tools
    with file_server(claude, *flags, CLAUDE_CODE_SESSION_ID="one") as call:
        assert ("+by a person" if joined else "you have not read") in call("write_file", content="x\n")
