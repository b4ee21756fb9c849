"""A caller's reads oblige it across sessions and tokens, and show it nothing that it has not read itself."""

import base64
import contextlib
import json

import httpx2
import pytest
from mcp import Client as SdkClient
from mcp.client.streamable_http import streamable_http_client

from tests.support.frameworks.records import over_http
from tests.support.http_proxy import LEGACY, MODERN, Client, listening, refused, text_of


def bearer(token, **more):
    return {"Authorization": f"Bearer {token}", **more}


def jwt(subject, expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject, "exp": expiry}).encode()).decode().rstrip("=")
    return f"e30.{claims}.signature"


def scope(name):
    return {"Stateguard-Scope": name}


def test_a_client_that_opens_a_session_for_each_call_is_held_to_its_reads(server, proxy):
    def call(tool, **arguments):
        return Client(proxy.url, LEGACY, bearer("one")).call(tool, id="a", **arguments)

    call("read_record")
    server.records["a"] = "theirs"
    refusal = call("write_record", value="stale")
    assert refused(refusal) and server.records["a"] == "theirs"
    assert 'Call read_record with {"id": "a"}' in text_of(refusal) and "theirs" not in text_of(refusal)
    call("read_record")
    assert not any(refused(call("write_record", value=value)) for value in ("first", "second", "third"))
    server.records["a"] = "theirs again"
    assert refused(call("write_record", value="stale"))


@pytest.mark.parametrize(
    ("reader", "writer", "is_obliged"),
    [
        (bearer("old", **scope("7")), bearer("new", **scope("7")), True),
        (bearer(jwt("ann", 1)), bearer(jwt("ann", 2)), True),
        (bearer(jwt("ann", 1)), bearer(jwt("bob", 1)), False),
        (bearer("one", **scope("7")), bearer("one", **scope("8")), False),
        (bearer("one"), bearer("two"), False),
    ],
    ids=["same scope", "same subject", "other subject", "other scope", "other token"],
)
def test_a_renewed_token_is_held_to_the_reads_of_the_old_one(server, proxy, era, reader, writer, is_obliged):
    Client(proxy.url, era, reader).call("read_record", id="a")
    server.records["a"] = "theirs"
    result = Client(proxy.url, era, writer).call("write_record", id="a", value="stale")
    assert refused(result) == is_obliged and "theirs" not in text_of(result)
    assert server.records["a"] == ("theirs" if is_obliged else "stale")


def test_a_session_goes_on_obliging_when_its_token_is_renewed(server, proxy):
    client = Client(proxy.url, LEGACY, bearer("old"))
    client.call("read_record", id="a")
    server.records["a"] = "theirs"
    client.headers |= bearer("new")
    assert refused(client.call("write_record", id="a", value="stale"))


async def test_two_stateless_sdk_clients_with_one_token_do_not_vouch_for_each_other(tmp_path):
    (tmp_path / "a").write_text("one")
    async with contextlib.AsyncExitStack() as stack:
        proxy = stack.enter_context(listening("--url", stack.enter_context(over_http(tmp_path))["url"]))
        clients = []
        for _ in range(2):
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=bearer("service"), timeout=90))
            clients.append(
                await stack.enter_async_context(SdkClient(streamable_http_client(proxy.url, http_client=http)))
            )
        for client in clients:
            assert client.protocol_version == MODERN
            await client.call_tool("read_record", {"id": "a"})
        results = [
            await client.call_tool("write_record", {"id": "a", "value": value})
            for client, value in zip(clients, "xy", strict=True)
        ]
    assert [result.is_error for result in results] == [False, True] and (tmp_path / "a").read_text() == "x"
