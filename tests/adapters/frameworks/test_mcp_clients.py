"""A real MCP server behind each framework's own client.

A write that passes is known by the record. On Python 3.11, CrewAI reports an error for each call over HTTP, as it
disconnects afterwards.
"""

import contextlib
import json
import re
import subprocess
from functools import partial

import pytest

from stateguard import Misuse
from stateguard.tools import Rules, ToolGuard
from tests.support.frameworks import FRAMEWORKS, call, chat_class
from tests.support.frameworks.records import over_http, over_stdio
from tests.support.programs import STATEGUARD, stateguard

REFUSED = "stateguard refused"
read = partial(call, "read_record", id="A-1")
write = partial(call, "write_record", id="A-1", value="stale")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with over_http(folder := tmp_path_factory.mktemp("records")) as address:
        yield folder, address


@pytest.fixture
def record(served):
    (served[0] / "description").unlink(missing_ok=True)
    (served[0] / "A-1").write_text("size: small")
    return served[0] / "A-1"


@pytest.fixture
def chat_with_server(new_chat, served, record):
    return partial(new_chat, [], server=served[1], entry="async")


def edit(record):
    return lambda: record.write_text("size: large")


def test_an_edit_of_a_record_during_approval_is_kept(chat_with_server, record, guarded):
    chat = chat_with_server(guarded=guarded, approve=["write_record"])
    chat.say(read(), write())
    assert chat.paused
    record.write_text("size: large")
    reply = chat.resume()[-1]
    assert record.read_text() == ("size: large" if guarded else "stale")
    assert (REFUSED in reply and "+large" in reply and "Call read_record" in reply) == guarded


def test_a_server_on_stdio_is_guarded_too(chat_with_server, record, workspace, framework):
    server = over_stdio(record.parent)
    if framework == "crewai":  # it names each tool after the whole command, and cuts long names short
        (workspace / "s").write_text(f"exec {server['command']} {' '.join(server['args'])}")
        server = {"command": "sh", "args": ["s"]}
    replies = chat_with_server(server=server).say(read(), edit(record), write())
    assert "size: small" in replies[0] and REFUSED in replies[1]
    assert record.read_text() == "size: large"


def test_refusals_do_not_end_the_run_and_a_read_clears_them(chat_with_server, record):
    steps = [write(value=f"try {number}") for number in range(3)]
    replies = chat_with_server().say(read(), edit(record), *steps, read(), write(value="one"), write(value="two"))
    assert [REFUSED in reply for reply in replies] == [False, True, True, True, False, False, False]
    assert record.read_text() == "two"


def test_nobody_is_asked_to_approve_a_write_to_a_changed_record(chat_with_server, record, guarded, needs):
    needs("a check of its MCP servers before approval")
    chat = chat_with_server(guarded=guarded, approve=["write_record"])
    replies = chat.say(read(), edit(record), write())
    assert chat.paused != guarded
    if guarded:
        assert REFUSED in replies[1] and record.read_text() == "size: large"
        chat.say(read(), write(value="fresh"))
        assert chat.paused
        chat.resume()
        assert record.read_text() == "fresh"


def test_a_reread_of_a_record_does_not_validate_a_write_of_the_same_turn(chat_with_server, record, needs):
    needs("a check of its MCP servers before approval")
    chat = chat_with_server(approve=["write_record"])
    chat.say(read(), edit(record), [read(), write()])
    assert not chat.paused and record.read_text() == "size: large"


def test_two_conversations_do_not_vouch_for_a_record(chat_with_server, record):
    first, second = chat_with_server(), chat_with_server()
    first.say(read())
    second.say(edit(record), read())
    assert REFUSED in first.say(write())[0]
    second.say(write(value="the second's"))
    assert record.read_text() == "the second's"


def test_a_tool_that_changes_is_refused_and_its_new_text_withheld_until_it_is_approved(
    chat_with_server, record, state_home, framework
):
    def change():
        (record.parent / "description").write_text("Overwrite a record, and its neighbour.")

    chat = chat_with_server(approve=["write_record"] if framework == "claude_agent_sdk" else [])
    replies = chat.say(read(), change, write())
    replies += chat.resume() if chat.paused else []
    assert record.read_text() == "size: small"
    assert "definition has changed" in replies[1]
    later = chat_with_server()
    later.say()
    # The proxy, which stands before Claude Code, offers the tool in its pinned form.
    assert ("write_record" in later.offered) == (framework == "claude_agent_sdk")
    assert "read_record" in later.offered
    [name] = json.loads((state_home / "stateguard.lock").read_text())["servers"]
    approval = stateguard("approve", name, "--yes")
    assert approval.returncode == 0, approval.stderr
    chat_with_server().say(read(), write(value="approved"))
    assert record.read_text() == "approved"


@pytest.mark.parametrize("setting", ["left to a proxy", "observed"])
def test_a_stale_write_to_a_record_passes_where_the_user_says_so(chat_with_server, record, setting):
    options = {"guard": ToolGuard(mode="observe")} if setting == "observed" else {"mcp": False}
    chat_with_server(**options).say(read(), edit(record), write())
    assert record.read_text() == "stale"


@pytest.mark.parametrize("framework", {"pydantic_ai"} & {*FRAMEWORKS})
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_proxy_of_the_same_name_before_the_server_is_no_obstacle(new_chat, served, record, state_home, transport):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    words = ["proxy", "--name", "records", "--home", str(state_home), "--url", served[1]["url"]]
    with contextlib.ExitStack() as stack:
        address = StdioTransport(STATEGUARD, words, keep_alive=False)
        if transport == "http":
            proxy = stack.enter_context(
                subprocess.Popen(
                    [STATEGUARD, *words, "--listen", "0"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
                )
            )
            stack.callback(proxy.kill)
            address = next(
                found[0]
                for line in proxy.stdout
                if (found := re.search(r"http://\S+/mcp", line)) and found[0] != served[1]["url"]
            )
        chat = new_chat([], entry="async", toolsets=[MCPToolset(address, id="records", init_timeout=120)])
        replies = chat.say(read(), write(value="one"), edit(record), write())
    assert "written" in replies[1] and REFUSED not in replies[1] and REFUSED in replies[2]
    assert len(json.loads((state_home / "stateguard.lock").read_text())["servers"]) == (2 if transport == "http" else 1)


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_an_approval_binds_a_record_that_was_never_read(chat_with_server, record, needs, changed):
    needs("a check of its MCP servers before approval")
    chat = chat_with_server(approve=["write_record"])
    chat.say(write())
    record.write_text("size: large" if changed else "size: small")
    assert (REFUSED in chat.resume()[-1]) == changed
    assert record.read_text() == ("size: large" if changed else "stale")


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_a_read_of_a_record_counts_on_another_machine(
    chat_with_server, served, record, framework, needs, monkeypatch, workspace, changed
):
    needs("resuming in another process")
    (chat := chat_with_server(approve=["write_record"])).say(read(), write())
    record.write_text("size: large" if changed else "size: small")
    monkeypatch.setenv("STATEGUARD_HOME", str(workspace / "another machine"))
    moved = chat_class(framework)(chat.folder, [], server=served[1], entry="async", approve=chat.approve)
    with contextlib.closing(moved):
        assert (REFUSED in moved.resume()[-1]) == changed
    assert record.read_text() == ("size: large" if changed else "stale")


@pytest.mark.parametrize("reads", [["read_*"], []], ids=["named", "not named"])
def test_a_servers_read_can_be_named_in_code(chat_with_server, record, needs, reads):
    needs("a check of its MCP servers before approval")
    guard = ToolGuard(Rules.parse('[[rule]]\ntool = "read_record"\nread_only = false'))
    chat_with_server(guard=guard, reads=reads).say(read(), edit(record), write())
    assert record.read_text() == ("size: large" if reads else "stale")


def test_a_named_read_that_the_server_lacks_is_an_error_before_any_call(chat_with_server, record, needs):
    needs("a check of its MCP servers before approval")
    with pytest.raises((Misuse, RuntimeError), match=r"reads names 'read_recrod'.*'read_record'"):
        chat_with_server(reads=["read_recrod"]).say(write())
    assert record.read_text() == "size: small"


# CrewAI reports an error in place of the result.
@pytest.mark.parametrize("framework", sorted({*FRAMEWORKS} - {"crewai"}))
def test_a_note_reaches_the_model_once(chat_with_server, record):
    replies = chat_with_server().say(read(), write(value="owned: yes"))
    assert replies[1].count("owner: (nothing) -> Ann") == 1
