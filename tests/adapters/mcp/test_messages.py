"""Properties of the message reader, the line reader and the comparison of definitions."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import limits
from stateguard.adapter import canonical
from stateguard_adapters.mcp.pins.entries import EntryName, Judge
from stateguard_adapters.mcp.stdio import pipes
from stateguard_adapters.mcp.wire import upstream
from stateguard_adapters.mcp.wire.messages import from_client
from tests.fuzz.fuzz_mcp_messages import one_input
from tests.support.programs import posix_only

seeded = settings(derandomize=True, deadline=None, database=None)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
KEYS = st.sampled_from(["id", "ID", "method", "Method", "params", "param\u017f", "result", "error", "name"])


@seeded
@given(VALUES, st.integers() | st.text(), st.sampled_from([None, 1]), st.booleans())
def test_any_sound_request_is_relayed_with_its_meaning_intact(value, request_id, indent, escaped):
    request = {"id": request_id, "method": "tools/call", "params": {"name": "t", "arguments": {"a": value}}}
    raw = json.dumps(request, indent=indent, ensure_ascii=escaped).encode()
    relayed = from_client(raw).raw
    assert json.loads(relayed) == request and b"\n" not in relayed
    assert indent or relayed == raw


@seeded
@given(st.lists(st.tuples(KEYS, st.sampled_from(["ping", 1, {}]) | VALUES), max_size=5))
def test_no_envelope_that_is_relayed_can_be_read_in_two_ways(pairs):
    one_input(("{" + ",".join(f"{json.dumps(key)}:{json.dumps(value)}" for key, value in pairs) + "}").encode())


@seeded
@given(st.lists(st.text("a{", min_size=1, max_size=30)), st.integers(1, 40))
def test_lines_come_out_whole_however_they_are_cut_and_long_ones_are_marked(lines, size):
    stream = "".join(f"{line}\n" for line in lines).encode()
    reader, writer = os.pipe()

    def write_in_pieces():
        with open(writer, "wb", 0) as pipe:
            for start in range(0, len(stream), size):
                pipe.write(stream[start : start + size])

    with ThreadPoolExecutor() as pool, mock.patch.object(limits, "MESSAGE_BYTES", 20):
        pool.submit(write_in_pieces)
        found = [None if isinstance(line, pipes.Oversized) else line.decode() for line in pipes.read_lines(reader)]
    os.close(reader)
    assert found == [line if len(line) <= 20 else None for line in lines]


@posix_only("pipes that a client may hand over in non-blocking mode")
def test_an_empty_non_blocking_pipe_is_waited_for_and_left_open():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.write(writer, b'{"first": 1}\n')
    lines = pipes.read_lines(reader)
    assert next(lines) == b'{"first": 1}'
    assert os.get_blocking(reader)  # or else the empty pipe would look like the end of the input
    os.write(writer, b"{}")
    os.close(writer)
    assert list(lines) == [b"{}"]
    os.close(reader)


@seeded
@given(st.text(max_size=8), VALUES, VALUES)
def test_a_definition_drifts_exactly_when_a_field_has_another_value(field, old, new):
    drift = Judge("s").drift(EntryName("tools", "t"), {field: new}, [{field: old}])
    assert (drift is None) == (canonical(old) == canonical(new))


def test_true_is_not_one_and_only_the_keyword_required_is_unordered():
    def drifts(old, new):
        return Judge("s").drift(EntryName("tools", "t"), {"inputSchema": new}, [{"inputSchema": old}]) is not None

    assert drifts({"default": 1}, {"default": True})
    assert drifts({"default": {"required": ["a", "b"]}}, {"default": {"required": ["b", "a"]}})
    assert not drifts(*({"properties": {"default": {"required": list(names)}}} for names in ("ab", "ba")))


def test_a_list_that_is_the_same_bytes_is_not_parsed_again():
    class Canned(upstream.Upstream):
        description = "one"
        _open = close = None

        def send(self, message):
            tools = [{"name": "t", "description": self.description}]
            self._received(json.dumps({"id": message.id, "result": {"tools": tools}}).encode())

    server = Canned()
    first = server.ask("tools/list", {}, 1)
    with mock.patch.object(upstream, "from_server", side_effect=AssertionError):
        assert server.ask("tools/list", {}, 1) is first
    server.description = "two"
    assert server.ask("tools/list", {}, 1)["result"]["tools"][0]["description"] == "two"


def test_a_known_list_under_a_clients_id_answers_no_request_of_the_guard():
    class Canned(upstream.Upstream):
        _open = close = lambda self: None

        def send(self, message):
            for request_id, name in (("c" * len(message.id), "old"), (message.id, self.name)):
                self._received(json.dumps({"id": request_id, "result": {"tools": [{"name": name}]}}).encode())

    server, relayed = Canned(), []
    server.start(relayed.append, print)
    for server.name in ("old", "new"):
        assert server.ask("tools/list", {}, 1)["result"]["tools"] == [{"name": server.name}]
    assert [message.data["result"]["tools"] for message in relayed] == [[{"name": "old"}]] * 2
