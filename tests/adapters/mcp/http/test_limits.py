"""Each limit refuses by name, and gives way again when there is room."""

import contextlib
import os
import socket
import sys
import threading
from unittest import mock
from urllib.parse import urlsplit

import pytest

from stateguard.tools import ToolGuard
from stateguard_adapters.mcp.http.server import callers
from stateguard_adapters.mcp.http.server.identity import Identity
from stateguard_adapters.mcp.session.server import GuardedServer
from tests.support.http_proxy import LEGACY, MODERN, Client, Response, eventually, listening, refused


def test_a_body_that_stalls_is_given_up_and_its_connection_closed(server):
    with listening("--url", server.url, constants={"downstream._SILENT_BODY_SECONDS": 0.2}) as proxy:
        response = Client(proxy.url).post(b'{"jsonrpc": ', {"Content-Length": 100})
        assert (response.status, response.headers["Connection"], server.seen) == (408, "close", [])
        assert "did not arrive" in response.answer()["error"]["message"]


def test_streams_beyond_the_limit_are_refused_while_calls_go_on(server, era):
    server.on["subscriptions/listen"] = lambda request: (request.write(": open\n\n"), server.stopped.wait())
    with listening("--url", server.url, constants={"gateway.limits.STANDING_STREAMS": 2}) as proxy:
        client = Client(proxy.url, era)

        def listen():
            return client.send("GET") if era == LEGACY else client.post(client.message("subscriptions/listen"))

        first, second, third = listen(), listen(), listen()
        assert (first.status, second.status, third.status, third.headers["Retry-After"]) == (200, 200, 503, "1")
        assert "2 streams are open" in third.answer()["error"]["message"]
        assert not refused(client.call("work"))
        first.close()
        eventually(lambda: listen().status == 200)


def test_a_busy_caller_keeps_its_place_and_an_idle_one_gives_it_up_but_not_its_ledger(server):
    proceed = threading.Event()
    server.on["work"] = lambda _: proceed.wait()
    with listening("--url", server.url, constants={"callers.limits.HTTP_CALLERS": 2}) as proxy:
        reader, *busy = (Client(proxy.url, MODERN, {"Authorization": name}) for name in "abc")
        reader.call("read_record", id="a")
        server.records["a"] = "two"
        with contextlib.ExitStack() as stack:
            stack.callback(proceed.set)
            calls = []
            for client in busy:
                calls.append(client.begin("POST", client.calling("work")))
                eventually(lambda: len(server.ran("work")) == len(calls))
            response = reader.post(reader.calling("write_record", id="a", value="stale"))
            assert (response.status, response.headers["Retry-After"]) == (503, "1")
            assert "2 callers are being served" in response.answer()["error"]["message"]
        assert all("result" in Response(call).answer() for call in calls)
        assert refused(reader.call("write_record", id="a", value="stale"))
    assert server.records["a"] == "two"


def test_an_idle_caller_is_dropped_early_only_if_nothing_is_lost_with_it(monkeypatch, tmp_path):
    clock = mock.Mock(**{"monotonic.return_value": 0})
    monkeypatch.setattr(callers, "time", clock)
    with contextlib.closing(GuardedServer("demo", ToolGuard(), lock=tmp_path / "lock")) as guarded:
        known = callers.Callers(guarded, backend=mock.Mock())

        def served(session):
            with known.serving(Identity("owner", "owner", "client", "scope", session, "", not session)) as caller:
                return caller

        stateless, with_session = served(""), served("a")
        clock.monotonic.return_value = 30
        known.tidy()
        assert served("") is not stateless and served("a") is with_session
        clock.monotonic.return_value = 700
        known.tidy()
        assert served("a") is not with_session


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lower the limits of a running process")
def test_running_out_of_descriptors_is_one_line_in_the_log_and_passes(server):
    import resource

    with listening("--url", server.url) as proxy:
        assert Client(proxy.url).send("GET", path="/health").body()
        most = len(os.listdir(f"/proc/{proxy.process.pid}/fd")) + 20
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (most, most))
        with contextlib.ExitStack() as connections:
            for _ in range(60):
                connections.enter_context(socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port)))
            eventually(lambda: "Too many open files" in proxy.log)
        eventually(lambda: Client(proxy.url).send("GET", path="/health").body())
        assert proxy.log.count("Too many open files") == 1
