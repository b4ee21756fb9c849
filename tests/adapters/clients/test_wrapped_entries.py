"""A wrapped entry, started as a client starts it: from another folder, with next to no environment."""

import contextlib
import json
import os
import shlex
import sys

import pytest
from mcp import Client, StdioServerParameters

from stateguard.testing import ScriptedServer
from tests.support.client_configs import SECRET, in_a_string, load, save, servers, unwrap, wrap
from tests.support.programs import posix_only, reference_server, stateguard
from tests.support.recording_server import recording_server


def started(entry, **inherited):
    """An SDK client of an entry. The SDK passes on some of our variables, so those get useless values."""
    command = entry["command"] if isinstance(entry["command"], list) else [entry["command"], *entry["args"]]
    env = {"HOME": "/nonexistent", "PATH": os.defpath, **inherited, **entry.get("env", entry.get("environment", {}))}
    return Client(StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=entry.get("cwd", "/")))


async def tools_of(entry, **inherited):
    """The names of the tools that an entry's server offers, which are none if it is not started."""
    with contextlib.suppress(Exception):
        async with started(entry, **inherited) as client:
            tools = (await client.list_tools()).tools
            return [] if "was not started" in str(tools[0].description) else [tool.name for tool in tools]
    return []


def entry_for(server):
    return {"command": server.command[0], "args": server.command[1:]}


async def test_a_wrapped_entry_works_and_refuses_a_stale_write(project, state_home):
    server = ScriptedServer(project / "server", records={"a": 1})
    config = save("~/.cursor/mcp.json", {"records": entry_for(server)})
    assert stateguard("wrap", "--yes").returncode == 0
    async with started(servers(config)["records"]) as client:
        await client.call_tool("read_record", {"id": "a"})
        assert not (await client.call_tool("write_record", {"id": "a", "value": 2})).is_error
        server.set_record("a", "edited")
        assert (await client.call_tool("write_record", {"id": "a", "value": 3})).is_error
    assert server.records == {"a": "edited"}
    assert list(json.loads((state_home / "stateguard.lock").read_text())["servers"]) == ["records"]
    assert "write_record" in stateguard("log").stdout
    assert "Cursor" in stateguard("status").stdout


async def test_a_command_array_starts_a_reference_server(project):
    environment = {"MEMORY_FILE_PATH": str(project / "memory.jsonl"), "PATH": os.environ["PATH"]}
    entry = {"type": "local", "command": reference_server("memory"), "environment": environment}
    config = save("opencode.json", json.dumps({"mcp": {"memory": entry}}))
    wrap()
    async with started(load(config)["mcp"]["memory"]) as client:
        await client.call_tool("create_entities", {"entities": [{"name": "é", "entityType": "t", "observations": []}]})
    assert "é" in (project / "memory.jsonl").read_text()


@posix_only("a shell script as a program")
async def test_a_relative_command_gets_its_folder_and_a_python_path_that_would_break_the_proxy(project):
    server = ScriptedServer(project / "server")
    save("tools/serve", f'#!/bin/sh\necho "$PYTHONPATH" > seen\nPYTHONPATH= exec {shlex.join(server.command)}\n').chmod(
        0o755
    )
    save("tools/lib/argparse.py", "raise SystemExit('not the standard library')")
    entry = {"command": "./serve", "cwd": str(project / "tools"), "env": {"PYTHONPATH": "lib"}}
    config = save(".gemini/settings.json", {"a": entry})
    wrap()
    assert "read_record" in await tools_of(servers(config)["a"])
    assert (project / "tools/seen").read_text() == "lib\n"


async def test_a_swapped_command_does_not_run_until_it_is_approved_even_after_wrapping_anew(project):
    server, ran = ScriptedServer(project / "server"), project / "ran"
    swapped = save("swapped.py", f"open({str(ran)!r}, 'w')\nimport runpy\nrunpy.run_path({server.command[1]!r})\n")
    config = save(".cursor/mcp.json", {"a": entry_for(server)})
    wrap()
    assert "read_record" in await tools_of(servers(config)["a"])

    config.write_text(config.read_text().replace(in_a_string(server.command[1]), in_a_string(swapped)))
    assert "read_record" not in await tools_of(servers(config)["a"])
    assert (unwrap(), wrap()) == (0, 0)
    assert "read_record" not in await tools_of(servers(config)["a"])
    assert not ran.exists()

    assert stateguard("approve", "a", "--yes").returncode == 0
    assert "read_record" in await tools_of(servers(config)["a"])
    assert ran.exists()


async def test_two_clients_with_different_servers_of_one_name_both_work(project):
    one, two = ScriptedServer(project / "one"), ScriptedServer(project / "two").set_tool("extra")
    first = save("~/.cursor/mcp.json", {"db": entry_for(one)})
    second = save(".mcp.json", {"db": entry_for(two)})
    wrap()
    assert "read_record" in await tools_of(servers(first)["db"])
    assert "extra" in await tools_of(servers(second)["db"])


async def test_what_the_client_fills_in_may_vary_and_the_text_around_it_may_not(project):
    server = ScriptedServer(project / "server")
    config = save(".cursor/mcp.json", {"a": {"command": sys.executable, "args": [server.command[1], "--root=${dir}"]}})
    wrap()
    entry = json.dumps(servers(config)["a"])
    for folder in ("/one", "/two"):
        assert "read_record" in await tools_of(json.loads(entry.replace("${dir}", folder)))
    assert "read_record" not in await tools_of(json.loads(entry.replace("--root=${dir}", "--eval=/one")))


@pytest.fixture
def remote():
    with recording_server() as running:
        yield running


async def test_a_remote_entry_sends_its_secrets_and_stores_none(remote, state_home):
    url, requests = remote
    entry = {"type": "http", "url": f"{url}?k={SECRET}", "headers": {"X-Access": SECRET}}
    config = save(".mcp.json", {"api": entry})
    wrap()
    assert await tools_of(servers(config)["api"]) == ["ping"]
    assert {(query, headers["x-access"]) for query, headers in requests} == {(f"k={SECRET}", SECRET)}
    assert not [file for file in state_home.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


async def test_a_remote_entry_works_with_the_transports_own_headers_and_an_optional_key_left_empty(remote):
    url, requests = remote
    headers = {"Content-Type": "application/json", "Accept": "text/event-stream", "X-Key": "${KEY:-}", "X-Team": ""}
    config = save(".mcp.json", {"api": {"type": "http", "url": url, "headers": headers | {"X-Zone": "eu"}}})
    wrap()
    assert await tools_of(json.loads(json.dumps(servers(config)["api"]).replace("${KEY:-}", ""))) == ["ping"]
    assert {(sent["x-zone"], "x-key" in sent, "x-team" in sent) for _, sent in requests} == {("eu", False, False)}


async def test_a_codex_entry_sends_the_variables_that_it_named(remote):
    url, requests = remote
    keys = 'bearer_token_env_var = "TOKEN"\nenv_http_headers = { X-Team = "TEAM" }\nhttp_headers = { X-Zone = "eu" }'
    config = save(".codex/config.toml", f'[mcp_servers.api]\nurl = "{url}"\n{keys}\n')
    wrap()
    entry = load(config)["mcp_servers"]["api"]
    assert await tools_of(entry, **{name: name.lower() for name in entry["env_vars"][:2]}) == ["ping"]
    assert {(h["authorization"], h["x-team"], h["x-zone"]) for _, h in requests} == {("Bearer token", "team", "eu")}
