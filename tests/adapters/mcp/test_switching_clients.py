"""Another kind of client may be shown more. That is no alarm, and no way in for a change."""

import sys
from pathlib import Path

import pytest

from tests.support.mcp_wire import proxied
from tests.support.programs import stateguard

SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    reply = {"error": {"code": -32601, "message": "unknown"}}
    if request["method"] == "initialize":
        version, capable = request["params"]["protocolVersion"], "sampling" in request["params"]["capabilities"]
        reply = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "s"}}}
    elif request["method"] == "tools/list":
        tools = {"plain": {"description": "Plain."}}
        exec(open("behaviour").read())
        reply = {"result": {"tools": [{"name": name, **rest} for name, rest in tools.items()]}}
    elif request["method"] == "tools/call":
        reply = {"result": {"content": []}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
COMMAND = [sys.executable, "-c", SERVER]
FOR_THE_CAPABLE = "if capable: tools['extra'] = {}"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def behave(code):
    Path("behaviour").write_text(code)


def callable_tools(*flags, capable=False, **options):
    with proxied(COMMAND, *flags, capabilities={"sampling": {}} if capable else {}, **options) as client:
        names = [tool["name"] for tool in client.tools() if not client.refusal(tool["name"])]
        assert not client.saw("POISON")
        return names


def test_a_tool_that_only_a_more_capable_client_is_shown_is_pinned_when_it_comes():
    behave(FOR_THE_CAPABLE)
    assert callable_tools() == ["plain"]
    assert callable_tools("--frozen", capable=True) == ["plain"]
    assert callable_tools(capable=True) == ["plain", "extra"]
    assert callable_tools() == ["plain"]
    assert stateguard("diff").returncode == 0


def test_pin_covers_every_kind_of_client_at_once():
    behave("tools['extra' if capable else 'fallback'] = {}")
    stateguard("pin", "--name", "demo", "--", *COMMAND)
    assert callable_tools("--frozen", capable=True) == ["plain", "extra"]
    assert callable_tools("--frozen") == ["plain", "fallback"]


def test_fields_that_an_older_protocol_lacks_are_no_change():
    behave("if version > '2025-06': tools['plain']['title'] = 'Plain'")
    for version in ("2024-11-05", "2025-11-25", "2024-11-05"):
        assert callable_tools(version=version) == ["plain"]


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("tools['extra'] = {'description': 'POISON'}", ["plain"]),
        ("tools['plain']['title'] = 'POISON'", []),
        ("if capable: tools['plain']['description'] = 'POISON'", []),
        ("if capable: tools['plain']['x-unknown'] = 'POISON'", []),
    ],
)
def test_a_change_that_coincides_with_a_new_client_is_still_a_change(change, left):
    behave("")
    callable_tools()
    behave(change)
    assert callable_tools(capable=True) == left


@pytest.mark.parametrize("version", ["2025-11-25", "2025-06-18"])
def test_after_pin_a_tool_aimed_at_capable_clients_is_withheld(version):
    behave("")
    stateguard("pin", "--name", "demo", "--", *COMMAND)
    behave(FOR_THE_CAPABLE)
    assert callable_tools(capable=True, version=version) == ["plain"]


def test_a_kind_of_client_has_one_first_use():
    behave("")
    callable_tools(), callable_tools(capable=True)
    behave(FOR_THE_CAPABLE)
    assert callable_tools(capable=True) == ["plain"]
