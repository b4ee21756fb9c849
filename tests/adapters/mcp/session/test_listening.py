"""A listening proxy carries what the session adds to a call."""

import pytest

from tests.support.http_proxy import LEGACY, MODERN, Client, listening, refused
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
