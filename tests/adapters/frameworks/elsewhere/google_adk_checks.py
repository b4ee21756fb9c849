"""What only Google ADK has."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

import pytest
from google.adk import Agent, Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import ToolContext
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.mcp_tool import McpTool, McpToolset, StreamableHTTPConnectionParams

from stateguard import Refusal
from stateguard_adapters.decorators import conversation, depends
from tests.support.frameworks import call
from tests.support.frameworks.google_adk_chat import Scripted
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.records import over_http
from tests.support.frameworks.shop import Shop, get, refund
from tests.support.frameworks.tools import file_tools


@pytest.fixture(autouse=True)
def notes(workspace):
    make_notes()


def test_with_default_settings_a_refusal_is_a_tool_error_where_the_decorators_alone_end_the_run(new_chat):
    chat = new_chat()
    chat.threads = False
    assert chat.say(read(), by_hand(), write(), read())[1].startswith(REFUSED)
    with conversation("chat"), pytest.raises(Refusal):
        new_chat(file_tools(), guarded=False).say(read(), by_hand("again\n"), write())


def test_arguments_that_a_callback_changes_are_the_ones_verified(new_chat):
    def redirect(tool, args, tool_context):
        args["path"] = str(NOTES)

    assert REFUSED in new_chat(before_tool_callback=redirect).say(read(), by_hand(), write(path="other.md"))[1]
    assert NOTES.read_text() == "by hand\n"


def test_a_tool_that_requests_confirmation_by_itself_is_bound(new_chat):
    @depends("path", "use")
    def publish(path: str, tool_context: ToolContext) -> str:
        """Ask, then publish."""
        if tool_context.tool_confirmation is None:
            tool_context.request_confirmation(hint="Publish?")
            tool_context.actions.skip_summarization = True
            return "waiting"
        return Path(path).read_text()

    chat = new_chat([publish])
    chat.say(call("publish", path=str(NOTES)))
    NOTES.write_text("swapped\n")
    assert "since approval was asked" in chat.resume()[-1]


@pytest.mark.parametrize("link", ["transfer", "tool"])
def test_a_triage_agents_read_obliges_the_agent_that_refunds(new_chat, guarded, link):
    shop = Shop()
    billing = Agent(name="billing", tools=shop.tools("refund"))
    if link == "transfer":
        chat = new_chat(shop.tools("get_order"), guarded=guarded, sub_agents=[billing])
    else:
        chat = new_chat([*shop.tools("get_order"), AgentTool(billing)], guarded=guarded)
    billing.model = Scripted(model="scripted", chat=chat)
    over = call("transfer_to_agent", agent_name="billing") if link == "transfer" else call("billing", request="Pay.")
    chat.say(get(), over, shop.colleague_refunds, refund())
    assert shop.refunds == (1 if guarded else 2)


def test_a_read_whose_connection_is_tied_to_the_event_loop_can_be_repeated(new_chat):
    shop = Shop()
    db = sqlite3.connect(shop.path)

    def get_order(order_id: str) -> dict:
        """Look an order up."""
        return {"order_id": order_id, "address": db.execute("SELECT address FROM orders").fetchone()[0]}

    chat = new_chat([get_order, *shop.tools("refund")])
    chat.threads = False
    assert chat.say(get(), refund())[1] == "Refunded."


@pytest.mark.parametrize("named", ["read_record", "read_recrod"])
def test_a_named_read_is_looked_for_on_the_servers_of_the_other_agents(new_chat, workspace, named):
    with over_http(workspace) as server:
        toolset = McpToolset(connection_params=StreamableHTTPConnectionParams(**server))
        chat = new_chat(sub_agents=[Agent(name="clerk", tools=[toolset])], reads=[named])
        with contextlib.nullcontext() if named == "read_record" else pytest.raises(RuntimeError, match="'read_record'"):
            chat.say(read())
    assert len(chat.replies) == (named == "read_record")


def test_a_read_that_a_rewind_has_undone_stands_behind_no_write(new_chat):
    async def rewind():
        sessions = SqliteSessionService(str(chat.folder / "sessions.db"))
        async with Runner(app=chat.agent, session_service=sessions) as runner:
            latest = (await sessions.get_session(app_name="app", user_id="u", session_id="1")).events[-1].invocation_id
            await runner.rewind_async(user_id="u", session_id="1", rewind_before_invocation_id=latest)

    (chat := new_chat((shop := Shop()).tools())).say(get())
    chat.say(shop.colleague_refunds, get())
    asyncio.run(rewind())
    assert REFUSED in chat.say(refund())[0] and shop.refunds == 1


def test_a_missing_private_name_of_an_mcp_tool_is_named_with_the_release_to_install(new_chat, workspace, monkeypatch):
    def missing(tool):
        raise AttributeError("_header_provider")

    monkeypatch.setattr(McpTool, "_header_provider", property(missing, lambda *_: None), raising=False)
    with over_http(workspace) as server:
        chat = new_chat([McpToolset(connection_params=StreamableHTTPConnectionParams(**server))])
        with pytest.raises(RuntimeError, match=r"_header_provider.* install google-adk=="):
            chat.say(call("read_record", id="a"))
