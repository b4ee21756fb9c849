"""Both ends of a proxy, byte by byte: a client, and a server whose every line the test writes."""

import contextlib
import itertools
import json
import os
import queue
import socket
import subprocess
import sys
import tempfile
import threading

from tests.support.programs import STATEGUARD

SECONDS = 60
MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class End:
    """One end of a stream of lines."""

    def __init__(self, reader, writer):
        self._writer = writer
        self._lines = queue.Queue()
        self._writing = threading.Lock()
        #: Every line that has arrived.
        self.heard = []
        self._listener = threading.Thread(target=self._listen, args=[reader], daemon=True)
        self._listener.start()

    def _listen(self, reader):
        with contextlib.suppress(OSError, ValueError):
            for line in reader:
                self.heard.append(line)
                self._take(line.rstrip(b"\n"))
        self._lines.put(None)

    def _take(self, line):
        self._lines.put(line)

    def write(self, line):
        with self._writing:
            self._writer.write(line + b"\n")
            self._writer.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def line(self):
        """The next line, or None at the end."""
        return self._lines.get(timeout=SECONDS)

    def receive(self):
        return json.loads(self.line() or "null")


class WireClient(End):
    def __init__(self, process, log, modern):
        super().__init__(process.stdout, process.stdin)
        self.process = process
        self.notices = []
        self.meta = dict(MODERN) if modern else None
        self._log = log
        self._ids = itertools.count(1000)

    def start(self, capabilities=None, version="2025-11-25"):
        if self.meta:
            self.meta["io.modelcontextprotocol/clientCapabilities"] = capabilities or {}
            self.introduction = self.ask("server/discover")["result"]
        else:
            about = {"capabilities": capabilities or {}, "clientInfo": {"name": "test", "version": "1"}}
            self.introduction = self.ask("initialize", protocolVersion=version, **about)["result"]
            self.send(method="notifications/initialized")

    def request(self, method, **params):
        request_id = next(self._ids)
        self.send(id=request_id, method=method, params={**params, "_meta": self.meta} if self.meta else params)
        return request_id

    def ask(self, method, **params):
        request_id = self.request(method, **params)
        while "method" in (message := self.receive() or sys.exit(f"the proxy has ended: {self.log}")):
            self.notices.append(message)
        assert message["id"] == request_id
        return message

    def tools(self):
        """The server's tools: all but the proxy's notice of what it withholds."""
        return [tool for tool in self.listed() if not tool["name"].startswith("stateguard_review_")]

    def listed(self):
        """Every tool of every page."""
        tools, params = [], {}
        while True:
            answer = self.ask("tools/list", **params)
            assert "result" in answer, answer["error"]["message"]
            page = answer["result"]
            tools += page["tools"]
            if "nextCursor" not in page:
                return tools
            params = {"cursor": page["nextCursor"]}

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def refusal(self, tool, /, **arguments):
        """The text with which the guard refuses a call; None if it goes through."""
        result = self.call(tool, **arguments)
        text = "".join(block.get("text", "") for block in result["content"])
        return text if result.get("isError") and text.startswith("stateguard") else None

    def saw(self, text):
        return any(text.encode() in line for line in self.heard)

    @property
    def log(self):
        with open(self._log.name, errors="replace") as log:
            return log.read()


@contextlib.contextmanager
def connected(command, *, modern=False, start=True, capabilities=None, version="2025-11-25", **options):
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        open(os.path.join(folder, "log"), "wb") as log,
        subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, **options
        ) as process,
    ):
        client = WireClient(process, log, modern)
        try:
            if start:
                client.start(capabilities, version)
            yield client
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            process.wait(SECONDS)
        finally:
            process.kill()
            client._listener.join(SECONDS)
        assert "Traceback" not in client.log, client.log


def proxy_command(command, *flags, name="demo"):
    return [STATEGUARD, "proxy", *(["--name", name] if name else []), *map(str, flags), "--", *map(str, command)]


def proxied(command, *flags, name="demo", **options):
    return connected(proxy_command(command, *flags, name=name), **options)


_BRIDGE = """
import os, socket, sys, threading
link = socket.create_connection(("127.0.0.1", int(os.environ["PUPPET_PORT"])))
def down():
    while data := link.recv(1 << 16):
        sys.stdout.buffer.write(data), sys.stdout.flush()
    os._exit(7)
threading.Thread(target=down, daemon=True).start()
while data := os.read(0, 1 << 16):
    link.sendall(data)
os._exit(0)
"""
ECHO = {"name": "echo", "description": "Echoes.", "inputSchema": {"type": "object", "properties": {"path": {}}}}


class Puppet(End):
    """A server that answers the methods in `answers` by itself, and leaves every other line to the test."""

    def __init__(self, link):
        self.link = link
        self.tools = [ECHO]
        introduction = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        self.answers = {
            "initialize": lambda _: {**introduction, "serverInfo": {"name": "puppet", "version": "1"}},
            "notifications/initialized": None,
            "tools/list": lambda _: {"tools": self.tools},
            "ping": lambda _: {},
        }
        super().__init__(link.makefile("rb"), link.makefile("wb"))

    def _take(self, line):
        message = json.loads(line)
        if message.get("method") not in self.answers:
            super()._take(line)
        elif answer := self.answers[message["method"]]:
            self.send(id=message["id"], result=answer(message))

    def answer_calls(self):
        self.answers["tools/call"] = lambda _: {"content": [{"type": "text", "text": "ran"}]}


@contextlib.contextmanager
def puppet_show(*flags, start=True, **options):
    """A client and a `Puppet`, with the proxy between them."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(SECONDS)
        environment = {**os.environ, "PUPPET_PORT": str(listener.getsockname()[1])}
        with proxied([sys.executable, "-c", _BRIDGE], *flags, start=False, env=environment, **options) as client:
            link = listener.accept()[0]
            server = Puppet(link)
            if start:
                client.start()
                client.tools()
            yield client, server
        link.close()
