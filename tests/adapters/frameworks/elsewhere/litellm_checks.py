"""The real LiteLLM gateway, between SDK clients and an SDK server."""

import contextlib
import json
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.frameworks.environments import variables
from tests.support.frameworks.records import over_http, over_stdio

REFUSED = "stateguard refused"
AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, user_id=api_key)
"""
GUARDING = """
from stateguard_adapters.litellm import StateGuard

guard = StateGuard(reads=["read_*", "fetch_recrod"], store="sqlite:///own.db")
"""
RULES = '[[rule]]\nserver = "unguarded"\ntool = "write_record"\ndepends = []\n'
NO_READS = '[[rule]]\ntool = "read_record"\nread_only = false\n'


@pytest.fixture(scope="module")
def gateway(request, tmp_path_factory):
    """Its address, and the folder of the records. The rules leave the server `unguarded` alone."""
    callback, rules = getattr(request, "param", ("stateguard_adapters.litellm.guard", RULES))
    folder = tmp_path_factory.mktemp("gateway")
    with over_http(folder) as http, socket.socket() as reserved:
        servers = {
            "records": {**http, "transport": "http"},
            "local": {**over_stdio(folder), "transport": "stdio"},
            "unguarded": {**http, "transport": "http"},
        }
        config = {
            "mcp_servers": {name: {**server, "allow_all_keys": True} for name, server in servers.items()},
            "litellm_settings": {"callbacks": callback},
            "general_settings": {"custom_auth": "auth.check", "master_key": "sk-" + "test" * 10},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        (folder / "auth.py").write_text(AUTH)
        (folder / "guarding.py").write_text(GUARDING)
        (folder / "stateguard.toml").write_text(rules)
        reserved.bind(("127.0.0.1", 0))  # nothing else runs in this network namespace, so it stays free
        port = reserved.getsockname()[1]
        reserved.close()
        command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml", "--host", "127.0.0.1"]
        environment = variables(
            STATEGUARD_HOME=str(folder / "home"),
            HOME=str(folder),
            LITELLM_ENABLE_MCP_STDIO="true",
            LITELLM_MCP_STDIO_EXTRA_COMMANDS=Path(servers["local"]["command"]).name,
        )
        with (
            open(folder / "log", "w") as log,
            subprocess.Popen(
                [*command, "--port", str(port)], cwd=folder, env=environment, stdout=log, stderr=log
            ) as process,
        ):
            try:
                while True:
                    assert process.poll() is None, (folder / "log").read_text()
                    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}", folder
            finally:
                process.kill()


@pytest.fixture
def record(gateway, request):
    path = gateway[1] / f"R-{abs(hash(request.node.name))}"
    path.write_text("size: small")
    return path


@pytest.fixture
def caller(gateway, record):
    @contextlib.asynccontextmanager
    async def caller(key, server="records", mode="legacy", **headers):
        async with (
            httpx2.AsyncClient(headers={"x-litellm-api-key": f"Bearer sk-{key}", **headers}, timeout=120) as http,
            Client(streamable_http_client(f"{gateway[0]}/{server}/mcp", http_client=http), mode=mode) as client,
        ):

            async def call(tool, **arguments):
                result = await client.call_tool(f"{server}-{tool}", {"id": record.name, **arguments})
                assert result.is_error == (REFUSED in result.content[0].text), result
                return result.content[0].text

            await client.list_tools()
            yield call

    return caller


@pytest.mark.parametrize(
    ("server", "mode"), [("records", "legacy"), ("records", "auto"), ("local", "legacy"), ("unguarded", "legacy")]
)
async def test_a_stale_write_is_refused_until_the_record_is_read_again(caller, record, server, mode):
    async with caller("ann", server, mode) as call:
        await call("read_record")
        record.write_text("size: large")
        reply = await call("write_record", value="stale")
        assert record.read_text() == ("stale" if server == "unguarded" else "size: large")
        assert (REFUSED in reply and "+large" in reply) == (server != "unguarded")
        await call("read_record")
        assert [await call("write_record", value=value) for value in ("one", "two")] == ["written"] * 2


@pytest.mark.parametrize("apart_by", ["key", "conversation"])
async def test_two_callers_do_not_vouch_for_each_other(caller, record, apart_by):
    other = ("bob", "one") if apart_by == "key" else ("ann", "two")
    async with (
        caller("ann", **{"stateguard-scope": "one"}) as first,
        caller(other[0], **{"stateguard-scope": other[1]}) as second,
    ):
        await first("read_record")
        await second("read_record")
        assert await second("write_record", value="the second's") == "written"
        await second("read_record")
        assert REFUSED in await first("write_record", value="the first's")
    assert record.read_text() == "the second's"


async def test_a_caller_that_opens_a_session_for_each_call_is_held_to_its_reads(caller, record):
    async def call(tool, **arguments):
        async with caller("ann") as call:
            return await call(tool, **arguments)

    await call("read_record")
    record.write_text("size: large")
    assert REFUSED in await call("write_record", value="stale")
    assert record.read_text() == "size: large"


@pytest.mark.parametrize("gateway", [("guarding.guard", NO_READS)], indirect=True, ids=["own guard"])
async def test_reads_and_a_store_can_be_named_and_a_read_that_is_no_tool_is_reported(gateway, caller, record):
    async with caller("ann") as call:
        await call("read_record")
        record.write_text("size: large")
        assert REFUSED in await call("write_record", value="stale")
        # The gateway lists its servers' tools in the background, so the report may take some more calls.
        while "reads names" not in (log := (gateway[1] / "log").read_text()):
            await call("read_record")
    assert log.count("reads names") == 1 and "reads names 'fetch_recrod'" in log
    with contextlib.closing(sqlite3.connect(gateway[1] / "own.db")) as db:
        assert db.execute("SELECT count(*) FROM item WHERE space LIKE 'reads/%'").fetchone() > (0,)
    assert not (gateway[1] / "home/state.db").exists()
