"""Credentials reach the one server and nothing else, and what one caller saw is never another's."""

import os
import re

import pytest

from tests.support.http_proxy import LEGACY, MODERN, Client, listening, refused, text_of
from tests.support.http_server import HttpServer
from tests.support.programs import stateguard

ALICE, BOB = {"Authorization": "Bearer alice-secret"}, {"Authorization": "Bearer bob-secret"}


def everything_kept(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_the_guard_probes_with_the_credentials_of_the_caller_that_it_probes_for(server, proxy, era, state_home):
    server.tokens = {"alice-secret", "bob-secret"}
    for headers in (ALICE, BOB, ALICE):
        server.seen.clear()
        client = Client(proxy.url, era, headers)
        client.call("read_record", id="a")
        assert not refused(client.call("write_record", id="a", value=os.urandom(4).hex()))
        probes = {request.method for request in server.seen if str(request.message.get("id")).startswith("stateguard")}
        assert probes >= {"tools/list", "tools/call"}
        assert {request.headers["Authorization"] for request in server.seen} == {headers["Authorization"]}
    assert b"read_record" in everything_kept(state_home)
    assert b"-secret" not in everything_kept(state_home) + proxy.log.encode()


@pytest.mark.parametrize(
    ("era", "sessions", "first", "second"),
    [
        (MODERN, True, ALICE, BOB),
        (MODERN, True, {"X-Api-Key": "1"}, {"X-Api-Key": "2"}),
        (MODERN, True, ALICE | {"Stateguard-Scope": "1"}, ALICE | {"Stateguard-Scope": "2"}),
        (MODERN, True, ALICE | {"Stateguard-Scope": "1"}, BOB | {"Stateguard-Scope": "1"}),
        (LEGACY, True, ALICE, ALICE),
        (LEGACY, False, {}, {}),
    ],
)
def test_one_callers_read_neither_validates_nor_shows_in_anothers_write(server, proxy, era, sessions, first, second):
    server.gives_sessions, server.records["b"] = sessions, "for the first caller only"
    first, second = Client(proxy.url, era, first), Client(proxy.url, era, second)
    first.call("read_record", id="a")
    first.call("read_record", id="b")
    server.records |= {"a": "two", "b": "changed"}
    second.call("read_record", id="a")
    assert not re.search(
        'first caller|changed"|[+]changed', text_of(second.call("write_record", id="b", value="blind"))
    )
    assert refused(first.call("write_record", id="a", value="stale"))
    assert not refused(second.call("write_record", id="a", value="fresh"))


def test_a_session_id_alone_does_not_open_another_callers_ledger(server, proxy):
    alice = Client(proxy.url, LEGACY, ALICE)
    alice.call("read_record", id="a")
    server.records["a"] = "two"
    bob = Client(proxy.url, LEGACY, alice.headers | BOB, greet=False)
    bob.call("read_record", id="a")
    assert refused(alice.call("write_record", id="a", value="stale"))


def test_a_reused_list_serves_only_the_caller_that_fetched_it(server):
    server.tokens = {"alice-secret"}
    with listening("--url", server.url, "--max-list-age", 600) as proxy:
        alice, bob = Client(proxy.url, MODERN, ALICE), Client(proxy.url, MODERN, BOB)
        alice.call("work")
        server.seen.clear()
        alice.call("work")
        assert bob.post(bob.calling("work")).status == 401
    assert [request.method for request in server.seen] == ["tools/call", "tools/list"]


def test_a_gateways_header_keeps_the_ledger_when_the_token_is_renewed(server):
    with listening("--url", server.url, "--caller-header", "X-User") as proxy:
        Client(proxy.url, MODERN, ALICE | {"X-User": "alice"}).call("read_record", id="a")
        server.records["a"] = "two"
        renewed = Client(proxy.url, MODERN, {"Authorization": "Bearer renewed", "X-User": "alice"})
        assert refused(renewed.call("write_record", id="a", value="stale"))
        assert server.seen[-1].headers["Authorization"] == "Bearer renewed"
        assert renewed.post(renewed.calling("work"), {"X-User": None}).status == 403


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("probe", ["tools/list", "read_record"])
def test_a_probe_that_is_turned_away_cannot_verify_and_its_status_is_relayed(server, proxy, era, probe, status):
    client = Client(proxy.url, era, ALICE)
    client.call("read_record", id="a")
    server.on[probe] = lambda request: request.reply(status, b"No.", {"WWW-Authenticate": 'Bearer scope="read"'})
    response = client.post(client.calling("write_record", 7, id="a", value="mine"))
    answer = response.answer()
    assert (response.status, response.headers["WWW-Authenticate"], answer["id"]) == (status, 'Bearer scope="read"', 7)
    assert "not be verified" in answer["error"]["message"] and "changed" not in answer["error"]["message"]
    assert not server.ran("write_record")
    del server.on[probe]
    assert not refused(client.call("write_record", id="a", value="mine"))


def test_a_client_that_tries_interactive_oauth_is_told_why_it_cannot_work(server, proxy):
    server.tokens = set()
    client = Client(proxy.url, LEGACY, greet=False)
    challenge = client.post(client.message("initialize"))
    assert (challenge.status, challenge.headers["WWW-Authenticate"]) == (401, 'Bearer scope="records"')
    assert challenge.answer() == {"error": "invalid_token"}
    metadata = client.send("GET", path="/.well-known/oauth-protected-resource/mcp")
    assert metadata.status == 404 and b"Interactive OAuth" in metadata.body()
    assert "Interactive OAuth" in proxy.log


def test_a_header_goes_on_only_if_it_counts_as_a_credential_or_cannot_be_one(server):
    server.on["POST"] = lambda request: request.extra_headers.update({"Set-Cookie": "user=alice"}) or True
    headers = {"X-Tenant": "1", "X-User": "alice", "Cookie": "a=b", "traceparent": "00-1", "Origin": "http://localhost"}
    with listening("--url", server.url, "--pass-header", "X-Tenant") as proxy:
        client = Client(proxy.url, MODERN, headers)
        client.call("read_record", id="a")
        assert [name for name in headers if name in server.seen[-1].headers] == ["X-Tenant", "traceparent"]
        assert "x-user does not go on" in proxy.log
        server.records["a"] = "two"
        Client(proxy.url, MODERN, headers | {"X-Tenant": "2"}).call("read_record", id="a")
        assert refused(client.call("write_record", id="a", value="stale"))
    assert not any("Cookie" in request.headers for request in server.seen)


def test_a_redirect_is_followed_within_the_origin_and_never_to_another(server, proxy):
    client = Client(proxy.url, MODERN, ALICE)
    server.on["POST"] = lambda request: request.path == "/moved" or request.reply(307, headers={"Location": "/moved"})
    assert not refused(client.call("work"))
    with HttpServer() as other:
        server.on["POST"] = lambda request: request.reply(307, headers={"Location": other.url})
        response = client.post(client.message("ping"))
        assert response.status == 502 and "Location" not in response.headers
        assert "redirects" in response.answer()["error"]["message"]
        assert refused(client.call("work"))
        assert other.seen == []


def test_no_secret_of_the_url_or_the_environment_is_kept_or_shown(server, state_home):
    url = server.url.replace("//", "//me:hunter2-in-login@") + "/hunter2-in-the-path?key=hunter2-in-query"
    environment = os.environ | {"THE_URL": url, "THE_KEY": "hunter2-in-header"}
    with listening("--url-env", "THE_URL", "--header-env", "X-Key=THE_KEY", env=environment) as proxy:
        client = Client(proxy.url)
        client.call("read_record", id="a")
        sent = server.seen[-1]
        assert sent.path == "/mcp/hunter2-in-the-path?key=hunter2-in-query"
        assert (sent.headers["X-Key"], sent.headers["Authorization"][:6]) == ("hunter2-in-header", "Basic ")
        server.on["POST"] = lambda request: request.reply(500, f"{request.path} {request.headers}".encode())
        shown = [client.post(message).body() for message in (client.message("ping"), client.calling("work"))]
        assert b"/mcp/***?key=***" in shown[0]
        server.on["POST"] = lambda request: request.wfile.write(f"not HTTP {request.path}\r\n\r\n".encode())
        shown += [client.post(client.message("ping")).body(), proxy.log.encode()]
    assert b"hunter2" not in b"".join(shown) + everything_kept(state_home)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--url", "ftp://me:hunter2@127.0.0.1/"], "must look like"),
        (["--url", "http://me:hunter2@127.0.0.1:port/"], "must look like"),
        (["--url-env", "http://127.0.0.1/hunter2"], "not its value"),
        (["--bearer-env", "hunter2"], "not its value"),
        (["--bearer-env", "NOT_SET"], "NOT_SET is not set"),
        (["--header-env", "X-Key: hunter2"], "NAME=VAR"),
        (["--header-env", "X Key=GOOD"], "a header's name"),
        (["--header-env", "Mcp-Name=GOOD"], "belongs to the transport"),
        (["--header-env", "X-Key=TWO_LINES"], "one line"),
        (["--listen", "localhost"], "HOST:PORT"),
        (["--listen", "70000"], "HOST:PORT"),
        (["--listen", "0", "--allow-origin", "*"], "takes an origin"),
        (["--listen", "0", "--allow-host", "https://example.com"], "takes a name"),
        (["--listen", "PORT"], "cannot listen"),
    ],
)
def test_a_bad_flag_is_named_without_repeating_a_secret(server, flags, complaint):
    flags = [server.server_port if flag == "PORT" else flag for flag in flags]
    target = [] if flags[0].startswith("--url") else ["--url", server.url]
    done = stateguard("proxy", *target, *flags, env=os.environ | {"GOOD": "1", "TWO_LINES": "hunter2\r\nHost: x"})
    assert done.returncode == 2 and complaint in done.stderr
    assert "hunter2" not in done.stderr


def test_a_proxy_in_front_of_another_with_the_same_name_and_store_does_not_wait_for_itself(server, proxy, era):
    with listening("--url", proxy.url) as outer:
        client = Client(outer.url, era)
        client.call("read_record", id="a")
        assert not refused(client.call("write_record", id="a", value="mine"))
        server.records["a"] = "edited by hand"
        assert "edited by hand" in text_of(client.call("write_record", id="a", value="stale"))
