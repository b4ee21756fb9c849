"""What the guard of the state adds to a call and to its result. Everything else keeps its bytes."""

import json

import pytest

from stateguard.tools import ToolGuard
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.state.interface import Admitted
from stateguard_adapters.mcp.wire.messages import from_client, from_server
from tests.support.record_puppet import WRITE

CALL = b'{"id": 1, "method": "tools/call", "params": {"name": "write_record", "arguments": {"id": "a", "value": 1.10}}}'
RESULT = b'{"content": [{"type": "text", "text": "ok", "n": 2.50}], "structuredContent": {"total": 1e2}}'


class Amending:
    """A guard of the state that fills in a precondition, and has something to say."""

    def __init__(self):
        self.finished = []

    def concerns(self, request):
        return True

    def is_quick(self, request):
        return False

    def begin(self, request):
        arguments = {**request.params["arguments"], "etag": "7"}
        return Admitted(self.finished.append, print, note=lambda: "stateguard note", arguments=arguments)


@pytest.fixture
def state():
    return Amending()


@pytest.fixture
def session(state, tmp_path):
    server = PinnedServer("demo", ToolGuard(), lock=tmp_path / "lock", command=["demo"])
    yield Session(server, lambda: (state, print))
    server.close()


def exchange(session, request, result):
    opened = session.open(from_client(request), lambda *_: {"result": {"tools": [WRITE]}})
    assert opened.admit() is None
    return opened.request.raw, opened.finish(from_server(b'{"id": 1, "result": %s}' % result)).raw


def assert_amended(answer, state):
    assert b'"n": 2.50},{"type":"text","text":"stateguard note"}]' in answer and b'{"total": 1e2}' in answer
    assert [response["result"] for response in state.finished] == [json.loads(RESULT)]


def test_a_precondition_and_a_note_are_added_and_numbers_keep_their_digits(session, state):
    sent, answer = exchange(session, CALL, RESULT)
    assert sent == CALL.replace(b"1.10", b'1.10,"etag":"7"')
    assert_amended(answer, state)


@pytest.mark.parametrize(
    ("handle", "method", "ended"),
    [
        (b'{"task": {"taskId": "t"}}', b"tasks/result", RESULT),
        (b'{"resultType": "task", "taskId": "t"}', b"tasks/get", b'{"status": "completed", "result": %s}' % RESULT),
    ],
)
def test_the_note_of_a_task_comes_with_its_result(session, state, handle, method, ended):
    assert b"note" not in exchange(session, CALL, handle)[1]
    assert_amended(exchange(session, b'{"id": 1, "method": "%s", "params": {"taskId": "t"}}' % method, ended)[1], state)


def test_a_result_in_a_notification_is_recorded_before_the_client_gets_it(session, state):
    exchange(session, CALL, b'{"resultType": "task", "taskId": "t"}')
    ended = b'{"method": "notifications/tasks", "params": {"taskId": "t", "status": "completed", "result": %s}}'
    update = session.heard(notice := from_server(ended % RESULT))
    assert state.finished == []  # a transport that cannot deliver it leaves it at that
    assert_amended(update.finish(notice).raw, state)
