"""What an operator of several replicas relies on: one audit log, and a readiness check that tells the truth."""

import json
import os
import subprocess
import sys
from pathlib import Path

from stateguard.adapter import AuditLog, open_store
from tests.support.http_proxy import MODERN, Client, eventually, listening, refused
from tests.support.http_server import HttpServer
from tests.support.programs import stateguard


def logged(store, *flags):
    return json.loads(stateguard("log", "--store", store, "--json", *flags).stdout)


def health(proxy):
    return Client(proxy.url).send("GET", path="/health").answer()["status"]


def test_log_shows_the_events_of_replicas_that_have_no_disk(server, postgres, tmp_path):
    store, lock = postgres.new_database(), tmp_path / "stateguard.lock"
    assert stateguard("pin", "--name", "records", "--lock", lock, "--url", server.url).returncode == 0
    (tmp_path / "file").touch()
    flags = ["--url", server.url, "--store", store, "--lock", lock, "--frozen"]
    environment = {**os.environ, "STATEGUARD_HOME": str(tmp_path / "file" / "home")}
    with listening(*flags, env=environment) as first, listening(*flags, env=environment) as second:
        client = Client(first.url, MODERN, {"Stateguard-Scope": "chat"})
        client.call("read_record", id="a")
        server.records["a"] = "edited by hand"
        assert refused(client.call("write_record", id="a", value="stale"))
        client.url = second.url
        assert refused(client.call("write_record", id="a", value="stale"))
    events = logged(store, "--refused", "--diff")
    assert [int(event["replica"].rpartition(":")[2]) for event in events] == [first.process.pid, second.process.pid]
    assert "edited by hand" in events[1]["changes"][0]["diff"]


def test_the_events_of_an_outage_arrive_once_the_database_is_back(server, postgres):
    store = postgres.new_database()
    with listening("--url", server.url, "--store", store) as proxy:
        client = Client(proxy.url)
        client.call("read_record", id="a")
        postgres.stop()
        try:
            assert refused(client.call("write_record", id="a", value="unverified"))
        finally:
            postgres.start()
        (event,) = eventually(lambda: logged(store, "--refused"))
        assert event["code"] == "store_unavailable"


def test_a_short_program_logs_each_event_once_and_after_those_of_an_earlier_release(postgres):
    store = postgres.new_database()
    AuditLog()({"version": 1, "time": 1e9, "event": "earlier"})
    program = f"""from stateguard.tools import ToolGuard
referee = ToolGuard(store={store!r}).referee
for number in range(2500):
    referee.note("step", number=number)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert [event.get("number") for event in logged(store)] == [None, *range(2500)]


def test_the_oldest_events_make_room(postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setattr("stateguard.limits.SHARED_EVENTS", 3)
    for numbers in (range(5), [5]):
        store = open_store(url)
        for number in numbers:
            AuditLog(store=store)({"version": 1, "number": number})
        store.close()
    assert [event["number"] for event in logged(url)] == [3, 4, 5]


def test_a_replica_is_ready_only_while_its_server_answers():
    with HttpServer(sessions=False) as server, listening("--url", server.url) as proxy:
        server.tokens = {"only callers have one"}
        assert health(proxy) == "ok"
        server.tokens, server.on["ping"] = None, lambda request: request.reply(503)
        eventually(lambda: health(proxy) == "server unavailable")
        del server.on["ping"]
        eventually(lambda: health(proxy) == "ok")
        assert proxy.log.count("answers with HTTP 503") == 1


def test_a_replica_whose_server_is_gone_is_not_ready():
    with HttpServer() as server:
        pass
    with listening("--url", server.url) as proxy:
        assert health(proxy) == "server unavailable" and "cannot be reached" in proxy.log


def test_a_stdio_server_is_started_for_a_probe_only_at_first_and_after_a_failure(scripted_server, tmp_path):
    broken = Path(tmp_path, "broken")
    command = ["sh", "-c", f'test ! -e "{broken}" && exec "$@"', "sh", *scripted_server.command]
    with listening("--", *command) as proxy:
        eventually(lambda: health(proxy) == "ok")
        broken.touch()
        assert health(proxy) == "ok" and scripted_server.starts == 1
        client = Client(proxy.url, MODERN)
        client.post(client.calling("list_records", 1)).body()
        eventually(lambda: health(proxy) == "server unavailable")
        broken.unlink()
        eventually(lambda: health(proxy) == "ok")
