"""Properties of the event-stream reader and of the routing headers, with the SDK as the second opinion."""

import itertools

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared import inbound

from stateguard import limits
from stateguard_adapters.mcp.http import routing
from stateguard_adapters.mcp.http.replies import Rejected
from stateguard_adapters.mcp.http.server.app import Admission
from stateguard_adapters.mcp.http.server.listener import parse_listen
from stateguard_adapters.mcp.http.sse import Event, EventReader
from stateguard_adapters.mcp.wire.messages import BadMessage, Message

seeded = settings(derandomize=True, deadline=None, max_examples=200)
PIECES = [b"data", b"data: ", b"id: ", b"retry: ", b"event: ", b":", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"7", b"x"]
streams = st.lists(st.sampled_from([*PIECES, "é\u2028".encode(), b"\xef\xbb\xbf", b"\0"]), max_size=30).map(b"".join)


def read(*chunks):
    reader = EventReader()
    return [event for chunk in chunks for event in reader.feed(chunk)]


@seeded
@given(streams, st.lists(st.integers(0, 100)))
def test_where_the_chunks_are_cut_makes_no_difference(stream, cuts):
    edges = [0, *sorted(cuts), None]
    assert read(*(stream[start:end] for start, end in itertools.pairwise(edges))) == read(stream)


@seeded
@given(streams)
def test_the_sdks_client_reads_the_same_data_from_a_rewritten_stream_as_the_guard_did(stream):
    events = read(stream)
    rewritten = b"".join(event.encode() for event in events)
    assert read(rewritten) == events
    request = httpx2.Request("GET", "http://localhost")
    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=rewritten, request=request)
    theirs = [event.data for event in httpx2.EventSource(response) if event.data]
    assert theirs == [event.data.decode() for event in events if event.data]


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_a_byte_order_mark_any_line_ending_and_data_on_several_lines_are_read(end):
    stream = b"\xef\xbb\xbfid: 1\nretry: soon\ndata:{\n:hi\ndata:  }\n\ndata: cut short".replace(b"\n", end)
    assert read(stream) == [Event(comment=b"hi"), Event(b"{\n }", b"1")]


@pytest.mark.parametrize("chunk", [b"x" * 1000, b"data: " + b"x" * 1000 + b"\n"])
def test_an_event_that_never_ends_is_refused_at_the_limit(chunk, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1 << 20)
    with pytest.raises(BadMessage, match="larger than 1 MiB"):
        read(*[chunk] * 1200)


@seeded
@given(st.text() | st.text().map("=?base64?{}?=".format))
def test_any_text_survives_a_header_and_the_sdk_agrees(text):
    value = routing.encode(text)
    assert value.isascii() and value.isprintable() and value == value.strip()
    assert routing.decode(value) == inbound.decode_header_value(value) == text


scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=5)


@seeded
@given(scalars, scalars)
def test_an_argument_passes_with_its_own_header_and_with_no_other_that_the_sdk_would_refuse(value, other):
    schema = {"properties": {"at": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}}}
    mirrors = routing.Mirrors()
    mirrors.learn({"result": {"tools": [{"name": "tool", "inputSchema": schema}]}})
    call, other_call = (
        Message({"method": "tools/call", "params": {"name": "tool", "arguments": {"at": {"region": region}}}})
        for region in (value, other)
    )
    for headers in (mirrors.headers(call), mirrors.headers(other_call)):
        if inbound.validate_mcp_param_headers(schema, call.params["arguments"], headers):
            assert headers != mirrors.headers(call)
            with pytest.raises(Rejected):
                mirrors.check(headers, call)
        else:
            mirrors.check(headers, call)


@seeded
@given(st.lists(st.sampled_from(["localhost", "127.0.0.1", "[::1]", ":", "80", "@", ".", "/", "#", " ", "evil"])))
def test_no_spelling_gets_a_foreign_name_past_the_host_and_origin_checks(parts):
    admission, text = Admission.of([], []), "".join(parts)
    if "evil" in parts:
        assert not admission.allows_host(text) and not admission.allows_origin(f"http://{text}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("80", ("127.0.0.1", 80)), (":80", ("127.0.0.1", 80)), ("0.0.0.0:0", ("0.0.0.0", 0)), ("[::1]:8", ("[::1]", 8))],
)
def test_a_listening_address_defaults_to_loopback(text, expected):
    assert parse_listen(text) == expected
