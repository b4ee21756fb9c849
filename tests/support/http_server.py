"""A record server that speaks Streamable HTTP in both eras from a thread of the test, and misbehaves on request."""

import contextlib
import copy
import json
import os
import queue
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tool(name, *arguments, read_only=False):
    schema = {"type": "object", "properties": {argument: {} for argument in arguments}}
    return {"name": name, "description": name, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body) if body else {}
        self.method, self.params = self.message.get("method"), self.message.get("params", {})
        self.extra_headers, self.streaming = {}, False
        self.server.serve(self)
        if self.streaming:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_DELETE = do_POST

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in (self.extra_headers | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body=b"", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._head(status, {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def write(self, text):
        """Add to the event stream."""
        if not self.streaming:
            self.streaming = True
            self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))

    def event(self, message, event_id=None):
        data = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self.write(f"id: {event_id}\r\n" * bool(event_id) + f"event: message\r\ndata: {data}\r\n\r\n")

    def answer(self, result):
        response = {"jsonrpc": "2.0", "id": self.message["id"], "result": result}
        return self.event(response) if self.streaming or self.server.streams else self.reply(200, response)

    def closed_within(self, seconds):
        return bool(select.select([self.connection], [], [], seconds)[0])


class HttpServer(ThreadingHTTPServer):
    """`on[NAME] = function(request)` takes over a tool, a method or an HTTP verb, unless it returns True."""

    request_queue_size = 2048

    def __init__(self, *, streams=False, sessions=True):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.streams, self.gives_sessions = streams, sessions
        self.tools = [tool("read_record", "id", read_only=True), tool("write_record", "id", "value"), tool("work")]
        self.records = {"a": "one"}
        self.instructions, self.page_size, self.tokens = None, 100, None
        self.on, self.sessions, self.seen, self.calls = {}, set(), [], []
        self.unprompted = queue.Queue()
        self.stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def ran(self, name):
        return [arguments for called, arguments in self.calls if called == name]

    def serve(self, request):
        self.seen.append(copy.copy(request))
        if self.tokens is not None and request.headers.get("Authorization", "").split(" ")[-1] not in self.tokens:
            return request.reply(401, {"error": "invalid_token"}, {"WWW-Authenticate": 'Bearer scope="records"'})
        session, modern = request.headers.get("Mcp-Session-Id"), request.headers.get("Mcp-Method")
        if self.gives_sessions and not modern and request.method != "initialize" and session not in self.sessions:
            error = {"code": -32600, "message": "No such session"}
            return request.reply(404 if session else 400, {"jsonrpc": "2.0", "id": None, "error": error})
        if request.method == "tools/call":
            self.calls.append((request.params["name"], request.params.get("arguments")))
        for name in (request.params.get("name"), request.method, request.command):
            if name in self.on and self.on[name](request) is not True:
                return None
        if request.command == "GET":
            return self._stand_by(request)
        if request.command == "DELETE":
            self.sessions.discard(session)
            return request.reply(200)
        if not (request.method and "id" in request.message):
            return request.reply(202)
        if (result := self.result(request)) is None:
            error = {"code": -32601, "message": "Method not found"}
            return request.reply(
                404 if modern else 200, {"jsonrpc": "2.0", "id": request.message["id"], "error": error}
            )
        return request.answer(result | ({"resultType": "complete"} if modern else {}))

    def result(self, request):
        about = {"capabilities": {"tools": {"listChanged": True}}}
        about |= {"instructions": self.instructions} if self.instructions else {}
        match request.method:
            case "initialize":
                if self.gives_sessions:
                    request.extra_headers["Mcp-Session-Id"] = session = os.urandom(8).hex()
                    self.sessions.add(session)
                version = request.params["protocolVersion"]
                return about | {"protocolVersion": version, "serverInfo": {"name": "records", "version": "1"}}
            case "server/discover":
                return about | {"supportedVersions": ["2026-07-28"]}
            case "tools/list":
                start = int(request.params.get("cursor", 0))
                end = start + self.page_size
                return {"tools": self.tools[start:end]} | ({"nextCursor": str(end)} if end < len(self.tools) else {})
            case "tools/call":
                return self._call(request.params["name"], request.params.get("arguments", {}))
        return None

    def _call(self, name, arguments):
        if name == "write_record":
            self.records[arguments["id"]] = arguments["value"]
        found = {"id": arguments["id"], "value": self.records.get(arguments["id"])} if name == "read_record" else "done"
        return {"content": [{"type": "text", "text": json.dumps(found)}]}

    def _stand_by(self, request):
        request.write(": open\n\n")
        while not (self.stopped.is_set() or request.closed_within(0.02)):
            with contextlib.suppress(queue.Empty):
                request.event(self.unprompted.get_nowait())
