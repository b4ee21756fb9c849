"""The ledger holds what the model saw: not what an App polled, and not what a client's cache served."""

import asyncio
import runpy
import sys

import pytest
from mcp import Client, StdioServerParameters

from stateguard_adapters.mcp.sdk import guard_server
from tests.support.mcp_wire import proxy_command
from tests.support.record_puppet import READ, WRITE, record_show

APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
FOR_THE_APP = {"_meta": {"ui": {"visibility": ["app"]}}}
TOOLS = [READ, WRITE, {**READ, "name": "get_record", **FOR_THE_APP}, {**WRITE, "name": "update_record", **FOR_THE_APP}]
CACHED_SERVER = """
import pathlib
from mcp.server import MCPServer
from mcp.server.caching import CacheHint

note = pathlib.Path("note")
server = MCPServer("notes", cache_hints={"resources/read": CacheHint(ttl_ms=3_600_000)})

@server.resource("note://plan")
def plan() -> str:
    return note.read_text()

@server.tool()
def write_note(uri: str, text: str) -> str:
    note.write_text(text)
    return "ok"

@server.tool(meta={"ui": {"visibility": ["app"]}}, annotations={"readOnlyHint": True})
def get_note(uri: str) -> str:
    return note.read_text()

if __name__ == "__main__":
    server.run()
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("capabilities", [APPS, {}], ids=["apps", "plain"])
def test_an_apps_poll_does_not_hide_a_change_from_the_model(capabilities):
    with record_show(tools=TOOLS, capabilities=capabilities) as (client, server):
        client.call("read_record", id="a")
        server.value = "theirs"
        assert "theirs" in client.call("get_record", id="a")["content"][0]["text"]
        assert "Call read_record" in client.refusal("write_record", id="a", value="mine")


def test_an_edit_in_an_app_is_a_persons_edit():
    with record_show(tools=TOOLS, capabilities=APPS) as (client, server):
        client.call("read_record", id="a")
        server.value = "changed"
        assert client.refusal("update_record", id="a", value="by hand") is None
        assert "by hand" in client.refusal("write_record", id="a", value="mine")


def test_a_client_without_apps_has_that_write_verified_as_the_models():
    with record_show(tools=TOOLS) as (client, server):
        client.call("read_record", id="a")
        server.value = "theirs"
        assert "theirs" in client.refusal("update_record", id="a", value="mine")


def test_a_refusal_clears_although_the_server_lets_clients_cache_the_resource(tmp_path, state_home):
    note, script = tmp_path / "note", tmp_path / "server.py"
    script.write_text(CACHED_SERVER)

    def started(program, *arguments):
        return StdioServerParameters(command=program, args=list(arguments), env={"STATEGUARD_HOME": str(state_home)})

    async def edit(server):
        note.write_text("first")
        async with Client(server) as client:
            await client.read_resource("note://plan")
            note.write_text("theirs")
            await client.call_tool("get_note", {"uri": "note://plan"})
            refused = [(await client.call_tool("write_note", {"uri": "note://plan", "text": "mine"})).is_error]
            again = (await client.read_resource("note://plan")).contents[0].text
            refused.append((await client.call_tool("write_note", {"uri": "note://plan", "text": "mine"})).is_error)
            return again, refused

    unguarded, guarded = (runpy.run_path(str(script))["server"] for _ in range(2))
    assert asyncio.run(edit(unguarded)) == ("first", [False, False])
    assert asyncio.run(edit(started(*proxy_command([sys.executable, script])))) == ("theirs", [True, False])
    assert asyncio.run(edit(guard_server(guarded))) == ("theirs", [True, False])
