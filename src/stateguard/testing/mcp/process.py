"""The server process: JSON-RPC on stdio, in both protocol eras."""

from __future__ import annotations

import itertools
import json
import os
import sys
import threading
import time
from datetime import UTC, datetime

from stateguard.testing.mcp import gate
from stateguard.testing.mcp.journal import Journal
from stateguard.testing.mcp.model import LISTS, START, Model, Response, modern_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

_CACHEABLE = {*LISTS, "server/discover", "resources/list", "resources/read"}
_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
_POLL_SECONDS = 0.05


class Connection:
    """Serves one client, from the journal in `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._journal = Journal(folder)
        self._model = Model()
        self._lock = threading.RLock()
        self._ids = map(f"{os.urandom(6).hex()}-{{}}".format, itertools.count())
        self._initialized = False
        self._subscriptions: list[tuple[Any, Json]] = []

    def serve(self) -> None:
        time.sleep(self._submit(START, {}).delay)
        threading.Thread(target=self._announce_while_idle, daemon=True).start()
        for line in sys.stdin.buffer:
            if line.strip():
                with self._lock:
                    self._receive(line)

    def _receive(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            self._send({"id": None, "error": {"code": -32700, "message": "Parse error"}})
            return
        if not isinstance(message, dict) or not isinstance(params := message.get("params") or {}, dict):
            self._send({"id": None, "error": {"code": -32600, "message": "Invalid request"}})
        elif "id" in message and "method" in message:
            self._request(message["id"], str(message["method"]), params)
        elif message.get("method") == "notifications/cancelled":
            self._subscriptions = [each for each in self._subscriptions if each[0] != params.get("requestId")]

    def _request(self, request_id: Any, method: str, params: Json) -> None:
        gate.pass_through(self._folder, "before", method, params)
        response = self._submit(method, params)
        gate.pass_through(self._folder, "after", method, params)
        if response.error:
            reply = {"id": request_id, "error": response.error}
        elif method == "subscriptions/listen":
            reply = self._subscribe(request_id, params.get("notifications"))
        elif modern_version(params):
            hints = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE else {}
            reply = {"id": request_id, "result": {"resultType": "complete", **hints, **response.result}}
        else:
            reply = {"id": request_id, "result": response.result}
        if response.delay:
            timer = threading.Timer(response.delay, self._send, [reply])
            timer.daemon = True
            timer.start()
        else:
            self._send(reply)
        self._announce()
        self._initialized |= method == "initialize" and not response.error

    def _submit(self, method: str, params: Json) -> Response:
        """Put a request in the journal, and catch up to it."""
        own, now = next(self._ids), datetime.now(UTC).isoformat(timespec="microseconds")
        self._journal.append({"id": own, "method": method, "params": params, "time": now})
        for entry in self._journal.unread():
            if entry.get("id") != own:
                self._model.apply(entry)
                continue
            self._announce()
            response = self._model.apply(entry, answer=True)
            if response.crash:
                os._exit(1)
            return response
        raise SystemExit("scripted server: its journal was removed or replaced")

    def _subscribe(self, request_id: Any, wanted: Any) -> Json:
        kinds = ("toolsListChanged", "promptsListChanged", "resourcesListChanged")
        agreed = {kind: True for kind in kinds if isinstance(wanted, dict) and wanted.get(kind)}
        self._subscriptions.append((request_id, agreed))
        params = {"_meta": {_SUBSCRIPTION_ID: request_id}, "notifications": agreed}
        return {"method": "notifications/subscriptions/acknowledged", "params": params}

    def _announce(self) -> None:
        for kind in sorted(self._model.announcements):
            method = f"notifications/{kind}/list_changed"
            if self._initialized:
                self._send({"method": method})
            for request_id, agreed in self._subscriptions:
                if f"{kind}ListChanged" in agreed:
                    self._send({"method": method, "params": {"_meta": {_SUBSCRIPTION_ID: request_id}}})
        self._model.announcements.clear()

    def _announce_while_idle(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                for entry in self._journal.unread():
                    self._model.apply(entry)
                self._announce()

    def _send(self, message: Json) -> None:
        data = memoryview(f"{json.dumps({'jsonrpc': '2.0', **message})}\n".encode())
        with self._lock:
            try:
                while data:
                    data = data[os.write(1, data) :]
            except BrokenPipeError:
                os._exit(0)
