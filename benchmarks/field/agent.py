"""A scripted agent that treats a refusal as a model would: it makes the reads that are named, and tries again."""

import itertools
import json
import os
import re
from dataclasses import dataclass, replace

from benchmarks.wire import Peer

PATIENCE = 180
_NAMED_READ = re.compile(r"\bCall ([\w.-]*\w)( with (?=\{))?")


class FlowError(Exception):
    """A call failed, and not because the guard refused it."""


@dataclass(frozen=True)
class Reply:
    text: str
    failed: bool

    @property
    def refused(self):
        return self.failed and "stateguard" in self.text[:40]

    def named_reads(self):
        advice = self.text.rpartition("\n\n")[2]
        for match in _NAMED_READ.finditer(advice):
            yield match[1], json.JSONDecoder().raw_decode(advice, match.end())[0] if match[2] else {}


class Connection(Peer):
    """An MCP client for the world's server, started behind `prefix`."""

    def __init__(self, world, prefix=()):
        super().__init__(site_of(world), [*prefix, *map(str, world.command)])
        self._ids, self._error_pattern = itertools.count(1), world.error_pattern
        #: What the server says of itself.
        self.about = {"tools": {}, "info": {}}

    def start(self):
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self.about["info"] = self._request("initialize", hello).get("result", {}).get("serverInfo", {})
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        page = {"nextCursor": None}
        while "nextCursor" in page:
            response = self._request("tools/list", {"cursor": page["nextCursor"]} if page["nextCursor"] else {})
            page = {key: value for key, value in response.get("result", {}).items() if value}
            self.about["tools"] |= {tool["name"]: tool for tool in page.get("tools", ())}
        return self

    def call(self, tool, arguments):
        response = self._request("tools/call", {"name": tool, "arguments": arguments})
        if "error" in response:
            return Reply(response["error"]["message"], failed=True)
        texts = [block.get("text", "") for block in response["result"].get("content", [])]
        text = "\n".join(each for each in texts if not each.startswith("stateguard note"))
        return Reply(text, bool(response["result"].get("isError") or re.match(self._error_pattern, text)))

    def _request(self, method, params):
        number = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        while True:
            line = self.line(PATIENCE)
            message = json.loads(line) if line.startswith(b"{") else {}  # some servers print a banner
            if message.get("id") == number and "method" not in message:
                return message
            if "id" in message and "method" in message:
                self.send({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "not offered"}})


def site_of(world):
    """The world's site, with the variables that its server needs."""
    return replace(world.site, variables={"PATH": os.environ["PATH"], "DO_NOT_TRACK": "1", **world.variables})


class Agent:
    """Call it with a tool's name and arguments. It returns the reply's JSON, or else its text."""

    def __init__(self, world, prefix, holds_back=False):
        self._world, self._prefix, self._connection = world, prefix, None
        #: Whether it leaves out a stale flow's write.
        self.holds_back = holds_back
        #: Each call with its reply, and for each refusal whether the named reads cleared it.
        self.transcript, self.cleared = [], []
        #: What happens between those reads and the second try.
        self.meanwhile = lambda: None

    def restart(self):
        """Start the proxy and the server, again if they are running. Returns the server's `tools` and `info`."""
        self.close()
        self._connection = Connection(self._world, self._prefix)
        return self._connection.start().about

    def close(self):
        if self._connection:
            self._connection.close()

    def attempt(self, tool, /, **arguments):
        """A stale flow's write: one call, whatever comes of it."""
        if not self.holds_back:
            self._send(tool, arguments)

    def _send(self, tool, arguments):
        reply = self._connection.call(tool, arguments)
        self.transcript.append((tool, arguments, reply))
        return reply

    def follow_advice(self):
        """Make the reads that the last reply names, and repeat the refused call."""
        tool, arguments, refusal = self.transcript[-1]
        for read, its_arguments in refusal.named_reads():
            self._send(read, its_arguments)
        self.meanwhile()
        reply = self._send(tool, arguments)
        self.cleared.append(not reply.refused)
        return reply

    def __call__(self, tool, /, **arguments):
        reply = self._send(tool, arguments)
        if reply.refused:
            reply = self.follow_advice()
        if reply.failed:
            raise FlowError(f"{tool}: {reply.text[:300]}")
        try:
            return json.loads(reply.text)
        except ValueError:
            return reply.text
