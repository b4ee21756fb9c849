"""A listening proxy as a real process, and a plain client that speaks to it in either protocol era."""

import contextlib
import http.client
import itertools
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.programs import STATEGUARD

LEGACY, MODERN = "2025-11-25", "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
}
PATIENCE = 90


def eventually(condition, seconds=PATIENCE):
    """Wait for something that another process brings about."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return outcome


class Clock:
    """A clock that stands still until the test moves it. In `constants` it replaces a module's `time`."""

    def __init__(self, folder):
        self._file, self._now = folder / "clock", 0
        self.advance(0)

    def advance(self, seconds):
        self._now += seconds
        (draft := self._file.with_suffix(".new")).write_text(str(self._now))
        draft.replace(self._file)

    def __str__(self):
        return f"types.SimpleNamespace(monotonic=lambda: float(pathlib.Path({str(self._file)!r}).read_text()))"


class Proxy:
    def __init__(self, process, log):
        self.process, self._log = process, log
        started = eventually(lambda: re.search(r"listening on (\S+)\n", self.log) or process.poll() is not None)
        assert started is not True, self.log
        self.url = started[1]

    @property
    def log(self):
        return self._log.read_text(errors="replace")


@contextlib.contextmanager
def listening(*arguments, listen="0", constants=None, **options):
    """`stateguard proxy --listen`. At the end it must have written no traceback, and nothing on stdout.

    `constants` replaces limits and delays of the HTTP package, as in `{"callers.limits.HTTP_CALLERS": 2}`.
    """
    command = [STATEGUARD, "proxy", "--name", "records", "--listen", listen, *map(str, arguments)]
    with serving(command, constants, **options) as proxy:
        yield proxy


@contextlib.contextmanager
def serving(command, constants=None, **options):
    """Like `listening`, for any command that becomes such a proxy."""
    with tempfile.TemporaryDirectory() as folder:
        if constants:
            modules = ", ".join({name.partition(".")[0] for name in constants})
            lines = ["import pathlib, types", f"from stateguard_adapters.mcp.http.server import {modules}"]
            lines += [f"{name}; {name} = {value}" for name, value in constants.items()]  # a wrong name is an error
            Path(folder, "sitecustomize.py").write_text("\n".join(lines))
            options["env"] = options.get("env", os.environ) | {"PYTHONPATH": folder}
        log, out = Path(folder, "log"), Path(folder, "out")
        with log.open("wb") as stderr, out.open("wb") as stdout:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, **{"cwd": folder, **options}
            )
        try:
            yield Proxy(process, log)
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
                print(log.read_text(errors="replace"))
        assert not re.search("Traceback|Error in sitecustomize", log.read_text(errors="replace"))
        assert out.read_bytes() == b""


class Response:
    """An HTTP response whose body may still be arriving."""

    def __init__(self, connection):
        self._socket = connection.sock
        self._connection, self._raw = connection, connection.getresponse()
        self.status, self.headers = self._raw.status, self._raw.headers

    def events(self):
        """Each event as its fields. A comment is the field with no name."""
        fields = {}
        while line := self._raw.readline():
            if line.strip():
                name, _, value = line.decode().rstrip("\r\n").partition(":")
                fields[name] = value.removeprefix(" ")
            elif fields:
                yield fields
                fields = {}
        self.close()

    def messages(self):
        if self.headers.get_content_type() == "text/event-stream":
            yield from (json.loads(event["data"]) for event in self.events() if event.get("data"))
        elif body := self.body():
            yield json.loads(body)

    def wait_for_body(self):
        self._raw.peek(1)

    def body(self):
        with contextlib.closing(self):
            return self._raw.read()

    def answer(self):
        return list(self.messages())[-1]

    def close(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._raw.close()
        self._connection.close()


class Client:
    """Set `url` at any time to go on through another replica."""

    def __init__(self, url, era=MODERN, headers=None, *, greet=True):
        self.url, self.era, self.headers = url, era, dict(headers or {})
        self._ids = itertools.count(1)
        if era == LEGACY and greet:
            hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
            response = self.post(self.message("initialize", hello))
            self.greeting = response.answer()
            assert response.status == 200, self.greeting
            self.headers |= {"Mcp-Session-Id": response.headers["Mcp-Session-Id"], "Mcp-Protocol-Version": LEGACY}
            assert self.notify("notifications/initialized") == 202

    def message(self, method, params=None, request_id=None):
        params = dict(params or {})
        if self.era == MODERN:
            params["_meta"] = META | params.get("_meta", {})
        return {"jsonrpc": "2.0", "id": request_id or next(self._ids), "method": method, "params": params}

    def begin(self, verb, body=None, headers=None, path=None):
        """Send a request without waiting for its response. A header of None is left out, and a list is repeated."""
        parts = urlsplit(self.url)
        connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=PATIENCE)
        usual = {"Host": parts.netloc, "Accept": "application/json, text/event-stream"}
        if isinstance(body, dict):
            if self.era == MODERN:
                name = body.get("params", {}).get("name")
                usual |= {"Mcp-Protocol-Version": MODERN, "Mcp-Method": body.get("method"), "Mcp-Name": name}
            body = json.dumps(body).encode()
        if body is not None:
            usual |= {"Content-Type": "application/json", "Content-Length": len(body)}
        connection.putrequest(verb, path or parts.path, skip_host=True)
        for name, values in (usual | self.headers | (headers or {})).items():
            for value in values if isinstance(values, list) else [] if values is None else [values]:
                connection.putheader(name, value)
        connection.endheaders(body)
        return connection

    def send(self, verb, body=None, headers=None, path=None):
        return Response(self.begin(verb, body, headers, path))

    def post(self, body, headers=None):
        return self.send("POST", body, headers)

    def notify(self, method, **params):
        with contextlib.closing(self.post({"jsonrpc": "2.0", "method": method, "params": params})) as response:
            return response.status

    def request(self, method, params=None):
        return self.post(self.message(method, params)).answer()

    def calling(self, tool, request_id=None, /, **arguments):
        return self.message("tools/call", {"name": tool, "arguments": arguments}, request_id)

    def call(self, tool, /, **arguments):
        answer = self.post(self.calling(tool, **arguments)).answer()
        assert "result" in answer, answer
        return answer["result"]


def text_of(result):
    return result["content"][0]["text"]


def refused(result):
    return result.get("isError", False) and "stateguard" in text_of(result)
