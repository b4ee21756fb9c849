"""A puppet server with one record, for tests that decide how and when each call is answered."""

import contextlib
import json

from tests.support.mcp_wire import puppet_show

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
READ = {"name": "read_record", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
WRITE = {
    "name": "write_record",
    "inputSchema": {**SCHEMA, "properties": {**SCHEMA["properties"], "value": {}}},
    "annotations": {"readOnlyHint": False},
}


def run(server, request):
    """Carry out a call, and return its result."""
    params = request["params"]
    if "value" in params["arguments"]:
        server.value = params["arguments"]["value"]
        return {"content": [{"type": "text", "text": "ok"}]}
    return {"content": [{"type": "text", "text": json.dumps({"id": "a", "value": server.value})}]}


@contextlib.contextmanager
def record_show(*flags, tools=(READ, WRITE), capabilities=None, **options):
    """A client and a server whose record `a` is `server.value`."""
    with puppet_show(*flags, start=False, **options) as (client, server):
        server.tools, server.value = list(tools), "first"
        server.answers["tools/list"] = lambda _: {"tools": server.tools}
        server.answers["server/discover"] = lambda _: {"capabilities": {"tools": {}}}
        server.answers["tools/call"] = lambda request: run(server, request)
        client.start(capabilities)
        client.tools()
        yield client, server


def is_replay(request):
    return isinstance(request["id"], str)
