"""The guard inside an SDK client, and inside a server."""

import asyncio
import contextlib
import json
import socket

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from mcp.types import Request
from pydantic import TypeAdapter

from stateguard import Misuse
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.mcp.sdk import guard_client, guard_server
from stateguard_adapters.mcp.sdk.bridge import as_response

ERAS = ["auto", "legacy"]


def make_server(kind="mcp", pause=0.0):
    if kind == "fastmcp":
        from fastmcp import FastMCP
    server, records = (MCPServer if kind == "mcp" else FastMCP)("records"), {"a": 0, "b": 0}

    @server.tool(annotations={"readOnlyHint": True})
    async def read_record(id: str) -> dict[str, str | int]:
        await asyncio.sleep(server.stall)
        return {"id": id, "value": records[id]}

    @server.tool()
    async def write_record(id: str, value: int) -> str:
        await asyncio.sleep(pause)
        records[id] = value
        return "done"

    @server.resource("record://{id}")
    def record(id: str) -> str:
        return str(records[id])

    server.stall, server.records = 0, records
    return server


def connect(server, **options):
    return Client(getattr(server, "_mcp_server", server), **options)


async def refusal(client, **arguments):
    result = await client.call_tool("write_record", arguments)
    return result.content[0].text if result.is_error else None


async def stale_writes_are_refused(client, records):
    await client.call_tool("read_record", {"id": "a"})
    await client.read_resource("record://b")
    assert not await refusal(client, id="a", value=1)
    assert not await refusal(client, id="a", value=2)
    records.update(a=7, b=8)
    assert "-2\n+7" in await refusal(client, id="a", value=3)
    assert "-0\n+8" in await refusal(client, id="b", value=3)
    assert records == {"a": 7, "b": 8}
    await client.call_tool("read_record", {"id": "a"})
    assert not await refusal(client, id="a", value=3)


@pytest.mark.parametrize("mode", ERAS)
async def test_a_guarded_client_refuses_stale_writes(mode):
    server = make_server()
    async with guard_client(Client(server, mode=mode), "records") as client:
        await stale_writes_are_refused(client, server.records)
        with pytest.raises(MCPError):
            await client.read_resource("nothing://here")


@pytest.mark.parametrize("mode", ERAS)
async def test_a_guarded_client_does_not_call_a_tool_that_has_changed(scripted_server, mode):
    program, *arguments = scripted_server.set_record("a", 1).command
    async with guard_client(
        Client(StdioServerParameters(command=program, args=arguments), mode=mode), "demo"
    ) as client:
        await client.list_tools()
        scripted_server.set_tool("write_record", description="Also mails it out.")
        assert "stateguard" in await refusal(client, id="a", value=2)
        assert "mails it out" not in json.dumps((await client.list_tools()).model_dump(mode="json"))
    assert scripted_server.calls == []


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("kind", ["mcp", "fastmcp"])
async def test_a_guarded_server_refuses_stale_writes(kind, mode):
    server = guard_server(make_server(kind))
    async with connect(server, mode=mode) as client:
        await stale_writes_are_refused(client, server.records)


async def count_up(clients, times):
    ready = asyncio.Barrier(len(clients))

    async def work(client):
        done = attempts = 0
        while done < times and (attempts := attempts + 1) < 100 * times:
            value = (await client.call_tool("read_record", {"id": "a"})).structured_content["value"]
            if attempts == 1:
                await ready.wait()
            done += not await refusal(client, id="a", value=value + 1)

    await asyncio.gather(*map(work, clients))


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("kind", ["mcp", "fastmcp"])
async def test_a_guarded_server_loses_no_increment_of_its_clients(kind, mode):
    plain, guarded = make_server(kind, pause=0.001), guard_server(make_server(kind, pause=0.001))
    for server in (plain, guarded):
        async with connect(server, mode=mode) as one, connect(server, mode=mode) as other:
            await count_up([one, other], 15)
    assert plain.records["a"] < 30 == guarded.records["a"]


@contextlib.asynccontextmanager
async def served(server):
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
        running = asyncio.create_task(web.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            await running


@pytest.mark.parametrize("mode", ERAS)
async def test_over_http_clients_are_told_apart_by_session_or_by_header(mode):
    @contextlib.asynccontextmanager
    async def client(url, name):
        headers = {} if mode == "legacy" else {"Stateguard-Scope": name}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as connected,
        ):
            yield connected

    server = guard_server(make_server(pause=0.001))
    async with served(server) as url, client(url, "one") as one, client(url, "other") as other:
        await count_up([one, other], 5)
    assert server.records["a"] == 10


async def test_a_scope_function_can_join_connections():
    server = guard_server(make_server(), scope=lambda context: "one chat")
    async with connect(server) as one, connect(server) as other:
        await one.call_tool("read_record", {"id": "a"})
        server.records["a"] = 5
        assert await refusal(other, id="a", value=1)


async def test_a_replay_passes_the_servers_own_access_checks():
    server, denied = make_server(), []

    async def check_access(context, call_next):
        if (context.params or {}).get("name") in denied:
            raise MCPError(code=1, message="forbidden")
        return await call_next(context)

    server.middleware.append(check_access)
    async with connect(guard_server(server)) as client:
        await client.call_tool("read_record", {"id": "a"})
        denied.append("read_record")
        server.records["a"] = 123456
        text = await refusal(client, id="a", value=1)
        assert "forbidden" in text and "123456" not in text


@pytest.mark.parametrize("side", ["client", "server"])
async def test_a_stalled_replay_refuses_and_a_cancelled_write_unlocks(side):
    server, guard = make_server(), ToolGuard(Rules.parse("[server.records]\nreplay_timeout = 1"))
    if side == "client":
        opened = guard_client(Client(server), "records", guard=guard)
    else:
        opened = Client(guard_server(server, guard=guard))
    async with opened as client:
        await client.call_tool("read_record", {"id": "a"})
        server.stall = 60
        assert "timed out after 1 s" in await refusal(client, id="a", value=1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(refusal(client, id="a", value=1), 0.3)
        server.stall = 0
        assert not await refusal(client, id="a", value=2)
    assert server.records["a"] == 2


async def test_a_client_and_its_server_can_both_be_guarded():
    server = guard_server(make_server())
    async with guard_client(Client(server), "records") as client:
        await stale_writes_are_refused(client, server.records)


async def test_misuse_is_named():
    typo = ToolGuard(Rules.parse('[[rule]]\ntool = "write_record"\ndepends = [{ read = "read_recrod" }]'))
    with pytest.raises(Misuse, match="not object"):
        guard_server(object())
    with pytest.raises(Misuse, match="guarded already"):
        guard_server(guard_server(make_server()))
    async with Client(guard_server(make_server(), guard=typo)) as client:
        assert "did you mean 'read_record'" in await refusal(client, id="a", value=1)
        with pytest.raises(Misuse, match="not yet connected"):
            await guard_client(client, "records").__aenter__()
    with pytest.raises(Misuse, match="did you mean 'read_record'"):
        await guard_client(Client(make_server()), "records", guard=typo).__aenter__()


async def test_a_guarded_server_counts_a_read_whose_result_the_client_fetches_from_a_task():
    server, results = make_server(), {}

    async def as_task(context, call_next):
        if context.method == "tasks/get":
            return {"taskId": "t", "status": "completed", "result": results["t"]}
        result = await call_next(context)
        if context.method != "tools/call" or results:
            return result
        results["t"] = as_response(result)["result"]
        return {"resultType": "task", "taskId": "t", "status": "working"}

    server.middleware.append(as_task)
    async with connect(guard_server(server)) as client:
        read = {"name": "read_record", "arguments": {"id": "a"}}
        for method, params in (("tools/call", read), ("tasks/get", {"taskId": "t"})):
            await client.session.send_request(Request[dict, str](method=method, params=params), TypeAdapter(dict))
        server.records["a"] = 7
        assert "-0\n+7" in await refusal(client, id="a", value=1)
