"""A proxy session with no processes, in front of tools that are plain functions."""

import itertools

from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.wire.messages import Message

_numbers = itertools.count()


def text_result(text, failed=False):
    return {"content": [{"type": "text", "text": text}], "isError": failed}


class Conversation:
    """One session, which starts with nothing read. `answer(tool, arguments)` gives a tool's result."""

    def __init__(self, name, tools, answer, **settings):
        rules = Rules({"server": {name: settings}}) if settings else Rules()
        server = GuardedServer(name, ToolGuard(rules, store="memory:", audit=lambda event: None))
        self._session, self._tools, self._answer = server.session(str(next(_numbers))), tools, answer

    def refusal(self, tool, arguments):
        """Make a call. Returns the text of the guard's refusal, or nothing if the call went through."""
        frame, params = {"jsonrpc": "2.0", "id": next(_numbers)}, {"name": tool, "arguments": arguments}
        exchange = self._session.open(Message({**frame, "method": "tools/call", "params": params}), self._ask)
        if (refused := exchange.admit()) is not None:
            return _text_of(refused.data)
        exchange.finish(Message({**frame, **self._ask("tools/call", params)}))
        return ""

    def _ask(self, method, params, timeout=None):
        if method == "tools/list":
            return {"result": {"tools": self._tools}}
        return {"result": self._answer(params["name"], params["arguments"])}


def _text_of(response):
    return response["error"]["message"] if "error" in response else response["result"]["content"][0]["text"]
