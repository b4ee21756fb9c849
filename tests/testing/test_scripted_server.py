import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from stateguard import Misuse
from stateguard.testing import NeverFired, ScriptedServer

MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class Pipe:
    def __init__(self, process):
        self.process = process

    def send(self, method, **params):
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def receive(self):
        return json.loads(self.process.stdout.readline() or "null")

    def ask(self, method, **params):
        self.send(method, **params)
        return self.receive()

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]


@contextmanager
def connect(server):
    with subprocess.Popen(server.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        yield Pipe(process)


@pytest.mark.parametrize(("era", "version"), [(None, "2026-07-28"), ("modern", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_the_official_client_uses_every_feature(scripted_server, era, version):
    from mcp import Client, StdioServerParameters

    server = scripted_server.configure(era=era, instructions="Be brief.").set_record("a", {"n": 1})
    server.set_prompt("greet", description="Say hello.").set_template("record")
    async with Client(StdioServerParameters(command=server.command[0], args=server.command[1:])) as client:
        assert (client.protocol_version, client.instructions) == (version, "Be brief.")
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == ["write_record"]
        await client.call_tool("write_record", {"id": "b", "value": "two"})
        found = await client.call_tool("search_records", {"query": "tw"})
        assert found.structured_content == {"records": [{"id": "b", "value": "two"}]}
        assert (await client.call_tool("read_record", {"id": "c"})).is_error
        assert (await client.read_resource("record://b")).contents[0].text == "two"
        assert len((await client.list_resources()).resources) == 2
        assert len((await client.list_resource_templates()).resource_templates) == 1
        assert (await client.get_prompt("greet")).messages[0].content.text == "Say hello."
    assert server.records == {"a": {"n": 1}, "b": "two"}
    assert [call.tool for call in server.calls] == ["write_record", "search_records", "read_record"]


def test_cues_fire_once_on_their_side_of_the_request(scripted_server):
    scripted_server.set_record("a", 0)
    scripted_server.before("read_record", 2).set_record("a", 1)
    scripted_server.after("tools/call", 3).set_record("a", 2)
    with connect(scripted_server) as pipe:
        seen = [pipe.call("read_record", id="a")["structuredContent"]["value"] for _ in range(5)]
    assert seen == [0, 1, 1, 2, 2]


def test_a_tool_changes_in_any_raw_field_on_a_later_page_at_the_second_start(scripted_server):
    scripted_server.configure(page_size=3).at_start(2).set_tool("search_records", description=None, odd=[2**70])
    pages = []
    for _ in range(2):
        with connect(scripted_server) as pipe:
            cursor = pipe.ask("tools/list")["result"]["nextCursor"]
            pages.append(pipe.ask("tools/list", cursor=cursor)["result"])
    [before], [after] = (page["tools"] for page in pages)
    assert before.keys() ^ after.keys() == {"description", "odd"}
    assert after["odd"] == [2**70]
    assert "nextCursor" not in pages[1]
    assert scripted_server.starts == 2


@pytest.mark.parametrize("modern", [False, True])
def test_a_change_is_silent_until_announced_even_to_an_idle_client(scripted_server, modern):
    with connect(scripted_server) as pipe:
        if modern:
            pipe.ask("subscriptions/listen", _meta=MODERN, notifications={"toolsListChanged": True})
        else:
            pipe.ask("initialize", protocolVersion="2025-06-18")
        scripted_server.set_tool("new")
        assert [pipe.ask("ping").get("id") for _ in range(2)] == ["ping", "ping"]
        scripted_server.announce()
        assert pipe.receive()["method"] == "notifications/tools/list_changed"


def test_processes_share_the_state_and_lose_no_update(scripted_server):
    def write(worker):
        with connect(scripted_server) as pipe:
            for n in range(100):
                pipe.call("write_record", id=f"{worker}-{n}", value="x" * 5000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(scripted_server.records) == len(scripted_server.calls) == 400


def test_only_calls_that_ran_are_reported(scripted_server):
    scripted_server.remove_tool("list_records").before("write_record", 2).crash()
    with connect(scripted_server) as pipe:
        assert "error" in pipe.ask("tools/call", name="list_records")
        assert pipe.call("write_record", id=7, value=1)["isError"]
        assert pipe.ask("tools/call", name="write_record", arguments={"id": "a", "value": 1}) is None
    assert (scripted_server.calls, scripted_server.records, len(scripted_server.requests)) == ([], {}, 3)


def test_a_delayed_reply_is_overtaken(scripted_server):
    scripted_server.before("tools/list").delay(600)
    with connect(scripted_server) as pipe:
        pipe.send("tools/list")
        assert pipe.ask("ping")["id"] == "ping"


def test_the_clock_moves_and_a_fixed_reply_does_not(scripted_server):
    scripted_server.configure(clock=True).set_tool("motd").set_reply("motd", "hello")
    with connect(scripted_server) as pipe:
        assert pipe.call("list_records") != pipe.call("list_records")
        assert pipe.call("motd") == {"content": [{"type": "text", "text": "hello"}]}


def test_junk_gets_an_error_and_the_server_goes_on(scripted_server):
    with connect(scripted_server) as pipe:
        for junk in (b"{\n", b"[]\n", b'{"id":1,"method":"tools/call","params":{"name":[]}}\n'):
            pipe.process.stdin.write(junk)
            assert "error" in pipe.receive()
        assert pipe.ask("ping")["result"] == {}


def test_a_cue_that_never_fires_is_a_failure(tmp_path):
    with pytest.raises(NeverFired, match="before read_recrod number 1"), ScriptedServer(tmp_path) as server:
        server.before("read_recrod").remove_record("a")


@pytest.mark.parametrize("settings", [{"pagesize": 1}, {"page_size": 0}, {"era": "old"}])
def test_bad_settings_are_named(tmp_path, settings):
    with pytest.raises(Misuse, match=next(iter(settings))):
        ScriptedServer(tmp_path, **settings)
