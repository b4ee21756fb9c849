"""A client whose session has expired starts another, and still means to write what it decided in the first."""

import pytest

from tests.support.http_proxy import LEGACY, Client, listening, refused, text_of

ALICE = {"Authorization": "alice", "User-Agent": "agent/1"}


def expired_after_a_read(server, proxy):
    client = Client(proxy.url, LEGACY, ALICE)
    client.call("read_record", id="a")
    server.records["a"] = "edited by hand"
    server.sessions.clear()
    return client


def has_the_ledger(client):
    """Its family would be refused too, but not shown the change."""
    return "hand" in text_of(client.call("write_record", id="a", value="stale"))


@pytest.mark.parametrize("told_by", ["probe", "request", "stream"])
def test_the_next_session_takes_over_the_ledger_even_through_another_process(server, proxy, told_by):
    client = expired_after_a_read(server, proxy)
    message = client.calling("work") if told_by == "probe" else client.message("ping")
    assert (client.send("GET") if told_by == "stream" else client.post(message)).status == 404
    with listening("--url", server.url) as other:
        client = Client(other.url, LEGACY, ALICE)
        assert "edited by hand" in text_of(client.call("write_record", id="a", value="stale"))
        client.call("read_record", id="a")
        assert not refused(client.call("write_record", id="a", value="merged"))
    assert server.ran("write_record") == [{"id": "a", "value": "merged"}]


def test_the_ledger_outlives_a_restart_of_the_proxy_and_its_stdio_server(scripted_server):
    scripted_server.set_record("a", "one")
    with listening("--", *scripted_server.command) as proxy:
        client = Client(proxy.url, LEGACY)
        client.call("read_record", id="a")
    scripted_server.set_record("a", "edited by hand")
    with listening("--", *scripted_server.command) as proxy:
        client.url = proxy.url
        assert client.post(client.calling("write_record", id="a", value="stale")).status == 404
        assert has_the_ledger(Client(proxy.url, LEGACY))
    assert scripted_server.records["a"] == "edited by hand"


def test_a_handshake_that_fails_does_not_use_the_ledger_up(server, proxy):
    client = expired_after_a_read(server, proxy)
    assert client.post(client.message("ping")).status == 404
    server.on["initialize"] = lambda request: request.reply(503)
    early = Client(proxy.url, LEGACY, ALICE, greet=False)
    assert early.post(early.message("initialize")).status == 503
    del server.on["initialize"]
    assert has_the_ledger(Client(proxy.url, LEGACY, ALICE))


def test_only_one_session_of_the_same_caller_and_program_takes_it_over(server, proxy):
    client = expired_after_a_read(server, proxy)
    before_it_was_told = Client(proxy.url, LEGACY, ALICE)
    assert client.post(client.message("ping")).status == 404
    others = [Client(proxy.url, LEGACY, ALICE | {name: "other"}) for name in (*ALICE, "Stateguard-Scope")]
    heir = Client(proxy.url, LEGACY, ALICE)
    assert client.post(client.message("ping")).status == 404
    others += [before_it_was_told, Client(proxy.url, LEGACY, ALICE)]
    assert has_the_ledger(heir)
    assert not any(map(has_the_ledger, others))


def test_a_session_that_its_client_ended_has_no_successor(server, proxy):
    client = Client(proxy.url, LEGACY, ALICE)
    client.call("read_record", id="a")
    server.records["a"] = "edited by hand"
    assert (client.send("DELETE").status, client.send("GET").status) == (200, 404)
    assert not has_the_ledger(Client(proxy.url, LEGACY, ALICE))


@pytest.mark.parametrize("fresh_one_is_told", [0, 1], ids=["first", "last"])
def test_of_two_clients_that_look_alike_neither_writes_on_the_others_read(server, proxy, fresh_one_is_told):
    told, fresh = [Client(proxy.url, LEGACY, ALICE)], Client(proxy.url, LEGACY, ALICE)
    told[0].call("read_record", id="a")
    server.records["a"] = "edited by hand"
    fresh.call("read_record", id="a")
    server.sessions.clear()
    told.insert(fresh_one_is_told, fresh)
    assert [client.post(client.message("ping")).status for client in told] == [404, 404]
    successors = [Client(proxy.url, LEGACY, ALICE) for _ in told]
    assert all(refused(client.call("write_record", id="a", value="stale")) for client in successors)
    successors[0].call("read_record", id="a")
    assert not refused(successors[0].call("write_record", id="a", value="merged"))
    assert server.ran("write_record") == [{"id": "a", "value": "merged"}]
