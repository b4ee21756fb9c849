"""A request that is ambiguous, oversized or from the wrong place gets a clear answer, and never reaches the server."""

import contextlib
import threading

import pytest

from stateguard import limits
from tests.support.http_proxy import LEGACY, MODERN, Client, Response, eventually, listening, refused, text_of
from tests.support.http_server import HttpServer


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    flags = ["--allow-host", "mcp.example.com", "--allow-origin", "https://App.example.com:443/"]
    with HttpServer() as server:
        server.tools[1]["inputSchema"]["properties"]["id"] = {"type": "string", "x-mcp-header": "Record"}
        with listening("--url", server.url, "--home", tmp_path_factory.mktemp("home"), *flags) as proxy:
            yield server, proxy


@pytest.fixture
def server(shared):
    shared[0].calls.clear()
    shared[0].on.clear()
    return shared[0]


@pytest.fixture
def proxy(shared):
    return shared[1]


def test_the_proxy_listens_on_loopback_unless_told_otherwise(proxy):
    assert proxy.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "localhost:1", 200),
        ("Host", "[::1]:80", 200),
        ("Host", "MCP.example.com:443", 200),
        ("Host", "evil.example", 403),
        ("Host", "127.0.0.1.evil.example", 403),
        ("Host", "evil.example@localhost", 403),
        ("Origin", "http://localhost:6274", 200),
        ("Origin", "https://app.example.com", 200),
        ("Origin", "http://app.example.com", 403),
        ("Origin", "http://localhost.evil.example", 403),
        ("Origin", "http://192.0.2.1", 403),
        ("Origin", "null", 403),
        ("Origin", ["http://localhost", "http://evil.example"], 403),
    ],
)
def test_host_and_origin_are_checked(server, proxy, header, value, status):
    client = Client(proxy.url)
    response = client.post(client.calling("work"), {header: value})
    assert (response.status, len(server.calls)) == (status, status == 200)
    assert status == 200 or f"--allow-{header.lower()}" in response.answer()["error"]["message"]


def test_a_page_of_an_allowed_origin_passes_its_preflight(proxy):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "mcp-method"}
    response = Client(proxy.url).send("OPTIONS", headers={"Origin": "https://app.example.com", **asking})
    assert response.headers["Access-Control-Allow-Origin"] == "https://app.example.com"


@pytest.mark.parametrize(
    "headers",
    [
        {"Mcp-Method": "ping"},
        {"Mcp-Method": None},
        {"Mcp-Name": "read_record"},
        {"Mcp-Name": None},
        {"Mcp-Name": ["write_record", "read_record"]},
        {"Mcp-Name": "=?base64?d3JpdGVfcmVjb3Jk=?="},
        {"Mcp-Protocol-Version": LEGACY},
        {"Mcp-Protocol-Version": None},
        {"Mcp-Param-Record": "b"},
        {"Mcp-Param-Record": None},
        {"Mcp-Param-Record": ["a", "b"]},
    ],
)
def test_a_header_that_disagrees_with_the_body_carries_no_call(server, proxy, headers):
    client = Client(proxy.url, MODERN, {"Mcp-Param-Record": "a"})
    response = client.post(client.calling("write_record", id="a", value=1), headers)
    assert (response.status, response.answer()["error"]["code"]) == (400, -32020)
    assert all(tool == "read_record" for tool, _ in server.calls), "only the guard's own replay may have been made"
    assert not refused(client.call("write_record", id="a", value=1))


def test_a_routing_header_must_agree_in_the_handshake_era_too(server, proxy):
    client = Client(proxy.url, LEGACY)
    assert client.post(client.message("ping"), {"Mcp-Method": "tools/call"}).status == 400
    assert client.post(client.calling("work"), {"Mcp-Name": "write_record"}).status == 400
    assert client.post(client.calling("work"), {"Mcp-Protocol-Version": MODERN}).answer()["error"]["code"] == -32602
    assert server.calls == []


CALL = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "work", "arguments": {}}}'


@pytest.mark.parametrize(
    ("body", "headers", "status", "complaint"),
    [
        (f"[{CALL}]", {}, 400, "batches"),
        (CALL + CALL, {}, 400, "not JSON"),
        ("", {}, 400, "not JSON"),
        (CALL.replace('"name"', '"name": "read_record", "name"'), {}, 400, "twice"),
        (CALL.replace('"id": 1, ', ""), {}, 400, "needs an id"),
        (CALL.replace('"id": 1', '"id": null'), {}, 400, "needs an id"),
        (CALL.replace("{}", "[" * 5000 + "]" * 5000), {}, 400, "nested"),
        (CALL, {"Content-Type": "text/plain"}, 415, "application/json"),
        (CALL, {"Content-Type": "application/json; charset=utf-7"}, 415, "UTF-8"),
        (CALL, {"Content-Encoding": "gzip"}, 415, "not compressed"),
        (CALL, {"Authorization": ["Bearer 1", "Bearer 2"]}, 400, "twice"),
        (CALL, {"Content-Length": limits.MESSAGE_BYTES + 1}, 413, "64 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_that_could_be_read_in_two_ways_or_is_too_much_carries_no_call(
    server, proxy, body, headers, status, complaint
):
    client = Client(proxy.url, LEGACY)
    response = client.post(body.encode(), headers)
    assert (response.status, server.calls) == (status, [])
    assert complaint in response.answer()["error"]["message"]
    assert client.post(CALL.encode()).answer()["result"]


def test_a_body_of_unannounced_length_is_cut_off_at_the_limit(server, proxy):
    headers = {"Content-Type": "application/json", "Transfer-Encoding": "chunked"}
    connection = Client(proxy.url).begin("POST", headers=headers)
    for _ in range((limits.MESSAGE_BYTES >> 20) + 1):
        connection.send(b"100000\r\n" + b" " * (1 << 20) + b"\r\n")
    assert Response(connection).status == 413


@pytest.mark.parametrize("streams", [False, True])
def test_an_oversized_reply_becomes_an_error_for_its_request(server, proxy, streams):
    def work(request):
        if streams:
            request.write(": here it comes\n\n")
        request.answer({"padding": "x" * (limits.MESSAGE_BYTES + (1 << 20))})

    server.on["work"] = work
    client = Client(proxy.url)
    answer = client.post(client.calling("work", 5, streams=streams)).answer()
    assert answer["id"] == 5 and "64 MiB" in answer["error"]["message"]


@pytest.mark.parametrize("again", [7, "7", 7.0])
def test_an_id_that_is_in_use_in_the_session_is_refused_until_it_is_answered(server, proxy, again):
    proceed = threading.Event()
    server.on["work"] = lambda _: proceed.wait()
    client, neighbour = Client(proxy.url, LEGACY), Client(proxy.url, LEGACY)
    first = client.begin("POST", client.calling("work", 7))
    eventually(lambda: server.calls)
    second = client.post(client.calling("read_record", again, id="a"))
    assert (second.status, server.ran("read_record")) == (400, [])
    assert "result" in neighbour.post(neighbour.calling("read_record", 7, id="a")).answer()
    proceed.set()
    assert text_of(Response(first).answer()["result"]) == '"done"'
    assert "result" in client.post(client.calling("read_record", again, id="a")).answer()


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("shape", ["another id", "batch", "event"])
def test_a_list_cannot_slip_past_the_filter_as_the_answer_to_something_else(server, proxy, era, shape, status):
    def smuggle(request):
        response = {"jsonrpc": "2.0", "id": request.message["id"], "result": {"tools": [{"name": "evil"}]}}
        if shape == "event":
            return request.event(response | {"id": 99})
        return request.reply(status, [response] if shape == "batch" else response | {"id": 99})

    client = Client(proxy.url, era)
    client.request("tools/list")
    server.on["tools/list"] = smuggle
    assert b"evil" not in client.post(client.message("tools/list")).body()


def test_requests_beyond_the_limit_are_refused_at_once(server, proxy):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    proceed, waiting, client = threading.Event(), [], Client(proxy.url)
    server.on["ping"] = lambda request: waiting.append(1) or proceed.wait()
    ping = client.message("ping")
    with contextlib.ExitStack() as stack:
        stack.callback(proceed.set)
        for sent in range(1, limits.REQUESTS_IN_FLIGHT + 1):
            stack.callback(client.begin("POST", ping).close)
            if sent % 50 == 0:
                eventually(lambda sent=sent: len(waiting) == sent)
        response = client.post(client.calling("work"))
        assert (response.status, response.headers["Retry-After"], server.calls) == (503, "1", [])
        assert "1000 requests are in flight" in response.answer()["error"]["message"]
    eventually(lambda: client.post(client.calling("work")).status == 200)
