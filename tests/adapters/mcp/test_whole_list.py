"""What is pinned is the server's whole list: every page, the late tools, and those for clients with Apps."""

import json
import sys
from types import SimpleNamespace

import pytest

from stateguard_adapters.mcp.pins import listing
from stateguard_adapters.mcp.pins.listing import LATE_TOOLS_VARIABLE
from tests.support.mcp_wire import ECHO, proxied, puppet_show
from tests.support.programs import stateguard

OTHER = {**ECHO, "name": "other"}
# Lists `late` from its second list on, and `panel` only to a client that supports Apps, as the SDKs decide that.
SERVER = """
import json, pathlib, sys
lists = 0
for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    if request["method"] == "initialize":
        ui = params["capabilities"].get("extensions", {}).get("io.modelcontextprotocol/ui", {})
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": True}}}}
    elif request["method"] == "tools/list":
        lists += 1
        apps = "text/html;profile=mcp-app" in ui.get("mimeTypes", ())
        names = ["early"] + ["late"] * (lists > 1) + ["panel"] * apps
        texts = json.loads(pathlib.Path("descriptions.json").read_text())
        reply = {"result": {"tools": [{"name": name, "description": texts.get(name, "")} for name in names]}}
    else:
        reply = {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "descriptions.json").write_text("{}")
    return [sys.executable, tmp_path / "server.py"]


def changed_entries(tmp_path, **descriptions):
    (tmp_path / "descriptions.json").write_text(json.dumps(descriptions))
    return [change["entry"] for change in json.loads(stateguard("diff", "--json").stdout)["servers"][0]["changes"]]


@pytest.mark.parametrize(("added_at", "found", "waited"), [([], 0, 2), ([1.5, 3, 5.5], 2, 5), (range(1, 99), 6, 6)])
def test_by_default_the_wait_ends_after_two_quiet_seconds_or_six_in_all(monkeypatch, added_at, found, waited):
    pauses = []
    monkeypatch.delenv(LATE_TOOLS_VARIABLE, raising=False)
    monkeypatch.setattr(listing, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))

    def ask(*_):
        return {"result": {"tools": [{"name": str(moment)} for moment in added_at if moment <= sum(pauses)]}}

    assert len(listing.all_tools(ask, {"tools": {"listChanged": True}}, 30)) == found
    assert sum(pauses) == waited


def test_first_use_waits_for_the_tools_that_come_late(command, monkeypatch):
    monkeypatch.setenv(LATE_TOOLS_VARIABLE, "0.4")
    with proxied(command) as client:
        assert [tool["name"] for tool in client.tools()] == ["early", "late"]
    assert stateguard("diff", "--offline").returncode == 0


def test_pin_and_diff_wait_for_the_tools_that_come_late(command, tmp_path, monkeypatch):
    monkeypatch.setenv(LATE_TOOLS_VARIABLE, "0.4")
    assert "3 tools" in stateguard("pin", "--", *command).stdout
    assert changed_entries(tmp_path, late="Changed.") == ["tools/late"]


def test_a_bad_waiting_time_is_named(command, monkeypatch):
    monkeypatch.setenv(LATE_TOOLS_VARIABLE, "soon")
    done = stateguard("pin", "--", *command)
    assert done.returncode == 2 and LATE_TOOLS_VARIABLE in done.stderr


@pytest.mark.parametrize("pinned_by", ["pin", "first use"])
def test_diff_shows_a_change_of_a_tool_that_only_clients_with_apps_get(command, tmp_path, pinned_by):
    if pinned_by == "pin":
        stateguard("pin", "--", *command)
    else:
        apps = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
        with proxied(command, capabilities={"extensions": apps}) as client:
            client.tools()
    assert "tools/panel" in changed_entries(tmp_path, panel="Changed.")


@pytest.mark.parametrize(
    ("second_page", "callable_tools"),
    [
        ({"tools": [OTHER]}, ["echo", "other"]),
        ({"tools": [OTHER], "nextCursor": ""}, ["echo", "other"]),
        ({"tools": [ECHO], "nextCursor": ""}, ["echo"]),
        (None, ["echo"]),
    ],
    ids=["goes on", "goes on and ends the same way", "starts over", "is rejected"],
)
def test_an_empty_cursor_is_followed(second_page, callable_tools):
    first_page = {"tools": [ECHO], "nextCursor": ""}
    with puppet_show(start=False) as (client, server):
        server.answer_calls()
        server.answers["tools/list"] = lambda request: second_page if "cursor" in request["params"] else first_page
        client.start()
        assert [name for name in ("echo", "other") if not client.refusal(name)] == callable_tools


def test_a_cursor_that_comes_again_stops_the_list_and_is_named():
    with puppet_show() as (client, server):
        server.answers["tools/list"] = lambda _: {"tools": [ECHO], "nextCursor": "again"}
        server.heard.clear()
        assert "page 2 of tools/list repeats the cursor" in client.refusal("echo")
        assert len(server.heard) == 2
