"""A server's `Retry-After` header reaches whoever asked, as seconds."""

import contextlib

import pytest

from stateguard import Unverifiable
from stateguard_adapters.mcp.http.client.address import Address
from stateguard_adapters.mcp.http.client.remote import Remote
from stateguard_adapters.retry_after import retry_after
from tests.support.http_proxy import MODERN, Client, refused
from tests.support.http_server import HttpServer

NOW = "Sun, 06 Nov 1994 08:49:37 GMT"


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("90", 90),
        ("0.5", 0.5),
        ("Sun, 06 Nov 1994 08:51:07 GMT", 90),
        ("Sunday, 06-Nov-94 08:51:07 GMT", 90),
        ("Sun Nov  6 08:51:07 1994", 90),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        *((value, None) for value in ("", "-1", "soon", "²", "nan", "Sun, 99 Nov 1994 08:00:00 GMT")),
    ],
)
def test_seconds_and_each_form_of_date(value, seconds):
    assert retry_after({"retry-after": value, "date": NOW}) == seconds


@pytest.mark.parametrize("status", [429, 503])
def test_the_error_of_a_request_of_the_guard_has_the_delay(status):
    with HttpServer(sessions=False) as server, contextlib.closing(Remote(Address(server.url, {}))) as remote:
        server.on["read_record"] = lambda request: request.reply(status, b"", {"Retry-After": "7"})
        remote.start(lambda _: None, lambda _: None)
        with pytest.raises(Unverifiable) as failure:
            remote.ask("tools/call", {"name": "read_record", "arguments": {"id": "a"}}, 30)
    assert failure.value.retry_after == 7


def test_a_write_waits_for_a_replay_that_the_server_has_put_off(server, proxy):
    def put_off_once(request):
        del server.on["read_record"]
        request.reply(429, b"", {"Retry-After": "0"})

    client = Client(proxy.url, MODERN)
    client.call("read_record", id="a")
    server.on["read_record"] = put_off_once
    assert not refused(client.call("write_record", id="a", value="two"))
    assert "read_record" not in server.on and server.records["a"] == "two"
