"""What only the Claude Agent SDK has: the real Claude Code with its own tools, and handlers that take a dict."""

from pathlib import Path

import pytest
from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, tool

from stateguard import Misuse
from stateguard_adapters.claude_agent_sdk import protect
from stateguard_adapters.decorators import depends
from tests.support.frameworks import call
from tests.support.frameworks.records import over_stdio
from tests.support.frameworks.shop import Shop, get, refund
from tests.support.programs import stateguard

REFUSED = "stateguard refused"


@pytest.fixture
def notes(workspace):
    (workspace / "notes.md").write_text("size: small\n")
    return workspace / "notes.md"


@pytest.mark.parametrize("setup", ["guarded", "unguarded", "hook installed as well"])
def test_an_edit_during_the_approval_of_a_command_is_kept(new_chat, notes, setup):
    if setup == "hook installed as well":
        stateguard("hook", "install", "claude-code", check=True)
    chat = new_chat([], guarded=setup != "unguarded", built_in=["Bash", "Read"], approve=["Bash"])
    chat.say(call("Read", file_path=str(notes)), call("Bash", command="echo first > notes.md"))
    chat.resume(call("Bash", command="echo stale > notes.md"))
    assert chat.paused and notes.read_text() == "first\n"
    notes.write_text("size: large\n")
    reply = chat.resume()[-1]
    assert notes.read_text() == ("stale\n" if setup == "unguarded" else "size: large\n")
    assert (REFUSED in reply) == (setup != "unguarded")


def test_built_in_tools_and_the_programs_own_share_a_ledger_and_stale_calls_reach_nobody(new_chat, notes):
    @tool("save", "Overwrite a file.", {"path": str, "content": str})
    @depends("args.path", "replace", content="args.content")
    async def save(args):
        Path(args["path"]).write_text(args["content"])
        return {"content": [{"type": "text", "text": "saved"}]}

    chat = new_chat([save], built_in=["Bash", "Read"], approve=["Bash", "save"])
    stale = [call("save", path="notes.md", content="stale\n"), call("Bash", command="echo stale > notes.md")]
    replies = chat.say(call("Read", file_path=str(notes)), lambda: notes.write_text("size: large\n"), *stale)
    assert not chat.paused and [REFUSED in reply for reply in replies] == [False, True, True]
    chat.say(call("Read", file_path=str(notes)), call("save", path="notes.md", content="fresh\n"))
    assert chat.resume() == ["saved"] and notes.read_text() == "fresh\n"


def test_a_server_that_cannot_be_guarded_is_an_error_at_set_up():
    with pytest.raises(Misuse, match="'old' cannot be guarded"):
        protect(ClaudeAgentOptions(mcp_servers={"old": {"type": "sse", "url": "http://127.0.0.1:1/sse"}}))


def test_the_users_options_stay_as_they_were_and_protecting_twice_adds_nothing():
    options = ClaudeAgentOptions(mcp_servers='{"mcpServers": {"crm": {"command": "crm-server", "args": ["--x"]}}}')
    protected = protect(options)
    assert (options.hooks, options.env) == (None, {})
    assert protected.mcp_servers["crm"]["args"][-3:] == ["--", "crm-server", "--x"]
    assert protect(protected) is protected


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_a_session_that_is_resumed_on_another_machine_keeps_its_reads(new_chat, workspace, monkeypatch, changed):
    (first := new_chat((shop := Shop()).tools())).say(get())
    if changed:
        shop.colleague_refunds()
    monkeypatch.setenv("STATEGUARD_HOME", str(workspace / "another machine"))
    reply = new_chat(shop.tools(), resume=first.agent.resume).say(refund())[-1]
    assert shop.refunds == 1 and ("3917" in reply) == changed


@pytest.mark.parametrize("machine", ["the same", "another"])
def test_a_write_to_an_outside_server_is_refused_once_if_its_proxy_never_saw_the_read(
    new_chat, workspace, monkeypatch, machine
):
    (record := workspace / "A-1").write_text("size: small")
    (first := new_chat([], server=over_stdio(workspace))).say(call("read_record", id="A-1"))
    if machine == "another":
        monkeypatch.setenv("STATEGUARD_HOME", str(workspace / "another machine"))
    writes = [call("write_record", id=name, value="large") for name in ("B-2", "A-1", "A-1")]
    replies = new_chat([], server=over_stdio(workspace), resume=first.agent.resume).say(*writes)[-3:]
    assert [REFUSED in reply for reply in replies] == [False, machine == "another", False]
    assert ('read_record with {"id": "A-1"}' in replies[1]) == (machine == "another") and record.read_text() == "large"


def test_a_sub_agents_read_obliges_the_session(new_chat):
    clerk = AgentDefinition(description="Looks orders up.", prompt="Look it up.")
    chat = new_chat((shop := Shop()).tools(), built_in=["Agent"], agents={"clerk": clerk})
    task = call("Agent", description="Look", prompt="A-101", subagent_type="clerk", run_in_background=False)
    reply = chat.say(task, get(), [], shop.colleague_refunds, refund())[-1]
    assert shop.refunds == 1 and "refunded_cents" in reply and "3917" not in reply
