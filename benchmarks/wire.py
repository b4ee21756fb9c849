"""A child process that speaks lines of JSON, and a bare MCP client on top of it."""

import contextlib
import itertools
import json
import os
import select
import signal
import subprocess
import time

PATIENCE = 60


class NoReply(Exception):
    """The process ended, or kept silent."""


class Peer:
    """Runs a command at a site. Closing it ends every process that the command started."""

    def __init__(self, site, command):
        with site.log.open("ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(**site.process(command), **pipes, start_new_session=True)
        self._unread = bytearray()

    def send(self, message):
        try:
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()
        except BrokenPipeError:
            raise NoReply("it has ended") from None

    def line(self, patience=PATIENCE):
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if not select.select([self.process.stdout], [], [], patience)[0]:
                raise NoReply(f"it was silent for {patience} s")
            if not (chunk := os.read(self.process.stdout.fileno(), 1 << 16)):
                raise NoReply("it has ended")
            self._unread += chunk
        line, self._unread = self._unread[:end], self._unread[end + 1 :]
        return line

    def close(self):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()


class Client(Peer):
    """One request at a time. `heard` is given the text of each line that arrives."""

    def __init__(self, site, command, patience=PATIENCE, heard=None):
        super().__init__(site, command)
        self._ids, self._patience, self._heard = itertools.count(1), patience, heard
        #: How long the last request took, without the time to parse its reply.
        self.seconds = 0.0

    def initialize(self, capabilities=None):
        hello = {"protocolVersion": "2025-06-18", "clientInfo": {"name": "bench", "version": "1"}}
        result = self.request("initialize", {**hello, "capabilities": capabilities or {}}, PATIENCE)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return result

    def request(self, method, params, patience=None):
        """The result, or None for an error of either kind."""
        id, started = next(self._ids), time.perf_counter()
        self.send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        while True:
            line = self.line(patience or self._patience)
            self.seconds = time.perf_counter() - started
            if self._heard:
                self._heard(line.decode(errors="replace"))
            try:
                message = json.loads(line)
            except ValueError:
                continue  # a banner
            if message.get("id") == id and "method" not in message:
                result = message.get("result")
                return None if result is None or result.get("isError") else result
