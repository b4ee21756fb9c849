"""A listening proxy carries what the session adds to a call."""

import pytest

from tests.support.http_proxy import LEGACY, MODERN, Client, listening, refused, text_of
from tests.support.http_server import HttpServer

pytestmark = pytest.mark.parametrize("era", [LEGACY, MODERN])


def test_a_precondition_reaches_the_server_in_the_body_and_in_its_header(era, tmp_path):
    rule = '[[rule]]\nserver = "records"\ntool = "write_record"\nprecondition = { expected = "value" }\n'
    (tmp_path / "stateguard.toml").write_text(rule)
    with HttpServer() as server:
        server.tools[1]["inputSchema"]["properties"]["expected"] = {"type": "string", "x-mcp-header": "Expected"}
        with listening("--url", server.url, cwd=tmp_path) as proxy:
            client = Client(proxy.url, era)
            client.call("read_record", id="a")
            assert not refused(client.call("write_record", id="a", value="two"))
    [write] = [request for request in server.seen if request.params.get("name") == "write_record"]
    assert write.params["arguments"] == {"id": "a", "value": "two", "expected": "one"}
    assert write.headers["Mcp-Param-Expected"] == ("one" if era == MODERN else None)


def test_a_read_that_became_a_task_counts_when_its_result_comes_through_another_replica(era):
    def put_off_once(request):
        del server.on["read_record"]
        request.answer({"resultType": "task", "taskId": "t"})

    with HttpServer() as server, listening("--url", server.url) as first, listening("--url", server.url) as second:
        shown = Client(server.url, era).call("read_record", id="a")
        ended = {"taskId": "t", "status": "completed", "result": shown}
        server.on["tasks/get"] = lambda request: request.answer(ended)
        server.on["read_record"] = put_off_once
        client, stranger = (Client(first.url, era, {"Stateguard-Scope": name}) for name in ("mine", "another"))
        assert client.call("read_record", id="a")["taskId"] == "t"
        client.url = stranger.url = second.url
        for each in (client, stranger):
            query = each.message("tasks/get", {"taskId": "t"})
            assert each.post(query, {"Mcp-Name": "t"}).answer()["result"] == ended
        server.records["a"] = "edited by hand"
        assert "edited by hand" in text_of(client.call("write_record", id="a", value="stale"))
        assert not refused(stranger.call("write_record", id="a", value="blind"))
