"""The SDK's client and the SDK's server, with the proxy between them, over every pairing that has HTTP in it."""

import contextlib
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.support.http_proxy import LEGACY, listening
from tests.support.programs import ROOT, STATEGUARD

SERVER = [sys.executable, str(ROOT / "tests/support/sdk_record_server.py")]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def url(records):
    with subprocess.Popen([*SERVER, records, "http"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@contextlib.contextmanager
def route(pairing, url, records):
    if pairing == "direct":
        yield url
    elif pairing == "stdio to http":
        yield StdioServerParameters(command=STATEGUARD, args=["proxy", "--url", url], env=dict(os.environ), cwd=records)
    else:
        with listening(*(["--url", url] if pairing == "http to http" else ["--", *SERVER, records])) as proxy:
            yield proxy.url


@pytest.mark.parametrize("pairing", ["direct", "stdio to http", "http to http", "http to stdio"])
async def test_a_stale_write_is_refused_over_every_pairing_and_lost_without_the_proxy(pairing, era, url, records):
    name, progress = "café", []  # it travels in a header too, so it needs wrapping there
    (records / name).write_text("draft")

    async def note(done, total, _):
        progress.append((done, total))

    with route(pairing, url, records) as target:
        async with Client(target, mode="legacy" if era == LEGACY else "auto") as client:
            assert client.protocol_version == era
            assert {tool.name for tool in (await client.list_tools()).tools} == {"read_record", "write_record"}
            assert (await client.call_tool("read_record", {"id": name})).content[0].text == "draft"
            (records / name).write_text("edited by hand")
            stale = await client.call_tool("write_record", {"id": name, "value": "draft 2"})
            if pairing == "direct":
                assert (records / name).read_text() == "draft 2"
                return
            assert stale.is_error and "edited by hand" in stale.content[0].text
            assert (records / name).read_text() == "edited by hand"
            await client.call_tool("read_record", {"id": name})
            fresh = await client.call_tool("write_record", {"id": name, "value": "merged"}, progress_callback=note)
    assert not fresh.is_error
    assert (records / name).read_text() == "merged"
    assert progress == [(1, 2)]
