"""A stop waits for calls, and for nothing else."""

import contextlib
import signal
import threading

import pytest

from tests.support.http_proxy import LEGACY, PATIENCE, Client, Response, eventually, listening, text_of

FOR_EVER = 100 * PATIENCE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_lets_calls_finish_and_ends_standing_streams(server, proxy, number):
    proceed = threading.Event()
    server.on["work"] = lambda _: proceed.wait()
    client = Client(proxy.url, LEGACY)
    assert client.send("GET", path="/health", headers={"Host": "any"}).answer() == {"status": "ok"}
    standing, call = client.send("GET"), client.begin("POST", client.calling("work"))
    eventually(lambda: server.calls)
    proxy.process.send_signal(number)
    assert list(standing.messages()) == []
    assert proxy.process.poll() is None
    proceed.set()
    assert text_of(Response(call).answer()["result"]) == '"done"'
    assert proxy.process.wait(PATIENCE) == 0


def test_a_call_that_outlasts_the_grace_is_told_that_it_may_have_run(server):
    server.on["work"] = lambda _: server.stopped.wait()
    with listening("--url", server.url, "--grace", 1) as proxy:
        client = Client(proxy.url)
        call = client.begin("POST", client.calling("work"))
        eventually(lambda: server.calls)
        proxy.process.terminate()
        assert "may have run" in Response(call).answer()["error"]["message"]
        assert proxy.process.wait(PATIENCE) == 0


def test_a_call_on_a_resumed_stream_gets_the_grace_too(server):
    proceed = threading.Event()

    def resume(request):
        if "Last-Event-ID" not in request.headers:
            return True
        request.write(": resumed\n\n")
        proceed.wait()
        return request.event({"id": 7, "result": {"content": []}})

    server.on |= {"work": lambda request: request.write("id: 1\ndata:\n\n"), "GET": resume}
    with listening("--url", server.url, "--grace", FOR_EVER) as proxy:
        client = Client(proxy.url, LEGACY)
        client.post(client.calling("work", 7)).body()
        standing, resumed = client.send("GET"), client.send("GET", headers={"Last-Event-ID": "1"})
        proxy.process.terminate()
        assert list(standing.messages()) == []
        proceed.set()
        assert list(resumed.messages()) == [{"jsonrpc": "2.0", "id": 7, "result": {"content": []}}]


@pytest.mark.parametrize("signals", [1, 2])
def test_neither_a_call_nor_a_stalled_client_outlasts_the_grace_or_a_second_signal(server, signals):
    def flood(request):
        request.event({"method": "notifications/message", "params": {"data": "x" * (30 << 20)}})
        server.stopped.wait()

    server.on |= {"work": lambda _: server.stopped.wait(), "read_record": flood}
    flags = ["--url", server.url, "--grace", 1 if signals == 1 else FOR_EVER]
    with listening(*flags, constants={"downstream._SILENT_BODY_SECONDS": FOR_EVER}) as proxy:
        client = Client(proxy.url, LEGACY)
        half_sent = client.begin("POST", b"{", {"Content-Length": 100})
        half_read = client.post(client.calling("read_record", id="a"))
        half_read.wait_for_body()
        standing, call = client.send("GET"), client.begin("POST", client.calling("work"))
        eventually(lambda: server.ran("work"))
        with contextlib.closing(half_sent), contextlib.closing(half_read):
            proxy.process.terminate()
            assert list(standing.messages()) == []
            if signals == 2:
                proxy.process.terminate()
            assert "may have run" in Response(call).answer()["error"]["message"]
            assert proxy.process.wait(PATIENCE) == 0
