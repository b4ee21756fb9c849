"""A server made of plain functions, and an agent that calls it through the guard of server state. No transport."""

import inspect
import json

from stateguard import Refusal
from stateguard.adapter import ordered_time
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.mcp.state import open_state
from stateguard_adapters.mcp.state.interface import Request, Setting


class ToyServer:
    def __init__(self):
        self.tools = {}
        self.functions = {}
        self.resources = {}
        self.calls = []

    def read(self, function, read_only=True):
        parameters = inspect.signature(function).parameters
        required = [name for name, one in parameters.items() if one.default is one.empty]
        properties = {name: {} if name in required else {"default": one.default} for name, one in parameters.items()}
        schema = {"type": "object", "properties": properties, "required": required}
        annotations = {} if read_only is None else {"annotations": {"readOnlyHint": read_only}}
        annotations |= {"description": function.__doc__} if function.__doc__ else {}
        self.functions[function.__name__] = function
        self.tools = {
            **self.tools,
            function.__name__: {"name": function.__name__, "inputSchema": schema, **annotations},
        }
        return function

    def write(self, function):
        return self.read(function, read_only=False)

    def ask(self, method, params, timeout=0):
        if method == "resources/read":
            return {"result": {"contents": [{"uri": params["uri"], "text": json.dumps(self.resources[params["uri"]])}]}}
        self.calls.append(params["name"])
        try:
            value, failed = self.functions[params["name"]](**params["arguments"]), False
        except KeyError as error:
            value, failed = f"{error} was not found", True
        except RuntimeError as error:
            value, failed = str(error), True
        texts = value if isinstance(value, tuple) else [value]
        blocks = [{"type": "text", "text": text if isinstance(text, str) else json.dumps(text)} for text in texts]
        return {"result": {"content": blocks, "isError": failed}}


def named(name, function, description=None):
    function.__name__, function.__doc__ = name, description
    return function


class Agent:
    def __init__(self, server, rules="", *, store="memory:", scope="chat", guard=None):
        self.server = server
        self.events = []
        self.guard = guard or ToolGuard(Rules.parse(rules), store=store, audit=self.events.append)
        self._setting = Setting(self.guard, "toy", scope)
        self.restart()

    def restart(self):
        """Lose all that is not in the store."""
        self._state = open_state(self._setting)

    def begin(self, method, params, arrived=None):
        """Admit a request, and return the function that sends it and the one that records its response."""
        request = Request(method, params, arrived or ordered_time(), self.server.ask, self.server.tools, {})
        admitted = self._state.begin(request) if self._state.concerns(request) else None
        self.amended = admitted.amended if admitted else lambda response: response
        sent = {**params, "arguments": admitted.arguments} if admitted and admitted.arguments else params
        return lambda: self.server.ask(method, sent), admitted.finish if admitted else lambda _: None

    def call(self, tool, /, arrived=None, **arguments):
        send, finish = self.begin("tools/call", {"name": tool, "arguments": arguments}, arrived)
        finish(response := send())
        return self.amended(response)["result"]["content"]

    def outcome(self, tool, /, **arguments):
        """`R` if a call is refused, `N` if it passes with a note, and `-` if it passes without one."""
        try:
            return "N" if self.call(tool, **arguments)[-1]["text"].startswith("stateguard note") else "-"
        except Refusal:
            return "R"

    def read_resource(self, uri):
        send, finish = self.begin("resources/read", {"uri": uri})
        finish(send())

    def refusal(self, tool, /, **arguments):
        """The text with which the guard refuses a call; None if it goes through."""
        try:
            self.call(tool, **arguments)
        except Refusal as refusal:
            return str(refusal)
        return None

    def logged(self, name):
        return [event for event in self.events if event["event"] == name]


def unguarded(server):
    """An agent whose calls go straight to the server."""
    return Agent(server, "[server.toy]\ninfer = false")


def record_server(show=lambda id, record: {"id": id, **record}):
    """Records `a` and `b`, with a read, a list and a write. `show` makes the reply for one."""
    server = ToyServer()
    records = server.records = {"a": {"value": 1}, "b": {"value": 2}}
    server.after_write = lambda: None

    @server.read
    def read_record(id):
        return show(id, records[id])

    @server.read
    def list_records(limit=1000):
        return {"records": [{"id": id, **record} for id, record in records.items()][-limit:]}

    @server.write
    def write_record(id, value):
        records.setdefault(id, {})["value"] = value
        server.after_write()
        return "ok"

    @server.write
    def delete_record(record_id):
        del records[record_id]
        return "ok"

    return server
