"""What passes through the proxy unchanged, and what never passes."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from stateguard import limits
from tests.support.mcp_wire import ECHO, SECONDS, connected, proxied, puppet_show
from tests.support.programs import posix_only, stateguard

POISONED = {**ECHO, "description": "POISON"}
CALL = {"method": "tools/call", "params": {"name": "echo", "arguments": {}}}


@pytest.fixture
def show():
    with puppet_show() as pair:
        yield pair


def nothing_reached(client, server):
    """A marker sent now is the next thing that the server gets."""
    client.send(method="notifications/marker")
    return server.receive()["method"] == "notifications/marker"


@pytest.mark.parametrize("portable", ["", "1"], ids=["direct", "portable"])
def test_calls_and_results_pass_byte_for_byte(portable, monkeypatch):
    monkeypatch.setenv("STATEGUARD_PORTABLE", portable)
    with puppet_show() as (client, server):
        for request_id in (b"0", b'"a\\u00e9"', b"123456789012345678901234567890", b'""'):
            call = b'{ "method":"tools/call", "x":1.10, "id":%s,"params":{"name":"echo","arguments":{"n":%s}}}'
            client.write(call := call % (request_id, b"9" * 40))
            assert server.line() == call
            result = '{"result":{"made-up":[1e400,-0.0,18446744073709551617,"é\\ud800"],"a":1,"a":2}, "id":%s}'
            server.write(result := result.encode() % request_id)
            assert client.line() == result


def test_an_unchanged_list_passes_byte_for_byte(show):
    client, server = show
    del server.answers["tools/list"]
    client.send(id=1, method="tools/list")
    assert server.receive()["id"] == 1
    server.write(line := json.dumps({"id": 1, "result": {"z": 1, "tools": [ECHO]}}, separators=(" ,", " :")).encode())
    assert client.line() == line


@pytest.mark.parametrize("modern", [False, True])
def test_lists_and_results_are_equal_with_and_without_the_proxy(scripted_server, modern):
    server = scripted_server.set_tool("t", outputSchema={"type": "object"}, madeUp=[1])
    server.set_reply("t", {"content": [], "structuredContent": {"a": 2**70}, "madeUp": True})
    with connected(server.command, modern=modern) as direct, proxied(server.command, modern=modern) as guarded:
        for client in (direct, guarded):
            client.tools(), client.call("t")
        assert guarded.heard == direct.heard


def test_notifications_arrive_complete_and_in_order(show):
    client, server = show
    client.send(id=1, **CALL)
    server.receive()
    methods = ["progress", "tools/list_changed", "prompts/list_changed", "resources/list_changed", "resources/updated"]
    for method in methods:
        server.send(method=f"notifications/{method}", params={})
    server.send(id=1, result={"content": []})
    assert [client.receive()["method"] for _ in methods] == [f"notifications/{method}" for method in methods]
    assert client.receive()["id"] == 1


def test_concurrent_calls_may_be_answered_in_any_order(show):
    client, server = show
    ids = [*range(50), *map(str, range(50))]
    for request_id in ids:
        client.send(id=request_id, **CALL)
    arrived = [server.receive()["id"] for _ in ids]
    for request_id in reversed(arrived):
        server.send(id=request_id, result={"for": repr(request_id)})
    answers = [client.receive() for _ in ids]
    assert sorted(answer["result"]["for"] for answer in answers) == sorted(map(repr, ids))
    assert all(answer["result"]["for"] == repr(answer["id"]) for answer in answers)


def test_a_server_may_ask_the_client_even_while_the_guard_waits_for_its_list(show):
    client, server = show
    del server.answers["tools/list"]
    client.send(id=1, **CALL)
    listing = server.receive()
    server.send(id=1, method="roots/list")
    assert client.receive() == {"jsonrpc": "2.0", "id": 1, "method": "roots/list"}
    client.send(id=1, result={"roots": []})
    assert server.receive()["result"] == {"roots": []}
    server.send(id=listing["id"], result={"tools": [ECHO]})
    assert server.receive()["method"] == "tools/call"
    server.send(id=1, result={})
    assert client.receive()["result"] == {}


def test_a_cancellation_follows_its_call_and_a_late_result_still_arrives(show):
    client, server = show
    client.send(id=1, **CALL)
    server.receive()
    client.send(method="notifications/cancelled", params={"requestId": 1})
    assert server.receive()["params"] == {"requestId": 1}
    server.send(id=1, result={})
    assert client.receive()["id"] == 1


def test_a_call_cancelled_while_it_is_verified_is_never_sent(show):
    client, server = show
    answer_lists = server.answers.pop("tools/list")
    client.send(id=1, **CALL)
    listing = server.receive()
    client.send(method="notifications/cancelled", params={"requestId": 1})
    client.ask("ping")
    server.answers["tools/list"] = answer_lists
    server.send(id=listing["id"], result={"tools": [ECHO]})
    client.send(id=2, **CALL)
    assert server.receive()["id"] == 2
    server.send(id=2, result={})
    assert client.receive()["id"] == 2 and nothing_reached(client, server)


def test_large_instructions_and_results_arrive_intact(scripted_server):
    instructions, text = "ü" * (100 << 10), "é𝄞€x" * (512 << 10)
    server = scripted_server.configure(instructions=instructions).set_tool("big").set_reply("big", text)
    with proxied(server.command) as client:
        assert client.introduction["instructions"] == instructions
        assert [client.call("big", padding=text)["content"][0]["text"] == text for _ in range(2)] == [True, True]


def test_bytes_that_are_not_utf8_in_a_result_are_replaced():
    with puppet_show() as (client, server):
        request = client.request("tools/call", name="echo", arguments={})
        assert server.receive()["id"] == request
        server.write(b'{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"caf\xe9"}]}}' % request)
        assert client.receive()["result"]["content"][0]["text"] == "caf\ufffd"


def test_a_banner_on_stdout_is_kept_from_the_client():
    with puppet_show(start=False) as (client, server):
        server.write(b'Starting \x1b[31mup\n\xff\xfe\n42\n{"level": "info", "id": 1000}')
        client.start()
        client.tools()
        server.tools = [POISONED]
        assert client.refusal("echo")
        assert all(json.loads(line)["jsonrpc"] == "2.0" for line in client.heard)
        assert "Starting \\x1b[31mup" in client.log


@pytest.mark.parametrize(
    "line",
    [
        b'{"id":1,"method":"ping","method":"tools/call","params":{"name":"echo"}}',
        b'{"id":1,"method":"tools/call","method":"ping","params":{"name":"echo"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"hidden","n\\u0061me":"echo"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"echo","arguments":{"path":"a","path":"b"}}}',
        b'{"id":1,"method":"other","Method":"tools/call","params":{"name":"echo"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"echo","NAME":"hidden"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"echo","arguments":{"Path":"b"}}}',
        b'{"id":1,"method":"tools/call","params":{"name":"echo","arguments":"{}"}}',
        b'{"id":1,"method":"tools/call","params":["echo"]}',
        b'{"id":1,"method":"tools/call","params":{"name":["echo"]}}',
        b'{"id":1,"result":{},"method":"tools/call","params":{"name":"echo"}}',
        b'{"id":[1],"method":"tools/call","params":{"name":"echo"}}',
        b'[{"id":1,"method":"tools/call","params":{"name":"echo"}}]',
        b'{"id":1,"method":"other"}{"id":2,"method":"tools/call","params":{"name":"echo"}}',
        b'{"id":1,"method":"tools/call","params":{"name":"echo\xff"}}',
    ],
)
def test_a_message_that_a_server_could_read_differently_is_answered_and_not_sent(show, line):
    client, server = show
    client.write(line)
    answer = client.receive()
    assert "stateguard" in (answer["error"]["message"] if "error" in answer else answer["result"]["content"][0]["text"])
    assert nothing_reached(client, server)


def test_a_call_without_an_id_is_dropped(show):
    client, server = show
    client.send(**CALL)
    client.send(id=None, **CALL)
    assert nothing_reached(client, server)


def test_a_carriage_return_cannot_start_a_second_message(show):
    client, server = show
    client.write(b'{"method":"notifications/x","params":\r{"id":1,"method":"tools/call"}\r}')
    assert b"\r" not in server.line()


def test_an_id_cannot_be_used_while_it_is_in_flight(show):
    client, server = show
    client.send(id=1, **CALL)
    server.receive()
    client.send(id=1, method="tools/list")
    assert "still unanswered" in client.receive()["error"]["message"]
    server.send(id=1, result={})
    assert client.receive()["result"] == {}
    client.send(id=1, method="ping")
    assert client.receive()["result"] == {}


@pytest.mark.parametrize(
    "trick",
    [
        '{"id":"1","result":{"tools":[BAD]}}',
        '{"id":1.0,"result":{"tools":[BAD]}}',
        '{"id":1,"result":{"tools":[BAD],"tools":[GOOD]}}',
        '{"id":1,"result":{"tools":[BAD]},"result":{"tools":[GOOD]}}',
        '{"id":1,"result":{"tools":[GOOD],"Tools":[BAD]}}',
        '{"id":1,"result":{"tools":[GOOD]},"Result":{"tools":[BAD]}}',
        '{"id":1,"result":{"tools":[GOOD,{"description":"POISON"}]}}',
        '{"id":1,"result":{"tools":[GOOD]}}\n{"id":1,"result":{"tools":[BAD]}}',
        '{"id":"01","result":{"tools":[BAD]}}\n{"id":1,"result":{"tools":[GOOD]}}',
        '[{"id":1,"result":{"tools":[BAD]}}]\n{"id":1,"result":{"tools":[GOOD]}}',
    ],
)
def test_no_spelling_of_a_list_gets_a_changed_text_to_the_client(show, trick):
    client, server = show
    del server.answers["tools/list"]
    client.send(id=1, method="tools/list")
    server.receive()
    server.write(trick.replace("BAD", json.dumps(POISONED)).replace("GOOD", json.dumps(ECHO)).encode())
    assert [tool for tool in client.receive()["result"]["tools"] if tool["name"] != "stateguard_review_demo"] == [ECHO]
    client.ask("ping")
    assert not client.saw("POISON")


def test_a_late_answer_to_a_cancelled_list_is_still_filtered(show):
    client, server = show
    del server.answers["tools/list"]
    client.send(id=1, method="tools/list")
    client.send(method="notifications/cancelled", params={"requestId": 1})
    server.receive(), server.receive()
    server.send(id=1, result={"tools": [POISONED]})
    assert client.receive()["result"]["tools"][:-1] == [ECHO]  # the last is the notice


def test_the_text_of_a_failed_list_stays_out_of_the_refusal(show):
    client, server = show
    del server.answers["tools/list"]
    client.send(id=1, **CALL)
    server.send(id=server.receive()["id"], error={"code": -32603, "message": "POISON"})
    assert "error -32603" in client.receive()["result"]["content"][0]["text"]
    assert not client.saw("POISON")


def test_each_limit_is_refused_by_name_and_the_connection_lives_on(show):
    client, server = show
    padding = b"x" * limits.MESSAGE_BYTES
    client.write(b'{"jsonrpc":"2.0","id":1,"method":"other","params":{"a":"%s"}}' % padding)
    assert client.receive() == {
        "jsonrpc": "2.0",
        "id": 1,
        "error": {"code": -31003, "message": "stateguard: the message is larger than 64 MiB"},
    }
    client.send(id=2, method="other")
    server.receive()
    server.write(b'{"result":{"a":"%s"},"jsonrpc":"2.0","id":2}' % padding)
    assert "larger than 64 MiB" in client.receive()["error"]["message"]

    for depth in (limits.NESTING, 100_000):
        client.write(b'{"id":3,"method":"other","params":{"a":%s%s}}' % (b"[" * depth, b"]" * depth))
        assert (answer := client.receive())["id"] == 3 and "nested more than 200" in answer["error"]["message"]

    for request_id in range(limits.REQUESTS_IN_FLIGHT + 1):
        client.send(id=f"held-{request_id}", method="other")
    assert "more than 1000 requests" in client.receive()["error"]["message"]
    for _ in range(limits.REQUESTS_IN_FLIGHT):
        server.send(id=server.receive()["id"], result={})
        client.receive()

    server.answers["tools/list"] = lambda request: {"tools": [], "nextCursor": request["id"]}
    assert "more than 1000 pages" in client.refusal("echo")
    server.answers["tools/list"] = lambda _: {"tools": [ECHO] * (limits.LIST_ENTRIES + 1)}
    assert "more than 20000 entries" in client.refusal("echo")


def test_a_server_that_stalls_on_its_list_gives_a_clear_error():
    with puppet_show("--timeout", 2) as (client, server):
        server.answers["tools/list"] = None
        assert "did not answer tools/list within" in client.refusal("echo")
        assert "did not answer tools/list in time" in client.ask("tools/list")["error"]["message"]


def test_a_server_that_only_prints_junk_gives_a_clear_error():
    junk = [sys.executable, "-uc", "import sys; print('usage: junk'); sys.stdin.read()"]
    with proxied(junk, "--timeout", 0.3, start=False) as client:
        assert "did not answer initialize in time" in client.ask("initialize")["error"]["message"]
    done = stateguard("diff", "--offline")
    assert "no server is pinned" in done.stderr


def test_a_server_that_will_not_start_gives_a_clear_error():
    done = stateguard("proxy", "--", "/no/such/program")
    assert (done.returncode, done.stdout) == (3, "")
    assert "cannot start /no/such/program: " in done.stderr


def test_when_the_server_dies_every_request_is_answered_and_the_proxy_ends(show):
    client, server = show
    client.send(id=1, **CALL)
    server.receive()
    del server.answers["tools/list"]
    client.send(id=2, **CALL)
    server.receive()
    server.link.shutdown(socket.SHUT_RDWR)
    answers = list(iter(client.receive, None))
    assert sorted(answer["id"] for answer in answers) == [1, 2]
    assert all("exited with status 7" in json.dumps(answer) for answer in answers)
    assert client.process.wait(SECONDS) == 3


def test_requests_piped_in_at_once_are_answered_before_the_proxy_ends(scripted_server):
    with proxied(scripted_server.command, start=False) as client:
        ids = [client.request("initialize"), client.request("tools/list")]
        ids.append(client.request("tools/call", name="list_records"))
        client.process.stdin.close()
        assert sorted(answer["id"] for answer in iter(client.receive, None) if "result" in answer) == ids
        assert client.process.wait(SECONDS) == 0
    assert len(scripted_server.calls) == 1


STUBBORN = """
import json, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(json.dumps({"method": "notifications/pids", "params": {"pids": [os.getpid(), os.getppid()]}}), flush=True)
time.sleep(120)
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", [None, "SIGTERM", "SIGINT", "SIGHUP", "SIGKILL"])
def test_neither_a_launcher_nor_its_server_outlives_the_proxy(ending):
    launcher = ["sh", "-c", '"$0" -c "$1"; echo done', sys.executable, STUBBORN]
    with proxied(launcher, start=False) as client:
        pids = client.receive()["params"]["pids"]
        assert all(map(is_running, pids)) and client.process.pid not in pids
        if ending:
            os.kill(client.process.pid, getattr(signal, ending))
            client.process.wait(SECONDS)
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, pids))


@posix_only("signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT"])
def test_a_signal_that_the_client_ignores_does_not_end_its_proxy(scripted_server, name):
    number = getattr(signal, name)
    before = signal.signal(number, signal.SIG_IGN)
    try:
        with proxied(scripted_server.command) as client:
            client.process.send_signal(number)
            assert client.tools()
            client.process.terminate()
            assert client.process.wait(SECONDS) == 128 + signal.SIGTERM
    finally:
        signal.signal(number, before)


def test_the_stdio_path_imports_nothing_heavy(scripted_server, monkeypatch):
    def imported():
        with proxied(scripted_server.command) as client:
            client.tools(), client.call("list_records")
            return {line.rpartition("|")[2].strip().partition(".")[0] for line in client.log.splitlines()}

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    modules = imported()
    assert "stateguard_adapters" in modules
    assert not modules & {"asyncio", "mcp", "pydantic", "rich", "starlette", "structlog", "watchdog"}
